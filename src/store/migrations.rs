//! The steps from each version of `store.db` to the next. They work on the documents' JSON, so they
//! do not change when the types that hold those documents do.

use serde_json::{Value, json};

use super::Contents;

/// A document that a step writes, in place of any with that kind and id.
pub struct Rewritten {
    pub kind: &'static str,
    pub id: u32,
    pub json: Value,
}

/// The first takes version 1 to version 2.
pub const STEPS: [fn(&Contents) -> Vec<Rewritten>; 1] = [to_version_2];

/// A check's failure becomes its cause, which a broken check has too. The last check of each
/// directory gets a document of its own, so that it outlasts its hand-off.
fn to_version_2(contents: &Contents) -> Vec<Rewritten> {
    let mut rewritten = Vec::new();
    let mut last_checks: Vec<Value> = Vec::new();
    for (id, mut handoff) in contents.readable("handoff") {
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
    rewritten
}
