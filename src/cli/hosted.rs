//! The program that another machine's session starts here over SSH. It passes that one's commands
//! to a session of its own, which outlives the link.

use std::io::{self, BufRead, Write};

use anyhow::Result;

use crate::client::{self, Start};
use crate::dial::Request;
use crate::protocol::{Outcome, Response};
use crate::store::{Paths, SessionPaths};

/// Each line of input is a command.
pub fn serve(paths: &Paths, session: &str) -> Result<()> {
    let session = paths.session(session)?;
    for line in io::stdin().lock().lines() {
        let outcome = pass_on(&line?, &session);
        respond(&outcome.map_err(Into::into))?;
    }
    Ok(())
}

fn pass_on(line: &str, session: &SessionPaths) -> Result<Outcome> {
    let request =
        Request::Command { command: serde_json::from_str(line)?, pane: None, environment: None };
    let connection =
        client::connect_or_start(session, Start::default(), |it| it.send(&request, None))?;
    connection.outcome_showing(|line| _ = respond(&Ok(Outcome::Progress(line))))
}

/// In the form of the scripts in `assets/remote`.
fn respond(response: &Response) -> Result<()> {
    let bytes = serde_json::to_vec(response)?;
    let mut output = io::stdout().lock();
    output
        .write_all(&[format!("size\0{}\0\nready\0\n", bytes.len()).as_bytes(), &bytes].concat())?;
    Ok(output.flush()?)
}
