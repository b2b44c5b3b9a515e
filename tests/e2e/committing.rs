//! Landing work as a commit of the user's, which holds nothing else of theirs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::landing::{hand_off, has, project, show, status};
use crate::support::{Sandbox, Workbench, until};
use crate::worktrees::{git, only_worktree};

fn hook(bench: &Workbench, name: &str, script: &str) {
    let path = bench.write(format!("project/.git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn subjects(bench: &Workbench, branch: &str) -> String {
    git(bench, &["log", "--format=%s", branch])
}

/// Kills the server while `command` is in the hook `name`, which waits for `home/go`.
fn kill_in_hook(bench: &Workbench, name: &str, command: &[&str]) {
    hook(bench, name, "touch ~/begun; until [ -e ~/go ]; do sleep 0.05; done; rm ~/begun ~/go");
    std::thread::scope(|scope| {
        scope.spawn(|| bench.fail(command));
        until("the hook", || bench.home().join("begun").exists());
        bench.kill_server(Signal::KILL);
    });
}

fn end_hook(bench: &Workbench, name: &str) {
    bench.write("home/go", "");
    until("the hook's end", || !bench.home().join("go").exists());
    fs::remove_file(bench.project().join(".git/hooks").join(name)).unwrap();
}

#[test]
fn a_commit_holds_only_the_work_and_is_the_users_own() {
    let bench = project(Sandbox::new());
    let lines: String = (1..=30).map(|line| format!("{line}\n")).collect();
    bench.write("project/long.txt", &lines);
    bench.sh("git add .; git commit -qm Long; sed s/^10$/staged/ long.txt > new; mv new long.txt; git add long.txt");
    bench.sh("sed s/^20$/unstaged/ long.txt > new; mv new long.txt; echo secret > draft.txt");
    hand_off(&bench, "Add a last line", "echo last >> long.txt");
    let changes = |options: &str| bench.sh(&format!("git diff -U0 {options} | grep '^[-+][^-+]'"));
    let own = || (status(&bench), changes("--cached"), changes(""), bench.read("project/long.txt"));
    let before = own();

    hook(&bench, "pre-commit", "echo not today; exit 1");
    has(bench.fail(&["handoff", "accept", "1", "--commit"]), &["nothing was changed", "not today"]);
    hook(&bench, "pre-commit", "git diff --cached --name-only > ~/hooked");
    git(&bench, &["config", "commit.gpgSign", "true"]);
    git(&bench, &["config", "gpg.program", "false"]);
    has(bench.fail(&["handoff", "accept", "1", "--commit"]), &["nothing was changed", "sign"]);
    assert_eq!((own(), &show(&bench, "1")["acceptance"]), (before.clone(), &json!("pending")));

    git(&bench, &["config", "commit.gpgSign", "false"]);
    has(bench.run(&["handoff", "accept", "1", "--commit"]), &["committed", "to main"]);
    assert_eq!(git(&bench, &["show", "HEAD:long.txt"]), format!("{lines}last"));
    has(
        git(&bench, &["show", "--stat", "--format=%an: %B"]),
        &["test: Add a last line\n\n", "status 0", "1 file changed"],
    );
    assert_eq!(show(&bench, "1")["commit"], git(&bench, &["rev-parse", "HEAD"]));
    assert_eq!(bench.read("home/hooked"), "long.txt\n");
    assert_eq!(
        own(),
        (before.0.clone(), before.1.clone(), before.2.clone(), format!("{}last\n", before.3))
    );

    has(bench.run(&["handoff", "undo", "1"]), &["is taken back"]);
    assert_eq!(
        (own(), git(&bench, &["log", "-1", "--format=%s"])),
        (before.clone(), "Long".into())
    );
    bench.run(&["handoff", "accept", "1", "--branch", "topic", "-m", "# Mine"]);
    assert_eq!(git(&bench, &["log", "--format=%s", "topic"]), "# Mine\nLong\nStart");
    assert_eq!(git(&bench, &["diff", "--numstat", "main", "topic"]), "1\t0\tlong.txt");
    assert_eq!(own(), before);
    has(bench.run(&["handoff", "undo", "1"]), &["Branch topic stays"]);
    has(bench.run(&["handoff", "diff", "1"]), &["+last"]);
}

#[test]
fn work_that_depends_on_uncommitted_files_is_not_committed() {
    let bench = project(Sandbox::new());
    bench.write("project/lib.sh", "greet() { :; }\nwave() { :; }\n");
    hand_off(&bench, "Wave", "echo wave > uses/b.sh");
    hand_off(&bench, "Edit", "sed s/wave/nod/ lib.sh > new; mv new lib.sh");
    has(
        bench.fail(&["handoff", "accept", "1", "--commit"]),
        &["uncommitted changes (lib.sh), on which it depends"],
    );
    has(
        bench.fail(&["handoff", "accept", "2", "--branch", "b"]),
        &["depends on your uncommitted changes in lib.sh"],
    );
    for (options, cause) in [
        (&["--branch", "main"][..], "checked out"),
        (&["--branch", "a..b"], "cannot name a branch"),
        (&["-m", "Text"], "needs --commit"),
        (&["2", "--commit", "-m", "Text"], "one by one"),
        (&["3"], "no hand-off 3"),
    ] {
        has(bench.fail(&[&["handoff", "accept", "1"], options].concat()), &[cause]);
    }
    assert_eq!(
        (status(&bench), git(&bench, &["log", "--format=%s"])),
        (" M lib.sh".into(), "Start".into())
    );
    assert_eq!(git(&bench, &["branch", "--list", "b"]), "");
}

#[test]
fn no_copy_move_or_lost_ignore_rule_gets_an_uncommitted_file_into_a_commit() {
    let bench = project(Sandbox::new());
    bench
        .sh("echo .env >> .gitignore; echo .env > .worktreeinclude; git add .; git commit -qm Env");
    bench.sh("echo KEY=1 > .env; seq 50 > draft.txt; touch empty; cp lib.sh twin.sh");
    git(&bench, &["config", "diff.renames", "false"]);
    for (work, cause) in [
        ("cp draft.txt copy.txt", "not committed in draft.txt"),
        ("mv draft.txt moved.txt; echo 51 >> moved.txt", "depends on your uncommitted changes"),
        ("echo MORE=1 >> .env; echo other > .gitignore", "not committed in .env"),
    ] {
        let id = hand_off(&bench, "Work", work);
        for target in [&["--commit"][..], &["--branch", "topic", "--force"]] {
            has(bench.fail(&[&["handoff", "accept", &id], target].concat()), &[cause]);
        }
    }
    assert_eq!(git(&bench, &["branch", "--list", "topic"]), "");

    let id = hand_off(&bench, "Alike", "touch also-empty; cp lib.sh other.sh");
    bench.run(&["handoff", "accept", &id, "--commit"]);
    assert_eq!(subjects(&bench, "main"), "Alike\nEnv\nStart");
}

#[test]
fn a_hook_may_format_the_work_but_not_add_the_users_changes() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Use", "echo greet > uses/b.sh");
    bench.sh("echo secret > draft.txt; echo mine >> greeting.txt; git add greeting.txt");
    let before = status(&bench);
    hook(&bench, "pre-commit", "git add -A");
    has(bench.fail(&["handoff", "accept", "1", "--commit"]), &["hook", "draft.txt, greeting.txt"]);
    assert_eq!((status(&bench), subjects(&bench, "main")), (before.clone(), "Start".into()));

    hook(&bench, "pre-commit", "echo : >> uses/b.sh; git add uses/b.sh");
    has(bench.run(&["handoff", "accept", "1", "--commit"]), &["your hooks changed uses/b.sh"]);
    assert_eq!(status(&bench), before);
}

#[test]
fn a_commit_is_found_again_whenever_its_server_is_killed() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Use", "echo greet > uses/b.sh");
    let accept = ["handoff", "accept", "1", "--commit"];
    let undo = || {
        has(bench.run(&["handoff", "undo", "1"]), &["is taken back"]);
        assert_eq!((status(&bench), subjects(&bench, "main")), (String::new(), "Start".into()));
    };
    kill_in_hook(&bench, "post-commit", &accept);
    assert_eq!(show(&bench, "1")["commit"], git(&bench, &["rev-parse", "HEAD"]));
    end_hook(&bench, "post-commit");
    undo();

    // Git outlives the server, and commits after the next has started.
    kill_in_hook(&bench, "pre-commit", &accept);
    has(show(&bench, "1")["recovery"].to_string(), &["before its commit was made"]);
    end_hook(&bench, "pre-commit");
    until("the commit", || subjects(&bench, "main") == "Use\nStart");
    undo();

    let to_branch = ["handoff", "accept", "1", "--branch", "topic"];
    kill_in_hook(&bench, "post-commit", &to_branch);
    end_hook(&bench, "post-commit");
    assert_eq!(show(&bench, "1")["acceptance"], "pending");
    until("the trial to go", || !git(&bench, &["worktree", "list"]).contains("trial"));
    bench.run(&to_branch);
    assert_eq!(subjects(&bench, "topic"), "Use\nStart");
    assert_eq!(show(&bench, "1")["commit"], git(&bench, &["rev-parse", "topic"]));
}

#[test]
fn later_work_joins_a_branch_that_accepts_have_made_and_no_other() {
    let bench = project(Sandbox::new());
    for name in ["b", "c", "d"] {
        hand_off(&bench, name, &format!("echo greet > uses/{name}.sh"));
    }
    bench.run(&["handoff", "accept", "1", "2", "--branch", "topic"]);
    git(&bench, &["branch", "theirs", "topic"]);
    has(bench.fail(&["handoff", "accept", "3", "--branch", "theirs"]), &["already"]);
    bench.run(&["handoff", "accept", "3", "--branch", "topic"]);
    assert_eq!(subjects(&bench, "topic"), "d\nc\nb\nStart");
}

#[test]
fn undoing_a_worktrees_accept_takes_its_commit_back() {
    let bench = project(Sandbox::new());
    bench.run(&["pane", "new", "--worktree", "use-it"]);
    bench.write(only_worktree(&bench).join("uses/b.sh"), "greet\n");
    bench.run(&["worktree", "accept", "use-it", "--commit"]);
    has(bench.run(&["worktree", "undo", "use-it"]), &["is taken back"]);
    assert_eq!((status(&bench), subjects(&bench, "main")), (String::new(), "Start".into()));
}
