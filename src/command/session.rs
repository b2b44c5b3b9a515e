//! The commands for sessions.

use clap::Subcommand;
use serde::{Deserialize, Serialize};

use super::Listing;

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum SessionCommand {
    /// Start the session without attaching, and print its name
    Start,
    /// Attach, as `superterm` alone does
    Attach {
        /// Another session than the current one; started if need be
        name: Option<String>,
        /// Detach every other terminal from it first
        #[arg(long, short = 'd')]
        detach_others: bool,
    },
    /// List the sessions, running and stopped
    List {
        #[command(flatten)]
        listing: Listing,
        /// Put the stopped ones in the JSON too
        #[arg(long)]
        all: bool,
    },
    /// End the session and everything in it
    Kill {
        /// Another session than the current one; a stopped one is dropped
        name: Option<String>,
        /// Do not ask (scripts are never asked)
        #[arg(long)]
        force: bool,
    },
    /// End every running session
    KillAll {
        /// Do not ask (scripts are never asked)
        #[arg(long)]
        force: bool,
    },
    /// Give the session another name
    Rename {
        /// Asked for if left out
        name: Option<String>,
    },
    /// Move the session to a new superterm binary, with its programs still running
    Upgrade {
        /// Stop tasks, discussions and hand-offs in place of waiting for them
        #[arg(long)]
        interrupt: bool,
        /// Do not ask whether to wait (scripts are never asked)
        #[arg(long, conflicts_with = "interrupt")]
        wait: bool,
        /// Withdraw an upgrade that is waiting
        #[arg(long, conflicts_with_all = ["interrupt", "wait"])]
        cancel: bool,
    },
    /// Show another session or project in this terminal
    Switch {
        /// A session's name or a project's path, started if need be; without one, choose from a list
        name: Option<String>,
    },
    /// Switch to the next session
    Next,
    /// Switch to the previous session
    Previous,
    /// Switch to the session shown before this one
    Last,
    /// Leave the session running and return to the shell
    Detach {
        /// Detach every other terminal instead
        #[arg(long)]
        others: bool,
        /// Detach every terminal
        #[arg(long, conflicts_with = "others")]
        all: bool,
    },
    /// Return to the shell until `fg`
    Suspend,
    /// Draw the whole screen again
    Redraw,
}
