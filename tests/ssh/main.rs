//! Remote panes and runs, against a real sshd and a real tmux.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
pub mod support;

mod agents;
mod connecting;
mod conversations;
mod everyday;
mod interface;
mod links;
mod moving;
mod outages;
mod panes;
mod review;
mod runs;
mod work;

use support::sshd::{Sshd, with_host};
use support::{PROMPT, Sandbox, Workbench};

/// The same host, through each transport.
const HOSTS: [&str; 2] = ["box", "box-ssh"];

fn setup() -> (Workbench, Sshd) {
    with_host(Sandbox::new().with_tools())
}

/// Opens a shell on `host`, in a tab of its own.
#[track_caller]
fn shell(bench: &Workbench, host: &str) -> String {
    let id = bench.run(&["pane", "new", "--host", host, "--tab"]);
    bench.see(&id, PROMPT);
    id
}
