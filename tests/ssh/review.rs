//! The review of a checkout on a host.

use rustix::process::Signal;

use crate::support::sshd::with_far_host;
use crate::support::{PROMPT, Sandbox, until};

const COMMIT: &str =
    "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first";

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn the_hosts_changes_are_shown_kept_current_and_sent_back_with_notes() {
    let (bench, sshd, far) = with_far_host(Sandbox::new().with_agents());
    bench.sh("git init -q; echo here >local-change");
    far.write("project/src/lib.rs", "fn old() {}\n");
    let inside = far.project().join("src").display().to_string();
    let screen = bench.attach_sized(200, 50);
    let id = &bench.run(&["pane", "new", "--host", "box", "--cwd", &inside, "--tab"]);
    bench.see(id, PROMPT);
    assert!(bench.fail(&["review", id]).contains("is not in git"));

    far.sh(COMMIT);
    far.write("project/src/lib.rs", "fn newer() {}\n");
    screen.prefix("v");
    screen.see("fn newer()");
    screen.see(&format!("uncommitted in box:{} ", far.project().display()));
    assert!(!screen.text().contains("local-change"));
    far.write("project/added", "a second file\n");
    screen.send("R");
    screen.see("2 files");

    sshd.cut();
    screen.send("R");
    screen.see("box: unreachable");
    sshd.mend();
    screen.see("2 files");

    screen.send("r");
    screen.send("Rename it.");
    screen.see("Rename it.");
    screen.enter("");
    let heading = format!("I reviewed the changes in {}. ", far.project().display());
    bench.model().wait_for(|request| request.mentions(&heading) && request.mentions("Rename it."));

    screen.send("o");
    until("a shell has opened", || {
        bench.panes().iter().filter(|it| it["host"] == "box").count() == 2
    });
    bench.kill_server(Signal::TERM);
    let screen = bench.attach_sized(200, 50);
    screen.see("uncommitted in box:");
}
