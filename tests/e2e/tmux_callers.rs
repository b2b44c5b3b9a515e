//! Real programs that call tmux, in panes that have the stand-in.

use crate::support::sandbox::installed;
use crate::support::*;
use crate::tmux::{tmux, with_stand_in};

const WINDOWS: &str = "list-panes -s -t work -F #I:#W.#P#{?pane_at_left,,_right}";

/// Has a program set up the session `work` from pane 1, and switch to it.
fn sets_up_a_session(bench: &Workbench, command: &str) {
    let screen = bench.attach_sized(120, 40);
    screen.enter(&format!("{command} > ~/said 2>&1; echo $? > ~/status"));
    assert_eq!(bench.wait_for_file("home/status"), "0", "{}", bench.read("home/said"));
    assert_eq!(tmux(bench, WINDOWS), "1:edit.0\n1:edit.1_right\n2:logs.0");
    for (file, pane) in [("one", "edit.0"), ("two", "edit.1"), ("three", "logs.0")] {
        let id = tmux(bench, &format!("display -p -t work:{pane} #D"));
        let id = id[1..].parse::<u64>().unwrap() % 1_000_000;
        assert_eq!(bench.wait_for_file(&format!("home/{file}")), id.to_string());
    }
    screen.see(" edit ");
    assert_eq!(tmux(bench, "list-panes -s -t project -F #P"), "0");
}

#[test]
#[ignore = "needs the pinned tmuxinator"]
fn tmuxinator_sets_up_a_session() {
    let bench = with_stand_in(Sandbox::new());
    let (root, ruby) = (installed("tmuxinator/usr"), installed("callers/bin/ruby"));
    let launcher = format!(
        "#!/bin/sh\nGEM_PATH={root:?}/share/rubygems-integration/all RUBYLIB={root:?}/lib/ruby/vendor_ruby \
         exec {ruby:?} {root:?}/bin/tmuxinator \"$@\""
    );
    bench.script("tmuxinator", &launcher);
    let project = "name: work
windows:
  - edit:
      layout: main-vertical
      panes: [echo $SUPERTERM_PANE > ~/one, echo $SUPERTERM_PANE > ~/two]
  - logs: echo $SUPERTERM_PANE > ~/three
";
    bench.write("project/work.yml", project);
    // This version knows no tmux after 3.3a.
    sets_up_a_session(&bench, "tmuxinator start -p work.yml --suppress-tmux-version-warning=true");
    let said = bench.read("home/said");
    assert!(!said.contains("not supported") && !said.contains("can't find"), "{said}");
}

#[test]
#[ignore = "needs the pinned tmuxp"]
fn tmuxp_sets_up_a_session() {
    let bench = with_stand_in(Sandbox::new());
    // tmuxp would fill in the variable itself.
    bench.script("note", "#!/bin/sh\necho $SUPERTERM_PANE > ~/$1");
    let workspace = "session_name: work
windows:
  - window_name: edit
    layout: main-vertical
    options: {main-pane-width: 50}
    panes: [note one, note two]
  - window_name: logs
    panes: [note three]
";
    bench.write("project/work.yaml", workspace);
    sets_up_a_session(&bench, &format!("{:?} load -y work.yaml", installed("tmuxp/bin/tmuxp")));
}

#[test]
#[ignore = "needs the pinned fzf"]
fn fzf_chooses_in_a_popup() {
    let bench = with_stand_in(Sandbox::new());
    let screen = bench.attach();
    let fzf = format!("seq 700 720 | {:?} --tmux 60%", installed("callers/bin/fzf"));
    screen.enter(&format!("{fzf} > ~/chosen"));
    screen.see("21/21");
    assert_eq!(bench.panes().len(), 2);
    screen.send("713");
    screen.see(" 1/21");
    screen.send("\r");
    assert_eq!(bench.wait_for_file("home/chosen"), "713");
    until("the popup to close", || bench.panes().len() == 1);

    screen.enter(&format!("{fzf}; echo $? > ~/status"));
    screen.see("21/21");
    screen.send("\x03");
    assert_eq!(bench.wait_for_file("home/status"), "130");
}

/// The calls are those of vim-tmux-navigator and vim-slime.
#[test]
#[ignore = "needs the pinned vim"]
fn vim_moves_the_focus_and_sends_text_to_its_neighbour() {
    let bench = with_stand_in(Sandbox::new().with_tools());
    let script = r#"
        let g:tmux = 'tmux -S ' . split($TMUX, ',')[0]
        nnoremap <C-l> :call system(g:tmux . ' select-pane -t ' . shellescape($TMUX_PANE) . ' -R')<CR>
        function Send()
            call system('tmux -L default load-buffer -', getline(1) . "\n")
            call system('tmux -L default send-keys -X -t {right-of} cancel')
            call system('tmux -L default paste-buffer -d -t {right-of}')
            call setline(2, 'all sent')
        endfunction
        call setline(1, 'echo $((6 * 7))sent')"#;
    bench.write("project/moves.vim", script);
    let screen = bench.attach_sized(120, 30);
    tmux(&bench, "splitw -dh");
    screen.enter("vim -N -n -u moves.vim");
    screen.see("7))sent");
    screen.enter(":call Send()");
    bench.see("2", "42sent");
    screen.see("all sent");
    screen.send("\x0c");
    bench.expect("2", "focused", true);
}
