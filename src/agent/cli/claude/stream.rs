//! Claude Code's stream-json, in both directions.

use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::background::Tasks;
use super::spending::Spending;
use super::vetting::{Vetting, needs_person};
use crate::agent::catalog::Agent;
use crate::agent::headless::message::{Unreadable, read};
use crate::agent::headless::{OrEmpty, Outbox, Protocol, Signal, failure, literal};
use crate::protocol::run::{Cause, Event, Failure, Outcome};

#[derive(Deserialize)]
struct Init {
    session_id: String,
    model: Option<String>,
}

#[derive(Deserialize)]
struct ControlRequest {
    /// Our answer repeats it.
    #[serde(rename = "request_id")]
    _id: String,
    request: RequestKind,
}

#[derive(Deserialize)]
struct RequestKind {
    subtype: String,
}

#[derive(Deserialize)]
struct Approval {
    tool_name: String,
    input: Value,
}

#[derive(Deserialize)]
struct BashInput {
    command: String,
}

#[derive(Deserialize)]
struct TurnEnd {
    subtype: String,
    is_error: bool,
}

/// What the end of a turn has if its subtype is `success`.
#[derive(Deserialize)]
struct Finished {
    result: String,
}

/// What it has otherwise.
#[derive(Deserialize)]
struct Unfinished {
    errors: Vec<String>,
}

pub struct Stream {
    agent: Agent,
    has_history: bool,
    opened: bool,
    /// Our messages that no result has named yet.
    unanswered: Vec<String>,
    spending: Spending,
    /// Whether a sub-agent works in the background. Claude takes another turn when one has ended.
    has_subagents: bool,
    /// Where commands are confined and so need no approval: the line to put before each.
    guard: Option<String>,
    tasks: Tasks,
    /// While a subscription is spent, when it is reset.
    resets_at: Option<u64>,
    vetting: Option<Vetting>,
}

impl Stream {
    pub fn new(agent: Agent, has_history: bool, spending: Spending, guard: Option<String>) -> Self {
        Self {
            agent,
            has_history,
            opened: false,
            unanswered: Vec::new(),
            spending,
            has_subagents: false,
            guard,
            tasks: Tasks::default(),
            resets_at: None,
            vetting: None,
        }
    }

    /// Takes no prompt until the organisation's settings have passed.
    pub fn vetted_by(self, vetting: Vetting) -> Self {
        Self { vetting: Some(vetting), ..self }
    }

    fn failure(&self, code: &str, message: &str, otherwise: Cause) -> Failure {
        let failure = failure::classify(&self.agent, code, message, otherwise);
        failure::until(&self.agent, failure, self.resets_at)
    }

    fn asked(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        if read::<ControlRequest>("a request", message)?.request.subtype != "can_use_tool" {
            out.send(json!({"type": "control_response", "response": {
                "subtype": "error", "request_id": message["request_id"], "error": "not supported",
            }}));
            return Ok(());
        }
        let Approval { tool_name: tool, input } = read("an approval", &message["request"])?;
        let mut request = message.clone();
        match self.guard.as_ref().filter(|_| tool == "Bash") {
            Some(guard) => {
                let BashInput { command } = read("a command", &input)?;
                request["request"]["input"]["command"] = format!("{guard}\n{command}").into();
                match needs_person(message) {
                    true => out.signal(Signal::Ask { request, tool, input }),
                    false => self.answer(&request, true, out),
                }
            }
            None => out.signal(Signal::Ask { request, tool, input }),
        }
        Ok(())
    }

    fn system(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        match message["subtype"].text() {
            "init" => {
                if !std::mem::replace(&mut self.opened, true) {
                    let Init { session_id, model } = read("the start of a conversation", message)?;
                    out.signal(Signal::Opened {
                        conversation: session_id,
                        model,
                        has_history: self.has_history,
                    });
                }
                out.signal(Signal::Working);
            }
            "compact_boundary" => out.signal(Signal::compacted()),
            "status" if message["status"] == "compacting" => out.signal(Signal::Progress),
            "task_progress" => out.signal(Signal::Progress),
            "background_tasks_changed" => {
                let mut tasks = message["tasks"].list().iter();
                self.has_subagents = tasks.any(|task| task["task_type"] == "local_agent");
            }
            "api_retry" => {
                let (text, otherwise) = match message["error_status"].as_u64() {
                    Some(status) => {
                        (format!("API error {status}: {}", message["error"].text()), Cause::Model)
                    }
                    None => ("cannot connect to the API".into(), Cause::Network),
                };
                let next_try = failure::from_now(message["retry_delay_ms"].count() / 1000);
                let mut failure = self.failure("", &text, otherwise);
                if failure.cause == Cause::RateLimit {
                    failure = failure::until(&self.agent, failure, Some(next_try));
                }
                out.signal(Signal::Retrying(failure));
            }
            _ => {}
        }
        Ok(())
    }

    fn outcome(&self, end: &Value) -> Result<Outcome, Unreadable> {
        const WHAT: &str = "the end of a turn";
        if self.opened && end["terminal_reason"].text().starts_with("aborted") {
            return Ok(Outcome::Stopped);
        }
        let TurnEnd { subtype, is_error } = read(WHAT, end)?;
        let text = match subtype.as_str() {
            "success" => read::<Finished>(WHAT, end)?.result,
            _ => read::<Unfinished>(WHAT, end)?.errors.join("\n"),
        };
        // An API error comes as a "success" too.
        Ok(if !self.opened {
            Outcome::Failed(failure::classify(&self.agent, "", &text, Cause::Setup))
        } else if subtype == "success" && !is_error {
            Outcome::Reply(text)
        } else {
            let code = format!("{subtype} {}", end["api_error_status"]);
            Outcome::Failed(self.failure(&code, &text, Cause::Model))
        })
    }

    fn result(&mut self, result: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        out.report(Event::Usage(self.spending.of_turn(result)));

        let outcome = self.outcome(result)?;
        if let (false, Outcome::Failed(failure)) = (self.opened, &outcome) {
            out.signal(Signal::Fatal(failure.clone()));
            return Ok(());
        }
        match result["user_message_uuids"].as_array() {
            Some(answered) => {
                self.unanswered.retain(|id| !answered.iter().any(|other| other == id))
            }
            None => self.unanswered.clear(),
        }
        let waits = self.has_subagents && matches!(outcome, Outcome::Reply(_));
        if waits {
            out.report(Event::Notice { text: "The agent waits for its sub-agents.".into() });
        }
        out.signal(Signal::Ended { outcome, continues: waits || !self.unanswered.is_empty() });
        Ok(())
    }
}

impl Protocol for Stream {
    fn open(&mut self, out: &mut Outbox) {
        match &self.vetting {
            Some(vetting) => vetting.ask(out),
            None => out.signal(Signal::Ready),
        }
    }

    fn receive(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        if let Some(vetting) = &mut self.vetting
            && vetting.receive(message, out)?
        {
            return Ok(());
        }
        self.tasks.hear(message, out);
        match message["type"].text() {
            "rate_limit_event" => {
                let limit = &message["rate_limit_info"];
                let is_spent = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
                self.resets_at = limit["resetsAt"].as_u64().filter(|_| is_spent);
            }
            "system" => self.system(message, out)?,
            "result" => self.result(message, out)?,
            "stream_event" => {
                let delta = &message["event"]["delta"];
                let is_own = message["parent_tool_use_id"].is_null();
                out.signal(Signal::Progress);
                match delta["type"].text() {
                    "text_delta" if is_own => {
                        out.report(Event::Text { delta: delta["text"].text().into() })
                    }
                    "thinking_delta" if is_own => {
                        out.report(Event::Reasoning { delta: delta["thinking"].text().into() })
                    }
                    _ if is_own && message["event"]["content_block"]["type"] == "thinking" => {
                        out.signal(Signal::new_thought())
                    }
                    _ => {}
                }
            }
            "assistant" | "user" => {
                for event in message["message"]["content"].list().iter().filter_map(tool_step) {
                    out.report(event);
                }
            }
            "control_request" => self.asked(message, out)?,
            _ => {}
        }
        Ok(())
    }

    fn prompt(&mut self, text: String, out: &mut Outbox) {
        let id = Uuid::new_v4().to_string();
        out.send(json!({"type": "user", "uuid": id, "message": {"role": "user", "content": literal(text)}}));
        self.tasks.sent(&id, out);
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

    fn remind(&mut self, step: &str, out: &mut Outbox) {
        self.tasks.grew_long(step, out);
    }
}

/// The output of a command in the background is a file, which the model reads.
pub fn is_waiting(tool: &str, input: &Value) -> bool {
    let file = input["file_path"].text();
    match tool {
        "Read" => file.contains("/tasks/") && file.ends_with(".output"),
        _ => ["Monitor", "ScheduleWakeup", "ListAgents"].contains(&tool),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::catalog::Catalog;
    use crate::agent::headless::message::check_fields;

    fn stream() -> Stream {
        Stream::new(
            Catalog::new(&Default::default()).get("claude").unwrap().clone(),
            false,
            Spending::default(),
            Some("guard".into()),
        )
    }

    #[test]
    fn a_field_that_decides_an_outcome_must_be_there() {
        let ask =
            json!({"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": "ls"}});
        let conversation = [
            json!({"type": "system", "subtype": "init", "session_id": "s"}),
            json!({"type": "control_request", "request_id": "1", "request": ask}),
            json!({"type": "result", "subtype": "error_during_execution", "is_error": true, "errors": ["no"]}),
            json!({"type": "result", "subtype": "success", "is_error": false, "result": "hello"}),
        ];
        let needed = [
            (0, "/session_id"),
            (1, "/request_id"),
            (1, "/request/subtype"),
            (1, "/request/tool_name"),
            (1, "/request/input"),
            (1, "/request/input/command"),
            (2, "/errors"),
            (3, "/subtype"),
            (3, "/is_error"),
            (3, "/result"),
        ];
        check_fields(stream, &conversation, &needed);
    }
}
