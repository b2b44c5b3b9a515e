//! What a review view shows, and the user's last look at it. All but [`Review`] blocks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::runtime::Handle;

use super::hosted::{Address, Call, HostWorktree};
use super::{Handoff, Site};
use crate::git::{Baseline, FileDiff, Oid, Outcomes};
use crate::protocol::handoff::Acceptance;
use crate::session::Session;
use crate::ssh::{Asker, Destination};
use crate::worktree::{Changes, LastLook, Worktree, Worktrees};

/// The latest reading of a checkout.
#[derive(Default)]
pub struct Review {
    /// None until the first reading has ended. A thread shares it while it adds the marks.
    pub shown: Option<Result<Arc<Reviewed>, String>>,
    /// Rises whenever `shown` changes.
    pub revision: u64,
}

#[derive(PartialEq)]
pub struct Reviewed {
    pub changes: Changes,
    /// If the checkout is one of ours.
    pub worktree: Option<Worktree>,
    /// If it is one of ours on a host.
    pub on_host: Option<HostWorktree>,
}

impl From<Changes> for Reviewed {
    fn from(changes: Changes) -> Self {
        Self { changes, worktree: None, on_host: None }
    }
}

impl Review {
    pub fn reviewed(&self) -> Option<&Reviewed> {
        self.shown.as_ref()?.as_deref().ok()
    }

    /// Why the changes cannot be read.
    pub fn fault(&self) -> Option<&str> {
        self.shown.as_ref()?.as_ref().err().map(String::as_str)
    }
}

/// Reads some work. It blocks.
pub type Read = Box<dyn FnOnce(&Session) -> Result<Reviewed> + Send>;

impl Reviewed {
    /// A worktree of ours since its start, any other checkout since its last commit.
    pub fn directory(directory: &Path, store: &Worktrees) -> Result<Self> {
        if let Some(worktree) = store.holding(directory)? {
            let changes = worktree.changes()?.with_look(&worktree.repo()?, &worktree.last_look());
            return Ok(Self { worktree: Some(worktree), ..changes.into() });
        }
        let outside = || format!("{} is not in git, so there is no diff", directory.display());
        let repo = store.repo(directory)?.with_context(outside)?;
        let look = store.last_look(repo.work_tree.as_os_str().as_encoded_bytes());
        Ok(Changes::uncommitted(&repo, &look)?.into())
    }

    /// Whether a host's superterm would keep a worktree at `root`. One with a colon in its path
    /// could not be named as `HOST:PATH`.
    pub fn may_be_hosts_worktree(root: &Path) -> bool {
        root.ancestors().nth(2).is_some_and(|all| all.ends_with("superterm/worktrees"))
            && !root.to_string_lossy().contains(':')
    }

    /// As [`Self::directory`], for the top of a checkout on a host.
    pub fn on_host(host: &Destination, root: &Path, session: &Session) -> Result<Self> {
        if Self::may_be_hosts_worktree(root) {
            let mut there = Address::shared(host.clone()).open(session, Asker::nobody())?;
            let found: Option<(Changes, _)> =
                there.call(&Call::ReviewWorktree { path: root.into() })?;
            if let Some((changes, worktree)) = found {
                return Ok(Self { on_host: Some(worktree), ..changes.into() });
            }
        }
        let (client, asker) = (session.ssh(), Asker::nobody());
        let (_, changes) =
            Handle::current().block_on(Changes::on_host(&client, host, root, &asker))?;
        Ok(changes.into())
    }

    /// Records a look at what [`Self::directory`] gives. Outside git there is nothing to record.
    pub fn record_look(
        directory: &Path,
        shown: Option<&Outcomes>,
        store: &Worktrees,
    ) -> Result<()> {
        if let Some(worktree) = store.holding(directory)? {
            return worktree.last_look().record(&worktree.repo()?, &worktree.baseline(), shown);
        }
        let Some(repo) = store.repo(directory)? else { return Ok(()) };
        let look = store.last_look(repo.work_tree.as_os_str().as_encoded_bytes());
        look.record(&repo, &Baseline::in_place(repo.head_or_nothing()?, None), shown)
    }

    /// A hand-off's work, as [`Site::changes`] has it.
    fn site(site: &Site, result: Option<&Oid>, open: bool, store: &Worktrees) -> Result<Self> {
        let mut changes = site.changes(result, open, store)?;
        if open && let Some((repo, _)) = site.checkout(store)? {
            changes = changes.with_look(&repo, &site.last_look(store)?);
        }
        Ok(Self { worktree: site.worktree(store)?, ..changes.into() })
    }

    /// What reads a hand-off's work, here or on its host. None if it has none yet.
    pub fn reader(handoff: &Handoff) -> Option<Read> {
        if let Some(hosting) = handoff.on_hosts_project() {
            hosting.state.directory.as_ref()?;
            let (address, call) = (hosting.address.clone(), Call::Changes { id: handoff.id });
            return Some(Box::new(move |session| {
                Ok(address.open(session, Asker::nobody())?.call::<Changes>(&call)?.into())
            }));
        }
        let (site, result) = (handoff.site.clone()?, handoff.result.clone());
        let is_open = handoff.acceptance == Acceptance::Pending;
        Some(Box::new(move |session| {
            Self::site(&site, result.as_ref(), is_open, &session.worktrees())
        }))
    }

    /// Those of the whole diff, then those that changed since the last look.
    pub fn files(&self) -> impl Iterator<Item = &FileDiff> {
        let Changes { diff, since_look, .. } = &self.changes;
        std::iter::once(diff).chain(since_look).flat_map(|diff| &diff.files)
    }

    /// Takes over the marks of the files that are as they were.
    pub fn keep_marks_of(&self, earlier: &Self) {
        let marked = earlier.files().filter(|file| file.marks.get().is_some());
        let marked: BTreeMap<_, _> = marked.map(|it| ((&it.path, &it.lines), &it.marks)).collect();
        for file in self.files() {
            if let Some(marks) = marked.get(&(&file.path, &file.lines)).and_then(|it| it.get()) {
                file.marks.get_or_init(|| marks.clone());
            }
        }
    }
}

impl Site {
    /// Work in a worktree shares it with the review of that worktree.
    fn last_look(&self, store: &Worktrees) -> Result<LastLook> {
        Ok(match self.worktree(store)? {
            Some(worktree) => worktree.last_look(),
            None => store.last_look(serde_json::to_vec(&(&self.root, &self.base))?),
        })
    }

    pub fn record_look(&self, shown: Option<&Outcomes>, store: &Worktrees) -> Result<()> {
        let Some((repo, baseline)) = self.checkout(store)? else { return Ok(()) };
        self.last_look(store)?.record(&repo, &baseline, shown)
    }

    /// What has changed in open work since the last look, as a patch. None if there was no look.
    pub fn patch_since_look(&self, store: &Worktrees) -> Result<Option<Vec<u8>>> {
        let Some((repo, baseline)) = self.checkout(store)? else { return Ok(None) };
        self.last_look(store)?.patch(&repo, &Changes::since(&repo, &baseline)?)
    }
}
