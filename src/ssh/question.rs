//! What a login wants of the user.
//!
//! `ssh` runs this program as its `SSH_ASKPASS`, which passes the question to whoever is connecting
//! through a private socket, and prints the answer. A login that waits for a browser asks nothing:
//! it only says where to go, in a banner or on a proxy's standard error. That is a notice.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs};

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use super::channel::Errors;
use super::{Cause, Failure};
use crate::term::inert;

const SOCKET_VARIABLE: &str = "SUPERTERM_ASKPASS";
const MAX_QUESTION: u64 = 4096;
/// For each step of a login that waits for the host and not for the user.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// Once the host has answered, an SSH agent may be waiting for the user's approval.
pub(super) const APPROVAL_TIME: Duration = Duration::from_secs(120);
/// For a login that has shown the user an address.
pub(super) const BROWSER_TIME: Duration = Duration::from_secs(600);
/// A login that ends sooner was not waiting, and its banner is not shown.
const NOTICE_DELAY: Duration = Duration::from_secs(2);
const NOTICE_POLL: Duration = Duration::from_millis(250);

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

type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// Who gets a login's questions and notices.
#[derive(Clone)]
pub struct Asker {
    ask: Option<Arc<dyn Fn(Question) + Send + Sync>>,
    listeners: Vec<Listener>,
}

impl Asker {
    pub fn new(ask: impl Fn(Question) + Send + Sync + 'static) -> Self {
        Self { ask: Some(Arc::new(ask)), listeners: Vec::new() }
    }

    /// For scripts, and for whatever the user did not just ask for.
    pub fn nobody() -> Self {
        Self { ask: None, listeners: Vec::new() }
    }

    /// Also gives each new piece of a notice to `show`. A login waits for a browser only if
    /// somebody is shown where to go.
    pub fn showing(mut self, show: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(show));
        self
    }

    pub(super) fn can_answer(&self) -> bool {
        self.ask.is_some()
    }

    /// Shows what comes to `notice` until `login` ends.
    pub(super) async fn relay<T>(
        &self,
        notice: &watch::Sender<String>,
        login: impl Future<Output = T>,
    ) -> T {
        if self.listeners.is_empty() {
            return login.await;
        }
        let mut login = std::pin::pin!(login);
        let mut notice = notice.subscribe();
        let mut shown = String::new();
        loop {
            let whole = notice.borrow_and_update().clone();
            let new = whole.strip_prefix(&shown).unwrap_or(&whole).trim();
            if !new.is_empty() {
                self.listeners.iter().for_each(|show| show(new));
            }
            shown = whole;
            tokio::select! {
                done = &mut login => return done,
                Ok(()) = notice.changed() => {}
            }
        }
    }
}

/// Takes the questions of one attempt to connect.
pub(super) struct Prompter {
    listener: UnixListener,
    socket: PathBuf,
    asker: Asker,
    notice: watch::Sender<String>,
    attempt: Mutex<Attempt>,
    directory: TempDir,
}

struct Attempt {
    patience: Duration,
    /// Where its banner and its helpers' words arrive.
    voices: Vec<Errors>,
    needed_user: bool,
}

impl Prompter {
    pub fn open(asker: &Asker, notice: watch::Sender<String>) -> io::Result<Self> {
        // Not under TMPDIR, which can be too long for a socket's address.
        let directory = tempfile::Builder::new()
            .prefix("superterm-ask-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        let socket = directory.path().join("socket");
        let listener = UnixListener::bind(&socket)?;
        let attempt = Attempt { patience: PATIENCE, voices: Vec::new(), needed_user: false };
        let attempt = Mutex::new(attempt);
        Ok(Self { listener, socket, asker: asker.clone(), notice, attempt, directory })
    }

    fn attempt(&self) -> MutexGuard<'_, Attempt> {
        self.attempt.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives each step from now on at least `time`, and a little to say that it has run out.
    pub fn allow(&self, time: Duration) {
        let mut attempt = self.attempt();
        attempt.patience = attempt.patience.max(time + NOTICE_DELAY);
    }

    /// Takes what arrives in `voice` for a notice.
    pub fn listen_to(&self, voice: Errors) {
        self.attempt().voices.push(voice);
    }

    /// What is written to this file is taken for a notice too.
    pub fn notice_file(&self) -> PathBuf {
        self.directory.path().join("notice")
    }

    pub fn needed_user(&self) -> bool {
        self.attempt().needed_user
    }

    /// All that the login has said so far, without the lines of a log.
    async fn said(&self) -> String {
        let mut written = Vec::new();
        if let Ok(file) = tokio::fs::File::open(self.notice_file()).await {
            file.take(MAX_QUESTION).read_to_end(&mut written).await.ok();
        }
        let voices: String = self.attempt().voices.iter().map(Errors::text).collect();
        let text = format!("{}{voices}", String::from_utf8_lossy(&written));
        let lines = text.lines().filter(|line| !line.starts_with("debug"));
        inert::text(&lines.collect::<Vec<_>>().join("\n"))
    }

    /// Sends here the questions of `command`, and of any `ssh` that it starts.
    pub fn serve(&self, command: &mut Command, exe: &Path) {
        command.env("SSH_ASKPASS", exe).env("SSH_ASKPASS_REQUIRE", "force");
        command.env(SOCKET_VARIABLE, &self.socket);
    }

    /// Answers questions until `login` ends. One that is declined ends it at once, so that the
    /// host counts no failed password.
    pub async fn attend<T>(&self, login: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::select! {
            done = login => Ok(done),
            failed = self.stand_by() => failed,
        }
    }

    /// Ends only with a failure.
    async fn stand_by<T>(&self) -> Result<T, Failure> {
        let mut since = Instant::now();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    self.attempt().needed_user = true;
                    self.answer(accepted?.0).await?;
                    since = Instant::now();
                }
                () = sleep(NOTICE_POLL) => {}
            }
            if since.elapsed() < NOTICE_DELAY {
                continue;
            }
            let said = self.said().await;
            let address =
                said.lines().rfind(|it| it.contains("https://") || it.contains("http://"));
            self.attempt().needed_user |= address.is_some();
            self.notice.send_replace(said.clone());
            let is_seen = address.is_some() && self.notice.receiver_count() > 0;
            let patience = self.attempt().patience;
            if since.elapsed() > if is_seen { patience.max(BROWSER_TIME) } else { patience } {
                let waited = |line| format!("the login waited after saying \"{line}\"");
                let failure = address.map(|line| Failure::new(Cause::Authentication, waited(line)));
                return Err(failure.unwrap_or_else(Failure::silence));
            }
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
        match &self.asker.ask {
            Some(ask) => ask(Question { text: text.trim().into(), reply, answer }),
            None => drop(answer),
        }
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

impl Drop for Prompter {
    fn drop(&mut self) {
        self.notice.send_replace(String::new());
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

#[cfg(test)]
mod tests {
    use super::*;

    /// A login that says this, has no patience left, and ends a while after it was heard.
    async fn log_in(said: &str, asker: Asker) -> Result<(), Failure> {
        let notice = watch::Sender::default();
        let prompter = Prompter::open(&asker, notice.clone()).unwrap();
        prompter.attempt().patience = Duration::ZERO;
        let voice = Errors::new();
        voice.push(said.as_bytes());
        prompter.listen_to(voice);
        let login = async {
            while notice.borrow().is_empty() {
                sleep(NOTICE_POLL).await;
            }
            sleep(2 * NOTICE_POLL).await;
        };
        asker.relay(&notice, prompter.attend(login)).await
    }

    #[tokio::test]
    async fn a_login_waits_on_only_if_somebody_is_shown_an_address() {
        let reader = || Asker::nobody().showing(|_| {});
        let (seen, unseen, no_address) = tokio::join!(
            log_in("Visit https://a.example/1", reader()),
            log_in("Visit https://a.example/1", Asker::nobody()),
            log_in("Welcome", reader()),
        );
        assert_eq!((seen, no_address), (Ok(()), Err(Failure::silence())));
        assert!(unseen.unwrap_err().detail.contains("https://a.example/1"));
    }
}
