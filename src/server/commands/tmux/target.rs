//! Finding what a target names. A tab or the session stands for its focused pane.

use anyhow::{Context, Result};

use super::Line;
use crate::command::Direction;
use crate::command::tmux::Invocation;
use crate::command::tmux::target::{Kind, Target};
use crate::protocol::{ErrorKind, PaneId};
use crate::server::Server;
use crate::workbench::{Tab, TabId, Workbench};

fn missing(kind: &str, name: &str) -> anyhow::Error {
    ErrorKind::Missing.error(format!("can't find {kind}: {name}"))
}

/// The tab of a pane that is not hidden.
pub fn tab_of(server: &Server, pane: PaneId) -> Result<&Tab> {
    server.workbench().tab_of(pane).with_context(|| format!("pane {pane} is hidden"))
}

/// To tmux a popup is no pane, so it stands for the one below.
fn below_popup(workbench: &Workbench, pane: PaneId) -> PaneId {
    workbench.tab_under(pane).map_or(pane, Tab::focus)
}

impl Line {
    /// The pane that a command without a target is about.
    pub fn current(&self, server: &Server) -> PaneId {
        let workbench = server.workbench();
        let moved = self.moved_to.or(self.origin.current).filter(|_| !self.caller.is_keys());
        let moved = moved.filter(|id| workbench.tab_of(*id).is_some());
        below_popup(workbench, moved.unwrap_or(self.caller.pane))
    }

    /// What `-t` names.
    pub fn target(&self, server: &Server, it: &Invocation) -> Result<PaneId> {
        self.find(server, &self.target_text(server, it), Kind::of(it))
    }

    /// `-t`, with a colon added if it means a session. Sessions and unnamed tabs are both called after
    /// directories, so only a tab that has been given that very name goes before the session.
    pub fn target_text(&self, server: &Server, it: &Invocation) -> String {
        let text = it.value('t').unwrap_or_default();
        let name = text.trim_start_matches('=');
        let takes_place = matches!(it.name, "new-window" | "move-window");
        let is_own = takes_place && name == server.session.title && name.parse::<u32>().is_err();
        let is_tab = server.workbench().tabs.iter().any(|tab| tab.name.as_deref() == Some(name));
        let means_session = (self.origin.names_session || is_own) && !is_tab;
        if means_session { format!("{text}:") } else { text.into() }
    }

    /// The same for what types or closes. By a key with no target, that may be a popup.
    pub fn target_or_popup(&self, server: &Server, it: &Invocation) -> Result<PaneId> {
        if self.caller.is_keys() && !it.has('t') {
            Ok(self.caller.pane)
        } else {
            self.target(server, it)
        }
    }

    /// What `-s` names.
    pub fn source(&self, server: &Server, it: &Invocation) -> Result<PaneId> {
        self.find(server, it.value('s').unwrap_or_default(), Kind::of(it))
    }

    pub fn find(&self, server: &Server, text: &str, kind: Kind) -> Result<PaneId> {
        let workbench = server.workbench();
        let target = Target::read(text, kind);
        let is_own = |name: &str| name.trim_start_matches('=') == server.session.title;
        let shown = workbench.tab(workbench.current_tab).context("the session has ended")?;
        let mut pane = match target.session.as_deref() {
            None => self.current(server),
            Some(name) if name.is_empty() || is_own(name) => shown.focus(),
            Some(name) => return Err(missing("session", name)),
        };
        // A lone word is tried as a pane, then as a tab, and then as the session.
        let is_lone = !text.contains([':', '.']);
        if let Some(name) = &target.window {
            let tab = find_tab(workbench, workbench.tab_of(pane).unwrap_or(shown), name);
            let tab = tab.or((is_lone && is_own(name)).then_some(shown));
            pane = tab.ok_or_else(|| missing("window", name))?.focus();
        }
        let Some(name) = &target.pane else { return Ok(pane) };
        if let Some(id) = name.strip_prefix('%') {
            let found = workbench.ids().find(|known| id.parse() == Ok(known.0));
            return Ok(below_popup(workbench, found.ok_or_else(|| missing("pane", name))?));
        }
        if self.is_bare && is_lone {
            match workbench.find_pane(name) {
                Err(_) if name.parse::<u32>().is_err() => {}
                found => return found,
            }
        }
        let tab = workbench.tab_of(pane).unwrap_or(shown);
        let as_tab = || find_tab(workbench, tab, name).or(is_own(name).then_some(shown));
        find_pane(tab, name, self.scope(server, pane).first_pane_index())
            .or_else(|| as_tab().filter(|_| is_lone).map(Tab::focus))
            .ok_or_else(|| missing("pane", name))
    }
}

/// How far `+`, `-2`, `{next}` and the like lead.
fn offset(name: &str) -> Option<isize> {
    match name {
        "+" | "{next}" => Some(1),
        "-" | "{previous}" => Some(-1),
        _ => name.parse::<i16>().ok().filter(|_| name.starts_with(['+', '-'])).map(Into::into),
    }
}

fn find_tab<'a>(workbench: &'a Workbench, from: &Tab, name: &str) -> Option<&'a Tab> {
    let tabs = &workbench.tabs;
    if let Some(steps) = offset(name) {
        let index = workbench.tab_number(from.id)? as isize - 1 + steps;
        return tabs.get(index.rem_euclid(tabs.len() as isize) as usize);
    }
    let plain = name.trim_start_matches('=');
    let only = |is_wanted: &dyn Fn(&str) -> bool| {
        let mut found = tabs.iter().filter(|tab| is_wanted(&workbench.tab_label(tab)));
        found.next().filter(|_| found.next().is_none())
    };
    match name {
        "!" | "{last}" => workbench.tab(workbench.previous_tab?),
        "^" | "{start}" => tabs.first(),
        "$" | "{end}" => tabs.last(),
        _ if let Some(id) = name.strip_prefix('@') => workbench.tab(TabId(id.parse().ok()?)),
        _ if let Ok(number) = plain.parse::<usize>() => tabs.get(number.checked_sub(1)?),
        _ if plain != name => only(&|label| label == plain),
        _ => only(&|label| label == name)
            .or_else(|| only(&|label| label.starts_with(name)))
            .or_else(|| {
                let pattern = glob::Pattern::new(name).ok()?;
                only(&|label| pattern.matches(label))
            }),
    }
}

fn find_pane(tab: &Tab, name: &str, first_index: usize) -> Option<PaneId> {
    if let Some(steps) = offset(name) {
        return Some(tab.step(tab.focus(), steps));
    }
    let area = tab.area();
    let (left, right, top, bottom) =
        (area.x, area.right().saturating_sub(1), area.y, area.bottom().saturating_sub(1));
    let (centre, middle) = (left.midpoint(right), top.midpoint(bottom));
    let place = match name.trim_matches(['{', '}']) {
        "!" | "last" => return tab.previous_focus(),
        "up-of" => return tab.neighbour(tab.focus(), Direction::Up),
        "down-of" => return tab.neighbour(tab.focus(), Direction::Down),
        "left-of" => return tab.neighbour(tab.focus(), Direction::Left),
        "right-of" => return tab.neighbour(tab.focus(), Direction::Right),
        "top" => (centre, top),
        "bottom" => (centre, bottom),
        "left" => (left, middle),
        "right" => (right, middle),
        "top-left" => (left, top),
        "top-right" => (right, top),
        "bottom-left" => (left, bottom),
        "bottom-right" => (right, bottom),
        _ => {
            return tab
                .layout
                .panes()
                .get(name.parse::<usize>().ok()?.checked_sub(first_index)?)
                .copied();
        }
    };
    tab.layout
        .tiles(area)
        .into_iter()
        .find(|(_, tile)| tile.contains(place.into()))
        .map(|(id, _)| id)
}
