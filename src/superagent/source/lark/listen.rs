//! Keeps the long connection up, hands in what comes over it, and catches up on what did not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Mutex, Notify, OnceCell};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::api::Error;
use super::fields::is_id;
use super::marks::{Interest, Interests, Mark, Marks};
use super::message::{ChatMessage, Place, recalled};
use super::resource::Link;
use super::socket::{Heard, Pace, Socket};
use super::{App, NAME};
use crate::superagent::engine::check_size;
use crate::superagent::model::{Grant, Message, Millis, Resource, Sender, Standing};
use crate::superagent::now;
use crate::superagent::source::Inbox;

/// A request that is older waits for the user's word, whatever kept it.
const STALE: Millis = 7 * 24 * 3_600_000;
const CLOSED: [i64; 3] = [230001, 230002, 230013];
/// A topic that is gone, or is from before the bot joined.
const HIDDEN: [i64; 3] = [230019, 230073, 230110];
const MAX_NAMES: usize = 2000;
const MAX_RECALLS: usize = 2000;
/// An event must be acknowledged within this time, with or without its sender's name.
const DEADLINE: Duration = Duration::from_secs(3);
/// For all names within one [`DEADLINE`], since each wait also holds up the events behind.
const NAME_TIME: Duration = Duration::from_millis(800);
/// A connection that has lasted this long was no failure.
const SOUND: Duration = Duration::from_secs(60);
/// Between tries at a history that cannot be read. Each counts against the monthly quota.
const PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(3600));
/// How often to see whether a quiet chat's turn has come, which takes no call.
const LOOK_EVERY: Duration = Duration::from_secs(60);

struct Listener {
    app: Arc<App>,
    inbox: Inbox,
    /// The bot's open id. The connection does not wait for it: an app has to be connected before it
    /// can be published, and may have no bot until then.
    bot: OnceCell<String>,
    marks: Mutex<Marks>,
    /// A direct chat has been heard from, so its history may be due.
    stirred: Notify,
    names: Arc<Mutex<BTreeMap<String, Option<String>>>>,
    /// When the current [`NAME_TIME`] began.
    naming_since: Mutex<Option<Instant>>,
    /// The latest messages to be recalled, since Lark may send one after its recall.
    recalls: Mutex<VecDeque<String>>,
}

pub async fn listen(app: Arc<App>, inbox: Inbox) {
    let stored = inbox.cursor(&app.api.app_id).await;
    let marks = Mutex::new(Marks::load(stored.as_deref(), &app.settings.groups, now()));
    let (bot, stirred, names, naming_since, recalls) = Default::default();
    let listener = Listener { app, inbox, bot, marks, stirred, names, naming_since, recalls };
    let (mut pace, mut failures, mut pause) = (Pace::default(), 0, PAUSE.0);
    loop {
        let began = Instant::now();
        let Err(error) = listener.connect(&mut pace, &mut pause).await;
        failures = if began.elapsed() > SOUND { 0 } else { failures + 1 };
        listener.inbox.set_fault(Some(format!("not connected: {error:#}")));
        sleep(pace.pause(failures)).await;
    }
}

impl Listener {
    /// Lasts as long as one connection.
    async fn connect(&self, pace: &mut Pace, pause: &mut Duration) -> Result<Infallible> {
        let interests = self.interests().await;
        self.mark(|marks| marks.begin_gap(&interests, now())).await?;

        let socket = Socket::open(&self.app.api).await?;
        self.inbox.set_fault(None);
        tokio::select! {
            ended = self.receive(socket, pace) => ended,
            never = self.catch_up(pause) => Ok(never),
        }
    }

    async fn receive(&self, mut socket: Socket, pace: &mut Pace) -> Result<Infallible> {
        loop {
            *pace = socket.pace;
            match socket.next().await? {
                Heard::Event(payload, event) => {
                    let stored = self.take_event(&payload).await;
                    socket.acknowledge(event, stored.is_ok()).await?;
                    if let Err(error) = stored {
                        tracing::warn!("lark: an event is left to come again: {error:#}");
                    }
                }
                Heard::Pong(pinged) => self.mark(|marks| marks.keep_up(pinged)).await?,
            }
        }
    }

    async fn bot(&self) -> Result<&str> {
        Ok(self.bot.get_or_try_init(async || self.app.bot().await.map(|(id, _)| id)).await?)
    }

    /// Changes the marks, and stores them.
    async fn mark(&self, change: impl FnOnce(&mut Marks)) -> Result<()> {
        let mut marks = self.marks.lock().await;
        change(&mut marks);
        self.inbox.set_cursor(&self.app.api.app_id, marks.stored()?).await
    }

    /// Fails only if it could be of use and was not stored.
    async fn take_event(&self, payload: &[u8]) -> Result<()> {
        if let Some(id) = recalled(payload) {
            let mut recalls = self.recalls.lock().await;
            recalls.push_front(id.clone());
            recalls.truncate(MAX_RECALLS);
            drop(recalls);
            return self.inbox.withdraw(id).await;
        }
        let Some((message, is_direct)) = ChatMessage::from_event(payload) else { return Ok(()) };
        if is_direct {
            self.mark(|marks| marks.hear_directly(&message.chat, message.at)).await?;
            self.stirred.notify_one();
        } else if !self.app.settings.groups.contains(&message.chat) {
            return Ok(());
        }
        self.take(&message, is_direct).await
    }

    async fn take(&self, message: &ChatMessage, is_direct: bool) -> Result<()> {
        let ours = [self.bot().await?, &self.app.api.app_id];
        let text = message.text(&ours).filter(|text| check_size(text).is_ok());
        let Some(text) = text.filter(|_| !ours.contains(&message.sender.as_str())) else {
            return Ok(());
        };
        let loose = is_direct && message.topic.is_none();
        let root = (!loose).then(|| message.root.clone());
        let thread = Place { chat: message.chat.clone(), root }.thread();
        // In a direct chat, what replies to a request or to our reply to it is for that Ticket.
        let mut ticket = None;
        if is_direct && message.root != message.id {
            let chat = Place { chat: message.chat.clone(), root: None }.thread();
            let mut open = self.inbox.open_tickets().await.into_iter();
            ticket = open.find(|it| it.request == message.root && it.owns(&chat)).map(|it| it.id);
        }
        let addressed = is_direct
            || message.mentions(&ours)
            || self.inbox.is_in_conversation(thread.clone()).await;
        let linked =
            Link::all_in(&text, &self.app.api.base).into_iter().map(|it| (it, Grant::Linked));
        let resources = linked.chain(self.app.listed().map(|link| (link, Grant::Setting)));
        let message = Message {
            key: message.id.clone(),
            thread,
            sender: Sender {
                id: format!("{NAME}:{}", message.sender),
                standing: if message.by_person { Standing::Person } else { Standing::Bot },
                name: self.sender_name(message).await,
            },
            addressed,
            missed: message.at < now() - STALE || self.inbox.was_off(message.at).await,
            resources: resources
                .map(|(it, grant)| Resource { name: it.to_string(), grant })
                .collect(),
            text,
            ticket,
            origin: None,
            loose,
        };
        if self.recalls.lock().await.contains(&message.key) {
            return Ok(());
        }
        self.inbox.submit(message).await.map(drop)
    }

    /// An event has none, so the message is fetched, once for each sender. A name that comes too late
    /// serves for their next message.
    async fn sender_name(&self, message: &ChatMessage) -> Option<String> {
        let known = self.names.lock().await.get(&message.sender).cloned();
        if let Some(name) = message.sender_name.clone().map(Some).or(known) {
            return name;
        }
        let (app, names) = (self.app.clone(), self.names.clone());
        let (id, sender) = (message.id.clone(), message.sender.clone());
        let fetch = tokio::spawn(async move {
            let name = match app.api.message(&id).await {
                Ok(message) => message?.sender_name,
                Err(Error::Refused { .. }) => None,
                Err(_) => return None,
            };
            let mut names = names.lock().await;
            if names.len() >= MAX_NAMES {
                names.clear();
            }
            names.insert(sender, name.clone());
            name
        });
        let began = {
            let mut since = self.naming_since.lock().await;
            since.take_if(|since| since.elapsed() > DEADLINE);
            *since.get_or_insert_with(Instant::now)
        };
        timeout_at(began + NAME_TIME, fetch).await.ok()?.ok()?
    }

    /// Reads each history that is behind when it is due, until none is. `pause` outlasts the
    /// connection, so that a lasting refusal is not tried from the shortest pause after each sleep.
    async fn catch_up(&self, pause: &mut Duration) -> Infallible {
        loop {
            let fault = self.read_due().await.err();
            self.inbox.set_fault(fault.as_ref().map(|error| format!("{error:#}")));
            if let Some(error) = fault {
                let wait = if is_spent(&error) { PAUSE.1 } else { *pause };
                *pause = PAUSE.1.min(*pause * 2);
                sleep(wait).await;
                continue;
            }
            *pause = PAUSE.0;
            if !self.marks.lock().await.is_behind() {
                return std::future::pending().await;
            }
            timeout(LOOK_EVERY, self.stirred.notified()).await.ok();
        }
    }

    async fn read_due(&self) -> Result<()> {
        self.bot().await?;
        let interests = self.interests().await;
        let due = self.marks.lock().await.due(&interests, now());
        let (mut outcome, mut unreadable) = (Ok(()), BTreeSet::new());
        for (place, mark) in due {
            if unreadable.contains(&place.chat) {
                continue;
            }
            match self.read_history(&place, mark).await {
                Err(error) if is_spent(&error) => return Err(error),
                Err(error) => {
                    outcome = Err(error.context(format!("cannot catch up on {}", place.chat)));
                    unreadable.extend(place.root.is_none().then_some(place.chat));
                }
                Ok(()) => {}
            }
        }
        outcome
    }

    async fn read_history(&self, place: &Place, mark: Mark) -> Result<()> {
        let (api, began) = (&self.app.api, now());
        let is_direct = self.marks.lock().await.is_direct(&place.chat);
        let (mut messages, mut topic) = (Vec::new(), mark.topic);
        match &place.root {
            None => match api.messages_since("chat", &place.chat, mark.read_to).await {
                // Its person has left, or may no longer use the app.
                Err(error) if is_direct && error.is_any(&CLOSED) => {}
                listed => messages = listed?,
            },
            Some(root) if topic.is_none() => match api.message(root).await {
                // It is gone, which must not hold up the rest.
                Err(Error::Refused { .. }) => {}
                root => topic = root?.and_then(|root| root.topic),
            },
            Some(_) => {}
        }
        let mut topics: BTreeSet<String> = {
            let marks = self.marks.lock().await;
            let new = messages.iter().filter(|it| !marks.has_topic(&it.chat, &it.root));
            new.filter_map(|it| it.topic.clone()).collect()
        };
        topics.extend(topic.clone());
        for topic in topics {
            match api.messages_since("thread", &topic, mark.read_to).await {
                Err(error) if error.is_any(&HIDDEN) || error.is_any(&CLOSED) => {}
                inside => messages.extend(inside?),
            }
        }
        messages.reverse();
        messages.sort_by_key(|message| message.at);
        for message in &messages {
            self.take(message, is_direct).await.context("a message was not stored")?;
        }
        self.mark(|marks| {
            marks.caught_up(place, began, topic);
            if let Some(last) = messages.last().filter(|_| is_direct) {
                marks.hear_directly(&last.chat, last.at);
            }
        })
        .await
    }

    /// Where somebody may have written to an open Ticket, or after a reply.
    async fn interests(&self) -> Interests {
        let mut interests = Interests::new();
        let mut note = |place: Place, at: Millis, is_open: bool| {
            if place.root.as_deref().is_none_or(is_id) {
                let Interest { active, has_ticket } = interests.entry(place).or_default();
                (*active, *has_ticket) = (at.max(*active), is_open || *has_ticket);
            }
        };
        for (thread, at) in self.inbox.answered_since(now() - STALE).await {
            Place::of(&thread).into_iter().for_each(|place| note(place, at, false));
        }
        for ticket in self.inbox.open_tickets().await {
            for place in ticket.subscriptions.iter().filter_map(|it| Place::of(&it.thread)) {
                let root = place.root.clone().or_else(|| Some(ticket.request.clone()));
                note(Place { root, ..place.clone() }, ticket.created, true);
                note(place, ticket.created, true);
            }
        }
        interests
    }
}

fn is_spent(error: &anyhow::Error) -> bool {
    error.downcast_ref() == Some(&Error::Spent)
}
