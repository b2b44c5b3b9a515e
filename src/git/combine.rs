//! Merging whole trees, away from every checkout, and finding the markers that a merge has left.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::repo::fields;
use super::{Change, Oid, Repo};

/// What the markers of a conflict call the two sides.
const LABELS: [&str; 2] = ["the-work", "the-users-files"];
/// How long a marker is, unless the attribute `conflict-marker-size` says otherwise.
const MARKER_SIZE: usize = 7;
/// A line of `=` alone may be a heading's underline, so it does not count.
const MARKER_SIGNS: [u8; 3] = *b"<|>";
/// How far git looks for the zero byte that makes a file binary.
const BINARY_PROBE: usize = 8000;

/// A change, merged into other files.
#[derive(Debug, Clone, PartialEq)]
pub struct Combined {
    /// A file that conflicts has markers in it or, if it cannot, is as one side left it.
    pub tree: Oid,
    pub conflicts: Vec<PathBuf>,
}

impl Repo {
    /// What `onto` becomes with the change from `base` to `work`. Each is a tree or a commit.
    pub fn combine(&self, base: &Oid, work: &Oid, onto: &Oid) -> Result<Combined> {
        let (base, work, onto) = (self.tree_of(base)?, self.tree_of(work)?, self.tree_of(onto)?);
        if onto == base || onto == work {
            return Ok(Combined { tree: work, conflicts: Vec::new() });
        } else if work == base {
            return Ok(Combined { tree: onto, conflicts: Vec::new() });
        }
        let scratch = tempfile::tempdir()?;
        let apart = (self.apart(scratch.path())?)
            .with_setting("merge.directoryRenames", "false")
            // Otherwise an uncommitted file that the work has moved would pass for a new one.
            .with_setting("merge.renames", "true")
            .with_setting("merge.conflictStyle", "diff3")
            .with_variable(&format!("GITHEAD_{work}"), LABELS[0])
            .with_variable(&format!("GITHEAD_{onto}"), LABELS[1]);
        apart.read_with_own_attributes(&work)?;
        let merged =
            apart.run(&["merge-recursive", base.as_str(), "--", work.as_str(), onto.as_str()]);
        let unmerged = apart.paths(&["diff-files", "--name-only", "--diff-filter=U", "-z"])?;
        let conflicts: Vec<_> = BTreeSet::from_iter(unmerged).into_iter().collect();
        if conflicts.is_empty() {
            merged?;
        } else {
            // A file that is in a directory's way has been written under another name.
            let mut written = apart.paths(&["ls-files", "--others", "-z"])?;
            apart.remove_entries(&conflicts)?;
            written
                .extend(conflicts.iter().filter(|it| super::is_file_at(&apart.real(it))).cloned());
            apart.add_files(&written)?;
        }
        // Where git keeps the work's version, it takes that to be on disk already.
        let is_unwritten = |name: &&PathBuf| apart.real(name).symlink_metadata().is_err();
        let kept: Vec<_> = conflicts.iter().filter(is_unwritten).cloned().collect();
        let mut tree = apart.write_tree()?;
        if !kept.is_empty() {
            tree = self.with_files_of(&tree, &work, &kept)?;
        }
        Ok(Combined { tree, conflicts })
    }

    fn real(&self, name: &Path) -> PathBuf {
        self.work_tree.canonicalize().unwrap_or_else(|_| self.work_tree.clone()).join(name)
    }

    /// The files that have more conflict markers in `work` than in `base`. How long a marker is, is
    /// read from this checkout's attributes.
    pub fn files_with_markers(&self, base: &Oid, work: &Oid) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        // Unlike `-G`, this also reads files that an attribute keeps out of diffs.
        let options = ["-M", "--pickaxe-regex", r"-S^(<{7,}|\|{7,}|>{7,}) |^<+ the-work"];
        for file in self.changes_with(base, work, &options)? {
            let size = self.marker_size(&file.path)?;
            let count = |tree: &Oid, name: &Path| {
                let mut object = OsStr::new(&format!("{tree}:")).to_owned();
                object.push(name);
                let text = self.run(&[OsStr::new("cat-file"), "blob".as_ref(), &object]);
                count_markers(&text.unwrap_or_default(), size)
            };
            let old_name = match &file.change {
                Change::RenamedFrom(old_name) => old_name,
                _ => &file.path,
            };
            if count(work, &file.path) > count(base, old_name) {
                found.push(file.path);
            }
        }
        Ok(found)
    }

    fn marker_size(&self, name: &Path) -> Result<usize> {
        let args = ["check-attr", "-z", "conflict-marker-size", "--"].map(OsStr::new);
        let answer = self.run(&[&args[..], &[name.as_os_str()]].concat())?;
        let size =
            fields(&answer).nth(2).and_then(|value| str::from_utf8(value).ok()?.parse().ok());
        Ok(size.unwrap_or(MARKER_SIZE))
    }

    /// The newest commit that both have. None if they have none in common.
    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let found = self.attempt(&["merge-base", one.as_str(), other.as_str()], b"")?;
        match str::from_utf8(&found.stdout)?.trim() {
            "" => Ok(None),
            id => self.resolve(id),
        }
    }

    /// Whether `commit` is `tip` or comes before it.
    pub fn is_ancestor(&self, commit: &Oid, tip: &Oid) -> Result<bool> {
        Ok(self.merge_base(commit, tip)?.as_ref() == Some(commit))
    }
}

/// An update's own count at any size, since git lengthens some and the work may set the attribute.
fn count_markers(text: &[u8], size: usize) -> usize {
    if text.iter().take(BINARY_PROBE).any(|byte| *byte == 0) {
        return 0;
    }
    let is_own = |line: &[u8]| {
        let signs = line.iter().take_while(|byte| **byte == b'<').count();
        let label = line[signs..].strip_prefix(b" ").filter(|_| signs > 0);
        label.is_some_and(|label| label.starts_with(LABELS[0].as_bytes()))
    };
    let is_marker = |line: &&[u8]| {
        let is_run_of = |sign: &u8| line.iter().take_while(|byte| *byte == sign).count() == size;
        MARKER_SIGNS.iter().any(is_run_of) && line.get(size) == Some(&b' ') || is_own(line)
    };
    text.split(|byte| *byte == b'\n').filter(is_marker).count()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Project, commit, git, write};
    use super::*;

    /// Commits the files on top of `main`, and goes back there. An empty text deletes its file.
    fn side(project: &Project, files: &[(&str, &str)]) -> Oid {
        git(&project.root, &["checkout", "-q", "--detach", "main"]);
        for (name, text) in files {
            match text.is_empty() {
                true => std::fs::remove_file(project.root.join(name)).unwrap(),
                false => write(&project.root, name, text),
            }
        }
        commit(&project.root, "Side");
        let id = project.repo().resolve("HEAD").unwrap().unwrap();
        git(&project.root, &["checkout", "-q", "main"]);
        id
    }

    #[test]
    fn both_sides_arrive_and_each_kind_of_conflict_is_named() {
        let project = Project::new(&[("a", "1\n2\n3\n4\n5\n"), ("b", "b\n"), ("gone", "g\n")]);
        let (repo, base) = (project.repo(), project.repo().head_or_nothing().unwrap());
        let work = [("a", "one\n2\n3\n4\n5\n"), ("b", "work\n"), ("gone", "kept\n"), ("x", "x\n")];
        let work = side(&project, &work);
        let users = [("a", "1\n2\n3\n4\nfive\n"), ("b", "user\n"), ("gone", ""), ("x/y", "y\n")];
        let users = side(&project, &users);

        let Combined { tree, conflicts } = repo.combine(&base, &work, &users).unwrap();
        let read = |name: &str| git(&project.root, &["show", &format!("{tree}:{name}")]);
        assert_eq!(read("a"), "one\n2\n3\n4\nfive");
        assert!(read("b").starts_with("<<<<<<< the-work\nwork\n"), "{}", read("b"));
        assert_eq!([read("gone"), read("x/y"), read("x~the-work")], ["kept", "y", "x"]);
        assert_eq!(conflicts[..2], ["b", "gone"].map(PathBuf::from));
        assert_eq!(conflicts.len(), 3);
        assert_eq!(repo.files_with_markers(&users, &tree).unwrap(), [PathBuf::from("b")]);
    }

    #[test]
    fn a_file_that_cannot_hold_markers_stays_as_the_work_has_it() {
        let project = Project::new(&[("image", "\0old"), ("dropped", "d\n")]);
        let (repo, base) = (project.repo(), project.repo().head_or_nothing().unwrap());
        let work = side(&project, &[("image", "\0work"), ("dropped", "")]);
        let users = side(&project, &[("image", "\0user"), ("dropped", "changed\n")]);
        let Combined { tree, conflicts } = repo.combine(&base, &work, &users).unwrap();
        let read = |name: &str| git(&project.root, &["show", &format!("{tree}:{name}")]);
        assert_eq!([read("image"), read("dropped")], ["\0work", "changed"]);
        assert_eq!(conflicts.len(), 2);
    }

    #[test]
    fn only_new_markers_of_the_projects_size_count() {
        let marked = "<<<<<<< HEAD\r\na\r\n=======\r\nb\r\n>>>>>>> other\r\n";
        let attributes = "fixture conflict-marker-size=32\n";
        let project = Project::new(&[("old", marked), (".gitattributes", attributes)]);
        let (repo, base) = (project.repo(), project.repo().head_or_nothing().unwrap());
        let files = [
            ("old", &marked.replace("other", "theirs")[..]),
            ("new", marked),
            ("fixture", marked),
            ("heading", "Licence\n=======\n>>>>>>>>>> arrows\n"),
        ];
        let found = repo.files_with_markers(&base, &side(&project, &files)).unwrap();
        assert_eq!(found, [PathBuf::from("new")]);
    }

    #[test]
    fn no_attribute_hides_the_markers_of_a_merge() {
        let project = Project::new(&[("lock", "1\n"), ("long", "1\n")]);
        write(&project.root, ".git/info/attributes", "lock -diff\n");
        let (repo, base) = (project.repo(), project.repo().head_or_nothing().unwrap());
        let attributes = (".gitattributes", "long conflict-marker-size=12\n");
        let work = side(&project, &[("lock", "work\n"), ("long", "work\n"), attributes]);
        let users = side(&project, &[("lock", "user\n"), ("long", "user\n")]);
        let merged = repo.combine(&base, &work, &users).unwrap().tree;
        let found = repo.files_with_markers(&users, &merged).unwrap();
        assert_eq!(found, ["lock", "long"].map(PathBuf::from));
    }
}
