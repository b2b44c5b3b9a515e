//! How each open piece of work stands: what accepting it would do, what is being done with it, and
//! why that last failed. None of it is stored, since all of it can be found again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tokio::sync::watch;

use super::{Handoff, Handoffs};
use crate::protocol::handoff::{Acceptance, CheckState, Clash, HandoffInfo};
use crate::worktree::Outlook;

#[derive(Default)]
pub struct Standing {
    /// From the last survey.
    pub outlook: Option<Outlook>,
    /// How far an errand has come, and the way to stop it.
    errand: Option<(String, watch::Sender<bool>)>,
    pub refusal: Option<String>,
}

/// By the top of each one's checkout.
#[derive(Default)]
pub struct Standings(BTreeMap<PathBuf, Standing>);

impl Standing {
    pub fn progress(&self) -> Option<&str> {
        self.errand.as_ref().map(|(line, _)| line.as_str())
    }
}

impl Standings {
    pub fn get(&self, root: &Path) -> Option<&Standing> {
        self.0.get(root)
    }

    pub fn outlook(&self, root: &Path) -> Option<&Outlook> {
        self.get(root)?.outlook.as_ref()
    }

    pub fn is_on_errand(&self, root: &Path) -> bool {
        self.get(root).is_some_and(|standing| standing.errand.is_some())
    }

    pub fn on_errands(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys().filter(|root| self.is_on_errand(root))
    }

    pub fn begin_errand(&mut self, root: PathBuf, line: &str, stop: watch::Sender<bool>) {
        let standing = self.0.entry(root).or_default();
        standing.errand = Some((line.into(), stop));
        standing.refusal = None;
    }

    pub fn show(&mut self, root: &Path, line: &str) {
        if let Some((shown, _)) = self.0.get_mut(root).and_then(|it| it.errand.as_mut()) {
            line.clone_into(shown);
        }
    }

    /// Says whether there was one.
    pub fn stop_errand(&self, root: &Path) -> bool {
        let errand = self.get(root).and_then(|standing| standing.errand.as_ref());
        errand.inspect(|(_, stop)| _ = stop.send_replace(true)).is_some()
    }

    pub fn end_errand(&mut self, root: &Path, refusal: Option<String>) {
        match refusal {
            None => self.forget(root),
            Some(_) => {
                let standing = self.0.entry(root.into()).or_default();
                standing.errand = None;
                standing.refusal = refusal;
            }
        }
    }

    /// Its files have changed, so what was known of it no longer holds.
    pub fn forget(&mut self, root: &Path) {
        self.0.remove(root);
    }

    /// `surveyed` are all that were looked at.
    pub fn take_outlooks(&mut self, surveyed: &[PathBuf], mut found: BTreeMap<PathBuf, Outlook>) {
        for root in surveyed {
            self.0.entry(root.clone()).or_default().outlook = found.remove(root);
        }
    }
}

impl Handoffs {
    pub fn standing_of(&self, handoff: &Handoff) -> Option<&Standing> {
        let site = handoff.site.as_ref().filter(|_| !handoff.attempt.is_busy())?;
        self.standings.get(&site.root)
    }

    /// None unless it is open, at rest and has been surveyed.
    pub fn outlook_of(&self, handoff: &Handoff) -> Option<&Outlook> {
        let is_open = handoff.acceptance == Acceptance::Pending;
        self.standing_of(handoff).filter(|_| is_open)?.outlook.as_ref()
    }

    /// Whether its check has passed on other files than an accept would give. None if that is not known.
    pub fn is_stale(&self, handoff: &Handoff) -> Option<bool> {
        let is_open = handoff.acceptance == Acceptance::Pending;
        let has_worktree = handoff.site.as_ref().is_some_and(|site| site.branch.is_some());
        if !is_open || !has_worktree || handoff.attempt.check != CheckState::Passed {
            return Some(false);
        }
        Some(self.outlook_of(handoff)?.outdates(handoff.attempt.checked.as_ref()))
    }

    /// The open hand-off that works in a worktree.
    pub fn working_in(&self, root: &Path) -> Option<&Handoff> {
        let has_it = |handoff: &&Handoff| {
            let site = handoff.site.as_ref().filter(|site| site.branch.is_some());
            handoff.acceptance == Acceptance::Pending && site.is_some_and(|site| site.root == root)
        };
        self.iter().rfind(has_it)
    }

    /// The other open work that the work in a worktree conflicts with.
    pub fn clashes(&self, outlook: &Outlook) -> Vec<Clash> {
        let rivals = outlook.rivals.iter().filter(|rival| self.standings.outlook(&rival.path).is_some());
        let clashes = rivals.map(|rival| Clash {
            handoff: self.working_in(&rival.path).map(|handoff| handoff.id),
            worktree: rival.name.clone(),
            files: rival.files.iter().map(|file| file.display().to_string()).collect(),
        });
        clashes.collect()
    }

    /// With how it stands.
    pub fn describe(&self, handoff: &Handoff) -> HandoffInfo {
        let mut info = handoff.info();
        info.stale = self.is_stale(handoff);
        if let Some(outlook) = self.outlook_of(handoff) {
            info.conflicts_with = self.clashes(outlook);
            if !outlook.conflicts.is_empty() {
                info.conflicts = outlook.conflicts.iter().map(|it| it.display().to_string()).collect();
            }
        }
        info
    }
}
