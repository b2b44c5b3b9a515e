//! The environments that a session's panes, runs and hand-offs were started with.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::protocol::handoff::HandoffId;
use crate::protocol::{Environment, PaneId, RunId, forms};

/// What has an environment of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Holder {
    Pane(PaneId),
    Run(RunId),
    Handoff(HandoffId),
}

/// A restart forgets them; an upgrade hands them on in memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Known {
    #[serde(with = "forms::pairs")]
    environments: BTreeMap<Holder, Environment>,
    /// The pane that each hand-off was started from.
    #[serde(with = "forms::pairs")]
    sources: BTreeMap<HandoffId, PaneId>,
}

impl Known {
    pub fn get(&self, holder: Holder) -> Option<&Environment> {
        self.environments.get(&holder)
    }

    /// Unless the holder has since been moved to another directory.
    pub fn get_in(&self, holder: Holder, directory: &Path) -> Option<&Environment> {
        self.get(holder).filter(|known| known.directory == directory)
    }

    /// None leaves it what it has. Says whether one that it had was replaced by another.
    pub fn give(&mut self, holder: Holder, environment: Option<Environment>) -> bool {
        let Some(new) = environment else { return false };
        let differs = self.get(holder).is_some_and(|old| *old != new);
        self.environments.insert(holder, new);
        differs
    }

    pub fn source_of(&self, handoff: HandoffId) -> Option<PaneId> {
        self.sources.get(&handoff).copied()
    }

    pub fn note_source(&mut self, handoff: HandoffId, pane: PaneId) {
        self.sources.insert(handoff, pane);
    }

    /// Forgets those of the holders that are gone.
    pub fn retain(&mut self, exists: impl Fn(Holder) -> bool) {
        self.environments.retain(|holder, _| exists(*holder));
        self.sources.retain(|handoff, _| exists(Holder::Handoff(*handoff)));
    }
}
