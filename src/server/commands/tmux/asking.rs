//! The commands that ask the user before they run others.

use anyhow::{Result, ensure};

use super::Line;
use crate::command::tmux::{Invocation, Tmux, syntax};
use crate::command::{self, Command};
use crate::server::Server;
use crate::term::inert;
use crate::ui::Overlay;

/// What follows the answer has the user's rights, so no program may choose it.
fn ensure_keys(line: &Line, it: &Invocation) -> Result<()> {
    ensure!(line.caller.is_keys(), "this {} works only in a key or the palette", it.name);
    Ok(())
}

fn text_of(server: &mut Server, line: &Line, format: &str) -> Result<String> {
    let text = line.expand(server, line.current(server), format)?;
    Ok(inert::line(text.trim()))
}

pub fn confirm(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    ensure_keys(line, it)?;
    let command = Command::Tmux(Tmux { is_bare: line.is_bare, ..Tmux::of_line(&it.words[0])? });
    let question = match it.value('p') {
        Some(format) => text_of(server, line, format)?,
        None => format!("Run `{}`?", inert::line(it.words[0].trim())),
    };
    line.caller.open(server, Overlay::Confirm { question, command })
}

pub fn prompt(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    ensure_keys(line, it)?;
    let title = it.value('p').unwrap_or("Command");
    ensure!(
        !title.contains(','),
        "command-prompt with several prompts is not supported by superterm"
    );
    let title = text_of(server, line, title)?;
    let initial = text_of(server, line, it.value('I').unwrap_or_default())?;
    let template =
        it.words.first().filter(|it| *it != "%%").map(|it| Tmux::of_line(it)).transpose()?;
    let is_bare = line.is_bare;
    let submit = move |typed: &str| match &template {
        None => command::parse(typed),
        Some(template) => {
            let arguments = fill_in(&template.arguments, typed);
            Ok(Command::Tmux(Tmux { arguments, is_bare, ..Tmux::default() }))
        }
    };
    line.caller.open(server, Overlay::prompt(title, &initial, submit))
}

/// What was typed stays within its word, whatever quotes or semicolons it has.
fn fill_in(arguments: &[String], typed: &str) -> Vec<String> {
    let mut commands = syntax::split_arguments(arguments);
    for word in commands.iter_mut().flatten() {
        *word = word.replace("%%%", "%%").replace("%1", "%%").replace("%%", typed);
    }
    syntax::join_arguments(&commands)
}
