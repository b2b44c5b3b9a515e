//! Starts `kimi acp`. It has no flags for its tools or hooks, so it gets a home of its own that
//! shares the user's login. Its own file tools and shell cannot be confined apart from it, so on
//! this machine it gets ours in their place. Under `full` it usually gets our shell too, since
//! its own cannot make way for a message.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::journal::SessionLog;
use super::{Kimi, asides, code_cache, shell};
use crate::agent::confine::Network;
use crate::agent::headless::acp::{Client, Session};
use crate::agent::headless::{
    Launch, MCP_CALL_LIMIT, RunAdapter, RunProfile, Site, Start, SurveyRequest, USUAL_PROMPT_LIMIT,
    files, hold, tools,
};
use crate::protocol::run::Permission;
use crate::store::create_private;

pub const HOME: &str = "kimi";
pub const LOG: &str = "agents/main/wire.jsonl";

/// A refreshed token is saved here, by rename. They hold no settings.
pub const LOGIN: [&str; 2] = ["credentials", "oauth"];
const SHARED: [&str; 7] =
    ["AGENTS.md", "SYSTEM.md", "agents", "skills", "bin", "device_id", "region"];
/// These start programs of the user's or the project's.
const SHARED_WHEN_FULL: [&str; 3] = ["mcp.json", "plugins", "workspace-trust"];

/// The records by which Kimi 2.11 goes on offering the model the tools of a session's first turn.
/// A copy that has other tools must not have them.
const OFFERED_TOOLS: [&str; 2] = ["tools.settled", "tool_select."];

const INSTRUCTIONS: [&str; 3] = [".kimi-code/AGENTS.md", "AGENTS.md", "agents.md"];

impl RunAdapter for Kimi {
    fn run_profile(&self) -> &'static RunProfile {
        &RunProfile {
            prompt_limit: USUAL_PROMPT_LIMIT,
            network: Network::Open,
            is_waiting: |tool, _| ["WaitFor", "TaskOutput", "TaskList"].contains(&tool),
            keychain_remedy: None,
            survey: SurveyRequest {
                home_files: &["config.toml"],
                instructions: &[],
                log_folder: None,
                log_record: None,
            },
        }
    }

    fn launch(&self, mut site: Site) -> Result<Launch> {
        let spec = site.spec;
        let (real, home) = (site.real_home()?, site.state.join(HOME));
        site.program(&spec.agent.command)?;
        site.args(["acp"]);

        clear(&mut site, &real, &home)?;
        site.link_entries(&real, &home, |name| {
            LOGIN.contains(&name)
                || SHARED.contains(&name)
                || spec.permission == Permission::Full && SHARED_WHEN_FULL.contains(&name)
        })?;
        let mut config = config(&site, &real)?;
        let has_our_tools = spec.permission != Permission::Full
            || site.survey.is_none() && shell::replace(&mut config, &real);
        site.write(&home.join("config.toml"), &config.to_string())?;
        if site.survey.is_none() {
            site.env.extend(code_cache(&spec.env));
        }
        site.set("KIMI_CODE_HOME", &home);
        site.set("KIMI_CODE_NO_AUTO_UPDATE", "1");
        site.set("KIMI_MCP_TOOL_TIMEOUT_MS", MCP_CALL_LIMIT.as_millis().to_string());

        let confinement = site.confinement();
        let mut session = Session::new(&site);
        session.read_aside = asides::read;
        if site.policy().is_some() {
            hold::refuse_closed_instructions(&site, &INSTRUCTIONS)?;
            // It would read them again when a command changes them.
            site.set("KIMI_CODE_WATCH", "0");
        }
        let prefix = hold::prefix(&mut site)?;
        if has_our_tools && let Some(server) = tools::server(&mut site, &prefix)? {
            session.add_own_tools(server, tools::unasked(&prefix).collect());
        }
        // A resumed session keeps its old mode unless told.
        session.approve_all = spec.permission == Permission::Full;
        session.mode = Some(if session.approve_all { "auto" } else { "default" });
        if let Start::Fork { conversation, state } = &spec.start {
            let source = state.as_ref().map_or(real, |state| state.join(HOME));
            session.start = fork(&source, conversation, &home, &site.directory)?
                .map_or(Start::Fresh, Start::Resume);
        }
        let journal = SessionLog::new(spec.agent.clone(), home, &session.start);
        let mut launch = site.finish(confinement, Client::new(spec.agent.clone(), session));
        launch.journal = Some(Box::new(journal));
        Ok(launch)
    }

    fn hand_over(&self, site: &Site, id: &str) -> Result<String> {
        let (original, log) = finished_part(&site.state.join(HOME), id)?
            .context("the conversation has no finished turn")?;
        // The log would bring back the mode and the approvals of the run.
        let log = without(&log, &[&["permission."], &OFFERED_TOOLS[..]].concat());
        // Named after its contents, so that a second time finds the copy, and what was said in it.
        let id = format!("session_{}", Uuid::from_slice(&Sha256::digest(&log)[..16])?);
        let home = site.real_home()?;
        if find_session(&home, &id).is_none() {
            copy_session(&original, log, &id, &home, &site.directory)?;
        }
        Ok(id)
    }
}

/// Of what an earlier run left in `home`, only its conversations are kept. Also makes the
/// login's directories, so that they can be linked.
fn clear(site: &mut Site, real: &Path, home: &Path) -> Result<()> {
    let login = LOGIN.map(|name| real.join(name));
    if let Some(survey) = &mut site.survey {
        survey.step("keep_sessions", &[home]);
        for path in login.iter().filter(|_| !survey.entries.is_empty()).collect::<Vec<_>>() {
            survey.step("mkdir -p", &[path]);
            survey.entries.push(path.clone());
        }
        return Ok(());
    }
    files::entries(home)
        .filter(|path| files::name(path) != "sessions")
        .try_for_each(|path| files::remove(&path))?;
    for path in login.iter().filter(|_| real.is_dir()) {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    }
    Ok(())
}

/// The user's config, held to the permission.
fn config(site: &Site, real: &Path) -> Result<toml::Table> {
    let mut config = site.read_toml(&real.join("config.toml"))?;
    config.remove("default_plan_mode");
    if site.spec.permission == Permission::Full {
        return Ok(config);
    }
    config.remove("hooks");
    config.remove("permission");
    let mut enabled = vec!["TodoList".to_owned()];
    if site.survey.is_none() {
        enabled.push(format!("mcp__{}__*", tools::SERVER));
    } else {
        enabled.extend(["Read", "Grep", "Glob"].map(String::from));
        if site.spec.permission == Permission::Workspace {
            enabled.extend(["Write", "Edit", "Bash"].map(String::from));
        }
    }
    // An empty list would enable all.
    if !site.spec.own_tools {
        enabled = vec!["mcp__none__*".into()];
    }
    enabled.extend(site.spec.mcp_servers.iter().map(|server| format!("mcp__{}__*", server.name)));
    let mut tools =
        config.get("tools").and_then(toml::Value::as_table).cloned().unwrap_or_default();
    tools.insert("enabled".into(), enabled.into());
    config.insert("tools".into(), tools.into());
    Ok(config)
}

pub fn find_session(home: &Path, id: &str) -> Option<PathBuf> {
    files::entries(&home.join("sessions"))
        .map(|workspace| workspace.join(id))
        .find(|path| path.is_dir())
}

/// Copies a session up to its last finished turn, and gives the copy's id. Kimi's own fork can
/// neither cut a session, nor move it to another directory, nor add MCP servers.
fn fork(source: &Path, id: &str, home: &Path, directory: &Path) -> Result<Option<String>> {
    let Some((original, log)) = finished_part(source, id)? else { return Ok(None) };
    let id = format!("session_{}", Uuid::new_v4());
    copy_session(&original, without(&log, &OFFERED_TOOLS), &id, home, directory)?;
    Ok(Some(id))
}

/// `log`, less the records whose type begins with one of `kinds`.
fn without(log: &[u8], kinds: &[&str]) -> Vec<u8> {
    let is_kept = |line: &&[u8]| {
        let record: Value = serde_json::from_slice(line).unwrap_or_default();
        record["type"].as_str().is_some_and(|kind| !kinds.iter().any(|it| kind.starts_with(it)))
    };
    log.split_inclusive(|byte| *byte == b'\n').filter(is_kept).collect::<Vec<_>>().concat()
}

/// A session's directory, and its log up to the last finished turn.
pub fn finished_part(source: &Path, id: &str) -> Result<Option<(PathBuf, Vec<u8>)>> {
    let Some(original) = find_session(source, id).filter(|session| session.join(LOG).is_file())
    else {
        return Ok(None);
    };
    let finished =
        |record: &Value| record["type"] == "turn.ended" && record["reason"] == "completed";
    Ok(files::cut_after(&original.join(LOG), finished)?.map(|(log, _)| (original, log)))
}

pub fn copy_session(
    original: &Path,
    mut log: Vec<u8>,
    id: &str,
    home: &Path,
    directory: &Path,
) -> Result<()> {
    let workspace = workspace_id(directory);
    let binding = json!({"type": "runtime.set_binding", "workspaceId": workspace, "runtimeId": "local", "agentId": "main"});
    log.extend(format!("{binding}\n").bytes());

    let copy = home.join("sessions").join(&workspace).join(id);
    let state = original.join("state.json");
    let mut state: serde_json::Map<_, _> = serde_json::from_str(&files::read_text(&state)?)
        .with_context(|| state.display().to_string())?;
    state.insert("id".into(), json!(id));
    state.insert("cwd".into(), json!(directory.to_string_lossy()));
    let main = copy.join("agents/main");
    state.insert(
        "agents".into(),
        json!({"main": {"homedir": main.to_string_lossy(), "type": "main"}}),
    );
    create_private(&main)?;
    files::write(&copy.join(LOG), log)?;
    files::write(&copy.join("state.json"), Value::Object(state).to_string())?;
    // Images and long results, which the log refers to.
    for blob in files::entries(&original.join("agents/main/blobs")).filter(|path| path.is_file()) {
        create_private(&main.join("blobs"))?;
        fs::copy(&blob, main.join("blobs").join(files::name(&blob)))?;
    }
    Ok(())
}

/// The name under which Kimi files a directory's sessions.
fn workspace_id(directory: &Path) -> String {
    let name = files::name(directory).to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let slug = format!("{:.40}", slug.trim_matches('-'));
    let slug = Some(slug.trim_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or("workspace");
    format!("wd_{slug}_{}", files::digest(&directory.to_string_lossy()))
}
