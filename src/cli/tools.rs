//! `superterm internal tools`: a run's file tools and shell, as an MCP server or for one call.

use std::io;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::mcp::stdio::{self, Declaration, Tools};
use crate::agent::headless::Toolbox;
use crate::daemon;

/// With `tool`, its input is read as JSON from standard input, and its result is printed.
pub fn run(file: &Path, tool: Option<&str>) -> Result<()> {
    let toolbox = Toolbox::load(file)?;
    let Some(tool) = tool else { return stdio::serve(toolbox) };
    let input = serde_json::from_reader(io::stdin().lock())?;
    super::print::bytes(&daemon::block_on(toolbox.call(tool, input))?)
}

impl Tools for Toolbox {
    fn declare(&self) -> Vec<Declaration> {
        #[derive(Deserialize)]
        struct File {
            tools: Vec<Declaration>,
        }
        let file: File = toml::from_str(include_str!("../../assets/headless/tools.toml"))
            .expect("assets/headless/tools.toml declares tools");
        file.tools.into_iter().filter(|tool| self.offers(&tool.name)).collect()
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<String> {
        Ok(String::from_utf8_lossy(&Toolbox::call(self, name, arguments).await?).into())
    }
}
