//! Has Claude Code move a long step to the background when a message waits behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use crate::agent::headless::{Background, LONG_COMMAND, OrEmpty, Outbox, Signal};

/// Claude makes a task of a command, which it can then move, once that has run for this long.
const TASK_AFTER: Duration = Duration::from_secs(3);

/// The steps that Claude has made tasks of: commands, and sub-agents.
#[derive(Default)]
pub struct Tasks {
    /// Our messages that have not reached the model.
    unread: BTreeSet<String>,
    /// The model's own steps under way, each with its task once it has one.
    steps: BTreeMap<String, Option<String>>,
    long_steps: BTreeSet<String>,
    running: BTreeSet<String>,
    /// The tasks that were moved for a message, until the model has heard of their end.
    moved: BTreeSet<String>,
    /// Whether Claude says when it makes a request. If not, the start of the answer stands for that.
    announces_requests: bool,
}

impl Tasks {
    pub fn sent(&mut self, message: &str, out: &mut Outbox) {
        self.unread.insert(message.into());
        self.make_way(out);
    }

    pub fn grew_long(&mut self, step: &str, out: &mut Outbox) {
        if self.steps.contains_key(step) {
            self.long_steps.insert(step.into());
            self.make_way(out);
        }
    }

    /// Takes any line from Claude.
    pub fn hear(&mut self, message: &Value, out: &mut Outbox) {
        if !message["parent_tool_use_id"].is_null() {
            return;
        }
        let blocks = message["message"]["content"].list().iter();
        match (message["type"].text(), message["subtype"].text()) {
            ("command_lifecycle", _) if message["state"] != "queued" => {
                self.unread.remove(message["command_uuid"].text());
            }
            ("assistant", _) => {
                let calls = blocks.filter(|block| block["type"] == "tool_use");
                self.steps.extend(calls.map(|call| (call["id"].text().into(), None)));
            }
            ("user", _) => {
                for step in blocks.map(|block| block["tool_use_id"].text()) {
                    self.steps.remove(step);
                    self.long_steps.remove(step);
                }
            }
            ("system", "task_started") if message["is_backgrounded"] != true => {
                let step = message["tool_use_id"].text();
                let Some(task) = self.steps.get_mut(step) else { return };
                *task = Some(message["task_id"].text().into());
                let age =
                    if message["task_type"] == "local_bash" { TASK_AFTER } else { Duration::ZERO };
                out.signal(Signal::Remind { step: step.into(), after: LONG_COMMAND - age });
            }
            ("system", "background_tasks_changed") => {
                let tasks = message["tasks"].list().iter();
                self.running = tasks.map(|task| task["task_id"].text().into()).collect();
                self.tell(out);
            }
            // Claude tells the model of a task's end with the next request, and makes one for it.
            ("system", "status") if message["status"] == "requesting" => {
                self.announces_requests = true;
                self.forget_ended(out);
            }
            ("stream_event", _)
                if message["event"]["type"] == "message_start" && !self.announces_requests =>
            {
                self.forget_ended(out)
            }
            _ => {}
        }
    }

    fn forget_ended(&mut self, out: &mut Outbox) {
        self.moved.retain(|task| self.running.contains(task));
        self.tell(out);
    }

    fn make_way(&mut self, out: &mut Outbox) {
        if self.unread.is_empty() {
            return;
        }
        for step in std::mem::take(&mut self.long_steps) {
            self.moved.extend(self.steps.remove(&step).flatten());
            let request = json!({"subtype": "background_tasks", "tool_use_id": step});
            out.send(json!({"type": "control_request", "request_id": step, "request": request}));
        }
    }

    fn tell(&self, out: &mut Outbox) {
        let (running, has_moved) = (self.running.len(), !self.moved.is_empty());
        out.signal(Signal::Background(Background { running, has_moved, news: None }));
    }
}
