//! A session of the superterm on a host, as a thread here calls it. Everything here blocks.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use super::Call;
use crate::command::{Command, Internal};
use crate::protocol::{Outcome, PROTOCOL, Response, VERSION, encode};
use crate::session::Session;
use crate::ssh::{Asker, Destination, Exchange, Peer, script};
use crate::term::inert;

const SCRIPT: &str = include_str!("../../../assets/remote/hosted.sh");

/// What a superterm must say of itself to work for this one.
pub fn version() -> String {
    format!("{VERSION} {PROTOCOL}")
}

/// The way to a session on a host.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Address {
    pub host: Destination,
    pub session: String,
}

pub struct HostSession {
    pub peer: Peer,
    exchange: Exchange,
}

impl Address {
    /// That of the session for what belongs to no hand-off.
    pub fn shared(host: Destination) -> Self {
        Self { host, session: "hosted".into() }
    }

    /// Copies this binary there first, if the host has none of its version.
    pub fn open(&self, own: &Session, asker: Asker) -> Result<HostSession> {
        /// So that those who come together send one copy.
        static COPYING: Mutex<()> = Mutex::new(());

        let peer = Peer { client: own.ssh(), host: self.host.clone(), asker };
        let binary = own.binary.path();
        let size = binary.metadata().context("cannot read superterm's own file")?.len().to_string();
        let words = ["serve", &version(), &format!("{VERSION}-{size}"), &size, &self.session];
        let start = || peer.run(&format!("{SCRIPT}{}\n", script::join(words)));
        let mut exchange = start()?;
        if exchange.said("program").is_none() {
            let _turn = COPYING.lock().unwrap_or_else(PoisonError::into_inner);
            exchange = start()?;
            if exchange.said("program").is_none() {
                self.copy(&binary, &mut exchange)?;
                exchange = start()?;
            }
        }
        exchange.expect("program")?;
        let mut host = HostSession { peer, exchange };
        host.call::<()>(&Call::Greet)?;
        Ok(host)
    }

    fn copy(&self, binary: &Path, exchange: &mut Exchange) -> Result<()> {
        let host = &self.host;
        let remedy = format!("install superterm {VERSION} on {host}, where its login finds it");
        let machine = inert::line(exchange.expect("machine")?).to_string();
        ensure!(runs_on(&machine), "this superterm is not built for {machine}; {remedy}");
        exchange.send(&std::fs::read(binary)?)?;
        match exchange.said("trouble") {
            Some(why) => bail!(
                "a copy of this superterm does not run there ({}); {remedy}",
                inert::line(why)
            ),
            None => Ok(()),
        }
    }
}

/// `machine` is what `uname -sm` prints.
fn runs_on(machine: &str) -> bool {
    let machine = machine.to_lowercase().replace("darwin", "macos").replace("arm64", "aarch64");
    machine == format!("{} {}", std::env::consts::OS, std::env::consts::ARCH)
}

impl HostSession {
    /// `show` is given each line of progress.
    pub fn run(&mut self, command: Command, show: &dyn Fn(&str)) -> Result<Outcome> {
        self.exchange.send(&encode(&command)?)?;
        loop {
            let response: Response = serde_json::from_slice(&self.exchange.receive()?)?;
            match response? {
                Outcome::Progress(line) => show(&line),
                outcome => return Ok(outcome),
            }
            self.exchange.hear()?;
        }
    }

    pub fn command(&mut self, command: impl Into<Command>) -> Result<Outcome> {
        self.run(command.into(), &|_| {})
    }

    pub fn call<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T> {
        match self
            .command(Command::Internal(Internal::Twin { call: serde_json::to_string(call)? }))?
        {
            Outcome::Text(answer) => Ok(serde_json::from_str(&answer)?),
            _ => bail!("{} answered out of turn", self.peer.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_binary_is_sent_only_to_a_machine_like_this_one() {
        let own = std::process::Command::new("uname").arg("-sm").output().unwrap().stdout;
        assert!(runs_on(String::from_utf8(own).unwrap().trim()));
        assert!(!runs_on("FreeBSD amd64") && !runs_on("Linux riscv64"));
    }
}
