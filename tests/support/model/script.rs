//! Turns the `@@directives@@` of a prompt into answers.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Api, Request, Role};

#[derive(Clone, Debug)]
pub struct Answer {
    /// The reply, or the error's message when `status` is not 200.
    pub text: String,
    /// A tool and its arguments, called in place of a reply.
    pub call: Option<(String, Value)>,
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
            call: None,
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
        Self { call: Some((name.unwrap_or(tool.into()), arguments)), ..Self::say("") }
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

    /// The next step of the newest script in this turn; "ok" where there is none.
    pub fn scripted(request: &Request) -> Self {
        let turn = request.turn();
        let start =
            turn.iter().rposition(|(role, text)| *role == Role::User && text.contains("@@"));
        // A CLI also asks for a title, quoting the prompt, and offers no tools then.
        let may_call = !request.tools().is_empty();
        let Some(start) = start else { return Self::say("ok") };
        let mut steps_done = turn[start..].iter().filter(|(role, _)| *role == Role::Result).count();

        let mut reply = None;
        let mut next = Self::say("");
        for directive in turn[start].1.split("@@").skip(1).step_by(2) {
            let (name, argument) = directive.split_once(' ').unwrap_or((directive, ""));
            let (first, rest) = argument.split_once(' ').unwrap_or((argument, ""));
            let mut step = None;
            match name {
                "say" => reply = Some(argument.to_owned()),
                "hold" => next.hold = Some(argument.to_owned()),
                "delay" => next.delay = Duration::from_secs_f64(argument.parse().expect("seconds")),
                "status" => {
                    next.status = first.parse().expect("an HTTP status");
                    next.text = format!("scripted {argument}");
                }
                "sh" => step = Some(Self::shell(request, argument)),
                "write" => step = Some(Self::write(request, first, rest)),
                "call" => {
                    let arguments = serde_json::from_str(rest).expect("JSON arguments");
                    step = Some(Self::call(request, first, arguments));
                }
                _ => {}
            }
            match step.filter(|_| may_call) {
                Some(step) if steps_done == 0 => return Self { call: step.call, ..next },
                Some(_) => (steps_done, next) = (steps_done - 1, Self::say("")),
                None => {}
            }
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
