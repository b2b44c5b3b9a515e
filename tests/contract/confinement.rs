//! `superterm internal confine`, with no agent in the way.

use std::process::Stdio;

use superterm::agent::confine;

use crate::harness::{SUPERTERM, eventually, processes};
use crate::support::Sandbox;

/// This is all that the supervisor sees of a server that was killed.
#[test]
fn everything_ends_when_nobody_listens_any_more() {
    let sandbox = Sandbox::new();
    let tool = sandbox.script(
        "stubborn",
        "#!/bin/sh\ntrap '' TERM\ntouch $1\nfor _ in $(seq 300); do sleep 1; done\n",
    );
    let tool = tool.to_str().unwrap();
    let prefix = confine::supervision(SUPERTERM.as_ref());
    let mut command = sandbox.command(&prefix[0]);
    command.args(&prefix[1..]).args(["sh", "-c", &format!("({tool} orphan &); {tool} child")]);
    let mut supervisor = command.stderr(Stdio::piped()).spawn().unwrap();
    eventually("both began", || {
        ["orphan", "child"].iter().all(|name| sandbox.project().join(name).exists())
    });
    drop(supervisor.stderr.take());
    supervisor.wait().unwrap();
    assert_eq!(processes(tool), [""; 0]);
}
