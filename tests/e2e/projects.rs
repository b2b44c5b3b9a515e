//! Opening other projects, and sessions whose server has gone.

use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn running(bench: &Workbench, name: &str) -> Value {
    eventually(|| {
        let all = bench.json(&["session", "list"]);
        let found = all.iter().find(|session| session["name"] == name);
        found.cloned().ok_or_else(|| format!("{name} in {all:?}"))
    })
}

pub fn server_of(bench: &Workbench, name: &str) -> u32 {
    running(bench, name)["pid"].as_u64().unwrap() as u32
}

/// Waits until the terminal shows that session, and holds it to its directory.
#[track_caller]
fn arrive(bench: &Workbench, screen: &Screen, name: &str, directory: &Path) {
    until("its client", || running(bench, name)["clients"] == 1);
    assert_eq!(running(bench, name)["directory"], json!(directory));
    assert_eq!(bench.json(&["-s", name, "pane", "list"])[0]["cwd"], json!(directory));
    screen.see(PROMPT);
}

fn directory(bench: &Workbench, path: &str) -> PathBuf {
    bench.write(format!("{path}/file"), "").parent().unwrap().into()
}

/// Starts a project's session with a pane named `kept`, and kills its server.
fn crashed(bench: &Workbench, name: &str) -> PathBuf {
    let project = directory(bench, name);
    let mut start = bench.command(BINARY);
    start.args(["pane", "new", "--name", "kept"]).current_dir(&project);
    assert!(start.output().unwrap().status.success());
    let server = server_of(bench, name);
    signal(server, Signal::KILL);
    until("the server to go", || !is_running(server));
    project
}

#[test]
fn a_project_is_opened_by_its_path_with_completion() {
    let bench = Workbench::new();
    let app = directory(&bench, "home/my code/the app");
    let api = directory(&bench, "api");
    assert!(bench.command("git").args(["init", "-q"]).arg(&api).status().unwrap().success());
    directory(&bench, "api/src");
    let screen = bench.attach();

    screen.prefix("s~/nowhere");
    screen.see("there is no directory");
    screen.prefix("s~/my\t");
    screen.see("Open ~/my code/the app");
    screen.enter("th");
    arrive(&bench, &screen, "the-app", &app);

    // From the pane's directory, and to the top of the checkout.
    screen.prefix("s../../../api/src\r");
    arrive(&bench, &screen, "api", &api);

    bench.run(&["-s", "api", "session", "switch", "."]);
    arrive(&bench, &screen, "project", &bench.project());
    assert!(bench.fail(&["session", "switch", "./none"]).contains("there is no directory"));
    assert_eq!(bench.json(&["session", "list"]).len(), 3);
}

#[test]
fn a_bare_name_finds_a_project_nearby_or_says_where_its_session_will_be() {
    let bench = Workbench::new();
    let billing = directory(&bench, "billing");
    let screen = bench.attach();
    screen.prefix("sbilling\r");
    arrive(&bench, &screen, "billing", &billing);

    screen.prefix("snotes");
    screen.see(&format!("New session notes, also in {}", billing.display()));
    screen.send("\r");
    arrive(&bench, &screen, "notes", &billing);

    let notes = directory(&bench, "home/notes");
    screen.prefix("s~/notes\r");
    arrive(&bench, &screen, "notes-2", &notes);
}

#[test]
fn a_stopped_session_is_listed_and_comes_back_in_its_own_project() {
    let bench = Workbench::new();
    let api = crashed(&bench, "api");
    assert!(bench.json(&["session", "list"]).is_empty());
    let stopped = json!({"name": "api", "directory": api, "answers": false, "stopped": true});
    assert_eq!(bench.json(&["session", "list", "--all"]), [stopped]);
    assert!(bench.run(&["session", "list"]).contains("api   stopped"));

    let screen = bench.attach();
    screen.prefix("s");
    screen.see("■ stopped");
    screen.enter("api");
    arrive(&bench, &screen, "api", &api);
    screen.see("kept");
}

#[test]
fn a_stopped_session_is_dropped_and_its_project_stays_among_the_recent() {
    let bench = Workbench::new();
    let api = crashed(&bench, "api");
    crashed(&bench, "web");
    bench.run(&["session", "kill", "web"]);
    assert!(bench.fail(&["session", "kill", "web"]).contains("not running"));

    let screen = bench.attach();
    screen.prefix("sapi\x18");
    screen.see("End session api");
    screen.send("y");
    until("only this session", || bench.json(&["session", "list", "--all"]).len() == 1);
    screen.prefix("srecent");
    screen.see("web");
    screen.enter(" api");
    arrive(&bench, &screen, "api", &api);
    assert_eq!(bench.json(&["-s", "api", "pane", "list"]).len(), 1);
}

#[test]
fn a_hung_session_is_named_in_the_list() {
    let bench = Workbench::new();
    bench.run(&["-s", "hung", "session", "start"]);
    bench.run(&["-s", "well", "pane", "new"]);
    signal(server_of(&bench, "hung"), Signal::STOP);
    let screen = bench.attach();
    screen.prefix("s");
    assert_eq!(screen.see("2 panes").1, screen.see("well").1);
    assert_eq!(screen.see("? does not answer").1, screen.see("hung").1);
}

#[test]
fn a_named_session_comes_back_where_it_was_started() {
    let bench = Workbench::new();
    bench.run(&["-s", "notes", "session", "start"]);
    bench.kill_server(Signal::KILL);
    let mut start = bench.command(BINARY);
    start.args(["-s", "notes", "session", "start"]).current_dir(bench.home());
    assert!(start.output().unwrap().status.success());
    assert_eq!(running(&bench, "notes")["directory"], json!(bench.project()));
}
