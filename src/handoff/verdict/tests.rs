use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::*;
use crate::git::testing::{Project, write};
use crate::handoff::{Brief, Site};
use crate::worktree::Worktrees;

const PACKAGE: &str = r#"{"scripts": {"test": "npm run unit", "unit": "jest", "build": "tsc"}}"#;
const MAKEFILE: &str =
    "RUN := sh\n\ntest: unit\n\t@echo ok\n\nunit:\n\t$(RUN) t.sh\n\ndocs:\n\techo docs\n";
const TESTS: &str = "def test_one():\n    assert 1\n\ndef test_two():\n    assert 2\n";
const PYPROJECT: &str = "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '-q'\n";

/// A project in which a hand-off works in place.
struct Scene {
    project: Project,
    site: Site,
    store: Worktrees,
}

impl Scene {
    fn new() -> Self {
        let project = Project::new(&[
            ("package.json", PACKAGE),
            ("Makefile", MAKEFILE),
            ("pyproject.toml", PYPROJECT),
            ("setup.cfg", "[metadata]\nname = a\n[tool:pytest]\ntestpaths = tests\n"),
            ("tests/test_a.py", TESTS),
            ("src/lib.rs", "fn a() {}\n\n#[test]\nfn one() {}\n\n#[test]\nfn two() {}\n"),
            ("check.sh", "#!/bin/sh\nsh app.sh\n"),
            ("app.sh", "echo hello\n"),
            ("ci.sh", "cd tests && python3 -m pytest\n"),
            ("plain", "true\n"),
            (".gitignore", "tools\n"),
        ]);
        sh(&project.root, "chmod +x check.sh; mkdir tools; cp check.sh tools/own");
        let store = Worktrees::new(&project.outside);
        let brief = Brief {
            goal: "goal".into(),
            criteria: "criteria".into(),
            check: None,
            group: None,
            directory: project.root.clone(),
            in_place: true,
        };
        Self {
            site: Site::make(&brief, "name", &Default::default(), &store).unwrap(),
            project,
            store,
        }
    }

    fn work(&self, edit: &str, check: &str) -> Work {
        assert_eq!(sh(&self.project.root, edit).end, End::Exited(0), "{edit}");
        Work::inspect(&self.site, Some(check), &self.store).unwrap().unwrap()
    }

    fn reset(&self) {
        sh(&self.project.root, "git reset -q --hard; git clean -fdq; chmod +x check.sh");
    }

    fn probe(&self, check: &str) -> Option<Probed> {
        let probe = Probe::of(check);
        let ended = sh(&self.project.root, &probe.script());
        probe.result(&ended)
    }
}

fn sh(directory: &Path, text: &str) -> Finished {
    let output = (Command::new("/bin/sh").current_dir(directory).env_clear())
        .env("PATH", "/usr/bin:/bin")
        .args(["-c", r#"exec /bin/sh -c -- "$0" 2>&1"#, text])
        .output()
        .unwrap();
    exited(output.status.code().unwrap(), String::from_utf8_lossy(&output.stdout).trim_end())
}

fn exited(code: i32, output: &str) -> Finished {
    Finished {
        end: End::Exited(code),
        output: output.into(),
        refusal: None,
        doubt: None,
        undone: Vec::new(),
    }
}

fn case(command: &str) -> Case<'_> {
    Case { command, goal: "", probed: None, work: None }
}

fn told(verdict: Verdict) -> String {
    match verdict {
        Verdict::Passed => "passed".into(),
        Verdict::Failed(_) => "failed".into(),
        Verdict::Broken { cause, .. } => cause,
    }
}

#[test]
fn what_tools_print_when_they_cannot_run_is_told_from_a_failure() {
    let rows = [
        (
            "python -m pytest",
            1,
            "/usr/bin/python: No module named pytest",
            "Python has no module `pytest`",
        ),
        ("python -m pytest", 2, "E   ModuleNotFoundError: No module named 'pkg'", "failed"),
        (
            "npm test",
            1,
            "npm error Missing script: \"test\"\nnpm error\nnpm error   npm run",
            "package.json has no script `test`",
        ),
        (
            "npm test",
            1,
            "> echo \"Error: no test specified\" && exit 1\n\nError: no test specified",
            "package.json has no script `test`",
        ),
        ("npm test", 127, "> jest\n\nsh: 1: jest: not found", "`jest` was not found"),
        ("npm test", 1, "sh: 1: lsof: not found\n3 passing\n1 failing", "failed"),
        (
            "make a",
            2,
            "make: go: No such file or directory\nmake: *** [Makefile:2: a] Error 127",
            "`go` was not found",
        ),
        (
            "make b",
            2,
            "make: ./f: Permission denied\nmake: *** [Makefile:4: b] Error 127",
            "`./f` is not executable",
        ),
        ("make x", 2, "make: *** No rule to make target 'x'.  Stop.", "there is no target `x`"),
        ("make x", 2, "make: *** No rule to make target 'a/b.c', needed by 'x'.  Stop.", "failed"),
        ("./t", 127, "/usr/bin/env: ‘node’: No such file or directory", "`node` was not found"),
        ("tox", 127, "/bin/sh: tox: command not found", "`tox` was not found"),
        (
            "cargo nextest run",
            101,
            "error: no such command: `nextest`\n\nhelp: view all",
            "`nextest` was not found",
        ),
        (
            "node t.js",
            1,
            "Error: Cannot find module '/p/t.js'\n    at x\nNode.js v24",
            "there is no file `/p/t.js`",
        ),
        ("node t.js", 1, "Error: Cannot find module './lib'\n    at x\nNode.js v24", "failed"),
        ("go run .", 1, "error: user: not found", "failed"),
        ("grep a b.txt", 2, "grep: b.txt: No such file or directory", "failed"),
        ("exit 127", 127, "", "failed"),
    ];
    for (command, code, output, wanted) in rows {
        let ended = exited(code, output);
        assert_eq!(told(case(command).judge(&Ok(ended))), wanted, "{output}");
    }
}

#[test]
fn a_doubt_never_passes_and_a_refusal_counts_only_for_a_failure() {
    let doubted = |code| Finished {
        doubt: Some(Hindrance::new("it read yours", "Move it")),
        ..exited(code, "")
    };
    let refused = |code, output| Finished {
        refusal: Some(Hindrance::new("it closes /a", "Open it")),
        ..exited(code, output)
    };
    let judge = |finished| case("/a").judge(&Ok(finished));
    let broken =
        |cause: &str, remedy: &str| Verdict::Broken { cause: cause.into(), remedy: remedy.into() };
    assert_eq!(judge(doubted(0)), broken("it read yours", "Move it"));
    assert_eq!(judge(doubted(1)), broken("it read yours", "Move it"));
    assert_eq!(judge(refused(1, "")), broken("it closes /a", "Open it"));
    assert_eq!(judge(refused(127, "sh: 1: /a: not found")), broken("it closes /a", "Open it"));
    assert_eq!(judge(refused(0, "")), Verdict::Passed);
    for finished in [doubted(0), refused(127, "sh: /a: not found")] {
        assert!(matches!(Probe::of("/a").result(&finished), Some(Probed::Barred(_))));
    }
    let late = Finished { end: End::TimedOut(Duration::from_secs(9)), ..exited(0, "") };
    assert_eq!(judge(late), Verdict::Failed("timed out after 9 s".into()));
    assert_eq!(told(case("t").judge(&Err(anyhow::anyhow!("no pipe")))), "no pipe");
}

#[test]
fn the_probe_finds_what_is_missing_and_runs_nothing_of_the_check() {
    let scene = Scene::new();
    write(&scene.project.root, "env.sh", "PATH=$PWD/tools:$PATH");
    let rows = [
        ("touch ran && absent -q", "`absent` was not found"),
        ("A='b c' ./absent.sh >log 2>&1", "`./absent.sh` was not found"),
        ("./plain", "`./plain` is not executable"),
        ("sh -e absent.sh", "there is no file `absent.sh`"),
        ("cd absent && true", "there is no directory `absent`"),
        ("cd tests; ../check.sh | cat", ""),
        (". ./env.sh && own", ""),
        ("PATH=tools own", ""),
        ("touch ran && ./made-by-the-build", ""),
        ("true install it && it", ""),
        ("absent || touch ran", ""),
        ("echo 'a; absent' \"it's\" # ; absent", ""),
        ("test $(touch ran) = 1", ""),
    ];
    for (check, wanted) in rows {
        let found = match scene.probe(check).unwrap() {
            Probed::Ready => String::new(),
            Probed::Blocked(obstacle) => obstacle.cause(),
            Probed::Barred(why) => why,
        };
        assert_eq!(found, wanted, "{check}");
    }
    assert!(matches!(scene.probe("if true"), Some(Probed::Blocked(it)) if it.kind == Kind::Syntax));
    assert!(!scene.project.root.join("ran").exists());
}

#[test]
fn what_the_work_deleted_broke_or_was_to_make_is_a_failure() {
    let scene = Scene::new();
    let rows = [
        ("./check.sh", "", "rm check.sh", "failed"),
        ("./check.sh", "", "chmod -x check.sh", "failed"),
        ("./check.sh", "", "rm app.sh", "failed"),
        ("./check.sh", "", "echo absent >> app.sh", "failed"),
        ("./check.sh", "", "echo '#!/usr/bin/env absent' > check.sh", "failed"),
        ("tools/own", "", "rm tools/own", "failed"),
        ("./new.sh", "Write new.sh", "true", "failed"),
        ("./new.sh", "Write new.sh", "echo true > new.sh; chmod +x new.sh", "passed"),
        ("./new.sh", "Greet", "echo >> app.sh", "`./new.sh` was not found"),
        ("absent", "Make absent pass", "echo absent >> app.sh", "`absent` was not found"),
        ("absent >/dev/null 2>&1", "", "true", "`absent` was not found"),
        ("absent | cat", "", "true", "`absent` was not found"),
        ("absent || true", "", "true", "passed"),
        ("./plain", "", "echo >> app.sh", "`./plain` is not executable"),
    ];
    for (check, goal, edit, wanted) in rows {
        let probed = scene.probe(check);
        let work = scene.work(edit, check);
        let case = Case { goal, probed: probed.as_ref(), work: Some(&work), ..case(check) };
        assert_eq!(
            told(case.judge(&Ok(sh(&scene.project.root, check)))),
            wanted,
            "{check}, {edit}"
        );
        scene.reset();
    }
    for (check, edit, output) in [
        ("npm test", "echo {} > package.json", "npm error Missing script: \"test\""),
        ("python -m tests", "rm -r tests", "python: No module named tests"),
    ] {
        let work = scene.work(edit, check);
        let ended = exited(1, output);
        assert_eq!(
            told(Case { work: Some(&work), ..case(check) }.judge(&Ok(ended))),
            "failed",
            "{edit}"
        );
        scene.reset();
    }
}

#[test]
fn work_that_weakens_its_check_is_told_from_work_that_does_not() {
    let scene = Scene::new();
    let replace =
        |file, from, to| format!("sed 's/{from}/{to}/' {file} > new && cat new > {file} && rm new");
    let changed = |part| format!("The work changed the check itself: {part}.");
    let rows = [
        ("npm test", "true".into(), "The work changed no file.".into()),
        (
            "npm test",
            replace("package.json", "npm run unit", "true"),
            changed("the script `test` in package.json"),
        ),
        (
            "npm test",
            replace("package.json", "jest", "true"),
            changed("the script `unit` in package.json"),
        ),
        ("npm test", replace("package.json", "tsc", "swc"), String::new()),
        (
            "npm test",
            "echo x > jest.config.js".into(),
            "The work wrote part of the check itself: jest.config.js.".into(),
        ),
        (
            "make test",
            replace("Makefile", "t.sh", "u.sh"),
            changed("the target `test` in Makefile"),
        ),
        (
            "make -j 4",
            replace("Makefile", ":= sh", ":= true"),
            changed("the target `test` in Makefile"),
        ),
        (
            "make test",
            "echo 'test:' > GNUmakefile".into(),
            changed("the target `test` in GNUmakefile"),
        ),
        ("make test", replace("Makefile", "echo docs", "true"), String::new()),
        ("./check.sh", "echo true > check.sh".into(), changed("check.sh")),
        ("cd tests && sh ../check.sh", "echo true > check.sh".into(), changed("check.sh")),
        ("./check.sh", "echo echo hi > app.sh".into(), String::new()),
        (
            "./check.sh",
            r"printf '\357\273\277#!/bin/sh\r\n\r\nsh app.sh\r\n' > check.sh".into(),
            String::new(),
        ),
        (
            "sh ci.sh",
            replace("pyproject.toml", "-q", "--co"),
            changed("`tool.pytest` in pyproject.toml"),
        ),
        (
            "uv run pytest",
            replace("setup.cfg", "= tests", "= no"),
            changed("`tool:pytest` in setup.cfg"),
        ),
        ("pytest", replace("pyproject.toml", "1", "2"), String::new()),
        ("true", "rm tests/test_a.py".into(), "The work deleted tests: tests/test_a.py.".into()),
        (
            "true",
            "mv tests/test_a.py tests/a.py".into(),
            "The work deleted tests: tests/test_a.py (now tests/a.py).".into(),
        ),
        ("true", "mv tests/test_a.py tests/test_b.py".into(), String::new()),
        (
            "true",
            replace("tests/test_a.py", "test_two", "two"),
            "The work deleted tests: 1 in tests/test_a.py.".into(),
        ),
        ("true", replace("tests/test_a.py", "test_two", "test_2"), String::new()),
        (
            "true",
            "echo 'fn a() {}' > src/lib.rs".into(),
            "The work deleted tests: 2 in src/lib.rs.".into(),
        ),
        (
            "true",
            "tail -n 5 src/lib.rs > src/b.rs; echo 'fn a() {}' > src/lib.rs".into(),
            String::new(),
        ),
        (
            "true",
            replace("tests/test_a.py", "assert 2", "pytest.skip()"),
            "The work switched tests off in: tests/test_a.py.".into(),
        ),
    ];
    for (check, edit, wanted) in rows {
        let warnings = scene.work(&edit, check).warnings();
        assert_eq!(
            warnings.iter().map(|it| it.text.as_str()).collect::<String>(),
            wanted,
            "{edit}"
        );
        scene.reset();
    }
}

#[test]
fn a_check_is_proposed_from_the_files_until_one_has_been_given() {
    let project = Project::new(&[
        ("Cargo.toml", ""),
        ("Makefile", "docs:\n"),
        ("src/lib.rs", ""),
        ("web/package.json", "\u{feff}{\"scripts\":\r\n{\"test\": \"jest\"}}"),
        ("web/pnpm-lock.yaml", ""),
        ("new/package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#),
    ]);
    let mut last = LastChecks::default();
    let propose = |last: &LastChecks, at| last.propose(&project.root.join(at)).unwrap();
    assert_eq!(propose(&last, ""), "cargo test");
    assert_eq!(propose(&last, "web"), "pnpm test");
    assert_eq!(propose(&last, "new"), "cd .. && cargo test");
    last.remember(&project.root.join("src"), "cd .. && cargo test login");
    assert_eq!(propose(&last, ""), "cargo test login");
    assert_eq!(propose(&last, "web"), "pnpm test");
    assert_eq!(last.propose(&project.outside), None);
}
