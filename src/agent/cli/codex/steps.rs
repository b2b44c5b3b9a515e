//! The tool steps of a Codex thread. Codex hands a command that takes long back to the model, which
//! polls it, but reports it as one item until it exits.
//!
//! Nor does it report the poll that gives the model a command's end. That shows only as a round, a
//! request with its calls, in which nothing was reported and after which the turn went on.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use serde_json::{Value, json};

use super::items;
use crate::agent::headless::{Background, OrEmpty, Outbox, Signal, tools};
use crate::protocol::run::Event;

const GOES_ON: &str = "The command goes on in the background.";

#[derive(Default)]
pub struct Steps {
    open: BTreeMap<String, Step>,
    /// The id of the step that began last.
    last: String,
    /// The commands that outlive their steps, each with whether it made way for a message.
    background: BTreeMap<String, bool>,
    /// Those that have ended, until the model is known to have been given that.
    unseen: Vec<Ended>,
    /// How many of them the model has fetched. Codex does not say which.
    fetched: usize,
    round: Round,
}

struct Ended {
    id: String,
    session: String,
    /// Whether the model must be told, in a turn of its own if need be.
    is_news: bool,
}

/// What is known of the round under way.
#[derive(Default)]
struct Round {
    /// Whether a call has been reported, which explains why the turn goes on.
    has_call: bool,
    /// Whether the round before had none, while an end was there to be fetched.
    follows_poll: bool,
    /// The commands that the model has typed into, as it does to end one.
    typed_into: BTreeSet<String>,
}

struct Step {
    input: Value,
    is_command: bool,
}

impl Steps {
    /// An approval names its step only by id.
    pub fn input(&self, id: &str) -> Option<&Value> {
        self.open.get(id).map(|step| &step.input)
    }

    pub fn begin(&mut self, item: &Value, out: &mut Outbox) {
        if items::has_input_only_at_end(item) { self.note_call() } else { self.open(item, out) }
    }

    fn open(&mut self, item: &Value, out: &mut Outbox) {
        let Some((tool, input)) = items::call(item) else { return };
        self.note_call();
        self.last = item["id"].text().into();
        let step = Step { input: input.clone(), is_command: item["type"] == "commandExecution" };
        self.open.insert(self.last.clone(), step);
        out.report(Event::ToolBegan { id: self.last.clone(), tool, input });
    }

    pub fn end(&mut self, item: &Value, is_in_turn: bool, out: &mut Outbox) {
        if items::has_input_only_at_end(item) {
            self.open(item, out);
        }
        let id = item["id"].text();
        if self.open.remove(id).is_some() {
            self.note_call();
            return out.report(items::ended(id, item));
        }
        let Some(has_moved) = self.background.remove(id) else {
            return out.signal(Signal::Progress);
        };
        if is_in_turn {
            // The model's polls are no items, so one step stands for them and has the output.
            let (id, input) = (format!("{id}-end"), json!({"command": item["command"]}));
            out.report(Event::ToolBegan { id: id.clone(), tool: tools::WAIT.into(), input });
            out.report(items::ended(&id, item));
        }
        let session = item["processId"].text().into();
        self.unseen.push(Ended { id: id.into(), session, is_news: has_moved || !is_in_turn });
        self.tell(out);
    }

    /// Notes that the round has done something other than fetch a command's end.
    pub fn note_call(&mut self) {
        self.round.has_call = true;
    }

    /// Takes the report of a poll that typed something, or found its command still running.
    pub fn note_poll(&mut self, poll: &Value) {
        self.note_call();
        if !poll["stdin"].text().is_empty() {
            self.round.typed_into.insert(poll["itemId"].text().into());
        }
    }

    /// Codex counts a request's tokens once its calls have returned.
    pub fn end_round(&mut self, out: &mut Outbox) {
        let (round, before) = (mem::take(&mut self.round), self.unseen.len());
        self.unseen.retain(|ended| !round.typed_into.contains(&ended.id));
        self.fetched += usize::from(round.follows_poll);
        if self.fetched >= self.unseen.len() {
            (self.unseen, self.fetched) = (Vec::new(), 0);
        }
        self.round.follows_poll = !round.has_call && !self.unseen.is_empty();
        if self.unseen.len() < before {
            self.tell(out);
        }
    }

    /// Takes the prompt of a new turn, which may be our news.
    pub fn begin_turn(&mut self, prompt: &str) {
        let is_told = self.news().is_some_and(|news| news == prompt);
        self.unseen.retain(|ended| ended.is_news && !is_told);
        self.fetched = 0;
    }

    /// Ends the steps of the commands that still run, now that the model has read a message or has
    /// ended its turn. It was waiting for one only if it had begun nothing since.
    pub fn leave_commands(&mut self, is_for_message: bool, out: &mut Outbox) {
        // A turn also goes on for a message.
        self.round = Round::default();
        let before = self.background.len();
        for (id, _) in self.open.extract_if(.., |_, step| step.is_command) {
            self.background.insert(id.clone(), is_for_message && id == self.last);
            out.report(Event::ToolEnded { id, output: GOES_ON.into(), failed: false });
        }
        if self.background.len() > before {
            self.tell(out);
        }
    }

    fn news(&self) -> Option<String> {
        let lines = self.unseen.iter().filter(|ended| ended.is_news).map(|ended| {
            format!(
                "The command that you left running with session ID {} has ended. Get its result \
                 with write_stdin unless you have it, and go on.",
                ended.session
            )
        });
        lines.reduce(|all, line| format!("{all}\n{line}"))
    }

    fn tell(&self, out: &mut Outbox) {
        let has_moved = self.background.values().any(|has_moved| *has_moved);
        out.signal(Signal::Background(Background {
            running: self.background.len(),
            has_moved,
            news: self.news(),
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether there is news once `script` has followed the move of a command for a message.
    fn has_news_after(script: &str) -> bool {
        let (mut steps, mut out) = (Steps::default(), Outbox::default());
        let build = json!({"type": "commandExecution", "id": "build", "processId": "7"});
        let edit = json!({"type": "fileChange", "id": "edit"});
        steps.begin(&build, &mut out);
        steps.end_round(&mut out);
        steps.leave_commands(true, &mut out);
        for word in script.split(' ') {
            match word {
                "exit" => steps.end(&build, true, &mut out),
                "round" => steps.end_round(&mut out),
                "message" => steps.leave_commands(true, &mut out),
                "edit" => steps.begin(&edit, &mut out),
                "poll" => steps.note_poll(&json!({"itemId": "build", "stdin": ""})),
                "type" => steps.note_poll(&json!({"itemId": "build", "stdin": "\u{3}"})),
                "ask" => steps.begin_turn("and now?"),
                "tell" => steps.begin_turn(&steps.news().unwrap()),
                _ => panic!("{word}"),
            }
        }
        steps.tell(&mut out);
        matches!(out.signals.pop(), Some(Signal::Background(Background { news: Some(_), .. })))
    }

    #[test]
    fn the_end_of_a_moved_command_is_news_until_the_model_has_been_given_it() {
        for (script, is_news) in [
            ("exit round", true),
            ("poll round exit round", true),
            ("exit edit round round", true),
            ("exit round message round", true),
            ("exit round ask message round", true),
            ("exit round round", false),
            ("exit edit round round round", false),
            ("type exit round", false),
            ("exit round tell", false),
        ] {
            assert_eq!(has_news_after(script), is_news, "{script}");
        }
    }
}
