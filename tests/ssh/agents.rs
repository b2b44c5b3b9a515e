//! The four real CLIs in remote panes.

use crate::shell;
use crate::support::sshd::with_host;
use crate::support::{Sandbox, Workbench};

fn keys(bench: &Workbench, id: &str, keys: &str) {
    bench.run(&["pane", "send", id, keys, "--keys"]);
}

/// State, Shift+Enter, and a turn that ends while the link is down.
fn converse(agent: &str, typed: bool) {
    let (bench, sshd) = with_host(Sandbox::new().with_agents());
    let project = bench.project().display().to_string();
    let id = &if typed {
        let id = shell(&bench, "box-ssh");
        bench.enter(&id, &format!("cd {project}; {agent}"));
        id
    } else {
        bench.run(&["pane", "new", "--host", "box", "--cwd", &project, "--agent", agent, "--tab"])
    };
    bench.expect(id, "agent", agent);
    bench.expect(id, "state", "idle");
    assert!(bench.fail(&["pane", "sleep", id]).contains("works only on this machine"));
    // Pi reports before it takes input.
    if agent == "pi" {
        bench.see(id, "m1");
    }

    bench.run(&["pane", "send", id, "first"]);
    bench.see(id, "first");
    keys(&bench, id, "S-Enter");
    bench.enter(id, "second @@hold turn@@ @@say finished@@ now");
    bench.model().wait_for(|request| request.prompt().contains("first\nsecond"));
    bench.expect(id, "state", "working");

    sshd.cut();
    bench.expect(id, "state", "disconnected");
    bench.model().release("turn");
    std::thread::sleep(std::time::Duration::from_secs(1));
    sshd.mend();
    bench.expect(id, "state", "done");

    bench.run(&["pane", "send", id, "third"]);
    bench.see(id, "third");
    keys(&bench, id, "S-Enter");
    bench.enter(id, "fourth @@status 400@@ now");
    bench.model().wait_for(|request| request.prompt().contains("third\nfourth"));
    bench.expect(id, "state", "error");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn claude() {
    converse("claude", true);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn codex() {
    converse("codex", false);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn kimi() {
    converse("kimi", true);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn pi() {
    converse("pi", false);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn claude_is_blocked_by_an_approval_until_it_is_dismissed() {
    let (bench, _sshd) = with_host(Sandbox::new().with_agents());
    let project = bench.project().display().to_string();
    let place = ["pane", "new", "--host", "box", "--cwd", &project];
    let id = &bench
        .run(&[&place[..], &["--agent", "claude", "--", "--permission-mode", "manual"]].concat());
    bench.expect(id, "state", "idle");
    bench.enter(id, "do @@sh python3 -V >x@@ now");
    bench.expect(id, "detail", "needs approval");
    keys(&bench, id, "Escape");
    bench.expect(id, "state", "idle");
}
