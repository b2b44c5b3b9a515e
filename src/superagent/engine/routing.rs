//! The Router's batches, and the checks on what it decides.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{Action, Engine, RouterMemory, clip};
use crate::config::Initiative;
use crate::protocol::run::Permission;
use crate::superagent::language::{Language, Notice};
use crate::superagent::model::*;

const MAX_BATCH: usize = 20;
const MAX_DRAFTS: usize = 5;
const BATCH_TIME: Millis = 180_000;
/// The waits after the first and the later failed batches in a row.
const BACKOFF: [Millis; 3] = [1_000, 10_000, 60_000];
const MAX_FAILURES: u32 = 3;
/// About 50,000 tokens. Past it the Router begins a new conversation, from the stored state.
const MAX_WEIGHT: usize = 200 << 10;
const MAX_TITLE: usize = 120;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Batch {
    pub triggers: Vec<u64>,
    /// Replies to put into words.
    pub drafts: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Router {
    batch: Option<Batch>,
    expires: Option<Millis>,
    not_before: Millis,
    failures: usize,
    error: Option<String>,
    /// It waits for a spent plan, and not after a failure.
    is_limited: bool,
}

impl Router {
    pub fn deadlines(&self) -> impl Iterator<Item = Millis> {
        self.expires.into_iter().chain([self.not_before])
    }

    pub fn forgive(&mut self) {
        self.not_before = 0;
    }

    /// Gives the batch under way more time.
    pub fn extend(&mut self, time: Millis) {
        self.expires = self.expires.map(|at| at + time);
    }
}

/// One decision of the Router's, as its tool takes it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Routing {
    pub message: u64,
    pub action: Option<Choice>,
    pub reason: String,
    pub title: String,
    pub repository: bool,
    pub read_only: bool,
    pub skill: Option<String>,
    pub rule: String,
    pub evidence: String,
    pub ticket: Option<u64>,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Accept,
    Attach,
    Answer,
    Stop,
    Ignore,
}

impl Engine {
    pub(super) fn assess(&mut self, now: Millis) {
        let mut drafts = self.replies.ids(|reply| reply.delivery == Delivery::Draft);
        if now < self.router.not_before {
            if self.router.is_limited {
                self.acknowledge_requests(now, self.router.not_before);
            }
            // A result does not wait for a Router that is down.
            return drafts.into_iter().for_each(|id| self.release_draft(id));
        }
        if self.router.batch.is_some() {
            return;
        }
        let waiting = |strength| self.triggers.ids(|it| it.candidate == Some(strength));
        let mut triggers = [waiting(Strength::Explicit), waiting(Strength::Inferred)].concat();
        triggers.truncate(MAX_BATCH);
        triggers.sort_unstable();
        drafts.truncate(MAX_DRAFTS);
        if !triggers.is_empty() || !drafts.is_empty() {
            let batch = Batch { triggers, drafts };
            (self.router.batch, self.router.expires) =
                (Some(batch.clone()), Some(now + BATCH_TIME));
            self.actions.push(Action::Assess(batch));
        }
    }

    pub(super) fn watch_router(&mut self, now: Millis) {
        if self.router.expires.is_some_and(|at| at <= now) {
            self.actions.push(Action::EndRouter);
            let late = format!("the Router took over {} seconds", BATCH_TIME / 1000);
            self.router_finished(now, Err(late));
        }
    }

    /// The Router's turn is over. What it left undecided is tried again, a few times.
    pub fn router_finished(&mut self, now: Millis, outcome: Result<(), String>) {
        let Some(batch) = self.router.batch.take() else { return };
        self.router.expires = None;
        self.memory.router.briefed |= outcome.is_ok();
        batch.drafts.into_iter().for_each(|id| self.release_draft(id));
        let left =
            self.triggers.ids(|it| it.candidate.is_some() && batch.triggers.contains(&it.id));
        let error = match outcome {
            Ok(()) if left.is_empty() => return self.router = Router::default(),
            Ok(()) => "the Router made no decision".to_owned(),
            Err(error) => error,
        };
        for id in left {
            let Some(trigger) = self.triggers.edit(id) else { continue };
            trigger.failures += 1;
            if trigger.failures < MAX_FAILURES {
                continue;
            }
            let language = Language::of(&trigger.message.text);
            if trigger.candidate == Some(Strength::Inferred) {
                self.decide(now, id, Decider::Code, Verdict::Ignored, None, &error);
                continue;
            }
            self.decide(now, id, Decider::Code, Verdict::Unavailable, None, &error);
            let text = language.say(Notice::Unavailable, "", "");
            self.answer(now, id, None, ReplyKind::Failure, &text);
        }
        self.router.not_before = now + BACKOFF[self.router.failures.min(BACKOFF.len() - 1)];
        self.router.failures += 1;
        (self.router.error, self.router.is_limited) = (Some(error), false);
    }

    /// Leaves the batch's messages no further try, for a failure that would only come again.
    pub fn spend_routers_tries(&mut self) {
        for id in self.router.batch.iter().flat_map(|batch| &batch.triggers) {
            if let Some(trigger) = self.triggers.edit(*id) {
                trigger.failures = MAX_FAILURES;
            }
        }
    }

    /// A spent plan keeps the Router from its batch, which is no failure of the messages in it.
    pub fn router_postponed(&mut self, until: Millis) {
        self.router = Router { not_before: until, is_limited: true, ..Router::default() };
    }

    /// When the Router is next asked, while it has to wait.
    pub fn router_waits_until(&self, now: Millis) -> Option<Millis> {
        let has_work = self.triggers.iter().any(|it| it.candidate.is_some());
        Some(self.router.not_before).filter(|at| *at > now && has_work)
    }

    pub fn batch(&self) -> Option<&Batch> {
        self.router.batch.as_ref()
    }

    /// Why the last batch failed.
    pub fn router_error(&self) -> Option<&str> {
        self.router.error.as_deref()
    }

    /// Whether the Router's conversation can go on under this charter. If not, it is forgotten.
    pub fn keep_router(&mut self, charter: &str) -> bool {
        let known = &self.memory.router;
        let keep =
            known.conversation.is_some() && known.charter == charter && known.weight < MAX_WEIGHT;
        if !keep {
            self.memory.router = RouterMemory { charter: charter.into(), ..Default::default() };
        }
        keep
    }

    pub fn set_router_conversation(&mut self, conversation: Option<String>) {
        self.memory.router.conversation = conversation;
    }

    pub fn weigh_router(&mut self, bytes: usize) {
        self.memory.router.weight += bytes;
    }

    /// Applies one decision, or refuses it and changes nothing. Gives the Ticket that it concerns.
    pub fn route(&mut self, now: Millis, routing: &Routing) -> Result<(Verdict, Option<u64>)> {
        let id = routing.message;
        let trigger = self.trigger(id)?.clone();
        let in_batch = self.batch().is_some_and(|batch| batch.triggers.contains(&id));
        let strength = trigger.candidate.filter(|_| in_batch);
        let strength = strength.with_context(|| format!("message {id} awaits no decision"))?;
        ensure!(!routing.reason.trim().is_empty(), "give a reason");
        let named = || self.ticket(routing.ticket.context("name the ticket")?);
        let (verdict, ticket) = match (routing.action.context("give an action")?, strength) {
            (Choice::Ignore, _) => (Verdict::Ignored, None),
            (Choice::Accept, _) => self.accept(now, &trigger, strength, routing)?,
            (Choice::Attach, _) => {
                let ticket = self.attach(now, named()?.id, &trigger, strength)?;
                (Verdict::Attached, Some(ticket))
            }
            (_, Strength::Inferred) => bail!("message {id} asks nothing; accept, attach or ignore"),
            (Choice::Answer, _) => {
                super::outbox::check_text(&routing.text)?;
                self.answer(now, id, None, ReplyKind::Answer, &routing.text);
                (Verdict::Answered, None)
            }
            (Choice::Stop, _) => {
                let ticket = named()?;
                ensure!(ticket.stage.is_open(), "Ticket {} has already ended", ticket.id);
                if trigger.message.thread.source() != LOCAL {
                    check_reach(ticket, &trigger.message)?;
                }
                let ticket = ticket.id;
                self.stop_for(now, ticket, id);
                (Verdict::Stopped, Some(ticket))
            }
        };
        self.decide(now, id, Decider::Router, verdict, ticket, &routing.reason);
        Ok((verdict, ticket))
    }

    fn attach(&mut self, now: Millis, id: u64, trigger: &Trigger, how: Strength) -> Result<u64> {
        let (ticket, thread) = (self.ticket(id)?, &trigger.message.thread);
        let context_only = how == Strength::Inferred;
        ensure!(ticket.stage.is_open() || !context_only, "Ticket {id} has ended");
        check_reach(ticket, &trigger.message)?;
        let id = if context_only {
            self.add_input(id, Said::Context(trigger.id));
            id
        } else {
            self.follow_up(now, id, trigger.id, true)
        };
        self.subscribe(id, thread.clone(), context_only);
        Ok(id)
    }

    fn accept(
        &mut self,
        now: Millis,
        trigger: &Trigger,
        strength: Strength,
        routing: &Routing,
    ) -> Result<(Verdict, Option<u64>)> {
        let (message, policy) = (&trigger.message, &self.memory.policy);
        let title = routing.title.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(!title.is_empty(), "give a title");
        ensure!(
            !routing.repository || message.origin.as_ref().is_some_and(|origin| origin.in_git),
            "message {} comes with no repository",
            trigger.id
        );
        let mut permission = self.settings.permission;
        if strength == Strength::Inferred {
            ensure!(policy.rules.contains_key(&routing.rule), "name the rule that covers it");
            let evidence = routing.evidence.trim();
            ensure!(
                !evidence.is_empty() && message.text.contains(evidence),
                "quote the words of the message that call for the work, as `evidence`"
            );
            if policy.mode != Initiative::Auto {
                return Ok((Verdict::WouldAccept, None));
            }
            permission = permission.min(Permission::Workspace);
        }
        let hosted = message.origin.as_ref().and_then(|origin| origin.hosted.as_ref());
        let read_only = routing.read_only || hosted.is_some_and(|hosted| hosted.is_foreign);
        let mandate = Mandate {
            sender: message.sender.clone(),
            strength,
            rule: (strength == Strength::Inferred).then(|| routing.rule.clone()),
            policy: self.memory.policy_version,
            origin: message.origin.clone(),
            // A hosted repository has no other files to read.
            worktree: routing.repository || hosted.is_some(),
            permission: if read_only { Permission::ReadOnly } else { permission },
            reply_to: message.thread.clone(),
            budget: self.budget(),
            resources: message.resources.clone(),
        };
        let skill = routing.skill.clone().filter(|skill| !skill.is_empty());
        let id = self.open_ticket(now, trigger, clip(&title, MAX_TITLE), skill, mandate);
        Ok((Verdict::Accepted, Some(id)))
    }
}

/// A Ticket's results go to its own Thread, where somebody at another source would never see them,
/// and a say in one repository is none in another.
fn check_reach(ticket: &Ticket, message: &Message) -> Result<()> {
    let Ticket { id, mandate, .. } = ticket;
    ensure!(
        mandate.reply_to.source() == message.thread.source(),
        "Ticket {id} belongs to another source"
    );
    let [home, theirs] = [&mandate.origin, &message.origin].map(|it| Some(&it.as_ref()?.directory));
    ensure!(!mandate.is_hosted() || home == theirs, "Ticket {id} belongs to another repository");
    Ok(())
}
