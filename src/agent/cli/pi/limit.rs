//! When a provider that has refused Pi will answer again.

use serde_json::Value;

use crate::agent::headless::failure;

/// The time that an error's text gives, in seconds since 1970.
pub fn in_message(message: &str) -> Option<u64> {
    let number_after = |start: &str| {
        let rest = message.split_once(start)?.1.trim_start();
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok().map(u64::from)
    };
    // Pi rounds to the nearest minute.
    let rounded = || Some(number_after("Try again in ~")? * 60 + 30);
    let wait = || rounded().or_else(|| number_after("Server requested"));
    number_after("\"resets_at\":").or_else(|| wait().map(failure::from_now))
}

/// The time that a refusal's headers give: those of a Claude plan, a ChatGPT plan, or any other.
pub fn in_headers(headers: &Value) -> Option<u64> {
    let number = |name: &str| headers[name].as_str()?.parse::<f64>().ok().map(|it| it as u64);
    let of_claude = number("anthropic-ratelimit-unified-reset")
        .filter(|_| headers["anthropic-ratelimit-unified-status"] == "rejected");
    let of_chatgpt = ["primary", "secondary"]
        .into_iter()
        .filter(|window| number(&format!("x-codex-{window}-used-percent")) >= Some(100))
        .filter_map(|window| number(&format!("x-codex-{window}-reset-at")));
    of_claude.or(of_chatgpt.max()).or_else(|| number("retry-after").map(failure::from_now))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reset_is_read_from_an_error_or_its_headers() {
        let is_in =
            |at: Option<u64>, seconds| at.unwrap().abs_diff(failure::from_now(seconds)) < 20;
        let chatgpt = "You have hit your ChatGPT usage limit (plus plan). Try again in ~90 min.";
        assert!(is_in(in_message(chatgpt), 5430));
        assert!(is_in(in_message("Server requested 7200s retry delay (max: 60s). 429"), 7200));
        assert_eq!(in_message(r#"429: {"resets_at": 1800000000}"#), Some(1_800_000_000));
        assert_eq!(in_message("429 slow down"), None);

        let windows = json!({
            "x-codex-primary-used-percent": "100.0", "x-codex-primary-reset-at": "5",
            "x-codex-secondary-used-percent": "99.9", "x-codex-secondary-reset-at": "9",
        });
        assert_eq!(in_headers(&windows), Some(5));
        let allowed = json!({
            "anthropic-ratelimit-unified-status": "allowed", "anthropic-ratelimit-unified-reset": "5",
            "retry-after": "30",
        });
        assert!(is_in(in_headers(&allowed), 30));
    }
}
