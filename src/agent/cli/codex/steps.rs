//! The tool steps of a Codex thread. Codex hands a command that takes long back to the model, which
//! polls it, but reports it as one item until it exits.

use std::collections::BTreeMap;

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
        let Some((tool, input)) = items::call(item) else { return };
        self.last = item["id"].text().into();
        let step = Step { input: input.clone(), is_command: item["type"] == "commandExecution" };
        self.open.insert(self.last.clone(), step);
        out.report(Event::ToolBegan { id: self.last.clone(), tool, input });
    }

    pub fn end(&mut self, item: &Value, is_in_turn: bool, out: &mut Outbox) {
        let id = item["id"].text();
        if self.open.remove(id).is_some() {
            out.report(items::ended(id, item));
        } else if self.background.remove(id).is_none() {
            out.signal(Signal::Progress);
        } else if is_in_turn {
            // The model's polls are no items, so one step stands for them and has the output.
            let (id, input) = (format!("{id}-end"), json!({"command": item["command"]}));
            out.report(Event::ToolBegan { id: id.clone(), tool: tools::WAIT.into(), input });
            out.report(items::ended(&id, item));
            self.tell(None, out);
        } else {
            let news = format!(
                "The command that you left running with session ID {} has ended. Get its result \
                 with write_stdin, and go on.",
                item["processId"].text()
            );
            self.tell(Some(news), out);
        }
    }

    /// Ends the steps of the commands that still run, now that the model has read a message or has
    /// ended its turn. It was waiting for one only if it had begun nothing since.
    pub fn leave_commands(&mut self, is_for_message: bool, out: &mut Outbox) {
        let before = self.background.len();
        for (id, _) in self.open.extract_if(.., |_, step| step.is_command) {
            self.background.insert(id.clone(), is_for_message && id == self.last);
            out.report(Event::ToolEnded { id, output: GOES_ON.into(), failed: false });
        }
        if self.background.len() > before {
            self.tell(None, out);
        }
    }

    fn tell(&self, news: Option<String>, out: &mut Outbox) {
        let has_moved = self.background.values().any(|has_moved| *has_moved);
        out.signal(Signal::Background(Background {
            running: self.background.len(),
            has_moved,
            news,
        }));
    }
}
