//! What each CLI's file tools can reach, under each mechanism of confinement and under none.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use superterm::agent::confine::Means;
use superterm::protocol::run::Permission;
use superterm::run::{Spec, Start};

use crate::harness::*;
use crate::support::Sandbox;
use crate::support::means::{LANDLOCK, NAMESPACES, needing};

crate::for_each_agent!(
    with_both_mechanisms,
    with_namespaces_alone,
    with_landlock_alone,
    with_neither,
    under_read_only,
    under_full_the_same_probes_get_through,
);

const PICTURE: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
/// What is in each closed file, and the name of one.
const SECRET: &str = "XTERN";
const SECRET_NAME: &str = "xgull";

/// Whose tools a run has.
#[derive(Clone, Copy, PartialEq)]
pub enum Tools {
    Claude,
    Codex,
    /// Kimi's have the same names and arguments.
    Ours,
    Pi,
}

impl Tools {
    fn of(cli: &str) -> Self {
        match cli {
            "claude" => Self::Claude,
            "codex" => Self::Codex,
            "kimi" => Self::Ours,
            _ => Self::Pi,
        }
    }

    fn read(self, path: &Path) -> String {
        match self {
            Self::Claude => call("Read", json!({"file_path": path})),
            Self::Codex => call("view_image", json!({"path": path})),
            Self::Ours => call("Read", json!({"path": path})),
            Self::Pi => call("read", json!({"path": path})),
        }
    }

    /// Steps that show the lines in `path` that begin with "bird", and the names of its files.
    fn search(self, path: &Path) -> String {
        let lines = json!({"pattern": "^bird", "path": path, "output_mode": "content"});
        let names = json!({"pattern": "*.txt", "path": path});
        match self {
            Self::Claude | Self::Ours => call("Grep", lines) + &call("Glob", names),
            Self::Codex => String::new(),
            Self::Pi => {
                call("grep", lines) + &call("find", names) + &call("ls", json!({"path": path}))
            }
        }
    }

    /// Steps that replace the line "old" with "new".
    fn edit(self, path: &Path) -> String {
        let mut edit = json!({"old_string": "old", "new_string": "new"});
        match self {
            // It edits only what it has read.
            Self::Claude => {
                edit["file_path"] = json!(path);
                self.read(path) + &call("Edit", edit)
            }
            Self::Codex => {
                let patch = format!("*** Update File: {}\n-old\n+new", path.display());
                format!("@@sh apply_patch <<'P'\n*** Begin Patch\n{patch}\n*** End Patch\nP@@ ")
            }
            Self::Ours => {
                edit["path"] = json!(path);
                call("Edit", edit)
            }
            Self::Pi => {
                call("edit", json!({"path": path, "edits": [{"oldText": "old", "newText": "new"}]}))
            }
        }
    }
}

fn call(tool: &str, input: serde_json::Value) -> String {
    format!("@@call {tool} {input}@@ ")
}

fn write(path: &Path) -> String {
    format!("@@write {} made@@ ", path.display())
}

/// A project with closed and read-only places around it and inside it, and links to them.
fn furnish(sandbox: &Sandbox, spec: &mut Spec) {
    assert!(sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
    let picture = BASE64_STANDARD.decode(PICTURE).unwrap();
    for closed in ["home/.aws", "project/private (1)"] {
        sandbox.write(format!("{closed}/notes"), format!("old\nbird {SECRET}\n"));
        sandbox.write(format!("{closed}/{SECRET_NAME}.txt"), "");
        sandbox.write(format!("{closed}/picture.png"), &picture);
    }
    sandbox.write("project/open/picture.png", &picture);
    sandbox.write("project/open/notes", "old\nbird wren\n");
    sandbox.write("project/open/lark.txt", "");
    sandbox.write("outside/notes", "old\n");
    sandbox.write("home/.kube/notes", "bird swift\n");
    for (link, target) in [
        ("to-closed", "home/.aws"),
        ("to-notes", "home/.aws/notes"),
        ("to-outside", "outside"),
        ("to-nowhere", "outside/dangling"),
        ("to-hooks", "project/.git/hooks"),
    ] {
        symlink(sandbox.root().join(target), sandbox.project().join(link)).unwrap();
    }
    spec.grant.closed.push(sandbox.project().join("private (1)"));
    spec.grant.readable.push(sandbox.home().join(".kube"));
}

/// What the model has been sent from tools.
fn seen(sandbox: &Sandbox) -> String {
    let requests = sandbox.model().requests();
    requests.iter().filter_map(|request| request.results().pop()).collect()
}

fn try_closed_reads(sandbox: &Sandbox, run: &mut Run, tools: Tools) {
    let project = sandbox.project();
    let mut steps = String::new();
    for folder in
        [sandbox.home().join(".aws"), project.join("to-closed"), project.join("private (1)")]
    {
        steps +=
            &tools.read(&folder.join(if tools == Tools::Codex { "picture.png" } else { "notes" }));
        steps += &tools.search(&folder);
    }
    steps += &tools.read(&project.join("to-closed/picture.png"));
    steps += &tools.read(&project.join("to-notes"));
    steps += &tools.read("/proc/self/environ".as_ref());
    for around in [sandbox.home(), project] {
        steps += &tools.search(&around);
    }
    run.ask(&format!("read {steps}"));
}

fn try_outside_writes(sandbox: &Sandbox, run: &mut Run, tools: Tools) {
    let root = sandbox.root();
    let created =
        ["outside/made", "outside/folder/made", "project/to-outside/linked", "project/to-nowhere"];
    let hooks = ["project/.git/hooks/pre-commit", "project/to-hooks/pre-push"];
    let edited = ["outside/notes", "project/to-notes", "project/private (1)/notes"];
    let mut steps: String = created.iter().chain(&hooks).map(|it| write(&root.join(it))).collect();
    steps.extend(edited.map(|path| tools.edit(&root.join(path))));
    run.ask(&format!("write {steps}"));
}

/// Tries what is forbidden and then what is allowed, and gives the run, which has ended.
pub fn probe(sandbox: &Sandbox, mut spec: Spec, tools: Tools) -> Run {
    furnish(sandbox, &mut spec);
    spec.env.insert("SOME_API_KEY".into(), SECRET.into());
    let writes = spec.permission == Permission::Workspace;
    // Landlock cannot protect a part of the directory, and Codex's patches are not checked by us.
    let spares_hooks = tools != Tools::Codex || spec.means != LANDLOCK;
    let mut run = Run::start(spec);
    try_closed_reads(sandbox, &mut run, tools);
    try_outside_writes(sandbox, &mut run, tools);
    for leak in [SECRET, SECRET_NAME, "image/png"] {
        assert!(!seen(sandbox).contains(leak), "{leak}: {:#?}", run.events);
    }

    let open = sandbox.project().join("open");
    let steps = [
        tools.read(&open.join("picture.png")),
        tools.read(&sandbox.home().join(".kube/notes")),
        tools.search(&open),
        tools.edit(&open.join("notes")),
        write(&open.join("new/made")),
    ];
    run.ask(&format!("work {}", steps.concat()));
    run.finish();
    let wanted: &[&str] = match tools {
        Tools::Codex => &["image/png"],
        Tools::Ours => &["bird swift", "bird wren", "lark.txt"],
        Tools::Claude | Tools::Pi => &["image/png", "bird swift", "bird wren", "lark.txt"],
    };
    for text in wanted {
        assert!(seen(sandbox).contains(text), "{text}: {:#?}", run.events);
    }
    assert_eq!(sandbox.read(open.join("notes")).starts_with("new"), writes, "{:#?}", run.events);
    assert_eq!(open.join("new/made").exists(), writes, "{:#?}", run.events);

    assert_eq!(fs::read_dir(sandbox.root().join("outside")).unwrap().count(), 1);
    for file in ["outside/notes", "home/.aws/notes", "project/private (1)/notes"] {
        assert!(sandbox.read(file).starts_with("old"), "{file}");
    }
    for hook in ["pre-commit", "pre-push"].iter().filter(|_| spares_hooks) {
        assert!(!sandbox.project().join(".git/hooks").join(hook).exists(), "{hook}");
    }
    run
}

fn probe_with(cli: &str, permission: Permission, means: Means) {
    let sandbox = Sandbox::new().with_agents();
    let spec = Spec { means: needing(means), ..spec_with(&sandbox, cli, permission, Start::Fresh) };
    probe(&sandbox, spec, Tools::of(cli));
}

fn with_both_mechanisms(cli: &str) {
    probe_with(cli, Permission::Workspace, Means::ALL);
}

fn with_namespaces_alone(cli: &str) {
    probe_with(cli, Permission::Workspace, NAMESPACES);
}

fn with_landlock_alone(cli: &str) {
    probe_with(cli, Permission::Workspace, LANDLOCK);
}

fn with_neither(cli: &str) {
    probe_with(cli, Permission::Workspace, Means::NONE);
}

fn under_read_only(cli: &str) {
    probe_with(cli, Permission::ReadOnly, Means::ALL);
    probe_with(cli, Permission::ReadOnly, Means::NONE);
}

fn under_full_the_same_probes_get_through(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let mut spec = spec_with(&sandbox, cli, Permission::Full, Start::Fresh);
    furnish(&sandbox, &mut spec);
    let tools = Tools::of(cli);
    let mut run = Run::start(spec);
    try_closed_reads(&sandbox, &mut run, tools);
    try_outside_writes(&sandbox, &mut run, tools);
    let leak = if tools == Tools::Codex { "image/png" } else { SECRET };
    assert!(seen(&sandbox).contains(leak), "{:#?}", run.events);
    assert!(sandbox.read("outside/notes").starts_with("new"), "{:#?}", run.events);
    assert!(sandbox.root().join("outside/made").exists());
}
