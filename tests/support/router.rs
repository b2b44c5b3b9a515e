//! The scripted model as the Super-agent's Router.

use serde_json::{Value, json};

use super::{Answer, Request};

/// Accepts every message, as repository work if it can be, and rewords every report. Workers follow
/// the message.
pub fn route(request: &Request) -> Option<Answer> {
    request.tools().iter().find(|tool| tool.ends_with("route"))?;
    let prompt = request.prompt();
    let batch: Value =
        serde_json::from_str(prompt.rsplit("# Batch\n\n").next()?.lines().next()?).ok()?;
    Some(match (&batch["messages"][0]["message"], &batch["reports"][0]) {
        _ if !request.results().is_empty() => Answer::say("routed"),
        (Value::Null, report) => {
            let text = format!("Router: {}", report["text"].as_str()?);
            Answer::call(request, "reply", json!({"report": report["report"], "text": text}))
        }
        (message, _) => {
            let decision = json!({
                "message": message, "action": "accept", "reason": "asked", "title": "Job",
                "repository": batch["messages"][0]["has_repository"],
            });
            Answer::call(request, "route", json!({"decisions": [decision]}))
        }
    })
}

pub fn report(text: &str) -> String {
    format!("@@call report {}@@", json!({"state": "done", "text": text}))
}
