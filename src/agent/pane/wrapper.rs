//! The two commands that run inside a pane: the one that becomes an agent, and its hook.

use std::convert::Infallible;
use std::env;
use std::ffi::OsString;
use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use serde::Deserialize;

use super::arguments::Arguments;
use super::grammars::Grammar;
use super::wiring::without_shims;
use super::{AGENT_VARIABLE, Env, RESUME_VARIABLE, TYPED_VARIABLE, WIRING_VARIABLE};
use super::{Extras, WITH_PERSONA, WITHOUT_PERSONA, is_conversation_id, recipe};
use crate::agent::catalog::Agent;
use crate::config::WiringKind;
use crate::protocol::report::Report;

/// Becomes the agent's CLI: wired if this is the pane's conversation, else exactly as asked.
pub fn exec(
    agent: &Agent,
    mut args: Vec<OsString>,
    mut extras: Extras,
    report: &dyn Fn(Report),
) -> anyhow::Result<Infallible> {
    let mut agent = agent.clone();
    if env::var_os(TYPED_VARIABLE).is_some() {
        // The configured command is the launcher's. What the user types means what it says.
        agent.command = vec![agent.name.clone()];
    }
    // The server is told all of them, so that a resumed agent keeps its preset.
    let given = args.clone();
    if let Some(options) = Grammar::of(agent.wiring).and(agent.command.get(1..)) {
        let mut configured = options.iter().map(OsString::from).collect();
        extras.take_options(&mut configured);
        agent.command.retain(|word| word != WITH_PERSONA && word != WITHOUT_PERSONA);
        extras.take_options(&mut args);
    }
    let path = env::var_os("PATH");
    let program =
        agent.locate(path.as_deref().unwrap_or_default()).ok_or_else(|| agent.missing())?;

    let mut command = Command::new(&program);
    command.arg0(&agent.command[0]).args(&agent.command[1..]);
    command.env_remove(TYPED_VARIABLE).env_remove(RESUME_VARIABLE);
    // An agent that this one starts is not the pane's, and a user's wrapper must not loop back.
    command.envs(path.map(|path| ("PATH", without_shims(&path))));

    if let Some(dir) = env::var_os(WIRING_VARIABLE)
        && env::var_os(AGENT_VARIABLE).is_none()
        && has_terminal(agent.wiring)
    {
        wire(&agent, &given, extras, dir.into(), &mut command, report);
    }
    Err(command.args(args).exec()).with_context(|| format!("cannot run {}", program.display()))
}

/// Claude Code takes a piped prompt and goes on at the terminal; the others do not.
fn has_terminal(kind: WiringKind) -> bool {
    stdout().is_terminal() && (stdin().is_terminal() || kind == WiringKind::Claude)
}

fn wire(
    agent: &Agent,
    args: &[OsString],
    extras: Extras,
    dir: PathBuf,
    command: &mut Command,
    report: &dyn Fn(Report),
) {
    let pid = std::process::id();
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let mut locks = None;
    if let Some(grammar) = Grammar::of(agent.wiring) {
        let words = [&agent.command[1..], &args].concat();
        let given = Arguments::parse(grammar, &words);
        if !given.opens_conversation() {
            return;
        }
        recipe::attach(agent.wiring, &given, &dir, command);
        extras.attach(agent.wiring, &given, &dir, command);
        if let Some(id) = env::var(RESUME_VARIABLE).ok().filter(|id| is_conversation_id(id)) {
            recipe::resume(agent.wiring, &id, command);
        }
        locks = recipe::locks(agent.wiring);
    }
    command.env(AGENT_VARIABLE, pid.to_string());
    let mut env: Env = env::vars_os().collect();
    env.entry("PATH".into()).and_modify(|path| *path = without_shims(path));
    let env = env.into_iter().collect();
    report(Report::Started { agent: agent.name.clone(), pid, args, locks, env });
}

/// The fields that Claude Code and Codex give a hook. Our Kimi and Pi scripts send the same.
#[derive(Deserialize)]
struct HookInput {
    session_id: Option<String>,
    transcript_path: Option<PathBuf>,
    /// Present when the event is a sub-agent's.
    agent_id: Option<String>,
    /// Claude Code's name for `turn_id`.
    prompt_id: Option<String>,
    turn_id: Option<String>,
    prompt: Option<String>,
    last_assistant_message: Option<String>,
    inbox: Option<PathBuf>,
}

/// Reports what a hook's `input` says of the pane's conversation. Anything else is ignored.
pub fn hook(agent: &str, input: &[u8], report: &dyn Fn(Report)) {
    let pid = env::var(AGENT_VARIABLE).ok().and_then(|pid| pid.parse().ok());
    if let Some((pid, mut input)) = pid.zip(serde_json::from_slice::<HookInput>(input).ok()) {
        if agent == "claude" {
            input.inbox = env::var_os("CLAUDE_CODE_MESSAGING_SOCKET").map(PathBuf::from);
        }
        reports(agent, pid, input).into_iter().for_each(report);
    }
}

fn reports(agent: &str, pid: u32, input: HookInput) -> Vec<Report> {
    // A Codex thread without a log is a side conversation, which cannot be resumed.
    if input.agent_id.is_some() || (agent == "codex" && input.transcript_path.is_none()) {
        return Vec::new();
    }
    let turn = input.prompt_id.or(input.turn_id).unwrap_or_default();
    let reports = [
        input.session_id.map(|id| Report::Conversation { pid, id, log: input.transcript_path }),
        input.inbox.map(|socket| Report::Inbox { pid, socket }),
        input.prompt.map(|text| Report::Prompted { pid, turn: turn.clone(), text }),
        input.last_assistant_message.map(|text| Report::Replied { pid, turn, text }),
    ];
    reports.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_speaks_only_of_the_main_conversation() {
        let reports = |input| reports("codex", 7, serde_json::from_str(input).unwrap());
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
}
