//! Turns the `@@directives@@` of a prompt into answers.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Api, Request, Role};

/// What a compacted conversation has in the place of its earlier messages.
pub const SUMMARY: &str = "THE-STORY-SO-FAR";

#[derive(Clone, Debug)]
pub struct Answer {
    /// The reply, or the error's message when `status` is not 200.
    pub text: String,
    /// Tools with their arguments, called together in place of a reply.
    pub calls: Vec<(String, Value)>,
    /// What the model thinks first. Each paragraph is a block or a part of its own.
    pub reasoning: Option<String>,
    /// What OpenAI's API searches the web for before it answers.
    pub searches: Vec<String>,
    /// The size that it reports for the request.
    pub input_tokens: u64,
    /// The answer waits until the test releases this name.
    pub hold: Option<String>,
    pub delay: Duration,
    pub status: u16,
    /// The plan's limit is spent until then, in seconds since 1970.
    pub resets_at: Option<u64>,
}

impl Answer {
    pub fn say(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            calls: Vec::new(),
            reasoning: None,
            searches: Vec::new(),
            input_tokens: 100,
            hold: None,
            delay: Duration::ZERO,
            status: 200,
            resets_at: None,
        }
    }

    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { status, ..Self::say(message) }
    }

    pub fn limit(resets_at: u64) -> Self {
        Self { resets_at: Some(resets_at), ..Self::error(429, "Monthly usage limit reached") }
    }

    /// Calls `tool`, or the MCP tool of that name under whichever prefix the CLI gave it.
    /// A tool that is not on offer is called all the same, as a careless model might.
    pub fn call(request: &Request, tool: &str, arguments: Value) -> Self {
        let prefixed = |name: &String| {
            name.strip_suffix(tool).is_some_and(|rest| rest.ends_with("__") || rest.ends_with('.'))
        };
        let name = request.tools().into_iter().find(|name| name == tool || prefixed(name));
        Self { calls: vec![(name.unwrap_or(tool.into()), arguments)], ..Self::say("") }
    }

    /// Calls the shell tool of the CLI that sent `request`.
    pub fn shell(request: &Request, command: &str) -> Self {
        match request.api {
            Api::Responses if !has_our_tools(request) => {
                Self::call(request, "exec_command", json!({"cmd": command, "yield_time_ms": 30000}))
            }
            _ if is_pi(request) => Self::call(request, "bash", json!({"command": command})),
            _ => Self::call(request, "Bash", json!({"command": command})),
        }
    }

    /// Creates a file with the editing tool of the CLI that sent `request`.
    pub fn write(request: &Request, path: &str, text: &str) -> Self {
        match request.api {
            Api::Messages => {
                Self::call(request, "Write", json!({"file_path": path, "content": text}))
            }
            // Codex takes such a command for a patch, and runs no shell.
            Api::Responses if !has_our_tools(request) => {
                let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
                let patch = format!("*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch");
                Self::shell(request, &format!("apply_patch <<'PATCH'\n{patch}\nPATCH"))
            }
            Api::Responses | Api::Chat => {
                let tool = if is_pi(request) { "write" } else { "Write" };
                Self::call(request, tool, json!({"path": path, "content": text}))
            }
        }
    }

    /// Has a sub-agent of the CLI that sent `request` work on `prompt`. Only Codex's call returns
    /// before that work is done.
    pub fn subagent(request: &Request, prompt: &str) -> Self {
        let task = json!({"description": "Help", "prompt": prompt, "run_in_background": false});
        match request.api {
            Api::Responses => Self::call(request, "spawn_agent", json!({"message": prompt})),
            Api::Messages | Api::Chat => Self::call(request, "Agent", task),
        }
    }

    /// Waits for the sub-agent that Codex has started last.
    fn wait_for_subagent(request: &Request) -> Self {
        let id = request.results().into_iter().rev().find_map(|result| {
            let result: Value = serde_json::from_str(&result).ok()?;
            serde_json::from_str::<Value>(result["output"].as_str()?).ok()?.get("agent_id").cloned()
        });
        Self::call(request, "wait_agent", json!({"targets": [id], "timeout_ms": 120_000}))
    }

    /// It ends with the reply that the newest script has yet to give, whose other steps are lost.
    fn summary(request: &Request) -> Self {
        let typed = request.history().into_iter().rev().filter(|(role, _)| *role == Role::User);
        let script = typed.map(|(_, text)| text).find(|text| text.contains("@@"));
        let script = script.unwrap_or_default();
        let reply = script.split("@@").filter(|directive| directive.starts_with("say ")).last();
        Self::say(format!("<summary>{SUMMARY} @@{}@@</summary>", reply.unwrap_or("say ok")))
    }

    /// The next step of the newest script in this turn; "ok" where there is none.
    pub fn scripted(request: &Request) -> Self {
        if request.asks_for_summary() {
            return Self::summary(request);
        }
        let turn = request.turn();
        let start =
            turn.iter().rposition(|(role, text)| *role == Role::User && text.contains("@@"));
        // A CLI also asks for a title, quoting the prompt, and offers no tools then.
        let may_call = !request.tools().is_empty();
        let Some(start) = start else { return Self::say("ok") };
        let mut steps_done = turn[start..].iter().filter(|(role, _)| *role == Role::Result).count();

        let mut reply = None;
        let mut next = Self::say("");
        let mut directives = turn[start].1.split("@@").skip(1).step_by(2).peekable();
        while let Some(directive) = directives.next() {
            let (name, argument) = directive.split_once(' ').unwrap_or((directive, ""));
            let (first, rest) = argument.split_once(' ').unwrap_or((argument, ""));
            let mut step = None;
            match name {
                "say" => reply = Some(argument.to_owned()),
                "think" => next.reasoning = Some(argument.to_owned()),
                "search" => next.searches.push(argument.to_owned()),
                "tokens" => next.input_tokens = argument.parse().expect("a count"),
                "hold" => next.hold = Some(argument.to_owned()),
                "delay" => next.delay = Duration::from_secs_f64(argument.parse().expect("seconds")),
                "status" => {
                    next.status = first.parse().expect("an HTTP status");
                    next.text = format!("scripted {argument}");
                }
                "sh" => step = Some(Self::shell(request, argument)),
                "write" => step = Some(Self::write(request, first, rest)),
                "agent" => step = Some(Self::subagent(request, &argument.replace("%%", "@@"))),
                "wait" if request.api == Api::Responses => {
                    step = Some(Self::wait_for_subagent(request))
                }
                "call" => {
                    let arguments =
                        serde_json::from_str(&rest.replace("%%", "@@")).expect("JSON arguments");
                    step = Some(Self::call(request, first, arguments));
                }
                _ => {}
            }
            let Some(step) = step.filter(|_| may_call) else { continue };
            next.calls.extend(step.calls);
            if directives.peek() == Some(&"and") {
                continue;
            }
            if steps_done == 0 {
                return next;
            }
            (steps_done, next) = (steps_done.saturating_sub(next.calls.len()), Self::say(""));
        }
        match next.status {
            200 => Self { text: reply.unwrap_or("ok".into()), ..next },
            _ => next,
        }
    }
}

/// Codex has them in the place of its own where those cannot be held.
fn has_our_tools(request: &Request) -> bool {
    request.tools().iter().any(|name| name == "mcp__workspace.Read")
}

/// Kimi and Pi share an API, and Pi names its tools in lower case.
fn is_pi(request: &Request) -> bool {
    request.tools().iter().any(|name| name == "read")
}
