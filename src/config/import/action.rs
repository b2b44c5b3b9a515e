//! What a key of a tmux.conf does, as our command lines. Most of tmux's commands stay as they are.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::keys::read_key;
use super::reader::{MAX_DEPTH, Variables};
use crate::command::tmux::{Invocation, syntax};
use crate::command::{self, CopyAction};
use crate::term::Key;

/// The programs that only put text on the clipboard, where every copy goes anyway.
const CLIPBOARD_TOOLS: [&str; 6] = ["pbcopy", "xclip", "xsel", "wl-copy", "clip.exe", "win32yank"];
/// For `send-keys -N`.
const MAX_REPEATS: usize = 50;

#[derive(Default)]
pub struct Action {
    pub run: Vec<String>,
    pub passes_to_vim: bool,
}

/// What a binding's commands may refer to.
pub struct Circumstances<'a> {
    pub key: Key,
    pub prefixes: [Option<Key>; 2],
    pub variables: &'a Variables,
}

/// `words` follow the key in `bind-key`.
pub fn translate(words: &[String], circumstances: &Circumstances) -> Result<Action> {
    let commands = match words {
        [text] => commands_in(text)?,
        _ => syntax::split_arguments(words),
    };
    let mut action = Action::default();
    match &commands[..] {
        [only] if let Some(otherwise) = unless_in_vim(only, circumstances) => {
            action.passes_to_vim = true;
            action.run = lines_for(&commands_in(&otherwise)?, circumstances, 0)?;
        }
        _ => action.run = lines_for(&commands, circumstances, 0)?,
    }
    ensure!(!action.run.is_empty(), "it binds no command");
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

fn lines_for(
    commands: &[Vec<String>],
    circumstances: &Circumstances,
    depth: usize,
) -> Result<Vec<String>> {
    ensure!(depth < MAX_DEPTH, "it has too many commands within each other");
    let mut lines = Vec::new();
    for words in commands {
        let words: Vec<_> = words.iter().map(|word| circumstances.variables.fill(word)).collect();
        let invocation = Invocation::read(&words)?;
        match invocation.name {
            "source-file" => bail!("not needed: config.toml is read again whenever it is saved"),
            "send-prefix" => {
                let prefix = circumstances.prefixes[usize::from(invocation.has('2'))];
                lines.push(sending(prefix.context("there is no second prefix")?));
            }
            "send-keys" if invocation.has('X') => lines.extend(in_copy_mode(&invocation)?),
            "command-prompt" if !invocation.words.is_empty() => lines.push(asking(&invocation)?),
            "confirm-before" => {
                let inner =
                    lines_for(&commands_in(&invocation.words[0])?, circumstances, depth + 1)?;
                lines.push(confirming(&inner)?.into());
            }
            _ => lines.push(as_it_is(invocation)),
        }
    }
    Ok(lines)
}

fn as_it_is(mut invocation: Invocation) -> String {
    for (_, directory) in invocation.flags.iter_mut().filter(|(flag, _)| *flag == 'c') {
        if let Some(rest) = directory.strip_prefix("$HOME").or(directory.strip_prefix("${HOME}")) {
            *directory = format!("~{rest}");
        }
    }
    let words = syntax::join_arguments(&[invocation.to_words()]);
    let line = words.iter().map(|word| syntax::quote(word)).collect::<Vec<_>>().join(" ");
    // Without the word `tmux`, a number would be a pane's id, and not its index.
    let is_index = |flag| invocation.value(flag).is_some_and(|it| it.parse::<u32>().is_ok());
    let names_pane = invocation.name.ends_with("-pane") || invocation.name == "send-keys";
    if names_pane && (is_index('t') || is_index('s')) { format!("tmux {line}") } else { line }
}

fn in_copy_mode(send: &Invocation) -> Result<Vec<String>> {
    let (name, arguments) = send.words.split_first().context("send-keys -X needs a command")?;
    let is_piped = name.starts_with("copy-pipe");
    let is_for_clipboard = |word: &String| CLIPBOARD_TOOLS.iter().any(|tool| word.contains(tool));
    ensure!(
        !is_piped || arguments.is_empty() || arguments.iter().any(is_for_clipboard),
        "a key cannot pipe a copy; `clipboard_command` names a program that gets every copy"
    );
    ensure!(is_piped || arguments.is_empty(), "{name} takes no argument here");
    let ours = match name.trim_end_matches("-no-clear") {
        "copy-pipe" => "copy-selection",
        "copy-pipe-and-cancel" => "copy-selection-and-cancel",
        "rectangle-on" => "rectangle-toggle",
        other => other,
    };
    ensure!(CopyAction::from_str(ours, false).is_ok(), "copy mode has no {name}");
    let count = send.value('N').map_or(Ok(1), str::parse::<usize>).context("-N takes a number")?;
    Ok(vec![format!("pane copy {ours}"); count.min(MAX_REPEATS)])
}

/// Our command that asks for what the prompt asks for.
fn asking(prompt: &Invocation) -> Result<String> {
    let template = prompt.words[0].replace(['"', '\''], "");
    let words: Vec<_> = template.split_whitespace().filter(|word| *word != "--").collect();
    let [name, rest @ ..] = &words[..] else { bail!("its prompt runs nothing") };
    let name = command::tmux::table::find(name)?.name;
    Ok(match (name, rest) {
        ("rename-window", ["%%" | "%%%" | "%1"]) => "tab rename".into(),
        ("rename-session", ["%%" | "%%%" | "%1"]) => "session rename".into(),
        ("move-window", ["-t", "%%"]) => "tab move".into(),
        ("find-window", [.., "%%"]) => "search".into(),
        ("switch-client" | "attach-session", ["-t", "%%"]) | ("new-session", [.., "-s", "%%"]) => {
            "session switch".into()
        }
        ("send-keys", ["-X", search @ ("search-forward" | "search-backward"), _]) => {
            format!("pane copy {search}")
        }
        _ => bail!("a key cannot ask for the argument of {name}"),
    })
}

/// Our command that asks before it does that.
fn confirming(lines: &[String]) -> Result<&'static str> {
    Ok(match lines {
        [only] if only == "kill-pane" => "pane close",
        [only] if only == "kill-window" => "tab close",
        [only] if only == "kill-session" => "session kill",
        _ => bail!("a key can ask only before it closes a pane, a tab or the session"),
    })
}
