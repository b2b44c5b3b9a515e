//! The difference between two trees, by file.

mod marks;
mod outline;
mod syntax;
mod words;

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use marks::{LONGEST_LINE, LineMarks, Token, add_marks, code};
pub use syntax::grammar_licences;

use super::repo::{fields, path};
use super::unstored::STAND_IN;
use super::{Oid, Outcomes, Repo};
use outline::Outline;

/// A larger file is listed like a binary one.
const LARGEST_SHOWN: &str = "4m";
const SUBMODULE: &str = "160000";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<FileDiff>", into = "Vec<FileDiff>")]
pub struct Diff {
    pub files: Vec<FileDiff>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Added,
    Deleted,
    Modified,
    RenamedFrom(PathBuf),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileDiff {
    pub path: PathBuf,
    pub change: Change,
    /// Before and after, in octal; all zeros where there is no file.
    pub modes: [String; 2],
    pub binary: bool,
    /// Each begins with `@`, a space, `+`, `-` or `\`.
    pub lines: Vec<String>,
    /// The id of what the file holds afterwards. None if it is deleted.
    blob: Option<String>,
    #[serde(skip)]
    pub outline: Outline,
    /// For its first lines, once [`add_marks`] has come to it.
    #[serde(skip)]
    pub marks: OnceLock<Vec<LineMarks>>,
}

/// Files that have come from another machine.
impl TryFrom<Vec<FileDiff>> for Diff {
    type Error = &'static str;

    fn try_from(mut files: Vec<FileDiff>) -> Result<Self, Self::Error> {
        if !files
            .iter()
            .flat_map(|file| &file.lines)
            .all(|it| it.starts_with(['@', ' ', '+', '-', '\\']))
        {
            return Err("a line of the diff has no sign");
        }
        files.iter_mut().for_each(|file| file.outline = Outline::of(&file.lines));
        Ok(Self { files })
    }
}

impl From<Diff> for Vec<FileDiff> {
    fn from(diff: Diff) -> Self {
        diff.files
    }
}

/// Marks may come at any time, and are no difference.
impl PartialEq for FileDiff {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, &self.change, &self.modes, &self.blob, &self.lines)
            == (&other.path, &other.change, &other.modes, &other.blob, &other.lines)
    }
}

impl Diff {
    /// From what `git diff-tree` prints with `--raw -z`, and with `-p`.
    pub fn read(listing: &[u8], patch: &[u8]) -> Result<Self> {
        let mut files = listed_files(listing);
        let patch = String::from_utf8_lossy(patch);
        let (mut count, mut header, mut in_hunks) = (0, "", false);
        for line in patch.split_terminator('\n') {
            if line.starts_with("diff --git ") {
                // A file that became a link has two parts under one header.
                count += usize::from(line != header);
                (header, in_hunks) = (line, false);
                continue;
            }
            let file =
                files.get_mut(count.wrapping_sub(1)).context("git's patch has a stray part")?;
            in_hunks |= line.starts_with("@@");
            if in_hunks {
                file.lines.push(line.to_owned());
            } else {
                file.binary |= line.starts_with("Binary files ");
            }
        }
        ensure!(count == files.len(), "git's patch leaves out a file");
        files.iter_mut().for_each(|file| file.outline = Outline::of(&file.lines));
        Ok(Self { files })
    }

    pub fn outcomes(&self) -> Outcomes {
        let renamed = self.files.iter().filter_map(|file| match &file.change {
            Change::RenamedFrom(path) => Some((path.clone(), None)),
            _ => None,
        });
        renamed.chain(self.files.iter().map(|it| (it.path.clone(), it.blob.clone()))).collect()
    }
}

impl Diff {
    /// Lines added and removed.
    pub fn counts(&self) -> (usize, usize) {
        self.files.iter().map(FileDiff::counts).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
    }
}

impl FileDiff {
    fn new(path: PathBuf, change: Change, modes: [String; 2]) -> Self {
        let (lines, outline, marks) = Default::default();
        Self { path, change, modes, binary: false, lines, blob: None, outline, marks }
    }

    #[cfg(test)]
    pub fn of_lines(path: &str, text: &str) -> Self {
        let lines: Vec<String> = text.lines().map(Into::into).collect();
        let file = Self::new(path.into(), Change::Modified, Default::default());
        Self { outline: Outline::of(&lines), lines, ..file }
    }

    /// Lines added and removed.
    pub fn counts(&self) -> (usize, usize) {
        self.outline.counts
    }

    /// Whether the lines that it removes end otherwise than those that it adds.
    pub fn changes_endings(&self) -> bool {
        self.outline.changes_endings
    }

    pub fn is_submodule(&self) -> bool {
        self.modes.iter().any(|mode| mode == SUBMODULE)
    }
}

/// The files that `--raw -z` lists, without their lines.
fn listed_files(listing: &[u8]) -> Vec<FileDiff> {
    let (mut fields, mut files) = (fields(listing), Vec::new());
    while let Some((facts, name)) = fields.next().zip(fields.next()) {
        let facts = String::from_utf8_lossy(&facts[1..]);
        let facts: Vec<&str> = facts.split(' ').collect();
        let [old_mode, new_mode, _, blob, status] = facts[..] else { continue };
        let (change, name) = match status.as_bytes() {
            [b'A'] => (Change::Added, name),
            [b'D'] => (Change::Deleted, name),
            [b'R', ..] => (Change::RenamedFrom(path(name)), fields.next().unwrap_or(name)),
            _ => (Change::Modified, name),
        };
        let modes = [old_mode.into(), new_mode.into()];
        let blob = (change != Change::Deleted).then(|| blob.into());
        files.push(FileDiff { blob, ..FileDiff::new(path(name), change, modes) });
    }
    files
}

impl Repo {
    pub fn diff(&self, from: &Oid, to: &Oid) -> Result<Diff> {
        let shown = self.clone().with_setting("core.bigFileThreshold", LARGEST_SHOWN);
        let listing = self.compare(from, to, &["-M", "--raw", "-z"])?;
        Diff::read(&listing, &shown.compare(from, to, &["-M", "-p"])?)
    }

    /// The whole difference, for `git apply`. If a file is not stored, binary files are only named,
    /// so that applying it fails and does not write the stand-in.
    pub fn patch(&self, from: &Oid, to: &Oid) -> Result<Vec<u8>> {
        let stand_ins = ["--name-only", "--text", &format!("-G^{STAND_IN}")];
        if self.compare(from, to, &stand_ins)?.is_empty() {
            self.compare(from, to, &["-M", "-p", "--binary"])
        } else {
            self.compare(from, to, &["-M", "-p"])
        }
    }

    /// The files that differ, without their lines. A rename is a deletion and an addition.
    pub fn changed_files(&self, from: &Oid, to: &Oid) -> Result<Vec<FileDiff>> {
        self.changes(from, to, "--no-renames")
    }

    pub(super) fn changes(&self, from: &Oid, to: &Oid, renames: &str) -> Result<Vec<FileDiff>> {
        self.changes_with(from, to, &[renames])
    }

    pub(super) fn changes_with(
        &self,
        from: &Oid,
        to: &Oid,
        options: &[&str],
    ) -> Result<Vec<FileDiff>> {
        Ok(listed_files(&self.compare(from, to, &[options, &["--raw", "-z"]].concat())?))
    }

    /// Away from the checkout, so that its `.gitattributes` cannot hide a change as binary.
    fn compare(&self, from: &Oid, to: &Oid, options: &[&str]) -> Result<Vec<u8>> {
        let scratch = tempfile::tempdir()?;
        let fixed =
            ["diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];
        let repo = self.apart(scratch.path())?.with_setting("diff.suppressBlankEmpty", "false");
        repo.run(&[&fixed[..], options, &[from.as_str(), to.as_str()]].concat())
    }
}
