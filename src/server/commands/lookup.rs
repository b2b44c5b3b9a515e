//! Finding a list's entries beside the loop, while the user goes on typing.

use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

use super::Caller;
use crate::clients::ClientId;
use crate::server::{Jobs, Server};
use crate::ui::{Found, Lookup, Overlay, Query};

/// What has been typed, and the way back to the list that it was typed in.
pub struct Asked {
    pub text: String,
    query: Query,
    client: ClientId,
    jobs: Jobs,
}

impl Asked {
    /// Replaces what was shown before, unless the user has typed on or closed the list.
    pub fn show(&self, found: Found) {
        let id = self.client;
        let query = self.query.clone();
        self.jobs.send(move |server| {
            if let Some(client) = server.clients.respond(id)
                && let Some(Overlay::Picker(picker)) = &mut client.overlay
            {
                let step = picker.take_found(&query, found);
                server.take_step(id, step);
            }
        });
    }
}

/// Runs `find` for each text that stays for `pause`, and drops it when the text changes.
pub fn start<F: Future<Output = Result<()>> + Send + 'static>(
    server: &mut Server,
    caller: &Caller,
    pause: Duration,
    find: impl Fn(Asked) -> F + 'static,
) -> Result<Lookup> {
    let client = caller.terminal(server)?.id;
    let jobs = server.jobs.clone();
    Ok(Box::new(move |text, query| {
        let asked =
            || Asked { text: text.into(), query: query.clone(), client, jobs: jobs.clone() };
        let finding = find(asked());
        let asked = asked();
        let mut work = JoinSet::new();
        work.spawn(async move {
            tokio::time::sleep(pause).await;
            if let Err(error) = finding.await {
                asked.show(Found { items: Vec::new(), note: format!("{error:#}"), is_final: true });
            }
        });
        Box::new(work)
    }))
}
