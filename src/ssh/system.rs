//! The system's `ssh` as a transport.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::channel::{Carrier, Channel, Helper};
use super::link::Target;
use super::question::{APPROVAL_TIME, BROWSER_TIME, Prompter};
use super::settings::Settings;
use super::{Destination, Failure, Options, script};

/// What an exec channel needs, whatever the user has set for a terminal's login. An `ssh` that does
/// not list one of them does not know it.
const OVERRIDES: [(&str, &str); 4] = [
    ("remotecommand", "none"),
    ("sessiontype", "default"),
    ("stdinnull", "no"),
    ("forkafterauthentication", "no"),
];
/// In seconds. It keeps an idle connection through a firewall.
const ALIVE_INTERVAL: u64 = 4;
/// An `ssh` that is to outlive its caller throws away what its proxy says, so this keeps it.
const HEARD_PROXY: &str =
    r#"ProxyCommand=/bin/sh -c 'eval "exec $SUPERTERM_PROXY" 2>>"$SUPERTERM_PROXY_NOTICE"'"#;

/// The socket through which the channels of a host's line share one login.
pub fn master(options: &Options, host: &Destination, line: usize) -> Option<PathBuf> {
    let digest = Sha256::digest(format!("{host} {:?} {line}", options.config_file));
    Some(options.sockets.as_ref()?.join(format!("ssh-{digest:.16x}")))
}

/// Whether an `ssh` shares a connection at this socket.
pub async fn is_shared_at(socket: &Path) -> bool {
    let socket = socket.to_owned();
    // The user's own may be on any disk.
    let connected = tokio::task::spawn_blocking(|| UnixStream::connect(socket).is_ok());
    connected.await.unwrap_or(false)
}

fn control_path(master: &Path) -> String {
    master.to_string_lossy().replace('%', "%%")
}

fn ssh(options: &Options, settings: &Settings) -> Command {
    let mut ssh = options.ssh();
    ssh.arg("-T");
    for (name, value) in OVERRIDES.iter().filter(|(name, _)| !settings.get(name).is_empty()) {
        ssh.args(["-o", &format!("{name}={value}")]);
    }
    // Failures are told apart by what it says, and below this level it hides a banner.
    if ["QUIET", "SILENT", "FATAL", "ERROR"].contains(&settings.get("loglevel")) {
        ssh.args(["-o", "LogLevel=INFO"]);
    }
    ssh
}

/// Makes a connection, which is shared at `master` from then on.
pub async fn log_in(
    options: &Options,
    host: &Destination,
    settings: &Settings,
    master: Option<&Path>,
    prompter: &Prompter,
    command: &str,
) -> Result<Channel, Failure> {
    let mut ssh = ssh(options, settings);
    // Their product also limits how long a login may wait. Panes notice a dead link by themselves.
    ssh.args(["-o", &format!("ServerAliveInterval={ALIVE_INTERVAL}")]);
    ssh.args(["-o", &format!("ServerAliveCountMax={}", BROWSER_TIME.as_secs() / ALIVE_INTERVAL)]);
    // It would count the time for which a proxy waits for a browser.
    if !settings.has_proxy() {
        ssh.args(["-o", &format!("ConnectTimeout={}", settings.connect_time().as_secs())]);
        prompter.allow(APPROVAL_TIME);
    }
    // `no` would also let a changed key pass.
    if settings.get("stricthostkeychecking") == "false" {
        ssh.args(["-o", "StrictHostKeyChecking=accept-new"]);
    }
    match master {
        Some(master) => {
            ssh.args(["-o", "ControlMaster=auto", "-S", &control_path(master)]);
            // Otherwise the connection would end with its first channel.
            let users_own = settings.control_path(&options.home());
            if users_own.as_deref() != Some(master) || settings.get("controlpersist") == "no" {
                ssh.args(["-o", "ControlPersist=60"]);
            }
            if let Some(proxy) = settings.proxy(options) {
                ssh.args(["-o", HEARD_PROXY]).env("SUPERTERM_PROXY", script::join(proxy));
                ssh.env("SUPERTERM_PROXY_NOTICE", prompter.notice_file());
            }
        }
        None => _ = ssh.args(["-S", "none"]),
    }
    prompter.serve(&mut ssh, &options.exe);
    ssh.args(host.arguments()).arg(command);
    let channel = start(ssh).await?;
    prompter.listen_to(channel.errors.clone());
    Ok(channel)
}

/// Opens a channel on the connection that is shared at `master`.
pub async fn join(
    options: &Options,
    host: &Destination,
    settings: &Settings,
    master: &Path,
    target: Target,
    command: &str,
) -> Result<Channel, Failure> {
    let mut ssh = ssh(options, settings);
    // With a proxy that fails, it cannot log in by itself when the channel is refused.
    ssh.args(["-o", "ControlMaster=no", "-o", "ProxyCommand=false", "-S", &control_path(master)]);
    match target {
        Target::Shell => ssh.args(host.arguments()).arg(command),
        Target::Port(port) => ssh.args(["-W", &format!("localhost:{port}")]).args(host.arguments()),
    };
    start(ssh).await
}

/// Whether the server would not open the channel that [`join`] asked for.
pub fn was_refused(channel: &Channel) -> bool {
    matches!(channel.carrier, Carrier::System(_))
        && channel.errors.text().contains("Session open refused by peer")
}

async fn start(mut ssh: Command) -> Result<Channel, Failure> {
    ssh.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut helper = Helper::spawn(ssh).await?;
    let pipes = helper.child.stdin.take().zip(helper.child.stdout.take());
    let (input, output) = pipes.ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
    Ok(Channel::new(input, output, helper.errors.clone(), Carrier::System(helper)))
}

/// Ends a shared connection, with every channel on it.
pub async fn end_master(options: &Options, host: &Destination, master: &Path) {
    let mut ssh = options.ssh();
    ssh.args(["-O", "exit", "-S", &control_path(master)]).args(host.arguments());
    crate::daemon::output_off_loop(ssh).await.ok();
}
