//! Control characters, escape sequences and control sequences.

use alacritty_terminal::vte::Params;
use alacritty_terminal::vte::ansi::{CharsetIndex, StandardCharset};

use super::Emulator;
use crate::term::cell::Style;
use crate::term::{Event, Host, sgr};

/// The character sets, with the byte that designates each.
pub const CHARSETS: [(u8, CharsetIndex); 4] = [
    (b'(', CharsetIndex::G0),
    (b')', CharsetIndex::G1),
    (b'*', CharsetIndex::G2),
    (b'+', CharsetIndex::G3),
];

impl Emulator {
    pub(super) fn control(&mut self, byte: u8) {
        let screen = &mut self.screen;
        match byte {
            0x07 => self.emit(Event::Bell),
            0x08 => screen.go_to_col(screen.position().1.saturating_sub(1)),
            b'\t' => screen.tab(),
            b'\n' | 0x0b | 0x0c => {
                screen.line_feed();
                if self.input.newline {
                    screen.go_to_col(0);
                }
            }
            b'\r' => screen.go_to_col(0),
            0x0e => screen.charset = CharsetIndex::G1,
            0x0f => screen.charset = CharsetIndex::G0,
            _ => {}
        }
    }

    pub(super) fn escape(&mut self, intermediates: &[u8], action: u8) {
        let screen = &mut self.screen;
        let (_, col) = screen.position();
        match (intermediates, action) {
            ([], b'7') => screen.save_cursor(),
            ([], b'8') => screen.restore_cursor(),
            ([], b'=') => self.input.app_keypad = true,
            ([], b'>') => self.input.app_keypad = false,
            ([], b'D') => screen.line_feed(),
            ([], b'E') => {
                screen.line_feed();
                screen.go_to_col(0);
            }
            ([], b'H') => screen.tabs[col] = true,
            ([], b'M') => screen.reverse_line_feed(),
            ([], b'Z') => self.identify(),
            ([], b'c') => self.hard_reset(),
            ([], b'n') => screen.charset = CharsetIndex::G2,
            ([], b'o') => screen.charset = CharsetIndex::G3,
            ([b'#'], b'8') => screen.fill_with_pattern(),
            ([designator], _) => {
                if let Some(&(_, index)) = CHARSETS.iter().find(|(byte, _)| byte == designator) {
                    screen.cursor_mut().charsets[index] = match action {
                        b'0' => StandardCharset::SpecialCharacterAndLineDrawing,
                        _ => StandardCharset::Ascii,
                    };
                }
            }
            _ => {}
        }
    }

    /// SGR. Each parameter comes with those that follow it after colons.
    pub(super) fn change_style<'a>(&mut self, params: impl Iterator<Item = &'a [u16]>) {
        let pen = &mut self.screen.cursor_mut().template;
        sgr::read(Style::of(pen), params).apply(pen);
    }

    /// `marks` holds a private marker, such as `?`, and any intermediate bytes.
    pub(super) fn control_sequence(
        &mut self,
        params: &Params,
        marks: &[u8],
        action: char,
        host: &Host,
    ) {
        if action == 'm' && marks.is_empty() {
            return self.change_style(params.iter());
        }
        let screen = &mut self.screen;
        let numbers = || params.iter().map(|param| param[0]);
        let [first, second] = [0, 1].map(|index| numbers().nth(index).unwrap_or(0));
        let count = usize::from(first.max(1));
        let (row, col) = screen.position();
        match (marks, action) {
            ([], '@') => screen.insert_blanks(count),
            ([], 'A') => screen.move_up(count),
            ([], 'B' | 'e') => screen.move_down(count),
            ([], 'C' | 'a') => screen.go_to_col(col + count),
            ([], 'D') => screen.go_to_col(col.saturating_sub(count)),
            ([], 'E') => {
                screen.move_down(count);
                screen.go_to_col(0);
            }
            ([], 'F') => {
                screen.move_up(count);
                screen.go_to_col(0);
            }
            ([], 'G' | '`') => screen.go_to_col(count - 1),
            ([], 'H' | 'f') => screen.go_to(count - 1, second.saturating_sub(1).into()),
            ([], 'I') => screen.tab_forward(count),
            ([] | [b'?'], 'J') => {
                screen.erase_display(first);
                self.marks_erased(first);
            }
            ([] | [b'?'], 'K') => screen.erase_line(first),
            ([], 'L') => screen.insert_lines(count),
            ([], 'M') => screen.delete_lines(count),
            ([], 'P') => screen.delete_chars(count),
            ([], 'S') => screen.scroll_up(count),
            ([], 'T') => screen.scroll_down(count),
            ([], 'X') => screen.erase_chars(count),
            ([], 'Z') => screen.tab_backward(count),
            ([], 'b') => screen.repeat(count),
            ([], 'd') => screen.go_to(count - 1, col),
            ([], 'g') if first == 0 => screen.tabs[col] = false,
            ([], 'g') if first == 3 => screen.tabs.fill(false),
            ([], 'h' | 'l') => numbers().for_each(|mode| self.set_ansi_mode(mode, action == 'h')),
            ([b'?'], 'h' | 'l') => numbers().for_each(|mode| self.set_mode(mode, action == 'h')),
            ([b'>'], 'm') if matches!(first, 0 | 4) => {
                self.input.modify_other_keys = second.min(2) as u8;
            }
            ([b'>'], 'n') if first == 4 => self.input.modify_other_keys = 0,
            ([], 'n') if first == 6 => self.report_position("", row, col),
            ([b'?'], 'n') if first == 6 => self.report_position("?", row, col),
            ([b'!'], 'p') => self.soft_reset(),
            ([b' '], 'q') if first <= 6 => self.cursor_style = first as u8,
            ([], 'r') => {
                screen.set_margins(count - 1..if second == 0 { usize::MAX } else { second.into() });
            }
            ([], 's') => screen.save_cursor(),
            ([], 't') if first == 22 && second != 1 => self.push_title(),
            ([], 't') if first == 23 && second != 1 => self.pop_title(),
            ([], 'u') => screen.restore_cursor(),
            ([b'>'], 'u') => self.push_kitty(first),
            ([b'<'], 'u') => self.pop_kitty(count),
            ([b'='], 'u') => self.change_kitty(first, second),
            _ => self.answer(marks, action, first, host),
        }
    }
}
