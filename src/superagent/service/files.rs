//! Freeing the directories and conversations of Tickets that have ended.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Service;
use super::launch::run_directory;
use crate::daemon::OffLoop;
use crate::pty::process;
use crate::store::Paths;
use crate::superagent::model::{Millis, Ticket};
use crate::superagent::now;
use crate::worktree::Worktrees;
use crate::{git, history, store};

const DAY: Millis = 24 * 3600 * 1000;
/// How many are freed at a time.
const BATCH: u32 = 4;

impl Service {
    /// Another store's Tickets have the same numbers.
    pub(super) fn directory_name(&self, ticket: &Ticket) -> String {
        format!("ticket-{}-{:.4}", ticket.home, self.engine.memory().identity)
    }

    /// Finds the Tickets whose time is up, and says whether there were any. It goes along with other
    /// work, and sets no timer.
    pub(super) fn expire_old_tickets(&mut self, now: Millis) -> Result<bool> {
        if self.engine.tickets().any(|ticket| ticket.releasing) {
            return Ok(false);
        }
        let since = now.saturating_sub(Millis::from(self.config.superagent.keep_days) * DAY);
        let expired = self.store.kept_since(since, BATCH)?;
        for id in &expired {
            self.recall_ticket(*id)?;
            self.engine.expire(*id);
        }
        Ok(!expired.is_empty())
    }

    pub(super) fn release_files(&mut self, id: u64) {
        let Ok(ticket) = self.engine.ticket(id).cloned() else { return };
        let (name, paths) = (self.directory_name(&ticket), self.switch.paths.clone());
        let remove = move |_: &OffLoop| free(&ticket, &name, &paths);
        self.jobs.background(remove, move |service, removed| {
            let kept = |error| format!("that of Ticket {id} is kept: {error:#}");
            service.set_fault("directories", removed.as_ref().err().map(kept));
            match removed {
                Ok(kept) => service.engine.released(id, kept),
                Err(_) => service.engine.release_failed(now(), id),
            }
        });
    }
}

/// Gives the words for where work has been kept that exists nowhere else.
fn free(ticket: &Ticket, name: &str, paths: &Paths) -> Result<Option<String>> {
    let mut kept = None;
    match ticket.site.as_ref().map(|site| &site.directory) {
        Some(worktree) if ticket.mandate.worktree => kept = remove_worktree(worktree, paths)?,
        Some(folder) if folder.ends_with(name) => {
            let is_inside = |pid| process::directory(pid).is_some_and(|it| it.starts_with(folder));
            let is_used = process::all().iter().any(|process| is_inside(process.pid));
            ensure!(!is_used, "{} is in use", folder.display());
            remove_folder(folder)?
        }
        _ => {}
    }
    let run = run_directory(paths, ticket.home);
    history::keep_usage_of_run(&paths.state, &run)?;
    remove_folder(&run)?;
    Ok(kept)
}

fn remove_worktree(directory: &Path, paths: &Paths) -> Result<Option<String>> {
    let Some(mut worktree) = Worktrees::new(&paths.state).holding(directory)? else {
        return Ok(None);
    };
    ensure!(
        worktree.can_save_work()?,
        "git cannot read {}, so its changes cannot be saved; `superterm worktree remove` deletes it",
        directory.display()
    );
    // The user would not think of looking in a clone of ours.
    let kept = worktree.remove()?.filter(|_| git::is_mirror(&worktree.origin));
    let clone = worktree.origin.display();
    Ok(kept.map(|branch| format!("What was not pushed is on {branch} in {clone}")))
}

fn remove_folder(folder: &Path) -> Result<()> {
    store::remove_tree(folder).with_context(|| format!("cannot delete {}", folder.display()))
}
