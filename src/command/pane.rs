//! The `pane` commands.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::{Direction, Length, Listing, Split, Switch};
use crate::protocol::PaneId;
use crate::protocol::report::State;

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum PaneCommand {
    /// Open a pane, and print its id
    New(NewPane),
    /// List the panes
    List(Listing),
    /// Type into a pane
    Send {
        /// An id or a name
        pane: String,
        /// `-` reads standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Press Enter afterwards
        #[arg(long)]
        enter: bool,
        /// TEXT is key names with spaces between, such as `C-c Up Enter`
        #[arg(long, conflicts_with = "enter")]
        keys: bool,
    },
    /// Give a pane's program a text exactly as it is
    Write {
        /// An id or a name
        pane: String,
        /// `-` reads standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Mark it as a paste, if the program has asked for that
        #[arg(long)]
        paste: bool,
    },
    /// Print a pane's screen, one line per row
    Read {
        /// An id or a name
        pane: String,
        /// Begin with the history, and join wrapped rows
        #[arg(long)]
        history: bool,
    },
    /// Wait until a pane is in one of these states, and print it
    Wait {
        /// An id or a name
        pane: String,
        /// States, with commas between
        #[arg(long, required = true, value_delimiter = ',', ignore_case = true)]
        state: Vec<State>,
        /// Fail after this long
        #[arg(long, value_name = "SECONDS", value_parser = super::values::seconds)]
        timeout: Option<Duration>,
    },
    /// Give a pane's agent a prompt once it is free, and print its exact reply
    Ask {
        /// An id or a name
        pane: String,
        /// At most 1 MiB; `-` reads standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Fail after this long
        #[arg(long, value_name = "SECONDS", value_parser = super::values::seconds)]
        timeout: Option<Duration>,
    },
    /// Give a pane's conversation to another agent beside it, and print the new pane's id
    Continue {
        #[command(flatten)]
        target: Target,
        /// AGENT or AGENT:MODEL; by keys, chosen from a list if left out
        #[arg(long, value_name = "ROUTE")]
        agent: Option<crate::protocol::Route>,
    },
    /// Open a copy of an agent's conversation beside it, and print the new pane's id
    Fork(ForkPane),
    /// Move a resting agent with its conversation and its files to a host, or back here
    Migrate(MigratePane),
    /// End a resting agent's process to free its memory; the next input wakes it
    Sleep(Target),
    /// Have an agent that has hit a limit go on when that is reset
    ResumeAtReset {
        #[command(flatten)]
        target: Target,
        /// After this long instead
        #[arg(long = "in", value_name = "SECONDS", value_parser = super::values::seconds)]
        delay: Option<Duration>,
        /// Stop waiting
        #[arg(long, conflicts_with = "delay")]
        cancel: bool,
    },
    /// Close a pane and end its program
    Close {
        #[command(flatten)]
        target: Target,
        /// Do not ask, even if something is running (scripts are never asked)
        #[arg(long)]
        force: bool,
        /// If the program runs on a host, leave it running there
        #[arg(long)]
        leave: bool,
    },
    /// Go to a pane, and bring it back if it is hidden
    Focus {
        /// An id or a name; without one, choose from all panes
        pane: Option<String>,
    },
    /// Focus the neighbouring pane
    Go {
        #[arg(ignore_case = true)]
        direction: Direction,
    },
    /// Focus the tab's next pane
    Next,
    /// Focus the pane that was focused before
    Last,
    /// Show the panes' ids, and focus the one typed
    Numbers,
    /// Go to the next thing in the inbox, in any session
    NeedsYou,
    /// Move the pane's border
    Resize {
        #[arg(ignore_case = true)]
        direction: Direction,
        /// How far
        #[arg(default_value_t = 1)]
        cells: u16,
    },
    /// Give a pane an exact width or height
    Size {
        #[command(flatten)]
        target: Target,
        /// In columns, or as a percentage of the tab
        #[arg(long, value_name = "SIZE")]
        width: Option<Length>,
        /// In rows, or as a percentage of the tab
        #[arg(long, value_name = "SIZE")]
        height: Option<Length>,
    },
    /// Swap the pane with the tab's next pane
    Swap {
        /// With this pane instead, from any tab
        with: Option<String>,
        /// With the previous pane instead
        #[arg(long, conflicts_with = "with")]
        previous: bool,
    },
    /// Move every pane of the tab on by one place
    Rotate {
        /// The other way round
        #[arg(long)]
        reverse: bool,
    },
    /// Give the pane and its neighbours the same size
    Spread,
    /// Fill the tab with a pane, or undo that
    Zoom(Target),
    /// Move a pane to another tab
    Move {
        #[command(flatten)]
        target: Target,
        /// A tab's number or name; without this or --new-tab, choose from a list
        #[arg(long, value_name = "TAB")]
        to: Option<String>,
        /// To a tab of its own
        #[arg(long, conflicts_with = "to")]
        new_tab: bool,
    },
    /// Bring another pane here, beside the current one
    Join {
        /// An id or a name
        #[arg(required_unless_present = "tab")]
        pane: Option<String>,
        /// This tab's focused pane instead
        #[arg(long, conflicts_with = "pane")]
        tab: Option<String>,
        #[arg(long, ignore_case = true, default_value = "right")]
        split: Split,
    },
    /// Type into all of the tab's panes at once, or stop that
    Sync {
        /// Add or remove only this pane
        pane: Option<String>,
        /// Add or remove only the focused pane
        #[arg(long, conflicts_with = "pane")]
        this: bool,
        /// Whatever it is now
        #[arg(long, ignore_case = true, value_name = "SWITCH")]
        set: Option<Switch>,
    },
    /// Name a pane
    Rename {
        #[command(flatten)]
        target: Target,
        /// Empty to remove the name; asked for if left out
        #[arg(long, value_name = "NAME")]
        to: Option<String>,
    },
    /// Take a pane off the screen and leave it running
    Hide(Target),
    /// Run an exited pane's command again, or one that a restart cut short; or reconnect now
    Retry(Target),
    /// End a pane's program, and start it again
    Restart(Target),
    /// End a pane's program, and start another in its place
    Replace(ReplaceProgram),
    /// Give a pane's output to a shell command from now on, or stop that
    Pipe {
        /// Given to `sh -c`, such as `cat >> log`; without it, only stop
        script: Option<String>,
        /// An id or a name; the current pane if left out
        #[arg(long)]
        pane: Option<String>,
        /// If the pane is piped already, only stop
        #[arg(long)]
        toggle: bool,
    },
    /// Undo the terminal modes that a crashed program left on
    Reset(Target),
    /// Forget a pane's history and its command records
    Clear(Target),
    /// Show what can be done with the pane
    Menu,
    /// Scroll, search and copy
    Copy {
        /// Begin one page back
        #[arg(long)]
        page_up: bool,
        /// Do this in copy mode, as in `begin-selection`; the names are those of tmux
        #[arg(hide_possible_values = true)]
        action: Option<super::CopyAction>,
    },
    /// Label the URLs, paths and hashes on screen, to copy or open one
    Labels,
    /// Open a URL in your browser, a file in your editor, a directory or a commit
    Open {
        /// A path may end in :LINE, and starts from the pane's directory
        text: String,
        #[command(flatten)]
        target: Target,
    },
    /// Paste what was last copied
    Paste(Target),
    /// List the commands that a pane's shell has run; the JSON has their output
    Records {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        listing: Listing,
    },
    /// Choose from the commands that the pane's shell has run
    Commands(Target),
    /// Show what can be done with a command that has run
    Record {
        /// As `pane records` lists it
        number: u64,
        #[command(flatten)]
        target: Target,
        /// Copy this part of it instead
        #[arg(long, ignore_case = true, value_name = "PART")]
        copy: Option<RecordPart>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum RecordPart {
    Output,
    Command,
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct Target {
    /// An id or a name; the current pane if left out
    pub pane: Option<String>,
}

impl From<PaneId> for Target {
    fn from(id: PaneId) -> Self {
        Self { pane: Some(id.to_string()) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct NewPane {
    /// shell, codex, claude, kimi, pi, or another from the catalog
    #[arg(long)]
    pub agent: Option<String>,
    /// A name to use in place of the id
    #[arg(long)]
    pub name: Option<String>,
    /// Where to put it; by default, wherever there is room
    #[arg(long, ignore_case = true)]
    pub split: Option<Split>,
    /// Its columns or rows, or its percentage of the pane that is split
    #[arg(long, requires = "split")]
    pub size: Option<Length>,
    /// To the left of that pane, or above it
    #[arg(long, requires = "split")]
    pub before: bool,
    /// Split the whole tab, and not one pane
    #[arg(long, requires = "split")]
    pub full: bool,
    /// A variable for its program, which is not saved
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::assignment, conflicts_with = "host")]
    pub env: Vec<(String, String)>,
    /// In a new tab
    #[arg(long, conflicts_with = "split")]
    pub tab: bool,
    /// Its directory; by default, the current pane's
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
    /// In the git worktree of this name, which is made if need be
    #[arg(long, value_name = "NAME")]
    pub worktree: Option<String>,
    /// Run it on this SSH host: an alias, or user@host[:port]
    #[arg(long)]
    pub host: Option<String>,
    /// Leave the focus where it is
    #[arg(long, short = 'd')]
    pub no_focus: bool,
    /// A command to run, or with --agent, that agent's arguments
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct ReplaceProgram {
    #[command(flatten)]
    pub target: Target,
    /// Its directory; by default, the pane's
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
    /// A variable for it, which is not saved
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::assignment)]
    pub env: Vec<(String, String)>,
    /// The command; without one, what the pane was opened for
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
pub struct ForkPane {
    #[command(flatten)]
    pub target: Target,
    /// In the git worktree of this name, which is made if need be
    #[arg(long, value_name = "NAME")]
    pub worktree: Option<String>,
    /// Ask for that name
    #[arg(long, conflicts_with = "worktree")]
    pub ask_worktree: bool,
    /// A name for the new pane
    #[arg(long)]
    pub name: Option<String>,
    /// Leave the focus where it is
    #[arg(long, short = 'd')]
    pub no_focus: bool,
}

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
pub struct MigratePane {
    #[command(flatten)]
    pub target: Target,
    /// To this host: an alias from your ssh config, or `[user@]host[:port]`
    #[arg(long)]
    pub host: Option<String>,
    /// To this machine
    #[arg(long, conflicts_with = "host")]
    pub local: bool,
    /// A checkout of the project on that machine, of which the agent gets a worktree
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
}
