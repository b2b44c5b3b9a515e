//! Going on with a conversation of Codex's. `codex fork` cannot leave out a turn that is under way,
//! so its app-server makes the copy.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::run::{find_log, last_finished_turn};
use super::{Codex, server};
use crate::agent::headless::rpc::request;
use crate::agent::headless::{OrEmpty, files};
use crate::agent::pane::mode::{Approvals, StartMode};
use crate::agent::pane::{
    Arguments, Original, PaneAdapter, Replacement, ResumeAdapter, ResumeProfile, held_threads,
};
use crate::agent::probe::exchange;
use crate::protocol::run::Permission;

impl ResumeAdapter for Codex {
    fn resume_profile(&self) -> &'static ResumeProfile {
        &ResumeProfile {
            model_options: "-m --model",
            keeps_model: false,
            directory_options: "-C --cd",
            detaches_servers: false,
            stash_sign: None,
            portable_options: "-m --model -s --sandbox -a --ask-for-approval --approve-for-me \
                --yolo --dangerously-bypass-approvals-and-sandbox --search --no-alt-screen",
            project_files: &[],
            run_home: Some(super::run::HOME),
        }
    }

    fn find_log(&self, original: &Original) -> Option<PathBuf> {
        find_log(&original.home, &original.id)
    }

    fn has_finished_turn(&self, original: &Original, _: &Path) -> Result<bool> {
        Ok(last_finished_turn(&original.home, &original.id)?.is_some())
    }

    fn copy(
        &self,
        original: &Original,
        _: &Path,
        given: &Arguments,
        directory: &Path,
    ) -> Result<String> {
        let Original { agent, env, home, id, .. } = original;
        let last_turn = last_finished_turn(home, id)?.context("no turn has finished")?;
        let directory = directory.join(self.given_directory(given).unwrap_or_default());
        let is_read_only =
            self.start_mode(given, env, &directory).permission == Permission::ReadOnly;
        let fork = json!({
            "threadId": id,
            "lastTurnId": last_turn,
            "excludeTurns": true,
            "cwd": directory.components().as_path().to_string_lossy(),
            "model": self.given_model(given),
            // A resumed thread has the sandbox that was saved with it.
            "sandbox": is_read_only.then_some("read-only"),
        });
        let mut args: Vec<_> = given.values("-c --config").flat_map(|it| ["-c", it]).collect();
        args.push("app-server");
        let requests = [request(1, "initialize", server::hello()), request(2, "thread/fork", fork)];
        let [_, answer] = Handle::current().block_on(exchange(agent, env, &args, requests));
        let copy = answer["result"]["thread"]["id"].as_str().map(Into::into);
        copy.with_context(|| {
            let why = answer["error"]["message"].as_str().unwrap_or("it gave no answer");
            format!("{} made no copy: {why}", agent.title)
        })
    }

    fn carry(&self, log: &Path, home: &Path, directory: &Path) -> Result<String> {
        super::carry::carry(log, home, directory)
    }

    fn keep_mode(&self, present: &StartMode, next: &StartMode) -> Option<Replacement> {
        let has_closed_network = next.has_network && !present.has_network;
        let is_narrower = present.permission < next.permission
            || present.approvals < next.approvals
            || has_closed_network;
        let mut added = match present.permission {
            Permission::ReadOnly => vec!["--sandbox", "read-only"],
            Permission::Workspace => vec!["--sandbox", "workspace-write"],
            Permission::Full => vec!["--sandbox", "danger-full-access"],
        };
        if has_closed_network && present.permission == Permission::Workspace {
            added.extend(["-c", "sandbox_workspace_write.network_access=false"]);
        }
        added.extend(match present.approvals {
            Approvals::NeverAsked => &["-a", "never"][..],
            Approvals::Reviewed => &["-a", "on-request", "-c", "approvals_reviewer=auto_review"],
            _ => &["-a", "on-request", "-c", "approvals_reviewer=user"],
        });
        is_narrower.then_some(Replacement {
            dropped: "-s --sandbox --yolo --dangerously-bypass-approvals-and-sandbox \
                -a --ask-for-approval --approve-for-me",
            added,
        })
    }

    /// A sub-agent can work on after the turn that began it.
    fn has_silent_work(&self, original: &Original, pid: u32) -> bool {
        let Some(locks) = self.lock_folder(&original.home) else { return false };
        let others = held_threads(pid, &locks).into_iter().filter(|thread| *thread != original.id);
        others.filter_map(|thread| find_log(&original.home, &thread)).any(|log| is_in_turn(&log))
    }
}

/// A log that cannot be read may be in one.
fn is_in_turn(log: &Path) -> bool {
    let bounds_turn = |record: &Value| {
        ["task_started", "task_complete", "turn_aborted"]
            .contains(&record["payload"]["type"].text())
    };
    files::cut_after(log, bounds_turn).map_or(true, |last| {
        last.is_some_and(|(_, record)| record["payload"]["type"] == "task_started")
    })
}
