//! Escape sequences in all that agents, programs and files say, on their way to the user's terminal.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::probe::probed;
use crate::support::hostile::*;
use crate::support::*;
use crate::worktrees::{git, in_git};

/// An ACP agent that puts `$text`, a JSON string, in every field.
const AGENT: &str = r#"#!/bin/sh
text=$(cat ~/hostile.json) raw=$(cat ~/hostile)
send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
answer() { send "\"id\":$id,\"result\":$1"; }
update() { send "\"method\":\"session/update\",\"params\":{\"update\":{\"sessionUpdate\":$1}}"; }
call="\"toolCallId\":\"t\",\"title\":$text,\"rawInput\":{\"command\":$text,$text:[$text]}"
while IFS= read -r line; do
    id=${line#*\"id\":}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*) answer '{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}' ;;
    *'"session/new"'* | *'"session/load"'*)
        answer "{\"sessionId\":$text,\"models\":{\"currentModelId\":$text}}" ;;
    *CRASH*) printf %s "$raw" >&2 && exit 3 ;;
    *'"session/prompt"'*)
        echo "$raw" >"$raw"
        update "\"tool_call\",$call,\"status\":\"completed\",\"rawOutput\":$text"
        update "\"agent_message_chunk\",\"content\":{\"type\":\"text\",\"text\":$text}"
        answer '{"stopReason":"end_turn"}' ;;
    esac
done
"#;

fn with_hostile_agent() -> Workbench {
    let bench = in_git(Workbench::new());
    bench.write("home/hostile", HOSTILE);
    bench.write("home/hostile.json", json!(HOSTILE).to_string());
    let agent = bench.script("hostile", AGENT);
    bench.configure(&format!(
        "default_route = 'hostile'\nnotify.terminal = 'osc9'\nagents.hostile.acp = [{agent:?}]\n\
         handoff.check_returns = 0"
    ));
    bench
}

/// Each is opened in a tab of its own, over a shell that shows nothing hostile.
#[track_caller]
fn visit(bench: &Workbench, screen: &Screen, line: &str) {
    bench.run(&["pane", "new", "--tab", "--cwd", bench.project().to_str().unwrap()]);
    screen.lose(DISARMED);
    screen.palette(line);
    screen.see(DISARMED);
}

#[track_caller]
fn look_at_list(screen: &Screen, key: &str, title: &str) {
    screen.prefix(key);
    screen.see(title);
    screen.see(DISARMED);
    screen.send("\x03");
    // Not the title: vt100 drops U+FFFD, so it keeps stale text in a row that has one.
    screen.lose("type to search");
}

#[test]
fn an_agents_words_steps_and_files_are_only_shown() {
    let bench = with_hostile_agent();
    let screen = bench.attach_sized(160, 40);
    let check = "cat ~/hostile; false";
    let reply = bench.run(&["task", "run", HOSTILE]);
    assert_eq!(reply, HOSTILE, "a pipe gets it exactly");
    bench.run(&["group", "new", "g", "1"]);
    for args in [
        &["task", "run", "again"][..],
        &["task", "run", "CRASH"],
        &["task", "list"],
        &["task", "list", "--json"],
        &["group", "ask", "g", HOSTILE],
        &["group", "conclude", "g", "--by", "1"],
        &["group", "show", "g"],
        &["group", "show", "g", "--json"],
        &["pane", "read", HOSTILE],
        // clap takes whole sequences out of what it quotes.
        &[&format!("{DISARMED}{HOSTILE}")],
    ] {
        expect_inert_command(&bench, args);
    }
    std::fs::remove_file(bench.project().join(HOSTILE)).unwrap();
    let new = ["handoff", "new", HOSTILE, "--criteria", HOSTILE, "--agent", "hostile"];
    bench.output(&[&new[..], &["--check", check]].concat(), b"");
    for args in [&["show", "1"][..], &["show", "1", "--json"], &["diff", "1"], &["list"]] {
        expect_inert_command(&bench, &[&["handoff"], args].concat());
    }
    let json = bench.run(&["group", "show", "g", "--json"]);
    expect_inert(&json);
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["turns"][0]["text"], HOSTILE);

    bench.write(format!("project/{HOSTILE}"), HOSTILE);
    look_at_list(&screen, "I", "Tasks");
    look_at_list(&screen, "h", "Hand-offs");
    for line in ["task open 1", "task open 3", "group open g", "review", "handoff open 1"] {
        visit(&bench, &screen, line);
    }
    // Each page of the hand-off has been drawn once a later key has had its effect.
    for page in ["2", "3", "4"] {
        screen.send(page);
        look_at_list(&screen, "I", "Tasks");
        screen.see(DISARMED);
    }

    screen.palette("task copy 1");
    screen.see("clipboard");
    let output = screen.output();
    let copied = output.split_once("\x1b]52;c;").unwrap().1.split_once('\x1b').unwrap().0;
    let copied = String::from_utf8(BASE64_STANDARD.decode(copied).unwrap()).unwrap();
    assert!(copied.contains(DISARMED));
    expect_inert(&copied);
    expect_inert(&output);
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn an_approval_shows_where_something_was_hidden() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.configure("default_route = 'pi'");
    let screen = bench.attach_sized(160, 40);
    screen.prefix("i");
    screen.see("workspace");
    let outside = bench.root().join("outside");
    bench.run(&["task", "send", "1", &format!("@@write {} {HOSTILE}@@", outside.display())]);
    screen.see("Allow?");
    // vt100 does not show that character.
    screen.see("content: [=7z]77;");
    screen.see_bytes("�[=7z��]77;�����");
    expect_inert(&screen.output());
}

#[test]
fn a_panes_title_notices_links_and_directory_are_only_shown() {
    let bench = in_git(Workbench::new());
    bench.configure("notify.terminal = 'osc777'");
    let (screen, probe) = probed(&bench);
    // An escape or a bell would end the sequence that carries it.
    let inner = HOSTILE.replace(['\x1b', '\x07'], "");
    probe.set(format!("\x1b]2;{inner}\x07\x1b]9;{inner}\x07"));
    screen.see_bytes("\x1b]777;notify;");
    probe.set(format!("\x1b]8;id={inner};http://x/{inner}\x07link{HOSTILE}\x0f end"));
    screen.see(" end");
    let message = BASE64_STANDARD.encode(HOSTILE);
    probe.set(format!("\x1b]7501;state=error:msg={message}\x07"));
    bench.expect(&probe.id, "state", "error");

    git(&bench, &["switch", "-qc", "b\u{9b}\u{202e}ranch"]);
    let directory = format!("project/{HOSTILE}");
    bench.write(format!("{directory}/file"), "");
    let shell = bench.run(&["pane", "new", "--tab", "--cwd", HOSTILE]);
    screen.see("ranch");
    bench.write("home/hostile", HOSTILE);
    bench.enter(&shell, "cat ~/hostile # \u{202e}=7z");
    until("the command's record", || !bench.json(&["pane", "records", &shell]).is_empty());
    look_at_list(&screen, "w", "Panes");
    look_at_list(&screen, "C", "Commands run");
    for args in [&["list"][..], &["list", "--json"], &["records", &shell, "--json"]] {
        expect_inert_command(&bench, &[&["pane"], args].concat());
    }
    bench.run(&["pane", "new", "--tab", "--", HOSTILE]);
    screen.see("cannot start");
    expect_inert(&screen.output());
}

#[test]
fn copies_keys_and_past_messages_are_only_shown() {
    let bench = Workbench::new();
    let help = json!(HOSTILE).to_string().replace('\x7f', "\\u007f");
    bench.configure(&format!("keys.prefix.G = {{ run = 'pane zoom', help = {help} }}"));
    let (screen, probe) = probed(&bench);
    probe.set(format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(HOSTILE)));
    look_at_list(&screen, "=", "Copies");
    look_at_list(&screen, "?=7z", "Keys");
    bench.run(&["pane", "pipe", "--pane", &probe.id, &format!("exit 3 #{HOSTILE}")]);
    screen.see("failed");
    screen.prefix("~");
    screen.see("Messages, newest first");
    screen.see_bytes("#�[=7z�");
    expect_inert(&screen.output());
}

#[test]
fn what_a_restart_brings_back_is_only_shown() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    bench.write("home/hostile", HOSTILE);
    bench.enter("1", r#"cat ~/hostile; echo "sho"wn"#);
    until("the saved text", || bench.has_stored("scrollback/1", "shown"));
    bench.kill_server(Signal::KILL);
    let file = bench.stored("session.json");
    let mut saved: Value = serde_json::from_str(&bench.read(&file)).unwrap();
    saved["panes"][0]["command"] = HOSTILE.into();
    bench.write(file, saved.to_string());

    let screen = bench.attach_sized(160, 40);
    screen.see("shown");
    screen.see(": not run again");
    screen.see(DISARMED);
    expect_inert(&screen.output());
}

#[test]
fn what_a_binary_says_against_an_upgrade_is_only_shown() {
    let bench = Workbench::new();
    let installed = bench.install("installed");
    let screen = Screen::start(bench.command(&installed), 200, 40);
    screen.see(PROMPT);
    bench.write("home/hostile", HOSTILE);
    let other = bench.script("other", "#!/bin/sh\necho \"superterm: $(cat ~/hostile)\" >&2\n");
    std::fs::rename(other, installed).unwrap();
    screen.palette("session upgrade");
    screen.see("cannot take it over");
    screen.see(DISARMED);
    expect_inert(&screen.output());
}
