//! The protocol of `codex app-server`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::holding::{ENVIRONMENT, Holding, PROFILE};
use super::messages::{
    ChangeApproval, CommandApproval, Error, Item, OfItem, OfThread, OfTurn, Opened,
    PermissionsApproval, ToolApproval, UserConfig,
};
use super::steps::Steps;
use crate::agent::catalog::Agent;
use crate::agent::headless::message::{Unreadable, read};
use crate::agent::headless::rpc::{self, Calls, Incoming};
use crate::agent::headless::{LONGEST_POLL, OrEmpty, Outbox, Protocol, Signal, failure, tools};
use crate::protocol::run::{Cause, Event, Failure, Outcome, Permission, Usage};

/// Our name to Codex, which notes it in the threads that we begin.
pub const CLIENT: &str = "superterm";

/// The parameters of `initialize`.
pub fn hello() -> Value {
    let client = json!({"name": CLIENT, "version": env!("CARGO_PKG_VERSION")});
    json!({"clientInfo": client, "capabilities": {"experimentalApi": true}})
}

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
    Login,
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
    /// In the turn under way.
    has_refused_steer: bool,
    /// Our messages that have not reached the model.
    unread: usize,
    steps: Steps,
    /// While the plan is spent, when it is reset.
    resets_at: Option<u64>,
    reply: String,
    /// By thread, which may be a sub-agent's.
    total_tokens: HashMap<String, u64>,
    /// Whether the user's settings say which summaries of reasoning they want.
    has_summary_setting: bool,
    asks_for_summaries: bool,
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
            has_refused_steer: false,
            unread: 0,
            steps: Steps::default(),
            resets_at: None,
            reply: String::new(),
            total_tokens: HashMap::new(),
            has_summary_setting: false,
            asks_for_summaries: false,
            outcome: None,
        }
    }

    fn succeeded(
        &mut self,
        call: Call,
        result: &Value,
        out: &mut Outbox,
    ) -> Result<(), Unreadable> {
        match call {
            Call::Initialize => {
                rpc::notify("initialized", json!({}), out);
                self.calls.make(Call::Config, "config/read", json!({}), out);
            }
            Call::Config => {
                self.learn_config(&read::<UserConfig>("its settings", result)?.config);
                self.open_thread(out);
            }
            Call::Open if !self.is_held(&result["thread"]) => {
                let message = "Codex would run its commands outside their confinement: it has not \
                               taken the environment that superterm gave it";
                out.signal(Signal::Fatal(failure::new(&self.agent, Cause::Setup, message)));
            }
            Call::Open => {
                let Opened { thread, model } = read("the start of a conversation", result)?;
                self.id = thread.id;
                out.signal(Signal::Opened {
                    conversation: self.id.clone(),
                    model,
                    has_history: !matches!(self.thread.opening, Opening::Fresh),
                });
                // Unlike `account/read`, this waits for no server.
                let params = json!({"includeToken": false, "refreshToken": false});
                self.calls.make(Call::Login, "getAuthStatus", params, out);
            }
            Call::Login => {
                // With an API key, OpenAI refuses such a request unless the organization is verified.
                self.asks_for_summaries =
                    result["authMethod"] == "chatgpt" && !self.has_summary_setting;
                out.signal(Signal::Ready);
            }
            Call::Turn | Call::Steer(_) | Call::Interrupt => {}
        }
        Ok(())
    }

    fn failed(&mut self, call: Call, error: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        match call {
            Call::Steer(text) => {
                self.has_refused_steer = true;
                self.unread = self.unread.saturating_sub(1);
                out.signal(Signal::Returned(text));
            }
            Call::Interrupt => {}
            Call::Login => out.signal(Signal::Ready),
            Call::Turn => {
                self.unread = 0;
                self.outcome = Some(Outcome::Failed(self.failure(error, Cause::Model)?))
            }
            _ => out.signal(Signal::Fatal(self.failure(error, Cause::Setup)?)),
        }
        Ok(())
    }

    fn is_held(&self, thread: &Value) -> bool {
        self.thread.holding != Holding::ExecServer
            || matches!(thread["environments"].list(), [only] if only["environmentId"] == ENVIRONMENT)
    }

    /// The user's MCP servers run outside the sandbox, and can only be turned off by name.
    fn learn_config(&mut self, user: &Value) {
        self.has_summary_setting = !user["model_reasoning_summary"].is_null();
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
        // With this feature, a steer throws away what the model is in the middle of.
        params["config"]["features.instant_interrupt"] = false.into();
        // A poll could otherwise keep a message out for five minutes.
        params["config"]["background_terminal_max_timeout"] = json!(LONGEST_POLL.as_millis());
        if !thread.instructions.is_empty() {
            params["developerInstructions"] = json!(thread.instructions);
        }
        self.calls.make(Call::Open, method, params, out);
    }

    /// Whether a notification is about our thread. Subagents have threads of their own.
    fn is_ours(&self, method: &str, params: &Value) -> Result<bool, Unreadable> {
        Ok(match method {
            "turn/started" | "item/completed" | "turn/completed" => {
                read::<OfThread>("news of a turn", params)?.thread_id == self.id
            }
            _ => params["threadId"] == self.id,
        })
    }

    fn notified(
        &mut self,
        method: &str,
        params: &Value,
        out: &mut Outbox,
    ) -> Result<(), Unreadable> {
        let item = &params["item"];
        match method {
            "turn/started" => {
                self.turn = Some(read::<OfTurn>("the start of a turn", params)?.turn.id);
                out.signal(Signal::Working);
            }
            "item/agentMessage/delta" => {
                out.report(Event::Text { delta: params["delta"].text().into() })
            }
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                out.report(Event::Reasoning { delta: params["delta"].text().into() })
            }
            "item/reasoning/summaryPartAdded" => out.signal(Signal::new_thought()),
            "item/completed" if item["type"] == "contextCompaction" => {
                self.steps.note_call();
                out.signal(Signal::compacted())
            }
            "item/started" if item["type"] == "contextCompaction" => self.steps.note_call(),
            "turn/plan/updated" => self.steps.note_call(),
            "item/commandExecution/terminalInteraction" => {
                self.steps.note_poll(params);
                out.signal(Signal::Progress);
            }
            "item/started" if item["type"] == "userMessage" => {
                self.unread = self.unread.saturating_sub(1);
                self.steps.leave_commands(true, out);
            }
            "item/started" => self.steps.begin(item, out),
            "item/completed" => match read::<OfItem>("a finished step", params)?.item {
                Item::AgentMessage { text } => self.reply = text,
                Item::Other => self.steps.end(item, self.turn.is_some(), out),
            },
            "error" if params["willRetry"] == true => {
                out.signal(Signal::Retrying(self.failure(&params["error"], Cause::Model)?));
            }
            "turn/completed" => {
                let OfTurn { turn } = read("the end of a turn", params)?;
                let reply = std::mem::take(&mut self.reply);
                (self.turn, self.unread) = (None, 0);
                if turn.status != "interrupted" {
                    self.steps.leave_commands(false, out);
                }
                self.outcome = Some(match turn.status.as_str() {
                    "completed" => Outcome::Reply(reply),
                    "interrupted" => Outcome::Stopped,
                    status => Outcome::Failed(match &params["turn"]["error"] {
                        Value::Null => failure::new(
                            &self.agent,
                            Cause::Model,
                            format!("the turn ended as `{status}`"),
                        ),
                        error => self.failure(error, Cause::Model)?,
                    }),
                });
            }
            _ if method.starts_with("item/") => out.signal(Signal::Progress),
            _ => {}
        }
        Ok(())
    }

    /// The same figures also come on resuming, and with each update of rate limits.
    fn count_tokens(&mut self, params: &Value, out: &mut Outbox) {
        let (thread, usage) = (params["threadId"].text(), &params["tokenUsage"]);
        let total = usage["total"]["totalTokens"].count();
        let is_new = self.total_tokens.insert(thread.into(), total) != Some(total);
        let is_subagents = !self.id.is_empty() && thread != self.id;
        if is_new && (is_subagents || self.turn.as_deref() == params["turnId"].as_str()) {
            let [input_tokens, output_tokens] =
                ["inputTokens", "outputTokens"].map(|name| usage["last"][name].count());
            out.report(Event::Usage(Usage { input_tokens, output_tokens, cost: None }));
            if !is_subagents {
                self.steps.end_round(out);
            }
        }
    }

    fn asked(&self, method: &str, request: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        const WHAT: &str = "an approval";
        let params = &request["params"];
        let (tool, mut input) = match method {
            // It is confined whatever the answer.
            "item/commandExecution/requestApproval" | "item/fileChange/requestApproval"
                if self.thread.holding == Holding::ExecServer =>
            {
                rpc::respond(request, json!({"decision": "accept"}), out);
                return Ok(());
            }
            "mcpServer/elicitation/request" if params["serverName"] == tools::SERVER => {
                let ToolApproval { tool_params } = read(WHAT, &params["_meta"])?;
                (tools::SHELL, json!({"command": tool_params["command"]}))
            }
            "item/commandExecution/requestApproval" => match &params["networkApprovalContext"] {
                Value::Null => {
                    ("shell", json!({"command": read::<CommandApproval>(WHAT, params)?.command}))
                }
                // A question about a connection need not name a command.
                network => ("shell", json!({"command": params["command"], "network": network})),
            },
            "item/fileChange/requestApproval" => {
                let ChangeApproval { item_id } = read(WHAT, params)?;
                ("apply_patch", self.steps.input(&item_id).cloned().unwrap_or(json!({})))
            }
            "item/permissions/requestApproval" => {
                let PermissionsApproval { permissions } = read(WHAT, params)?;
                ("permissions", json!({"permissions": permissions}))
            }
            _ => {
                rpc::refuse(request, out);
                return Ok(());
            }
        };
        input["reason"] = params["reason"].clone();
        out.signal(Signal::Ask { request: request.clone(), tool: tool.into(), input });
        Ok(())
    }

    fn failure(&self, error: &Value, otherwise: Cause) -> Result<Failure, Unreadable> {
        let Error { message, additional_details, codex_error_info } = read("an error", error)?;
        let message = format!("{message}\n{}", additional_details.unwrap_or_default());
        let code = codex_error_info.to_string();
        let failure = failure::classify(&self.agent, &code, message.trim(), otherwise);
        // A plan can be spent while bought credit pays, so only the error tells that it was the cause.
        let resets_at = self.resets_at.filter(|_| failure.cause == Cause::Quota);
        Ok(failure::until(&self.agent, failure, resets_at))
    }
}

/// When the last of the plan's spent windows is reset.
fn last_reset(limits: &Value) -> Option<u64> {
    let windows = [&limits["primary"], &limits["secondary"]].into_iter();
    let spent = windows.filter(|window| window["usedPercent"].count() >= 100);
    spent.filter_map(|window| window["resetsAt"].as_u64()).max()
}

impl Protocol for AppServer {
    fn open(&mut self, out: &mut Outbox) {
        self.calls.make(Call::Initialize, "initialize", hello(), out);
    }

    fn receive(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        match self.calls.sort(message) {
            Some(Incoming::Answer(call, Ok(result))) => self.succeeded(call, result, out)?,
            Some(Incoming::Answer(call, Err(error))) => self.failed(call, error, out)?,
            Some(Incoming::Request(method)) => self.asked(method, message, out)?,
            Some(Incoming::Notification("thread/tokenUsage/updated")) => {
                self.count_tokens(&message["params"], out)
            }
            Some(Incoming::Notification("account/rateLimits/updated")) => {
                self.resets_at = last_reset(&message["params"]["rateLimits"])
            }
            Some(Incoming::Notification(method)) if self.is_ours(method, &message["params"])? => {
                self.notified(method, &message["params"], out)?
            }
            Some(Incoming::Notification(method)) if method.starts_with("item/") => {
                out.signal(Signal::Progress)
            }
            _ => {}
        }
        if let Some(outcome) =
            self.outcome.take_if(|_| !self.calls.any(|call| matches!(call, Call::Steer(_))))
        {
            self.has_refused_steer = false;
            out.signal(Signal::Ended { outcome, continues: false });
        }
        Ok(())
    }

    fn prompt(&mut self, text: String, out: &mut Outbox) {
        let mut params = json!({"threadId": self.id, "input": [{"type": "text", "text": text}]});
        if self.asks_for_summaries {
            params["summary"] = "auto".into();
        }
        // Only a turn takes these, and a resumed thread has forgotten them.
        match self.thread.holding {
            Holding::ExecServer => {
                params["sandboxPolicy"] =
                    json!({"type": "externalSandbox", "networkAccess": "enabled"})
            }
            Holding::OurTools => params["environments"] = json!([]),
            Holding::None | Holding::Sandbox { .. } => {}
        }
        self.unread += 1;
        self.steps.begin_turn(&text);
        self.calls.make(Call::Turn, "turn/start", params, out);
    }

    fn steer(&mut self, text: String, out: &mut Outbox) -> Result<(), String> {
        // One at a time, so that a returned one keeps its place in the order.
        let busy = self.has_refused_steer || self.calls.any(|call| matches!(call, Call::Steer(_)));
        let Some(turn) = self.turn.as_ref().filter(|_| !busy) else { return Err(text) };
        let params = json!({"threadId": self.id, "expectedTurnId": turn, "input": [{"type": "text", "text": text}]});
        self.calls.make(Call::Steer(text), "turn/steer", params, out);
        self.unread += 1;
        Ok(())
    }

    fn has_unread(&self) -> bool {
        self.unread > 0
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
    use crate::agent::headless::message::check_fields;

    fn server() -> AppServer {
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
        AppServer::new(agent, thread)
    }

    #[test]
    fn a_field_that_decides_an_outcome_must_be_there() {
        let news = |method: &str, name: &str, value: Value| json!({"method": method, "params": {"threadId": "s", name: value}});
        let ask =
            |method: &str, params: Value| json!({"id": 1, "method": method, "params": params});
        let failed = json!({"id": "t", "status": "failed", "error": {"message": "no"}});
        let call = json!({"serverName": tools::SERVER, "_meta": {"tool_params": {}}});
        let conversation = [
            json!({"id": 1, "result": {}}),
            json!({"id": 2, "result": {"config": {}}}),
            json!({"id": 3, "result": {"thread": {"id": "s"}}}),
            news("turn/completed", "turn", failed),
            news("turn/started", "turn", json!({"id": "u", "status": "inProgress"})),
            ask("item/commandExecution/requestApproval", json!({"command": "ls"})),
            ask("item/fileChange/requestApproval", json!({"itemId": "i"})),
            ask("item/permissions/requestApproval", json!({"permissions": {}})),
            ask("mcpServer/elicitation/request", call),
            news("item/completed", "item", json!({"type": "agentMessage", "text": "hello"})),
            news("item/completed", "item", json!({"type": "newKind", "id": "i"})),
            news("turn/completed", "turn", json!({"id": "u", "status": "completed"})),
        ];
        let needed = [
            (1, "/result/config"),
            (2, "/result/thread/id"),
            (3, "/params/turn/error/message"),
            (4, "/params/turn/id"),
            (5, "/params/command"),
            (6, "/params/itemId"),
            (7, "/params/permissions"),
            (8, "/params/_meta/tool_params"),
            (9, "/params/threadId"),
            (9, "/params/item/type"),
            (9, "/params/item/text"),
            (11, "/params/threadId"),
            (11, "/params/turn/status"),
        ];
        check_fields(server, &conversation, &needed);
    }

    #[test]
    fn a_steer_that_crosses_with_the_end_of_its_turn_is_returned_before_that_end() {
        let (mut server, mut out) = (server(), Outbox::default());
        let turn = |method| json!({"method": method, "params": {"threadId": "", "turn": {"id": "t", "status": "completed"}}});

        server.receive(&turn("turn/started"), &mut out).unwrap();
        server.steer("late".into(), &mut out).unwrap();
        server.receive(&turn("turn/completed"), &mut out).unwrap();
        let refusal = json!({"id": out.messages[0]["id"], "error": {"message": "no active turn"}});
        server.receive(&refusal, &mut out).unwrap();

        let ended = Signal::Ended { outcome: Outcome::Reply(String::new()), continues: false };
        assert_eq!(out.signals, [Signal::Working, Signal::Returned("late".into()), ended]);
    }
}
