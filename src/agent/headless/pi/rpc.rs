//! Pi's RPC mode.

use serde_json::{Value, json};

use crate::agent::catalog::Agent;
use crate::agent::headless::{Lenient, Outbox, Protocol, Signal, failure, literal, tokens};
use crate::protocol::run::{Cause, Event, Failure, Outcome, Usage};

/// The title of the dialogs with which our extension asks for an approval.
const APPROVAL: &str = "superterm approval";

pub struct Rpc {
    agent: Agent,
    has_history: bool,
    running: bool,
    /// Prompts that Pi has not yet accepted or refused.
    unconfirmed: usize,
    /// The turn's last message from the model.
    last: Value,
}

impl Rpc {
    pub fn new(agent: Agent, has_history: bool) -> Self {
        Self { agent, has_history, running: false, unconfirmed: 0, last: Value::Null }
    }

    fn response(&mut self, response: &Value, out: &mut Outbox) {
        let (data, succeeded) = (&response["data"], response["success"] == true);
        match response["command"].text() {
            "get_state" if succeeded => {
                let model = data["model"]["id"]
                    .as_str()
                    .map(|id| format!("{}/{id}", data["model"]["provider"].text()));
                let conversation = data["sessionId"].text().into();
                out.signal(Signal::Opened { conversation, model, has_history: self.has_history });
                out.signal(Signal::Ready);
            }
            "get_state" => out.signal(Signal::Fatal(self.failure(response["error"].text()))),
            "prompt" => {
                self.unconfirmed = self.unconfirmed.saturating_sub(1);
                let failure = match succeeded {
                    false => self.failure(response["error"].text()),
                    true if data["disposition"] == "handled" => {
                        self.failure("an extension took the prompt")
                    }
                    true => return,
                };
                out.signal(match self.running {
                    true => Signal::Fatal(failure),
                    false => Signal::Ended { outcome: Outcome::Failed(failure), continues: false },
                });
            }
            _ => {}
        }
    }

    fn dialog(&self, request: &Value, out: &mut Outbox) {
        let (tool, input) = match request["method"].text() {
            "confirm" if request["title"] == APPROVAL => {
                let call: Value =
                    serde_json::from_str(request["message"].text()).unwrap_or_default();
                (call["tool"].text().into(), call["input"].clone())
            }
            // The user's own extensions have nobody to show these to.
            "confirm" | "select" | "input" | "editor" => {
                return out.send(json!({"type": "extension_ui_response", "id": request["id"], "cancelled": true}));
            }
            _ => return,
        };
        out.signal(Signal::Ask { request: request["id"].clone(), tool, input });
    }

    /// Pi settles after an error as it does after a reply.
    fn settled(&mut self, aborted: bool, out: &mut Outbox) {
        let last = self.last.take();
        let outcome = match last["stopReason"].text() {
            reason if aborted || reason == "aborted" => Outcome::Stopped,
            "stop" | "toolUse" => Outcome::Reply(last["content"].prose()),
            "length" => {
                Outcome::Failed(self.failure("the reply was cut off at the model's output limit"))
            }
            _ => Outcome::Failed(
                self.failure(last["errorMessage"].as_str().unwrap_or("the model gave no reply")),
            ),
        };
        self.running = false;
        out.signal(Signal::Ended { outcome, continues: self.unconfirmed > 0 });
    }

    fn failure(&self, message: &str) -> Failure {
        failure::classify(&self.agent, "", message, Cause::Model)
    }
}

impl Protocol for Rpc {
    fn open(&mut self, out: &mut Outbox) {
        out.send(json!({"type": "get_state"}));
    }

    fn receive(&mut self, message: &Value, out: &mut Outbox) {
        let id = || message["toolCallId"].text().into();
        match message["type"].text() {
            "response" => self.response(message, out),
            "extension_ui_request" => self.dialog(message, out),
            "agent_start" => {
                self.running = true;
                out.signal(Signal::Working);
            }
            "message_update" => match &message["assistantMessageEvent"] {
                event if event["type"] == "text_delta" => {
                    out.report(Event::Text { delta: event["delta"].text().into() })
                }
                _ => out.signal(Signal::Progress),
            },
            "tool_execution_start" => {
                out.report(Event::ToolBegan {
                    id: id(),
                    tool: message["toolName"].text().into(),
                    input: message["args"].clone(),
                });
            }
            "tool_execution_end" => {
                let output = message["result"]["content"].prose();
                out.report(Event::ToolEnded {
                    id: id(),
                    output,
                    failed: message["isError"] == true,
                });
            }
            "message_end" if message["message"]["role"] == "assistant" => {
                self.last = message["message"].clone();
                let usage = &self.last["usage"];
                out.report(Event::Usage(Usage {
                    input_tokens: tokens(usage, &["input", "cacheRead", "cacheWrite"]),
                    output_tokens: usage["output"].count(),
                    // A model with no price list costs 0.
                    cost: usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.0),
                }));
            }
            "auto_retry_start" => {
                out.signal(Signal::Retrying(self.failure(message["errorMessage"].text())))
            }
            "agent_settled" => self.settled(message["aborted"] == true, out),
            _ => {}
        }
    }

    fn prompt(&mut self, text: String, out: &mut Outbox) {
        self.unconfirmed += 1;
        // Unlike `steer`, this starts a turn if the last one has just ended.
        out.send(json!({"type": "prompt", "message": literal(text), "streamingBehavior": "steer"}));
    }

    fn steer(&mut self, text: String, out: &mut Outbox) -> Result<(), String> {
        if !self.running || self.unconfirmed > 0 {
            return Err(text);
        }
        self.prompt(text, out);
        Ok(())
    }

    fn answer(&mut self, request: &Value, allow: bool, out: &mut Outbox) {
        out.send(json!({"type": "extension_ui_response", "id": request, "confirmed": allow}));
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        out.send(json!({"type": "clear_queue"}));
        out.send(json!({"type": "abort"}));
    }
}
