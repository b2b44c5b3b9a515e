//! What a search looks for.

use std::ops::Range;
use std::sync::Arc;

use regex_automata::meta::{BuildError, Regex};
use regex_automata::util::syntax;

use super::text::Wrapped;
use crate::term::cell::{self, Cell};

/// Text without any of these means only itself.
const SPECIAL: &str = r"\.+*?()|[]{}^$";
/// In bytes. It bounds the time to compile an expression, which is done for each key typed.
const LARGEST_REGEX: usize = 1 << 20;

/// Case matters only if it has a capital.
#[derive(Debug, Clone, Default)]
pub struct Pattern {
    pub text: String,
    /// None for plain text. An error says why the text is no regular expression.
    regex: Option<Result<Arc<Regex>, String>>,
}

impl Pattern {
    pub fn plain(text: String) -> Self {
        Self { text, regex: None }
    }

    /// Finds the text itself, and also what it matches as a regular expression, if it is one.
    pub fn new(text: String) -> Self {
        let regex = text.contains(|c| SPECIAL.contains(c)).then(|| compile(&text));
        Self { text, regex }
    }

    /// What to say when it is nowhere.
    pub fn not_found(&self) -> String {
        match &self.regex {
            Some(Err(fault)) => format!("not found: {} (as an expression: {fault})", self.text),
            _ => format!("not found: {}", self.text),
        }
    }

    /// The cells of each match in a line. None is empty.
    pub fn matches(&self, line: &Wrapped) -> Vec<Range<usize>> {
        let (found, offsets): (Vec<_>, _) = if let Some(Ok(regex)) = &self.regex {
            let (text, offsets) = spell(&line.cells[..line.length], false);
            (regex.find_iter(&text).map(|found| found.range()).collect(), offsets)
        } else {
            let (text, offsets) = spell(&line.cells, !self.text.contains(char::is_uppercase));
            (text.match_indices(&self.text).map(|(at, it)| at..at + it.len()).collect(), offsets)
        };
        let found = found.into_iter().filter(|bytes| !bytes.is_empty());
        found.map(|bytes| offsets[bytes.start]..line.after(offsets[bytes.end - 1])).collect()
    }
}

fn compile(text: &str) -> Result<Arc<Regex>, String> {
    let itself: String = text.chars().map(|c| format!(r"\x{{{:x}}}", u32::from(c))).collect();
    // The capital in `\S` is no letter to be found.
    let mut pairs = " ".chars().chain(text.chars()).zip(text.chars());
    let has_capital = pairs.any(|(before, c)| before != '\\' && c.is_uppercase());
    let config = Regex::config().nfa_size_limit(Some(LARGEST_REGEX)).dfa(false).onepass(false);
    let syntax = syntax::Config::new().case_insensitive(!has_capital);
    // The text itself goes first, or an expression such as `||` would hide it with an empty match.
    let built = Regex::builder().configure(config).syntax(syntax).build_many(&[&itself, text]);
    built.map(Arc::new).map_err(|error| cause(&error))
}

fn cause(error: &BuildError) -> String {
    let Some(report) = error.syntax_error().map(ToString::to_string) else {
        return "too large".into();
    };
    // The lines before the last draw the expression.
    report.lines().last().unwrap_or_default().trim_start_matches("error: ").into()
}

/// The text of these cells, and for each of its bytes the cell that it came from.
fn spell(cells: &[Cell], in_lower_case: bool) -> (String, Vec<usize>) {
    let mut text = String::with_capacity(cells.len());
    let mut offsets = Vec::with_capacity(cells.len());
    for (offset, cell) in cells.iter().enumerate().filter(|(_, it)| !cell::is_spacer(it)) {
        for c in cell::chars(cell) {
            if !in_lower_case || c.is_ascii_lowercase() {
                text.push(c);
            } else {
                text.extend(c.to_lowercase());
            }
        }
        offsets.resize(text.len(), offset);
    }
    (text, offsets)
}
