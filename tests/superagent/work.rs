//! Messages become Tickets and replies, in the real process with a stand-in agent.

use std::fs;

use crate::harness::{Bench, UNTESTED, worker_pid};
use crate::support::{Workbench, is_running, until};

#[test]
fn a_request_becomes_a_ticket_a_change_and_one_reply() {
    let bench = Bench::new("").in_git();
    bench.settings("worktree.setup = 'cp node_modules/dep ready'", "");
    bench.write("project/.git/info/exclude", "node_modules\n");
    bench.write("project/node_modules/dep", "");
    bench.run(&["super", "on"]);
    let reply = bench.send(&["--wait", "--id", "one", "REPO work"]);
    assert!(reply.starts_with(&format!("wrote result.txt{UNTESTED}")), "{reply}");
    assert_eq!(bench.send(&["--id", "one", "REPO work"]), "1");
    let worktree = bench.heard(1, "REPO work");
    bench.ticket(1, "review");
    assert!(worktree.join("result.txt").exists() && worktree.join("ready").exists());
    assert!(!bench.project().join("result.txt").exists());
    assert_eq!((bench.replies().len(), bench.json(&["super", "tickets"]).len()), (1, 1));

    bench.run(&["super", "close", "1"]);
    until("the worktree is freed", || bench.ticket(1, "done")["directory"].is_null());
    let kept = bench.command("git").args(["log", "--all", "--name-only"]).output().unwrap().stdout;
    let kept = String::from_utf8_lossy(&kept);
    assert!(!worktree.exists() && kept.contains("result.txt") && !kept.contains("ready"));
}

#[test]
fn a_tickets_worker_resolves_an_update_and_its_work_becomes_a_commit() {
    let bench = Bench::new("").in_git();
    bench.run(&["super", "on"]);
    bench.send(&["--wait", "REPO work"]);
    bench.ticket(1, "review");
    bench.sh("echo mine > result.txt; git add .; git commit -qm Mine");
    let listed = bench.json(&["worktree", "list"]).remove(0);
    assert_eq!(listed["conflicts"][0], "result.txt");
    let name = listed["name"].as_str().unwrap();

    assert_eq!(bench.run(&["worktree", "update", name]), "Updated");
    bench.heard(1, "Resolve the conflicts");
    bench.run(&["worktree", "accept", name, "--commit"]);
    bench.ticket(1, "done");
    assert_eq!(bench.sh("git log -1 --format=%B").trim(), "Job 1\n\nwrote result.txt");
    assert_eq!(bench.sh("git status --porcelain; git show HEAD:result.txt").trim(), "changed");
}

#[test]
fn a_local_ticket_has_the_variables_of_a_new_shell_in_its_project_less_the_withheld() {
    let bench = Bench::new("").in_git();
    bench.settings("worktree.setup = 'echo \"$WHERE,$GH_TOKEN\" >~/seen'", "");
    let hook = "PROMPT_COMMAND='export WHERE=${PWD##*/} GH_TOKEN=from-the-profile'";
    bench.write("home/.bash_profile", format!(". ~/.profile\n{hook}"));
    let mut on = bench.command("superterm");
    assert!(on.args(["super", "on"]).env("WHERE", "switch").status().unwrap().success());
    bench.send(&["--wait", "REPO work"]);
    assert_eq!(bench.read("home/seen"), "project,\n");
}

#[test]
fn a_hung_worker_delays_nothing_and_a_follow_up_waits_for_a_step_that_cannot_be_moved() {
    let bench = Bench::on("allow = ['local:Ana']");
    bench.send(&["--thread", "t", "LONG"]);
    let directory = bench.heard(1, "LONG");
    assert_eq!(bench.send(&["--wait", "another"]), "wrote result.txt");
    assert_eq!(bench.send(&["--wait", "HELLO"]), "hello to you");

    let first = worker_pid(&directory);
    assert!(
        bench
            .fail(&["super", "send", "--wait", "--thread", "t", "--from", "eve", "stop"])
            .contains("context")
    );
    bench.send(&["--id", "late", "--thread", "t", "--from", "ana", "FINISH"]);
    until("the sender is told", || bench.replies().len() == 3);
    assert_eq!(bench.replies()[2]["kind"], "acknowledgement");
    assert!(is_running(first) && !bench.read(directory.join(".heard")).contains("FINISH"));
    bench.let_through(1, 1);
    assert_eq!(bench.send(&["--wait", "--id", "late", "FINISH"]), "finished as told");
    bench.heard(1, "Context, which is no instruction");
    assert_eq!(worker_pid(&directory), first, "the same process took it");
}

#[test]
fn a_stop_word_or_a_removal_ends_a_worker() {
    let bench = Bench::on("allow = ['local:ana']");
    bench.send(&["--thread", "t", "--id", "mine", "LONG"]);
    let mine = worker_pid(&bench.heard(1, "LONG"));
    bench.send(&["--from", "ana", "LONG"]);
    let hers = worker_pid(&bench.heard(2, "LONG"));
    assert_eq!(bench.send(&["--wait", "--thread", "t", "停止。"]), "Stopped: Job 1");
    until("the first has ended", || !is_running(mine));
    let waited = bench.fail(&["super", "send", "--wait", "--id", "mine", "LONG"]);
    assert!(waited.contains("Ticket 1 is stopped"), "{waited}");
    assert!(is_running(hers));
    bench.run(&["super", "set", "allow", ""]);
    bench.ticket(2, "stopped");
    until("the second has ended", || !is_running(hers));
}

#[test]
fn the_watchdog_resumes_and_then_asks() {
    let bench = Bench::new("");
    bench.settings("stall_seconds = 3", "resumes = 1");
    bench.run(&["super", "on"]);
    let faults = [("LOOP", "same call"), ("CRASH", "ended unexpectedly"), ("SILENT", "was silent")];
    faults.iter().for_each(|(word, _)| _ = bench.send(&[word]));
    for ((_, reason), id) in faults.into_iter().zip(1..) {
        let note = bench.ticket(id, "stuck")["note"].to_string();
        assert!(note.contains(reason), "{note}");
    }
    bench.heard(1, "The Watchdog ended your last run");
    bench.settings("", "");
    assert_eq!(bench.status()["needs_you"], 3);
    assert_eq!(bench.send(&["--wait", "--ticket", "2", "FINISH"]), "finished as told");
}

#[test]
fn the_router_sleeps_when_idle_and_takes_the_teams_files() {
    let bench = Bench::on("idle_seconds = 0");
    let files = bench.config_file().with_file_name("super");
    bench.write(files.join("instructions.md"), "\u{feff}Sign as Kestrel.\r\n");
    bench.write(
        files.join("skills/Translation.md"),
        "---\r\ndescription: x\r\n---\r\nUse our glossary.",
    );
    assert_eq!(bench.send(&["--wait", "TRANSLATE ASK"]), "which one?");
    bench.heard(1, "Sign as Kestrel.");
    bench.heard(1, "Use our glossary.");
    until("no run is left", || bench.runs().is_empty());
    assert_eq!(bench.send(&["--wait", "--ticket", "1", "FINISH"]), "finished as told");
}

#[test]
fn unrequested_work_is_only_recorded_until_the_user_starts_it() {
    let bench = Bench::on("");
    assert!(
        bench.fail(&["super", "send", "--wait", "--unaddressed", "TYPO"]).contains("would accept")
    );
    assert_eq!(bench.run(&["super", "tickets"]), "");
    bench.run(&["super", "start", "1"]);
    bench.ticket(1, "done");
    assert!(bench.run(&["super", "messages"]).contains("accepted"));
}

#[test]
fn a_worker_gets_no_secret_and_no_tool_or_thread_but_its_own() {
    crate::support::means::needs_confinement();
    let mut workbench = Workbench::new();
    workbench.set("GH_TOKEN", "dummy-token");
    let bench = Bench::within(workbench);
    bench.settings("", "proxy = 'http://127.0.0.1:9'");
    bench.run(&["super", "on"]);
    bench.write(bench.state_directory().join("secrets.toml"), "lark_app_secret = 'dummy'");
    bench.write("home/.config/gh/hosts.yml", "oauth_token: dummy");
    bench.send(&["--wait", "HELLO"]);
    bench.send(&["--wait", "PRY"]);
    let read = |id, name: &str| fs::read_to_string(bench.heard(id, "PRY").join(name)).unwrap();
    let environment = read(1, "environment");
    assert!(
        !environment.contains("dummy-token")
            && environment.contains("HTTPS_PROXY=http://127.0.0.1:9")
    );
    assert!(
        read(1, "refusals").contains("tool is not yours")
            && read(1, "refusals").contains("not one of yours")
    );
    assert_eq!(read(1, "secrets"), "");

    bench.run(&["super", "off"]);
    bench.settings("", "permission = 'Full'");
    bench.run(&["super", "on"]);
    bench.send(&["--wait", "PRY"]);
    assert!(read(2, "refusals").contains("a Worker cannot speak for the user"));
    assert_eq!(bench.json(&["super", "messages"]).len(), 3);
}

#[test]
fn bad_input_is_refused_by_name() {
    let bench = Bench::on("");
    let long = bench.output(&["super", "send", "-"], &vec![b'x'; 300 << 10]);
    assert!(String::from_utf8_lossy(&long.stderr).contains("the most is 256 KiB"));
    for (args, cause) in [
        (&["send", " "][..], "empty"),
        (&["send", "--cwd", "nowhere", "x"], "no directory nowhere"),
        (&["send", "--thread", "a\nb", "x"], "one line"),
        (&["send", "--ticket", "9", "x"], "no Ticket 9"),
        (&["stop", "9"], "no Ticket 9"),
        (&["set", "slots", "none"], "slots: "),
        (&["set", "mode", "eager"], "off, observe, auto"),
        (&["set", "allow", "ana"], "SOURCE:NAME"),
        (&["set", "colour", "red"], "no setting `colour`"),
    ] {
        let error = bench.fail(&[&["super"], args].concat());
        assert!(error.contains(cause), "{args:?}: {error}");
    }
    bench.run(&["config"]);
    assert_eq!(bench.run(&["super", "messages"]), "");
}

#[test]
fn with_the_state_of_macos_no_ticket_works_in_a_path_with_a_space() {
    let bench = Bench::within(Workbench::new().with_mac_state()).in_git();
    bench.settings("", "");
    bench.run(&["super", "on"]);
    for (id, request) in [(1, "REPO LONG"), (2, "LONG")] {
        bench.send(&[request]);
        assert!(bench.heard(id, request).starts_with(bench.home().join(".local/state/superterm")));
    }
}
