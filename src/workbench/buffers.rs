//! The paste buffers that programs fill through tmux's commands. They are apart from what the user
//! has copied, which no program in a pane may read.

use std::time::SystemTime;

use anyhow::{Result, ensure};

use crate::protocol::{MAX_TEXT, PaneId};

const MAX_BUFFERS: usize = 50;

pub struct Buffer {
    pub name: String,
    pub text: String,
    /// Whether it was given no name, and so can be the one that a command means without one.
    pub is_automatic: bool,
    /// The pane of the agent that has filled it. An agent sees no buffer but its own.
    pub agent: Option<PaneId>,
    /// The number of the user's latest copy at that time.
    pub after_copy: Option<u64>,
    pub filled: SystemTime,
}

#[derive(Default)]
pub struct Buffers {
    /// Newest first.
    all: Vec<Buffer>,
    named_so_far: u64,
}

impl Buffers {
    /// Those that the agent in a pane may see, or with none, all.
    pub fn seen_by(&self, agent: Option<PaneId>) -> impl Iterator<Item = &Buffer> {
        self.all.iter().filter(move |buffer| agent.is_none() || buffer.agent == agent)
    }

    pub fn next_name(&mut self) -> String {
        self.named_so_far += 1;
        format!("buffer{}", self.named_so_far - 1)
    }

    /// The oldest without a name give way if need be.
    pub fn add(&mut self, buffer: Buffer) -> Result<()> {
        let name = &buffer.name;
        let is_anothers = |old: &Buffer| old.name == *name && old.agent != buffer.agent;
        ensure!(
            buffer.agent.is_none() || !self.all.iter().any(is_anothers),
            "buffer {name} is in use"
        );
        let has_room = |kept: Vec<&Buffer>| {
            let bytes: usize = kept.iter().map(|it| it.text.len()).sum();
            kept.len() < MAX_BUFFERS && bytes + buffer.text.len() <= MAX_TEXT
        };
        let lasting = self.all.iter().filter(|it| !it.is_automatic && it.name != *name);
        let limit = format!("{MAX_BUFFERS} buffers, with {} MiB in all", MAX_TEXT >> 20);
        ensure!(has_room(lasting.collect()), "a session holds at most {limit}");
        self.remove(name);
        while !has_room(self.all.iter().collect())
            && let Some(oldest) = self.all.iter().rposition(|it| it.is_automatic)
        {
            self.all.remove(oldest);
        }
        self.all.insert(0, buffer);
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.all.retain(|buffer| buffer.name != name);
    }
}
