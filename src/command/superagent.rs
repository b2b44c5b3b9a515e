//! The `super` commands.

use std::fmt;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use super::Listing;

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum SuperCommand {
    /// Open the Super-agent's panel
    Open,
    /// Turn the Super-agent on, for every session
    On {
        /// Refuse unless this, from `super status`, is still its revision
        #[arg(long)]
        revision: Option<String>,
    },
    /// Turn the Super-agent off, and wait until its process is gone
    Off {
        /// Interrupt active Tickets, which carry on at the next start
        #[arg(long)]
        interrupt: bool,
        /// Refuse unless this, from `super status`, is still its revision
        #[arg(long)]
        revision: Option<String>,
    },
    /// Print the state of the Super-agent's switch
    Status(Listing),
    /// Give the Super-agent a message, and print its id
    Send(SendMessage),
    /// List the Super-agent's Tickets
    Tickets(Listing),
    /// List the Super-agent's messages, with what was decided and why
    Messages(Listing),
    /// Find the Super-agent's Tickets and messages that have all of these words
    Search {
        text: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Stop a Ticket
    Stop { ticket: u64 },
    /// Make a Ticket work again that is stuck, stopped, taken over or waiting for a plan
    Retry { ticket: u64 },
    /// End a Ticket and free its worktree; what was not accepted stays on its branch
    Close { ticket: u64 },
    /// Review the changes of a Ticket
    Review { ticket: u64 },
    /// Stop a Ticket's Worker and go on with its conversation in a pane
    TakeOver { ticket: u64 },
    /// Make a Ticket stop following a Thread
    Unsubscribe { ticket: u64, thread: String },
    /// Take a held, ignored or "would accept" message as a request
    Start { message: u64 },
    /// Drop a message that waits
    Dismiss { message: u64 },
    /// Try again to deliver a reply that was given up
    Resend { reply: u64 },
    /// Discard a reply that was given up
    Discard { reply: u64 },
    /// Hold back the Router, new Workers and replies; messages are still recorded
    Pause,
    /// End the Super-agent's pause
    Resume,
    /// Change one of the Super-agent's settings in config.toml
    Set {
        key: String,
        /// A list has commas between its items
        value: String,
    },
    /// Add an item to one of the Super-agent's list settings
    Add { key: String, item: String },
    /// Take an item out of one of the Super-agent's list settings
    Remove { key: String, item: String },
    /// Store GitHub's token or Lark's app secret, read from standard input; an empty one removes it
    Secret {
        source: SourceKind,
        #[arg(skip)]
        value: Option<SecretText>,
    },
    /// Test the connection to GitHub or Lark, and say what is wrong
    Test {
        source: SourceKind,
        #[command(flatten)]
        listing: Listing,
    },
    /// List the repositories, groups or people that the sources offer
    List {
        list: List,
        #[command(flatten)]
        listing: Listing,
    },
    /// Choose among the repositories, groups or people that the sources offer
    Pick { list: List },
    /// Edit the team's instructions, its rules, or a scenario skill
    Edit {
        /// `instructions`, `rules`, or a skill's name, which may be new
        name: String,
    },
    /// Show the Super-agent's log in a pane
    Log,
}

impl SuperCommand {
    /// Whether it opens a pane. The others need no session.
    pub fn needs_session(&self) -> bool {
        matches!(
            self,
            Self::Open
                | Self::Review { .. }
                | Self::TakeOver { .. }
                | Self::Pick { .. }
                | Self::Edit { .. }
                | Self::Log
        )
    }
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct SendMessage {
    /// The conversation that it belongs to; by default a new one
    #[arg(long, value_name = "NAME")]
    pub thread: Option<String>,
    /// A follow-up to this Ticket, or the answer to its question
    #[arg(long, conflicts_with = "thread")]
    pub ticket: Option<u64>,
    /// The directory that it is about; by default, the current one
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// A message whose key has been sent before is dropped
    #[arg(long, value_name = "KEY")]
    pub id: Option<String>,
    /// Pass on somebody else's words; they count only if `local:NAME` is on the allow list
    #[arg(long, value_name = "NAME")]
    pub from: Option<String>,
    /// It asks for nothing, so only a rule can make work of it
    #[arg(long)]
    pub unaddressed: bool,
    /// Wait, and print the reply in place of the id
    #[arg(long)]
    pub wait: bool,
    /// `-` reads standard input
    pub text: String,
}

/// A source other than the local one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum SourceKind {
    Github,
    #[value(alias = "feishu")]
    Lark,
}

impl SourceKind {
    /// Of its settings' table, its Threads and its people.
    pub fn name(self) -> &'static str {
        match self {
            Self::Github => "github",
            Self::Lark => "lark",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Github => "GitHub",
            Self::Lark => "Feishu/Lark",
        }
    }

    /// What its secret is called.
    pub fn secret(self) -> &'static str {
        match self {
            Self::Github => "token",
            Self::Lark => "app secret",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum List {
    Repositories,
    Groups,
    People,
}

impl List {
    /// The setting that holds those chosen.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Repositories => "github.repositories",
            Self::Groups => "lark.groups",
            Self::People => "allow",
        }
    }
}

/// Text that must not reach a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SecretText(pub String);

impl fmt::Debug for SecretText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Unshown")
    }
}
