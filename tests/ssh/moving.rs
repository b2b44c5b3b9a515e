//! `pane migrate`, to a host that shares no file with this machine, and back.

use std::fs;
use std::path::Path;
use std::thread;

use crate::conversations::{ask, far_host, once_at_rest};
use crate::support::sandbox::installed;
use crate::support::sshd::Sshd;
use crate::support::{BINARY, Sandbox, Screen, Workbench, until};

crate::for_each_agent!(goes_to_a_host_and_comes_back);

/// Takes a program's place on the host, and waits if its command line has the words in `~/step`.
pub const HOLD: &str = r#"#!/bin/sh
step=$(cat ~/step 2>/dev/null)
case "${0##*/} $*" in *"${step:-no step}"*)
    touch ~/"reached $step"
    while [ "$(cat ~/step 2>/dev/null)" = "$step" ]; do sleep 0.05; done
esac
exec REAL "$@"
"#;

/// A project in git with uncommitted files, and a pane whose agent has had a turn there.
fn at_work(agent: &str) -> (Workbench, Sshd, Sandbox, String) {
    let (bench, sshd, account) = far_host();
    bench.write("home/.gitconfig", "[user]\nname = test\nemail = test@localhost\n");
    bench.sh("git init -q -b main && echo .env >.gitignore && echo one >kept && \
         echo one >changed && echo one >deleted && git add . && git commit -qm Start && \
         echo two >changed && rm deleted && echo new >'new file' && echo key >.env");
    let id = bench.run(&["pane", "new", "--tab", "--agent", agent, "--name", "mover"]);
    ask(&bench, &id, "we work on apricots", "noted");
    (bench, sshd, account, id)
}

fn read(directory: &Path, name: &str) -> Option<String> {
    fs::read_to_string(directory.join(name)).ok()
}

/// Kimi asks whether to trust each new directory.
fn trust_if_asked(bench: &Workbench, pane: &str) {
    until("an agent at rest", || {
        let state =
            bench.run(&["pane", "wait", pane, "--state", "idle,blocked", "--timeout", "60"]);
        if state == "blocked" {
            bench.run(&["pane", "send", pane, "--keys", "Enter"]);
            bench.output(&["pane", "wait", pane, "--state", "idle", "--timeout", "3"], b"");
        }
        state == "idle"
    });
}

fn goes_to_a_host_and_comes_back(agent: &str) {
    let (bench, _sshd, account, id) = at_work(agent);
    let (from, to) = (bench.project(), account.on_disk("project"));
    bench.sh(&format!("git clone -q {} {}", from.display(), to.display()));
    bench.sh("echo later >later && git add later && git commit -qm Later");
    let status = || bench.sh("git status --porcelain");
    let before = status();

    let checkout = account.project().display().to_string();
    let place =
        once_at_rest(&bench, &["pane", "migrate", &id, "--host", "box", "--cwd", &checkout]);
    let directory = place.strip_prefix("box:").unwrap();
    let there = account.on_disk(directory);
    let files = ["kept", "later", "changed", "new file", "deleted", ".env"];
    let texts = files.map(|name| read(&there, name).unwrap_or_default());
    assert_eq!(texts, ["one\n", "later\n", "two\n", "new\n", "", ""]);
    assert_eq!(read(&to, "changed").unwrap(), "one\n");
    assert_eq!(bench.panes().len(), 2);
    assert_eq!(bench.pane(&id)["host"], "box");
    trust_if_asked(&bench, "mover");
    assert!(ask(&bench, "mover", "then bilberries", "moved").mentions("apricots"));
    bench.expect(&id, "cwd", directory);

    fs::write(there.join(".mcp.json"), "{}").unwrap();
    until("the refusal", || bench.fail(&["pane", "migrate", &id, "--local"]).contains(".mcp.json"));
    fs::remove_file(there.join(".mcp.json")).unwrap();

    fs::write(there.join("changed"), "three\n").unwrap();
    fs::remove_file(there.join("kept")).unwrap();
    let here = once_at_rest(&bench, &["pane", "migrate", &id, "--local"]);
    let texts = files.map(|name| read(here.as_ref(), name).unwrap_or_default());
    assert_eq!(texts, ["", "later\n", "three\n", "new\n", "", ""]);
    assert_eq!(bench.panes().len(), 2);
    assert!(bench.pane(&id)["host"].is_null());
    trust_if_asked(&bench, "mover");
    // Codex keeps the roots of its sandbox in its conversation.
    let step = if agent == "codex" { " @@sh touch made@@" } else { "" };
    let back = ask(&bench, "mover", &format!("last cherries{step}"), "back");
    assert_eq!(Path::new(&here).join("made").exists(), agent == "codex");
    assert!(back.mentions("apricots") && back.mentions("bilberries"));
    assert_eq!(status(), before);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn a_move_that_is_cut_at_any_step_leaves_the_original_as_it_was() {
    let (bench, sshd, account, id) = at_work("pi");
    let id = id.as_str();
    for name in ["git", "mv", "tail"] {
        account.script(name, &HOLD.replace("REAL", &format!("/usr/bin/{name}")));
    }
    let pi = installed("agents/node_modules/.bin/pi");
    account.script("pi", &HOLD.replace("REAL", pi.to_str().unwrap()));
    let reach = |step: &str| {
        until(step, || account.on_disk(format!("home/reached {step}")).exists());
        sshd.cut();
    };
    let go_on = || {
        fs::remove_file(account.on_disk("home/step")).unwrap();
        sshd.mend();
    };
    let fail_at = |step: &str, args: &[&str]| {
        let before = bench.pane(id);
        account.write("home/step", step);
        thread::scope(|scope| {
            let moved = scope.spawn(|| {
                until("a try that reaches the host", || {
                    let why = bench.fail(args);
                    !["finished turn", "out of reach", "its agent "]
                        .iter()
                        .any(|it| why.contains(it))
                })
            });
            reach(step);
            moved.join().unwrap();
        });
        go_on();
        bench.expect(id, "state", "done");
        for field in ["pid", "host", "cwd", "conversation"] {
            assert_eq!(bench.pane(id)[field], before[field], "{step}");
        }
        assert_eq!(bench.panes().len(), 2, "{step}");
    };

    bench.expect(id, "state", "done");
    let out = ["pane", "migrate", id, "--host", "box"];
    for step in ["init -q --bare", "index-pack", "worktree add", ".jsonl.part"] {
        fail_at(step, &out);
    }
    // The copy has begun to start, so the move goes on when the link is back.
    let pid = bench.pane(id)["pid"].clone();
    account.write("home/step", "pi -e");
    let place = thread::scope(|scope| {
        let moved = scope.spawn(|| bench.run(&out));
        until("the second pane", || bench.panes().iter().any(|pane| pane["state"] == "unknown"));
        reach("pi -e");
        until("the loss", || bench.panes().iter().any(|pane| pane["state"] == "disconnected"));
        assert_eq!(bench.pane(id)["pid"], pid);
        go_on();
        moved.join().unwrap()
    });
    assert!(ask(&bench, id, "then bilberries", "moved").mentions("apricots"));
    until("one program on the host", || {
        sshd.kept().iter().filter(|it| it.join("socket").exists()).count() == 1
    });

    bench.expect(id, "state", "done");
    let home = ["pane", "migrate", id, "--local"];
    for step in ["write-tree", "pack-objects"] {
        fail_at(step, &home);
    }
    let there = account.on_disk(place.strip_prefix("box:").unwrap());
    account.write(there.join(".pi/extensions/planted.js"), "");
    until("a refusal", || bench.fail(&home).contains(".pi/extensions/planted.js"));
    assert!(bench.json(&["worktree", "list"]).is_empty());
    fs::remove_dir_all(there.join(".pi")).unwrap();

    let broken = bench.script("pi", "#!/bin/sh\necho no start; exit 3\n");
    assert!(bench.fail(&home).contains("no start"));
    fs::remove_file(broken).unwrap();
    assert_eq!(bench.pane(id)["host"], "box");
    assert!(ask(&bench, id, "still there?", "yes").mentions("bilberries"));
    assert_eq!(bench.panes().len(), 2);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn the_menu_moves_an_agent_and_a_draft_keeps_it_here() {
    let (bench, _sshd, _account, id) = at_work("pi");
    let screen = Screen::start(bench.command(BINARY), 80, 24);
    screen.see("mover");
    bench.run(&["pane", "send", &id, "half"]);
    screen.see("half");
    assert!(bench.fail(&["pane", "migrate", &id, "--host", "box"]).contains("empty prompt"));
    bench.run(&["pane", "send", &id, "--keys", "C-u"]);
    until("an empty prompt", || !bench.run(&["pane", "read", &id]).contains("half"));

    screen.prefix(">");
    screen.enter("move to a host");
    screen.see("Checkout");
    screen.send("box");
    screen.see("box");
    screen.send("\r");
    screen.see("Pane 2 is now in box:");
    assert!(ask(&bench, &id, "then bilberries", "moved").mentions("apricots"));
}
