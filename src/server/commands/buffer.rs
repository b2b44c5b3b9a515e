//! The `buffer` commands.

use anyhow::{Context, Result, ensure};

use super::Caller;
use crate::command::BufferCommand;
use crate::protocol::PaneId;
use crate::server::Server;
use crate::ui::menus;

pub fn run(server: &mut Server, caller: &Caller, command: BufferCommand) -> Result<()> {
    let clipboard = &mut server.clients.clipboard;
    match command {
        BufferCommand::Pick => {
            let menu = menus::copies(clipboard.copies(), caller.pane);
            caller.open(server, menu)?
        }
        BufferCommand::Paste { number } => {
            let found = clipboard.copies().find(|(known, _)| *known == number).cloned();
            let (_, text) = found.with_context(|| format!("there is no copy {number}"))?;
            paste(server, caller, caller.pane, &text)?
        }
        BufferCommand::Set { text } => {
            ensure!(!text.is_empty(), "there is nothing to copy");
            server.copy(&text, None)
        }
        BufferCommand::Clear => {
            clipboard.forget();
            server.panes.workbench_mut().panes.values_mut().for_each(|pane| pane.copied = None);
        }
    }
    Ok(())
}

/// Pastes into a view's text, or into a terminal and those synced with it.
pub fn paste(server: &mut Server, caller: &Caller, pane: PaneId, text: &str) -> Result<()> {
    if server.views.open.contains_key(&pane) {
        let client = caller.terminal(server)?.id;
        server.paste_into_view(client, pane, text);
        return Ok(());
    }
    for id in server.workbench().typed_into(pane) {
        server.panes.type_into(id, |modes| modes.encode_paste(text.as_bytes()))?;
    }
    Ok(())
}
