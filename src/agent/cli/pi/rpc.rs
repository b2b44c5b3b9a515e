//! Pi's RPC mode.

use serde::Deserialize;
use serde_json::{Value, json};

use super::limit;
use crate::agent::catalog::Agent;
use crate::agent::headless::message::{Block, Unreadable, parse, read};
use crate::agent::headless::{
    Background, OrEmpty, Outbox, Protocol, Signal, failure, literal, tokens,
};
use crate::protocol::run::{Cause, Event, Failure, Outcome, Usage};

/// The title of the dialogs with which our extension asks for an approval.
const APPROVAL: &str = "superterm approval";
/// Our extension's tool that waits for a command in the background.
pub const WAIT: &str = "bash_wait";

/// The status in which our extension counts the commands in the background.
#[derive(Deserialize)]
struct Commands {
    running: usize,
    unseen: usize,
}

#[derive(Deserialize)]
struct Response {
    command: String,
    success: bool,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    session_id: String,
}

#[derive(Deserialize)]
struct Dialog {
    id: Value,
    method: String,
}

/// A dialog that takes yes or no. An extension of the user's may put anything in its fields.
#[derive(Deserialize)]
struct Confirmation {
    title: Value,
    #[serde(default)]
    message: Value,
}

/// The message of a dialog with the title [`APPROVAL`].
#[derive(Deserialize)]
struct Approval {
    tool: String,
    input: Value,
}

#[derive(Deserialize)]
struct MessageEnd {
    message: Author,
}

#[derive(Deserialize)]
struct Author {
    role: String,
}

/// A message from the model.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    stop_reason: String,
    content: Vec<Block>,
    error_message: Option<String>,
}

pub struct Rpc {
    agent: Agent,
    has_history: bool,
    running: bool,
    /// Prompts that Pi has not yet accepted or refused.
    unconfirmed: usize,
    /// The turn's last message from the model.
    last: Option<Reply>,
    /// When the provider will answer again, if it refused the last request and said so.
    resets_at: Option<u64>,
}

impl Rpc {
    pub fn new(agent: Agent, has_history: bool) -> Self {
        Self { agent, has_history, running: false, unconfirmed: 0, last: None, resets_at: None }
    }

    fn response(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        let Response { command, success } = read("an answer", message)?;
        let refusal = || Ok(self.failure(&read::<Refusal>("an error", message)?.error));
        match command.as_str() {
            "get_state" if success => {
                let state = &message["data"];
                let State { session_id } = read("the start of a conversation", state)?;
                let model = state["model"]["id"]
                    .as_str()
                    .map(|id| format!("{}/{id}", state["model"]["provider"].text()));
                out.signal(Signal::Opened {
                    conversation: session_id,
                    model,
                    has_history: self.has_history,
                });
                out.signal(Signal::Ready);
            }
            "get_state" => out.signal(Signal::Fatal(refusal()?)),
            "prompt" => {
                let failure = match success {
                    false => Some(refusal()?),
                    true if message["data"]["disposition"] == "handled" => {
                        Some(self.failure("an extension took the prompt"))
                    }
                    true => None,
                };
                self.unconfirmed = self.unconfirmed.saturating_sub(1);
                if let Some(failure) = failure {
                    out.signal(match self.running {
                        true => Signal::Fatal(failure),
                        false => {
                            Signal::Ended { outcome: Outcome::Failed(failure), continues: false }
                        }
                    });
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn dialog(&mut self, request: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        let Dialog { id, method } = read("a dialog", request)?;
        match method.as_str() {
            "confirm" => {
                let Confirmation { title, message } = read("a dialog", request)?;
                if title == APPROVAL {
                    let Approval { tool, input } = parse("an approval", message.text())?;
                    out.signal(Signal::Ask { request: id, tool, input });
                    return Ok(());
                }
            }
            "setStatus" => return self.status(request, out),
            "select" | "input" | "editor" => {}
            _ => return Ok(()),
        }
        // The user's own extensions have nobody to show these to.
        out.send(json!({"type": "extension_ui_response", "id": id, "cancelled": true}));
        Ok(())
    }

    fn status(&mut self, request: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        let text = request["statusText"].text();
        match request["statusKey"].text() {
            "superterm background" => {
                let Commands { running, unseen } = parse("a status", text)?;
                out.signal(Signal::Background(Background::of_moved(running, unseen, WAIT)));
            }
            "superterm refusal" => {
                let refusal: Value = parse("a status", text)?;
                self.resets_at =
                    refusal["resetsAt"].as_u64().or_else(|| limit::in_headers(&refusal["headers"]));
            }
            _ => {}
        }
        Ok(())
    }

    fn message_ended(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        if read::<MessageEnd>("a message", message)?.message.role != "assistant" {
            return Ok(());
        }
        self.last = Some(read("a reply", &message["message"])?);
        out.report(used(&message["message"]["usage"]));
        Ok(())
    }

    /// Pi settles after an error as it does after a reply.
    fn settled(&mut self, aborted: bool, out: &mut Outbox) {
        let Reply { stop_reason, content, error_message } = self.last.take().unwrap_or_default();
        let outcome = match stop_reason.as_str() {
            reason if aborted || reason == "aborted" => Outcome::Stopped,
            "stop" | "toolUse" => {
                Outcome::Reply(content.into_iter().map(Block::into_text).collect())
            }
            "length" => {
                Outcome::Failed(self.failure("the reply was cut off at the model's output limit"))
            }
            _ => Outcome::Failed(
                self.failure(error_message.as_deref().unwrap_or("the model gave no reply")),
            ),
        };
        self.running = false;
        out.signal(Signal::Ended { outcome, continues: self.unconfirmed > 0 });
    }

    fn failure(&self, message: &str) -> Failure {
        let failure = failure::classify(&self.agent, "", message, Cause::Model);
        failure::until(&self.agent, failure, self.resets_at.or_else(|| limit::in_message(message)))
    }
}

fn used(usage: &Value) -> Event {
    Event::Usage(Usage {
        input_tokens: tokens(usage, &["input", "cacheRead", "cacheWrite"]),
        output_tokens: usage["output"].count(),
        // A model with no price list costs 0.
        cost: usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.0),
    })
}

impl Protocol for Rpc {
    fn open(&mut self, out: &mut Outbox) {
        out.send(json!({"type": "get_state"}));
    }

    fn receive(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        let id = || message["toolCallId"].text().into();
        match message["type"].text() {
            "response" => self.response(message, out)?,
            "extension_ui_request" => self.dialog(message, out)?,
            "agent_start" => {
                self.running = true;
                out.signal(Signal::Working);
            }
            "turn_start" => self.resets_at = None,
            "message_update" => match &message["assistantMessageEvent"] {
                event if event["type"] == "text_delta" => {
                    out.report(Event::Text { delta: event["delta"].text().into() })
                }
                event if event["type"] == "thinking_delta" => {
                    out.report(Event::Reasoning { delta: event["delta"].text().into() })
                }
                event if event["type"] == "thinking_start" => out.signal(Signal::new_thought()),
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
            "message_end" => self.message_ended(message, out)?,
            "compaction_start" => out.signal(Signal::Progress),
            "compaction_end" if message["result"].is_object() => {
                out.report(used(&message["result"]["usage"]));
                out.signal(Signal::compacted());
            }
            "auto_retry_start" => {
                out.signal(Signal::Retrying(self.failure(message["errorMessage"].text())))
            }
            "agent_settled" => self.settled(message["aborted"] == true, out),
            _ => {}
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::catalog::Catalog;
    use crate::agent::headless::message::check_fields;

    #[test]
    fn a_field_that_decides_an_outcome_must_be_there() {
        let agent = Catalog::new(&Default::default()).get("pi").unwrap().clone();
        let call = json!({"tool": "bash", "input": {}}).to_string();
        let content = json!([{"type": "thinking"}, {"type": "text", "text": "hello"}]);
        let reply = json!({"role": "assistant", "stopReason": "stop", "content": content});
        let conversation = [
            json!({"type": "response", "command": "get_state", "success": true, "data": {"sessionId": "s"}}),
            json!({"type": "response", "command": "prompt", "success": false, "error": "no"}),
            json!({"type": "extension_ui_request", "id": "1", "method": "confirm", "title": APPROVAL, "message": call}),
            json!({"type": "message_end", "message": reply}),
            json!({"type": "agent_settled"}),
        ];
        let needed = [
            (0, "/command"),
            (0, "/success"),
            (0, "/data/sessionId"),
            (1, "/error"),
            (2, "/id"),
            (2, "/method"),
            (2, "/title"),
            (3, "/message"),
            (3, "/message/role"),
            (3, "/message/stopReason"),
            (3, "/message/content"),
            (3, "/message/content/1/text"),
        ];
        check_fields(|| Rpc::new(agent.clone(), false), &conversation, &needed);
    }
}
