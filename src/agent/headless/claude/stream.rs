//! Claude Code's stream-json, in both directions.

use serde_json::{Value, json};
use uuid::Uuid;

use crate::agent::catalog::Agent;
use crate::agent::headless::{Lenient, Outbox, Protocol, Signal, failure, literal, tokens};
use crate::protocol::run::{Cause, Event, Outcome, Usage};

pub struct Stream {
    agent: Agent,
    has_history: bool,
    opened: bool,
    /// Our messages that no result has named yet.
    unanswered: Vec<String>,
    /// Claude reports the cost as a total that runs on from earlier processes.
    cost: f64,
    /// Where commands are confined and so need no approval: the line to put before each.
    guard: Option<String>,
}

impl Stream {
    pub fn new(agent: Agent, has_history: bool, cost: f64, guard: Option<String>) -> Self {
        Self { agent, has_history, opened: false, unanswered: Vec::new(), cost, guard }
    }

    fn asked(&mut self, message: &Value, out: &mut Outbox) {
        let tool = message["request"]["tool_name"].text();
        let input = &message["request"]["input"];
        let Some(guard) = self.guard.as_ref().filter(|_| tool == "Bash") else {
            let request = message.clone();
            return out.signal(Signal::Ask { request, tool: tool.into(), input: input.clone() });
        };
        let mut guarded = message.clone();
        guarded["request"]["input"]["command"] =
            format!("{guard}\n{}", input["command"].text()).into();
        self.answer(&guarded, true, out);
    }

    fn system(&mut self, message: &Value, out: &mut Outbox) {
        match message["subtype"].text() {
            "init" => {
                if !std::mem::replace(&mut self.opened, true) {
                    out.signal(Signal::Opened {
                        conversation: message["session_id"].text().into(),
                        model: message["model"].as_str().map(Into::into),
                        has_history: self.has_history,
                    });
                }
                out.signal(Signal::Working);
            }
            "api_retry" => {
                let (text, otherwise) = match message["error_status"].as_u64() {
                    Some(status) => {
                        (format!("API error {status}: {}", message["error"].text()), Cause::Model)
                    }
                    None => ("cannot connect to the API".into(), Cause::Network),
                };
                out.signal(Signal::Retrying(failure::classify(&self.agent, "", &text, otherwise)));
            }
            _ => {}
        }
    }

    fn result(&mut self, result: &Value, out: &mut Outbox) {
        let total = result["total_cost_usd"].as_f64();
        let input = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        out.report(Event::Usage(Usage {
            input_tokens: tokens(&result["usage"], &input),
            output_tokens: result["usage"]["output_tokens"].count(),
            cost: total.map(|total| (total - std::mem::replace(&mut self.cost, total)).max(0.0)),
        }));

        let errors = result["errors"].list().iter().map(Value::text);
        let text = errors.chain(result["result"].as_str()).collect::<Vec<_>>().join("\n");
        if !self.opened {
            return out.signal(Signal::Fatal(failure::classify(
                &self.agent,
                "",
                &text,
                Cause::Setup,
            )));
        }
        // An API error comes as a "success" too.
        let outcome = if result["terminal_reason"].text().starts_with("aborted") {
            Outcome::Stopped
        } else if result["subtype"] == "success" && result["is_error"] == false {
            Outcome::Reply(text)
        } else {
            let code = format!("{} {}", result["subtype"].text(), result["api_error_status"]);
            Outcome::Failed(failure::classify(&self.agent, &code, &text, Cause::Model))
        };
        match result["user_message_uuids"].as_array() {
            Some(answered) => {
                self.unanswered.retain(|id| !answered.iter().any(|other| other == id))
            }
            None => self.unanswered.clear(),
        }
        out.signal(Signal::Ended { outcome, continues: !self.unanswered.is_empty() });
    }
}

impl Protocol for Stream {
    fn open(&mut self, out: &mut Outbox) {
        out.signal(Signal::Ready);
    }

    fn receive(&mut self, message: &Value, out: &mut Outbox) {
        match message["type"].text() {
            "system" => self.system(message, out),
            "result" => self.result(message, out),
            "stream_event" => {
                let delta = &message["event"]["delta"];
                if delta["type"] == "text_delta" && message["parent_tool_use_id"].is_null() {
                    out.report(Event::Text { delta: delta["text"].text().into() });
                } else {
                    out.signal(Signal::Progress);
                }
            }
            "assistant" | "user" => {
                for event in message["message"]["content"].list().iter().filter_map(tool_step) {
                    out.report(event);
                }
            }
            "control_request" if message["request"]["subtype"] == "can_use_tool" => {
                self.asked(message, out)
            }
            "control_request" => out.send(json!({"type": "control_response", "response": {
                "subtype": "error", "request_id": message["request_id"], "error": "not supported",
            }})),
            _ => {}
        }
    }

    fn prompt(&mut self, text: String, out: &mut Outbox) {
        let id = Uuid::new_v4().to_string();
        out.send(json!({"type": "user", "uuid": id, "message": {"role": "user", "content": literal(text)}}));
        self.unanswered.push(id);
    }

    fn steer(&mut self, text: String, out: &mut Outbox) -> Result<(), String> {
        self.prompt(text, out);
        Ok(())
    }

    fn answer(&mut self, request: &Value, allow: bool, out: &mut Outbox) {
        let response = match allow {
            true => json!({"behavior": "allow", "updatedInput": request["request"]["input"]}),
            false => json!({"behavior": "deny", "message": "This was not approved."}),
        };
        out.send(json!({"type": "control_response", "response": {
            "subtype": "success", "request_id": request["request_id"], "response": response,
        }}));
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        let request = json!({"subtype": "interrupt", "cancel_queued": true});
        out.send(json!({"type": "control_request", "request_id": "interrupt", "request": request}));
    }
}

fn tool_step(block: &Value) -> Option<Event> {
    match block["type"].text() {
        "tool_use" => Some(Event::ToolBegan {
            id: block["id"].text().into(),
            tool: block["name"].text().into(),
            input: block["input"].clone(),
        }),
        "tool_result" => Some(Event::ToolEnded {
            id: block["tool_use_id"].text().into(),
            output: block["content"].prose(),
            failed: block["is_error"] == true,
        }),
        _ => None,
    }
}
