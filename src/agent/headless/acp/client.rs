//! The client's side of the Agent Client Protocol, version 1.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::messages::{Approval, NewSession, Notification, TurnEnd, Update};
use crate::agent::catalog::Agent;
use crate::agent::headless::message::{Unreadable, read};
use crate::agent::headless::rpc::{self, Calls, Incoming};
use crate::agent::headless::site::is_plain;
use crate::agent::headless::{
    McpServer, OrEmpty, Outbox, Protocol, Signal, Site, Start, failure, literal, tools,
};
use crate::protocol::run::{Cause, Event, Failure, Outcome, Usage};

/// The code of the error from an agent that is not logged in.
pub const AUTH_REQUIRED: i64 = -32000;

/// The parameters of `initialize`.
pub fn hello() -> Value {
    let client = json!({"name": "superterm", "version": env!("CARGO_PKG_VERSION")});
    json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client})
}

/// The session to open.
pub struct Session {
    pub start: Start,
    pub model: Option<String>,
    pub mode: Option<&'static str>,
    /// For an agent that the kernel holds to its permission.
    pub approve_all: bool,
    /// What a piece of text means, if the agent's program and not its model has written it.
    pub read_aside: fn(&Agent, &str) -> Option<Signal>,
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
            read_aside: |_, _| None,
            directory: site.directory.to_string_lossy().into(),
            mcp_servers: site.spec.mcp_servers.clone(),
            own_tools: None,
        }
    }

    /// Gives the agent our file tools and shell, of which `unasked` need no approval.
    pub fn add_own_tools(&mut self, server: McpServer, unasked: Vec<&'static str>) {
        self.own_tools = Some((server, unasked));
    }

    /// Whether `tool` is the agent's own, which it was told to turn off for ours of the same name
    /// so that it is held to its permission.
    fn is_replaced(&self, tool: &str) -> bool {
        !self.approve_all && self.own_tools.is_some() && tools::is_declared(tool)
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

    fn answered(
        &mut self,
        call: Call,
        answer: Result<&Value, &Value>,
        out: &mut Outbox,
    ) -> Result<(), Unreadable> {
        match (call, answer) {
            (Call::Prompt, answer) => self.end_turn(answer, out)?,
            (Call::SetModel, Err(error)) => {
                out.signal(Signal::Fatal(self.failure(error, Cause::Model)?))
            }
            (_, Err(error)) => out.signal(Signal::Fatal(self.failure(error, Cause::Setup)?)),
            (Call::Initialize, Ok(result)) => {
                match failure::too_old(&self.agent, result["agentInfo"]["version"].text()) {
                    Some(failure) => out.signal(Signal::Fatal(failure)),
                    None => self.open_session(&result["agentCapabilities"], out),
                }
            }
            (Call::Open, Ok(result)) => {
                // A resumed session has the id that we gave, unless the agent names another.
                if !matches!(self.session.start, Start::Resume(_))
                    || result["sessionId"].is_string()
                {
                    self.id = read::<NewSession>("the start of a conversation", result)?.session_id;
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
        Ok(())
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

    fn update(&mut self, params: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        out.signal(Signal::Progress);
        match read::<Notification>("an update", params)?.update {
            Update::AgentMessageChunk { content } => {
                let delta = content.into_text();
                if let Some(signal) = (self.session.read_aside)(&self.agent, &delta) {
                    out.signal(signal);
                    return Ok(());
                }
                self.reply.get_or_insert_default().push_str(&delta);
                out.report(Event::Text { delta });
            }
            Update::AgentThoughtChunk { content } => {
                out.report(Event::Reasoning { delta: content.into_text() })
            }
            Update::ToolCall { tool_call_id } => {
                self.reply = Some(String::new());
                self.steps.insert(tool_call_id, Step::default());
                self.update_step(&params["update"], false, out);
            }
            Update::ToolCallChanged {} => self.update_step(&params["update"], false, out),
            Update::Other => {}
        }
        Ok(())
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

    fn asked(&mut self, request: &Value, approval: Approval, out: &mut Outbox) {
        let id = approval.tool_call.tool_call_id;
        let call = &request["params"]["toolCall"];
        if let Some(step) = self.steps.get_mut(&id) {
            step.take_input_from_content();
        }
        self.update_step(call, true, out);
        let step = self.steps.get(&id);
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

    fn end_turn(
        &mut self,
        answer: Result<&Value, &Value>,
        out: &mut Outbox,
    ) -> Result<(), Unreadable> {
        if let Some(usage) =
            answer.ok().and_then(|result| result.get("usage")).filter(|usage| usage.is_object())
        {
            let (input_tokens, output_tokens) =
                (usage["inputTokens"].count(), usage["outputTokens"].count());
            out.report(Event::Usage(Usage { input_tokens, output_tokens, cost: None }));
        }
        let failed = |message| Outcome::Failed(failure::new(&self.agent, Cause::Model, message));
        let outcome = match answer {
            Ok(result) => {
                let TurnEnd { stop_reason } = read("the end of a turn", result)?;
                match (stop_reason.as_str(), self.reply.take()) {
                    ("cancelled", _) => Outcome::Stopped,
                    ("end_turn", Some(reply)) => Outcome::Reply(reply),
                    // This is how some agents report an error from the provider.
                    ("end_turn", None) => {
                        failed(format!("{} ended its turn without a reply", self.agent.title))
                    }
                    (reason, _) => failed(format!("{} stopped early: {reason}", self.agent.title)),
                }
            }
            Err(error) => Outcome::Failed(self.failure(error, Cause::Model)?),
        };
        self.reply = None;
        self.steps.clear();
        out.signal(Signal::Ended { outcome, continues: false });
        Ok(())
    }

    fn failure(&self, error: &Value, otherwise: Cause) -> Result<Failure, Unreadable> {
        let rpc::Error { code, message, data } = read("an error", error)?;
        let otherwise = if code == Some(AUTH_REQUIRED) { Cause::Login } else { otherwise };
        let message = format!("{message}\n{}", data["details"].text());
        Ok(failure::classify(&self.agent, &data.to_string(), message.trim(), otherwise))
    }
}

fn misuse(agent: &Agent, tool: &str) -> Failure {
    let message = format!("{} used its own {tool}, which superterm had turned off", agent.title);
    failure::new(agent, Cause::Setup, message)
}

impl Protocol for Client {
    fn open(&mut self, out: &mut Outbox) {
        self.calls.make(Call::Initialize, "initialize", hello(), out);
    }

    fn receive(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable> {
        // Loading a session replays its history as updates.
        let in_turn = self.calls.any(|call| matches!(call, Call::Prompt));
        match self.calls.sort(message) {
            Some(Incoming::Answer(call, answer)) => self.answered(call, answer, out)?,
            Some(Incoming::Request("session/request_permission")) => {
                self.asked(message, read("an approval", &message["params"])?, out)
            }
            Some(Incoming::Request(_)) => rpc::refuse(message, out),
            Some(Incoming::Notification("session/update")) if in_turn => {
                self.update(&message["params"], out)?
            }
            _ => {}
        }
        Ok(())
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
        let options = read::<Approval>("an approval", &request["params"]).map(|it| it.options);
        let outcome = match options.into_iter().flatten().find(|option| option.kind == kind) {
            Some(option) => json!({"outcome": "selected", "optionId": option.option_id}),
            None => json!({"outcome": "cancelled"}),
        };
        rpc::respond(request, json!({"outcome": outcome}), out);
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        rpc::notify("session/cancel", json!({"sessionId": self.id}), out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::catalog::Catalog;
    use crate::agent::headless::message::check_fields;

    fn client(start: Start) -> Client {
        let session = Session {
            start,
            model: None,
            mode: None,
            approve_all: false,
            read_aside: |_, _| None,
            directory: "/".into(),
            mcp_servers: Vec::new(),
            own_tools: None,
        };
        Client::new(Catalog::new(&Default::default()).get("goose").unwrap().clone(), session)
    }

    #[test]
    fn a_field_that_decides_an_outcome_must_be_there() {
        let abilities = json!({"sessionCapabilities": {"fork": {}}});
        let approval = json!({"toolCall": {"toolCallId": "t"}, "options": [{"kind": "allow_once", "optionId": "o"}]});
        let chunk = json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "hello"}});
        let conversation = [
            json!({"id": 1, "result": {"agentCapabilities": abilities}}),
            json!({"id": 2, "result": {"sessionId": "s"}}),
            json!({"id": 1, "method": "session/request_permission", "params": approval}),
            json!({"method": "session/update", "params": {"update": {"sessionUpdate": "new_kind", "more": 1}}}),
            json!({"method": "session/update", "params": {"update": chunk}}),
            json!({"id": 3, "result": {"stopReason": "end_turn"}}),
        ];
        let needed = [
            (1, "/result/sessionId"),
            (2, "/params/toolCall"),
            (2, "/params/toolCall/toolCallId"),
            (2, "/params/options/0/kind"),
            (2, "/params/options/0/optionId"),
            (4, "/params/update/sessionUpdate"),
            (4, "/params/update/content"),
            (4, "/params/update/content/text"),
            (5, "/result/stopReason"),
        ];
        for start in [Start::Fresh, Start::Fork { conversation: "other".into(), state: None }] {
            check_fields(|| client(start.clone()), &conversation, &needed);
        }
    }
}
