//! `assets/checks.toml`, and the patterns in it.

use std::sync::LazyLock;

use serde::Deserialize;

use super::obstacle::Kind;

pub static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/checks.toml")).expect("the tests read this file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub interpreters: Patterns,
    pub installers: Patterns,
    pub helper_scripts: Patterns,
    pub trailers: Patterns,
    pub obstacles: Vec<Signature>,
    pub runners: Vec<Runner>,
    pub tests: Tests,
    pub proposals: Vec<Proposal>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub kind: Kind,
    pub status: Option<i32>,
    #[serde(default)]
    pub named: bool,
    pub lines: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runner {
    pub programs: Patterns,
    pub scripts: bool,
    pub rules: Vec<String>,
    pub settings: Vec<Settings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub file: String,
    pub keys: Vec<String>,
    pub words: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tests {
    pub files: Patterns,
    pub starts: Vec<String>,
    pub skips: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub files: Vec<String>,
    pub rule: Option<String>,
    pub script: Option<String>,
    pub word: Option<String>,
    pub command: String,
}

#[derive(Default, Deserialize)]
pub struct Patterns(Vec<String>);

impl Patterns {
    pub fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| matches(pattern, text))
    }
}

/// Whether all of `text` fits `pattern`, in which `*` is any text.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let inner = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let after = |rest: &'_ str, part: &str| rest.find(part).map(|at| at + part.len());
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(inner, |rest, part| Some(&rest[after(rest, part)?..])).is_some()
    })
}

/// The shortest text that can stand for the `{}` of `pattern` in `line`.
pub fn capture<'a>(pattern: &str, line: &'a str) -> Option<&'a str> {
    let (before, after) = pattern.split_once("{}")?;
    let places = || line.char_indices().map(|(at, _)| at).chain([line.len()]);
    if !matches(&format!("{before}*{after}"), line) {
        return None;
    }
    places().rev().filter(|start| matches(before, &line[..*start])).find_map(|start| {
        let end = places().find(|end| *end > start && matches(after, &line[*end..]))?;
        Some(&line[start..end])
    })
}

/// Whether `text` holds `word` with no more of a name on either side.
pub fn has_word(text: &str, word: &str) -> bool {
    let goes_on = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(goes_on) && !text[at + word.len()..].starts_with(goes_on)
    })
}
