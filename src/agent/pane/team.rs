//! Teammates: the agents that an agent opens beside itself, by tmux's commands.

use std::path::PathBuf;

use super::Env;

/// From the server to the wrapper: more arguments, quoted as for a shell, which nobody may keep.
pub const PRIVATE_ARGUMENTS_VARIABLE: &str = "SUPERTERM_PRIVATE_ARGUMENTS";

/// How a teammate is started, as an adapter reads it from its CLI's shell command.
pub struct Teammate {
    pub name: String,
    pub directory: PathBuf,
    /// Those that can be saved and shown.
    pub args: Vec<String>,
    /// Those that make it a member of its team. One is a key.
    pub private_args: Vec<String>,
    pub variables: Vec<(String, String)>,
}

/// The agent that asks for a teammate.
pub struct Lead<'a> {
    pub args: &'a [String],
    pub env: &'a Env,
    pub directory: &'a std::path::Path,
}
