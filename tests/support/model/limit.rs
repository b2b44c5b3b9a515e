//! How each API says that a plan's limit is spent.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{Api, Request};

/// The header lines and the body of the 429.
pub fn refusal(request: &Request, message: &str, resets_at: u64) -> (String, Value) {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let retry_after = format!("retry-after: {}", resets_at.saturating_sub(now));
    let spent = json!({"type": "usage_limit_reached", "message": message, "plan_type": "plus", "resets_at": resets_at});
    let (headers, error) = match request.api {
        // Claude Code reads these only with a subscription's token.
        Api::Messages => (
            vec![
                retry_after,
                "anthropic-ratelimit-unified-status: rejected".into(),
                "anthropic-ratelimit-unified-representative-claim: five_hour".into(),
                format!("anthropic-ratelimit-unified-reset: {resets_at}"),
            ],
            json!({"type": "rate_limit_error", "message": message}),
        ),
        Api::Responses => (
            vec![
                "x-codex-primary-used-percent: 100.0".into(),
                "x-codex-primary-window-minutes: 300".into(),
                format!("x-codex-primary-reset-at: {resets_at}"),
            ],
            spent,
        ),
        Api::Chat => (vec![retry_after], spent),
    };
    (headers.join("\r\n") + "\r\n", json!({"type": "error", "error": error}))
}
