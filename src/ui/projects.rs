//! The list of sessions, recent projects and directories.

use std::path::{Path, PathBuf};

use super::menus::item;
use super::picker::{Action, Cell, Item, Picker};
use super::{Lookup, Overlay, text};
use crate::command::{Command, SessionCommand, is_path};
use crate::protocol::Welcome;
use crate::protocol::report::State;

pub const TITLE: &str = "Sessions";
const SIZE: (usize, usize) = (72, 12);
const PATH_WIDTH: usize = 40;

pub struct Session {
    pub name: String,
    pub directory: Option<PathBuf>,
    pub condition: Condition,
}

pub enum Condition {
    /// It has a server, which has yet to answer.
    Running,
    Answers(Welcome),
    Silent,
    /// Its server has gone, and it can be brought back.
    Stopped,
    /// Only its project is remembered.
    Ended,
}

pub fn picker(sessions: &[Session], current: &str, lookup: Lookup) -> Overlay {
    let picker = Picker::new(TITLE, "open", sessions.iter().map(session_item).collect())
        .looking_up("search, or type a project's path or a new name", SIZE, lookup)
        .only_found_if(is_path)
        .selecting(sessions.iter().position(|session| session.name == current));
    Overlay::Picker(picker)
}

pub fn session_item(session: &Session) -> Item {
    let muted = |text: &str| Cell::Muted(text.into());
    let (summary, state) = match &session.condition {
        Condition::Running => (muted(""), muted("")),
        Condition::Answers(Welcome { panes, needs_you, .. }) => {
            let waiting = match needs_you {
                0 => muted(""),
                1 => Cell::State(State::Blocked, "1 needs you".into()),
                count => Cell::State(State::Blocked, format!("{count} need you")),
            };
            (muted(&format!("{panes} pane{}", if *panes == 1 { "" } else { "s" })), waiting)
        }
        Condition::Silent => (muted(""), Cell::State(State::Unknown, "does not answer".into())),
        Condition::Stopped => (muted(""), Cell::State(State::Exited, "stopped".into())),
        Condition::Ended => (muted("recent"), muted("")),
    };
    let directory = session.directory.as_ref().map(|path| text::short_path(path, PATH_WIDTH));
    let columns = vec![
        Cell::Plain(session.name.clone()),
        summary,
        state,
        Cell::Muted(directory.unwrap_or_default()),
    ];
    let action = match (&session.condition, session.directory.as_deref().and_then(Path::to_str)) {
        // By its path, so that a project that has been moved away is refused.
        (Condition::Ended, Some(path)) => Action::Run(switch(path)),
        _ => {
            let end = SessionCommand::Kill { name: Some(session.name.clone()), force: false };
            Action::RunOrEnd(Box::new([switch(&session.name), end.into()]))
        }
    };
    Item { columns, action }
}

/// `typed` is how the user would go on to write it. None if its path is not UTF-8.
pub fn directory_item(directory: &Path, typed: &str) -> Option<Item> {
    let shown = text::short_path(directory, SIZE.0 - "  Open ".len());
    let completion = format!("{}/", typed.trim_end_matches('/'));
    Some(Item {
        columns: vec![Cell::Plain(format!("Open {shown}"))],
        action: Action::RunOrComplete(switch(directory.to_str()?), completion),
    })
}

pub fn new_session_item(name: &str, directory: &Path) -> Item {
    let directory = text::short_path(directory, PATH_WIDTH);
    item([Cell::Plain(format!("New session {name}, also in {directory}"))], switch(name))
}

fn switch(name_or_path: &str) -> Command {
    SessionCommand::Switch { name: Some(name_or_path.into()) }.into()
}
