//! One line of a diff as rows of cells, with its number, its sign and its marks.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Side;
use super::style::SideLook;
use crate::git::{FileDiff, LONGEST_LINE, LineMarks, code};
use crate::ui::{Look, text};

/// The line's number, and a space.
pub const GUTTER: usize = 6;

/// A line that both files have is given its number on `side`. There is always at least one row.
pub fn rows(
    file: &FileDiff,
    position: usize,
    side: Side,
    width: usize,
    look: &Look,
) -> Vec<Line<'static>> {
    let line = &file.lines[position];
    let plain = SideLook { line: Style::new(), word: Style::new() };
    let (sign, sign_style, colors) = match line.as_bytes().first() {
        Some(b'+') => ("+", look.success, look.diff.added),
        Some(b'-') => ("-", look.danger, look.diff.removed),
        Some(b' ') => (" ", Style::new(), plain),
        _ => ("", Style::new(), SideLook { line: look.info, ..plain }),
    };
    let whole = if sign.is_empty() { line.trim_end_matches('\r') } else { code(line) };
    let (shown, rest) = whole.split_at(whole.floor_char_boundary(LONGEST_LINE));
    let mut spans = match file.marks.get().and_then(|marks| marks.get(position)) {
        Some(marks) => marked(shown, marks, colors, look),
        None => vec![Span::styled(shown, colors.line)],
    };
    if !rest.is_empty() {
        spans.push(Span::styled(format!(" … and {} bytes more", rest.len()), look.muted));
    }
    let mut rows = text::wrap_spans(&spans, width.saturating_sub(GUTTER + 1).max(2));
    rows.resize(rows.len().max(1), Line::default());
    let number =
        if sign.is_empty() { String::new() } else { number(file, position, side).to_string() };
    let gutter = Span::styled(format!("{number:>0$} ", GUTTER - 1), look.muted);
    // The sign has a column of its own, so that a wrapped line cannot seem to have one.
    let rows = text::hang(gutter, text::hang(Span::styled(sign, sign_style), rows));
    let tint = Style { bg: colors.line.bg, ..Style::new() };
    rows.into_iter().map(|row| row.style(tint)).collect()
}

/// A line's number in the file that has it, or on `side` if both have.
pub fn number(file: &FileDiff, position: usize, side: Side) -> u32 {
    let side = match file.lines[position].as_bytes().first() {
        Some(b'-') => Side::Old,
        Some(b'+') => Side::New,
        _ => side,
    };
    file.outline.numbers[position][side as usize]
}

fn marked<'a>(code: &'a str, marks: &LineMarks, colors: SideLook, look: &Look) -> Vec<Span<'a>> {
    let mut styles = vec![colors.line; code.len()];
    let syntax = marks.syntax.iter().filter(|_| colors.line.fg.is_none());
    let syntax = syntax.map(|(bytes, token)| (bytes, look.diff.token(*token)));
    for (bytes, over) in syntax.chain(marks.changed.iter().map(|bytes| (bytes, colors.word))) {
        for style in styles.get_mut(bytes.clone()).unwrap_or_default() {
            *style = style.patch(over);
        }
    }
    let mut rest = code;
    let span = |run: &[Style]| {
        let (text, after) = rest.split_at(run.len());
        rest = after;
        Span::styled(text, run[0])
    };
    styles.chunk_by(|one, next| one == next).map(span).collect()
}
