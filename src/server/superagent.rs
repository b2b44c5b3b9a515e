//! A session's link to the Super-agent. While that is off there is no connection, and while it is
//! idle nothing comes down it; a change of the switch arrives as a signal.

use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::task::{AbortHandle, spawn_blocking};

use super::Server;
use crate::command::SessionCommand;
use crate::daemon;
use crate::protocol::PaneId;
use crate::protocol::report::State;
use crate::session::Session;
use crate::superagent::switch::{ANSWER_TIME, SILENT, Switch};
use crate::superagent::wire::{self, Board, Call, Overview, Power, Status, Update};
use crate::ui::Overlay;
use crate::workbench::Subject;

/// Before looking again at a process that has hung up.
const PAUSE: Duration = Duration::from_millis(50);

type Jobs = daemon::Jobs<SuperagentLink>;

pub struct SuperagentLink {
    pub switch: Switch,
    pub overview: Overview,
    follower: Option<AbortHandle>,
    /// The board is asked for only while the panel is open.
    wants_board: bool,
    news: Vec<News>,
    jobs: Jobs,
}

struct News {
    text: String,
    /// Of all sessions, this one runs `notify.command` for it.
    runs_command: bool,
}

impl SuperagentLink {
    pub fn new(session: &Session, jobs: Jobs) -> Self {
        let switch = Switch::new(session.paths.clone(), Some(session.name().into()));
        let overview = Overview {
            status: Status::off(switch.log()),
            board: Board::default(),
            found: None,
            news: None,
            tests: Default::default(),
        };
        Self { switch, overview, follower: None, wants_board: false, news: Vec::new(), jobs }
    }

    /// At the session's start. A failure shows in the status bar, and is not tried again.
    pub fn resume(&self) {
        let switch = self.switch.clone();
        if switch.is_known() {
            self.jobs.background(move |_| switch.resume(), |link, _| link.follow());
        }
    }

    /// Looks at the switch again, and listens to the process if there is one.
    pub fn follow(&mut self) {
        let task = tokio::spawn(follow(self.switch.clone(), self.wants_board, self.jobs.clone()));
        if let Some(earlier) = self.follower.replace(task.abort_handle()) {
            earlier.abort();
        }
    }

    pub fn want_board(&mut self, wants_board: bool) {
        if std::mem::replace(&mut self.wants_board, wants_board) != wants_board
            && self.follower.is_some()
        {
            self.follow();
        }
    }

    /// What the user must be told before this session ends, if its end would interrupt Tickets.
    pub fn warning(&self) -> Option<String> {
        let status = &self.overview.status;
        let interrupts = status.state == Power::On && status.active_tickets > 0 && !status.alone;
        (interrupts && self.switch.other_sessions().is_empty()).then(|| {
            format!(
                "This is the last session, and the Super-agent has {}. Interrupt the work and close?",
                wire::active(status.active_tickets)
            )
        })
    }

    fn take_status(&mut self, status: Status) {
        if status.pid.is_none() {
            self.overview.board = Board::default();
            self.overview.news = None;
        }
        self.overview.status = status;
    }

    fn take_update(&mut self, Update { pulse, board, news, runs_command }: Update) {
        self.overview.status.hear(&pulse);
        if let Some(board) = board {
            self.overview.board = board;
        }
        self.overview.news = news.clone().or(self.overview.news.take());
        self.news.extend(news.map(|text| News { text, runs_command }));
    }
}

/// Tells the user what the Super-agent has to say. Says whether there was anything.
pub fn route_news(server: &mut Server) -> bool {
    let news = std::mem::take(&mut server.superagent.news);
    for News { text, runs_command } in &news {
        if *runs_command {
            server.notify_of(&Subject::Super, "Super-agent:".into(), State::Done, text);
        } else if !server.is_watched(&Subject::Super) {
            server.clients.notify_terminals(&format!("Super-agent: {text}"), &server.session);
        }
    }
    !news.is_empty()
}

/// When the last pane has closed: shows the panel and asks, if there is reason and somebody to ask.
/// Says whether it did.
pub fn ask_before_ending(server: &mut Server, closed: PaneId) -> bool {
    let client = server.clients.active().map(|client| client.id);
    let Some((question, id)) = server.superagent.warning().zip(client) else { return false };
    if server.show_view(Subject::Super, closed, client).is_err() {
        return false;
    }
    let command = SessionCommand::Kill { name: None, force: true }.into();
    server
        .clients
        .touch(id)
        .map(|it| it.overlay = Some(Overlay::Confirm { question, command }))
        .is_some()
}

async fn follow(switch: Switch, board: bool, jobs: Jobs) -> Result<()> {
    loop {
        let probe = switch.clone();
        let status = spawn_blocking(move || probe.status()).await?;
        let has_process = status.pid.is_some();
        jobs.send(|link| link.take_status(status));
        if !has_process {
            return Ok(());
        }
        let dial = switch.clone();
        if let Ok(stream) = spawn_blocking(move || dial.connect(Call::Watch { board })).await? {
            stream.set_nonblocking(true)?;
            listen(UnixStream::from_std(stream)?, &jobs).await?;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// Until the process hangs up. One that refuses the session is an error.
async fn listen(stream: UnixStream, jobs: &Jobs) -> Result<()> {
    let (mut lines, mut expects_more) = (BufReader::new(stream).lines(), false);
    loop {
        let line = tokio::select! {
            line = lines.next_line() => line,
            () = tokio::time::sleep(ANSWER_TIME), if expects_more => {
                expects_more = false;
                jobs.send(|link| link.overview.status.fail(SILENT));
                continue;
            }
        };
        let Some(update) = line.ok().flatten().and_then(|line| serde_json::from_str(&line).ok())
        else {
            return Ok(());
        };
        let update = Result::<Update, String>::map_err(update, anyhow::Error::msg)?;
        expects_more = update.pulse.active_tickets > 0;
        jobs.send(|link| link.take_update(update));
    }
}
