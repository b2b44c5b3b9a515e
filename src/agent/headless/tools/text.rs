//! What the tools make of a file's contents.

use anyhow::{Context, Result, ensure};

use super::MAX_OUTPUT;

const MAX_LINE_CHARACTERS: usize = 2000;

/// At most `count` lines from line `first`, each after its number.
pub fn numbered(contents: &[u8], first: usize, count: usize) -> Result<String> {
    ensure!(!contents.contains(&0), "this is not a text file");
    let text = String::from_utf8_lossy(contents);
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let mut shown = String::new();
    for (index, (number, line)) in lines.skip(first.saturating_sub(1)).enumerate() {
        if index == count || shown.len() > MAX_OUTPUT {
            return Ok(shown + &format!("[The file goes on at line {number}.]"));
        }
        shown += &format!("{number}\t{}\n", shortened(line));
    }
    Ok(if shown.is_empty() { "[There are no lines here.]".into() } else { shown })
}

pub fn shortened(line: &str) -> String {
    match line.char_indices().nth(MAX_LINE_CHARACTERS) {
        Some((end, _)) => format!("{} [The line is cut here.]", &line[..end]),
        None => line.into(),
    }
}

/// `contents` with `old` replaced by `new`.
pub fn replaced(contents: &[u8], old: &str, new: &str, everywhere: bool) -> Result<String> {
    let text = str::from_utf8(contents).context("the file is not in UTF-8")?;
    ensure!(!old.is_empty(), "old_string is empty");
    // Lines are shown without their ends, so the model knows only line feeds.
    let has_crlf =
        text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count();
    let [old, new] = [old, new].map(|part| match has_crlf {
        true => part.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => part.into(),
    });
    let count = text.matches(&old).count();
    ensure!(count > 0, "old_string is not in the file");
    ensure!(count == 1 || everywhere, "old_string occurs {count} times: give more of the text");
    Ok(text.replace(&old, &new))
}
