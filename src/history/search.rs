//! Finds words in what the user and an agent said.

use std::cell::RefCell;
use std::path::Path;

use crate::agent::cli::Cli;
use crate::agent::log::{Speaker, entries};

/// In words: what an excerpt has before the one that was found, and in all.
const WORDS_BEFORE: usize = 4;
const EXCERPT_WORDS: usize = 16;
/// In characters, since not every script has spaces.
const MAX_EXCERPT: usize = 200;

/// Words that must all be in a conversation, in any order and case.
pub struct Search(Vec<String>);

impl Search {
    /// None if `text` has no word.
    pub fn new(text: &str) -> Option<Self> {
        let words: Vec<_> = text.split_whitespace().map(str::to_lowercase).collect();
        (!words.is_empty()).then_some(Self(words))
    }

    /// An excerpt around the first word found, if all are there. It is empty if the title has all.
    pub fn find(&self, cli: Cli, log: &Path, title: &str) -> Option<String> {
        let title = title.to_lowercase();
        let missing: Vec<_> = self.0.iter().filter(|word| !title.contains(*word)).collect();
        if missing.is_empty() {
            return Some(String::new());
        }
        let missing = RefCell::new(missing);
        let is_worth_parsing = |line: &str| {
            let line = line.to_ascii_lowercase();
            missing.borrow().iter().any(|word| line.contains(plainest_piece(word)))
        };
        let parts = cli.parts(log);
        let entries = parts.iter().flat_map(|part| entries(part, is_worth_parsing));
        let messages = entries.flat_map(|entry| cli.messages(&entry));
        let mut excerpt = None;
        for message in messages.filter(|it| matches!(it.speaker, Speaker::User | Speaker::Agent)) {
            let text = message.text.to_lowercase();
            let mut missing = missing.borrow_mut();
            if let Some(word) = missing.iter().find(|word| text.contains(**word)) {
                excerpt.get_or_insert_with(|| around(word, &message.text));
            }
            missing.retain(|word| !text.contains(*word));
            if missing.is_empty() {
                return excerpt;
            }
        }
        None
    }
}

/// The longest piece of a word that JSON never escapes, and whose case is that of ASCII.
fn plainest_piece(word: &str) -> &str {
    let pieces = word.split(|c: char| !c.is_ascii_alphanumeric());
    pieces.max_by_key(|piece| piece.len()).unwrap_or_default()
}

fn around(word: &str, text: &str) -> String {
    let position = text.split_whitespace().position(|it| it.to_lowercase().contains(word));
    let words = text.split_whitespace().skip(position.unwrap_or(0).saturating_sub(WORDS_BEFORE));
    words.take(EXCERPT_WORDS).collect::<Vec<_>>().join(" ").chars().take(MAX_EXCERPT).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::cli;
    use crate::agent::log::write_log;

    #[test]
    fn every_word_has_to_be_in_the_title_or_in_what_was_said() {
        let folder = tempfile::tempdir().unwrap();
        let said = [
            ("user", "one two three four five six\nÉcole \"quoted\" C:\\dir"),
            ("toolResult", "noise"),
            ("assistant", "修复了 the Login"),
        ];
        let entries = said
            .map(|(role, text)| json!({"message": {"role": role, "content": [{"text": text}]}}));
        let log = write_log(&folder.path().join("log"), &entries);
        let find = |text| Search::new(text).unwrap().find(cli::named("pi").unwrap(), &log, "Title");

        assert_eq!(find("LOGIN title").unwrap(), "修复了 the Login");
        assert!(find("login six").unwrap().starts_with("two three four five six École"));
        assert_eq!(find("title").unwrap(), "");
        for text in ["école", "\"quoted\"", "c:\\dir", "修复"] {
            assert!(find(text).is_some(), "{text}");
        }
        for text in ["noise", "role", "login absent"] {
            assert_eq!(find(text), None, "{text}");
        }
    }
}
