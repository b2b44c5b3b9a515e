//! What a caller can ask of a session, once the two have greeted each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::command::Command;
use crate::protocol::report::Report;
use crate::protocol::{Attach, Departure, Environment, PaneId, ToolCall};

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// The terminal's descriptor comes with the first bytes.
    Attach(Attach),
    Command {
        command: Command,
        /// The pane that the caller says it runs in.
        pane: Option<PaneId>,
        /// The caller's own, with a command that starts something in it.
        #[serde(default)]
        environment: Option<Environment>,
    },
    Report {
        report: Report,
        pane: PaneId,
    },
    /// Asks whether the caller belongs to a pane's agent, before it acts by itself.
    Identify {
        pane: Option<PaneId>,
    },
    /// From `superterm mcp`, outside a run.
    Tool {
        call: ToolCall,
        directory: PathBuf,
    },
    /// Asks for the session's part of the inbox, now and after each change.
    Watch {
        /// Whether the watcher can show the user a notification.
        has_terminal: bool,
    },
    /// Asks for an item's preview, now and after each change. What the user types there follows.
    Preview {
        item: String,
    },
    /// From an attached client: its terminal has another size.
    Resized,
    /// From an attached client: let go of its terminal.
    Leave(Departure),
}

impl Request {
    /// An agent's hooks and MCP server live on through an upgrade, so these two and their answers
    /// are taken from any protocol, and only ever gain fields that can be left out.
    pub fn outlives_upgrades(&self) -> bool {
        matches!(self, Self::Report { .. } | Self::Tool { .. })
    }
}
