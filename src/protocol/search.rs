//! What a search through panes finds.

use serde::{Deserialize, Serialize};

use super::PaneId;

/// So that one noisy pane does not crowd out the others.
pub const MAX_LINES_OF_PANE: usize = 100;
pub const MAX_LINES: usize = 1000;

/// A line that has the text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Match {
    pub session: String,
    pub pane: PaneId,
    /// The pane's.
    pub name: String,
    pub line: String,
    /// The line's, among all that the pane has had.
    pub number: usize,
    /// How many characters of `line` come before the text.
    pub column: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Matches {
    pub lines: Vec<Match>,
    /// Whether there are more than the limits allow.
    pub is_cut: bool,
}

impl Matches {
    pub fn add(&mut self, more: Self) {
        self.lines.extend(more.lines);
        self.is_cut |= more.is_cut || self.lines.len() > MAX_LINES;
        self.lines.truncate(MAX_LINES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_goes_beyond_the_limit_counts_as_cut() {
        let line = Match {
            session: "a".into(),
            pane: PaneId(1),
            name: "shell".into(),
            line: "x".into(),
            number: 0,
            column: 0,
        };
        let mut all = Matches::default();
        for (count, is_cut) in [(MAX_LINES, false), (1, true), (0, true)] {
            all.add(Matches { lines: vec![line.clone(); count], is_cut: false });
            assert_eq!((all.lines.len(), all.is_cut), (MAX_LINES, is_cut));
        }
    }
}
