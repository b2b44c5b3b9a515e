//! Confinement in plain words: what is enforced, and what a command that failed was refused.

use std::fmt;
use std::path::Path;

use super::rules::real;
use super::{Access, Means, Network, Policy};

pub const NO_MEANS: &str = "nothing on this system can confine commands";
pub const NO_MEANS_REMEDY: &str = if cfg!(target_os = "macos") {
    "`superterm doctor` says why Seatbelt does not work."
} else {
    "Allow unprivileged user namespaces, or use Linux 5.19 or later with Landlock on."
};

const DENIED: [&str; 5] =
    ["permission denied", "operation not permitted", "eacces", "eperm", "accessdenied"];
const READ_ONLY: [&str; 2] = ["read-only file system", "erofs"];
const ABSENT: [&str; 3] = ["no such file", "enoent", "not found"];
const NO_NETWORK: [&str; 13] = [
    "allowed_hosts",
    "connect eacces",
    "connect: permission denied",
    "network is unreachable",
    "enetunreach",
    "could not resolve host",
    "couldn't resolve host",
    "temporary failure in name resolution",
    "eai_again",
    "unknownhostexception",
    "connect tunnel failed",
    "tunnel error",
    "403 forbidden",
];
const NO_SOCKET: [&str; 2] = ["address family not supported", "eafnosupport"];
const NO_TERMINAL: [&str; 4] = ["out of pty devices", "/dev/ptmx", "openpty", "forkpty"];
const UNSET: [&str; 8] =
    ["keyerror", "not set", "unset", "missing", "required", "undefined", "unbound", "notpresent"];
/// Of a command's output, only the end is looked at.
const LINES: usize = 400;
/// How far above its cause a chain of errors may name the path.
const CHAIN: usize = 4;

/// Why a command says nothing about the work, and what the user can do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hindrance {
    /// A clause, to follow a colon.
    pub cause: String,
    /// A sentence without its full stop.
    pub remedy: String,
}

impl Hindrance {
    pub fn new(cause: impl Into<String>, remedy: &str) -> Self {
        Self { cause: cause.into(), remedy: remedy.trim_end_matches('.').into() }
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (initial, rest) = self.cause.split_at(self.cause.ceil_char_boundary(1));
        write!(formatter, "{}{rest}. {}.", initial.to_uppercase(), self.remedy)
    }
}

impl Means {
    /// What commands lack under these means, or can still do.
    pub fn gaps(self) -> Vec<&'static str> {
        let mut gaps = Vec::new();
        if let Some(version) = self.landlock.filter(|_| !self.namespaces) {
            gaps.push(match (self.loopback, self.closes_ports()) {
                (false, _) => "the network cannot be closed",
                (true, false) => {
                    "a closed network has no IPv6 or UDP and leaves local servers open"
                }
                (true, true) => {
                    "a closed network has no IPv6 or UDP and leaves newer local servers open"
                }
            });
            gaps.push("caches are read-only or start empty");
            gaps.push("commands get no pseudo-terminal");
            if version < 9 {
                gaps.push("commands get no Unix socket");
            }
        }
        if !self.seatbelt && self.landlock < Some(6) {
            gaps.push("commands can signal your processes");
        }
        gaps
    }
}

impl Policy {
    /// What is enforced, in a line. The policy must have means.
    pub fn describe(&self) -> String {
        let writes = if self.writes { "writes only in its directory" } else { "changes no file" };
        let reads = match self.closes_home {
            true => "reads only its project and toolchains in your home",
            false => "reads no credentials",
        };
        let network = match self.network {
            Network::Open => "has the network",
            _ if !self.limits_network() => "has the network, which this system cannot close",
            Network::Registries => "reaches only package registries and listed hosts",
            Network::Closed if self.hosts.is_empty() => "has no network",
            Network::Closed => "reaches only listed hosts",
        };
        let mut words = format!("Confined: it {writes}, {reads}, and {network}.");
        if self.means.loopback && self.limits_network() {
            words += match self.means.closes_ports() {
                true => " It can reach local servers that start after it.",
                false => " It can reach local servers.",
            };
        }
        if let Some(path) = self.movable_secret() {
            words += &format!(" It can rename {}, and then read it.", path.display());
        }
        words
    }

    /// A closed path in a writable folder. Landlock could keep it in place only by forbidding new
    /// files in every folder above it.
    fn movable_secret(&self) -> Option<&Path> {
        let is_writable = |folder: &Path| self.rules.access(folder) == Access::Write;
        let mut closed = self.rules.iter().filter(|(_, access)| *access == Access::Closed);
        let (path, _) = closed.find(|(path, _)| path.parent().is_some_and(is_writable))?;
        (!self.means.namespaces && !self.means.seatbelt).then_some(path)
    }

    /// Why a command in a worktree, which printed `output`, may not have tested the work. This blocks.
    pub fn doubt(&self, output: &str) -> Option<Hindrance> {
        let mut checkouts = self.stand_in.as_ref()?.checkouts.iter();
        let instead = |checkout: &Path, reason: &str| {
            format!("it may test {} instead of the work, because {reason}", checkout.display())
        };
        if !self.means.confines() {
            return Some(Hindrance::new(instead(checkouts.next()?, NO_MEANS), NO_MEANS_REMEDY));
        }
        if let Some(checkout) = checkouts.find(|it| self.rules.access(it) != Access::Closed) {
            let cause = instead(checkout, "that holds the worktree");
            return Some(Hindrance::new(cause, "Set XDG_STATE_HOME to a folder outside it"));
        }
        // It may have gone on without what it was refused, as by skipping tests.
        let denials = output.lines().filter(|line| says(line, &DENIED));
        denials.flat_map(paths_in).find_map(|path| self.closed_checkout(path))
    }

    /// For a path in a checkout that is closed because the work cannot be shown in its place.
    fn closed_checkout(&self, path: &Path) -> Option<Hindrance> {
        let cause = format!(
            "{} is in your own checkout, and this system cannot show the work in its place",
            path.display()
        );
        let remedy = "Keep the dependencies inside the project, as in `.venv`, or allow \
                      unprivileged user namespaces";
        let is_refused = !self.means.namespaces && self.is_in_checkout(path) && path.exists();
        is_refused.then(|| Hindrance::new(cause, remedy))
    }

    fn is_in_checkout(&self, path: &Path) -> bool {
        let mut checkouts = self.stand_in.iter().flat_map(|stand_in| &stand_in.checkouts);
        let path = real(path);
        checkouts.any(|it| path.starts_with(it)) && self.rules.access(&path) == Access::Closed
    }

    /// What a command with this output was refused, if anything, and the way to allow it. This
    /// blocks.
    pub fn refusal(&self, output: &str) -> Option<Hindrance> {
        if !self.means.confines() {
            return None;
        }
        let lines: Vec<&str> = output.lines().collect();
        let lines = &lines[lines.len().saturating_sub(LINES)..];
        (0..lines.len()).rev().find_map(|at| self.refusal_in(lines[at], &lines[..at]))
    }

    fn refusal_in(&self, line: &str, before: &[&str]) -> Option<Hindrance> {
        let says = |phrases: &[&str]| says(line, phrases);
        let only_landlock = self.means.landlock.filter(|_| !self.means.namespaces);
        let lacking = |what: &str| {
            let cause = format!("confined commands get no {what} on this system");
            Hindrance::new(
                cause,
                "Allow unprivileged user namespaces, or use the permission `full`",
            )
        };
        if says(&NO_SOCKET) {
            let no_unix = only_landlock.is_some_and(|version| version < 9);
            match (no_unix, self.means.loopback && self.limits_network()) {
                (true, true) => return Some(lacking("Unix socket and no IPv6")),
                (true, false) => return Some(lacking("Unix socket")),
                (false, true) => return Some(lacking("IPv6")),
                (false, false) => {}
            }
        }
        if only_landlock.is_some() && says(&NO_TERMINAL) {
            return Some(lacking("pseudo-terminal"));
        }
        if self.limits_network() && says(&NO_NETWORK) {
            let remedy = "`allowed_hosts` in config.toml opens a host";
            return Some(Hindrance::new("confinement closes the network here", remedy));
        }
        let is_named = |name: &&String| {
            line.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == *name)
        };
        if let Some(name) = self.withheld.iter().find(is_named).filter(|_| says(&UNSET)) {
            let cause = format!("confinement withholds {name}, as it holds a key");
            return Some(Hindrance::new(cause, "`allowed_variables` in config.toml passes it on"));
        }

        // Namespaces refuse a write as read-only, so a denial there is the file's own.
        let is_write_refused = says(&READ_ONLY) || (says(&DENIED) && !self.means.namespaces);
        if !is_write_refused && !says(&DENIED) && !says(&ABSENT) {
            return None;
        }
        let is_bare_cause = line.contains("(os error") && !line.contains('/');
        let chain = before.iter().rev().take(if is_bare_cause { CHAIN } else { 0 });
        // A shell names itself first, and the file last.
        let path = [&line].into_iter().chain(chain).find_map(|line| paths_in(line).last())?;
        self.refused_path(path, is_write_refused)
    }

    fn refused_path(&self, path: &Path, is_write_refused: bool) -> Option<Hindrance> {
        let shown = path.display();
        match self.access(path) {
            _ if self.is_in_checkout(path) => self.closed_checkout(path),
            Access::Closed if path.exists() => Some(Hindrance::new(
                format!("confinement closes {shown}"),
                "`readable_paths` in config.toml opens it",
            )),
            Access::Closed | Access::Read if is_write_refused && self.writes => {
                // The home directory itself cannot be listed, nor can a name that changes each time.
                let is_in_home = self.users_folders.iter().any(|home| path.parent() == Some(home));
                let remedy = match is_in_home && !path.exists() {
                    true => {
                        "Put `HOME=$TMPDIR` before the command, or make it and list it in `writable_paths`"
                    }
                    false => "`writable_paths` in config.toml allows it",
                };
                Some(Hindrance::new(format!("confinement refuses to write {shown}"), remedy))
            }
            _ => None,
        }
    }
}

fn says(line: &str, phrases: &[&str]) -> bool {
    let lower = line.to_lowercase();
    phrases.iter().any(|phrase| lower.contains(phrase))
}

/// The absolute paths that a line of a message names, less the shell that prints it.
pub fn paths_in(line: &str) -> impl Iterator<Item = &Path> {
    let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’()[]<>,;".contains(c));
    let is_shell = |word: &str| ["/sh", "/bash", "/zsh"].iter().any(|name| word.ends_with(name));
    (words.map(|word| word.trim_start_matches("file://").trim_end_matches([':', '.'])))
        .filter(move |word| word.starts_with('/') && word.len() > 1 && !is_shell(word))
        .map(Path::new)
}
