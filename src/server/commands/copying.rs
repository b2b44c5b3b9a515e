//! `pane copy`: entering copy mode, and doing something there by its name.

use anyhow::Result;

use super::Caller;
use crate::command::CopyAction;
use crate::server::Server;
use crate::term::{CopyMode, Key};
use crate::workbench::Copying;

pub fn run(
    server: &mut Server,
    caller: &Caller,
    page_up: bool,
    action: Option<CopyAction>,
) -> Result<()> {
    let pane = server.panes.workbench_mut().pane_mut(caller.pane)?;
    let earlier = pane.copying.take();
    // A key does not change what scrolling back down with the mouse does.
    let by_mouse = action.is_some() && earlier.as_ref().is_some_and(|it| it.by_mouse);
    let mut mode = earlier.map_or_else(|| CopyMode::new(&pane.terminal), |it| it.mode);
    if page_up {
        mode.scroll(-i32::from(pane.terminal.size().rows), &pane.terminal);
    }
    let mode = &mut pane.copying.insert(Copying { mode, by_mouse, until: None }).mode;
    let Some(action) = action else { return Ok(()) };

    mode.stop_taking_text();
    let copies = action == CopyAction::CopySelection;
    let copied = copies.then(|| mode.selection_text(&pane.terminal)).flatten();
    let key: Key = action.key().parse().map_err(anyhow::Error::msg)?;
    let outcome = mode.key(&key.into(), &pane.terminal);
    if let Some(text) = copied {
        server.copy(&text, caller.client);
    }
    server.follow_copy_mode(caller.client.unwrap_or_default(), caller.pane, outcome);
    Ok(())
}
