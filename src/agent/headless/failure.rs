//! Sorts the CLIs' errors by cause, and says what to do about each.

use super::oldest_version;
use crate::agent::catalog::Agent;
use crate::protocol::run::{Cause, Failure};

/// Tried in order: a spent quota often comes as a 429 or a 403.
const SIGNS: [(Cause, &[&str]); 4] = [
    (
        Cause::Quota,
        &[
            "402",
            "quota",
            "billing",
            "credit balance",
            "insufficient balance",
            "usage limit",
            "spend limit",
            "hit your",
        ],
    ),
    (Cause::RateLimit, &["429", "rate limit", "too many requests"]),
    (
        Cause::Login,
        &[
            "401",
            "403",
            "unauthorized",
            "authentication",
            "auth error",
            "api key",
            "login",
            "log in",
            "logged in",
            "sign in",
            "oauth",
        ],
    ),
    (
        Cause::Network,
        &[
            "connection",
            "connect",
            "network",
            "fetch failed",
            "error sending request",
            "disconnected",
            "timed out",
            "econnrefused",
            "econnreset",
            "enotfound",
        ],
    ),
];

pub fn new(agent: &Agent, cause: Cause, message: impl Into<String>) -> Failure {
    let Agent { title, name, .. } = agent;
    let install = agent.install.as_ref().map(|how| format!(": {how}")).unwrap_or(".".into());
    let remedy = match cause {
        Cause::Login => format!("Open {title} in a pane and log in, or check its API key."),
        Cause::Quota => {
            format!("Check the plan or credit that {title} uses, or choose another agent.")
        }
        Cause::RateLimit => "Wait a little and send it again, or choose another model.".into(),
        Cause::Model => "Send it again, or choose another model.".into(),
        Cause::Network => "Check the connection and any proxy, then send it again.".into(),
        Cause::Crash => {
            format!("Send it again. If it fails again, see whether `{name}` works in a pane.")
        }
        Cause::Stall => "Send it again; the conversation so far is kept.".into(),
        Cause::Missing => format!("Install {title}{install}"),
        Cause::TooOld => format!("Update {title}{install}"),
        Cause::Unconfined => crate::agent::confine::NO_MEANS_REMEDY.into(),
        Cause::Setup => "Change the run's directory, permission or agent, or start afresh.".into(),
    };
    Failure::new(cause, message, remedy)
}

/// A failure from the CLI's `message`. `code` is whatever else it gave: a status, an error's name.
pub fn classify(agent: &Agent, code: &str, message: &str, otherwise: Cause) -> Failure {
    let cause = cause_in(&format!("{code} {message}")).unwrap_or(otherwise);
    new(agent, cause, if message.is_empty() { code } else { message })
}

/// The failure of a CLI that exited before it opened a conversation.
pub fn at_start(agent: &Agent, message: &str) -> Failure {
    let about_model = message.to_lowercase().split_whitespace().any(|word| word == "model");
    classify(agent, "", message, if about_model { Cause::Model } else { Cause::Crash })
}

/// The failure for a CLI that is older than its adapter knows, if it is.
pub fn too_old(agent: &Agent, version: &str) -> Option<Failure> {
    let oldest = oldest_version(agent.wiring)?;
    let numbers =
        |text: &str| text.split(['.', '-']).map_while(|n| n.parse().ok()).collect::<Vec<u64>>();
    let message = format!("{} {version} is too old: runs need {oldest} or later", agent.title);
    let found = numbers(version);
    (!found.is_empty() && found < numbers(oldest)).then(|| new(agent, Cause::TooOld, message))
}

/// The cause that a CLI's or a provider's own words for an error point to.
pub fn cause_in(text: &str) -> Option<Cause> {
    // Whole words only, so that a port or a request id is never taken for a status.
    let mut words = String::from(" ");
    let mut after_lower = false;
    for c in text.chars() {
        if after_lower && c.is_uppercase() {
            words.push(' ');
        }
        after_lower = c.is_lowercase();
        words.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    words.push(' ');
    let has = |sign: &&str| words.contains(&format!(" {sign} "));
    let cause = SIGNS.iter().find(|(_, signs)| signs.iter().any(has)).map(|(cause, _)| *cause);
    // A provider that answered was reached, whatever its answer speaks of.
    let answered = ["400", "404", "500", "502", "503", "529"].iter().any(has);
    cause.filter(|cause| *cause != Cause::Network || !answered)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::catalog::Catalog;

    #[test]
    fn errors_are_sorted_by_their_words() {
        for (text, cause) in [
            ("429 You exceeded your current quota", Some(Cause::Quota)),
            ("usageLimitExceeded", Some(Cause::Quota)),
            ("429 You've hit your limit · resets 6:34am (UTC)", Some(Cause::Quota)),
            ("provider.rate_limit", Some(Cause::RateLimit)),
            ("unexpected status 401 Unauthorized", Some(Cause::Login)),
            ("Not logged in · Please run /login", Some(Cause::Login)),
            ("error sending request for url (http://127.0.0.1:40129/v1)", Some(Cause::Network)),
            ("503 upstream connect error", None),
            ("request req_a401b failed", None),
        ] {
            assert_eq!(cause_in(text), cause, "{text}");
        }
    }

    #[test]
    fn versions_are_compared_as_numbers() {
        let catalog = Catalog::new(&Default::default());
        let old = |version| too_old(catalog.get("pi").unwrap(), version).is_some();
        assert_eq!(["1.9.0", "1.11.0", "1.12.0-beta", "dev"].map(old), [true, false, false, false]);
    }
}
