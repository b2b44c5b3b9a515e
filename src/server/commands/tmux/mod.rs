//! Carries out a line of tmux's commands, one after another.

use anyhow::{Context, Result};

use super::{Caller, DONE, Reply, as_caller};
use crate::command::tmux::format;
use crate::command::tmux::{self, Step, Tmux};
use crate::server::Server;
use crate::workbench::Scope;

pub fn run(server: &mut Server, caller: &Caller, line: Tmux) -> Result<Reply> {
    run_steps(server, caller, line.steps()?)
}

fn run_steps(server: &mut Server, caller: &Caller, mut steps: Vec<Step>) -> Result<Reply> {
    if steps.is_empty() {
        return DONE;
    }
    let command = match steps.remove(0) {
        Step::Own(command) => command,
        Step::Tmux(it) if it.name == "if-shell" && it.has('F') => {
            let session = &server.session;
            let scope = Scope {
                workbench: server.workbench(),
                config: &session.config,
                session: session.name(),
                pane: caller.pane,
            };
            let holds = format::is_true(&format::expand(&it.words[0], &scope)?);
            let branch = it.words.get(if holds { 1 } else { 2 }).map_or("", String::as_str);
            steps.splice(..0, Tmux::of_line(branch)?.steps()?);
            return run_steps(server, caller, steps);
        }
        Step::Tmux(it) => {
            let ours = tmux::translate(&it.to_words()).context("it is not supported")??;
            crate::command::parse(&ours)?
        }
    };
    let reply = as_caller(server, caller, command)?;
    let caller = caller.clone();
    reply.then(server, move |server, _| run_steps(server, &caller.moved_on(server), steps))
}
