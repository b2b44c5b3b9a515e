//! Losing the link, and coming back.

use rustix::process::Signal;

use crate::support::sshd::with_host;
use crate::support::{BINARY, PROMPT, Sandbox, Workbench, is_running, signal, until};
use crate::{HOSTS, setup, shell};

/// Prints numbered lines for as long as the file `stop` is missing, then `count` more at once.
fn count(bench: &Workbench, id: &str, count: usize) {
    let line = format!(
        "i=0; until [ -e stop ]; do echo line $((i+=1)); sleep .01; done; \
         seq -f 'line %.0f {:x<150}' $((i+1)) $((i+{count})); echo $((i+{count})) >total{id}",
        ""
    );
    bench.enter(id, &line);
    bench.see(id, "line 20\n");
}

#[track_caller]
fn assert_every_line_once(bench: &Workbench, id: &str) {
    let total: usize = bench.wait_for_file(&format!("home/total{id}")).parse().unwrap();
    bench.expect(id, "state", "idle");
    let text = bench.see(id, &format!("line {total} "));
    let numbers = text.lines().filter_map(|line| line.strip_prefix("line ")?.split(' ').next());
    let numbers: Vec<usize> = numbers.map(|number| number.parse().unwrap()).collect();
    assert!(numbers.iter().copied().eq(1..=total), "{numbers:?}");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_cut_in_the_middle_of_output_loses_and_doubles_nothing() {
    let (bench, sshd) = setup();
    let panes = HOSTS.map(|host| shell(&bench, host));
    panes.iter().for_each(|id| count(&bench, id, 100));
    for _ in 0..3 {
        sshd.cut();
        for id in &panes {
            bench.expect(id, "state", "disconnected");
            bench.see(id, "line 20\n");
            assert!(bench.fail(&["pane", "send", id, "typed"]).contains("disconnected"));
        }
        sshd.mend();
        panes.iter().for_each(|id| bench.expect(id, "state", "working"));
    }
    bench.write("home/stop", "");
    panes.iter().for_each(|id| assert_every_line_once(&bench, id));
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_silent_drop_is_noticed_and_stops_neither_the_program_nor_other_panes() {
    let (bench, sshd) = setup();
    let panes = HOSTS.map(|host| shell(&bench, host));
    // More than the buffers between tmux and sshd hold.
    panes.iter().for_each(|id| count(&bench, id, 8000));
    sshd.drop_silently();
    bench.write("home/stop", "");
    panes.iter().for_each(|id| bench.enter(id, "touch resent"));
    bench.enter("1", "echo local $((6*7))");
    bench.see("1", "local 42");
    panes.iter().for_each(|id| bench.expect(id, "state", "disconnected"));

    panes.iter().for_each(|id| _ = bench.wait_for_file(&format!("home/total{id}")));
    sshd.mend();
    for id in &panes {
        // This only saves waiting out the pause, and fails if that is over.
        bench.output(&["pane", "retry", id], b"");
        assert_every_line_once(&bench, id);
    }
    assert!(!bench.home().join("resent").exists());
}

/// With the pinned tmux, and with the system's if it has one.
#[test]
#[ignore = "needs sshd, tmux and vim; run tests/run"]
fn vim_comes_back_with_its_screen_and_modes_after_the_server_is_killed() {
    for tmux in [None, Some("/usr/bin/tmux")] {
        let (bench, sshd) = with_host(Sandbox::new().with_tools());
        if let Some(tmux) = tmux {
            if !std::path::Path::new(tmux).exists() {
                return;
            }
            bench.script("tmux", &format!("#!/bin/sh\nexec {tmux} \"$@\""));
        }
        let id = shell(&bench, "box");
        bench.enter(&id, "seq 100; vim -u NONE -N -n -c 'set ai mouse=a' notes");
        bench.see(&id, "[New]");
        bench.run(&["pane", "send", &id, "i  héllo 中文"]);
        bench.see(&id, "héllo 中文");
        let before = bench.run(&["pane", "read", &id]);

        sshd.cut();
        bench.expect(&id, "state", "disconnected");
        sshd.mend();
        bench.expect(&id, "state", "working");
        assert_eq!(bench.run(&["pane", "read", &id]), before);

        let server = bench.server_pid();
        signal(server, Signal::KILL);
        until("the server is dead", || !is_running(server));
        bench.run(&["session", "start"]);
        bench.expect(&id, "state", "working");
        assert_eq!(bench.run(&["pane", "read", &id]), before);

        // Only a bracketed paste keeps vim from indenting the second line.
        bench.run(&["pane", "send", &id, "!\nsecond"]);
        bench.run(&["pane", "send", &id, "C-o : w q Enter", "--keys"]);
        assert_eq!(bench.wait_for_file("home/notes"), "héllo 中文!\nsecond");
        bench.expect(&id, "state", "idle");
        let text = bench.see(&id, &format!("\n99\n100\n{PROMPT}"));
        assert_eq!(text.matches("\n1\n2\n").count(), 1, "{text}");
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn what_happened_meanwhile_is_learnt() {
    let (bench, sshd) = setup();
    let open = |script: &str| {
        let script = format!(
            "printf '\\033]7501;state=working\\007'; until [ -e go ]; do sleep .1; done; {script}"
        );
        bench.run(&["pane", "new", "--host", "box", "--", "sh", "-c", &script])
    };
    let asks = open(
        r"printf '\033[>1u\033]7501;state=blocked:kind=question\033\\'; echo >asked; stty raw; cat -v",
    );
    let fails = open("echo last words; echo >failed; exit 9");
    sshd.cut();
    bench.write("home/go", "");
    for file in ["home/asked", "home/failed"] {
        bench.wait_for_file(file);
    }
    sshd.mend();
    bench.expect(&asks, "state", "blocked");
    bench.expect(&fails, "detail", "status 9");
    bench.see(&fails, "last words");
    bench.run(&["pane", "send", &asks, "S-Enter", "--keys"]);
    bench.see(&asks, "[13;2u");

    sshd.end_programs();
    bench.expect(&asks, "detail", "gone");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_silent_drop_is_shown_while_another_login_is_under_way() {
    let (bench, sshd) = setup();
    let id = shell(&bench, "box-ssh");
    // A login that keeps asking is never given up.
    let stall = r#"echo >~/stalled
        while [ -e "$0" ]; do "$SSH_ASKPASS" 'Enter passphrase'; sleep 1; done"#;
    sshd.write("stall", stall);
    sshd.configure_client("ConnectTimeout 600\nProxyCommand sh @/stall");
    // Without the socket of the first connection, the next pane has to log in.
    bench.sh("find \"$SUPERTERM_RUNTIME_DIR\" -name 'ssh-*' -delete");
    let mut new = bench.command(BINARY);
    let mut new = new.args(["pane", "new", "--host", "box-ssh", "--tab"]).spawn().unwrap();
    bench.wait_for_file("home/stalled");
    sshd.drop_silently();
    bench.expect(&id, "state", "disconnected");
    assert!(new.try_wait().unwrap().is_none());
    std::fs::remove_file(sshd.path("stall")).unwrap();
    new.wait().unwrap();
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn an_upgrade_in_the_middle_of_output_loses_nothing_and_leaves_no_zombie() {
    let (bench, _sshd) = setup();
    let panes = HOSTS.map(|host| shell(&bench, host));
    panes.iter().for_each(|id| count(&bench, id, 100));
    let pids = || panes.each_ref().map(|id| bench.pane(id)["pid"].clone());
    let before = pids();
    bench.run(&["session", "upgrade"]);
    panes.iter().for_each(|id| bench.expect(id, "state", "working"));
    assert_eq!(pids(), before);
    bench.write("home/stop", "");
    panes.iter().for_each(|id| assert_every_line_once(&bench, id));
    let server = bench.server_pid().to_string();
    until("no zombie", || {
        let states = bench.command("ps").args(["-o", "state=", "--ppid", &server]).output();
        !states.unwrap().stdout.contains(&b'Z')
    });
}
