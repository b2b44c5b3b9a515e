//! What is known of the check of a Ticket's work.

use serde::{Deserialize, Serialize};

use crate::git::Oid;
use crate::protocol::handoff::CheckState;
use crate::superagent::language::{Language, Notice};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The project's, as it was last found.
    pub command: Option<String>,
    /// The verdict on the work as it was last reported, if that had changes.
    pub state: Option<CheckState>,
    /// Why it failed or is broken.
    pub cause: String,
    pub warnings: Vec<String>,
    /// What it left for git to execute, in words that name this machine's files.
    pub undone: Vec<String>,
    /// The end of its output, unless it passed.
    pub output: String,
    /// How often it has sent the work back since a person last spoke.
    pub returns: u32,
    /// While it runs, the files that it began with.
    pub began_with: Option<Oid>,
}

impl Check {
    /// The verdict and the warnings in sentences. For other people, they leave out all that may name
    /// this machine's files or hold a password.
    pub fn in_words(&self, language: Language, is_for_others: bool) -> Option<String> {
        let notice = match self.state? {
            CheckState::Passed => Notice::CheckPassed,
            CheckState::Failed => Notice::CheckFailed,
            CheckState::Broken if is_for_others => Notice::CheckBrokenSeePanel,
            CheckState::Broken => Notice::CheckBroken,
            _ => Notice::NoCheck,
        };
        let (command, cause) = (self.command.as_deref().unwrap_or_default(), &self.cause[..]);
        let (verdict, undone) = match is_for_others {
            true => {
                let is_plain = !command.contains(['/', '=', '@', '$', '"', '\'']);
                let end = cause.split(':').next().unwrap_or_default();
                (language.say(notice, if is_plain { command } else { "" }, end), &[][..])
            }
            false => (language.say(notice, command, cause), &self.undone[..]),
        };
        let verdict = verdict.trim_end_matches([':', '：', ' ']).to_owned();
        Some([&[verdict][..], &self.warnings, undone].concat().join("\n"))
    }

    /// The verdict in two or three words.
    pub fn label(&self) -> Option<&'static str> {
        Some(match self.state? {
            CheckState::Passed if self.warnings.is_empty() && self.undone.is_empty() => {
                "check passed"
            }
            CheckState::Passed => "check passed, with warnings",
            CheckState::Failed => "check failed",
            CheckState::Broken => "check broken",
            _ => "no check",
        })
    }
}
