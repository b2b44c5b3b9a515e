//! A pane's state, and how the user hears of it, with stand-ins for the agents.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

/// An agent that sends each line that it reads as a status, and prints one that begins with `:`.
pub const STAND_IN: &str = r#"#!/bin/sh
echo listening
while read -r line; do
    case $line in
    :*) echo "said$line" ;;
    *) printf '\033]7501;state=%s\033\\' "$line" ;;
    esac
done
"#;

fn bench(config: &str) -> Workbench {
    let bench = Workbench::new();
    bench.script("stub", STAND_IN);
    bench.configure(&format!("{config}\n[agents.stub]\n"));
    bench
}

/// In a tab of its own, without the focus.
fn open(bench: &Workbench, name: &str) -> String {
    let id = bench.run(&["pane", "new", "--agent", "stub", "--name", name, "--tab", "--no-focus"]);
    bench.see(&id, "listening");
    id
}

fn set(bench: &Workbench, pane: &str, status: &str) {
    bench.enter(pane, status);
    bench.expect(pane, "state", status.split(':').next().unwrap());
}

#[test]
fn text_on_the_screen_is_never_taken_for_a_state() {
    let bench = bench("");
    let pane = open(&bench, "agent");
    for state in ["unknown", "working", "done"] {
        if state != "unknown" {
            set(&bench, &pane, state);
        }
        for text in ["⠋ Pondering", "Would you like to continue? Say yes.", "✓ Done", "403"] {
            bench.enter(&pane, &format!(":{text} {state}"));
            bench.see(&pane, &format!("said:{text} {state}"));
            assert_eq!(bench.pane(&pane)["state"], state);
        }
    }
}

#[test]
fn a_turn_that_falls_silent_shows_for_how_long() {
    let bench = bench("quiet_seconds = 2");
    let screen = bench.attach();
    let pane = open(&bench, "agent");
    screen.prefix("2");
    set(&bench, &pane, "working");
    screen.enter(":403 quota exceeded");
    screen.see("◐ working · quiet ");
    screen.see("said:403 quota exceeded");
    set(&bench, &pane, "done");
    screen.see("✓ done");
    screen.lose("quiet");
}

#[test]
fn an_outcome_needs_you_until_you_look_and_a_dialog_until_you_answer() {
    let bench = bench("");
    let screen = bench.attach();
    let pane = open(&bench, "agent");
    for (state, counted, after_a_look) in [
        ("done", "✓ 1 finished", false),
        ("error", "✗ 1 stuck", false),
        ("blocked", "▲ 1 blocked", true),
    ] {
        set(&bench, &pane, state);
        screen.see(counted);
        screen.prefix("2");
        bench.expect(&pane, "focused", true);
        screen.prefix("1");
        bench.expect("1", "focused", true);
        assert_eq!(bench.pane(&pane)["needs_you"], after_a_look, "{state}");
    }
    set(&bench, &pane, "working");
    screen.lose("1 blocked");
}

#[test]
fn the_focused_pane_needs_you_while_the_terminal_is_in_the_background() {
    let bench = bench("");
    let screen = bench.attach();
    let pane = open(&bench, "agent");
    // The terminal has lost the focus by the time the tab shows.
    screen.prefix("2\x1b[O");
    screen.see("listening");
    set(&bench, &pane, "done");
    screen.see("✓ 1 finished");
    screen.send("\x1b[I");
    screen.lose("finished");
}

#[test]
fn one_key_visits_each_pane_that_needs_you_in_every_session_the_most_urgent_first() {
    let bench = bench("");
    let screen = bench.attach();
    let states = ["done", "working", "error", "blocked"];
    let panes = states.map(|state| open(&bench, &format!("is-{state}")));
    panes.iter().zip(states).for_each(|(pane, state)| set(&bench, pane, state));
    let far = bench.run(&["-s", "other", "pane", "new", "--agent", "stub", "--name", "far-away"]);
    bench.run(&["-s", "other", "pane", "send", &far, "done", "--enter"]);
    bench.run(&["-s", "other", "pane", "wait", &far, "--state", "done"]);
    screen.see("▲ 1 blocked  ✗ 1 stuck  ✓ 2 finished");
    for name in ["is-blocked", "is-error", "is-done", "far-away", "is-blocked"] {
        screen.prefix("u");
        screen.see(&format!("stub · {name}"));
    }
}

#[test]
fn only_a_pane_that_is_not_watched_notifies_through_the_terminal() {
    let bench = bench("");
    let screen = bench.attach();
    let (watched, hidden) = (open(&bench, "watched"), open(&bench, "other"));
    bench.run(&["pane", "focus", &watched]);
    set(&bench, &watched, "done");
    set(&bench, &hidden, "blocked:kind=permission");
    screen.see_bytes("\x1b]9;superterm project: other (pane 3) needs approval\x1b\\\x07");
    // Too soon after the first, so it is held back and not lost.
    set(&bench, &hidden, &format!("error:msg={}", STANDARD.encode("a\x07\x1b]52;c;eA==\u{9c}b")));
    screen.see_bytes("other (pane 3) failed: a ]52;c;eA== b\x1b\\");
    assert_eq!(screen.output().matches("\x1b]9;").count(), 2);
}

#[test]
fn the_users_command_is_told_while_detached_and_text_stays_text() {
    let facts =
        "$SUPERTERM_SESSION|$SUPERTERM_PANE|$SUPERTERM_STATE|$SUPERTERM_NAME|$SUPERTERM_MESSAGE";
    let bench = bench(&format!(r#"notify.command = 'printf "%s\n" "{facts}" > ../notice'"#));
    let pane = open(&bench, "$(touch a)");
    let cause = r#"'; touch b; "`touch c`""#;
    set(&bench, &pane, &format!("error:msg={}", STANDARD.encode(cause)));
    assert_eq!(
        bench.wait_for_file("notice"),
        format!("project|{pane}|error|$(touch a)|$(touch a) (pane {pane}) failed: {cause}")
    );
    assert_eq!(std::fs::read_dir(bench.project()).unwrap().count(), 0);
}

#[test]
fn a_program_at_a_prompt_may_report_and_its_outcome_stays_until_a_key() {
    let bench = Workbench::new();
    let screen = bench.attach();
    // A builtin, so that no job is ever seen.
    screen.enter(r"printf '\033]7501;state=error\007'");
    screen.see("✗ error");
    until("the shell's own state", || {
        screen.send(" ");
        bench.pane("1")["state"] == "idle"
    });
}

#[test]
fn the_launcher_marks_a_missing_agent_and_takes_any_command() {
    let bench = bench("");
    let screen = bench.attach_sized(120, 30);
    screen.prefix("a");
    for title in ["Shell", "Codex", "Claude Code", "Kimi", "Pi", "stub"] {
        screen.see(title);
    }
    screen.see("not installed: npm install -g @openai/codex");
    screen.enter("echo $((6 * 7))-launched; cat");
    screen.see("42-launched");
}
