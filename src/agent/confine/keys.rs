//! Telling a key, in a variable or in a line of settings.

use std::ffi::OsStr;

use serde::{Deserialize, Serialize};

/// Shorter text that begins like a key is a word.
const SHORTEST_TOKEN: usize = 20;
const SWITCHES: [&str; 9] = ["", "0", "1", "true", "false", "yes", "no", "on", "off"];

/// `assets/confinement.toml` says what each field means.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    words: Vec<String>,
    endings: Vec<String>,
    names: Vec<String>,
    harmless: Vec<String>,
    prefixes: Vec<String>,
    phrases: Vec<String>,
}

impl Keys {
    pub fn is_in_variable(&self, name: &OsStr, value: &OsStr) -> bool {
        let value = value.to_string_lossy();
        (self.is_name(&name.to_string_lossy()) && !is_switch(&value)) || self.is_in_text(&value)
    }

    /// Reads `name = value`, `name: value`, `<name>value` and fish's `set -x name value`.
    pub fn is_in_line(&self, line: &str) -> bool {
        let line = line.trim();
        let assignment = match line.strip_prefix("set ") {
            Some(rest) => {
                let mut words = rest.split_whitespace().filter(|word| !word.starts_with('-'));
                words.next().zip(words.next())
            }
            None => line.split_once('=').or(line.split_once('>')).or(line.split_once(": ")),
        };
        let assigns_key = assignment.is_some_and(|(before, value)| {
            let name = before.trim().rsplit([' ', ':']).next().unwrap_or_default();
            let value = value.trim().trim_matches(['"', '\'']);
            // What is fetched from elsewhere is not in this line.
            let is_literal = !value.starts_with(['$', '`', '(', '~', '/']);
            let is_setting = !line.starts_with("alias ");
            is_setting && self.is_name(name) && is_literal && !is_switch(value)
        });
        assigns_key || self.is_in_text(line)
    }

    fn is_name(&self, name: &str) -> bool {
        let lower = name.to_lowercase();
        let is_telling = |word: &str| {
            self.words.iter().any(|known| known == word)
                || self.endings.iter().any(|ending| word.ends_with(ending))
        };
        let has_word = lower.split(|c: char| !c.is_alphabetic()).any(is_telling);
        (has_word || matches(&self.names, name)) && !matches(&self.harmless, name)
    }

    fn is_in_text(&self, text: &str) -> bool {
        let is_token = |word: &str| {
            word.len() >= SHORTEST_TOKEN
                && word.contains(|c: char| c.is_ascii_digit())
                && self.prefixes.iter().any(|prefix| word.starts_with(prefix))
        };
        // A folder's name in a path is not taken for one.
        let mut words = text
            .split(|c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c))
            .map(|word| word.trim_start_matches("//"));
        words.any(is_token)
            || self.phrases.iter().any(|phrase| text.contains(phrase))
            || text.split("://").skip(1).any(has_password)
    }
}

/// Whether a command line holds a key, as in `TOKEN=… npm start`, `--api-key=…` or `--token …`.
pub fn is_key_in_command(line: &str) -> bool {
    let keys = &super::known::KNOWN.keys;
    let words: Vec<_> = line.split_whitespace().collect();
    let is_option_and_value = |pair: &&[&str]| {
        pair[0].starts_with("--") && !pair[0].contains('=') && !pair[1].starts_with('-')
    };
    keys.is_in_text(line)
        || words.iter().any(|word| keys.is_in_line(word))
        || words.windows(2).filter(is_option_and_value).any(|it| keys.is_in_line(&it.join("=")))
}

/// Whether `name` is among `patterns`, in which `*` stands for any text.
pub fn matches(patterns: &[String], name: &str) -> bool {
    let options = glob::MatchOptions { case_sensitive: false, ..glob::MatchOptions::new() };
    let mut patterns = patterns.iter().filter_map(|pattern| glob::Pattern::new(pattern).ok());
    patterns.any(|pattern| pattern.matches_with(name, options))
}

fn is_switch(value: &str) -> bool {
    SWITCHES.iter().any(|switch| switch.eq_ignore_ascii_case(value))
}

/// For what follows a URL's `://`.
fn has_password(address: &str) -> bool {
    let authority = address.split(['/', ' ']).next().unwrap_or_default();
    let password = authority.rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
    password.is_some_and(|(_, password)| !password.is_empty() && !password.starts_with('$'))
}
