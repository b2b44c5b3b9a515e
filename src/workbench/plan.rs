//! A layout file: tabs and panes with what they run, to be opened again.

use std::fmt::Write;
use std::ops::Not;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::{Launch, Pane, Placement, SHELL, Tab, TabId, Workbench, check_name};
use crate::agent::confine::is_key_in_command;
use crate::command::{NewPane, Split};
use crate::protocol::PaneId;
use crate::term::{Size, inert};

const FORMAT: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    version: u32,
    pub tabs: Vec<Node>,
}

/// A tab, a pane, or a row or column of panes.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Node {
    name: Option<String>,
    /// In percent of its row or column. Those that have none share the rest.
    size: Option<u8>,
    split: Option<Split>,
    host: Option<String>,
    directory: Option<PathBuf>,
    agent: Option<String>,
    /// The agent's arguments, or else a program and its arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    command: Vec<String>,
    /// Typed at the shell's prompt.
    pub run: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    focus: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    panes: Vec<Node>,
}

impl Plan {
    /// The terminals that are in tabs. Directories below `base` are written from there.
    pub fn of(workbench: &Workbench, base: &Path) -> Self {
        let tabs = workbench.tabs.iter().filter_map(|tab| {
            let mut panes = tab.layout.panes().into_iter();
            let terminals = panes.try_fold(tab.layout.clone(), |layout, id| {
                if workbench.panes.contains_key(&id) { Some(layout) } else { layout.without(id) }
            })?;
            let mut node = Node::of(&terminals, workbench, tab, base);
            if node.panes.is_empty() {
                node = Node { panes: vec![Node { focus: false, ..node }], ..Node::default() };
            }
            Some(Node { name: tab.name.clone(), ..node })
        });
        Self { version: FORMAT, tabs: tabs.collect() }
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.replace("\r\n", "\n");
        let Versioned { version } = toml::from_str(&text)?;
        ensure!(version == FORMAT, "it has version {version}, and this superterm reads {FORMAT}");
        let plan: Self = toml::from_str(&text)?;
        ensure!(!plan.tabs.is_empty(), "it has no tabs");
        for (tab, number) in plan.tabs.iter().zip(1..) {
            ensure!(!tab.panes.is_empty(), "tab {number} has no panes");
            tab.check().with_context(|| format!("in tab {number}"))?;
        }
        Ok(plan)
    }

    /// Leaves out each command, or each agent's arguments, that holds a key. Says if there was any.
    pub fn leave_out_keys(&mut self) -> bool {
        let (mut nodes, mut had_key) = (Vec::from_iter(&mut self.tabs), false);
        while let Some(node) = nodes.pop() {
            if node.run.iter().chain([&node.command.join(" ")]).any(|text| is_key_in_command(text))
            {
                (node.run, node.command, had_key) = (None, Vec::new(), true);
            }
            nodes.extend(&mut node.panes);
        }
        had_key
    }

    /// In reading order, tab by tab.
    pub fn panes(&self) -> Vec<&Node> {
        self.tabs.iter().flat_map(Node::leaves).collect()
    }

    /// All that opening it does, for the user to approve.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for (tab, number) in self.tabs.iter().zip(1..) {
            writeln!(text, "Tab {}", tab.name.clone().unwrap_or(number.to_string())).ok();
            for pane in tab.leaves() {
                let host = pane.host.as_ref().map(|host| format!("{host}:")).unwrap_or_default();
                let directory = pane.directory.as_deref().unwrap_or(Path::new(".")).display();
                let words: Vec<_> = pane.agent.iter().chain(&pane.command).cloned().collect();
                let program =
                    if words.is_empty() { SHELL.into() } else { Launch::Command(words).line() };
                let typed =
                    pane.run.as_ref().map(|line| format!(", then {line}")).unwrap_or_default();
                let row = format!("  in {host}{directory}: {program}{typed}");
                writeln!(text, "{}", spelt_out(&row)).ok();
            }
        }
        text
    }
}

/// With each control character written as its escape, so that no text can pass for another row.
fn spelt_out(text: &str) -> String {
    let shown =
        |c: char| if inert::is_active(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}

impl Node {
    fn of(layout: &Layout, workbench: &Workbench, tab: &Tab, base: &Path) -> Self {
        let (axis, parts) = match layout {
            Layout::Pane(id) => {
                return Self {
                    focus: *id == tab.focus(),
                    ..Self::of_pane(&workbench.panes[id], base)
                };
            }
            Layout::Line { axis, parts } => (*axis, parts),
        };
        let is_even = parts.iter().all(|part| (part.share - parts[0].share).abs() < 0.005);
        let panes = parts.iter().map(|part| Self {
            size: (!is_even).then(|| (part.share * 100.0).round().clamp(1.0, 99.0) as u8),
            ..Self::of(&part.layout, workbench, tab, base)
        });
        Self { split: Some(axis), panes: panes.collect(), ..Self::default() }
    }

    fn of_pane(pane: &Pane, base: &Path) -> Self {
        let (launch, place) = match &pane.after_setup {
            Some((launch, directory)) => (launch, directory.clone()),
            None => (&pane.launch, PathBuf::from(&*pane.place.text())),
        };
        let within = place.strip_prefix(base).ok().filter(|_| pane.host().is_none());
        let directory = within.map_or(place.clone(), Into::into);
        let mut node = Self {
            name: pane.name.clone(),
            host: pane.host().map(ToString::to_string),
            directory: Some(directory).filter(|path| !path.as_os_str().is_empty()),
            ..Self::default()
        };
        match launch {
            Launch::Command(words) => node.command = words.clone(),
            Launch::Agent { name, args } if name != SHELL => {
                node.agent = Some(name.clone());
                node.command = args.clone();
            }
            Launch::Agent { .. } if pane.host().is_some() => {}
            Launch::Agent { .. } => {
                let typed = pane.known_agent().map(|name| {
                    Launch::Agent { name: name.into(), args: pane.agent_args().into() }.line()
                });
                node.run =
                    typed.or(pane.command.clone()).filter(|it| !it.contains(char::is_control));
            }
        }
        node
    }

    fn check(&self) -> Result<()> {
        check_name(self.name.as_deref().unwrap_or_default())?;
        ensure!(self.size.is_none_or(|size| (1..100).contains(&size)), "a size is from 1 to 99");
        if let Some(line) = &self.run {
            ensure!(self.agent.is_none() && self.command.is_empty(), "only a shell takes `run`");
            ensure!(self.host.is_none(), "a pane on a host takes `command`, and not `run`");
            ensure!(!line.contains(char::is_control), "`run` is one line of text");
        }
        let is_pane = self.host.is_some()
            || self.directory.is_some()
            || self.agent.is_some()
            || self.run.is_some()
            || !self.command.is_empty();
        if is_pane && !self.panes.is_empty() {
            bail!("what has `panes` runs nothing itself, and has no directory or host");
        }
        self.panes.iter().try_for_each(Self::check)
    }

    pub fn leaves(&self) -> Vec<&Self> {
        if self.panes.is_empty() {
            vec![self]
        } else {
            self.panes.iter().flat_map(Self::leaves).collect()
        }
    }

    /// The `pane new` that it stands for.
    pub fn new_pane(&self) -> NewPane {
        NewPane {
            agent: self.agent.clone(),
            name: self.name.clone(),
            cwd: self.directory.clone(),
            host: self.host.clone(),
            command: self.command.clone(),
            ..NewPane::default()
        }
    }

    /// Makes a tab of `panes`, one for each of its leaves, which are in no tab yet.
    pub fn put(&self, workbench: &mut Workbench, panes: &[PaneId], size: Size) -> Result<TabId> {
        let mut sized = Vec::new();
        let layout =
            self.layout(&mut panes.iter().copied(), &mut sized).context("a tab is empty")?;
        workbench.put(panes[0], Placement::NewTab(size))?;
        let tab = workbench.tab_of_mut(panes[0])?;
        tab.adopt(layout, sized);
        tab.name = check_name(self.name.as_deref().unwrap_or_default())?;
        if let Some((_, focus)) = self.leaves().into_iter().zip(panes).find(|(it, _)| it.focus) {
            tab.set_focus(*focus);
        }
        Ok(tab.id)
    }

    fn layout(
        &self,
        panes: &mut impl Iterator<Item = PaneId>,
        sized: &mut Vec<(PaneId, Split)>,
    ) -> Option<Layout> {
        if self.panes.is_empty() {
            return panes.next().map(Layout::Pane);
        }
        let axis = self.split.unwrap_or(Split::Right);
        let given: f64 = self.panes.iter().filter_map(|node| node.size).map(f64::from).sum();
        let sharing = self.panes.iter().filter(|node| node.size.is_none()).count();
        let share = ((100.0 - given) / sharing.max(1) as f64).max(1.0);
        let mut parts = Vec::new();
        for node in &self.panes {
            let layout = node.layout(panes, sized)?;
            if node.size.is_some() {
                sized.extend(layout.panes().into_iter().map(|id| (id, axis)));
            }
            parts.push((node.size.map_or(share, f64::from), layout));
        }
        Layout::line(axis, parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workbench::testing;

    const FILE: &str = r#"version = 1

[[tabs]]
name = "work"
split = "right"

[[tabs.panes]]
size = 70
agent = "pi"

[[tabs.panes]]
size = 30
split = "down"

[[tabs.panes.panes]]
agent = "pi"
focus = true

[[tabs.panes.panes]]
agent = "pi"
"#;

    #[test]
    fn what_is_opened_is_saved_the_same() {
        let mut workbench = testing::with_agents(3);
        let plan = Plan::parse(&format!("\u{feff}{}", FILE.replace('\n', "\r\n"))).unwrap();
        plan.tabs[0]
            .put(&mut workbench, &[1, 2, 3].map(PaneId), Size { cols: 100, rows: 42 })
            .unwrap();
        let tab = &workbench.tabs[0];
        let sizes: Vec<_> = tab.tiles().iter().map(|(_, tile)| (tile.width, tile.height)).collect();
        assert_eq!(sizes, [(70, 40), (30, 20), (30, 20)]);
        assert!(tab.is_sound() && tab.is_sized(PaneId(1), Split::Right));
        assert_eq!(toml::to_string(&Plan::of(&workbench, Path::new("/project"))).unwrap(), FILE);
    }

    #[test]
    fn nothing_in_a_file_passes_for_another_row_of_its_description() {
        let file = r#"version = 1
            tabs = [{ panes = [{ directory = "a\nTab 2", command = ["b\u202e\r"] }] }]"#;
        let description = Plan::parse(file).unwrap().describe();
        assert_eq!(description, "Tab 1\n  in a\\nTab 2: 'b\\u{202e}\\r'\n");
    }

    #[test]
    fn a_command_with_a_key_is_left_out() {
        let file = r#"version = 1
            tabs = [{ split = "right", panes = [
                { run = "API_TOKEN=abc npm start" },
                { agent = "pi", command = ["--api-key=abc"] },
                { agent = "pi", command = ["--api-key", "abc"] },
                { run = "ngrok http 80 --authtoken abc" },
                { command = ["psql", "postgres://me:abc@db"] },
                { run = "TOKEN=$TOKEN PORT=80 npm start --token $TOKEN --host here" },
            ] }]"#;
        let mut plan = Plan::parse(file).unwrap();
        assert!(plan.leave_out_keys() && !plan.leave_out_keys());
        let saved = toml::to_string(&plan).unwrap();
        assert!(
            !saved.contains("abc") && saved.contains("PORT=80") && saved.contains("pi"),
            "{saved}"
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (from, to, cause) in [
            ("version = 1", "version = 2\nmore = 1", "version 2"),
            ("size = 70", "size = 0", "from 1 to 99"),
            ("size = 70", "szie = 70", "szie"),
            ("size = 70", "run = 'make'", "only a shell"),
            ("size = 30", "directory = 'web'", "runs nothing itself"),
            ("agent = \"pi\"\nfocus", "run = \"a\\rb\"\nfocus", "one line"),
        ] {
            let error = format!("{:#}", Plan::parse(&FILE.replace(from, to)).unwrap_err());
            assert!(error.contains(cause), "{to}: {error}");
        }
    }
}
