//! A Ticket's life, apart from its Worker's runs.

use anyhow::{Result, ensure};

use super::Engine;
use super::quota::words_for_wait;
use super::workers::Ending;
use crate::superagent::language::{Language, Notice};
use crate::superagent::model::*;

/// Older context is left to be read on demand.
const MAX_CONTEXT: usize = 20;
const MAX_SUBSCRIPTIONS: usize = 20;

impl Ticket {
    /// Whether it has come to rest with no result.
    fn is_unfinished(&self) -> bool {
        matches!(self.stage, Stage::Question | Stage::Stuck | Stage::Stopped)
    }
}

impl Engine {
    pub(super) fn budget(&self) -> Effort {
        Effort {
            millis: Millis::from(self.settings.minutes.get()) * 60_000,
            turns: self.settings.turns.get(),
            dollars: self.settings.dollars,
            tokens: self.settings.tokens.get(),
        }
    }

    pub(super) fn open_ticket(
        &mut self,
        now: Millis,
        request: &Trigger,
        title: &str,
        skill: Option<String>,
        mandate: Mandate,
    ) -> u64 {
        let (id, thread) = (self.tickets.next_id(), mandate.reply_to.clone());
        self.tickets.insert(Ticket {
            id,
            home: id,
            title: title.into(),
            skill,
            mandate,
            stage: Stage::Queued,
            note: String::new(),
            subscriptions: vec![Subscription { thread, context_only: false }],
            inputs: vec![Input { said: Said::Request(request.id), progress: Progress::Waiting }],
            report: None,
            site: None,
            conversation: None,
            spent: Effort::default(),
            resumes: 0,
            not_before: 0,
            releasing: false,
            created: now,
            proposal: None,
            rechecks: 0,
            request: request.message.key.clone(),
            language: Language::of(&request.message.text),
            made: Vec::new(),
            check: Check::default(),
            is_limited: false,
            files: Files::InUse,
        });
        id
    }

    pub(super) fn add_input(&mut self, id: u64, said: Said) {
        let Some(Ticket { inputs, .. }) = self.tickets.edit(id) else { return };
        if inputs.iter().any(|input| input.said == said && input.progress == Progress::Waiting) {
            return;
        }
        inputs.push(Input { said, progress: Progress::Waiting });
        let is_context = |input: &Input| matches!(input.said, Said::Context(_));
        if inputs.iter().filter(|input| is_context(input)).count() > MAX_CONTEXT
            && let Some(oldest) = inputs.iter().position(is_context)
        {
            inputs.remove(oldest);
        }
    }

    pub(super) fn subscribe(&mut self, id: u64, thread: Thread, context_only: bool) {
        let Some(Ticket { subscriptions, .. }) = self.tickets.edit(id) else { return };
        if let Some(known) = subscriptions.iter_mut().find(|it| it.thread == thread) {
            known.context_only &= context_only;
        } else if subscriptions.len() < MAX_SUBSCRIPTIONS {
            subscriptions.push(Subscription { thread, context_only });
        }
    }

    pub fn unsubscribe(&mut self, id: u64, thread: &Thread) -> Result<()> {
        let ticket = self.ticket(id)?;
        ensure!(ticket.follows(thread), "Ticket {id} does not follow {thread}");
        let replies_there =
            ticket.mandate.reply_to == *thread || ticket.proposal.as_ref() == Some(thread);
        ensure!(!replies_there, "Ticket {id} replies to {thread}");
        if let Some(ticket) = self.tickets.edit(id) {
            ticket.subscriptions.retain(|it| it.thread != *thread);
        }
        Ok(())
    }

    /// The Ticket that has this one's work now: itself, or the last that carries it on.
    pub fn successor(&self, id: u64) -> u64 {
        let home = self.tickets.get(id).map(|ticket| ticket.home);
        self.tickets.iter().rfind(|it| Some(it.home) == home).map_or(id, |ticket| ticket.id)
    }

    /// For what would otherwise reach past a Ticket to the Worker of the one that carries it on.
    fn last_ticket(&self, id: u64) -> Result<&Ticket> {
        let next = self.successor(id);
        ensure!(next == id, "Ticket {id} was carried on as Ticket {next}");
        self.ticket(id)
    }

    /// Gives the Ticket that takes it, which is a new one if a person revives one that is over.
    pub(super) fn follow_up(&mut self, now: Millis, id: u64, trigger: u64, by_person: bool) -> u64 {
        let id = self.successor(id);

        let stage = self.tickets.get(id).map(|ticket| ticket.stage);
        // The user is at work in that directory, and says when a Worker may go on.
        let revives = by_person && stage != Some(Stage::TakenOver);
        let id = if revives { self.revive(now, id, Some(trigger)) } else { id };
        self.add_input(id, Said::FollowUp(trigger));
        if !by_person {
            self.recheck(now, id);
        } else if let Some(ticket) =
            self.tickets.get(id).filter(|_| stage.is_some_and(Stage::is_active))
        {
            let text = match ticket.awaits_reset() && ticket.not_before > now {
                true => words_for_wait(ticket.language, ticket.not_before),
                false => ticket.language.say(Notice::Arrived, &ticket.title, ""),
            };
            self.answer(now, trigger, Some(id), ReplyKind::Acknowledgement, &text);
        }
        id
    }

    /// Carries the Ticket on as a new one if a follow-up needs what its Mandate lacks, and says
    /// whether it did. That ends its run, so it is for the moments at which no step is under way.
    pub(super) fn renew_mandate(&mut self, now: Millis, id: u64) -> bool {
        let ticket = self.tickets.get(id).filter(|it| it.stage.is_active() && it.report.is_none());
        let Some(ticket) = ticket.filter(|it| it.has_waiting_follow_up()) else { return false };
        let is_spent = ticket.stage == Stage::Queued && ticket.exhausted().is_some();
        let trigger = ticket.inputs.iter().rev().find_map(|input| input.said.directive());
        let admitted = |id: &u64| {
            self.triggers.get(*id).is_some_and(|it| self.memory.policy.admits(&it.message.sender))
        };
        let (trigger, wanted) = (trigger.filter(admitted), self.wanted_resources(id, None));
        let needs_more = !wanted.is_empty() || is_spent && trigger.is_some();
        needs_more && self.revive_with(now, id, trigger, wanted) != id
    }

    /// Makes a Ticket work again at a person's word. A Mandate never widens, so one that was spent
    /// or withdrawn, or lacks a resource, is followed by a new Ticket in the same directory and
    /// conversation.
    fn revive(&mut self, now: Millis, id: u64, trigger: Option<u64>) -> u64 {
        let is_running = self.workers.get(&id).is_some_and(|worker| worker.activity.is_open());
        let is_under_way = self.tickets.get(id).is_some_and(|ticket| {
            ticket.report.is_some() || ticket.stage == Stage::Working && is_running
        });
        let wanted = if is_under_way { Vec::new() } else { self.wanted_resources(id, trigger) };
        self.revive_with(now, id, trigger, wanted)
    }

    fn revive_with(
        &mut self,
        now: Millis,
        id: u64,
        trigger: Option<u64>,
        wanted: Vec<Resource>,
    ) -> u64 {
        let sender =
            trigger.and_then(|id| self.triggers.get(id)).map(|it| it.message.sender.clone());
        let Some(mut ticket) = self.tickets.get(id).cloned() else { return id };
        let policy = &self.memory.policy;
        let is_void = ticket.stage == Stage::Stopped || !policy.admits(&ticket.mandate.sender);
        let is_at_rest = ticket.stage != Stage::Working && ticket.report.is_none();
        let is_spent = is_at_rest && ticket.exhausted().is_some();
        let awaits_reset = ticket.awaits_reset();
        if is_void || is_spent || !wanted.is_empty() {
            let next = self.tickets.next_id();
            let stage = if ticket.is_unfinished() { Stage::Stopped } else { Stage::Done };
            self.end_ticket(ticket.id, stage, &format!("carried on as Ticket {next}"));
            ticket.mandate = Mandate {
                sender: sender.unwrap_or(ticket.mandate.sender),
                policy: self.memory.policy_version,
                permission: ticket.mandate.permission.min(self.settings.permission),
                budget: self.budget(),
                resources: [ticket.mandate.resources, wanted].concat(),
                ..ticket.mandate
            };
            if let Some(old) = self.tickets.edit(ticket.id) {
                old.releasing = false;
            }
            (ticket.id, ticket.spent, ticket.created) = (next, Effort::default(), now);
            (ticket.stage, ticket.report) = (Stage::Queued, None);
        }
        if !ticket.stage.is_open() {
            ticket.created = now;
        }
        if ticket.stage != Stage::Working && !awaits_reset {
            (ticket.stage, ticket.note) = (Stage::Queued, String::new());
            (ticket.not_before, ticket.is_limited) = (0, false);
        }
        (ticket.resumes, ticket.rechecks, ticket.check.returns) = (0, 0, 0);
        (ticket.releasing, ticket.files) = (false, Files::InUse);
        let id = ticket.id;
        self.tickets.insert(ticket);
        id
    }

    /// What a person's follow-ups bring that the Ticket lacks: this one, and any that it has not read.
    pub(super) fn wanted_resources(&self, id: u64, trigger: Option<u64>) -> Vec<Resource> {
        let Some(ticket) = self.tickets.get(id) else { return Vec::new() };
        let unread = ticket.inputs.iter().filter(|input| input.progress == Progress::Waiting);
        let triggers = unread.filter_map(|input| input.said.directive()).chain(trigger);
        let messages = triggers.filter_map(|id| self.triggers.get(id)).map(|it| &it.message);
        let admitted = messages.filter(|message| self.memory.policy.admits(&message.sender));
        let mut wanted: Vec<Resource> = Vec::new();
        for brought in admitted.map(|message| &message.resources) {
            // A message brings all that the settings list, so it tells which of those still hold.
            let holds =
                |known: &&Resource| known.grant != Grant::Setting || brought.contains(known);
            for resource in brought {
                if ticket
                    .resources()
                    .chain(&wanted)
                    .filter(holds)
                    .all(|it| it.name != resource.name)
                {
                    wanted.push(resource.clone());
                }
            }
        }
        wanted
    }

    /// A source's tool has made this for the Ticket, which may have been carried on meanwhile.
    pub fn keep_made(&mut self, id: u64, resource: Resource) {
        if let Some(ticket) = self.tickets.edit(self.successor(id)) {
            ticket.made.push(resource);
        }
    }

    pub fn retry(&mut self, now: Millis, id: u64) -> Result<u64> {
        let ticket = self.last_ticket(id)?;
        // The user may have bought more, or logged in to another plan.
        if ticket.awaits_reset() {
            self.memory.limits = Limits::default();
            self.reconsider_routes();
            return Ok(id);
        }
        let (stage, sender) = (ticket.stage, &ticket.mandate.sender);
        ensure!(
            matches!(stage, Stage::Stuck | Stage::Stopped | Stage::TakenOver),
            "Ticket {id} is not stuck, stopped or taken over, but {stage}"
        );
        ensure!(self.memory.policy.admits(sender), "{} is not on the allow list", sender.id);
        let id = self.revive(now, id, None);
        let note = "The user asks you to carry on. Look at the state of your directory first.";
        self.add_input(id, Said::Note(note.into()));
        Ok(id)
    }

    pub(super) fn end_ticket(&mut self, id: u64, stage: Stage, note: &str) {
        self.end_worker(id, Ending::Dismissed);
        if let Some(ticket) = self.tickets.edit(id) {
            (ticket.stage, ticket.note, ticket.report) = (stage, note.into(), None);
        }
    }

    /// The user's stop. Whoever asked is told.
    pub fn stop(&mut self, now: Millis, id: u64) -> Result<()> {
        let ticket = self.last_ticket(id)?;
        ensure!(ticket.stage.is_open(), "Ticket {id} has already ended");
        let text = ticket.language.say(Notice::Stopped, &ticket.title, "");
        self.end_ticket(id, Stage::Stopped, "stopped by the user");
        self.announce(now, id, ReplyKind::Notice, &text, false);
        Ok(())
    }

    pub(super) fn stop_for(&mut self, now: Millis, id: u64, trigger: u64) {
        let Some((ticket, asked)) = self.tickets.get(id).zip(self.triggers.get(trigger)) else {
            return;
        };
        let outcome = if ticket.stage.is_open() { Notice::Stopped } else { Notice::Ended };
        let text = ticket.language.say(outcome, &ticket.title, "");
        if ticket.stage.is_open() {
            self.end_ticket(id, Stage::Stopped, &format!("stopped by {}", asked.message.sender.id));
        }
        self.answer(now, trigger, Some(id), ReplyKind::Notice, &text);
    }

    /// Ends a Ticket and frees its worktree. It is done only if it had come to a result.
    pub fn close(&mut self, id: u64) -> Result<()> {
        let ticket = self.ticket(id)?;
        let is_last = self.successor(id) == id;
        let (stage, note) = match ticket.stage {
            Stage::Stopped => (Stage::Stopped, ticket.note.clone()),
            stage if ticket.is_unfinished() || stage.is_active() && ticket.proposal.is_none() => {
                let note = format!("closed at the stage `{stage}`\n\n{}", ticket.note);
                (Stage::Stopped, note.trim_end().into())
            }
            _ => (Stage::Done, ticket.note.clone()),
        };
        self.end_ticket(id, stage, &note);
        if let Some(ticket) = self.tickets.edit(id) {
            ticket.releasing = is_last && ticket.mandate.worktree;
        }
        Ok(())
    }

    /// Its pull request has been merged, whatever the Ticket was waiting for.
    pub fn close_as_merged(&mut self, id: u64) -> Result<()> {
        if let Some(ticket) = self.tickets.edit(id).filter(|it| it.stage.is_open()) {
            ticket.stage = Stage::Submitted;
        }
        self.close(id)
    }

    /// The user goes on in a pane. The Ticket waits, and takes no slot.
    pub fn take_over(&mut self, id: u64) -> Result<()> {
        let ticket = self.last_ticket(id)?;
        ensure!(ticket.site.is_some() && !ticket.releasing, "Ticket {id} has no directory");
        ensure!(ticket.conversation.is_some(), "the Worker of Ticket {id} has not begun yet");
        if ticket.stage.is_open() {
            self.end_ticket(id, Stage::TakenOver, "the user has taken over");
        }
        // An ended one keeps its files from now.
        if let Some(ticket) = self.tickets.edit(id) {
            ticket.files = Files::InUse;
        }
        Ok(())
    }
}
