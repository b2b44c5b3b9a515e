//! Slots, and a Worker's run from its launch to its report.

use super::activity::Activity;
use super::quota::LIMITED;
use super::watchdog::Fault;
use super::{Action, Engine, clip};
use crate::protocol::run::{Cause, Event, Failure, Outcome};
use crate::superagent::language::Notice;
use crate::superagent::model::*;

const MOVED: &str = "Another conversation began this work. Look at the state of your directory.";
const REMINDER: &str = "You ended your turn without a report, and nobody has read your words. If \
    a command of yours still runs, wait for it. Then call `report`.";

#[derive(Default)]
pub(super) struct Worker {
    /// Up to when its time has been counted.
    pub counted: Millis,
    pub activity: Activity,
    /// The last follow-up that it was given, until it has answered that.
    pub unanswered: Option<u64>,
    /// It has been told to report, since the last follow-up.
    reminded: bool,
    /// It has been told that a report would end a command.
    pub warned: bool,
    /// Why its last turn failed, while a command that was moved for a message still runs.
    held_failure: Option<Failure>,
    /// Set once it has been told to end.
    pub ending: Option<Ending>,
}

#[derive(Debug, Clone)]
pub(super) enum Ending {
    Finished,
    /// It goes on at once, with this note.
    Interrupted(&'static str),
    /// It has not begun, and is to begin later.
    Postponed,
    Fault(Fault),
    /// Its Ticket has moved on without it.
    Dismissed,
}

impl Input {
    fn is_unread_follow_up(&self) -> bool {
        matches!(self.said, Said::FollowUp(_)) && self.progress != Progress::Read
    }
}

impl Ticket {
    pub(super) fn has_waiting_follow_up(&self) -> bool {
        self.inputs.iter().any(|it| it.is_unread_follow_up() && it.progress == Progress::Waiting)
    }

    /// Gives the inputs that it moved.
    pub(super) fn move_inputs(&mut self, from: Progress, to: Progress) -> Vec<Said> {
        let moved = self.inputs.iter_mut().filter(|input| input.progress == from);
        let moved = moved.map(|input| {
            input.progress = to;
            input.said.clone()
        });
        let moved = moved.collect();
        // A new conversation needs only what people asked for.
        self.inputs.retain(|it| it.progress != Progress::Read || it.said.directive().is_some());
        moved
    }
}

impl Engine {
    /// A check, or a follow-up to work that has begun, goes first and may take the slot that is kept.
    pub(super) fn launch_workers(&mut self, now: Millis) {
        for id in self.tickets.ids(|it| it.stage == Stage::Queued) {
            self.renew_mandate(now, id);
        }
        let is_stale =
            |it: &Ticket| it.awaits_reset() && it.not_before <= now && !it.note.is_empty();
        for id in self.tickets.ids(is_stale) {
            self.tickets.edit(id).into_iter().for_each(|ticket| ticket.note.clear());
        }
        let is_ready = |it: &Ticket| it.stage == Stage::Queued && it.not_before <= now;
        let is_urgent = |it: &Ticket| {
            it.awaits_check()
                || it.site.is_some() && it.inputs.iter().any(Input::is_unread_follow_up)
        };
        let slots = self.settings.slots.get() as usize;
        for (urgent, slots) in [(true, slots + 1), (false, slots)] {
            for id in self.tickets.ids(|it| is_ready(it) && is_urgent(it) == urgent) {
                let has_slot = self.workers.len() + self.checking.len() < slots;
                match self.tickets.get(id).filter(|it| has_slot && !self.is_occupied(it.home)) {
                    Some(ticket) if ticket.awaits_check() => self.begin_check(id),
                    Some(_) => self.launch(now, id),
                    None => {}
                }
            }
        }
    }

    fn launch(&mut self, now: Millis, id: u64) {
        let Some(ticket) = self.tickets.edit(id) else { return };
        if let Some(reason) = ticket.exhausted() {
            return self.give_up(now, id, &reason);
        }
        ticket.move_inputs(Progress::Delivered, Progress::Waiting);
        if ticket.conversation.is_none() {
            ticket.move_inputs(Progress::Read, Progress::Waiting);
        }
        let inputs = ticket.move_inputs(Progress::Waiting, Progress::Delivered);
        (ticket.stage, ticket.note) = (Stage::Working, String::new());
        ticket.spent.turns += 1;
        let unanswered = last_follow_up(&inputs);
        let mut worker = Worker { counted: now, unanswered, ..Worker::default() };
        worker.activity.told(false);
        self.workers.insert(id, worker);
        self.actions.push(Action::Launch { ticket: id, inputs });
    }

    pub(super) fn tell_workers(&mut self) {
        let listens = |it: &Worker| {
            it.activity.is_open() && it.activity.has_taken_all() && it.ending.is_none()
        };
        let has_news = |ticket: &Ticket| {
            self.workers.get(&ticket.id).is_some_and(listens) && self.has_news_for_run(ticket)
        };
        for id in self.tickets.ids(has_news) {
            self.tell(id);
        }
    }

    /// Whether a follow-up waits that the present run can take. Any other waits for the next run,
    /// and never ends this one in the middle of a step.
    pub(super) fn has_news_for_run(&self, ticket: &Ticket) -> bool {
        ticket.has_waiting_follow_up()
            && ticket.report.is_none()
            && ticket.exhausted().is_none()
            && self.wanted_resources(ticket.id, None).is_empty()
    }

    fn tell(&mut self, id: u64) {
        let Some((ticket, worker)) = self.tickets.edit(id).zip(self.workers.get_mut(&id)) else {
            return;
        };
        if let Some(reason) = ticket.exhausted() {
            return self.end_worker(id, Ending::Fault(Fault::lasting(reason)));
        }
        // The step under way shows that it has read what came before.
        if worker.activity.is_in_call() && !worker.activity.is_steering() {
            ticket.move_inputs(Progress::Delivered, Progress::Read);
        }
        let inputs = ticket.move_inputs(Progress::Waiting, Progress::Delivered);
        ticket.spent.turns += 1;
        let follow_up = last_follow_up(&inputs);
        worker.activity.told(follow_up.is_some());
        if follow_up.is_some() {
            (worker.unanswered, worker.reminded, worker.warned) = (follow_up, false, false);
        }
        self.actions.push(Action::Tell { ticket: id, inputs });
    }

    /// Its directory is ready. Says whether it should still start; if not, it is over.
    pub fn prepared(&mut self, now: Millis, id: u64, site: Site) -> bool {
        if let Some(ticket) = self.tickets.edit(id) {
            let same =
                |old: &Site| old.directory == site.directory && old.route.agent == site.route.agent;
            let has_moved = !ticket.site.as_ref().is_some_and(same);
            ticket.site = Some(site);
            if has_moved && ticket.conversation.take().is_some() {
                self.end_worker(id, Ending::Interrupted(MOVED));
            }
        }
        let wanted = self.workers.get(&id).is_some_and(|worker| worker.ending.is_none());
        if !wanted {
            self.hear(now, id, &Event::Exited { failure: None });
        }
        wanted
    }

    pub fn launch_failed(&mut self, now: Millis, id: u64, reason: String) {
        self.end_worker(id, Ending::Fault(Fault::lasting(reason)));
        self.hear(now, id, &Event::Exited { failure: None });
    }

    /// An event of the Ticket's run.
    pub fn hear(&mut self, now: Millis, id: u64, event: &Event) {
        let has_reported = self.tickets.get(id).is_some_and(|ticket| ticket.report.is_some());
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let Worker { activity, ending, held_failure, .. } = worker;
        activity.hear(event);
        match event {
            Event::Started { conversation, .. } => {
                let home = self.tickets.get(id).map(|ticket| ticket.home);
                for id in self.tickets.ids(|it| Some(it.home) == home && it.id >= id) {
                    if let Some(ticket) = self.tickets.edit(id) {
                        ticket.conversation = Some(conversation.clone());
                    }
                }
            }
            Event::ToolBegan { .. } => {
                if let Some(reason) = activity.looping() {
                    self.end_worker(id, Ending::Fault(Fault::passing(reason)));
                }
            }
            Event::ToolEnded { .. } => {
                let is_between_steps = !activity.is_in_call() && !activity.has_background();
                if let Some(ticket) = self.tickets.edit(id) {
                    ticket.is_limited = false;
                }
                self.spend(now, id, None);
                if is_between_steps {
                    self.renew_mandate(now, id);
                }
            }
            Event::Usage(usage) => self.spend(now, id, Some(usage)),
            Event::TurnStarted => *held_failure = None,
            // But for a message, it would still be waiting for that command.
            Event::TurnEnded { outcome: Outcome::Failed(failure), .. }
                if activity.has_moved() && !has_reported =>
            {
                *held_failure = Some(failure.clone());
            }
            Event::Background { has_moved: false, .. } => {
                if let Some(failure) = held_failure.take() {
                    let ending = self.ending_for(now, id, &failure);
                    self.end_worker(id, ending);
                }
            }
            Event::TurnEnded { outcome: Outcome::Failed(failure), .. } => {
                let ending = self.ending_for(now, id, failure);
                self.end_worker(id, ending);
            }
            Event::TurnEnded { outcome: Outcome::Reply(text), more: false }
                if activity.has_taken_all() && ending.is_none() =>
            {
                self.turn_ended(now, id, text);
            }
            Event::Exited { failure } => {
                let ending = ending.take().unwrap_or_else(|| match failure {
                    Some(failure) => self.ending_for(now, id, failure),
                    None => Ending::Fault(Fault::passing("its process ended".into())),
                });
                self.spend(now, id, None);
                self.workers.remove(&id);
                self.conclude(now, id, ending);
            }
            _ => {}
        }
    }

    /// A spent plan is no fault of the Worker's, and takes none of its resumes.
    fn ending_for(&mut self, now: Millis, id: u64, failure: &Failure) -> Ending {
        let site = self.tickets.get(id).and_then(|ticket| ticket.site.as_ref());
        if let Some(site) = site.filter(|_| failure.cause == Cause::Quota) {
            self.limit_route(now, site.route.clone(), failure);
            return Ending::Interrupted(LIMITED);
        }
        let is_open = self.workers.get(&id).is_some_and(|worker| worker.activity.is_open());
        Ending::Fault(Fault::of(failure, is_open))
    }

    fn turn_ended(&mut self, now: Millis, id: u64, last_words: &str) {
        let Some((ticket, worker)) = self.tickets.edit(id).zip(self.workers.get_mut(&id)) else {
            return;
        };
        ticket.move_inputs(Progress::Delivered, Progress::Read);
        if ticket.report.is_some() {
            return self.end_worker(id, Ending::Finished);
        }
        // It waits for its command, whose end begins the next turn.
        if worker.activity.has_background() {
            self.answer_follow_up(now, id, last_words).ok();
            return;
        }
        if ticket.has_waiting_follow_up() {
            if !self.renew_mandate(now, id) {
                self.tell(id);
            }
            return;
        }
        if !std::mem::replace(&mut worker.reminded, true) && ticket.exhausted().is_none() {
            self.add_input(id, Said::Note(REMINDER.into()));
            return self.tell(id);
        }
        let text = ticket.language.say(Notice::Unreported, "", clip(last_words, 2000));
        ticket.report = Some(Report { state: Reported::Failed, text });
        self.end_worker(id, Ending::Finished);
    }

    /// Ends the Ticket's check too, if that is what runs.
    pub(super) fn end_worker(&mut self, id: u64, ending: Ending) {
        if self.checking.contains(&id) {
            self.actions.push(Action::End { ticket: id });
        }
        let Some(worker) = self.workers.get_mut(&id) else { return };
        if worker.ending.is_none() {
            self.actions.push(Action::End { ticket: id });
        }
        if worker.ending.is_none() || matches!(ending, Ending::Dismissed) {
            worker.ending = Some(ending);
        }
    }

    /// Its process is gone.
    pub(super) fn conclude(&mut self, now: Millis, id: u64, ending: Ending) {
        let Some(ticket) = self.tickets.edit(id).filter(|it| it.stage == Stage::Working) else {
            return;
        };
        ticket.stage = Stage::Queued;
        // A turn that goes on is not counted twice.
        let turns_before = ticket.spent.turns.saturating_sub(1);
        match ending {
            _ if ticket.awaits_check() => {}
            _ if ticket.report.is_some() => self.publish(now, id, None),
            Ending::Interrupted(note) => {
                ticket.spent.turns = turns_before;
                self.add_input(id, Said::Note(note.into()));
            }
            Ending::Postponed => ticket.spent.turns = turns_before,
            Ending::Fault(fault) => self.recover(now, id, fault),
            Ending::Finished | Ending::Dismissed => {}
        }
    }
}

fn last_follow_up(inputs: &[Said]) -> Option<u64> {
    inputs.iter().rev().find_map(|said| match said {
        Said::FollowUp(trigger) => Some(*trigger),
        _ => None,
    })
}
