//! From settings to a session that is logged in, for the plain case only.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ssh2::{MethodType, Session};
use tokio::net::{TcpStream, lookup_host};
use tokio::process::Command;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Connection;
use super::pump::{Pump, Socket};
use crate::pty::env::SSH_AGENT;
use crate::ssh::channel::Helper;
use crate::ssh::known::Trusted;
use crate::ssh::question::Prompter;
use crate::ssh::settings::{self, Settings};
use crate::ssh::{Cause, Destination, Failure, Options};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// None leaves the host to the system's `ssh`, which also explains what is wrong with it.
pub async fn connect(
    options: &Options,
    settings: &Settings,
    prompter: &Prompter,
) -> Result<Option<Connection>, Failure> {
    let Some(trusted) = Trusted::look_up(options, settings).await else { return Ok(None) };
    let (socket, proxy) = if ["proxyjump", "proxycommand"].map(|name| settings.get(name)) == [""; 2]
    {
        (dial(settings).await?, None)
    } else {
        let Some(mut command) = proxy(options, settings) else { return Ok(None) };
        let (ours, theirs) = UnixStream::pair()?;
        prompter.serve(&mut command, &options.exe);
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        (ours.into(), Some(Helper::spawn(command).await?))
    };
    let for_session = socket.try_clone()?;
    // If the caller gives up, dropping this frees the thread below.
    let socket = Socket::new(socket)?;
    let (options, settings) = (options.clone(), settings.clone());
    let login = move || {
        let session = shake_hands(for_session, &settings, &trusted)?;
        authenticate(&session, &options, &settings);
        session.authenticated().then_some(session)
    };
    let session = spawn_blocking(login).await.ok().flatten();
    Ok(session.map(|session| Connection::new(Pump::new(session, socket, proxy))))
}

async fn dial(settings: &Settings) -> Result<OwnedFd, Failure> {
    let (name, port) = (settings.get("hostname"), settings.get("port"));
    let failed =
        |why: String| Failure::new(Cause::Unreachable, format!("{name} port {port}: {why}"));
    let addresses = lookup_host((name, port.parse().unwrap_or(22))).await;
    let addresses: Vec<_> = addresses.map_err(|error| failed(error.to_string()))?.collect();
    let mut why = String::new();
    for address in &addresses {
        // An address that swallows packets must leave time for the next.
        let share = CONNECT_PATIENCE / addresses.len().min(3) as u32;
        why = match timeout(share, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                stream.set_nodelay(true)?;
                return Ok(stream.into_std()?.into());
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer".into(),
        };
    }
    Err(failed(why))
}

/// The command that `ssh` itself would run.
fn proxy(options: &Options, settings: &Settings) -> Option<Command> {
    let jumps = settings.get("proxyjump");
    if jumps.is_empty() {
        let mut shell = options.command("/bin/sh");
        shell.arg("-c").arg(format!("exec {}", settings.proxy_command()?));
        return Some(shell);
    }
    let mut ssh = options.ssh();
    let (earlier, last) = jumps.rsplit_once(',').unwrap_or(("", jumps));
    if !earlier.is_empty() {
        ssh.args(["-J", earlier]);
    }
    let last: Destination = last.parse().ok().filter(|_| !last.contains('%'))?;
    let target = format!("[{}]:{}", settings.get("hostname"), settings.get("port"));
    ssh.args(["-W", &target]).args(last.arguments());
    Some(ssh)
}

fn shake_hands(socket: OwnedFd, settings: &Settings, trusted: &Trusted) -> Option<Session> {
    let mut session = Session::new().ok()?;
    session.set_tcp_stream(socket);
    for (method, allowed) in [
        (MethodType::HostKey, trusted.algorithms(settings.get("hostkeyalgorithms")).as_str()),
        (MethodType::Kex, settings.get("kexalgorithms")),
        (MethodType::CryptCs, settings.get("ciphers")),
        (MethodType::CryptSc, settings.get("ciphers")),
        (MethodType::MacCs, settings.get("macs")),
        (MethodType::MacSc, settings.get("macs")),
    ] {
        session.method_pref(method, allowed).ok()?;
    }
    session.handshake().ok()?;
    trusted.contains(session.host_key()?.0).then_some(session)
}

/// Offers the agent's keys, then the files that need no passphrase.
fn authenticate(session: &Session, options: &Options, settings: &Settings) -> Option<()> {
    let (user, home) = (settings.get("user"), options.home());
    let files = settings.all("identityfile").filter_map(|name| settings::path(name, &home));
    let files: Vec<PathBuf> = files.collect();
    let socket = match settings.get("identityagent") {
        "" | SSH_AGENT => options.env.get(OsStr::new(SSH_AGENT)).map(PathBuf::from),
        name => settings::path(name, &home),
    };
    // A key that is accepted and does not finish the login calls for a second factor.
    let takes_keys = || session.auth_methods(user).is_ok_and(|list| list.contains("publickey"));

    let mut agent = session.agent().ok()?;
    let reached = socket.is_some_and(|socket| {
        agent.set_identity_path(&socket).is_ok()
            && agent.connect().is_ok()
            && agent.list_identities().is_ok()
    });
    let mut keys = if reached { agent.identities().ok()? } else { Vec::new() };
    let named: Vec<_> = files.iter().filter_map(|file| public_key(file)).collect();
    let is_named = |key: &ssh2::PublicKey| named.iter().any(|blob| blob == key.blob());
    keys.retain(|key| is_named(key) || settings.get("identitiesonly") != "yes");
    keys.sort_by_key(|key| !is_named(key));
    // A key begins with the length and the name of its type. Security keys need `ssh`'s prompts.
    for key in keys.iter().filter(|key| key.blob().get(4..7) != Some(b"sk-")) {
        if !takes_keys() || agent.userauth(user, key).is_ok() {
            return Some(());
        }
    }
    for file in files.iter().filter(|file| file.exists()) {
        if !takes_keys() || session.userauth_pubkey_file(user, None, file, Some("")).is_ok() {
            break;
        }
    }
    Some(())
}

/// An IdentityFile names a private key, or the public half of one that an agent holds.
fn public_key(file: &Path) -> Option<Vec<u8>> {
    let is_public = file.extension().is_some_and(|extension| extension == "pub");
    let text =
        fs::read_to_string(if is_public { file.into() } else { file.with_added_extension("pub") });
    STANDARD.decode(text.ok()?.split_whitespace().nth(1)?).ok()
}
