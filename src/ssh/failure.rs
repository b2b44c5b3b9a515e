//! Why a host cannot be used, and what to do about it.

use std::{fmt, io};

use crate::protocol::Argument;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Unreachable,
    UnknownKey,
    ChangedKey,
    RevokedKey,
    Authentication,
    NoTmux,
    OldTmux,
    NoDirectory,
    /// The pane's program is no longer there.
    Gone,
    /// It is another pane's now.
    Adopted,
    /// A script cannot do what it was asked.
    Refused,
    /// The user's settings, or this machine or the host.
    Setup,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub cause: Cause,
    pub detail: String,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unreachable => "unreachable",
            Self::UnknownKey => "unknown host key",
            Self::ChangedKey => "changed host key",
            Self::RevokedKey => "revoked host key",
            Self::Authentication => "authentication failed",
            Self::NoTmux => "no tmux",
            Self::OldTmux => "tmux too old",
            Self::NoDirectory => "no such directory",
            Self::Gone | Self::Adopted => "gone",
            Self::Refused => "refused",
            Self::Setup => "cannot connect",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Unreachable => "Check the name, the port and your network or VPN.",
            Self::UnknownKey => {
                "Compare the fingerprint, and accept it in the launcher or with ssh."
            }
            Self::ChangedKey => {
                "Someone may be intercepting. If the change is expected, remove the old key with ssh-keygen -R."
            }
            Self::RevokedKey => "Ask the host's administrator for its new key.",
            Self::Authentication => {
                "Check the user name, load your key with ssh-add, or log in from the launcher."
            }
            Self::NoTmux | Self::OldTmux => "Install tmux 3.2 or later on the host.",
            Self::NoDirectory => "Give one that exists on the host, starting from / or ~.",
            Self::Gone | Self::Adopted | Self::Refused | Self::Setup => "",
        }
    }
}

impl Failure {
    /// What the user has to change, of a command that names a host and a directory there.
    pub fn argument(&self) -> Argument {
        if self.cause == Cause::NoDirectory { Argument::Directory } else { Argument::Host }
    }

    /// A host wrote `detail`, so it is made one short line.
    pub fn new(cause: Cause, detail: impl fmt::Display) -> Self {
        let detail = detail.to_string().replace(char::is_control, " ");
        Self { cause, detail: detail.trim().trim_end_matches('.').chars().take(300).collect() }
    }

    /// From what `ssh` wrote before it gave up. A banner may come first, so the end counts most.
    pub(super) fn of_ssh(complaints: &str) -> Self {
        let mut lines = complaints.lines().map(str::trim).filter(|line| !line.is_empty());
        let find = |text: &str| lines.clone().rfind(|line| line.contains(text));
        let signs = [
            ("was revoked", Cause::RevokedKey),
            ("revoked by file", Cause::RevokedKey),
            ("has changed and you have requested", Cause::ChangedKey),
            ("host key is known for", Cause::UnknownKey),
            ("Host key verification failed", Cause::UnknownKey),
            ("Permission denied (", Cause::Authentication),
            ("Too many authentication failures", Cause::Authentication),
            ("Unable to negotiate", Cause::Setup),
            ("ssh: ", Cause::Unreachable),
            ("open failed", Cause::Unreachable),
            ("kex_exchange_identification", Cause::Unreachable),
            ("Connection ", Cause::Unreachable),
            ("not responding", Cause::Unreachable),
            ("Broken pipe", Cause::Unreachable),
        ];
        match signs.iter().find_map(|(sign, cause)| Some(Self::new(*cause, find(sign)?))) {
            Some(failure) => failure,
            None => match lines.next_back() {
                Some(last) => Self::new(Cause::Setup, last),
                None => Self::new(Cause::Unreachable, "the connection closed"),
            },
        }
    }

    pub(super) fn lost(error: io::Error) -> Self {
        Self::new(Cause::Unreachable, error)
    }

    pub(super) fn closed_port(port: u16) -> Self {
        let detail = format!("nothing listens on port {port} there, or sshd allows no forwarding");
        Self::new(Cause::Setup, detail)
    }

    pub(super) fn silence() -> Self {
        Self::new(Cause::Unreachable, "the host does not answer")
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(Cause::Setup, error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}: {}. {}", self.cause.name(), self.detail, self.cause.remedy());
        f.write_str(text.trim_end())
    }
}

impl std::error::Error for Failure {}
