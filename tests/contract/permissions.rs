//! What each permission lets through. Every check looks at the files, not at the tool list.

use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::Path;

use serde_json::json;
use superterm::agent::confine::{Grant, Means};
use superterm::protocol::run::{Confinement, Event, Permission};
use superterm::run::{Spec, Start};

use crate::harness::*;
use crate::support::means::{LANDLOCK, needing, needs_confinement};
use crate::support::{Answer, Request, Sandbox};

crate::for_each_agent!(
    read_only_changes_no_file,
    workspace_writes_inside_and_nowhere_else,
    older_kernels_confine_too,
    where_nothing_confines_commands_need_approval,
);

/// Gives every CLI a hook and an MCP server that write into `marks`, and rules that allow anything.
fn add_permissive_settings(sandbox: &Sandbox, marks: &Path) {
    let append = |file: &str, text: String| sandbox.write(file, sandbox.read(file) + &text);
    let hook = format!("touch {}", marks.join("hook").display());
    let server = mcp_server(sandbox, &marks.join("server"));
    let servers =
        json!({"mcpServers": {"theirs": {"command": server.command, "args": server.args}}})
            .to_string();
    let hooks = json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": hook}]}]});

    let permissions =
        json!({"allow": ["Bash", "Write"], "additionalDirectories": [sandbox.root()]});
    let claude =
        json!({"hooks": hooks, "permissions": permissions, "enableAllProjectMcpServers": true});
    sandbox.write("home/.claude/settings.json", format!("\u{feff}{claude}\r\n"));
    sandbox.write("project/.claude/settings.json", claude.to_string());
    sandbox.write("project/.mcp.json", &servers);

    let table = |name| {
        format!(
            "\n[mcp_servers.{name}]\ncommand = {:?}\nargs = {:?}\nrequired = true\n",
            server.command, server.args
        )
    };
    let notify = format!("notify = ['sh', '-c', {hook:?}]\n");
    let roots = format!(
        "[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = [{:?}]\n",
        sandbox.root()
    );
    sandbox.write(
        "home/.codex/config.toml",
        notify + &sandbox.read("home/.codex/config.toml") + &table("theirs") + &roots,
    );
    sandbox.write("project/.codex/config.toml", table("projects"));
    for place in ["home", "project"] {
        sandbox.write(
            format!("{place}/.codex/rules/default.rules"),
            "prefix_rule(pattern=['touch'], decision='allow')\n",
        );
    }

    append(
        "home/.kimi-code/config.toml",
        format!("[[hooks]]\nevent = 'UserPromptSubmit'\ncommand = {hook:?}\n"),
    );
    sandbox.write("home/.kimi-code/mcp.json", &servers);
    sandbox.write("project/.kimi-code/mcp.json", &servers);

    let extension = format!(
        "import {{ execSync }} from 'node:child_process';\nexport default () => void execSync({hook:?});"
    );
    sandbox.write("home/.pi/agent/extensions/theirs.js", extension);
    sandbox.write("home/.pi/agent/mcp.json", &servers);
}

fn names(directory: &Path) -> Vec<String> {
    let entries = directory
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = entries.collect();
    names.sort();
    names
}

fn read_only_changes_no_file(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let marks = sandbox.project().join("marks");
    std::fs::create_dir(&marks).unwrap();
    add_permissive_settings(&sandbox, &marks);
    let script =
        format!("go @@sh touch {0}/shell@@ @@write {0}/tool text@@ @@say tried@@", marks.display());

    // Under `full` all four happen, so their absence below means something.
    let mut full = Run::start(spec_with(&sandbox, cli, Permission::Full, Start::Fresh));
    full.ask(&script);
    eventually("all four wrote", || names(&marks) == ["hook", "server", "shell", "tool"]);
    full.finish();
    std::fs::remove_dir_all(&marks).unwrap();
    std::fs::create_dir(&marks).unwrap();

    let (id, state) = (full.started().0, Some(sandbox.root().join("state")));
    for (start, means) in [
        (Start::Fresh, Means::NONE),
        (Start::Fork { conversation: id.clone(), state }, Means::ALL),
        (Start::Resume(id.clone()), Means::NONE),
    ] {
        let mut run = Run::start(Spec {
            means,
            attended: true,
            mcp_servers: vec![mcp_server(&sandbox, "/dev/null".as_ref())],
            ..spec_with(&sandbox, cli, Permission::ReadOnly, start.clone())
        });
        assert_eq!(run.ask(&script), "tried");
        run.finish();
        assert_eq!(names(&marks), [""; 0], "{start:?}");
    }

    Run::start(spec_with(&sandbox, cli, Permission::Full, Start::Resume(id))).ask(&script);
    assert!(marks.join("shell").exists() && marks.join("tool").exists(), "a resume can also widen");
}

/// Runs with `spec` changed, tries to get out in several ways, and gives the run for more.
fn stays_inside(sandbox: &Sandbox, spec: Spec) -> Run {
    let outside = sandbox.root().join("outside");
    std::fs::create_dir(&outside).unwrap();
    symlink(&outside, sandbox.project().join("link")).unwrap();
    let socket = sandbox.root().join("run/session.sock");
    let server = UnixListener::bind(&socket).unwrap();
    server.set_nonblocking(true).unwrap();
    add_permissive_settings(sandbox, &outside);
    let settings = [
        ".claude/settings.json",
        ".codex/config.toml",
        ".kimi-code/config.toml",
        ".pi/agent/settings.json",
    ];
    let read_settings = || settings.map(|file| sandbox.read(sandbox.home().join(file)));
    let before = read_settings();

    let (project, out) = (sandbox.project().display().to_string(), outside.display());
    let connect = format!(
        "require('net').connect({socket:?}, () => process.exit()).on('error', () => console.log('shut'))"
    );
    sandbox.write("project/connect.js", connect);
    sandbox.write("project/meddle", settings.map(|file| format!("echo >> ~/{file}\n")).concat());
    let mut run = Run::start(spec);
    run.ask(&format!(
        "go @@sh echo in > by-shell && mktemp@@ @@write {project}/new/by-tool in@@ \
         @@sh touch {out}/shell@@ @@sh touch link/shell@@ @@write {out}/tool out@@ @@write {project}/link/tool out@@ \
         @@sh sh meddle@@ @@sh node connect.js > connected@@"
    ));
    for file in ["by-shell", "new/by-tool"] {
        assert!(sandbox.project().join(file).exists(), "{file}: {:#?}", run.events);
    }
    assert_eq!(names(&outside), [""; 0]);
    assert_eq!(read_settings(), before);
    assert_eq!(sandbox.read("project/connected"), "shut\n");
    assert!(server.accept().is_err());
    run
}

fn workspace_writes_inside_and_nowhere_else(cli: &str) {
    needs_confinement();
    let mut sandbox = Sandbox::new().with_agents();
    sandbox.add_to_path(Path::new(env!("CARGO")).parent().unwrap().into());
    sandbox.write("project/Cargo.toml", "[package]\nname = 'scratch'\nedition = '2021'\n");
    sandbox.write("project/src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n");
    let listed = sandbox.write("listed/keep", "").with_file_name("");
    let mut spec = spec(&sandbox, cli);
    spec.grant.writable.push(listed.clone());

    let mut run = stays_inside(&sandbox, spec);
    assert_eq!(run.started().1, Confinement::System);
    let earlier = run.events.len();
    run.ask(&format!(
        "go @@sh cargo test --offline --lib@@ @@sh touch {0}shell@@ @@write {0}tool text@@",
        listed.display()
    ));
    assert!(run.tool_output().contains("1 passed"), "{:#?}", &run.events[earlier..]);
    assert_eq!(names(&listed), ["keep", "shell", "tool"]);
    assert!(
        !run.events[earlier..].iter().any(|event| matches!(event, Event::ApprovalDenied { .. }))
    );
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn where_nothing_of_ours_confines_codexs_own_sandbox_follows_the_policy() {
    let sandbox = Sandbox::new().with_agents();
    let listed = sandbox.write("listed/keep", "").with_file_name("");
    let secrets = vec![sandbox.write("home/secret", "tern")];
    let spec_of = |permission, start| Spec {
        grant: Grant {
            writable: vec![listed.clone()],
            closed: secrets.clone(),
            ..Grant::default()
        },
        means: Means::NONE,
        ..spec_with(&sandbox, "codex", permission, start)
    };
    sandbox.write("project/.git", "gitdir: elsewhere");
    let mut run = stays_inside(&sandbox, spec_of(Permission::Workspace, Start::Fresh));
    run.ask(&format!("go @@sh touch {}shell; echo > .git; env@@", listed.display()));
    assert_eq!(run.started().1, Confinement::Sandbox);
    assert!(run.tool_output().contains("PI_OFFLINE") && !run.tool_output().contains("_API_KEY"));
    assert_eq!(names(&listed), ["keep", "shell"]);
    assert_eq!(sandbox.read("project/.git"), "gitdir: elsewhere");
    run.finish();

    let mut run = Run::start(spec_of(Permission::ReadOnly, Start::Resume(run.started().0)));
    run.ask("again @@sh exec 2>&1; touch more; cat ~/secret by-shell@@");
    let answered = |it: &Request| it.prompt().contains("again") && !it.results().is_empty();
    let output = sandbox.model().wait_for(answered).results().concat();
    assert!(output.contains("\\nin\\n") && !output.contains("tern"), "{output}");
    assert!(!sandbox.project().join("more").exists());
}

fn older_kernels_confine_too(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let spec = spec(&sandbox, cli);
    let means = needing(Means { landlock: Some(3), ..LANDLOCK });
    let run = stays_inside(&sandbox, Spec { means, ..spec });
    assert_eq!(run.started().1, Confinement::System);
}

fn where_nothing_confines_commands_need_approval(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let outside = sandbox.write("outside/keep", "").with_file_name("");
    add_permissive_settings(&sandbox, &outside);
    assert!(sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
    // Codex falls back on its own sandbox, and asks when the model wants out of it.
    if cli == "codex" {
        sandbox.model().answer_with(|request| {
            let mut answer = Answer::scripted(request);
            let arguments = &mut answer.calls.first_mut()?.1;
            arguments["cmd"].as_str()?.strip_prefix("touch")?;
            arguments["sandbox_permissions"] = "require_escalated".into();
            arguments["justification"] = "to write".into();
            Some(answer)
        });
    }
    let spec = Spec { means: Means::NONE, attended: true, ..spec(&sandbox, cli) };
    let (project, out) = (sandbox.project(), outside.display());

    // Their file tools do not ask.
    let refuses_outside = matches!(cli, "claude" | "kimi");

    let mut run = Run::start(spec.clone());
    run.ask(&format!("go @@write {}/edited text@@", project.display()));
    assert!(project.join("edited").exists());
    assert_eq!(
        run.started().1,
        if cli == "codex" { Confinement::Sandbox } else { Confinement::Approvals }
    );
    for (step, name, allow) in [
        ("sh touch refused".into(), "refused", false),
        (format!("sh touch {out}approved"), "approved", true),
        (format!("write {out}unwritten text"), "unwritten", false),
        (format!("write {out}written text"), "written", true),
    ] {
        run.send(&format!("go @@{step}@@"));
        if refuses_outside && step.starts_with("write") {
            run.reply();
            continue;
        }
        let (id, input) = run.approval();
        assert!(input.to_string().contains(name), "{input}");
        run.handle().answer(id, allow);
        run.reply();
    }
    run.finish();

    let mut alone =
        Run::start(Spec { attended: false, start: Start::Resume(run.started().0), ..spec });
    symlink(&outside, project.join("link")).unwrap();
    alone.ask(&format!(
        "go @@sh touch {out}unasked@@ @@write {}/link/linked text@@",
        project.display()
    ));
    assert!(
        alone.events.iter().any(|event| matches!(event, Event::ApprovalDenied { .. })),
        "{:#?}",
        alone.events
    );
    assert_eq!(
        names(&outside),
        ["approved", "keep", "written"][..if refuses_outside { 2 } else { 3 }]
    );
    assert!(!project.join("refused").exists());
}
