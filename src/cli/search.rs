//! `search` in a shell. This process asks each session itself, so it finds only what it could read.

use anyhow::Result;

use super::print;
use crate::command::{Listing, Search};
use crate::daemon::{self, search, sessions};
use crate::protocol::search::{MAX_LINES, MAX_LINES_OF_PANE, Matches};
use crate::store::Paths;

/// With `only`, in that session alone.
pub fn run(paths: &Paths, only: Option<String>, text: &str, listing: Listing) -> Result<()> {
    Search::check(text)?;
    let matches = daemon::block_on(async {
        let Some(name) = only else { return everywhere(paths, text).await };
        let session = paths.session(&name)?;
        let found = search::ask(session.clone(), text.into()).await?;
        found.ok_or_else(|| sessions::not_running(&session))
    })?;
    if matches.is_cut {
        print::remark(format!(
            "there are more lines; a search gives {MAX_LINES}, and the last {MAX_LINES_OF_PANE} \
             of a pane"
        ));
    }
    print::matches(&matches.lines, listing)
}

async fn everywhere(paths: &Paths, text: &str) -> Result<Matches> {
    let mut asked = Vec::new();
    for session in paths.sessions()?.into_iter().filter(sessions::may_run) {
        asked.push((session.name.clone(), tokio::spawn(search::ask(session, text.into()))));
    }
    let mut matches = Matches::default();
    for (name, answer) in asked {
        match answer.await? {
            Ok(found) => matches.add(found.unwrap_or_default()),
            Err(error) => print::remark(format!("session {name} was not searched: {error:#}")),
        }
    }
    Ok(matches)
}
