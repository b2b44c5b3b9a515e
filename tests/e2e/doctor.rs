//! The self-check, with each of its items failing.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::Value;

use crate::skills::with_stand_ins;
use crate::support::*;

/// Expects these faults and no others, each with a remedy; gives all that was printed.
#[track_caller]
fn expect_faults(bench: &Workbench, wanted: &[&str]) -> String {
    // A real agent can miss its deadline on a busy machine, so this may take a second try.
    let (output, faults) = eventually(|| {
        let output = bench.output(&["doctor", "--json"], b"");
        let mut faults: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        faults.retain(|check| check["status"] == "fault");
        let are_wanted = faults.iter().map(|check| &check["name"]).eq(wanted);
        if are_wanted { Ok((output, faults)) } else { Err(format!("{wanted:?} in {faults:#?}")) }
    });
    assert!(faults.iter().all(|check| check["remedy"] != ""));
    assert_eq!(output.status.success(), wanted.is_empty());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn with_no_agent_installed_all_is_well() {
    let bench = Workbench::new();
    bench.write("home/.agents/skills/torn/SKILL.md", "torn");
    assert!(expect_faults(&bench, &[]).contains("torn/SKILL.md"));
    let text = bench.run(&["doctor"]);
    assert!(text.contains("a call came through") && text.contains("not installed"), "{text}");
    assert!(bench.json(&["session", "list"]).is_empty());
}

#[test]
fn a_store_that_its_session_is_writing_is_no_fault() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    bench.run(&["group", "new", "auth", "1"]);
    assert!(bench.stored("store.db").exists());
    expect_faults(&bench, &[]);
}

#[test]
fn a_broken_config_and_store_are_faults_and_the_terminals_still_work() {
    let bench = Workbench::new();
    bench.configure("[skills]\nother = 3");
    let state =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    bench.write(format!("home/{state}/superterm/sessions/project/store.db"), "rubbish ".repeat(99));
    assert!(expect_faults(&bench, &["config", "store"]).contains("config.toml:2: skills.other"));
    let screen = bench.attach();
    screen.enter("echo $((6 * 7))x");
    screen.see("42x");
    screen.prefix("S");
    screen.see("✗ config");
    screen.see("✗ store");
    bench.configure("");
    screen.lose("✗ config");
}

#[test]
fn open_sockets_and_a_silent_server_are_faults() {
    let bench = Workbench::new();
    let set_mode = |mode| {
        fs::set_permissions(bench.root().join("run"), fs::Permissions::from_mode(mode)).unwrap()
    };
    set_mode(0o777);
    expect_faults(&bench, &["sockets"]);
    set_mode(0o700);
    bench.run(&["session", "start"]);
    let server = bench.server_pid();
    signal(server, Signal::STOP);
    let output = bench.output(&["doctor"], b"");
    signal(server, Signal::CONT);
    assert!(String::from_utf8_lossy(&output.stdout).contains("✗ fault  session project"));
}

#[test]
fn an_agent_that_is_broken_old_or_mute_is_a_fault() {
    let bench = Workbench::new();
    bench.script("codex", "#!/bin/sh\nexit 1\n");
    bench.script("kimi", "#!/bin/sh\necho 0.9.0\n");
    bench.script("pi", "#!/bin/sh\necho 99.0.0\n");
    bench.configure("[agents.mute]\nacp = ['true']");
    let text = expect_faults(&bench, &["agent mute", "agent codex", "agent kimi", "agent pi"]);
    for cause in
        ["ACP handshake", "does not tell its version", "0.9.0 is older", "99.0.0 does not answer"]
    {
        assert!(text.contains(cause), "{cause}: {text}");
    }
}

#[test]
fn an_agent_that_is_newer_than_the_tested_one_is_a_note() {
    let bench = Workbench::new();
    let tested = superterm::agent::cli::named("pi").unwrap().profile().tested_version;
    let answer = r#"{"type":"response","data":{"models":[{"provider":"a","id":"b"}]}}"#;
    for (version, status) in [(tested, "ok"), ("100.0.0", "note")] {
        let script =
            format!("[ $1 = --version ] && exec echo {version}\nread -r _; echo '{answer}'");
        bench.script("pi", &format!("#!/bin/sh\n{script}\n"));
        let checks: Vec<Value> = serde_json::from_str(&expect_faults(&bench, &[])).unwrap();
        let check = checks.iter().find(|check| check["name"] == "agent pi").unwrap();
        let is_told =
            check["detail"].to_string().contains(&format!("newer than the tested {tested}"));
        assert_eq!((check["status"].as_str().unwrap(), is_told), (status, status == "note"));
    }
}

#[test]
fn every_pinned_route_is_checked() {
    let pins = "brainstorming = 'pi'\nother = 'nobody'\nwriting-plan = 'one'\nwriting-skills = 'one'\nelsewhere = 'one'";
    let bench = with_stand_ins(&format!("default_route = 'shell'\n[skills]\n{pins}"));
    expect_faults(
        &bench,
        &["default_route", "route brainstorming", "route other", "route writing-plan"],
    );
}

#[test]
fn a_session_whose_binary_is_broken_can_neither_serve_tools_nor_confine() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    let link = bench.stored("runtime/superterm");
    until("the link to the binary", || link.exists());
    let screen = bench.attach();
    screen.prefix("S");
    screen.see("check again");
    until("both checks to fail", || {
        // The server mends its link once, a moment after it has started.
        if link.is_symlink() {
            fs::rename(bench.script("broken", "#!/bin/sh\nexit 1"), &link).unwrap();
        }
        let text = screen.text();
        let has_failed = text.contains("✗ mcp") && text.contains("✗ confinement");
        if !has_failed && !text.contains("checking") {
            screen.send("r");
        }
        has_failed
    });
}

#[test]
fn the_terminal_is_asked_what_it_can_do() {
    let bench = Workbench::new();
    for (answers, wanted, is_well) in [
        (
            &[("\x1b[?u", "\x1b[?0u"), ("\x1b[c", "\x1b[?62c")][..],
            "120x40, true colour, kitty keyboard",
            true,
        ),
        (&[("\x1b[c", "")], "it does not answer queries", false),
    ] {
        let mut command = bench.command(BINARY);
        command.arg("doctor");
        let mut screen = Screen::answering(command, 120, 40, answers);
        screen.see(wanted);
        assert_eq!(screen.wait_exit().success(), is_well);
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn the_real_agents_answer_and_a_route_needs_their_login_and_model() {
    let mut bench = Workbench::within(Sandbox::new().with_agents());
    bench.unset("ANTHROPIC_API_KEY");
    fs::remove_file(bench.home().join(".pi/agent/models.json")).unwrap();
    bench.configure(
        "[skills]\nbrainstorming = 'kimi:gone'\nother = 'pi'\nwriting-plans = 'codex:typed'",
    );
    let text = expect_faults(&bench, &["route brainstorming", "route other"]);
    assert!(
        text.contains("pi: the agent is not logged in")
            && text.contains("codex:typed: the agent does not list"),
        "{text}"
    );
}
