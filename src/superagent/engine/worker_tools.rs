//! What a Worker's own tools do.

use anyhow::{Context, Result, ensure};

use super::workers::Worker;
use super::{Engine, clip, outbox};
use crate::superagent::model::*;

const MAX_POSTS: usize = 20;

impl Engine {
    /// The Ticket, for a tool that acts outside and so must not outlast the run.
    pub fn working_ticket(&self, id: u64) -> Result<&Ticket> {
        self.check_working(id)?;
        self.ticket(id)
    }

    /// The Worker's tool, for a message to its own Thread ahead of its report. A repeat, as after a
    /// restart, is not sent again.
    pub fn post(&mut self, now: Millis, id: u64, text: &str) -> Result<()> {
        outbox::check_text(text)?;
        let is_its = |it: &&Reply| it.ticket == Some(id) && it.kind == ReplyKind::Notice;
        let posts: Vec<_> = self.replies.iter().filter(is_its).collect();
        if posts.iter().all(|post| post.text != text) {
            ensure!(posts.len() < MAX_POSTS, "a Ticket sends at most {MAX_POSTS} messages");
            self.announce(now, id, ReplyKind::Notice, text, false);
        }
        Ok(())
    }

    fn check_working(&self, id: u64) -> Result<&Worker> {
        let worker = self.workers.get(&id).filter(|worker| worker.ending.is_none());
        worker.context("this run is being ended")
    }

    /// The Worker's tool.
    pub fn report(&mut self, now: Millis, id: u64, report: Report) -> Result<()> {
        outbox::check_text(&report.text)?;
        let is_steering = self.check_working(id)?.activity.is_steering();
        let has_news = is_steering || self.has_news_for_run(self.ticket(id)?);
        let found = self.tickets.edit(id).zip(self.workers.get_mut(&id));
        let (ticket, worker) = found.context("the Ticket is gone")?;
        match report.state {
            Reported::Progress => ticket.note = clip(&report.text, 200).into(),
            Reported::Answer => self.answer_follow_up(now, id, &report.text)?,
            _ => {
                ensure!(
                    !has_news,
                    "a follow-up has come. Act on it, then report again; if you cannot see it, \
                     end your turn and it comes"
                );
                ensure!(
                    !worker.activity.has_background()
                        || std::mem::replace(&mut worker.warned, true),
                    "a command of yours still runs, and this report would end it. Wait for it, or \
                     report an `answer` and go on. If you no longer need it, report this again"
                );
                ticket.move_inputs(Progress::Delivered, Progress::Read);
                (ticket.report, ticket.check.began_with) = (Some(report), None);
            }
        }
        Ok(())
    }

    /// Each follow-up can have one answer ahead of the report.
    pub(super) fn answer_follow_up(&mut self, now: Millis, id: u64, text: &str) -> Result<()> {
        outbox::check_text(text)?;
        let asked = self.workers.get_mut(&id).and_then(|worker| worker.unanswered.take());
        let asked = asked.context("no follow-up waits for an answer")?;
        if let Some(reply) = self.announce(now, id, ReplyKind::Answer, text, true) {
            reply.trigger = Some(asked);
        }
        Ok(())
    }

    /// The Worker's tool, for a follow-up that is other work. Each can be handed back once.
    pub fn hand_back(&mut self, now: Millis, id: u64, message: u64, reason: &str) -> Result<()> {
        self.check_working(id)?;
        let (ticket, trigger) = (self.ticket(id)?, self.trigger(message)?);
        ensure!(
            ticket.inputs.iter().any(|input| input.said == Said::FollowUp(message))
                && self.memory.policy.admits(&trigger.message.sender),
            "message {message} is not a person's follow-up to this Ticket"
        );
        ensure!(
            trigger.decisions.iter().all(|decision| decision.by != Decider::Worker),
            "message {message} has been handed back before; it is yours"
        );
        if let Some(ticket) = self.tickets.edit(id) {
            ticket.inputs.retain(|input| input.said != Said::FollowUp(message));
        }
        self.decide(now, message, Decider::Worker, Verdict::Returned, Some(id), reason);
        self.nominate(message, Strength::Explicit);
        Ok(())
    }
}
