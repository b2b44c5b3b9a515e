//! Moving panes about, and closing them.

use anyhow::{Context, Result, ensure};

use super::caller::directory_of;
use super::{Caller, ssh};
use crate::command::{Command, NewPane, Preset, Split, Switch};
use crate::panes::Opening;
use crate::place::Place;
use crate::protocol::PaneId;
use crate::server::Server;
use crate::ui::{Overlay, menus};
use crate::workbench::{Placement, TabId, Workbench, preset};

pub fn hide(workbench: &mut Workbench, id: PaneId) -> Result<()> {
    let has_company = workbench.tab_of_mut(id)?.previous_focus().is_some();
    ensure!(has_company || workbench.tabs.len() > 1, "the only pane on screen cannot be hidden");
    workbench.take(id);
    Ok(())
}

pub fn swap(
    workbench: &mut Workbench,
    id: PaneId,
    with: Option<&str>,
    previous: bool,
) -> Result<()> {
    let neighbour = workbench.tab_of_mut(id)?.step(id, if previous { -1 } else { 1 });
    let other = with.map_or(Ok(neighbour), |with| workbench.find_pane(with))?;
    ensure!(workbench.tab_under(other).is_none(), "pane {other} is a popup");
    workbench.swap(id, other);
    if let Ok(tab) = workbench.tab_of_mut(id) {
        tab.set_focus(id);
    }
    Ok(())
}

pub fn move_pane(
    server: &mut Server,
    caller: &Caller,
    id: PaneId,
    to: Option<&str>,
    new_tab: bool,
) -> Result<()> {
    let workbench = server.workbench();
    let placement = match to {
        Some(wanted) => {
            let tab = workbench.tab(workbench.find_tab(wanted)?).context("the tab has closed")?;
            ensure!(!tab.layout.contains(id), "pane {id} is in that tab already");
            workbench.any_split(tab, id).context("that tab is full")?
        }
        None if new_tab => {
            let is_alone = workbench.tab_of(id).is_some_and(|tab| tab.previous_focus().is_none());
            ensure!(!is_alone, "pane {id} has its own tab already");
            Placement::NewTab(server.panes.outer.size)
        }
        None => return caller.open(server, menus::destinations(workbench, id)),
    };
    relocate(server, caller, id, placement)
}

pub fn join(server: &mut Server, caller: &Caller, other: PaneId, axis: Split) -> Result<()> {
    ensure!(other != caller.pane, "pane {other} is here already");
    let placement = Placement::Beside(caller.pane, axis);
    server.workbench().check_placement(placement)?;
    relocate(server, caller, other, placement)
}

fn relocate(server: &mut Server, caller: &Caller, id: PaneId, placement: Placement) -> Result<()> {
    let workbench = server.panes.workbench_mut();
    workbench.take(id);
    workbench.put(id, placement)?;
    server.reveal(id, caller.client)
}

/// With no pane named, all of the tab's panes, or none if any is synced.
pub fn toggle_sync(
    workbench: &mut Workbench,
    tab: TabId,
    only: Option<PaneId>,
    set: Option<Switch>,
) -> Result<()> {
    let panes = match only {
        Some(id) => vec![id],
        None => workbench.tab_mut(tab)?.layout.panes(),
    };
    let was = panes.iter().any(|id| workbench.pane(*id).is_ok_and(|pane| pane.synced));
    let synced = set.map_or(!was, |switch| switch == Switch::On);
    for pane in workbench.panes.values_mut().filter(|pane| panes.contains(&pane.id)) {
        pane.synced = synced;
    }
    Ok(())
}

pub fn apply_preset(server: &mut Server, caller: &Caller, wanted: Preset) -> Result<()> {
    let place = Place::here(directory_of(server, caller.pane));
    let panes = &mut server.panes;
    let tab = panes.workbench_mut().tab_mut(caller.tab)?;
    let missing = preset::min_panes(wanted).saturating_sub(tab.layout.panes().len());
    // Tried on a copy first, so that no shell is opened for a layout that does not fit.
    tab.clone().apply(wanted, &vec![PaneId(0); missing])?;
    let added = (0..missing).map(|_| panes.create(&NewPane::default(), place.clone()));
    let added: Vec<PaneId> = added.map_while(Result::ok).collect();
    panes.workbench_mut().tab_mut(caller.tab)?.apply(wanted, &added)?;
    panes.fit();
    added.into_iter().for_each(|id| panes.start(id, Opening::NEARBY));
    Ok(())
}

/// Closes the panes, or asks first if that would end something. `forced` is the command to run on a
/// yes; None if it has been given.
pub fn close_or_ask(
    server: &mut Server,
    caller: &Caller,
    panes: &[PaneId],
    what: &str,
    forced: Option<Command>,
) -> Result<()> {
    panes.iter().for_each(|id| server.panes.inspect(*id));
    if let Some(command) = forced.filter(|_| caller.is_keys()) {
        if let Some(choice) = ssh::closing_choice(server, panes, &command) {
            return caller.open(server, choice);
        }
        let running: Vec<&str> =
            panes.iter().filter_map(|id| server.workbench().panes.get(id)?.running()).collect();
        if !running.is_empty() {
            let question = format!("Close {what} and end {}?", running.join(", "));
            return caller.open(server, Overlay::Confirm { question, command });
        }
    }
    panes.iter().for_each(|id| server.panes.close(*id));
    Ok(())
}
