//! With the state in `Application Support`, as on macOS, no build meets the space in its path.

use serde_json::Value;

use crate::support::{Sandbox, Workbench};
use crate::worktrees::{in_git, only_worktree};

/// Fails if its directory or a variable has the space. Linux needs one variable to be like macOS.
const NO_SPACE: &str = "! { pwd -P; env; } | grep -v ^XDG_STATE_HOME= | grep 'Application Support'";

#[test]
fn a_pane_in_a_worktree_has_no_space_in_its_directory_or_its_variables() {
    let bench = in_git(Workbench::new().with_mac_state());
    let pane = bench.run(&["pane", "new", "--worktree", "fix"]);
    bench.enter(&pane, &format!("{NO_SPACE}; echo status-$?"));
    bench.see(&pane, "status-0");
    let plain = bench.home().join(".local/state/superterm");
    assert!(only_worktree(&bench).starts_with(&plain));
    assert!(bench.home().join("Library/Application Support/superterm/sessions/project").is_dir());
    bench.run(&["session", "kill"]);
    crate::support::until("no wiring", || !plain.join("sessions/project").exists());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn each_cli_builds_confined_where_there_is_no_space_and_its_work_lands() {
    crate::support::means::needs_confinement();
    let bench = in_git(Workbench::within(Sandbox::new().with_agents()).with_mac_state());
    let other = bench.write("home/.local/state/superterm/worktrees/other/file", "private");
    let check = format!("{NO_SPACE} && ! cat {}", other.display());
    for cli in ["claude", "codex", "kimi", "pi"] {
        let goal = format!("@@sh pwd -P > {cli}.txt@@");
        let new = ["handoff", "new", &goal, "--criteria", "c", "--agent", cli, "--check", &check];
        let id = bench.run(&new);
        let shown = bench.run(&["handoff", "show", &id, "--json"]);
        assert_eq!(serde_json::from_str::<Value>(&shown).unwrap()["check"], "passed", "{shown}");
        bench.run(&["handoff", "accept", &id]);
        let directory = bench.read(format!("project/{cli}.txt"));
        assert!(directory.contains("/.local/state/superterm/worktrees/"), "{cli}: {directory}");
    }
}
