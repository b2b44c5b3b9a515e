//! The command line, as scripts use it.

use crate::support::*;

#[test]
fn a_script_opens_types_waits_and_reads() {
    let bench = Workbench::new();
    bench.write("project/sub/file", "");
    assert_eq!(
        bench.run(&["pane", "new", "--name", "job", "--cwd", "sub", "--split", "right"]),
        "2"
    );
    let pane = bench.pane("job");
    assert_eq!(
        (&pane["agent"], &pane["host"], &pane["cols"], &pane["rows"]),
        (&"shell".into(), &().into(), &78.into(), &44.into())
    );
    assert_eq!(pane["cwd"], bench.project().join("sub").to_str().unwrap());

    bench.see("job", PROMPT);
    bench.enter("job", "cat");
    assert_eq!(
        bench.run(&["pane", "wait", "job", "--state", "blocked,Working", "--timeout", "60"]),
        "working"
    );
    assert!(
        bench
            .fail(&["pane", "wait", "job", "--state", "idle", "--timeout", "0.1"])
            .contains("timed out: pane 2 is working")
    );
    assert!(bench.output(&["pane", "send", "job", "-"], "-née $x\n".as_bytes()).status.success());
    bench.see("job", "-née $x\n-née $x\n");
    bench.run(&["pane", "send", "job", "C-c", "--keys"]);
    assert_eq!(bench.run(&["pane", "wait", "job", "--state", "idle", "--timeout", "60"]), "idle");

    bench.enter("job", "seq 200; printf '%0100d\\n' 7");
    let history = bench.see("job", &format!("\n{:0100}\n", 7));
    assert!(history.contains("\n1\n2\n3\n"));
    let screen = bench.run(&["pane", "read", "job"]);
    assert_eq!(screen.split('\n').count(), 44);
    assert!(screen.contains(&format!("\n{:078}\n", 0)) && !screen.contains("\n1\n"));
}

#[test]
fn a_shell_is_not_idle_before_it_has_run_what_was_sent() {
    let bench = Workbench::new();
    bench.write("home/.bash_profile", "until test -e go; do sleep 0.05; done\n");
    let id = bench.run(&["pane", "new"]);
    bench.enter(&id, "sleep 0.3");
    bench.enter(&id, "sleep 0.3; echo finished $?");
    let wait = |seconds| ["pane", "wait", &id, "--state", "idle", "--timeout", seconds];
    assert!(bench.fail(&wait("1.5")).contains("timed out"));
    bench.write("project/go", "");
    bench.run(&wait("60"));
    assert!(bench.run(&["pane", "read", &id]).contains("finished 0"));
}

#[test]
fn a_wait_ends_when_its_pane_does() {
    let bench = Workbench::new();
    let id = bench.run(&["pane", "new", "--", "sh", "-c", "read x; exit 1"]);
    bench.enter(&id, "");
    assert!(bench.fail(&["pane", "wait", &id, "--state", "done"]).contains("has exited"));
    assert_eq!(bench.run(&["pane", "wait", &id, "--state", "exited"]), "exited");
}

#[test]
fn an_error_names_what_was_wrong_and_changes_nothing() {
    let bench = Workbench::new();
    assert!(bench.fail(&[]).contains("needs a terminal"));
    assert!(bench.fail(&["pane", "list"]).contains("session project is not running"));
    assert!(bench.fail(&["pane", "new", "--agent", "clod"]).contains("clod"));
    assert_eq!(bench.json(&["session", "list"]).len(), 0);
    bench.run(&["pane", "new", "--name", "taken"]);
    bench.run(&["pane", "new"]);
    for (args, cause) in [
        (&["pane", "read", "99"][..], "no pane 99"),
        (&["pane", "close", "nobody"], "\"nobody\""),
        (&["pane", "read", "shell"], "any of the panes 1, 3"),
        (&["pane", "new", "--agent", "clod"], "clod"),
        (&["pane", "new", "--cwd", "/no/where"], "/no/where"),
        (&["pane", "new", "--name", "taken"], "already named \"taken\""),
        (&["pane", "new", "--name", "12"], "\"12\""),
        (&["pane", "new", "--name", "a\x1b[2Jb"], "control character"),
        (&["pane", "send", "1", "C-c Entre", "--keys"], "Entre"),
        (&["pane", "wait", "1", "--state", "bored"], "bored"),
        (&["pane", "wait", "1", "--state", "done", "--timeout", "NaN"], "NaN"),
        (&["-s", "../up", "session", "start"], "../up"),
        (&["palette"], "attached terminal"),
        (&["theme", "plaid"], "plaid"),
    ] {
        let error = bench.fail(args);
        assert!(error.contains(cause) && !error.contains('\x1b'), "{args:?}: {error}");
    }
    let too_long = bench.output(&["pane", "send", "1", "-"], &vec![b'x'; 17 << 20]);
    assert!(String::from_utf8_lossy(&too_long.stderr).contains("16 MiB"));
    assert_eq!(bench.panes().len(), 3);
}

#[test]
fn inside_a_pane_commands_act_on_that_session_and_pane() {
    let bench = Workbench::new();
    bench.run(&["-s", "side", "pane", "new", "--tab"]);
    bench.run(&[
        "-s",
        "side",
        "pane",
        "send",
        "1",
        "cd /; superterm pane rename --to me; superterm pane paste 2> ~/out",
        "--enter",
    ]);
    assert!(bench.wait_for_file("home/out").contains("may not read what you copied"));
    assert_eq!(bench.json(&["-s", "side", "pane", "list"])[0]["name"], "me");
    assert_eq!(bench.run(&["session", "list"]).lines().count(), 2);
}

#[test]
fn arguments_reach_the_program_as_they_are() {
    let bench = Workbench::new();
    bench.run(&[
        "pane",
        "new",
        "--",
        "sh",
        "-c",
        "printf '[%s]' \"$@\" > out; echo >> out",
        "sh",
        "a b",
        "$HOME;",
        "",
        "--tab",
    ]);
    assert_eq!(bench.wait_for_file("project/out"), "[a b][$HOME;][][--tab]");
}

#[test]
fn completions_know_the_commands() {
    let bench = Workbench::new();
    for shell in ["zsh", "fish"] {
        assert!(bench.run(&["completions", shell]).contains("needs-you"));
    }
    let script = bench.write("completions", bench.run(&["completions", "bash"]));
    let complete = ". \"$0\"; COMP_WORDS=(superterm pane wa); COMP_CWORD=2; _superterm superterm wa pane; echo $COMPREPLY";
    assert_eq!(
        bench.command("bash").args(["-c", complete]).arg(script).output().unwrap().stdout,
        b"wait\n"
    );
}

#[test]
fn the_exit_code_tells_a_timeout_from_what_is_missing_or_has_ended() {
    let bench = Workbench::new();
    let code = |args: &[&str]| bench.output(args, b"").status.code().unwrap();
    assert_eq!(code(&["pane", "read", "1"]), 3, "the session is not running");

    let ended = bench.run(&["pane", "new", "--", "sh", "-c", "exit 7"]);
    bench.expect(&ended, "state", "exited");
    for (line, expected) in [
        ("pane wait 1 --state blocked --timeout 0.1".into(), 124),
        ("pane wait 99 --state idle --timeout 0.1".into(), 3),
        ("pane read nameless".into(), 3),
        ("task stop 99".into(), 3),
        ("group show nameless".into(), 3),
        ("handoff show 99".into(), 3),
        (format!("pane wait {ended} --state idle"), 4),
        (format!("pane send {ended} hello"), 4),
        ("pane wait 1 --state unheard-of".into(), 2),
        ("pane new --cwd nowhere".into(), 1),
    ] {
        assert_eq!(code(&line.split(' ').collect::<Vec<_>>()), expected, "{line}");
    }
}
