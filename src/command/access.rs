//! Who may call each command. No arm here is a wildcard, so a new command does not compile until it
//! has its place.

#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

use super::Internal;
use super::{
    AgentCommand, BufferCommand, Command, GroupCommand, HandoffCommand, InboxCommand, NewPane,
    PaneCommand, ReviewTarget, RunTask, Search, SessionCommand, SkillCommand, SshCommand,
    SuperCommand, Switch, TabCommand, TaskCommand, WorktreeCommand,
};
use crate::protocol::PaneId;
use crate::protocol::run::Permission;

/// Who may call a command besides the user, at the keys or in a script outside the panes. A text
/// is the deed, for the refusal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Every program, since it gains nothing that it could turn against the user.
    Anyone,
    /// An agent too, but what it starts or prompts may do no more than the agent itself.
    Bounded,
    /// It acts outside any sandbox, so of the agents only one that has none may call it.
    Unconfined(&'static str),
    /// No agent, because the decision is the user's. A shell in a pane may.
    Person(&'static str),
    /// No program in a pane: it would be shown what the user copied, or approve for the user.
    User,
}

use Access::{Anyone, Bounded, Person, Unconfined, User};

const SETTINGS: Access = Person("change a setting");
/// What opens there takes the user's next keys.
const DIALOG: Access = Person("open a menu or a form");

impl Access {
    /// The refusal of [`Access::User`].
    pub const NOT_FROM_PANES: &str =
        "a program in a pane may not read what you copied, or answer for you";

    /// What the agent in `pane` is told when it may not call the command.
    pub fn refusal(self, pane: PaneId) -> String {
        match self {
            Anyone | Bounded => {
                format!("the agent in pane {pane} can do that only in its own session")
            }
            Unconfined(deed) => format!(
                "only you can {deed}, not the agent in pane {pane}, which would get past its \
                 permissions; `agents_drive_panes = true` in config.toml allows it"
            ),
            Person(deed) => format!("only you can {deed}, not the agent in pane {pane}"),
            User => Self::NOT_FROM_PANES.into(),
        }
    }
}

impl Command {
    pub fn access(&self) -> Access {
        match self {
            Self::Session(command) => session(command),
            Self::Pane(command) => pane(command),
            Self::Tab(command) => tab(command),
            Self::Buffer(command) => buffer(command),
            Self::Task(command) => task(command),
            Self::Group(command) => group(command),
            Self::Super(command) => superagent(command),
            Self::Agent(command) => agent(command),
            Self::Skill(command) => skill(command),
            Self::Handoff(command) => handoff(command),
            Self::Worktree(command) => worktree(command),
            Self::Ssh(command) => ssh(command),
            Self::Inbox(arguments) => inbox(arguments.command.as_ref()),
            Self::Events => Person("read the inbox"),
            Self::Internal(Internal::Twin { .. }) => Person("lend a hand-off"),
            Self::Layout { command: Some(command), .. } => layout(command),
            Self::Review(ReviewTarget { notes: None, seen: false, .. })
            | Self::Layout { preset: Some(_), .. }
            | Self::Status { .. } => Anyone,
            // Its keys and scripts would run unconfined.
            Self::Config { command: Some(_), .. } => Person("import a tmux.conf"),
            // These run in the caller's own process, inside whatever confines that.
            Self::Config { command: None, .. }
            | Self::Doctor(_)
            | Self::Manual
            | Self::Demo
            | Self::Completions { .. }
            | Self::Internal(_) => Anyone,
            // It finds only what `pane read` prints.
            Self::Search(Search { go_to: None, .. }) => Anyone,
            Self::Search(Search { go_to: Some(_), .. }) => Person("move your terminal"),
            // Each command that it comes to is held to its own rule.
            Self::Tmux(_) => Anyone,
            // It takes the user's next keys.
            Self::Popup(_) => Person("open a popup"),
            Self::Mcp { .. } => Bounded,
            Self::Sh { .. } => Unconfined("run a command in the background"),
            Self::Review(ReviewTarget { notes: Some(_), .. }) => Person("send review notes"),
            Self::Review(ReviewTarget { seen: true, .. }) => Person("mark changes as seen"),
            Self::Theme { .. } | Self::Sidebar { .. } => SETTINGS,
            // The logs hold what the user told other agents, and name their other projects.
            Self::Conversation(_) => Person("read or resume past conversations"),
            Self::Usage(_) => Person("see what the agents have used"),
            Self::Layout { preset: None, .. }
            | Self::Launcher
            | Self::Palette
            | Self::Keys
            | Self::Messages => DIALOG,
            Self::Excerpt(_) => User,
        }
    }
}

fn inbox(command: Option<&InboxCommand>) -> Access {
    use InboxCommand::*;
    match command {
        None | Some(Read { .. }) => Person("read the inbox"),
        Some(Reply { .. } | AwaitReset { .. }) => Person("reply in the inbox"),
        Some(Go { .. }) => Person("move your terminal"),
        Some(Open) => DIALOG,
        Some(Answer { .. } | Type { .. }) => User,
    }
}

fn layout(command: &super::LayoutCommand) -> Access {
    use super::LayoutCommand::*;
    match command {
        Save { .. } => Person("save a layout"),
        Open { approve: None, .. } => Person("open a layout"),
        Open { approve: Some(_), .. } => User,
    }
}

fn session(command: &SessionCommand) -> Access {
    use SessionCommand::*;
    match command {
        Start | List { .. } | Redraw => Anyone,
        Attach { .. } => Person("attach to a session"),
        Kill { .. } | KillAll { .. } => Person("end a session"),
        Rename { .. } => Person("rename a session"),
        Upgrade { .. } => Person("upgrade a session"),
        Switch { .. } | Next | Previous | Last | Detach { .. } | Suspend => {
            Person("move your terminal")
        }
    }
}

fn pane(command: &PaneCommand) -> Access {
    use PaneCommand::*;
    match command {
        New(new) if opens_only_a_shell(new) => Anyone,
        List(_) | Read { .. } | Wait { .. } | Records { .. } => Anyone,
        Focus { pane: Some(_) }
        | Go { .. }
        | Next
        | Last
        | Resize { .. }
        | Size { .. }
        | Swap { .. }
        | Rotate { .. }
        | Spread
        | Zoom(_)
        | Move { .. }
        | Join { .. }
        | Rename { .. }
        | Hide(_)
        | Reset(_)
        | Copy { action: None, .. }
        | Record { copy: Some(_), .. } => Anyone,
        Ask { .. } => Bounded,
        Fork(fork) if fork.ask_worktree => DIALOG,
        New(_) | Fork(_) | Replace(_) => Unconfined("start a program in a pane"),
        Sleep(_) => Unconfined("put an agent to sleep"),
        Send { .. } | Write { .. } => Unconfined("type into a pane"),
        Retry(_) | Restart(_) => Unconfined("run a pane's program again"),
        Close { .. } => Unconfined("close a pane"),
        Clear(_) => Unconfined("erase a pane's history"),
        // Each could bring an agent what the user types in other panes.
        Pipe { .. } => Person("pipe a pane"),
        Sync { .. } => Person("sync panes"),
        Migrate(_) => Person("move an agent to another machine"),
        Continue { .. } => Person("give a conversation to another agent"),
        ResumeAtReset { .. } => Person("have an agent go on after a limit"),
        Copy { action: Some(_), .. } => Person("press keys in copy mode"),
        NeedsYou => Person("move your terminal"),
        Focus { pane: None } | Numbers | Menu | Commands(_) | Record { copy: None, .. } => DIALOG,
        Labels => DIALOG,
        Open { .. } => Person("open a link or a file"),
        Paste(_) => User,
    }
}

/// In a directory of the agent's choice, the shell's hooks could run what the agent wrote there.
fn opens_only_a_shell(new: &NewPane) -> bool {
    let NewPane {
        agent,
        cwd,
        worktree,
        host,
        command,
        env,
        name: _,
        split: _,
        size: _,
        before: _,
        full: _,
        tab: _,
        no_focus: _,
    } = new;
    let is_here = cwd.is_none() && worktree.is_none() && host.is_none();
    is_here && agent.is_none() && command.is_empty() && env.is_empty()
}

fn tab(command: &TabCommand) -> Access {
    use TabCommand::*;
    match command {
        List(_) | Select { .. } | Next | Previous | Last => Anyone,
        Rename { .. } | Move { .. } | Swap { .. } => Anyone,
        Close { .. } => Unconfined("close a tab"),
    }
}

fn buffer(command: &BufferCommand) -> Access {
    use BufferCommand::*;
    match command {
        Set { .. } => Anyone,
        Pick | Clear => Person("use or forget earlier copies"),
        Paste { .. } => User,
    }
}

fn task(command: &TaskCommand) -> Access {
    use TaskCommand::*;
    match command {
        List(_) | Open { .. } | Stop { .. } | Copy { .. } => Anyone,
        Run(RunTask { permission: Permission::ReadOnly | Permission::Workspace, .. })
        | Send { .. } => Bounded,
        Suggest { .. } => Unconfined("type into a pane"),
        Run(RunTask { permission: Permission::Full, .. }) => Person("give a task full permission"),
        New(_) | Set { .. } => Person("change a task"),
        Pick => DIALOG,
        Answer { .. } => User,
    }
}

fn group(command: &GroupCommand) -> Access {
    use GroupCommand::*;
    match command {
        List(_) | Show { .. } | Open { .. } | New { .. } | Stop { .. } => Anyone,
        Join { .. } | Leave { .. } | Rename { .. } | Archive { .. } => Anyone,
        // Seats are read-only.
        Ask(_) | Conclude { .. } | Retry { .. } => Anyone,
        Export { .. } => Unconfined("have superterm write a file"),
        Send { .. } => Unconfined("send a conclusion to a pane"),
        Edit { .. } => Person("edit a conclusion"),
    }
}

fn superagent(command: &SuperCommand) -> Access {
    use SuperCommand::*;
    match command {
        Status(_) | Tickets(_) | Messages(_) | Search { .. } | List { .. } | Test { .. } => Anyone,
        Open | Review { .. } | Log => Anyone,
        On { .. } | Off { .. } | Pause | Resume => Person("switch the Super-agent"),
        // A Worker has the Super-agent's permission, in any project.
        Send(_) | Start { .. } | Retry { .. } | Resend { .. } => {
            Person("give the Super-agent work")
        }
        Stop { .. } | Close { .. } | Unsubscribe { .. } | Dismiss { .. } | Discard { .. } => {
            Person("end the Super-agent's work")
        }
        TakeOver { .. } => Person("take a Ticket over"),
        Set { .. } | Add { .. } | Remove { .. } | Secret { .. } | Pick { .. } | Edit { .. } => {
            SETTINGS
        }
    }
}

fn agent(command: &AgentCommand) -> Access {
    use AgentCommand::*;
    match command {
        List(_) | Library | Check => Anyone,
        Separate { .. } => SETTINGS,
    }
}

fn skill(command: &SkillCommand) -> Access {
    use SkillCommand::*;
    match command {
        List(_) | Share { switch: Switch::Off } => Anyone,
        Run(_) => Bounded,
        Set { .. } | Preset { .. } => SETTINGS,
        Share { switch: Switch::On } => User,
    }
}

fn handoff(command: &HandoffCommand) -> Access {
    use HandoffCommand::*;
    match command {
        List(_) | Show { .. } | Diff { .. } | Open { .. } | Stop { .. } => Anyone,
        Wait { .. } | Compare { .. } | FirstPass { .. } | Routes(_) => Anyone,
        Resume { .. } => Person("resume a hand-off"),
        Rank(_) => Person("have a race ranked"),
        Share { .. } => Person("send review notes"),
        Keep { .. } => Person("discard work"),
        New(new) if !new.hosts.is_empty() => Unconfined("start work on a host"),
        New(_) | Rework { .. } => Bounded,
        Answer { .. } => User,
        Update { .. } => Person("update work"),
        Publish { .. } => Person("publish work"),
        Pane { .. } => Unconfined("start a program in a pane"),
        Accept { .. } => Person("accept work"),
        Undo { .. } => Person("undo an accept"),
        Check { .. } => Person("run a check"),
        Discard { .. } => Person("discard work"),
        Delete { .. } => Person("delete a hand-off"),
        Form(_) => DIALOG,
    }
}

fn worktree(command: &WorktreeCommand) -> Access {
    use WorktreeCommand::*;
    match command {
        List { host: None, .. } | Open { .. } => Anyone,
        List { .. } => Unconfined("start work on a host"),
        Accept { .. } => Person("accept work"),
        Undo { .. } => Person("undo an accept"),
        Check { .. } => Person("run a check"),
        Update { .. } => Person("update work"),
        Publish { .. } => Person("publish work"),
        Stop { .. } => Person("stop what is done with a worktree"),
        Remove { .. } => Person("remove a worktree"),
        New => DIALOG,
    }
}

fn ssh(command: &SshCommand) -> Access {
    use SshCommand::*;
    match command {
        // These run in the caller's own process, with only the keys that it can reach.
        Check { .. } | List { .. } => Anyone,
        Adopt { .. } => Unconfined("start a program in a pane"),
        Open { .. } => DIALOG,
        Forward(_) => Unconfined("forward a port"),
        Ports(_) => Anyone,
        PasteImage(_) => User,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::line::{entries, read};

    /// Whoever opens one more command to agents has to name it here too.
    const OPEN_TO_AGENTS: &str = "\
        session start, session list, session redraw, pane new, pane list, pane read, pane wait, \
        pane ask, pane go, pane next, pane last, pane resize, pane size, pane swap, pane rotate, \
        pane spread, pane zoom, pane move, pane join, pane rename, pane hide, pane reset, \
        pane copy, pane records, tab list, tab select, tab next, tab previous, tab last, \
        tab rename, tab move, tab swap, buffer set, task run, task open, task list, task send, \
        task stop, task copy, group open, group new, group list, group ask, group conclude, \
        group show, group stop, group retry, group join, group leave, group rename, \
        group archive, super open, super status, super tickets, super messages, super search, \
        super review, super test, super list, super log, agent list, agent library, agent check, \
        skill list, skill run, handoff new, handoff open, handoff list, handoff show, \
        handoff diff, handoff rework, handoff stop, handoff wait, handoff compare, \
        handoff first-pass, handoff routes, worktree open, worktree list, review, ssh check, \
        ssh list, ssh ports, search, status, tmux, config, demo, doctor, mcp, manual, completions";

    #[test]
    fn an_agent_is_refused_every_command_but_those_listed() {
        let mut open = Vec::new();
        for entry in entries() {
            let line = match entry.name.as_str() {
                "pane join" => "pane join 1".into(),
                "pane wait" => "pane wait 1 --state idle".into(),
                "handoff new" => "handoff new --group g".into(),
                _ => entry.sample(),
            };
            let command = read(&line).unwrap_or_else(|error| panic!("{line}: {error}"));
            if matches!(command.access(), Anyone | Bounded) {
                open.push(entry.name);
            }
        }
        assert_eq!(open.join(", "), OPEN_TO_AGENTS);
    }

    #[test]
    fn an_argument_that_would_gain_an_agent_more_closes_the_command() {
        for line in [
            "task run --permission full go",
            "pane new -- make",
            "pane new --agent claude",
            "pane new --worktree w",
            "pane new --host h",
            "pane new --cwd /",
            "pane new --env BASH_ENV=x",
            "review --notes go",
            "skill share on",
            "search x --in-session a --pane 1 --line 1",
        ] {
            assert!(!matches!(read(line).unwrap().access(), Anyone | Bounded), "{line}");
        }
    }
}
