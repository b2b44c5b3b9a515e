//! Discussion groups: who is in them, what was asked and answered, and whose turn is next.

mod conclusion;
mod flow;
pub mod prompt;
mod question;
pub mod report;
mod seat;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use conclusion::Conclusion;
pub use flow::{Discussion, Room};
pub use question::{Question, Status, Turn};
pub use seat::Seat;

pub use crate::protocol::GroupId;
use crate::protocol::report::State;
use crate::protocol::{About, Argument, ErrorKind, PaneId, TaskId};
use crate::store::{Contents, Database, Row, Table};
use crate::task::Tasks;
use crate::workbench::Pane;

pub const MAX_MEMBERS: usize = 6;

/// A position in `Group::members`, which only grows.
pub type MemberId = usize;

#[derive(Debug, Serialize, Deserialize)]
pub struct Member {
    pub pane: PaneId,
    /// The pane's id and label when it last spoke, such as `2 claude`.
    pub name: String,
    /// False once it has left or its pane has closed. What it said stays.
    pub present: bool,
    /// Forked afresh after a restart.
    #[serde(skip)]
    pub seat: Option<Seat>,
}

/// A conclusion being written.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Chairing {
    pub member: MemberId,
    pub is_second_try: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Group {
    pub id: GroupId,
    pub name: String,
    pub archived: bool,
    pub members: Vec<Member>,
    pub questions: Vec<Question>,
    pub conclusion: Option<Conclusion>,
    /// Those that a later one replaced, oldest first. They stay in the export.
    pub earlier_conclusions: Vec<Conclusion>,
    /// Grows with each new or edited conclusion.
    pub conclusion_revision: u32,
    pub chairing: Option<Chairing>,
    /// Why the last try at a conclusion gave none.
    pub chair_error: Option<String>,
    /// It has finished something, and the user has not looked since.
    pub unseen: bool,
    /// The chair's first try, while it makes its second.
    #[serde(skip)]
    unread_conclusion: Option<String>,
}

/// What a pane is called in a group, such as `2 claude`.
pub fn member_name(pane: &Pane) -> String {
    format!("{} {}", pane.id, pane.label())
}

impl Group {
    pub fn present(&self) -> impl Iterator<Item = (MemberId, &Member)> {
        self.members.iter().enumerate().filter(|(_, member)| member.present)
    }

    pub fn member_in(&self, pane: PaneId) -> Result<MemberId> {
        let found = self.present().find(|(_, member)| member.pane == pane);
        Ok(found.with_context(|| format!("pane {pane} is not in group {}", self.name))?.0)
    }

    /// The member whose seat this task is.
    fn member_with(&self, task: TaskId) -> Option<MemberId> {
        self.members.iter().position(|it| it.seat.as_ref().is_some_and(|seat| seat.task == task))
    }

    /// Whether its last question was stopped or interrupted.
    pub fn is_halted(&self) -> bool {
        self.questions.last().is_some_and(|question| question.halted)
    }

    /// Notes that the user has looked at it.
    pub fn mark_seen(&mut self) {
        self.unseen = false;
    }

    pub fn unarchive(&mut self) {
        self.archived = false;
    }

    pub fn join(&mut self, pane: PaneId, name: String) -> Result<()> {
        ensure!(self.member_in(pane).is_err(), "pane {pane} is in group {} already", self.name);
        ensure!(
            self.present().count() < MAX_MEMBERS,
            "a group has at most six members, since each has to read all the others; one must leave {} first",
            self.name
        );
        self.members.push(Member { pane, name, present: true, seat: None });
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.chairing.is_some() || self.questions.last().is_some_and(Question::is_busy)
    }

    pub fn check_idle(&self) -> Result<()> {
        ensure!(!self.archived, "group {} is archived", self.name);
        ensure!(!self.is_busy(), "group {} is still at work; wait, or stop it", self.name);
        Ok(())
    }

    /// With no speakers named, all who are present.
    fn ask(&mut self, text: String, rounds: u8, panes: &[PaneId]) -> Result<()> {
        self.check_idle()?;
        ensure!(!text.trim().is_empty(), "the question is empty");
        ensure!(
            text.len() <= prompt::MAX_QUESTION,
            "a question has at most {} KiB",
            prompt::MAX_QUESTION >> 10
        );
        let named = panes.iter().map(|pane| self.member_in(*pane)).collect::<Result<Vec<_>>>()?;
        let speakers: Vec<MemberId> = self
            .present()
            .map(|(id, _)| id)
            .filter(|id| named.is_empty() || named.contains(id))
            .collect();
        ensure!(!speakers.is_empty(), "group {} has no members; join a pane to it", self.name);
        self.questions.push(Question { text, rounds, speakers, turns: Vec::new(), halted: false });
        (self.chair_error, self.unseen) = (None, false);
        Ok(())
    }

    /// The turns of the last question that should begin now.
    pub fn due(&self) -> Vec<(MemberId, u8)> {
        let mut due = self.questions.last().map(Question::due).unwrap_or_default();
        due.retain(|(member, _)| self.members[*member].present);
        due
    }

    pub fn state(&self) -> State {
        match self.questions.last() {
            _ if self.is_busy() => State::Working,
            _ if self.chair_error.is_some() => State::Error,
            Some(question) if question.halted => State::Idle,
            Some(question) if question.answers().next().is_none() => State::Error,
            Some(_) => State::Done,
            None => State::Idle,
        }
    }

    /// Such as `round 2, 3 of 4 in`; None when it is not at work.
    pub fn progress(&self) -> Option<String> {
        if self.chairing.is_some() {
            return Some("concluding".into());
        }
        let turns = &self.questions.last()?.turns;
        let round = turns.iter().filter(|turn| turn.is_pending()).map(|turn| turn.round).min()?;
        let of_round = || turns.iter().filter(|turn| turn.round == round);
        Some(format!(
            "round {round}, {} of {} in",
            of_round().filter(|turn| !turn.is_pending()).count(),
            of_round().count()
        ))
    }

    /// The members whose last word on the last question is missing, and why.
    pub fn absent(&self) -> Vec<String> {
        let Some(question) = self.questions.last() else { return Vec::new() };
        let why = |(id, member): (MemberId, &Member)| {
            let last = question
                .turns
                .iter()
                .filter(|turn| turn.member == id)
                .max_by_key(|turn| turn.round);
            match last {
                Some(turn) => Some(format!(
                    "{} (round {}: {})",
                    member.name,
                    turn.round,
                    turn.error()?.lines().next()?
                )),
                None => member.present.then(|| format!("{} (not asked)", member.name)),
            }
        };
        self.members.iter().enumerate().filter_map(why).collect()
    }

    pub fn set_conclusion(&mut self, conclusion: Conclusion) {
        self.conclusion = Some(conclusion);
        self.conclusion_revision += 1;
    }
}

impl Row for Group {
    const KIND: &str = "group";
    const LAST_ID: &str = "last_group";
}

#[derive(Default)]
pub struct Groups {
    groups: Table<Group>,
    rested: Vec<GroupId>,
}

impl Groups {
    /// What was under way is marked interrupted, with the words that had arrived.
    pub fn load(contents: &mut Contents, tasks: &Tasks) -> Result<Self> {
        let mut groups = Table::<Group>::load(contents)?;
        for group in groups.filter_mut(Group::is_busy) {
            if group.chairing.take().is_some() {
                group.chair_error = Some("interrupted: the server stopped".into());
            }
            if let Some(question) = group.questions.last_mut().filter(|question| question.is_busy())
            {
                question.halted = true;
                question.turns.iter_mut().for_each(|turn| turn.end(Status::Interrupted, tasks));
            }
        }
        Ok(Self { groups, rested: Vec::new() })
    }

    pub fn save(&mut self, database: &mut Database) {
        self.groups.save(database);
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Group> {
        self.groups.iter()
    }

    pub fn of_pane(&self, pane: PaneId) -> impl Iterator<Item = &Group> {
        self.iter().filter(move |group| !group.archived && group.member_in(pane).is_ok())
    }

    pub fn get(&self, id: GroupId) -> Result<&Group> {
        self.groups.get(id.0).ok_or_else(missing)
    }

    pub fn get_mut(&mut self, id: GroupId) -> Result<&mut Group> {
        self.groups.get_mut(id.0).ok_or_else(missing)
    }

    pub fn find(&self, name: &str) -> Result<&Group> {
        let found =
            self.iter().find(|group| group.name.to_lowercase() == name.trim().to_lowercase());
        found.ok_or_else(|| ErrorKind::Missing.error(format!("there is no group named {name:?}")))
    }

    pub fn rename(&mut self, id: GroupId, name: &str) -> Result<()> {
        self.get_mut(id)?.name = self.check_name(name, Some(id))?;
        Ok(())
    }

    /// `owner` is the group that is to have it, if it exists yet.
    fn check_name(&self, name: &str, owner: Option<GroupId>) -> Result<String> {
        let name = crate::workbench::check_name(name)?.context("a group needs a name")?;
        match self.find(&name) {
            Ok(other) if Some(other.id) != owner => {
                bail!(
                    "there is a{} group named {name:?} already",
                    if other.archived { "n archived" } else { "" }
                )
            }
            _ => Ok(name),
        }
    }

    /// `members` are panes with their names.
    pub fn create(&mut self, name: &str, members: Vec<(PaneId, String)>) -> Result<GroupId> {
        ensure!(!members.is_empty(), Argument::Members.error("a group needs at least one pane"));
        let id = GroupId(self.groups.next_id());
        let mut group = Group {
            id,
            name: self.check_name(name, None).about(Argument::Name)?,
            archived: false,
            members: Vec::new(),
            questions: Vec::new(),
            conclusion: None,
            earlier_conclusions: Vec::new(),
            conclusion_revision: 0,
            chairing: None,
            chair_error: None,
            unseen: false,
            unread_conclusion: None,
        };
        members
            .into_iter()
            .try_for_each(|(pane, name)| group.join(pane, name))
            .about(Argument::Members)?;
        self.groups.add(group);
        Ok(id)
    }
}

#[cfg(test)]
mod tests;

fn missing() -> anyhow::Error {
    ErrorKind::Missing.error("there is no such group")
}
