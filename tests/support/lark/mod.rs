//! Lark's Open Platform on loopback. It keeps the documented rules, and fails on demand.

mod chat;
mod files;
mod socket;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

pub use chat::{ANA, BOT, DIRECT, EVE, GROUP, ODD, OTHER_GROUP, Said};

use crate::support::{eventually, until};

pub const APP_ID: &str = "cli_0123456789abcdef";
pub const SECRET: &str = "dummy-app-secret-0123456789";
/// What every token and ticket begins with.
pub const CREDENTIAL: &str = "t-lark-dummy-";
const SCOPES: [&str; 13] = [
    "im:message.p2p_msg:readonly",
    "im:message.group_at_msg:readonly",
    "im:message.group_msg",
    "im:message:readonly",
    "im:message:send_as_bot",
    "im:chat:read",
    "im:chat.members:read",
    "docx:document",
    "docx:document.block:convert",
    "docs:permission.member:create",
    "drive:drive.metadata:readonly",
    "wiki:wiki",
    "bitable:app",
];
const POLL: Duration = Duration::from_millis(15);

/// The server. It stops when dropped.
pub struct Lark {
    address: SocketAddr,
    state: Shared,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    pub scopes: BTreeSet<&'static str>,
    /// In seconds.
    pub token_life: u64,
    pub unpublished: bool,
    /// The month's calls are used up. Tokens and events do not count against them.
    pub is_spent: bool,
    /// With when each expires.
    pub tokens: BTreeMap<String, u64>,
    /// `METHOD /path`, oldest first.
    pub calls: Vec<String>,
    /// The codes that calls were refused with.
    pub refusals: Vec<i64>,
    pub chats: chat::Chats,
    pub files: files::Files,
    pub push: socket::Push,
    faults: Vec<(String, Fault)>,
    holding: bool,
    recent: BTreeMap<String, Vec<u64>>,
    count: u64,
    stopped: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The call goes through, to reach a later one of its kind.
    Pass,
    /// It is carried out, and the connection ends with no answer.
    LoseAnswer,
    /// It waits for [`Lark::release`], and is never carried out.
    HoldBefore,
    /// It is carried out, waits for [`Lark::release`], and is never answered.
    HoldAfter,
    /// With this HTTP status and code.
    Refuse(u16, i64),
}

struct Request {
    method: String,
    path: String,
    query: BTreeMap<String, String>,
    headers: BTreeMap<String, String>,
    body: Value,
    size: usize,
}

/// The HTTP status, the code and the message.
struct Refusal(u16, i64, String);
type Answer = Result<Value, Refusal>;

fn require(holds: bool, code: i64, message: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal(400, code, message.into())) }
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Lark {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
        let lark = Self { address: listener.local_addr().unwrap(), state: Shared::default() };
        *lark.state() = State { scopes: SCOPES.into(), token_life: 7200, ..State::default() };
        let shared = lark.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.lock().stopped) {
                let shared = shared.clone();
                // An error means that the client has gone.
                thread::spawn(move || shared.serve(stream).ok());
            }
        });
        lark
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// For the next call whose `METHOD /path` ends in `call`.
    pub fn fail(&self, call: &str, fault: Fault) {
        self.state().faults.push((call.into(), fault));
    }

    #[track_caller]
    pub fn wait_until_faults_have_struck(&self) {
        eventually(|| {
            let state = self.state();
            state.faults.is_empty().then_some(()).ok_or_else(|| format!("{:?}", state.faults))
        });
    }

    pub fn release(&self) {
        self.state().holding = false;
    }

    pub fn count_calls(&self, call: &str) -> usize {
        self.state().calls.iter().filter(|it| it.ends_with(call)).count()
    }

    /// Until this many connections have been made in all, and the last is the only one open.
    #[track_caller]
    pub fn wait_for_connection(&self, number: usize) {
        until("the client has connected", || {
            let push = &self.state().push;
            push.made >= number && push.open == [push.made].into()
        });
    }
}

impl Drop for Lark {
    fn drop(&mut self) {
        self.state().stopped = true;
        self.release();
        // Wakes the thread that waits in `accept`.
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let request = Request::read(&mut stream)?;
        let (call, mut state) = (format!("{} {}", request.method, request.path), self.lock());
        let due = state.faults.iter().position(|(wanted, _)| call.ends_with(wanted));
        let fault = due.map_or(Fault::Pass, |index| state.faults.remove(index).1);
        state.calls.push(call);
        let answer = match fault {
            Fault::Refuse(status, code) => Err(Refusal(status, code, "scripted".into())),
            Fault::HoldBefore => Ok(Value::Null),
            _ => state.answer(&request),
        };
        state.refusals.extend(answer.as_ref().err().map(|refusal| refusal.1));
        let is_held = matches!(fault, Fault::HoldBefore | Fault::HoldAfter);
        state.holding |= is_held;
        drop(state);
        while is_held && self.lock().holding {
            thread::sleep(POLL);
        }
        let (status, mut body) = match answer {
            _ if is_held || fault == Fault::LoseAnswer => return Ok(()),
            Ok(_) if request.path == "/ws" => return socket::serve(self, stream, &request),
            Ok(body) => (200, body),
            Err(Refusal(status, code, message)) => (status, json!({"code": code, "msg": message})),
        };
        body.as_object_mut().unwrap().entry("code").or_insert(json!(0));
        let mut headers = "connection: close\r\ncontent-type: application/json".to_owned();
        if body["code"] == 99991400 {
            headers += "\r\nx-ogw-ratelimit-reset: 1";
        } else if request.path == "/ws" {
            headers +=
                &format!("\r\nhandshake-status: 514\r\nhandshake-autherrcode: {}", body["code"]);
        }
        let body = body.to_string();
        let length = body.len();
        write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\ncontent-length: {length}\r\n\r\n{body}")
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Answer {
        let (body, path) = (&request.body, request.path.split('/').skip(1).collect::<Vec<_>>());
        let call = match (request.method.as_str(), &path[..]) {
            ("POST", ["callback", "ws", "endpoint"]) => {
                let is_ours = body["AppID"] == APP_ID && body["AppSecret"] == SECRET;
                return match is_ours {
                    true => Ok(self.endpoint(&request.headers["host"])),
                    false => {
                        Ok(json!({"code": 1000040345, "msg": "app_id or app_secret is invalid"}))
                    }
                };
            }
            ("GET", ["ws"]) => return self.push.admit(request),
            ("POST", ["open-apis", "auth", "v3", "tenant_access_token", "internal"]) => {
                return self.issue_token(body);
            }
            (method, ["open-apis", rest @ ..]) => (method, rest),
            _ => return Err(Refusal(404, 404, "page not found".into())),
        };
        let token = request.headers.get("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let expiry = token.and_then(|token| self.tokens.get(token));
        require(expiry.is_some_and(|at| now() < *at), 99991663, "Invalid access token")?;
        if self.is_spent {
            return Err(Refusal(
                429,
                99991403,
                "This month's API call quota has been exceeded".into(),
            ));
        }
        let data = match call {
            ("GET", ["bot", "v3", "info"]) => {
                require(!self.unpublished, 11205, "app do not have bot")?;
                return Ok(
                    json!({"bot": {"open_id": BOT, "app_name": "助手", "activate_status": 2}}),
                );
            }
            ("GET", ["application", "v6", "scopes"]) => {
                let granted =
                    |it| json!({"scope_name": it, "grant_status": 1, "scope_type": "tenant"});
                json!({"scopes": self.scopes.iter().map(granted).collect::<Vec<_>>()})
            }
            (method, ["im", "v1", rest @ ..]) => self.answer_chat(method, rest, request)?,
            (method, path) => self.answer_files(method, path, request)?,
        };
        Ok(json!({"msg": "success", "data": data}))
    }

    /// The same token is given until its last 30 minutes.
    fn issue_token(&mut self, body: &Value) -> Answer {
        if body["app_id"] != APP_ID || body["app_secret"] != SECRET {
            return Err(Refusal(200, 10014, "app secret invalid".into()));
        }
        if self.tokens.values().all(|expiry| *expiry < now() + 1_800_000) {
            let token = self.fresh(CREDENTIAL);
            self.tokens.insert(token, now() + self.token_life * 1000);
        }
        let (token, expiry) = self.tokens.last_key_value().unwrap();
        let left = expiry.saturating_sub(now()).div_ceil(1000);
        Ok(json!({"msg": "ok", "tenant_access_token": token, "expire": left}))
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.count += 1;
        format!("{prefix}{:08}", self.count)
    }

    fn need(&self, scope: &str) -> Result<(), Refusal> {
        let message = format!("Access denied. One of the following scopes is required: [{scope}]");
        require(self.scopes.contains(scope), 99991672, &message)
    }

    fn limit(&mut self, what: &str, each_second: usize, code: i64) -> Result<(), Refusal> {
        let times = self.recent.entry(what.into()).or_default();
        times.retain(|at| now() < at + 1000);
        require(times.len() < each_second, code, "request trigger frequency limit")?;
        times.push(now());
        Ok(())
    }
}

impl Request {
    fn read(stream: &mut TcpStream) -> io::Result<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte)?;
            head.push(byte[0]);
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let url = reqwest::Url::parse("http://lark").unwrap().join(parsed.path.unwrap()).unwrap();
        let pair = |it: &httparse::Header| {
            (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into_owned())
        };
        let headers: BTreeMap<_, _> = parsed.headers.iter().map(pair).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
        stream.read_exact(&mut body)?;
        Ok(Self {
            method: parsed.method.unwrap().into(),
            path: url.path().into(),
            query: url.query_pairs().into_owned().collect(),
            size: body.len(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
            headers,
        })
    }

    fn param(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    fn page(&self, items: Vec<Value>, most: usize) -> Answer {
        let size = self.param("page_size").parse().unwrap_or(20);
        require((1..=most).contains(&size), 99992402, "field validation failed: page_size")?;
        let start =
            self.param("page_token").strip_prefix("at/").map_or(0, |it| it.parse().unwrap());
        let (total, end) = (items.len(), items.len().min(start + size));
        let token = if end < total { format!("at/{end}") } else { String::new() };
        Ok(json!({
            "items": items[start..end], "has_more": end < total, "page_token": token, "total": total,
        }))
    }
}
