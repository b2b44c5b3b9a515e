//! Having a session's server search its panes, from outside it.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Result, bail};

use super::{off_loop, sessions};
use crate::command::{Command, Search};
use crate::dial::{PROBE_TIME, Request};
use crate::protocol::Outcome;
use crate::protocol::search::Matches;
use crate::store::SessionPaths;

/// For a server that has greeted, and then hangs.
const SEARCH_TIME: Duration = Duration::from_secs(30);

/// Ends the connection when it is dropped, and with that the search and the thread that waits.
struct HangUp(UnixStream);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.shutdown(Shutdown::Both).ok();
    }
}

/// None if the session is not running. A server must not ask its own: see [`super::holder`].
pub async fn ask(session: SessionPaths, text: String) -> Result<Option<Matches>> {
    let connected = off_loop(move |_| sessions::connect_within(&session, PROBE_TIME)).await?;
    let Some(connection) = connected else { return Ok(None) };
    let _hang_up = HangUp(connection.stream().try_clone()?);
    let command = Command::Search(Search { text: Some(text), ..Search::default() });
    let request = Request::Command { command, pane: None, environment: None };
    match off_loop(move |_| connection.call_within(&request, SEARCH_TIME)).await? {
        Outcome::Matches(matches) => Ok(Some(matches)),
        other => bail!("the server answered {other:?}"),
    }
}
