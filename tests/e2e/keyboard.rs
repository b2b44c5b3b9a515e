//! Keys and pastes, from the user's terminal to a pane's program.

use crate::probe::{Probe, probed};
use crate::support::*;

const KITTY_ANSWER: (&str, &str) = ("\x1b[?u", "\x1b[?5u");

#[track_caller]
fn expect_keys(screen: &Screen, probe: &Probe, cases: &[(&str, &str)]) {
    for (typed, received) in cases {
        screen.send(typed);
        probe.expect(received);
    }
}

#[test]
fn shift_enter_is_encoded_as_each_pane_asked() {
    let bench = Workbench::new();
    let screen = bench.attach();
    let modes = [("", "\n"), ("\x1b[>4;2m", "\x1b[27;2;13~"), ("\x1b[>1u", "\x1b[13;2u")];
    let probes = modes.map(|(mode, expected)| {
        let probe = Probe::open(&bench, &[]);
        probe.set(mode);
        (probe, expected)
    });
    screen.prefix("y");
    for typed in ["\x1b[13;2u", "\x1b[27;2;13~"] {
        screen.send(format!("{typed}\r"));
        probes.iter().for_each(|(probe, expected)| probe.expect(&format!("{expected}\r")));
    }
}

#[test]
#[ignore = "needs tmux; run tests/run"]
fn shift_enter_and_copying_work_from_inside_tmux() {
    let bench = Workbench::within(Sandbox::new().with_tools());
    let settings = "set -s extended-keys on\nset -s exit-unattached on\nset -g prefix None\n";
    let mut tmux = bench.command("tmux");
    tmux.arg("-S").arg(bench.root().join("tmux")).arg("-f").arg(bench.write("tmux.conf", settings));
    tmux.args(["new-session", "superterm"]);
    let screen = Screen::start(tmux, 80, 25);
    screen.see(PROMPT);
    let probe = Probe::shown(&bench, &screen);
    probe.set("\x1b[>1u");
    expect_keys(&screen, &probe, &[("\x1b[27;2;13~", "\x1b[13;2u"), ("\x03", "\x1b[99;5u")]);
    probe.print("\x1b]52;c;b2s=\x07");
    screen.see_bytes(";b2s=");
}

#[test]
fn a_lone_escape_arrives_and_does_not_join_the_next_key() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    expect_keys(&screen, &probe, &[("\x1b", "\x1b")]);
    probe.set("\x1b[>4;2m");
    expect_keys(&screen, &probe, &[("\x1b:", "\x1b:"), ("\x1b[118;3u", "\x1b[27;3;118~")]);
    probe.set("\x1b[>1u");
    expect_keys(&screen, &probe, &[("\x1b", "\x1b[27u"), ("j", "j"), ("\x1bj", "\x1b[106;3u")]);
}

#[test]
fn chords_keep_their_modifiers() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    let legacy = [
        ("\x1bv", "\x1bv"),
        ("\x1b[118;3u", "\x1bv"),
        ("\x1b[27;3;118~", "\x1bv"),
        ("\x1b[99;5u", "\x03"),
        ("\x1b[99;7u", "\x1b\x03"),
        ("\x1b[9;2u", "\x1b[Z"),
        ("\x1b[127;3u", "\x1b\x7f"),
        ("\x1b[1;6D", "\x1b[1;6D"),
        ("\x1b[15;2~", "\x1b[15;2~"),
        ("\x1b[A", "\x1b[A"),
    ];
    expect_keys(&screen, &probe, &legacy);
    probe.set("\x1b[?1h\x1b[>4;2m");
    expect_keys(&screen, &probe, &[("\x1b[A", "\x1bOA"), ("\x1b[105;5u", "\x1b[27;5;105~")]);
}

#[test]
fn only_the_prefix_is_taken_and_twice_sends_it() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    let others: String = ('\0'..='\x7f').filter(|key| !matches!(key, '\x02' | '\x1b')).collect();
    expect_keys(&screen, &probe, &[(&others, &others), ("\x02\x02", "\x02")]);
    bench.configure("prefix = 'C-a'");
    screen.see("C-a");
    expect_keys(&screen, &probe, &[("\x02", "\x02"), ("\x01\x01", "\x01")]);
}

#[test]
fn input_may_be_split_at_any_byte() {
    let bench = Workbench::new();
    // So that a slow machine cannot turn a split into a lone Esc.
    bench.configure("escape_ms = 5000");
    let (screen, probe) = probed(&bench);
    probe.set("\x1b[>1u\x1b[?2004h");
    for input in ["\x1b[13;2u", "\x1b[1;5A", "я中🙂", "\x1b[200~a\x02b\x1b[201~"] {
        for byte in input.bytes() {
            screen.send([byte]);
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        probe.expect(input);
    }
}

#[test]
fn bindings_and_control_keys_work_on_a_russian_layout() {
    // The prefix, the keys of `c` and `p`, and Ctrl with that of `c`.
    let kitty =
        ["\x1b[1080::98;5u", "\x1b[1089::99;;1089u", "\x1b[1079::112;;1079u", "\x1b[1089::99;5u"];
    let modify_other_keys = ["\x1b[27;5;1080~", "с", "з", "\x1b[27;5;1089~"];
    for [prefix, new_tab, previous_tab, interrupt] in
        [kitty, modify_other_keys, ["\x02", "с", "з", "\x03"]]
    {
        let bench = Workbench::new();
        let (screen, probe) = probed(&bench);
        screen.send(format!("{prefix}{new_tab}"));
        screen.see("3 shell");
        screen.send(format!("{prefix}{previous_tab}"));
        expect_keys(&screen, &probe, &[(interrupt, "\x03"), ("привет", "привет")]);
    }
}

#[test]
fn the_terminal_is_asked_for_what_the_focused_pane_needs() {
    let bench = Workbench::new();
    let screen = Screen::answering(bench.command(BINARY), 80, 24, &[KITTY_ANSWER]);
    screen.see(PROMPT);
    let probe = Probe::shown(&bench, &screen);
    probe.set("\x1b[>3u");
    screen.see_bytes("\x1b[=7u");
    let release = "\x1b[97;1:3u";
    expect_keys(&screen, &probe, &[("a", "a"), (release, release)]);
    screen.send(PREFIX);
    screen.see_bytes("\x1b[=29u");
    screen.send("\x1b[112u\x1b[112;1:3u");
    screen.see(PROMPT);
    assert!(screen.output().rsplit("\x1b[=").next().unwrap().starts_with("5u"));
    probe.set("");
}

#[test]
fn modes_that_a_killed_program_left_on_are_undone() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set("\x1b[>1u\x1b[?1049h\x1b[>1u\x1b[?1003h");
    screen.prefix("R");
    expect_keys(&screen, &probe, &[("\x0c", "\x0c")]);

    let script = r"[ -e once ] && exec cat -v; : > once; printf '\033[>1u'; kill -9 $$";
    bench.run(&["pane", "new", "--tab", "--", "sh", "-c", script]);
    screen.see("to retry");
    screen.enter("r<\x0c>");
    screen.see("<^L>");
}

#[test]
fn a_paste_is_one_block_with_markers_only_if_asked() {
    let bench = Workbench::new();
    let (mut screen, probe) = probed(&bench);
    let paste = "\x1b[200~one\rtwo\x02d\rthree\x1b[201~";
    expect_keys(&screen, &probe, &[(paste, "one\rtwo\x02d\rthree")]);
    probe.set("\x1b[?2004hpasting");
    expect_keys(&screen, &probe, &[(paste, paste)]);

    screen.prefix("d");
    screen.wait_exit();
    let screen = Screen::start(bench.command(BINARY), 80, 24);
    screen.see("pasting");
    assert!(screen.seen().parser.screen().bracketed_paste());
    expect_keys(&screen, &probe, &[(paste, paste)]);
}

#[test]
fn a_paste_of_megabytes_waits_for_its_reader_and_arrives_whole() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set("\x1b[?2004h");
    let text: String = (0..300_000).map(|number| format!("строка {number}\r")).collect();
    let paste = format!("\x1b[200~{text}\x1b[201~");
    screen.send(&paste);
    screen.prefix("p");
    screen.enter("echo $((6 * 7))");
    screen.see("42");
    assert!(probe.read(paste.len()) == paste.as_bytes());
    probe.set("");
}

#[test]
fn focus_is_reported_for_the_pane_and_for_the_window() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    probe.set("\x1b[?1004h");
    let (gained, lost) = ("\x1b[I", "\x1b[O");
    let cases =
        [("\x02p", lost), ("\x02n", gained), (lost, lost), (gained, gained), ("\x02d", lost)];
    expect_keys(&screen, &probe, &cases);
}
