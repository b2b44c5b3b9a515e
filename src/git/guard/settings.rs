//! Git's configuration files: reading them with git, and telling harmless settings from the rest.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde::Deserialize;

use super::survey::Scope;
use crate::git::repo::{fields, path};

pub static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/git-guard.toml"))
        .expect("the tests read this file")
});

const NETWORK: [&str; 4] = ["https://", "http://", "ssh://", "git://"];
/// How many settings a report names.
const NAMED: usize = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    harmless: Vec<String>,
    harmless_values: Vec<(String, String)>,
    repositories: Vec<String>,
    alias_commands: Vec<String>,
    pub hooks: Vec<String>,
}

/// The values of each key, in their order.
type Settings = BTreeMap<Vec<u8>, Vec<Vec<u8>>>;

/// The files that settings lead git to.
#[derive(Default)]
pub struct Leads {
    pub hooks: Vec<PathBuf>,
    pub includes: Vec<PathBuf>,
}

/// Remembers what it has read, so that an unchanged file starts no git.
#[derive(Default)]
pub struct Parser(RefCell<BTreeMap<Vec<u8>, Settings>>);

impl Parser {
    /// None if git cannot read it.
    fn parse(&self, bytes: &[u8]) -> Option<Settings> {
        let parse = || {
            let file = tempfile::NamedTempFile::new().ok()?;
            fs::write(&file, bytes).ok()?;
            let mut settings = Settings::new();
            for entry in fields(&configure(file.path(), &[b"--list", b"-z"])?) {
                let (key, value) = split(entry);
                settings.entry(key.into()).or_default().push(value.into());
            }
            Some(settings)
        };
        let mut parsed = self.0.borrow_mut();
        if !parsed.contains_key(bytes) {
            // A failure is not remembered, as a full disk can cause it.
            parsed.insert(bytes.into(), parse()?);
        }
        parsed.get(bytes).cloned()
    }

    /// Included files are relative to the file itself, and hooks to the top of a checkout.
    pub fn leads(&self, bytes: &[u8]) -> Leads {
        let lower = String::from_utf8_lossy(bytes).to_lowercase();
        let may_lead = lower.contains("hookspath") || lower.contains("include");
        let mut leads = Leads::default();
        for (key, values) in may_lead.then(|| self.parse(bytes)).flatten().unwrap_or_default() {
            let paths = values.iter().map(|value| expanded(value));
            if key == b"core.hookspath" {
                leads.hooks.extend(paths);
            } else if key.starts_with(b"include") && key.ends_with(b".path") {
                leads.includes.extend(paths);
            }
        }
        leads
    }

    /// None if `new` is harmless. Else the settings that are not, and `new` with those as in `old`.
    pub fn vet(
        &self,
        old: &[u8],
        new: &[u8],
        file: &Path,
        scope: &Scope,
    ) -> Option<(String, Vec<u8>)> {
        if old == new {
            return None;
        }
        let Some((before, now)) = self.parse(old).zip(self.parse(new)) else {
            return Some(("settings that cannot be read".into(), old.into()));
        };
        let is_harmful = |key: &Vec<u8>, all: &Settings| {
            let was = before.get(key).map_or(&[][..], Vec::as_slice);
            let is_harmless = |value: &Vec<u8>| {
                let (key, value) = (String::from_utf8_lossy(key), String::from_utf8_lossy(value));
                is_harmless(&key, &value, all, file, scope)
            };
            // The last value wins, so old ones in a new order count as added.
            !all[key].strip_prefix(was).unwrap_or(&all[key]).iter().all(is_harmless)
        };
        let (mut wanted, mut harmful) = (now, BTreeSet::new());
        // Without its remote, a branch's `origin` names a folder, so one can make another harmful.
        loop {
            let found: Vec<_> =
                wanted.keys().filter(|key| is_harmful(key, &wanted)).cloned().collect();
            if found.is_empty() {
                break;
            }
            for key in found {
                wanted.remove(&key);
                wanted.extend(before.get(&key).map(|values| (key.clone(), values.clone())));
                harmful.insert(key);
            }
        }
        if harmful.is_empty() {
            return None;
        }
        let edited = (wanted != before).then(|| edited(new, &harmful, &before)).flatten();
        let edited = edited.filter(|bytes| self.parse(bytes).as_ref() == Some(&wanted));
        let names: Vec<_> =
            harmful.iter().take(NAMED).map(|key| String::from_utf8_lossy(key)).collect();
        let more = if harmful.len() > NAMED { " and more" } else { "" };
        Some((names.join(", ") + more, edited.unwrap_or_else(|| old.into())))
    }
}

/// The folders of hooks and the files of settings that git would use in `directory`, with the
/// user's own settings.
pub fn in_effect(directory: &Path) -> Leads {
    let mut git = Command::new("git");
    git.args(["config", "--list", "--show-origin", "-z"])
        .current_dir(directory)
        .env_remove("GIT_DIR");
    let listing = git.stdin(Stdio::null()).output().map(|it| it.stdout).unwrap_or_default();
    let (mut leads, mut fields) = (Leads::default(), fields(&listing));
    while let Some((origin, entry)) = fields.next().zip(fields.next()) {
        let file = origin.strip_prefix(b"file:").map(path).filter(|file| file.is_absolute());
        leads.includes.extend(file);
        if let (b"core.hookspath", value) = split(entry) {
            leads.hooks.push(expanded(value));
        }
    }
    leads.includes.dedup();
    leads
}

fn is_harmless(key: &str, value: &str, all: &Settings, file: &Path, scope: &Scope) -> bool {
    let fits = |pattern: &String| glob::Pattern::new(pattern).is_ok_and(|it| it.matches(key));
    let git_dir = file.parent().unwrap_or(file);
    if KNOWN.repositories.iter().any(fits) {
        let is_remote = value == "." || all.contains_key(format!("remote.{value}.url").as_bytes());
        return !key.ends_with("url") && is_remote || is_out_of_reach(value, git_dir, scope);
    }
    if key.starts_with("alias.") {
        let command = value.split(' ').next().unwrap_or_default();
        let is_plain = !value.contains(['\'', '"', '\\']) && !value.contains("--ou");
        return is_plain && KNOWN.alias_commands.iter().any(|known| known == command);
    }
    if key == "core.worktree" {
        // A submodule's git directory names its checkout, which names that directory in turn.
        let named = || crate::git::git_dir(&git_dir.join(value))?.canonicalize().ok();
        return named().is_some_and(|named| named == git_dir);
    }
    KNOWN.harmless.iter().any(fits)
        || KNOWN.harmless_values.iter().any(|(pattern, known)| known == value && fits(pattern))
}

/// Whether a repository's address is on the network, or a path where the run can leave no hook.
fn is_out_of_reach(address: &str, git_dir: &Path, scope: &Scope) -> bool {
    if NETWORK.iter().any(|scheme| address.starts_with(scheme)) {
        return true;
    }
    let local = address.strip_prefix("file://").unwrap_or(address);
    if let Some((host, rest)) = local.split_once(':').filter(|(host, _)| !host.contains('/')) {
        // `NAME::` and an unknown `NAME://` start `git-remote-NAME`.
        return !host.starts_with('-') && !rest.starts_with(':') && !rest.starts_with("//");
    }
    let named = git_dir.parent().unwrap_or(git_dir).join(local);
    let real = named.ancestors().find_map(|existing| existing.canonicalize().ok());
    // Package managers clone from a mirror beside the clone, and the guard keeps both clean.
    let is_safe =
        |real: PathBuf| !scope.holds(&real) || scope.is_nested(git_dir) && scope.is_nested(&real);
    !local.starts_with('~') && !local.contains('%') && real.is_some_and(is_safe)
}

/// `new`, with the values that `keys` had `before`.
fn edited(new: &[u8], keys: &BTreeSet<Vec<u8>>, before: &Settings) -> Option<Vec<u8>> {
    let scratch = tempfile::tempdir().ok()?;
    let file = scratch.path().join("config");
    fs::write(&file, new).ok()?;
    for key in keys {
        configure(&file, &[b"--unset-all", b"--", key])?;
        for value in before.get(key).into_iter().flatten() {
            configure(&file, &[b"--add", b"--", key, value])?;
        }
    }
    fs::read(file).ok()
}

/// `git config` on one file, outside any repository.
fn configure(file: &Path, arguments: &[&[u8]]) -> Option<Vec<u8>> {
    let output = (Command::new("git").current_dir("/").env_clear())
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .args(["config", "--no-includes", "--file"])
        .arg(file)
        .args(arguments.iter().map(|argument| OsStr::from_bytes(argument)))
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}

/// A key without a value is true.
fn split(entry: &[u8]) -> (&[u8], &[u8]) {
    match entry.iter().position(|byte| *byte == b'\n') {
        Some(at) => (&entry[..at], &entry[at + 1..]),
        None => (entry, b"true"),
    }
}

fn expanded(value: &[u8]) -> PathBuf {
    let home = value.strip_prefix(b"~/").zip(std::env::home_dir());
    home.map_or_else(|| path(value), |(rest, home)| home.join(path(rest)))
}
