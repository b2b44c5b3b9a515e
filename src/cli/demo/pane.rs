//! A stand-in in a pane. It tells its state by OSC 7501, and asks for approval as a hook does.

use std::io::{self, Write};
use std::process::{self, Command};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::guide::wrapped;
use super::script::Script;
use crate::dial::Request;
use crate::protocol::Outcome;
use crate::protocol::report::Report;
use crate::store::SessionPaths;

/// Between a request and its dialog. A dialog that came first could not be answered in the inbox.
const PAUSE: Duration = Duration::from_millis(300);

enum Input {
    Typed(String),
    /// The inbox's answer to the request of this turn.
    Answer {
        turn: u32,
        is_allowed: bool,
    },
    End,
}

struct StandIn<'a> {
    session: &'a SessionPaths,
    script: Script,
    inputs: Receiver<Input>,
    sender: Sender<Input>,
    turn: u32,
}

/// With `begin`, the first turn needs no prompt.
pub fn run(session: &SessionPaths, begin: bool) -> Result<()> {
    let (sender, inputs) = mpsc::channel();
    let keyboard = sender.clone();
    thread::spawn(move || {
        let lines = io::stdin().lines().map_while(Result::ok);
        let typed = lines.take_while(|line| line.trim() != "exit").map(Input::Typed);
        typed.chain([Input::End]).try_for_each(|input| keyboard.send(input).ok())
    });
    // SAFETY: ignoring a signal runs no code. C-c then only drops the line, as in a real agent.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };

    let mut stand_in = StandIn { session, script: Script::load(), inputs, sender, turn: 0 };
    say(&stand_in.script.pane.greeting)?;
    if !begin {
        write("\x1b]7501;state=idle\x1b\\")?;
    }
    let mut is_asked = begin || stand_in.await_prompt()?;
    while is_asked {
        is_asked = stand_in.take_turn()? && stand_in.await_prompt()?;
    }
    Ok(())
}

impl StandIn<'_> {
    /// False if the user has left instead.
    fn await_prompt(&self) -> Result<bool> {
        write("> ")?;
        let input = self.inputs.iter().find(|input| !matches!(input, Input::Answer { .. }));
        Ok(matches!(input, Some(Input::Typed(_))))
    }

    /// False if the user has left meanwhile.
    fn take_turn(&mut self) -> Result<bool> {
        self.turn += 1;
        report("working", "")?;
        let Some(is_allowed) = self.ask()? else { return Ok(false) };
        report("working", "")?;
        let reply = if is_allowed {
            let status = Command::new("sh").args(["-c", &self.script.check]).status()?;
            let outcome = if status.success() { "passed" } else { "failed" };
            self.script.pane.allowed.replace("{outcome}", outcome)
        } else {
            self.script.pane.denied.clone()
        };
        say(&reply)?;
        report("done", &reply)?;
        Ok(true)
    }

    /// Takes the first answer, from the pane or from the inbox.
    fn ask(&self) -> Result<Option<bool>> {
        let request = format!("Run: {}", self.script.check);
        let asking = Report::Asking { pid: process::id(), text: request.clone(), waits: true };
        let pane = crate::cli::own_pane().context("a stand-in runs only in the demo's panes")?;
        let mut hook = crate::cli::running(self.session)?;
        hook.send(&Request::Report { report: asking, pane }, None)?;
        let (sender, turn) = (self.sender.clone(), self.turn);
        thread::spawn(move || {
            if let Ok(Outcome::Allowed(is_allowed)) = hook.outcome() {
                sender.send(Input::Answer { turn, is_allowed }).ok();
            }
        });
        thread::sleep(PAUSE);
        write(&format!("\n\x1b[1m{request}\x1b[m\nAllow? (y or n, and Enter) "))?;
        report("blocked:kind=permission", &request)?;
        for input in &self.inputs {
            match input {
                Input::Typed(line) => return Ok(Some(line.trim().starts_with(['y', 'Y']))),
                Input::Answer { turn, is_allowed } if turn == self.turn => {
                    write(if is_allowed { "y\n" } else { "n\n" })?;
                    return Ok(Some(is_allowed));
                }
                Input::Answer { .. } => {}
                Input::End => break,
            }
        }
        Ok(None)
    }
}

fn report(state: &str, message: &str) -> io::Result<()> {
    let message = (!message.is_empty()).then(|| format!(":msg={}", STANDARD.encode(message)));
    write(&format!("\x1b]7501;state={state}{}\x1b\\", message.unwrap_or_default()))
}

fn say(text: &str) -> io::Result<()> {
    write(&(wrapped(text).join("\n") + "\n"))
}

/// For our own text, whose escape sequences are meant.
pub fn write(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}
