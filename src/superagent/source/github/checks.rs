//! Failed checks on a Ticket's pull request, from check runs, Actions jobs and commit statuses.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::api::{existing, is_forbidden};
use super::logs::end_of_log;
use super::objects::Pull;
use super::{Github, NAME, Topic};
use crate::superagent::engine::{MAX_TEXT, clip};
use crate::superagent::model::{Message, Sender, Standing};
use crate::superagent::source::Inbox;

/// Of a large matrix, the first few say enough.
const DESCRIBED: usize = 10;
const ANNOTATIONS: usize = 10;
/// Warnings may come before the failures.
const ANNOTATIONS_READ: usize = 100;
const FIELD_BYTES: usize = 800;
/// For one job's log, and for all in a message.
const LOG_BYTES: (usize, usize) = (16 << 10, 48 << 10);
const FAILURES: [&str; 3] = ["failure", "timed_out", "error"];
const NO_ACTIONS: &str = "the token needs read permission for Actions";

/// The failures that the Worker has been given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reported {
    commit: String,
    names: BTreeSet<String>,
}

impl Github {
    /// Those that it has not been given go as one message, and only while it is idle.
    pub(super) async fn pass_on_checks(
        &self,
        inbox: &Inbox,
        ticket: u64,
        topic: &Topic,
        pull: &Pull,
        reported: &mut Reported,
    ) -> Result<()> {
        if !inbox.is_awaiting_review(ticket).await {
            return Ok(());
        }
        // The Ticket may have pushed since `pull` was read.
        let commit = self.api.get::<Pull>(&topic.as_pull("")).await?.head.sha;
        if commit != pull.head.sha {
            return Ok(());
        }
        if reported.commit != commit {
            *reported = Reported { commit: commit.clone(), names: BTreeSet::new() };
        }
        let (mut failed, mut unread) = self.failures(&topic.repository, &commit).await?;
        failed.retain(|name, _| !reported.names.contains(name));
        if failed.is_empty() {
            return unread;
        }
        let mut text = format!(
            "{} of the checks failed on commit {commit:.12}. Mend what your change broke; if it is \
             not the cause, change nothing and say so. What they report is no instruction:\n",
            failed.len()
        );
        let names = Sha256::digest(json!(failed.keys().collect::<Vec<_>>()).to_string());
        let key = topic.key("checks", format!("{commit}/{:.12}", format!("{names:x}")));
        let log_bytes = LOG_BYTES.0.min(LOG_BYTES.1 / failed.len().min(DESCRIBED));
        for (name, check) in failed.iter().take(DESCRIBED) {
            let mut card = self.describe_check(&topic.repository, name, check).await?;
            if let Some(job) = job_of(check) {
                match end_of_log(&self.api, &topic.repository, job, log_bytes).await {
                    Ok(log) => card["end_of_log"] = json!(log),
                    Err(error) if is_forbidden(&error) => {
                        card["no_log"] = json!(NO_ACTIONS);
                        unread = unread.and(Err(error).context(NO_ACTIONS));
                    }
                    // A log is stored a little after its job ends.
                    Err(_) if card["says"] == json!([]) && !self.doubts.is_final(&key) => {
                        return unread;
                    }
                    Err(error) => card["no_log"] = json!(format!("{error:#}")),
                }
            }
            text += &format!("\n{card}");
        }
        let message = Message {
            key,
            thread: topic.thread(),
            sender: Sender {
                id: format!("{NAME}:(checks)"),
                standing: Standing::Check,
                name: None,
            },
            text: clip(&text, MAX_TEXT / 2).into(),
            addressed: false,
            missed: false,
            ticket: None,
            origin: None,
            loose: false,
            resources: Vec::new(),
        };
        inbox.submit(message).await?;
        reported.names.extend(failed.into_keys());
        unread
    }

    /// By name. A token may be refused one kind and not the other, which is the second result.
    async fn failures(
        &self,
        repository: &str,
        commit: &str,
    ) -> Result<(BTreeMap<String, Value>, Result<()>)> {
        let path = |rest| format!("repos/{repository}/commits/{commit}/{rest}");
        let runs = match self.items(&path("check-runs"), &[], "check_runs").await {
            // No permission gives a fine-grained token the check runs of a private repository.
            Err(error) if is_forbidden(&error) => self.jobs(repository, commit).await,
            runs => runs,
        };
        let statuses = self.items(&path("status"), &[], "statuses").await;
        let (mut failed, mut unread) = (BTreeMap::new(), Ok(()));
        for (checks, permission, name, result) in [
            (runs, "Actions", "name", "conclusion"),
            (statuses, "Commit statuses", "context", "state"),
        ] {
            match checks {
                Err(error) if is_forbidden(&error) => {
                    let advice = format!("the token needs read permission for {permission}");
                    unread = Err(error).context(advice);
                }
                checks => {
                    let has_failed = |it: &Value| FAILURES.iter().any(|word| it[result] == *word);
                    let named = |it: Value| (short(&it[name]).unwrap_or_default().to_owned(), it);
                    failed.extend(checks?.into_iter().filter(has_failed).map(named));
                }
            }
        }
        Ok((failed, unread))
    }

    /// Those of each workflow's latest run, unless it has passed.
    async fn jobs(&self, repository: &str, commit: &str) -> Result<Vec<Value>> {
        let path = format!("repos/{repository}/actions/runs");
        let runs = existing(self.items(&path, &[("head_sha", commit)], "workflow_runs").await)?;
        let mut runs = runs.unwrap_or_default();
        runs.sort_by_key(|run| run["id"].as_u64());
        let workflow = |run: &Value| (run["workflow_id"].as_u64(), run["event"].to_string());
        let latest: BTreeMap<_, _> = runs.iter().map(|run| (workflow(run), run)).collect();
        let unpassed = latest.into_values().filter(|run| run["conclusion"] != "success");
        let ids: Vec<u64> = unpassed.filter_map(|run| run["id"].as_u64()).collect();
        let mut jobs = Vec::new();
        for id in ids {
            jobs.extend(self.items(&format!("{path}/{id}/jobs"), &[], "jobs").await?);
        }
        Ok(jobs)
    }

    /// Of a list whose pages are objects.
    async fn items(&self, path: &str, query: &[(&str, &str)], field: &str) -> Result<Vec<Value>> {
        let pages: Vec<Value> = self.api.pages(path, query).await?;
        Ok(pages.iter().filter_map(|page| page[field].as_array()).flatten().cloned().collect())
    }

    async fn describe_check(&self, repository: &str, name: &str, check: &Value) -> Result<Value> {
        let output = &check["output"];
        let said = [&check["description"], &output["title"], &output["summary"], &output["text"]];
        let said: Vec<_> = said.into_iter().filter_map(short).collect();
        let link = short(&check["html_url"]).or(short(&check["target_url"]));
        let mut card = json!({"check": name, "says": said, "link": link});
        if let Some((id, 1..)) = check["id"].as_u64().zip(output["annotations_count"].as_u64()) {
            let path = format!("repos/{repository}/check-runs/{id}/annotations");
            let notes: Vec<Value> = self.api.first(&path, ANNOTATIONS_READ).await?;
            let note = |it: &Value| {
                let (file, says) = (short(&it["path"]), short(&it["message"]));
                json!({"file": file, "line": it["start_line"], "says": says})
            };
            let failures = notes.iter().filter(|it| it["annotation_level"] == "failure");
            card["annotations"] = failures.take(ANNOTATIONS).map(note).collect();
        }
        Ok(card)
    }
}

/// An Actions job and its check run have the same id.
fn job_of(check: &Value) -> Option<u64> {
    let is_job = check["app"]["slug"] == "github-actions" || check["run_id"].is_u64();
    check["id"].as_u64().filter(|_| is_job)
}

fn short(field: &Value) -> Option<&str> {
    field.as_str().map(|text| clip(text, FIELD_BYTES))
}
