//! JSON-RPC over lines. Both sides make requests, and their ids overlap.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Outbox;

/// Our requests that have no answer yet, each remembered as a `T`.
pub struct Calls<T> {
    last_id: u64,
    open: HashMap<u64, T>,
}

/// The error in an answer.
#[derive(Deserialize)]
pub struct Error {
    pub code: Option<i64>,
    pub message: String,
    #[serde(default)]
    pub data: Value,
}

pub enum Incoming<'a, T> {
    Answer(T, Result<&'a Value, &'a Value>),
    Request(&'a str),
    Notification(&'a str),
}

impl<T> Calls<T> {
    pub fn new() -> Self {
        Self { last_id: 0, open: HashMap::new() }
    }

    pub fn make(&mut self, call: T, method: &str, params: Value, out: &mut Outbox) {
        self.last_id += 1;
        self.open.insert(self.last_id, call);
        out.send(request(self.last_id, method, params));
    }

    pub fn any(&self, wanted: impl Fn(&T) -> bool) -> bool {
        self.open.values().any(wanted)
    }

    pub fn sort<'a>(&mut self, message: &'a Value) -> Option<Incoming<'a, T>> {
        Some(match (message["method"].as_str(), &message["id"]) {
            (Some(method), Value::Null) => Incoming::Notification(method),
            (Some(method), _) => Incoming::Request(method),
            (None, id) => {
                let error = message.get("error").filter(|error| !error.is_null());
                Incoming::Answer(
                    self.open.remove(&id.as_u64()?)?,
                    error.map_or(Ok(&message["result"]), Err),
                )
            }
        })
    }
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn notify(method: &str, params: Value, out: &mut Outbox) {
    out.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
}

pub fn respond(request: &Value, result: Value, out: &mut Outbox) {
    out.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
}

/// A request left unanswered would hang the turn.
pub fn refuse(request: &Value, out: &mut Outbox) {
    let error = json!({"code": -32601, "message": "superterm does not support this request"});
    out.send(json!({"jsonrpc": "2.0", "id": request["id"], "error": error}));
}
