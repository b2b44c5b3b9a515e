//! Sorts the CLIs' errors by cause, and says what to do about each.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::oldest_version;
use crate::agent::catalog::Agent;
use crate::agent::pane::unix_time;
use crate::calendar::coming_time;
use crate::protocol::run::{Cause, Failure};

/// A rate limit that lasts longer than this is a spent plan, whatever the provider calls it.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(300);

/// Tried in order: a spent quota often comes as a 429 or a 403, and a limit for each minute can
/// speak of a quota or of billing.
const SIGNS: [(Cause, &[&str]); 5] = [
    (Cause::RateLimit, &["not your usage limit", "per minute", "per min", "check quota"]),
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
            "out of extra usage",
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
            "keychain",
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
        Cause::Policy => "Ask its administrator, or choose another permission or agent.".into(),
        Cause::Setup => "Change the run's directory, permission or agent, or start afresh.".into(),
    };
    Failure::new(cause, message, remedy)
}

/// A failure from the CLI's `message`. `code` is whatever else it gave: a status, an error's name.
pub fn classify(agent: &Agent, code: &str, message: &str, otherwise: Cause) -> Failure {
    let cause = cause_in(&format!("{code} {message}")).unwrap_or(otherwise);
    new(agent, cause, if message.is_empty() { code } else { message })
}

/// `failure`, given that the provider refuses until `resets_at`, in seconds since 1970.
pub fn until(agent: &Agent, failure: Failure, resets_at: Option<u64>) -> Failure {
    let (now, Some(at)) = (SystemTime::now(), unix_time(resets_at)) else { return failure };
    if !(failure.cause == Cause::Quota || failure.cause == Cause::RateLimit && is_far(resets_at)) {
        return failure;
    }
    let remedy = format!(
        "The limit of the plan that {} uses resets at {}. Send it again then, or choose another agent.",
        agent.title,
        coming_time(at, now)
    );
    Failure { cause: Cause::Quota, remedy, resets_at, ..failure }
}

/// Whether a reset is too far away for a CLI to be left waiting for it.
pub fn is_far(resets_at: Option<u64>) -> bool {
    resets_at > Some(from_now(LONGEST_RATE_LIMIT.as_secs()))
}

/// The moment that is `seconds` away, in seconds since 1970.
pub fn from_now(seconds: u64) -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    now.as_secs().saturating_add(seconds)
}

/// Adds to the remedy of a failed login that may lie in a Mac's keychain, where logging in again
/// does not help.
pub fn mind_keychain(agent: &Agent, is_on_mac: bool, failure: &mut Failure) {
    let may_be_locked = is_on_mac || failure.message.to_lowercase().contains("keychain");
    let remedy = agent.wiring.cli().and_then(|cli| cli.run_profile().keychain_remedy);
    if let Some(remedy) = remedy.filter(|_| failure.cause == Cause::Login && may_be_locked) {
        failure.remedy +=
            &format!(" If the Mac's keychain is locked, as it is over SSH, {remedy}.");
    }
}

/// The failure of a CLI that exited before it opened a conversation.
pub fn at_start(agent: &Agent, message: &str) -> Failure {
    let signs = ["your organization", "managed settings", "enterprise mcp config"];
    if signs.iter().any(|sign| message.to_lowercase().contains(sign)) {
        return new(agent, Cause::Policy, message);
    }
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
            ("400 You're out of extra usage.", Some(Cause::Quota)),
            ("provider.rate_limit", Some(Cause::RateLimit)),
            ("Server is limiting requests (not your usage limit)", Some(Cause::RateLimit)),
            ("429 on tokens per min (TPM). See /account/billing", Some(Cause::RateLimit)),
            ("429 Resource has been exhausted (e.g. check quota).", Some(Cause::RateLimit)),
            ("429 Quota exceeded: RequestsPerMinutePerProject", Some(Cause::RateLimit)),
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
    fn a_rate_limit_is_a_spent_plan_only_if_it_lasts() {
        let catalog = Catalog::new(&Default::default());
        let agent = catalog.get("pi").unwrap();
        let (soon, late) = (Some(from_now(60)), Some(from_now(7200)));
        for (cause, at, wanted) in [
            (Cause::RateLimit, soon, (Cause::RateLimit, None)),
            (Cause::RateLimit, late, (Cause::Quota, late)),
            (Cause::Quota, soon, (Cause::Quota, soon)),
            (Cause::Quota, Some(u64::MAX), (Cause::Quota, None)),
            (Cause::Model, late, (Cause::Model, None)),
        ] {
            let failure = until(agent, new(agent, cause, "no"), at);
            assert_eq!((failure.cause, failure.resets_at), wanted);
        }
    }

    #[test]
    fn a_failed_login_on_a_mac_names_the_keychain() {
        let catalog = Catalog::new(&Default::default());
        let hints = |name, is_on_mac, message| {
            let agent = catalog.get(name).unwrap();
            let mut failure = classify(agent, "", message, Cause::Model);
            mind_keychain(agent, is_on_mac, &mut failure);
            ["unlock-keychain", "CLAUDE_CODE_OAUTH_TOKEN"].map(|it| failure.remedy.contains(it))
        };
        assert_eq!(hints("claude", true, "Not logged in"), [true, true]);
        assert_eq!(hints("codex", false, "the Keychain is locked"), [true, false]);
        assert_eq!(hints("claude", false, "Not logged in"), [false, false]);
        assert_eq!(hints("claude", true, "500"), [false, false]);
        assert_eq!(hints("pi", true, "401"), [false, false]);
    }

    #[test]
    fn versions_are_compared_as_numbers() {
        let catalog = Catalog::new(&Default::default());
        let old = |version| too_old(catalog.get("pi").unwrap(), version).is_some();
        assert_eq!(["1.9.0", "1.11.0", "1.12.0-beta", "dev"].map(old), [true, false, false, false]);
    }
}
