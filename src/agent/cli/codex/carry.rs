//! A copy of a thread for another machine, made without Codex, which may not be on this one.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use time::OffsetDateTime;
use uuid::{Builder, Uuid};

use super::Codex;
use crate::agent::headless::{OrEmpty, files};
use crate::agent::log::{LogAdapter, entries};
use crate::store::create_private;

/// Each thread of the history gets a new id, so that no log where it goes is replaced.
pub fn carry(log: &Path, home: &Path, directory: &Path) -> Result<String> {
    let mut threads: Vec<Vec<Value>> =
        Codex.parts(log).iter().map(|part| entries(part, |_| true).collect()).collect();
    while let Some(last) = threads.last_mut() {
        if let Some(end) = last.iter().rposition(ends_turn) {
            last.truncate(end + 1);
            break;
        }
        threads.pop();
    }

    let began = OffsetDateTime::now_utc();
    let mut new_ids = BTreeMap::new();
    let mut previous: Option<(String, usize)> = None;
    for (number, mut records) in (0..).zip(threads) {
        let header = records.first_mut().and_then(|first| first.get_mut("payload"));
        let header = header.context("a log of it has no header")?;
        ensure!(header["id"].is_string(), "a log of it names no thread");
        // Ids grow with time, and a thread's must be above that of its base.
        let at = began + time::Duration::milliseconds(number);
        let id = id_at(at);
        new_ids.insert(header["id"].text().to_owned(), id.clone());
        if let Some(base) = header.get_mut("history_base").and_then(Value::as_object_mut) {
            let (_, length) = previous.context("the start of its history is gone")?;
            base.insert("end_byte_offset".into(), length.into());
        }

        let mut text = String::new();
        for record in &mut records {
            rewrite(record, &|word| new_ids.get(word).cloned());
            move_settings(record, directory);
            text += &format!("{record}\n");
        }
        let (year, month, day) = (at.year(), u8::from(at.month()), at.day());
        let folder = home.join(format!("sessions/{year}/{month:02}/{day:02}"));
        let clock = format!("{:02}-{:02}-{:02}", at.hour(), at.minute(), at.second());
        create_private(&folder)?;
        let name = format!("rollout-{year}-{month:02}-{day:02}T{clock}-{id}.jsonl");
        files::write(&folder.join(name), &text)?;
        previous = Some((id, text.len()));
    }
    Ok(previous.context("no turn has finished")?.0)
}

fn ends_turn(record: &Value) -> bool {
    record["payload"]["type"] == "task_complete"
        && record["payload"]["last_agent_message"].is_string()
}

fn id_at(moment: OffsetDateTime) -> String {
    let milliseconds = u64::try_from(moment.unix_timestamp_nanos() / 1_000_000).unwrap_or_default();
    let random = Uuid::new_v4().into_bytes();
    let random = random.last_chunk().unwrap_or(&[0; 10]);
    Builder::from_unix_timestamp_millis(milliseconds, random).into_uuid().to_string()
}

/// Codex would offer to go back to the directory that its settings name.
fn move_settings(record: &mut Value, directory: &Path) {
    let pointer = match record["type"].text() {
        "session_meta" | "turn_context" => "/payload",
        _ => "/payload/thread_settings",
    };
    let Some(settings) = record.pointer_mut(pointer) else { return };
    let Some(old) = settings["cwd"].as_str().map(str::to_owned) else { return };
    rewrite(settings, &|word| {
        let inner = Path::new(word).strip_prefix(&old).ok()?;
        Some(directory.join(inner).components().as_path().to_string_lossy().into())
    });
}

/// Replaces each string in `value` for which `replacement` gives another.
fn rewrite(value: &mut Value, replacement: &impl Fn(&str) -> Option<String>) {
    match value {
        Value::String(word) => {
            if let Some(new) = replacement(word) {
                *word = new;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, replacement)),
        Value::Object(fields) => fields.values_mut().for_each(|item| rewrite(item, replacement)),
        _ => {}
    }
}
