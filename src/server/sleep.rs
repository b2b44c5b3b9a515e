//! Puts an agent to sleep, unless children that it has delegated work to still need it.

use anyhow::{Result, ensure};

use super::Server;
use crate::panes::put_to_sleep;
use crate::protocol::PaneId;
use crate::task::Parent;

/// Resolves once the agent's process is gone, or with the reason why it stays.
pub fn begin(
    server: &mut Server,
    pane: PaneId,
    is_automatic: bool,
) -> Result<impl Future<Output = Result<()>> + Send + use<>> {
    if let Some(pid) = server.workbench().pane(pane)?.tracker.pid() {
        let has_children = server.tasks.children_of(Parent::Agent { pane, pid }).next().is_some();
        ensure!(!has_children, "pane {pane} cannot sleep: a child of its agent is at work");
    }
    put_to_sleep(&mut server.panes, pane, is_automatic)
}

/// For the setting. Nobody has asked, so nobody is told of a refusal.
pub fn after_rest(server: &mut Server, pane: PaneId) {
    let begun = begin(server, pane, true);
    tokio::spawn(async move {
        if let Err(error) = async { begun?.await }.await {
            tracing::debug!("{error:#}");
        }
    });
}
