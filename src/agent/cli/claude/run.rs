//! Starts Claude Code. It keeps the user's config directory. Its shell is confined, and its file
//! tools are held by its own `--restricted` mode and by rules made from the policy.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use uuid::Uuid;

use super::finished::finished_part;
use super::managed::Managed;
use super::resume::write_copy;
use super::settings::{self, Settings};
use super::spending::Spending;
use super::vetting::{Reliance, Vetting};
use super::{Claude, rules, stream};
use crate::agent::confine::Network;
use crate::agent::headless::{
    Launch, MCP_CALL_LIMIT, OrEmpty, RunAdapter, RunProfile, Site, Start, SurveyRequest,
    USUAL_PROMPT_LIMIT, files, hold,
};
use crate::protocol::run::Permission;

/// Set for a command that has come through our shell prefix.
const MARK: &str = "SUPERTERM_CONFINED";

/// What holds the shell: our script, and the one folder in which that lets Claude keep its files.
const SHELL_VARIABLES: [&str; 2] = ["CLAUDE_CODE_SHELL_PREFIX", "CLAUDE_CODE_TMPDIR"];

/// Claude names the shell that it chose in `SHELL`. An MCP server gets the user's own there.
const IN_ITS_SHELL: &str = r#"/bin/sh -c 'case $SHELL in *zsh* | *bash*)
    [ ! -x "$SHELL" ] || exec "$SHELL" -c "$1"
esac
exec bash -c "$1"' sh "$1""#;

/// The type of the log's records that hold the cost so far.
pub const COST_RECORD: &str = "cost-state";

const INSTRUCTIONS: [&str; 4] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"];
const PROJECT_FILES: [&str; 6] = {
    let [a, b, c, d] = INSTRUCTIONS;
    [a, b, c, d, settings::SHARED, settings::LOCAL]
};

impl RunAdapter for Claude {
    fn run_profile(&self) -> &'static RunProfile {
        &RunProfile {
            prompt_limit: USUAL_PROMPT_LIMIT,
            network: Network::Open,
            is_waiting: stream::is_waiting,
            keychain_remedy: Some("run `security unlock-keychain`, or set CLAUDE_CODE_OAUTH_TOKEN"),
            survey: SurveyRequest {
                home_files: &[
                    "settings.json",
                    "CLAUDE.md",
                    "remote-settings.json",
                    "/etc/claude-code/managed-*.json",
                    "/etc/claude-code/managed-settings.d/*.json",
                    "/Library/Application?Support/ClaudeCode/managed-*.json",
                    "/Library/Application?Support/ClaudeCode/managed-settings.d/*.json",
                ],
                instructions: &PROJECT_FILES,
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
        let (managed, settings) = (Managed::of_run(&site), Settings::read(&site)?);
        let mut reliance = match spec.permission {
            Permission::Full => free(&mut site, settings)?,
            Permission::Workspace | Permission::ReadOnly => {
                restrict(&mut site, settings, &managed)?
            }
        };
        let guard = hold_shell(&mut site)?;
        if guard.is_some() {
            reliance.variables = &SHELL_VARIABLES;
            site.args(["--include-hook-events"]);
        }
        site.env.insert("CLAUDE_CODE_TMPDIR".into(), site.scratch.clone().into());

        let servers = spec.mcp_servers.iter().map(|server| server.name.clone());
        let ban = managed.ban_on_servers();
        reliance.servers = servers.clone().filter(|_| ban.is_none()).collect();
        let allowed: Vec<_> = reliance.servers.iter().map(|name| format!("mcp__{name}")).collect();
        let mut vetting = Vetting::new(spec, reliance);
        if let Some(setting) = ban {
            servers.into_iter().try_for_each(|name| vetting.do_without(&name, setting))?;
        }
        if !allowed.is_empty() {
            site.option("--allowedTools", allowed.join(","));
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
        if let Some(limit) = spec.cost_limit {
            site.option("--max-budget-usd", limit.to_string());
        }
        let stream = stream::Stream::new(spec.agent.clone(), past.is_some(), spending, guard);
        Ok(site.finish(confinement, stream.vetted_by(vetting)))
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
    files::write_script(&script, &prefix.words, IN_ITS_SHELL)?;
    site.set("CLAUDE_CODE_SHELL_PREFIX", script);

    let refusal = "superterm: Claude Code ignored CLAUDE_CODE_SHELL_PREFIX, so no command can run";
    let guard = format!(r#"[ "${MARK}" = {mark} ] || {{ echo '{refusal}'; exit 126; }}"#);
    Ok(prefix.confines.then_some(guard))
}

/// For `full`. Root may not bypass permissions, so we approve whatever is asked instead.
fn free(site: &mut Site, settings: Settings) -> Result<Reliance> {
    site.option("--permission-mode", "acceptEdits");
    site.option("--disallowedTools", "AskUserQuestion,EnterPlanMode,ExitPlanMode");
    if let Some(overrides) = settings.overrides(site)? {
        give_settings(site, &overrides)?;
    }
    Ok(Reliance::default())
}

fn give_settings(site: &mut Site, settings: &Value) -> Result<()> {
    let file = site.state.join("claude-settings.json");
    site.write(&file, &settings.to_string())?;
    site.option("--settings", file);
    Ok(())
}

/// Shuts out the settings files, since their rules, hooks and servers could widen the permission.
fn restrict(site: &mut Site, settings: Settings, managed: &Managed) -> Result<Reliance> {
    let (writes, has_tools) = (site.spec.permission == Permission::Workspace, site.spec.own_tools);
    let (tools, mode) = match (writes, has_tools) {
        (true, _) => ("Read,Grep,Glob,Edit,Write,Bash,TaskStop", "acceptEdits"),
        (false, true) => ("Read,Grep,Glob", "dontAsk"),
        (false, false) => ("", "dontAsk"),
    };
    site.args(["--restricted", "--tools", tools, "--permission-mode", mode]);

    let mut settings = settings.restricted(site)?;
    site.args(managed.shut_out_servers(&mut settings));
    let folders = rules::folders(site);
    let ours = rules::denied(site, &folders);
    let mut reliance = Reliance::default();
    if has_tools {
        reliance.rules = writes || ours.iter().any(|rule| rule.starts_with("Read("));
        reliance.folders = [&site.directory].into_iter().chain(&folders).cloned().collect();
    }
    for folder in folders {
        site.option("--add-dir", folder);
    }
    let mut denied = settings["permissions"]["deny"].list().to_vec();
    denied.extend(ours.into_iter().map(Value::from));
    // Each command is asked about, so that it gets its guard or the user's approval.
    settings["permissions"] = json!({"deny": denied, "ask": ["Bash"]});
    settings["disableAllHooks"] = true.into();
    give_settings(site, &settings)?;

    let home = site.real_home()?;
    hold::refuse_closed_instructions(site, &INSTRUCTIONS)?;
    let instructions = site.state.join("claude-instructions.md");
    site.write(&instructions, &site.instructions(Some(home.join("CLAUDE.md")), &INSTRUCTIONS))?;
    site.option("--append-system-prompt-file", instructions);
    Ok(reliance)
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
