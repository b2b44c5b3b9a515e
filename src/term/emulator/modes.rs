//! Setting, reading and resetting modes.

use super::Emulator;
use crate::term::{Modes, MouseEncoding, MouseTracking};

/// Pushing more than this many sets of kitty flags forgets the oldest.
const MAX_KITTY_DEPTH: usize = 16;
const KITTY_FLAGS: u16 = 0b1_1111;

fn tracking(mode: u16) -> MouseTracking {
    match mode {
        1000 => MouseTracking::Click,
        1002 => MouseTracking::Drag,
        _ => MouseTracking::Motion,
    }
}

fn encoding(mode: u16) -> MouseEncoding {
    if mode == 1005 { MouseEncoding::Utf8 } else { MouseEncoding::Sgr }
}

impl Emulator {
    pub fn modes(&self) -> Modes {
        let alt_screen = self.screen.hidden().is_some();
        let kitty = self.kitty[usize::from(alt_screen)].last().copied().unwrap_or(0);
        Modes { alt_screen, kitty, ..self.input }
    }

    pub(super) fn set_ansi_mode(&mut self, mode: u16, on: bool) {
        match mode {
            4 => self.screen.insert = on,
            20 => self.input.newline = on,
            _ => {}
        }
    }

    pub(super) fn ansi_mode(&self, mode: u16) -> Option<bool> {
        match mode {
            4 => Some(self.screen.insert),
            20 => Some(self.input.newline),
            _ => None,
        }
    }

    /// Sets or resets a private mode.
    pub(super) fn set_mode(&mut self, mode: u16, on: bool) {
        let (screen, input) = (&mut self.screen, &mut self.input);
        match mode {
            1 => input.app_cursor = on,
            6 => {
                screen.origin = on;
                screen.go_to(0, 0);
            }
            7 => screen.autowrap = on,
            25 => self.cursor_visible = on,
            47 | 1047 if on => screen.enter_alternate(),
            47 | 1047 => {
                let cursor = screen.grid().cursor.clone();
                screen.leave_alternate();
                *screen.cursor_mut() = cursor;
            }
            66 => input.app_keypad = on,
            1000 | 1002 | 1003 if on => input.mouse = tracking(mode),
            1000 | 1002 | 1003 => input.mouse = MouseTracking::Off,
            1004 => input.focus = on,
            1005 | 1006 if on => input.mouse_encoding = encoding(mode),
            1005 | 1006 if input.mouse_encoding == encoding(mode) => {
                input.mouse_encoding = MouseEncoding::Bytes;
            }
            1007 => input.alternate_scroll = on,
            1048 if on => screen.save_cursor(),
            1048 => screen.restore_cursor(),
            1049 if on => {
                screen.save_cursor();
                screen.enter_alternate();
                screen.erase_display(2);
            }
            1049 if screen.hidden().is_some() => {
                screen.leave_alternate();
                screen.restore_cursor();
            }
            2004 => input.bracketed_paste = on,
            2026 => {
                self.pause |= self.in_frame && !on;
                self.in_frame = on;
            }
            2031 => input.scheme_reports = on,
            _ => {}
        }
    }

    /// Whether a private mode is set, if it is one that can be.
    pub(super) fn mode(&self, mode: u16) -> Option<bool> {
        Some(match mode {
            1 => self.input.app_cursor,
            6 => self.screen.origin,
            7 => self.screen.autowrap,
            25 => self.cursor_visible,
            47 | 1047 | 1049 => self.screen.hidden().is_some(),
            66 => self.input.app_keypad,
            1000 | 1002 | 1003 => self.input.mouse == tracking(mode),
            1004 => self.input.focus,
            1005 | 1006 => self.input.mouse_encoding == encoding(mode),
            1007 => self.input.alternate_scroll,
            2004 => self.input.bracketed_paste,
            2026 => self.in_frame,
            2031 => self.input.scheme_reports,
            _ => return None,
        })
    }

    fn kitty_stack(&mut self) -> &mut Vec<u8> {
        &mut self.kitty[usize::from(self.screen.hidden().is_some())]
    }

    pub(super) fn push_kitty(&mut self, flags: u16) {
        let stack = self.kitty_stack();
        if stack.len() == MAX_KITTY_DEPTH {
            stack.remove(0);
        }
        stack.push((flags & KITTY_FLAGS) as u8);
    }

    pub(super) fn pop_kitty(&mut self, count: usize) {
        let stack = self.kitty_stack();
        stack.truncate(stack.len().saturating_sub(count));
    }

    pub(super) fn change_kitty(&mut self, flags: u16, how: u16) {
        let old = u16::from(self.kitty_stack().pop().unwrap_or(0));
        self.push_kitty(match how {
            2 => old | flags,
            3 => old & !flags,
            _ => flags,
        });
    }

    /// DECSTR.
    pub(super) fn soft_reset(&mut self) {
        self.screen.soft_reset();
        self.cursor_visible = true;
        self.input.app_cursor = false;
        self.input.app_keypad = false;
    }

    /// RIS.
    pub(super) fn hard_reset(&mut self) {
        self.reset_modes();
        self.screen.hard_reset();
        self.marks_erased(2);
        self.titles.clear();
        self.set_title(String::new());
    }

    pub fn reset_modes(&mut self) {
        self.screen.leave_alternate();
        self.soft_reset();
        self.input = Modes::default();
        self.kitty = Default::default();
        self.in_frame = false;
        self.cursor_style = 0;
        self.colors.clear();
        self.screen.touch_all();
    }

    /// Turns off each keyboard and mouse mode that is not as it was `before`.
    pub(super) fn undo_input_modes(&mut self, before: Modes) {
        if self.modes().kitty != before.kitty {
            self.kitty = Default::default();
        }
        let input = &mut self.input;
        if input.modify_other_keys != before.modify_other_keys {
            input.modify_other_keys = 0;
        }
        if (input.mouse, input.mouse_encoding) != (before.mouse, before.mouse_encoding) {
            (input.mouse, input.mouse_encoding) = (MouseTracking::Off, MouseEncoding::Bytes);
        }
        input.focus &= before.focus;
        input.app_cursor &= before.app_cursor;
        input.app_keypad &= before.app_keypad;
        input.scheme_reports &= before.scheme_reports;
    }
}
