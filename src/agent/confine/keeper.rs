//! The process that holds what a run's confined commands share: their namespaces, the private
//! layers over the caches, and the proxy to the hosts that they may reach. With no namespaces, it
//! also makes their sockets.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::proxy::Proxy;
use super::{Policy, hidden_command};

/// What the keeper leaves for the commands.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shared {
    /// The keeper's folder in `/proc`, which has the namespaces.
    pub process: Option<PathBuf>,
    /// The same of its thread that has a network of its own.
    pub network_thread: Option<PathBuf>,
    /// Folders of the user's, each with the writable layer that commands see in its place.
    pub layers: Vec<(PathBuf, PathBuf)>,
    pub proxy_port: Option<u16>,
}

impl Shared {
    pub fn load(policy: &Policy) -> Result<Self> {
        if !policy.needs_keeper() {
            return Ok(Self::default());
        }
        let stored = fs::read(shared_file(policy)).context("its run has ended")?;
        Ok(serde_json::from_slice(&stored)?)
    }

    /// Whether a layer makes `path` writable.
    pub fn covers(&self, path: &Path) -> bool {
        self.layers.iter().any(|(folder, _)| path.starts_with(folder))
    }
}

impl Policy {
    pub(super) fn needs_keeper(&self) -> bool {
        self.means.namespaces || self.limits_network()
    }
}

fn shared_file(policy: &Policy) -> PathBuf {
    policy.private.join("shared.json")
}

/// Starts the keeper of a policy, and waits until commands can join it. It lives until its
/// standard input is closed.
pub fn start(policy_file: &Path) -> Result<Child> {
    let superterm = PathBuf::from(env::args_os().next().unwrap_or_default());
    let words = hidden_command(&superterm, ["--keep".into(), policy_file.into()]);
    let mut keeper = (Command::new(superterm).args(&words[1..]).current_dir("/"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let said = keeper.stdout.take().context("no pipe")?.read(&mut [0])?;
    ensure!(said > 0, "its confinement cannot be set up");
    Ok(keeper)
}

pub fn main(policy: &Policy) -> Result<Infallible> {
    let mut shared = Shared::default();
    #[cfg(target_os = "linux")]
    if policy.means.namespaces {
        super::linux::make_namespaces(policy, &mut shared)?;
    }
    if policy.limits_network() {
        let proxy = Proxy::new(&policy.hosts, &env::vars_os().collect());
        // With a loopback of their own, commands find the user's listed ports forwarded to it.
        let forwarded = if policy.means.namespaces { proxy.local_ports() } else { Vec::new() };
        let listen = move || -> io::Result<_> {
            let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
            let forwards: io::Result<Vec<_>> = forwarded.into_iter().map(bind).collect();
            Ok((forwards?, bind(0)?))
        };
        #[cfg(target_os = "linux")]
        let (forwards, listener) = match policy.means.namespaces {
            true => super::linux::in_own_network(&mut shared, listen)?,
            false => {
                let (forwards, listener) = listen()?;
                let open = [proxy.local_ports(), vec![listener.local_addr()?.port()]].concat();
                super::linux::serve_sockets(policy, &open)?;
                (forwards, listener)
            }
        };
        #[cfg(not(target_os = "linux"))]
        let (forwards, listener) = listen()?;
        shared.proxy_port = Some(listener.local_addr()?.port());
        proxy.serve(listener, forwards)?;
    }
    fs::write(shared_file(policy), serde_json::to_vec(&shared)?)?;
    writeln!(io::stdout())?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    std::process::exit(0)
}
