//! What the screen, the history and the canvas agree on about a cell.

use std::iter;

pub use alacritty_terminal::term::cell::{Cell, Flags, Hyperlink};
pub use alacritty_terminal::vte::ansi::{Color, NamedColor};

use super::Rgb;

pub const FOREGROUND: Color = Color::Named(NamedColor::Foreground);
pub const BACKGROUND: Color = Color::Named(NamedColor::Background);

/// The most characters that a cell holds after its first. The longest emoji has nine.
pub const MAX_MARKS: usize = 15;

/// The first cell of a tab that passed over blank cells, and each of its others. Both show as
/// spaces, and no other control character is ever in a cell.
pub const TAB: char = '\t';
pub const TAB_REST: char = '\x0b';

/// Alacritty does not blink, and leaves this bit free.
pub const BLINK: Flags = Flags::from_bits_retain(1 << 15);
/// The flags that say where a cell stands in its row, as opposed to how it looks.
const LAYOUT: Flags = WRAPPING.union(Flags::WIDE_CHAR).union(Flags::WIDE_CHAR_SPACER);
pub const WRAPPING: Flags = Flags::WRAPLINE.union(Flags::LEADING_WIDE_CHAR_SPACER);
/// The flags that show on a space.
const INKED: Flags = Flags::INVERSE.union(Flags::ALL_UNDERLINES).union(Flags::STRIKEOUT);

/// Everything that SGR sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Style {
    pub fg: Color,
    pub bg: Color,
    pub underline: Option<Color>,
    pub flags: Flags,
}

impl Style {
    pub const PLAIN: Self =
        Self { fg: FOREGROUND, bg: BACKGROUND, underline: None, flags: Flags::empty() };

    #[inline]
    pub fn of(cell: &Cell) -> Self {
        let flags = cell.flags.difference(LAYOUT);
        Self { fg: cell.fg, bg: cell.bg, underline: cell.underline_color(), flags }
    }

    pub fn apply(self, cell: &mut Cell) {
        cell.fg = self.fg;
        cell.bg = self.bg;
        cell.flags = cell.flags.intersection(LAYOUT) | self.flags;
        if cell.underline_color() != self.underline {
            cell.set_underline_color(self.underline);
        }
    }

    /// Whether a space in this style shows only its background.
    pub fn leaves_spaces_blank(self) -> bool {
        !self.flags.intersects(INKED)
    }
}

/// One of the sixteen colours of SGR 30-37 and 90-97.
pub fn ansi(index: u8) -> Color {
    use NamedColor::*;
    const NORMAL: [NamedColor; 8] = [Black, Red, Green, Yellow, Blue, Magenta, Cyan, White];
    let color = NORMAL[usize::from(index % 8)];
    Color::Named(if index < 8 { color } else { color.to_bright() })
}

/// A colour's place in a palette: 0 to 255, then foreground and background. RGB has none.
pub fn slot(color: Color) -> Option<usize> {
    match color {
        Color::Named(name) => Some(name as usize),
        Color::Indexed(index) => Some(usize::from(index)),
        Color::Spec(_) => None,
    }
}

impl From<Rgb> for Color {
    fn from(Rgb(r, g, b): Rgb) -> Self {
        Self::Spec(alacritty_terminal::vte::ansi::Rgb { r, g, b })
    }
}

#[inline]
pub fn is_wide(cell: &Cell) -> bool {
    cell.flags.contains(Flags::WIDE_CHAR)
}

/// Whether this is the right half of a wide character.
#[inline]
pub fn is_spacer(cell: &Cell) -> bool {
    cell.flags.contains(Flags::WIDE_CHAR_SPACER)
}

/// The right half that goes with a wide character.
#[inline]
pub fn spacer_for(wide: &Cell) -> Cell {
    let flags = wide.flags.difference(LAYOUT) | Flags::WIDE_CHAR_SPACER;
    Cell { c: ' ', fg: wide.fg, bg: wide.bg, flags, extra: None }
}

/// The cell's first character as it is drawn, which for a tab is a space.
#[inline]
pub fn glyph(cell: &Cell) -> char {
    cell.c.max(' ')
}

/// Whether two cells, side by side, are parts of one tab.
pub fn share_tab(left: &Cell, right: &Cell) -> bool {
    matches!(left.c, TAB | TAB_REST) && right.c == TAB_REST
}

/// Whether the cell shows nothing but its background.
#[inline]
pub fn is_blank(cell: &Cell) -> bool {
    glyph(cell) == ' '
        && cell.extra.is_none()
        && !cell.flags.intersects(INKED | Flags::WIDE_CHAR_SPACER)
}

/// The characters that follow the cell's first: accents, or the rest of an emoji.
#[inline]
pub fn marks(cell: &Cell) -> &[char] {
    cell.zerowidth().unwrap_or_default()
}

pub fn chars(cell: &Cell) -> impl Iterator<Item = char> {
    iter::once(glyph(cell)).chain(marks(cell).iter().copied())
}

pub fn text(cells: &[Cell]) -> impl Iterator<Item = char> {
    cells.iter().filter(|cell| !is_spacer(cell)).flat_map(chars)
}

/// Like [`text`], with each tab as the program wrote it.
pub fn text_with_tabs(cells: &[Cell]) -> String {
    let mut written = String::with_capacity(cells.len());
    for run in cells.chunk_by(share_tab) {
        if run[0].c == TAB { written.push(TAB) } else { written.extend(text(run)) }
    }
    written
}

/// Removes the spaces and tabs at the end of `text`.
pub fn trim_spaces(text: &mut String) {
    text.truncate(text.trim_end_matches([' ', TAB]).len());
}

/// A row without the padding at its end, and whether its line goes on in the next row.
pub fn content(row: &[Cell]) -> (&[Cell], bool) {
    match row.split_last() {
        Some((last, rest)) if last.flags.contains(WRAPPING) => (rest, true),
        Some((last, _)) if last.flags.contains(Flags::WRAPLINE) => (row, true),
        _ => {
            let last = row.iter().rposition(|cell| !is_blank(cell) || cell.bg != BACKGROUND);
            (&row[..last.map_or(0, |last| last + 1)], false)
        }
    }
}

/// A URL in printable ASCII, so that it cannot end a sequence that carries it.
pub fn link_target(url: &str) -> String {
    let mut target = String::with_capacity(url.len());
    for byte in url.bytes() {
        if byte.is_ascii_graphic() {
            target.push(byte.into());
        } else {
            target.push_str(&format!("%{byte:02X}"));
        }
    }
    target
}
