//! Moving the Super-agent to the binary that a session has been upgraded to.

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, kill_process};

use super::switch::{EXIT_TIME, Switch, wait_for_exit};
use super::wire::{Power, active};
use crate::daemon::{self, Binary, LINK};

impl Switch {
    /// Restarts its process if that runs another binary; Tickets carry on from the store. One that
    /// is at work, and that the session can still talk to, is left alone unless `interrupt` is set.
    /// Gives what the user should know. It blocks.
    pub fn renew(&self, binary: &Binary, interrupt: bool, alone: bool) -> Result<Option<String>> {
        let place = self.paths.superagent()?;
        if daemon::holder(&place).is_none() {
            return Ok(None);
        }
        let _turn = self.lock("turn.lock")?;
        let status = self.status();
        let stale = daemon::holder(&place).filter(|_| !binary.is_at(&place.runtime.join(LINK)));
        let Some(pid) = stale.filter(|_| status.wanted) else { return Ok(None) };
        if status.state == Power::On && status.active_tickets > 0 && !interrupt {
            return Ok(Some(format!(
                "The Super-agent has {}, and stays on its binary until you upgrade again",
                active(status.active_tickets)
            )));
        }
        kill_process(pid, Signal::TERM).ok();
        ensure!(wait_for_exit(Some(pid), EXIT_TIME), "the Super-agent's process has not ended");
        self.spawn(alone || status.alone).context("the Super-agent was stopped")?;
        Ok(Some("The Super-agent was restarted, and its Tickets carry on".into()))
    }
}
