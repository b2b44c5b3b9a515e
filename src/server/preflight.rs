//! What is found out about a queued run before its turn begins: its environment, and how much the
//! agent beside it may do.

use super::Server;
use super::admission::Inquiry;
use crate::agent::reach::Reach;
use crate::protocol::RunId;
use crate::protocol::run::Permission;
use crate::task::{Entry, Phase, Readiness, Record};

impl Server {
    /// Whether the run can begin now. If not, runs are admitted again once it can.
    pub(super) fn clear_for_turn(&mut self, id: RunId) -> bool {
        let Ok(record) = self.runs.get(id) else { return false };
        if record.readiness != Readiness::Unchecked {
            return record.readiness == Readiness::Ready;
        }
        if record.setup.host.is_some() {
            return true;
        }
        let (holder, directory) = self.holder_of(record);
        let inquiry = self.inquire_beside(record);
        // A CLI that waits for a follow-up would keep the variables that it started with.
        if self.environments.give(holder, self.environment_beside(record)) {
            self.retire_process(id);
        }
        let is_known = self.environments.get_in(holder, &directory).is_some();
        let shell = (!is_known).then(|| self.new_shell(&directory));
        if shell.is_none() && inquiry.is_none() {
            self.set_readiness(id, Readiness::Ready);
            return true;
        }
        self.set_readiness(id, Readiness::Checking);
        self.jobs.background(
            || (shell.map(|shell| shell.environment()), inquiry.map(|agent| agent.reach())),
            move |server, (found, reach)| {
                // Its terms have been changed meanwhile, and it is looked at anew.
                if server.runs.get(id).is_ok_and(|it| it.readiness != Readiness::Checking) {
                    return;
                }
                if let Some((found, fault)) = found {
                    let environment = server.adopt_environment(&found.variables, &directory);
                    server.environments.give(holder, Some(environment));
                    if let Some((record, fault)) = server.runs.get_mut(id).ok().zip(fault) {
                        record.push(Entry::Note(format!("In this run, {fault:#}.")));
                    }
                }
                if let Some(reach) = reach {
                    server.narrow(id, &reach);
                }
                server.set_readiness(id, Readiness::Ready);
                server.admit_runs();
            },
        );
        false
    }

    /// Makes a task's view show what its next turn will get. One that has not begun also widens again.
    pub(super) fn preview_reach(&mut self, id: RunId) {
        let Ok(record) = self.runs.get(id) else { return };
        let inquiry = self.inquire_beside(record);
        self.jobs.background(
            || inquiry.map(|agent| agent.reach()),
            move |server, reach| {
                let Ok(record) = server.runs.get_mut(id) else { return };
                if !record.setup.follows_agent || record.phase != Phase::Idle {
                    return;
                }
                if record.follows_pane {
                    record.setup.permission = Permission::Workspace;
                    record.setup.offline = false;
                }
                if let Some(reach) = reach {
                    server.narrow(id, &reach);
                }
                server.changed = true;
            },
        );
    }

    fn inquire_beside(&self, record: &Record) -> Option<Inquiry> {
        self.inquire(record.setup.pane.filter(|_| record.setup.follows_agent)?)
    }

    fn narrow(&mut self, id: RunId, reach: &Reach) {
        let Ok(record) = self.runs.get_mut(id) else { return };
        if !record.setup.narrow(reach) {
            return;
        }
        record.confinement = None;
        if record.conversation.is_some() {
            let note = "From here it may do less, because the agent in its terminal may.";
            record.push(Entry::Note(note.into()));
        }
        self.stop_children(id);
        self.retire_process(id);
    }

    fn set_readiness(&mut self, id: RunId, readiness: Readiness) {
        if let Ok(record) = self.runs.get_mut(id) {
            record.readiness = readiness;
        }
    }
}
