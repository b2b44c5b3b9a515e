//! A pane whose program runs on a host: the task that stays attached to it, through lost links.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio::time::{sleep, sleep_until};

pub use super::tmux::Facts;
use super::tmux::{Heard, Session};
use super::{Asker, Cause, Channel, Client, Destination, Failure, Left, script};
use crate::term::{Rgb, Size};

const ATTACH: &str = include_str!("../../assets/remote/attach.sh");
const ADOPT: &str = include_str!("../../assets/remote/adopt.sh");
const END: &str = include_str!("../../assets/remote/end.sh");
const UPLOAD: &str = include_str!("../../assets/remote/upload.sh");
const FILES: [(&str, &str); 3] = [
    ("ports", include_str!("../../assets/remote/ports.sh")),
    ("start", include_str!("../../assets/remote/start.sh")),
    ("signals", include_str!("../../assets/remote/signals.sh")),
];

/// A peer that is asked for a sign of life and gives none for this long is dead.
pub const SILENCE: Duration = Duration::from_secs(12);
/// Our history limit counts lines, and tmux's counts the rows that they wrap to.
const ROWS_PER_LINE: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Where a pane's program is. This is saved with the session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RemotePane {
    pub host: Destination,
    /// Names it on the host.
    id: String,
    /// Changes when it is adopted, so that two panes never fight over it.
    owner: String,
    /// From now on it is only ever attached to, never started.
    pub started: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub departure: Option<Departure>,
}

/// Where an agent that was moved to its host came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Departure {
    /// On this machine.
    pub checkout: String,
    /// The commit that holds the files which went along.
    pub snapshot: String,
}

/// What to start, if it has not been.
pub struct Program {
    /// Absolute, or beginning with `~`.
    pub directory: String,
    pub is_shell: bool,
    /// Names and texts. The one named `program` is run by `sh`.
    pub files: Vec<(String, String)>,
    /// Comes back in [`Left`].
    pub about: String,
    pub history_lines: usize,
}

#[derive(Debug)]
pub enum Event {
    Output(Vec<u8>),
    /// More of what a login that is waiting has to say.
    Notice(String),
    /// The link is up, and this says whether the host has a `RemoteCommand`.
    LoggedIn {
        has_remote_command: bool,
    },
    Connected,
    Facts(Facts),
    Exited(u8),
    /// Unless it is `retrying`, nothing happens until [`Order::Reconnect`].
    Lost {
        failure: Failure,
        retrying: bool,
    },
}

pub enum Order {
    Keys(Vec<u8>),
    Resize(Size),
    /// Foreground and background.
    Colors((Rgb, Rgb)),
    ClearHistory,
    /// Try now, if disconnected.
    Reconnect(Asker),
    /// The same, but only if it would try by itself later.
    Hurry,
}

/// Dropping it leaves the program running.
pub struct Attachment {
    orders: mpsc::UnboundedSender<Order>,
    events: mpsc::Receiver<Event>,
    backlog: Arc<AtomicUsize>,
    task: AbortHandle,
}

impl RemotePane {
    pub fn new(host: Destination) -> Self {
        Self { host, id: script::token(), owner: script::token(), started: false, departure: None }
    }

    /// Makes it stand for a program that is yet to be started.
    pub fn renew(&mut self) {
        *self = Self { departure: self.departure.take(), ..Self::new(self.host.clone()) };
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Signs the marks of its shell. Whoever adopts the pane can work it out, and no output can.
    pub fn secret(&self) -> String {
        format!("{:.32x}", Sha256::digest(&self.id))
    }

    fn script(&self, text: &str) -> String {
        script::variables(&[("id", &self.id), ("owner", &self.owner)]) + text
    }

    /// Takes over a program that was left running.
    pub async fn adopt(
        client: &Client,
        host: Destination,
        id: &str,
        asker: &Asker,
    ) -> Result<(Self, Left), Failure> {
        let unknown = || Failure::new(Cause::Gone, format!("nothing runs there as {id}"));
        if !script::is_token(id) {
            return Err(unknown());
        }
        let pane = Self { id: id.into(), started: true, ..Self::new(host) };
        let (_, facts) = client.exec(&pane.host, &pane.script(ADOPT), asker).await?;
        Ok((pane, facts.iter().find_map(|fact| Left::from_fact(fact)).ok_or_else(unknown)?))
    }

    /// Puts a file on the host until the program is ended, and gives its path there.
    pub async fn upload(
        &self,
        client: &Client,
        bytes: &[u8],
        extension: &str,
        asker: &Asker,
    ) -> Result<String, Failure> {
        let name = format!("{}.{extension}", script::token());
        let variables = script::variables(&[("name", &name), ("size", &bytes.len().to_string())]);
        let text = self.script(&(variables + UPLOAD));
        let facts = client.exec(&self.host, &text, asker).await?.0.upload(bytes).await?;
        let is_plain = |path: &&str| script::is_path(path) && !path.contains(char::is_control);
        let path = script::said(&facts, "file").filter(is_plain).map(str::to_owned);
        path.ok_or_else(|| Failure::new(Cause::Setup, "the host did not say where the file is"))
    }

    /// Ends the program, and removes all that was kept for it.
    pub async fn end(&self, client: &Client) -> Result<(), Failure> {
        client.exec(&self.host, &self.script(END), &Asker::nobody()).await.map(drop)
    }
}

impl Attachment {
    /// `asker` gets the questions of the first attempt only.
    pub fn new(
        client: Client,
        pane: RemotePane,
        program: Program,
        size: Size,
        asker: Asker,
    ) -> Self {
        // One event at a time: a pane that is not read holds back its host, and nothing piles up.
        let ((orders, queue), (news, events)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        let backlog = Arc::new(AtomicUsize::new(0));
        let untyped = backlog.clone();
        let task = Task { client, pane, program, size, colors: None, queue, news, untyped };
        Self { orders, events, backlog, task: tokio::spawn(task.run(asker)).abort_handle() }
    }

    pub fn order(&self, order: Order) {
        self.orders.send(order).ok();
    }

    /// Bytes of input that have not gone out.
    pub fn backlog(&self) -> usize {
        self.backlog.load(Ordering::Relaxed)
    }

    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Option<Event> {
        if let Poll::Ready(event) = self.events.poll_recv(cx) { event } else { None }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Task {
    client: Client,
    pane: RemotePane,
    program: Program,
    size: Size,
    colors: Option<(Rgb, Rgb)>,
    queue: mpsc::UnboundedReceiver<Order>,
    news: mpsc::Sender<Event>,
    untyped: Arc<AtomicUsize>,
}

impl Task {
    async fn run(mut self, mut asker: Asker) {
        let mut pause = FIRST_PAUSE;
        loop {
            let (began, mut silent) = (Instant::now(), None);
            let news = self.news.clone();
            asker = asker.showing(move |text| _ = news.try_send(Event::Notice(text.into())));
            let failure = match self.client.exec(&self.pane.host, &self.script(), &asker).await {
                Ok((mut channel, facts)) => {
                    self.pane.started = true;
                    let has_remote_command = channel.remote_command.is_some();
                    self.news.send(Event::LoggedIn { has_remote_command }).await.ok();
                    let has_proc = facts.iter().any(|fact| fact == &["proc"]);
                    let Err(failure) = self.attend(&mut channel, has_proc).await else { return };
                    silent = Some(channel).filter(|_| failure == Failure::silence());
                    if began.elapsed() > SILENCE {
                        pause = FIRST_PAUSE;
                    }
                    failure
                }
                Err(failure) => failure,
            };
            self.untyped.store(0, Ordering::Relaxed);
            // Logins that keep failing get an address banned.
            let retrying = matches!(failure.cause, Cause::Unreachable | Cause::Setup);
            self.news.send(Event::Lost { failure, retrying }).await.ok();
            // Only now, because this waits for any login to the host that is under way.
            if let Some(channel) = silent {
                self.client.abandon(&self.pane.host, &channel).await;
            }
            asker = self.wait(retrying.then_some(pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn script(&self) -> String {
        let Program { directory, is_shell, files, about, history_lines } = &self.program;
        let flag = |on: bool| if on { "1" } else { "" };
        let variables = script::variables(&[
            ("directory", directory),
            ("about", about),
            ("create", flag(!self.pane.started)),
            ("is_shell", flag(*is_shell)),
            ("history", &(history_lines * ROWS_PER_LINE).to_string()),
            ("cols", &self.size.cols.to_string()),
            ("rows", &self.size.rows.to_string()),
        ]);
        let own = FILES.map(|(name, text)| (name.to_owned(), text.to_owned()));
        self.pane.script(&(variables + &script::files(&[&own, &files[..]].concat()) + ATTACH))
    }

    /// Until the next attempt is due. Gives who is to answer its questions.
    async fn wait(&mut self, pause: Option<Duration>) -> Asker {
        let mut due = Box::pin(sleep(pause.unwrap_or_default()));
        loop {
            tokio::select! {
                biased;
                Some(order) = self.queue.recv() => {
                    if matches!(order, Order::Hurry) && pause.is_some() {
                        return Asker::nobody();
                    }
                    if let Some(asker) = self.note(order) {
                        // Enter pressed twice must not ask twice.
                        self.note_queued();
                        return asker;
                    }
                }
                () = &mut due, if pause.is_some() => return Asker::nobody(),
                else => std::future::pending().await,
            }
        }
    }

    fn note_queued(&mut self) {
        while let Ok(order) = self.queue.try_recv() {
            self.note(order);
        }
    }

    /// An order that comes while there is no link.
    fn note(&mut self, order: Order) -> Option<Asker> {
        match order {
            Order::Resize(size) => self.size = size,
            Order::Colors(colors) => self.colors = Some(colors),
            Order::Reconnect(asker) => return Some(asker),
            Order::Keys(_) | Order::ClearHistory | Order::Hurry => {}
        }
        None
    }

    /// Until the program exits, or the link is lost.
    async fn attend(&mut self, channel: &mut Channel, has_proc: bool) -> Result<(), Failure> {
        self.note_queued();
        let mut session = Session::new(self.size, has_proc, Instant::now());
        self.colors.inspect(|colors| session.set_colors(*colors));
        let (mut unsent, mut last_heard) = (Vec::new(), Instant::now());
        let (mut alarm, news) = (Box::pin(sleep_until(last_heard.into())), self.news.clone());
        loop {
            session.tick(Instant::now());
            if unsent.is_empty() {
                unsent = session.take_commands();
                self.untyped.store(session.untyped(), Ordering::Relaxed);
            }
            let due = session.deadline().min(last_heard + SILENCE).into();
            if alarm.is_elapsed() || due < alarm.deadline() {
                alarm.as_mut().reset(due);
            }
            let has_news = !session.heard.is_empty();
            tokio::select! {
                biased;
                written = channel.input.write(&unsent), if !unsent.is_empty() => {
                    unsent.drain(..written.map_err(Failure::lost)?);
                }
                Some(order) = self.queue.recv() => self.obey(order, &mut session),
                Ok(permit) = news.reserve(), if has_news => {
                    last_heard = Instant::now();
                    match session.heard.pop_front() {
                        Some(Heard::Output(bytes)) => permit.send(Event::Output(bytes)),
                        Some(Heard::Restored) => permit.send(Event::Connected),
                        Some(Heard::Facts(facts)) => permit.send(Event::Facts(facts)),
                        Some(Heard::Exited(status)) => {
                            permit.send(Event::Exited(status));
                            return Ok(());
                        }
                        None => {}
                    }
                }
                read = channel.output.fill_buf(), if !has_news => {
                    let bytes = read.map_err(Failure::lost)?;
                    let count = bytes.len();
                    if count == 0 {
                        return Err(Failure::new(Cause::Unreachable, "the connection closed"));
                    }
                    last_heard = Instant::now();
                    session.receive(bytes, last_heard)?;
                    channel.output.consume(count);
                }
                () = &mut alarm => if has_news {
                    last_heard = Instant::now();
                } else if last_heard.elapsed() >= SILENCE {
                    return Err(Failure::silence());
                },
            }
        }
    }

    fn obey(&mut self, order: Order, session: &mut Session) {
        match &order {
            Order::Keys(keys) => session.type_in(keys, Instant::now()),
            Order::Resize(size) => session.resize(*size),
            Order::Colors(colors) => session.set_colors(*colors),
            Order::ClearHistory => session.clear_history(),
            Order::Reconnect(_) | Order::Hurry => {}
        }
        self.note(order);
    }
}
