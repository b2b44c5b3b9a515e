//! Preparing a worktree: what the user sees of it, stopping it, and what it leaves.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::ecosystems::with_executor;
use crate::support::{BINARY, PROMPT, Sandbox, Workbench, until};
use crate::worktrees::{git, in_git, only_worktree};

fn with_dependencies(settings: &str) -> Workbench {
    let bench = in_git(with_executor(Sandbox::new()));
    bench.write("project/.git/info/exclude", "node_modules/\n");
    bench.write("project/node_modules/dep/index.js", "mine\n");
    bench.configure(&(bench.read(bench.config_file()) + settings));
    bench
}

#[test]
fn a_link_that_the_setup_command_made_is_not_in_the_diff_or_in_the_way() {
    let bench = with_dependencies(
        "[worktree]\ndependencies = false\nsetup = 'ln -s ~/../project/node_modules node_modules'",
    );
    let goal = "RUN echo four >> greeting.txt; mkdir __pycache__; : > __pycache__/a.pyc END";
    let id = bench.run(&["handoff", "new", goal, "--criteria", "c", "--agent", "executor"]);
    let path = only_worktree(&bench);
    assert!(path.join("node_modules").is_symlink());
    assert_eq!(bench.run(&["handoff", "diff", &id]).matches("diff --git").count(), 1);
    assert!(bench.run(&["handoff", "accept", &id]).starts_with("Merged 1 file"));
    assert_eq!(git(&bench, &["status", "--porcelain"]), " M greeting.txt");
    until("the worktree to go", || !path.exists());
    assert_eq!(bench.read("project/node_modules/dep/index.js"), "mine\n");
}

#[test]
fn by_keys_a_pane_prepares_its_worktree_and_can_be_stopped_and_tried_again() {
    let bench = with_dependencies(
        "worktree.setup = 'cat node_modules/dep/*; test -e made || { touch made; echo hold; sleep 99; }'",
    );
    let screen = bench.attach();
    screen.palette("pane new --tab --worktree fix");
    screen.see("hold");
    screen.see("mine");
    screen.send("\x03");
    screen.see("Press r to retry");
    screen.send("r");
    bench.see("2", PROMPT);
    screen.enter("echo four >> greeting.txt; echo done-$?");
    screen.see("done-0");
    assert!(bench.run(&["worktree", "accept", "fix"]).starts_with("Merged 1 file"));
    assert_eq!(git(&bench, &["status", "--porcelain"]), " M greeting.txt");
}

#[test]
fn a_script_is_told_how_far_preparing_has_come() {
    let bench = with_dependencies(
        "worktree.setup = 'echo Generating; until test -e ~/go; do sleep 0.05; done'",
    );
    let mut script = (bench.command(BINARY))
        .args(["handoff", "new", "goal", "--criteria", "c", "--agent", "executor"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(script.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "superterm: Generating"));

    // A pane waits for it too, and then starts with no second setup.
    let pane = bench.run(&["pane", "new", "--tab", "--worktree", "handoff-1"]);
    bench.see(&pane, "Waiting for the other program");
    fs::write(bench.home().join("go"), "").unwrap();
    assert!(!bench.see(&pane, PROMPT).contains("Generating"));
    assert_eq!(script.wait_with_output().unwrap().stdout, b"1\n");
}
