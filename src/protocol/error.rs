//! Why a command failed, in a form that survives the socket.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A failure that a script can tell from others by the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The session, pane, tab, task, group or hand-off does not exist.
    Missing,
    /// The pane's program has ended.
    Exited,
    TimedOut,
}

impl ErrorKind {
    pub fn error(self, message: impl Into<String>) -> anyhow::Error {
        CommandError::Kind { kind: self, message: message.into() }.into()
    }

    /// That of an error, or of one of its causes.
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        match error.downcast_ref()? {
            CommandError::About { kind, .. } => *kind,
            CommandError::Kind { kind, .. } => Some(*kind),
            CommandError::Other(_) => None,
        }
    }

    /// 2 is for a command line that cannot be read, and 124 is what `timeout` exits with.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Missing => 3,
            Self::Exited => 4,
            Self::TimedOut => 124,
        }
    }
}

/// The part of a command that an error is about, so that a form can show it at that field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Name,
    Members,
    Goal,
    Criteria,
    Check,
    Executor,
    Model,
    /// The executors of a race, after the first.
    Rivals,
    Host,
    Directory,
    Pane,
    Message,
    /// The pieces of work to accept.
    Work,
    /// Whether work lands in the files, as a commit or on a branch.
    Target,
    Branch,
    /// What a prompt of one line asks for.
    Value,
}

impl Argument {
    pub fn error(self, message: impl Into<String>) -> anyhow::Error {
        CommandError::About { argument: self, kind: None, message: message.into() }.into()
    }

    /// That of an error, or of one of its causes.
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        match error.downcast_ref()? {
            CommandError::About { argument, .. } => Some(*argument),
            CommandError::Kind { .. } | CommandError::Other(_) => None,
        }
    }
}

pub trait About<T> {
    /// Says what the error is about. Only its words and its [`ErrorKind`] are kept.
    fn about(self, argument: Argument) -> anyhow::Result<T>;
}

impl<T> About<T> for anyhow::Result<T> {
    fn about(self, argument: Argument) -> Self {
        self.map_err(|error| {
            let (kind, message) = (ErrorKind::of(&error), format!("{error:#}"));
            CommandError::About { argument, kind, message }.into()
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CommandError {
    /// A bare string, which is all that the requests that outlive an upgrade may be answered with.
    Other(String),
    /// Before `Kind`, as which it could be read too.
    About {
        argument: Argument,
        kind: Option<ErrorKind>,
        message: String,
    },
    Kind {
        kind: ErrorKind,
        message: String,
    },
}

impl From<anyhow::Error> for CommandError {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match (Argument::of(&error), ErrorKind::of(&error)) {
            (Some(argument), kind) => Self::About { argument, kind, message },
            (None, Some(kind)) => Self::Kind { kind, message },
            (None, None) => Self::Other(message),
        }
    }
}

impl fmt::Display for CommandError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Other(message) | Self::About { message, .. } | Self::Kind { message, .. }) =
            self;
        formatter.write_str(message)
    }
}

impl std::error::Error for CommandError {}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(error: anyhow::Error) -> String {
        serde_json::to_string(&CommandError::from(error)).unwrap()
    }

    #[test]
    fn a_kind_survives_context_and_the_socket() {
        let line = sent(ErrorKind::TimedOut.error("timed out").context("no reply"));
        let received: anyhow::Error = serde_json::from_str::<CommandError>(&line).unwrap().into();
        assert_eq!(ErrorKind::of(&received), Some(ErrorKind::TimedOut));
        assert_eq!(received.to_string(), "no reply: timed out");
    }

    #[test]
    fn any_other_error_is_a_bare_string() {
        assert_eq!(sent(anyhow::anyhow!("it broke")), r#""it broke""#);
    }

    #[test]
    fn an_argument_survives_context_and_the_socket_and_keeps_the_kind() {
        let failed = Err::<(), _>(ErrorKind::Missing.error("no pane 9")).about(Argument::Members);
        let line = sent(failed.unwrap_err().context("no group"));
        let received: anyhow::Error = serde_json::from_str::<CommandError>(&line).unwrap().into();
        assert_eq!(Argument::of(&received), Some(Argument::Members));
        assert_eq!(ErrorKind::of(&received), Some(ErrorKind::Missing));
        assert_eq!(received.to_string(), "no group: no pane 9");
    }
}
