//! The `[prices]` table.

use serde::Deserialize;

/// What a million of a model's tokens cost.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Dollars,
    pub output: Dollars,
    /// By default that of other input, as is `cache_write`.
    pub cache_read: Option<Dollars>,
    pub cache_write: Option<Dollars>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

impl Dollars {
    pub fn amount(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let is_price = amount.is_finite() && amount >= 0.0;
        is_price.then_some(Self(amount)).ok_or("a price is a number of dollars, zero or more")
    }
}
