//! A remote pane while its link holds.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::hostile::*;
use crate::support::{BINARY, PROMPT, is_running, signal, until};
use crate::{HOSTS, setup, shell};

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_remote_shell_behaves_like_a_local_one() {
    let (bench, sshd) = setup();
    for host in HOSTS {
        let id = shell(&bench, host);
        let pane = bench.pane(&id);
        assert_eq!((&pane["host"], &pane["pid"]), (&host.into(), &Value::Null));
        assert_eq!(pane["cwd"], bench.home().to_str().unwrap());

        bench.enter(&id, "echo \"$USER:$TERM:$TMUX:中文 👩‍💻\"; seq 5000; cd ../project");
        let text = bench.see(&id, "\n5000\n");
        assert!(text.contains("guest:xterm-256color::中文 👩‍💻\n1\n2\n"), "{text:.400}");
        bench.expect(&id, "cwd", bench.project().to_str().unwrap());
        assert_eq!(bench.json(&["pane", "records", &id])[0]["status"], 0);

        bench.enter(&id, "bash -c 'sleep 100; :'");
        bench.expect(&id, "state", "working");
        bench.run(&["pane", "send", &id, "C-c", "--keys"]);
        bench.expect(&id, "state", "idle");

        let other = bench.run(&["pane", "new", "--split", "right"]);
        bench.expect(&other, "host", host);
        bench.expect(&other, "cwd", bench.project().to_str().unwrap());
        let pane = bench.pane(&id);
        bench.enter(&id, "stty size");
        bench.see(&id, &format!("\n{} {}\n", pane["rows"], pane["cols"]));

        // One answer, and no second one typed at the prompt.
        bench.enter(&id, r"printf '\e[6n'; read -rsdR; read -rst1 -n1 x; echo more=${#x}.");
        bench.see(&id, "more=0.");
        bench.enter(&id, "exit 3");
        bench.run(&["pane", "close", &other]);
        until("both are gone", || bench.panes().len() == 1 && sshd.kept().is_empty());
    }
    assert_eq!(sshd.logins(), 2);
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_shell_that_its_host_ends_keeps_its_pane() {
    let (bench, _sshd) = setup();
    for ending in ["trap 'exit 0' HUP", "true"] {
        let id = shell(&bench, "box");
        bench.enter(&id, &format!("{ending}; echo $$ > ~/shell{id}; echo ke''pt"));
        bench.see(&id, &format!("kept\n{PROMPT}"));
        signal(bench.wait_for_file(&format!("home/shell{id}")).parse().unwrap(), Signal::HUP);
        assert!(bench.see(&id, "Press r to retry").contains("kept"));
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn every_byte_of_a_large_paste_arrives_across_changes_of_key() {
    let (bench, sshd) = setup();
    sshd.configure_server("RekeyLimit 100K");
    let text: String = (1..128u8)
        .map(char::from)
        .chain("é中".chars())
        .chain(r#"~ "$HOME" ${a} \$b \n \033 #{host} %if ; 'x' {y} "#.repeat(3).chars())
        .filter(|c| *c != '\n')
        .cycle()
        .take(300_000)
        .collect();
    for host in HOSTS {
        let script = format!("stty raw -echo; echo go; head -c {} >got; echo all; cat", text.len());
        let id = bench.run(&["pane", "new", "--host", host, "--", "sh", "-c", &script]);
        bench.see(&id, "go");
        assert!(bench.output(&["pane", "send", &id, "-"], text.as_bytes()).status.success());
        bench.see(&id, "all");
        assert!(bench.read("home/got") == text);
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_second_connection_opens_at_the_channel_limit() {
    let (bench, sshd) = setup();
    sshd.configure_server("MaxSessions 2");
    for (round, host) in HOSTS.into_iter().enumerate() {
        let logins = [0; 3].map(|_| (shell(&bench, host), sshd.logins() - 2 * round).1);
        assert_eq!(logins, [1, 1, 2], "{host}");
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_failed_command_keeps_its_output_and_can_run_again() {
    let (bench, _sshd) = setup();
    let id = bench.run(&[
        "pane",
        "new",
        "--host",
        "box",
        "--",
        "sh",
        "-c",
        "echo >>runs; echo run $(wc -l <runs); exit 7",
    ]);
    bench.expect(&id, "detail", "status 7");
    bench.see(&id, "run 1");
    bench.run(&["pane", "retry", &id]);
    bench.see(&id, "run 2");

    let id = bench.run(&["pane", "new", "--host", "box", "--agent", "codex"]);
    bench.see(&id, "codex is not installed on this host");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_program_is_left_adopted_and_ended() {
    let (bench, sshd) = setup();
    let script = "trap '' HUP; echo $$ >pid; echo begun; while sleep 1; do :; done";
    let id = bench.run(&["pane", "new", "--host", "box", "--", "sh", "-c", script]);
    let pid = bench.wait_for_file("home/pid").parse().unwrap();
    assert!(bench.json(&["ssh", "list", "box"]).is_empty());

    bench.run(&["pane", "close", &id, "--leave"]);
    until("it is listed", || bench.json(&["ssh", "list", "box"]).len() == 1);
    let left = bench.json(&["ssh", "list", "box"]).remove(0);
    assert!(left["command"].as_str().unwrap().contains("echo begun"));
    let adopt = ["ssh", "adopt", "box", left["id"].as_str().unwrap()];
    let id = bench.run(&adopt);
    bench.see(&id, "begun");
    assert!(bench.fail(&adopt).contains("already has"));
    assert!(bench.fail(&[&["-s", "other"], &adopt[..]].concat()).contains("another pane shows"));
    assert!(bench.fail(&["ssh", "adopt", "box", "../x"]).contains("nothing runs there"));

    assert!(is_running(pid));
    bench.run(&["pane", "close", &id]);
    until("it has ended", || !is_running(pid));
    assert!(sshd.kept().is_empty());

    shell(&bench, "box-ssh");
    bench.run(&["session", "kill"]);
    until("the session took its pane along", || sshd.kept().is_empty());
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_pane_that_is_closed_while_it_starts_leaves_nothing() {
    let (bench, sshd) = setup();
    let profile = r#"[ "$SSH_CONNECTION" ] || return
        echo $PPID >~/pid; while [ -e ~/hold ]; do sleep .1; done"#;
    bench.write("home/.bash_profile", profile);
    bench.write("home/hold", "");
    let mut new = bench.command(BINARY);
    let mut new = new.args(["pane", "new", "--host", "box", "--", "cat"]).spawn().unwrap();
    let script = bench.wait_for_file("home/pid").parse().unwrap();
    bench.run(&["pane", "close", "2"]);
    assert!(!new.wait().unwrap().success());
    // It shares the connection, so the host has learnt of the close by its answer.
    assert!(bench.fail(&["ssh", "adopt", "box", "0123456789abcdef"]).contains("nothing runs"));
    std::fs::remove_file(bench.home().join("hold")).unwrap();
    until("the script has ended", || !is_running(script));
    assert!(sshd.kept().is_empty());
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn escape_sequences_from_a_host_are_only_shown() {
    let (bench, _sshd) = setup();
    bench.write(format!("home/{HOSTILE}/file"), HOSTILE);
    std::os::unix::fs::symlink(HOSTILE, bench.home().join("link")).unwrap();
    let screen = bench.attach_sized(160, 40);
    let id = shell(&bench, "box");
    bench.enter(&id, r"cd -P link && cat file && printf '\017%s\n' $((6 * 7))");
    screen.see("42");
    screen.see(DISARMED);
    expect_inert(&screen.output());
    expect_inert_command(&bench, &["pane", "list"]);
    expect_inert_command(&bench, &["pane", "list", "--json"]);
    expect_inert_command(&bench, &["ssh", "check", "box", &format!("~/{HOSTILE}")]);
}
