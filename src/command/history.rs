//! The commands about past conversations and what they used.

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::Listing;

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum ConversationCommand {
    /// List the project's past conversations, newest first
    List {
        /// Only those in which all of these words were said
        text: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Choose from the history of the project's conversations, and resume one
    Pick {
        /// Only those in which all of these words were said
        text: Option<String>,
    },
    /// Resume a conversation in a pane, and print the pane's id
    Resume {
        /// As `conversation list` shows it
        id: String,
    },
}

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
pub struct ShowUsage {
    /// Only this many days, today included; by default all, and 30 by keys
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    pub days: Option<u32>,
    #[command(flatten)]
    pub listing: Listing,
}
