//! The commands for tabs.

use clap::Subcommand;
use serde::{Deserialize, Serialize};

use super::Listing;

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum TabCommand {
    /// List the tabs
    List(Listing),
    /// Show a tab
    Select {
        /// Its number or name; without one, choose from a list
        tab: Option<String>,
    },
    /// Show the next tab
    Next,
    /// Show the previous tab
    Previous,
    /// Show the tab shown before this one
    Last,
    /// Name the tab
    Rename {
        /// Empty to name it after its focused pane; asked for if left out
        name: Option<String>,
        /// A tab's number or name, in place of the current tab
        #[arg(long)]
        tab: Option<String>,
    },
    /// Give the tab another number
    Move {
        /// Asked for if left out
        number: Option<usize>,
        /// A tab's number or name, in place of the current tab
        #[arg(long)]
        tab: Option<String>,
    },
    /// Swap the tab with the next one
    Swap {
        /// With this tab instead, by number or name
        with: Option<String>,
        /// With the previous tab instead
        #[arg(long, conflicts_with = "with")]
        previous: bool,
    },
    /// Close the tab and end its panes
    Close {
        /// Its number or name; the current tab if left out
        tab: Option<String>,
        /// Do not ask, even if something is running
        #[arg(long)]
        force: bool,
        /// Leave programs that run on a host running there
        #[arg(long)]
        leave: bool,
    },
}
