//! Asks an agent CLI about itself. No probe calls a model, starts a conversation or blocks.

use std::ffi::OsStr;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::catalog::{Agent, WiringKind};
pub use super::headless::homes::separate as separate_config;
use super::headless::{Env, OrEmpty, acp, rpc};
use crate::daemon::spawn_off_loop;

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_OUTPUT: u64 = 16 << 20;

/// Whether the CLI has credentials. Only a run shows whether they are still accepted.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Login {
    Yes,
    No,
    #[default]
    Unknown,
}

impl From<Option<bool>> for Login {
    fn from(logged_in: Option<bool>) -> Self {
        logged_in.map_or(Self::Unknown, |yes| if yes { Self::Yes } else { Self::No })
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub struct Report {
    pub installed: bool,
    pub version: Option<String>,
    pub login: Login,
    /// As a run takes them. Empty where they are not known.
    pub models: Vec<String>,
}

/// What a CLI's handshake has told. A CLI that does not answer leaves it empty.
#[derive(Default)]
pub struct Account {
    pub is_logged_in: Option<bool>,
    pub models: Vec<String>,
}

/// All that the CLI tells under `env`, the whole environment. Without an adapter that is its version.
pub async fn inspect(agent: &Agent, env: &Env) -> Report {
    if agent.command.is_empty() || command(agent, env).await.is_none() {
        return Report { installed: agent.command.is_empty(), ..Report::default() };
    }
    let account = async {
        match agent.wiring.cli() {
            Some(cli) => cli.account(agent, env).await,
            None => Account::default(),
        }
    };
    let (version, account) = tokio::join!(version(agent, env), account);
    Report { installed: true, version, login: account.is_logged_in.into(), models: account.models }
}

pub async fn version(agent: &Agent, env: &Env) -> Option<String> {
    let output = output(agent, env, &["--version"]).await?;
    let words = output
        .split_whitespace()
        .map(|word| word.trim_start_matches('v').trim_end_matches(['.', ',']));
    let is_version =
        |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
    words.into_iter().find(is_version).map(Into::into)
}

/// Whether an agent that is known only through ACP answers. None for any other, or a missing one.
pub async fn greets_over_acp(agent: &Agent, env: &Env) -> Option<bool> {
    let words = agent.acp.clone().filter(|_| agent.wiring == WiringKind::Plain)?;
    let agent = Agent { command: words, ..agent.clone() };
    command(&agent, env).await?;
    let hello = rpc::request(1, "initialize", acp::hello());
    let [answer] = exchange(&agent, env, &[], [hello]).await;
    Some(answer.get("result").is_some())
}

/// Longer on an overloaded machine, where a healthy CLI would be taken for a hung one.
fn patience() -> Duration {
    let mut load = 0.0;
    // SAFETY: one sample is asked for, and `load` has room for one.
    unsafe { libc::getloadavg(&raw mut load, 1) };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    PATIENCE.mul_f64((load / cores as f64).clamp(1.0, 4.0))
}

/// The text under `key` in each entry of `list`.
pub(super) fn names(list: &Value, key: &str) -> Vec<String> {
    list.list().iter().filter_map(|entry| entry[key].as_str()).map(Into::into).collect()
}

async fn command(agent: &Agent, env: &Env) -> Option<Command> {
    let (owned, path) = (agent.clone(), env.get(OsStr::new("PATH")).cloned().unwrap_or_default());
    let program =
        spawn_blocking(move || std::path::absolute(owned.locate(&path)?).ok()).await.ok()??;
    let mut command = Command::new(program);
    // In no project, so that no project's settings are loaded.
    command.args(&agent.command[1..]).env_clear().envs(env).current_dir("/").process_group(0);
    if let Some(cli) = agent.wiring.cli() {
        command.envs(cli.probe_variables(env));
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    Some(command)
}

/// Kills the process group on drop, unless the process was seen to exit.
struct Probe(Child);

impl Drop for Probe {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }
}

/// What the CLI prints for `args`.
pub(super) async fn output(agent: &Agent, env: &Env, args: &[&str]) -> Option<String> {
    let mut command = command(agent, env).await?;
    command.args(args).stdin(Stdio::null());
    let mut probe = Probe(spawn_off_loop(command).await.ok()?);
    let mut output = Vec::new();
    let read = async {
        probe.0.stdout.take()?.take(MAX_OUTPUT).read_to_end(&mut output).await.ok()?;
        probe.0.wait().await.ok()
    };
    timeout(patience(), read).await.ok()??;
    Some(String::from_utf8_lossy(&output).into_owned())
}

/// Makes the requests one after another. An answer that does not come is null.
pub(super) async fn exchange<const N: usize>(
    agent: &Agent,
    env: &Env,
    args: &[&str],
    requests: [Value; N],
) -> [Value; N] {
    let mut answers = [const { Value::Null }; N];
    let talk = async {
        let mut command = command(agent, env).await?;
        command.args(args);
        let mut probe = Probe(spawn_off_loop(command).await.ok()?);
        let mut stdin = probe.0.stdin.take()?;
        let mut lines = BufReader::new(probe.0.stdout.take()?.take(MAX_OUTPUT)).lines();
        for (request, answer) in requests.iter().zip(&mut answers) {
            stdin.write_all(format!("{request}\n").as_bytes()).await.ok()?;
            *answer = loop {
                let line: Value =
                    serde_json::from_str(&lines.next_line().await.ok()??).unwrap_or_default();
                if line["type"].text().ends_with("response")
                    || line.get("result").or(line.get("error")).is_some()
                {
                    break line;
                }
            };
        }
        // It may be saving a refreshed token, so it gets to exit by itself.
        drop(stdin);
        while lines.next_line().await.ok()?.is_some() {}
        probe.0.wait().await.ok()
    };
    let _ = timeout(patience(), talk).await;
    answers
}
