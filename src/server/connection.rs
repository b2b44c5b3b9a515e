//! One caller, from its greeting to its answer.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::io::{AsyncBufRead, AsyncReadExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::commands::{self, Script};
use super::progress::Progress;
use super::{Jobs, Server, inbox, tools, upgrade};
use crate::clients::Client;
use crate::command::{Access, Command};
use crate::daemon::{self, line, off_loop, write};
use crate::dial::Request;
use crate::panes;
use crate::protocol::report::Report;
use crate::protocol::upgrade::UPGRADE;
use crate::protocol::{
    Attach, CommandError, Departure, Hello, MAX_MESSAGE, Outcome, PROTOCOL, PaneId, Response,
};
use crate::pty::process;
use crate::session::UserCommand;

const MAX_HELLO: usize = 4096;
/// For a caller to say what it wants.
const REQUEST_TIME: Duration = Duration::from_secs(30);
/// Scripts that wait must leave descriptors for the panes.
const MAX_CALLERS: usize = 512;
/// How long a caller waits for a pane that is being started, so that it finds it running.
const ANY_START_TIME: Duration = Duration::from_millis(300);
/// The same for a caller that may be that pane's program, and would pass for a script until then.
const OWN_START_TIME: Duration = Duration::from_secs(5);

/// `others` is the number of connections that are open already.
pub async fn serve(stream: UnixStream, jobs: Jobs, others: usize) {
    if let Err(error) = converse(stream, &jobs, others).await {
        tracing::debug!("a connection ended: {error:#}");
    }
}

async fn converse(mut stream: UnixStream, jobs: &Jobs, others: usize) -> Result<()> {
    let peer = stream.peer_cred()?;
    ensure!(peer.uid() == rustix::process::geteuid().as_raw(), "user {} was refused", peer.uid());
    let due = Instant::now() + REQUEST_TIME;
    let (first, terminal) = timeout_at(due, first_bytes(&stream)).await??;
    let (reader, mut writer) = stream.split();
    let mut reader = BufReader::new(first.as_slice().chain(reader));

    let hello: Hello =
        serde_json::from_slice(&timeout_at(due, line(&mut reader, MAX_HELLO)).await??)?;
    let welcome = jobs.ask(|server| server.welcome()).await.context("the session has ended")?;
    write(&mut writer, &welcome).await?;
    let lineage = async || {
        let lineage =
            peer.pid().map(|pid| process::lineage(pid.cast_unsigned())).unwrap_or_default();
        await_starts(lineage.clone(), jobs).await;
        lineage
    };
    // A key's script is about the pane that it names, but does not belong to that pane's program.
    let is_users =
        || peer.pid().is_some_and(|pid| UserCommand::is_started_by_user(pid.cast_unsigned()));
    let agent_calling = async |pane: Option<PaneId>| {
        let pane = pane.filter(|_| !is_users());
        let lineage = lineage().await;
        jobs.ask(move |server| server.panes.agents().agent_among(&lineage, pane)).await.flatten()
    };
    // The command line has refused these already, and has said why.
    if hello.stop || hello.protocol == UPGRADE {
        ensure!(agent_calling(None).await.is_none(), "an agent may not end or upgrade the session");
    }
    if hello.stop {
        jobs.send(|server| server.over = Some(Departure::Ended));
        // The caller learns that the server has gone when the process's exit closes this.
        std::mem::forget(stream);
        return Ok(());
    }
    if hello.protocol == UPGRADE {
        let order = serde_json::from_slice(&timeout_at(due, line(&mut reader, MAX_HELLO)).await??)?;
        return upgrade::take_order(order, stream, jobs.clone());
    }

    let request = timeout_at(due, line(&mut reader, MAX_MESSAGE)).await?;
    let response = match request.and_then(|line| Ok(serde_json::from_slice(&line)?)) {
        Ok::<Request, _>(request) if hello.protocol != PROTOCOL && !request.outlives_upgrades() => {
            Some(Err(anyhow!("protocol {} was refused", hello.protocol)))
        }
        Ok(Request::Attach(attach)) => {
            let pid = peer.pid().unwrap_or_default().cast_unsigned();
            attend(attach, pid, lineage().await, terminal, &mut reader, jobs).await
        }
        // They outlast any command, so they are not among the callers.
        Ok(Request::Watch { has_terminal }) => {
            tokio::spawn(inbox::serve_watcher(has_terminal, lineage().await, stream, jobs.clone()));
            return Ok(());
        }
        Ok(Request::Preview { item }) => {
            let lineage = lineage().await;
            ensure!(!is_in_another_session(&lineage, jobs).await?, Access::NOT_FROM_PANES);
            tokio::spawn(inbox::serve_preview(item, lineage, stream, jobs.clone()));
            return Ok(());
        }
        Ok(Request::Identify { pane }) => Some(Ok(Outcome::Agent(agent_calling(pane).await))),
        Ok(Request::Command { .. } | Request::Tool { .. }) if others >= MAX_CALLERS => {
            Some(Err(anyhow!("{MAX_CALLERS} callers are connected to this session already")))
        }
        Ok(Request::Command { command, .. })
            if command.access() == Access::User
                && is_in_another_session(&lineage().await, jobs).await? =>
        {
            Some(Err(anyhow!(Access::NOT_FROM_PANES)))
        }
        Ok(Request::Command { command, pane, environment }) => {
            let (progress, lines) = Progress::new();
            let aim = pane.filter(|_| is_users());
            let claimed = pane.filter(|_| aim.is_none());
            let script = Script::new(lineage().await, claimed, environment, progress);
            let mut script = aim.map(|pane| script.aimed_at(pane)).unwrap_or(script);
            script.is_in_another_session = matches!(command, Command::Tmux(_))
                && is_in_another_session(&script.lineage, jobs).await?;
            let answer = jobs.ask(move |server| commands::request(server, command, script)).await;
            tokio::select! {
                biased;
                response = lines.relay(async { answer?.await }, &mut writer) => response?,
                // A script that stops waiting takes its wait with it.
                _ = reader.read_u8() => return Ok(()),
            }
        }
        Ok(Request::Tool { call, directory }) => {
            let caller =
                tools::Caller::Process { lineage: lineage().await, directory, environment: None };
            tokio::select! {
                // Without its kind, which an MCP server from before an upgrade could not read.
                answer = tools::call(jobs.clone(), caller, call) => {
                    Some(answer.map(Outcome::Text).map_err(|error| anyhow!("{error:#}")))
                }
                _ = reader.read_u8() => return Ok(()),
            }
        }
        // Runs are started in the environment that it names, so nobody may name it for another.
        Ok(Request::Report { report: Report::Started { pid, .. }, .. })
            if peer.pid() != Some(pid.cast_signed()) =>
        {
            Some(Err(anyhow!("only an agent itself can say that it has started")))
        }
        Ok(Request::Report { report: Report::Asking { pid, text, waits }, pane }) => {
            ensure!(lineage().await.contains(&pid), "only an agent's own hook can ask for it");
            let take = move |server: &mut Server, hook| {
                panes::take_request(&mut server.panes, pane, pid, &text, hook)
            };
            if waits {
                jobs.send(move |server| take(server, Some(stream)));
                return Ok(());
            }
            jobs.ask(move |server| take(server, None)).await.map(|()| Ok(Outcome::Done))
        }
        Ok(Request::Report { report, pane }) => {
            if let Report::Started { .. } = report {
                lineage().await;
            }
            let taken = jobs.ask(move |server| server.panes.take_report(pane, report)).await;
            taken.map(|()| Ok(Outcome::Done))
        }
        Ok(Request::Resized | Request::Leave(_)) => Some(Err(anyhow!("no terminal is attached"))),
        Err(error) => Some(Err(error)),
    };
    let response = match response {
        Some(response) => response,
        // Only a panic drops an answer while the loop goes on.
        None if jobs.ask(|_| ()).await.is_some() => Err(anyhow!("internal error; see server.log")),
        None => Err(anyhow!("the session has ended")),
    };
    let response: Response = response.map_err(CommandError::from);
    write(&mut writer, &response).await
}

/// Whether a caller was started under another session's server, and is not such a server itself.
async fn is_in_another_session(lineage: &[u32], jobs: &Jobs) -> Result<bool> {
    let session =
        jobs.ask(|server| server.session.clone()).await.context("the session has ended")?;
    let lineage = lineage.to_vec();
    off_loop(move |_| {
        let others = session.paths.sessions()?.into_iter().filter(|it| it.name != session.name());
        let servers = others.filter_map(|other| daemon::holder(&other));
        let servers: Vec<u32> = servers.map(|pid| pid.as_raw_pid().cast_unsigned()).collect();
        Ok(lineage.iter().position(|pid| servers.contains(pid)).is_some_and(|depth| depth > 0))
    })
    .await
}

/// Waits a moment for the panes that threads are starting, unless the caller is in a running one.
async fn await_starts(lineage: Vec<u32>, jobs: &Jobs) {
    let starts = jobs.ask(move |server| {
        let is_in_pane = server.panes.agents().pane_among(&lineage, None).is_some();
        let may_be_starting = lineage.contains(&std::process::id());
        let now = Instant::now().into_std();
        server.panes.links.starts_ended(move |since| match (is_in_pane, may_be_starting) {
            (true, _) => None,
            (false, true) => Some((since + OWN_START_TIME).max(now + ANY_START_TIME)),
            (false, false) => Some(since + ANY_START_TIME),
        })
    });
    if let Some(starts) = starts.await {
        starts.await;
    }
}

/// Stays with an attached client until the server lets go of its terminal.
async fn attend(
    attach: Attach,
    pid: u32,
    lineage: Vec<u32>,
    terminal: Option<OwnedFd>,
    reader: &mut (impl AsyncBufRead + Unpin),
    jobs: &Jobs,
) -> Option<Result<Outcome>> {
    let (release, mut departure) = oneshot::channel();
    let attach = move |server: &mut Server| {
        ensure!(
            server.panes.agents().agent_among(&lineage, None).is_none(),
            "an agent may not attach"
        );
        server.attach(attach, pid, terminal, release)
    };
    let id = match jobs.ask(attach).await? {
        Ok(id) => id,
        Err(error) => return Some(Err(error)),
    };
    loop {
        let message = tokio::select! {
            departure = &mut departure => return Some(Ok(Outcome::Left(departure.ok()?))),
            message = line(reader, MAX_HELLO) => message,
        };
        match message.and_then(|line| Ok(serde_json::from_slice(&line)?)) {
            Ok(Request::Resized) => jobs
                .send(move |server| server.clients.touch(id).into_iter().for_each(Client::resize)),
            Ok(Request::Leave(departure)) => jobs.send(move |server| server.release(id, departure)),
            _ => {
                jobs.ask(move |server| server.detach(id).map(Client::restore_terminal)).await;
                return None;
            }
        }
    }
}

async fn first_bytes(stream: &UnixStream) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
    #[cfg(target_os = "linux")]
    const FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    const FLAGS: RecvFlags = RecvFlags::empty();

    let receive = || {
        let mut bytes = vec![0; MAX_HELLO];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let length =
            rustix::net::recvmsg(stream, &mut [IoSliceMut::new(&mut bytes)], &mut extra, FLAGS)?
                .bytes;
        bytes.truncate(length);
        let terminal = extra.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        if let Some(fd) = &terminal {
            rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC)?;
        }
        Ok((bytes, terminal))
    };
    stream.async_io(Interest::READABLE, receive).await
}
