//! One question, and the turns taken on it.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::MemberId;
use crate::protocol::TaskId;
use crate::protocol::run::Usage;
use crate::task::{Entry, Task, Tasks};

#[derive(Debug, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub rounds: u8,
    pub speakers: Vec<MemberId>,
    /// At most one for each speaker and round; a retry takes the place of what failed.
    pub turns: Vec<Turn>,
    /// Stopped or interrupted: no further turn begins unasked.
    pub halted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The task is answering. It had this many entries, and had spent this much, before.
    Pending {
        #[serde(rename = "run")]
        task: TaskId,
        entries: usize,
        time: Duration,
        usage: Usage,
    },
    Answered,
    Failed(String),
    Stopped,
    Interrupted,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Turn {
    pub member: MemberId,
    pub round: u8,
    pub status: Status,
    /// The answer, or what had arrived of it.
    pub text: String,
    /// What the model thought on the way to it. Only the group's view shows this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasoning: Vec<String>,
    pub route: Option<String>,
    /// The pane had no finished turn to fork, so the seat knew nothing of its work.
    pub fresh: bool,
    pub time: Duration,
    pub usage: Usage,
}

impl Question {
    pub fn is_busy(&self) -> bool {
        self.turns.iter().any(Turn::is_pending)
    }

    pub fn position(&self, member: MemberId, round: u8) -> Option<usize> {
        self.turns.iter().position(|turn| (turn.member, turn.round) == (member, round))
    }

    /// With their positions.
    pub fn answers(&self) -> impl Iterator<Item = (usize, &Turn)> {
        self.turns.iter().enumerate().filter(|(_, turn)| turn.status == Status::Answered)
    }

    /// Round 2 begins when round 1 is over, for those who answered, if they have anybody to read.
    pub(super) fn due(&self) -> Vec<(MemberId, u8)> {
        let first: Vec<MemberId> = self
            .answers()
            .filter(|(_, turn)| turn.round == 1)
            .map(|(_, turn)| turn.member)
            .collect();
        let first_is_over = !self.turns.iter().any(|turn| turn.round == 1 && turn.is_pending());
        let second = first.iter().filter(|_| self.rounds > 1 && first_is_over && first.len() > 1);
        let all = self
            .speakers
            .iter()
            .map(|member| (*member, 1))
            .chain(second.map(|member| (*member, 2)));
        all.filter(|(member, round)| !self.halted && self.position(*member, *round).is_none())
            .collect()
    }

    /// Gives its position.
    pub fn put(&mut self, turn: Turn) -> usize {
        let index = self.position(turn.member, turn.round).unwrap_or(self.turns.len());
        self.turns.splice(index..self.turns.len().min(index + 1), [turn]);
        index
    }
}

impl Turn {
    pub fn new(member: MemberId, round: u8, status: Status) -> Self {
        Self {
            member,
            round,
            status,
            text: String::new(),
            reasoning: Vec::new(),
            route: None,
            fresh: false,
            time: Duration::ZERO,
            usage: Usage::default(),
        }
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.status, Status::Pending { .. })
    }

    pub fn error(&self) -> Option<&str> {
        match &self.status {
            Status::Pending { .. } | Status::Answered => None,
            Status::Failed(cause) => Some(cause),
            Status::Stopped => Some("stopped"),
            Status::Interrupted => Some("interrupted: the server stopped"),
        }
    }

    /// With what its task has said and spent so far.
    pub fn live(&self, tasks: &Tasks) -> Cow<'_, Self> {
        let Some(spent) = self.spent(tasks) else { return Cow::Borrowed(self) };
        Cow::Owned(Self { text: self.said(tasks).join("\n\n"), ..spent })
    }

    /// Its text, or while it is pending each of the replies that its task has begun.
    pub fn said<'a>(&'a self, tasks: &'a Tasks) -> Vec<&'a str> {
        let Some(entries) = self.entries(tasks) else { return vec![&self.text] };
        entries
            .filter_map(|entry| if let Entry::Reply(text) = entry { Some(&**text) } else { None })
            .collect()
    }

    /// Its reasoning, or while it is pending that of its task so far.
    pub fn thought<'a>(&'a self, tasks: &'a Tasks) -> Vec<&'a str> {
        let Some(entries) = self.entries(tasks) else {
            return self.reasoning.iter().map(String::as_str).collect();
        };
        entries
            .filter_map(|it| if let Entry::Reasoning(text) = it { Some(&**text) } else { None })
            .collect()
    }

    /// What its task has added since the turn began. None unless it is pending.
    fn entries<'a>(&self, tasks: &'a Tasks) -> Option<impl Iterator<Item = &'a Entry> + use<'a>> {
        let Status::Pending { task, entries, .. } = self.status else { return None };
        let transcript = tasks.get(task).into_iter().map(|task| &task.entries);
        Some(transcript.flat_map(move |all| all.iter().skip(entries.saturating_sub(all.missing()))))
    }

    /// A pending turn with what its task has spent so far, and without its text.
    pub fn spent(&self, tasks: &Tasks) -> Option<Self> {
        let Status::Pending { task, time, usage, .. } = self.status else { return None };
        let task = tasks.get(task).ok()?;
        Some(Self {
            route: task.route_name(),
            fresh: task.conversation.is_some() && !task.has_history,
            time: task.time().saturating_sub(time),
            usage: Usage {
                input_tokens: task.usage.input_tokens.saturating_sub(usage.input_tokens),
                output_tokens: task.usage.output_tokens.saturating_sub(usage.output_tokens),
                cost: task.usage.cost.map(|cost| cost - usage.cost.unwrap_or(0.0)),
            },
            ..self.clone()
        })
    }

    /// Keeps what has arrived. A turn that has ended stays as it is.
    pub fn end(&mut self, status: Status, tasks: &Tasks) {
        if self.is_pending() {
            let reasoning = self.thought(tasks).into_iter().map(Into::into).collect();
            *self = Self { status, reasoning, ..self.live(tasks).into_owned() };
        }
    }
}

impl Status {
    pub fn pending(task: &Task) -> Self {
        Self::Pending {
            task: task.id,
            entries: task.entries.len(),
            time: task.time(),
            usage: task.usage,
        }
    }
}
