//! The `group` commands.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::{Listing, Target};

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum GroupCommand {
    /// Open a discussion group, or make one
    Open {
        /// Without one, choose from a list
        name: Option<String>,
    },
    /// Make a group of one to six panes
    New {
        /// Without one, tick the panes in a form
        name: Option<String>,
        panes: Vec<String>,
    },
    /// List the groups
    List(Listing),
    /// Put a question to a group, wait, and print the answers
    Ask(AskGroup),
    /// Have a member write the conclusion, wait, and print it
    Conclude {
        name: String,
        /// The member that chairs
        #[arg(long, value_name = "PANE")]
        by: String,
    },
    /// Print a discussion as Markdown
    Show {
        name: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Stop a discussion, and keep what has arrived
    Stop { name: String },
    /// Ask again a member that gave no answer
    Retry {
        name: String,
        /// All such members if left out
        pane: Option<String>,
    },
    /// Add a pane to a group
    Join {
        name: String,
        #[command(flatten)]
        target: Target,
    },
    /// Take a pane out of a group
    Leave {
        name: String,
        #[command(flatten)]
        target: Target,
    },
    /// Rename a group
    Rename {
        name: String,
        /// Asked for if left out
        to: Option<String>,
    },
    /// Put a group away, with all that it said
    Archive {
        name: String,
        /// Bring it back instead
        #[arg(long)]
        undo: bool,
    },
    /// Change the conclusion
    Edit {
        name: String,
        /// As Markdown; `-` reads standard input; without it, edit in a form
        text: Option<String>,
    },
    /// Send the conclusion to a member's live pane
    Send { name: String, pane: String },
    /// Write a discussion to a new Markdown file
    Export {
        name: String,
        /// Asked for if left out
        file: Option<PathBuf>,
    },
}

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
pub struct AskGroup {
    pub name: String,
    /// With 2, each member then critiques the others' answers
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=2))]
    pub rounds: u8,
    /// Panes, with commas between; all members if left out
    #[arg(long, value_name = "PANES", value_delimiter = ',')]
    pub speakers: Vec<String>,
    /// `-` reads standard input
    pub text: String,
}
