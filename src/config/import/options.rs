//! tmux's options, as our settings.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{Array, Value};

use super::Translation;
use super::keys::read_key;
use super::reader::Line;
use crate::command::tmux::{Invocation, table};
use crate::config::settings::MAX_HISTORY;
use crate::config::status::{Segment, styled_parts};

/// Why options have no setting. A `*` stands for any text, and the first row that fits is taken.
const REASONS: &[(&str, &str)] = &[
    (
        "default-terminal terminal-overrides terminal-features",
        "not needed: panes get xterm-256color, with true colour where your terminal has it",
    ),
    (
        "focus-events extended-keys* xterm-keys set-clipboard set-titles aggressive-resize *utf8",
        "not needed: this is always on",
    ),
    ("base-index renumber-windows", "tabs always count from 1, without gaps"),
    ("automatic-rename* allow-rename", "a tab is named after its pane until you name it"),
    ("default-shell default-command", "new panes run your SHELL"),
    ("update-environment", "not needed: the display and the SSH agent follow your terminal"),
    ("*-style *-colour *-fg *-bg *-attr", "the theme sets the colours; `prefix T` chooses one"),
    (
        "status status-position",
        "the status bar stays at the bottom; `compact = true` makes it the only bar",
    ),
    ("status-*-length status-justify", "your segments take the room that the status bar has left"),
    (
        "window-status-* pane-border-* status-format*",
        "superterm draws the tabs and the borders itself",
    ),
    ("monitor-* visual-* *-action", "the inbox and [notify] say when a pane needs you"),
    ("@*", "it is for a plugin or a script, and tmux's plugins do not run here"),
];

/// The plugins whose work superterm does itself.
const BUILT_IN: &str = "tmux-sensible tmux-resurrect tmux-continuum tmux-yank tmux-copycat tmux-open \
    tmux-fingers tmux-thumbs tmux-prefix-highlight tmux-better-mouse-mode";

/// The keys of vim-tmux-navigator, with the flag of `select-pane` for each.
const NAVIGATOR_KEYS: [(&str, &str); 5] =
    [("C-h", "-L"), ("C-j", "-D"), ("C-k", "-U"), ("C-l", "-R"), ("C-\\", "-l")];

/// How the names of tmux's own variables begin. Any other is a plugin's.
const VARIABLES: &str =
    "session_ window_ pane_ client_ cursor_ history_ host user pid version mouse";

pub fn is_setting(words: &[String]) -> bool {
    table::find(&words[0]).is_ok_and(|it| matches!(it.name, "set-option" | "set-window-option"))
}

/// Gives the bindings that the file's plugins would make.
pub fn translate(lines: &[Line], translation: &mut Translation) -> Vec<Line> {
    let mut values = BTreeMap::<String, (String, &Line)>::new();
    let mut bindings = Vec::new();
    for line in lines {
        let Ok(set) = Invocation::read(&line.words) else { continue };
        let name = set.words[0].as_str();
        let mut value = line.variables.fill(set.words.get(1).map_or("", String::as_str));
        if set.has('o') && values.contains_key(name) {
            translation.leave_out(line, "the option is set already");
        } else if name == "@plugin" && value.ends_with("/vim-tmux-navigator") {
            bindings.extend(navigator_bindings(line));
        } else if name == "@plugin" {
            let is_built_in = BUILT_IN.split(' ').any(|it| value.rsplit('/').next() == Some(it));
            let reason = if is_built_in {
                "not needed: it is built in"
            } else {
                "tmux's plugins do not run here"
            };
            translation.leave_out(line, reason);
        } else if set.has('u') {
            values.remove(name);
        } else {
            if let Some((earlier, _)) = values.get(name).filter(|_| set.has('a')) {
                value.insert_str(0, earlier);
            }
            if let Err(error) = setting(name, &value) {
                translation.leave_out(line, format!("{error:#}"));
                if !name.starts_with('@') {
                    continue;
                }
            }
            values.insert(name.into(), (value, line));
        }
    }
    for (name, (value, line)) in &values {
        if let Ok(Some((table, name, value))) = setting(name, value) {
            translation.put(table, name, value, line);
        }
    }
    add_segments(&values, translation);
    bindings
}

/// Its table, name and value. None for what needs no entry of its own.
fn setting(option: &str, value: &str) -> Result<Option<(&'static str, &'static str, Value)>> {
    let number = |most: usize| {
        let number: usize =
            value.parse().ok().with_context(|| format!("{value:?} is no number"))?;
        anyhow::Ok(Value::from(number.min(most) as i64))
    };
    let short = usize::from(u16::MAX);
    let (name, value) = match (option, value) {
        ("prefix2", "None" | "none") | ("status-left" | "status-right", _) => return Ok(None),
        ("prefix", "None" | "none") => bail!("superterm needs a prefix"),
        ("prefix", _) => ("prefix", read_key(value)?.to_string().into()),
        ("prefix2", _) => ("second_prefix", read_key(value)?.to_string().into()),
        ("mode-keys", "vi" | "emacs") => ("copy_keys", value.into()),
        ("mouse", "" | "on" | "yes" | "1") => ("mouse", true.into()),
        ("mouse", "off" | "no" | "0") => ("mouse", false.into()),
        ("mode-keys" | "mouse", _) => bail!("{option} cannot be {value:?}"),
        ("history-limit", _) => ("history_lines", number(MAX_HISTORY)?),
        ("escape-time", _) => ("escape_ms", number(short)?),
        ("repeat-time", _) => ("repeat_ms", number(short)?),
        ("pane-base-index", _) => ("tmux_pane_base_index", number(short)?),
        ("copy-command", _) => {
            ensure!(!value.is_empty(), "it names no command");
            ("clipboard_command", Value::from_iter(["sh", "-c", value]))
        }
        ("status-interval", _) => return Ok(Some(("status", "interval_seconds", number(short)?))),
        _ => {
            let fits = |pattern| glob::Pattern::new(pattern).is_ok_and(|it| it.matches(option));
            let row = REASONS.iter().find(|(patterns, _)| patterns.split(' ').any(fits));
            bail!(row.map_or("superterm has no such setting", |(_, reason)| *reason))
        }
    };
    Ok(Some(("", name, value)))
}

fn navigator_bindings(line: &Line) -> Vec<Line> {
    let bindings = NAVIGATOR_KEYS.iter().flat_map(|&(key, flag)| {
        let (send, go) = (format!("send-keys '{key}'"), format!("select-pane {flag}"));
        let words = ["bind", "-n", key, "if-shell", "$is_vim", &send, &go];
        let direct = line.meaning(words.map(Into::into).into());
        // Its way to clear the screen, since `C-l` is taken.
        let words = ["bind", key, "send-keys", key];
        let clear = (key == "C-l").then(|| line.meaning(words.map(Into::into).into()));
        [Some(direct), clear]
    });
    bindings.flatten().collect()
}

/// The colours are dropped, since they were chosen for the background of tmux's bar.
fn add_segments(values: &BTreeMap<String, (String, &Line)>, translation: &mut Translation) {
    let mut segments = Array::new();
    let mut last_line = None;
    for (written, line) in ["status-left", "status-right"].iter().filter_map(|it| values.get(*it)) {
        let mut text = written.clone();
        for (name, (value, _)) in values.iter().filter(|(name, _)| name.starts_with('@')) {
            text = text.replace(&format!("#{{{name}}}"), value);
        }
        let mut text: String = styled_parts(&text).into_iter().map(|(_, text)| text).collect();
        // Powerline's arrows only join one colour to the next.
        text.retain(|letter| !('\u{e0b0}'..='\u{e0bf}').contains(&letter));
        let foreign = foreign_variables(&text);
        if !foreign.is_empty() {
            text = foreign.iter().fold(text, |text, variable| text.replace(variable, ""));
            let names = foreign.join(" ");
            translation
                .leave_out(line, format!("only a plugin can fill in {names}; the rest is kept"));
        }
        let text = text.trim();
        match Segment::try_from(text.to_owned()) {
            // superterm shows the session's name anyway.
            Ok(_) if matches!(text.trim_matches(['[', ']']), "" | "#S" | "#{session_name}") => {}
            Ok(_) => {
                segments.push(text);
                last_line = Some(*line);
            }
            Err(error) => translation.leave_out(line, format!("{error:#}")),
        }
    }
    if let Some(line) = last_line {
        translation.put("status", "segments", segments, line);
    }
}

/// Each as it is written, such as `#{battery_icon}`.
fn foreign_variables(text: &str) -> Vec<String> {
    let names = text.split("#{").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let is_foreign = |name: &&str| {
        let is_option = name.starts_with("E:@") || name.starts_with('@');
        let is_name = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        is_option || (is_name && !VARIABLES.split(' ').any(|start| name.starts_with(start)))
    };
    names.filter(is_foreign).map(|name| format!("#{{{name}}}")).collect()
}
