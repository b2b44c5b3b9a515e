//! What a key can be bound to, beyond one command.

use crate::support::*;

#[test]
fn a_key_runs_several_commands_in_order_and_stops_at_a_failure() {
    let bench = Workbench::new();
    bench.configure(
        r#"[keys.prefix]
        G = ["pane new --split right --cwd /", "pane rename --to second", "pane go left"]
        J = ["pane focus nowhere", "pane new --tab"]"#,
    );
    let screen = bench.attach();
    screen.prefix("Gecho $((6 * 7))first\r");
    bench.see("1", "42first");
    assert_eq!(bench.pane("second")["id"], 2);
    screen.prefix("J");
    screen.see("no pane named \"nowhere\"");
    assert_eq!(bench.panes().len(), 2);
}

#[test]
fn a_second_prefix_works_like_the_first_and_can_be_bound() {
    let bench = Workbench::new();
    bench.configure("second_prefix = 'C-a'\nkeys.prefix.C-b = 'tab last'");
    let screen = bench.attach();
    screen.send("\x01c");
    bench.expect("2", "focused", true);
    screen.send("\x02\x02");
    bench.expect("1", "focused", true);
    screen.enter("cat -v");
    bench.expect("1", "state", "working");
    screen.send("\x01\x01\r");
    bench.see("1", "^A\n^A");
}

#[test]
#[ignore = "needs vim; run tests/run"]
fn a_key_goes_to_vim_and_otherwise_moves_the_focus() {
    let bench = Workbench::within(Sandbox::new().with_tools());
    bench.configure("keys.direct.C-l = { run = 'pane go right', pass_to = ['*vim'] }");
    bench.write("home/.vimrc", "nnoremap <C-l> ivim has it<Esc>\n");
    let screen = bench.attach_sized(120, 30);
    bench.run(&["pane", "new", "--split", "right", "--no-focus"]);
    // As under git, vim is not the process that the shell has started.
    screen.enter("sh -c 'vim notes; echo $((6 * 7))left'");
    screen.see("[New]");
    screen.send("\x0c");
    screen.see("vim has it");
    screen.enter(":q!");
    screen.see("42left");
    screen.send("\x0cecho $((6 * 7))right\r");
    bench.see("2", "42right");
}

#[test]
fn copy_modes_keys_can_be_rebound_and_a_search_still_takes_them_as_text() {
    let bench = Workbench::new();
    bench.configure(
        r#"[keys.copy]
        L = ["pane copy begin-selection", "pane copy end-of-line", "pane copy copy-selection"]
        i = "pane copy cancel"
        q = """#,
    );
    let screen = bench.attach();
    screen.enter("echo $((6 * 7)) Liquid gold");
    screen.see("42 Liquid");
    screen.prefix("[?Liq\rqL");
    screen.see_bytes("]52;c;TGlxdWlkIGdvbGQ=");
    screen.see(" copy 0/");
    screen.send("i");
    screen.lose(" copy 0/");
    screen.enter("echo $((6 * 7))Lq");
    screen.see("42Lq");
}

#[test]
fn an_action_of_copy_mode_is_not_typed_into_a_search() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix("[/abc");
    screen.see("/abc");
    bench.run(&["pane", "copy", "cancel"]);
    screen.lose(" copy 0/");
}

#[test]
fn a_keys_script_is_the_users_and_one_that_a_program_asks_for_is_not() {
    let bench = Workbench::new();
    bench.script("helper", "#!/bin/sh\nread line\neval \"$line\"\nread end");
    bench.script(
        "job",
        "#!/bin/sh\nsuperterm tab select 1\nsuperterm pane rename --to aimed\n\
        echo \"$(tmux show-buffer 2>&1)\" > ~/$1\n",
    );
    bench.configure(
        r#"tmux = true
        agents_drive_panes = true
        agents.helper.command = ["helper"]
        keys.prefix.j = "run-shell 'job by-key'""#,
    );
    let screen = bench.attach();
    bench.run(&["buffer", "set", "private"]);
    let agent = bench.run(&["pane", "new", "--tab", "--agent", "helper"]);
    screen.see("2 helper");
    screen.prefix("j");
    assert_eq!(bench.wait_for_file("home/by-key"), "private");
    assert_eq!(bench.pane("aimed")["id"].to_string(), agent);
    bench.enter(&agent, "superterm sh 'job by-agent'");
    assert!(bench.wait_for_file("home/by-agent").contains("may not read what you copied"));
}

#[test]
fn a_keys_test_runs_beside_an_agent_and_takes_a_title_for_text() {
    let bench = Workbench::new();
    bench.script("helper", "#!/bin/sh\nprintf '\\033]2;$(touch ~/ran)\\007titled'; exec cat\n");
    bench.script("note", "#!/bin/sh\nprintf %s \"$1\" >~/title; tmux show-environment\n");
    bench.configure(
        r#"tmux = true
        agents.helper.command = ["helper"]
        keys.prefix.j = "if-shell 'note #{pane_title}' 'display-message held'""#,
    );
    let screen = bench.attach();
    bench.run(&["pane", "new", "--tab", "--agent", "helper"]);
    screen.see("titled");
    screen.prefix("j");
    screen.see("held");
    assert_eq!(bench.read("home/title"), "$(touch ~/ran)");
    assert!(!bench.home().join("ran").exists());
}
