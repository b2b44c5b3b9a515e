//! Carries a discussion on: forks the seats, gives them their turns and takes their answers.

use anyhow::{Context, Result, ensure};

use super::seat::Fork;
use super::{Chairing, Conclusion, Group, GroupId, Groups, MemberId, Seat, Status, Turn, prompt};
use crate::agent::catalog::Catalog;
use crate::protocol::run::Outcome;
use crate::protocol::{PaneId, TaskId};
use crate::task::Tasks;
use crate::workbench::Workbench;

/// What a discussion reads and drives.
pub struct Room<'a> {
    pub tasks: &'a mut Tasks,
    pub workbench: &'a Workbench,
    pub catalog: &'a Catalog,
}

/// One group, with all that it takes to move it on.
pub struct Discussion<'a> {
    group: &'a mut Group,
    rested: &'a mut Vec<GroupId>,
    room: Room<'a>,
}

impl Groups {
    pub fn discussion<'a>(&'a mut self, id: GroupId, room: Room<'a>) -> Result<Discussion<'a>> {
        let group = self.groups.get_mut(id.0).ok_or_else(super::missing)?;
        Ok(Discussion { group, rested: &mut self.rested, room })
    }

    /// The groups that have come to have nothing under way, since the last call.
    pub fn take_rested(&mut self) -> Vec<GroupId> {
        std::mem::take(&mut self.rested)
    }

    /// Takes the end of a turn, if the task is a seat.
    pub fn task_finished(&mut self, task: TaskId, outcome: Outcome, room: Room) {
        let seated = self.iter().find_map(|group| Some((group.id, group.member_with(task)?)));
        if let Some((id, member)) = seated
            && let Ok(mut discussion) = self.discussion(id, room)
        {
            discussion.hear(member, outcome);
        }
    }

    /// Takes the members whose panes have closed out of their groups.
    pub fn remove_closed_members(&mut self, Room { tasks, workbench, catalog }: Room) {
        let mut closed = Vec::new();
        for group in self.iter() {
            let gone = group.present().filter(|(_, it)| !workbench.panes.contains_key(&it.pane));
            closed.extend(gone.map(|(member, _)| (group.id, member)));
        }
        for (id, member) in closed {
            if let Ok(mut discussion) = self.discussion(id, Room { tasks, workbench, catalog }) {
                discussion.remove_member(member, "its pane was closed");
            }
        }
    }
}

impl Discussion<'_> {
    /// With no speakers named, all who are present.
    pub fn ask(&mut self, text: String, rounds: u8, speakers: &[PaneId]) -> Result<()> {
        self.group.ask(text, rounds, speakers)?;
        self.advance();
        Ok(())
    }

    /// Asks again for the last question's missing answers: one member's, or all.
    pub fn retry(&mut self, pane: Option<PaneId>) -> Result<()> {
        let group = &mut *self.group;
        let only = pane.map(|pane| group.member_in(pane)).transpose()?;
        ensure!(
            !group.archived && group.chairing.is_none(),
            "group {} is archived or concluding",
            group.name
        );
        let question = group.questions.last_mut().context("nothing has been asked yet")?;
        let is_wanted = |turn: &&Turn| {
            turn.error().is_some()
                && group.members[turn.member].present
                && only.is_none_or(|only| only == turn.member)
        };
        let failed = question.turns.iter().filter(is_wanted);
        let failed: Vec<_> = failed.map(|turn| (turn.member, turn.round)).collect();
        ensure!(!failed.is_empty(), "there is no missing answer to ask for again");
        question.halted = false;
        failed.into_iter().for_each(|(member, round)| self.begin_turn(member, round));
        self.advance();
        Ok(())
    }

    pub fn conclude(&mut self, chair: PaneId) -> Result<()> {
        let group = &*self.group;
        group.check_idle()?;
        ensure!(
            group.questions.iter().any(|question| question.answers().next().is_some()),
            "group {} has no answer to conclude from",
            group.name
        );
        self.ask_chair(group.member_in(chair)?, prompt::for_conclusion(group), None)
    }

    /// Ends all that is under way, and keeps what has arrived.
    pub fn stop(&mut self) {
        if !self.group.is_busy() {
            return;
        }
        if let Some(question) = self.group.questions.last_mut() {
            question.halted |= question.is_busy();
        }
        (0..self.group.members.len()).for_each(|member| self.cut_short(member, &Status::Stopped));
        self.advance();
    }

    pub fn archive(&mut self) {
        self.stop();
        self.group.archived = true;
        self.group.unseen = false;
        (0..self.group.members.len()).for_each(|member| self.dismiss_seat(member));
    }

    pub fn leave(&mut self, pane: PaneId) -> Result<()> {
        self.remove_member(self.group.member_in(pane)?, "it left the group");
        Ok(())
    }

    fn remove_member(&mut self, member: MemberId, why: &str) {
        let was_busy = self.group.is_busy();
        self.group.members[member].present = false;
        // One that has answered round 1 gets a row too, for the round that it will miss.
        if let Some(question) = self.group.questions.last_mut()
            && question.rounds > 1
            && question.is_busy()
            && question.answers().any(|(_, turn)| turn.member == member)
            && question.position(member, 2).is_none()
        {
            question.put(Turn::new(member, 2, Status::Failed(why.into())));
        }
        self.cut_short(member, &Status::Failed(why.into()));
        self.dismiss_seat(member);
        if was_busy {
            self.advance();
        }
    }

    /// Begins the turns that are due, and comes to rest if none is left.
    fn advance(&mut self) {
        while let due @ [_, ..] = &self.group.due()[..] {
            due.iter().for_each(|(member, round)| self.begin_turn(*member, *round));
        }
        if !self.group.is_busy() {
            self.group.unseen |= !self.group.is_halted();
            self.rested.push(self.group.id);
        }
    }

    /// A turn that cannot begin is recorded as failed, with the cause.
    fn begin_turn(&mut self, member: MemberId, round: u8) {
        let begun = self.prompt_seat(member, round);
        let status = begun.unwrap_or_else(|error| Status::Failed(format!("{error:#}")));
        if let Some(question) = self.group.questions.last_mut() {
            question.put(Turn::new(member, round, status));
        }
    }

    fn prompt_seat(&mut self, member: MemberId, round: u8) -> Result<Status> {
        let task = self.seat(member, round == 1)?;
        self.entitle(task);
        let prompt = prompt::for_turn(self.group, member, round);
        let status = Status::pending(self.room.tasks.get(task)?);
        let said = self.room.tasks.say(task, prompt.text, self.room.catalog);
        said.context("the discussion so far is too long for this agent")?;
        if let Some(seat) = &mut self.group.members[member].seat {
            seat.knows.extend(prompt.shown);
            seat.knows_conclusion = self.group.conclusion_revision;
        }
        Ok(status)
    }

    /// The task of the member's seat. With `catch_up`, a new one if its pane has moved on.
    fn seat(&mut self, member: MemberId, catch_up: bool) -> Result<TaskId> {
        let known = &mut self.group.members[member];
        let pane = self.room.workbench.pane(known.pane)?;
        let fork = Fork::of(pane, self.room.tasks, self.room.catalog);
        known.name = super::member_name(pane);
        if let Some(seat) = known.seat.as_ref().filter(|seat| !catch_up || seat.fork == fork) {
            return Ok(seat.task);
        }
        self.dismiss_seat(member);
        let task = self.room.tasks.create(fork.setup.clone());
        self.group.members[member].seat = Some(Seat::new(task, fork));
        Ok(task)
    }

    /// Names a seat's task by the question that is being discussed.
    fn entitle(&mut self, task: TaskId) {
        if let Some(question) = self.group.questions.last() {
            self.room.tasks.entitle(task, &question.text);
        }
    }

    fn dismiss_seat(&mut self, member: MemberId) {
        if let Some(seat) = self.group.members[member].seat.take() {
            self.room.tasks.remove(seat.task);
        }
    }

    /// Ends a member's turn or conclusion, if it is in one, and keeps what has arrived.
    fn cut_short(&mut self, member: MemberId, status: &Status) {
        let group = &mut *self.group;
        let mut was_speaking = group.chairing.take_if(|it| it.member == member).is_some();
        if was_speaking {
            group.chair_error = Turn::new(member, 0, status.clone()).error().map(str::to_owned);
        }
        let turns = group.questions.last_mut().into_iter().flat_map(|question| &mut question.turns);
        for turn in turns.filter(|turn| turn.member == member && turn.is_pending()) {
            turn.end(status.clone(), self.room.tasks);
            was_speaking = true;
        }
        if was_speaking {
            self.dismiss_seat(member);
        }
    }

    fn hear(&mut self, member: MemberId, outcome: Outcome) {
        let reply = match outcome {
            Outcome::Reply(text) if text.trim().is_empty() => Err("the reply was empty".into()),
            Outcome::Reply(text) => Ok(text),
            Outcome::Stopped => Err("stopped".into()),
            Outcome::Failed(failure) => Err(format!("{}: {failure}", failure.cause)),
        };
        if self.group.chairing.take_if(|chairing| chairing.member == member).is_some() {
            if let Err(error) = self.take_conclusion(member, reply) {
                self.group.chair_error = Some(format!("{error:#}"));
                self.dismiss_seat(member);
            }
            self.advance();
        } else if self.take_answer(member, reply).is_some() {
            self.advance();
        }
    }

    /// None if the member was not answering.
    fn take_answer(&mut self, member: MemberId, reply: Result<String, String>) -> Option<()> {
        let number = self.group.questions.len().checked_sub(1)?;
        let mut turns = self.group.questions[number].turns.iter_mut().enumerate();
        let (index, turn) = turns.find(|(_, turn)| turn.member == member && turn.is_pending())?;
        match reply {
            Ok(text) => {
                turn.end(Status::Answered, self.room.tasks);
                turn.text = text;
                self.group.members[member].seat.as_mut()?.knows.insert((number, index));
            }
            Err(why) => {
                turn.end(Status::Failed(why), self.room.tasks);
                // Some CLIs would join the failed prompt to the next.
                self.dismiss_seat(member);
            }
        }
        Some(())
    }

    /// `unread` is the reply that could not be read, if this is the second try.
    fn ask_chair(&mut self, member: MemberId, text: String, unread: Option<String>) -> Result<()> {
        let task = self.seat(member, false)?;
        self.entitle(task);
        self.room.tasks.say(task, text, self.room.catalog)?;
        self.group.chairing = Some(Chairing { member, is_second_try: unread.is_some() });
        self.group.chair_error = None;
        self.group.unread_conclusion = unread;
        Ok(())
    }

    fn take_conclusion(&mut self, chair: MemberId, reply: Result<String, String>) -> Result<()> {
        let first = self.group.unread_conclusion.take();
        let is_second_try = first.is_some();
        let reply = match reply {
            Ok(reply) => reply,
            Err(why) => {
                self.dismiss_seat(chair);
                first.context(why)?
            }
        };
        let conclusion = match Conclusion::parse(&reply) {
            Ok(conclusion) => conclusion,
            Err(fault) if !is_second_try => {
                return self.ask_chair(chair, prompt::for_second_try(&fault), Some(reply));
            }
            Err(_) => Conclusion { text: reply.trim().into(), ..Conclusion::default() },
        };
        let group = &mut *self.group;
        group.earlier_conclusions.extend(group.conclusion.take());
        group.set_conclusion(Conclusion {
            by: group.members[chair].name.clone(),
            after_question: group.questions.len(),
            absent: group.absent(),
            ..conclusion.with_names(group)
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::report::State;
    use crate::protocol::run::{Cause, Failure, Permission};
    use crate::workbench::testing::with_agents;

    const CONCLUSION: &str =
        r#"{"consensus": ["lock it"], "disagreements": [], "actions": [], "criteria": []}"#;

    struct Table {
        groups: Groups,
        id: GroupId,
        tasks: Tasks,
        workbench: Workbench,
        catalog: Catalog,
    }

    impl Table {
        fn asked(members: usize, rounds: u8) -> Self {
            let workbench = with_agents(members);
            let named = workbench.panes.values().map(|it| (it.id, super::super::member_name(it)));
            let mut groups = Groups::default();
            let id = groups.create("g", named.collect()).unwrap();
            let catalog = Catalog::new(&Default::default());
            let mut table = Self { groups, id, tasks: Tasks::default(), workbench, catalog };
            table.discussion().ask("How?".into(), rounds, &[]).unwrap();
            table
        }

        fn discussion(&mut self) -> Discussion<'_> {
            let Self { tasks, workbench, catalog, .. } = self;
            self.groups.discussion(self.id, Room { tasks, workbench, catalog }).unwrap()
        }

        fn group(&self) -> &Group {
            self.groups.get(self.id).unwrap()
        }

        fn seat(&self, member: MemberId) -> Option<TaskId> {
            self.group().members[member].seat.as_ref().map(|seat| seat.task)
        }

        /// Ends a member's turn, and gives the prompt that it had.
        fn end_turn(&mut self, member: MemberId, outcome: Outcome) -> String {
            let seat = self.seat(member).unwrap();
            let prompt = self.tasks.get(seat).unwrap().waiting[0].clone();
            self.tasks.play_turn(seat, outcome);
            for (task, outcome) in self.tasks.take_finished() {
                let Self { tasks, workbench, catalog, .. } = self;
                self.groups.task_finished(task, outcome, Room { tasks, workbench, catalog });
            }
            prompt
        }

        fn reply(&mut self, member: MemberId, text: &str) -> String {
            self.end_turn(member, Outcome::Reply(text.into()))
        }
    }

    fn failure() -> Outcome {
        let message = "401";
        Outcome::Failed(Failure::new(Cause::Login, message, "Log in."))
    }

    #[test]
    fn a_member_that_fails_is_left_out_of_round_two_until_it_is_retried() {
        let mut table = Table::asked(3, 2);
        assert!(table.tasks.iter().all(|seat| seat.setup.permission == Permission::ReadOnly));
        let failed_seat = table.seat(2).unwrap();
        table.reply(0, "first");
        table.end_turn(2, failure());
        assert!(table.tasks.get(failed_seat).is_err(), "its failed prompt would be sent again");
        table.reply(1, "second");

        assert!(table.reply(0, "first again").contains("second"));
        assert_eq!(table.groups.take_rested(), []);
        table.reply(1, "second again");
        assert_eq!(table.groups.take_rested(), [table.id]);
        assert_eq!(table.group().state(), State::Done);
        assert!(table.group().absent()[0].contains("(round 1: login: 401"));

        table.discussion().retry(None).unwrap();
        assert!(!table.reply(2, "third").contains("second"), "a late first answer is blind");
        assert!(table.reply(2, "third again").contains("second"));
        assert_eq!(table.group().absent(), [""; 0]);
    }

    #[test]
    fn a_member_whose_pane_closes_no_longer_holds_up_the_round() {
        let mut table = Table::asked(2, 1);
        table.reply(0, "first");
        table.workbench.panes.remove(&PaneId(2));
        let Table { groups, tasks, workbench, catalog, .. } = &mut table;
        groups.remove_closed_members(Room { tasks, workbench, catalog });
        assert_eq!(table.groups.take_rested(), [table.id]);
        assert!(table.group().absent()[0].contains("its pane was closed"));
    }

    fn concluding() -> Table {
        let mut table = Table::asked(1, 1);
        table.reply(0, "first");
        table.discussion().conclude(PaneId(1)).unwrap();
        table.groups.take_rested();
        table.reply(0, "We agree.");
        assert_eq!(table.group().chairing, Some(Chairing { member: 0, is_second_try: true }));
        assert_eq!(table.groups.take_rested(), []);
        table
    }

    #[test]
    fn a_chair_whose_conclusion_cannot_be_read_gets_a_second_try() {
        let mut table = concluding();
        table.reply(0, CONCLUSION);
        assert_eq!(table.group().conclusion.as_ref().unwrap().consensus, ["lock it"]);
        assert_eq!(table.groups.take_rested(), [table.id]);
    }

    #[test]
    fn after_a_second_miss_the_chairs_words_are_kept_as_they_are() {
        for (second, kept) in
            [(Outcome::Reply("Really.".into()), "Really."), (failure(), "We agree.")]
        {
            let mut table = concluding();
            table.end_turn(0, second);
            assert_eq!(table.group().conclusion.as_ref().unwrap().text, kept);
            assert_eq!((table.group().chairing, &table.group().chair_error), (None, &None));
        }
    }

    #[test]
    fn a_stop_ends_the_seats_and_needs_nobody() {
        let mut table = Table::asked(2, 2);
        table.reply(0, "first");
        table.discussion().stop();
        assert_eq!((table.seat(1), table.group().unseen), (None, false));
        assert_eq!(table.group().state(), State::Idle);
        assert_eq!(table.groups.take_rested(), [table.id]);
    }
}
