//! Bringing a tmux.conf over.

use crate::support::*;

const FILE: &str = r##"unbind C-b
set -g prefix C-a
bind C-a send-prefix
bind a last-window
bind | split-window -h -c "#{pane_current_path}" \; select-pane -L
setw -g mode-keys vi
bind -T copy-mode-vi u send -X cancel
set -g status-right '#[fg=green]pane #D'
run-shell 'touch ~/ran'
"##;

#[test]
fn the_first_start_mentions_the_import_and_its_keys_work_at_once() {
    let bench = Workbench::new();
    bench.write("home/.tmux.conf", FILE);
    let screen = bench.attach();
    assert_eq!(screen.see("`superterm config import-tmux`").1, 23);
    screen.enter("superterm config import-tmux > ~/report; echo $((6 * 7))done");
    screen.see("42done");
    let report = bench.read("home/report");
    assert!(report.contains(".tmux.conf:9: run-shell 'touch ~/ran'\n"), "{report}");
    assert_eq!(report.matches(".tmux.conf:").count(), 1, "{report}");
    screen.see("pane %1");

    screen.send("\x01|");
    until("a second pane", || bench.panes().len() == 2);
    bench.expect("1", "focused", true);
    screen.send("\x01[");
    screen.see(" copy 0/");
    screen.send("u");
    screen.lose(" copy 0/");
    screen.enter("clear; cat -v");
    bench.expect("1", "state", "working");
    screen.send("\x01\x01\r");
    bench.see("1", "^A\n^A");
    assert!(!bench.root().join("home/ran").exists());
    assert_eq!(bench.read("home/.tmux.conf"), FILE);
}

#[test]
fn imported_keys_do_what_they_did_in_tmux() {
    let bench = Workbench::new();
    bench.write(
        "home/.tmux.conf",
        r##"unbind %
        bind | split-window -h -c "#{pane_current_path}"
        bind < swap-window -t -1\; select-window -t -1
        bind / copy-mode \; send-keys ?
        bind g display-popup -b rounded -d "$HOME" -E sh ~/job
        bind j run 'sleep 0.1; echo late > ~/note' \; send 'cat ~/note' Enter
        bind k if '[ #{window_index} = 1 ]' { rename-window first } { rename-window other }"##,
    );
    bench.write("home/job", "echo \"$(cat note) news\"; read line");
    bench.run(&["config", "import-tmux"]);
    let screen = bench.attach();
    screen.prefix("");
    screen.see("| split");
    screen.send("j");
    screen.see("late");
    screen.prefix("/lat");
    assert_eq!(screen.see("?lat").1, 23);
    screen.send("\rq");
    screen.prefix("g");
    screen.see("late news");
    screen.send("\r");
    screen.lose("late news");

    screen.prefix("c");
    screen.prefix("k");
    screen.see("2 other");
    screen.prefix("<");
    screen.see("1 other");
    screen.prefix("k");
    screen.see("1 first");
    bench.expect("1", "focused", false);
}

#[test]
fn with_no_file_the_import_says_so() {
    let bench = Workbench::new();
    assert!(bench.fail(&["config", "import-tmux"]).contains("name the file"));
    assert!(bench.fail(&["config", "import-tmux", "absent"]).contains("absent"));
}

#[test]
fn imported_keys_ask_their_own_questions() {
    let bench = Workbench::new();
    bench.write(
        "home/.tmux.conf",
        r#"bind j command-prompt -p 'From:' "join-pane -s ':%%'"
        bind k confirm-before -p 'The others?' 'kill-pane -a'"#,
    );
    bench.run(&["config", "import-tmux"]);
    let screen = bench.attach();
    screen.prefix("c");
    bench.expect("2", "focused", true);
    screen.prefix("j");
    screen.see("From:");
    screen.enter("1");
    until("one tab is left", || bench.json(&["tab", "list"]).len() == 1);
    screen.prefix("k");
    screen.see("The others?");
    screen.send("y");
    until("one pane is left", || bench.panes().len() == 1);
}
