//! A user's TOML file laid over our defaults, with mistakes traced to their line and key.

use std::fmt;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::store;

const MAX_FILE: u64 = 1 << 20;

pub struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

/// A file that does not exist reads as empty.
pub fn read(path: &Path) -> Result<String> {
    match store::read_text_within(path, MAX_FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        result => result.with_context(|| format!("cannot read {}", path.display())),
    }
}

impl Source<'_> {
    pub fn over<T: DeserializeOwned>(&self, defaults: &str) -> Result<T> {
        // The parser would keep CRLF inside a multi-line string.
        let source = Source { text: &self.text.replace("\r\n", "\n"), ..*self };
        let mut table = DeTable::parse(defaults)?;
        let own = DeTable::parse(source.text).map_err(|error| source.toml_error(&error))?;
        merge(table.get_mut(), own.into_inner());
        T::deserialize(Deserializer::from(table)).map_err(|error| source.toml_error(&error))
    }

    /// Every key of the file, as its dotted path and where it is written; tables first.
    fn keys(&self) -> Vec<(String, Range<usize>)> {
        fn walk(table: &DeTable, prefix: &str, found: &mut Vec<(String, Range<usize>)>) {
            for (key, value) in table {
                let path = format!("{prefix}{}", key.get_ref());
                found.push((path.clone(), key.span().start..value.span().end.max(key.span().end)));
                if let DeValue::Table(inner) = value.get_ref() {
                    walk(inner, &format!("{path}."), found);
                }
            }
        }
        let mut found = Vec::new();
        walk(DeTable::parse_recoverable(self.text).0.get_ref(), "", &mut found);
        found
    }

    fn toml_error(&self, error: &toml::de::Error) -> Error {
        let at = error.span().map_or(0, |span| span.start);
        let holds = |(_, span): &(String, Range<usize>)| span.start <= at && at <= span.end;
        let key = self.keys().into_iter().rfind(holds).map(|(path, _)| path);
        // A line that does not parse has no key, but begins with what was meant as one.
        let line = self.text.lines().nth(self.line(at) - 1).unwrap_or_default();
        let written = line.split('=').next().unwrap_or_default().trim();
        self.error(at, key.as_deref().unwrap_or(written), error.message())
    }

    /// Whether the file itself has `key`, a dotted path.
    pub fn has(&self, key: &str) -> bool {
        self.keys().iter().any(|(path, _)| path == key)
    }

    /// An error in the value of `key`, a dotted path.
    pub fn error_in(&self, key: &str, message: impl fmt::Display) -> Error {
        let at = self.keys().into_iter().find(|(path, _)| path == key);
        self.error(at.map_or(0, |(_, span)| span.start), key, message)
    }

    fn line(&self, at: usize) -> usize {
        self.text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1
    }

    fn error(&self, at: usize, key: &str, message: impl fmt::Display) -> Error {
        let name = self.path.file_name().unwrap_or_default().display();
        anyhow!("{name}:{}: {key}: {message}", self.line(at))
    }
}

fn merge<'a>(base: &mut DeTable<'a>, over: DeTable<'a>) {
    for (key, mut value) in over {
        // A key binding is replaced whole: a new `run` must not inherit the old `help`.
        if let DeValue::Table(own) = value.get_mut()
            && let Some(DeValue::Table(default)) = base.get_mut(&key).map(|value| value.get_mut())
            && !default.contains_key("run")
        {
            merge(default, std::mem::take(own));
        } else {
            base.insert(key, value);
        }
    }
}
