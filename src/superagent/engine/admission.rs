//! What code decides about a message before any model sees it.

use anyhow::{Result, ensure};

use super::{Engine, clip};
use crate::config::Initiative;
use crate::superagent::model::*;

/// With its wrapping, a message must fit the 1 MiB that Codex takes.
pub const MAX_TEXT: usize = 256 << 10;
const MAX_NAME: usize = 300;
/// What stays in memory, and what the Router sees unless it reads on.
const PREVIEW: usize = 2000;
const MAX_WAITING: usize = 1000;
const MAX_REASON: usize = 500;

pub fn check_size(text: &str) -> Result<()> {
    let (length, most) = (text.len(), MAX_TEXT >> 10);
    ensure!(!text.trim().is_empty(), "the message is empty");
    ensure!(length <= MAX_TEXT, "the message has {length} bytes; the most is {most} KiB");
    Ok(())
}

impl Engine {
    /// The caller has checked that the store has no message with this key.
    pub fn receive(&mut self, now: Millis, mut message: Message) -> Result<u64> {
        let length = message.text.len();
        check_size(&message.text)?;
        for name in [&message.key, &message.thread.0, &message.sender.id] {
            ensure!(
                name.len() <= MAX_NAME && !name.contains(char::is_control),
                "an id, a thread or a sender is one line of at most {MAX_NAME} bytes"
            );
        }
        let waiting = self.triggers.iter().filter(|it| it.candidate.is_some()).count();
        ensure!(
            waiting < MAX_WAITING || message.ticket.is_some(),
            "{MAX_WAITING} messages already wait for the Router; send this one later"
        );
        if let Some(ticket) = message.ticket {
            message.thread = self.ticket(ticket)?.mandate.reply_to.clone();
        }

        let (id, preview) = (self.triggers.next_id(), clip(&message.text, PREVIEW).to_owned());
        let text = std::mem::replace(&mut message.text, preview);
        self.triggers.insert(Trigger {
            id,
            at: now,
            message: message.clone(),
            length,
            candidate: None,
            failures: 0,
            decisions: Vec::new(),
            is_acknowledged: false,
        });
        self.admit(now, id, &message, &text.to_lowercase());
        self.texts.push((id, text));
        Ok(id)
    }

    fn admit(&mut self, now: Millis, id: u64, message: &Message, text: &str) {
        let admitted = self.memory.policy.admits(&message.sender);
        let directs = !message.missed && (admitted || message.sender.standing == Standing::Check);
        let owners = self.tickets.ids(|it| it.stage.is_open() && it.owns(&message.thread));
        let is_for_owner = owners.len() == 1 && (!message.loose || self.is_stop_word(text));
        let only_owner = owners.first().copied().filter(|_| is_for_owner);
        let named = message.ticket.filter(|_| admitted).map(|id| self.successor(id));
        let owner = named.or(only_owner).filter(|_| directs);

        let listens = |it: &Ticket| it.stage.is_open() && it.follows(&message.thread);
        let listeners =
            self.tickets.ids(|it| !message.loose && listens(it) && Some(it.id) != owner);
        listeners.iter().for_each(|ticket| self.add_input(*ticket, Said::Context(id)));

        let is_owned = !owners.is_empty() && !message.loose;
        let (verdict, ticket, reason) = match (owner, self.gate(message, text, is_owned)) {
            (Some(ticket), _) if admitted && self.is_stop_word(text) => {
                self.stop_for(now, ticket, id);
                (Verdict::Stopped, Some(ticket), "it is a stop word")
            }
            (Some(ticket), _) => {
                let ticket = self.follow_up(now, ticket, id, admitted);
                (Verdict::FollowUp, Some(ticket), "it is on the Ticket's own Thread")
            }
            (None, Ok(Strength::Explicit)) if message.missed => {
                (Verdict::Held, None, "it came while the switch was off")
            }
            (None, Ok(_)) if message.missed => {
                (Verdict::Filtered, None, "it came while the switch was off, and asks nothing")
            }
            (None, Ok(strength)) => return self.nominate(id, strength),
            (None, Err(reason)) if listeners.is_empty() => (Verdict::Filtered, None, reason),
            (None, Err(reason)) => (Verdict::Context, listeners.first().copied(), reason),
        };
        self.decide(now, id, Decider::Code, verdict, ticket, reason);
    }

    /// Whether the Router gets to see it, or why not. `text` is in lower case.
    fn gate(&self, message: &Message, text: &str, owned: bool) -> Result<Strength, &'static str> {
        let policy = &self.memory.policy;
        let has_any = |words: &[String]| words.iter().any(|word| text.contains(word));
        match message.sender.standing {
            Standing::Bot | Standing::Check => Err("the sender is a bot"),
            _ if !policy.admits(&message.sender) => Err("the sender is not on the allow list"),
            _ if owned => Ok(Strength::Explicit),
            _ if has_any(&policy.ignore) => Err("it has a word of the ignore list"),
            _ if message.addressed => Ok(Strength::Explicit),
            _ if policy.mode == Initiative::Off => Err("it asks nothing, and the mode is off"),
            _ if policy.rules.is_empty() => Err("it asks nothing, and there are no rules"),
            _ if !policy.watch.is_empty() && !has_any(&policy.watch) => {
                Err("it asks nothing, and has no word of the watch list")
            }
            _ => Ok(Strength::Inferred),
        }
    }

    /// The last admitted person's words there still wait for the Router as a request, or ours came
    /// after them.
    pub fn is_in_conversation(&self, thread: &Thread) -> bool {
        let admits = |it: &Trigger| self.memory.policy.admits(&it.message.sender);
        self.triggers.iter().rfind(|it| it.message.thread == *thread && admits(it)).is_some_and(
            |last| {
                last.candidate == Some(Strength::Explicit)
                    || self
                        .replies
                        .iter()
                        .any(|reply| reply.thread == *thread && reply.at >= last.at)
            },
        )
    }

    fn is_stop_word(&self, text: &str) -> bool {
        let word = text.trim_matches(|c: char| !c.is_alphanumeric());
        self.memory.policy.stop_words.iter().any(|stop| stop == word)
    }

    pub(super) fn nominate(&mut self, id: u64, strength: Strength) {
        if let Some(trigger) = self.triggers.edit(id) {
            (trigger.candidate, trigger.failures) = (Some(strength), 0);
        }
    }

    pub(super) fn decide(
        &mut self,
        at: Millis,
        id: u64,
        by: Decider,
        verdict: Verdict,
        ticket: Option<u64>,
        reason: &str,
    ) {
        let (policy, reason) = (self.memory.policy_version, clip(reason, MAX_REASON).to_owned());
        if let Some(trigger) = self.triggers.edit(id) {
            trigger.candidate = None;
            trigger.decisions.push(Decision { at, verdict, by, reason, ticket, policy });
        }
    }

    /// The user's word for a message that started nothing: the Router takes it as a request.
    pub fn start_message(&mut self, now: Millis, id: u64) -> Result<()> {
        let trigger = self.trigger(id)?;
        use Verdict::*;
        ensure!(
            matches!(
                trigger.verdict(),
                Some(Held | Unavailable | WouldAccept | Ignored | Filtered)
            ),
            "message {id} is already being dealt with"
        );
        ensure!(
            self.memory.policy.admits(&trigger.message.sender),
            "{} is not on the allow list",
            trigger.message.sender.id
        );
        self.decide(now, id, Decider::User, Returned, None, "the user asked for it");
        self.nominate(id, Strength::Explicit);
        self.router.forgive();
        Ok(())
    }

    pub fn dismiss_message(&mut self, now: Millis, id: u64) -> Result<()> {
        let trigger = self.trigger(id)?;
        ensure!(trigger.needs_you() || trigger.candidate.is_some(), "message {id} is not waiting");
        self.decide(now, id, Decider::User, Verdict::Ignored, None, "the user dismissed it");
        Ok(())
    }

    /// The sender has taken back the message with this key. A request stops, and a follow-up is kept
    /// from a Worker that has yet to get it. Nobody is told, since no reply can go under it.
    pub fn withdraw(&mut self, now: Millis, source: &str, key: &str) {
        const RECALLED: &str = "its sender recalled the message";
        let is_it = |it: &&Trigger| it.message.key == key && it.message.thread.source() == source;
        let found = self.triggers.iter().find(is_it);
        if let Some(trigger) = found {
            let (id, waits) = (trigger.id, trigger.candidate.is_some() || trigger.needs_you());
            if waits {
                self.decide(now, id, Decider::Code, Verdict::Ignored, None, RECALLED);
            }
            let unread = Input { said: Said::FollowUp(id), progress: Progress::Waiting };
            for ticket in self.tickets.ids(|it| it.inputs.contains(&unread)) {
                let inputs = self.tickets.edit(ticket).into_iter().flat_map(|it| &mut it.inputs);
                // The Ticket may be queued for this alone.
                for input in inputs.filter(|input| **input == unread) {
                    input.said =
                        Said::Note("A follow-up was recalled before it reached you.".into());
                }
            }
        }
        let is_its = |it: &Ticket| it.request == key && it.mandate.reply_to.source() == source;
        for id in self.tickets.ids(|it| it.stage.is_open() && is_its(it)) {
            self.end_ticket(id, Stage::Stopped, RECALLED);
        }
    }

    /// Takes from people who are no longer admitted whatever they have set going.
    pub(super) fn revalidate(&mut self, now: Millis) {
        const REMOVED: &str = "the sender is no longer on the allow list";
        let policy = self.memory.policy.clone();
        let removed =
            |sender: &Sender| sender.standing == Standing::Person && !policy.admits(sender);
        let theirs = self.triggers.ids(|trigger| removed(&trigger.message.sender));
        for id in self.triggers.ids(|it| it.candidate.is_some() && theirs.contains(&it.id)) {
            self.decide(now, id, Decider::Code, Verdict::Filtered, None, REMOVED);
        }
        for id in self.tickets.ids(|it| it.stage.is_open() && removed(&it.mandate.sender)) {
            self.end_ticket(id, Stage::Stopped, REMOVED);
        }
        // Also in Tickets that have ended, since those can be taken up again.
        let is_theirs = |it: &Input| matches!(it.said, Said::FollowUp(id) if theirs.contains(&id));
        for id in self.tickets.ids(|ticket| ticket.inputs.iter().any(is_theirs)) {
            for input in self.tickets.edit(id).into_iter().flat_map(|it| &mut it.inputs) {
                if let Said::FollowUp(trigger) = input.said
                    && theirs.contains(&trigger)
                {
                    input.said = Said::Context(trigger);
                }
            }
        }
    }
}
