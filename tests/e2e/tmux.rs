//! The stand-in for tmux: who may call what, other sockets, and whole sessions.

use std::thread;

use rustix::process::Signal;

use crate::support::*;

pub fn with_stand_in(sandbox: Sandbox) -> Workbench {
    let bench = Workbench::within(sandbox);
    bench.configure("tmux = true");
    // No call that misses the stand-in may reach a tmux of the machine's.
    bench.script("tmux", "#!/bin/sh\necho \"real $* [$TMUX]\"; exit 1");
    bench
}

#[track_caller]
pub fn tmux(bench: &Workbench, line: &str) -> String {
    bench.run(&["tmux"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
}

#[test]
fn an_agent_gains_nothing_through_the_stand_in() {
    let bench = with_stand_in(Sandbox::new());
    let calls = r#"#!/bin/sh
        read go
        tmux selectp -t %1 \; display -p 'allowed #D'
        tmux setb -b own text; tmux confirm 'killp -t %1' && echo got through
        for line in 'send -t %1 x' 'splitw true' 'splitw -e A=b' 'respawnp -k -t %1 true' 'killp -t %1' \
            'popup true' 'run true' 'if true ls' 'setenv A b' showenv 'set -g @a b' 'rename x' kill-server \
            'send -t other: x' 'pasteb -b own -t other:' 'killw -t other:' 'new -d -s third'; do
            tmux $line 2>&1 | grep -q 'the agent in pane' || echo "got through: $line"
        done
        tmux if -F -t other: 1 'send -t other: x' 2>&1 | grep -q 'the agent in pane' || echo got through
        place=$(tmux splitw -dP -F '#D' cat)
        tmux respawnp -k -t $place 'x --lead-verify-key k' 2>&1 | grep -q 'only an agent' || echo got through
        tmux killp -t $place && echo closed its own
        tmux showb -b mine; tmux showb; tmux showb -b theirs
        echo finished; read end"#;
    bench.script("helper", calls);
    bench.configure("tmux = true\n[agents.helper]\ncommand = ['helper']");
    tmux(&bench, "new -d -s other");
    tmux(&bench, "setb -b theirs secret");
    let _screen = bench.attach();
    tmux(&bench, "setb -b mine secret ; setb -w secret");
    let id = bench.run(&["pane", "new", "--agent", "helper"]);
    bench.enter(&id, "");
    let said = bench.see(&id, "finished");
    assert!(said.contains("allowed %1") && said.contains("closed its own"), "{said}");
    assert!(!said.contains("got through") && !said.contains("secret"), "{said}");
}

#[test]
fn another_socket_is_the_real_tmuxs() {
    let bench = with_stand_in(Sandbox::new());
    let screen = bench.attach();
    screen.enter("tmux -L mine ls; tmux display -p 'ours #D'; tmux clock-mode; echo status $?");
    let said = bench.see("1", "status 1");
    assert!(said.contains("real -L mine ls []\nours %1\nclock-mode is not supported"), "{said}");
}

#[test]
#[ignore = "needs the pinned shells"]
fn the_stand_in_stays_first_on_a_path_that_the_shells_files_set() {
    for shell in ["zsh", "fish"] {
        let mut bench = with_stand_in(Sandbox::new().with_tools());
        bench.set("SHELL", sandbox::installed("env/bin").join(shell));
        bench.write("home/.zshrc", "");
        let first = bench.root().join("bin");
        bench.write("home/.config/fish/config.fish", format!("set -p PATH {first:?}"));
        bench.run(&["session", "start"]);
        bench.expect("1", "at_prompt", true);
        bench.enter("1", "tmux display -p 'ours #D'");
        bench.see("1", "ours %1");
    }
}

#[test]
fn sizes_are_exact_and_rows_can_be_captured() {
    let bench = Workbench::new();
    tmux(&bench, "new -d -s work -x 100 -y 30 ; splitw -hb -l 17 ; splitw -l 4");
    assert_eq!(tmux(&bench, "lsp -F #{pane_width}x#{pane_height}"), "17x24\n17x4\n81x30");
    bench.run(&["-s", "work", "pane", "size", "1", "--width", "30%"]);
    assert_eq!(tmux(&bench, "display -p -t work:1.2 #{pane_width}/#{window_width}"), "30/100");

    let program = "seq 9; printf '\\033[31m%080d' 0; cat";
    bench.run(&["tmux", "respawnp", "-k", "-t", "work:1.1", program]);
    let capture = |flags: &str| tmux(&bench, &format!("capturep -p -t work:1.1 {flags}"));
    until("the output", || capture("-J").contains(&"0".repeat(80)));
    assert_eq!(capture("-S -2 -E 0"), "6\n7\n8");
    assert!(capture("-e").contains("\x1b[31m0"));
}

#[test]
fn a_session_is_renamed_and_all_are_ended() {
    let bench = with_stand_in(Sandbox::new());
    tmux(&bench, "new -d -s other");
    let mut screen = bench.attach();
    assert!(bench.fail(&["session", "rename", "other"]).contains("already"));
    bench.run(&["session", "rename", "draft"]);
    screen.enter("tmux rename-session shop && tmux display -p 'in #S'");
    screen.see("in shop");
    assert_eq!(tmux(&bench, "ls -F #S"), "other\nshop");
    assert!(bench.fail(&["tmux", "has", "-t", "draft"]).contains("can't find session"));
    assert_eq!(bench.run(&["-s", "shop", "session", "start"]), "shop");
    assert_eq!(bench.run(&["session", "start"]), "shop");

    screen.enter("tmux kill-server");
    assert!(screen.wait_exit().success());
    assert!(bench.fail(&["tmux", "ls"]).contains("no server running"));
    assert_eq!(bench.run(&["session", "start"]), "project");
}

#[test]
fn a_session_goes_before_a_tab_that_is_only_called_after_its_directory() {
    let bench = with_stand_in(Sandbox::new());
    bench.write("project/api.js/file", "");
    let screen = bench.attach();
    tmux(&bench, "new -d -s api.js ; neww -d -t project -c api.js ; neww -d -t project -c api.js");
    tmux(&bench, "killw -t project:3");
    assert_eq!(tmux(&bench, "lsw -t project -F #W"), "project\napi.js");
    screen.enter("tmux display -p -t api.js '#S:#I' > ~/meant");
    assert_eq!(bench.wait_for_file("home/meant"), "api.js:1");
}

/// vim-slime's calls, with its REPL in another session.
#[test]
fn a_buffer_is_pasted_in_another_session_and_filled_from_one() {
    let bench = with_stand_in(Sandbox::new());
    tmux(&bench, "new -d -s repl cat");
    let screen = bench.attach();
    screen.enter("echo $((6 * 7))sent | tmux load-buffer -; tmux paste-buffer -d -t repl:1.0");
    until("the paste", || tmux(&bench, "capturep -p -t repl").contains("42sent"));
    assert_eq!(bench.run(&["-s", "repl", "tmux", "lsb"]), "");
    screen.enter("tmux capture-pane -t repl; tmux show-buffer | head -1 > ~/captured");
    assert_eq!(bench.wait_for_file("home/captured"), "42sent");
    // From outside, the newest of all is meant.
    bench.run(&["-s", "repl", "tmux", "setb", "newest"]);
    assert_eq!(tmux(&bench, "showb"), "newest");
}

#[test]
fn a_stopped_session_is_one_that_exists() {
    let bench = Workbench::new();
    bench.run(&["tmux", "new", "-d", "-s", "my app", "-n", "edit"]);
    bench.kill_server(Signal::KILL);
    assert_eq!(tmux(&bench, "ls"), "my app: stopped");
    assert!(bench.fail(&["has-session", "-t", "my app"]).contains("can't find session"));
    assert!(bench.fail(&["tmux", "new", "-d", "-s", "my app"]).contains("duplicate session"));
    bench.run(&["tmux", "has", "-t", "=my app"]);
    assert_eq!(tmux(&bench, "lsw -a -F #S:#W"), "my app:edit");
}

#[test]
fn a_script_waits_for_a_signal_until_no_session_is_left() {
    let bench = with_stand_in(Sandbox::new());
    let work = "read go; echo worked > ~/done; tmux wait-for -S done; cat";
    bench.run(&["tmux", "new", "-d", "-s", "work", work]);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| (tmux(&bench, "wait-for done"), bench.read("home/done")));
        let in_vain = scope.spawn(|| bench.fail(&["tmux", "wait-for", "never"]));
        tmux(&bench, "send -t work Enter");
        assert_eq!(waiting.join().unwrap().1.trim(), "worked");
        tmux(&bench, "kill-session -t work");
        assert!(in_vain.join().unwrap().contains("no server running"));
    });
}

#[test]
fn the_status_of_a_script_outlasts_the_commands_after_it() {
    let bench = Workbench::new();
    tmux(&bench, "new -d");
    let output = bench.output(&["tmux", "run", "exit 3", ";", "display", "-p", "after"], b"");
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"after\n"[..]));
}

#[test]
fn a_key_asks_for_a_word_or_for_a_yes() {
    let bench = Workbench::new();
    bench.configure(
        r#"[keys.prefix]
        N = "command-prompt -p 'Tab beside #S' \"new-window -n '%%'\""
        K = "confirm-before -p 'Drop #I?' 'kill-window -t :2'""#,
    );
    let screen = bench.attach();
    screen.prefix("N");
    screen.see("Tab beside project");
    screen.enter("it's; killw;");
    until("the tab", || tmux(&bench, "lsw -F #W") == "project\nit's; killw;");
    bench.expect("2", "at_prompt", true);
    screen.prefix("K");
    screen.see("Drop 2?");
    assert_eq!(bench.panes().len(), 2);
    screen.send("y");
    until("its end", || bench.panes().len() == 1);
}
