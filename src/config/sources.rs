//! The `[super.github]` and `[super.lark]` tables.

use std::num::NonZeroU32;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

const LARK_DOMAINS: [(&str, &str); 2] =
    [("feishu", "https://open.feishu.cn"), ("lark", "https://open.larksuite.com")];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GithubSettings {
    /// `owner/name`.
    #[serde(deserialize_with = "repositories")]
    pub repositories: Vec<String>,
    /// With its scheme, and no slash at the end.
    #[serde(deserialize_with = "address")]
    pub address: String,
    /// Without the `@`.
    #[serde(deserialize_with = "mention")]
    pub mention: String,
    pub writers: bool,
    pub poll_seconds: NonZeroU32,
    pub push_workflows: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LarkSettings {
    #[serde(deserialize_with = "trimmed")]
    pub app_id: String,
    #[serde(deserialize_with = "domain")]
    pub domain: String,
    pub groups: Vec<String>,
    pub resources: Vec<String>,
}

impl LarkSettings {
    /// The address of the open platform, with no slash at the end.
    pub fn base(&self) -> &str {
        LARK_DOMAINS.iter().find(|(name, _)| *name == self.domain).map_or(&self.domain, |it| it.1)
    }
}

fn trimmed<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(String::deserialize(input)?.trim().into())
}

fn mention<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(trimmed(input)?.trim_start_matches('@').into())
}

fn repositories<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let is_name = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let mut found: Vec<String> = Vec::new();
    for written in Vec::<String>::deserialize(input)? {
        let name = written.trim();
        if !name.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)) {
            return Err(Error::custom(format!("write {written:?} as OWNER/NAME")));
        }
        if !found.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            found.push(name.into());
        }
    }
    Ok(found)
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    origin(&trimmed(input)?).map_err(Error::custom)
}

fn domain<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let text = trimmed(input)?.to_lowercase();
    match LARK_DOMAINS.iter().any(|(name, _)| *name == text) {
        true => Ok(text),
        false if text.contains("://") => origin(&text).map_err(Error::custom),
        false => Err(Error::custom("write feishu, lark, or an address that begins with https://")),
    }
}

/// Credentials go there, so it is unencrypted only on this machine.
fn origin(text: &str) -> Result<String, String> {
    let full = if text.contains("://") { text.into() } else { format!("https://{text}") };
    let url = reqwest::Url::parse(&full).map_err(|error| format!("it is no address: {error}"))?;
    let is_here = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if url.scheme() != "https" && !(url.scheme() == "http" && is_here) {
        return Err("the address must begin with https://".into());
    }
    let origin = url.origin().ascii_serialization();
    match url.as_str().trim_end_matches('/') == origin {
        true => Ok(origin),
        false => Err(format!("write only the host, as in {origin}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_reached_over_tls() {
        for typed in ["GitHub.com", "https://github.com/", "HTTPS://github.com:443"] {
            assert_eq!(origin(typed).unwrap(), "https://github.com");
        }
        assert_eq!(origin("http://127.0.0.1:81").unwrap(), "http://127.0.0.1:81");
        for wrong in ["", "http://git.example", "https://me:pw@git.example", "git.example/api/v3"] {
            assert!(origin(wrong).is_err_and(|error| !error.contains("pw")), "{wrong}");
        }
    }
}
