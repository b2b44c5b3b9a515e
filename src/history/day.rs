//! Dates on the user's own calendar.

use std::fmt;
use std::mem::MaybeUninit;
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use time::{Date, Duration, OffsetDateTime, UtcOffset};

/// A day in the local time zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(Date);

impl Day {
    pub fn of(moment: SystemTime) -> Self {
        Self(local(moment).date())
    }

    pub fn today() -> Self {
        Self::of(SystemTime::now())
    }

    /// The first of the `count` days that end with this one.
    pub fn first_of_last(self, count: u32) -> Self {
        Self(self.0.saturating_sub(Duration::days(i64::from(count) - 1)))
    }

    /// A moment as its day and its time on the clock.
    pub fn with_clock(moment: SystemTime) -> String {
        let local = local(moment);
        format!("{} {:02}:{:02}", local.date(), local.hour(), local.minute())
    }

    /// The same, followed by the zone, such as `UTC+8`.
    pub fn with_clock_and_zone(moment: SystemTime) -> String {
        let offset = local(moment).offset();
        let sign = if offset.is_negative() { '-' } else { '+' };
        let zone = match (offset.whole_hours().abs(), offset.minutes_past_hour().abs()) {
            (0, 0) => String::new(),
            (hours, 0) => format!("{sign}{hours}"),
            (hours, minutes) => format!("{sign}{hours}:{minutes:02}"),
        };
        format!("{} UTC{zone}", Self::with_clock(moment))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Serialize for Day {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// With the offset that held at that moment. One that no calendar has passes for 1970.
pub(super) fn local(moment: SystemTime) -> OffsetDateTime {
    let since_epoch = moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let seconds = since_epoch.as_secs().cast_signed();
    let mut parts = MaybeUninit::<libc::tm>::zeroed();
    // SAFETY: both pointers are valid, and zeroes are a valid `tm` if the call fails.
    let parts = unsafe {
        libc::localtime_r(&seconds, parts.as_mut_ptr());
        parts.assume_init()
    };
    let offset = UtcOffset::from_whole_seconds(parts.tm_gmtoff as i32).unwrap_or(UtcOffset::UTC);
    let utc = OffsetDateTime::from_unix_timestamp(seconds).ok();
    utc.and_then(|utc| utc.checked_to_offset(offset)).unwrap_or(OffsetDateTime::UNIX_EPOCH)
}
