//! Links and labels on what a pane shows, and the directory as the user typed it.

use std::os::unix::fs::symlink;

use rustix::process::Signal;

use crate::copying::expect_copied;
use crate::probe::{Probe, probed};
use crate::support::*;
use crate::worktrees::{git, in_git};

fn press_label(screen: &Screen, letter: &str) {
    screen.prefix("\t");
    screen.see("Shift+label open");
    screen.send(letter);
    screen.lose("Shift+label open");
}

#[test]
fn a_url_that_wraps_in_a_split_is_one_link_and_has_one_label() {
    let mut bench = Workbench::new();
    bench.script("browser", "#!/bin/sh\nprintf '%s\\n' \"$@\" > ../visited\n");
    bench.set("BROWSER", "browser");
    let screen = bench.attach_sized(200, 50);
    let probe = Probe::open(&bench, &["--split", "right"]);
    let url = format!("https://example.com/$(id)?a=1&b={}", "x".repeat(223));
    probe.set(format!("Log in at {url}.\n"));
    screen.see_bytes(&format!("\x1b]8;id=wrapped;{url}\x1b\\"));

    press_label(&screen, "a");
    expect_copied(&screen, &url);
    press_label(&screen, "A");
    assert_eq!(bench.wait_for_file("visited"), url);
    assert!(bench.fail(&["pane", "open", "file:///x"]).contains("only http and https"));
}

#[test]
fn a_label_opens_a_file_at_its_line_or_a_commit_and_a_copy_keeps_tabs() {
    let mut bench = in_git(Workbench::new());
    bench.script("nano", "#!/bin/sh\necho \"$@\" > ../edited\n");
    bench.set("EDITOR", "nano");
    bench.set("GIT_PAGER", "cat");
    bench.set("SSH_CONNECTION", "127.0.0.1 1 127.0.0.1 22");
    let (screen, probe) = probed(&bench);
    assert!(bench.fail(&["pane", "open", "gone.rs:1"]).contains("there is no gone.rs"));
    assert!(bench.fail(&["pane", "open", "http://localhost"]).contains("no browser"));
    let commit = git(&bench, &["rev-parse", "--short", "HEAD"]);
    probe.set(format!("\tcc -o 42\n{commit} b/greeting.txt:2:1\n"));
    screen.prefix("[?c+ -o \\d\rVy");
    expect_copied(&screen, "\tcc -o 42\n");

    press_label(&screen, "S");
    screen.see("+three");
    screen.see("Enter closes this pane.");
    screen.send("\r");
    screen.see("cc -o 42");
    press_label(&screen, "A");
    let file = bench.project().join("greeting.txt");
    assert_eq!(bench.wait_for_file("edited"), format!("+2 {}", file.display()));
}

#[test]
fn labels_lie_on_their_text_in_the_compact_look_and_in_a_popup() {
    let bench = Workbench::new();
    bench.configure("compact = true");
    let screen = bench.attach();
    let label = |name: &str| {
        screen.enter(&format!("clear; echo {name}$((6 * 7)).rs"));
        let place = screen.see(&format!("{name}42.rs"));
        screen.prefix("\t");
        assert_eq!(screen.see(&format!("a{}42.rs", &name[1..])), place);
        screen.send("a");
        expect_copied(&screen, &format!("{name}42.rs"));
    };
    label("below");
    screen.prefix("O");
    screen.see("x close");
    label("over");
}

#[test]
fn a_directory_keeps_the_name_that_it_was_reached_by() {
    let bench = Workbench::new();
    bench.write("deep/real/file", "");
    let [real, link] = ["deep/real", "home/link"].map(|path| bench.root().join(path));
    symlink(&real, &link).unwrap();
    let is_in = |pane: &str, directory: &std::path::Path| {
        bench.enter(pane, "echo \"in $PWD.\"");
        bench.see(pane, &format!("in {}.", directory.display()));
        bench.expect(pane, "cwd", directory.to_str().unwrap());
    };
    let named = bench.run(&["pane", "new", "--tab", "--cwd", "~/link"]);
    is_in(&named, &link);

    let shell = bench.run(&["pane", "new", "--tab", "--cwd", "."]);
    bench.enter(&shell, "cd ~/link");
    is_in(&shell, &link);
    let split = bench.run(&["pane", "new", "--split", "down"]);
    is_in(&split, &link);
    bench.enter(&split, "cd -P .");
    is_in(&split, &real);

    bench.kill_server(Signal::TERM);
    bench.run(&["pane", "new", "--tab"]);
    bench.enter(&named, "echo \"again in $PWD.\"");
    bench.see(&named, &format!("again in {}.", link.display()));
}
