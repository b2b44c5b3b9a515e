//! The fixed choices that commands take.

use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Direction {
    Left,
    Right,
    Up,
    Down,
}

impl Direction {
    pub fn opposite(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
            Self::Up => Self::Down,
            Self::Down => Self::Up,
        }
    }

    pub fn axis(self) -> Split {
        match self {
            Self::Left | Self::Right => Split::Right,
            Self::Up | Self::Down => Split::Down,
        }
    }

    /// Whether it points towards higher columns or rows.
    pub fn is_forward(self) -> bool {
        matches!(self, Self::Right | Self::Down)
    }
}

/// Where a new pane goes, and so the way in which a row or column of panes runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Right,
    Down,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Preset {
    /// Two columns; opens a shell if there is one pane
    TwoColumns,
    /// The focused pane on the left, the rest stacked beside it
    MainStack,
    /// Three by two; opens shells to fill it
    Six,
    /// Four by three; opens shells to fill it
    Twelve,
    /// Side by side, equally wide
    Columns,
    /// One above another, equally high
    Rows,
    /// The focused pane on top, the rest in a row below
    MainRow,
    /// An even grid
    Tiled,
    /// The next of columns, rows, main-row, main-stack and tiled
    Next,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Mode {
    Auto,
    Light,
    Dark,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Light => "light",
            Self::Dark => "dark",
        }
    }
}

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::from_str(&text, true).map_err(|_| format!("`{text}` is not auto, light or dark"))
    }
}

/// A width or a height.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Length {
    Cells(u16),
    Percent(u16),
}

impl Length {
    /// In cells, where a percentage is of `whole`.
    pub fn of(self, whole: u16) -> u16 {
        match self {
            Self::Cells(cells) => cells,
            Self::Percent(share) => (u32::from(whole) * u32::from(share.min(100)) / 100) as u16,
        }
    }
}

impl std::str::FromStr for Length {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length = match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share| *share <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Cells),
        };
        length.ok_or_else(|| format!("{text:?} is not a number of cells, or a percentage"))
    }
}

/// A variable's name and value, from `NAME=VALUE`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty() && !text.contains('\0'));
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("a variable is set as NAME=VALUE")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("not a number of seconds")
}

/// Whether a text that names a session or a project is a path. No session's name looks like one.
pub fn is_path(text: &str) -> bool {
    text.contains('/') || text.starts_with(['~', '.'])
}
