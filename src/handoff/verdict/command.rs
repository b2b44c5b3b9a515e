//! As much of the shell's grammar as it takes to see which programs a check starts.

use std::path::{Component, Path, PathBuf};

use super::known::KNOWN;

/// Words that only put another command to work.
const PREFIXES: [&str; 9] = ["!", "{", "do", "else", "env", "exec", "if", "then", "time"];

#[derive(Debug, Default, Clone)]
pub struct Word {
    /// As it was written.
    pub raw: String,
    /// Without its quotes.
    pub text: String,
}

/// One program with its arguments. Redirections are left out.
#[derive(Debug, Default)]
pub struct Call {
    /// The variables that are set before the program's name.
    pub variables: Vec<Word>,
    pub words: Vec<Word>,
}

#[derive(Debug, Default)]
pub struct Line {
    pub calls: Vec<Call>,
    /// It has a condition, a fallback or a subshell, so not every call need be reached.
    pub branches: bool,
    word: Word,
    call: Call,
    /// The next word is the file of a redirection.
    redirects: bool,
}

impl Line {
    pub fn parse(text: &str) -> Self {
        let mut line = Self::default();
        let mut quote = None;
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match (quote, c) {
                (None | Some('"'), '\\') => match chars.next() {
                    Some('\n') | None => {}
                    Some(next) => {
                        line.word.raw.push(c);
                        line.push(next);
                    }
                },
                (None, '\'' | '"') => {
                    quote = Some(c);
                    line.word.raw.push(c);
                }
                (Some(open), _) if open == c => {
                    quote = None;
                    line.word.raw.push(c);
                }
                (None | Some('"'), '`' | '$') if c == '`' || chars.peek() == Some(&'(') => {
                    line.branches = true;
                    line.push(c);
                }
                (Some(_), _) => line.push(c),
                (None, '#') if line.word.raw.is_empty() => {
                    while chars.next_if(|next| *next != '\n').is_some() {}
                }
                (None, '<' | '>') => {
                    if line.word.raw.chars().all(|c| c.is_ascii_digit()) {
                        line.word = Word::default();
                    }
                    line.end_word();
                    line.branches |= c == '<' && chars.peek() == Some(&'<');
                    line.redirects = true;
                    chars.next_if_eq(&'&');
                }
                (None, ';' | '&' | '|' | '\n' | '(' | ')') => {
                    line.branches |= c == '(' || c == '|' && chars.peek() == Some(&'|');
                    line.end_call();
                }
                (None, _) if c.is_whitespace() => line.end_word(),
                (None, _) => line.push(c),
            }
        }
        line.end_call();
        line
    }

    fn push(&mut self, c: char) {
        self.word.raw.push(c);
        self.word.text.push(c);
    }

    fn end_word(&mut self) {
        let word = std::mem::take(&mut self.word);
        if word.raw.is_empty() || std::mem::take(&mut self.redirects) {
            return;
        }
        let is_first = self.call.words.is_empty();
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.branches |= is_first && ["case", "for", "if", "until", "while"].contains(&&*word.raw);
        if is_first && word.raw.split_once('=').is_some_and(|(name, _)| is_name(name)) {
            self.call.variables.push(word);
        } else if !is_first || !PREFIXES.contains(&&*word.raw) {
            self.call.words.push(word);
        }
    }

    fn end_call(&mut self) {
        self.end_word();
        let call = std::mem::take(&mut self.call);
        if !call.words.is_empty() || !call.variables.is_empty() {
            self.calls.push(call);
        }
    }

    /// Whether one of its words is `name`, or a path that ends `name`.
    pub fn names(&self, name: &str) -> bool {
        let name = tidy(name.as_ref());
        let mut words = self.calls.iter().flat_map(|call| &call.words);
        words.any(|word| {
            let word = tidy(word.text.as_ref());
            word == name || name.is_absolute() && word.file_name().is_some() && name.ends_with(word)
        })
    }
}

impl Call {
    pub fn program(&self) -> &str {
        self.words.first().map_or("", |word| &word.text)
    }

    /// The file that an interpreter is given to run, or that the shell is to read.
    pub fn script(&self) -> Option<&Word> {
        let program = file_name(self.program());
        let is_shell = program.ends_with("sh");
        let is_flag = |word: &&Word| is_shell && ["-e", "-u", "-x", "-eu"].contains(&&*word.text);
        let first = self.words.iter().skip(1).find(|word| !is_flag(word))?;
        let reads = KNOWN.interpreters.matches(program) || [".", "source"].contains(&program);
        Some(first).filter(|first| reads && !first.text.starts_with('-'))
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Without `.`, and with each `..` resolved as far as the path itself allows.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => _ = tidied.pop(),
            part => tidied.push(part),
        }
    }
    tidied
}
