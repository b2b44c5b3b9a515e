//! Calls to the Open Platform as the app: its token, its errors, its rate limits and its paging.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::fields::{array, text};
use crate::superagent::model::Millis;
use crate::superagent::now;
use crate::superagent::secrets::{Secret, redact};
use crate::superagent::source::http;

/// Lark issues a new token only in the last 30 minutes of the old one.
const RENEW_EARLY: Millis = 180_000;
const STALE_TOKEN: [i64; 5] = [99991663, 99991664, 99991665, 99991666, 99991668];
/// Rate limits, and writes that collide. Nothing was done.
const BUSY: [i64; 5] = [99991400, 230020, 230049, 1254290, 1254291];
const MISSING_SCOPE: i64 = 99991672;
/// It comes with the status of a rate limit.
const MONTHLY_QUOTA: i64 = 99991403;
const TRIES: u32 = 5;
const FIRST_PAUSE: Millis = 250;
/// A longer wait is left to the caller.
const LONGEST_PAUSE: Millis = 5_000;
const MAX_PAGES: usize = 200;

pub struct Api {
    pub client: Client,
    pub base: String,
    pub app_id: String,
    pub secret: Secret,
    /// With the time to renew it.
    token: Mutex<Option<(Secret, Millis)>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    /// There was no answer of Lark's, so the call may have been carried out.
    Unanswered(String),
    /// With the wait that Lark asks for.
    Busy(Millis),
    /// The calls that the tenant's plan allows in a month are used up.
    Spent,
    Refused {
        code: i64,
        message: String,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unanswered(reason) => write!(formatter, "Lark did not answer: {reason}"),
            Self::Busy(_) => write!(formatter, "Lark's rate limit is reached"),
            Self::Spent => write!(
                formatter,
                "Lark's monthly quota of API calls is spent; it returns on the 1st, or with a \
                 larger plan"
            ),
            Self::Refused { code: MISSING_SCOPE, message } => {
                write!(formatter, "the app lacks a scope; add it and publish a version: {message}")
            }
            Self::Refused { code, message } => write!(formatter, "Lark refused, {code}: {message}"),
        }
    }
}

impl std::error::Error for Error {}

impl Error {
    pub fn unanswered(cause: impl Into<anyhow::Error>) -> Self {
        Self::Unanswered(redact(&cause.into().root_cause().to_string()))
    }

    pub fn is_any(&self, codes: &[i64]) -> bool {
        matches!(self, Self::Refused { code, .. } if codes.contains(code))
    }
}

#[derive(Clone)]
pub struct Call {
    method: Method,
    path: String,
    query: BTreeMap<&'static str, String>,
    body: Option<Value>,
}

impl Call {
    /// `path` is below `/open-apis/`.
    pub fn get(path: impl Into<String>) -> Self {
        Self { method: Method::GET, path: path.into(), query: BTreeMap::new(), body: None }
    }

    pub fn post(path: impl Into<String>, body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(path) }
    }

    pub fn delete(path: impl Into<String>, body: Value) -> Self {
        Self { method: Method::DELETE, ..Self::post(path, body) }
    }

    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.query.insert(key, value.to_string());
        self
    }

    fn is_repeatable(&self) -> bool {
        self.method == Method::GET || self.query.contains_key("client_token")
    }
}

impl Api {
    pub fn new(client: Client, base: String, app_id: String, secret: Secret) -> Self {
        Self { client, base, app_id, secret, token: Mutex::new(None) }
    }

    /// Gives the answer's `data`, or the whole of one that has none.
    pub async fn call(&self, call: &Call) -> Result<Value, Error> {
        let url = format!("{}/open-apis/{}", self.base, call.path);
        let mut tries = 0;
        loop {
            let token = self.token().await?;
            let mut request = self.client.request(call.method.clone(), &url);
            request = request.query(&call.query).bearer_auth(token.expose());
            if let Some(body) = &call.body {
                request = request.header("content-type", "application/json; charset=utf-8");
                request = request.body(body.to_string());
            }
            let error = match send(request).await {
                Ok(mut answer) => {
                    return Ok(answer.get_mut("data").map(Value::take).unwrap_or(answer));
                }
                Err(error) => error,
            };
            let pause = match error {
                _ if error.is_any(&STALE_TOKEN) && tries < 2 => {
                    self.token.lock().await.take_if(|(held, _)| *held == token);
                    0
                }
                Error::Busy(wait) if wait <= LONGEST_PAUSE => wait.max(FIRST_PAUSE << tries),
                Error::Unanswered(_) if call.is_repeatable() && tries == 0 => FIRST_PAUSE,
                _ => return Err(error),
            };
            tries += 1;
            if tries == TRIES {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    /// The `items` of every page.
    pub async fn list(&self, call: Call) -> Result<Vec<Value>, Error> {
        self.list_while(call, |_| true).await
    }

    /// The `items` before the first that is not wanted. It reads at most [`MAX_PAGES`].
    pub async fn list_while(
        &self,
        mut call: Call,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let mut found = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.call(&call).await?;
            let items = array(&page["items"]);
            found.extend(items.iter().take_while(|item| wanted(item)).cloned());
            match next_page(&page).filter(|_| items.iter().all(&wanted)) {
                Some(next) => call = call.with("page_token", next),
                None => break,
            }
        }
        Ok(found)
    }

    pub async fn token(&self) -> Result<Secret, Error> {
        let mut held = self.token.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, renew_at)| now() < *renew_at) {
            return Ok(token.clone());
        }
        let url = format!("{}/open-apis/auth/v3/tenant_access_token/internal", self.base);
        let credentials = json!({"app_id": self.app_id, "app_secret": self.secret.expose()});
        let asked = now();
        let answer = send(self.client.post(url).json(&credentials)).await?;
        let token = answer["tenant_access_token"].as_str();
        let token = token.ok_or_else(|| Error::Unanswered("it gave no token".into()))?;
        let life = answer["expire"].as_u64().unwrap_or(0).saturating_mul(1000);
        let renew_at = asked.saturating_add(life - RENEW_EARLY.min(life / 2));
        Ok(held.insert((Secret::new(token.into()), renew_at)).0.clone())
    }
}

/// Gives the whole answer, if its `code` is 0.
pub async fn send(request: RequestBuilder) -> Result<Value, Error> {
    let response = request.send().await.map_err(|error| Error::unanswered(error.without_url()))?;
    let status = response.status();
    let seconds = |name| response.headers().get(name)?.to_str().ok()?.parse::<u32>().ok();
    let wait = Millis::from(seconds("x-ogw-ratelimit-reset").unwrap_or(0)) * 1000;
    let body = http::body(response).await.map_err(Error::unanswered)?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    match answer["code"].as_i64() {
        Some(0) => Ok(answer),
        Some(MONTHLY_QUOTA) => Err(Error::Spent),
        code if status == 429 || code.is_some_and(|code| BUSY.contains(&code)) => {
            Err(Error::Busy(wait))
        }
        Some(code) if !status.is_server_error() => {
            Err(Error::Refused { code, message: redact(text(&answer["msg"])) })
        }
        _ => Err(Error::Unanswered(format!("HTTP {status}"))),
    }
}

pub fn next_page(page: &Value) -> Option<&str> {
    page["page_token"].as_str().filter(|_| page["has_more"] == true)
}

/// A key by which Lark knows a repeated write. Tables insist on the form of a version 4 UUID.
pub fn repeat_key(of: &str) -> String {
    let digest = Sha256::digest(of);
    uuid::Builder::from_random_bytes(std::array::from_fn(|n| digest[n])).into_uuid().to_string()
}
