//! The `handoff`, `worktree` and `review` commands.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::{Command, Listing};
use crate::protocol::handoff::HandoffId;
use crate::protocol::{Route, TaskId};

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum HandoffCommand {
    /// Hand a goal to an agent or race several, wait for the work and the check, and print the ids
    New(NewHandoff),
    /// Fill in a hand-off, and confirm it
    Form(Draft),
    /// Review a hand-off
    Open {
        /// Without one, choose from a list
        id: Option<HandoffId>,
    },
    /// List the hand-offs
    List(Listing),
    /// Print a hand-off's run, check, acceptance and report
    Show {
        id: HandoffId,
        #[command(flatten)]
        listing: Listing,
    },
    /// Print a hand-off's changes as a patch
    Diff {
        id: HandoffId,
        /// Only what has changed since you last sent notes, or marked it as seen
        #[arg(long)]
        since_look: bool,
    },
    /// Merge a hand-off's changes into your files
    Accept {
        id: HandoffId,
        /// The tree that was on screen, so that no other is accepted unseen.
        #[arg(skip)]
        reviewed: Option<String>,
    },
    /// Take an accept back, and keep what you have changed since
    Undo { id: HandoffId },
    /// Send notes to the executor or another, and wait for the new work
    Rework {
        id: HandoffId,
        /// `-` reads standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
        #[command(flatten)]
        executor: ExecutorChoice,
    },
    /// Run a hand-off's check again
    Check {
        id: HandoffId,
        /// Make this the check first, even while the executor is at work
        #[arg(long, value_name = "CMD")]
        command: Option<String>,
    },
    /// Stop a hand-off, and keep what it has done
    Stop {
        id: HandoffId,
        /// All of its race, and its reviewer
        #[arg(long)]
        race: bool,
    },
    /// Give up a hand-off, and remove its worktree
    Discard {
        id: HandoffId,
        /// Even if work exists only there
        #[arg(long)]
        force: bool,
    },
    /// Forget an accepted or discarded hand-off, with its conversations
    Delete {
        id: HandoffId,
        /// Do not ask (scripts are never asked)
        #[arg(long)]
        force: bool,
    },
    /// Go on with the executor's conversation in a pane, and print the pane's id
    Pane { id: HandoffId },
    /// Wait until none of these hand-offs is at work
    Wait {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<HandoffId>,
    },
    /// Put stopped or interrupted hand-offs back in the queue
    Resume {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<HandoffId>,
    },
    /// Compare the hand-offs of a race, best first
    Compare {
        /// Any of them
        id: HandoffId,
        #[command(flatten)]
        listing: Listing,
    },
    /// Have a reviewer or a group rank the work of a race that passed, without knowing the authors
    Rank(RankRace),
    /// Stop the rest of a race as soon as one has passed
    FirstPass {
        id: HandoffId,
        /// Let all of them finish after all
        #[arg(long)]
        off: bool,
    },
    /// Send one hand-off's diff to another of its race, and wait for the new work
    Share {
        from: HandoffId,
        to: HandoffId,
        /// What to do with it
        #[arg(allow_hyphen_values = true)]
        notes: Option<String>,
    },
    /// Stop and discard all other hand-offs of its race
    Keep {
        id: HandoffId,
        /// Do not ask (a script has to give this)
        #[arg(long)]
        force: bool,
    },
    /// List how often each route was tried, passed and was chosen
    Routes(Listing),
}

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
pub struct RankRace {
    /// Any hand-off of the race
    pub id: HandoffId,
    /// The reviewer, as AGENT or AGENT:MODEL; by default, the default route
    #[arg(long)]
    pub agent: Option<Route>,
    /// The members of this group instead
    #[arg(long, value_name = "NAME", conflicts_with = "agent")]
    pub group: Option<String>,
    #[command(flatten)]
    pub listing: Listing,
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct NewHandoff {
    /// What is to be done; `-` reads standard input
    #[arg(required_unless_present = "group")]
    pub goal: Option<String>,
    /// Take the goal and the criteria from this group's conclusion
    #[arg(long, value_name = "NAME")]
    pub group: Option<String>,
    /// What must hold for you to accept the work
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        required_unless_present = "group"
    )]
    pub criteria: Option<String>,
    /// A shell command that must pass; superterm runs it
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// The executor, as AGENT or AGENT:MODEL; give several for a race
    #[arg(long = "agent", value_name = "AGENT")]
    pub agents: Vec<Route>,
    /// The agent in this pane instead, which works in place
    #[arg(long, conflicts_with = "agents")]
    pub pane: Option<String>,
    /// Print the ids at once, and leave the work in the queue
    #[arg(long)]
    pub no_wait: bool,
    /// Stop the rest of the race as soon as one has passed
    #[arg(long, requires = "check")]
    pub first_pass: bool,
    /// Where to start from; by default, the current directory
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct ExecutorChoice {
    /// The executor, as AGENT or AGENT:MODEL
    #[arg(long)]
    pub agent: Option<String>,
    /// The agent in this pane instead, which works in place
    #[arg(long, conflicts_with = "agent")]
    pub pane: Option<String>,
}

/// What the form opens with.
#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct Draft {
    pub goal: Option<String>,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub criteria: Option<String>,
    /// The group whose conclusion this is
    #[arg(long, value_name = "NAME")]
    pub group: Option<String>,
    /// Tick every agent, for a race
    #[arg(long)]
    pub race: bool,
    /// By default, the current pane's directory
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum WorktreeCommand {
    /// Start an agent in a worktree of its own
    New,
    /// Review a worktree
    Open {
        /// Its name or path; without one, choose from a list
        worktree: Option<String>,
    },
    /// List the worktrees of all projects
    List(Listing),
    /// Merge a worktree's changes into the files that it was made from
    Accept {
        /// Its name or path
        worktree: String,
        /// The tree that was on screen, so that no other is accepted unseen.
        #[arg(skip)]
        reviewed: Option<String>,
    },
    /// Take a worktree's last accept back, and keep what you have changed since
    Undo {
        /// Its name or path
        worktree: String,
    },
    /// Close a worktree's panes and remove it; its branch stays if it holds work
    Remove {
        /// Its name or path; without one, choose from a list
        worktree: Option<String>,
        /// Even if it has panes, or work exists only there
        #[arg(long)]
        force: bool,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct ReviewTarget {
    /// An id or a name; the current pane if left out
    pub pane: Option<String>,
    /// An AI task instead
    #[arg(long, conflicts_with = "pane")]
    pub task: Option<TaskId>,
    /// Send these notes to its agent, and open nothing
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub notes: Option<String>,
    /// Mark what a review's view shows as seen, so that it can show only later changes
    #[arg(long, conflicts_with_all = ["task", "notes"])]
    pub seen: bool,
}

impl From<HandoffCommand> for Command {
    fn from(command: HandoffCommand) -> Self {
        Self::Handoff(command)
    }
}

impl From<WorktreeCommand> for Command {
    fn from(command: WorktreeCommand) -> Self {
        Self::Worktree(command)
    }
}
