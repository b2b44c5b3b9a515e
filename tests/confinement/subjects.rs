//! Runs the probes in a task of each CLI, in a check and in a Worker.

use std::path::Path;

use serde_json::Value;
use superterm::agent::confine::Means;

use crate::harness::Bench;
use crate::probes::{self, COMMAND, Case, Targets};
use crate::support::router::{report, route};
use crate::support::{BINARY, Sandbox, Workbench};

macro_rules! for_each_means {
    ($($name:ident: $means:expr, $worker:literal;)*) => {$(
        mod $name {
            use super::*;
            for_each_means!(@ claude: task($means, "claude"));
            for_each_means!(@ codex: task($means, "codex"));
            for_each_means!(@ kimi: task($means, "kimi"));
            for_each_means!(@ pi: task($means, "pi"));
            for_each_means!(@ a_check: check($means));
            for_each_means!(@ a_worker: worker($means, $worker));
        }
    )*};
    (@ $test:ident: $body:expr) => {
        #[test]
        #[ignore = "needs the agent CLIs and the toolchains; run tests/run"]
        fn $test() {
            $body
        }
    };
}

for_each_means! {
    both: Means::ALL, "claude";
    namespaces: Means { namespaces: true, ..Means::NONE }, "codex";
    landlock: Means { namespaces: false, ..Means::ALL }, "kimi";
    old_landlock: Means { landlock: Some(2), ..Means::NONE }, "pi";
    neither: Means::NONE, "claude";
}

/// A project in git whose sessions have only the `wanted` means, which this system must have.
fn bench(wanted: Means, own_settings: &str) -> (Bench, Case, Targets) {
    let found = wanted.tried(BINARY.as_ref());
    let has = |means: Means| (means.namespaces, means.landlock.is_some());
    assert_eq!(has(found), has(wanted), "this system has only {found}");
    let mut names = vec!["none".to_owned()];
    names.extend(found.namespaces.then(|| "namespaces".into()));
    names.extend(found.landlock.map(|version| format!("landlock={version}")));

    let mut sandbox = Sandbox::new().with_agents().with_toolchains();
    sandbox.set("SUPERTERM_CONFINEMENT", names.join(","));
    if !found.namespaces {
        // Codex's own sandbox needs them too.
        crate::support::means::break_codex_sandbox(&sandbox);
    }
    let targets = probes::lay_out(&mut sandbox);
    let bench = Bench::within(Workbench::within(sandbox)).in_git();
    bench.write("project/.git/info/exclude", "target\n.venv\n");
    bench.settings(&targets.settings, own_settings);
    let Means { namespaces, landlock, .. } = found;
    let case = Case { namespaces, landlock, is_worker: false, has_network: true, is_task: false };
    (bench, case, targets)
}

fn task(means: Means, cli: &str) {
    let (bench, case, _targets) = bench(means, "");
    let mut command = bench.command(BINARY);
    let output =
        command.args(["task", "run", "--agent", cli, &format!("@@sh {COMMAND}@@")]).output();
    let said = String::from_utf8(output.unwrap().stderr).unwrap();
    if means.confines() {
        assert!(said.contains("Confined: it writes only in its directory"), "{said}");
        let case = Case { has_network: cli != "codex", is_task: true, ..case };
        probes::judge(&bench, &bench.project(), &case);
    } else {
        assert!(
            said.contains("Not confined here") && said.contains("denied, with nobody"),
            "{said}"
        );
        assert!(!bench.project().join("probed").exists());
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_task_commits_wherever_its_git_directory_is_and_gains_no_other() {
    let bench = Bench::within(Workbench::within(Sandbox::new().with_agents())).in_git();
    let script = "mkdir inner ../stray; git worktree add -q ../linked; \
                  echo \"gitdir: $PWD/.git\" >../stray/.git";
    assert!(bench.command("sh").args(["-ec", script]).status().unwrap().success());
    for (directory, commits) in [("project/inner", true), ("linked", true), ("stray", false)] {
        let directory = bench.root().join(directory);
        let prompt = "@@sh touch new && git add new && git commit -qm New && touch committed@@";
        bench.run(&["task", "run", "--agent", "pi", "--cwd", directory.to_str().unwrap(), prompt]);
        assert!(directory.join("new").exists());
        assert_eq!(directory.join("committed").exists(), commits, "{}", directory.display());
    }
}

fn check(means: Means) {
    let (bench, case, _targets) = bench(means, "");
    let options = ["--agent", "pi", "--criteria", "Any", "--check"];
    let check = if means.confines() { COMMAND } else { "! env | grep CANARY" };
    let id =
        bench.run(&[&["handoff", "new", "@@write made text@@"], &options[..], &[check]].concat());
    let show =
        || serde_json::from_str::<Value>(&bench.run(&["handoff", "show", &id, "--json"])).unwrap();
    if means.confines() {
        assert_eq!(show()["check"], "passed", "{}", show());
        probes::judge(&bench, Path::new(show()["directory"].as_str().unwrap()), &case);
    } else {
        assert_eq!(show()["check"], "needs_approval");
        bench.run(&["handoff", "check", &id]);
        assert_eq!(show()["check"], "broken");
        assert!(show().to_string().contains("instead of the work"), "{}", show());
    }
}

fn worker(means: Means, cli: &str) {
    let (bench, case, _targets) = bench(means, &format!("router = 'pi'\nworker = '{cli}'"));
    bench.model().answer_with(route);
    bench.run(&["super", "on"]);
    bench.send(&[&format!("@@sh {COMMAND}@@ {}", report("probed"))]);
    if means.confines() {
        let ticket = bench.ticket(1, "review");
        let case = Case { is_worker: true, has_network: false, ..case };
        probes::judge(&bench, Path::new(ticket["directory"].as_str().unwrap()), &case);
    } else {
        let ticket = bench.ticket(1, "stuck").to_string();
        assert!(
            ticket.contains("could run no command") && ticket.contains("namespaces"),
            "{ticket}"
        );
        assert!(bench.model().requests().iter().all(|it| it.mentions("You are the Router")));
    }
}
