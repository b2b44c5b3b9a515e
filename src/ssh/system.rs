//! The system's `ssh` as a transport.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use sha2::{Digest, Sha256};
use tokio::io::BufReader;

use super::channel::{Carrier, Channel, Helper};
use super::question::Prompter;
use super::settings::Settings;
use super::{Destination, Failure, Options};

/// What an exec channel needs, whatever the user has set for a terminal's login.
const ALWAYS: [&str; 3] = ["RemoteCommand=none", "ServerAliveInterval=4", "ServerAliveCountMax=4"];

/// The socket through which a host's channels share one login.
pub fn master(options: &Options, host: &Destination) -> Option<PathBuf> {
    let digest = format!("{:x}", Sha256::digest(format!("{host} {:?}", options.config_file)));
    Some(options.sockets.as_ref()?.join(format!("ssh-{}", &digest[..16])))
}

fn control_path(master: &Path) -> String {
    master.to_string_lossy().replace('%', "%%")
}

pub async fn open(
    options: &Options,
    host: &Destination,
    settings: &Settings,
    master: Option<&Path>,
    prompter: &Prompter,
    command: &str,
) -> Result<Channel, Failure> {
    let mut ssh = options.ssh();
    ssh.arg("-T").args(ALWAYS.iter().flat_map(|option| ["-o", option]));
    if settings.get("connecttimeout") == "none" {
        ssh.args(["-o", "ConnectTimeout=10"]);
    }
    // Failures are told apart by what it says.
    if ["QUIET", "SILENT", "FATAL"].contains(&settings.get("loglevel")) {
        ssh.args(["-o", "LogLevel=ERROR"]);
    }
    // `no` would also let a changed key pass.
    if settings.get("stricthostkeychecking") == "false" {
        ssh.args(["-o", "StrictHostKeyChecking=accept-new"]);
    }
    if let Some(master) = master {
        ssh.args(["-o", "ControlMaster=auto", "-o", "ControlPersist=60", "-S"]);
        ssh.arg(control_path(master));
    }
    prompter.serve(&mut ssh, &options.exe);
    ssh.args(host.arguments()).arg(command).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut helper = Helper::spawn(ssh).await?;
    let pipes = helper.child.stdin.take().zip(helper.child.stdout.take());
    let (input, output) = pipes.ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
    Ok(Channel {
        input: Box::new(input),
        output: BufReader::new(Box::new(output)),
        errors: helper.errors.clone(),
        carrier: Carrier::System(helper),
    })
}

/// Ends a shared connection, with every channel on it.
pub async fn end_master(options: &Options, host: &Destination, master: &Path) {
    let mut ssh = options.ssh();
    ssh.args(["-O", "exit", "-S", &control_path(master)]).args(host.arguments());
    crate::daemon::output_off_loop(ssh).await.ok();
}
