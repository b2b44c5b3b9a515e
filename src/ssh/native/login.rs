//! From settings to a session that is logged in, for the plain case only.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::select_ok;
use ssh2::{ErrorCode, MethodType, Session};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::Connection;
use super::pump::{Pump, Socket};
use crate::pty::env::SSH_AGENT;
use crate::ssh::channel::{Errors, Helper};
use crate::ssh::known::Trusted;
use crate::ssh::question::{APPROVAL_TIME, Prompter};
use crate::ssh::settings::{self, Settings};
use crate::ssh::{Cause, Failure, Options};

/// Between the attempts on a name's addresses, since one may swallow packets.
const HEAD_START: Duration = Duration::from_millis(250);
/// A host that takes longer to list its ways to log in waits for something, such as a browser.
/// `ssh` shows all that it says meanwhile, and libssh2 does not.
const LISTING_TIME_MS: u32 = 4000;
const TIMED_OUT: ErrorCode = ErrorCode::Session(-9);

/// Unless it is done, the host is left to the system's `ssh`, which also explains what is wrong.
pub enum Login {
    Done(Connection),
    /// The host took none of the keys.
    Refused,
    NotTried,
}

/// What can be offered without asking the user.
struct Keys {
    agent: Option<PathBuf>,
    /// Those of the agent's keys that may be used, the likeliest first.
    held: Vec<Vec<u8>>,
    files: Vec<PathBuf>,
}

pub async fn connect(
    options: &Options,
    settings: &Settings,
    prompter: &Prompter,
) -> Result<Login, Failure> {
    let Some(trusted) = Trusted::look_up(options, settings).await else {
        return Ok(Login::NotTried);
    };
    let find_keys = {
        let (options, settings) = (options.clone(), settings.clone());
        move || Keys::find(&options, &settings)
    };
    let Ok(Some(keys)) = spawn_blocking(find_keys).await else { return Ok(Login::NotTried) };
    let Some((socket, proxy)) = reach(options, settings, prompter).await? else {
        return Ok(Login::NotTried);
    };
    let for_session = socket.try_clone()?;
    // If the caller gives up, dropping this frees the threads below.
    let socket = Socket::new(socket)?;
    let user = settings.get("user").to_owned();
    let settings = settings.clone();
    let shaken = spawn_blocking(move || shake_hands(for_session, &settings, &trusted)).await;
    let Ok(Some(session)) = shaken else { return Ok(Login::NotTried) };

    let banner = Errors::new();
    prompter.listen_to(banner.clone());
    prompter.allow(APPROVAL_TIME);
    let offer = move || authenticate(&session, &user, &keys, &banner).map(|()| session);
    Ok(match spawn_blocking(offer).await {
        Ok(Some(session)) if session.authenticated() => {
            Login::Done(Connection::new(Pump::new(session, socket, proxy)))
        }
        Ok(Some(_)) => Login::Refused,
        Ok(None) | Err(_) => Login::NotTried,
    })
}

/// A socket that leads to the host's sshd, with the proxy that is behind it.
async fn reach(
    options: &Options,
    settings: &Settings,
    prompter: &Prompter,
) -> Result<Option<(OwnedFd, Option<Helper>)>, Failure> {
    if !settings.has_proxy() {
        return Ok(dial(settings).await?.map(|socket| (socket, None)));
    }
    let Some(words) = settings.proxy(options) else { return Ok(None) };
    let mut command = options.command(&words[0]);
    let (ours, theirs) = UnixStream::pair()?;
    prompter.serve(command.args(&words[1..]), &options.exe);
    command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
    let proxy = Helper::spawn(command).await?;
    prompter.listen_to(proxy.errors.clone());
    Ok(Some((ours.into(), Some(proxy))))
}

/// None if `ssh` may have more luck: a system can let it go where this program may not. Running out
/// of time is a failure, since that is not to be waited for twice.
async fn dial(settings: &Settings) -> Result<Option<OwnedFd>, Failure> {
    let (name, port) = (settings.get("hostname"), settings.get("port"));
    let connected = async {
        let addresses = lookup_host((name, port.parse().unwrap_or(22))).await.ok()?;
        let attempts = addresses.zip(0..).map(|(address, earlier)| {
            Box::pin(async move {
                sleep(HEAD_START * earlier).await;
                TcpStream::connect(address).await
            })
        });
        let attempts = Some(attempts.collect::<Vec<_>>()).filter(|all| !all.is_empty())?;
        select_ok(attempts).await.ok().map(|(stream, _)| stream)
    };
    match timeout(settings.connect_time(), connected).await {
        Ok(Some(stream)) => {
            stream.set_nodelay(true)?;
            Ok(Some(stream.into_std()?.into()))
        }
        Ok(None) => Ok(None),
        Err(_) => Err(Failure::new(Cause::Unreachable, format!("{name} port {port}: no answer"))),
    }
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

impl Keys {
    /// None if there is none, so that a user with only a password fails no login.
    fn find(options: &Options, settings: &Settings) -> Option<Self> {
        let home = options.home();
        let files = settings.all("identityfile").filter_map(|name| settings::path(name, &home));
        let mut files: Vec<PathBuf> = files.collect();
        let agent = match settings.get("identityagent") {
            "" | SSH_AGENT => options.env.get(OsStr::new(SSH_AGENT)).map(PathBuf::from),
            name => settings::path(name, &home),
        };
        let listed = || open_agent(&Session::new().ok()?, agent.as_deref()?)?.identities().ok();
        let mut held: Vec<_> = listed().iter().flatten().map(|key| key.blob().to_vec()).collect();
        let named: Vec<_> = files.iter().filter_map(|file| public_key(file)).collect();
        held.retain(|key| named.contains(key) || settings.get("identitiesonly") != "yes");
        // A key begins with the length and the name of its type. Security keys need `ssh`'s prompts.
        held.retain(|key| key.get(4..7) != Some(b"sk-"));
        held.sort_by_key(|key| !named.contains(key));
        files.retain(|file| fs::read_to_string(file).is_ok_and(|text| is_open_key(&text)));
        (!held.is_empty() || !files.is_empty()).then_some(Self { agent, held, files })
    }
}

fn open_agent(session: &Session, socket: &Path) -> Option<ssh2::Agent> {
    let mut agent = session.agent().ok()?;
    agent.set_identity_path(socket).ok()?;
    agent.connect().ok()?;
    agent.list_identities().ok()?;
    Some(agent)
}

/// Whether this is a private key that needs no passphrase.
fn is_open_key(text: &str) -> bool {
    match text.split_once("BEGIN OPENSSH PRIVATE KEY-----") {
        // The name of the format, and then `none` as its cipher.
        Some((_, body)) => body.trim_start().starts_with("b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"),
        None => text.contains("PRIVATE KEY-----") && !text.contains("ENCRYPTED"),
    }
}

/// Offers the agent's keys, then the files. None if the host kept us waiting before any was offered.
fn authenticate(session: &Session, user: &str, keys: &Keys, banner: &Errors) -> Option<()> {
    let takes_keys = || session.auth_methods(user).map(|list| list.contains("publickey"));
    session.set_timeout(LISTING_TIME_MS);
    let mut goes_on = match takes_keys() {
        Err(error) if error.code() == TIMED_OUT => return None,
        listed => listed.unwrap_or(false),
    };
    session.set_timeout(0);
    banner.push(session.userauth_banner().ok().flatten().unwrap_or_default().as_bytes());
    // A key that is accepted and does not finish the login calls for a second factor.
    let is_open_still = || !session.authenticated() && takes_keys().unwrap_or(false);

    if let Some(agent) = keys.agent.as_deref().and_then(|socket| open_agent(session, socket)) {
        let identities = agent.identities().unwrap_or_default();
        for blob in &keys.held {
            if let Some(key) = identities.iter().find(|key| goes_on && key.blob() == blob) {
                goes_on = agent.userauth(user, key).is_err() && is_open_still();
            }
        }
    }
    for file in &keys.files {
        goes_on = goes_on
            && session.userauth_pubkey_file(user, None, file, Some("")).is_err()
            && is_open_still();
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
