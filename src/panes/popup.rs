//! Opening a popup, and the end of its program.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Result, ensure};
use tokio::sync::oneshot;

use super::{Opening, Panes};
use crate::command::{Closes, NewPane, OpenPopup};
use crate::place::Place;
use crate::protocol::PaneId;
use crate::workbench::{Popup, TabId};

/// What a shell adds to the number of a signal that has ended a program.
const SIGNALLED: u8 = 128;

/// Gives the new pane, and its program's exit status: that of a hang-up if it is closed first.
pub fn open_popup(
    panes: &mut Panes,
    tab: TabId,
    wanted: &OpenPopup,
    directory: PathBuf,
    opening: Opening,
) -> Result<(PaneId, impl Future<Output = u8> + use<>)> {
    ensure!(panes.workbench.tab_mut(tab)?.popup.is_none(), "this tab has a popup already");
    let new =
        NewPane { command: wanted.command.clone(), env: wanted.env.clone(), ..NewPane::default() };
    let id = panes.create(&new, Place::here(directory))?;
    panes.workbench_mut().tab_mut(tab)?.popup = Some(Popup::new(id, wanted));
    panes.fit();
    panes.start(id, opening);
    let (sender, status) = oneshot::channel();
    if let Some(link) = panes.links.get_mut(id) {
        link.status = Some(sender);
    }
    Ok((id, async { status.await.unwrap_or(SIGNALLED + libc::SIGHUP as u8) }))
}

/// False if the pane is no popup.
pub(super) fn program_exited(panes: &mut Panes, id: PaneId, status: ExitStatus) -> bool {
    let signal = || SIGNALLED + status.signal().unwrap_or(0) as u8;
    let code = status.code().map_or_else(signal, |code| code as u8);
    if let Some(sender) = panes.links.get_mut(id).and_then(|link| link.status.take()) {
        sender.send(code).ok();
    }
    // One whose tab has closed lives on as a hidden pane.
    let popup = panes.workbench.tab_under(id).and_then(|tab| tab.popup.as_ref());
    let Some(closes) = popup.map(|popup| popup.closes) else { return false };
    // A shell's status is only that of its last command.
    let is_shell = panes.workbench.pane(id).is_ok_and(|pane| pane.launch.is_shell());
    if is_shell || closes == Closes::Always || (closes == Closes::OnSuccess && code == 0) {
        panes.close(id);
    } else {
        panes.end_program(id);
        panes.show_exit(id, &format!("status {code}"), &format!("exited with status {code}"));
    }
    true
}
