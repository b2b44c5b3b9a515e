//! A call through `superterm mcp` and a channel, as a run would make it.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::protocol::{ToolCall, VERSION};
use crate::run::channel::Channel;
use crate::store::{self, Paths};

const PATIENCE: Duration = Duration::from_secs(20);
const ECHO: &str = "echo";

pub async fn round_trip(exe: &Path, paths: &Paths) -> Result<String> {
    // Where runs have their channels: not every file system has FIFOs.
    let scratch =
        store::create_private(&paths.state).and_then(|()| tempfile::tempdir_in(&paths.state));
    let scratch = scratch.or_else(|_| tempfile::tempdir_in("/tmp"))?;
    let directory = scratch.path().join("channel");
    let _channel = Channel::open(&directory, |_: ToolCall| async { Ok(ECHO.into()) })?;

    let mut command = Command::new(exe);
    command.args(["mcp", "--channel"]).arg(&directory).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.spawn().with_context(|| format!("cannot run {}", exe.display()))?;
    let (mut input, output) =
        server.stdin.take().zip(server.stdout.take()).context("it has no pipes")?;
    let mut lines = BufReader::new(output).lines();

    let client = json!({"name": "doctor", "version": VERSION});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let talk = async {
        let mut results = Vec::new();
        for mut message in [
            json!({"id": 1, "method": "initialize", "params": hello}),
            json!({"method": "notifications/initialized"}),
            json!({"id": 2, "method": "tools/list"}),
            json!({"id": 3, "method": "tools/call", "params": {"name": "list_skills"}}),
        ] {
            message["jsonrpc"] = "2.0".into();
            input.write_all(format!("{message}\n").as_bytes()).await?;
            if message.get("id").is_some() {
                let line = lines.next_line().await?.context("the MCP server has exited")?;
                results.push(serde_json::from_str::<Value>(&line)?["result"].take());
            }
        }
        anyhow::Ok(results)
    };
    let results =
        tokio::time::timeout(PATIENCE, talk).await.context("the MCP server does not answer")??;
    let answer = &results[2]["content"][0]["text"];
    ensure!(answer == ECHO, "a call did not come through: {answer}");
    Ok(format!(
        "{} tools, and a call came through",
        results[1]["tools"].as_array().map_or(0, Vec::len)
    ))
}
