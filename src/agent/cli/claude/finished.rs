//! Where the last finished turn ends in a log of Claude Code's.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

/// A conversation without the turn that is under way.
pub struct Finished {
    /// The start of its log.
    pub log: Vec<u8>,
    /// The entry at which Claude can resume the whole log to get just this. A compaction since the
    /// last reply leaves none: nothing before one can be resumed at, and its summary lacks the latest
    /// messages.
    pub resume_at: Option<String>,
}

/// None if no turn has finished. A compaction that the user has asked for counts as a turn.
pub fn finished_part(path: &Path) -> Result<Option<Finished>> {
    let mut log = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (mut length, mut after_summary, mut is_compacted) = (log.len(), None, false);
    let found = log.split_inclusive(|byte| *byte == b'\n').rev().find_map(|line| {
        let after = length;
        length -= line.len();
        let entry = serde_json::from_slice::<Value>(line).ok()?;
        if entry["isSidechain"] == true {
            return None;
        }
        if entry["isCompactSummary"] == true {
            after_summary = Some(after);
        } else if entry["subtype"] == "compact_boundary" {
            is_compacted = true;
            let is_asked_for = entry["compactMetadata"]["trigger"] == "manual";
            return after_summary.take().filter(|_| is_asked_for).map(|end| (end, None));
        }
        let id = entry["uuid"].as_str().filter(|_| !is_compacted).map(Into::into);
        (entry["message"]["stop_reason"] == "end_turn").then_some((after, id))
    });
    let Some((end, resume_at)) = found else { return Ok(None) };
    log.truncate(end);
    Ok(Some(Finished { log, resume_at }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::log::write_log;

    #[test]
    fn a_compaction_is_kept_only_if_it_is_no_part_of_a_turn_under_way() {
        let folder = tempfile::tempdir().unwrap();
        let cut = |entries: &[&Value]| {
            let entries: Vec<_> = entries.iter().copied().cloned().collect();
            let part = finished_part(&write_log(&folder.path().join("log"), &entries)).unwrap()?;
            Some((String::from_utf8(part.log).unwrap().lines().count(), part.resume_at))
        };
        let prompt = json!({"type": "user"});
        let reply = json!({"uuid": "r", "message": {"stop_reason": "end_turn"}});
        let summary = json!({"isCompactSummary": true});
        let [asked, forced] = ["manual", "auto"].map(
            |trigger| json!({"subtype": "compact_boundary", "compactMetadata": {"trigger": trigger}}),
        );
        assert_eq!(cut(&[&prompt, &forced, &summary]), None);
        assert_eq!(cut(&[&forced, &summary, &reply, &prompt]), Some((3, Some("r".into()))));
        assert_eq!(cut(&[&reply, &prompt, &forced, &summary]), Some((1, None)));
        assert_eq!(cut(&[&reply, &asked, &summary, &prompt]), Some((3, None)));
        assert_eq!(cut(&[&reply, &asked]), Some((1, None)));
    }
}
