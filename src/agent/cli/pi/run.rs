//! Starts `pi --mode rpc`. It keeps the user's config directory; an extension of ours sends its
//! commands and its file tools through the run's confinement, and moves long commands.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Pi, rpc, settings};
use crate::agent::confine::Network;
use crate::agent::headless::{
    Env, LONG_COMMAND, Launch, MCP_CALL_LIMIT, RunAdapter, RunProfile, Site, Start, SurveyRequest,
    USUAL_PROMPT_LIMIT, files, hold, homes, tools,
};
use crate::protocol::run::Permission;

const EXTENSION: &str = concat!(include_str!("run.js"), include_str!("background.js"));
pub const SESSIONS: &str = "pi-sessions";
const INSTRUCTIONS: [&str; 5] =
    ["AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"];

impl RunAdapter for Pi {
    fn run_profile(&self) -> &'static RunProfile {
        &RunProfile {
            prompt_limit: USUAL_PROMPT_LIMIT,
            network: Network::Open,
            is_waiting: |tool, _| tool == rpc::WAIT,
            keychain_remedy: None,
            survey: SurveyRequest {
                home_files: &["settings.json"],
                instructions: &[settings::FILE],
                log_folder: Some("sessions"),
                log_record: None,
            },
        }
    }

    fn launch(&self, mut site: Site) -> Result<Launch> {
        let spec = site.spec;
        site.program(&spec.agent.command)?;
        let sessions = site.state.join(SESSIONS);
        site.args(["--mode", "rpc"]);
        site.option("--session-dir", &sessions);
        if let Some(model) = &spec.model {
            site.option("--model", model);
        }

        // Always given, because a resumed session would keep the tools of its last permission.
        let mut tools = match spec.permission {
            Permission::ReadOnly if !spec.own_tools => "",
            Permission::ReadOnly => "read,grep,find,ls",
            Permission::Workspace => "read,grep,find,ls,bash,bash_wait,bash_stop,edit,write",
            Permission::Full => "+bash,+edit,+write",
        }
        .to_owned();
        if spec.permission != Permission::Full {
            tools.extend(spec.mcp_servers.iter().map(|server| format!(",mcp__{}__*", server.name)));
            site.args(["--no-approve", "--no-extensions"]);
        }
        site.option("--tools", tools.trim_start_matches(','));

        let confinement = site.confinement();
        hold::refuse_closed_instructions(&site, &INSTRUCTIONS)?;
        let prefix = hold::prefix(&mut site)?;
        // Pi itself starts much faster with the compiled code that it keeps in the user's TMPDIR.
        hold::use_own_tmpdir(&mut site);
        let tools = if spec.own_tools { tools::command(&mut site, &prefix)? } else { None };
        let shell = tools.is_some().then(|| site.state.join("pi-shell"));
        if let Some(shell) = &shell {
            files::write_script(shell, &prefix.words, r#"bash "$@""#)?;
        }
        let writable = site.writable.iter().map(PathBuf::as_path).chain([site.scratch.as_path()]);
        let run = json!({
            "permission": spec.permission,
            "writable": writable.map(Path::to_string_lossy).collect::<Vec<_>>(),
            "scratch": site.scratch.to_string_lossy(),
            "tools": tools,
            "shell": shell.as_deref().map(Path::to_string_lossy),
            "confined": prefix.confines,
            "longCommandMs": LONG_COMMAND.as_millis(),
            "servers": spec.mcp_table(json!({"exposure": "direct", "timeout": MCP_CALL_LIMIT.as_secs()})),
        });
        let settings = site.state.join("pi-run.json");
        site.write(&settings, &run.to_string())?;
        site.set("SUPERTERM_PI_RUN", settings);
        let extension = install_extension(&mut site)?;
        site.option("--extension", extension);
        site.args(["--superterm-run"]);

        let has_history = match &spec.start {
            Start::Fresh => false,
            Start::Resume(id) => {
                let log = match &site.survey {
                    Some(survey) => survey.log.clone().map(|(path, _)| path),
                    None => find_session(&sessions, id),
                };
                let log = log.with_context(|| format!("there is no conversation {id}"))?;
                site.option("--session", log);
                true
            }
            Start::Fork { conversation, state } => {
                let places = match state {
                    Some(state) => vec![state.join(SESSIONS)],
                    None => session_places(&site)?,
                };
                let log = places.iter().find_map(|place| find_session(place, conversation));
                match log.map(|log| files::cut_after(&log, ends_turn)).transpose()?.flatten() {
                    Some((log, _)) => {
                        let copy = site.scratch.as_path().join("source.jsonl");
                        files::write(&copy, log)?;
                        site.option("--fork", copy);
                        true
                    }
                    None => false,
                }
            }
        };
        if !has_history {
            settings::add_model(&mut site)?;
        }
        Ok(site.finish(confinement, rpc::Rpc::new(spec.agent.clone(), has_history)))
    }

    fn hand_over(&self, site: &Site, id: &str) -> Result<String> {
        let log = find_session(&site.state.join(SESSIONS), id)
            .with_context(|| format!("there is no conversation {id}"))?;
        let (home, env) = (site.real_home()?, &site.spec.env);
        let settings = files::read_text(&home.join("settings.json"))?;
        let settings: Value = serde_json::from_str(&settings).unwrap_or_default();
        let variable =
            env.get(OsStr::new("PI_CODING_AGENT_SESSION_DIR")).filter(|it| !it.is_empty());
        let chosen = variable.map(Path::new).or(settings["sessionDir"].as_str().map(Path::new));
        let place = chosen
            .and_then(|place| homes::expand(env, place))
            .unwrap_or_else(|| usual_folder(&home, &site.directory));
        files::copy_log(&log, &site.directory.join(place).join(files::name(&log)), str::to_owned)?;
        Ok(id.into())
    }
}

/// All runs share one file, because Pi compiles an extension anew for each path.
fn install_extension(site: &mut Site) -> Result<PathBuf> {
    if site.survey.is_some() {
        let path = site.state.join("pi-run.js");
        return site.write(&path, EXTENSION).map(|()| path);
    }
    let directory = homes::our_state(&site.spec.env).context("HOME is not set")?;
    let path = directory.join(format!("pi-run-{}.js", files::digest(EXTENSION)));
    if files::read_text(&path)? != EXTENSION {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(EXTENSION.as_bytes())?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// The directories in which the user's own sessions may be.
fn session_places(site: &Site) -> Result<Vec<PathBuf>> {
    let home = site.real_home()?;
    let chosen = chosen_places(&home, &site.spec.env, &site.directory)?;
    Ok(files::entries(&home.join("sessions")).chain(chosen).collect())
}

/// Those of them that a variable or a setting names, for a Pi that starts in `directory`.
pub fn chosen_places(home: &Path, env: &Env, directory: &Path) -> Result<Vec<PathBuf>> {
    let mut places =
        Vec::from_iter(homes::path_in(env, "PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions"));
    for file in [home.join("settings.json"), directory.join(".pi/settings.json")] {
        let settings: Value = serde_json::from_str(&files::read_text(&file)?).unwrap_or_default();
        places.extend(
            settings["sessionDir"].as_str().and_then(|place| homes::expand(env, place.as_ref())),
        );
    }
    Ok(places.into_iter().map(|place| directory.join(place)).collect())
}

/// Where the sessions that begin in `directory` are, unless a setting moves them.
pub fn usual_folder(home: &Path, directory: &Path) -> PathBuf {
    let name = directory.to_string_lossy()[1..].replace(['/', '\\', ':'], "-");
    home.join("sessions").join(format!("--{name}--"))
}

pub fn ends_turn(entry: &Value) -> bool {
    entry["message"]["stopReason"] == "stop"
}

pub fn find_session(directory: &Path, id: &str) -> Option<PathBuf> {
    files::find(directory, 1, &|name| name.ends_with(&format!("_{id}.jsonl")))
}
