//! Drives a run from a plain test, on a runtime like the server's.

use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use superterm::agent::catalog::{Agent, Catalog};
use superterm::protocol::run::{Confinement, Event, Failure, Outcome, Permission, Usage};
use superterm::run::{self, Env, Handle, McpServer, Spec, Start};

use crate::support::{Request, Sandbox};

pub const SUPERTERM: &str = env!("CARGO_BIN_EXE_superterm");
const PATIENCE: Duration = Duration::from_secs(120);

pub fn agent(name: &str) -> Agent {
    Catalog::new(&Default::default()).get(name).unwrap().clone()
}

pub fn env(sandbox: &Sandbox) -> Env {
    sandbox.env().into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

pub fn spec(sandbox: &Sandbox, cli: &str) -> Spec {
    Spec::new(
        agent(cli),
        sandbox.project(),
        env(sandbox),
        sandbox.root().join("state"),
        SUPERTERM.into(),
    )
}

pub fn spec_with(sandbox: &Sandbox, cli: &str, permission: Permission, start: Start) -> Spec {
    Spec { permission, start, ..spec(sandbox, cli) }
}

pub fn fork_of(conversation: &str) -> Start {
    Start::Fork { conversation: conversation.into(), state: None }
}

/// A model that is not the default: how a run names it, and a part of its name in a request.
pub fn other_model(cli: &str) -> (&'static str, &'static str) {
    match cli {
        "claude" => ("haiku", "haiku"),
        "codex" => ("m2", "m2"),
        _ => ("mock/m2", "m2"),
    }
}

/// A server with the tool `shout`. It creates `mark` when it starts.
pub fn mcp_server(sandbox: &Sandbox, mark: &Path) -> McpServer {
    let node = Agent { command: vec!["node".into()], ..agent("pi") }
        .locate(sandbox.env()["PATH"].as_ref());
    McpServer {
        name: "extra".into(),
        command: node.unwrap().display().to_string(),
        args: vec![fixture("mcp.mjs"), mark.display().to_string()],
        env: [("SUFFIX".into(), "! $HOME".into())].into(),
    }
}

pub fn fixture(name: &str) -> String {
    format!("{}/tests/contract/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never happened that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The request in which the model was given `text` to answer.
#[track_caller]
pub fn request_with(sandbox: &Sandbox, text: &str) -> Request {
    sandbox
        .model()
        .wait_for(|request| request.prompt().contains(text) && !request.tools().is_empty())
}

/// The command lines of the live processes that mention `word`.
pub fn processes(word: &str) -> Vec<String> {
    let list = std::process::Command::new("ps").args(["-Aww", "-o", "args="]).output().unwrap();
    String::from_utf8_lossy(&list.stdout)
        .lines()
        .filter(|line| line.contains(word))
        .map(Into::into)
        .collect()
}

/// The CLI as its user runs it, one prompt at a time; with `go_on`, in the last conversation.
pub fn own_command(
    sandbox: &Sandbox,
    cli: &str,
    go_on: bool,
    prompt: &str,
) -> std::process::Command {
    let (model, _) = other_model(cli);
    let line = match (cli, go_on) {
        ("codex", false) => format!("exec --skip-git-repo-check -m {model}"),
        ("codex", true) => format!("exec --skip-git-repo-check -m {model} resume --last"),
        (_, false) => format!("--model {model} -p"),
        (_, true) => "--continue -p".into(),
    };
    let mut command = sandbox.command(cli);
    command
        .args(line.split(' '))
        .arg(prompt)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Gives the user a conversation of their own, the only one so far, and returns its id.
pub fn own_conversation(sandbox: &Sandbox, cli: &str, prompt: &str) -> String {
    let output = own_command(sandbox, cli, false, prompt).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let pattern = match cli {
        "claude" => ".claude/projects/*/*.jsonl",
        "codex" => ".codex/sessions/*/*/*/*.jsonl",
        "kimi" => ".kimi-code/sessions/wd_*/session_*",
        _ => ".pi/agent/sessions/*/*.jsonl",
    };
    let found = sandbox
        .command("sh")
        .arg("-c")
        .arg(format!("basename ~/{pattern} .jsonl"))
        .output()
        .unwrap();
    let name = String::from_utf8(found.stdout).unwrap().trim().to_owned();
    if cli == "kimi" { name } else { name[name.len() - 36..].to_owned() }
}

pub struct Run {
    handle: Option<Handle>,
    incoming: Receiver<Event>,
    /// All that were read so far.
    pub events: Vec<Event>,
}

impl Run {
    pub fn start(spec: Spec) -> Self {
        Self::asked(spec, None)
    }

    /// Sends `prompt` before the run gets to do anything, as a caller on the same thread would.
    pub fn asked(spec: Spec, prompt: Option<&str>) -> Self {
        let (events, incoming) = mpsc::channel();
        let (alive, mut ended) = tokio::sync::mpsc::channel::<()>(1);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let handle = {
            let _inside = runtime.enter();
            run::start(spec, move |event| {
                let _ = (events.send(event), &alive);
            })
        };
        if let Some(prompt) = prompt {
            handle.send(prompt).unwrap();
        }
        thread::spawn(move || runtime.block_on(ended.recv()));
        Self { handle: Some(handle), incoming, events: Vec::new() }
    }

    pub fn handle(&self) -> &Handle {
        self.handle.as_ref().unwrap()
    }

    pub fn send(&self, text: &str) {
        self.handle().send(text).unwrap();
    }

    /// Reads events until `pick` takes one.
    #[track_caller]
    pub fn until<T>(&mut self, mut pick: impl FnMut(&Event) -> Option<T>) -> T {
        loop {
            let Ok(event) = self.incoming.recv_timeout(PATIENCE) else {
                panic!("the event never came; these did: {:#?}", self.events);
            };
            let picked = pick(&event);
            self.events.push(event);
            if let Some(picked) = picked {
                return picked;
            }
        }
    }

    /// The outcome of the last of the turns under way.
    #[track_caller]
    pub fn outcome(&mut self) -> Outcome {
        self.until(|event| match event {
            Event::TurnEnded { outcome, more: false } => Some(outcome.clone()),
            _ => None,
        })
    }

    #[track_caller]
    pub fn reply(&mut self) -> String {
        match self.outcome() {
            Outcome::Reply(text) => text,
            _ => panic!("no reply: {:#?}", self.events),
        }
    }

    #[track_caller]
    pub fn failure(&mut self) -> Failure {
        match self.outcome() {
            Outcome::Failed(failure) => failure,
            _ => panic!("no failure: {:#?}", self.events),
        }
    }

    #[track_caller]
    pub fn ask(&mut self, text: &str) -> String {
        self.send(text);
        self.reply()
    }

    #[track_caller]
    pub fn approval(&mut self) -> (u64, Value) {
        let wanted = self.until(|event| match event {
            Event::ApprovalWanted { id, input, .. } => Some(Some((*id, input.clone()))),
            Event::TurnEnded { .. } => Some(None),
            _ => None,
        });
        wanted.unwrap_or_else(|| panic!("nothing was asked: {:#?}", self.events))
    }

    /// The conversation's id, the confinement, and whether there is a history.
    #[track_caller]
    pub fn started(&self) -> (String, Confinement, bool) {
        let started = self.events.iter().find_map(|event| match event {
            Event::Started { conversation, confinement, has_history, .. } => {
                Some((conversation.clone(), *confinement, *has_history))
            }
            _ => None,
        });
        started.unwrap_or_else(|| panic!("not started: {:#?}", self.events))
    }

    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        for event in &self.events {
            if let Event::Usage(usage) = event {
                total += *usage;
            }
        }
        total
    }

    /// The output of every tool step so far.
    pub fn tool_output(&self) -> String {
        let outputs = self.events.iter().filter_map(|event| match event {
            Event::ToolEnded { output, .. } => Some(output.as_str()),
            _ => None,
        });
        outputs.collect::<Vec<_>>().join("\n")
    }

    /// Drops the handle, and waits until the run is gone.
    #[track_caller]
    pub fn finish(&mut self) -> Option<Failure> {
        self.handle = None;
        self.until(|event| match event {
            Event::Exited { failure } => Some(failure.clone()),
            _ => None,
        })
    }
}

impl Drop for Run {
    /// The sandbox can only be removed once nothing writes in it.
    fn drop(&mut self) {
        self.handle = None;
        while self.incoming.recv_timeout(PATIENCE).is_ok() {}
    }
}
