//! Starts `codex app-server`. [`holding`] has the ways in which it is held to a permission.
//!
//! Its home is a private directory of links to the user's, less the conversations: a thread in the
//! real one would be what `codex resume --last` opens.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::holding::{self, Holding, PROFILE};
use super::server::{AppServer, Opening, Thread};
use super::{Codex, settings};
use crate::agent::confine::Network;
use crate::agent::headless::{
    Launch, MCP_CALL_LIMIT, OrEmpty, RunAdapter, RunProfile, Site, Start, SurveyRequest, files,
    hold,
};
use crate::protocol::run::Permission;
use crate::store::create_private;

pub const HOME: &str = "codex";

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

/// What would change where commands run: a rule can let one out of the sandbox unasked.
const SHARED_WHEN_FULL: [&str; 2] = ["rules", holding::ENVIRONMENTS];

/// The sandbox makes these in each writable root, and leaves them when a command is interrupted.
const MOUNT_POINTS: [&str; 4] = [".git", ".codex", ".agents", ".aws"];

const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "AGENTS.override.md"];

impl RunAdapter for Codex {
    fn run_profile(&self) -> &'static RunProfile {
        &RunProfile {
            prompt_limit: 1,
            network: Network::Closed,
            is_waiting: super::items::is_waiting,
            keychain_remedy: Some("run `security unlock-keychain`"),
            survey: SurveyRequest {
                home_files: &[
                    "config.toml",
                    settings::REQUIREMENTS,
                    settings::MANAGED,
                    settings::SYSTEM,
                ],
                instructions: &INSTRUCTIONS,
                log_folder: Some("sessions"),
                log_record: Some("turn_context"),
            },
        }
    }

    fn launch(&self, mut site: Site) -> Result<Launch> {
        let spec = site.spec;
        site.program(&spec.agent.command)?;
        let program = site.command.clone();
        site.args(["app-server"]);
        let restricted = spec.permission != Permission::Full;

        let real = site.real_home()?;
        let mut home = real.clone();
        let read = |file: &Path| site.read_toml(file).ok();
        if !settings::keeps_login_in_keyring(&real, read, |file| site.exists(file)) {
            home = site.state.join(HOME);
            if site.survey.is_none() {
                // The conversation's last run may have been held in another way.
                files::remove(&home.join(holding::ENVIRONMENTS))?;
            }
            site.link_entries(&real, &home, |name| {
                let private =
                    PRIVATE.iter().any(|start| name.starts_with(start)) || name.contains(".sqlite");
                !(private || restricted && SHARED_WHEN_FULL.contains(&name))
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
                let source =
                    state.as_ref().map(|state| state.join(HOME)).filter(|home| home.is_dir());
                fork(&source.unwrap_or(real), &home, conversation)?
            }
        };

        let servers = json!({
            "enabled": true, "required": true, "default_tools_approval_mode": "approve",
            "tool_timeout_sec": MCP_CALL_LIMIT.as_secs(),
        });
        let mut config = json!({"mcp_servers": spec.mcp_table(servers)});
        for (name, value) in settings::project_model(&site)? {
            config[name] = value;
        }
        if let Some(variables) = holding::variables(&site)? {
            config["shell_environment_policy"] = variables;
        }
        let mut instructions = String::new();
        let mut holding = Holding::None;
        if restricted {
            for feature in ["hooks", "plugins", "apps"] {
                site.option("--disable", feature);
            }
            config["notify"] = json!([]);
            // A trusted project brings servers, hooks and rules of its own.
            let distrust =
                |path: &Path| (path.to_string_lossy().into(), json!({"trust_level": "untrusted"}));
            config["projects"] =
                site.directory.ancestors().map(distrust).collect::<Map<_, _>>().into();
            hold::refuse_closed_instructions(&site, &INSTRUCTIONS)?;
            holding = holding::arrange(&mut site, &program, &home, &mut config)?;
            instructions = site.instructions(None, &INSTRUCTIONS) + &holding.advice(&site);
        }

        let confinement = holding.confinement(&site);
        let is_sandboxed = matches!(holding, Holding::Sandbox { .. });
        let thread = Thread {
            opening,
            // Codex would fall back to the configured model.
            model: spec.model.clone().or(last_model),
            directory: site.directory.to_string_lossy().into(),
            permission: spec.permission,
            holding,
            config,
            instructions,
        };
        let roots = site.writable.iter().filter(|_| is_sandboxed);
        let mount_points = roots.flat_map(|root| MOUNT_POINTS.map(|name| root.join(name)));
        let mount_points = mount_points.filter(|path| !site.exists(path)).collect();
        let mut launch = site.finish(confinement, AppServer::new(spec.agent.clone(), thread));
        launch.leftovers.mount_points = mount_points;
        Ok(launch)
    }

    fn hand_over(&self, site: &Site, id: &str) -> Result<String> {
        let home = site.state.join(HOME);
        // With a login in the keyring, it has been in the user's home all along.
        let Some(log) = find_log(&home, id) else { return Ok(id.into()) };
        // Codex will not resume under a profile that its config lacks, so the copy names the built-in
        // one that ours extends.
        let ours = format!(r#""id":"{PROFILE}","extends":"#);
        let copy = site.real_home()?.join(log.strip_prefix(&home)?);
        files::copy_log(&log, &copy, |text| text.replace(&ours, r#""id":"#))?;
        Ok(id.into())
    }
}

pub fn find_log(home: &Path, id: &str) -> Option<PathBuf> {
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
    let Some(last_turn) = last_finished_turn(source, id)? else {
        return Ok((Opening::Fresh, last_model(&log)?));
    };
    if source.canonicalize()? != home.canonicalize()? {
        copy_thread(source, home, id)?;
    }
    Ok((Opening::Fork { thread: id.into(), last_turn }, last_model(&log)?))
}

/// The id of a thread's last turn with a reply. A fork's may be in the log that it was forked from.
pub fn last_finished_turn(home: &Path, id: &str) -> Result<Option<String>> {
    let mut part = Some(Part { thread: id.into(), length: u64::MAX });
    while let Some(Part { thread, length }) = part {
        let Some(log) = find_log(home, &thread) else { break };
        let mut text = Vec::new();
        File::open(&log)?.take(length).read_to_end(&mut text)?;
        let lines = text.rsplit(|byte| *byte == b'\n');
        let end = lines.filter_map(|line| serde_json::from_slice(line).ok()).find(|it: &Value| {
            it["payload"]["type"] == "task_complete"
                && it["payload"]["last_agent_message"].is_string()
        });
        if let Some(end) = end {
            return Ok(Some(end["payload"]["turn_id"].text().into()));
        }
        part = base_of(&log, &thread)?;
    }
    Ok(None)
}

/// The first bytes of a thread's log.
struct Part {
    thread: String,
    length: u64,
}

/// The history that the `log` of thread `id` goes on from.
fn base_of(log: &Path, id: &str) -> Result<Option<Part>> {
    let mut header = Vec::new();
    BufReader::new(File::open(log)?).read_until(b'\n', &mut header)?;
    let header: Value = serde_json::from_slice(&header).unwrap_or_default();
    let base = &header["payload"]["history_base"];
    // Ids grow with time, so a chain of these ends.
    let thread = base["thread_id"].as_str().filter(|base| *base < id);
    Ok(thread.map(|thread| Part { thread: thread.into(), length: base["end_byte_offset"].count() }))
}

/// Copies a thread's log, and those of the threads whose history it refers to.
fn copy_thread(source: &Path, home: &Path, id: &str) -> Result<()> {
    let log =
        find_log(source, id).with_context(|| format!("the log of conversation {id} is gone"))?;
    let copy = home.join(log.strip_prefix(source)?);
    create_private(copy.parent().unwrap_or(home))?;
    fs::copy(&log, &copy)?;
    base_of(&copy, id)?.map_or(Ok(()), |base| copy_thread(source, home, &base.thread))
}
