//! Which route a skill runs on.

use crate::config::Config;
use crate::protocol::{Pin, Route};

/// The row for every child that has no pin of its own.
pub const OTHER: &str = "other";

pub fn pin<'a>(config: &'a Config, row: &str) -> &'a Pin {
    let written = config.skills.iter().find(|(name, _)| name.eq_ignore_ascii_case(row));
    written.map_or(&Pin::Default, |(_, pin)| pin)
}

/// The skill's pin, else that of the [`OTHER`] row. None means the parent's route.
pub fn resolve<'a>(config: &'a Config, skill: Option<&str>) -> Option<&'a Route> {
    let mut pins = skill.into_iter().chain([OTHER]).map(|row| pin(config, row));
    match pins.find(|pin| **pin != Pin::Default)? {
        Pin::Route(route) => Some(route),
        Pin::Default | Pin::Parent => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_comes_before_the_other_row_and_that_before_the_parent() {
        let resolved = |own: &str, other: &str, skill| {
            let mut config = Config::defaults().unwrap();
            let rows = [("Debugging", own), (OTHER, other)].into_iter();
            let rows = rows.filter(|(_, pin)| !pin.is_empty());
            config.skills = rows.map(|(row, pin)| (row.into(), pin.parse().unwrap())).collect();
            resolve(&config, skill).map_or("the parent's".into(), Route::to_string)
        };
        for (own, other, wanted) in [
            ("claude:opus", "pi:small", "claude:opus"),
            ("claude:opus", "parent", "claude:opus"),
            ("claude", "", "claude"),
            ("default", "pi:small", "pi:small"),
            ("", "pi:small", "pi:small"),
            ("Parent", "pi:small", "the parent's"),
            ("", "parent", "the parent's"),
            ("default", "default", "the parent's"),
            ("", "", "the parent's"),
        ] {
            assert_eq!(resolved(own, other, Some("debugging")), wanted, "{own:?} {other:?}");
        }
        assert_eq!(resolved("claude:opus", "pi:small", None), "pi:small");
        assert_eq!(resolved("claude:opus", "", None), "the parent's");
    }
}
