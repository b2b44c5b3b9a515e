//! One host: finding a connection for a channel, and logging in when there is none.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::channel::{Carrier, Channel};
use super::lines::{Line, Lines};
use super::link::{Link, Means, Refusal, Target};
use super::native::{self, Login};
use super::question::Prompter;
use super::settings::Settings;
use super::{Asker, Cause, Destination, Failure, Options, script, system};

pub struct Host {
    name: Destination,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lines: Lines,
    /// The user's own ControlMaster has gone silent.
    avoid_users_master: bool,
    /// libssh2 could not log in. sshd bans an address that keeps failing, so it is not tried again.
    needs_ssh: bool,
}

/// What came of waiting for a login.
enum LoggedIn {
    /// libssh2 has made this connection.
    Native(Arc<Link>),
    /// `ssh` has logged in for this shell.
    System(Box<Channel>),
    /// The line has a connection that somebody else made.
    Already,
}

impl Host {
    pub fn new(name: Destination) -> Self {
        Self { name, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn open(
        &self,
        options: &Options,
        target: Target,
        asker: &Asker,
    ) -> Result<Channel, Failure> {
        let asked_at = Instant::now();
        let mut full = Vec::new();
        loop {
            let mut claim = self.state().lines.claim(&full);
            let line = claim.line.clone();
            let opened = match line.link() {
                Some(link) => self.open_on(&line, link, options, target).await,
                None => {
                    let login = self.log_in_once(&line, options, asker, asked_at);
                    match (asker.relay(&line.notice, login).await?, target) {
                        (LoggedIn::Already, _) => continue,
                        (LoggedIn::System(shell), Target::Shell) => Ok(*shell),
                        (LoggedIn::System(shell), Target::Port(_)) => {
                            self.open_first(&line, shell.link, options, target).await
                        }
                        (LoggedIn::Native(link), _) => {
                            self.open_first(&line, Some(link), options, target).await
                        }
                    }
                }
            };
            match (opened, target) {
                (Ok(mut channel), _) => {
                    claim.leave_queue();
                    channel.claim = Some(claim);
                    return Ok(channel);
                }
                (Err(Refusal::Full), Target::Shell) => full.push(line.number),
                (Err(Refusal::Full), Target::Port(port)) => return Err(Failure::closed_port(port)),
                (Err(Refusal::Broken), _) => {}
                (Err(Refusal::Failed(failure)), _) => return Err(failure),
            }
        }
    }

    /// If a new connection gives no channel, another would not either.
    async fn open_first(
        &self,
        line: &Line,
        link: Option<Arc<Link>>,
        options: &Options,
        target: Target,
    ) -> Result<Channel, Refusal> {
        let closed = || Failure::new(Cause::Unreachable, "the connection closed");
        match (self.open_on(line, link.ok_or_else(closed)?, options, target).await, target) {
            (Err(Refusal::Broken), _) => Err(closed().into()),
            (Err(Refusal::Full), Target::Shell) => {
                Err(Failure::new(Cause::Setup, "sshd allows no session").into())
            }
            (opened, _) => opened,
        }
    }

    async fn open_on(
        &self,
        line: &Line,
        link: Arc<Link>,
        options: &Options,
        target: Target,
    ) -> Result<Channel, Refusal> {
        let mut opened = link.open(options, &self.name, target).await;
        match &mut opened {
            Ok(channel) => channel.set_link(link),
            Err(Refusal::Broken) => _ = line.forget(&link),
            Err(Refusal::Failed(failure))
                if *failure == Failure::silence() && matches!(link.means, Means::Master { .. }) =>
            {
                self.abandon(line, &link, options).await
            }
            Err(_) => {}
        }
        opened
    }

    /// Ends a connection that has gone silent, so that nothing else waits on it.
    pub async fn abandon(&self, line: &Line, link: &Arc<Link>, options: &Options) {
        match &link.means {
            Means::Native(connection) => connection.close(),
            Means::Master { socket, is_users } => {
                // The next login would find the same socket.
                let _no_login = line.login.lock().await;
                if !line.forget(link) {
                    return;
                }
                self.state().avoid_users_master = true;
                if !is_users {
                    system::end_master(options, &self.name, socket).await;
                }
            }
        }
    }

    /// Those who wait together share a login. They fail together too, but for one who could answer a question.
    async fn log_in_once(
        &self,
        line: &Line,
        options: &Options,
        asker: &Asker,
        asked_at: Instant,
    ) -> Result<LoggedIn, Failure> {
        let mut last_failure = line.login.lock().await;
        if line.link().is_some() {
            return Ok(LoggedIn::Already);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(began, _)| *began > asked_at)
            && (failure.cause == Cause::Unreachable || !asker.can_answer())
        {
            return Err(failure.clone());
        }
        let began = Instant::now();
        let prompter = Prompter::open(asker, line.notice.clone())?;
        let outcome = self.log_in(line, options, &prompter).await;
        match &outcome {
            Ok(LoggedIn::Already) => {}
            Ok(_) => self.state().lines.logs_in_unaided = !prompter.needed_user(),
            Err(failure) if failure.cause == Cause::Unreachable => {}
            Err(_) => self.state().lines.logs_in_unaided = false,
        }
        *last_failure = outcome.as_ref().err().map(|failure| (began, failure.clone()));
        outcome
    }

    async fn log_in(
        &self,
        line: &Line,
        options: &Options,
        prompter: &Prompter,
    ) -> Result<LoggedIn, Failure> {
        let settings = prompter.attend(Settings::resolve(options, &self.name)).await??;
        prompter.allow(settings.connect_time());
        let master = self.master(line, options, &settings).await;
        if let Some((socket, is_users)) = master.clone()
            && system::is_shared_at(&socket).await
        {
            line.set_link(Arc::new(Link { settings, means: Means::Master { socket, is_users } }));
            return Ok(LoggedIn::Already);
        }

        if settings.suit_libssh2() && !self.state().needs_ssh {
            match prompter.attend(native::connect(options, &settings, prompter)).await?? {
                Login::Done(connection) => {
                    let link = Arc::new(Link { settings, means: Means::Native(connection) });
                    line.set_link(link.clone());
                    return Ok(LoggedIn::Native(link));
                }
                Login::Refused => self.state().needs_ssh = true,
                Login::NotTried => {}
            }
        }

        let marker = script::token();
        let socket = master.as_ref().map(|(socket, _)| socket.as_path());
        let command = script::bootstrap(&marker);
        let mut channel =
            system::log_in(options, &self.name, &settings, socket, prompter, &command).await?;
        prompter.attend(channel.skip_to(&marker)).await??;
        if let Carrier::System(helper) = &mut channel.carrier {
            helper.whole_group = false;
        }
        channel.remote_command = settings.remote_command();
        if let Some((socket, is_users)) = master {
            let link = Arc::new(Link { settings, means: Means::Master { socket, is_users } });
            line.set_link(link.clone());
            channel.set_link(link);
        }
        Ok(LoggedIn::System(Box::new(channel)))
    }

    /// The socket through which `ssh` shares a line's connection, and whether it is the user's.
    async fn master(
        &self,
        line: &Line,
        options: &Options,
        settings: &Settings,
    ) -> Option<(PathBuf, bool)> {
        let may_use = line.number == 0 && !self.state().avoid_users_master;
        if let Some(socket) = settings.control_path(&options.home()).filter(|_| may_use)
            && (settings.get("controlmaster") != "false" || system::is_shared_at(&socket).await)
        {
            return Some((socket, true));
        }
        system::master(options, &self.name, line.number).map(|socket| (socket, false))
    }
}
