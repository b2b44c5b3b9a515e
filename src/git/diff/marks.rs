//! What helps to read a diff: the syntax of each line, and the words in it that changed.
//!
//! This takes too long for a loop, so a thread adds it to a diff that is already on screen.

use std::ops::Range;

use super::syntax::Syntaxes;
use super::{FileDiff, words};

/// In bytes. No more of a line is shown, and a longer one has no marks.
pub const LONGEST_LINE: usize = 1000;
/// Of one file's lines, only this many have marks.
const MOST_LINES: usize = 5000;
/// No file is begun after this many lines.
const MOST_LINES_IN_ALL: usize = 50_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Comment,
    String,
    Constant,
    Keyword,
    Function,
    Type,
}

/// The ranges are bytes of the line's [`code`], in order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LineMarks {
    pub syntax: Vec<(Range<usize>, Token)>,
    pub changed: Vec<Range<usize>>,
}

/// A line without its sign and its line ending.
pub fn code(line: &str) -> &str {
    line.get(1..).unwrap_or_default().trim_end_matches('\r')
}

/// Marks the files that have no marks, while `is_wanted`, and calls `done` after each. This blocks.
pub fn add_marks<'a>(
    files: impl Iterator<Item = &'a FileDiff>,
    is_wanted: impl Fn() -> bool,
    done: impl Fn(),
) {
    let mut syntaxes = None;
    let mut count = 0;
    for file in files.filter(|file| !file.lines.is_empty()) {
        let lines = &file.lines[..file.lines.len().min(MOST_LINES)];
        if count >= MOST_LINES_IN_ALL || !is_wanted() {
            break;
        }
        count += lines.len();
        if file.marks.get().is_some() {
            continue;
        }
        let tokens = syntaxes.get_or_insert_with(Syntaxes::load).tokens(&file.path, lines);
        let marks = tokens.zip(words::changed(lines)).take_while(|_| is_wanted());
        let marks: Vec<_> = marks.map(|(syntax, changed)| LineMarks { syntax, changed }).collect();
        if marks.len() == lines.len() && file.marks.set(marks).is_ok() {
            done();
        }
    }
    if syntaxes.take().is_some() {
        return_freed_memory();
    }
}

/// A grammar's expressions are tens of megabytes in small pieces, which glibc would keep.
fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_file_is_marked_only_at_its_start_and_an_unwanted_one_not_at_all() {
        let lines = "+x\n".repeat(MOST_LINES + 1);
        let file = FileDiff::of_lines("notes", &lines);
        add_marks([&file].into_iter(), || false, || {});
        assert_eq!(file.marks.get(), None);
        add_marks([&file].into_iter(), || true, || {});
        assert_eq!(file.marks.get().map(Vec::len), Some(MOST_LINES));
    }
}
