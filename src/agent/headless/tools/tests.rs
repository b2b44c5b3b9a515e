use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::agent::confine::{Confiner, Grant, Means};
use crate::agent::headless::Env;

/// Tools that nothing confines, in `project` beside a home.
struct Bench {
    toolbox: Toolbox,
    _confiner: Confiner,
    _root: TempDir,
}

impl Bench {
    fn new(permission: Permission) -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap();
        let directory = home.join("project");
        fs::create_dir(&directory).unwrap();
        let env = Env::from([("HOME".into(), home.clone().into())]);
        let grant = Grant::default();
        let confiner =
            Confiner::new(&directory, permission, &grant, &env, Means::NONE, "".as_ref()).unwrap();
        let policy = confiner.policy().cloned();
        let toolbox =
            Toolbox { policy, directory, home: Some(home), permission, shell: Shell::default() };
        Self { toolbox, _confiner: confiner, _root: root }
    }

    fn put(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.toolbox.absolute(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    fn call(&self, tool: &str, input: Value) -> Result<String, String> {
        let result = crate::daemon::block_on(self.toolbox.call(tool, input));
        result.map(|bytes| String::from_utf8(bytes).unwrap()).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn a_file_is_read_in_numbered_parts() {
    let bench = Bench::new(Permission::ReadOnly);
    bench.put("a", "\u{feff}one\r\ntwo\r\nthree");
    assert_eq!(bench.call("Read", json!({"path": "a"})).unwrap(), "1\tone\n2\ttwo\n3\tthree\n");
    let part = bench.call("Read", json!({"path": "a", "line_offset": 2, "n_lines": 1}));
    assert_eq!(part.unwrap(), "2\ttwo\n[The file goes on at line 3.]");

    bench.put("long", format!("{}\n", "é".repeat(5000)).repeat(100));
    let long = bench.call("Read", json!({"path": "long"})).unwrap();
    assert!(long.len() < 50_000 && long.ends_with("goes on at line 11.]"), "{}", long.len());
    assert!(bench.call("Read", json!({"path": "/dev/zero"})).unwrap_err().contains("not a file"));
}

#[test]
fn an_edit_keeps_line_ends_and_needs_one_match() {
    let bench = Bench::new(Permission::Workspace);
    let file = bench.put("a", "\u{feff}one\r\ntwo\r\ntwo\r\n");
    let edit = |old: &str, new: &str, all: bool| {
        let input = json!({"path": "a", "old_string": old, "new_string": new, "replace_all": all});
        bench.call("Edit", input)
    };
    assert!(edit("two", "2", false).unwrap_err().contains("occurs 2 times"));
    assert!(edit("six", "6", false).unwrap_err().contains("not in the file"));
    edit("one\ntwo", "1\nmore\ntwo", false).unwrap();
    edit("two", "2", true).unwrap();
    assert_eq!(fs::read_to_string(file).unwrap(), "\u{feff}1\r\nmore\r\n2\r\n2\r\n");
}

#[test]
fn a_search_takes_globs_and_passes_over_what_is_closed() {
    let bench = Bench::new(Permission::ReadOnly);
    for path in ["a.rs", "src/deep/b.ts", "src/c.md", ".git/d.rs", "~/.ssh/e.rs"] {
        bench.put(path, "first\nNeedle (1)\n");
    }
    let found = |tool, input| {
        let mut lines: Vec<_> =
            bench.call(tool, input).unwrap().lines().map(String::from).collect();
        lines.sort();
        lines
    };
    assert_eq!(
        found("Glob", json!({"pattern": "*.{rs,ts}", "path": "~"})),
        ["a.rs", "src/deep/b.ts"]
    );
    assert_eq!(found("Glob", json!({"pattern": "src/*"})), ["src/c.md"]);
    let query = json!({"pattern": "needle (", "literal": true, "ignore_case": true, "glob": "*.rs", "path": "~"});
    assert_eq!(found("Grep", query), ["a.rs:2:Needle (1)"]);
    let query = json!({"pattern": "^N", "path": "a.rs", "context": 1});
    assert_eq!(found("Grep", query), ["a.rs:1-first", "a.rs:2:Needle (1)"]);
    assert!(bench.call("Grep", json!({"pattern": "[a"})).is_err());
}

#[test]
fn a_refusal_names_its_setting() {
    let bench = Bench::new(Permission::Workspace);
    bench.put("~/.ssh/key", "");
    let write = |path: &str| bench.call("Write", json!({"path": path, "content": ""})).unwrap_err();
    assert!(write("../.ssh/key").contains("`readable_paths`"));
    assert!(write("../other").contains("`writable_paths`"));
    assert!(write("missing/../../other").contains("cannot reach"));

    let bench = Bench::new(Permission::ReadOnly);
    assert_eq!(
        bench.call("Bash", json!({"command": ":"})).unwrap_err(),
        "a `read-only` run has no such tool"
    );
}

#[test]
fn a_command_gives_the_ends_of_its_output_and_need_not_wait_for_what_it_started() {
    let bench = Bench::new(Permission::Workspace);
    let run = |command: &str| bench.call("Bash", json!({"command": command}));
    let output = run("seq 200000").unwrap();
    assert!(
        output.starts_with("1\n2\n") && output.ends_with("\n200000\n") && output.len() < 50_000
    );
    assert_eq!(
        run("echo no >&2; exit 3").unwrap_err(),
        "no\n\nThe command failed (exit status: 3)."
    );

    let pid = run("sleep 600 & echo $!").unwrap();
    assert_eq!(run(&format!("kill {pid}")).unwrap(), "");
}

#[test]
fn a_command_that_takes_too_long_is_ended_with_what_it_started() {
    let bench = Bench::new(Permission::Workspace);
    bench.call("Bash", json!({"command": "mkfifo pipe"})).unwrap();
    let pipe = bench.toolbox.absolute("pipe");
    let (done, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || done.send(fs::read(pipe).is_ok()));
    let input = json!({"command": "sleep 600 > pipe & wait", "timeout": 1});
    assert!(bench.call("Bash", input).unwrap_err().contains("stopped after 1 s"));
    assert_eq!(ended.recv_timeout(Duration::from_secs(60)), Ok(true));
}
