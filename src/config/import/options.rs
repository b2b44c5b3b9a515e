//! tmux's options, as our settings.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{Array, Value};

use super::Translation;
use super::keys::read_key;
use super::reader::{Line, is_in_name};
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
    (
        "*-style *-colour *-fg *-bg *-attr",
        "the theme sets the colours; `superterm theme` chooses one",
    ),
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

/// vi's letter for each, and tmux's flag.
const DIRECTIONS: [(char, char); 4] = [('h', 'L'), ('j', 'D'), ('k', 'U'), ('l', 'R')];

/// How the names of tmux's own variables begin. Any other is a plugin's.
const VARIABLES: &str =
    "session_ window_ pane_ client_ cursor_ history_ host user pid version mouse";

/// What the options mean for the keys.
pub struct Options {
    pub plugins_bindings: Vec<Line>,
    /// `base-index`.
    pub first_window: u32,
    /// The names of the user's own, which no setting holds.
    own: Vec<String>,
}

impl Options {
    /// An option or a variable that `text` reads, and that would be empty here.
    pub fn lost_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut names =
            text.split("#{").skip(1).chain(text.split('$').skip(1)).filter_map(|rest| {
                let rest = rest.trim_start_matches(['{', '?']).trim_start_matches("E:");
                rest.split(|letter| !is_in_name(letter) && !"@-".contains(letter)).next()
            });
        names.find(|name| {
            // Scripts that run at tmux's start set these, as those of Oh my tmux and tpm do.
            let is_from_script =
                ["TMUX_CONF", "TMUX_PROGRAM", "TMUX_PLUGIN"].iter().any(|it| name.starts_with(it));
            is_from_script || self.own.iter().any(|own| own == name)
        })
    }
}

pub fn is_setting(words: &[String]) -> bool {
    table::find(&words[0]).is_ok_and(|it| matches!(it.name, "set-option" | "set-window-option"))
}

pub fn translate(lines: &[Line], translation: &mut Translation) -> Options {
    let mut values = BTreeMap::<String, (String, &Line)>::new();
    let mut plugins_bindings = Vec::new();
    let mut first_window = 0;
    for line in lines {
        let Ok(set) = Invocation::read(&line.words) else { continue };
        let name = set.words[0].as_str();
        let mut value = line.variables.fill(set.words.get(1).map_or("", String::as_str));
        if set.has('o') && values.contains_key(name) {
            translation.leave_out(line, "the option is set already");
        } else if name == "@plugin" {
            let address = value.split('#').next().unwrap_or_default().trim_end_matches(".git");
            let plugin = address.rsplit('/').next().unwrap_or_default();
            let bindings = bindings_of(plugin);
            if BUILT_IN.split(' ').any(|it| it == plugin) {
                translation.leave_out(line, "not needed: it is built in, with superterm's keys");
            } else if bindings.is_empty() {
                translation.leave_out(line, "tmux's plugins do not run here");
            }
            plugins_bindings.extend(bindings.into_iter().map(|words| line.meaning(words)));
        } else if set.has('u') {
            values.remove(name);
        } else {
            if let Some((earlier, _)) = values.get(name).filter(|_| set.has('a')) {
                value.insert_str(0, earlier);
            }
            if name == "base-index" {
                first_window = value.parse().unwrap_or(first_window);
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
    let own = values.into_keys().filter(|name| name.starts_with('@')).collect();
    Options { plugins_bindings, first_window, own }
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

/// The `bind-key` commands of a plugin that shares its keys with vim. Any other has none.
fn bindings_of(plugin: &str) -> Vec<Vec<String>> {
    let shared = |key: String, command: String| {
        let send = format!("send-keys '{key}'");
        ["bind", "-n", &key, "if-shell", "$is_vim", &send, &command].map(Into::into).into()
    };
    let each = |modifier: &str, command: &str, cells: &str| {
        DIRECTIONS.map(|(letter, flag)| {
            shared(format!("{modifier}-{letter}"), format!("{command} -{flag} {cells}"))
        })
    };
    let others: Vec<Vec<String>> = match plugin {
        "smart-splits.nvim" => each("M", "resize-pane", "3").into(),
        "vim-tmux-navigator" => vec![
            shared("C-\\".into(), "select-pane -l".into()),
            // Its way to clear the screen, since `C-l` is taken.
            ["bind", "C-l", "send-keys", "C-l"].map(Into::into).into(),
        ],
        _ => return Vec::new(),
    };
    each("C", "select-pane", "").into_iter().chain(others).collect()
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
            let parts: Vec<_> = text.split(" | ").filter(|part| !part.trim().is_empty()).collect();
            text = parts.join(" | ");
            let names = foreign.join(" ");
            translation
                .leave_out(line, format!("only a plugin can fill in {names}; the rest is kept"));
        }
        let text = text.trim();
        match Segment::try_from(text.to_owned()) {
            Ok(segment) if adds_nothing(&segment) => {}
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

/// superterm shows the session's name anyway, and that the prefix has been pressed.
fn adds_nothing(segment: &Segment) -> bool {
    let has_more = Cell::new(false);
    let variables = |name: &str| {
        has_more.set(has_more.get() || !matches!(name, "session_name" | "client_prefix"));
        None
    };
    let text = segment.fill(&variables, &[]).unwrap_or_default();
    let is_blank = text.chars().all(|it| it.is_whitespace() || it.is_ascii_punctuation());
    is_blank && !has_more.get() && segment.scripts.is_empty()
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
