//! `pane ask`: against the four real CLIs, and against a stand-in for the faults.

use std::process::{Child, Stdio};

use crate::agents::{answer_dialog, bench, needs_approval, turn_with};
use crate::support::*;

crate::for_each_agent!(any_text_gets_its_exact_reply, the_user_is_never_disturbed);

const PANE: &str = "agent";

/// `pane ask`, running beside the test.
struct Asking(Child);

impl Asking {
    fn start(bench: &Workbench, text: &str) -> Self {
        let mut command = bench.command(BINARY);
        command.args(["pane", "ask", PANE, text, "--timeout", "120"]);
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn finish(self) -> Result<String, String> {
        let output = self.0.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    #[track_caller]
    fn replies(self, reply: &str) {
        assert_eq!(self.finish(), Ok(format!("{reply}\n")));
    }

    #[track_caller]
    fn fails(self, reason: &str) {
        let error = self.finish().unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

fn open(bench: &Workbench, agent: &str) {
    bench.run(&["pane", "new", "--tab", "--agent", agent, "--name", PANE]);
}

fn keys(bench: &Workbench, keys: &str) {
    bench.run(&["pane", "send", PANE, "--keys", keys]);
}

#[track_caller]
fn assert_held_back(bench: &Workbench, text: &str) {
    let error = bench.fail(&["pane", "ask", PANE, text, "--timeout", "2.5"]);
    assert!(error.contains("nothing was sent"), "{error}");
}

fn any_text_gets_its_exact_reply(agent: &str) {
    let bench = bench();
    open(&bench, agent);
    // Asked while it starts, and so before it has a conversation.
    let reply =
        format!("# Title\n\n- **bold** `code` 中文 ⚠️\n    indented\n{}.", "long ".repeat(99));
    Asking::start(&bench, &format!("one\ntwo\n\n@@say {reply}@@")).replies(&reply);
    turn_with(&bench, "one\ntwo\n\n");

    let long = format!("/clear {}", "word\n".repeat(400));
    for start in ["!touch ran;", "/clear", "/", &long] {
        Asking::start(&bench, &format!("{start} @@say taken as text@@")).replies("taken as text");
        turn_with(&bench, &format!("{start} @@say"));
    }
    for text in ["exit", "?", "see @READ", "a \\", "/quit", "1"] {
        Asking::start(&bench, text).replies("ok");
    }
    assert!(!bench.project().join("ran").exists());

    let both =
        ["left", "right"].map(|side| (side, Asking::start(&bench, &format!("@@say {side}@@"))));
    both.into_iter().for_each(|(side, asking)| asking.replies(side));

    let big = "a line of words, and another one just like it ...\n".repeat(20_000) + "@@say read@@";
    let output = bench.output(&["pane", "ask", PANE, "-", "--timeout", "120"], big.as_bytes());
    assert_eq!(output.stdout, b"read\n", "{}", String::from_utf8_lossy(&output.stderr));
    turn_with(&bench, &big);
}

fn the_user_is_never_disturbed(agent: &str) {
    let bench = bench();
    open(&bench, agent);
    Asking::start(&bench, "@@say hello@@").replies("hello");

    bench.enter(PANE, "mine @@hold mine@@ @@say for the user@@ ");
    bench.expect(PANE, "state", "working");
    let asking = Asking::start(&bench, "later @@say for the script@@");
    assert_held_back(&bench, "withdrawn");
    bench.model().release("mine");
    asking.replies("for the script");

    bench.enter(PANE, &format!("{} ", needs_approval(agent, "touch approved")));
    bench.expect(PANE, "state", "blocked");
    assert_held_back(&bench, "withdrawn");
    assert_eq!(bench.pane(PANE)["state"], "blocked");
    assert!(!bench.project().join("approved").exists());
    let asking = Asking::start(&bench, "@@say after the dialog@@");
    answer_dialog(&bench, PANE, "Enter");
    asking.replies("after the dialog");

    bench.enter(PANE, "/model ");
    bench.see(PANE, if agent == "pi" { "Enter to select" } else { "Select" });
    let asking = Asking::start(&bench, "@@say past the menu@@");
    match agent {
        "claude" | "codex" => asking.fails("a menu or dialog"),
        _ => asking.replies("past the menu"),
    }
    keys(&bench, "Escape");
    Asking::start(&bench, "@@say closed@@").replies("closed");

    bench.run(&["pane", "send", PANE, "half-typed"]);
    let asking = Asking::start(&bench, "@@say past the draft@@");
    match agent {
        "codex" => asking.fails("a half-typed draft"),
        _ => asking.replies("past the draft"),
    }
    let was_sent = |text| bench.model().requests().iter().any(|request| request.mentions(text));
    assert!(!was_sent("half-typed") && !was_sent("withdrawn"));
    bench.enter(PANE, " and finished ");
    turn_with(&bench, "half-typed and finished");

    let asking = Asking::start(&bench, "slowly @@hold slow@@");
    turn_with(&bench, "slowly");
    keys(&bench, "Escape");
    asking.fails("interrupted");
    bench.model().release("slow");
    // Claude Code puts the interrupted prompt back as a draft.
    Asking::start(&bench, "@@say recovered@@").replies("recovered");
    Asking::start(&bench, "@@status 401@@").fails("the turn failed");
}

/// Like Codex, it takes an Enter just after plain text for a line break. It logs what it is sent,
/// and replies with the prompt's length unless that is `hang`.
const STAND_IN: &str = r#"#!/bin/bash
stty raw -echo
state() { printf '\e]7501;state=%s\e\\' "$1"; }
hook() {
    printf '{"session_id":"s","transcript_path":"/s","turn_id":"t","%s":"%s"}' "$1" "$2" |
        "$SUPERTERM_WIRING/hook" codex
}
draw() { printf '\e[H\e[2J› %s' "$draft"; [ "$draft" ] || printf '\e[2mAsk\e[m\e[3G'; }
printf '\e[?2004h'; draw; state idle
while IFS= read -rd '' -n1 key; do
    if [ "$key" = $'\e' ]; then
        read -rn5 && IFS= read -rd $'\e' text && read -rn5
        draft+=$text typed=
    elif [[ $key != [$'\r\n'] || $typed ]]; then
        draft+=$key typed=1
    else
        echo "$draft" >> ../prompts
        state working; hook prompt "$draft"
        [[ $draft == *hang* ]] || { hook last_assistant_message "${#draft}"; state done; }
        draft=
    fi
    draw
done
"#;

fn stand_in() -> Workbench {
    let bench = Workbench::new();
    bench.script("codex", STAND_IN);
    open(&bench, "codex");
    bench
}

#[test]
fn a_prompt_is_pasted_and_submitted_once() {
    let bench = stand_in();
    assert_eq!(bench.output(&["pane", "ask", PANE, "-"], b"\xef\xbb\xbfxyz\r\n").stdout, b"5\n");
    assert_eq!(bench.read("prompts"), " xyz \n");
}

#[test]
fn a_draft_is_neither_sent_nor_lost() {
    let bench = stand_in();
    bench.expect(PANE, "state", "idle");
    keys(&bench, "a b c");
    Asking::start(&bench, "xyz").fails("half-typed draft");
    assert_eq!(bench.run(&["pane", "read", PANE]).trim(), "› abc");
    assert!(!bench.root().join("prompts").exists());
}

#[test]
fn an_ask_ends_with_its_agent_its_pane_or_its_session() {
    type End = fn(&Workbench);
    let ends: [(End, &str); 3] = [
        (
            |bench| {
                let pid = bench.pane(PANE)["pid"].as_u64().unwrap() as u32;
                signal(pid, rustix::process::Signal::KILL);
            },
            "the agent has exited",
        ),
        (|bench| drop(bench.run(&["pane", "close", PANE])), "the pane was closed"),
        (|bench| drop(bench.run(&["session", "kill"])), "the session has ended"),
    ];
    for (end, reason) in ends {
        let bench = stand_in();
        let asking = Asking::start(&bench, "hang");
        bench.wait_for_file("prompts");
        end(&bench);
        asking.fails(reason);
    }
}

#[test]
fn what_cannot_be_asked_is_refused_at_once() {
    let bench = stand_in();
    bench.run(&["pane", "new", "--name", "sh"]);
    assert!(bench.fail(&["pane", "ask", "sh", "hi"]).contains("runs a shell"));
    assert!(bench.fail(&["pane", "ask", "nobody", "hi"]).contains("nobody"));
    assert!(bench.fail(&["pane", "ask", PANE, " \n"]).contains("empty"));
    let output = bench.output(&["pane", "ask", PANE, "-"], &vec![b'a'; (1 << 20) + 1]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("at most 1 MiB"));

    bench.script("pi", "#!/bin/sh\nsuperterm pane ask $SUPERTERM_PANE hi\nread -r line\n");
    let pane = bench.run(&["pane", "new", "--tab", "--agent", "pi"]);
    bench.see(&pane, "would wait for itself");
}

#[test]
#[ignore = "needs Node; run tests/run"]
fn a_turn_that_kimi_logs_in_one_write_is_seen_to_begin() {
    let bench = Workbench::within(Sandbox::new().with_tools());
    let log = bench.write("sessions/project/one/agents/main/wire.jsonl", "");
    let records =
        r#"{"type":"turn.prompt","input":[]}\n{"type":"turn.ended","reason":"completed"}"#;
    let append =
        format!("fs.promises.open({log:?}, 'a').then((log) => log.writeFile('{records}'))");
    let preload = bench.stored("runtime/kimi.cjs");
    let script = r#"read _; node --require "$0" --eval "$1"; cat"#;
    let id =
        bench.run(&["pane", "new", "--", "sh", "-c", script, preload.to_str().unwrap(), &append]);
    bench.run(&["pipe-pane", "-t", &id, "cat > ../output"]);
    bench.enter(&id, "");
    bench.expect(&id, "state", "done");
    let output = || std::fs::read_to_string(bench.root().join("output")).unwrap_or_default();
    until("the piped end of the turn", || output().contains("state=done"));
    assert!(output().contains("state=working"));
}
