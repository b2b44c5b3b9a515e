//! What superterm switches on in the user's terminal, and how that is undone. The client writes
//! both; the server writes `LEAVE` for a client that was killed.

/// Saves the title; alternate screen, no autowrap, bracketed paste, focus and colour scheme
/// reports; kitty keys with their base layout, or else modifyOtherKeys.
pub const ENTER: &str =
    "\x1b[22;2t\x1b[?1049h\x1b[?7l\x1b[?2004h\x1b[?1004h\x1b[?2031h\x1b[>4;2m\x1b[>5u";

/// Also undoes what a frame that was cut short may have left open.
pub const LEAVE: &str = "\x1b[?2026l\x1b]8;;\x1b\\\x1b[m\x1b[0 q\x1b]112\x1b\\\x1b[?25h\x1b>\
    \x1b[?1003l\x1b[?1002l\x1b[?1006l\x1b[<u\x1b[>4m\x1b[?2031l\x1b[?1004l\x1b[?2004l\x1b[?7h\
    \x1b[?1049l\x1b[23;2t";
