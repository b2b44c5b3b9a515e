//! What the CLIs need in order to run unconfined while their commands are confined.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Site;
use crate::agent::confine::{Access, Policy};

/// What commands may read in a CLI's own directory: skills, and the programs that it has fetched.
const OPEN_IN_HOME: [&str; 3] = ["skills", "bin", "packages"];

/// What to put before each command of a run.
#[derive(Default)]
pub struct Prefix {
    /// Empty under `full`, and on a host.
    pub words: Vec<OsString>,
    /// If not, the words only withhold keys.
    pub confines: bool,
}

/// Also keeps what commands can write out of the CLI's own `PATH` and `TMPDIR`, from which it would
/// run code. Call it once the CLI has been found and its environment is complete.
pub fn prefix(site: &mut Site) -> Result<Prefix> {
    open_cli_files(site)?;
    let Some(policy) = site.policy() else { return Ok(Prefix::default()) };
    let path = site.env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
    let path: Vec<PathBuf> = env::split_paths(&path).collect();

    let confiner = site.confiner();
    let confines = confiner.is_some();
    let mut words = confiner.unwrap_or_default();
    words.push("/usr/bin/env".into());
    if confines {
        let is_safe = |it: &&PathBuf| it.is_absolute() && policy.access(it) != Access::Write;
        let safe = env::join_paths(path.iter().filter(is_safe))?;
        // An empty one would stand for the directory.
        site.set("PATH", if safe.is_empty() { "/usr/bin:/bin".into() } else { safe });
    } else {
        words.extend(withheld(site, policy).into_iter().flat_map(|name| ["-u".into(), name]));
        words.push(assignment("TMPDIR", &site.scratch));
    }
    use_own_tmpdir(site);
    let fetched = Some(site.real_home()?.join("bin")).filter(|folder| folder.is_dir());
    words.push(assignment("PATH", env::join_paths(path.into_iter().chain(fetched))?));
    Ok(Prefix { words, confines })
}

/// Opens what the CLI and superterm keep in closed places, and need inside the confinement.
pub fn open_cli_files(site: &mut Site) -> Result<()> {
    let spec = site.spec;
    let home = site.real_home()?;
    let servers = spec.mcp_servers.iter().map(|server| PathBuf::from(&server.command));
    let needed = OPEN_IN_HOME.map(|name| home.join(name)).into_iter().chain(servers);
    needed.chain([spec.superterm.clone()]).try_for_each(|path| site.open(&path))
}

/// The names of the CLI's variables that its commands do not get.
pub fn withheld(site: &Site, policy: &Policy) -> Vec<OsString> {
    let keys = site.env.iter().filter(|(name, value)| policy.withholds(name, value));
    keys.map(|(name, _)| name.clone()).filter(|name| !policy.replaces(name)).collect()
}

/// Gives the CLI the user's `TMPDIR` in the place of the scratch directory.
pub fn use_own_tmpdir(site: &mut Site) {
    match site.spec.env.get(OsStr::new("TMPDIR")) {
        Some(folder) => site.set("TMPDIR", folder),
        None => _ = site.env.remove(OsStr::new("TMPDIR")),
    }
}

/// A word for `env`.
pub fn assignment(name: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut word = OsString::from(format!("{name}="));
    word.push(value);
    word
}

/// Refuses to start a CLI that would itself read a closed file, through a link in the project that
/// has the name of one of its instruction files.
pub fn refuse_closed_instructions(site: &Site, names: &[&str]) -> Result<()> {
    let Some(policy) = site.policy() else { return Ok(()) };
    let is_closed = |path: &Path| policy.access(path) == Access::Closed;
    let levels = site.directory.ancestors().take_while(|level| !is_closed(level));
    for file in levels.flat_map(|level| names.iter().map(|name| level.join(name))) {
        let Ok(target) = file.canonicalize() else { continue };
        // People link to the instructions that they keep beside an agent's settings.
        let is_shared = target.extension() == Some("md".as_ref()) && !site.spec.grant.closes_home;
        ensure!(
            is_shared || !(is_closed(&target) || target.starts_with("/proc")),
            "{} leads to {}, which is closed to this run. Remove the link, or list its target in \
             `readable_paths` in config.toml.",
            file.display(),
            target.display()
        );
    }
    Ok(())
}
