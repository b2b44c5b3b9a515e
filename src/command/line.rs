//! Command lines as text: what keys are bound to, and what the palette takes.

use std::cell::RefCell;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{CommandFactory, FromArgMatches, Parser};

use super::Command;
use super::tmux::{self, Step, Tmux, syntax, table};

#[derive(Parser)]
#[command(name = "superterm", no_binary_name = true, disable_help_subcommand = true)]
struct Line {
    #[command(subcommand)]
    command: Command,
}

thread_local! {
    /// Help and the palette parse over a hundred lines, and building the table is most of each.
    static TABLE: RefCell<clap::Command> = RefCell::new(Line::command());
}

/// Parses a line for a key or the palette. One command of ours has a shell's quoting. A line with
/// one of tmux's, or with several commands between `;`, has tmux's syntax.
pub fn parse(line: &str) -> Result<Command> {
    let own = read(line);
    let tmux = Tmux::of_line(line);
    let commands = tmux.as_ref().map_or(Vec::new(), |it| syntax::split_arguments(&it.arguments));
    let is_tmuxs = match (&commands[..], &own) {
        (_, Ok(Command::Tmux(_))) | ([], _) => false,
        ([only], Err(_)) if table::named(&only[0]).is_some() => true,
        ([only], _) => !is_own(&only[0]) && table::find(&only[0]).is_ok(),
        // A `;` in quotes is a word like any other.
        (_, Ok(_)) => line.contains("\\;") || syntax::split(line)?.len() > 1,
        (_, Err(_)) => true,
    };
    let command = if is_tmuxs { Command::Tmux(tmux?) } else { own? };
    let steps = match &command {
        Command::Tmux(tmux) => tmux.steps()?,
        _ => vec![Step::Own(command.clone())],
    };
    for step in steps {
        match step {
            Step::Own(own) => {
                ensure!(!own.prints_result(), "`{line}` prints its result, so run it in a shell")
            }
            Step::Tmux(invocation) => tmux::support::check_for_keys(&invocation)?,
        }
    }
    Ok(command)
}

/// Whether one of our commands begins with this word.
pub(super) fn is_own(word: &str) -> bool {
    TABLE.with_borrow(|table| table.find_subcommand(word).is_some())
}

pub(super) fn read(line: &str) -> Result<Command> {
    read_words(shlex::split(line).context("a quote is not closed")?)
}

pub(super) fn read_words(words: Vec<String>) -> Result<Command> {
    let matches = TABLE.with_borrow_mut(|table| table.try_get_matches_from_mut(&words));
    let parsed = matches.and_then(|matches| Line::from_arg_matches(&matches));
    Ok(parsed.map_err(|error| in_one_line(&error, &words.join(" ")))?.command)
}

fn in_one_line(error: &clap::Error, line: &str) -> anyhow::Error {
    let text = error.to_string();
    let Some(text) = text.strip_prefix("error: ") else {
        return anyhow!("`{line}` is not a whole command");
    };
    let is_cause = |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
    let parts = text.split("\n\n").take_while(is_cause);
    let parts = parts.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
    anyhow!(parts.collect::<Vec<_>>().join("; "))
}

/// One command that can be run, as the palette and the reference page show it.
pub struct Entry {
    /// Such as `pane new`.
    pub name: String,
    pub about: String,
    pub definition: clap::Command,
}

impl Entry {
    /// Whether it prints its result or needs a pane or an item named, and so has no place in the palette.
    pub fn is_for_scripts(&self) -> bool {
        let required = || self.definition.get_arguments().filter(|arg| arg.is_required_set());
        required().any(|arg| arg.get_id() == "pane" || self.name.starts_with("inbox"))
            || read(&self.sample()).is_ok_and(|command| command.prints_result())
    }

    /// Its name, with some value for each argument that it needs.
    pub(super) fn sample(&self) -> String {
        let required = self.definition.get_arguments().filter(|arg| arg.is_required_set());
        required.fold(self.name.clone(), |line, arg| {
            let option = arg.get_long().map(|name| format!("--{name}=")).unwrap_or_default();
            let values = arg.get_possible_values();
            format!("{line} {option}{}", values.first().map_or("1", |value| value.get_name()))
        })
    }
}

pub fn entries() -> Vec<Entry> {
    fn collect(parent: &clap::Command, prefix: &str, found: &mut Vec<Entry>) {
        for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
            let name = format!("{prefix}{}", command.get_name());
            if !command.is_subcommand_required_set() {
                let about = command.get_about().map(ToString::to_string).unwrap_or_default();
                found.push(Entry { name: name.clone(), about, definition: command.clone() });
            }
            collect(command, &format!("{name} "), found);
        }
    }
    let mut root = Line::command();
    root.build();
    let mut found = Vec::new();
    collect(&root, "", &mut found);
    found
}

/// The help line of the command that `line` runs.
pub fn summary<'a>(entries: &'a [Entry], line: &'a str) -> &'a str {
    let runs = |entry: &&Entry| format!("{line} ").starts_with(&format!("{} ", entry.name));
    // A command comes before its subcommands.
    entries.iter().rfind(runs).map_or(line, |entry| &entry.about)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::{NewPane, PaneCommand};

    #[test]
    fn a_subcommand_has_its_own_help_line_and_not_its_parents() {
        assert!(summary(&entries(), "inbox open").starts_with("Open the inbox"));
    }

    #[test]
    fn quoting_follows_the_shell() {
        let command = vec!["git".into(), "log --all".into()];
        let expected = PaneCommand::New(NewPane { command, ..NewPane::default() });
        assert_eq!(parse("pane new -- git 'log --all'").unwrap(), expected.into());
    }

    #[test]
    fn mistakes_are_one_line_that_names_them() {
        let error = |line| parse(line).unwrap_err().to_string();
        assert!(error("pane zom").contains("'zom'") && error("pane zom").contains("'zoom'"));
        assert!(!error("pane go").contains('\n') && error("pane go").contains("DIRECTION"));
        assert_eq!(error("pane"), "`pane` is not a whole command");
        assert_eq!(error("sh 'x"), "a quote is not closed");
        assert!(error("pane list").contains("run it in a shell"));
    }

    #[test]
    fn the_palette_is_offered_nothing_that_it_would_refuse() {
        let entries = entries();
        let offered = entries.iter().filter(|entry| !entry.is_for_scripts());
        let offered: Vec<&str> = offered.map(|entry| entry.name.as_str()).collect();
        for name in ["ssh check", "super list", "task run", "handoff diff", "completions", "mcp"] {
            assert!(!offered.contains(&name), "{name}");
        }
        for name in ["pane go", "handoff new", "group conclude", "sh"] {
            assert!(offered.contains(&name), "{name}");
        }
    }

    #[test]
    fn every_command_has_a_help_line() {
        assert!(entries().iter().all(|entry| !entry.about.is_empty()));
    }
}
