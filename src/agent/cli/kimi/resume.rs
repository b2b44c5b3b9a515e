//! Going on with a conversation of Kimi's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use uuid::Uuid;

use super::Kimi;
use super::run::{LOG, copy_session, find_session, finished_part};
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
        let (session, mut copy) =
            finished_part(&original.home, &original.id)?.context("no turn has finished")?;
        // The log also holds the mode, which the user may have changed since that turn.
        let whole = fs::read(log)?;
        let rest = whole.get(copy.len()..).unwrap_or_default();
        for line in rest.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n")) {
            let record: Value = serde_json::from_slice(line).unwrap_or_default();
            if self.logged_mode(&record).is_some() {
                copy.extend(line);
            }
        }
        let id = format!("session_{}", Uuid::new_v4());
        copy_session(&session, copy, &id, &original.home, directory)?;
        Ok(id)
    }

    /// Without an option, it has the mode that is in its log.
    fn keep_mode(&self, present: &StartMode, next: &StartMode) -> Option<Replacement> {
        (present.permission < next.permission)
            .then_some(Replacement { dropped: "-y --yolo --auto", added: Vec::new() })
    }
}
