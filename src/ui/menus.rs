//! The lists that the user chooses from.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use anyhow::Context;
use clap::ValueEnum;
use ratatui::style::Style;

use super::Form;
use super::picker::{Action, Cell, Item, Picker};
use super::views::{View, World};
use super::{Overlay, border, text};
use crate::agent::catalog::{Agent, Catalog};
use crate::agent::pane::{WITH_PERSONA, WITHOUT_PERSONA};
use crate::command::{self, Command, Mode, NewPane, PaneCommand, Preset, SessionCommand};
use crate::command::{BufferCommand, Excerpt, TabCommand, TaskCommand, Treatment};
use crate::config::Config;
use crate::protocol::Route;
use crate::protocol::{Argument, PaneId};
use crate::task::{Phase, Tasks};
use crate::workbench::Workbench;

pub(super) fn item(columns: impl Into<Vec<Cell>>, command: impl Into<Command>) -> Item {
    Item { columns: columns.into(), action: Action::Run(command.into()) }
}

/// Stands between the command lines of a key that runs several.
const SEVERAL: &str = " → ";

pub(super) fn line_item(columns: impl Into<Vec<Cell>>, line: &str) -> Item {
    let action = if line.contains(SEVERAL) {
        Action::Refuse("that is several commands; press its keys".into())
    } else {
        command::parse(line).map_or_else(|_| Action::Complete(format!("{line} ")), Action::Run)
    };
    Item { columns: columns.into(), action }
}

/// The keys that run a command line, as in `C-b ?`.
pub fn keys_for(config: &Config, line: &str) -> Option<String> {
    let direct = config.keys.direct.key_for(line).map(|key| key.to_string());
    direct.or_else(|| Some(format!("{} {}", config.prefix.key, config.keys.prefix.key_for(line)?)))
}

/// Every binding, as its keys, its help and its command line. One that runs several has them all.
pub fn bindings(config: &Config) -> Vec<(String, String, String)> {
    let entries = command::entries();
    let tables = [
        (String::new(), &config.keys.direct),
        (format!("{} ", config.prefix.key), &config.keys.prefix),
        ("copy mode ".into(), &config.keys.copy),
    ];
    let mut rows = Vec::new();
    for (prefix, table) in tables {
        for (name, binding) in table.iter() {
            let line = binding.run.join(SEVERAL);
            let help = match (&binding.help, &binding.run[..]) {
                (Some(help), _) => help,
                (None, [only]) if !only.starts_with("pane copy ") => {
                    command::summary(&entries, only)
                }
                (None, _) => &line,
            };
            rows.push((format!("{prefix}{}", name.key), help.to_owned(), line.clone()));
        }
    }
    rows
}

/// `programs` are those on the PATH, and `launchable` the agents that can be started.
pub fn launcher(
    catalog: &Catalog,
    config: &Config,
    programs: BTreeSet<OsString>,
    launchable: &[String],
) -> Overlay {
    let is_installed = |agent: &Agent| launchable.contains(&agent.name);
    let open = |agent: Option<&str>, command| {
        PaneCommand::New(NewPane { agent: agent.map(str::to_owned), command, ..NewPane::default() })
    };
    let listed = catalog.iter().filter(|agent| agent.featured || is_installed(agent));
    let items = listed.map(|agent| {
        let title = Cell::Plain(agent.title.clone());
        if is_installed(agent) {
            return item(
                [title, Cell::Muted(agent.name.clone())],
                open(Some(&agent.name), Vec::new()),
            );
        }
        let advice = agent.install.as_ref().map(|how| format!(": {how}")).unwrap_or_default();
        let columns = vec![title, Cell::Muted(format!("not installed{advice}"))];
        Item { columns, action: Action::Refuse(agent.missing().to_string()) }
    });
    let isolated =
        [Cell::Plain("In a worktree…".into()), Cell::Muted("on a branch of its own".into())];
    let items = items
        .chain([item(isolated, command::WorktreeCommand::New), super::remote::launcher_item()]);
    let (option, preset) = if config.superpowers {
        (WITHOUT_PERSONA, "No Superpowers")
    } else {
        (WITH_PERSONA, "Superpowers")
    };
    let takes_preset = |agent: &&Agent| agent.wiring.cli().is_some() && is_installed(agent);
    let items = items.chain(catalog.iter().filter(takes_preset).map(|agent| {
        item(
            [Cell::Plain(preset.into()), Cell::Muted(agent.title.clone())],
            open(Some(&agent.name), vec![option.into()]),
        )
    }));
    let known = catalog.clone();
    let typed = move |line: &str| {
        let words = shlex::split(line).context("A quote is not closed.")?;
        let (first, args) = words.split_first().context("That is only a comment.")?;
        let needs_shell = line.contains(|c| "|&;<>()$`*?~".contains(c)) || first.contains('=');
        let agent = known.get(first).ok();
        let is_program = first.contains('/') || programs.contains(OsStr::new(first));
        let command = match agent {
            _ if needs_shell => open(None, vec!["sh".into(), "-c".into(), line.into()]),
            Some(agent) => open(Some(&agent.name), args.to_vec()),
            None => open(None, words.clone()),
        };
        // A real command line comes first; the start of an agent's name does not.
        let mut entries = known.iter().map(|agent| agent.name.as_str()).chain(["ssh"]);
        let begins_agent =
            args.is_empty() && entries.any(|name| name.starts_with(&first.to_lowercase()));
        let goes_first = !begins_agent && (needs_shell || is_program || agent.is_some());
        Ok((item([Cell::Plain(format!("Run: {line}"))], command), goes_first))
    };
    Overlay::Picker(
        Picker::new("Launch", "open", items.collect())
            .or_typed("search, or type any command", Box::new(typed)),
    )
}

pub fn panes(world: &World, views: &BTreeMap<PaneId, Box<dyn View>>, current: PaneId) -> Overlay {
    let workbench = world.workbench;
    let row = |id: PaneId| {
        let (kind, title, state) = match workbench.panes.get(&id) {
            Some(pane) => (pane.kind(), border::subject(pane, 40), Some(pane.state())),
            None => {
                let heading = views.get(&id)?.heading(world);
                (
                    workbench.views.get(&id)?.kind(),
                    text::fit(&heading.title, 40),
                    heading.state.map(|(state, _)| state),
                )
            }
        };
        let tab = workbench.tab_of(id).and_then(|tab| workbench.tab_number(tab.id));
        let columns = [
            Cell::Key(id.to_string()),
            Cell::Plain(kind.into()),
            Cell::Plain(title),
            state.map_or(Cell::Muted(String::new()), |state| Cell::State(state, state.to_string())),
            Cell::Muted(tab.map_or("hidden".into(), |number| format!("tab {number}"))),
        ];
        Some(item(columns, PaneCommand::Focus { pane: Some(id.to_string()) }))
    };
    let selected = workbench.ids_in_order().position(|id| id == current);
    Overlay::Picker(
        Picker::new("Panes", "go", workbench.ids_in_order().filter_map(row).collect())
            .selecting(selected),
    )
}

pub fn destinations(workbench: &Workbench, pane: PaneId) -> Overlay {
    let to =
        |to: Option<String>| PaneCommand::Move { target: pane.into(), new_tab: to.is_none(), to };
    let others = workbench.tabs.iter().zip(1..).filter(|(tab, _)| !tab.layout.contains(pane));
    let tabs = others.map(|(tab, number): (_, usize)| {
        item(
            [Cell::Key(number.to_string()), Cell::Plain(workbench.tab_label(tab))],
            to(Some(tab.id.handle())),
        )
    });
    let new = item([Cell::Key("+".into()), Cell::Plain("New tab".into())], to(None));
    Overlay::Picker(Picker::new("Move to tab", "move", tabs.chain([new]).collect()))
}

pub fn tabs(workbench: &Workbench, current: usize) -> Overlay {
    let items = workbench.tabs.iter().zip(1..).map(|(tab, number): (_, usize)| {
        let columns = [Cell::Key(number.to_string()), Cell::Plain(workbench.tab_label(tab))];
        item(columns, TabCommand::Select { tab: Some(tab.id.handle()) })
    });
    Overlay::Picker(Picker::new("Tabs", "go", items.collect()).selecting(Some(current)))
}

pub fn copies<'a>(copies: impl Iterator<Item = &'a (u64, Arc<str>)>, pane: PaneId) -> Overlay {
    let items = copies.map(|(number, copied)| {
        let start = copied.trim_start();
        let lines = copied.lines().count();
        let columns = [
            Cell::Key(number.to_string()),
            Cell::Plain(text::fit(&start[..start.floor_char_boundary(400)], 80)),
            Cell::Muted(if lines > 1 { format!("{lines} lines") } else { String::new() }),
        ];
        item(columns, BufferCommand::Paste { number: *number })
    });
    let picker = Picker::new("Copies", "paste", items.collect()).for_pane(pane);
    Overlay::Picker(picker.when_empty("Nothing is copied yet. Drag the mouse, or use copy mode."))
}

/// `work` is what an upgrade would have to wait for.
pub fn upgrade(work: &str) -> Overlay {
    let choice = |title: &str, note: String, interrupt: bool| {
        let command = SessionCommand::Upgrade { interrupt, wait: !interrupt, cancel: false };
        item([Cell::Plain(title.into()), Cell::Muted(note)], command)
    };
    let items = vec![
        choice("Wait", format!("for {work}"), false),
        choice("Interrupt", "and upgrade now".into(), true),
    ];
    Overlay::Picker(Picker::new("Upgrade", "choose", items))
}

pub fn layouts() -> Overlay {
    let items = Preset::value_variants()
        .iter()
        .filter(|preset| **preset != Preset::Next)
        .filter_map(|preset| {
            let value = preset.to_possible_value()?;
            let columns =
                [Cell::Plain(value.get_name().into()), Cell::Muted(value.get_help()?.to_string())];
            Some(item(columns, Command::Layout { preset: Some(*preset), command: None }))
        });
    let files = [
        ("open", "Add the tabs of the project's layout file", "layout open"),
        ("save", "Write all tabs to the project's layout file", "layout save"),
    ];
    let items = items.chain(files.map(|(name, help, line)| {
        line_item([Cell::Plain(name.into()), Cell::Muted(help.into())], line)
    }));
    Overlay::Picker(Picker::new("Layout", "apply", items.collect()))
}

/// Shows all that a layout file would run, in a terminal `columns` wide. `approve` is in the last row,
/// so that no stray Enter runs it.
pub fn layout_approval(description: &str, columns: u16, approve: Command) -> Overlay {
    let width = usize::from(columns).saturating_sub(8).clamp(8, 100);
    let lines = text::wrap(description, Style::new(), width).into_iter().map(|line| Item {
        // A list makes itself wide enough only for rows of several columns.
        columns: vec![Cell::Plain(line.to_string()), Cell::Muted(String::new())],
        action: Action::Refuse("to approve the file, choose the last row".into()),
    });
    let last = item([Cell::Key("Approve this file, and open it".into())], approve);
    Overlay::Picker(Picker::new("Layout file", "choose", lines.chain([last]).collect()))
}

pub fn themes(config: &Config) -> Overlay {
    let mark = |in_use: bool| Cell::Muted(if in_use { "in use" } else { "" }.into());
    let accents = config.themes.iter().map(|theme| {
        let columns = [
            Cell::Muted("accent".into()),
            Cell::Plain(theme.title.clone()),
            mark(theme.is_called(&config.theme)),
        ];
        item(columns, Command::Theme { name: Some(theme.name.clone()), mode: None })
    });
    let modes = [(Mode::Auto, "Follow the terminal"), (Mode::Light, "Light"), (Mode::Dark, "Dark")]
        .map(|(mode, title)| {
            let columns =
                [Cell::Muted("mode".into()), Cell::Plain(title.into()), mark(mode == config.mode)];
            item(columns, Command::Theme { name: None, mode: Some(mode) })
        });
    let selected = config.themes.iter().position(|theme| theme.is_called(&config.theme));
    Overlay::Picker(
        Picker::new("Theme", "keep", accents.chain(modes).collect()).selecting(selected),
    )
}

/// The routes that the agents report, or any that is typed.
pub fn routes(
    world: &World,
    directory: Option<&std::path::Path>,
    current: Option<&Route>,
    choose: impl Fn(Route) -> Command + 'static,
) -> Overlay {
    let routes = world.library.routes(world.catalog);
    let selected = routes.iter().position(|route| Some(route) == current);
    let records = super::races::Records::of(world, directory);
    let items =
        routes.into_iter().map(|route| item(records.cells(&route), choose(route))).collect();
    let typed = move |text: &str| {
        Ok((
            item(
                [Cell::Plain(format!("Use {text}"))],
                choose(text.parse().map_err(anyhow::Error::msg)?),
            ),
            false,
        ))
    };
    Overlay::Picker(
        Picker::new("Route", "use", items)
            .when_empty(
                "No agent is installed and logged in. The agent library says how to get one.",
            )
            .or_typed("search, or type AGENT:MODEL", Box::new(typed))
            .selecting(selected),
    )
}

/// Newest first.
pub fn tasks(tasks: &Tasks) -> Overlay {
    let items = tasks.iter().rev().filter(|task| !task.title().is_empty()).map(|task| {
        let state =
            if task.phase == Phase::Queued { "queued".into() } else { task.state().to_string() };
        let columns = [
            Cell::Key(task.id.to_string()),
            Cell::Muted(task.setup.purpose.name().into()),
            Cell::Plain(text::fit(task.title(), 60)),
            Cell::State(task.state(), state),
            Cell::Muted(task.route_name().unwrap_or_default()),
        ];
        item(columns, TaskCommand::Open { task: Some(task.id) })
    });
    let new = [Cell::Key("+ New task".into())];
    let new = item(new, TaskCommand::New(command::Target::default()));
    Overlay::Picker(Picker::new("Tasks", "open", items.chain([new]).collect()))
}

/// What can be done with a piece of a pane's output.
pub fn treatment_items(pane: PaneId, text: &str) -> impl Iterator<Item = Item> {
    Treatment::value_variants().iter().filter_map(move |treatment| {
        let excerpt = Excerpt {
            treatment: Some(*treatment),
            pane: Some(pane.to_string()),
            to: None,
            text: Some(text.into()),
        };
        Some(item(
            [Cell::Plain(treatment.to_possible_value()?.get_help()?.to_string())],
            Command::Excerpt(excerpt),
        ))
    })
}

pub fn treatments(pane: PaneId, text: &str) -> Overlay {
    Overlay::Picker(Picker::new("This output", "preview", treatment_items(pane, text).collect()))
}

/// Shows a message, and sends it to the agent pane that the user picks.
pub fn send_form(workbench: &Workbench, message: &str) -> anyhow::Result<Overlay> {
    let agents = || workbench.in_order().filter(|pane| pane.known_agent().is_some());
    let ids: Vec<PaneId> = agents().map(|pane| pane.id).collect();
    anyhow::ensure!(!ids.is_empty(), "no pane runs an agent; launch one first");
    let form = Form::new("Send to an agent pane", "send", move |form| {
        let to = form.picked("To").first().map(|index| ids[*index].to_string());
        Ok(Command::Excerpt(Excerpt {
            treatment: Some(Treatment::Send),
            pane: None,
            to,
            text: Some(form.text("Message")),
        }))
    });
    let names = agents().map(|pane| format!("{} {}", pane.id, pane.label())).collect();
    let form = form.choice("To", names, 0).gives(Argument::Pane);
    Ok(Overlay::Form(form.lines("Message", message, 12).gives(Argument::Message)))
}
