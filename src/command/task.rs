//! The `task` and `agent` commands.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use super::{Listing, Target};
use crate::protocol::run::Permission;
use crate::protocol::{Route, TaskId};

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum TaskCommand {
    /// Give a headless agent a task, wait, and print its reply
    Run(RunTask),
    /// Open the terminal's AI task, or close its view
    Open {
        /// Another conversation instead
        task: Option<TaskId>,
    },
    /// Begin a new conversation for the terminal
    New(Target),
    /// Choose from the session's tasks, past ones too
    Pick,
    /// List the tasks
    List(Listing),
    /// Add a message: a follow-up, or a requirement while it works
    Send {
        task: TaskId,
        /// `-` reads standard input
        text: String,
    },
    /// Stop a task, and keep what it has said
    Stop { task: TaskId },
    /// Answer the approval that a task waits for
    Answer {
        task: TaskId,
        #[arg(ignore_case = true)]
        verdict: Verdict,
        /// The one that was on screen, so that a later one is not answered unseen.
        #[arg(skip)]
        approval: Option<u64>,
    },
    /// Change a task's route, permission or directory
    Set {
        task: TaskId,
        /// AGENT or AGENT:MODEL; another agent begins a new conversation
        #[arg(long)]
        route: Option<Route>,
        #[arg(long, ignore_case = true)]
        permission: Option<Permission>,
        /// Another directory begins a new conversation
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
    },
    /// Copy a task's last reply
    Copy { task: TaskId },
    /// Put a command on a shell's prompt, without running it
    Suggest { pane: String, command: String },
}

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
pub struct RunTask {
    /// By default, that of the default route
    #[arg(long)]
    pub agent: Option<String>,
    #[arg(long)]
    pub model: Option<String>,
    #[arg(long, ignore_case = true, default_value = "workspace")]
    pub permission: Permission,
    /// Where it works; by default, the current directory
    #[arg(long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    pub cwd: PathBuf,
    /// `-` reads standard input
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Verdict {
    Allow,
    Deny,
}

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum AgentCommand {
    /// List the agents, with their versions and logins
    List(Listing),
    /// Open the agent library
    Library,
    /// Check the agents again
    Check,
    /// Give this project's agents a config and login of their own, or yours again
    Separate {
        #[arg(ignore_case = true)]
        switch: Switch,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Switch {
    On,
    Off,
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct Excerpt {
    /// Without one, choose from a list
    #[arg(ignore_case = true)]
    pub treatment: Option<Treatment>,
    /// The pane that it comes from; the current one if left out
    #[arg(long)]
    pub pane: Option<String>,
    /// The pane for `send`, or the group for `discuss`
    #[arg(long)]
    pub to: Option<String>,
    /// In place of the selection or the failed command
    #[arg(long)]
    pub text: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Treatment {
    /// Explain it
    Explain,
    /// Suggest a fix
    Fix,
    /// Handle it in the AI task
    Handle,
    /// Send it to an agent pane
    Send,
    /// Put it to a discussion group
    Discuss,
    /// Hand it off
    Handoff,
}
