//! Going on with a conversation of Pi's. Its own fork cannot leave out a turn that is under way, so
//! the log is copied here, in the form that its own has.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use uuid::Uuid;

use super::Pi;
use super::run::{ends_turn, find_session, usual_folder};
use crate::agent::headless::{files, homes};
use crate::agent::pane::{Arguments, Original, ResumeAdapter, ResumeProfile};
use crate::store::create_private;

impl ResumeAdapter for Pi {
    fn resume_profile(&self) -> &'static ResumeProfile {
        &ResumeProfile {
            model_options: "--model --provider",
            keeps_model: true,
            directory_options: "",
            detaches_servers: true,
            stash_sign: None,
            portable_options: "--model --provider --thinking -t --tools -xt --exclude-tools -nt \
                --no-tools -nbt --no-builtin-tools -ne --no-extensions --no-mcp -na --no-approve",
            project_files: &[],
            run_home: Some(super::run::SESSIONS),
        }
    }

    fn find_log(&self, original: &Original) -> Option<PathBuf> {
        find_session(&folder(original, &original.directory), &original.id)
    }

    fn has_finished_turn(&self, _: &Original, log: &Path) -> Result<bool> {
        Ok(files::cut_after(log, ends_turn)?.is_some())
    }

    fn copy(
        &self,
        original: &Original,
        log: &Path,
        _: &Arguments,
        directory: &Path,
    ) -> Result<String> {
        write_copy(log, Some(log), &folder(original, directory), directory)
    }

    fn carry(&self, log: &Path, home: &Path, directory: &Path) -> Result<String> {
        write_copy(log, None, &usual_folder(home, directory), directory)
    }
}

/// `parent` is the log that the copy names as its source.
fn write_copy(
    log: &Path,
    parent: Option<&Path>,
    folder: &Path,
    directory: &Path,
) -> Result<String> {
    let (finished, _) = files::cut_after(log, ends_turn)?.context("no turn has finished")?;
    let finished = String::from_utf8_lossy(&finished);
    let (header, entries) = finished.split_once('\n').unwrap_or_default();
    let mut header: serde_json::Map<_, _> =
        serde_json::from_str(header).with_context(|| log.display().to_string())?;
    let id = Uuid::new_v4().to_string();
    let now = OffsetDateTime::now_utc().truncate_to_millisecond().format(&Rfc3339)?;
    header.insert("id".into(), id.as_str().into());
    header.insert("timestamp".into(), now.as_str().into());
    header.insert("cwd".into(), directory.to_string_lossy().into());
    header.remove("parentSession");
    header.extend(parent.map(|log| ("parentSession".into(), log.to_string_lossy().into())));

    create_private(folder)?;
    let name = format!("{}_{id}.jsonl", now.replace([':', '.'], "-"));
    files::write(&folder.join(name), format!("{}\n{entries}", Value::Object(header)))?;
    Ok(id)
}

/// Where the agent keeps its conversations when it is started in `directory`.
fn folder(original: &Original, directory: &Path) -> PathBuf {
    let given = original.given();
    let expand = |path: &Path| Some(directory.join(homes::expand(&original.env, path)?));
    let home = given.last("--agent-dir").and_then(|home| expand(home.as_ref()));
    let home = home.as_ref().unwrap_or(&original.home);
    let variable = original.env.get(OsStr::new("PI_CODING_AGENT_SESSION_DIR"));
    let configured = |file: PathBuf| {
        let settings: Value = serde_json::from_str(&files::read_text(&file).ok()?).ok()?;
        settings["sessionDir"].as_str().map(PathBuf::from)
    };
    let chosen = (given.last("--session-dir").map(PathBuf::from))
        .or_else(|| variable.filter(|it| !it.is_empty()).map(PathBuf::from))
        .or_else(|| configured(directory.join(".pi/settings.json")))
        .or_else(|| configured(home.join("settings.json")));
    chosen.and_then(|folder| expand(&folder)).unwrap_or_else(|| usual_folder(home, directory))
}
