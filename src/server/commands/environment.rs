//! The environment that a command's caller gives to what it starts.

use std::path::Path;

use super::{Caller, Identity};
use crate::agent::environment::Holder;
use crate::protocol::Environment;
use crate::protocol::handoff::HandoffId;
use crate::server::Server;

impl Server {
    /// None where it takes a new shell in `directory` to find out.
    pub(super) fn environment_for(&self, caller: Caller, directory: &Path) -> Option<Environment> {
        match caller.identity {
            Identity::Keys => self.pane_environment(caller.pane, directory),
            Identity::Pane(id) if caller.is_agent => {
                Some(self.delegated_environment(id, directory))
            }
            Identity::Script | Identity::Pane(_) => {
                let sent = self.sent_environment.as_ref()?;
                let is_there = directory.canonicalize().is_ok_and(|real| real == sent.directory);
                is_there.then(|| self.adopt_environment(&sent.variables, directory))
            }
        }
    }

    /// Gives a hand-off the caller's environment, if the caller is where it was started.
    pub(super) fn renew_environment(&mut self, id: HandoffId, caller: Caller) {
        let Ok(handoff) = self.handoffs.get(id) else { return };
        let Some(environment) = self.environment_for(caller, &handoff.brief.directory) else {
            return;
        };
        self.environments.give(Holder::Handoff(id), Some(environment));
        if caller.identity != Identity::Script
            && let Some(pane) = self.terminal_behind(caller.pane)
        {
            self.environments.note_source(id, pane);
        }
    }
}
