//! The commands about what a pane's shell has run.

use anyhow::{Result, ensure};

use super::Caller;
use crate::command::RecordPart;
use crate::protocol::PaneId;
use crate::server::Server;
use crate::ui::records;

pub fn choose(server: &mut Server, caller: &Caller, id: PaneId) -> Result<()> {
    let pane = server.workbench().pane(id)?;
    ensure!(
        !pane.records().is_empty(),
        "pane {id} has recorded no command; bash 5.1, zsh and fish record theirs"
    );
    caller.open(server, records::list(pane))
}

/// Copies a part of a record, or without one opens its menu.
pub fn pick(
    server: &mut Server,
    caller: &Caller,
    id: PaneId,
    number: u64,
    copy: Option<RecordPart>,
) -> Result<()> {
    let record = server.workbench().pane(id)?.record(number)?;
    let text = match copy {
        None => return caller.open(server, records::menu(id, record)),
        Some(RecordPart::Output) => record.output.clone(),
        Some(RecordPart::Command) => record.command.clone(),
    };
    ensure!(!text.is_empty(), "there is nothing to copy");
    server.copy(&text, caller.client);
    Ok(())
}
