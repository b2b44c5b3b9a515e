//! The frame cap. It holds back only what goes on changing: after a pause a few frames go out at
//! once, so that a new shell's prompt does not wait behind the frame that drew its border.

use std::time::{Duration, Instant};

const FRAME_TIME: Duration = Duration::from_millis(16);
/// How many frames a pause saves up.
const BURST: u32 = 8;

#[derive(Default)]
pub struct Pace {
    /// When the frames so far would have ended, had each taken `FRAME_TIME`.
    busy_until: Option<Instant>,
    /// None if a frame may go out at once.
    pub next_frame: Option<Instant>,
}

impl Pace {
    pub fn count_frame(&mut self, now: Instant) {
        let saved = FRAME_TIME * BURST;
        // Frames that skipped the cap are not made up for with a longer wait.
        let start = self.busy_until.map_or(now, |until| until.clamp(now, now + saved));
        self.busy_until = Some(start + FRAME_TIME);
        self.next_frame = (start + FRAME_TIME).checked_sub(saved);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many frames go out, when one is wanted every millisecond.
    fn frames(pace: &mut Pace, start: Instant, milliseconds: u64) -> u32 {
        let mut count = 0;
        for now in (0..milliseconds).map(|passed| start + Duration::from_millis(passed)) {
            if pace.next_frame.is_none_or(|time| time <= now) {
                pace.count_frame(now);
                count += 1;
            }
        }
        count
    }

    #[test]
    fn a_flood_is_capped_and_a_pause_lifts_the_cap() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        assert_eq!(frames(&mut pace, start, 1600), 100 + BURST);
        assert_eq!(frames(&mut pace, start + Duration::from_millis(1600), 160), 10);
        assert_eq!(frames(&mut pace, start + Duration::from_secs(2), BURST.into()), BURST);
    }

    #[test]
    fn hurried_frames_delay_the_next_by_one_frame_at_most() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        (0..100).for_each(|_| pace.count_frame(now));
        assert_eq!(pace.next_frame, Some(now + FRAME_TIME));
    }
}
