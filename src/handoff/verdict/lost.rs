//! The tests that work has deleted or switched off.

use std::collections::BTreeSet;
use std::path::Path;

use super::known::KNOWN;
use crate::git::{Change, FileDiff};

/// Each file that has lost tests, in words. A test that moved or was renamed is not lost.
pub fn deleted(files: &[FileDiff]) -> Vec<String> {
    let kept: BTreeSet<&str> = files.iter().flat_map(|file| tests(file, '-')).collect();
    let describe = |file: &FileDiff| {
        let (before, after) = (tests(file, '+'), tests(file, '-'));
        let gone = before.iter().filter(|test| !kept.contains(*test)).count();
        let count = gone.min(before.len().saturating_sub(after.len()));
        let path = file.path.display();
        match &file.change {
            Change::Deleted if is_test(&file.path) && (count > 0 || before.is_empty()) => {
                Some(path.to_string())
            }
            Change::RenamedFrom(old) if rank(&file.path) < rank(old) => {
                Some(format!("{} (now {path})", old.display()))
            }
            _ => (count > 0).then(|| format!("{count} in {path}")),
        }
    };
    files.iter().filter_map(describe).collect()
}

/// The files in which more tests are skipped than before.
pub fn skipped(files: &[FileDiff]) -> Vec<String> {
    let skips = |file: &FileDiff, sign| {
        let lines = file.lines.iter().filter(|line| line.starts_with(sign));
        lines.filter(|line| KNOWN.tests.skips.iter().any(|skip| line.contains(skip))).count()
    };
    // A skip that comes with a new test switches nothing off.
    let skips_more = |file: &&FileDiff| {
        let new_tests = tests(file, '-').len().saturating_sub(tests(file, '+').len());
        let has_tests = is_test(&file.path) || !tests(file, '+').is_empty();
        file.change != Change::Added && has_tests && skips(file, '+') > skips(file, '-') + new_tests
    };
    files.iter().filter(skips_more).map(|file| file.path.display().to_string()).collect()
}

fn is_test(path: &Path) -> bool {
    KNOWN.tests.files.matches(&format!("/{}", path.display()))
}

/// Whether a runner would take it for a test by its own name, or else by its directory.
fn rank(path: &Path) -> (bool, bool) {
    (is_test(path.file_name().unwrap_or_default().as_ref()), is_test(path))
}

/// The lines that name a test in the file's hunks, without the lines that begin with `left_out`.
fn tests(file: &FileDiff, left_out: char) -> Vec<&str> {
    let side = file.lines.iter().filter(|line| !line.starts_with([left_out, '@', '\\']));
    let mut lines = side.map(|line| line.get(1..).unwrap_or_default().trim());
    let is_attribute = |line: &str| line.starts_with(['#', '@', '[']) && !line.ends_with('{');
    let mut found = Vec::new();
    while let Some(line) = lines.next() {
        if KNOWN.tests.starts.iter().any(|start| line.starts_with(start)) {
            let named = is_attribute(line).then(|| lines.find(|next| !is_attribute(next)));
            found.push(named.flatten().unwrap_or(line));
        }
    }
    found
}
