//! Three sessions, of which one is attached with its sidebar open.

use std::thread::sleep;
use std::time::Duration;

use crate::mux::Mux;
use crate::support::Workbench;

/// For the sessions to finish saving what they began with.
const SETTLE: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(20);

/// Per second, of all three servers and the client.
pub fn idle_wake_ups(mux: &Mux) -> Option<f64> {
    let bench = Workbench::new();
    let screen = bench.attach_sized(200, 50);
    for name in ["second", "third"] {
        bench.run(&["-s", name, "session", "start"]);
    }
    screen.prefix("B");
    screen.see("second");
    screen.see("third");
    sleep(SETTLE);
    let before = mux.usage()?;
    sleep(IDLE);
    Some(mux.usage()?.wake_ups_since(&before) / IDLE.as_secs_f64())
}
