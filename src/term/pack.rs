//! Cells as bytes: UTF-8 text, with a control byte before anything that is not a plain cell.
//!
//! Packed cells start and end in the plain style, so joining two rows is joining their bytes.
//! Saved scrollback holds them as they are, so a change here needs a new version there.

use super::Rgb;
use super::cell::{self, BACKGROUND, Cell, Color, FOREGROUND, Flags, Hyperlink, Style};
use super::sgr::write_char;

/// Back to the plain style.
const PLAIN: u8 = 0;
/// Two bytes of flags and a byte of colour kinds follow, then the colours.
const STYLE: u8 = 1;
/// An id and a URI follow, each ended by a zero. An empty URI ends the link.
const LINK: u8 = 2;
/// The next character takes two cells.
const WIDE: u8 = 3;
/// The next character belongs to the cell before.
const MARK: u8 = 4;

/// Appends `cells` to `out`, and says whether any of them is wide.
pub fn pack(cells: &[Cell], out: &mut Vec<u8>) -> bool {
    let mut style = Style::PLAIN;
    let mut link = None;
    let mut any_wide = false;
    let mut rest = cells;
    while let Some(first) = rest.first() {
        if cell::is_spacer(first) {
            rest = &rest[1..];
            continue;
        }
        if Style::of(first) != style {
            style = Style::of(first);
            pack_style(style, out);
        }
        if (first.extra.is_some() || link.is_some()) && first.hyperlink() != link {
            link = first.hyperlink();
            pack_link(link.as_ref(), out);
        }
        let run;
        (run, rest) = rest.split_at(count_alike(rest));
        any_wide |= cell::is_wide(first);
        pack_text(run, out);
    }
    if style != Style::PLAIN {
        out.push(PLAIN);
    }
    if link.is_some() {
        pack_link(None, out);
    }
    any_wide
}

/// How many cells at the start differ in nothing but their characters. It includes the right halves
/// of wide ones, and a cell with a link or marks is alone.
fn count_alike(cells: &[Cell]) -> usize {
    let Some((first, rest)) = cells.split_first().filter(|(first, _)| first.extra.is_none()) else {
        return 1;
    };
    let (fg, bg) = (color_number(first.fg), color_number(first.bg));
    let is_alike = |cell: &Cell| {
        cell.flags == first.flags
            && cell.extra.is_none()
            && color_number(cell.fg) == fg
            && color_number(cell.bg) == bg
    };
    let ends_run = |cell: &Cell| !(is_alike(cell) || cell::is_wide(first) && cell::is_spacer(cell));
    1 + rest.iter().position(ends_run).unwrap_or(rest.len())
}

/// A number for each colour, since comparing colours themselves is several times slower.
#[inline]
fn color_number(color: Color) -> u32 {
    match color {
        Color::Named(name) => name as u32,
        Color::Indexed(index) => u32::from_le_bytes([index, 0, 0, 1]),
        Color::Spec(rgb) => u32::from_le_bytes([rgb.r, rgb.g, rgb.b, 2]),
    }
}

/// Appends the characters of cells that are alike.
fn pack_text(run: &[Cell], out: &mut Vec<u8>) {
    if cell::is_wide(&run[0]) {
        for cell in run.iter().filter(|cell| !cell::is_spacer(cell)) {
            out.push(WIDE);
            write_char(cell.c, out);
        }
    } else if run.iter().all(|cell| cell.c.is_ascii()) {
        out.extend(run.iter().map(|cell| cell.c as u8));
    } else {
        run.iter().for_each(|cell| write_char(cell.c, out));
    }
    for &mark in cell::marks(&run[0]) {
        out.push(MARK);
        write_char(mark, out);
    }
}

fn pack_style(style: Style, out: &mut Vec<u8>) {
    if style == Style::PLAIN {
        return out.push(PLAIN);
    }
    let [low, high] = style.flags.bits().to_le_bytes();
    out.extend_from_slice(&[STYLE, low, high, 0]);
    let kinds = out.len() - 1;
    let colors = [style.fg, style.bg, style.underline.unwrap_or(FOREGROUND)];
    for (place, color) in colors.into_iter().enumerate() {
        let (kind, bytes): (u8, &[u8]) = match color {
            FOREGROUND | BACKGROUND => continue,
            Color::Named(name) => (1, &[name as u8]),
            Color::Indexed(index) => (2, &[index]),
            Color::Spec(rgb) => (3, &[rgb.r, rgb.g, rgb.b]),
        };
        out[kinds] |= kind << (2 * place);
        bytes.iter().for_each(|&byte| out.push(byte));
    }
}

fn pack_link(link: Option<&Hyperlink>, out: &mut Vec<u8>) {
    out.push(LINK);
    for part in link.map_or(["", ""], |link| [link.id(), link.uri()]) {
        out.extend(part.bytes().chain([0]));
    }
}

pub fn unpack(bytes: impl Iterator<Item = u8>) -> Vec<Cell> {
    let mut cells = Vec::with_capacity(bytes.size_hint().0);
    let mut reader = Reader(bytes);
    let mut pen = Cell::default();
    let mut last = 0;
    while let Some(byte) = reader.0.next() {
        match byte {
            PLAIN => Style::PLAIN.apply(&mut pen),
            STYLE => reader.style().apply(&mut pen),
            LINK => pen.set_hyperlink(reader.link()),
            WIDE => {
                let (lead, flags) = (reader.byte(), pen.flags | Flags::WIDE_CHAR);
                last = cells.len();
                cells.push(Cell { c: reader.char(lead), flags, ..pen.clone() });
                cells.push(cell::spacer_for(&pen));
            }
            MARK => {
                let lead = reader.byte();
                cells[last].push_zerowidth(reader.char(lead));
            }
            lead => {
                last = cells.len();
                cells.push(Cell { c: reader.char(lead), ..pen.clone() });
            }
        }
    }
    cells
}

struct Reader<I>(I);

impl<I: Iterator<Item = u8>> Reader<I> {
    fn byte(&mut self) -> u8 {
        self.0.next().unwrap_or(0)
    }

    fn char(&mut self, lead: u8) -> char {
        if lead.is_ascii() {
            return lead.into();
        }
        let mut utf8 = [lead, 0, 0, 0];
        utf8[1..lead.leading_ones() as usize].fill_with(|| self.byte());
        String::from_utf8_lossy(&utf8).chars().next().unwrap_or(' ')
    }

    fn style(&mut self) -> Style {
        let flags = Flags::from_bits_retain(u16::from_le_bytes([self.byte(), self.byte()]));
        let kinds = self.byte();
        let [fg, bg, underline] = [0, 2, 4].map(|shift| match kinds >> shift & 3 {
            0 => None,
            1 => Some(cell::ansi(self.byte())),
            2 => Some(Color::Indexed(self.byte())),
            _ => Some(Rgb(self.byte(), self.byte(), self.byte()).into()),
        });
        Style { fg: fg.unwrap_or(FOREGROUND), bg: bg.unwrap_or(BACKGROUND), underline, flags }
    }

    fn link(&mut self) -> Option<Hyperlink> {
        let [id, uri]: [String; 2] =
            [(); 2].map(|()| self.0.by_ref().take_while(|&b| b != 0).map(char::from).collect());
        (!uri.is_empty()).then(|| Hyperlink::new(Some(id), uri))
    }
}
