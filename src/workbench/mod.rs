//! A session's tabs and panes, as plain state: nothing here starts a process or draws.

mod buffers;
mod layout;
mod layout_string;
mod need;
mod options;
mod pane;
pub mod plan;
mod popup;
mod ports;
pub mod preset;
mod records;
mod room;
mod saved;
mod sizes;
mod subject;
mod tab;
#[cfg(test)]
pub mod testing;
mod unseen;
mod variables;
mod wake;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use buffers::{Buffer, Buffers};
pub use layout::Layout;
pub use options::{Holder, Options};
pub use pane::{Conversation, Copying, Launch, Pane, Program, SHELL};
pub use popup::Popup;
pub use records::ShellLog;
pub use room::Newcomer;
pub use saved::{Saved, Unreadable};
pub use subject::{Drafts, Reader, Subject};
pub use tab::{Tab, TabId, interior};
pub use variables::{Scope, TITLE};
pub use wake::{Readiness, Wake, WakeStep};

use crate::command::Split;
use crate::protocol::{ErrorKind, PaneId};
use crate::ssh::Forward;
use crate::term::Size;

pub const MAX_PANES: usize = 1000;
const MAX_NAME: usize = 64;

#[derive(Default)]
pub struct Workbench {
    /// The terminals. A pane, of either kind, that is in no tab is hidden.
    pub panes: BTreeMap<PaneId, Pane>,
    pub views: BTreeMap<PaneId, Subject>,
    /// What a view's tab is called, where its kind would not tell it from others.
    pub view_titles: BTreeMap<PaneId, String>,
    pub tabs: Vec<Tab>,
    /// That of the client last typed in, kept while nobody is attached.
    pub current_tab: TabId,
    /// The tab that was the current one before.
    pub previous_tab: Option<TabId>,
    pub options: Options,
    pub forwards: Vec<Forward>,
    pub buffers: Buffers,
    /// The current tab, when [`Self::note_current_tab`] last looked.
    noted_tab: TabId,
    last_pane: u32,
    last_tab: u32,
    /// Where a tab was last found. Every key asks for the same one, several times.
    last_found: Cell<usize>,
}

/// Where a pane is put.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Placement {
    Beside(PaneId, Split),
    NewTab(Size),
}

impl Workbench {
    pub fn next_pane_id(&mut self) -> Result<PaneId> {
        ensure!(
            self.panes.len() + self.views.len() < MAX_PANES,
            "a session holds at most {MAX_PANES} panes"
        );
        self.last_pane += 1;
        Ok(PaneId(self.last_pane))
    }

    pub fn pane(&self, id: PaneId) -> Result<&Pane> {
        self.panes.get(&id).ok_or_else(|| no_terminal(id, &self.views))
    }

    pub fn pane_mut(&mut self, id: PaneId) -> Result<&mut Pane> {
        self.panes.get_mut(&id).ok_or_else(|| no_terminal(id, &self.views))
    }

    pub fn view_of(&self, wanted: &Subject) -> Option<PaneId> {
        self.views.iter().find(|(_, subject)| *subject == wanted).map(|(id, _)| *id)
    }

    /// Terminals and views.
    pub fn ids(&self) -> impl Iterator<Item = PaneId> {
        self.panes.keys().chain(self.views.keys()).copied()
    }

    /// By id, by the name that the user gave, or by what it runs if only one pane does.
    pub fn find_pane(&self, wanted: &str) -> Result<PaneId> {
        if let Ok(id) = wanted.parse().map(PaneId) {
            return self
                .ids()
                .find(|known| *known == id)
                .ok_or_else(|| no_terminal(id, &self.views));
        }
        let named = self.panes.values().find(|pane| pane.name.as_deref() == Some(wanted));
        let labelled = self.panes.values().filter(|pane| pane.label().eq_ignore_ascii_case(wanted));
        match (named, &labelled.map(|pane| pane.id).collect::<Vec<_>>()[..]) {
            (Some(pane), _) => Ok(pane.id),
            (None, [id]) => Ok(*id),
            (None, []) => {
                Err(ErrorKind::Missing.error(format!("there is no pane named {wanted:?}")))
            }
            (None, ids) => {
                let ids: Vec<String> = ids.iter().map(PaneId::to_string).collect();
                bail!("{wanted:?} could be any of the panes {}; use an id", ids.join(", "))
            }
        }
    }

    /// None for an empty name. `owner` is the pane that is to have it, if it exists yet.
    pub fn check_pane_name(&self, name: &str, owner: Option<PaneId>) -> Result<Option<String>> {
        let name = check_name(name)?;
        let mut others = self.panes.values().filter(|pane| Some(pane.id) != owner);
        if let Some(other) = others.find(|pane| name.is_some() && pane.name == name) {
            bail!("pane {} is already named {:?}", other.id, other.label());
        }
        Ok(name)
    }

    pub fn tab(&self, id: TabId) -> Option<&Tab> {
        self.find_tab_by(|tab| tab.id == id)
    }

    pub fn tab_mut(&mut self, id: TabId) -> Result<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.id == id).context("the tab has closed")
    }

    pub fn tab_of(&self, pane: PaneId) -> Option<&Tab> {
        self.find_tab_by(|tab| tab.layout.contains(pane))
    }

    fn find_tab_by(&self, is_wanted: impl Fn(&Tab) -> bool) -> Option<&Tab> {
        if !self.tabs.get(self.last_found.get()).is_some_and(&is_wanted) {
            self.last_found.set(self.tabs.iter().position(is_wanted)?);
        }
        self.tabs.get(self.last_found.get())
    }

    pub fn tab_of_mut(&mut self, pane: PaneId) -> Result<&mut Tab> {
        ensure!(
            self.tab_under(pane).is_none(),
            "pane {pane} is a popup, and has no place in a layout"
        );
        let tab = self.tabs.iter_mut().find(|tab| tab.layout.contains(pane));
        tab.with_context(|| format!("pane {pane} is hidden; focus it first"))
    }

    /// Brings `previous_tab` up to date.
    pub fn note_current_tab(&mut self) {
        let before = std::mem::replace(&mut self.noted_tab, self.current_tab);
        if before != self.current_tab {
            self.previous_tab = Some(before);
        }
        self.previous_tab = self.previous_tab.filter(|id| self.tab(*id).is_some());
    }

    /// Counted from 1.
    pub fn tab_number(&self, id: TabId) -> Option<usize> {
        Some(self.tabs.iter().position(|tab| tab.id == id)? + 1)
    }

    pub fn find_tab(&self, wanted: &str) -> Result<TabId> {
        if let Some(id) = wanted.strip_prefix('@').and_then(|id| id.parse().ok()) {
            return Ok(self.tab(TabId(id)).context("the tab has closed")?.id);
        }
        let tab = match wanted.parse::<usize>() {
            Ok(number) => number.checked_sub(1).and_then(|index| self.tabs.get(index)),
            Err(_) => self.tabs.iter().find(|tab| self.tab_label(tab) == wanted),
        };
        Ok(tab.ok_or_else(|| ErrorKind::Missing.error(format!("there is no tab {wanted}")))?.id)
    }

    /// Its name, else what its focused pane runs, else that pane's directory.
    pub fn tab_label(&self, tab: &Tab) -> String {
        let of_pane = |pane: &Pane| match pane.name.as_deref().or(pane.running()) {
            Some(name) => name.to_owned(),
            None if pane.launch.is_shell() => pane.directory_name(),
            None => pane.kind().to_owned(),
        };
        let of_view = || match self.view_titles.get(&tab.focus()) {
            Some(title) => Some(title.chars().take(MAX_NAME).collect()),
            None => self.views.get(&tab.focus()).map(|subject| subject.kind().to_owned()),
        };
        tab.name
            .clone()
            .or_else(|| self.last_terminal(tab).map(of_pane))
            .or_else(of_view)
            .unwrap_or_default()
    }

    /// The focused pane, unless that is a view, which is only a guest in a tab of terminals.
    pub fn last_terminal(&self, tab: &Tab) -> Option<&Pane> {
        tab.by_recency().find_map(|id| self.panes.get(&id))
    }

    pub fn panes_of<'a>(&'a self, tab: &Tab) -> impl Iterator<Item = &'a Pane> + use<'a> {
        tab.layout.panes().into_iter().filter_map(|id| self.panes.get(&id))
    }

    pub fn hidden(&self) -> impl Iterator<Item = PaneId> {
        let shown: BTreeSet<_> = self.tabs.iter().flat_map(Tab::with_popup).collect();
        self.ids().filter(move |id| !shown.contains(id))
    }

    /// Tab by tab, then the hidden ones.
    pub fn ids_in_order(&self) -> impl Iterator<Item = PaneId> {
        self.tabs.iter().flat_map(Tab::with_popup).chain(self.hidden())
    }

    pub fn in_order(&self) -> impl Iterator<Item = &Pane> {
        self.ids_in_order().filter_map(|id| self.panes.get(&id))
    }

    /// The directory of a terminal on this machine.
    pub fn local_directory(&self, id: PaneId) -> Option<PathBuf> {
        Some(self.panes.get(&id)?.place.local()?.into())
    }

    /// The panes on this machine that are in `directory` or below it.
    pub fn panes_in(&self, directory: &Path) -> Vec<PaneId> {
        let inside = self.panes.values().filter(|pane| pane.place.is_within(directory));
        inside.map(|pane| pane.id).collect()
    }

    /// Focuses a pane and makes its tab the current one. A hidden pane comes back first, in a tab
    /// of `size` if there is no room.
    pub fn reveal(&mut self, id: PaneId, size: Size) -> Result<TabId> {
        if let Some(tab) = self.tab_under(id) {
            self.current_tab = tab.id;
            return Ok(self.current_tab);
        }
        if self.tab_of(id).is_none() {
            let beside = self.tab(self.current_tab).and_then(|tab| self.any_split(tab, id));
            self.put(id, beside.unwrap_or(Placement::NewTab(size)))?;
        }
        let tab = self.tab_of_mut(id)?;
        tab.set_focus(id);
        self.current_tab = tab.id;
        Ok(self.current_tab)
    }

    pub fn check_placement(&self, placement: Placement) -> Result<()> {
        let Placement::Beside(pane, axis) = placement else { return Ok(()) };
        ensure!(self.tab_under(pane).is_none(), "a popup cannot be split");
        let tab = self
            .tab_of(pane)
            .with_context(|| format!("pane {pane} is hidden, so it cannot be split"))?;
        ensure!(tab.can_split(pane, axis), "pane {pane} is too small to split");
        Ok(())
    }

    /// Shows a pane that is in no tab.
    pub fn put(&mut self, pane: PaneId, placement: Placement) -> Result<()> {
        match placement {
            Placement::Beside(target, axis) => self.tab_of_mut(target)?.split(target, axis, pane),
            Placement::NewTab(size) => {
                self.last_tab += 1;
                self.tabs.push(Tab::new(TabId(self.last_tab), pane, size));
            }
        }
        Ok(())
    }

    /// Takes a pane out of its tab, which closes if that empties it.
    pub fn take(&mut self, pane: PaneId) {
        for tab in &mut self.tabs {
            tab.popup.take_if(|popup| popup.pane == pane);
        }
        if let Some(index) = self.tabs.iter().position(|tab| tab.layout.contains(pane))
            && let Some(rest) = self.tabs.remove(index).without(pane)
        {
            self.tabs.insert(index, rest);
        }
        self.options.forget_closed(&self.tabs);
        if let Some(pane) = self.panes.get_mut(&pane) {
            pane.synced = false;
        }
    }

    /// If only hidden panes are left, one comes back, so that the session goes on.
    pub fn remove(&mut self, pane: PaneId, size: Size) {
        self.take(pane);
        self.panes.remove(&pane);
        self.views.remove(&pane);
        self.options.forget(Holder::Pane(pane));
        let first = self.ids().next();
        if let Some(hidden) = first.filter(|_| self.tabs.is_empty()) {
            self.put(hidden, Placement::NewTab(size)).ok();
        }
    }

    pub fn swap(&mut self, one: PaneId, other: PaneId) {
        let swapped = |id| {
            if id == one {
                other
            } else if id == other {
                one
            } else {
                id
            }
        };
        self.tabs.iter_mut().for_each(|tab| tab.relabel(&swapped));
    }

    /// The panes that get what is typed into `pane`.
    pub fn typed_into(&self, pane: PaneId) -> Vec<PaneId> {
        match self.panes.get(&pane).filter(|pane| pane.synced).and_then(|_| self.tab_of(pane)) {
            Some(tab) => {
                self.panes_of(tab).filter(|pane| pane.synced).map(|pane| pane.id).collect()
            }
            None => vec![pane],
        }
    }
}

/// None for an empty name.
pub fn check_name(name: &str) -> Result<Option<String>> {
    let name = name.trim();
    ensure!(name.chars().count() <= MAX_NAME, "a name has at most {MAX_NAME} characters");
    ensure!(!name.contains(char::is_control), "the name {name:?} holds a control character");
    let digits = name.strip_prefix('@').unwrap_or(name);
    ensure!(digits.parse::<u64>().is_err(), "the name {name:?} would be taken for a number");
    Ok(Some(name.to_owned()).filter(|name| !name.is_empty()))
}

fn no_terminal(id: PaneId, views: &BTreeMap<PaneId, Subject>) -> anyhow::Error {
    if views.contains_key(&id) {
        anyhow!("pane {id} is not a terminal")
    } else {
        ErrorKind::Missing.error(format!("there is no pane {id}"))
    }
}
