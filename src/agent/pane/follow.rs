//! Notices a CLI opening a thread by the lock that it takes on a file named after it. Codex does so
//! as soon as it starts, resumes or forks one, while its hooks name it only at the first prompt.
//! For a CLI whose hooks are off, it follows a file that names the conversation instead.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{Event, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_blocking};

use super::mode::read_settings;
use crate::agent::cli;
use crate::protocol::report::Report;

/// Time for the CLI to lock a file that it has just opened, or to close one that it only probed.
const SETTLE: Duration = Duration::from_millis(100);

/// Watches until it is dropped.
#[derive(Debug)]
pub struct Follower {
    task: JoinHandle<()>,
    pub locks: PathBuf,
}

impl Follower {
    /// `is_caught_up` says that the threads which the agent holds now are no news.
    pub fn start(
        pid: u32,
        locks: PathBuf,
        is_caught_up: bool,
        send: impl Fn(Report) + Send + Sync + 'static,
    ) -> Self {
        let watching = watch(pid, locks.clone(), is_caught_up, send);
        let task = tokio::spawn(async move {
            if let Err(error) = watching.await {
                tracing::warn!("cannot follow the threads of the agent with pid {pid}: {error}");
            }
        });
        Self { task, locks }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Watches an agent that has started, if it needs that. Must be called inside a tokio runtime.
pub fn follow(started: &Report, send: impl Fn(Report) + Send + Sync + 'static) -> Option<Follower> {
    let Report::Started { pid, locks: Some(locks), .. } = started else { return None };
    Some(Follower::start(*pid, locks.clone(), false, send))
}

async fn watch(
    pid: u32,
    locks: PathBuf,
    mut is_caught_up: bool,
    send: impl Fn(Report),
) -> anyhow::Result<()> {
    let changed = Arc::new(Notify::new());
    let file = is_conversation_file(&locks).then(|| locks.clone());
    let folder = file.as_deref().and_then(Path::parent).unwrap_or(&locks);
    let (signal, directory) = (changed.clone(), folder.to_owned());
    let _watcher = spawn_blocking(move || {
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // Our own reading of the file is an event too.
            let is_noise = file.as_ref().zip(event.ok()).is_some_and(|(file, event)| {
                event.kind.is_access()
                    || event.paths.iter().all(|it| it.file_name() != file.file_name())
            });
            if !is_noise {
                signal.notify_one();
            }
        })?;
        watcher.watch(&directory, RecursiveMode::NonRecursive).map(|()| watcher)
    })
    .await??;

    let mut known = BTreeSet::new();
    loop {
        let path = locks.clone();
        let read = move || match is_conversation_file(&path) {
            true => filed_conversation(&path).into_iter().collect(),
            false => held_threads(pid, &path),
        };
        let held = spawn_blocking(read).await?;
        // Ids sort by age, and a thread is older than the sub-agents that reopen with it.
        if !std::mem::take(&mut is_caught_up)
            && let Some(id) = held.difference(&known).next()
        {
            send(Report::Opened { pid, id: id.clone() });
        }
        known = held;
        changed.notified().await;
        tokio::time::sleep(SETTLE).await;
    }
}

/// Whether what an agent is followed by is such a file, and not a folder of locks.
pub(super) fn is_conversation_file(path: &Path) -> bool {
    path.extension() == Some("json".as_ref())
}

fn filed_conversation(file: &Path) -> Option<String> {
    let file = serde_json::from_str(&read_settings(file).ok()?).ok()?;
    cli::ALL.iter().find_map(|cli| cli.filed_conversation(&file))
}

/// The threads whose files in `locks` the process has locked.
pub fn held_threads(pid: u32, locks: &Path) -> BTreeSet<String> {
    locked_files(pid).iter().filter_map(|file| thread(file, locks)).collect()
}

fn thread(file: &Path, locks: &Path) -> Option<String> {
    let id = file.strip_prefix(locks).ok()?.to_str()?.strip_suffix(".lock")?;
    super::is_conversation_id(id).then(|| id.to_owned())
}

#[cfg(target_os = "linux")]
fn locked_files(pid: u32) -> Vec<PathBuf> {
    use std::fs;

    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let locked = descriptors.filter(|fd| {
        let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", fd.file_name().display()));
        info.is_ok_and(|info| info.contains("\nlock:"))
    });
    locked.filter_map(|fd| fs::read_link(fd.path()).ok()).collect()
}

/// macOS does not say who holds a lock, so every open file counts.
#[cfg(not(target_os = "linux"))]
fn locked_files(pid: u32) -> Vec<PathBuf> {
    let lsof = std::process::Command::new("/usr/sbin/lsof")
        .arg(format!("-p{pid}"))
        .args(["-nP", "-Fn"])
        .output();
    let listing = lsof.map(|output| output.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    listing.lines().filter_map(|line| line.strip_prefix('n')).map(PathBuf::from).collect()
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[tokio::test]
    async fn each_thread_that_the_agent_locks_is_reported_and_no_other() {
        let directory = tempfile::tempdir().unwrap();
        let locks = directory.path().canonicalize().unwrap();
        let pid = std::process::id();
        let started = Report::Started {
            agent: "codex".into(),
            pid,
            args: vec![],
            locks: Some(locks.clone()),
            env: vec![],
        };
        let (sender, mut reports) = tokio::sync::mpsc::unbounded_channel();
        let follower = follow(&started, move |report| sender.send(report).unwrap());

        let mut held = Vec::new();
        for id in ["second", "first"] {
            fs::write(locks.join(format!("another-{id}.lock")), "").unwrap();
            let file = File::create(locks.join(format!("{id}.lock"))).unwrap();
            file.lock().unwrap();
            held.push(file);
            let report = tokio::time::timeout(Duration::from_secs(30), reports.recv()).await;
            assert_eq!(report.unwrap(), Some(Report::Opened { pid, id: id.into() }));
        }
        drop(follower);
        assert_eq!(reports.recv().await, None);
    }
}
