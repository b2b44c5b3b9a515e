//! MCP servers.

pub mod stdio;
