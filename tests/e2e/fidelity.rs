//! What a program prints reaches the user's terminal as it was meant, and its questions are answered.

use vt100::Color;

use crate::probe::{ORIGIN, Probe, numbered, probed};
use crate::support::*;

const BEGIN_FRAME: &str = "\x1b[?2026h";
const END_FRAME: &str = "\x1b[?2026l";

fn history(bench: &Workbench, probe: &Probe) -> String {
    bench.run(&["pane", "read", &probe.id, "--history"]).trim_end().to_owned()
}

#[test]
fn colours_underlines_and_links_come_through() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.print("\x1b[38;2;1;2;3;48:2::4:5:6mT\x1b[0;38;5;200mI\x1b[0;1;3;31mA\x1b[m\n");
    probe.print("\x1b[4:3;58:2::7:8:9mcurl\x1b[m\n");
    probe.print("\x1b]8;id=x;https://example.com/a;b\x1b\\link\x1b]8;;\x1b\\ end");
    screen.see("link end");
    let cell = |col| screen.seen().parser.screen().cell(ORIGIN.1, ORIGIN.0 + col).unwrap().clone();
    assert_eq!([cell(0).fgcolor(), cell(0).bgcolor()], [Color::Rgb(1, 2, 3), Color::Rgb(4, 5, 6)]);
    assert_eq!([cell(1).fgcolor(), cell(2).fgcolor()], [Color::Idx(200), Color::Idx(1)]);
    assert!(cell(2).bold() && cell(2).italic());
    screen.see_bytes("4:3;58:2::7:8:9mcurl");
    screen.see_bytes("\x1b]8;id=x;https://example.com/a;b\x1b\\link\x1b]8;;\x1b\\");
}

#[test]
fn the_cursor_is_that_of_the_focused_pane() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.print("\x1b[5 q\x1b[3;7H");
    screen.see_bytes("\x1b[5 q");
    let place = (ORIGIN.1 + 2, ORIGIN.0 + 6);
    until("the cursor", || screen.seen().parser.screen().cursor_position() == place);
    probe.print("\x1b[?25l");
    until("no cursor", || screen.seen().parser.screen().hide_cursor());
    screen.seen().bytes.clear();
    screen.prefix("p");
    screen.see_bytes("\x1b[0 q");
    until("a cursor", || !screen.seen().parser.screen().hide_cursor());
}

#[test]
fn wide_characters_and_emoji_line_up_however_the_terminal_counts_them() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    let samples =
        ["ab", "中", "e\u{301}o\u{308}", "⚠\u{fe0f}", "👍🏽", "🇯🇵", "👨‍👩‍👧", "1\u{fe0f}\u{20e3}"];
    for (sample, row) in samples.iter().zip(1..) {
        probe.ask(&format!("{sample}\x1b[6nX\n"), &format!("\x1b[{row};3R"));
    }
    probe.print("done");
    screen.see("done");
    for (sample, row) in samples.iter().zip(ORIGIN.1..) {
        let text =
            |col| screen.seen().parser.screen().cell(row, col).unwrap().contents().to_owned();
        assert_eq!([text(0), text(ORIGIN.0 + 2), text(79)], ["│", "X", "│"], "{sample}");
    }
    screen.see_bytes("👨‍👩‍👧");
}

#[test]
fn resizing_rewraps_the_screen_and_the_history_and_loses_nothing() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    let line = |number: usize| format!("{number} {}end\n", "word 中文 ".repeat(number % 23));
    let text = (0..300).map(line).collect::<String>() + "last";
    probe.set(&text);
    for (cols, rows) in [(31, 10), (200, 50), (12, 40), (80, 24)] {
        screen.resize(cols, rows);
        bench.expect(&probe.id, "cols", cols - 2);
        assert_eq!(history(&bench, &probe), text);
        screen.see("last");
    }
}

#[test]
fn lines_that_leave_a_region_at_the_top_enter_the_history() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set(format!("\x1b[1;5r\x1b[5;1H{}\x1b[r", numbered(100)));
    assert_eq!(history(&bench, &probe).trim_start(), numbered(100).trim_end());
    screen.prefix("[g");
    screen.see("line 1.");
}

#[test]
fn a_program_can_erase_the_history() {
    let bench = Workbench::new();
    let (_screen, probe) = probed(&bench);
    probe.set(numbered(500) + "\x1b[2J\x1b[3J\x1b[Hfresh");
    assert_eq!(history(&bench, &probe), "fresh");
}

#[test]
fn only_a_change_of_size_resizes_a_program() {
    let bench = Workbench::new();
    let mut screen = bench.attach();
    // A signal interrupts `wait`. `read -t` would lose a line that came just as it timed out.
    let script = "trap 'stty size' WINCH; sed s/^/got-/ <&0 & echo armed; until wait; do :; done";
    let id = bench.run(&["pane", "new", "--tab", "--", "bash", "-c", script]);
    screen.see("armed");
    for keys in ["p", "n", "[q", "r", "c", "p", "d"] {
        screen.prefix(keys);
    }
    screen.wait_exit();
    let screen = Screen::start(bench.command(BINARY), 80, 24);
    screen.see("armed");
    screen.enter("it");
    bench.see(&id, "got-it");
    screen.resize(70, 24);
    assert_eq!(bench.see(&id, "20 68").trim_end(), "armed\nit\ngot-it\n20 68");
}

#[test]
fn a_repaint_sends_only_what_changed_in_synchronized_frames() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.print(numbered(15) + "count 0");
    screen.see("count 0");
    screen.see_bytes(END_FRAME);
    let before = screen.output().rfind(END_FRAME).unwrap() + END_FRAME.len();
    for count in 1..10 {
        probe.print(format!("\x1b[H\x1b[J{}count {count}", numbered(15)));
        screen.see(&format!("count {count}"));
    }
    until("the frame's end", || screen.output().ends_with(END_FRAME));
    let sent = screen.output().split_off(before);
    assert!(!sent.contains("\x1b[2J") && !sent.contains("\x1b[J"), "{sent:?}");
    // The kernel may split a write, so a rare frame may catch the pane erased.
    assert!(sent.matches("line 15.").count() < 5, "{sent:?}");
    assert!(
        sent.split_terminator(END_FRAME).all(|frame| frame.starts_with(BEGIN_FRAME)),
        "{sent:?}"
    );
}

#[test]
fn half_a_synchronized_frame_is_not_shown_unless_it_never_ends() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    let filler = "\x1b[m".repeat(3000);
    for count in 0..40 {
        probe.print(format!("{BEGIN_FRAME}\x1b[H§{filler}\x1b[Hframe {count}{END_FRAME}"));
    }
    screen.see("frame 39");
    assert!(!screen.output().contains('§'));
    probe.print(format!("{BEGIN_FRAME}\nabandoned"));
    screen.see("abandoned");
}

#[test]
fn the_cursor_does_not_blink_while_its_pane_is_inside_a_frame() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    let neighbour = Probe::open(&bench, &["--split", "right", "--no-focus"]);
    neighbour.print("first");
    screen.see("first");
    probe.set(BEGIN_FRAME);
    neighbour.print("\rsecond");
    screen.see("second");
    let frames = || screen.output().rsplit_once(END_FRAME).unwrap().0.to_owned();
    until("the frame's end", || frames().contains("second"));
    let frames = frames();
    let frame = frames.split(END_FRAME).find(|frame| frame.contains("second")).unwrap();
    assert!(frame.rfind("\x1b[?25l") <= frame.rfind("\x1b[?25h"), "{frame:?}");
}

#[test]
fn queries_are_answered_in_order_with_nobody_attached() {
    let bench = Workbench::new();
    let probe = Probe::open(&bench, &["--tab"]);
    probe.ask(
        "\x1b[2;5H\x1b[6n\x1b[?u\x1b[?2026$p\x1b[18t\x1bP$qr\x1b\\\x1b[c",
        "\x1b[2;5R\x1b[?0u\x1b[?2026;2$y\x1b[8;44;158t\x1bP1$r1;44r\x1b\\\x1b[?62;22;52c",
    );
}

#[test]
fn colour_queries_get_the_terminals_colours_also_after_a_change_and_detached() {
    let bench = Workbench::new();
    let red = ("\x1b]4;1;?", "\x1b]4;1;rgb:abab/0101/0202\x1b\\");
    let mut screen = Screen::answering(bench.command(BINARY), 80, 24, &[red]);
    screen.see(PROMPT);
    let probe = Probe::shown(&bench, &screen);
    probe.ask("\x1b]10;?\x07", "\x1b]10;rgb:dddd/dddd/dddd\x07");
    probe.ask("\x1b]11;?\x1b\\", "\x1b]11;rgb:1111/2222/3333\x1b\\");
    probe.ask("\x1b]4;1;?\x1b\\", red.1);

    probe.set("\x1b[?2031h");
    let light = "\x1b]11;rgb:fafa/fbfb/fcfc\x1b\\";
    screen.seen().answers.retain(|(query, _)| query != "\x1b]11;?");
    screen.seen().answers.push(("\x1b]11;?".into(), light.into()));
    screen.send("\x1b[?997;2n");
    probe.expect("\x1b[?997;2n");
    screen.prefix("d");
    screen.wait_exit();
    probe.ask("\x1b]11;?\x1b\\", light);
}

#[test]
fn the_first_program_of_a_session_gets_the_terminals_colours_too() {
    let mut bench = Workbench::new();
    let script = "#!/bin/bash\nstty -echo; printf '\\e]11;?\\a'; read -rd $'\\a' answer\n\
        echo \"${answer#*;} it is\"; exec sleep 600\n";
    let shell = bench.script("asker", script);
    bench.set("SHELL", shell);
    // As over SSH, the terminal's answers take longer than the program does to start.
    let screen = Screen::start(bench.command(BINARY), 80, 24);
    let stalled = screen.seen();
    std::thread::sleep(std::time::Duration::from_millis(50));
    drop(stalled);
    screen.see(" it is");
    screen.see("rgb:1111/2222/3333 it is");
}
