//! The logs that the CLIs keep of their conversations: what an adapter tells of them, and how they
//! are read. Everything here blocks.

mod lines;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use lines::{Part, entries};
pub(super) use lines::{first_entries, head, last_entries};

use super::headless::{Env, files};

/// The CLIs cut a long folder name, so no more of one is compared.
const COMPARED_LETTERS: usize = 80;

/// The part of an [`Adapter`](crate::agent::cli::Adapter) for past conversations.
pub trait LogAdapter {
    /// The logs that the CLI would find under `env`. Those that were surely begun outside all of
    /// `roots` may be left out, unless there is no root.
    fn logs(&self, env: &Env, roots: &[PathBuf]) -> Vec<PathBuf>;

    /// The logs that a run has in its own `state` directory.
    fn run_logs(&self, state: &Path) -> Vec<PathBuf>;

    /// The logs of a conversation's sub-agents, where [`Self::logs`] does not give them.
    fn subagent_logs(&self, _log: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Reads only the two ends of a log. None if it holds no conversation.
    fn header(&self, log: &Path) -> Option<Header>;

    /// The titles that it keeps apart from its logs, after the conversations' ids and oldest first.
    fn titles(&self, _env: &Env) -> Vec<(String, String)> {
        Vec::new()
    }

    /// What holds the conversation, oldest first.
    fn parts(&self, log: &Path) -> Vec<Part> {
        vec![Part::whole(log)]
    }

    /// What one entry of a log adds to the conversation.
    fn messages(&self, entry: &Value) -> Vec<Message>;

    /// Where one entry stands among the others.
    fn link(&self, _entry: &Value) -> Link {
        Link::Next
    }

    /// Each answer of a model in a log and in those of its sub-agents.
    fn charges(&self, log: &Path) -> Vec<Charge>;

    /// The options that start it in a pane on `model`, able to read `transcript` unasked.
    fn options_to_continue(&self, model: Option<&str>, _transcript: &Path) -> Vec<String> {
        model_option(model)
    }
}

#[derive(Debug, PartialEq)]
pub struct Header {
    pub id: String,
    /// Where the conversation was begun.
    pub directory: PathBuf,
    /// The one that the user or the CLI has given it.
    pub title: Option<String>,
    /// False for one that a program held, such as a sub-agent's or a run's, or that is archived.
    pub is_listed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub speaker: Speaker,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Speaker {
    User,
    Agent,
    /// The agent, to a tool.
    Call,
    /// A tool, to the agent.
    Result,
}

/// A log keeps the turns that the user took back, and so is a tree.
#[derive(Debug, PartialEq)]
pub enum Link {
    /// It follows the entry before it.
    Next,
    /// It has an id, and follows the entry before it.
    Named(String),
    /// It has an id, and follows the entry that it names.
    Child { id: String, parent: Option<String> },
    /// It takes back this many of the user's messages, and all that followed them.
    Undo(u64),
}

/// What one answer of a model took.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// The same in every copy of the answer, such as a fork has.
    pub id: String,
    pub at: SystemTime,
    pub model: String,
    pub tokens: Tokens,
    /// In US dollars, where the CLI reports it.
    pub cost: Option<f64>,
}

/// No token is in two of these.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub fresh_input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Tokens {
    /// From the fields of `usage` that have these names, in the order of ours.
    pub(super) fn read(usage: &Value, names: [&str; 4]) -> Self {
        let [fresh_input, cache_read, cache_write, output] =
            names.map(|name| usage[name].as_u64().unwrap_or_default());
        Self { fresh_input, cache_read, cache_write, output }
    }

    pub fn input(self) -> u64 {
        self.fresh_input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    pub fn total(self) -> u64 {
        self.input().saturating_add(self.output)
    }
}

impl Message {
    /// None if there is no text.
    pub(super) fn new(speaker: Speaker, text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty()).then(|| Self { speaker, text: text.into() })
    }

    pub(super) fn call(tool: &Value, arguments: &Value) -> Option<Self> {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
        Self::new(Speaker::Call, &format!("{} {arguments}", tool.as_str()?))
    }
}

pub(super) fn model_option(model: Option<&str>) -> Vec<String> {
    model.into_iter().flat_map(|model| ["--model".into(), model.into()]).collect()
}

/// The logs that lie directly in `folder`.
pub(super) fn logs_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::entries(folder).filter(|path| files::name(path).ends_with(".jsonl"))
}

/// The logs in those folders of `parent` that may be named after a directory in one of `roots`.
pub(super) fn logs_filed_under(parent: &Path, roots: &[PathBuf]) -> Vec<PathBuf> {
    let letters = |name: &str| -> String {
        name.chars().filter(char::is_ascii_alphanumeric).take(COMPARED_LETTERS).collect()
    };
    let starts: Vec<_> = roots.iter().map(|root| letters(&root.to_string_lossy())).collect();
    let may_be_inside = |folder: &PathBuf| {
        let name = letters(files::name(folder));
        starts.is_empty() || starts.iter().any(|start| name.starts_with(start))
    };
    files::entries(parent).filter(may_be_inside).flat_map(|folder| logs_in(&folder)).collect()
}

/// Writes a log, with its folders.
#[cfg(test)]
pub fn write_log(path: &Path, entries: &[Value]) -> PathBuf {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let lines: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
    std::fs::write(path, lines).unwrap();
    path.into()
}

/// What `entries` add to a conversation, each as its speaker and its text.
#[cfg(test)]
pub fn said(cli: &dyn LogAdapter, entries: &[Value]) -> Vec<String> {
    let messages = entries.iter().flat_map(|entry| cli.messages(entry));
    messages.map(|Message { speaker, text }| format!("{speaker:?}: {text}")).collect()
}
