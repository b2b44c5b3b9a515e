//! A GitHub Enterprise Server on loopback, with real bare repositories behind `git http-backend`.
//!
//! It enforces the token, paging, ETags and the rate limits, and lags and fails on demand.

mod actions;
mod changes;
mod people;
mod rest;
mod shapes;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde::Serialize;
use serde_json::Value;
use tempfile::TempDir;
use time::OffsetDateTime;

pub use changes::Closure;
pub use people::{Kind, Post, Repository};

use super::until;

pub const TOKEN: &str = "dummy-github-token";
/// Whose the token is.
pub const LOGIN: &str = "kit";
/// Within the 10 s that GitHub gives a call, and after the Outbox's first wait.
const LATE: Duration = Duration::from_secs(8);

/// The server. It stops when dropped.
pub struct Github {
    shared: Arc<Shared>,
    _directory: TempDir,
}

struct Shared {
    world: Mutex<World>,
    changed: Condvar,
}

#[derive(Default)]
pub struct World {
    address: String,
    root: PathBuf,
    pub token: String,
    pub scopes: String,
    /// Calls whose path holds this get a 403.
    pub forbidden: Option<&'static str>,
    /// By login, for every repository: `admin`, `write` or `read`.
    pub permissions: BTreeMap<String, &'static str>,
    /// The primary limit of REST: calls left, and when there are more.
    pub quota: (u32, i64),
    pub graphql_quota: (u32, i64),
    /// Seconds that are added to the time of what is written.
    pub clock: i64,
    /// The next call runs into it.
    pub limit: Option<Limit>,
    throttled_until: i64,
    pub exchanges: Vec<Exchange>,
    repositories: Vec<String>,
    posts: Vec<Post>,
    checks: Vec<people::Check>,
    closures: Vec<(String, Closure)>,
    /// Paths that redirect, and where to.
    moves: Vec<(String, String)>,
    lags: Vec<String>,
    trap: Vec<(String, Call, Trap)>,
    held: usize,
    /// How often held calls have been let go, and whether the last were to be carried out.
    releases: (usize, bool),
    stopped: bool,
}

/// One call of the API.
#[derive(Debug, Clone, Serialize)]
pub struct Exchange {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub request: Value,
    pub status: u16,
    pub response: Value,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Call {
    Push,
    Pull,
    Comment,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trap {
    /// It is carried out, and the connection closes without an answer.
    Lose,
    /// The connection closes, and it is carried out some seconds later.
    Late,
    HoldBefore,
    HoldAfter,
}

/// With the seconds that it lasts.
#[derive(Debug, Clone, Copy)]
pub enum Limit {
    Primary(i64),
    Graphql(i64),
    Secondary(i64),
}

struct Request {
    method: String,
    url: Url,
    headers: HashMap<String, String>,
    body: Vec<u8>,
}

struct Response {
    status: u16,
    headers: Vec<String>,
    body: Vec<u8>,
}

impl Github {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
        let directory = tempfile::tempdir().unwrap();
        let world = World {
            address: format!("http://{}", listener.local_addr().unwrap()),
            root: directory.path().into(),
            token: TOKEN.into(),
            scopes: "repo, read:org".into(),
            permissions: [(LOGIN.into(), "write")].into(),
            ..World::default()
        };
        let shared = Arc::new(Shared { world: Mutex::new(world), changed: Condvar::new() });
        let server = Arc::clone(&shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if server.lock().stopped {
                    break;
                }
                let server = Arc::clone(&server);
                // An error means that the caller was killed.
                thread::spawn(move || server.serve(stream).ok());
            }
        });
        Self { shared, _directory: directory }
    }

    pub fn address(&self) -> String {
        self.world().address.clone()
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.shared.lock()
    }

    /// Waits until traps hold this many calls.
    #[track_caller]
    pub fn wait_for_catch(&self, count: usize) {
        until("a call is held", || self.world().held == count);
    }

    /// Those that were held before they were carried out now are, or never will be.
    pub fn release(&self, carry_out: bool) {
        let mut world = self.world();
        (world.held, world.releases) = (0, (world.releases.0 + 1, carry_out));
        self.shared.changed.notify_all();
    }
}

impl Drop for Github {
    fn drop(&mut self) {
        self.world().stopped = true;
        self.release(false);
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address().trim_start_matches("http://"));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn serve(&self, mut socket: TcpStream) -> io::Result<()> {
        let address = self.lock().address.clone();
        let request = read_request(&socket, &address)?;
        let trap = self.lock().spring(&request);
        if trap == Some(Trap::HoldBefore) && !self.hold() {
            return Ok(());
        }
        if trap == Some(Trap::Late) {
            socket.shutdown(Shutdown::Both)?;
            thread::sleep(LATE);
        }
        let response = match request.url.path().split('/').nth(1) {
            Some("api") => self.lock().answer(&request),
            Some("storage") => self.lock().serve_log(&request),
            _ => self.serve_git(&request)?,
        };
        match trap {
            Some(Trap::HoldAfter) => _ = self.hold(),
            Some(Trap::Lose | Trap::Late) => return Ok(()),
            _ => {}
        }
        let Response { status, headers, body } = response;
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} Answer\r\nconnection: close\r\n{headers}");
        let head = format!("{head}content-length: {}\r\n\r\n", body.len());
        socket.write_all(&[head.as_bytes(), &body].concat())
    }

    fn hold(&self) -> bool {
        let mut world = self.lock();
        let before = world.releases.0;
        world.held += 1;
        self.changed.wait_while(world, |it| it.releases.0 == before).is_ok_and(|it| it.releases.1)
    }

    fn serve_git(&self, request: &Request) -> io::Result<Response> {
        let world = self.lock();
        let (root, pair) = (world.root.clone(), format!("x-access-token:{}", world.token));
        let is_pushing = request.url.as_str().ends_with("git-receive-pack");
        let may_push = world.permissions.get(LOGIN) != Some(&"read")
            && world.forbidden != Some("git-receive-pack");
        drop(world);
        let header = |name: &str| request.headers.get(name).cloned().unwrap_or_default();
        if header("authorization") != format!("Basic {}", BASE64_STANDARD.encode(pair)) {
            let headers = vec!["www-authenticate: Basic realm=\"GitHub\"".into()];
            return Ok(Response { status: 401, headers, body: Vec::new() });
        }
        if is_pushing && !may_push {
            return Ok(Response { status: 403, headers: Vec::new(), body: Vec::new() });
        }
        let mut backend = git(&root)
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", &root)
            .envs([("GIT_HTTP_EXPORT_ALL", "1"), ("REMOTE_USER", LOGIN)])
            .envs([("REQUEST_METHOD", &*request.method), ("PATH_INFO", request.url.path())])
            .env("QUERY_STRING", request.url.query().unwrap_or_default())
            .env("CONTENT_TYPE", header("content-type"))
            .env("HTTP_CONTENT_ENCODING", header("content-encoding"))
            .env("GIT_PROTOCOL", header("git-protocol"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        backend.stdin.take().unwrap().write_all(&request.body)?;
        let output = backend.wait_with_output()?.stdout;
        let end = output.windows(4).position(|it| it == b"\r\n\r\n").expect("CGI headers");
        let headers: Vec<String> =
            String::from_utf8_lossy(&output[..end]).lines().map(Into::into).collect();
        let status = headers.iter().find_map(|it| it.strip_prefix("Status: ")?[..3].parse().ok());
        Ok(Response { status: status.unwrap_or(200), headers, body: output[end + 4..].into() })
    }
}

impl World {
    /// Each trap is for one call.
    fn spring(&mut self, request: &Request) -> Option<Trap> {
        let path = request.url.path();
        let call = match path.rsplit('/').next().filter(|_| request.method == "POST")? {
            "git-receive-pack" => Call::Push,
            "pulls" => Call::Pull,
            "comments" | "replies" => Call::Comment,
            _ => return None,
        };
        let found = self.trap.iter().position(|it| path.contains(&it.0) && it.1 == call)?;
        Some(self.trap.remove(found).2)
    }
}

fn read_request(socket: &TcpStream, address: &str) -> io::Result<Request> {
    let mut reader = BufReader::new(socket);
    let mut lines = reader.by_ref().lines();
    let first = lines.next().transpose()?.unwrap_or_default();
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut headers = HashMap::new();
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else { break };
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let length = headers.get("content-length").and_then(|length| length.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let url = format!("{address}{target}").parse().map_err(io::Error::other)?;
    Ok(Request { method: method.into(), url, headers, body })
}

fn git(directory: &Path) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs([("PATH", "/usr/bin:/bin"), ("GIT_CONFIG_NOSYSTEM", "1")]);
    command.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
    command.current_dir(directory);
    command
}

/// In seconds.
pub fn now() -> i64 {
    OffsetDateTime::now_utc().unix_timestamp()
}
