//! Reading the part of a project's file that says what a check does.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::known::{Settings, has_word};

/// Rules and variables that change what every rule does.
const ALWAYS_READ: [&str; 5] = [".IGNORE", ".DEFAULT_GOAL", ".SHELLFLAGS", "MAKEFLAGS", "SHELL"];

/// Without a byte order mark, line endings, spaces at a line's end or blank lines.
pub fn cleaned(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end);
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A script of a `package.json`.
pub fn script(package: &str, name: &str) -> Option<String> {
    let package: Value = serde_json::from_str(package).ok()?;
    package["scripts"][name].as_str().map(str::to_owned)
}

/// What counts of a settings file, in a form that can be compared.
pub fn settings(wanted: &Settings, path: &Path, text: &str) -> Vec<Value> {
    if wanted.keys.is_empty() {
        let counts = |line: &&str| {
            wanted.words.is_empty() || wanted.words.iter().any(|word| line.contains(word))
        };
        return text.lines().filter(counts).map(Value::from).collect();
    }
    let document: Option<Value> = match path.extension().and_then(|it| it.to_str()) {
        Some("json") => serde_json::from_str(text).ok(),
        Some("toml") => toml::from_str(text).ok(),
        _ => {
            return wanted
                .keys
                .iter()
                .flat_map(|key| section(text, key))
                .map(Value::from)
                .collect();
        }
    };
    let at =
        |key: &String| document.as_ref()?.pointer(&format!("/{}", key.replace('.', "/"))).cloned();
    wanted.keys.iter().filter_map(at).collect()
}

/// The lines of a section of an INI file.
fn section<'a>(text: &'a str, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let heading = format!("[{name}]");
    let lines = text.lines().skip_while(move |line| *line != heading).skip(1);
    lines.take_while(|line| !line.starts_with('['))
}

/// A Makefile or a justfile.
pub struct Rules<'a>(Vec<Rule<'a>>);

/// A rule, or a variable.
struct Rule<'a> {
    names: Vec<&'a str>,
    is_variable: bool,
    /// The prerequisites, or the value.
    rest: &'a str,
    recipe: Vec<&'a str>,
}

impl<'a> Rules<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut rules: Vec<Rule> = Vec::new();
        for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
            if line.starts_with([' ', '\t']) {
                if let Some(rule) = rules.last_mut() {
                    rule.recipe.push(line.trim_start());
                }
            } else if let Some(at) = line.find([':', '=']) {
                let (names, rest) = line.split_at(at);
                let is_variable = rest.trim_start_matches(':').starts_with('=');
                let names = names.trim_end_matches(['?', '+']).split_whitespace();
                let names = names.filter(|name| *name != "export").collect();
                rules.push(Rule { names, is_variable, rest, recipe: Vec::new() });
            }
        }
        Self(rules)
    }

    pub fn has(&self, target: &str) -> bool {
        self.0.iter().any(|rule| !rule.is_variable && rule.names.contains(&target))
    }

    /// The one that is made when none is named.
    pub fn first(&self) -> Option<&'a str> {
        let targets = self.0.iter().filter(|rule| !rule.is_variable).flat_map(|rule| &rule.names);
        targets.copied().find(|name| !name.starts_with('.'))
    }

    /// The lines of a target, of the targets that it needs, and of the variables that those use.
    pub fn lines_of(&self, target: &str) -> Vec<&'a str> {
        let is_root = |name: &&str| *name == target || ALWAYS_READ.contains(name);
        let mut reached = BTreeSet::new();
        let mut due: Vec<usize> =
            (0..self.0.len()).filter(|at| self.0[*at].names.iter().any(is_root)).collect();
        while let Some(at) = due.pop() {
            if reached.insert(at) {
                due.extend((0..self.0.len()).filter(|other| self.0[at].uses(&self.0[*other])));
            }
        }
        let rules = reached.into_iter().map(|at| &self.0[at]);
        rules.flat_map(|rule| [rule.rest].into_iter().chain(rule.recipe.iter().copied())).collect()
    }
}

impl Rule<'_> {
    fn uses(&self, other: &Self) -> bool {
        other.names.iter().any(|name| {
            let is_called = |line: &&str| {
                (other.is_variable || line.contains("(MAKE)")) && has_word(line, name)
            };
            let is_needed = self.rest.split([' ', ':', '\t']).any(|word| word == *name);
            is_needed || is_called(&self.rest) || self.recipe.iter().any(is_called)
        })
    }
}
