//! Accepting and undoing through the real server, which is also killed and given a full disk.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Workbench, is_running, signal, until};
use crate::worktrees::{git, in_git, only_worktree};

/// No agent is installed, so the run fails and the test does the work.
fn hand_off(bench: &Workbench) -> PathBuf {
    bench.fail(&["handoff", "new", "goal", "--criteria", "c", "--agent", "pi"]);
    only_worktree(bench)
}

fn show(bench: &Workbench) -> Value {
    serde_json::from_str(&bench.run(&["handoff", "show", "1", "--json"])).unwrap()
}

#[test]
fn by_keys_an_accept_is_undone_and_made_again() {
    let bench = in_git(Workbench::new());
    bench.write(hand_off(&bench).join("greeting.txt"), "ONE\ntwo\nthree\n");
    assert!(bench.fail(&["handoff", "undo", "1"]).contains("is not accepted"));
    assert!(bench.run(&["handoff", "accept", "1"]).starts_with("Merged 1 file"));
    assert_eq!(bench.run(&["worktree", "list"]), "");
    bench.write("project/greeting.txt", "ONE\ntwo\nthree\nmine\n");

    let screen = bench.attach();
    screen.palette("handoff open 1");
    screen.see("u undo");
    screen.send("u");
    screen.see("Undo the accept?");
    screen.send("y");
    screen.see("Changed 1 file back");
    screen.see("a accept");
    assert_eq!(bench.read("project/greeting.txt"), "one\ntwo\nthree\nmine\n");
    assert_eq!(bench.read(only_worktree(&bench).join("greeting.txt")), "ONE\ntwo\nthree\nmine\n");
    assert!(bench.run(&["handoff", "diff", "1"]).contains("-one\n+ONE"));

    bench.run(&["handoff", "accept", "1"]);
    assert_eq!(bench.read("project/greeting.txt"), "ONE\ntwo\nthree\nmine\n");
    bench.write("project/greeting.txt", "One!\ntwo\nthree\n");
    assert!(bench.fail(&["handoff", "undo", "1"]).contains("conflicts in greeting.txt"));
    assert_eq!(show(&bench)["acceptance"], "accepted");
}

#[test]
fn a_worktree_with_a_slash_is_accepted_removed_and_undone() {
    let bench = in_git(Workbench::new());
    bench.run(&["pane", "new", "--worktree", "feature/login"]);
    let path = only_worktree(&bench);
    assert_eq!(bench.json(&["worktree", "list"])[0]["branch"], "superterm/feature/login");
    bench.write(path.join("login.txt"), "work\n");
    assert!(bench.fail(&["worktree", "undo", "feature/login"]).contains("no accept to undo"));
    bench.run(&["worktree", "accept", "feature/login"]);
    bench.run(&["worktree", "remove", "feature/login", "--force"]);
    assert!(bench.run(&["worktree", "undo", "feature/login"]).ends_with("feature/login again"));
    assert_eq!(git(&bench, &["status", "--porcelain"]), "");
    assert_eq!(bench.read(path.join("login.txt")), "work\n");
}

#[test]
fn a_hand_off_with_a_huge_file_is_shown_and_discarded() {
    let bench = in_git(Workbench::new());
    let path = hand_off(&bench);
    fs::File::create(path.join("dump.bin")).unwrap().set_len(1100 << 20).unwrap();
    let screen = bench.attach();
    screen.palette("handoff open 1");
    screen.see("x discard");
    screen.send("2");
    screen.see("dump.bin");
    for deed in ["accept", "discard"] {
        assert!(bench.fail(&["handoff", deed, "1"]).contains("dump.bin"));
    }
    bench.run(&["handoff", "discard", "1", "--force"]);
    assert!(!path.exists());
}

#[test]
fn the_next_start_ends_an_accept_whose_server_was_killed_and_says_how() {
    let names: Vec<_> = (0..1500).map(|number| format!("many/{number:04}")).collect();
    let bench = Workbench::new();
    for name in &names {
        bench.write(bench.project().join(name), "old\n");
    }
    let bench = in_git(bench);
    let path = hand_off(&bench);
    for name in &names {
        bench.write(path.join(name), "new\n");
    }
    let is_merged = |name: &&String| bench.read(bench.project().join(name)) == "new\n";
    let merged = || names.iter().filter(is_merged).count();

    let server = bench.server_pid();
    std::thread::scope(|scope| {
        let accept = scope.spawn(|| bench.output(&["handoff", "accept", "1"], b""));
        while !is_merged(&&names[0]) && !accept.is_finished() {
            std::thread::yield_now();
        }
        signal(server, Signal::KILL);
        until("the server's end", || !is_running(server));
    });
    let left = fs::read_dir(bench.project().join("many")).unwrap().count();
    assert!(merged() > 0 && left > names.len(), "the kill missed the accept");

    let shown = show(&bench);
    let (end, count) =
        if shown["acceptance"] == "accepted" { ("finished", 1500) } else { ("rolled back", 0) };
    let said = format!("The interrupted accept of hand-off 1 was {end}");
    assert!(shown["recovery"].as_str().unwrap().starts_with(&said), "{shown}");
    assert_eq!(merged(), count);
    assert_eq!(fs::read_dir(bench.project().join("many")).unwrap().count(), names.len());
    bench.attach().see(&said);
    if count == 0 {
        bench.run(&["handoff", "accept", "1"]);
        assert_eq!(merged(), names.len());
    }
}

#[test]
fn a_hand_off_follows_an_accept_that_its_store_missed() {
    let bench = in_git(Workbench::new());
    bench.write(hand_off(&bench).join("greeting.txt"), "new\n");
    bench.run(&["session", "kill"]);
    until("the store to close", || !bench.stored("store.db-wal").exists());
    let before = fs::read(bench.stored("store.db")).unwrap();
    bench.run(&["handoff", "accept", "1"]);
    bench.run(&["session", "kill"]);
    until("the store to close", || !bench.stored("store.db-wal").exists());
    fs::write(bench.stored("store.db"), before).unwrap();
    assert_eq!(show(&bench)["acceptance"], "accepted");
    bench.run(&["handoff", "undo", "1"]);
    assert_eq!(git(&bench, &["status", "--porcelain"]), "");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces; run tests/run"]
fn a_full_disk_changes_nothing_and_a_retry_works() {
    const SCRIPT: &str = r#"
        set -e
        mount -t tmpfs -o size=8m none "$PWD"
        cd "$PWD"
        trap 'superterm session kill' EXIT
        git init -q
        echo old | tee first last >/dev/null
        yes line | head -n 200000 >large
        git add . && git commit -qm Start
        superterm pane new --worktree work >/dev/null
        work=$(git worktree list --porcelain | sed -n 's/^worktree //p' | tail -n 1)
        for name in first large last; do echo work >>"$work/$name"; done
        { echo mine; cat large; } >edited && mv edited large
        before=$(ls -A; cat first large last | cksum)

        head -c 500k /dev/zero >.git/room
        cat /dev/zero >.git/filler 2>/dev/null || rm .git/room
        superterm worktree accept work 2>&1 || true
        test "$before" = "$(ls -A; cat first large last | cksum)"

        rm .git/filler
        superterm worktree accept work
        sed -n '1p;$p' large
    "#;
    let bench = Workbench::new();
    bench.write("home/.gitconfig", "[user]\nname = test\nemail = test@localhost\n");
    let in_namespace = ["--map-root-user", "--mount", "sh", "-c", SCRIPT];
    let output = bench.command("unshare").args(in_namespace).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{said}");
    assert!(said.contains("nothing was changed: cannot write large: No space left"), "{said}");
    assert!(said.contains("Merged 3 files") && said.contains("mine\nwork\n"), "{said}");
}
