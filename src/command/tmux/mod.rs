//! tmux's language: its syntax, its commands with their flags, and its formats.

pub mod format;
pub mod script;
pub mod support;
pub mod syntax;
pub mod table;
pub mod target;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use table::Invocation;

use super::Command;
use crate::protocol::PaneId;

/// The tmux that the stand-in answers as.
pub const VERSION: &str = "3.6a";

#[derive(Debug, Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[command(disable_help_flag = true)]
pub struct Tmux {
    /// tmux's options and commands, with `;` between the commands
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
    /// It came without the word `tmux`, so a bare number names a pane by its id, as it does in our
    /// own commands, and not by its index.
    #[arg(skip)]
    pub is_bare: bool,
    #[arg(skip)]
    pub origin: Origin,
}

/// What the command line tells a session of a call that it passes on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The caller is not at home in the session, so it needs ids that name the session too.
    pub is_outside: bool,
    /// The pane of another session whose agent the caller belongs to.
    pub agent_elsewhere: Option<PaneId>,
    /// The pane that an earlier command of the line has made the current one.
    pub current: Option<PaneId>,
    /// The session has just been started for this `new-session`.
    pub has_started: bool,
    /// Its `-t` is a lone word, and a running session has that name.
    pub names_session: bool,
}

/// Whether the word begins one of tmux's commands, and none of ours.
pub fn is_command(word: &str) -> bool {
    (table::named(word).is_some() || matches!(word, "a" | "at")) && !super::line::is_own(word)
}

/// One of the commands on a line.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Tmux(Invocation),
    Own(Command),
}

impl Step {
    /// Our own commands go first, so that `sh` and `search` are not taken for tmux's cut short.
    pub fn read(words: &[String]) -> Result<Self> {
        let name = words.first().context("the command is empty")?;
        if super::line::is_own(name) {
            let own = super::line::read_words(words.to_vec());
            // `popup` is a name of both.
            if own.is_ok() || table::named(name).is_none() {
                return own.map(Self::Own);
            }
        }
        Invocation::read(words).map(Self::Tmux)
    }
}

impl Tmux {
    /// The commands of a line in tmux's syntax, for a key or the palette. As in a tmux binding, both
    /// `;` and `\;` part them.
    pub fn of_line(line: &str) -> Result<Self> {
        let statements = syntax::split(line)?.into_iter();
        let commands: Vec<_> =
            statements.flat_map(|it| syntax::split_arguments(&it.words)).collect();
        Ok(Self { arguments: syntax::join_arguments(&commands), is_bare: true, ..Self::default() })
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        syntax::split_arguments(&self.arguments).iter().map(|words| Step::read(words)).collect()
    }
}
