//! The hidden commands.

use std::ffi::OsString;

use clap::Subcommand;
use serde::{Deserialize, Serialize};

/// What superterm's own processes call each other with.
#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum Internal {
    Server {
        name: String,
        /// Columns and rows of the terminal that is about to attach.
        size: Vec<u16>,
    },
    TryHandover,
    /// Prints what another machine's superterm needs this one to be.
    Version,
    /// Prints the licences of the grammars that are built in, for a release's files.
    GrammarLicences,
    /// Passes another machine's commands to this session.
    Hosted {
        session: String,
    },
    /// One of those commands, for the twin of a hand-off.
    Twin {
        call: String,
    },
    Resume {
        /// The descriptor of what was handed over.
        state: i32,
        /// The old binary, in case this one fails.
        #[arg(long)]
        way_back: Option<std::path::PathBuf>,
        /// Why the new binary has given the session back.
        #[arg(long)]
        failure: Option<String>,
    },
    Exec {
        agent: String,
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    Hook {
        agent: String,
    },
    Approve {
        agent: String,
    },
    Prepare {
        worktree: std::path::PathBuf,
    },
    Super {
        /// No session started it, so it does not end with the last one.
        #[arg(long)]
        alone: bool,
    },
    Tools {
        toolbox: std::path::PathBuf,
        /// Calls this tool once, in the place of serving all.
        tool: Option<String>,
    },
    SuperTools {
        role: String,
        channel: std::path::PathBuf,
    },
    #[command(subcommand)]
    Demo(DemoPart),
}

/// The processes of `superterm demo`.
#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum DemoPart {
    Guide,
    /// Prints the next step, for the status bar.
    Hint,
    /// A stand-in in a pane.
    #[command(version)]
    Pane {
        /// Take the first turn without a prompt.
        #[arg(long)]
        begin: bool,
    },
    /// A stand-in as a run.
    Acp {
        name: String,
    },
    /// Removes the demo when standard input ends.
    Sweep,
}
