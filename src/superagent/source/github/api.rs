//! Calls to GitHub: one at a time, paged, conditional, and within both kinds of rate limit. Nothing
//! is tried twice here; the poller and the Outbox decide that.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{self, HeaderMap};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::host::{Host, Token};
use super::limits::{Answer, Budget, Limits};
use super::objects::User;
use crate::superagent::engine::clip;
use crate::superagent::model::Millis;
use crate::superagent::now;
use crate::superagent::secrets::Secret;
use crate::superagent::source::http;

const PAGE: usize = 100;
const MAX_PAGES: usize = 100;
const WRITE_GAP: Duration = Duration::from_secs(1);
/// GitHub gives a call up after this long. Until then, one with no answer may still take effect.
const CALL_TIME: Duration = Duration::from_secs(10);

pub struct Api {
    pub host: Host,
    /// It adds no token by itself.
    pub client: Client,
    stored: Option<Secret>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    login: Option<String>,
    limits: Limits,
    next_write: Option<Instant>,
    /// When the last write that got no clear answer can no longer take effect.
    in_doubt_until: Option<Instant>,
    /// By GitHub's clock, in seconds.
    answered_at: Option<i64>,
    /// The pages read in this round of polling, and in the last.
    pages: [HashMap<Url, Page>; 2],
}

#[derive(Clone)]
struct Page {
    etag: Option<String>,
    next: Option<Url>,
    body: Vec<u8>,
}

/// GitHub's answer to a call that it will not carry out.
#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "GitHub answers {}: {}", self.status, self.message)
    }
}

impl std::error::Error for Refusal {}

pub fn refusal(error: &anyhow::Error) -> Option<&Refusal> {
    error.downcast_ref()
}

/// Whether the token lacks a permission. A rate limit is no [`Refusal`].
pub fn is_forbidden(error: &anyhow::Error) -> bool {
    refusal(error).is_some_and(|it| it.status == 403)
}

/// An issue that we may no longer touch, although GitHub would let us.
#[derive(Debug)]
pub struct OutOfReach(pub String);

impl fmt::Display for OutOfReach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for OutOfReach {}

/// Whether it is anything but a considered refusal.
pub fn may_pass(error: &anyhow::Error) -> bool {
    !error.is::<OutOfReach>() && refusal(error).is_none_or(|it| it.status >= 500)
}

/// Whether GitHub also answers so for something that is too new for the replica that was asked.
pub fn may_be_lag(error: &anyhow::Error) -> bool {
    let signs = ["Could not resolve to", "head is invalid"];
    refusal(error).is_some_and(|Refusal { status, message }| {
        *status == 404 || (*status == 422 && signs.iter().any(|sign| message.contains(sign)))
    })
}

/// None for what is gone, was never there, or is not there yet.
pub fn existing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if refusal(&error).is_some_and(|it| matches!(it.status, 404 | 410)) => Ok(None),
        Err(error) if error.is::<OutOfReach>() => Ok(None),
        other => other.map(Some),
    }
}

impl Api {
    pub fn new(host: Host, proxy: &str, stored: Option<Secret>) -> Result<Self> {
        // An earlier process may have died in the middle of one.
        let state = State { in_doubt_until: Some(Instant::now() + CALL_TIME), ..State::default() };
        // A log is in a storage, which must not get the token even where it shares GitHub's address.
        let redirects = Policy::custom(|attempt| {
            let is_log = attempt.previous().last().is_some_and(|it| it.path().ends_with("/logs"));
            match is_log && attempt.status() == StatusCode::FOUND {
                true => attempt.stop(),
                false => Policy::default().redirect(attempt),
            }
        });
        let client = http::builder(proxy)?.redirect(redirects).build()?;
        Ok(Self { host, client, stored, state: Mutex::new(state) })
    }

    pub async fn token(&self) -> Result<Token> {
        self.token_of(&mut *self.state.lock().await).await
    }

    async fn token_of(&self, state: &mut State) -> Result<Token> {
        match &state.token {
            Some(token) => Ok(token.clone()),
            None => Ok(state.token.insert(self.host.token(self.stored.as_ref()).await?).clone()),
        }
    }

    /// Whose the token is.
    pub async fn login(&self) -> Result<String> {
        if let Some(login) = self.state.lock().await.login.clone() {
            return Ok(login);
        }
        let User { login, .. } = self.get("user").await?;
        Ok(self.state.lock().await.login.insert(login).clone())
    }

    /// A classic token's. Other kinds have none.
    pub async fn scopes(&self) -> Result<Option<Vec<String>>> {
        let request = self.client.get(self.url("user", &[])?);
        let (_, headers, _) =
            self.call(&mut *self.state.lock().await, Budget::Rest, request).await?;
        let scopes = text(&headers, "x-oauth-scopes");
        Ok(scopes.map(|list| list.split(',').map(|scope| scope.trim().into()).collect()))
    }

    /// How much longer a rate limit holds the REST calls back.
    pub async fn pause(&self) -> Millis {
        self.state.lock().await.limits.pause(Budget::Rest, now())
    }

    /// When the last answer was given, in seconds. Its clock, not ours, dates what people write.
    pub async fn answered_at(&self) -> i64 {
        self.state.lock().await.answered_at.unwrap_or((now() / 1000).cast_signed())
    }

    /// Forgets the pages that the last round had no use for.
    pub async fn begin_round(&self) {
        let pages = &mut self.state.lock().await.pages;
        pages[1] = std::mem::take(&mut pages[0]);
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse(&self.page(self.url(path, &[])?).await?.body)
    }

    /// Where GitHub sends a download.
    pub async fn location(&self, path: &str) -> Result<Url> {
        let request = self.client.get(self.url(path, &[])?);
        let (_, headers, _) =
            self.call(&mut *self.state.lock().await, Budget::Rest, request).await?;
        let link = text(&headers, "location").and_then(|link| self.host.rest.join(link).ok());
        let link = link.context("GitHub gives no link to it")?;
        ensure!(["https", self.host.rest.scheme()].contains(&link.scheme()), "its link has no TLS");
        Ok(link)
    }

    /// Only the first `count` items.
    pub async fn first<T: DeserializeOwned>(&self, path: &str, count: usize) -> Result<T> {
        parse(&self.page(self.url(path, &[("per_page", &count.to_string())])?).await?.body)
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        Ok(self.pages::<Vec<T>>(path, query).await?.into_iter().flatten().collect())
    }

    pub async fn pages<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let size = PAGE.to_string();
        let mut next = Some(self.url(path, &[query, &[("per_page", &size)]].concat())?);
        let mut pages = Vec::new();
        while let Some(url) = next {
            if pages.len() == MAX_PAGES {
                tracing::warn!("{path} has over {MAX_PAGES} pages; the rest is not read");
                break;
            }
            ensure!(url.origin() == self.host.rest.origin(), "a next page is at another host");
            let page = self.page(url).await?;
            pages.push(parse(&page.body)?);
            next = page.next;
        }
        Ok(pages)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        let request = self.client.post(self.url(path, &[])?).json(&body);
        let mut state = self.state.lock().await;
        if let Some(due) = state.next_write {
            tokio::time::sleep_until(due).await;
        }
        let answer = self.call(&mut state, Budget::Rest, request).await;
        state.next_write = Some(Instant::now() + WRITE_GAP);
        if answer.as_ref().is_err_and(may_pass) {
            state.in_doubt_until = Some(Instant::now() + CALL_TIME);
        }
        parse(&answer?.2)
    }

    /// Waits until every write so far has taken effect, or never will.
    pub async fn settle(&self) {
        let until = self.state.lock().await.in_doubt_until;
        tokio::time::sleep_until(until.unwrap_or_else(Instant::now)).await;
    }

    /// Gives its `data`, in which what could not be read is null.
    pub async fn query(&self, query: &str, variables: Value) -> Result<Value> {
        let body = json!({"query": query, "variables": variables});
        let request = self.client.post(self.host.graphql.clone()).json(&body);
        let answer = self.call(&mut *self.state.lock().await, Budget::Graphql, request).await?;
        let mut answer: Value = parse(&answer.2)?;
        let problem = answer["errors"][0]["message"].as_str().unwrap_or("no data");
        ensure!(answer["data"].is_object(), "GitHub's GraphQL API answers: {problem}");
        Ok(answer["data"].take())
    }

    fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let mut url = self.host.rest.clone();
        let segments = url.path_segments_mut().ok().context("the address has no path");
        segments?.pop_if_empty().extend(path.split('/'));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
    }

    async fn page(&self, url: Url) -> Result<Page> {
        let mut state = self.state.lock().await;
        let known = state.pages.iter().find_map(|pages| pages.get(&url)).cloned();
        let mut request = self.client.get(url.clone());
        if let Some(etag) = known.as_ref().and_then(|page| page.etag.as_ref()) {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        let (status, headers, body) = self.call(&mut state, Budget::Rest, request).await?;
        let page = match known.filter(|_| status == StatusCode::NOT_MODIFIED) {
            Some(known) => known,
            None => {
                let next = text(&headers, "link").and_then(next_page);
                // A full last page stays the same when another comes after it.
                let items = serde_json::from_slice::<Vec<serde::de::IgnoredAny>>(&body);
                let is_brim = next.is_none() && items.is_ok_and(|items| items.len() >= PAGE);
                Page {
                    etag: text(&headers, "etag").filter(|_| !is_brim).map(Into::into),
                    next,
                    body,
                }
            }
        };
        // The later pages of a long list are read once, and would only take up memory.
        if url.query_pairs().all(|(name, _)| name != "page") {
            state.pages[0].insert(url, page.clone());
        }
        Ok(page)
    }

    async fn call(
        &self,
        state: &mut State,
        budget: Budget,
        request: RequestBuilder,
    ) -> Result<(StatusCode, HeaderMap, Vec<u8>)> {
        state.limits.check(budget, now())?;
        let token = self.token_of(state).await?;
        let request = request.bearer_auth(token.secret.expose());
        let sent = request.header(header::ACCEPT, "application/vnd.github+json").send().await;
        let unreachable = || format!("cannot reach {}", self.host.name);
        let response = sent.map_err(reqwest::Error::without_url).with_context(unreachable)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = http::body(response).await.with_context(unreachable)?;

        let date = text(&headers, "date").and_then(|it| OffsetDateTime::parse(it, &Rfc2822).ok());
        state.answered_at = date.map(OffsetDateTime::unix_timestamp);
        let is_fine =
            status.is_success() || matches!(status, StatusCode::FOUND | StatusCode::NOT_MODIFIED);
        let message = if is_fine { String::new() } else { complaint(&body) };
        let (now, theirs) = (now(), state.answered_at.map(i64::cast_unsigned));
        let at = theirs.unwrap_or(now / 1000);
        let answer = Answer { status: status.as_u16(), headers: &headers, message: &message, at };
        state.limits.note(budget, &answer, now);
        if is_fine {
            return Ok((status, headers, body));
        }
        state.limits.check(budget, now)?;
        if status == StatusCode::UNAUTHORIZED {
            // `gh` may have a new one by the next call.
            (state.token, state.login) = (None, None);
            bail!("the token from {} is wrong or has expired; give a new one", token.from);
        }
        bail!(Refusal { status: status.as_u16(), message })
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn next_page(link: &str) -> Option<Url> {
    let mut links = link.split('<').filter_map(|part| part.split_once('>'));
    links.find(|(_, rest)| rest.contains("rel=\"next\""))?.0.parse().ok()
}

fn complaint(body: &[u8]) -> String {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let detail = |it: &Value| match it["message"].as_str() {
        Some(message) => Some(message.to_owned()),
        None => Some(format!("{} is {}", it["field"].as_str()?, it["code"].as_str()?)),
    };
    let details = answer["errors"].as_array().into_iter().flatten();
    let all: Vec<_> = [&answer].into_iter().chain(details).filter_map(detail).collect();
    if all.is_empty() { "no reason is given".into() } else { clip(&all.join(": "), 500).into() }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).context("the answer is not GitHub's; check github.address")
}
