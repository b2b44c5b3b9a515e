//! The steps from each version of `store.db` to the next. They work on the documents' JSON, so they
//! do not change when the types that hold those documents do.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::OptionalExtension;
use serde_json::{Value, json};

use super::Contents;
use crate::protocol::title;

/// A document that a step writes, in place of any with that kind and id.
pub struct Rewritten {
    pub kind: &'static str,
    pub id: u32,
    pub json: Value,
}

type Step = fn(&Contents) -> Result<Vec<Rewritten>>;

/// The first takes version 1 to version 2.
pub const STEPS: [Step; 2] = [to_version_2, to_version_3];
/// SQLite's `user_version`. It covers the documents' forms as well as the table's.
pub const SCHEMA: u32 = STEPS.len() as u32 + 1;

fn to_version_2(contents: &Contents) -> Result<Vec<Rewritten>> {
    let mut rewritten = separate_checks(contents)?;
    rewritten.extend(outline_transcripts(contents)?);
    Ok(rewritten)
}

/// Transcripts and groups' answers can hold reasoning, which version 2 would take for damage. Its
/// own documents stay as they are.
fn to_version_3(_: &Contents) -> Result<Vec<Rewritten>> {
    Ok(Vec::new())
}

/// The documents of a kind that are JSON objects. A damaged one is left for its reader to name.
fn readable(contents: &Contents, kind: &str) -> Result<BTreeMap<u32, Value>> {
    let mut documents = BTreeMap::new();
    contents.visit(kind, |id, json| {
        documents
            .extend(serde_json::from_str(json).ok().filter(Value::is_object).map(|it| (id, it)));
        Ok(())
    })?;
    Ok(documents)
}

/// A check's failure becomes its cause, which a broken check has too. The last check of each
/// directory gets a document of its own, so that it outlasts its hand-off.
fn separate_checks(contents: &Contents) -> Result<Vec<Rewritten>> {
    let mut rewritten = Vec::new();
    let mut last_checks: Vec<Value> = Vec::new();
    for (id, mut handoff) in readable(contents, "handoff")? {
        let (directory, check) = (&handoff["brief"]["directory"], &handoff["brief"]["check"]);
        if directory.is_string() && check.is_string() {
            last_checks.retain(|last| last[0] != *directory);
            last_checks.push(json!([directory, check]));
        }
        let parts = handoff.as_object_mut().into_iter().flatten();
        let attempts = parts.flat_map(|(name, part)| match (name.as_str(), part) {
            ("earlier", Value::Array(attempts)) => attempts.as_mut_slice(),
            ("attempt", attempt) => std::slice::from_mut(attempt),
            _ => &mut [],
        });
        for attempt in attempts.filter_map(Value::as_object_mut) {
            let cause = attempt.remove("check_failure").unwrap_or_default();
            attempt.insert("check_cause".into(), cause);
        }
        rewritten.push(Rewritten { kind: "handoff", id, json: handoff });
    }
    rewritten.push(Rewritten { kind: "last_checks", id: 0, json: last_checks.into() });
    Ok(rewritten)
}

/// A run says how many entries it has and how they begin, so that it can be listed without them.
/// The text of its last reply gets a document of its own.
fn outline_transcripts(contents: &Contents) -> Result<Vec<Rewritten>> {
    let Some(connection) = &contents.connection else { return Ok(Vec::new()) };
    let entries = "FROM documents WHERE kind = 'entry' AND id = ?1";
    let mut count = connection.prepare(&format!("SELECT count(*) {entries}"))?;
    let mut first = connection.prepare(&format!(
        "SELECT json {entries} AND part <= ?2 AND json LIKE ?3 ORDER BY part LIMIT 1"
    ))?;
    let mut first_text = |id: u32, variant: &str, last_part: u32| {
        let pattern = format!("{{\"{variant}\":%");
        let json: Option<String> =
            first.query_row((id, last_part, pattern), |row| row.get(0)).optional()?;
        let entry: Option<Value> = json.and_then(|json| serde_json::from_str(&json).ok());
        anyhow::Ok(entry.and_then(|entry| Some(entry[variant].as_str()?.to_owned())))
    };
    let mut rewritten = Vec::new();
    for (id, mut run) in readable(contents, "run")? {
        let title = first_text(id, "user", u32::MAX)?
            .map(|text| title::of(&text).chars().take(1000).collect::<String>());
        run["entries"] = json!({
            "count": count.query_row([id], |row| row.get::<_, u32>(0))?,
            "title": title,
            "opening_note": first_text(id, "note", 0)?,
        });
        if let Some(reply) = run.pointer_mut("/outcome/reply") {
            let json = std::mem::replace(reply, "".into());
            rewritten.push(Rewritten { kind: "reply", id, json });
        }
        rewritten.push(Rewritten { kind: "run", id, json: run });
    }
    Ok(rewritten)
}
