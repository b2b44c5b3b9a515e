//! The limit on how much of the history one key may read.

use std::cell::Cell;
use std::sync::Weak;

/// What a key may unpack while other panes wait: several hundred lines.
const CELLS_AT_ONCE: usize = 64_000;
/// What a line costs besides its cells, so that empty ones count too.
const CELLS_PER_LINE: usize = 16;

/// Once it is spent, whatever goes through many lines stops early, and its result means nothing.
#[derive(Debug, Clone, Default)]
pub enum Effort {
    #[default]
    Unlimited,
    /// This many more cells.
    Cells(Cell<usize>),
    /// For as long as somebody waits for the result.
    WhileWanted(Weak<()>),
}

impl Effort {
    pub fn brief() -> Self {
        Self::Cells(CELLS_AT_ONCE.into())
    }

    /// Counts a line of this many cells.
    pub fn spend(&self, cells: usize) {
        if let Self::Cells(left) = self {
            left.set(left.get().saturating_sub(cells + CELLS_PER_LINE));
        }
    }

    pub fn is_spent(&self) -> bool {
        match self {
            Self::Unlimited => false,
            Self::Cells(left) => left.get() == 0,
            Self::WhileWanted(wanted) => wanted.strong_count() == 0,
        }
    }
}
