//! Reading and writing the sequences that style text: SGR and OSC 8.

use super::Rgb;
use super::cell::{self, BACKGROUND, BLINK, Cell, Color, FOREGROUND, Flags, Hyperlink, Style};

const ATTRIBUTES: [(Flags, &str); 12] = [
    (Flags::BOLD, "1"),
    (Flags::DIM, "2"),
    (Flags::ITALIC, "3"),
    (Flags::UNDERLINE, "4"),
    // A terminal that lacks the styled underline keeps the plain one.
    (Flags::DOUBLE_UNDERLINE, "4;4:2"),
    (Flags::UNDERCURL, "4;4:3"),
    (Flags::DOTTED_UNDERLINE, "4;4:4"),
    (Flags::DASHED_UNDERLINE, "4;4:5"),
    (BLINK, "5"),
    (Flags::INVERSE, "7"),
    (Flags::HIDDEN, "8"),
    (Flags::STRIKEOUT, "9"),
];

/// The style that an SGR sequence makes of `style`.
pub fn read<'a>(mut style: Style, mut params: impl Iterator<Item = &'a [u16]>) -> Style {
    while let Some(param) = params.next() {
        match *param {
            [0] => style = Style::PLAIN,
            [1] => style.flags.insert(Flags::BOLD),
            [2] => style.flags.insert(Flags::DIM),
            [3] => style.flags.insert(Flags::ITALIC),
            [4] => underline(&mut style, 1),
            [4, kind] => underline(&mut style, kind),
            [5 | 6] => style.flags.insert(BLINK),
            [7] => style.flags.insert(Flags::INVERSE),
            [8] => style.flags.insert(Flags::HIDDEN),
            [9] => style.flags.insert(Flags::STRIKEOUT),
            [21] => underline(&mut style, 2),
            [22] => style.flags.remove(Flags::DIM_BOLD),
            [23] => style.flags.remove(Flags::ITALIC),
            [24] => underline(&mut style, 0),
            [25] => style.flags.remove(BLINK),
            [27] => style.flags.remove(Flags::INVERSE),
            [28] => style.flags.remove(Flags::HIDDEN),
            [29] => style.flags.remove(Flags::STRIKEOUT),
            [n @ 30..=37] => style.fg = cell::ansi(n as u8 - 30),
            [38, ref rest @ ..] => style.fg = read_color(rest, &mut params).unwrap_or(style.fg),
            [39] => style.fg = FOREGROUND,
            [n @ 40..=47] => style.bg = cell::ansi(n as u8 - 40),
            [48, ref rest @ ..] => style.bg = read_color(rest, &mut params).unwrap_or(style.bg),
            [49] => style.bg = BACKGROUND,
            [58, ref rest @ ..] => style.underline = read_color(rest, &mut params),
            [59] => style.underline = None,
            [n @ 90..=97] => style.fg = cell::ansi(n as u8 - 82),
            [n @ 100..=107] => style.bg = cell::ansi(n as u8 - 92),
            _ => {}
        }
    }
    style
}

fn underline(style: &mut Style, kind: u16) {
    style.flags.remove(Flags::ALL_UNDERLINES);
    style.flags.insert(match kind {
        0 => Flags::empty(),
        2 => Flags::DOUBLE_UNDERLINE,
        3 => Flags::UNDERCURL,
        4 => Flags::DOTTED_UNDERLINE,
        5 => Flags::DASHED_UNDERLINE,
        _ => Flags::UNDERLINE,
    });
}

/// A colour comes after colons, with or without a colour space, or else after semicolons.
fn read_color<'a>(
    after_colons: &[u16],
    params: &mut impl Iterator<Item = &'a [u16]>,
) -> Option<Color> {
    let byte = |value: u16| u8::try_from(value).ok();
    let mut next = || byte(params.next()?[0]);
    match *after_colons {
        [5, index] => byte(index).map(Color::Indexed),
        [2, r, g, b] | [2, _, r, g, b, ..] => Some(Rgb(byte(r)?, byte(g)?, byte(b)?).into()),
        [] => match next()? {
            5 => next().map(Color::Indexed),
            2 => Some(Rgb(next()?, next()?, next()?).into()),
            _ => None,
        },
        _ => None,
    }
}

/// Writes the SGR sequence that turns `from` into `to`, if they differ.
pub fn write(mut from: Style, to: Style, out: &mut Vec<u8>) {
    if from == to {
        return;
    }
    out.extend(b"\x1b[");
    let drops_underline_color = from.underline.is_some() && to.underline.is_none();
    if to == Style::PLAIN || !to.flags.contains(from.flags) || drops_underline_color {
        out.extend(b"0;");
        from = Style::PLAIN;
    }
    write_params(from, to, out);
    out.pop();
    out.push(b'm');
}

/// Writes what `to` adds to `from`, with a semicolon after each parameter.
pub fn write_params(from: Style, to: Style, out: &mut Vec<u8>) {
    for (flag, code) in ATTRIBUTES {
        if to.flags.contains(flag) && !from.flags.contains(flag) {
            out.extend(code.as_bytes());
            out.push(b';');
        }
    }
    if to.fg != from.fg {
        write_color(30, to.fg, out);
    }
    if to.bg != from.bg {
        write_color(40, to.bg, out);
    }
    // With semicolons, a terminal that lacks SGR 58 would take the channels for attributes.
    match to.underline.filter(|_| to.underline != from.underline) {
        Some(Color::Spec(c)) => out.extend(format!("58:2::{}:{}:{};", c.r, c.g, c.b).bytes()),
        Some(color) => out.extend(format!("58:5:{};", cell::slot(color).unwrap_or(0)).bytes()),
        None => {}
    }
}

fn write_color(base: u8, color: Color, out: &mut Vec<u8>) {
    let params: &[u8] = match color {
        Color::Named(name) => match name as usize {
            index @ 0..8 => &[base + index as u8],
            index @ 8..16 => &[base + 52 + index as u8],
            _ => &[base + 9],
        },
        Color::Indexed(index) => &[base + 8, 5, index],
        Color::Spec(rgb) => &[base + 8, 2, rgb.r, rgb.g, rgb.b],
    };
    for &param in params {
        write_number(param.into(), out);
        out.push(b';');
    }
}

/// Frames are mostly small numbers, for which `write!` is several times slower.
pub fn write_number(number: usize, out: &mut Vec<u8>) {
    if number >= 10 {
        write_number(number / 10, out);
    }
    out.push(b'0' + (number % 10) as u8);
}

/// The style and link that a terminal will give to the next character written to it.
#[derive(Debug, Clone)]
pub struct Pen {
    pub style: Style,
    pub link: Option<Hyperlink>,
}

impl Pen {
    pub const PLAIN: Self = Self { style: Style::PLAIN, link: None };

    pub fn set(&mut self, style: Style, link: Option<Hyperlink>, out: &mut Vec<u8>) {
        write(self.style, style, out);
        self.style = style;
        if self.link != link {
            // Links were cleaned when they were read: both parts are printable ASCII.
            let (id, uri) = link.as_ref().map_or(("", ""), |link| (link.id(), link.uri()));
            let key = if id.is_empty() { "" } else { "id=" };
            out.extend(format!("\x1b]8;{key}{id};{uri}\x1b\\").bytes());
            self.link = link;
        }
    }

    pub fn reset(&mut self, out: &mut Vec<u8>) {
        self.set(Style::PLAIN, None, out);
    }
}

pub fn write_text(cell: &Cell, out: &mut Vec<u8>) {
    for c in cell::chars(cell) {
        write_char(c, out);
    }
}

#[inline]
pub fn write_char(c: char, out: &mut Vec<u8>) {
    if c.is_ascii() {
        out.push(c as u8);
    } else {
        // For so few bytes, this is quicker than a copy.
        c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| out.push(byte));
    }
}
