//! Starts Claude Code. It keeps the user's config directory, and only its shell is confined.

mod stream;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::spec::MCP_CALL_LIMIT;
use super::{Launch, Lenient, Site, Start, files};
use crate::protocol::run::{Confinement, Permission};

/// The user's settings that say how to reach which model. `--restricted` ignores them all.
const KEPT_SETTINGS: [&str; 9] = [
    "model",
    "modelOverrides",
    "effortLevel",
    "alwaysThinkingEnabled",
    "language",
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
];

pub const INSTRUCTIONS: [&str; 4] =
    ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"];

pub fn launch(mut site: Site) -> Result<Launch> {
    let spec = site.spec;
    site.program(&spec.agent.command)?;
    // The user may want this for their panes; a run has its own permission.
    site.command.retain(|word| word != "--dangerously-skip-permissions");
    site.args(["-p", "--verbose", "--include-partial-messages"]);
    site.args(["--input-format", "stream-json", "--output-format", "stream-json"]);
    site.option("--permission-prompt-tool", "stdio");
    if let Some(model) = &spec.model {
        site.args([format!("--model={model}")]);
    }

    let confinement = site.confinement();
    let mut allowed: Vec<_> =
        spec.mcp_servers.iter().map(|server| format!("mcp__{}", server.name)).collect();
    match spec.permission {
        Permission::ReadOnly if !spec.own_tools => restrict(&mut site, "", "dontAsk")?,
        Permission::ReadOnly => restrict(&mut site, "Read,Grep,Glob", "dontAsk")?,
        Permission::Workspace => {
            restrict(&mut site, "Read,Grep,Glob,Edit,Write,Bash", "acceptEdits")?;
            for path in site.writable.clone().iter().skip(1).filter(|path| path.is_dir()) {
                site.option("--add-dir", path);
            }
        }
        // Root may not bypass permissions, so we approve whatever is asked instead.
        Permission::Full => {
            site.option("--permission-mode", "acceptEdits");
            site.option("--disallowedTools", "AskUserQuestion,EnterPlanMode,ExitPlanMode");
        }
    }
    if let Some(confiner) = site.confiner().filter(|_| confinement == Confinement::System) {
        let script = site.state.join("claude-shell");
        files::write_script(&script, &confiner, r#"bash -c "$1""#)?;
        site.set("CLAUDE_CODE_SHELL_PREFIX", script);
        allowed.push("Bash".into());
    }
    site.env.insert("CLAUDE_CODE_TMPDIR".into(), site.scratch.clone().into());
    if !allowed.is_empty() {
        site.option("--allowedTools", allowed.join(","));
    }
    if !spec.mcp_servers.is_empty() {
        let config = site.state.join("claude-mcp.json");
        files::write(
            &config,
            json!({"mcpServers": spec.mcp_table(json!({"alwaysLoad": true}))}).to_string(),
        )?;
        site.option("--mcp-config", config);
        site.set("MCP_TOOL_TIMEOUT", MCP_CALL_LIMIT.as_millis().to_string());
    }

    let home = site.real_home()?;
    let past = match &spec.start {
        Start::Fresh => None,
        Start::Resume(id) => {
            site.option("--resume", id);
            Some(id)
        }
        Start::Fork { conversation, .. } => {
            last_entry(&home, conversation, ends_turn)?.map(|entry| {
                site.args(["--resume", conversation, "--fork-session"]);
                site.args([format!("--resume-session-at={}", entry["uuid"].text())]);
                conversation
            })
        }
    };
    let is_cost = |entry: &Value| entry["type"] == "cost-state";
    let cost = match &site.survey {
        Some(survey) => survey.log.clone().map(|(_, record)| record),
        None => past.map(|id| last_entry(&home, id, is_cost)).transpose()?.flatten(),
    };
    let cost = cost.and_then(|entry| entry["totalCostUSD"].as_f64()).unwrap_or_default();
    Ok(site.finish(confinement, stream::Stream::new(spec.agent.clone(), past.is_some(), cost)))
}

/// Shuts out the settings files, since their rules, hooks and servers could widen the permission.
fn restrict(site: &mut Site, tools: &str, mode: &str) -> Result<()> {
    site.args(["--restricted", "--strict-mcp-config", "--tools", tools, "--permission-mode", mode]);

    let home = site.real_home()?;
    let path = home.join("settings.json");
    let text = site.read_text(&path)?;
    let mut user = Map::new();
    if !text.trim().is_empty() {
        user = serde_json::from_str(&text).with_context(|| path.display().to_string())?;
    }
    // Keys stay out of files and arguments by going through the environment.
    for (name, value) in user.get("env").and_then(Value::as_object).into_iter().flatten() {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if OsStr::new(name) != "TMPDIR" {
            site.set(name, value);
        }
    }
    let mut denied =
        user.get("permissions").map(|rules| rules["deny"].list().to_vec()).unwrap_or_default();
    // A rule's path is absolute after two slashes.
    denied.extend(
        site.spec
            .grant
            .closed
            .iter()
            .filter(|path| !site.directory.starts_with(path))
            .map(|path| json!(format!("Read(/{})", path.display()))),
    );
    // `acceptEdits` would let some commands through unasked.
    let asked = if site.confinement() == Confinement::Approvals { vec!["Bash"] } else { vec![] };
    user.retain(|key, _| KEPT_SETTINGS.contains(&key.as_str()));
    user.insert("permissions".into(), json!({"deny": denied, "ask": asked}));
    user.insert("disableAllHooks".into(), true.into());
    let settings = site.state.join("claude-settings.json");
    site.write(&settings, &Value::Object(user).to_string())?;
    site.option("--settings", settings);

    let instructions = site.state.join("claude-instructions.md");
    site.write(&instructions, &site.instructions(Some(home.join("CLAUDE.md")), &INSTRUCTIONS))?;
    site.option("--append-system-prompt-file", instructions);
    Ok(())
}

/// The last entry in a conversation's log that `wanted` accepts.
fn last_entry(
    home: &Path,
    conversation: &str,
    wanted: impl Fn(&Value) -> bool,
) -> Result<Option<Value>> {
    let file = format!("{conversation}.jsonl");
    let mut logs = files::entries(&home.join("projects")).map(|project| project.join(&file));
    let Some(log) = logs.find(|log| log.is_file()) else { return Ok(None) };
    Ok(files::cut_after(&log, wanted)?.map(|(_, entry)| entry))
}

/// What came before a compaction cannot be resumed at, but its summary can.
fn ends_turn(entry: &Value) -> bool {
    entry["isSidechain"] != true
        && (entry["message"]["stop_reason"] == "end_turn" || entry["isCompactSummary"] == true)
}
