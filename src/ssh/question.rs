//! What `ssh` wants to ask. It runs this program as its `SSH_ASKPASS`, which passes the question
//! to whoever is connecting through a private socket, and prints the answer.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::{Cause, Failure};

const SOCKET_VARIABLE: &str = "SUPERTERM_ASKPASS";
const MAX_QUESTION: u64 = 4096;
/// For each step of a login that waits for the host and not for the user.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    Secret,
    /// The word `yes` agrees.
    YesOrNo,
    /// It only says what to do, such as touching a security key.
    None,
}

/// Dropping it declines. Its `answer` closes when `ssh` no longer waits for one.
#[derive(Debug)]
pub struct Question {
    pub text: String,
    pub reply: Reply,
    pub answer: oneshot::Sender<String>,
}

#[derive(Clone)]
pub struct Asker(Arc<dyn Fn(Question) + Send + Sync>);

impl Asker {
    pub fn new(ask: impl Fn(Question) + Send + Sync + 'static) -> Self {
        Self(Arc::new(ask))
    }

    /// For scripts, and for whatever the user did not just ask for.
    pub fn nobody() -> Self {
        Self::new(drop)
    }
}

/// Takes the questions of one attempt to connect.
pub(super) struct Prompter {
    listener: UnixListener,
    socket: PathBuf,
    asker: Asker,
    _directory: TempDir,
}

impl Prompter {
    pub fn open(asker: &Asker) -> io::Result<Self> {
        // Not under TMPDIR, which can be too long for a socket's address.
        let directory = tempfile::Builder::new()
            .prefix("superterm-ask-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        let socket = directory.path().join("socket");
        let listener = UnixListener::bind(&socket)?;
        Ok(Self { listener, socket, asker: asker.clone(), _directory: directory })
    }

    /// Sends here the questions of `command`, and of any `ssh` that it starts.
    pub fn serve(&self, command: &mut Command, exe: &Path) {
        command.env("SSH_ASKPASS", exe).env("SSH_ASKPASS_REQUIRE", "force");
        command.env(SOCKET_VARIABLE, &self.socket);
    }

    /// Answers questions until `login` ends. One that is declined ends it at once, so that the
    /// host counts no failed password.
    pub async fn attend<T>(&self, login: impl Future<Output = T>) -> Result<T, Failure> {
        let questions = async {
            loop {
                let stream = tokio::select! {
                    accepted = self.listener.accept() => accepted?.0,
                    () = sleep(PATIENCE) => return Err(Failure::silence()),
                };
                self.answer(stream).await?;
            }
        };
        tokio::select! {
            done = login => Ok(done),
            failed = questions => failed,
        }
    }

    async fn answer(&self, mut stream: UnixStream) -> Result<(), Failure> {
        let mut bytes = Vec::new();
        (&mut stream).take(MAX_QUESTION).read_to_end(&mut bytes).await?;
        let message = String::from_utf8_lossy(&bytes);
        let (hint, text) = message.split_once('\n').unwrap_or_default();
        let is_host_key = text.contains("continue connecting (yes/no");
        let reply = match hint {
            "none" => Reply::None,
            _ if hint == "confirm" || text.contains("(yes/no") || text.contains("type 'yes'") => {
                Reply::YesOrNo
            }
            _ => Reply::Secret,
        };
        let (answer, answered) = oneshot::channel();
        self.asker.0(Question { text: text.trim().into(), reply, answer });
        match answered.await {
            Ok(answer) => drop(stream.write_all(format!("{answer}\n").as_bytes()).await),
            Err(_) if is_host_key => {
                let fingerprint = text.lines().find(|line| line.contains("fingerprint is"));
                let whole = fingerprint.filter(|line| line.contains("SHA256:"));
                return Err(Failure::new(Cause::UnknownKey, whole.unwrap_or(text)));
            }
            // Without this key's passphrase, another key may still do.
            Err(_) if reply != Reply::Secret || text.starts_with("Enter passphrase") => {}
            Err(_) => {
                let detail = format!("no answer was given to \"{}\"", text.trim());
                return Err(Failure::new(Cause::Authentication, detail));
            }
        }
        Ok(())
    }
}

/// If `ssh` started this process to ask something: asks, and gives the status to exit with.
pub fn askpass() -> Option<ExitCode> {
    let socket = env::var_os(SOCKET_VARIABLE)?;
    let [_, text] = &env::args_os().collect::<Vec<_>>()[..] else { return None };
    let ask = || {
        let mut stream = std::os::unix::net::UnixStream::connect(&socket)?;
        let hint = env::var("SSH_ASKPASS_PROMPT").unwrap_or_default();
        write!(stream, "{hint}\n{}", text.display())?;
        stream.shutdown(Shutdown::Write)?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        io::stdout().write_all(&answer).map(|()| !answer.is_empty())
    };
    Some(if ask().unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
