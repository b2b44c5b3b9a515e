//! When to look for the ports that a pane's program listens on. Nothing tells of a new one, and
//! looking starts processes on the host, so it is done less often the longer the pane is quiet.

use std::time::{Duration, Instant};

/// In the background, so that no key waits. tmux would show a failure in the pane.
pub const SCAN: &str =
    "run -b '/bin/sh \"$SUPERTERM_WIRING/ports\" #{pane_pid} >/dev/null 2>&1 || :'\n";
const SHORTEST_GAP: Duration = Duration::from_secs(3);
const LONGEST_GAP: Duration = Duration::from_secs(30);
/// What a scan is given to leave its result.
const SCAN_TIME: Duration = Duration::from_millis(500);

pub struct Scans {
    last: Instant,
    read_at: Option<Instant>,
}

impl Scans {
    pub fn new(now: Instant) -> Self {
        Self { last: now, read_at: None }
    }

    fn next(&self, last_used: Instant) -> Instant {
        let quiet = self.last.saturating_duration_since(last_used);
        self.last + quiet.clamp(SHORTEST_GAP, LONGEST_GAP)
    }

    pub fn deadline(&self, last_used: Instant) -> Instant {
        self.read_at.unwrap_or(self.next(last_used))
    }

    /// Whether it is time for a scan.
    pub fn take_scan(&mut self, last_used: Instant, now: Instant) -> bool {
        let is_due = self.next(last_used) <= now;
        if is_due {
            *self = Self { last: now, read_at: Some(now + SCAN_TIME) };
        }
        is_due
    }

    /// Whether it is time to read the last scan's result.
    pub fn take_reading(&mut self, now: Instant) -> bool {
        self.read_at.take_if(|at| *at <= now).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_pane_is_looked_at_less_and_less() {
        let start = Instant::now();
        let mut scans = Scans::new(start);
        let at = |second| start + Duration::from_secs(second);
        let quiet: Vec<_> = (0..110).filter(|now| scans.take_scan(start, at(*now))).collect();
        assert_eq!(quiet, [3, 6, 12, 24, 48, 78, 108]);
        assert!(scans.take_scan(at(110), at(111)));
    }
}
