//! Going on with a conversation of Kimi's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use uuid::Uuid;

use super::Kimi;
use super::run::{LOG, copy_session, find_session, finished_part};
use crate::agent::headless::files;
use crate::agent::pane::mode::StartMode;
use crate::agent::pane::{
    Arguments, Original, PaneAdapter, Replacement, ResumeAdapter, ResumeProfile,
};

impl ResumeAdapter for Kimi {
    fn resume_profile(&self) -> &'static ResumeProfile {
        &ResumeProfile {
            model_options: "-m --model",
            keeps_model: true,
            directory_options: "",
            detaches_servers: true,
            stash_sign: None,
            portable_options: "-m --model -y --yolo --auto",
            project_files: &[".mcp.json"],
            run_home: Some(super::run::HOME),
        }
    }

    fn find_log(&self, original: &Original) -> Option<PathBuf> {
        Some(find_session(&original.home, &original.id)?.join(LOG)).filter(|log| log.is_file())
    }

    fn has_finished_turn(&self, original: &Original, _: &Path) -> Result<bool> {
        Ok(finished_part(&original.home, &original.id)?.is_some())
    }

    fn copy(
        &self,
        original: &Original,
        log: &Path,
        _: &Arguments,
        directory: &Path,
    ) -> Result<String> {
        let (session, copy) = finished_with_mode(&original.home, &original.id, log)?;
        let id = format!("session_{}", Uuid::new_v4());
        copy_session(&session, copy, &id, &original.home, directory)?;
        Ok(id)
    }

    fn carry(&self, log: &Path, home: &Path, directory: &Path) -> Result<String> {
        let mut above = log.ancestors().skip(3);
        let found = above.next().zip(above.nth(2));
        let (session, source) = found.context("its log is in no session")?;
        let (session, copy) = finished_with_mode(source, files::name(session), log)?;
        // The log would bring back a mode that never asks, and what was approved for good.
        let is_kept = |line: &&[u8]| {
            let record: Value = serde_json::from_slice(line).unwrap_or_default();
            let asks = record["type"] == "permission.set_mode" && record["mode"] == "manual";
            asks || record["type"].as_str().is_some_and(|kind| !kind.starts_with("permission."))
        };
        let lines: Vec<_> = copy.split_inclusive(|byte| *byte == b'\n').filter(is_kept).collect();
        let id = format!("session_{}", Uuid::new_v4());
        copy_session(&session, lines.concat(), &id, home, directory)?;
        Ok(id)
    }

    /// Without an option, it has the mode that is in its log.
    fn keep_mode(&self, present: &StartMode, next: &StartMode) -> Option<Replacement> {
        (present.permission < next.permission)
            .then_some(Replacement { dropped: "-y --yolo --auto", added: Vec::new() })
    }
}

/// A session's directory, and its `log` up to the last finished turn. That also has the mode, which
/// the user may have changed since.
fn finished_with_mode(home: &Path, id: &str, log: &Path) -> Result<(PathBuf, Vec<u8>)> {
    let (session, mut copy) = finished_part(home, id)?.context("no turn has finished")?;
    let whole = fs::read(log)?;
    let rest = whole.get(copy.len()..).unwrap_or_default();
    for line in rest.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n")) {
        let record: Value = serde_json::from_slice(line).unwrap_or_default();
        if Kimi.logged_mode(&record).is_some() {
            copy.extend(line);
        }
    }
    Ok((session, copy))
}
