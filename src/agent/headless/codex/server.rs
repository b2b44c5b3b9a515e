//! The protocol of `codex app-server`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::holding::{ENVIRONMENT, Holding, PROFILE};
use super::items;
use crate::agent::catalog::Agent;
use crate::agent::headless::rpc::{self, Calls, Incoming};
use crate::agent::headless::{Lenient, Outbox, Protocol, Signal, failure, tools};
use crate::protocol::run::{Cause, Event, Failure, Outcome, Permission, Usage};

pub enum Opening {
    Fresh,
    Resume(String),
    Fork { thread: String, last_turn: String },
}

/// The thread to open.
pub struct Thread {
    pub opening: Opening,
    pub model: Option<String>,
    pub directory: String,
    pub permission: Permission,
    pub holding: Holding,
    /// Overrides of `config.toml`.
    pub config: Value,
    pub instructions: String,
}

enum Call {
    Initialize,
    Config,
    Open,
    Turn,
    Steer(String),
    Interrupt,
}

pub struct AppServer {
    agent: Agent,
    thread: Thread,
    calls: Calls<Call>,
    id: String,
    turn: Option<String>,
    /// Whether the turn has refused a steer.
    rigid: bool,
    /// The inputs of the tool steps under way, which an approval names only by id.
    steps: HashMap<String, Value>,
    reply: String,
    total_tokens: u64,
    /// Held back until every steer is answered, since one may yet be returned.
    outcome: Option<Outcome>,
}

impl AppServer {
    pub fn new(agent: Agent, thread: Thread) -> Self {
        Self {
            agent,
            thread,
            calls: Calls::new(),
            id: String::new(),
            turn: None,
            rigid: false,
            steps: HashMap::new(),
            reply: String::new(),
            total_tokens: 0,
            outcome: None,
        }
    }

    fn succeeded(&mut self, call: Call, result: &Value, out: &mut Outbox) {
        match call {
            Call::Initialize => {
                rpc::notify("initialized", json!({}), out);
                self.calls.make(Call::Config, "config/read", json!({}), out);
            }
            Call::Config => {
                self.learn_config(&result["config"]);
                self.open_thread(out);
            }
            Call::Open if !self.is_held(&result["thread"]) => {
                let message = "Codex would run its commands outside their confinement: it has not \
                               taken the environment that superterm gave it";
                out.signal(Signal::Fatal(failure::new(&self.agent, Cause::Setup, message)));
            }
            Call::Open => {
                self.id = result["thread"]["id"].text().into();
                out.signal(Signal::Opened {
                    conversation: self.id.clone(),
                    model: result["model"].as_str().map(Into::into),
                    has_history: !matches!(self.thread.opening, Opening::Fresh),
                });
                out.signal(Signal::Ready);
            }
            Call::Turn | Call::Steer(_) | Call::Interrupt => {}
        }
    }

    fn failed(&mut self, call: Call, error: &Value, out: &mut Outbox) {
        match call {
            Call::Steer(text) => {
                self.rigid = true;
                out.signal(Signal::Returned(text));
            }
            Call::Interrupt => {}
            Call::Turn => self.outcome = Some(Outcome::Failed(self.failure(error, Cause::Model))),
            _ => out.signal(Signal::Fatal(self.failure(error, Cause::Setup))),
        }
    }

    fn is_held(&self, thread: &Value) -> bool {
        self.thread.holding != Holding::ExecServer
            || matches!(thread["environments"].list(), [only] if only["environmentId"] == ENVIRONMENT)
    }

    /// The user's MCP servers run outside the sandbox, and can only be turned off by name.
    fn learn_config(&mut self, user: &Value) {
        let thread = &mut self.thread;
        if thread.permission != Permission::Full {
            for name in
                user["mcp_servers"].as_object().into_iter().flat_map(|servers| servers.keys())
            {
                if thread.config["mcp_servers"].get(name).is_none() {
                    thread.config["mcp_servers"][name] = json!({"enabled": false});
                }
            }
        }
        if !thread.instructions.is_empty() {
            thread.instructions += user["developer_instructions"].text();
        }
    }

    fn open_thread(&mut self, out: &mut Outbox) {
        let thread = &self.thread;
        // A new thread takes the process's directory. Given one, Codex would mark it as trusted
        // in the user's config.
        let old = |id| json!({"threadId": id, "cwd": thread.directory, "excludeTurns": true});
        let (method, mut params) = match &thread.opening {
            Opening::Fresh => ("thread/start", json!({})),
            Opening::Resume(id) => ("thread/resume", old(id)),
            Opening::Fork { thread, last_turn } => {
                let mut params = old(thread);
                params["lastTurnId"] = json!(last_turn);
                ("thread/fork", params)
            }
        };
        let writes = thread.permission == Permission::Workspace;
        match thread.holding {
            Holding::None => params["sandbox"] = "danger-full-access".into(),
            Holding::Sandbox { has_profile: true } => params["permissions"] = PROFILE.into(),
            // An exec-server's turns replace this, but a pane that takes the thread over has it.
            Holding::Sandbox { .. } | Holding::ExecServer if writes => {
                params["sandbox"] = "workspace-write".into()
            }
            _ => params["sandbox"] = "read-only".into(),
        }
        // Under "never", Codex refuses what it would ask about, such as `rm -rf`.
        let approvals = if writes { "on-request" } else { "never" };
        params["approvalPolicy"] = approvals.into();
        params["approvalsReviewer"] = "user".into();
        params["model"] = json!(thread.model);
        params["config"] = thread.config.clone();
        if !thread.instructions.is_empty() {
            params["developerInstructions"] = json!(thread.instructions);
        }
        self.calls.make(Call::Open, method, params, out);
    }

    fn notified(&mut self, method: &str, params: &Value, out: &mut Outbox) {
        let item = &params["item"];
        match method {
            "turn/started" => {
                self.turn = Some(params["turn"]["id"].text().into());
                out.signal(Signal::Working);
            }
            "item/agentMessage/delta" => {
                out.report(Event::Text { delta: params["delta"].text().into() })
            }
            "item/started" => {
                if let Some((tool, input)) = items::call(item) {
                    self.steps.insert(item["id"].text().into(), input.clone());
                    out.report(Event::ToolBegan { id: item["id"].text().into(), tool, input });
                }
            }
            "item/completed" if item["type"] == "agentMessage" => {
                self.reply = item["text"].text().into()
            }
            "item/completed" if self.steps.remove(item["id"].text()).is_some() => {
                out.report(items::ended(item))
            }
            "thread/tokenUsage/updated" => {
                // The same figures also come on resuming, and with each update of rate limits.
                let (total, last) = (
                    params["tokenUsage"]["total"]["totalTokens"].count(),
                    &params["tokenUsage"]["last"],
                );
                if std::mem::replace(&mut self.total_tokens, total) != total
                    && self.turn.as_deref() == params["turnId"].as_str()
                {
                    let (input_tokens, output_tokens) =
                        (last["inputTokens"].count(), last["outputTokens"].count());
                    out.report(Event::Usage(Usage { input_tokens, output_tokens, cost: None }));
                }
            }
            "error" if params["willRetry"] == true => {
                out.signal(Signal::Retrying(self.failure(&params["error"], Cause::Model)));
            }
            "turn/completed" => {
                let reply = std::mem::take(&mut self.reply);
                self.turn = None;
                self.outcome = Some(match params["turn"]["status"].text() {
                    "completed" => Outcome::Reply(reply),
                    "interrupted" => Outcome::Stopped,
                    _ => Outcome::Failed(self.failure(&params["turn"]["error"], Cause::Model)),
                });
            }
            _ if method.starts_with("item/") => out.signal(Signal::Progress),
            _ => {}
        }
    }

    fn asked(&self, method: &str, request: &Value, out: &mut Outbox) {
        let params = &request["params"];
        let (tool, mut input) = match method {
            // It is confined whatever the answer.
            "item/commandExecution/requestApproval" | "item/fileChange/requestApproval"
                if self.thread.holding == Holding::ExecServer =>
            {
                return rpc::respond(request, json!({"decision": "accept"}), out);
            }
            "mcpServer/elicitation/request" if params["serverName"] == tools::SERVER => {
                let command = &params["_meta"]["tool_params"]["command"];
                (tools::SHELL, json!({"command": command}))
            }
            "item/commandExecution/requestApproval" => {
                ("shell", json!({"command": params["command"]}))
            }
            "item/fileChange/requestApproval" => {
                let step = self.steps.get(params["itemId"].text());
                ("apply_patch", step.cloned().unwrap_or(json!({})))
            }
            "item/permissions/requestApproval" => {
                ("permissions", json!({"permissions": params["permissions"]}))
            }
            _ => return rpc::refuse(request, out),
        };
        input["reason"] = params["reason"].clone();
        out.signal(Signal::Ask { request: request.clone(), tool: tool.into(), input });
    }

    fn failure(&self, error: &Value, otherwise: Cause) -> Failure {
        let message = format!("{}\n{}", error["message"].text(), error["additionalDetails"].text());
        failure::classify(
            &self.agent,
            &error["codexErrorInfo"].to_string(),
            message.trim(),
            otherwise,
        )
    }
}

impl Protocol for AppServer {
    fn open(&mut self, out: &mut Outbox) {
        let client = json!({"name": "superterm", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"clientInfo": client, "capabilities": {"experimentalApi": true}});
        self.calls.make(Call::Initialize, "initialize", params, out);
    }

    fn receive(&mut self, message: &Value, out: &mut Outbox) {
        let params = &message["params"];
        match self.calls.sort(message) {
            Some(Incoming::Answer(call, Ok(result))) => self.succeeded(call, result, out),
            Some(Incoming::Answer(call, Err(error))) => self.failed(call, error, out),
            Some(Incoming::Request(method)) => self.asked(method, message, out),
            Some(Incoming::Notification(method)) if params["threadId"] == self.id => {
                self.notified(method, params, out)
            }
            // Subagents have threads of their own.
            Some(Incoming::Notification(method)) if method.starts_with("item/") => {
                out.signal(Signal::Progress)
            }
            _ => {}
        }
        if let Some(outcome) =
            self.outcome.take_if(|_| !self.calls.any(|call| matches!(call, Call::Steer(_))))
        {
            self.rigid = false;
            out.signal(Signal::Ended { outcome, continues: false });
        }
    }

    fn prompt(&mut self, text: String, out: &mut Outbox) {
        let mut params = json!({"threadId": self.id, "input": [{"type": "text", "text": text}]});
        // Only a turn takes these, and a resumed thread has forgotten them.
        match self.thread.holding {
            Holding::ExecServer => {
                params["sandboxPolicy"] =
                    json!({"type": "externalSandbox", "networkAccess": "enabled"})
            }
            Holding::OurTools => params["environments"] = json!([]),
            Holding::None | Holding::Sandbox { .. } => {}
        }
        self.calls.make(Call::Turn, "turn/start", params, out);
    }

    fn steer(&mut self, text: String, out: &mut Outbox) -> Result<(), String> {
        // One at a time, so that a returned one keeps its place in the order.
        let busy = self.rigid || self.calls.any(|call| matches!(call, Call::Steer(_)));
        let Some(turn) = self.turn.as_ref().filter(|_| !busy) else { return Err(text) };
        let params = json!({"threadId": self.id, "expectedTurnId": turn, "input": [{"type": "text", "text": text}]});
        self.calls.make(Call::Steer(text), "turn/steer", params, out);
        Ok(())
    }

    fn answer(&mut self, request: &Value, allow: bool, out: &mut Outbox) {
        let result = match request["method"].text() {
            "item/permissions/requestApproval" => {
                let granted =
                    if allow { request["params"]["permissions"].clone() } else { json!({}) };
                json!({"permissions": granted, "scope": "turn"})
            }
            "mcpServer/elicitation/request" => {
                json!({"action": if allow { "accept" } else { "decline" }, "content": {}})
            }
            _ => json!({"decision": if allow { "accept" } else { "decline" }}),
        };
        rpc::respond(request, result, out);
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        if let Some(turn) = &self.turn {
            let params = json!({"threadId": self.id, "turnId": turn});
            self.calls.make(Call::Interrupt, "turn/interrupt", params, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::catalog::Catalog;

    #[test]
    fn a_steer_that_crosses_with_the_end_of_its_turn_is_returned_before_that_end() {
        let agent = Catalog::new(&Default::default()).get("codex").unwrap().clone();
        let thread = Thread {
            holding: Holding::None,
            opening: Opening::Fresh,
            model: None,
            directory: "/".into(),
            permission: Permission::Full,
            config: json!({}),
            instructions: String::new(),
        };
        let (mut server, mut out) = (AppServer::new(agent, thread), Outbox::default());
        let turn = |method| json!({"method": method, "params": {"threadId": "", "turn": {"id": "t", "status": "completed"}}});

        server.receive(&turn("turn/started"), &mut out);
        server.steer("late".into(), &mut out).unwrap();
        server.receive(&turn("turn/completed"), &mut out);
        let refusal = json!({"id": out.messages[0]["id"], "error": {"message": "no active turn"}});
        server.receive(&refusal, &mut out);

        let ended = Signal::Ended { outcome: Outcome::Reply(String::new()), continues: false };
        assert_eq!(out.signals, [Signal::Working, Signal::Returned("late".into()), ended]);
    }
}
