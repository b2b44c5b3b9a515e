//! Connecting, logging in and closing, by keys alone.

use crate::setup;
use crate::support::sshd::PASSWORD;
use crate::support::{Screen, until};

fn choose(screen: &Screen, title: &str, search: &str) {
    screen.see(title);
    screen.enter(search);
}

fn open_host(screen: &Screen) {
    screen.prefix("a");
    choose(screen, "Launch", "ssh");
    choose(screen, "box-ssh", "box");
    screen.see("check connection");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_new_host_with_a_password_asks_once_and_keeps_no_secret() {
    let (bench, sshd) = setup();
    sshd.write("known_hosts", "");
    sshd.configure_server("PasswordAuthentication yes\nPubkeyAuthentication no");
    let screen = bench.attach();
    open_host(&screen);
    screen.enter("/missing");
    screen.see("SHA256:");
    screen.enter("yes");
    screen.see("password:");
    screen.send(PASSWORD);
    screen.see("••••••");
    screen.enter("");
    screen.see("no such directory");
    screen.enter("\x15~");
    choose(&screen, "Connected", "");
    screen.see("2 shell · box:");
    bench.expect("2", "state", "idle");
    screen.prefix("\"");
    bench.expect("3", "state", "idle");
    assert_eq!((sshd.logins(), bench.pane("3")["host"].as_str()), (1, Some("box")));

    // Nothing pops up unasked, and one login brings both back.
    sshd.cut();
    sshd.mend();
    for id in ["2", "3"] {
        bench.expect(id, "detail", "needs login");
    }
    screen.send("rx");
    screen.enter("");
    screen.see("password:");
    screen.enter(PASSWORD);
    for id in ["2", "3"] {
        bench.expect(id, "state", "idle");
    }
    assert!(!sshd.read("log").contains("Failed password"));

    assert!(!screen.output().contains(PASSWORD));
    let mut grep = bench.command("grep");
    grep.args(["-rq", "-D", "skip", PASSWORD]).arg(bench.root()).arg(sshd.path(""));
    assert_eq!(grep.status().unwrap().code(), Some(1));
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_passphrase_is_asked_for_and_closing_offers_to_leave() {
    let (bench, sshd) = setup();
    sshd.keygen(&["-q", "-p", "-P", "", "-N", "two words", "-f", "id"]);
    assert!(bench.fail(&["ssh", "check", "box"]).contains("authentication failed"));
    let screen = bench.attach();
    open_host(&screen);
    screen.enter("");
    screen.see("Enter passphrase");
    screen.enter("two words");
    choose(&screen, "Connected", "");
    bench.expect("2", "state", "idle");
    screen.enter("kept=$((6*7))");
    bench.see("2", "kept=");

    screen.prefix("x");
    choose(&screen, "Leave it running", "leave");
    screen.lose("box:");
    open_host(&screen);
    screen.enter("");
    choose(&screen, "Adopt shell", "adopt");
    screen.see("3 shell");
    bench.expect("3", "state", "idle");
    screen.enter("echo is $kept");
    screen.see("is 42");

    screen.prefix("x");
    choose(&screen, "End it", "");
    until("it has ended", || sshd.kept().is_empty());
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_program_learns_the_colours_and_keeps_the_mouse_across_a_cut() {
    let (bench, sshd) = setup();
    let screen = bench.attach();
    let script = r"stty raw -echo; printf '\033]11;?\007\033[?1000;1006h'; cat -v";
    let id = &bench.run(&["pane", "new", "--tab", "--host", "box", "--", "sh", "-c", script]);
    assert_eq!(bench.see(id, "^G").matches("]11;rgb:").count(), 1);
    sshd.cut();
    screen.see("disconnected");
    sshd.mend();
    screen.lose("disconnected");
    screen.click(5, 6);
    screen.see("[<0;5;5M");
}
