//! Carries out a discussion: forks the seats, gives them their turns and takes their answers.

use anyhow::{Context, Result, ensure};

use super::Server;
use crate::group::{Chairing, Conclusion, GroupId, MemberId, Seat, Status, Turn, prompt};
use crate::protocol::run::{Outcome, Permission};
use crate::protocol::{PaneId, Route, RunId};
use crate::task::{Fork, Purpose, Setup};
use crate::workbench::Subject;

pub type GroupWaiter = (GroupId, Box<dyn FnOnce(&mut Server)>);

impl Server {
    pub(super) fn member_name(&self, pane: PaneId) -> Result<String> {
        Ok(format!("{pane} {}", self.workbench.pane(pane)?.label()))
    }

    /// Calls `finish` once, when the group next has nothing under way.
    pub(super) fn when_group_rests(
        &mut self,
        id: GroupId,
        finish: impl FnOnce(&mut Self) + 'static,
    ) {
        if self.groups.get(id).is_ok_and(|group| group.is_busy()) {
            self.group_waiters.push((id, Box::new(finish)));
        } else {
            finish(self);
        }
    }

    /// Begins the turns that are due, and tells those who wait if none is left.
    pub(super) fn advance_group(&mut self, id: GroupId) {
        self.changed = true;
        while let Some(due) =
            self.groups.get(id).ok().map(|group| group.due()).filter(|due| !due.is_empty())
        {
            due.into_iter().for_each(|(member, round)| self.begin_group_turn(id, member, round));
        }
        let Some(group) = self.groups.get_mut(id).ok().filter(|group| !group.is_busy()) else {
            return;
        };
        let (name, state) = (format!("group {}", group.name), group.state());
        if !group.questions.last().is_some_and(|question| question.halted) {
            group.unseen = true;
            self.notify_of(&Subject::Group(id), &name, state, "has finished");
        }
        for (_, finish) in
            self.group_waiters.extract_if(.., |(group, _)| *group == id).collect::<Vec<_>>()
        {
            finish(self);
        }
    }

    /// A turn that cannot begin is recorded as failed, with the cause.
    pub(super) fn begin_group_turn(&mut self, id: GroupId, member: MemberId, round: u8) {
        let begun = self.prompt_seat(id, member, round);
        let status = begun.unwrap_or_else(|error| Status::Failed(format!("{error:#}")));
        let Some(question) =
            self.groups.get_mut(id).ok().and_then(|group| group.questions.last_mut())
        else {
            return;
        };
        let index = question.put(Turn::new(member, round, status.clone()));
        if let Status::Pending { run, .. } = status {
            self.when_seat_finishes(run, move |server, outcome| {
                _ = server.take_answer(id, index, &status, outcome)
            });
        }
    }

    /// Never at once, so that a whole round has begun before any of it ends.
    fn when_seat_finishes(
        &mut self,
        run: RunId,
        finish: impl FnOnce(&mut Self, Outcome) + Send + 'static,
    ) {
        self.jobs.send(move |server| server.when_finished(run, finish));
    }

    fn prompt_seat(&mut self, id: GroupId, member: MemberId, round: u8) -> Result<Status> {
        let run = self.seat(id, member, round == 1)?;
        let (prompt, status) = (
            prompt::for_turn(self.groups.get(id)?, member, round),
            Status::pending(self.runs.get(run)?),
        );
        self.say(run, prompt.text).context("the discussion so far is too long for this agent")?;
        let group = self.groups.get_mut(id)?;
        if let Some(seat) = &mut group.members[member].seat {
            seat.knows.extend(prompt.shown);
            seat.knows_conclusion = group.conclusion_revision;
        }
        Ok(status)
    }

    /// The member's seat. With `catch_up`, a new one if its pane has moved on.
    fn seat(&mut self, id: GroupId, member: MemberId, catch_up: bool) -> Result<RunId> {
        let pane = self.groups.get(id)?.members[member].pane;
        let ((setup, origin), name) = (self.seat_setup(pane)?, self.member_name(pane)?);
        let known = &mut self.groups.get_mut(id)?.members[member];
        known.name = name;
        if let Some(seat) = known.seat.as_ref().filter(|seat| !catch_up || seat.origin == origin) {
            return Ok(seat.run);
        }
        self.dismiss_seat(id, member);
        let run = self.create_run(setup)?;
        self.groups.get_mut(id)?.members[member].seat =
            Some(Seat { run, origin, knows: Default::default(), knows_conclusion: 0 });
        Ok(run)
    }

    /// How to fork a pane now, and a mark that differs once it has moved on.
    fn seat_setup(&mut self, id: PaneId) -> Result<(Setup, String)> {
        let mut setup =
            Setup { permission: Permission::ReadOnly, ..self.setup_for(Purpose::Seat, id)? };
        let pane = self.workbench.pane(id)?;
        let mut turns = 0;
        // An agent that has crashed, or is still resuming, has its conversation all the same.
        let known = pane.conversation();
        let agent = known.as_ref().map_or(pane.agent(), |known| &known.agent);
        if self.check_route(&Route::of(agent)).is_ok() {
            let conversation =
                known.as_ref().map(|known| known.id.clone()).filter(|id| !id.is_empty());
            turns = pane.tracker.turns();
            // A fork keeps the model that the conversation has come to; a fresh seat has only the flag.
            let model = model_option(pane.tracker.args())
                .filter(|_| !pane.tracker.has_answered() && pane.resume.is_none());
            setup.route = Some(Route { model, ..Route::of(agent) });
            setup.fork = conversation.map(|conversation| Fork { conversation, run: None });
        } else if let Some(task) = self.runs.task_of(id) {
            setup.route.clone_from(&task.setup.route);
            if let Some(conversation) = task.conversation.clone() {
                (setup.fork, turns) = (Some(Fork { conversation, run: Some(task.id) }), task.turns);
                setup.directory.clone_from(&task.setup.directory);
            }
        }
        let origin = format!("{setup:?} {turns}");
        Ok((setup, origin))
    }

    pub(super) fn dismiss_seat(&mut self, id: GroupId, member: MemberId) {
        if let Some(seat) =
            self.groups.get_mut(id).ok().and_then(|group| group.members[member].seat.take())
        {
            self.delete_run(seat.run);
        }
    }

    fn take_answer(
        &mut self,
        id: GroupId,
        index: usize,
        begun: &Status,
        outcome: Outcome,
    ) -> Option<()> {
        let group = self.groups.get_mut(id).ok()?;
        let number = group.questions.len() - 1;
        let turn =
            group.questions[number].turns.get_mut(index).filter(|turn| turn.status == *begun)?;
        let member = turn.member;
        match outcome {
            Outcome::Reply(text) if !text.trim().is_empty() => {
                turn.end(Status::Answered, &self.runs);
                turn.text = text;
                group.members[member]
                    .seat
                    .iter_mut()
                    .for_each(|seat| _ = seat.knows.insert((number, index)));
            }
            outcome => {
                turn.end(Status::Failed(why_not(&outcome)), &self.runs);
                // Some CLIs would join the failed prompt to the next.
                self.dismiss_seat(id, member);
            }
        }
        self.advance_group(id);
        Some(())
    }

    /// Ends a member's turn or conclusion, if it is in one, and keeps what has arrived.
    fn cut_short(&mut self, id: GroupId, member: MemberId, status: &Status) -> Result<()> {
        let group = self.groups.get_mut(id)?;
        let mut was_speaking =
            group.chairing.take_if(|chairing| chairing.member == member).is_some();
        if was_speaking {
            group.chair_error = Turn::new(member, 0, status.clone()).error().map(str::to_owned);
        }
        let turns = group.questions.last_mut().into_iter().flat_map(|question| &mut question.turns);
        for turn in turns.filter(|turn| turn.member == member && turn.is_pending()) {
            turn.end(status.clone(), &self.runs);
            was_speaking = true;
        }
        if was_speaking {
            self.dismiss_seat(id, member);
        }
        Ok(())
    }

    pub(super) fn stop_group(&mut self, id: GroupId) -> Result<()> {
        let group = self.groups.get_mut(id)?;
        if group.is_busy() {
            group
                .questions
                .last_mut()
                .into_iter()
                .for_each(|question| question.halted |= question.is_busy());
            (0..group.members.len())
                .try_for_each(|member| self.cut_short(id, member, &Status::Stopped))?;
            self.advance_group(id);
        }
        Ok(())
    }

    pub(super) fn remove_member(&mut self, id: GroupId, member: MemberId, why: &str) -> Result<()> {
        let group = self.groups.get_mut(id)?;
        let was_busy = group.is_busy();
        group.members[member].present = false;
        // One that has answered round 1 gets a row too, for the round that it will miss.
        if let Some(question) = group
            .questions
            .last_mut()
            .filter(|question| was_busy && question.rounds > 1 && question.is_busy())
            && question.answers().any(|(_, turn)| turn.member == member)
            && question.position(member, 2).is_none()
        {
            question.put(Turn::new(member, 2, Status::Failed(why.into())));
        }
        self.cut_short(id, member, &Status::Failed(why.into()))?;
        self.dismiss_seat(id, member);
        if was_busy {
            self.advance_group(id);
        }
        Ok(())
    }

    pub(super) fn remove_closed_members(&mut self) {
        let members = self.groups.iter().flat_map(|group| {
            group.present().map(|(member, known)| (group.id, member, known.pane))
        });
        let closed: Vec<_> =
            members.filter(|(.., pane)| !self.workbench.panes.contains_key(pane)).collect();
        for (id, member, _) in closed {
            self.remove_member(id, member, "its pane was closed").ok();
        }
    }

    pub(super) fn conclude(&mut self, id: GroupId, chair: PaneId) -> Result<()> {
        let group = self.groups.get(id)?;
        group.check_idle()?;
        ensure!(
            group.questions.iter().any(|question| question.answers().next().is_some()),
            "group {} has no answer to conclude from",
            group.name
        );
        let (member, text) = (group.member_in(chair)?, prompt::for_conclusion(group));
        self.ask_chair(id, member, text, None)
    }

    /// `first` is the reply that could not be read, if this is the second try.
    fn ask_chair(
        &mut self,
        id: GroupId,
        member: MemberId,
        text: String,
        first: Option<String>,
    ) -> Result<()> {
        let chairing = Chairing { member, is_second_try: first.is_some() };
        let run = self.seat(id, chairing.member, false)?;
        self.say(run, text)?;
        let group = self.groups.get_mut(id)?;
        (group.chairing, group.chair_error) = (Some(chairing), None);
        self.when_seat_finishes(run, move |server, outcome| {
            let is_current = |group: &crate::group::Group| {
                group.chairing == Some(chairing)
                    && group.members[chairing.member]
                        .seat
                        .as_ref()
                        .is_some_and(|seat| seat.run == run)
            };
            if server.groups.get(id).is_ok_and(is_current) {
                if let Some((error, group)) = server
                    .take_conclusion(id, member, outcome, first)
                    .err()
                    .zip(server.groups.get_mut(id).ok())
                {
                    group.chair_error = Some(format!("{error:#}"));
                    server.dismiss_seat(id, chairing.member);
                }
                server.advance_group(id);
            }
        });
        Ok(())
    }

    fn take_conclusion(
        &mut self,
        id: GroupId,
        chair: MemberId,
        outcome: Outcome,
        first: Option<String>,
    ) -> Result<()> {
        self.groups.get_mut(id)?.chairing = None;
        let is_second_try = first.is_some();
        let reply = match outcome {
            Outcome::Reply(reply) if !reply.trim().is_empty() => reply,
            outcome => {
                self.dismiss_seat(id, chair);
                first.with_context(|| why_not(&outcome))?
            }
        };
        let conclusion = match Conclusion::parse(&reply) {
            Ok(conclusion) => conclusion,
            Err(fault) if !is_second_try => {
                return self.ask_chair(id, chair, prompt::for_second_try(&fault), Some(reply));
            }
            Err(_) => Conclusion { text: reply.trim().into(), ..Conclusion::default() },
        };
        let group = self.groups.get_mut(id)?;
        let by = group.members[chair].name.clone();
        group.earlier_conclusions.extend(group.conclusion.take());
        group.set_conclusion(Conclusion {
            by,
            after_question: group.questions.len(),
            absent: group.absent(),
            ..conclusion.with_names(group)
        });
        Ok(())
    }
}

fn why_not(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Reply(_) => "the reply was empty".into(),
        Outcome::Stopped => "stopped".into(),
        Outcome::Failed(failure) => format!("{}: {failure}", failure.cause),
    }
}

/// The value of `--model` or `-m`, which all four CLIs take.
fn model_option(args: &[String]) -> Option<String> {
    let options = args.split(|arg| arg == "--").next()?;
    let apart = options
        .windows(2)
        .rfind(|pair| pair[0] == "--model" || pair[0] == "-m")
        .map(|pair| pair[1].as_str());
    apart.or_else(|| options.iter().find_map(|arg| arg.strip_prefix("--model="))).map(str::to_owned)
}
