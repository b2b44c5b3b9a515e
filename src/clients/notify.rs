//! Telling the user about something that they are not looking at.

use std::sync::Arc;

use tokio::task::JoinHandle;

use super::Clients;
use crate::config::{Config, TerminalNotice};
use crate::panes::Notice;
use crate::session::{Session, UserCommand};
use crate::term::inert;
use crate::workbench::Workbench;

const MAX_TEXT: usize = 200;
/// A `notify.command` that hangs must not pile up.
const MAX_COMMANDS: usize = 32;

/// Each `notify.command` that may still be running.
pub type Notifiers = Vec<JoinHandle<()>>;

/// Also for the environment, where one long value would keep a command from starting.
fn brief(text: &str) -> String {
    inert::line(&text.chars().take(MAX_TEXT).collect::<String>())
}

impl Clients {
    /// Tells the terminals, and runs `notify.command`.
    pub fn notify(&mut self, notice: &Notice, session: &Arc<Session>, workbench: &Workbench) {
        self.notifiers.retain(|command| !command.is_finished());
        let script = &session.config.notify.command;
        if !script.is_empty() && self.notifiers.len() < MAX_COMMANDS {
            let mut command = UserCommand::new(session, script)
                .env("SUPERTERM_MESSAGE", &brief(&notice.text))
                .env("SUPERTERM_NAME", &brief(&notice.name))
                .env("SUPERTERM_STATE", &notice.state.to_string());
            if let Some(pane) = notice.pane {
                command = command.for_pane(pane, workbench.local_directory(pane));
            }
            self.notifiers.push(command.start("notify.command".into()));
        }
        self.notify_terminals(&notice.text, session);
    }

    pub fn notify_terminals(&mut self, text: &str, session: &Session) {
        self.notify_terminals_of(session.name(), text, &session.config);
    }

    /// The same for a notification of any session.
    pub fn notify_terminals_of(&mut self, session: &str, text: &str, config: &Config) {
        let text = brief(text);
        let title = format!("superterm {session}");
        match config.notify.terminal {
            TerminalNotice::Osc9 => self.write(&format!("\x1b]9;{title}: {text}\x1b\\\x07")),
            TerminalNotice::Osc777 => {
                self.write(&format!("\x1b]777;notify;{title};{text}\x1b\\\x07"))
            }
            TerminalNotice::Bell => self.ring(),
            TerminalNotice::Off => {}
        }
    }

    pub fn ring(&mut self) {
        self.write("\x07");
    }

    fn write(&mut self, text: &str) {
        for client in self.iter_mut() {
            client.write(text.as_bytes());
        }
    }
}
