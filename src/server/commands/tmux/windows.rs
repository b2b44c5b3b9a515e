//! The commands for windows, which are our tabs.

use anyhow::{Context, Result, ensure};

use super::Line;
use super::target::tab_of;
use crate::command::tmux::Invocation;
use crate::command::tmux::target::{Kind, Target};
use crate::command::{Command, PaneCommand, Preset, Split, TabCommand};
use crate::server::Server;
use crate::workbench::{Layout, Tab};

pub fn show(line: &mut Line, tab: &Tab) {
    line.moved_to = Some(tab.focus());
    line.run(tab.focus(), TabCommand::Select { tab: Some(tab.id.handle()) });
}

pub fn select(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let target = line.target(server, it)?;
    let (way, name) = match it.name {
        _ if it.name == "next-window" || it.has('n') => ("next", ":+"),
        _ if it.name == "previous-window" || it.has('p') => ("previous", ":-"),
        _ if it.name == "last-window" || it.has('l') => ("last", ":!"),
        _ => {
            show(line, tab_of(server, target)?);
            return Ok(());
        }
    };
    if way == "last" && line.caller.is_keys() {
        line.run(target, TabCommand::Last);
        return Ok(());
    }
    let found =
        line.find(server, name, Kind::Window).ok().filter(|_| server.workbench().tabs.len() > 1);
    show(line, tab_of(server, found.with_context(|| format!("no {way} window"))?)?);
    Ok(())
}

pub fn rename(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    let name = Some(line.expand(server, pane, &it.words[0])?);
    line.run(pane, TabCommand::Rename { name, tab: None });
    Ok(())
}

/// Tabs have no gaps, so one that is moved goes in among the others, or at the end.
pub fn shift(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    if it.has('r') {
        return Ok(());
    }
    let source = line.source(server, it)?;
    let workbench = server.workbench();
    let count = workbench.tabs.len();
    let number = match Target::read(&line.target_text(server, it), Kind::Window).window {
        None => line.target(server, it).map(|_| count)?,
        Some(name)
            if !name.starts_with('+')
                && let Ok(number) = name.parse() =>
        {
            number
        }
        Some(_) => {
            workbench.tab_number(tab_of(server, line.target(server, it)?)?.id).unwrap_or(count)
        }
    };
    line.run(source, TabCommand::Move { number: Some(number.clamp(1, count)), tab: None });
    if !it.has('d') {
        show(line, tab_of(server, source)?);
    }
    Ok(())
}

pub fn swap(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let source = tab_of(server, line.source(server, it)?)?;
    let target = tab_of(server, line.target(server, it)?)?;
    line.run(source.focus(), TabCommand::Swap { with: Some(target.id.handle()), previous: false });
    // In tmux the current number stays, whichever window comes to have it.
    let current = server.workbench().current_tab;
    if it.has('d') && source.id != target.id || !line.is_bare && target.id == current {
        show(line, source);
    } else if !line.is_bare && source.id == current {
        show(line, target);
    }
    Ok(())
}

pub fn kill(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let target = tab_of(server, line.target(server, it)?)?.id;
    for tab in server.workbench().tabs.iter().filter(|tab| (tab.id == target) != it.has('a')) {
        line.run(
            tab.focus(),
            TabCommand::Close { tab: Some(tab.id.handle()), force: false, leave: false },
        );
    }
    Ok(())
}

pub fn rotate(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    server.panes.workbench_mut().tab_of_mut(pane)?.zoomed = false;
    line.run(pane, PaneCommand::Rotate { reverse: it.has('D') });
    Ok(())
}

pub fn arrange(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    if it.has('E') {
        line.run(pane, PaneCommand::Spread);
        return Ok(());
    }
    if it.name == "next-layout" || it.has('n') {
        line.run(pane, Command::Layout { preset: Some(Preset::Next), command: None });
        return Ok(());
    }
    // tmuxinator leaves the name out, for the layout that it has just applied.
    let Some(name) = it.words.first() else { return Ok(()) };
    ensure!(!name.ends_with("-mirrored"), "the layout {name} is not supported by superterm");
    let panes = tab_of(server, pane)?.layout.panes();
    let layout =
        Layout::named_by_tmux(name, &panes).map_or_else(|| Layout::from_tmux(name, &panes), Ok)?;
    let main = match name.as_str() {
        "main-vertical" => Some((Split::Right, "main-pane-width")),
        "main-horizontal" => Some((Split::Down, "main-pane-height")),
        _ => None,
    };
    let main = main.and_then(|(axis, option)| {
        Some((axis, server.workbench().option(pane, option)?.parse().ok()?))
    });
    let tab = server.panes.workbench_mut().tab_of_mut(pane)?;
    tab.rearrange(layout)?;
    if let Some((axis, length)) = main {
        tab.set_length(panes[0], axis, length);
    }
    Ok(())
}
