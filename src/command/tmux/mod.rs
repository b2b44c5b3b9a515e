//! tmux's language: its syntax, its commands with their flags, and its formats.

pub mod format;
mod old;
#[allow(dead_code)]
pub mod syntax;
pub mod table;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use old::translate;
pub use table::Invocation;

use super::Command;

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
            return super::line::read_words(words.to_vec()).map(Self::Own);
        }
        Invocation::read(words).map(Self::Tmux)
    }
}

/// Fails, with the reason, for a command or a flag that superterm does not carry out.
pub fn check(invocation: &Invocation) -> Result<()> {
    if invocation.name == "if-shell" && invocation.has('F') {
        return Ok(());
    }
    let ours = translate(&invocation.to_words());
    ours.with_context(|| format!("{} is not supported", invocation.name))?.map(drop)
}

impl Tmux {
    /// The commands of a line in tmux's syntax, for a key or the palette. As in a tmux binding, both
    /// `;` and `\;` part them.
    pub fn of_line(line: &str) -> Result<Self> {
        let statements = syntax::split(line)?.into_iter();
        let commands: Vec<_> =
            statements.flat_map(|it| syntax::split_arguments(&it.words)).collect();
        Ok(Self { arguments: syntax::join_arguments(&commands), is_bare: true })
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        syntax::split_arguments(&self.arguments).iter().map(|words| Step::read(words)).collect()
    }
}
