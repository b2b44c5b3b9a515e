//! The colours of a diff.

use ratatui::style::{Color, Style};

use crate::config::Colors;
use crate::git::Token;
use crate::term::{ColorDepth, Rgb};

/// In percent: how much of its colour the background of a line has, and that of a changed word.
const TINTS: [u16; 2] = [10, 26];

/// For added lines or for removed ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SideLook {
    /// If it has a background, the text is free to have its syntax's colours.
    pub line: Style,
    pub word: Style,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DiffLook {
    pub added: SideLook,
    pub removed: SideLook,
    comment: Style,
    string: Style,
    constant: Style,
    keyword: Style,
    function: Style,
}

impl DiffLook {
    /// `background` is the one that is really on screen.
    pub fn new(colors: &Colors, background: Rgb, depth: ColorDepth) -> Self {
        // The nearest of 256 colours to a faint tint is grey, so those are named: dark, then light.
        let side = |color: Rgb, basic: Color, indices: [[u8; 2]; 2]| {
            let [line, word] = match depth {
                ColorDepth::True => {
                    TINTS.map(|share| Style::new().bg(mix(background, color, share)))
                }
                ColorDepth::Ansi256 => indices[usize::from(!background.is_dark())]
                    .map(|index| Style::new().bg(Color::Indexed(index))),
                ColorDepth::Ansi16 => [Style::new().fg(basic), Style::new().reversed()],
                ColorDepth::None => [Style::new(), Style::new().reversed()],
            };
            // The colours of syntax are hard to read on a strong tint.
            let word = if word.bg.is_some() { word.fg(Color::Reset) } else { word };
            SideLook { line, word }
        };
        let role = |Rgb(red, green, blue), basic: Color| match depth {
            ColorDepth::None => Style::new(),
            ColorDepth::Ansi16 => Style::new().fg(basic),
            ColorDepth::Ansi256 | ColorDepth::True => Style::new().fg(Color::Rgb(red, green, blue)),
        };
        // Red and green are left to say what was removed and added.
        Self {
            added: side(Rgb(46, 190, 80), Color::Green, [[22, 28], [194, 157]]),
            removed: side(Rgb(248, 70, 70), Color::Red, [[52, 88], [224, 217]]),
            comment: role(colors.muted, Color::Reset),
            string: role(colors.warning, Color::Yellow),
            constant: role(colors.ansi[6], Color::Cyan),
            keyword: role(colors.ansi[5], Color::Magenta),
            function: role(colors.ansi[4], Color::Blue),
        }
    }

    pub fn token(&self, token: Token) -> Style {
        match token {
            Token::Comment => self.comment,
            Token::String => self.string,
            Token::Constant | Token::Type => self.constant,
            Token::Keyword => self.keyword,
            Token::Function => self.function,
        }
    }
}

fn mix(background: Rgb, color: Rgb, share: u16) -> Color {
    let channel = |under: u8, over: u8| {
        ((u16::from(under) * (100 - share) + u16::from(over) * share) / 100) as u8
    };
    Color::Rgb(
        channel(background.0, color.0),
        channel(background.1, color.1),
        channel(background.2, color.2),
    )
}
