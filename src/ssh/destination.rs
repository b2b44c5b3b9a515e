//! What the user calls a host.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_LENGTH: usize = 255;

/// `[user@]host[:port]`. No part can pass for an option, or mean anything to the shell that runs a
/// ProxyCommand.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Destination {
    user: Option<String>,
    host: String,
    port: Option<u16>,
}

pub(super) fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && word.chars().all(|c| c.is_alphanumeric() || "-_.:%+@/=".contains(c))
}

impl Destination {
    /// The end of the options of `ssh`, and the host.
    pub(super) fn arguments(&self) -> Vec<String> {
        let user = self.user.iter().flat_map(|user| ["-l".into(), user.clone()]);
        let port = self.port.iter().flat_map(|port| ["-p".into(), port.to_string()]);
        user.chain(port).chain(["--".into(), self.host.clone()]).collect()
    }
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = || format!("{text:?} is not a host: use an alias, or user@host[:port]");
        let whole = text.trim();
        let whole = whole.strip_prefix("ssh://").unwrap_or(whole);
        let (user, rest) = whole.rsplit_once('@').map_or((None, whole), |(u, h)| (Some(u), h));
        let (host, port) = match rest.strip_prefix('[').map(|rest| rest.split_once(']')) {
            Some(Some((host, ""))) => (host, None),
            Some(Some((host, port))) => (host, Some(port.strip_prefix(':').ok_or_else(refusal)?)),
            Some(None) => return Err(refusal()),
            // More than one colon makes an IPv6 address.
            None => match rest.split_once(':').filter(|(_, port)| !port.contains(':')) {
                Some((host, port)) => (host, Some(port)),
                None => (rest, None),
            },
        };
        let port = port.map(|port| port.parse().ok().filter(|port| *port > 0).ok_or_else(refusal));
        if whole.len() > MAX_LENGTH || !is_plain(host) || !user.is_none_or(is_plain) {
            return Err(refusal());
        }
        Ok(Self { user: user.map(str::to_owned), host: host.into(), port: port.transpose()? })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(user) = &self.user {
            write!(f, "{user}@")?;
        }
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}

impl TryFrom<String> for Destination {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Destination> for String {
    fn from(destination: Destination) -> Self {
        destination.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_reads_back_and_ends_the_options() {
        for (text, arguments) in [
            ("build", "-- build"),
            ("me@corp@build:2222", "-l me@corp -p 2222 -- build"),
            ("::1", "-- ::1"),
            ("me@[::1]:22", "-l me -p 22 -- ::1"),
        ] {
            let destination: Destination = text.parse().unwrap();
            assert_eq!(destination.arguments().join(" "), arguments);
            assert_eq!(destination.to_string(), text);
        }
    }

    #[test]
    fn options_and_shell_text_are_not_hosts() {
        for text in ["", "-V", "me@-V", "-l@h", "a b", "a;b", "$(a)", "a\nb", "h:0", "h:x", "[::1"]
        {
            assert!(text.parse::<Destination>().is_err(), "{text:?}");
        }
    }
}
