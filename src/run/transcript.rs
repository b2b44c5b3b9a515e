//! All that a run has said and done, as its events tell it. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::run::{Event, Failure, Outcome};
use crate::protocol::title;

/// Of a tool's output, the start and the end are kept, this much of each.
const TOOL_OUTPUT_HALF: usize = 32 << 10;
/// In characters.
const MAX_TITLE: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    User(String),
    Reply(String),
    /// What the model thought. It is for the user's eyes, and no part of any reply.
    Reasoning(String),
    Tool {
        id: String,
        tool: String,
        input: Value,
        output: Option<String>,
        failed: bool,
    },
    /// `allowed` is None while it is open, or if the turn ended first.
    Approval {
        id: u64,
        tool: String,
        input: Value,
        allowed: Option<bool>,
    },
    Note(String),
    Failure(Failure),
}

/// What has changed in a transcript. An index counts all its entries, in memory or not.
pub enum Change<'a> {
    Entry {
        index: usize,
        entry: &'a Entry,
    },
    /// A reply or reasoning has grown, from this byte on.
    Text {
        index: usize,
        offset: usize,
        text: &'a str,
    },
}

/// The entries of a conversation. The older ones may be missing from memory, which keeps nothing
/// from being added. Serialised, it is only an outline, and comes back with all of them missing.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Transcript {
    /// Of all entries, in memory or not.
    count: usize,
    title: Option<String>,
    /// The first entry, if that is a note.
    opening_note: Option<String>,
    /// The entries in memory.
    #[serde(skip)]
    latest: Vec<Entry>,
    /// How many entries the turn under way has, or the last one had.
    #[serde(skip)]
    turn_length: usize,
    /// The indices of this turn's approvals that have no answer.
    #[serde(skip)]
    unanswered: BTreeSet<usize>,
    #[serde(skip)]
    finished_steps: usize,
    /// By index. An entry that has only grown has the length that it had before.
    #[serde(skip)]
    changed: BTreeMap<usize, Option<usize>>,
}

impl Transcript {
    /// How many entries there are, in memory or not.
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// How many of the oldest entries are not in memory.
    pub fn missing(&self) -> usize {
        self.count - self.latest.len()
    }

    pub fn in_memory(&self) -> &[Entry] {
        &self.latest
    }

    /// The entries in memory.
    pub fn iter(&self) -> std::slice::Iter<'_, Entry> {
        self.latest.iter()
    }

    /// The entries since the turn began.
    pub fn turn(&self) -> &[Entry] {
        &self.latest[self.latest.len().saturating_sub(self.turn_length)..]
    }

    /// What the user's first message is about, unless it has been given another title.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// Takes its title from this message.
    pub fn entitle(&mut self, message: &str) {
        self.title = Some(title::of(message).chars().take(MAX_TITLE).collect());
    }

    /// How many tool steps have ended since it was made or deserialised.
    pub fn finished_steps(&self) -> usize {
        self.finished_steps
    }

    /// This turn's oldest approval that has no answer: its id, its tool and the tool's input.
    pub fn unanswered(&self) -> Option<(u64, &str, &Value)> {
        match self.latest.get(self.unanswered.first()?.checked_sub(self.missing())?)? {
            Entry::Approval { id, tool, input, .. } => Some((*id, tool, input)),
            _ => None,
        }
    }

    /// Whether `piece` would go on with the last entry.
    pub fn goes_on_with(&self, piece: &Event) -> bool {
        matches!(
            (self.turn().last(), piece),
            (Some(Entry::Reply(_)), Event::Text { .. })
                | (Some(Entry::Reasoning(_)), Event::Reasoning { .. })
        )
    }

    pub fn begin_turn(&mut self) {
        self.turn_length = 0;
        self.unanswered.clear();
    }

    pub fn push(&mut self, entry: Entry) {
        match &entry {
            Entry::User(text) if self.title.is_none() => self.entitle(text),
            Entry::Note(text) if self.is_empty() => self.opening_note = Some(text.clone()),
            Entry::Approval { allowed: None, .. } => _ = self.unanswered.insert(self.count),
            _ => {}
        }
        self.changed.insert(self.count, None);
        self.latest.push(entry);
        self.count += 1;
        self.turn_length += 1;
    }

    /// Notes what the event tells of the agent's words and steps.
    pub fn apply(&mut self, event: Event) {
        let goes_on = self.goes_on_with(&event);
        match event {
            Event::Text { delta } | Event::Reasoning { delta } if goes_on => self.extend(&delta),
            Event::Text { delta } => self.push(Entry::Reply(delta)),
            Event::Reasoning { delta } if delta.trim_start().is_empty() => {}
            Event::Reasoning { delta } => self.push(Entry::Reasoning(delta.trim_start().into())),
            Event::ToolBegan { id, tool, input } => {
                self.push(Entry::Tool { id, tool, input, output: None, failed: false })
            }
            Event::ToolEnded { id, output, failed } => self.end_step(&id, output, failed),
            Event::ApprovalWanted { id, tool, input } => {
                self.push(Entry::Approval { id, tool, input, allowed: None })
            }
            Event::ApprovalDenied { tool, input } => {
                self.push(Entry::Approval { id: 0, tool, input, allowed: Some(false) })
            }
            Event::Retrying { message } => {
                self.push(Entry::Note(format!("Trying again: {message}")))
            }
            Event::Notice { text } | Event::Undone { text } => {
                // Each of a run's processes says what holds it.
                let is_repeated = self.opening_note.as_ref() == Some(&text);
                let note = Entry::Note(text);
                if !is_repeated && !self.turn().contains(&note) {
                    self.push(note);
                }
            }
            Event::TurnEnded { outcome, .. } => self.note_outcome(&outcome),
            Event::Started { .. }
            | Event::TurnStarted
            | Event::Queued
            | Event::Steered
            | Event::Background { .. }
            | Event::Usage(_)
            | Event::Exited { .. } => {}
        }
    }

    fn extend(&mut self, delta: &str) {
        if let Some(Entry::Reply(text) | Entry::Reasoning(text)) = self.latest.last_mut() {
            self.changed.entry(self.count - 1).or_insert(Some(text.len()));
            text.push_str(delta);
        }
    }

    fn end_step(&mut self, step: &str, text: String, has_failed: bool) {
        let wanted = |entry: &Entry| matches!(entry, Entry::Tool { id, .. } if id == step);
        if let Some((_, Entry::Tool { output, failed, .. })) = self.revise(wanted) {
            *output = Some(head_and_tail(text));
            *failed = has_failed;
            self.finished_steps += 1;
        }
    }

    pub fn answer(&mut self, approval: u64, allow: bool) {
        let wanted = |entry: &Entry| matches!(entry, Entry::Approval { id, .. } if *id == approval);
        if let Some((index, Entry::Approval { allowed, .. })) = self.revise(wanted) {
            *allowed = Some(allow);
            self.unanswered.remove(&index);
        }
    }

    /// The latest entry of this turn that `wanted` accepts, with its index.
    fn revise(&mut self, wanted: impl Fn(&Entry) -> bool) -> Option<(usize, &mut Entry)> {
        let from_end = self.turn().iter().rev().position(wanted)?;
        let index = self.count - 1 - from_end;
        self.changed.insert(index, None);
        Some((index, self.latest.iter_mut().nth_back(from_end)?))
    }

    /// Notes how a turn ended, unless its reply has been streamed already.
    pub fn note_outcome(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Reply(text) => {
                let mut since_asked =
                    self.turn().iter().rev().take_while(|entry| !matches!(entry, Entry::User(_)));
                let was_streamed = since_asked.any(|entry| matches!(entry, Entry::Reply(_)));
                if !was_streamed && !text.is_empty() {
                    self.push(Entry::Reply(text.clone()));
                }
            }
            Outcome::Stopped => self.push(Entry::Note("Stopped.".into())),
            Outcome::Failed(failure) => self.push(Entry::Failure(failure.clone())),
        }
    }

    /// Marks the steps that have not ended as failed.
    pub fn fail_running_steps(&mut self) {
        for (entry, index) in self.latest.iter_mut().rev().zip((0..self.count).rev()) {
            if let Entry::Tool { output: output @ None, failed, .. } = entry {
                *output = Some(String::new());
                *failed = true;
                self.changed.insert(index, None);
            }
        }
    }

    /// What has changed since the last time.
    pub fn take_changes(&mut self) -> impl Iterator<Item = Change<'_>> {
        let changed = std::mem::take(&mut self.changed);
        let (missing, latest) = (self.missing(), &self.latest);
        changed.into_iter().filter_map(move |(index, offset)| {
            Some(match (latest.get(index.checked_sub(missing)?)?, offset) {
                (Entry::Reply(text) | Entry::Reasoning(text), Some(offset)) => {
                    Change::Text { index, offset, text: &text[offset..] }
                }
                (entry, _) => Change::Entry { index, entry },
            })
        })
    }

    /// Brings missing entries back: those that come right before the ones in memory.
    pub fn restore(&mut self, mut earlier: Vec<Entry>) {
        earlier.truncate(self.missing());
        self.latest.splice(..0, earlier);
    }

    /// Bounds a transcript that is only glanced at and never stored. It keeps its last `entries`,
    /// and `bytes` of each: the end of a reply or of reasoning, and of a step what
    /// [`describe_step`] shows.
    pub fn abridge(&mut self, entries: usize, bytes: usize) {
        self.changed.clear();
        self.latest.drain(..self.latest.len().saturating_sub(entries));
        for entry in &mut self.latest {
            let input = match entry {
                Entry::Reply(text) | Entry::Reasoning(text) => {
                    text.drain(..text.ceil_char_boundary(text.len().saturating_sub(bytes)));
                    continue;
                }
                Entry::Tool { input, output, .. } => {
                    output.iter_mut().for_each(|output| *output = String::new());
                    input
                }
                Entry::Approval { input, .. } => input,
                Entry::User(_) | Entry::Note(_) | Entry::Failure(_) => continue,
            };
            if input.as_str().is_none_or(|text| text.len() > bytes)
                && let Some(gist) = gist(input)
            {
                *input = gist[..gist.floor_char_boundary(bytes)].into();
            }
        }
    }
}

fn head_and_tail(text: String) -> String {
    if text.len() <= 2 * TOOL_OUTPUT_HALF {
        return text;
    }
    let (head, tail) = (
        text.floor_char_boundary(TOOL_OUTPUT_HALF),
        text.ceil_char_boundary(text.len() - TOOL_OUTPUT_HALF),
    );
    format!("{}\n[{} bytes are not kept]\n{}", &text[..head], tail - head, &text[tail..])
}

/// A tool step in one line.
pub fn describe_step(tool: &str, input: &Value) -> String {
    gist(input).map_or_else(|| tool.to_owned(), |gist| format!("{tool} {gist}"))
}

/// Reasoning in one line. A summary often begins with a heading.
pub fn describe_reasoning(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(MAX_TITLE)];
    let first = start.trim_start().lines().next().unwrap_or_default();
    format!("Reasoning: {}", first.trim_matches(['#', '*', ' ']))
}

/// A step that waits for an approval, in one line.
pub fn describe_request(tool: &str, input: &Value) -> String {
    // Any field of an MCP tool's input may be the one that matters.
    if tool.starts_with("mcp__") { format!("{tool} {input}") } else { describe_step(tool, input) }
}

/// The command, the path or the query in a tool's input, or else all of it.
fn gist(input: &Value) -> Option<String> {
    let telling = ["command", "cmd", "file_path", "path", "pattern", "query", "url"]
        .iter()
        .find_map(|key| input[key].as_str());
    let Some(text) = telling.or(input.as_str()) else {
        return (!input.is_null()).then(|| input.to_string());
    };
    Some(match shlex::split(text).as_deref() {
        Some([shell, flags, script])
            if shell.starts_with('/')
                && shell.ends_with("sh")
                && ["-c", "-lc"].contains(&flags.as_str()) =>
        {
            script.clone()
        }
        _ => text.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_abridged_transcript_keeps_the_end_and_the_gist() {
        let mut transcript = Transcript::default();
        let input = json!({"command": "/bin/sh -c 'make everything'", "more": "x".repeat(99)});
        for event in [
            Event::Notice { text: "dropped".into() },
            Event::ToolBegan { id: "a".into(), tool: "Bash".into(), input },
            Event::Text { delta: "the start, ".into() },
            Event::ToolEnded { id: "a".into(), output: "long".into(), failed: true },
            Event::Text { delta: "é the end".into() },
        ] {
            transcript.apply(event);
            transcript.abridge(2, 9);
        }
        let step = Entry::Tool {
            id: "a".into(),
            tool: "Bash".into(),
            input: "make ever".into(),
            output: Some(String::new()),
            failed: true,
        };
        assert_eq!(transcript.in_memory(), [step, Entry::Reply(" the end".into())]);
    }

    #[test]
    fn reasoning_is_an_entry_of_its_own_and_never_stands_for_the_reply() {
        let mut transcript = Transcript::default();
        let thought = |delta: &str| Event::Reasoning { delta: delta.into() };
        let step = Event::ApprovalDenied { tool: "Bash".into(), input: Value::Null };
        for event in [thought("\n\n"), step, thought("\n\none"), thought("\n\n"), thought("two")] {
            transcript.apply(event);
        }
        transcript.note_outcome(&Outcome::Reply("done".into()));
        assert_eq!(
            transcript.in_memory()[1..],
            [Entry::Reasoning("one\n\ntwo".into()), Entry::Reply("done".into())]
        );
    }

    #[test]
    fn approvals_are_open_oldest_first_and_only_in_their_turn() {
        let mut transcript = Transcript::default();
        for id in 1..=3 {
            transcript.apply(Event::ApprovalWanted { id, tool: "Bash".into(), input: Value::Null });
        }
        transcript.answer(2, true);
        assert_eq!(transcript.unanswered().map(|(id, ..)| id), Some(1));
        transcript.answer(1, false);
        assert_eq!(transcript.unanswered().map(|(id, ..)| id), Some(3));
        transcript.begin_turn();
        assert_eq!(transcript.unanswered(), None);
    }
}
