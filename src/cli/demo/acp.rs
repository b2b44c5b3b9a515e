//! A stand-in as a run: the agent's side of the Agent Client Protocol.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::print;
use super::script::{Scene, Script};

/// Between two words, so that a reply can be seen to stream.
const PACE: Duration = Duration::from_millis(30);
const NO_SUCH_METHOD: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;

/// Answers on standard output until standard input ends.
pub fn serve(name: &str) -> Result<()> {
    let script = Script::load();
    let (sender, messages) = mpsc::channel();
    thread::spawn(move || {
        let lines = io::stdin().lines().map_while(Result::ok);
        lines.flat_map(|line| serde_json::from_str(&line)).try_for_each(|it| sender.send(it).ok())
    });
    for message in &messages {
        let Value::Object(message) = message else { continue };
        let Some(id) = message.get("id") else { continue };
        let params = message.get("params").unwrap_or(&Value::Null);
        let answer = match message.get("method").and_then(Value::as_str).unwrap_or_default() {
            // It remembers nothing, so it can go on with any conversation.
            "initialize" => Ok(json!({
                "protocolVersion": 1,
                "agentCapabilities": {"sessionCapabilities": {"resume": {}, "fork": {}}},
            })),
            "session/new" | "session/fork" => {
                Ok(json!({"sessionId": uuid::Uuid::new_v4().to_string()}))
            }
            "session/resume" => Ok(json!({})),
            "session/prompt" => {
                let prompt = params["prompt"][0]["text"].as_str().unwrap_or_default();
                play(script.scene(name, prompt), &params["sessionId"], &messages)
                    .map(|reason| json!({"stopReason": reason}))
                    .map_err(|error| (INTERNAL_ERROR, format!("{error:#}")))
            }
            method => Err((NO_SUCH_METHOD, format!("a stand-in has no {method}"))),
        };
        send(match answer {
            Ok(result) => json!({"id": id, "result": result}),
            Err((code, text)) => json!({"id": id, "error": {"code": code, "message": text}}),
        })?;
    }
    Ok(())
}

/// Gives the reason for the turn's end.
fn play(scene: &Scene, session: &Value, messages: &Receiver<Value>) -> Result<&'static str> {
    let update = |update: Value| {
        let params = json!({"sessionId": session, "update": update});
        send(json!({"method": "session/update", "params": params}))
    };
    if let Some(edit) = &scene.edit {
        edit.apply()
            .with_context(|| format!("a stand-in can only edit the demo's {}", edit.file))?;
        update(json!({
            "sessionUpdate": "tool_call", "toolCallId": uuid::Uuid::new_v4().to_string(),
            "title": "Edit", "kind": "edit", "status": "completed",
            "rawInput": {"file_path": edit.file},
        }))?;
    }
    for word in scene.say.split_inclusive(' ') {
        // During a turn, a client sends nothing but `session/cancel`.
        if messages.recv_timeout(PACE) != Err(RecvTimeoutError::Timeout) {
            return Ok("cancelled");
        }
        let content = json!({"type": "text", "text": word});
        update(json!({"sessionUpdate": "agent_message_chunk", "content": content}))?;
    }
    Ok("end_turn")
}

fn send(mut message: Value) -> Result<()> {
    message["jsonrpc"] = "2.0".into();
    print::bytes(format!("{message}\n").as_bytes())
}
