//! A scripted model on loopback that the real Claude Code, Codex, Kimi and Pi accept.
//!
//! A prompt scripts its own answer: `docs/testing.md` lists the directives.

mod limit;
mod request;
mod script;
mod stream;

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

pub use request::{Api, Request, Role};
pub use script::{Answer, SUMMARY};
pub use stream::SEAL;

const PATIENCE: Duration = Duration::from_secs(90);

type Hook = Arc<dyn Fn(&Request) -> Option<Answer> + Send + Sync>;

/// The server. It stops when dropped.
pub struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    released: HashSet<String>,
    documents: HashMap<String, Value>,
    hook: Option<Hook>,
    stopped: bool,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
        let address = listener.local_addr().unwrap();
        let shared = Arc::new(Shared::default());
        let server = Arc::clone(&shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if server.lock().stopped {
                    break;
                }
                let server = Arc::clone(&server);
                // An error means that the CLI was stopped in the middle of an answer.
                thread::spawn(move || server.serve(stream).ok());
            }
        });
        Self { address, shared }
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Asks `hook` first for every answer. Where it gives `None`, the prompt's script decides.
    pub fn answer_with(&self, hook: impl Fn(&Request) -> Option<Answer> + Send + Sync + 'static) {
        self.shared.update(|state| state.hook = Some(Arc::new(hook)));
    }

    /// Answers every request for `path` with `document`, as a token endpoint would.
    pub fn serve_json(&self, path: &str, document: Value) {
        self.shared.update(|state| drop(state.documents.insert(path.into(), document)));
    }

    /// Lets the answers held by `@@hold NAME@@` go, now and from now on.
    pub fn release(&self, name: &str) {
        self.shared.update(|state| _ = state.released.insert(name.into()));
    }

    /// Every request for a completion so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().requests.clone()
    }

    /// Waits for the first request, past or future, that `wanted` accepts.
    #[track_caller]
    pub fn wait_for(&self, wanted: impl Fn(&Request) -> bool) -> Request {
        let missing = |state: &mut State| !state.requests.iter().any(&wanted);
        drop(self.shared.changed.wait_timeout_while(self.shared.lock(), PATIENCE, missing));
        let requests = self.requests();
        let Some(request) = requests.iter().find(|request| wanted(request)) else {
            let prompts: Vec<_> = requests.iter().map(Request::prompt).collect();
            panic!("the model never got that request; it got {prompts:#?}");
        };
        request.clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.update(|state| state.stopped = true);
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn serve(&self, mut socket: TcpStream) -> io::Result<()> {
        let (path, headers, body) = read_http(&socket)?;
        let document = self.lock().documents.get(&path).cloned();
        if let Some(document) = document {
            return respond(&mut socket, 200, "application/json", &document.to_string());
        }
        let (Some(api), Ok(body)) = (Api::at(&path), serde_json::from_slice(&body)) else {
            return refuse(&mut socket, 404, "not found");
        };
        let request = Request { api, headers, body };
        self.update(|state| state.requests.push(request.clone()));

        let hook = self.lock().hook.clone();
        let answer = hook.and_then(|hook| hook(&request));
        let answer = answer.unwrap_or_else(|| Answer::scripted(&request));
        if let Some(name) = &answer.hold {
            let held = |state: &mut State| !state.stopped && !state.released.contains(name);
            drop(self.changed.wait_while(self.lock(), held));
        }
        thread::sleep(answer.delay);
        if let Some(resets_at) = answer.resets_at {
            let (headers, body) = limit::refusal(&request, &answer.text, resets_at);
            return respond_with(&mut socket, 429, &headers, "application/json", &body.to_string());
        }
        match answer.status {
            200 => respond(&mut socket, 200, "text/event-stream", &stream::of(&request, &answer)),
            status => refuse(&mut socket, status, &answer.text),
        }
    }
}

/// The path without its query, the headers by lower-case name, and the body.
fn read_http(socket: &TcpStream) -> io::Result<(String, HashMap<String, String>, Vec<u8>)> {
    let mut reader = BufReader::new(socket);
    let mut lines = reader.by_ref().lines();
    let first = lines.next().transpose()?.unwrap_or_default();
    let path = first.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
    let mut headers = HashMap::new();
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else { break };
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let length = headers.get("content-length").and_then(|length| length.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((path, headers, body))
}

fn refuse(socket: &mut TcpStream, status: u16, message: &str) -> io::Result<()> {
    let error = json!({"type": "error", "error": {"type": "api_error", "message": message}});
    respond(socket, status, "application/json", &error.to_string())
}

fn respond(socket: &mut TcpStream, status: u16, kind: &str, body: &str) -> io::Result<()> {
    respond_with(socket, status, "", kind, body)
}

/// Each of the `headers` ends with its line break.
fn respond_with(
    socket: &mut TcpStream,
    status: u16,
    headers: &str,
    kind: &str,
    body: &str,
) -> io::Result<()> {
    let head =
        format!("HTTP/1.1 {status} Scripted\r\n{headers}connection: close\r\ncontent-type: {kind}");
    socket.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}
