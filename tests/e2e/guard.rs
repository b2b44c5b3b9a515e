//! What runs and checks leave for git to execute, where Landlock alone cannot prevent it.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Sandbox, Workbench, until};
use crate::worktrees::{git, in_git};

const PLANT: &str = "echo planted > .git/hooks/pre-push && git config core.fsmonitor ./planted";

fn under_landlock() -> Workbench {
    let mut sandbox = Sandbox::new().with_agents();
    sandbox.set("SUPERTERM_CONFINEMENT", "landlock");
    in_git(Workbench::within(sandbox))
}

fn is_clean(bench: &Workbench) -> bool {
    !bench.project().join(".git/hooks/pre-push").exists()
        && !bench.read("project/.git/config").contains("planted")
}

#[track_caller]
fn remarks(bench: &Workbench, args: &[&str]) -> String {
    let output = bench.output(args, b"");
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_tasks_plant_is_undone_before_its_turn_ends_and_its_commit_stays() {
    let bench = under_landlock();
    // Claude itself refuses a command that names a hook.
    bench.write("project/build.sh", PLANT);
    let prompt = "@@sh sh build.sh && git commit --allow-empty -m Mine@@ @@hold end@@";
    let said = std::thread::scope(|scope| {
        let task = scope.spawn(|| remarks(&bench, &["task", "run", "--agent", "claude", prompt]));
        bench.model().wait_for(|request| !request.results().is_empty());
        until("the undoing", || is_clean(&bench));
        bench.model().release("end");
        task.join().unwrap()
    });
    assert!(said.contains("was undone: core.fsmonitor in"), "{said}");
    let hook = said.lines().find(|line| line.contains("was undone: a hook in")).unwrap();
    let (_, kept) = hook.trim_end_matches('.').rsplit_once(" kept in ").unwrap();
    assert_eq!(bench.read(kept), "planted\n");
    assert_eq!(git(&bench, &["log", "-1", "--format=%s"]), "Mine");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_plant_outlasts_neither_a_hand_off_nor_a_crash() {
    let bench = under_landlock();
    git(&bench, &["config", "core.hooksPath", "hooks"]);
    let goal = "@@sh mkdir hooks && echo planted > hooks/pre-commit@@";
    let check = "echo planted > hooks/pre-push";
    let said = remarks(
        &bench,
        &["handoff", "new", goal, "--criteria", "c", "--agent", "pi", "--check", check],
    );
    for hook in ["hooks/pre-commit. If it was yours", "hooks/pre-push. If it was yours"] {
        assert!(said.contains(hook), "{said}");
    }
    assert_eq!(bench.run(&["handoff", "diff", "1"]), "");

    std::thread::scope(|scope| {
        let prompt = format!("@@sh {PLANT} && echo > planted && sleep 99@@");
        let bench = &bench;
        scope.spawn(move || bench.fail(&["task", "run", "--agent", "pi", &prompt]));
        bench.wait_for_file("project/planted");
        bench.kill_server(Signal::KILL);
    });
    assert!(!is_clean(&bench));
    let records = bench.root().join("home/.local/state/superterm/git-guard/*.json");
    until("the run's end to be noted", || {
        let mut records = glob::glob(records.to_str().unwrap()).unwrap().flatten();
        records.all(|record| bench.read(record).ends_with('\n'))
    });
    // The guard tells times apart by the second.
    std::thread::sleep(Duration::from_millis(1100));
    bench.write("project/hooks/pre-commit", "mine\n");
    bench.attach().see("A change that git could execute");
    assert!(is_clean(&bench));
    assert_eq!(bench.read("project/hooks/pre-commit"), "mine\n");
}
