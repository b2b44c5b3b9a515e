//! The prospect of each open piece of work: what accepting it would do, what is being done with it,
//! and why that last failed. None of it is stored, since all of it can be found again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tokio::sync::watch;

use super::{Handoff, Handoffs};
use crate::protocol::handoff::{Acceptance, CheckState, Clash, HandoffInfo};
use crate::worktree::{Outlook, Rival};

/// Stops an errand when it is given `true`.
pub type StopSwitch = watch::Sender<bool>;

#[derive(Default)]
pub struct Prospect {
    /// From the last survey.
    pub outlook: Option<Outlook>,
    /// How far an errand has come.
    errand: Option<(String, StopSwitch)>,
    pub refusal: Option<String>,
    /// What the user wrote for a commit that has not been made.
    pub message: Option<String>,
}

/// By the top of each one's checkout.
#[derive(Default)]
pub struct Prospects(BTreeMap<PathBuf, Prospect>);

impl Prospect {
    pub fn progress(&self) -> Option<&str> {
        self.errand.as_ref().map(|(line, _)| line.as_str())
    }
}

impl Prospects {
    pub fn get(&self, root: &Path) -> Option<&Prospect> {
        self.0.get(root)
    }

    pub fn outlook(&self, root: &Path) -> Option<&Outlook> {
        self.get(root)?.outlook.as_ref()
    }

    pub fn is_on_errand(&self, root: &Path) -> bool {
        self.get(root).is_some_and(|prospect| prospect.errand.is_some())
    }

    pub fn on_errands(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys().filter(|root| self.is_on_errand(root))
    }

    pub fn keep_message(&mut self, root: &Path, message: Option<String>) {
        let prospect = self.0.entry(root.into()).or_default();
        prospect.message = message.or(prospect.message.take());
    }

    pub fn begin_errand(&mut self, root: PathBuf, line: &str, stop: StopSwitch) {
        let prospect = self.0.entry(root).or_default();
        prospect.errand = Some((line.into(), stop));
        prospect.refusal = None;
    }

    /// The pieces that the errand with this switch has not finished with.
    pub fn held_by(&self, stop: &StopSwitch) -> Vec<PathBuf> {
        let is_held = |it: &Prospect| it.errand.as_ref().is_some_and(|it| it.1.same_channel(stop));
        self.0.iter().filter(|(_, it)| is_held(it)).map(|(root, _)| root.clone()).collect()
    }

    pub fn show(&mut self, stop: &StopSwitch, line: &str) {
        let errands = self.0.values_mut().filter_map(|prospect| prospect.errand.as_mut());
        errands.filter(|it| it.1.same_channel(stop)).for_each(|it| line.clone_into(&mut it.0));
    }

    /// Says whether there was one.
    pub fn stop_errand(&self, root: &Path) -> bool {
        let errand = self.get(root).and_then(|prospect| prospect.errand.as_ref());
        errand.inspect(|(_, stop)| _ = stop.send_replace(true)).is_some()
    }

    pub fn end_errand(&mut self, root: &Path, refusal: Option<String>) {
        match self.0.get_mut(root).filter(|_| refusal.is_some()) {
            Some(prospect) => {
                prospect.errand = None;
                prospect.refusal = refusal;
            }
            None => _ = self.0.remove(root),
        }
    }

    /// Its files have changed, so what was known of it no longer holds.
    pub fn forget(&mut self, root: &Path) {
        if !self.is_on_errand(root) {
            self.0.remove(root);
        }
    }

    /// `found` replaces all that was known of the work on the checkout `origin`.
    pub fn take_outlooks(&mut self, origin: &Path, found: BTreeMap<PathBuf, Outlook>) {
        for prospect in self.0.values_mut() {
            prospect.outlook.take_if(|outlook| outlook.origin == origin);
        }
        for (root, outlook) in found {
            self.0.entry(root).or_default().outlook = Some(outlook);
        }
    }
}

impl Handoffs {
    pub fn prospect_of(&self, handoff: &Handoff) -> Option<&Prospect> {
        let site = handoff.site.as_ref().filter(|_| !handoff.attempt.is_busy())?;
        self.prospects.get(&site.root)
    }

    /// None unless it is open, at rest and has been surveyed.
    pub fn outlook_of(&self, handoff: &Handoff) -> Option<&Outlook> {
        let is_open = handoff.acceptance == Acceptance::Pending;
        self.prospect_of(handoff).filter(|_| is_open)?.outlook.as_ref()
    }

    /// Whether its check has passed on other files than an accept would give. None if that is not known.
    pub fn is_stale(&self, handoff: &Handoff) -> Option<bool> {
        if handoff.open_worktree().is_none() || handoff.attempt.check != CheckState::Passed {
            return Some(false);
        }
        Some(self.outlook_of(handoff)?.outdates(handoff.attempt.checked.as_ref()))
    }

    /// The open hand-off that works in a worktree.
    pub fn working_in(&self, root: &Path) -> Option<&Handoff> {
        self.iter().rfind(|it| it.open_worktree().is_some_and(|site| site.root == root))
    }

    /// The other open work that the work in a worktree conflicts with. Only one of a race is to
    /// land, so the others of its race do not count.
    pub fn clashes(&self, root: &Path) -> Vec<Clash> {
        let race = self.working_in(root).and_then(|handoff| handoff.race);
        let describe = |rival: &Rival| {
            self.prospects.outlook(&rival.path)?;
            let handoff = self.working_in(&rival.path);
            let is_of_race = race.is_some() && handoff.is_some_and(|it| it.race == race);
            (!is_of_race).then(|| Clash {
                handoff: handoff.map(|handoff| handoff.id),
                worktree: rival.name.clone(),
                files: rival.files.iter().map(|file| file.display().to_string()).collect(),
            })
        };
        let rivals = self.prospects.outlook(root).into_iter().flat_map(|it| &it.rivals);
        let mut clashes: Vec<_> = rivals.filter_map(describe).collect();
        clashes.sort_by_key(|clash| (clash.handoff.is_none(), clash.handoff));
        clashes
    }

    /// The files in which it conflicts with the user's, by the last survey or else the last accept.
    pub fn conflicts_of(&self, handoff: &Handoff) -> Vec<String> {
        self.outlook_of(handoff).map_or(handoff.conflicts.clone(), Outlook::conflicting_names)
    }

    /// With its prospect.
    pub fn describe(&self, handoff: &Handoff) -> HandoffInfo {
        let surveyed = handoff.open_worktree().filter(|_| self.outlook_of(handoff).is_some());
        HandoffInfo {
            stale: self.is_stale(handoff),
            conflicts: self.conflicts_of(handoff),
            conflicts_with: surveyed.map(|site| self.clashes(&site.root)).unwrap_or_default(),
            ..handoff.info()
        }
    }
}
