//! The API's rules and its endpoints.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use time::format_description::well_known::{Rfc2822, Rfc3339};

use super::{Closure, Exchange, Kind, LOGIN, Limit, Post, Request, Response, World, now};

const HOURLY: u32 = 5000;
const SECONDARY: &str = "You have exceeded a secondary rate limit. Please wait a few minutes.";

type Query = BTreeMap<String, String>;
type Answer = Result<(u16, Value), (u16, Value)>;

fn refuse(status: u16, message: &str) -> (u16, Value) {
    (status, json!({"message": message, "documentation_url": "https://docs.github.com/rest"}))
}

fn missing() -> (u16, Value) {
    refuse(404, "Not Found")
}

fn invalid(message: &str) -> (u16, Value) {
    let (status, mut body) = refuse(422, "Validation Failed");
    body["errors"] = json!([{"resource": "PullRequest", "code": "custom", "message": message}]);
    (status, body)
}

/// What a replica answers that does not have the call's object yet.
fn lagging(method: &str, path: &str) -> Answer {
    let unresolved = "Could not resolve to a node with the global id of 'N_1'.";
    let error = match (method, path.rsplit('/').next()) {
        ("POST", Some("graphql")) => {
            let error = json!({"type": "NOT_FOUND", "path": ["nodes", 0], "message": unresolved});
            return Ok((200, json!({"data": {"nodes": [null]}, "errors": [error]})));
        }
        ("POST", Some("pulls")) => {
            json!({"resource": "PullRequest", "field": "head", "code": "invalid"})
        }
        ("POST", _) => json!({"field": "data", "code": "unprocessable", "message": unresolved}),
        (_, Some("comments")) if path.contains("/pulls/") => return Ok((200, json!([]))),
        _ => return Err(missing()),
    };
    let (status, mut body) = refuse(422, "Validation Failed");
    body["errors"] = json!([error]);
    Err((status, body))
}

impl World {
    pub(super) fn answer(&mut self, request: &Request) -> Response {
        let query: Query = request.url.query_pairs().into_owned().collect();
        let path = request.url.path().trim_start_matches("/api").trim_start_matches("/v3");
        let sent = serde_json::from_slice(&request.body).unwrap_or_default();
        for quota in [&mut self.quota, &mut self.graphql_quota] {
            if quota.1 <= now() {
                *quota = (HOURLY, now() + 3600);
            }
        }
        match self.limit.take() {
            Some(Limit::Primary(seconds)) => self.quota = (0, now() + seconds),
            Some(Limit::Graphql(seconds)) => self.graphql_quota = (0, now() + seconds),
            Some(Limit::Secondary(seconds)) => self.throttled_until = now() + seconds,
            None => {}
        }
        let mut headers = Vec::new();
        let answer = self.admit(request, &mut headers);
        let answer = answer.and_then(|()| self.route(&request.method, path, &query, &sent));
        let (mut status, mut body) = answer.unwrap_or_else(|refusal| refusal);
        if let 301 | 302 | 307 = status {
            let search = request.url.query().map(|it| format!("?{it}")).unwrap_or_default();
            headers.push(format!("location: {}{search}", body["url"].as_str().unwrap()));
        }
        if request.method == "GET" && status == 200 {
            headers.extend(page(request, &query, &mut body));
            let etag = format!("W/\"{:x}\"", Sha256::digest(body.to_string()));
            if request.headers.get("if-none-match") == Some(&etag) {
                (status, body) = (304, Value::Null);
            }
            headers.push(format!("etag: {etag}"));
        }
        let quota = if path == "/graphql" { &mut self.graphql_quota } else { &mut self.quota };
        quota.0 = quota.0.saturating_sub(u32::from(status != 304));
        let (remaining, reset) = *quota;
        let date = OffsetDateTime::now_utc().format(&Rfc2822).unwrap().replace("+0000", "GMT");
        headers.extend([
            format!("date: {date}"),
            "content-type: application/json; charset=utf-8".into(),
            format!("x-oauth-scopes: {}", self.scopes),
            format!("x-ratelimit-limit: {HOURLY}"),
            format!("x-ratelimit-remaining: {remaining}"),
            format!("x-ratelimit-reset: {reset}"),
        ]);
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let (method, path) = (request.method.clone(), path.to_owned());
        self.exchanges.push(Exchange {
            method,
            path,
            query,
            request: sent,
            status,
            response: body,
        });
        Response { status, headers, body: bytes }
    }

    fn admit(&self, request: &Request, headers: &mut Vec<String>) -> Result<(), (u16, Value)> {
        let is_graphql = request.url.path() == "/api/graphql";
        if !request.headers.contains_key("user-agent") {
            Err(refuse(403, "Please make sure your request has a User-Agent header"))
        } else if request.headers.get("authorization") != Some(&format!("Bearer {}", self.token)) {
            Err(refuse(401, "Bad credentials"))
        } else if is_graphql && self.graphql_quota.0 == 0 {
            let message = "API rate limit exceeded for user ID 1.";
            Err((200, json!({"errors": [{"type": "RATE_LIMITED", "message": message}]})))
        } else if !is_graphql && self.quota.0 == 0 {
            Err(refuse(403, "API rate limit exceeded for user ID 1."))
        } else if self.throttled_until > now() {
            headers.push(format!("retry-after: {}", self.throttled_until - now()));
            Err(refuse(403, SECONDARY))
        } else if self.forbidden.is_some_and(|part| request.url.path().contains(part)) {
            Err(refuse(403, "Resource not accessible by personal access token"))
        } else {
            Ok(())
        }
    }

    fn route(&mut self, method: &str, path: &str, query: &Query, sent: &Value) -> Answer {
        let parts: Vec<&str> = path.split('/').skip(1).collect();
        if self.is_lagging(&format!("{method} {path}")) {
            return lagging(method, path);
        }
        if let Some(path) = self.moved(path) {
            let url = format!("{}/api/v3{path}", self.address);
            let status = if method == "GET" { 301 } else { 307 };
            return Ok((status, json!({"message": "Moved Permanently", "url": url})));
        }
        match (method, &parts[..]) {
            ("GET", ["user"]) => Ok((200, self.profile())),
            ("GET", ["user", "repos"]) => {
                Ok((200, self.repositories.iter().map(|name| self.repository(name)).collect()))
            }
            ("POST", ["graphql"]) => Ok((200, self.graphql(sent))),
            (_, ["repos", owner, name, rest @ ..]) => {
                let name = format!("{owner}/{name}").to_lowercase();
                let is = |how: fn(u64) -> Closure| match rest {
                    ["issues", number, ..] => {
                        number.parse().is_ok_and(|number| self.is_closed(&name, how(number)))
                    }
                    _ => false,
                };
                match (method, rest) {
                    _ if !self.repositories.contains(&name) => Err(missing()),
                    _ if is(Closure::Deleted) => Err(refuse(410, "This issue was deleted")),
                    ("GET", ["actions", "jobs", id, "logs"]) => {
                        let job = self.jobs().find(|it| it.0.to_string() == *id);
                        Ok((302, json!({"url": self.link_to_log(job.ok_or_else(missing)?.0)})))
                    }
                    ("GET", _) => {
                        self.read(&name, rest, query).map(|it| (200, it)).ok_or_else(missing)
                    }
                    _ if self.is_closed(&name, Closure::Archived) => {
                        Err(refuse(403, "Repository was archived so is read-only."))
                    }
                    _ if is(Closure::Locked) => {
                        Err(refuse(403, "Unable to create comment because issue is locked."))
                    }
                    ("POST", _) => self.create(&name, rest, sent),
                    _ => Err(missing()),
                }
            }
            _ => Err(missing()),
        }
    }

    fn read(&self, name: &str, path: &[&str], query: &Query) -> Option<Value> {
        let is = |key: &str, value: &str| query.get(key).is_some_and(|it| it == value);
        let since = query.get("since").map(|it| OffsetDateTime::parse(it, &Rfc3339).unwrap());
        let list = |wanted: &dyn Fn(&Post) -> bool, shape: fn(&Self, &Post) -> Value| {
            let mut posts: Vec<&Post> = self.posts_of(name).filter(|post| wanted(post)).collect();
            posts.retain(|post| since.is_none_or(|since| post.updated >= since.unix_timestamp()));
            posts.sort_by_key(
                |post| if is("sort", "updated") { post.updated } else { post.created },
            );
            if is("direction", "desc") {
                posts.reverse();
            }
            Value::Array(posts.into_iter().map(|post| shape(self, post)).collect())
        };
        let shown = |post: &Post| is("state", "all") || post.closed.is_none();
        let topic = |number: &str| self.posts_of(name).find(|it| it.number.to_string() == number);
        let on = |number: &str| topic(number).map(|topic| topic.number);
        let checks = |reference: &str, is_run: bool| {
            let commit =
                self.tip(name, &format!("refs/heads/{reference}")).unwrap_or(reference.into());
            let all = self.checks.iter().enumerate();
            all.filter(|(_, it)| it.commit == commit && it.is_run == is_run).collect::<Vec<_>>()
        };
        Some(match path {
            [] => self.repository(name),
            ["issues"] => list(&|post| post.is_topic() && shown(post), Self::issue),
            ["issues", "comments"] => list(&|post| post.kind == Kind::Comment, Self::comment),
            ["issues", number] => self.issue(topic(number)?),
            ["issues", number, "comments"] => {
                let number = on(number)?;
                list(&|post| post.number == number && post.kind == Kind::Comment, Self::comment)
            }
            ["pulls"] => {
                // As on GitHub, a head with no owner filters nothing.
                let head = query.get("head").and_then(|head| Some(head.split_once(':')?.1));
                list(
                    &|it| it.is_pull() && shown(it) && head.is_none_or(|h| h == it.head()),
                    Self::pull,
                )
            }
            ["pulls", number] => self.pull(topic(number).filter(|post| post.is_pull())?),
            ["pulls", number, "reviews"] => {
                let number = on(number)?;
                list(
                    &|it| it.number == number && matches!(it.kind, Kind::Review { .. }),
                    Self::review,
                )
            }
            ["pulls", number, "comments"] => {
                let number = on(number)?;
                list(&|post| post.number == number && post.is_inline(), Self::inline)
            }
            ["commits", commit, "check-runs"] => self.check_runs(&checks(commit, true)),
            ["commits", commit, "status"] => self.status(name, commit, &checks(commit, false)),
            ["check-runs", id, "annotations"] => {
                self.annotations(self.checks.get(id.parse::<usize>().ok()?)?)
            }
            // Each job is a workflow of its own.
            ["actions", "runs"] => {
                let is_wanted = |it: &str| query.get("head_sha").is_none_or(|sha| sha == it);
                let jobs = self.jobs().filter(|(_, job)| is_wanted(&job.commit));
                let runs: Vec<_> = jobs.map(|(id, job)| self.workflow_run(name, id, job)).collect();
                json!({"total_count": runs.len(), "workflow_runs": runs})
            }
            ["actions", "runs", run, "jobs"] => {
                let (id, job) = self.jobs().find(|it| it.0.to_string() == *run)?;
                json!({"total_count": 1, "jobs": [self.job(id, job)]})
            }
            ["collaborators"] => self.permissions.keys().map(|it| self.collaborator(it)).collect(),
            ["collaborators", login, "permission"] => {
                let role = self.permissions.get(*login).unwrap_or(&"read");
                json!({"permission": role, "role_name": role, "user": self.collaborator(login)})
            }
            _ => return None,
        })
    }

    fn create(&mut self, name: &str, path: &[&str], sent: &Value) -> Answer {
        let field = |name: &str| sent[name].as_str().unwrap_or_default();
        let mut on = |number: &str| {
            let topic = number.parse().ok().and_then(|number| self.topic(name, number));
            topic.map(|topic| topic.number).ok_or_else(missing)
        };
        match path {
            ["issues", number, "comments"] => {
                let number = on(number)?;
                let post = self.add(name, Some(number), Kind::Comment, LOGIN, field("body"));
                Ok((201, self.comment(&post)))
            }
            ["pulls", number, "comments", id, "replies"] => {
                let number = Some(on(number)?);
                let pending = Kind::Review { state: "PENDING" };
                if self.posts_of(name).any(|it| it.kind == pending && it.author == LOGIN) {
                    return Err(invalid(
                        "user_id can only have one pending review per pull request",
                    ));
                }
                let is_first =
                    |post: &&Post| matches!(post.kind, Kind::Inline { reply_to: None, .. });
                let first =
                    self.posts_of(name).filter(is_first).find(|it| it.id.to_string() == *id);
                let reply_to = Some(first.ok_or_else(missing)?.id);
                let review =
                    self.add(name, number, Kind::Review { state: "COMMENTED" }, LOGIN, "").id;
                let post =
                    self.add(name, number, Kind::Inline { review, reply_to }, LOGIN, field("body"));
                Ok((201, self.inline(&post)))
            }
            ["pulls"] => {
                let (head, base) = (field("head").to_owned(), field("base").to_owned());
                let tips = [&head, &base].map(|it| self.tip(name, &format!("refs/heads/{it}")));
                if tips.contains(&None) || tips[0] == tips[1] {
                    return Err(invalid(&format!("No commits between {base} and {head}")));
                }
                if self.posts_of(name).any(|post| post.head() == head && post.closed.is_none()) {
                    return Err(invalid(&format!("A pull request already exists for {head}.")));
                }
                let kind = Kind::Pull { head, base, from_fork: false, merged: false };
                self.add(name, None, kind, LOGIN, field("body"));
                self.posts.last_mut().unwrap().title = field("title").into();
                Ok((201, self.pull(self.posts.last().unwrap())))
            }
            _ => Err(missing()),
        }
    }

    /// It knows the two questions that are asked of it.
    fn graphql(&self, sent: &Value) -> Value {
        let Some(ids) = sent["variables"]["ids"].as_array() else {
            return json!({"data": {"viewer": {"login": LOGIN}}});
        };
        let node = |id: &Value| {
            let post = self.posts.iter().find(|post| *id == format!("N_{}", post.id))?;
            let edit = |(by, text): &(String, String)| {
                let editor = match by.strip_suffix("[bot]") {
                    Some(login) => json!({"__typename": "Bot", "login": login}),
                    None => json!({"__typename": "User", "login": by}),
                };
                json!({"diff": text, "editor": editor})
            };
            let edits: Vec<_> = post.revisions.iter().rev().map(edit).collect();
            let edits = json!({"totalCount": edits.len(), "nodes": edits});
            Some(json!({"body": post.body, "userContentEdits": edits}))
        };
        json!({"data": {"nodes": ids.iter().map(node).collect::<Vec<_>>()}})
    }
}

/// Cuts a list down to the page that is asked for, and gives the `Link` header.
fn page(request: &Request, query: &Query, body: &mut Value) -> Option<String> {
    let keys = ["check_runs", "statuses", "workflow_runs", "jobs"];
    let key = keys.into_iter().find(|key| body.get(key).is_some());
    let list = match key {
        Some(key) => body[key].as_array_mut()?,
        None => body.as_array_mut()?,
    };
    let number = |name: &str, default| query.get(name).map_or(default, |it| it.parse().unwrap());
    let (size, page): (usize, usize) = (number("per_page", 30).min(100), number("page", 1));
    let last = list.len().div_ceil(size);
    *list = list.drain(..).skip(size * (page - 1)).take(size).collect();
    let link = |page: usize, relation: &str| {
        let (mut url, mut query) = (request.url.clone(), query.clone());
        query.insert("page".into(), page.to_string());
        url.query_pairs_mut().clear().extend_pairs(query);
        format!("<{url}>; rel=\"{relation}\"")
    };
    let mut links = Vec::from_iter((page > 1).then(|| link(page - 1, "prev")));
    if page < last {
        links.extend([link(page + 1, "next"), link(last, "last")]);
    }
    (!links.is_empty()).then(|| format!("link: {}", links.join(", ")))
}
