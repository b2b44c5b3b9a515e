//! Fetching and pushing, for a clone whose worktrees agents work in. Everything here blocks.
//!
//! Whatever touches the network runs in a git directory made for that one command, which shares
//! only the clone's objects. No settings file is read, the user's included, so there is nowhere to
//! plant a hook, a helper or another address.

pub mod repack;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::repo::ensure_recent;
use super::{Oid, Repo};
use crate::store;

/// Only branches under it are ever pushed.
pub const OWN_BRANCHES: &str = "superterm/";
/// What a [`Mirror`] has checked out. It never has a commit.
const NO_BRANCH: &str = "superterm-mirror";
const SETTINGS: [(&str, &str); 6] = [
    // The credentials would go along.
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    // With none of the clone's refs in sight, a clean-up would delete its objects. See `repack`.
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("core.hooksPath", "/dev/null"),
];
const KEPT_VARIABLES: [&str; 3] = ["GIT_EXEC_PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH"];

/// A repository behind HTTP.
pub struct Remote {
    pub url: String,
    /// The value of the `Authorization` header.
    pub authorization: String,
    /// If empty, the environment's.
    pub proxy: String,
}

/// A failure that may pass, as when the network is down or the branch has just moved.
#[derive(Debug)]
pub struct Passing(String);

impl fmt::Display for Passing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Passing {}

/// Our own copy of a [`Remote`]. It has no files checked out, and is locked while this exists.
pub struct Mirror {
    remote: Remote,
    repo: Repo,
    _lock: fs::File,
}

pub fn is_mirror(directory: &Path) -> bool {
    super::branch(directory).is_some_and(|branch| branch == NO_BRANCH)
}

/// An older git would ignore the settings that it is given, and with them the credentials.
pub fn check_version() -> Result<()> {
    ensure_recent(succeed(git(Path::new("/")).arg("version"))?.trim())
}

/// This outranks every `.gitattributes`, which could otherwise call the user's own filters.
pub fn shut_out_drivers(git_dir: &Path) -> Result<()> {
    let (file, rule) = (git_dir.join("info/attributes"), "* -filter !merge\n");
    if store::read_text_within(&file, 64).ok().is_none_or(|found| found != rule) {
        store::create_private(&git_dir.join("info"))?;
        store::replace_file(&file, rule.as_bytes())?;
    }
    Ok(())
}

impl Mirror {
    /// It is made if need be.
    pub fn open(directory: &Path, remote: Remote) -> Result<Self> {
        check_version()?;
        let git_dir = directory.join(".git");
        store::create_private(&git_dir)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let lock = lock(directory)?;
        shut_out_drivers(&git_dir)?;
        if !git_dir.join("objects/pack").is_dir() {
            succeed(git(&git_dir).args(["init", "-q", "--template=", "-b", NO_BRANCH]))?;
            repack::postpone(directory)?;
        }
        Ok(Self { remote, repo: Repo::open(&git_dir, directory)?, _lock: lock })
    }

    /// Gives the branch's tip, which is then `origin/BRANCH`; None if there is no such branch.
    pub fn fetch_branch(&self, branch: &str) -> Result<Option<Oid>> {
        self.fetch(&format!("refs/heads/{branch}"), branch)
    }

    /// Gives what `reference` points to, which is then `origin/NAME`.
    pub fn fetch(&self, reference: &str, name: &str) -> Result<Option<Oid>> {
        let scratch = scratch()?;
        // What is named here is not sent again.
        let known = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/remotes"];
        fs::write(scratch.path().join("packed-refs"), self.repo.run(&known)?)?;
        let options = ["fetch", "-q", "--no-tags", "--no-recurse-submodules", "--"];
        let refspec = format!("{reference}:refs/fetched");
        let output = self
            .online(scratch.path())
            .args(options)
            .args([&self.remote.url, &refspec])
            .output()?;
        if !output.status.success() {
            let said = said(&output);
            ensure!(
                said.contains("couldn't find remote ref"),
                Passing(format!("git fetch: {said}"))
            );
            return Ok(None);
        }
        let id = succeed(self.online(scratch.path()).args(["rev-parse", "refs/fetched"]))?;
        let tip = self.repo.resolve(id.trim())?.context("git fetched nothing")?;
        self.track(name, &tip)?;
        Ok(Some(tip))
    }

    /// Never by force.
    pub fn push(&self, commit: &Oid, branch: &str) -> Result<()> {
        ensure!(branch.starts_with(OWN_BRANCHES), "{branch} is not a branch of superterm's");
        let (scratch, refspec) = (scratch()?, format!("{commit}:refs/heads/{branch}"));
        let options = ["push", "--porcelain", "--no-verify", "--no-recurse-submodules", "--"];
        let output = self
            .online(scratch.path())
            .args(options)
            .args([&self.remote.url, &refspec])
            .output()?;
        if output.status.success() {
            return self.track(branch, commit);
        }
        let listing = String::from_utf8_lossy(&output.stdout);
        let verdict = listing.lines().find(|line| line.starts_with('!'));
        let verdict = verdict.and_then(|line| line.rsplit('\t').next()).unwrap_or_default();
        let reason = format!("git push: {}", format!("{verdict} {}", said(&output)).trim());
        let is_race = reason.contains("cannot lock ref");
        if (verdict.starts_with("[remote rejected]") && !is_race) || reason.contains("error: 403") {
            bail!(reason);
        }
        bail!(Passing(reason))
    }

    /// What `head` changes, as a pull request into `base` shows it.
    pub fn proposed_patch(&self, base: &Oid, head: &Oid) -> Result<Vec<u8>> {
        let fork = self.repo.text(&["merge-base", base.as_str(), head.as_str()])?;
        self.repo.run(&["diff-tree", "-r", "-M", "-p", &fork, head.as_str()])
    }

    fn track(&self, name: &str, tip: &Oid) -> Result<()> {
        let reference = format!("refs/remotes/origin/{name}");
        // A branch that is gone may be in the way, as `fix` is of `fix/more`, or the reverse.
        for known in
            self.repo.text(&["for-each-ref", "--format=%(refname)", "refs/remotes"])?.lines()
        {
            let (old, new) = (Path::new(known), Path::new(&reference));
            if old != new && (old.starts_with(new) || new.starts_with(old)) {
                self.repo.run(&["update-ref", "--no-deref", "-d", known])?;
            }
        }
        self.repo.run(&["update-ref", "--no-deref", &reference, tip.as_str()]).map(drop)
    }

    fn online(&self, scratch: &Path) -> Command {
        let mut command = self.remote.git(scratch);
        command.env("GIT_OBJECT_DIRECTORY", self.repo.git_dir.join("objects"));
        command
    }
}

impl Remote {
    /// Asks for leave to push, and sends nothing.
    pub fn try_pushing(&self) -> Result<()> {
        check_version()?;
        let (scratch, nothing) = (scratch()?, format!(":refs/heads/{OWN_BRANCHES}none"));
        succeed(self.git(scratch.path()).args(["push", "--dry-run", "--", &self.url, &nothing]))?;
        Ok(())
    }

    /// The credentials are in its environment, and so in no file and no list of processes.
    fn git(&self, scratch: &Path) -> Command {
        let header = format!("Authorization: {}", self.authorization);
        let mut settings = SETTINGS.to_vec();
        settings.push(("http.extraHeader", &header));
        settings.extend(Some(("http.proxy", self.proxy.trim())).filter(|it| !it.1.is_empty()));
        let mut command = git(scratch);
        for (number, (key, value)) in settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{number}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        command
            .env("GIT_CONFIG_COUNT", settings.len().to_string())
            .envs([("GIT_ALLOW_PROTOCOL", "http:https"), ("GIT_TERMINAL_PROMPT", "0")]);
        command
    }
}

fn lock(clone: &Path) -> Result<fs::File> {
    let lock = fs::File::open(clone)?;
    lock.lock()?;
    Ok(lock)
}

fn scratch() -> Result<TempDir> {
    let scratch = tempfile::tempdir()?;
    succeed(git(scratch.path()).args(["init", "-q", "--bare", "--template="]))?;
    Ok(scratch)
}

fn git(git_dir: &Path) -> Command {
    let mut command = Command::new("git");
    for (name, _) in env::vars_os() {
        if name.as_bytes().starts_with(b"GIT_") && KEPT_VARIABLES.iter().all(|k| name != *k) {
            command.env_remove(name);
        }
    }
    // With no home there is no `.gitconfig` and no `.netrc`.
    let nowhere = Path::new("/dev/null");
    command
        .envs([("GIT_DIR", git_dir), ("HOME", nowhere), ("XDG_CONFIG_HOME", nowhere)])
        .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("LC_ALL", "C")])
        .envs([("GIT_DEFAULT_REF_FORMAT", "files"), ("GIT_DEFAULT_HASH", "sha1")])
        .env_remove("SSH_ASKPASS")
        .current_dir(git_dir)
        .stdin(Stdio::null());
    command
}

fn succeed(command: &mut Command) -> Result<String> {
    let output = command.output().context("cannot start git")?;
    ensure!(output.status.success(), "git: {}", said(&output));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn said(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let lines = text.lines().filter(|line| !line.starts_with("hint:")).take(20);
    lines.map(|line| line.trim().trim_start_matches("fatal: ")).collect::<Vec<_>>().join(" ")
}
