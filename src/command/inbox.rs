//! The `inbox` commands.

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::{Command, Listing, Verdict};
use crate::protocol::inbox::{About, Typed};

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[command(args_conflicts_with_subcommands = true)]
pub struct InboxArguments {
    #[command(flatten)]
    pub listing: Listing,
    #[command(subcommand)]
    pub command: Option<InboxCommand>,
}

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum InboxCommand {
    /// Open the inbox: all that needs you, in every session
    Open,
    /// Allow or deny a request, if that very one is still open
    Answer {
        /// As `inbox` lists it
        id: String,
        #[arg(ignore_case = true)]
        verdict: Verdict,
    },
    /// Send a message to the agent of an item in the inbox
    Reply {
        /// As `inbox` lists it
        id: String,
        /// `-` reads standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Mark an item in the inbox as read
    Read {
        /// As `inbox` lists it
        id: String,
    },
    #[command(hide = true)]
    Go {
        about: About,
        session: Option<String>,
        /// Then offer the agents that could continue its conversation
        #[arg(long)]
        to_continue: bool,
    },
    /// `pane resume-at-reset`, for an item's pane.
    #[command(skip)]
    AwaitReset { id: String },
    #[command(skip)]
    Type { id: String, typed: Typed },
}

impl InboxCommand {
    /// The id of the item that it changes.
    pub fn item(&self) -> Option<&str> {
        match self {
            Self::Answer { id, .. }
            | Self::Reply { id, .. }
            | Self::Read { id }
            | Self::AwaitReset { id } => Some(id),
            Self::Open | Self::Go { .. } | Self::Type { .. } => None,
        }
    }
}

impl From<InboxCommand> for Command {
    fn from(command: InboxCommand) -> Self {
        Self::Inbox(InboxArguments { listing: Listing::default(), command: Some(command) })
    }
}
