//! Watching sessions from outside, each on a connection of its own, so that none waits for another.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::daemon::{self, OffLoop, line, off_loop, sessions, write};
use crate::dial::{PROBE_TIME, Request};
use crate::protocol::inbox::Update;
use crate::protocol::{Hello, MAX_MESSAGE, Outcome, PROTOCOL, Response, VERSION, Welcome};
use crate::store::{Paths, SessionPaths};

/// Before calling a session again that has hung up, as it does for an upgrade.
const PAUSE: Duration = Duration::from_millis(50);

/// What there is to tell of one session.
pub enum Heard {
    Update(Update),
    /// Why nothing is known of it.
    Fault(String),
    Gone,
}

/// Why the sessions are looked at again.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Occasion {
    /// A session may have started, or been upgraded.
    #[default]
    NewFile,
    /// The user has opened the inbox, so each session is to show that it still answers.
    Opened,
}

/// Who watches, and how they are told.
#[derive(Clone)]
pub struct Follower<Tell> {
    pub paths: Paths,
    /// The session that watches, unless a script does.
    pub own: Option<String>,
    /// It is given the session's name.
    pub tell: Tell,
}

/// A connection on which a session sends updates.
pub struct Stream(pub BufReader<UnixStream>);

impl Stream {
    /// None if the session has no server.
    pub async fn open(session: SessionPaths, request: &Request) -> Result<Option<Self>> {
        let Some(connection) = off_loop(move |_| sessions::connect(&session)).await? else {
            return Ok(None);
        };
        let stream = connection.stream().try_clone()?;
        stream.set_nonblocking(true)?;
        let mut stream = BufReader::new(UnixStream::from_std(stream)?);
        write(&mut stream, &Hello { protocol: PROTOCOL, version: VERSION.into(), stop: false })
            .await?;
        let welcome: Welcome = serde_json::from_slice(&line(&mut stream, MAX_MESSAGE).await?)?;
        ensure!(welcome.protocol == PROTOCOL, "runs superterm {}; upgrade it", welcome.version);
        write(&mut stream, request).await?;
        Ok(Some(Self(stream)))
    }
}

/// The next update on a [`Stream`]. None once the session has hung up.
pub async fn next_update(
    reader: &mut (impl tokio::io::AsyncBufRead + Unpin),
) -> Result<Option<Update>> {
    let Ok(line) = line(reader, MAX_MESSAGE).await else { return Ok(None) };
    match serde_json::from_slice::<Response>(&line)?? {
        Outcome::Update(update) => Ok(Some(update)),
        _ => Ok(None),
    }
}

impl<Tell: Fn(&str, Heard) + Clone + Send + Sync + 'static> Follower<Tell> {
    /// Follows the running sessions, and those that start later, until it is dropped. A value sent
    /// on `again` makes it look for them. `loading` is held until each that runs now has been told of.
    pub async fn run(
        self,
        again: watch::Sender<Occasion>,
        loading: watch::Receiver<()>,
    ) -> Result<()> {
        let paths = self.paths.clone();
        let on_new_socket = again.clone();
        let watcher =
            off_loop(move |off_loop| watch_sockets(&paths, on_new_socket, off_loop)).await;
        let _watcher = watcher.inspect_err(|error| tracing::warn!("{error:#}"));

        let mut looks = again.subscribe();
        let mut loading = Some(loading);
        let mut followed = BTreeSet::new();
        let mut tasks = JoinSet::new();
        loop {
            let Self { paths, own, .. } = self.clone();
            let found = off_loop(move |_| running(&paths, own.as_deref())).await;
            for session in
                found.inspect_err(|error| tracing::warn!("{error:#}")).unwrap_or_default()
            {
                if followed.insert(session.name.clone()) {
                    tasks.spawn(self.clone().follow(session, again.subscribe(), loading.clone()));
                }
            }
            loading = None;
            tokio::select! {
                _ = looks.changed() => {}
                Some(name) = tasks.join_next() => { followed.remove(&name?); }
            }
        }
    }

    /// Gives the session's name once it has ended.
    async fn follow(
        self,
        session: SessionPaths,
        mut again: watch::Receiver<Occasion>,
        mut loading: Option<watch::Receiver<()>>,
    ) -> String {
        let mut tell = |heard| {
            (self.tell)(&session.name, heard);
            loading.take();
        };
        loop {
            let opened = async {
                while again.changed().await.is_ok() && *again.borrow() != Occasion::Opened {}
            };
            let listened = tokio::select! {
                listened = self.listen(&session, &mut tell) => listened,
                () = opened => continue,
            };
            match listened {
                Ok(true) => tokio::time::sleep(PAUSE).await,
                Ok(false) => break,
                Err(error) => {
                    tell(Heard::Fault(format!("{error:#}")));
                    again.changed().await.ok();
                }
            }
        }
        tell(Heard::Gone);
        session.name
    }

    /// Says whether the session had a server.
    async fn listen(&self, session: &SessionPaths, tell: &mut impl FnMut(Heard)) -> Result<bool> {
        let request = Request::Watch { has_terminal: self.own.is_some() };
        let mut opening = pin!(Stream::open(session.clone(), &request));
        let opened = match tokio::time::timeout(PROBE_TIME, &mut opening).await {
            Ok(opened) => opened,
            Err(_) => {
                tell(Heard::Fault("does not answer".into()));
                opening.await
            }
        };
        let mut stream = match opened {
            Ok(Some(Stream(stream))) => stream,
            Ok(None) => return Ok(false),
            // It may have been on its way out.
            Err(error) => {
                tokio::time::sleep(PAUSE).await;
                let session = session.clone();
                let has_gone = off_loop(move |_| Ok(daemon::holder(&session).is_none())).await?;
                return if has_gone { Ok(false) } else { Err(error) };
            }
        };
        while let Some(update) = next_update(&mut stream).await? {
            tell(Heard::Update(update));
        }
        Ok(true)
    }
}

/// Makes those who follow the sessions look again, as they must after an upgrade.
#[expect(clippy::disallowed_methods)]
pub fn announce(session: &SessionPaths, _: &OffLoop) {
    let file = session.socket.with_extension("news");
    std::fs::write(&file, "").and_then(|()| std::fs::remove_file(file)).ok();
}

fn running(paths: &Paths, own: Option<&str>) -> Result<Vec<SessionPaths>> {
    let mut sessions = paths.sessions()?;
    // Asking who holds its own lock would make a server lose that.
    sessions.retain(|it| Some(it.name.as_str()) != own && daemon::holder(it).is_some());
    Ok(sessions)
}

fn watch_sockets(
    paths: &Paths,
    again: watch::Sender<Occasion>,
    _: &OffLoop,
) -> Result<impl Send + use<>> {
    let config =
        notify::Config::default().with_event_kinds(EventKindMask::CREATE | EventKindMask::REMOVE);
    let watched =
        RecommendedWatcher::new(move |_| _ = again.send_replace(Occasion::NewFile), config);
    let mut watcher = watched.context("cannot watch for new sessions")?;
    watcher.watch(paths.sockets()?, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}
