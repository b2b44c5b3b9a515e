//! The client's side of the Agent Client Protocol, version 1.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::agent::catalog::Agent;
use crate::agent::headless::rpc::{self, Calls, Incoming};
use crate::agent::headless::site::is_plain;
use crate::agent::headless::{
    Lenient, McpServer, Outbox, Protocol, Signal, Site, Start, failure, literal, tools,
};
use crate::protocol::run::{Cause, Event, Failure, Outcome, Usage};

const AUTH_REQUIRED: i64 = -32000;

/// The session to open.
pub struct Session {
    pub start: Start,
    pub model: Option<String>,
    pub mode: Option<&'static str>,
    /// For an agent that the kernel holds to its permission.
    pub approve_all: bool,
    directory: String,
    mcp_servers: Vec<McpServer>,
    /// The server of [`tools`], and those of its tools that need no approval.
    own_tools: Option<(McpServer, Vec<&'static str>)>,
}

impl Session {
    pub fn new(site: &Site) -> Self {
        Self {
            start: site.spec.start.clone(),
            model: site.spec.model.clone(),
            mode: None,
            approve_all: false,
            directory: site.directory.to_string_lossy().into(),
            mcp_servers: site.spec.mcp_servers.clone(),
            own_tools: None,
        }
    }

    /// Gives the agent our file tools and shell, of which `unasked` need no approval.
    pub fn add_own_tools(&mut self, server: McpServer, unasked: Vec<&'static str>) {
        self.own_tools = Some((server, unasked));
    }

    /// Whether `tool` is the agent's own, which it was told to turn off for ours of the same name.
    fn is_replaced(&self, tool: &str) -> bool {
        self.own_tools.is_some() && tools::is_declared(tool)
    }

    /// Whether `tool`, as the agent names it, is one of ours that needs no approval.
    fn trusts(&self, tool: &str) -> bool {
        let of = |server: &McpServer| tool.strip_prefix(&format!("mcp__{}__", server.name));
        let is_unasked = |(server, unasked): &(_, Vec<_>)| {
            of(server).is_some_and(|name| unasked.contains(&name))
        };
        // The title can be a whole command, which must not pass for the name of a tool of ours.
        is_plain(tool)
            && (self.mcp_servers.iter().any(|server| of(server).is_some())
                || self.own_tools.as_ref().is_some_and(is_unasked))
    }
}

enum Call {
    Initialize,
    Open,
    SetMode,
    SetModel,
    Prompt,
}

/// A tool call. Its input can come after its start, so it is announced once that is known.
#[derive(Default)]
struct Step {
    title: String,
    input: Value,
    content: Value,
    announced: bool,
}

impl Step {
    /// Before it asks, Kimi has sent a call's input only as the text of its content.
    fn take_input_from_content(&mut self) {
        let streamed = serde_json::from_str(self.content[0]["content"]["text"].text());
        if let (Value::Null, Ok(input @ Value::Object(_))) = (&self.input, streamed) {
            self.input = input;
        }
    }
}

pub struct Client {
    agent: Agent,
    session: Session,
    calls: Calls<Call>,
    id: String,
    /// The setting through which the agent offers models, if it has one.
    model_option: Value,
    model: Option<String>,
    steps: HashMap<String, Step>,
    /// The text since the last tool call. `None` while the turn has produced nothing at all.
    reply: Option<String>,
}

impl Client {
    pub fn new(agent: Agent, session: Session) -> Self {
        let (id, steps) = Default::default();
        Self {
            agent,
            session,
            calls: Calls::new(),
            id,
            model_option: Value::Null,
            model: None,
            steps,
            reply: None,
        }
    }

    fn answered(&mut self, call: Call, answer: Result<&Value, &Value>, out: &mut Outbox) {
        match (call, answer) {
            (Call::Prompt, answer) => self.end_turn(answer, out),
            (Call::SetModel, Err(error)) => {
                out.signal(Signal::Fatal(self.failure(error, Cause::Model)))
            }
            (_, Err(error)) => out.signal(Signal::Fatal(self.failure(error, Cause::Setup))),
            (Call::Initialize, Ok(result)) => {
                match failure::too_old(&self.agent, result["agentInfo"]["version"].text()) {
                    Some(failure) => out.signal(Signal::Fatal(failure)),
                    None => self.open_session(&result["agentCapabilities"], out),
                }
            }
            (Call::Open, Ok(result)) => {
                if let Some(id) = result["sessionId"].as_str() {
                    self.id = id.into();
                }
                let is_model =
                    |option: &&Value| option["category"] == "model" || option["id"] == "model";
                self.model_option = result["configOptions"]
                    .list()
                    .iter()
                    .find(is_model)
                    .cloned()
                    .unwrap_or_default();
                let current = self.model_option["currentValue"]
                    .as_str()
                    .or(result["models"]["currentModelId"].as_str());
                self.model = current.map(Into::into);
                self.configure(out);
            }
            (Call::SetMode | Call::SetModel, Ok(_)) => self.configure(out),
        }
    }

    fn open_session(&mut self, abilities: &Value, out: &mut Outbox) {
        let own = self.session.own_tools.iter().map(|(server, _)| server);
        let servers = self.session.mcp_servers.iter().chain(own).map(|server| {
            let env: Vec<_> = server
                .env
                .iter()
                .map(|(name, value)| json!({"name": name, "value": value}))
                .collect();
            json!({"name": server.name, "command": server.command, "args": server.args, "env": env})
        });
        let mut params =
            json!({"cwd": self.session.directory, "mcpServers": servers.collect::<Vec<_>>()});
        let can = |ability: &str| abilities["sessionCapabilities"][ability].is_object();
        let (method, id) = match &self.session.start {
            Start::Fresh => return self.calls.make(Call::Open, "session/new", params, out),
            Start::Resume(id) if can("resume") => ("session/resume", id),
            Start::Resume(id) if abilities["loadSession"] == true => ("session/load", id),
            Start::Fork { conversation, .. } if can("fork") => ("session/fork", conversation),
            start => {
                let verb = if matches!(start, Start::Resume(_)) { "resume" } else { "fork" };
                let message = format!("{} cannot {verb} a conversation", self.agent.title);
                return out.signal(Signal::Fatal(failure::new(&self.agent, Cause::Setup, message)));
            }
        };
        self.id.clone_from(id);
        params["sessionId"] = json!(id);
        self.calls.make(Call::Open, method, params, out);
    }

    /// Makes the next setting that the session still lacks.
    fn configure(&mut self, out: &mut Outbox) {
        if let Some(mode) = self.session.mode.take() {
            self.calls.make(
                Call::SetMode,
                "session/set_mode",
                json!({"sessionId": self.id, "modeId": mode}),
                out,
            );
        } else if let Some(model) = self.session.model.take() {
            let (method, params) = match self.model_option["id"].as_str() {
                Some(option) => (
                    "session/set_config_option",
                    json!({"sessionId": self.id, "configId": option, "value": model}),
                ),
                None => ("session/set_model", json!({"sessionId": self.id, "modelId": model})),
            };
            self.model = Some(model);
            self.calls.make(Call::SetModel, method, params, out);
        } else {
            let has_history = self.session.start != Start::Fresh;
            out.signal(Signal::Opened {
                conversation: self.id.clone(),
                model: self.model.take(),
                has_history,
            });
            out.signal(Signal::Ready);
        }
    }

    fn update(&mut self, update: &Value, out: &mut Outbox) {
        out.signal(Signal::Progress);
        match update["sessionUpdate"].text() {
            "agent_message_chunk" => {
                let delta = update["content"]["text"].text();
                self.reply.get_or_insert_default().push_str(delta);
                out.report(Event::Text { delta: delta.into() });
            }
            "tool_call" => {
                self.reply = Some(String::new());
                self.steps.insert(update["toolCallId"].text().into(), Step::default());
                self.update_step(update, false, out);
            }
            "tool_call_update" => self.update_step(update, false, out),
            _ => {}
        }
    }

    fn update_step(&mut self, update: &Value, announce: bool, out: &mut Outbox) {
        let id = update["toolCallId"].text();
        let Some(step) = self.steps.get_mut(id) else { return };
        if step.title.is_empty() {
            step.title = update["title"].text().into();
        }
        for (field, name) in [(&mut step.input, "rawInput"), (&mut step.content, "content")] {
            if !update[name].is_null() {
                *field = update[name].clone();
            }
        }
        let status = update["status"].text();
        let ended = matches!(status, "completed" | "failed");
        let running =
            status == "in_progress" && (update["content"].is_null() || !step.input.is_null());
        if (announce || ended || running) && !std::mem::replace(&mut step.announced, true) {
            out.report(Event::ToolBegan {
                id: id.into(),
                tool: tools::shown(&step.title).into(),
                input: step.input.clone(),
            });
        }
        if status == "completed" && self.session.is_replaced(&step.title) {
            return out.signal(Signal::Fatal(misuse(&self.agent, &step.title)));
        }
        if ended {
            let blocks = step.content.list().iter().map(|block| block["content"]["text"].text());
            let output = update["rawOutput"].as_str().map_or_else(|| blocks.collect(), Into::into);
            out.report(Event::ToolEnded { id: id.into(), output, failed: status == "failed" });
            self.steps.remove(id);
        }
    }

    fn asked(&mut self, request: &Value, out: &mut Outbox) {
        let call = &request["params"]["toolCall"];
        if let Some(step) = self.steps.get_mut(call["toolCallId"].text()) {
            step.take_input_from_content();
        }
        self.update_step(call, true, out);
        let step = self.steps.get(call["toolCallId"].text());
        let tool =
            call["title"].as_str().or(step.map(|step| step.title.as_str())).unwrap_or_default();
        if self.session.is_replaced(tool) {
            out.signal(Signal::Fatal(misuse(&self.agent, tool)));
            return self.answer(request, false, out);
        }
        if self.session.approve_all || call["kind"] != "execute" && self.session.trusts(tool) {
            return self.answer(request, true, out);
        }
        let inputs =
            [&call["rawInput"], step.map_or(&Value::Null, |step| &step.input), &call["content"]];
        let input = inputs.into_iter().find(|input| !input.is_null()).cloned().unwrap_or_default();
        // Nobody can judge a command that is not shown.
        if tools::shown(tool) != tool && !input["command"].is_string() {
            return self.answer(request, false, out);
        }
        out.signal(Signal::Ask {
            request: request.clone(),
            tool: tools::shown(tool).into(),
            input,
        });
    }

    fn end_turn(&mut self, answer: Result<&Value, &Value>, out: &mut Outbox) {
        if let Some(usage) =
            answer.ok().and_then(|result| result.get("usage")).filter(|usage| usage.is_object())
        {
            let (input_tokens, output_tokens) =
                (usage["inputTokens"].count(), usage["outputTokens"].count());
            out.report(Event::Usage(Usage { input_tokens, output_tokens, cost: None }));
        }
        let failed = |message| Outcome::Failed(failure::new(&self.agent, Cause::Model, message));
        let outcome = match (answer.map(|result| result["stopReason"].text()), self.reply.take()) {
            (Ok("cancelled"), _) => Outcome::Stopped,
            (Ok("end_turn"), Some(reply)) => Outcome::Reply(reply),
            // This is how some agents report an error from the provider.
            (Ok("end_turn"), None) => {
                failed(format!("{} ended its turn without a reply", self.agent.title))
            }
            (Ok(reason), _) => failed(format!("{} stopped early: {reason}", self.agent.title)),
            (Err(error), _) => Outcome::Failed(self.failure(error, Cause::Model)),
        };
        self.steps.clear();
        out.signal(Signal::Ended { outcome, continues: false });
    }

    fn failure(&self, error: &Value, otherwise: Cause) -> Failure {
        let otherwise = if error["code"] == AUTH_REQUIRED { Cause::Login } else { otherwise };
        let message = format!("{}\n{}", error["message"].text(), error["data"]["details"].text());
        failure::classify(&self.agent, &error["data"].to_string(), message.trim(), otherwise)
    }
}

fn misuse(agent: &Agent, tool: &str) -> Failure {
    let message = format!("{} used its own {tool}, which superterm had turned off", agent.title);
    failure::new(agent, Cause::Setup, message)
}

impl Protocol for Client {
    fn open(&mut self, out: &mut Outbox) {
        let client = json!({"name": "superterm", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client});
        self.calls.make(Call::Initialize, "initialize", params, out);
    }

    fn receive(&mut self, message: &Value, out: &mut Outbox) {
        // Loading a session replays its history as updates.
        let in_turn = self.calls.any(|call| matches!(call, Call::Prompt));
        match self.calls.sort(message) {
            Some(Incoming::Answer(call, answer)) => self.answered(call, answer, out),
            Some(Incoming::Request("session/request_permission")) => self.asked(message, out),
            Some(Incoming::Request(_)) => rpc::refuse(message, out),
            Some(Incoming::Notification("session/update")) if in_turn => {
                self.update(&message["params"]["update"], out)
            }
            _ => {}
        }
    }

    fn prompt(&mut self, text: String, out: &mut Outbox) {
        let params =
            json!({"sessionId": self.id, "prompt": [{"type": "text", "text": literal(text)}]});
        self.calls.make(Call::Prompt, "session/prompt", params, out);
    }

    fn steer(&mut self, text: String, _: &mut Outbox) -> Result<(), String> {
        Err(text)
    }

    fn answer(&mut self, request: &Value, allow: bool, out: &mut Outbox) {
        // Never "always": the agent would remember it.
        let kind = if allow { "allow_once" } else { "reject_once" };
        let outcome = match request["params"]["options"]
            .list()
            .iter()
            .find(|option| option["kind"] == kind)
        {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        rpc::respond(request, json!({"outcome": outcome}), out);
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        rpc::notify("session/cancel", json!({"sessionId": self.id}), out);
    }
}
