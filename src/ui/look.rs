//! A theme, a mode and a terminal's abilities, resolved into styles.

use ratatui::style::{Color, Style};
use ratatui::widgets::BorderType;

use super::diff::DiffLook;
use crate::command::Mode;
use crate::config::Theme;
use crate::protocol::report::State;
use crate::superagent::wire::Power;
use crate::term::{ColorDepth, Palette, Rgb};

/// What the user's terminal has said about its colours.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct TerminalColors {
    pub foreground: Option<Rgb>,
    pub background: Option<Rgb>,
    pub ansi: [Option<Rgb>; 16],
}

#[derive(Debug, Clone, PartialEq)]
pub struct Look {
    pub accent: Style,
    pub muted: Style,
    pub border: Style,
    pub selected: Style,
    pub found: Style,
    pub success: Style,
    pub warning: Style,
    pub danger: Style,
    pub info: Style,
    pub diff: DiffLook,
    /// Without colour, the focus shows by weight.
    pub focus_border: BorderType,
    /// The colours that panes really have on screen.
    pub palette: Palette,
    /// Whether `palette` must be painted, because the terminal's own colours are of the other mode.
    pub paints: bool,
}

impl Look {
    pub fn new(theme: &Theme, mode: Mode, terminal: &TerminalColors, depth: ColorDepth) -> Self {
        let terminal_is_dark = terminal.background.map(|background| background.is_dark());
        let can_paint = matches!(depth, ColorDepth::True | ColorDepth::Ansi256);
        let dark = match mode {
            Mode::Light | Mode::Dark if can_paint => mode == Mode::Dark,
            _ => terminal_is_dark.unwrap_or(true),
        };
        let colors = if dark { &theme.dark } else { &theme.light };
        let paints = can_paint && mode != Mode::Auto && terminal_is_dark != Some(dark);
        let mut palette = colors.palette();
        if !paints {
            palette.foreground = terminal.foreground.unwrap_or(palette.foreground);
            palette.background = terminal.background.unwrap_or(palette.background);
            palette.ansi =
                std::array::from_fn(|index| terminal.ansi[index].unwrap_or(palette.ansi[index]));
        }

        let rgb = |Rgb(red, green, blue)| Color::Rgb(red, green, blue);
        // Sixteen colours cannot show a pastel, so there each role has a colour of the terminal's.
        let role = |color: Rgb, basic: Color| match depth {
            ColorDepth::None => Style::new(),
            ColorDepth::Ansi16 => Style::new().fg(basic),
            ColorDepth::Ansi256 | ColorDepth::True => Style::new().fg(rgb(color)),
        };
        let selected = Style::new().fg(rgb(colors.text)).bg(rgb(colors.selection));
        Self {
            accent: role(colors.accent, Color::Cyan),
            muted: role(colors.muted, Color::Reset),
            border: role(colors.border, Color::Reset),
            selected: if can_paint { selected } else { Style::new().reversed() },
            found: role(colors.warning, Color::Yellow).reversed(),
            success: role(colors.success, Color::Green),
            warning: role(colors.warning, Color::Yellow),
            danger: role(colors.danger, Color::Red),
            info: role(colors.info, Color::Blue),
            diff: DiffLook::new(colors, palette.background, depth),
            focus_border: if depth == ColorDepth::None {
                BorderType::Thick
            } else {
                BorderType::Rounded
            },
            palette,
            paints,
        }
    }

    pub fn power(&self, power: Power) -> Style {
        match power {
            Power::Off => self.muted,
            Power::Starting | Power::Stopping => self.warning,
            Power::On => self.success,
            Power::Error => self.danger,
        }
    }

    /// A state's glyph and style.
    pub fn state(&self, state: State) -> (&'static str, Style) {
        match state {
            State::Idle => ("○", self.muted),
            State::Working => ("◐", self.info),
            State::Blocked => ("▲", self.warning.bold()),
            State::Done => ("✓", self.success),
            State::Error => ("✗", self.danger),
            State::Interrupted => ("◌", self.warning),
            State::Asleep => ("☾", self.muted),
            State::Unknown => ("?", self.muted),
            State::Disconnected => ("⊘", self.warning),
            State::Exited => ("■", self.danger),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn contrast(one: Rgb, other: Rgb) -> f64 {
        let luminance = |Rgb(red, green, blue)| {
            let linear = |value: u8| ((f64::from(value) / 255.0 + 0.055) / 1.055).powf(2.4);
            0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05
        };
        let ratio = luminance(one) / luminance(other);
        ratio.max(1.0 / ratio)
    }

    #[test]
    fn every_built_in_theme_is_legible() {
        for theme in Config::defaults().unwrap().themes {
            for colors in [&theme.light, &theme.dark] {
                let texts = [
                    colors.accent,
                    colors.text,
                    colors.muted,
                    colors.success,
                    colors.warning,
                    colors.danger,
                    colors.info,
                ];
                assert!(
                    texts.iter().all(|text| contrast(*text, colors.background) >= 4.5),
                    "{}",
                    theme.name
                );
                assert!(contrast(colors.text, colors.selection) >= 4.5, "{}", theme.name);
            }
        }
    }

    #[test]
    fn syntax_is_legible_on_added_and_removed_lines() {
        use crate::git::Token;
        let rgb = |color| match color {
            Some(Color::Rgb(red, green, blue)) => Rgb(red, green, blue),
            Some(Color::Indexed(index)) => Palette::default().color(index),
            other => panic!("{other:?}"),
        };
        let tokens = [Token::Comment, Token::String, Token::Type, Token::Keyword, Token::Function];
        let theme = &Config::defaults().unwrap().themes[0];
        for (depth, least) in [(ColorDepth::True, 4.0), (ColorDepth::Ansi256, 3.0)] {
            for mode in [Mode::Light, Mode::Dark] {
                let Look { diff, palette, .. } =
                    Look::new(theme, mode, &TerminalColors::default(), depth);
                for side in [diff.added, diff.removed] {
                    let on_line = |token| contrast(rgb(diff.token(token).fg), rgb(side.line.bg));
                    assert!(
                        tokens.map(on_line).iter().all(|it| *it >= least),
                        "{mode:?} {depth:?}"
                    );
                    assert!(contrast(palette.foreground, rgb(side.word.bg)) >= least);
                }
            }
        }
    }

    #[test]
    fn panes_keep_the_terminals_colours_unless_the_mode_differs() {
        let theme = &Config::defaults().unwrap().themes[0];
        let white =
            TerminalColors { background: Some(Rgb(255, 255, 255)), ..TerminalColors::default() };
        let look = |mode| Look::new(theme, mode, &white, ColorDepth::True);
        assert_eq!(look(Mode::Auto), look(Mode::Light));
        assert_eq!(
            (look(Mode::Auto).paints, look(Mode::Auto).palette.background),
            (false, Rgb(255, 255, 255))
        );
        assert_eq!(
            (look(Mode::Dark).paints, look(Mode::Dark).palette.background),
            (true, theme.dark.background)
        );
    }
}
