//! Going on with a conversation of Claude Code's. Its own fork is saved only at the first prompt,
//! and would be lost by a restart before that, so the log is copied here.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use uuid::Uuid;

use super::Claude;
use super::finished::finished_part;
use super::run::find_log;
use crate::agent::headless::{OrEmpty, files};
use crate::agent::pane::mode::{Approvals, StartMode};
use crate::agent::pane::{Arguments, Original, Replacement, ResumeAdapter, ResumeProfile};
use crate::store::create_private;

/// Where Claude Code cuts the name of a project's folder.
const MAX_FOLDER_NAME: usize = 200;

impl ResumeAdapter for Claude {
    fn resume_profile(&self) -> &'static ResumeProfile {
        &ResumeProfile {
            model_options: "--model",
            keeps_model: true,
            directory_options: "",
            detaches_servers: false,
            stash_sign: Some("draft stashed"),
            portable_options: "--model --fallback-model --effort --permission-mode --restricted \
                --dangerously-skip-permissions --tools --disallowedTools --disallowed-tools \
                --safe-mode --strict-mcp-config --verbose",
            project_files: &[".mcp.json"],
            run_home: None,
        }
    }

    fn find_log(&self, original: &Original) -> Option<PathBuf> {
        find_log(&original.home, &original.id)
    }

    fn has_finished_turn(&self, _: &Original, log: &Path) -> Result<bool> {
        Ok(finished_part(log)?.is_some())
    }

    fn copy(
        &self,
        original: &Original,
        log: &Path,
        _: &Arguments,
        directory: &Path,
    ) -> Result<String> {
        let name = folder_name(directory);
        let folder = match log.parent() {
            // It finds a conversation in any project's folder.
            Some(own) if directory == original.directory || name.len() > MAX_FOLDER_NAME => {
                own.into()
            }
            _ => original.home.join("projects").join(name),
        };
        write_copy(log, &folder, directory)
    }

    fn carry(&self, log: &Path, home: &Path, directory: &Path) -> Result<String> {
        let name = format!("{:.MAX_FOLDER_NAME$}", folder_name(directory));
        write_copy(log, &home.join("projects").join(name), directory)
    }

    fn keep_mode(&self, present: &StartMode, next: &StartMode) -> Option<Replacement> {
        let has_changed = present.plans != next.plans || present.approvals < next.approvals;
        let mode = match present.approvals {
            _ if present.plans => "plan",
            Approvals::Refused => "dontAsk",
            Approvals::Asked => "default",
            Approvals::AskedExceptEdits => "acceptEdits",
            Approvals::Reviewed => "auto",
            Approvals::NeverAsked => "bypassPermissions",
        };
        has_changed.then(|| Replacement {
            dropped: "--permission-mode --dangerously-skip-permissions",
            added: vec!["--permission-mode", mode],
        })
    }
}

fn folder_name(directory: &Path) -> String {
    directory.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// Copies the finished turns into `folder`, and gives the copy's id.
pub fn write_copy(log: &Path, folder: &Path, directory: &Path) -> Result<String> {
    let finished = finished_part(log)?.context("no turn has finished")?.log;
    let id = Uuid::new_v4().to_string();
    let mut copy = String::new();
    for line in finished.split(|byte| *byte == b'\n') {
        let Ok(mut entry) = serde_json::from_slice::<Value>(line) else { continue };
        // The rest is the state of the original's process, such as its checkpoints and worktree.
        if entry.get("uuid").is_none() && entry["type"].text() != "content-replacement" {
            continue;
        }
        entry["sessionId"] = id.as_str().into();
        entry[super::log::INHERITED] = true.into();
        if let Some(cwd) = entry.get_mut("cwd") {
            *cwd = directory.to_string_lossy().into();
        }
        copy += &format!("{entry}\n");
    }

    create_private(folder)?;
    files::write(&folder.join(format!("{id}.jsonl")), copy)?;
    Ok(id)
}
