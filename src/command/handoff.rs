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
    /// Check hand-offs as they would land, and merge them into your files or commit them
    Accept {
        /// Each is checked on top of those before
        #[arg(value_name = "ID")]
        ids: Vec<HandoffId>,
        #[command(flatten)]
        options: AcceptOptions,
    },
    /// Bring a hand-off up to your present files, and wait for its executor and its check
    Update { id: HandoffId },
    /// Push a hand-off as a branch, and open its pull request
    Publish {
        id: HandoffId,
        #[command(flatten)]
        options: PublishOptions,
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

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct AcceptOptions {
    /// Also make one commit of each on the current branch
    #[arg(long)]
    pub commit: bool,
    /// Commit to this new branch instead, and leave your files as they are
    #[arg(long, value_name = "NAME", conflicts_with = "commit")]
    pub branch: Option<String>,
    /// The commit's message; by default, the goal and the report
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Do not check the result first
    #[arg(long)]
    pub force: bool,
    /// Choose all this in a form, as the keys do when nothing is named
    #[arg(long)]
    pub edit: bool,
    /// The tree that was on screen, so that no other is accepted unseen.
    #[arg(skip)]
    pub reviewed: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct PublishOptions {
    /// By default, a name made from the goal
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// By default, where `git push` would go
    #[arg(long, value_name = "NAME")]
    pub remote: Option<String>,
    /// The commit's message; by default, the goal and the report
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Do not check the commit first. Nothing is ever pushed by force
    #[arg(long)]
    pub no_check: bool,
    /// Only print what would leave this machine
    #[arg(long)]
    pub dry_run: bool,
    /// What the form has shown, so that nothing else is sent.
    #[arg(skip)]
    pub shown: Option<String>,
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
    /// Merge worktrees' changes into the files that they were made from, or commit them
    Accept {
        /// Names or paths; each is checked on top of those before
        #[arg(value_name = "WORKTREE")]
        worktrees: Vec<String>,
        #[command(flatten)]
        options: AcceptOptions,
    },
    /// Run a check in a worktree, and fail unless it passes
    Check {
        /// Its name or path
        worktree: String,
        /// By default its last check, or else the project's
        #[arg(long, value_name = "CMD")]
        command: Option<String>,
    },
    /// Bring a worktree up to your present files, and have its agent resolve the conflicts
    Update {
        /// Its name or path
        worktree: String,
    },
    /// Push a worktree's changes as a branch, and open its pull request
    Publish {
        /// Its name or path
        worktree: String,
        #[command(flatten)]
        options: PublishOptions,
    },
    /// Stop the accept, check, update or push of a worktree
    Stop {
        /// Its name or path
        worktree: String,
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
