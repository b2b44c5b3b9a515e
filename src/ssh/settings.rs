//! A host's settings, as `ssh -G` resolves them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::destination::is_plain;
use super::{Cause, Destination, Failure, Options};

/// Settings that only the system's `ssh` can honour, each with the value that asks for nothing.
const BEYOND_LIBSSH2: [(&str, &str); 20] = [
    ("addressfamily", "any"),
    ("bindaddress", ""),
    ("bindinterface", ""),
    ("certificatefile", ""),
    ("checkhostip", "no"),
    ("controlpath", "none"),
    ("dynamicforward", ""),
    ("forwardagent", "no"),
    ("forwardx11", "no"),
    ("gssapidelegatecredentials", "no"),
    ("knownhostscommand", "none"),
    ("localforward", ""),
    ("permitlocalcommand", "no"),
    ("pkcs11provider", "none"),
    ("proxyusefdpass", "no"),
    ("pubkeyauthentication", "true"),
    ("remoteforward", ""),
    ("revokedhostkeys", "none"),
    ("setenv", ""),
    ("tunnel", "false"),
];

/// Distributions send these by default. A pane sets its own.
const LOCALE: [&str; 4] = ["LANG", "LC_*", "COLORTERM", "NO_COLOR"];

/// To reach a host, if `ConnectTimeout` is not set.
const CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct Settings(String);

impl Settings {
    pub async fn resolve(options: &Options, host: &Destination) -> Result<Self, Failure> {
        match Self::ask_ssh(options, host, "-G").await {
            // Under `ForkAfterAuthentication`, it wants to be told that there is no command.
            Err(_) => Self::ask_ssh(options, host, "-GN").await,
            settings => settings,
        }
    }

    async fn ask_ssh(options: &Options, host: &Destination, flags: &str) -> Result<Self, Failure> {
        let mut ssh = options.ssh();
        ssh.arg(flags).args(host.arguments());
        let output = crate::daemon::output_off_loop(ssh)
            .await
            .map_err(|error| Failure::new(Cause::Setup, format!("cannot run ssh: {error}")))?;
        if !output.status.success() {
            return Err(Failure::new(Cause::Setup, String::from_utf8_lossy(&output.stderr)));
        }
        Ok(Self(String::from_utf8_lossy(&output.stdout).into()))
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
    }

    /// Empty if it is not set.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn remote_command(&self) -> Option<String> {
        self.all("remotecommand").next().map(Into::into)
    }

    pub fn connect_time(&self) -> Duration {
        let seconds = self.get("connecttimeout").parse::<u32>().ok().filter(|it| *it > 0);
        seconds.map_or(CONNECT_TIME, |seconds| Duration::from_secs(seconds.into()))
    }

    /// The socket of the user's own ControlMaster.
    pub fn control_path(&self, home: &Path) -> Option<PathBuf> {
        path(self.get("controlpath"), home)
    }

    pub fn has_proxy(&self) -> bool {
        !self.get("proxyjump").is_empty() || !self.get("proxycommand").is_empty()
    }

    /// The program and arguments that `ssh` would run as its proxy, if they can be told.
    pub fn proxy(&self, options: &Options) -> Option<Vec<String>> {
        if !self.has_proxy() || !is_plain(self.get("hostname")) || !is_plain(self.get("user")) {
            return None;
        }
        let jumps = self.get("proxyjump");
        if jumps.is_empty() {
            let shell = options.env.get(OsStr::new("SHELL")).and_then(|shell| shell.to_str());
            let shell = shell.filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh");
            return Some(vec![
                shell.into(),
                "-c".into(),
                format!("exec {}", self.proxy_command()?),
            ]);
        }
        let mut words = vec!["ssh".to_owned()];
        if let Some(file) = &options.config_file {
            words.extend(["-F".into(), file.to_str()?.into()]);
        }
        let (earlier, last) = jumps.rsplit_once(',').unwrap_or(("", jumps));
        if !earlier.is_empty() {
            words.extend(["-J".into(), earlier.into()]);
        }
        let last: Destination = last.parse().ok().filter(|_| !last.contains('%'))?;
        words.extend(["-W".into(), format!("[{}]:{}", self.get("hostname"), self.get("port"))]);
        words.extend(last.arguments());
        Some(words)
    }

    pub fn suit_libssh2(&self) -> bool {
        let order = self.get("preferredauthentications");
        BEYOND_LIBSSH2.iter().all(|(name, idle)| self.all(name).all(|value| value == *idle))
            && self.all("sendenv").all(|name| LOCALE.contains(&name))
            && (order.is_empty() || order.starts_with("publickey"))
            && is_plain(self.get("hostname"))
            && is_plain(self.get("user"))
    }

    /// What the host is called in known_hosts.
    pub fn known_name(&self) -> String {
        match (self.get("hostkeyalias"), self.get("hostname"), self.get("port")) {
            ("", name, "22") => name.into(),
            ("", name, port) => format!("[{name}]:{port}"),
            (alias, ..) => alias.into(),
        }
    }

    /// None if one cannot be told for certain, as when it has a space in its name.
    pub fn known_files(&self, home: &Path) -> Option<Vec<PathBuf>> {
        let lists = [self.get("userknownhostsfile"), self.get("globalknownhostsfile")];
        let names = lists.into_iter().flat_map(str::split_whitespace);
        names.filter(|name| *name != "none").map(|name| path(name, home)).collect()
    }

    /// With its tokens filled in; None for a token that is not known here.
    fn proxy_command(&self) -> Option<String> {
        let mut command = String::new();
        let mut chars = self.get("proxycommand").chars();
        while let Some(c) = chars.next() {
            if c != '%' {
                command.push(c);
                continue;
            }
            command.push_str(match chars.next()? {
                '%' => "%",
                'h' => self.get("hostname"),
                'p' => self.get("port"),
                'r' => self.get("user"),
                'n' => self.all("host").next()?,
                _ => return None,
            });
        }
        Some(command)
    }
}

/// None for a name that only `ssh` can expand.
pub fn path(name: &str, home: &Path) -> Option<PathBuf> {
    let path = name.strip_prefix("~/").map_or_else(|| name.into(), |rest| home.join(rest));
    (path.is_absolute() && !name.contains(['%', '$'])).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(lines: &str) -> Settings {
        Settings(format!("host b\nhostname b.lan\nuser me\nport 2222\nsendenv LANG\n{lines}"))
    }

    #[test]
    fn what_libssh2_would_ignore_is_left_to_ssh() {
        assert!(with("forwardagent no\ncontrolmaster auto").suit_libssh2());
        for line in ["forwardagent yes", "controlpath /c", "sendenv TOKEN", "localforward 1 2"] {
            assert!(!with(line).suit_libssh2(), "{line}");
        }
        assert_eq!(with("userknownhostsfile /my hosts").known_files(Path::new("/h")), None);
    }

    #[test]
    fn names_and_tokens_are_those_of_ssh() {
        assert_eq!(with("").known_name(), "[b.lan]:2222");
        assert_eq!(with("hostkeyalias k").known_name(), "k");
        let command = with("proxycommand nc %r@%h %p %n 1%%").proxy_command();
        assert_eq!(command.unwrap(), "nc me@b.lan 2222 b 1%");
        assert_eq!(with("connecttimeout 45").connect_time().as_secs(), 45);
        assert_eq!(with("connecttimeout none").connect_time(), CONNECT_TIME);
        assert_eq!(with("proxycommand nc %k").proxy_command(), None);
    }
}
