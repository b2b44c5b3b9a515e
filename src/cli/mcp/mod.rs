//! `superterm mcp`: passes an agent's tool calls to its session. It decides nothing itself.

pub mod stdio;

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use self::stdio::{Declaration, Tools};
use crate::client;
use crate::command::Command;
use crate::dial::Request;
use crate::protocol::{Outcome, ToolCall};
use crate::run::channel;
use crate::store::Paths;

/// Nothing is opened before the first call, so an agent's start does not wait for a session.
pub(super) enum Relay {
    Channel(PathBuf),
    /// By name, or the one that any command would act on.
    Session(Option<String>),
}

impl Tools for Relay {
    fn declare(&self) -> Vec<Declaration> {
        #[derive(Deserialize)]
        struct File {
            tools: Vec<Declaration>,
        }
        let file: File = toml::from_str(include_str!("../../../assets/mcp.toml"))
            .expect("assets/mcp.toml declares tools");
        file.tools
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<String> {
        let call: ToolCall = serde_json::from_value(json!({"tool": name, "input": arguments}))
            .with_context(|| format!("{name} cannot be called so"))?;
        match self {
            Self::Channel(directory) => channel::call(directory, &call).await,
            Self::Session(name) => call_session(name.clone(), call).await,
        }
    }
}

async fn call_session(name: Option<String>, call: ToolCall) -> Result<String> {
    /// The session takes a closed connection for a cancelled call.
    struct HangUp(UnixStream);
    impl Drop for HangUp {
        fn drop(&mut self) {
            self.0.shutdown(Shutdown::Both).ok();
        }
    }

    let request = Request::Tool { call, directory: std::env::current_dir()? };
    let connect = move || {
        let paths = Paths::find()?;
        let session = super::choose_session(&paths, name)?;
        super::agent_guard::check_elsewhere(
            &paths,
            &session,
            Command::Mcp { channel: None }.access(),
        )?;
        client::connect_or_start(&session, client::Start::default(), |connection| {
            connection.send(&request, None)
        })
    };
    let connection = spawn_blocking(connect).await??;
    let _hang_up = HangUp(connection.stream().try_clone()?);
    match spawn_blocking(|| connection.outcome()).await?? {
        Outcome::Text(text) => Ok(text),
        _ => bail!("the session gave no answer"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declared_argument_is_taken() {
        for tool in Relay::Session(None).declare() {
            let example = |(name, schema): (&String, &Value)| match schema["type"].as_str() {
                Some("integer") => (name.clone(), json!(1)),
                Some("boolean") => (name.clone(), json!(true)),
                _ => (name.clone(), json!("text")),
            };
            let input: Value =
                tool.input["properties"].as_object().unwrap().iter().map(example).collect();
            let call = json!({"tool": tool.name, "input": input});
            assert_eq!(json!(serde_json::from_value::<ToolCall>(call.clone()).unwrap()), call);
        }
    }
}
