//! `superterm demo`: an ordinary session in a scratch home, whose only agents are stand-ins.

mod acp;
mod guide;
mod pane;
mod scratch;
mod script;
mod setup;

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};

use self::scratch::Scratch;
use self::script::Script;
use super::print;
use crate::client::{self, Start};
use crate::command::{self, DemoPart};
use crate::dial::Request;
use crate::store::Paths;
use crate::term::Size;

const FAREWELL: &str = "The demo is over, and its files are removed.\n\
    Run `superterm` in a project of yours, and press C-b a to launch an agent.\n";

/// Returns when the demo is over and gone. The process must have no other thread.
pub fn run() -> Result<()> {
    ensure!(io::stdin().is_terminal() && io::stdout().is_terminal(), "the demo needs a terminal");
    let is_nested = guide::is_nested();
    // SAFETY: nothing before this starts a thread.
    let scratch = unsafe { Scratch::enter()? };
    // SAFETY: nor does that.
    unsafe { guide::note_surroundings(is_nested)? };
    let shown = show(&scratch);
    scratch.remove()?;
    shown?;
    // The terminal may have been closed.
    print::text(FAREWELL).ok();
    Ok(())
}

fn show(scratch: &Scratch) -> Result<()> {
    let (paths, script) = (Paths::find()?, Script::load());
    let session = setup::furnish(scratch, &paths, &script)?;
    let size = rustix::termios::tcgetwinsize(io::stdin())?;
    let size = Size { cols: size.ws_col.max(80), rows: size.ws_row.max(24) };
    for line in &script.layout {
        let command = command::parse(line)?;
        let request = Request::Command { command, pane: None, environment: None };
        let start = Start { size: Some(size), ..Start::default() };
        client::connect_or_start(&session, start, |it| it.send(&request, None))?
            .outcome()
            .with_context(|| format!("cannot lay the demo out with `{line}`"))?;
    }
    client::visit(&paths, session).map(drop)
}

/// Runs one of the processes that a demo starts.
pub fn run_part(part: DemoPart, paths: &Paths) -> Result<()> {
    let session = || super::choose_session(paths, None);
    match part {
        DemoPart::Guide => guide::run(&session()?),
        DemoPart::Hint => guide::print_hint(&session()?),
        DemoPart::Pane { begin } => pane::run(&session()?, begin),
        DemoPart::Acp { name } => acp::serve(&name),
        DemoPart::Sweep => scratch::sweep(paths),
    }
}
