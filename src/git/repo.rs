//! Starting git without running anything that an agent could have planted.
//!
//! A run can write its worktree's `.git` file, and in a main checkout all of `.git`. So both
//! directories are always named, only plumbing is used, and no program that the repository's own
//! configuration names is started.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fmt, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

/// The first with `GIT_CONFIG_COUNT`, which an older git would ignore.
const OLDEST: [u32; 2] = [2, 31];
const MAX_OUTPUT: u64 = 256 << 20;
const SETTINGS: [(&str, &str); 9] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", ""),
    ("core.ignoreStat", "false"),
    ("core.quotePath", "false"),
    ("core.safecrlf", "false"),
    ("core.splitIndex", "false"),
    ("core.untrackedCache", "false"),
    ("index.sparse", "false"),
    ("submodule.recurse", "false"),
];
/// What `git lfs install --local` writes.
const LFS_FILTERS: [&str; 3] =
    ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];
/// The only variables of git's that are passed on: they say where the user's own settings are.
const KEPT_VARIABLES: [&str; 4] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"];

/// The id of a commit, a tree or a blob. It is safe as an argument of git's, whoever has sent it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Oid(String);

impl Oid {
    /// None unless `text` is a whole id.
    pub fn parse(text: &str) -> Option<Self> {
        let is_id = [40, 64].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
        is_id.then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for Oid {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal = || format!("{:?} is no id", text.chars().take(64).collect::<String>());
        Self::parse(text).with_context(refusal)
    }
}

impl TryFrom<String> for Oid {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// One checkout. Open it anew for each piece of work, because opening vets its configuration.
#[derive(Debug, Clone)]
pub struct Repo {
    pub git_dir: PathBuf,
    pub work_tree: PathBuf,
    /// As its settings say, which a bare repository's linked checkouts share.
    pub(super) is_bare: bool,
    index: Option<PathBuf>,
    objects: Option<PathBuf>,
    settings: BTreeMap<OsString, OsString>,
    variables: Vec<(String, String)>,
    refused_filters: Vec<String>,
}

impl Repo {
    /// None outside git.
    pub fn discover(directory: &Path) -> Result<Option<Self>> {
        let Some(root) = super::root(directory) else { return Ok(None) };
        let git_dir = super::git_dir(root).and_then(|git_dir| git_dir.canonicalize().ok());
        let broken = || format!("{}/.git names no repository", root.display());
        Self::open(&git_dir.with_context(broken)?, root).map(Some)
    }

    pub fn open(git_dir: &Path, work_tree: &Path) -> Result<Self> {
        ensure!(work_tree.is_dir(), "there is no directory {}", work_tree.display());
        let mut repo = Self {
            git_dir: git_dir.into(),
            work_tree: work_tree.into(),
            is_bare: false,
            index: None,
            objects: None,
            settings: SETTINGS.iter().map(|(key, value)| (key.into(), value.into())).collect(),
            variables: Vec::new(),
            refused_filters: Vec::new(),
        };
        ensure_recent(&repo.text(&["version"])?)?;
        repo.vet_configuration()?;
        Ok(repo)
    }

    fn vet_configuration(&mut self) -> Result<()> {
        let listing = self.run(&["config", "--list", "--show-scope", "-z"])?;
        let mut users_own = BTreeMap::new();
        let mut identity = BTreeMap::from([
            (&b"user.name"[..], "superterm"),
            (b"user.email", "superterm@localhost"),
        ]);
        let mut fields = fields(&listing);
        while let Some((scope, entry)) = fields.next().zip(fields.next()) {
            let mut halves = entry.splitn(2, |byte| *byte == b'\n');
            let (key, value) = (halves.next().unwrap_or(entry), halves.next().unwrap_or_default());
            identity.remove(key);
            if !matches!(scope, b"local" | b"worktree") {
                users_own.insert(key, value);
                continue;
            }
            if key == b"core.bare" {
                self.is_bare = value == b"true";
            }
            let text = String::from_utf8_lossy(key);
            let Some((section, rest)) = text.split_once('.') else { continue };
            let (name, variable) = rest.rsplit_once('.').unwrap_or(("", rest));
            let harmless = match (section, variable) {
                ("filter", "clean" | "smudge" | "process") => "",
                ("merge", "driver") => "false",
                ("hook", "command") => "true",
                // Git LFS starts these by itself.
                ("lfs", "clean" | "smudge" | "path") | ("core", "askpass") => "false",
                ("core", "sshcommand") => "ssh",
                ("credential", "helper") => "",
                _ => continue,
            };
            let is_lfs =
                section == "filter" && LFS_FILTERS.iter().any(|known| known.as_bytes() == value);
            let trusted = users_own.get(key).copied().or(is_lfs.then_some(value));
            let value = OsStr::from_bytes(trusted.unwrap_or(harmless.as_bytes()));
            self.settings.insert(OsStr::from_bytes(key).into(), value.into());
            if section == "filter" && trusted.is_none() {
                // Going on without it could commit in the clear what it encrypts.
                let required = [&key[..key.len() - variable.len()], b"required"].concat();
                self.settings.insert(OsStr::from_bytes(&required).into(), "true".into());
                self.refused_filters.push(name.into());
            }
        }
        for (key, value) in identity {
            self.settings.insert(OsStr::from_bytes(key).into(), value.into());
        }
        Ok(())
    }

    pub(super) fn with_index(&self, index: PathBuf) -> Self {
        // A large index is written much faster without its checksum.
        Self { index: Some(index), ..self.clone() }.with_setting("index.skipHash", "true")
    }

    /// The same checkout, but what is stored goes to `directory` and not into the repository.
    pub fn with_own_objects(&self, directory: &Path) -> Result<Self> {
        let theirs = match &self.objects {
            Some(own) => own.clone(),
            None => self.common_dir()?.join("objects"),
        };
        std::fs::create_dir_all(directory.join("info"))?;
        std::fs::write(directory.join("info/alternates"), theirs.as_os_str().as_bytes())?;
        let repo = Self { objects: Some(directory.into()), ..self.clone() };
        Ok(repo.with_setting("core.compression", "1"))
    }

    /// Lets a checkout [with its own objects](Self::with_own_objects) read those in `directory` too.
    pub fn borrow_objects(&self, directory: &Path) -> Result<()> {
        let own = self.objects.as_ref().context("it has no objects of its own")?;
        let mut list = std::fs::File::options().append(true).open(own.join("info/alternates"))?;
        Ok(list.write_all(&[b"\n", directory.as_os_str().as_bytes()].concat())?)
    }

    /// Makes `directory` a store of these trees and all that they hold.
    pub fn pack(&self, trees: &[&Oid], directory: &Path) -> Result<()> {
        let packs = directory.join("pack");
        crate::store::create_private(&packs)?;
        let options = ["pack-objects", "-q", "--revs", "--window=0"].map(OsStr::new);
        let trees: String = trees.iter().map(|tree| format!("{tree}\n")).collect();
        self.feed(&[&options[..], &[packs.join("pack").as_os_str()]].concat(), trees.as_bytes())?;
        Ok(packs.ancestors().take(2).try_for_each(crate::store::sync_directory)?)
    }

    pub(super) fn with_setting(mut self, key: &str, value: &str) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    pub(super) fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// The same objects, with an empty directory and an empty index, both in `scratch`.
    pub(super) fn apart(&self, scratch: &Path) -> Result<Self> {
        let mut repo = self.with_index(scratch.join("index"));
        repo.work_tree = scratch.join("tree");
        std::fs::create_dir(&repo.work_tree)?;
        Ok(repo.with_setting("core.sparseCheckout", "false"))
    }

    /// How git ended, whether it succeeded or not.
    pub(super) fn attempt(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        let mut command = Command::new("git");
        for (name, _) in env::vars_os() {
            if name.as_bytes().starts_with(b"GIT_") && KEPT_VARIABLES.iter().all(|k| name != *k) {
                command.env_remove(name);
            }
        }
        for (number, (key, value)) in self.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{number}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        let mut child = (command.args(args).current_dir(&self.work_tree))
            .env("GIT_CONFIG_COUNT", self.settings.len().to_string())
            .envs([("GIT_DIR", &self.git_dir), ("GIT_WORK_TREE", &self.work_tree)])
            .envs(self.variables.iter().cloned())
            .envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)))
            .envs(self.objects.iter().map(|objects| ("GIT_OBJECT_DIRECTORY", objects)))
            // Fetching a missing object would start whatever the remote's settings name.
            .envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_REPLACE_OBJECTS", "1"), ("LC_ALL", "C")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start git")?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipe")?;
        thread::scope(|scope| {
            scope.spawn(move || { stdin }.write_all(input));
            let reader = scope.spawn(move || {
                let mut bytes = Vec::new();
                stdout.take(MAX_OUTPUT).read_to_end(&mut bytes).map(|_| bytes)
            });
            let output = child.wait_with_output()?;
            let stdout = reader.join().map_err(|_| anyhow!("cannot read git's output"))??;
            ensure!((stdout.len() as u64) < MAX_OUTPUT, "git printed more than 256 MiB");
            Ok(Output { stdout, ..output })
        })
    }

    pub(super) fn feed(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.attempt(args, input)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let is_named = |name: &&String| said.contains("filter") && said.contains(name.as_str());
        if let Some(name) = self.refused_filters.iter().find(is_named) {
            bail!(
                "the git filter `{name}` is not run, because an agent could have written it into \
                 the repository's settings; if it is yours, copy it to ~/.gitconfig"
            );
        }
        let command = args.first().map(|first| first.as_ref().to_string_lossy());
        bail!("git {}: {}", command.unwrap_or_default(), said.trim().trim_start_matches("fatal: "))
    }

    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        self.feed(args, b"")
    }

    pub fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args)?).trim_end().to_owned())
    }

    /// The names that a command with `-z` prints.
    pub fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.run(args)?).map(path).collect())
    }

    pub(super) fn write_tree(&self) -> Result<Oid> {
        self.text(&["write-tree"]).map(Oid)
    }

    pub(super) fn write_blob(&self, contents: &[u8]) -> Result<Oid> {
        let id = self.feed(&["hash-object", "-w", "--stdin"], contents)?;
        Ok(Oid(String::from_utf8_lossy(&id).trim().to_owned()))
    }

    pub fn empty_tree(&self) -> Result<Oid> {
        self.text(&["mktree"]).map(Oid)
    }

    /// The last commit, or the empty tree before the first.
    pub fn head_or_nothing(&self) -> Result<Oid> {
        self.resolve("HEAD")?.map_or_else(|| self.empty_tree(), Ok)
    }

    /// None if there is no such thing, as with `HEAD` before the first commit.
    pub fn resolve(&self, name: &str) -> Result<Option<Oid>> {
        let output =
            self.attempt(&["rev-parse", "-q", "--verify", "--end-of-options", name], b"")?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(matches!(output.status.code(), Some(0 | 1)), "git: {}", said.trim());
        let id = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        Ok(output.status.success().then_some(Oid(id)))
    }

    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        let tree = self.resolve(&format!("{commit}^{{tree}}"))?;
        tree.with_context(|| format!("git no longer has {commit}"))
    }

    /// Moves no branch.
    pub fn commit(&self, tree: &Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", tree.as_str()];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        let id = self.feed(&args, format!("{}\n", message.replace('\0', " ")).as_bytes())?;
        Ok(Oid(String::from_utf8_lossy(&id).trim().to_owned()))
    }

    /// What all the repository's checkouts share.
    pub fn common_dir(&self) -> Result<PathBuf> {
        let printed = self.run(&["rev-parse", "--git-common-dir"])?;
        Ok(self.work_tree.join(path(printed.trim_ascii_end())).canonicalize()?)
    }
}

/// `version` is what `git version` prints.
pub(super) fn ensure_recent(version: &str) -> Result<()> {
    let numbers = version.split([' ', '.']).filter_map(|number| number.parse::<u32>().ok());
    ensure!(numbers.ge(OLDEST), "{version} is too old; 2.31 or later is needed");
    Ok(())
}

pub(super) fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

/// The paths in a list that git has printed with `-z`.
pub fn names(list: &[u8]) -> Vec<PathBuf> {
    fields(list).map(path).collect()
}

pub(super) fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
