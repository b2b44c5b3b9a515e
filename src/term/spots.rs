//! Finding URLs, paths and hashes in a line of cells.

use std::ops::Range;

use super::cell::{self, Cell, Flags, Hyperlink};

const SCHEMES: [&str; 6] = ["https", "http", "ftp", "file", "ssh", "git"];
/// In cells. A longer one is not taken for a URL.
pub const LONGEST_URL: usize = 4096;
const LONGEST_EXTENSION: usize = 5;
/// A terminal joins the pieces of a link that have the same id and the same target.
const LINK_ID: &str = "wrapped";

/// What a pane shows at one moment.
#[derive(Default)]
pub struct VisibleText {
    pub rows: Vec<String>,
    /// From the top.
    pub spots: Vec<Spot>,
}

/// A URL, a path or a hash that is in sight.
pub struct Spot {
    pub text: String,
    /// Whether `text` is the target of a link, which shows other words.
    pub is_disguised: bool,
    /// Each row that it is in, with the columns. There is at least one.
    pub pieces: Vec<(usize, Range<usize>)>,
}

impl VisibleText {
    /// Adds the `rows` of a line that are in sight.
    pub(super) fn add_line(&mut self, line: &[Cell], rows: &[Range<usize>]) {
        for (cells, text) in find(&Vec::from_iter(line)) {
            let piece = |(row, index): (&Range<usize>, usize)| {
                let (start, end) = (cells.start.max(row.start), cells.end.min(row.end));
                (start < end).then(|| (index, start - row.start..end - row.start))
            };
            let pieces: Vec<_> = rows.iter().zip(self.rows.len()..).filter_map(piece).collect();
            if !pieces.is_empty() {
                let is_disguised = !cell::text(&line[cells]).eq(text.chars());
                self.spots.push(Spot { text, is_disguised, pieces });
            }
        }
        for row in rows {
            let mut text = String::new();
            for cell in &line[row.clone()] {
                match cell {
                    _ if is_concealed(cell) => text.push(' '),
                    _ if cell::is_spacer(cell) => {}
                    _ => text.extend(cell::chars(cell)),
                }
            }
            self.rows.push(text);
        }
    }
}

pub fn is_web_address(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// Whether it could name a commit, or be a checksum.
pub fn is_hash(text: &str) -> bool {
    (7..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A link for each URL that the program has not made one of.
pub fn links(line: &[&Cell]) -> Vec<(Range<usize>, Hyperlink)> {
    let is_bare =
        |cells: &Range<usize>| line[cells.clone()].iter().all(|it| it.hyperlink().is_none());
    let link = |cells: Range<usize>| {
        let target = cell::link_target(&text_of(&line[cells.clone()]));
        (cells, Hyperlink::new(Some(LINK_ID), target))
    };
    urls(line).into_iter().filter(is_bare).map(link).collect()
}

/// Puts a line's links on its row that begins at `start`.
pub fn add_links(row: &mut [Cell], start: usize, links: &[(Range<usize>, Hyperlink)]) {
    for (cells, link) in links {
        let covered = row.iter_mut().take(cells.end.saturating_sub(start));
        for cell in covered.skip(cells.start.saturating_sub(start)) {
            cell.set_hyperlink(Some(link.clone()));
        }
    }
}

/// The cells of each, in order, with its text.
fn find(line: &[&Cell]) -> Vec<(Range<usize>, String)> {
    let mut found = Vec::new();
    let mut is_taken = vec![false; line.len()];
    let mut take = |cells: Range<usize>, text: String| {
        if !is_taken[cells.clone()].contains(&true) {
            is_taken[cells.clone()].fill(true);
            found.push((cells, text));
        }
    };
    // The right half of a wide character has no link of its own.
    let link_at = |at: usize| line[at.saturating_sub(cell::is_spacer(line[at]).into())].hyperlink();
    let mut start = 0;
    for run in Vec::from_iter((0..line.len()).map(link_at)).chunk_by(PartialEq::eq) {
        if let Some(link) = run[0].as_ref().filter(|link| is_web_address(link.uri())) {
            take(start..start + run.len(), link.uri().into());
        }
        start += run.len();
    }
    for cells in urls(line).into_iter().chain(names(line)) {
        take(cells.clone(), text_of(&line[cells]));
    }
    found.sort_by_key(|(cells, _)| cells.start);
    found
}

fn urls(line: &[&Cell]) -> Vec<Range<usize>> {
    let spells = |at: usize, text: &str| {
        line[at..].iter().take(text.len()).map(|cell| cell.c).eq(text.chars())
    };
    let mut found = Vec::new();
    let mut next = 0;
    while let Some(colon) = (next..line.len()).find(|at| line[*at].c == ':' && spells(*at, "://")) {
        let start =
            |scheme: &&str| colon.checked_sub(scheme.len()).filter(|at| spells(*at, scheme));
        next = colon + "://".len();
        if let Some(start) = SCHEMES.iter().find_map(start) {
            let length = url_length(&line[next..]);
            next += length;
            found.extend(Some(start..next).filter(|it| length > 0 && it.len() <= LONGEST_URL));
        }
    }
    found
}

/// How many cells after `://` belong to the URL, and not to the sentence or brackets around it.
fn url_length(rest: &[&Cell]) -> usize {
    let mut open_brackets = 0;
    let belongs = |cell: &&&Cell| match cell.c {
        '(' | '[' => {
            open_brackets += 1;
            true
        }
        ')' | ']' => {
            open_brackets -= 1;
            open_brackets >= 0
        }
        _ => is_letter_or(cell, "-._~:/?#@!$&*+,;=%"),
    };
    let length = rest.iter().take_while(belongs).count();
    length - rest[..length].iter().rev().take_while(|cell| ".,:;!?*([".contains(cell.c)).count()
}

/// The paths, each with any `:LINE:COLUMN` after it, and the hashes.
fn names(line: &[&Cell]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for mut word in runs(line, 0..line.len(), "/._-~+@") {
        word.end -= line[word.clone()].iter().rev().take_while(|cell| cell.c == '.').count();
        let text = text_of(&line[word.clone()]);
        if is_path(&text) {
            let with_line = word.end + number_length(&line[word.end..]);
            found.push(word.start..with_line + number_length(&line[with_line..]));
        } else if text.len() == 36 && is_hash(&text.replace('-', "")) {
            found.push(word);
        } else {
            found.extend(runs(line, word, "_").filter(|it| is_hash(&text_of(&line[it.clone()]))));
        }
    }
    found
}

/// The runs of letters, digits and `others` among these cells.
fn runs(line: &[&Cell], cells: Range<usize>, others: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = cells.start;
    line[cells].split(move |cell| !is_letter_or(cell, others)).filter_map(move |run| {
        let follows_wide_sign = run.first().is_some_and(|cell| cell::is_spacer(cell));
        let cells = start + usize::from(follows_wide_sign)..start + run.len();
        start = cells.end + 1;
        (!cells.is_empty()).then_some(cells)
    })
}

/// That of a colon and digits at the start, or zero.
fn number_length(rest: &[&Cell]) -> usize {
    let digits = rest.iter().skip(1).take_while(|cell| cell.c.is_ascii_digit()).count();
    if digits > 0 && rest[0].c == ':' { 1 + digits } else { 0 }
}

/// It has a slash and a letter, or is a name such as `main.rs` or `.gitignore`.
fn is_path(word: &str) -> bool {
    if word.contains('/') {
        return word.contains(char::is_alphabetic);
    }
    word.rsplit_once('.').is_some_and(|(stem, extension)| {
        let is_short = extension.len() <= LONGEST_EXTENSION;
        extension.starts_with(|c: char| c.is_ascii_lowercase())
            && (stem.is_empty() || stem.len() > 1 && !stem.ends_with('.') && is_short)
    })
}

/// The right half of any wide character counts as a letter.
fn is_letter_or(cell: &Cell, others: &str) -> bool {
    !is_concealed(cell)
        && (cell.c.is_alphanumeric() || cell::is_spacer(cell) || others.contains(cell.c))
}

fn is_concealed(cell: &Cell) -> bool {
    cell.flags.contains(Flags::HIDDEN)
}

fn text_of(cells: &[&Cell]) -> String {
    cells.iter().filter(|cell| !cell::is_spacer(cell)).flat_map(|cell| cell::chars(cell)).collect()
}

#[cfg(test)]
mod tests {
    use crate::term::testing::terminal;
    use crate::term::{CopyMode, VisibleText};

    fn visible_text(cols: u16, rows: u16, output: &str) -> VisibleText {
        let pane = terminal(cols, rows, output);
        CopyMode::new(&pane).visible_text(&pane)
    }

    #[test]
    fn urls_paths_and_hashes_are_told_from_the_words_around_them() {
        for (output, expected) in [
            ("See https://a.io/x?y=1&z=%20#f.", "https://a.io/x?y=1&z=%20#f"),
            ("[it](http://a.io/b_(c)), <ssh://h/r.git>", "http://a.io/b_(c) ssh://h/r.git"),
            ("见https://a.io/中文。'http://[::1]:80/'", "https://a.io/中文 http://[::1]:80/"),
            (" --> src/main.rs:12:5: error in ~/文件/a, .env.", "src/main.rs:12:5 ~/文件/a .env"),
            ("Update(README.md)，lib.rs:x", "README.md lib.rs"),
            ("3e8fae6..bd24345 sha256:00ff00ff", "3e8fae6 bd24345 00ff00ff"),
            ("123e4567-e89b-12d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
            ("e.g. 1/2 of v1.2.3, wait...then http:// abc123 x_3e8fae6", ""),
            ("\x1b]8;;https://a.io/1\x07PR 中\x1b]8;;file:///b\x07 ab.c", "https://a.io/1 ab.c"),
            ("https://a.io\x1b[8m.evil", "https://a.io"),
        ] {
            let texts: Vec<_> =
                visible_text(20, 9, output).spots.into_iter().map(|it| it.text).collect();
            assert_eq!(texts.join(" "), expected);
        }
    }

    #[test]
    fn one_that_begins_above_the_screen_is_whole() {
        let VisibleText { rows, spots } = visible_text(8, 2, "a.rs\r\n> https://a.io/long/path ok");
        assert_eq!(rows, ["ong/path", " ok"]);
        assert_eq!((spots.len(), &*spots[0].text), (1, "https://a.io/long/path"));
        assert_eq!((&spots[0].pieces[..], spots[0].is_disguised), (&[(0, 0..8)][..], false));
    }
}
