//! tmux's copy of a pane, as the output that would make ours the same.
//!
//! The history is replaced and not added to, which is why no line can be lost or doubled.

use super::wire::unescape;
use super::{Sections, heading};
use crate::term::Size;

/// tmux's flags, and the modes that they stand for.
const MODES: [(&str, &str); 10] = [
    ("keypad_cursor_flag", "?1"),
    ("wrap_flag", "?7"),
    ("cursor_flag", "?25"),
    ("keypad_flag", "?66"),
    ("mouse_standard_flag", "?1000"),
    ("mouse_button_flag", "?1002"),
    ("mouse_all_flag", "?1003"),
    ("mouse_utf8_flag", "?1005"),
    ("mouse_sgr_flag", "?1006"),
    ("insert_flag", "4"),
];
const PLACES: &str = "#{pane_width} #{pane_height} #{cursor_x} #{cursor_y} #{alternate_on} \
    #{alternate_saved_x} #{alternate_saved_y} #{scroll_region_upper} #{scroll_region_lower} \
    #{origin_flag} #{history_size}";
/// In `@signals`, what follows this belongs to the alternate screen.
const ALTERNATE: &str = "|[?1049h";

/// One line, so that tmux reads nothing from the program in between. It also ends the running
/// `signals.sh`, which makes it tell what it has kept, and starts the next as `turn`.
pub fn request(tag: &str, turn: &str) -> String {
    let flags = MODES.map(|(flag, _)| format!("#{{{flag}}}")).join(" ");
    let capture = "capture-pane -p -e -J";
    let commands = [
        heading(tag, "places", PLACES),
        heading(tag, "modes", &flags),
        heading(tag, "title", "#{?#{==:#{pane_title},#{host}},,#{pane_title}}"),
        heading(tag, "turn", "#{@turn}"),
        heading(tag, "main", ""),
        format!("if -F '#{{alternate_on}}' '{capture} -S - -E -1' '{capture} -S -'"),
        heading(tag, "hidden", ""),
        format!("{capture} -a -q"),
        heading(tag, "visible", ""),
        capture.into(),
        heading(tag, "rows", ""),
        "capture-pane -p -e -N".into(),
        heading(tag, "unfinished", ""),
        "capture-pane -p -P -C".into(),
        format!(r##"pipe-pane 'exec /bin/sh "$SUPERTERM_WIRING/signals" "#{{@turn}}" {turn}'"##),
        format!("set -g @turn {turn}"),
        heading(tag, "end", "capture"),
    ];
    commands.join(" ; ") + "\n"
}

fn places(capture: &Sections) -> [u32; 11] {
    let text = capture.text("places");
    let mut numbers = text.split(' ').map(|number| number.parse().unwrap_or(0));
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}

pub fn has_size(capture: &Sections, size: Size) -> bool {
    places(capture)[..2] == [size.cols, size.rows].map(u32::from)
}

pub fn script(capture: &Sections, signals: &str) -> Vec<u8> {
    let [width, _, x, y, alternate, saved_x, saved_y, top, bottom, origin, history] =
        places(capture);
    let (main_signals, alternate_signals) = signals.split_once(ALTERNATE).unwrap_or((signals, ""));
    let go_to = |x: u32, y: u32| format!("\x1b[{};{}H", y.min(999) + 1, x.min(999) + 1);
    // tmux marks line drawing with SO and SI, and carries a style on from one line to the next.
    let text = |name| {
        [b"\x1b)0", &capture.lines(name).join(&b"\r\n"[..])[..], b"\x0f\x1b)B\x1b[m"].concat()
    };

    let mut out = Vec::from(b"\x18\x1bc\x1b[3J\x1b]7501;state=clear\x07");
    out.extend(replay(main_signals).bytes());
    if alternate == 0 {
        out.extend(text("main"));
    } else {
        // Asked for an empty history, tmux gives the first row of the screen.
        if history > 0 {
            out.extend(text("main"));
            out.extend(b"\r\n");
        }
        out.extend(text("hidden"));
        out.extend(format!("{}\x1b[?1049h\x1b[H", go_to(saved_x, saved_y)).bytes());
        out.extend(text("visible"));
        out.extend(replay(alternate_signals).bytes());
    }

    let mut rest = format!("\x1b[{};{}r", top.min(999) + 1, bottom.min(999) + 1);
    rest += &match origin {
        0 => go_to(x, y),
        _ => format!("\x1b[?6h{}", go_to(x, y.saturating_sub(top))),
    };
    // A cursor past the last column has a wrap pending, which only printing its row brings about.
    if let Some(row) = capture.lines("rows").get(y as usize).filter(|_| x >= width) {
        rest += &format!("\r\x1b)0{}\x0f\x1b)B\x1b[m", String::from_utf8_lossy(row));
    }
    // Resets come first, because resetting any mouse mode turns the mouse off.
    let flags = capture.text("modes");
    for (wanted, action) in [("0", 'l'), ("1", 'h')] {
        for (_, (_, mode)) in flags.split(' ').zip(MODES).filter(|(flag, _)| *flag == wanted) {
            rest += &format!("\x1b[{mode}{action}");
        }
    }
    rest += &format!("\x1b]2;{}\x07", capture.text("title").replace(char::is_control, ""));
    out.extend(rest.bytes());
    out.extend(capture.lines("unfinished").iter().flat_map(|line| unescape(line)));
    out
}

/// Sequences without their escape character and terminator, each after a `|`.
fn replay(signals: &str) -> String {
    let sequences = signals.split('|').skip(1).filter(|sequence| !sequence.is_empty());
    sequences
        .map(|text| format!("\x1b{text}{}", if text.starts_with(']') { "\x07" } else { "" }))
        .collect()
}
