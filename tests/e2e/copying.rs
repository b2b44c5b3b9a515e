//! Copy mode, the mouse, and the way to the clipboard.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::probe::{ORIGIN, numbered, probed};
use crate::support::*;

const WHEEL_UP: u8 = 64;
const WHEEL_DOWN: u8 = 65;
const SHIFT: u8 = 4;

#[track_caller]
pub fn expect_copied(screen: &Screen, text: &str) {
    screen.see_bytes(&format!("\x1b]52;c;{}\x1b\\", BASE64_STANDARD.encode(text)));
}

/// A desktop whose clipboard tool runs `script`.
fn desktop(script: &str) -> Workbench {
    let mut bench = Workbench::new();
    bench.set("DISPLAY", ":nowhere");
    for tool in ["pbcopy", "xclip", "xsel"] {
        bench.script(tool, &format!("#!/bin/sh\n{script}\n"));
    }
    bench
}

#[test]
fn copy_mode_searches_ten_thousand_lines_and_copies_with_vi_keys() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set(numbered(10_010));
    screen.prefix("[?line 2\\.\r");
    screen.see("line 2.");
    probe.set("more output\n");
    screen.send("wvjy");
    expect_copied(&screen, "2.\nline 3");
    screen.see("more output");
    screen.prefix("]");
    probe.expect("2.\rline 3");
}

#[test]
fn a_long_search_says_so_and_takes_keys_meanwhile() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set(numbered(10_010));
    screen.prefix("[?absent\r");
    screen.see_bytes("searching…");
    screen.see("not found: absent");
    // C-g comes before the search has ended, so the cursor is still on the last line.
    screen.send("?line 2.\r\x07kVy");
    expect_copied(&screen, "line 10010.\n");
}

#[test]
fn dragging_copies_from_one_pane_and_joins_wrapped_rows() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    bench.run(&["pane", "new", "--split", "right"]);
    screen.see(PROMPT);
    let long = format!("from 中{}", "-".repeat(50));
    probe.print(format!("skip {long}\nup to here"));
    let to = screen.see("to here");
    screen.drag(screen.see("from"), (to.0 + 1, to.1));
    expect_copied(&screen, &format!("{long}\nup to"));
    screen.send("k");
    probe.expect("k");
}

#[test]
fn a_double_click_copies_a_word_and_a_triple_click_a_line() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.print("see src/main.rs now\nand the rest");
    // One write, so that no pause can come between the clicks.
    let clicks = |(col, row): (u16, u16), count| {
        screen.send(format!("\x1b[<0;{0};{1}M\x1b[<0;{0};{1}m", col + 1, row + 1).repeat(count));
    };
    clicks(screen.see("main"), 2);
    expect_copied(&screen, "src/main.rs");
    clicks(screen.see("the rest"), 3);
    expect_copied(&screen, "and the rest");
}

#[test]
fn the_wheel_scrolls_into_the_history_and_back_out() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.print(numbered(100));
    screen.see("line 100.");
    (0..10).for_each(|_| screen.mouse(WHEEL_UP, 10, 10, true));
    assert_eq!(screen.see("line 52."), ORIGIN);
    (0..10).for_each(|_| screen.mouse(WHEEL_DOWN, 10, 10, true));
    screen.send("q");
    probe.expect("q");
    screen.see("line 100.");
}

#[test]
fn the_wheel_is_arrows_on_the_alternate_screen() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set("\x1b[?1049h\x1b[?1h");
    screen.mouse(WHEEL_UP, 10, 10, true);
    screen.mouse(WHEEL_DOWN, 10, 10, true);
    probe.expect(&("\x1bOA".repeat(3) + &"\x1bOB".repeat(3)));
}

#[test]
fn a_program_that_asks_gets_the_mouse_in_its_own_coordinates() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set("\x1b[?1000hwords here");
    screen.drag(ORIGIN, (ORIGIN.0 + 1, ORIGIN.1));
    probe.expect("\x1b[M !!\x1b[M#\"!");

    probe.set("\x1b[?1003h\x1b[?1006h");
    screen.see_bytes("\x1b[?1003h");
    screen.mouse(35, 5, 5, true);
    screen.mouse(WHEEL_UP, 5, 5, true);
    screen.drag((5, 5), (79, 0));
    probe.expect("\x1b[<35;5;4M\x1b[<64;5;4M\x1b[<0;5;4M\x1b[<32;78;1M\x1b[<0;78;1m");

    for (button, col, pressed) in [(0, 0, true), (32, 4, true), (0, 4, false)] {
        screen.mouse(button + SHIFT, ORIGIN.0 + col, ORIGIN.1, pressed);
    }
    expect_copied(&screen, "words");
    probe.set("");
}

#[test]
fn a_local_copy_goes_through_the_desktops_tool() {
    let bench = desktop("{ cat; echo; } > \"$HOME/clipboard\"");
    let (screen, probe) = probed(&bench);
    probe.print("\x1b]52;c;b2s=\x07");
    screen.see("Copied 2 characters");
    assert_eq!(bench.wait_for_file("home/clipboard"), "ok");
}

#[test]
fn over_ssh_or_when_the_tool_fails_the_terminal_is_asked_and_no_success_is_claimed() {
    let mut remote = desktop("exit 0");
    remote.set("SSH_TTY", "/dev/null");
    for bench in [remote, desktop("exit 1")] {
        let (screen, probe) = probed(&bench);
        probe.print("\x1b]52;c;b2s=\x07");
        expect_copied(&screen, "ok");
        screen.see("Sent 2 characters");
        assert!(!screen.output().contains("Copied"));
    }
}

#[test]
fn a_pane_cannot_read_the_clipboard() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.print("\x1b]52;c;b2s=\x07");
    expect_copied(&screen, "ok");
    probe.set("\x1b]52;c;?\x07\x1bPtmux;\x1b\x1b]52;c;?\x07\x1b\\asked");
    screen.see("asked");
    assert!(!screen.output().contains("52;c;?"));
    screen.send("\x1b]52;c;c2VjcmV0\x07.");
    probe.expect(".");
}

#[test]
fn a_cleared_copy_is_no_longer_offered_to_an_agent() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set("hunter2");
    screen.prefix("[Vy");
    screen.see("clipboard");
    bench.run(&["buffer", "clear"]);
    screen.palette("excerpt explain");
    screen.see("select some output first");
}
