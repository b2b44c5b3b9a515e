//! What a key of a tmux.conf does in copy mode, and with what it has copied.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use crate::command::CopyAction;
use crate::command::tmux::Invocation;

pub const ON_CLIPBOARD: &str = "not needed: every copy goes to the clipboard";
/// The programs that only put text on the clipboard.
const CLIPBOARD_TOOLS: [&str; 6] = ["pbcopy", "xclip", "xsel", "wl-copy", "clip.exe", "win32yank"];
/// For `send-keys -N`.
const MAX_REPEATS: usize = 50;

fn names_clipboard_tool(script: &str) -> bool {
    CLIPBOARD_TOOLS.iter().any(|tool| script.contains(tool))
}

/// Whether a script does nothing but give the last copy to the clipboard.
pub fn only_exports(script: &str) -> bool {
    let Some((source, tool)) = script.split_once('|') else { return false };
    let reads = ["save-buffer -", "saveb -", "show-buffer", "showb"];
    reads.iter().any(|read| source.trim_end().ends_with(read))
        && names_clipboard_tool(tool)
        && ![";", "&&"].iter().any(|joint| script.contains(joint))
        && !tool.contains('|')
}

/// Whether this line of ours ends copy mode.
pub fn leaves(line: &str) -> bool {
    line.starts_with("pane copy ") && line.ends_with("cancel")
}

/// The lines for `send-keys -X`.
pub fn by_name(send: &Invocation) -> Result<Vec<String>> {
    let (name, arguments) = send.words.split_first().context("send-keys -X needs a command")?;
    ensure!(name.starts_with("copy-pipe") || arguments.is_empty(), "{name} takes no argument here");
    ensure!(
        arguments.is_empty() || arguments.iter().any(|word| names_clipboard_tool(word)),
        "a key cannot pipe a copy; `clipboard_command` names a program that gets every copy"
    );
    let unpiped = name.trim_end_matches("-no-clear").replace("copy-pipe", "copy");
    let actions: &[&str] = match unpiped.as_str() {
        "copy" => &["copy-selection"],
        "copy-and-cancel" => &["copy-selection-and-cancel"],
        "copy-line" => &["clear-selection", "select-line", "copy-selection"],
        "copy-line-and-cancel" => &["clear-selection", "select-line", "copy-selection-and-cancel"],
        "copy-end-of-line" => &["begin-selection", "end-of-line", "copy-selection"],
        "rectangle-on" => &["rectangle-toggle"],
        known if CopyAction::from_str(known, false).is_ok() => &[known],
        _ => bail!("copy mode has no {name}"),
    };
    let count = send.value('N').map_or(Ok(1), str::parse::<usize>).context("-N takes a number")?;
    let repeated = actions.iter().cycle().take(actions.len() * count.clamp(1, MAX_REPEATS));
    Ok(repeated.map(|action| format!("pane copy {action}")).collect())
}

/// The line for a `send-keys` that is meant for copy mode, and must not reach the program.
pub fn by_key(send: &Invocation) -> Result<String> {
    let keys = send.words.join(" ");
    let key = match keys.as_str() {
        "C-s" => "/",
        "C-r" => "?",
        "Space" => "v",
        "Enter" => "y",
        other => other,
    };
    let action = CopyAction::value_variants().iter().find(|action| action.key() == key);
    let action = action.and_then(ValueEnum::to_possible_value);
    let action = action.with_context(|| format!("a key cannot type {keys:?} in copy mode"))?;
    Ok(format!("pane copy {}", action.get_name()))
}
