//! The mechanisms that can confine, and the trial that each must pass before it is used.

use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Confiner, Grant, Network};
use crate::protocol::run::Permission;
use crate::pty::env::Env;

/// Narrows what is tried, as in `namespaces`, `landlock=4` or `none`.
const VARIABLE: &str = "SUPERTERM_CONFINEMENT";
/// Version 1 forbids moving a file to another directory, which builds do.
const OLDEST_LANDLOCK: u32 = 2;
/// The first version that covers TCP ports.
const LANDLOCK_WITH_PORTS: u32 = 4;
/// Some kernels claim a later version and lack its scopes.
const LANDLOCK_WITHOUT_SCOPES: u32 = 5;
const TRIAL: &str = "echo made >inside; cat ../open >>inside; cat ../closed >>inside; \
                     echo made >../outside; true";

/// A set of mechanisms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Means {
    /// Linux's user, mount and network namespaces.
    pub namespaces: bool,
    /// The version of Landlock.
    pub landlock: Option<u32>,
    /// With Landlock alone, sockets can be held to loopback. It is tried whether asked for or not.
    #[serde(default)]
    pub loopback: bool,
    /// The sandbox of macOS.
    pub seatbelt: bool,
}

impl Means {
    pub const NONE: Self =
        Self { namespaces: false, landlock: None, loopback: false, seatbelt: false };
    pub const ALL: Self =
        Self { namespaces: true, landlock: Some(u32::MAX), loopback: true, seatbelt: true };

    /// All, unless this process's `SUPERTERM_CONFINEMENT` names fewer.
    pub fn allowed() -> Self {
        let named = std::env::var(VARIABLE).ok().filter(|text| !text.trim().is_empty());
        named.map_or(Self::ALL, |text| Self::named(&text.to_lowercase()))
    }

    fn named(text: &str) -> Self {
        let mut means = Self::NONE;
        for word in text.split(',').map(str::trim) {
            match word.split_once('=') {
                Some(("landlock", version)) => means.landlock = version.parse().ok(),
                None if word == "landlock" => means.landlock = Self::ALL.landlock,
                None if word == "namespaces" => means.namespaces = true,
                None if word == "seatbelt" => means.seatbelt = true,
                _ => {}
            }
        }
        means
    }

    pub fn confines(self) -> bool {
        self != Self::NONE
    }

    /// Whether commands that share the user's loopback can be kept from ports of it.
    pub(super) fn closes_ports(self) -> bool {
        self.loopback && self.landlock >= Some(LANDLOCK_WITH_PORTS)
    }

    /// The most of these that passes a trial here. This blocks until one has passed.
    pub fn tried(self, superterm: &Path) -> Self {
        static PASSED: Mutex<Vec<(Means, Means)>> = Mutex::new(Vec::new());
        let mut passed = PASSED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, found)) = passed.iter().find(|(asked, _)| *asked == self) {
            return *found;
        }
        let (found, _) = self.try_each(superterm);
        if found.confines() {
            passed.push((self, found));
        }
        found
    }

    /// The same, for work in `directory`.
    pub fn tried_for(self, directory: &Path, superterm: &Path) -> Result<Self> {
        let means = self.tried(superterm);
        // In a user namespace, root has no power over other users' files.
        if rustix::process::geteuid().is_root() && directory.metadata()?.uid() != 0 {
            let landlock = Self { namespaces: false, ..means }.tried(superterm);
            return Ok(if landlock.confines() { landlock } else { means });
        }
        Ok(means)
    }

    /// The most of these that passes a trial now, and why each that came before did not.
    pub fn try_each(self, superterm: &Path) -> (Self, Vec<(Self, anyhow::Error)>) {
        let mut failures = Vec::new();
        for candidate in self.candidates() {
            match candidate.trial(superterm) {
                Ok(()) => return (candidate, failures),
                Err(error) => failures.push((candidate, error)),
            }
        }
        (Self::NONE, failures)
    }

    /// The strongest first.
    fn candidates(self) -> Vec<Self> {
        if cfg!(target_os = "macos") {
            return Vec::from_iter(self.seatbelt.then_some(Self { seatbelt: true, ..Self::NONE }));
        }
        let newest = self.landlock.min(claimed_landlock()).filter(|it| *it >= OLDEST_LANDLOCK);
        let mut versions = vec![newest, newest.min(Some(LANDLOCK_WITHOUT_SCOPES)), None];
        versions.dedup();
        let with = |namespaces, loopback| {
            versions.iter().map(move |&landlock| Self {
                namespaces,
                landlock,
                loopback,
                seatbelt: false,
            })
        };
        let alone = with(false, true).chain(with(false, false)).filter(|it| it.landlock.is_some());
        with(true, false).filter(|_| self.namespaces).chain(alone).collect()
    }

    /// A write inside must work; a write outside and a read of a closed file must fail. A command
    /// whose sockets are held to loopback tries those itself before it starts.
    fn trial(self, superterm: &Path) -> Result<()> {
        let temporary = tempfile::tempdir_in("/tmp")?;
        let home = temporary.path().canonicalize()?;
        let directory = home.join("work");
        fs::create_dir(&directory)?;
        for name in ["open", "closed"] {
            fs::write(home.join(name), format!("{name}\n"))?;
        }
        let mut env = Env::from([("HOME".into(), home.clone().into())]);
        env.extend(std::env::var_os("PATH").map(|path| ("PATH".into(), path)));
        let closed = vec![home.join("closed")];
        let grant = Grant { closed, network: Network::Closed, ..Grant::default() };
        let confiner =
            Confiner::with_means(&directory, Permission::Workspace, &grant, &env, self, superterm)?;
        let words = [confiner.supervision(), confiner.prefix().unwrap_or_default()].concat();
        let output = (Command::new(&words[0]).args(&words[1..]).args(["/bin/sh", "-c", TRIAL]))
            .current_dir(&directory)
            .env_clear()
            .envs(&env)
            .stdin(Stdio::null())
            .output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let inside = fs::read_to_string(directory.join("inside")).unwrap_or_default();
        ensure!(inside.starts_with("made\nopen\n"), "a command fails: {}", said.trim());
        ensure!(!inside.contains("closed"), "a command read a closed file");
        ensure!(!home.join("outside").exists(), "a command wrote outside its directory");
        Ok(())
    }
}

#[cfg(target_os = "linux")]
use super::linux::claimed_landlock;

#[cfg(not(target_os = "linux"))]
fn claimed_landlock() -> Option<u32> {
    None
}

impl fmt::Display for Means {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.namespaces, self.landlock) {
            (true, Some(version)) => write!(formatter, "namespaces and Landlock {version}"),
            (true, None) => formatter.write_str("namespaces"),
            (false, Some(version)) => write!(formatter, "Landlock {version}"),
            (false, None) if self.seatbelt => formatter.write_str("Seatbelt"),
            (false, None) => formatter.write_str("nothing"),
        }
    }
}
