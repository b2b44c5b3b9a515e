//! The `popup` command.

use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};

use super::Length;

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct OpenPopup {
    /// In columns, or as a percentage; 80% if left out
    #[arg(long, value_name = "SIZE")]
    pub width: Option<Length>,
    /// In rows, or as a percentage; 80% if left out
    #[arg(long, value_name = "SIZE")]
    pub height: Option<Length>,
    /// Its directory; by default, the current pane's
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
    /// For its border, in place of the program's name
    #[arg(long)]
    pub title: Option<String>,
    /// A command to run, in place of a shell
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<String>,
    // Only tmux's `display-popup` can ask for what follows.
    /// Its first column.
    #[arg(skip)]
    pub left: Option<u16>,
    /// The row below its last.
    #[arg(skip)]
    pub bottom: Option<u16>,
    #[arg(skip)]
    pub is_borderless: bool,
    #[arg(skip)]
    pub closes: Closes,
    #[arg(skip)]
    pub env: Vec<(String, String)>,
}

/// When the end of its program closes a popup.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closes {
    Always,
    #[default]
    OnSuccess,
    Never,
}
