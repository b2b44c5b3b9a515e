//! Worktrees of small projects with the real toolchains and no settings. Each project has a value
//! of 1, a test that wants less than 5, and a dependency that was installed from a local copy.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Sandbox, Workbench, until};
use crate::worktrees::{git, only_worktree};

/// A failed check stays with the user, which saves two more rounds of it.
const EXECUTOR: &str = "agents.executor.acp = ['executor']\nhandoff.check_returns = 0\n";

pub fn with_executor(sandbox: Sandbox) -> Workbench {
    let bench = Workbench::within(sandbox);
    bench.script("executor", include_str!("fixtures/shell-agent"));
    bench.write("home/.gitconfig", "[user]\nname = test\nemail = test@localhost\n");
    bench.configure(EXECUTOR);
    bench
}

fn project(files: &[(&str, &str)]) -> Workbench {
    let bench = with_executor(Sandbox::new().with_toolchains());
    for (name, text) in files {
        bench.write(name, text);
    }
    bench
}

#[track_caller]
fn sh(bench: &Workbench, script: &str) {
    let output = bench.command("sh").args(["-ec", script]).output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&said));
}

fn commit(bench: &Workbench) {
    sh(bench, "git init -q -b main; git add .; git commit -qm Start");
}

/// Every file and link at or below `path`, with what it holds.
fn contents(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    match fs::read_link(path) {
        Ok(target) => [(path.into(), target.into_os_string().into_encoded_bytes())].into(),
        Err(_) if path.is_dir() => {
            fs::read_dir(path).unwrap().flat_map(|entry| contents(&entry.unwrap().path())).collect()
        }
        Err(_) => [(path.into(), fs::read(path).unwrap())].into(),
    }
}

struct Trial<'a> {
    check: &'a str,
    /// The file that holds `one = 1`.
    source: &'a str,
    /// The user's own dependencies and build output, from the sandbox's root.
    own: &'a [&'a str],
    /// What else the executor does, such as changing the dependencies.
    also: &'a str,
    /// The name of the file among the dependencies that this edits.
    patched: Option<&'a str>,
}

impl Trial<'_> {
    /// Hands off broken work, has it mended, and accepts it.
    #[track_caller]
    fn run(&self, bench: &Workbench) {
        let own = || self.own.iter().map(|it| contents(&bench.root().join(it))).collect::<Vec<_>>();
        let before = own();
        let giving = |value: u32| {
            let source = self.source;
            format!("sed 's/one = [0-9]*/one = {value}/' {source} > new && mv new {source}")
        };
        let expect = |id: &str, check: &str| {
            let shown = bench.run(&["handoff", "show", id, "--json"]);
            let shown: Value = serde_json::from_str(&shown).unwrap();
            assert_eq!(shown["check"], check, "{shown:#}");
            assert!(shown["report"].as_str().unwrap().starts_with("status 0"), "{shown:#}");
            let warnings = shown["warnings"].to_string();
            assert_eq!(warnings.contains("left_out"), self.patched.is_some(), "{warnings}");
            assert!(
                self.patched.is_none_or(|it| warnings.contains(&format!("/{it}.\""))),
                "{warnings}"
            );
            shown["check_output"].as_str().unwrap().to_owned()
        };
        let goal = format!("RUN {} && {} END", giving(77), self.also);
        let new = ["handoff", "new", &goal, "--criteria", "c", "--agent", "executor"];
        let id = bench.run(&[&new[..], &["--check", self.check]].concat());
        let output = expect(&id, "failed");
        assert!(output.contains("got 77"), "{output}");

        bench.run(&["handoff", "rework", &id, &format!("RUN {} END", giving(2))]);
        expect(&id, "passed");
        let path = only_worktree(bench);
        bench.run(&["handoff", "accept", &id]);
        assert_eq!(git(bench, &["status", "--porcelain"]), format!(" M {}", self.source));
        assert!(own() == before, "the user's {:?} changed", self.own);
        if self.patched.is_some() {
            let remove = ["worktree", "remove", path.to_str().unwrap()];
            let refusal = bench.fail(&remove);
            assert!(refusal.contains("Deleted for good"), "{refusal}");
            bench.run(&[&remove[..], &["--force"]].concat());
        }
        until("the worktree to go", || !path.exists());
        git(bench, &["checkout", "-q", "."]);
    }
}

const PYTHON_SOURCE: &str = "src/pkg/core.py";

fn python_project(backend: &str) -> Workbench {
    let manifest = "[project]\nname = 'pkg'\nversion = '1'\nscripts.pkg = 'pkg.core:main'\n";
    project(&[
        ("project/.gitignore", ".venv\n__pycache__\n*.egg-info\n"),
        ("project/pyproject.toml", &format!("{manifest}{backend}")),
        ("project/src/pkg/__init__.py", ""),
        ("project/src/pkg/core.py", "one = 1\ndef main(): print(f'gives {one}')\n"),
        (
            "project/tests/test_core.py",
            "import dep\nfrom pkg.core import one\n\
             def test_one(): assert one < dep.limit, f'got {one}'\n\
             if __name__ == '__main__': test_one()\n",
        ),
    ])
}

/// `wheels/` gets `dep`, and a `runner` whose script starts the system's pytest.
fn build_wheels(bench: &Workbench) {
    for (name, code) in [("dep", "limit = 5"), ("runner", "from pytest import console_main")] {
        let info = format!("wheels/{name}/{name}-1.dist-info");
        bench.write(format!("wheels/{name}/{name}.py"), code);
        bench.write(
            format!("{info}/METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"),
        );
        bench.write(
            format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        bench.write(format!("{info}/RECORD"), "");
    }
    let script = "[console_scripts]\npytest = runner:console_main\n";
    bench.write("wheels/runner/runner-1.dist-info/entry_points.txt", script);
    sh(
        bench,
        "for w in dep runner; do (cd ../wheels/$w; python -m zipfile -c ../$w-1-py3-none-any.whl *); done",
    );
}

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn python_with_venv_and_an_editable_install() {
    let backend = "[build-system]\nrequires = []\nbuild-backend = 'setuptools.build_meta'\n";
    let mut bench = python_project(backend);
    build_wheels(&bench);
    sh(
        &bench,
        "python -m venv --system-site-packages --without-pip .venv
         .venv/bin/python -m pip install -q --no-index --no-build-isolation -e . ../wheels/*.whl",
    );
    commit(&bench);
    let venv = bench.project().join(".venv");
    let trial = Trial {
        check: &format!("{}/bin/python -m pytest -q", venv.display()),
        source: PYTHON_SOURCE,
        own: &["project/.venv"],
        also: "echo limit = 6 | tee .venv/lib/python*.*/site-packages/dep.py",
        patched: Some("dep.py"),
    };
    trial.run(&bench);

    bench.run(&["session", "kill"]);
    bench.configure(&format!("{EXECUTOR}worktree.copy = ['.venv']"));
    Trial { check: ".venv/bin/pytest -q", ..trial }.run(&bench);

    bench.run(&["session", "kill"]);
    bench.configure(EXECUTOR);
    bench.set("VIRTUAL_ENV", &venv);
    bench.add_to_path(venv.join("bin"));
    Trial { check: "python -m pytest -q", also: "pkg | grep 77", patched: None, ..trial }
        .run(&bench);

    // A pane is not confined, so there the copy alone keeps the user's checkout out.
    let work = "echo one = 3 >> src/pkg/core.py; pkg; echo in $VIRTUAL_ENV; \
        VIRTUAL_ENV=; . .venv/bin/activate; echo then $VIRTUAL_ENV; exec sleep 99";
    let pane = bench.run(&["pane", "new", "--tab", "--worktree", "w", "--", "bash", "-c", work]);
    let copy = only_worktree(&bench).join(".venv");
    let shown = bench.see(&pane, "then ").replace('\n', "");
    assert_eq!(shown, format!("gives 3in {0}then {0}", copy.display()));
}

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn ten_overlapping_hand_offs_land_as_ten_commits_that_each_pass() {
    let backend = "[build-system]\nrequires = []\nbuild-backend = 'setuptools.build_meta'\n";
    let bench = python_project(backend);
    build_wheels(&bench);
    // All ten change this file. The last two also add a line at its end, and so conflict.
    let slots: String = (1..=10).map(|slot| format!("slot{slot} = 0\n\n\n")).collect();
    bench.write("project/src/pkg/slots.py", format!("{slots}# End\n"));
    sh(
        &bench,
        "python -m venv --system-site-packages --without-pip .venv
         .venv/bin/python -m pip install -q --no-index --no-build-isolation -e . ../wheels/*.whl",
    );
    commit(&bench);
    let check = ".venv/bin/python -m pytest -q";
    let ids: Vec<_> = (1..=10).map(|slot: u32| slot.to_string()).collect();
    for slot in 1..=10 {
        let file = "src/pkg/slots.py";
        let test = format!("tests/test_slot{slot}.py");
        let last = if slot > 8 { format!("echo last{slot} = 1 >> {file}") } else { "true".into() };
        let goal = format!(
            "Fill slot {slot}\n\nRUN sed 's/^slot{slot} = 0/slot{slot} = 1/' {file} > new; mv new {file}; {last}; \
             echo from pkg import slots > {test}; echo 'def test(): assert slots.slot{slot}' >> {test} END"
        );
        let new = ["handoff", "new", &goal, "--criteria", "c", "--agent", "executor", "--no-wait"];
        bench.run(&[&new[..], &["--check", check]].concat());
    }
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    bench.run(&[&["handoff", "wait"], &ids[..]].concat());
    assert_eq!(bench.json(&["handoff", "list"])[8]["conflicts_with"][0]["handoff"], 10);

    let refusal = bench.fail(&[&["handoff", "accept", "--commit"], &ids[..]].concat());
    assert!(
        refusal.contains("set aside hand-off 10; accepted hand-off 1, hand-off 2"),
        "{refusal}"
    );
    assert_eq!(bench.run(&["handoff", "update", "10"]), "Updated; check: passed");
    bench.run(&["handoff", "accept", "10", "--commit"]);

    assert_eq!(git(&bench, &["status", "--porcelain"]), "");
    let commits = git(&bench, &["rev-list", "--reverse", "HEAD"]);
    assert_eq!(commits.lines().count(), 11);
    for (slot, commit) in commits.lines().enumerate().skip(1) {
        git(&bench, &["checkout", "-q", commit]);
        assert_eq!(git(&bench, &["log", "-1", "--format=%s"]), format!("Fill slot {slot}"));
        let output = bench.sh(&format!("PYTHONDONTWRITEBYTECODE=1 {check}"));
        assert!(output.contains(&format!("{} passed", slot + 1)), "{output}");
    }
    assert!(bench.read("project/src/pkg/slots.py").ends_with("# End\nlast10 = 1\nlast9 = 1\n"));
}

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn python_with_uv() {
    let bench = python_project(
        "dependencies = ['dep']\n[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n",
    );
    build_wheels(&bench);
    let wheels = bench.root().join("wheels");
    bench.write("project/uv.toml", format!("no-index = true\nfind-links = [{wheels:?}]\n"));
    sh(&bench, "uv sync -q");
    commit(&bench);
    Trial {
        check: "uv run tests/test_core.py",
        source: PYTHON_SOURCE,
        own: &["project/.venv"],
        also: ".venv/bin/pkg | grep 77",
        patched: None,
    }
    .run(&bench);
}

/// Two packages in a workspace. The test is in one, the value in the other, and the program that
/// runs the test is a dependency.
fn node_project(version: &str) -> Workbench {
    let bench = project(&[
        (
            "dep/package/package.json",
            r#"{"name": "dep", "version": "1.0.0", "bin": {"dep": "cli.js"}}"#,
        ),
        (
            "dep/package/cli.js",
            "#!/usr/bin/env node\nrequire(require('path').resolve('test.js'))\n",
        ),
        ("project/.gitignore", "node_modules/\n"),
        (
            "project/package.json",
            r#"{"workspaces": ["packages/*"], "devDependencies": {"dep": "file:vendor/dep.tgz"}}"#,
        ),
        ("project/packages/core/package.json", r#"{"name": "core", "version": "1.0.0"}"#),
        ("project/packages/core/index.js", "exports.one = 1\n"),
        (
            "project/packages/app/package.json",
            &format!(
                r#"{{"name": "app", "scripts": {{"test": "dep"}}, "dependencies": {{"core": "{version}"}}}}"#
            ),
        ),
        (
            "project/packages/app/test.js",
            "const {one} = require('core')\nif (one >= 5) throw Error(`got ${one}`)\n",
        ),
    ]);
    sh(&bench, "mkdir vendor; tar czf vendor/dep.tgz -C ../dep package");
    bench
}

const NODE_SOURCE: &str = "packages/core/index.js";

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn node_with_npm_workspaces() {
    let bench = node_project("1.0.0");
    sh(&bench, "npm install");
    commit(&bench);
    Trial {
        check: "npm test --workspace app",
        source: NODE_SOURCE,
        own: &["project/node_modules"],
        also: "echo >> node_modules/dep/cli.js",
        patched: Some("cli.js"),
    }
    .run(&bench);
}

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn node_with_pnpm_workspaces() {
    let bench = node_project("workspace:*");
    bench.write("project/pnpm-workspace.yaml", "packages: ['packages/*']\n");
    sh(&bench, "pnpm install");
    commit(&bench);
    // The user's files are hard links into pnpm's store, and the shims name their checkout.
    Trial {
        check: "pnpm --filter app test",
        source: NODE_SOURCE,
        own: &["project/node_modules", "project/packages/app/node_modules"],
        also: "echo >> node_modules/dep/cli.js && ! grep /project/node_modules node_modules/.bin/dep",
        patched: Some("cli.js"),
    }
    .run(&bench);
}

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn rust_with_a_shared_target_directory() {
    let package =
        |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let bench = project(&[
        ("crates/dep/Cargo.toml", &package("dep")),
        ("crates/dep/.cargo-checksum.json", r#"{"files": {}}"#),
        ("crates/dep/src/lib.rs", "pub const LIMIT: u32 = 5;\n"),
        ("project/Cargo.toml", &(package("app") + "[dependencies]\ndep = '1'\n")),
        (
            "project/src/main.rs",
            "fn main() {}\n#[test]\nfn small() { let one = 1; assert!(one < dep::LIMIT, \"got {one}\") }\n",
        ),
    ]);
    let (target, crates) = (bench.root().join("target"), bench.root().join("crates"));
    let config = format!(
        "build.target-dir = {target:?}\nsource.crates-io.replace-with = 'local'\n\
         source.local.directory = {crates:?}\n"
    );
    bench.write("home/.cargo/config.toml", config);
    sh(&bench, "cargo test -q");
    commit(&bench);
    Trial {
        check: "cargo test -q",
        source: "src/main.rs",
        own: &["target", "crates"],
        also: "true",
        patched: None,
    }
    .run(&bench);
}

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn go_with_a_module_cache_and_an_ignored_workspace_file() {
    // Neither the program nor its dependency imports the standard library, which is slow to compile.
    let mut bench = project(&[
        ("proxy/example.test/dep/@v/v1.0.0.mod", "module example.test/dep\n"),
        ("proxy/example.test/dep/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#),
        ("dep/example.test/dep@v1.0.0/go.mod", "module example.test/dep\n"),
        ("dep/example.test/dep@v1.0.0/dep.go", "package dep\nconst Limit = 5\n"),
        ("project/.gitignore", "go.work\ngo.work.sum\n"),
        ("project/core/go.mod", "module core\ngo 1.22\n"),
        ("project/core/core.go", "package core\nconst one = 1\nfunc One() int { return one }\n"),
        ("project/app/go.mod", "module app\ngo 1.22\nrequire example.test/dep v1.0.0\n"),
        (
            "project/app/main.go",
            "package main\nimport (\"core\"; \"example.test/dep\")\n\
             func main() { if core.One() >= dep.Limit { println(\"got\", core.One()); panic(1) } }\n",
        ),
    ]);
    // So that the sandbox can be deleted.
    bench.set("GOFLAGS", "-modcacherw");
    sh(
        &bench,
        r#"(cd ../dep; python -c "
import glob, zipfile
with zipfile.ZipFile('../proxy/example.test/dep/@v/v1.0.0.zip', 'w') as z:
    for name in glob.glob('*/*/*'): z.write(name)")
        (cd app; GONOSUMDB='*' GOPROXY=file://$HOME/../proxy go mod download example.test/dep)
        rm -r ../proxy
        go work init $PWD/app $PWD/core
        go run ./app"#,
    );
    commit(&bench);
    Trial {
        check: "go run ./app",
        source: "core/core.go",
        own: &["project/go.work", "home/go/pkg/mod/example.test"],
        also: "true",
        patched: None,
    }
    .run(&bench);
}

/// The hand-off of `work`, as `handoff show` gives it.
#[track_caller]
fn handed_off(bench: &Workbench, work: &str, check: &str) -> Value {
    let goal = format!("RUN {work} END");
    let new = ["handoff", "new", &goal, "--criteria", "c", "--agent", "executor", "--check", check];
    serde_json::from_str(&bench.run(&["handoff", "show", &bench.run(&new), "--json"])).unwrap()
}

#[track_caller]
fn is_broken_by(shown: &Value, cause: &str) {
    assert_eq!(shown["check"], "broken", "{shown:#}");
    assert!(shown["check_cause"].as_str().unwrap().contains(cause), "{shown:#}");
}

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn an_installed_copy_of_the_project_never_passes_for_the_work() {
    let bench = python_project("");
    commit(&bench);
    let install = "python -m pip install -q --no-index --no-build-isolation .";
    sh(
        &bench,
        &format!(
            "python -m venv --system-site-packages --without-pip .venv; .venv/bin/{install}; rm -r build"
        ),
    );
    let work = format!("echo raise SystemError > {PYTHON_SOURCE}");
    is_broken_by(&handed_off(&bench, &work, ".venv/bin/pkg"), "installed copy of `pkg/core.py`");
}

#[test]
#[ignore = "needs the toolchains; run tests/run"]
fn what_only_the_users_checkout_has_is_not_the_agents_fault() {
    let bench = project(&[
        ("project/.gitignore", "dist\nnotes\n"),
        ("project/package.json", "{}"),
        ("project/dist/built.js", ""),
        ("project/tracked.js", ""),
        ("project/go.mod", "module a\ngo 1.22\nrequire b v0.0.0\nreplace b => ../beside\n"),
        ("project/a.go", "package a\nimport _ \"b\"\n"),
        ("beside/go.mod", "module b\n"),
        ("beside/b.go", "package b\n"),
        ("upstream/part.py", ""),
    ]);
    sh(&bench, "cd ../upstream; git init -q; git add .; git commit -qm Start");
    sh(
        &bench,
        "git init -q -b main; git -c protocol.file.allow=always submodule -q add ../upstream shared",
    );
    commit(&bench);
    let require = |name: &str| format!("node -e 'require(process.cwd() + \"/{name}\")'");
    for (check, cause) in [
        (require("dist/built.js"), "lacks `dist/built.js`"),
        ("python -c 'import shared.part'".into(), "submodule `shared` is empty"),
        ("go build".into(), "no directory `../beside`"),
    ] {
        is_broken_by(&handed_off(&bench, "touch new", &check), cause);
    }
    let shown = handed_off(&bench, "rm tracked.js; touch notes", &require("tracked.js"));
    assert_eq!(shown["check"], "failed", "{shown:#}");
    assert_eq!(
        shown["warnings"][0]["text"],
        "The work has files that an accept leaves out: notes."
    );
}
