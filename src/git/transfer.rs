//! Moving a checkout's files and history to a host and back, with only git there. Each side is sent
//! only the objects that it lacks. Everything here blocks.
//!
//! What travels is a *snapshot commit*: the files as they are, with the checkout's HEAD as its parent.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::{Baseline, Oid, Repo};
use crate::ssh::{Exchange, Peer, script};

const TRANSFER: &str = include_str!("../../assets/remote/transfer.sh");
/// How many of the latest commits the two sides compare. Beyond them, only branches are compared.
const COMPARED: &str = "--max-count=1000";

/// A snapshot commit that is on a host.
pub struct Hosted {
    /// The git directory there that holds it.
    pub repository: String,
    pub commit: Oid,
}

fn call(peer: &Peer, words: &[&str]) -> Result<Exchange> {
    peer.run(&format!("{TRANSFER}{}\n", script::join(words)))
}

impl Repo {
    /// Stores the tracked and untracked files, and no ignored one, as a snapshot commit.
    pub fn snapshot_commit(&self) -> Result<Oid> {
        let no_commit = || format!("{} has no commit yet", self.work_tree.display());
        let head = self.resolve("HEAD")?.with_context(no_commit)?;
        // With an origin, large files are stored too.
        let origin = Some(self.work_tree.clone());
        let snapshot =
            self.snapshot_since(&Baseline { origin, ..Baseline::in_place(head.clone(), None) })?;
        snapshot.omitted.ensure_none()?;
        self.commit(&snapshot.tree, &[head], "Uncommitted changes")
    }

    /// Sends any `commit` with its history to the repository of the host's `checkout`. Without one it
    /// goes to a repository of ours there, which is kept for the next time.
    pub fn send(&self, commit: &Oid, peer: &Peer, checkout: Option<&str>) -> Result<Hosted> {
        let common_dir = self.common_dir()?;
        let format = self.text(&["rev-parse", "--show-object-format"])?;
        let ancestors = self.text(&["rev-list", COMPARED, commit.as_str(), "--"])?;
        let shallow = std::fs::read_to_string(common_dir.join("shallow")).unwrap_or_default();
        let name = name_on_hosts(&common_dir);
        let checkout = checkout.unwrap_or_default();
        let words = ["receive", checkout, &name, &format, commit.as_str(), &ancestors, &shallow];
        let mut exchange = call(peer, &words)?;
        let repository = exchange.expect("repository")?.to_owned();

        let mut wanted = format!("{commit}\n");
        for shared in self.commits_among(exchange.all_said("has"))? {
            wanted += &format!("^{shared}\n");
        }
        // `--shallow` also leaves out the files of shared commits that are no ancestors.
        let pack = [
            "pack-objects",
            "-q",
            "--revs",
            "--thin",
            "--shallow",
            "--delta-base-offset",
            "--stdout",
        ];
        let pack = self.feed(&pack, wanted.as_bytes());
        exchange.send(&pack.context("cannot pack it; a clone on the host would need less")?)?;
        Ok(Hosted { repository, commit: commit.clone() })
    }

    /// The latest commits of HEAD's history.
    pub fn latest_commits(&self) -> Result<Vec<Oid>> {
        let Some(head) = self.resolve("HEAD")? else { return Ok(Vec::new()) };
        let listing = self.text(&["rev-list", COMPARED, head.as_str(), "--"])?;
        Ok(listing.lines().filter_map(Oid::parse).collect())
    }

    /// Brings a commit and its history here, and moves no branch. The host need not send the `known`
    /// commits. It is told of no others, since it could pass off any that it can name as its work,
    /// and would be sent that the next time.
    pub fn fetch(&self, peer: &Peer, hosted: &Hosted, known: &[Oid]) -> Result<()> {
        let commit = hosted.commit.as_str();
        let known = self.commits_among(known.iter().map(Oid::as_str))?.join("\n");
        let mut exchange = call(peer, &["offer", &hosted.repository, commit, &known])?;
        exchange.hear()?;
        // The host is not trusted, and `--strict` refuses such things as a tree with `.git` in it.
        self.feed(&["index-pack", "--stdin", "--fix-thin", "--strict"], &exchange.receive()?)?;
        self.run(&["rev-list", "--quiet", "--objects", commit, "--not", "--all"]).map(drop)
    }

    /// What the changes in a snapshot commit from a host are measured from: the one that was `sent`
    /// there, or else the last commit that it shares with HEAD.
    pub fn base_of(&self, snapshot: &Oid, sent: Option<&Oid>) -> Result<Oid> {
        let shared = |other: &str| {
            Oid::parse(&self.text(&["merge-base", snapshot.as_str(), other]).unwrap_or_default())
        };
        let sent = sent.filter(|sent| shared(sent.as_str()).is_some()).cloned();
        sent.or_else(|| shared("HEAD")).with_context(|| {
            format!("its checkout shares no commit with {}", self.work_tree.display())
        })
    }

    /// Those of `ids` that are commits in this repository.
    fn commits_among<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
        let ids: String = ids.filter_map(Oid::parse).map(|id| format!("{id}\n")).collect();
        let listing = self.feed(&["cat-file", "--batch-check"], ids.as_bytes())?;
        let listing = String::from_utf8_lossy(&listing);
        Ok(listing.lines().filter_map(|line| Some(line.split_once(" commit ")?.0.into())).collect())
    }
}

impl Hosted {
    /// Makes the snapshot commit of the host's checkout that holds `directory`. Also gives the way
    /// from the checkout's top to that directory.
    pub fn snapshot(peer: &Peer, directory: &str) -> Result<(Self, PathBuf)> {
        let mut exchange = call(peer, &["snapshot", directory])?;
        let repository = exchange.expect("repository")?.to_owned();
        let inner = PathBuf::from(exchange.expect("inner")?);
        let stays_inside = inner.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(stays_inside, "the host named a directory outside its checkout");
        exchange.hear()?;
        let commit = Oid::parse(exchange.expect("commit")?).context("the host named no commit")?;
        Ok((Self { repository, commit }, inner))
    }

    /// Makes a new worktree in which the snapshot's files are as uncommitted as they were. A `name`
    /// that is taken gets a number. Gives the directory `inner` below its top.
    pub fn check_out(&self, peer: &Peer, name: &str, inner: &Path) -> Result<PathBuf> {
        let name = name.replace('/', "-");
        let inner = inner.to_string_lossy();
        let mut exchange =
            call(peer, &["check_out", &self.repository, &name, self.commit.as_str(), &inner])?;
        exchange.hear()?;
        Ok(exchange.expect("directory")?.into())
    }
}

/// The name of our own repository for the one whose git directory is `common_dir`.
fn name_on_hosts(common_dir: &Path) -> String {
    let digest = Sha256::digest(common_dir.as_os_str().as_encoded_bytes());
    let project = common_dir.parent().filter(|_| common_dir.ends_with(".git"));
    let name = project.unwrap_or(common_dir).file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    format!("{name}-{digest:.8x}")
}
