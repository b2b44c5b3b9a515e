//! Replies, which leave in order for each Thread and are tried until they arrive or never can.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::{Action, Engine};
use crate::superagent::model::*;

const MAX_REPLY: usize = 16 << 10;
const FIRST_WAIT: Millis = 5_000;
const LONGEST_WAIT: Millis = 300_000;
/// About a week of tries. Later replies to the Thread wait behind it meanwhile.
const MAX_ATTEMPTS: u32 = 2000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Receipt {
    /// The pull request that has the Ticket's changes. The Ticket then owns its Thread too.
    pub opened: Option<Thread>,
    /// Why the changes could not go with the reply.
    pub withheld: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Undelivered {
    /// It may have arrived all the same. `wait` is the least that the service asks for.
    Later { reason: String, wait: Millis },
    /// Another try would end the same way, until the user has changed something.
    Never(String),
}

pub(super) fn check_text(text: &str) -> Result<()> {
    ensure!(!text.trim().is_empty(), "the text is empty");
    ensure!(text.len() <= MAX_REPLY, "the text has over {MAX_REPLY} bytes; put the rest in a file");
    Ok(())
}

const READY: Delivery = Delivery::Waiting { due: 0, error: None };

impl Engine {
    fn new_reply(&self, at: Millis, thread: Thread, kind: ReplyKind, text: &str) -> Reply {
        let id = self.replies.next_id();
        Reply {
            id,
            key: format!("{}-{id}", self.memory.identity),
            at,
            thread,
            ticket: None,
            trigger: None,
            kind,
            text: text.into(),
            delivery: READY,
            attempts: 0,
            answers: None,
            publishes: false,
            postscript: None,
            needs_you: false,
        }
    }

    /// To the Thread of a message.
    pub(super) fn answer(
        &mut self,
        now: Millis,
        trigger: u64,
        ticket: Option<u64>,
        kind: ReplyKind,
        text: &str,
    ) {
        let Some(asked) = self.triggers.get(trigger) else { return };
        let reply = self.new_reply(now, asked.message.thread.clone(), kind, text);
        self.replies.insert(Reply { trigger: Some(trigger), ticket, ..reply });
    }

    /// To the Thread in a Ticket's Mandate, or to its pull request.
    pub(super) fn announce(
        &mut self,
        now: Millis,
        id: u64,
        kind: ReplyKind,
        text: &str,
        draft: bool,
    ) -> Option<&mut Reply> {
        let (thread, answers) = self.audience(self.tickets.get(id)?);
        let reply = self.new_reply(now, thread, kind, text);
        let delivery = if draft { Delivery::Draft } else { READY };
        let reply_id = reply.id;
        self.replies.insert(Reply { ticket: Some(id), delivery, answers, ..reply });
        self.replies.edit(reply_id)
    }

    /// The Router's tool. With no text, the draft goes as it is.
    pub fn word_reply(&mut self, id: u64, text: Option<&str>) -> Result<()> {
        text.map(check_text).transpose()?;
        let in_batch = self.batch().is_some_and(|batch| batch.drafts.contains(&id));
        let reply = self.replies.edit(id).filter(|it| in_batch && it.delivery == Delivery::Draft);
        let reply = reply.with_context(|| format!("report {id} awaits no reply"))?;
        if let Some(text) = text {
            reply.text = text.into();
        }
        self.release_draft(id);
        Ok(())
    }

    pub(super) fn release_draft(&mut self, id: u64) {
        if let Some(reply) = self.replies.edit(id).filter(|it| it.delivery == Delivery::Draft) {
            reply.text.extend(reply.postscript.take().map(|words| format!("\n\n{words}")));
            reply.delivery = READY;
        }
    }

    /// The user's word for a dropped reply. Changes that were to go with it need a retry of their Ticket.
    pub fn resend(&mut self, id: u64) -> Result<()> {
        let reply = self.settle_dropped(id)?;
        // More than one attempt makes the source look whether it has arrived after all.
        (reply.delivery, reply.publishes, reply.attempts) = (READY, false, 1);
        Ok(())
    }

    pub fn discard_reply(&mut self, id: u64) -> Result<()> {
        self.settle_dropped(id).map(drop)
    }

    fn settle_dropped(&mut self, id: u64) -> Result<&mut Reply> {
        let reply = self.replies.edit(id).filter(|it| matches!(it.delivery, Delivery::Dropped(_)));
        let reply = reply.with_context(|| format!("there is no undelivered reply {id}"))?;
        reply.needs_you = false;
        Ok(reply)
    }

    /// The first unsent reply of each Thread, and when it is due.
    fn next_replies(&self) -> impl Iterator<Item = (u64, Millis)> {
        let mut threads = BTreeSet::new();
        let heads =
            self.replies.iter().filter(move |it| it.is_pending() && threads.insert(&it.thread));
        heads.filter_map(|reply| match reply.delivery {
            Delivery::Waiting { due, .. } if !self.sending.contains(&reply.id) => {
                Some((reply.id, due))
            }
            _ => None,
        })
    }

    pub(super) fn reply_deadlines(&self) -> impl Iterator<Item = Millis> {
        self.next_replies().map(|(_, due)| due)
    }

    pub(super) fn send_replies(&mut self, now: Millis) {
        for (id, _) in self.next_replies().filter(|(_, due)| *due <= now).collect::<Vec<_>>() {
            let may_publish = self.replies.get(id).is_some_and(|it| self.may_publish(it));
            let Some(reply) = self.replies.edit(id) else { continue };
            reply.attempts += 1;
            reply.publishes &= may_publish;
            self.sending.insert(id);
            self.actions.push(Action::Send(reply.clone()));
        }
    }

    pub fn delivered(&mut self, now: Millis, id: u64, outcome: Result<Receipt, Undelivered>) {
        self.sending.remove(&id);
        let Some(reply) = self.replies.edit(id) else { return };
        match outcome {
            Ok(receipt) => {
                reply.delivery = Delivery::Sent;
                if let Some(ticket) = reply.ticket.filter(|_| reply.publishes) {
                    self.published(ticket, receipt);
                }
            }
            Err(Undelivered::Later { reason, wait }) if reply.attempts < MAX_ATTEMPTS => {
                let backoff = FIRST_WAIT << reply.attempts.saturating_sub(1).min(10);
                let due = now + backoff.min(LONGEST_WAIT).max(wait);
                reply.delivery = Delivery::Waiting { due, error: Some(reason) };
            }
            Err(Undelivered::Never(reason) | Undelivered::Later { reason, .. }) => {
                reply.needs_you = reply.kind != ReplyKind::Acknowledgement;
                reply.delivery = Delivery::Dropped(reason.clone());
                if let Some(ticket) = reply.ticket.filter(|_| reply.publishes) {
                    self.published(ticket, Receipt { opened: None, withheld: Some(reason) });
                }
            }
        }
    }
}
