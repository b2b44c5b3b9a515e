//! The commands about what a pane's shell has run.

use anyhow::{Result, ensure};

use super::Caller;
use crate::command::RecordPart;
use crate::protocol::PaneId;
use crate::server::Server;
use crate::ui::records;

impl Server {
    pub(super) fn choose_record(&mut self, id: PaneId, caller: Caller) -> Result<()> {
        let pane = self.workbench.pane(id)?;
        ensure!(
            !pane.records().is_empty(),
            "pane {id} has recorded no command; bash 5.1, zsh and fish record theirs"
        );
        self.open(caller, records::list(pane))
    }

    pub(super) fn use_record(
        &mut self,
        id: PaneId,
        number: u64,
        copy: Option<RecordPart>,
        caller: Caller,
    ) -> Result<()> {
        let record = self.workbench.pane(id)?.record(number)?;
        let text = match copy {
            None => return self.open(caller, records::menu(id, record)),
            Some(RecordPart::Output) => &record.output,
            Some(RecordPart::Command) => &record.command,
        };
        ensure!(!text.is_empty(), "there is nothing to copy");
        self.copy(text.clone(), caller.client);
        Ok(())
    }
}
