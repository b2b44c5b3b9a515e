//! Which of tmux's commands, flags and options superterm carries out. The rest fail by name.

use anyhow::{Result, bail, ensure};

use super::Invocation;

/// Each command, with its flags.
pub const SUPPORTED: &[(&str, &str)] = &[
    ("attach-session", "dt"),
    ("break-pane", "dFnPs"),
    ("capture-pane", "beEJpqSt"),
    ("choose-buffer", "Z"),
    ("choose-tree", "swZ"),
    ("clear-history", "t"),
    ("command-prompt", "Ip"),
    ("confirm-before", "p"),
    ("copy-mode", "qtu"),
    ("delete-buffer", "b"),
    ("detach-client", "a"),
    ("display-message", "cFlpt"),
    ("display-panes", ""),
    ("display-popup", "BcCdeEhtTwxy"),
    ("find-window", "CZ"),
    ("has-session", "t"),
    ("if-shell", "Ft"),
    ("join-pane", "bdfhlpstv"),
    ("kill-pane", "at"),
    ("kill-server", ""),
    ("kill-session", "t"),
    ("kill-window", "at"),
    ("last-pane", "tZ"),
    ("last-window", "t"),
    ("list-buffers", "fF"),
    ("list-clients", "fFt"),
    ("list-commands", ""),
    ("list-keys", ""),
    ("list-panes", "afFst"),
    ("list-sessions", "fF"),
    ("list-windows", "afFt"),
    ("load-buffer", "bw"),
    ("move-pane", "bdfhlpstv"),
    ("move-window", "drst"),
    ("new-session", "AcdeFnPsxy"),
    ("new-window", "abcdeFknPSt"),
    ("next-layout", "t"),
    ("next-window", "t"),
    ("paste-buffer", "bdprt"),
    ("pipe-pane", "oOt"),
    ("previous-window", "t"),
    ("refresh-client", "S"),
    ("rename-session", "t"),
    ("rename-window", "t"),
    ("resize-pane", "DLRtUxyZ"),
    ("respawn-pane", "cekt"),
    ("rotate-window", "DtU"),
    ("run-shell", "bt"),
    ("save-buffer", "ab"),
    ("select-layout", "Ent"),
    ("select-pane", "DlLRtTUZ"),
    ("select-window", "lnpt"),
    ("send-keys", "lNtX"),
    ("send-prefix", "t"),
    ("set-buffer", "abw"),
    ("set-environment", "gtu"),
    ("set-option", "aFgopqstuw"),
    ("set-window-option", "aFgoqtu"),
    ("show-buffer", "b"),
    ("show-environment", "gt"),
    ("show-messages", ""),
    ("show-options", "Agpqstvw"),
    ("show-window-options", "gtv"),
    ("split-window", "bcdefFhlpPtvZ"),
    ("start-server", ""),
    ("suspend-client", ""),
    ("swap-pane", "dDstU"),
    ("swap-window", "dst"),
    ("switch-client", "clnpt"),
    ("wait-for", "S"),
];

pub const IN_THE_FILE: &str =
    "settings and keys are in config.toml, which is read whenever it is saved";

/// The options that change what superterm does.
const OBEYED: [&str; 5] = [
    "automatic-rename",
    "main-pane-height",
    "main-pane-width",
    "pane-base-index",
    "synchronize-panes",
];
/// The options about a pane's looks, which are only kept, since the theme decides those.
const KEPT: [&str; 6] = [
    "pane-active-border-style",
    "pane-border-format",
    "pane-border-status",
    "pane-border-style",
    "window-active-style",
    "window-style",
];

/// Whether the option can be given any value.
pub fn is_settable(option: &str) -> bool {
    option.starts_with('@') || OBEYED.contains(&option) || KEPT.contains(&option)
}

/// Fails, with the reason, for a command or a flag that superterm does not carry out.
pub fn check(invocation: &Invocation) -> Result<()> {
    let name = invocation.name;
    let Some((_, flags)) = SUPPORTED.iter().find(|(known, _)| *known == name) else {
        match name {
            "bind-key" | "unbind-key" | "source-file" => {
                bail!("{name} is not supported: {IN_THE_FILE}")
            }
            _ => bail!("{name} is not supported by superterm"),
        }
    };
    if let Some((flag, _)) = invocation.flags.iter().find(|(flag, _)| !flags.contains(*flag)) {
        bail!("{name} -{flag} is not supported by superterm");
    }
    let takes_no_command = matches!(name, "choose-buffer" | "choose-tree" | "display-panes");
    ensure!(
        !takes_no_command || invocation.words.is_empty(),
        "{name} with a command is not supported by superterm"
    );
    Ok(())
}

/// The same for a key or the palette, where nothing can be printed.
pub fn check_for_keys(invocation: &Invocation) -> Result<()> {
    check(invocation)?;
    let name = invocation.name;
    let is_for_shell = match name {
        "list-buffers" | "list-keys" | "show-messages" => false,
        "capture-pane" | "display-message" => invocation.has('p'),
        "has-session" | "load-buffer" | "save-buffer" | "wait-for" => true,
        "new-session" => {
            invocation.flags.iter().any(|(flag, _)| !"As".contains(*flag))
                || !invocation.words.is_empty()
        }
        _ => name.starts_with("list-") || name.starts_with("show-"),
    };
    ensure!(!is_for_shell, "this {name} works only in a shell");
    if matches!(name, "set-option" | "set-window-option") {
        let option = &invocation.words[0];
        ensure!(is_settable(option), "{option} cannot be set: {IN_THE_FILE}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::parse;
    use crate::command::tmux::table;

    #[test]
    fn each_command_has_only_flags_of_tmuxs_and_is_in_the_manual() {
        for (name, flags) in SUPPORTED {
            let known = table::named(name).unwrap();
            let is_known = |flag| known.switches.contains(flag) || known.valued.contains(flag);
            assert!(flags.chars().all(is_known), "{name}");
            let row =
                if flags.is_empty() { format!("`{name}`") } else { format!("`{name} -{flags}`") };
            assert!(include_str!("../../../docs/tmux.md").contains(&row), "{row}");
        }
    }

    #[test]
    fn a_key_is_refused_what_would_do_nothing() {
        for (line, cause) in [
            ("clock-mode", "clock-mode is not supported"),
            ("neww ; splitw -I", "split-window -I is not supported"),
            ("set -g mouse on", "config.toml"),
            ("display -p x", "only in a shell"),
            ("choose-tree 'killw -t %%'", "with a command"),
        ] {
            let error = format!("{:#}", parse(line).unwrap_err());
            assert!(error.contains(cause), "{line}: {error}");
        }
        parse("popup -E -w 80% lazygit").unwrap();
    }
}
