//! The commands that an agent's hooks run inside its pane.

use std::env;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{AGENT_VARIABLE, NO_PID, unix_time};
use crate::agent::cli::{self, Cli};
use crate::agent::headless::failure;
use crate::protocol::report::{Report, Setback};
use crate::protocol::run::Cause;

/// The fields of a tool's input that say what it would act on.
const SUBJECTS: [&str; 5] = ["command", "file_path", "notebook_path", "url", "query"];

/// The fields that Claude Code and Codex give a hook. Our Kimi and Pi scripts send the same, and
/// those from `request` on.
#[derive(Deserialize)]
pub struct HookInput {
    session_id: Option<String>,
    pub transcript_path: Option<PathBuf>,
    /// Present when the event is a sub-agent's.
    pub agent_id: Option<String>,
    /// Claude Code's name for `turn_id`.
    prompt_id: Option<String>,
    turn_id: Option<String>,
    prompt: Option<String>,
    last_assistant_message: Option<String>,
    pub inbox: Option<PathBuf>,
    has_jobs: Option<bool>,
    /// What Claude Code has scheduled, at the end of a turn.
    session_crons: Option<Vec<IgnoredAny>>,
    /// The tool that the agent asks to use.
    pub tool_name: Option<String>,
    #[serde(default)]
    pub tool_input: Value,
    /// What the agent asks to do, in the place of those two.
    pub request: Option<String>,
    /// The request can be answered only in the agent's own dialog.
    #[serde(default)]
    pub needs_dialog: bool,
    failure: Option<Failure>,
    /// The model has answered after a failure.
    #[serde(default)]
    recovered: bool,
}

#[derive(Deserialize)]
struct Failure {
    #[serde(default)]
    code: String,
    message: String,
    /// In seconds since 1970.
    until: Option<u64>,
    #[serde(default)]
    waits: bool,
}

impl HookInput {
    /// Such as `Bash: git push`.
    pub fn describe_tool(&self) -> Option<String> {
        let name = self.tool_name.as_deref()?;
        // Any field of an MCP tool's input may be the one that matters.
        let is_built_in = !name.starts_with("mcp__");
        let subject = SUBJECTS.iter().find_map(|field| self.tool_input[field].as_str());
        Some(match subject.filter(|_| is_built_in) {
            Some(subject) => format!("{name}: {subject}"),
            None => format!("{name}: {}", self.tool_input),
        })
    }
}

/// Reports what a hook's `input` says of the pane's conversation. Anything else is ignored.
pub fn hook(agent: &str, input: &[u8], report: &dyn Fn(Report)) {
    if let Some((pid, input)) = read(agent, input) {
        reports(pid, input).into_iter().for_each(report);
    }
}

/// Reports a request, and gives the hook's output if `ask` comes back with the user's answer.
pub fn approve(agent: &str, input: &[u8], ask: &dyn Fn(Report) -> Option<bool>) -> Option<Value> {
    let (pid, input) = read(agent, input)?;
    ask(request_in(pid, &input)?).map(decision)
}

fn request_in(pid: u32, input: &HookInput) -> Option<Report> {
    let text = input.request.clone().or_else(|| input.describe_tool())?;
    Some(Report::Asking { pid, text, waits: !input.needs_dialog })
}

/// The output of a hook that has the user's answer.
pub fn decision(is_allowed: bool) -> Value {
    let decision = match is_allowed {
        true => json!({"behavior": "allow"}),
        false => json!({"behavior": "deny", "message": "The user denied this."}),
    };
    json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
}

/// What the `input` of a hook on a host says, without its paths, which mean nothing here. A hook
/// that `waits` has only a request.
pub fn reports_from_host(cli: Cli, input: &[u8], waits: bool) -> Vec<Report> {
    let input = serde_json::from_slice(input).ok().and_then(|input| cli.amend_hook(input));
    let Some(mut input) = input else { return Vec::new() };
    input.transcript_path = None;
    // A CLI that is typed into has its inbox at a socket, which no shell can write to.
    let has_pipe = cli.pane_profile().typing.is_none();
    input.inbox = input.inbox.filter(|_| has_pipe).map(|_| PathBuf::new());
    if waits { Vec::from_iter(request_in(NO_PID, &input)) } else { reports(NO_PID, input) }
}

fn read(agent: &str, input: &[u8]) -> Option<(u32, HookInput)> {
    let pid = env::var(AGENT_VARIABLE).ok()?.parse().ok()?;
    Some((pid, amended(agent, serde_json::from_slice(input).ok()?)?))
}

fn amended(agent: &str, input: HookInput) -> Option<HookInput> {
    match cli::named(agent) {
        Some(cli) => cli.amend_hook(input),
        None => Some(input),
    }
}

fn reports(pid: u32, input: HookInput) -> Vec<Report> {
    // A sub-agent's request waits for the user too, but its turns are not the pane's.
    if let Some(text) = input.request.clone().or_else(|| input.describe_tool()) {
        return vec![Report::Asking { pid, text, waits: false }];
    }
    if input.agent_id.is_some() {
        return Vec::new();
    }
    let turn = input.prompt_id.or(input.turn_id).unwrap_or_default();
    let setback = input.failure.map(|Failure { code, message, until, waits }| Setback {
        cause: failure::cause_in(&format!("{code} {message}")).unwrap_or(Cause::Model),
        message,
        until: unix_time(until),
        waits,
    });
    let has_jobs = input.has_jobs.or(input.session_crons.map(|crons| !crons.is_empty()));
    let reports = [
        has_jobs.map(|any| Report::Jobs { pid, any }),
        input.session_id.map(|id| Report::Conversation { pid, id, log: input.transcript_path }),
        input.inbox.map(|socket| Report::Inbox { pid, socket }),
        input.prompt.map(|text| Report::Prompted { pid, turn: turn.clone(), text }),
        input.last_assistant_message.map(|text| Report::Replied { pid, turn, text }),
        (setback.is_some() || input.recovered).then_some(Report::Setback { pid, setback }),
    ];
    reports.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reports_of(agent: &str, input: &str) -> Vec<Report> {
        let input = amended(agent, serde_json::from_str(input).unwrap());
        input.map(|input| reports(7, input)).unwrap_or_default()
    }

    #[test]
    fn a_hook_speaks_only_of_the_main_conversation() {
        let reports = |input| reports_of("codex", input);
        assert_eq!(
            reports(r#"{"session_id":"s","transcript_path":"/s","turn_id":"t","prompt":"hi"}"#),
            [
                Report::Conversation { pid: 7, id: "s".into(), log: Some("/s".into()) },
                Report::Prompted { pid: 7, turn: "t".into(), text: "hi".into() }
            ]
        );
        for input in [
            r#"{"session_id":"s","transcript_path":"/s","agent_id":"child","prompt":"hi"}"#,
            r#"{"session_id":"s","transcript_path":null,"last_assistant_message":"A title"}"#,
        ] {
            assert_eq!(reports(input), [], "{input}");
        }
    }

    #[test]
    fn no_path_of_a_hosts_is_reported() {
        let input = br#"{"session_id":"s","transcript_path":"/etc/passwd","inbox":"/run/socket"}"#;
        for &cli in cli::ALL {
            let reports = reports_from_host(cli, input, false);
            assert_eq!(reports[0], Report::Conversation { pid: NO_PID, id: "s".into(), log: None });
            assert!(!format!("{reports:?}").contains('/'), "{reports:?}");
        }
    }

    #[test]
    fn a_request_says_what_it_would_act_on() {
        let patch = "*** Begin Patch\n*** Add File: a\n+x\n*** Delete File: b\n*** End Patch";
        let unboxed = json!({"command": "ls", "dangerouslyDisableSandbox": true});
        for (agent, tool, input, wanted) in [
            ("claude", "Write", json!({"content": "x", "file_path": "/a"}), "Write: /a"),
            ("claude", "Bash", unboxed, "Bash: ls (outside the sandbox)"),
            ("claude", "mcp__db__run", json!({"query": "x"}), r#"mcp__db__run: {"query":"x"}"#),
            ("codex", "apply_patch", json!({"command": patch}), "Add File: a, Delete File: b"),
        ] {
            let input = json!({"transcript_path": "/s", "tool_name": tool, "tool_input": input});
            let asking = Report::Asking { pid: 7, text: wanted.into(), waits: false };
            assert_eq!(reports_of(agent, &input.to_string()), [asking]);
        }
    }
}
