//! Dates and times of day in the user's own time zone.

use std::fmt;
use std::mem::MaybeUninit;
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use time::{Date, Duration, OffsetDateTime, UtcOffset};

/// Up to here, a time of day needs no date.
const SAME_DAY: Duration = Duration::hours(20);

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

/// A coming moment for the user's own screen, such as `14:30`, or `Jan 3 14:30` if it is far off.
pub fn coming_time(moment: SystemTime, now: SystemTime) -> String {
    let local = local(moment);
    match moment > now + SAME_DAY {
        true => format!("{:.3} {} {}", local.month().to_string(), local.day(), time_of_day(local)),
        false => time_of_day(local),
    }
}

/// A moment such as `2027-01-03 14:30`.
pub fn date_and_time(moment: SystemTime) -> String {
    let local = local(moment);
    format!("{} {}", local.date(), time_of_day(local))
}

/// A moment for readers who may be elsewhere, such as `2027-01-03 14:30 UTC+8`.
pub fn date_time_and_zone(moment: SystemTime) -> String {
    let offset = local(moment).offset();
    let sign = if offset.is_negative() { '-' } else { '+' };
    let zone = match (offset.whole_hours().abs(), offset.minutes_past_hour().abs()) {
        (0, 0) => String::new(),
        (hours, 0) => format!("{sign}{hours}"),
        (hours, minutes) => format!("{sign}{hours}:{minutes:02}"),
    };
    format!("{} UTC{zone}", date_and_time(moment))
}

fn time_of_day(local: OffsetDateTime) -> String {
    format!("{:02}:{:02}", local.hour(), local.minute())
}

/// A moment with the offset that held then. One that no calendar has passes for 1970.
pub fn local(moment: SystemTime) -> OffsetDateTime {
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
