//! A copy of the conversation of an agent on a host, for as long as the agent runs. Its usage and
//! the causes of its failures are read from that, as from a log on this machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use crate::agent::cli::Cli;
use crate::agent::pane::carry;
use crate::daemon::{OffLoop, off_loop};
use crate::history;
use crate::session::Session;
use crate::ssh::Peer;

/// A CLI writes its log a moment after its report. These are the pauses before each look at it.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(1500)];

/// The conversation to copy.
#[derive(Clone, Default)]
pub struct Wanted {
    pub id: String,
    /// The CLI's own directory on the host.
    pub home: String,
}

#[derive(Clone)]
pub struct Mirror {
    pub session: Arc<Session>,
    pub cli: Cli,
    pub peer: Peer,
    pub folder: PathBuf,
}

impl Mirror {
    /// Brings it up to date whenever `wanted` is set, and tells `found` the id and the log. Once
    /// `wanted` has closed, it is removed.
    pub async fn follow(
        self,
        mut wanted: watch::Receiver<Wanted>,
        found: impl Fn(String, PathBuf),
    ) {
        while wanted.changed().await.is_ok() {
            for pause in PAUSES {
                tokio::time::sleep(pause).await;
                let latest = wanted.borrow_and_update().clone();
                let id = latest.id.clone();
                let mirror = self.clone();
                match off_loop(move |off_loop| mirror.update(&latest, off_loop)).await {
                    Ok(Some(log)) => found(id, log),
                    Ok(None) => {}
                    Err(error) => {
                        tracing::debug!("cannot copy a conversation from its host: {error:#}");
                        break;
                    }
                }
                if wanted.has_changed().unwrap_or(false) {
                    break;
                }
            }
        }
        off_loop(move |off_loop| remove(&self.folder, off_loop)).await.ok();
    }

    fn update(&self, Wanted { id, home }: &Wanted, _: &OffLoop) -> Result<Option<PathBuf>> {
        let log = carry::fetch(self.cli, &self.peer, Some(home), id, &self.folder)?;
        if let Some(log) = &log {
            let host = self.peer.host.to_string();
            history::keep_usage_on_host(&self.session.paths.state, &host, self.cli, log)?;
        }
        Ok(log)
    }
}

#[expect(clippy::disallowed_methods)]
fn remove(folder: &Path, _: &OffLoop) -> Result<()> {
    Ok(std::fs::remove_dir_all(folder)?)
}
