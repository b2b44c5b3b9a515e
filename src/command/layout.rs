//! The commands for layout files.

use std::path::PathBuf;

use clap::Subcommand;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum LayoutCommand {
    /// Write the session's tabs and panes to a file, and print its path
    Save {
        /// By default, `superterm-layout.toml` in the session's project
        file: Option<PathBuf>,
        /// Replace the file if it is there
        #[arg(long)]
        force: bool,
    },
    /// Add the tabs and panes of a file, once you have approved what it runs
    Open {
        /// By default, `superterm-layout.toml` in the session's project
        file: Option<PathBuf>,
        /// Approve the file, if it still has this digest, which a refusal names
        #[arg(long, value_name = "DIGEST")]
        approve: Option<String>,
    },
}
