//! A session with the tests' four agent CLIs at their prompts, and the status pane open.

use std::thread::sleep;
use std::time::Duration;

use crate::mux::Mux;
use crate::support::{Sandbox, Workbench};

pub const AGENTS: [&str; 4] = ["claude", "codex", "kimi", "pi"];
/// For the agents to finish drawing their replies.
pub const SETTLE: Duration = Duration::from_secs(10);
const IDLE: Duration = Duration::from_secs(20);

pub fn are_installed() -> bool {
    std::env::var_os("SUPERTERM_TEST_TOOLS").is_some()
}

/// Per second, once each agent has answered a prompt.
pub fn idle_wake_ups(mux: &Mux) -> Option<f64> {
    let bench = Workbench::within(Sandbox::new().with_agents());
    let screen = bench.attach_sized(200, 50);
    for agent in AGENTS {
        let pane = bench.run(&["pane", "new", "--agent", agent]);
        bench.run(&["pane", "ask", &pane, "hello"]);
    }
    screen.prefix("S");
    screen.see("Self-check");
    sleep(SETTLE);
    let before = mux.usage()?;
    sleep(IDLE);
    Some(mux.usage()?.wake_ups_since(&before) / IDLE.as_secs_f64())
}
