//! The `search` command.

use anyhow::{Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};

use super::Listing;

/// As in copy mode.
const MAX_CHARS: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
pub struct Search {
    /// Plain text, in which a capital makes case matter; by keys it can be typed later
    pub text: Option<String>,
    #[command(flatten)]
    pub listing: Listing,
    #[command(flatten)]
    pub go_to: Option<Spot>,
}

/// A line that has been found, for the terminal to go to.
#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[group(requires_all = ["text", "in_session", "pane", "line"])]
pub struct Spot {
    #[arg(long, hide = true, required = false)]
    pub in_session: String,
    #[arg(long, hide = true, required = false)]
    pub pane: u32,
    #[arg(long, hide = true, required = false)]
    pub line: usize,
}

impl Search {
    /// Fails for a text that no line could have.
    pub fn check(text: &str) -> Result<()> {
        ensure!(!text.trim().is_empty(), "give a text to search for");
        ensure!(!text.contains(['\n', '\r']), "a search is for text within one line");
        ensure!(text.chars().count() <= MAX_CHARS, "a search has at most {MAX_CHARS} characters");
        Ok(())
    }
}

impl Spot {
    /// The command line that goes here.
    pub fn command_line(&self, text: &str) -> Result<String> {
        let Self { in_session, pane, line } = self;
        let [session, text] = [shlex::try_quote(in_session)?, shlex::try_quote(text)?];
        Ok(format!("search --in-session {session} --pane {pane} --line {line} -- {text}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::{Command, parse};

    #[test]
    fn any_text_comes_through_the_line_that_goes_to_it() {
        let spot = Spot { in_session: "项目".into(), pane: 3, line: 7 };
        for text in ["--json", "it's \"$(x)\" # \\", "a;  b"] {
            let go_to = Some(spot.clone());
            let search = Search { text: Some(text.into()), go_to, ..Search::default() };
            assert_eq!(parse(&spot.command_line(text).unwrap()).unwrap(), Command::Search(search));
        }
        assert!(parse("search x --pane 3").is_err());
        assert_eq!(parse("search").unwrap(), Command::Search(Search::default()));
    }
}
