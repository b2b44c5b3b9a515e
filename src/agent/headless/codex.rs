//! Starts `codex app-server`, which has a sandbox of its own.
//!
//! Its home is a private directory of links to the user's, less the conversations: a thread in the
//! real one would be what `codex resume --last` opens.

mod items;
mod server;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::spec::MCP_CALL_LIMIT;
use super::{Launch, Lenient, Site, Start, files};
use crate::protocol::run::{Confinement, Permission};
use server::{AppServer, Opening, Thread};

const HOME: &str = "codex";
const PROFILE: &str = "superterm-run";

/// What Codex keeps about conversations and running processes, by the start of its name.
const PRIVATE: [&str; 10] = [
    "session",
    "archived_sessions",
    "history",
    "memories",
    "thread",
    "shell_snapshots",
    "app-server",
    "log",
    "tmp",
    ".tmp",
];

/// The features that give Codex tools of its own.
const TOOL_FEATURES: [&str; 10] = [
    "shell_tool",
    "unified_exec",
    "view_image",
    "multi_agent",
    "goals",
    "sleep_tool",
    "image_generation",
    "browser_use",
    "computer_use",
    "tool_suggest",
];

/// The sandbox makes these in each writable root, and leaves them when a command is interrupted.
const MOUNT_POINTS: [&str; 4] = [".git", ".codex", ".agents", ".aws"];

pub const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "AGENTS.override.md"];

pub fn launch(mut site: Site) -> Result<Launch> {
    let spec = site.spec;
    site.program(&spec.agent.command)?;
    site.args(["app-server"]);
    let restricted = spec.permission != Permission::Full;

    let real = site.real_home()?;
    let mut home = real.clone();
    if !login_is_in_keyring(&site, &real)? {
        home = site.state.join(HOME);
        // A rule can let a command out of the sandbox unasked.
        site.link_entries(&real, &home, |name| {
            let private =
                PRIVATE.iter().any(|start| name.starts_with(start)) || name.contains(".sqlite");
            !(private || restricted && name == "rules")
        })?;
        site.set("CODEX_SQLITE_HOME", &home);
        site.set("CODEX_HOME", &home);
    }
    let (opening, last_model) = match &spec.start {
        Start::Fresh => (Opening::Fresh, None),
        Start::Resume(id) => {
            let model = match &site.survey {
                Some(survey) => survey.log.as_ref().map(|(_, turn)| model_of(turn)),
                None => find_log(&home, id).map(|log| last_model(&log)).transpose()?,
            };
            (
                Opening::Resume(id.clone()),
                model.with_context(|| format!("there is no conversation {id}"))?,
            )
        }
        Start::Fork { conversation, state } => {
            let source = state.as_ref().map(|state| state.join(HOME)).filter(|home| home.is_dir());
            fork(&source.unwrap_or(real), &home, conversation)?
        }
    };

    let servers = json!({
        "enabled": true, "required": true, "default_tools_approval_mode": "approve",
        "tool_timeout_sec": MCP_CALL_LIMIT.as_secs(),
    });
    let mut config = json!({"mcp_servers": spec.mcp_table(servers)});
    let mut instructions = String::new();
    let closed: Vec<_> = spec.grant.closed.iter().filter(|path| path.is_file()).collect();
    if restricted {
        for feature in ["hooks", "plugins", "apps"] {
            site.option("--disable", feature);
        }
        if !spec.own_tools {
            TOOL_FEATURES.iter().for_each(|feature| site.option("--disable", feature));
            config["web_search"] = "disabled".into();
        }
        config["notify"] = json!([]);
        if closed.is_empty() {
            config["sandbox_workspace_write"] = json!({
                "writable_roots": site.writable.iter().skip(1).map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
                "exclude_slash_tmp": true,
                "exclude_tmpdir_env_var": false,
                // The network switch also opens sockets, ours among them.
                "network_access": false,
            });
        } else {
            config["permissions"] = json!({PROFILE: profile(&site, &closed)});
        }
        // A trusted project brings servers, hooks and rules of its own.
        let distrust =
            |path: &Path| (path.to_string_lossy().into(), json!({"trust_level": "untrusted"}));
        config["projects"] = site.directory.ancestors().map(distrust).collect::<Map<_, _>>().into();
        instructions = site.instructions(None, &INSTRUCTIONS);
    }

    let thread = Thread {
        opening,
        // Codex would fall back to the configured model.
        model: spec.model.clone().or(last_model),
        directory: site.directory.to_string_lossy().into(),
        permission: spec.permission,
        profile: (restricted && !closed.is_empty()).then_some(PROFILE),
        config,
        instructions,
    };
    let confinement = if restricted { Confinement::Sandbox } else { Confinement::None };
    let mount_points =
        site.writable.iter().flat_map(|root| MOUNT_POINTS.map(|name| root.join(name)));
    let mount_points = mount_points.filter(|path| !site.exists(path)).collect();
    let mut launch = site.finish(confinement, AppServer::new(spec.agent.clone(), thread));
    launch.litter.mount_points = mount_points;
    Ok(launch)
}

/// The same sandbox as a permission profile, which alone can close a file. Profiles are in beta, so
/// other runs do without.
fn profile(site: &Site, closed: &[&PathBuf]) -> Value {
    let name = |path: &PathBuf| path.to_string_lossy().into_owned();
    let mut files: Map<_, _> = closed.iter().map(|path| (name(path), "deny".into())).collect();
    if site.spec.permission == Permission::ReadOnly {
        return json!({"extends": ":read-only", "filesystem": files});
    }
    files.insert(":slash_tmp".into(), "read".into());
    let roots: Map<_, _> = site.writable.iter().skip(1).map(|it| (name(it), true.into())).collect();
    json!({
        "extends": ":workspace", "filesystem": files, "workspace_roots": roots,
        "network": {"enabled": false},
    })
}

pub fn hand_over(site: &Site, id: &str) -> Result<()> {
    let home = site.state.join(HOME);
    // With a login in the keyring, it has been in the user's home all along.
    let Some(log) = find_log(&home, id) else { return Ok(()) };
    // Codex will not resume under a profile that its config lacks, so the copy names the built-in
    // one that ours extends.
    let ours = format!(r#""id":"{PROFILE}","extends":"#);
    let copy = site.real_home()?.join(log.strip_prefix(&home)?);
    files::copy_log(&log, &copy, |text| text.replace(&ours, r#""id":"#))
}

/// The keyring files a login under the path of its home, so no other home can use it.
fn login_is_in_keyring(site: &Site, home: &Path) -> Result<bool> {
    let config = site.read_toml(&home.join("config.toml"))?;
    Ok(match config.get("cli_auth_credentials_store").and_then(|store| store.as_str()) {
        Some("keyring") => true,
        Some("auto") => !site.exists(&home.join("auth.json")),
        _ => false,
    })
}

fn find_log(home: &Path, id: &str) -> Option<PathBuf> {
    let is_log = |name: &str| name.ends_with(&format!("-{id}.jsonl"));
    files::find(&home.join("sessions"), 4, &is_log)
        .or_else(|| files::find(&home.join("archived_sessions"), 1, &is_log))
}

fn last_model(log: &Path) -> Result<Option<String>> {
    let turn = files::cut_after(log, |record| record["type"] == "turn_context")?;
    Ok(turn.and_then(|(_, record)| model_of(&record)))
}

fn model_of(turn: &Value) -> Option<String> {
    turn["payload"]["model"].as_str().map(Into::into)
}

/// How to fork a thread of `source` in `home`, and the model that it last used.
fn fork(source: &Path, home: &Path, id: &str) -> Result<(Opening, Option<String>)> {
    let Some(log) = find_log(source, id) else { return Ok((Opening::Fresh, None)) };
    let finished = |record: &Value| {
        record["payload"]["type"] == "task_complete"
            && record["payload"]["last_agent_message"].is_string()
    };
    let Some((_, end)) = files::cut_after(&log, finished)? else {
        return Ok((Opening::Fresh, last_model(&log)?));
    };
    if source.canonicalize()? != home.canonicalize()? {
        copy_thread(source, home, id)?;
    }
    let last_turn = end["payload"]["turn_id"].text().into();
    Ok((Opening::Fork { thread: id.into(), last_turn }, last_model(&log)?))
}

/// Copies a thread's log, and those of the threads whose history it refers to.
fn copy_thread(source: &Path, home: &Path, id: &str) -> Result<()> {
    let log =
        find_log(source, id).with_context(|| format!("the log of conversation {id} is gone"))?;
    let copy = home.join(log.strip_prefix(source)?);
    fs::create_dir_all(copy.parent().unwrap_or(home))?;
    fs::copy(&log, &copy)?;

    let mut header = Vec::new();
    BufReader::new(File::open(&copy)?).read_until(b'\n', &mut header)?;
    let header: Value = serde_json::from_slice(&header).unwrap_or_default();
    // Ids grow with time, so this ends.
    match header["payload"]["history_base"]["thread_id"].as_str() {
        Some(base) if base < id => copy_thread(source, home, base),
        _ => Ok(()),
    }
}
