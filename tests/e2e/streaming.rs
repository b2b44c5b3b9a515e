//! Long replies: what they cost the disk, and what is left of them after a restart.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;

use crate::support::streaming::*;
use crate::support::*;

#[test]
#[cfg(target_os = "linux")]
fn a_reply_in_many_pieces_is_written_about_once() {
    let bench = with_streaming_agent();
    let reply = bench.run(&["task", "run", "STREAM 0 10000 20 100 markdown"]);
    assert_eq!(reply.len(), 200_002 + LAST_WORDS.len());
    let written = bytes_stored(bench.server_pid());
    assert!((200_000..5_000_000).contains(&written), "{written}");
}

#[test]
#[cfg(target_os = "linux")]
fn six_long_answers_are_written_a_few_times_at_most() {
    let bench = with_streaming_agent();
    let panes = [(); 6].map(|()| bench.run(&["pane", "new", "--tab"]));
    bench.run(&[&["group", "new", "g"][..], &panes.each_ref().map(String::as_str)].concat());
    let answers =
        bench.run(&["group", "ask", "g", "--rounds", "1", "STREAM 0 2000 100 100 markdown"]);
    assert_eq!(answers.matches(LAST_WORDS).count(), 6);
    let written = bytes_stored(bench.server_pid());
    assert!((1_200_000..20_000_000).contains(&written), "{written}");
}

#[test]
fn a_reply_under_way_outlasts_a_stop_and_a_crash() {
    for how in [Signal::TERM, Signal::KILL] {
        let bench = with_streaming_agent();
        let screen = bench.attach_sized(160, 40);
        let server = bench.server_pid();
        screen.prefix("i");
        screen.see("streams · workspace");
        screen.enter("STREAM 0 500 20 0 paragraph HOLD");
        screen.see(LAST_WORDS);
        if how == Signal::KILL {
            // Nothing more happens in the session, so only time can bring this about.
            until("the text to be written", || bench.has_stored("store.db-wal", LAST_WORDS));
        }
        signal(server, how);
        until("the server to go", || !is_running(server));
        let screen = bench.attach_sized(160, 40);
        screen.see("Interrupted: the server stopped.");
        screen.see(LAST_WORDS);
    }
}

#[test]
fn an_old_transcript_is_read_when_it_is_shown_or_copied() {
    let bench = with_streaming_agent();
    let reply = bench.run(&["task", "run", "STREAM 0 50 20 0 markdown"]);
    bench.run(&["handoff", "new", "STREAM 3 1 20 0 paragraph", "--criteria", "None"]);
    bench.kill_server(Signal::TERM);

    let screen = bench.attach_sized(160, 40);
    assert_eq!(bench.json(&["task", "list"])[0]["title"], "STREAM 0 50 20 0 markdown");
    bench.run(&["task", "copy", "1"]);
    screen.see_bytes(&BASE64_STANDARD.encode(reply));
    bench.run(&["handoff", "open", "1"]);
    screen.see("4 Steps");
    screen.send("4");
    screen.see("Shell step 3");
}

#[test]
fn a_seats_reasoning_is_folded_outlasts_a_restart_and_reaches_no_other_seat() {
    let bench = with_streaming_agent();
    let panes = [(); 2].map(|()| bench.run(&["pane", "new", "--tab"]));
    bench.run(&["group", "new", "g", &panes[0], &panes[1]]);
    let answers = bench.run(&["group", "ask", "g", "THINK STREAM 0 1 20 0 paragraph"]);
    assert_eq!(answers.matches(LAST_WORDS).count(), 4);
    let shown = answers + &bench.run(&["group", "show", "g", "--json"]);
    assert!(!shown.contains("MEDLAR") && !shown.contains("leaked"), "{shown}");
    bench.kill_server(Signal::TERM);

    let screen = bench.attach();
    screen.palette("group open g");
    screen.see("∴ ▸ Reasoning: Weighing it");
    assert!(!screen.text().contains("MEDLAR"));
    screen.send("\x13");
    screen.see("A MEDLAR, perhaps.");
    println!("{}", screen.text());
    screen.send("\x13");
    screen.lose("MEDLAR");
}

#[test]
fn a_hand_offs_reasoning_is_among_its_steps_and_not_in_its_report() {
    let bench = with_streaming_agent();
    let report =
        bench.run(&["handoff", "new", "THINK STREAM 1 1 20 0 paragraph", "--criteria", "None"]);
    let report = report + &bench.run(&["handoff", "show", "1", "--json"]);
    assert!(report.contains(LAST_WORDS) && !report.contains("MEDLAR"), "{report}");
    let screen = bench.attach();
    bench.run(&["handoff", "open", "1"]);
    screen.see("4 Steps");
    screen.send("4");
    screen.see("∴ ▸ Reasoning: Weighing it");
    screen.send("kk\r");
    screen.see("A MEDLAR, perhaps.");
    println!("{}", screen.text());
}
