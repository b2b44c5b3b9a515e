use proptest::collection::vec;
use proptest::prelude::*;

use crate::term::cell::{self, Color, Flags, Hyperlink, Style};
use crate::term::screen::rows_of;
use crate::term::testing::{feed, noise, rich_output, seeded, sizes, terminal};
use crate::term::{Event, Host, Modes, Palette, Rgb, Size, Terminal};

fn screen(cols: u16, rows: u16, output: &str) -> String {
    terminal(cols, rows, output).screen_text().trim_end().replace('\n', "|")
}

fn reply(output: &str) -> String {
    String::from_utf8(terminal(80, 24, output).take_replies()).unwrap()
}

fn position(terminal: &Terminal) -> (usize, usize) {
    terminal.screen().position()
}

fn numbers(count: usize) -> String {
    (1..=count).map(|number| format!("{number}\r\n")).collect()
}

/// How each cell of the screen looks.
fn looks(terminal: &Terminal) -> Vec<(String, Style, Option<Hyperlink>)> {
    let cells = rows_of(terminal.screen().grid()).flatten();
    let look = |cell: &cell::Cell| match cell::is_blank(cell) || cell::is_spacer(cell) {
        true => (String::new(), Style { bg: cell.bg, ..Style::PLAIN }, None),
        false => (cell::chars(cell).collect(), Style::of(cell), cell.hyperlink()),
    };
    cells.map(look).collect()
}

#[test]
fn each_screen_keeps_the_cursor_that_was_saved_on_it() {
    let saved = "\x1b[?1049h\x1b[3;4H\x1b(0\x1b7\x1b[?1049l";
    let restore = "\x1b[?1049h\x1b8q";
    assert_eq!(screen(6, 4, &format!("{saved}{restore}")), "||   ─");
    assert_eq!(screen(6, 4, &format!("a{saved}{restore}\x1b[?1049lq")), "aq");
    assert_eq!(screen(6, 4, &format!("{saved}\x1bc{restore}")), "q");

    let mut pane = Terminal::thaw(terminal(6, 4, saved).freeze());
    pane.resize(Size { cols: 3, rows: 2 });
    feed(&mut pane, restore);
    assert_eq!(pane.screen_text(), "\n  ─\n");
}

#[test]
fn sequences_edit_the_screen() {
    for (output, expected) in [
        ("abcdefgh", "abcdef|gh"),
        ("abcdef\r\nx", "abcdef|x"),
        ("abcdef\x1b[Kx", "abcdef|x"),
        ("\x1b[?7labcdefgh", "abcdeh"),
        ("abcd\r\x1b[2@x", "x abcd"),
        ("abcd\r\x1b[4hx", "xabcd"),
        ("abcdef\x1b[3G\x1b[99P", "ab"),
        ("abcd\x1b[2G\x1b[2X", "a  d"),
        ("a\r\nb\r\nc\x1b[2;1H\x1b[1J", "||c"),
        ("a\r\nb\r\nc\x1b[2;1H\x1b[L", "a||b|c"),
        ("a\r\nb\r\nc\x1b[H\x1b[M", "b|c"),
        ("a\x1bMb", " b|a"),
        ("\x1b[2;3r\x1b[?6h\x1b[Ba\x1b[9Ab", "| b|a"),
        ("\x1b[3g\x1b[4G\x1bH\ra\tb\tc", "a  b c"),
        ("\x1b[2;3r\x1b[?6h\x1b8a", "|a"),
        ("x\x1b[3b", "xxxx"),
        ("\x1b(0lq\x1b(Bq\x1b)0\x0ex\x0fx", "┌─q│x"),
        ("a\x1b7\r\nb\x1b8c", "ac|b"),
        ("main\x1b[?1049hother\x1b[?1049l!", "main!"),
        ("abcde中", "abcde|中"),
        ("中文\x1b[2Gx", " x文"),
        ("中文\x1b[2G\x1b[2X!", " !"),
        ("a\x1b_Gi=1;data\x1b\\b\x1bPq#0\x1b\\c\x1b[1<2xé", "abcé"),
    ] {
        assert_eq!(screen(6, 4, output), expected, "{output:?}");
    }
}

#[test]
fn erasing_a_line_reaches_all_that_was_written_or_painted() {
    let blank = looks(&terminal(8, 1, ""));
    for (before, after) in [
        ("abc\x1b[2K", "\x1b[7Gx"),
        ("\x1b[2K", "\x1b[41m\x1b[2K\x1b[m"),
        ("\x1b[2K", "\x1b[41m\n\x1b[m"),
        ("\x1b[2K", "ab\r\x1b[5@"),
        ("\x1b[2K", "\x1b[4m日本語\x1b[m\x1b[4G\x1b[K"),
    ] {
        let erased = terminal(8, 1, format!("{before}{after}\r\x1b[K"));
        assert_eq!(looks(&erased), blank, "{after:?}");
    }
    assert_eq!(screen(4, 2, "abcdef\x1b[1;3H\x1b[K"), "ab|ef");
}

#[test]
fn invalid_utf8_is_replaced() {
    assert_eq!(terminal(9, 1, b"a\xffb\xe4\xb8c\xc3\xa9").screen_text(), "a\u{fffd}b\u{fffd}cé\n");
}

#[test]
fn an_emoji_sequence_takes_two_cells() {
    for emoji in ["⚠\u{fe0f}", "👨‍👩‍👧‍👦", "👍🏽", "☝🏽", "🇯🇵", "1\u{fe0f}\u{20e3}", "🏳️‍🌈", "🧑🏻‍🤝‍🧑🏿", "中"]
    {
        let twice = terminal(9, 2, format!("{emoji}{emoji}x"));
        assert_eq!(position(&twice), (0, 5), "{emoji}");
        assert_eq!(screen(3, 2, &format!("ab{emoji}")), format!("ab|{emoji}"));
    }
    assert_eq!(position(&terminal(9, 1, "e\u{301}a\u{fe0f}a🏽")), (0, 5));
}

#[test]
fn styles_and_links_survive_the_history() {
    let styled = "\x1b[4:3;58:2::1:2:3;38;5;9m\x1b]8;;http://a/;é\x07x\x1b]8;;\x07\x1b[my\n\n";
    let line = terminal(9, 1, styled).screen().history.line(0);
    let style = Style::of(&line.cells[0]);
    assert_eq!((style.flags, style.fg), (Flags::UNDERCURL, Color::Indexed(9)));
    assert_eq!(style.underline, Some(Rgb(1, 2, 3).into()));
    assert_eq!(line.cells[0].hyperlink().unwrap().uri(), "http://a/;%C3%A9");
    assert_eq!((Style::of(&line.cells[1]), line.cells[1].hyperlink()), (Style::PLAIN, None));
}

#[test]
fn queries_are_answered() {
    let version = format!("\x1bP>|superterm {}\x1b\\", env!("CARGO_PKG_VERSION"));
    for (query, answer) in [
        ("\x1b[c", "\x1b[?62;22;52c"),
        ("\x1b[>0q", &version),
        ("\x1b[5n\x1b[3;4H\x1b[6n", "\x1b[0n\x1b[3;4R"),
        ("\x1b[5;9r\x1b[?6h\x1b[6n", "\x1b[1;1R"),
        ("\x1b[?2026$p\x1b[?2027$p", "\x1b[?2026;2$y\x1b[?2027;3$y"),
        ("\x1b[?2031h\x1b[?2031$p\x1b[?1016$p\x1b[8$p", "\x1b[?2031;1$y\x1b[?1016;0$y\x1b[8;0$y"),
        ("\x1b[>1u\x1b[=4;2u\x1b[?u\x1b[<u\x1b[?u", "\x1b[?5u\x1b[?0u"),
        ("\x1b[>1u\x1b[?1049h\x1b[?u\x1b[?1049l\x1b[?u", "\x1b[?0u\x1b[?1u"),
        ("\x1b[>4;2m\x1b[?4m\x1b[>4m\x1b[?4m", "\x1b[>4;2m\x1b[>4;0m"),
        ("\x1b[4:3;31m\x1bP$qm\x1b\\", "\x1bP1$r0;4:3;31m\x1b\\"),
        ("\x1bP$qr\x1b\\\x1bP$qrm -rf\x1b\\", "\x1bP1$r1;24r\x1b\\\x1bP0$r\x1b\\"),
        ("\x1bP+q436f;78\x1b\\", "\x1bP1+r436F=323536\x1b\\\x1bP0+r\x1b\\"),
        ("\x1b[14t\x1b[16t\x1b[18t", "\x1b[4;384;640t\x1b[6;16;8t\x1b[8;24;80t"),
        ("\x1b]4;1;?\x1b\\", "\x1b]4;1;rgb:cdcd/0000/0000\x1b\\"),
        ("\x1b]10;#010203\x07\x1b]10;?\x07", "\x1b]10;rgb:0101/0202/0303\x07"),
        ("\x1b]10;#010203\x07\x1b]110\x07\x1b]10;?\x07", "\x1b]10;rgb:e5e5/e5e5/e5e5\x07"),
        ("\x1b]7501;?\x1b\\", "\x1b]7501;?\x1b\\"),
        ("\x1b]52;c;?\x07\x1b]2;title\x07\x1b[21t", ""),
    ] {
        assert_eq!(reply(query), answer, "{query:?}");
    }
    let all: String = (0..16).map(|index| format!(";{index};?")).collect();
    assert_eq!(reply(&format!("\x1b]4{all}\x07")).matches("rgb:").count(), 16);
}

#[test]
fn colours_are_those_of_the_host() {
    let palette = Palette { background: Rgb(255, 255, 240), ..Palette::default() };
    let mut terminal = terminal(9, 2, "");
    terminal.feed(b"\x1b]11;?\x07\x1b[?996n", &Host { palette, cell_pixels: None });
    assert_eq!(terminal.take_replies(), b"\x1b]11;rgb:ffff/ffff/f0f0\x07\x1b[?997;2n");
}

#[test]
fn commands_become_events() {
    for (output, event) in [
        ("\x07\x07", Some(Event::Bell)),
        ("\x1b]52;c;b2\ns=\x07", Some(Event::Clipboard("ok".into()))),
        ("\x1b]7;file://host/a%20b/100%\x07", Some(Event::Directory("/a b/100%".into()))),
        ("\x1b]9;done; really\x07", Some(Event::Notification("done; really".into()))),
        ("\x1b]777;notify;pi;ready\x07", Some(Event::Notification("pi: ready".into()))),
        ("\x1b]7501;state=idle\x1b\\", Some(Event::Status("state=idle".into()))),
        ("\x1b]9;4;1;50\x07\x1b]52;c;?\x07", None),
    ] {
        assert_eq!(terminal(9, 2, output).take_events(), Vec::from_iter(event), "{output:?}");
    }
}

#[test]
fn titles_are_clean_and_stack() {
    let mut terminal = terminal(9, 2, "\x1b]0;a;\u{9b}b\x08\x07\x1b[22t");
    assert_eq!((terminal.take_events(), terminal.title()), (vec![Event::Title], "a;b"));
    feed(&mut terminal, format!("\x1b]2;{}\x07", "é".repeat(9000)));
    assert_eq!(terminal.title().chars().count(), 256);
    feed(&mut terminal, "\x1b[23t");
    assert_eq!(terminal.title(), "a;b");
}

#[test]
fn feeding_stops_after_a_frame_and_when_the_budget_is_spent() {
    let mut terminal = terminal(200, 50, "\x1b[?2026ha");
    assert!(terminal.in_frame());
    assert_eq!(terminal.feed(b"\x1b[?2026l\x1b[?2026h", &Host::default()), 8);
    assert!(!terminal.in_frame());
    for (unit, most) in [("x", 100_000), ("\x1b[2J", 100), ("\x1b[9999b", 100), ("\x1b#8", 100)] {
        let consumed = terminal.feed(unit.repeat(200_000).as_bytes(), &Host::default());
        assert!(consumed < most, "{unit:?}: {consumed}");
    }
}

#[test]
fn floods_are_bounded() {
    let mut terminal = terminal(9, 2, "\x1b[>1u\x1b[c\x1b]7501;state=idle\x07".repeat(9000));
    feed(&mut terminal, format!("\x1b]7501;state=done\x07e{}", "\u{301}".repeat(1000)));
    assert!(terminal.take_replies().len() < 70_000);
    let events = terminal.take_events();
    assert_eq!((events.len(), events.last()), (64, Some(&Event::Status("state=done".into()))));
    assert_eq!(terminal.screen_text().trim_end().chars().count(), 16);

    feed(&mut terminal, format!("\x1bc\x1b]52;c;{}\x07ok", "AAAA".repeat(1_100_000)));
    assert_eq!((terminal.take_events(), terminal.screen_text()), (vec![], "ok\n\n".into()));
}

#[test]
fn rows_that_leave_the_top_of_the_main_screen_enter_the_history() {
    let history = |output: String| terminal(9, 6, output).screen().history.len();
    assert_eq!(history(format!("\x1b[1;3r{}", numbers(10))), 8);
    assert_eq!(history(format!("\x1b[2;3r{}", numbers(10))), 0);
    assert_eq!(history(format!("\x1b[?1049h{}", numbers(10))), 0);
    assert_eq!(history(format!("{}\x1b[2J", numbers(3))), 3);
    assert_eq!(history(format!("{}\x1b[2J\x1b[3J", numbers(10))), 0);
}

#[test]
fn the_limit_counts_lines_and_not_rows() {
    let mut terminal = terminal(4, 1, "first line\r\nsecond line\r\nthird line\r\n");
    terminal.set_history_limit(2);
    terminal.resize(Size { cols: 2, rows: 1 });
    assert_eq!(terminal.full_text(), "second line\nthird line\n\n");
}

#[test]
fn a_resize_rewraps_and_comes_back() {
    let mut terminal = terminal(10, 3, "one two\r\n中文中文中\r\n$ ");
    let before = terminal.screen_text();
    terminal.resize(Size { cols: 5, rows: 3 });
    assert_eq!((terminal.screen_text(), position(&terminal)), ("中文\n中\n$\n".into(), (2, 2)));
    feed(&mut terminal, "\x1b[?1049hvim");
    terminal.resize(Size { cols: 10, rows: 3 });
    feed(&mut terminal, "\x1b[?1049l");
    assert_eq!((terminal.screen_text(), position(&terminal)), (before, (2, 2)));
}

#[test]
fn a_cleared_screen_stays_clear_when_it_grows() {
    let mut terminal = terminal(10, 3, numbers(9) + "\x1b[H\x1b[2J$ ");
    terminal.resize(Size { cols: 20, rows: 4 });
    assert_eq!(terminal.screen_text(), "$\n\n\n\n");
}

#[test]
fn resets_keep_the_text() {
    let modes = "\x1b[>1u\x1b[>4;2m\x1b[?1;1003;1004;2004h\x1b[?25l\x1b(0";
    let mut terminal = terminal(9, 2, format!("kept\x1b[?1049h{modes}\x1b]2;cut off"));
    terminal.reset_modes();
    feed(&mut terminal, "q");
    assert_eq!((terminal.modes(), terminal.screen_text()), (Modes::default(), "keptq\n\n".into()));
    assert!(terminal.cursor().is_some());
}

#[test]
fn the_generation_follows_what_is_visible() {
    for (output, visible) in
        [("x", true), ("\x1b[C", true), ("\x1b[?25l", true), ("\x1b[1m", false)]
    {
        let mut terminal = terminal(9, 2, "");
        let before = terminal.generation();
        feed(&mut terminal, output);
        assert_eq!(terminal.generation() > before, visible, "{output:?}");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn noise_and_resizes_leave_a_sound_screen(steps in vec((vec(noise(), 0..25), sizes()), 1..5)) {
        let mut terminal = terminal(5, 3, "");
        terminal.set_history_limit(5);
        for (output, size) in steps {
            terminal.resize(size);
            feed(&mut terminal, output.concat());
            let (screen, (row, col)) = (terminal.screen(), position(&terminal));
            prop_assert!(row < screen.rows() && col < screen.cols());
            for row in rows_of(screen.grid()) {
                let halves = row.iter().map(cell::is_spacer).chain([false]);
                let wide = [false].into_iter().chain(row.iter().map(cell::is_wide));
                prop_assert!(halves.eq(wide), "half a wide character");
            }
            prop_assert!(terminal.snapshot().len() < 1 << 20);
        }
    }

    #[test]
    fn splitting_the_output_changes_nothing(output in vec(noise(), 0..40), piece in 1..5usize) {
        let output = output.concat();
        let (mut whole, mut split) = (terminal(12, 4, &output), terminal(12, 4, ""));
        output.chunks(piece).for_each(|piece| feed(&mut split, piece));
        prop_assert_eq!(whole.snapshot(), split.snapshot());
        prop_assert_eq!(whole.take_replies(), split.take_replies());
    }

    #[test]
    fn reflow_loses_no_text_and_keeps_the_cursor_after_it(
        lines in vec("([a-z 中👍]|e\u{301}){0,40}", 1..12),
        sizes in vec(sizes(), 1..6),
        covered: bool,
    ) {
        let mut terminal = terminal(11, 4, lines.join("\r\n"));
        feed(&mut terminal, if covered { "\x1b[?1049h" } else { "" });
        sizes.into_iter().for_each(|size| terminal.resize(size));
        feed(&mut terminal, "\x1b[?1049l!");
        let expected = lines.join("\n") + "!";
        let text = terminal.full_text();
        let expected: Vec<_> = expected.lines().map(str::trim_end).collect();
        prop_assert_eq!(text.trim_end().lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_snapshot_rebuilds_the_terminal(output in vec(rich_output(), 0..50), size in sizes()) {
        let mut original = terminal(size.cols, size.rows, output.concat());
        let mut copy = terminal(size.cols, size.rows, original.snapshot());
        for more in ["", "\x1b[Hq\tq\n\n\n", "\x1b[?1049l", "\x1b[?1049h\x1b8q"] {
            feed(&mut original, more);
            feed(&mut copy, more);
            prop_assert_eq!(looks(&copy), looks(&original));
            prop_assert_eq!(copy.modes(), original.modes());
            prop_assert_eq!(copy.title(), original.title());
            if more.is_empty() {
                // The gap before a wide character that wrapped, once that is gone, becomes a space.
                let text = |terminal: &Terminal| terminal.full_text().replace(' ', "");
                prop_assert_eq!(text(&copy), text(&original));
                prop_assert_eq!(copy.cursor(), original.cursor());
            }
        }
    }
}
