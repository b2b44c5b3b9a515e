//! The `[handoff]` table.

use std::num::NonZeroU32;

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HandoffSettings {
    pub check_returns: u8,
    pub check_seconds: NonZeroU32,
}
