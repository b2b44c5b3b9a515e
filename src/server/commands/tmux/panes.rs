//! The commands that select, size, move, read and close panes.

use anyhow::{Context, Result, ensure};

use super::opening::{length, placing};
use super::target::tab_of;
use super::{Line, buffers, team, windows};
use crate::command::tmux::Invocation;
use crate::command::{Direction, PaneCommand, Split};
use crate::daemon::off_loop;
use crate::protocol::{Outcome, PaneId};
use crate::server::Server;
use crate::server::commands::{DONE, Reply};
use crate::term::Capture;
use crate::workbench::{Holder, Placement, TITLE, Workbench, check_name};

fn direction(it: &Invocation) -> Option<Direction> {
    let all = [
        ('L', Direction::Left),
        ('R', Direction::Right),
        ('U', Direction::Up),
        ('D', Direction::Down),
    ];
    all.into_iter().find(|(flag, _)| it.has(*flag)).map(|(_, direction)| direction)
}

/// Focuses a pane within its tab, which need not be the one that is shown.
pub fn focus(server: &mut Server, line: &mut Line, pane: PaneId, zooms: bool) -> Result<()> {
    let tab = server.panes.workbench_mut().tab_of_mut(pane)?;
    tab.set_focus(pane);
    tab.zoomed |= zooms && tab.previous_focus().is_some();
    line.moved_to = Some(pane);
    Ok(())
}

/// Makes a title the pane's name, with its id if it cannot be one as it is.
pub fn name_after(server: &mut Server, pane: PaneId, title: &str) {
    let workbench = server.panes.workbench_mut();
    let check = |name: &str| workbench.check_pane_name(name, Some(pane));
    if let Ok(name) = check(title).or_else(|_| check(&format!("{title}-{pane}")))
        && let Ok(pane) = workbench.pane_mut(pane)
    {
        pane.name = name;
    }
}

pub fn select(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let target = line.target(server, it)?;
    if let Some(title) = it.value('T') {
        let title = line.expand(server, target, title)?;
        name_after(server, target, &title);
        return server.panes.workbench_mut().options.set(Holder::Pane(target), TITLE, Some(title));
    }
    let is_last = it.name == "last-pane" || it.has('l');
    let is_plain = !is_last && direction(it).is_none();
    if is_plain && (line.is_bare || server.workbench().tab_of(target).is_none()) {
        line.run(target, PaneCommand::Focus { pane: Some(target.to_string()) });
        return Ok(());
    }
    let tab = tab_of(server, target)?;
    let wanted = match direction(it) {
        _ if is_last => Some(tab.previous_focus().context("no last pane")?),
        Some(direction) => tab.neighbour(target, direction),
        None => Some(target),
    };
    let stays_zoomed = tab.zoomed && it.has('Z');
    wanted.map_or(Ok(()), |pane| focus(server, line, pane, stays_zoomed))
}

pub fn resize(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    if it.has('Z') {
        // Undoing a zoom leaves the focus where it is.
        let tab = tab_of(server, pane)?;
        line.run(pane, PaneCommand::Zoom(if tab.zoomed { tab.focus() } else { pane }.into()));
        return Ok(());
    }
    let cells =
        it.words.first().map_or(Ok(1), |cells| cells.parse()).context("adjustment invalid")?;
    if it.has('x') || it.has('y') {
        let (width, height) = (length(it, 'x')?, length(it, 'y')?);
        line.run(pane, PaneCommand::Size { target: pane.into(), width, height });
    }
    if let Some(direction) = direction(it) {
        line.run(pane, PaneCommand::Resize { direction, cells });
    }
    Ok(())
}

pub fn swap(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let target = line.target(server, it)?;
    let tab = tab_of(server, target)?;
    let source = match direction(it) {
        Some(direction) => tab.step(target, if direction.is_forward() { 1 } else { -1 }),
        None => line.source(server, it)?,
    };
    tab_of(server, source)?;
    if source == target {
        return Ok(());
    }
    // With `-d` the focus stays in its place, except that tmux lets it follow the source within a tab.
    let follows_source = tab.focus() == source;
    let workbench = server.panes.workbench_mut();
    workbench.swap(source, target);
    for pane in [source, target] {
        let tab = workbench.tab_of_mut(pane)?;
        tab.zoomed = false;
        if !it.has('d') || (follows_source && pane == source) {
            tab.set_focus(pane);
        }
    }
    Ok(())
}

/// As in tmux, the tab that a pane leaves is no longer zoomed.
fn take_out(workbench: &mut Workbench, pane: PaneId) {
    if let Ok(tab) = workbench.tab_of_mut(pane) {
        tab.zoomed = false;
    }
    workbench.take(pane);
}

pub fn join(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let (source, target) = (line.source(server, it)?, line.target(server, it)?);
    ensure!(source != target, "source and target panes must be different");
    let placing = placing(it)?;
    let axis = placing.split.unwrap_or(Split::Down);
    let workbench = server.panes.workbench_mut();
    workbench.check_placement(Placement::Beside(target, axis))?;
    take_out(workbench, source);
    workbench.put(source, Placement::Beside(target, axis))?;
    workbench.tab_of_mut(source)?.shape_split(source, target, axis, &placing);
    if !it.has('d') {
        focus(server, line, source, false)?;
        windows::show(line, tab_of(server, source)?);
    }
    Ok(())
}

pub fn break_out(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.source(server, it)?;
    let name = check_name(it.value('n').unwrap_or_default())?;
    let size = server.panes.outer.size;
    let workbench = server.panes.workbench_mut();
    if workbench.tab_of(pane).is_none_or(|tab| tab.previous_focus().is_some()) {
        take_out(workbench, pane);
        workbench.put(pane, Placement::NewTab(size))?;
    }
    let tab = workbench.tab_of_mut(pane)?;
    tab.name = name.or(tab.name.take());
    if !it.has('d') {
        windows::show(line, tab);
    }
    let it = it.clone();
    line.then(move |server, line| line.announce(server, pane, &it));
    Ok(())
}

pub fn kill(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let target = line.target_or_popup(server, it)?;
    let mut panes = vec![target];
    if it.has('a') {
        panes = tab_of(server, target)?.layout.panes();
        panes.retain(|pane| *pane != target);
    }
    for pane in panes {
        if team::leads(server, line, pane) {
            line.wait(move |server, _| {
                server.panes.close(pane);
                DONE
            });
        } else {
            line.run(pane, PaneCommand::Close { target: pane.into(), force: false, leave: false });
        }
    }
    Ok(())
}

pub fn clear(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    line.run(pane, PaneCommand::Clear(pane.into()));
    Ok(())
}

pub fn capture(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    let row = |flag, standard, furthest| match it.value(flag) {
        None => Ok(standard),
        Some("-") => Ok(furthest),
        Some(row) => {
            row.parse().with_context(|| format!("capture-pane -{flag}: {row:?} is no row"))
        }
    };
    let rows = row('S', 0, i64::MIN)?..=row('E', i64::MAX, i64::MAX)?;
    let capture = Capture { rows, joins: it.has('J'), is_styled: it.has('e') };
    let text = capture.of(&server.workbench().pane(pane)?.terminal);
    line.wait(|_, _| Ok(Reply::later(off_loop(|_| Ok(Outcome::Text(text()))))));
    let it = it.clone();
    line.then(move |server, line| match std::mem::replace(&mut line.outcome, Outcome::Done) {
        Outcome::Text(text) if it.has('p') => {
            line.printed += &text;
            Ok(())
        }
        Outcome::Text(text) => buffers::keep(server, line, it.value('b'), text),
        _ => Ok(()),
    });
    Ok(())
}
