//! Checking work as it will land, and bringing it up to date.

use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::ecosystems::with_executor;
use crate::support::{PROMPT, Sandbox, Workbench, eventually, until};
use crate::worktrees::{git, in_git, only_worktree};

const CHECK: &str = "sh check.sh";
const RENAME: &str = "sed s/greet/hail/ lib.sh > new; mv new lib.sh; echo hail > uses/a.sh";
const USE_OLD_NAME: &str = "echo greet > uses/b.sh";

/// Its check runs each file in `uses/` with the function that `lib.sh` defines.
pub fn project(sandbox: Sandbox) -> Workbench {
    let bench = with_executor(sandbox);
    bench.write("project/lib.sh", "greet() { :; }\n");
    bench.write("project/uses/a.sh", "greet\n");
    bench.write("project/check.sh", "set -e; . ./lib.sh; for use in uses/*; do . ./$use; done\n");
    in_git(bench)
}

#[track_caller]
pub fn hand_off(bench: &Workbench, title: &str, work: &str) -> String {
    let goal = format!("{title}\n\nRUN {work} END");
    bench.run(&[
        "handoff",
        "new",
        &goal,
        "--criteria",
        "c",
        "--agent",
        "executor",
        "--check",
        CHECK,
    ])
}

#[track_caller]
pub fn show(bench: &Workbench, id: &str) -> Value {
    serde_json::from_str(&bench.run(&["handoff", "show", id, "--json"])).unwrap()
}

fn directory(bench: &Workbench, id: &str) -> PathBuf {
    show(bench, id)["directory"].as_str().unwrap().into()
}

#[track_caller]
pub fn has(text: String, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
}

pub fn status(bench: &Workbench) -> String {
    git(bench, &["status", "--porcelain"])
}

#[test]
fn work_that_passes_alone_is_refused_if_it_fails_on_the_present_files() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Rename", RENAME);
    hand_off(&bench, "Use", USE_OLD_NAME);
    hand_off(&bench, "Other", "echo true > uses/c.sh");
    assert_eq!(show(&bench, "2")["stale"], false);
    assert!(!bench.run(&["handoff", "accept", "1"]).contains("check"));
    assert_eq!(show(&bench, "2")["stale"], true);
    has(bench.run(&["handoff", "list"]), &["passed (stale)"]);

    let before = status(&bench);
    has(
        bench.fail(&["handoff", "accept", "2"]),
        &["fails its check", "greet: not found", "--force"],
    );
    assert_eq!((status(&bench), &show(&bench, "2")["acceptance"]), (before, &json!("pending")));
    has(bench.run(&["handoff", "accept", "3"]), &["the result passed its check"]);
    bench.run(&["handoff", "accept", "2", "--force"]);
    assert_eq!(bench.read("project/uses/b.sh"), "greet\n");
    assert_eq!(bench.run(&["worktree", "list"]), "");
    assert_eq!(git(&bench, &["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
}

#[test]
fn overlapping_work_is_listed_updated_and_never_accepted_with_markers() {
    let mut bench = project(Sandbox::new());
    for word in ["a", "b"] {
        hand_off(&bench, word, &format!("echo {word} >> greeting.txt"));
    }
    bench.set("RESOLVE", "true");
    hand_off(&bench, "c", "echo c >> greeting.txt");
    let clash =
        |id| json!({"handoff": id, "worktree": format!("handoff-{id}"), "files": ["greeting.txt"]});
    assert_eq!(show(&bench, "1")["conflicts_with"], json!([clash(2), clash(3)]));
    assert_eq!(bench.run(&["handoff", "update", "1"]), "It has your present files already");
    bench.run(&["handoff", "accept", "1"]);
    assert_eq!(show(&bench, "2")["conflicts"], json!(["greeting.txt"]));
    has(bench.fail(&["handoff", "accept", "2"]), &["greeting.txt", "handoff update 2"]);

    assert_eq!(bench.run(&["handoff", "update", "2"]), "Updated; check: passed");
    let updated = show(&bench, "2");
    assert_eq!((&updated["stale"], &updated["conflicts"]), (&json!(false), &json!([])));
    has(bench.run(&["handoff", "diff", "2"]), &["+b\n a"]);
    bench.run(&["handoff", "accept", "2"]);

    has(bench.fail(&["handoff", "update", "3"]), &["conflict markers in: greeting.txt"]);
    has(bench.fail(&["handoff", "accept", "3", "--force"]), &["conflict markers"]);
    bench.write(directory(&bench, "3").join("greeting.txt"), "one\ntwo\nthree\nb\na\nc\n");
    has(bench.run(&["handoff", "accept", "3"]), &["Merged 1 file"]);
    assert_eq!(bench.read("project/greeting.txt"), "one\ntwo\nthree\nb\na\nc\n");
}

#[test]
fn work_that_the_user_has_merged_counts_as_accepted() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Merged", "echo work >> greeting.txt");
    hand_off(&bench, "Picked", "echo true > uses/c.sh");
    bench.sh(
        "echo mine >> greeting.txt; git commit -qam Mine; git merge superterm/handoff-1 || true",
    );
    assert_eq!(show(&bench, "1")["acceptance"], "pending");
    bench.sh("echo both > greeting.txt; git commit -qam Merge");
    assert_eq!(show(&bench, "1")["acceptance"], "accepted");
    has(bench.fail(&["handoff", "undo", "1"]), &["yourself"]);
    assert_eq!(show(&bench, "2")["acceptance"], "pending");
    git(&bench, &["cherry-pick", "superterm/handoff-2"]);
    assert_eq!(show(&bench, "2")["acceptance"], "accepted");
    assert_eq!(
        (status(&bench), bench.read("project/greeting.txt")),
        (String::new(), "both\n".into())
    );
}

#[test]
fn work_that_the_user_only_tries_out_is_not_lost() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Use", USE_OLD_NAME);
    git(&bench, &["checkout", "-q", "--detach", "superterm/handoff-1"]);
    assert_eq!(show(&bench, "1")["acceptance"], "pending");
    git(&bench, &["switch", "-qc", "try"]);
    assert_eq!(show(&bench, "1")["acceptance"], "accepted");
    bench.sh("git switch -q main; git branch -qD try");
    has(bench.run(&["handoff", "undo", "1"]), &["open again"]);
    bench.run(&["handoff", "accept", "1", "--commit"]);
    assert_eq!(git(&bench, &["show", "HEAD:uses/b.sh"]), "greet");

    bench.run(&["pane", "new", "--worktree", "own"]);
    let path = only_worktree(&bench).display().to_string();
    bench.sh(&format!("cd {path}; echo true > uses/c.sh; git add .; git commit -qm Own"));
    bench.sh("git merge -q superterm/own");
    bench.run(&["worktree", "list"]);
    has(bench.fail(&["worktree", "undo", "own"]), &["yourself"]);
    bench.sh("git reset -q --hard HEAD^");
    bench.run(&["worktree", "undo", "own"]);
    has(bench.run(&["worktree", "accept", "own"]), &["Merged 1 file"]);
}

#[test]
fn a_conflict_that_cannot_be_marked_is_named_until_the_work_lands() {
    let mut bench = project(Sandbox::new());
    bench.sh("head -c 1 /dev/zero > logo; git add logo; git commit -qm Logo");
    bench.set("RESOLVE", "rm begun.log || { touch begun.log; sleep 99; }");
    hand_off(&bench, "Logo", "head -c 2 /dev/zero > logo");
    bench.sh("head -c 3 /dev/zero > logo");
    let path = directory(&bench, "1");
    std::thread::scope(|scope| {
        scope.spawn(|| bench.fail(&["handoff", "update", "1"]));
        until("the executor", || path.join("begun.log").exists());
        bench.run(&["handoff", "stop", "1"]);
    });
    assert_eq!(bench.run(&["handoff", "update", "1"]), "Updated; check: passed");
    has(bench.run(&["handoff", "list"]), &["passed (may undo your changes)"]);
    let screen = bench.attach_sized(80, 24);
    screen.palette("handoff open 1");
    screen.see("1 file");
    screen.send("A");
    screen.see("could not merge: logo.");
}

#[test]
fn work_without_a_verdict_on_its_files_is_checked_as_it_will_land() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Mended", "echo false > uses/b.sh");
    bench.write(directory(&bench, "1").join("uses/b.sh"), "greet\n");
    let goal = format!("RUN {USE_OLD_NAME}; sleep 99 END");
    let new = ["handoff", "new", &goal, "--criteria", "c", "--agent", "executor", "--no-wait"];
    bench.run(&[&new[..], &["--check", CHECK]].concat());
    until("the executor", || show(&bench, "2")["run"] == "running");
    until("the work", || directory(&bench, "2").join("uses/b.sh").exists());
    bench.run(&["handoff", "stop", "2"]);
    bench.fail(&["handoff", "wait", "2"]);
    bench.sh(RENAME);
    for (id, doubt) in [("1", "The check failed."), ("2", "The run did not finish.")] {
        has(bench.fail(&["handoff", "accept", id]), &[doubt, "greet: not found"]);
    }
}

#[test]
fn the_list_follows_what_makes_and_ends_a_conflict() {
    let bench = project(Sandbox::new());
    for word in ["a", "b"] {
        hand_off(&bench, word, &format!("echo {word} >> greeting.txt"));
    }
    let rivals = || show(&bench, "1")["conflicts_with"].as_array().unwrap().len();
    assert_eq!(rivals(), 1);
    bench.write("project/other.txt", "mine\n");
    assert_eq!(rivals(), 1);
    bench.write(directory(&bench, "2").join("greeting.txt"), "b\none\ntwo\nthree\n");
    assert_eq!(rivals(), 0);
}

#[test]
fn a_batch_sets_aside_what_fails_and_loses_nothing_when_it_is_stopped_or_killed() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Rename", RENAME);
    hand_off(&bench, "Use", USE_OLD_NAME);
    // It waits only on top of the first, and until the project has `go`.
    hand_off(
        &bench,
        "Wait",
        "echo 'grep -q greet lib.sh || test -e go || { echo waiting; sleep 99; }' > uses/c.sh",
    );
    let screen = bench.attach();
    screen.palette("handoff open 3");
    let accept = |ids: &[&str]| bench.fail(&[&["handoff", "accept", "--commit"], ids].concat());
    std::thread::scope(|scope| {
        let batch = scope.spawn(|| accept(&["1", "2", "3"]));
        screen.see("Checking hand-off 3 as it would land: waiting");
        has(bench.fail(&["handoff", "discard", "3", "--force"]), &["still at work"]);
        screen.send("\x03");
        has(
            batch.join().unwrap(),
            &["greet: not found", "set aside hand-off 2, hand-off 3; accepted hand-off 1"],
        );
    });
    screen.see("It was stopped");
    hand_off(&bench, "Other", "echo true > uses/d.sh");
    std::thread::scope(|scope| {
        scope.spawn(|| accept(&["4", "3"]));
        screen.see("Checking hand-off 3 as it would land: waiting");
        bench.kill_server(Signal::KILL);
    });
    let acceptances =
        || json!(["1", "2", "3", "4"].map(|id| show(&bench, id)["acceptance"].clone()));
    assert_eq!(acceptances(), json!(["accepted", "pending", "pending", "accepted"]));
    assert_eq!(status(&bench), "");
    until("the trial to go", || !git(&bench, &["worktree", "list"]).contains("trial"));
    bench.sh("touch go; git add go; git commit -qm Go");
    bench.run(&["handoff", "accept", "3", "--commit"]);
    assert_eq!(git(&bench, &["log", "--format=%s"]), "Wait\nGo\nOther\nRename\nStart");
}

#[test]
fn an_update_whose_server_is_killed_goes_on_when_it_is_asked_for_again() {
    let mut bench = project(Sandbox::new());
    bench.set("RESOLVE", "touch begun.log; sleep 99");
    hand_off(&bench, "Work", "echo work >> greeting.txt");
    bench.sh("echo mine >> greeting.txt");
    let path = directory(&bench, "1");
    std::thread::scope(|scope| {
        scope.spawn(|| bench.fail(&["handoff", "update", "1"]));
        until("the executor", || path.join("begun.log").exists());
        bench.kill_server(Signal::KILL);
    });
    bench.unset("RESOLVE");
    assert_eq!(show(&bench, "1")["run"], "interrupted");
    has(bench.fail(&["handoff", "accept", "1"]), &["conflict markers"]);
    assert_eq!(bench.read("project/greeting.txt"), "one\ntwo\nthree\nmine\n");
    assert_eq!(bench.run(&["handoff", "update", "1"]), "Updated; check: passed");
    bench.run(&["handoff", "accept", "1"]);
    assert_eq!(bench.read("project/greeting.txt"), "one\ntwo\nthree\nwork\nmine\n");
}

#[test]
fn a_panes_worktree_is_checked_updated_and_committed() {
    let bench = project(Sandbox::new());
    bench.run(&["pane", "new", "--worktree", "use-it"]);
    let path = only_worktree(&bench);
    let listed = |field: &str| bench.json(&["worktree", "list"])[0][field].clone();
    bench.write(path.join("uses/b.sh"), "greet\n");
    has(bench.fail(&["worktree", "check", "use-it"]), &["--command"]);
    has(
        bench.fail(&["worktree", "check", "use-it", "--command", "echo no; false"]),
        &["failed", "\nno"],
    );
    bench.run(&["worktree", "check", "use-it", "--command", "echo greet >> uses/b.sh"]);
    assert_eq!(listed("stale"), true, "a file changed during the check");
    bench.run(&["worktree", "check", "use-it", "--command", CHECK]);
    assert_eq!([listed("check"), listed("stale")], [json!("passed"), json!(false)]);

    bench.sh(&format!("{RENAME}; git commit -qam Rename"));
    assert_eq!(listed("stale"), true);
    has(bench.fail(&["worktree", "accept", "use-it"]), &["greet: not found"]);
    has(bench.fail(&["worktree", "update", "use-it"]), &["it is updated", "the check failed"]);
    bench.write(path.join("uses/b.sh"), "hail\n");
    bench.run(&["worktree", "accept", "use-it", "--commit"]);
    assert_eq!(git(&bench, &["show", "--format=%s", "--name-only"]), "use it\n\nuses/b.sh");

    bench.write(path.join("greeting.txt"), "work\n");
    bench.write("project/greeting.txt", "mine\n");
    assert_eq!(listed("conflicts"), json!(["greeting.txt"]));
    has(bench.fail(&["worktree", "update", "use-it"]), &["greeting.txt are marked", "no agent"]);
    has(bench.fail(&["worktree", "accept", "use-it"]), &["conflict markers"]);
    bench.write(path.join("greeting.txt"), "both\n");
    bench.run(&["worktree", "accept", "use-it"]);
    assert_eq!(bench.read("project/greeting.txt"), "both\n");
}

#[test]
fn by_keys_work_is_refused_updated_and_committed_alone_and_together() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Rename", &format!("{RENAME}; echo a >> greeting.txt"));
    hand_off(&bench, "Use", USE_OLD_NAME);
    hand_off(&bench, "Add", "echo b >> greeting.txt");
    let screen = bench.attach_sized(80, 24);
    screen.prefix("h");
    screen.see("conflicts with #1");
    screen.enter("Rename");
    screen.see("It conflicts with #3");
    screen.send("A");
    screen.see("a commit on your current branch");
    screen.enter("\t it");
    screen.see("It is commit");
    assert_eq!(git(&bench, &["log", "-1", "--format=%s"]), "Rename it");

    screen.palette("handoff open 2");
    screen.see("stale: passed on older files");
    screen.see("1 file");
    screen.send("a");
    screen.see("so the result is checked first");
    screen.send("y");
    screen.see("greet: not found");

    screen.palette("handoff open 3");
    screen.see("It conflicts with your files in greeting.txt");
    screen.send("U");
    screen.see("attempt 2");
    screen.see("Check ✓ passed");
    screen.prefix("h");
    screen.enter("Accept several");
    screen.see("[x] #3 Add");
    screen.enter("");
    screen.see("set aside hand-off 2; accepted hand-off 3");
    eventually(|| match git(&bench, &["log", "--format=%s"]).as_str() {
        "Add\nRename it\nStart" => Ok(()),
        other => Err(other.into()),
    });
}

#[test]
fn a_worktrees_check_says_that_it_used_a_patched_dependency() {
    let bench = project(Sandbox::new());
    bench.write("project/.git/info/exclude", "node_modules\n");
    bench.write("project/node_modules/dep/test.sh", "false\n");
    let pane = bench.run(&["pane", "new", "--worktree", "side"]);
    bench.see(&pane, PROMPT);
    bench.write(only_worktree(&bench).join("node_modules/dep/test.sh"), "true\n");
    let check = ["worktree", "check", "side", "--command", "sh node_modules/dep/test.sh"];
    for command in [&check[..], &["worktree", "accept", "side"]] {
        let output = bench.output(command, b"");
        assert!(output.status.success(), "{output:?}");
        has(String::from_utf8(output.stderr).unwrap(), &["leaves out: node_modules/dep/test.sh"]);
    }
}

#[test]
fn work_whose_worktree_and_commit_are_gone_names_its_branch() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Greet", "echo hello > hello.txt");
    bench.run(&["worktree", "remove", "handoff-1", "--force"]);
    bench.sh("git branch -qD superterm/handoff-1; git reflog expire --expire=now --all
         git for-each-ref --format='delete %(refname)' refs/superterm | git update-ref --stdin
         git gc -q --prune=now");
    has(bench.fail(&["handoff", "accept", "1"]), &["git has pruned", "superterm/handoff-1"]);
}
