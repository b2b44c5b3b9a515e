//! What a key of a tmux.conf does, as our command lines. Most of tmux's commands stay as they are.

use anyhow::{Context, Result, bail, ensure};

use super::keys::read_key;
use super::options::Options;
use super::reader::{MAX_DEPTH, Variables};
use super::{copying, kept};
use crate::command;
use crate::command::tmux::{Invocation, syntax};
use crate::term::Key;

/// The lines of tmux's that are commands of ours. The status bar's hints look for keys by ours.
const OURS: [(&str, &str); 12] = [
    ("split-window", "pane new --split down"),
    ("split-window -v", "pane new --split down"),
    ("split-window -h", "pane new --split right"),
    ("new-window", "pane new --tab"),
    ("resize-pane -Z", "pane zoom"),
    ("kill-pane", "pane close"),
    ("detach-client", "session detach"),
    ("command-prompt", "palette"),
    ("list-keys", "keys"),
    ("show-messages", "messages"),
    ("list-windows", "pane focus"),
    ("list-sessions", "session switch"),
];
/// Where a key's new pane starts anyway.
const IN_PLACE: &str = " -c '#{pane_current_path}'";
const RELOADS: &str = "not needed: config.toml is read again whenever it is saved";

#[derive(Default)]
pub struct Action {
    pub run: Vec<String>,
    pub passes_to_vim: bool,
}

/// What a binding's commands may refer to.
pub struct Circumstances<'a> {
    pub key: Key,
    pub is_in_copy_mode: bool,
    pub prefixes: [Option<Key>; 2],
    pub variables: &'a Variables,
    pub options: &'a Options,
}

/// `words` follow the key in `bind-key`.
pub fn translate(words: &[String], circumstances: &Circumstances) -> Result<Action> {
    let mut commands = match words {
        [text] => commands_in(text)?,
        _ => syntax::split_arguments(words),
    };
    let mut action = Action::default();
    if let [only] = &commands[..]
        && let Some(otherwise) = unless_in_vim(only, circumstances)
    {
        action.passes_to_vim = true;
        commands = commands_in(&otherwise)?;
    }
    ensure!(!commands.is_empty(), "it binds no command");
    let sequence = Sequence { circumstances, is_copying: circumstances.is_in_copy_mode, depth: 0 };
    action.run = sequence.lines(&commands)?;
    let (_, earlier) = action.run.split_last().context(copying::ON_CLIPBOARD)?;
    // Only the commands on its own line wait for a script.
    if earlier.iter().any(|line| line.starts_with("run-shell")) {
        action.run = vec![kept::counting_as(&action.run, action.run.join(" ; "))];
    }
    Ok(action)
}

/// The line that gives a key to the pane.
pub fn sending(key: Key) -> String {
    format!("send-keys {}", syntax::quote(&key.to_string()))
}

fn commands_in(text: &str) -> Result<Vec<Vec<String>>> {
    Ok(syntax::split(text)?.into_iter().map(|statement| statement.words).collect())
}

/// For a command that gives the key to vim if that is running: what it does otherwise.
fn unless_in_vim(words: &[String], circumstances: &Circumstances) -> Option<String> {
    let invocation = Invocation::read(words).ok().filter(|it| it.name == "if-shell")?;
    let [test, then, otherwise] = &invocation.words[..] else { return None };
    let tests_for_vim = test.contains("vim") || circumstances.variables.fill(test).contains("vim");
    // `C-\` is escaped once more than it should be in many files, and once less in others.
    let (name, sent) = then.trim().split_once(' ')?;
    let sent = sent.trim().trim_matches(['\'', '"']).replace("\\\\", "\\");
    let sends_key = name.starts_with("send") && read_key(&sent).ok() == Some(circumstances.key);
    (tests_for_vim && sends_key).then(|| otherwise.clone())
}

/// The commands of a key, or of one of its branches.
#[derive(Clone, Copy)]
struct Sequence<'a> {
    circumstances: &'a Circumstances<'a>,
    /// Whether the commands so far leave the pane in copy mode.
    is_copying: bool,
    depth: usize,
}

impl Sequence<'_> {
    /// Fails unless every one of them can be carried out.
    fn lines(mut self, commands: &[Vec<String>]) -> Result<Vec<String>> {
        ensure!(self.depth < MAX_DEPTH, "it has too many commands within each other");
        let mut lines = Vec::new();
        for words in commands {
            let invocation = self.read(words)?;
            if invocation.name == "copy-mode" {
                self.is_copying = !invocation.has('q');
            }
            for line in self.translate(invocation)? {
                command::parse(&line)?;
                self.is_copying &= !copying::leaves(&line);
                lines.push(line);
            }
        }
        Ok(lines)
    }

    fn read(self, words: &[String]) -> Result<Invocation> {
        let Circumstances { variables, options, .. } = self.circumstances;
        let mut words: Vec<_> = words.iter().map(|word| variables.fill(word)).collect();
        if let Some(name) = words.iter().find_map(|word| options.lost_in(word)) {
            bail!("it needs {name}, which only tmux has set");
        }
        // These are among tmux's default aliases.
        if let Some(kind @ ("session" | "window")) = words[0].strip_prefix("choose-") {
            let flag = format!("-{}", &kind[..1]);
            words.splice(..1, ["choose-tree".into(), flag]);
        }
        Invocation::read(&words)
    }

    fn within(self, text: &str) -> Result<Vec<String>> {
        Self { depth: self.depth + 1, ..self }.lines(&commands_in(text)?)
    }

    fn translate(self, mut invocation: Invocation) -> Result<Vec<String>> {
        let first = invocation.words.first().cloned().unwrap_or_default();
        let line = match invocation.name {
            "source-file" => bail!(RELOADS),
            "run-shell" if first.trim_start().starts_with("tmux source") => bail!(RELOADS),
            "run-shell" if copying::only_exports(&first) => return Ok(Vec::new()),
            "send-prefix" => {
                let prefix = self.circumstances.prefixes[usize::from(invocation.has('2'))];
                sending(prefix.context("there is no second prefix")?)
            }
            "send-keys" if invocation.has('X') => return copying::by_name(&invocation),
            "send-keys" if self.is_copying && !invocation.has('t') => copying::by_key(&invocation)?,
            "command-prompt" if let Some(ours) = asking(&first) => {
                return Ok(ours.iter().map(ToString::to_string).collect());
            }
            "command-prompt" if invocation.value('p').is_some_and(|it| it.contains(',')) => {
                bail!("a key can ask only one question")
            }
            "confirm-before" if let Some(ours) = confirming(&first) => ours.into(),
            "if-shell" | "confirm-before" | "command-prompt" if !invocation.words.is_empty() => {
                let mut inner = Vec::new();
                let tests = usize::from(invocation.name == "if-shell");
                for branch in &mut invocation.words[tests..] {
                    let lines = self.within(branch)?;
                    *branch = lines.join(" ; ");
                    inner.extend(lines);
                }
                kept::counting_as(&inner, kept::line(invocation, self.circumstances))
            }
            _ => {
                let line = kept::line(invocation, self.circumstances);
                let plain = line.replace(IN_PLACE, "");
                OURS.iter().find(|(tmuxs, _)| *tmuxs == plain).map_or(line, |row| row.1.into())
            }
        };
        Ok(vec![line])
    }
}

/// Our commands that ask for what a prompt with this template asks for.
fn asking(template: &str) -> Option<&'static [&'static str]> {
    let template = template.replace(['"', '\''], "").replace("%%%", "%%").replace("%1", "%%");
    let template = template.replace(" -c #{pane_current_path}", "");
    let words: Vec<_> = template.split_whitespace().filter(|word| *word != "--").collect();
    let (name, rest) = words.split_first()?;
    Some(match (command::tmux::table::find(name).ok()?.name, rest) {
        ("rename-window", ["%%"]) => &["tab rename"],
        ("rename-session", ["%%"]) => &["session rename"],
        ("new-window", ["-n", "%%"]) => &["pane new --tab", "tab rename"],
        ("move-window", ["-t", "%%" | ":%%"]) => &["tab move"],
        ("select-window", ["-t", "%%" | ":%%"]) => &["tab select"],
        ("join-pane" | "move-pane", ["-t", "%%" | ":%%"]) => &["pane move"],
        ("find-window", [.., "%%"]) => &["search"],
        ("switch-client" | "attach-session", ["-t", "%%"]) | ("new-session", [.., "-s", "%%"]) => {
            &["session switch"]
        }
        ("send-keys", ["-X", search, "%%"]) if search.starts_with("search-forward") => {
            &["pane copy search-forward"]
        }
        ("send-keys", ["-X", search, "%%"]) if search.starts_with("search-backward") => {
            &["pane copy search-backward"]
        }
        _ => return None,
    })
}

/// Our command that asks before it does that.
fn confirming(text: &str) -> Option<&'static str> {
    Some(match command::tmux::table::find(text.trim()).ok()?.name {
        "kill-pane" => "pane close",
        "kill-window" => "tab close",
        "kill-session" => "session kill",
        "kill-server" => "session kill-all",
        _ => return None,
    })
}
