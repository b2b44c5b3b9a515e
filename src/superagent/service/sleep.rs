//! Noticing that the machine has slept: the clock went on, and the process's own time did not.

use std::time::Instant;

use crate::superagent::model::Millis;

/// A smaller difference between the two is drift.
const LEAST: Millis = 1_000;

pub struct SleepWatch {
    clock: Millis,
    awake: Instant,
}

impl SleepWatch {
    pub fn new(clock: Millis, awake: Instant) -> Self {
        Self { clock, awake }
    }

    /// How long the machine has slept since the last look, if it has.
    pub fn look(&mut self, clock: Millis, awake: Instant) -> Option<Millis> {
        let last = std::mem::replace(self, Self::new(clock, awake));
        let time_awake = (awake - last.awake).as_millis() as Millis;
        Some(clock.saturating_sub(last.clock + time_awake)).filter(|slept| *slept >= LEAST)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_time_that_the_process_did_not_live_through_is_sleep() {
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        let mut watch = SleepWatch::new(0, start);
        assert_eq!(watch.look(60_200, after(60)), None);
        assert_eq!(watch.look(3_670_200, after(70)), Some(3_600_000));
        assert_eq!(watch.look(1_000, after(71)), None, "the clock was set back");
    }
}
