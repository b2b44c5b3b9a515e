//! Work as the user last looked at it, so that a review can show only what has changed since.
//!
//! A look holds just the files that the work had changed, before and after, with objects of its
//! own. So it puts nothing in the repository, and still applies when the work has a newer base.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Changes, Worktrees};
use crate::git::{Baseline, Diff, Oid, Outcomes, Repo};
use crate::store;

const FORMAT: u32 = 1;
/// No project's folder begins with a dot.
const LOOKS: &str = ".looks";
const RECORD: &str = "look.json";
/// An older look is deleted when any other is recorded.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Where the look at one piece of work is kept, if there has been one.
pub struct LastLook {
    directory: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    before: Oid,
    after: Oid,
}

impl Worktrees {
    /// `key` tells the work from any other.
    pub fn last_look(&self, key: impl AsRef<[u8]>) -> LastLook {
        let name = format!("{:x}", Sha256::digest(key));
        LastLook { directory: self.root.join(LOOKS).join(&name[..32]) }
    }
}

impl LastLook {
    /// Makes the files as they are the last look. With what was `shown`, a file that has changed
    /// since then counts as not seen at all.
    pub fn record(&self, repo: &Repo, baseline: &Baseline, shown: Option<&Outcomes>) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let repo = repo.with_own_objects(scratch.path())?;
        let now = repo.snapshot_since(baseline)?;
        let [before, after] = repo.cut_out(&now.base, &now.tree, shown)?;

        let looks = self.directory.parent().context("a look has no directory")?;
        store::create_private(looks)?;
        for entry in fs::read_dir(looks)?.flatten() {
            let age = entry.metadata().and_then(|it| it.modified()).map(|time| time.elapsed());
            if matches!(age, Ok(Ok(age)) if age > KEPT_FOR) {
                store::remove_tree(&entry.path())?;
            }
        }
        let fresh = tempfile::tempdir_in(looks)?;
        repo.pack(&[&before, &after], fresh.path())?;
        let record = serde_json::to_vec(&Record { format: FORMAT, before, after })?;
        store::replace_file(&fresh.path().join(RECORD), &record)?;
        self.forget()?;
        Ok(fs::rename(fresh.path(), &self.directory)?)
    }

    pub fn forget(&self) -> Result<()> {
        Ok(store::remove_tree(&self.directory)?)
    }

    /// What `changes` hold that the look did not. None if there is no look that can be read.
    pub fn diff(&self, repo: &Repo, changes: &Changes) -> Option<Diff> {
        let diff = self.compare(repo, changes, Repo::diff);
        diff.inspect_err(|error| tracing::warn!("the last look: {error:#}")).ok()?
    }

    /// The same, as a patch.
    pub fn patch(&self, repo: &Repo, changes: &Changes) -> Result<Option<Vec<u8>>> {
        self.compare(repo, changes, Repo::patch)
    }

    fn compare<T>(
        &self,
        repo: &Repo,
        changes: &Changes,
        compare: fn(&Repo, &Oid, &Oid) -> Result<T>,
    ) -> Result<Option<T>> {
        let record = self.directory.join(RECORD);
        if !record.exists() {
            return Ok(None);
        }
        let Record { format, before, after } = serde_json::from_slice(&fs::read(record)?)?;
        ensure!(format == FORMAT, "the last look is from another version of superterm");
        let scratch = tempfile::tempdir()?;
        let repo = repo.with_own_objects(scratch.path())?;
        repo.borrow_objects(&self.directory)?;
        let seen = repo.carry_over(&before, &after, &changes.base)?;
        compare(&repo, &seen, &changes.tree).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::testing::{Project, commit, files, write};
    use crate::worktree::tests::{TEN, store};

    fn look(project: &Project, shown: Option<&Outcomes>) {
        let repo = project.repo();
        let baseline = Baseline::in_place(repo.head_or_nothing().unwrap(), None);
        store(project).last_look("key").record(&repo, &baseline, shown).unwrap();
    }

    fn changes(project: &Project) -> Changes {
        Changes::uncommitted(&project.repo(), &store(project).last_look("key")).unwrap()
    }

    /// Each file's name, then the lines that changed in it.
    fn since_look(project: &Project) -> Vec<String> {
        let files = changes(project).since_look.unwrap().files.into_iter();
        let lines = files.flat_map(|it| [vec![it.path.display().to_string()], it.lines].concat());
        lines.filter(|line| !line.starts_with([' ', '@'])).collect()
    }

    #[test]
    fn only_what_came_after_the_look_is_shown_and_the_repository_is_not_written() {
        let project = Project::new(&[("a", TEN), ("gone", "x\n"), ("undone", "old\n")]);
        let root = &project.root;
        write(root, "a", TEN.replace("2\n", "two\n"));
        write(root, "dir/new", "new\n");
        write(root, "undone", "tried\n");
        fs::remove_file(root.join("gone")).unwrap();
        assert_eq!(changes(&project).since_look, None);
        let objects = files(&root.join(".git/objects"));
        look(&project, None);
        assert_eq!(since_look(&project), [""; 0]);

        write(root, "a", TEN.replace("2\n", "two\n").replace("9\n", "nine\n"));
        write(root, "undone", "old\n");
        assert_eq!(since_look(&project), ["a", "-9", "+nine", "undone", "-tried", "+old"]);
        assert_eq!(files(&root.join(".git/objects")), objects);
    }

    #[test]
    fn what_a_newer_base_brings_is_not_shown() {
        let project = Project::new(&[("a", TEN), ("both", "old\n"), ("binary", "\0a")]);
        let root = &project.root;
        let save = |a: &str, both: &str, binary: &str| {
            write(root, "a", a);
            write(root, "both", both);
            write(root, "binary", binary);
        };
        save(&TEN.replace("2\n", "two\n"), "work\n", "\0b");
        look(&project, None);

        let newer = TEN.replace("9\n", "user\n");
        save(&newer, "user\n", "\0c");
        write(root, "users", "file\n");
        commit(root, "The user's");
        save(&newer.replace("2\n", "two\n").replace("5\n", "five\n"), "resolved\n", "\0c");
        assert_eq!(since_look(&project), ["a", "-5", "+five", "both", "-user", "+resolved"]);
    }

    #[test]
    fn a_file_that_changed_after_it_was_shown_is_not_taken_as_seen() {
        let project = Project::new(&[("a", "1\n"), ("b", "1\n"), ("moved", TEN)]);
        let root = &project.root;
        write(root, "a", "2\n");
        write(root, "b", "2\n");
        fs::rename(root.join("moved"), root.join("here")).unwrap();
        let shown = changes(&project).diff.outcomes();
        write(root, "b", "3\n");
        write(root, "c", "unseen\n");
        look(&project, Some(&shown));
        assert_eq!(since_look(&project), ["b", "-1", "+3", "c", "+unseen"]);
    }
}
