//! The skills, their table, and `skill run`.

use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

/// With the agents `one`, `two` and `three`, each played by `fixtures/echo-agent`.
pub fn with_stand_ins(settings: &str) -> Workbench {
    let bench = Workbench::new();
    bench.script("stand-in", include_str!("fixtures/echo-agent"));
    let agent =
        |name| format!("[agents.{name}]\ncommand = ['stand-in']\nacp = ['stand-in', '{name}']\n");
    bench.configure(&format!("{settings}\n{}{}{}", agent("one"), agent("two"), agent("three")));
    bench
}

/// Waits until the session's runs, oldest first, are in these states.
#[track_caller]
pub fn expect_runs(bench: &Workbench, wanted: &str) -> Vec<Value> {
    eventually(|| {
        let runs: Vec<Value> =
            serde_json::from_slice(&bench.output(&["task", "list", "--json"], b"").stdout)
                .unwrap_or_default();
        let state = |run: &Value| {
            if run["queued"] == true {
                "queued".into()
            } else {
                run["state"].as_str().unwrap().to_owned()
            }
        };
        let states = runs.iter().map(state).collect::<Vec<_>>().join(" ");
        if states == wanted { Ok(runs) } else { Err(format!("{wanted} in {runs:?}")) }
    })
}

fn row(bench: &Workbench, name: &str) -> Value {
    bench.json(&["skill", "list"]).into_iter().find(|row| row["name"] == name).unwrap()
}

fn skill_file(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: Use it\n---\n{body}\n")
}

#[test]
fn every_branch_of_the_table_decides_the_next_dispatch() {
    let bench = with_stand_ins("# mine\n");
    assert_eq!(bench.json(&["skill", "list"]).len(), 16);
    let serves = |skill, agent: &str| {
        let reply = bench.run(&["skill", "run", skill, "--parent", "one", "the brief"]);
        assert!(reply.starts_with(&format!("{agent}: ")) && reply.contains("the brief"), "{reply}");
        reply
    };
    assert!(serves("writing-plans", "one").contains("This is the skill writing-plans."));
    bench.run(&["skill", "set", "other", "two"]);
    serves("writing-plans", "two");
    assert!(!serves("other", "two").contains("This is the skill"));
    for (pin, agent, route) in
        [("three", "three", "three"), ("parent", "one", "parent"), ("default", "two", "two")]
    {
        bench.run(&["skill", "set", "Writing-Plans", pin]);
        serves("writing-plans", agent);
        let row = row(&bench, "writing-plans");
        assert_eq!([&row["pin"], &row["route"]], [pin, route]);
    }
    bench.run(&["skill", "set", "other", "parent"]);
    serves("writing-plans", "one");
    assert!(bench.read(bench.config_file()).starts_with("# mine\n"));
}

#[test]
fn a_pin_that_cannot_be_followed_fails_with_its_cause() {
    let bench = with_stand_ins("default_route = 'one'\n[skills]\nwriting-plns = 'two'\n");
    for args in [["skill", "set", "brainstroming", "one"], ["skill", "run", "brainstroming", "go"]]
    {
        assert!(bench.fail(&args).contains("did you mean brainstorming?"));
    }
    assert!(
        bench
            .fail(&["skill", "run", "writing-plans", "go"])
            .contains("did you mean writing-plans?")
    );
    assert!(bench.fail(&["skill", "set", "brainstorming", "cluade"]).contains("unknown agent"));
    assert!(bench.fail(&["skill", "run", "brainstorming", " "]).contains("empty"));

    bench.run(&["skill", "set", "brainstorming", "pi:small"]);
    assert!(
        row(&bench, "brainstorming")["fault"].as_str().unwrap().contains("Pi is not installed")
    );
    let error = bench.fail(&["skill", "run", "brainstorming", "go"]);
    assert!(error.contains("pi:small") && error.contains("Pi is not installed"), "{error}");
    bench.configure("[skills");
    assert!(bench.fail(&["skill", "run", "brainstorming", "go"]).contains("config.toml:1"));
    expect_runs(&bench, "");
}

#[test]
fn writers_side_by_side_keep_each_others_rows() {
    let bench = with_stand_ins("");
    let rows = bench.json(&["skill", "list"]);
    let set = |row: &Value| {
        bench
            .command(BINARY)
            .args(["skill", "set", row["name"].as_str().unwrap(), "two"])
            .spawn()
            .unwrap()
    };
    for mut writer in rows.iter().map(set).collect::<Vec<_>>() {
        assert!(writer.wait().unwrap().success());
    }
    assert!(bench.json(&["skill", "list"]).iter().all(|row| row["pin"] == "two"));
}

#[test]
fn the_users_skills_replace_ours_and_a_broken_one_stops_nothing() {
    let bench = with_stand_ins("default_route = 'one'");
    let folders = [
        "home/.claude",
        "home/.codex",
        "home/.kimi-code",
        "home/.pi/agent",
        "home/.agents",
        "home/plugin",
        "project/.claude",
        "project/.codex",
        "project/.kimi-code",
        "project/.pi",
        "project/.agents",
    ];
    for (number, folder) in folders.iter().enumerate() {
        bench.write(
            format!("{folder}/skills/x/SKILL.md"),
            skill_file(&format!("own-{number}"), "Do."),
        );
    }
    let plugins = serde_json::json!({"version": 2, "plugins": {"p@m": [{"scope": "user", "installPath": bench.home().join("plugin")}]}});
    bench.write("home/.claude/plugins/installed_plugins.json", plugins.to_string());
    assert_eq!(bench.json(&["skill", "list"]).len(), 16 + folders.len());

    let run = |skill| bench.run(&["skill", "run", skill, "go"]);
    bench.write(
        "home/.agents/skills/superpowers/brainstorming/SKILL.md",
        skill_file("brainstorming", "THE USER'S"),
    );
    assert!(run("brainstorming").contains("THE USER'S"));
    bench.write(
        "project/.claude/skills/brainstorming/SKILL.md",
        skill_file("brainstorming", "THE PROJECT'S"),
    );
    bench.write("project/.claude/skills/torn/SKILL.md", "---\nname: torn\n");
    assert!(run("brainstorming").contains("THE PROJECT'S"));
    assert!(
        row(&bench, "torn")["fault"].as_str().unwrap().contains("torn/SKILL.md: no `---` ends")
    );
    assert!(bench.fail(&["skill", "run", "torn", "go"]).contains("is broken"));
}

#[test]
fn children_have_a_queue_of_their_own_and_stop_with_their_script() {
    let bench = with_stand_ins("default_route = 'one'\nmax_tasks = 1\nmax_children = 2");
    let start =
        |args: &[&str]| bench.command(BINARY).args(args).stderr(Stdio::null()).spawn().unwrap();
    let mut scripts = vec![start(&["task", "run", "HOLD"])];
    expect_runs(&bench, "working");
    for states in ["working working", "working working working", "working working working queued"] {
        scripts.push(start(&["skill", "run", "other", "HOLD"]));
        expect_runs(&bench, states);
    }
    scripts[1].kill().unwrap();
    expect_runs(&bench, "working idle working working");
    for mut script in scripts {
        script.kill().and_then(|()| script.wait()).unwrap();
    }
    expect_runs(&bench, "idle idle idle idle");
}
