//! Starts Claude Code. It keeps the user's config directory. Its shell is confined, and its file
//! tools are held by its own `--restricted` mode and by rules made from the policy.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::finished::finished_part;
use super::resume::write_copy;
use super::spending::Spending;
use super::{Claude, rules, stream};
use crate::agent::confine::Network;
use crate::agent::headless::{
    Launch, MCP_CALL_LIMIT, OrEmpty, RunAdapter, RunProfile, Site, Start, SurveyRequest,
    USUAL_PROMPT_LIMIT, files, hold,
};
use crate::protocol::run::Permission;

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

/// Set for a command that has come through our shell prefix.
const MARK: &str = "SUPERTERM_CONFINED";

/// The type of the log's records that hold the cost so far.
pub const COST_RECORD: &str = "cost-state";

const INSTRUCTIONS: [&str; 4] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"];

impl RunAdapter for Claude {
    fn run_profile(&self) -> &'static RunProfile {
        &RunProfile {
            prompt_limit: USUAL_PROMPT_LIMIT,
            network: Network::Open,
            is_waiting: stream::is_waiting,
            keychain_remedy: Some("run `security unlock-keychain`, or set CLAUDE_CODE_OAUTH_TOKEN"),
            survey: SurveyRequest {
                home_files: &["settings.json", "CLAUDE.md"],
                instructions: &INSTRUCTIONS,
                log_folder: Some("projects"),
                log_record: Some(COST_RECORD),
            },
        }
    }

    fn launch(&self, mut site: Site) -> Result<Launch> {
        let spec = site.spec;
        site.program(&spec.agent.command)?;
        // The user may want this for their panes; a run has its own permission.
        site.command.retain(|word| word != "--dangerously-skip-permissions");
        site.args(["-p", "--verbose", "--include-partial-messages"]);
        site.args(["--input-format", "stream-json", "--output-format", "stream-json"]);
        site.option("--permission-prompt-tool", "stdio");
        // Without it, the blocks of reasoning are empty.
        site.option("--thinking-display", "summarized");
        if let Some(model) = &spec.model {
            site.args([format!("--model={model}")]);
        }

        let confinement = site.confinement();
        let allowed: Vec<_> =
            spec.mcp_servers.iter().map(|server| format!("mcp__{}", server.name)).collect();
        match spec.permission {
            Permission::ReadOnly if !spec.own_tools => restrict(&mut site, "", "dontAsk")?,
            Permission::ReadOnly => restrict(&mut site, "Read,Grep,Glob", "dontAsk")?,
            Permission::Workspace => {
                restrict(&mut site, "Read,Grep,Glob,Edit,Write,Bash,TaskStop", "acceptEdits")?
            }
            // Root may not bypass permissions, so we approve whatever is asked instead.
            Permission::Full => {
                site.option("--permission-mode", "acceptEdits");
                site.option("--disallowedTools", "AskUserQuestion,EnterPlanMode,ExitPlanMode");
            }
        }
        let guard = hold_shell(&mut site)?;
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
                Some(id.clone())
            }
            Start::Fork { conversation, .. } => fork(&mut site, &home, conversation)?,
        };
        let is_cost = |entry: &Value| entry["type"] == COST_RECORD;
        let cost = match &site.survey {
            Some(survey) => survey.log.clone().map(|(_, record)| record),
            None => past.as_ref().map(|id| last_entry(&home, id, is_cost)).transpose()?.flatten(),
        };
        let spending = Spending::since(&cost.unwrap_or_default());
        let stream = stream::Stream::new(spec.agent.clone(), past.is_some(), spending, guard);
        Ok(site.finish(confinement, stream))
    }

    /// It has been in the user's own directory all along.
    fn hand_over(&self, _: &Site, id: &str) -> Result<String> {
        Ok(id.into())
    }
}

/// Has Claude fork the finished turns of a conversation. Gives the id of the log that it reads, or
/// None if no turn has finished.
fn fork(site: &mut Site, home: &Path, conversation: &str) -> Result<Option<String>> {
    let Some(log) = find_log(home, conversation) else { return Ok(None) };
    let Some(finished) = finished_part(&log)? else { return Ok(None) };
    site.args(["--fork-session"]);
    if let Some(entry) = finished.resume_at {
        site.args(["--resume", conversation, &format!("--resume-session-at={entry}")]);
        return Ok(Some(conversation.into()));
    }
    let folder = site.scratch.clone();
    let copy = write_copy(&log, &folder, &site.directory)?;
    site.option("--resume", folder.join(format!("{copy}.jsonl")));
    Ok(Some(copy))
}

/// Has Claude start its commands through a script of ours. If that confines them, gives the line
/// that ends a command which was started in another way.
fn hold_shell(site: &mut Site) -> Result<Option<String>> {
    if site.spec.permission != Permission::Workspace || site.survey.is_some() {
        return Ok(None);
    }
    // Claude starts MCP servers through the script too.
    site.open_channels()?;
    let mut prefix = hold::prefix(site)?;
    let mark = Uuid::new_v4().simple().to_string();
    prefix.words.push(hold::assignment(MARK, &mark));
    let script = site.state.join("claude-shell");
    files::write_script(&script, &prefix.words, r#"bash -c "$1""#)?;
    site.set("CLAUDE_CODE_SHELL_PREFIX", script);

    let refusal = "superterm: Claude Code ignored CLAUDE_CODE_SHELL_PREFIX, so no command can run";
    let guard = format!(r#"[ "${MARK}" = {mark} ] || {{ echo '{refusal}'; exit 126; }}"#);
    Ok(prefix.confines.then_some(guard))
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
    let folders = rules::folders(site);
    denied.extend(rules::denied(site, &folders).into_iter().map(Value::from));
    for folder in folders {
        site.option("--add-dir", folder);
    }
    user.retain(|key, _| KEPT_SETTINGS.contains(&key.as_str()));
    // Each command is asked about, so that it gets its guard or the user's approval.
    user.insert("permissions".into(), json!({"deny": denied, "ask": ["Bash"]}));
    user.insert("disableAllHooks".into(), true.into());
    let settings = site.state.join("claude-settings.json");
    site.write(&settings, &Value::Object(user).to_string())?;
    site.option("--settings", settings);

    hold::refuse_closed_instructions(site, &INSTRUCTIONS)?;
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
    let Some(log) = find_log(home, conversation) else { return Ok(None) };
    Ok(files::cut_after(&log, wanted)?.map(|(_, entry)| entry))
}

pub fn find_log(home: &Path, conversation: &str) -> Option<PathBuf> {
    let file = format!("{conversation}.jsonl");
    let mut logs = files::entries(&home.join("projects")).map(|project| project.join(&file));
    logs.find(|log| log.is_file())
}
