//! The command table. Keys, the palette, help, the command line and the reference page all come
//! from these declarations; each doc comment is the command's help line.

mod access;
mod copy;
mod group;
mod handoff;
mod history;
mod inbox;
mod internal;
mod layout;
mod line;
mod pane;
mod popup;
mod search;
mod session;
mod skill;
mod ssh;
mod superagent;
mod tab;
mod task;
pub mod tmux;
mod values;

use clap::Subcommand;
use serde::{Deserialize, Serialize};

pub use access::Access;
pub use copy::CopyAction;
pub use group::{AskGroup, GroupCommand};
pub use handoff::{
    AcceptOptions, Draft, ExecutorChoice, HandoffCommand, NewHandoff, PublishOptions, RankRace,
    ReviewTarget, WorktreeCommand,
};
pub use history::{ConversationCommand, ShowUsage};
pub use inbox::{InboxArguments, InboxCommand};
pub use internal::{DemoPart, Internal};
pub use layout::LayoutCommand;
pub use line::{Entry, entries, parse, summary};
pub use pane::{ForkPane, MigratePane, NewPane, PaneCommand, RecordPart, ReplaceProgram, Target};
pub use popup::{Closes, OpenPopup};
pub use search::{Search, Spot};
pub use session::SessionCommand;
pub use skill::{RunSkill, SkillCommand};
pub use ssh::{ForwardPort, SshCommand};
pub use superagent::{List, SecretText, SendMessage, SourceKind, SuperCommand};
pub use tab::TabCommand;
pub use task::{AgentCommand, Excerpt, RunTask, Switch, TaskCommand, Treatment, Verdict};
pub use values::{Direction, Length, Mode, Preset, Split, assignment, is_path};

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum Command {
    /// Start, list, switch and end sessions
    #[command(subcommand)]
    Session(SessionCommand),
    /// Open, arrange, read and type into panes
    #[command(subcommand)]
    Pane(PaneCommand),
    /// Open, select and arrange tabs
    #[command(subcommand)]
    Tab(TabCommand),
    /// List all that needs you, in every session, the most urgent first
    Inbox(InboxArguments),
    /// Print a line of JSON for each change of an agent's state or of the inbox, until interrupted
    Events,
    /// Show or hide the sidebar with every session and agent
    Sidebar {
        /// Without it, the other of the two
        #[arg(ignore_case = true)]
        switch: Option<Switch>,
    },
    /// Paste, add to and forget what has been copied
    #[command(subcommand)]
    Buffer(BufferCommand),
    /// Give work to headless agents
    #[command(subcommand)]
    Task(TaskCommand),
    /// Have up to six panes discuss a question
    #[command(subcommand)]
    Group(GroupCommand),
    /// Turn the Super-agent on and off, and give it work
    #[command(subcommand)]
    Super(SuperCommand),
    /// See which agents are installed and logged in
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Choose which agent and model each skill runs on
    #[command(subcommand)]
    Skill(SkillCommand),
    /// Find and resume the agents' past conversations
    #[command(subcommand)]
    Conversation(ConversationCommand),
    /// Show the usage of tokens and its cost, by day, project, agent and model
    Usage(ShowUsage),
    /// Explain, fix or hand over the selection, or else the last command
    Excerpt(Excerpt),
    /// Hand a goal to an agent, then check, review and accept its work
    #[command(subcommand)]
    Handoff(HandoffCommand),
    /// List, review and remove worktrees
    #[command(subcommand)]
    Worktree(WorktreeCommand),
    /// Review the changes in a pane's directory
    Review(ReviewTarget),
    /// Work on other machines
    #[command(subcommand)]
    Ssh(SshCommand),
    /// Find text in the screens and histories of all sessions
    Search(Search),
    /// Arrange the tab's panes
    #[command(args_conflicts_with_subcommands = true)]
    Layout {
        /// Without one, choose from a list
        #[arg(ignore_case = true)]
        preset: Option<Preset>,
        #[command(subcommand)]
        command: Option<LayoutCommand>,
    },
    /// Choose the accent, and light or dark
    Theme {
        /// Without a name or a mode, choose from a list with a preview
        name: Option<String>,
        /// `auto` follows the terminal
        #[arg(long, ignore_case = true)]
        mode: Option<Mode>,
    },
    /// Choose an agent or a command for a new pane
    Launcher,
    /// Open the status pane: self-check, runs and the skill model table
    Status {
        /// Only run its self-check again
        #[arg(long)]
        check: bool,
    },
    /// Find a command, or type one
    Palette,
    /// Show the keys
    Keys,
    /// Show the status bar's last messages in full
    Messages,
    /// Run a shell command in the background, in the focused pane's directory
    Sh {
        /// Given to `sh -c`
        script: String,
    },
    /// Open a terminal that floats over the tab, and wait until its program ends
    Popup(OpenPopup),
    /// Take tmux's command line, and answer as tmux does
    Tmux(tmux::Tmux),
    /// Print the path of config.toml, and check the file
    #[command(args_conflicts_with_subcommands = true)]
    Config {
        /// Print the default settings and keys instead, with their meanings
        #[arg(long)]
        defaults: bool,
        #[command(subcommand)]
        command: Option<ConfigCommand>,
    },
    /// Try the inbox, a group and a race with scripted stand-ins, in a session that leaves nothing behind
    Demo,
    /// Check the settings, the store, the agents, the routes and the terminal
    Doctor(Listing),
    /// Serve `delegate_skill` and the other tools over MCP, on standard input and output
    Mcp {
        /// A run's own way to its session
        #[arg(long, hide = true)]
        channel: Option<std::path::PathBuf>,
    },
    /// Print the man page, for `man -l -` or a `man1` directory
    Manual,
    /// Print a completion script
    Completions {
        #[serde(skip, default = "any_shell")]
        shell: clap_complete::Shell,
    },
    #[command(subcommand, hide = true)]
    Internal(Internal),
}

/// `completions` never crosses the socket, so its shell needs no wire form.
fn any_shell() -> clap_complete::Shell {
    clap_complete::Shell::Bash
}

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum BufferCommand {
    /// Choose an earlier copy, and paste it
    Pick,
    /// Paste an earlier copy
    Paste {
        /// As `buffer pick` lists it
        number: u64,
    },
    /// Copy a text, to the clipboard too
    Set {
        /// `-` reads standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Forget all that has been copied; the clipboard keeps the last
    Clear,
}

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum ConfigCommand {
    /// Add the settings and keys of a tmux.conf to config.toml, and list the lines left out
    ImportTmux {
        /// By default, ~/.tmux.conf and ~/.config/tmux/tmux.conf
        file: Option<std::path::PathBuf>,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::Args, Serialize, Deserialize)]
pub struct Listing {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Command {
    /// Whether its result is printed, so that it has no use as a key or in the palette.
    pub fn prints_result(&self) -> bool {
        matches!(
            self,
            Self::Config { .. }
                | Self::Inbox(InboxArguments { command: None, .. })
                | Self::Events
                | Self::Manual
                | Self::Demo
                | Self::Doctor(_)
                | Self::Mcp { .. }
                | Self::Skill(SkillCommand::List(_) | SkillCommand::Run(_))
                | Self::Completions { .. }
                | Self::Internal(_)
                | Self::Super(
                    SuperCommand::Status(_)
                        | SuperCommand::Tickets(_)
                        | SuperCommand::Messages(_)
                        | SuperCommand::List { .. },
                )
                | Self::Session(SessionCommand::Start | SessionCommand::List { .. })
                | Self::Tab(TabCommand::List(_))
                | Self::Handoff(
                    HandoffCommand::List(_)
                        | HandoffCommand::Show { .. }
                        | HandoffCommand::Diff { .. },
                )
                | Self::Worktree(WorktreeCommand::List { .. })
                | Self::Task(TaskCommand::Run(_) | TaskCommand::List(_))
                | Self::Conversation(ConversationCommand::List { .. })
                | Self::Agent(AgentCommand::List(_))
                | Self::Group(GroupCommand::List(_) | GroupCommand::Show { .. })
                | Self::Ssh(SshCommand::Check { .. } | SshCommand::List { .. })
                | Self::Pane(
                    PaneCommand::List(_)
                        | PaneCommand::Read { .. }
                        | PaneCommand::Records { .. }
                        | PaneCommand::Wait { .. }
                        | PaneCommand::Ask { .. },
                )
        )
    }

    pub fn listing(&self) -> Listing {
        match self {
            Self::Pane(PaneCommand::List(listing) | PaneCommand::Records { listing, .. })
            | Self::Tab(TabCommand::List(listing))
            | Self::Ssh(SshCommand::Ports(listing))
            | Self::Group(GroupCommand::List(listing) | GroupCommand::Show { listing, .. })
            | Self::Handoff(HandoffCommand::List(listing) | HandoffCommand::Show { listing, .. })
            | Self::Handoff(
                HandoffCommand::Compare { listing, .. }
                | HandoffCommand::Rank(RankRace { listing, .. })
                | HandoffCommand::Routes(listing),
            )
            | Self::Worktree(WorktreeCommand::List { listing, .. })
            | Self::Task(TaskCommand::List(listing)) => *listing,
            _ => Listing::default(),
        }
    }

    /// Whether the command line sends its environment along, for what the command starts.
    pub fn takes_environment(&self) -> bool {
        matches!(
            self,
            Self::Pane(PaneCommand::New(_) | PaneCommand::Replace(_))
                | Self::Popup(_)
                | Self::Task(TaskCommand::Run(_))
                | Self::Skill(SkillCommand::Run(_))
                | Self::Conversation(_)
                | Self::Handoff(
                    HandoffCommand::New(_)
                        | HandoffCommand::Rework { .. }
                        | HandoffCommand::Resume { .. }
                        | HandoffCommand::Share { .. }
                        | HandoffCommand::Check { .. }
                        | HandoffCommand::Accept { .. }
                        | HandoffCommand::Update { .. }
                        | HandoffCommand::Publish { .. }
                )
                | Self::Worktree(
                    WorktreeCommand::Accept { .. }
                        | WorktreeCommand::Check { .. }
                        | WorktreeCommand::Update { .. }
                        | WorktreeCommand::Publish { .. }
                )
        )
    }

    /// Whether the command line starts the session for it.
    pub fn starts_session(&self) -> bool {
        matches!(
            self,
            Self::Session(SessionCommand::Start)
                | Self::Pane(PaneCommand::New(_))
                | Self::Layout { command: Some(LayoutCommand::Open { .. }), .. }
                | Self::Ssh(SshCommand::Adopt { .. } | SshCommand::Forward(_))
                | Self::Conversation(ConversationCommand::Resume { .. })
                | Self::Task(TaskCommand::Run(_))
                | Self::Handoff(_)
                | Self::Worktree(_)
                | Self::Skill(
                    SkillCommand::Run(_) | SkillCommand::Preset { .. } | SkillCommand::Share { .. }
                )
                | Self::Agent(AgentCommand::Separate { .. })
        )
    }
}

macro_rules! into_command {
    ($($variant:ident($family:ty)),* $(,)?) => {$(
        impl From<$family> for Command {
            fn from(command: $family) -> Self {
                Self::$variant(command)
            }
        }
    )*};
}

into_command! {
    Skill(SkillCommand),
    Session(SessionCommand),
    Conversation(ConversationCommand),
    Pane(PaneCommand),
    Tab(TabCommand),
    Buffer(BufferCommand),
    Group(GroupCommand),
    Ssh(SshCommand),
    Task(TaskCommand),
    Agent(AgentCommand),
    Super(SuperCommand),
}
