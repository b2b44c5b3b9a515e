//! The commands for sessions and terminals, and those that open one of our lists.

use anyhow::{Result, bail};

use super::Line;
use crate::command::tmux::Invocation;
use crate::command::tmux::target::{Kind, Target};
use crate::command::{BufferCommand, Command, PaneCommand, Search, SessionCommand};
use crate::server::Server;

pub fn run(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let session = |flag| {
        let name = Target::read(it.value(flag)?, Kind::Session).session?;
        Some(name.trim_start_matches('=').to_owned()).filter(|name| !name.is_empty())
    };
    let command: Command = match it.name {
        "start-server" => return Ok(()),
        "has-session" => return line.target(server, it).map(drop),
        "kill-server" => SessionCommand::KillAll { force: false }.into(),
        "kill-session" => SessionCommand::Kill { name: session('t'), force: false }.into(),
        "rename-session" => {
            let pane = line.target(server, it)?;
            SessionCommand::Rename { name: Some(line.expand(server, pane, &it.words[0])?) }.into()
        }
        "new-session" if it.has('d') || it.has('c') || !it.words.is_empty() => {
            bail!("this new-session works only in a shell")
        }
        "new-session" => SessionCommand::Switch { name: session('s') }.into(),
        "switch-client" | "attach-session" => {
            line.ensure_client(server, it)?;
            match line.target(server, it) {
                _ if it.has('l') => SessionCommand::Last.into(),
                _ if it.has('n') => SessionCommand::Next.into(),
                _ if it.has('p') => SessionCommand::Previous.into(),
                Ok(pane) if it.has('t') => {
                    PaneCommand::Focus { pane: Some(pane.to_string()) }.into()
                }
                Err(error) if session('t').is_none() => return Err(error),
                _ => SessionCommand::Switch { name: session('t') }.into(),
            }
        }
        "detach-client" => SessionCommand::Detach { others: it.has('a'), all: false }.into(),
        "suspend-client" => SessionCommand::Suspend.into(),
        "refresh-client" => SessionCommand::Redraw.into(),
        "choose-tree" if it.has('s') => SessionCommand::Switch { name: None }.into(),
        "choose-tree" => PaneCommand::Focus { pane: None }.into(),
        "choose-buffer" | "list-buffers" => BufferCommand::Pick.into(),
        "display-panes" => PaneCommand::Numbers.into(),
        "find-window" => Command::Search(Search {
            text: it.words.first().cloned(),
            listing: Default::default(),
            go_to: None,
        }),
        "command-prompt" => Command::Palette,
        "list-keys" => Command::Keys,
        "show-messages" => Command::Messages,
        name => bail!("{name} works only in a shell"),
    };
    line.run(line.current(server), command);
    Ok(())
}
