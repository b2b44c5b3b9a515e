//! Freeing the directories and conversations of Tickets that have ended.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::Service;
use super::launch::run_directory;
use crate::config::Preparation;
use crate::daemon::OffLoop;
use crate::store::Paths;
use crate::superagent::model::{Millis, Ticket};
use crate::superagent::now;
use crate::worktree::{Worktrees, ensure_unused};
use crate::{git, history, store};

const DAY: Millis = 24 * 3600 * 1000;
/// How many are freed at a time.
const BATCH: u32 = 4;
const PARTS_OF_A_VENV: [&str; 9] = [
    "bin",
    "include",
    "lib",
    "lib64",
    "share",
    "pyvenv.cfg",
    "CACHEDIR.TAG",
    ".gitignore",
    ".lock",
];

impl Service {
    /// Another store's Tickets have the same numbers.
    pub(super) fn directory_name(&self, ticket: &Ticket) -> String {
        format!("ticket-{}-{:.4}", ticket.home, self.engine.memory().identity)
    }

    /// Finds the Tickets whose time is up, and says whether there were any. It goes along with other
    /// work, and sets no timer.
    pub(super) fn expire_old_tickets(&mut self, now: Millis) -> Result<bool> {
        let since = now.saturating_sub(Millis::from(self.config.superagent.keep_days) * DAY);
        let is_any_due = self.oldest_kept.is_some_and(|oldest| oldest <= since);
        if !is_any_due || self.engine.tickets().any(|ticket| ticket.releasing) {
            return Ok(false);
        }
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
            ensure_unused(folder, &folder.display().to_string())?;
            kept = pack(folder)?.map(|archive| format!("Its files are in {}", archive.display()));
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

/// Packs a plain folder into an archive beside it, less the dependencies and caches that tools have
/// put there. None if it has nothing else.
fn pack(folder: &Path) -> Result<Option<PathBuf>> {
    let Some((parent, name)) = folder.parent().zip(folder.file_name()).filter(|_| folder.exists())
    else {
        return Ok(None);
    };
    let (rules, mut has_files) = (Preparation::default().paths, false);
    let mut entries = WalkDir::new(folder).min_depth(1).into_iter();
    while let Some(entry) = entries.next().transpose()? {
        if !entry.file_type().is_dir() {
            has_files = true;
        } else if rules.for_marked(entry.path()).is_some() && !is_also_a_project(entry.path()) {
            entries.skip_current_dir();
            remove_folder(entry.path())?;
        }
    }
    if !has_files {
        return Ok(None);
    }
    let prefix = format!("{}-", name.display());
    let archive = tempfile::Builder::new().prefix(&prefix).suffix(".tar.gz").tempfile_in(parent)?;
    let mut tar = Command::new("tar");
    tar.arg("-czf").arg(archive.path()).arg(name).current_dir(parent).env_remove("TAR_OPTIONS");
    let packed = tar.output().context("cannot run tar")?;
    ensure!(packed.status.success(), "{}", String::from_utf8_lossy(&packed.stderr).trim());
    archive.as_file().sync_all()?;
    Ok(Some(archive.keep()?.1))
}

/// Whether a Python environment has other files beside its own, as after `python -m venv .`.
fn is_also_a_project(directory: &Path) -> bool {
    let mut entries = directory.read_dir().into_iter().flatten().flatten();
    directory.join("pyvenv.cfg").exists()
        && entries.any(|entry| !PARTS_OF_A_VENV.iter().any(|part| entry.file_name() == *part))
}

fn remove_folder(folder: &Path) -> Result<()> {
    store::remove_tree(folder).with_context(|| format!("cannot delete {}", folder.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_environment_is_packed_only_if_it_holds_other_files() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("ticket");
        for name in [".venv/pyvenv.cfg", ".venv/lib/six.py", "tool/pyvenv.cfg", "tool/main.py"] {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), "").unwrap();
        }
        let archive = pack(&folder).unwrap().unwrap();
        let listed = Command::new("tar").arg("-tzf").arg(archive).output().unwrap().stdout;
        let listed = String::from_utf8(listed).unwrap();
        assert!(listed.contains("tool/main.py") && !listed.contains(".venv"), "{listed}");
    }
}
