//! Writes a command that stays tmux's, so that on a key of ours it means what it meant there.

use super::action::Circumstances;
use super::reader::variable_name;
use crate::command::tmux::target::{Kind, Target};
use crate::command::tmux::{Invocation, syntax};
use crate::term::KeyCode;

/// The flags that a command does its work without.
const DISPENSABLE: [(&str, &str); 8] = [
    ("choose-buffer", "FNO"),
    ("choose-tree", "FNO"),
    ("clear-history", "H"),
    ("copy-mode", "e"),
    ("display-message", "d"),
    ("display-panes", "bd"),
    ("display-popup", "bsS"),
    ("if-shell", "b"),
];
/// Without it before a line, a number is a pane's id, and the focus follows a tab that is swapped.
const AS_IN_TMUX: &str = "tmux ";

pub fn line(mut invocation: Invocation, circumstances: &Circumstances) -> String {
    let (name, kind) = (invocation.name, Kind::of(&invocation));
    let is_dispensable = |flag| DISPENSABLE.iter().any(|it| it.0 == name && it.1.contains(flag));
    invocation.flags.retain(|(flag, _)| !is_dispensable(*flag));
    let directory = if name == "display-popup" { 'd' } else { 'c' };
    let takes_answer = name == "command-prompt" && !invocation.words.is_empty();
    let mut counts_as_tmux = takes_answer || name == "swap-window";
    for (flag, value) in &mut invocation.flags {
        if *flag == directory
            && let (start, rest) = split_path(value)
            && variable_name(start) == Some("HOME")
        {
            *value = format!("~{rest}");
        } else if matches!(flag, 't' | 's') {
            counts_as_tmux |= kind == Kind::Pane && value.parse::<u32>().is_ok();
            renumber(value, kind, circumstances);
        }
    }
    if matches!(name, "new-window" | "split-window" | "respawn-pane" | "display-popup")
        && invocation.words.len() > 1
        && invocation.words.iter().any(|word| for_shell(word) != syntax::quote(word))
    {
        let words: Vec<_> = invocation.words.iter().map(|word| for_shell(word)).collect();
        invocation.words = vec![words.join(" ")];
    }
    let words = syntax::join_arguments(&[invocation.to_words()]);
    let line = words.iter().map(|word| syntax::quote(word)).collect::<Vec<_>>().join(" ");
    if counts_as_tmux { format!("{AS_IN_TMUX}{line}") } else { line }
}

/// A line that holds others, which are read by its rules.
pub fn counting_as(inner: &[String], line: String) -> String {
    let is_marked = |line: &String| line.starts_with(AS_IN_TMUX);
    if inner.iter().any(is_marked) && !is_marked(&line) {
        [AS_IN_TMUX, &line].concat()
    } else {
        line
    }
}

fn split_path(word: &str) -> (&str, &str) {
    word.split_at(word.find('/').unwrap_or(word.len()))
}

/// tmux fills in `~` or a variable as it reads the file. Here that is left to the shell.
fn for_shell(word: &str) -> String {
    let (start, rest) = split_path(word);
    let rest = rest.strip_prefix('/').map_or(String::new(), |it| format!("/{}", syntax::quote(it)));
    match variable_name(start) {
        Some(name) => format!("\"${name}\"{rest}"),
        None if start == "~" => format!("~{rest}"),
        None => syntax::quote(word),
    }
}

/// Tabs count from 1. A key that is a window's own digit goes on leading to the tab that shows it.
fn renumber(text: &mut String, kind: Kind, circumstances: &Circumstances) {
    let target = Target::read(text, kind);
    let window = target.window.as_deref().filter(|name| !name.starts_with('+'));
    let Some(Ok(number)) = window.map(|name| name.trim_start_matches('=').parse::<u32>()) else {
        return;
    };
    let is_own_digit =
        matches!(circumstances.key.code, KeyCode::Char(it) if it.to_digit(10) == Some(number));
    let tab = number.saturating_sub(circumstances.options.first_window).saturating_add(1);
    if tab != number && (number == 0 || !is_own_digit) {
        *text = Target { window: Some(tab.to_string()), ..target }.to_string();
    }
}
