//! A command that a pane's shell has run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Counts a pane's commands from 1, and is never used again.
    pub number: u64,
    pub command: String,
    /// Plain text, with no line break at its end.
    pub output: String,
    pub status: i32,
    #[serde(rename = "seconds", with = "seconds")]
    pub duration: Duration,
}

impl Record {
    /// The duration in a few characters.
    pub fn took(&self) -> String {
        match self.duration.as_secs() {
            0 => format!("{}ms", self.duration.as_millis()),
            1..60 => format!("{:.1}s", self.duration.as_secs_f64()),
            seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
            seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        }
    }
}

mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(duration.as_secs_f64())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(from)?).map_err(de::Error::custom)
    }
}
