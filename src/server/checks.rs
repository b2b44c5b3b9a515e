//! Probes and runs a hand-off's check, and has its end judged.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Server;
use crate::agent::environment::Holder;
use crate::handoff::verdict::{Case, Mismatch, Probe, Work};
use crate::protocol::handoff::HandoffId;
use crate::run::script::{End, Finished};

impl Server {
    /// No agent has been in the files yet, so this needs no approval where it cannot be confined.
    pub(super) fn probe_check(&mut self, id: HandoffId) -> Result<()> {
        let command = self.check_command(id)?;
        let probe = Probe::of(&command);
        self.run_as_check(id, probe.script(), move |server, ended| {
            let probed = ended.ok().and_then(|it| probe.result(&it));
            if let Ok(next) = server.handoffs.get_mut(id).map(|it| it.probe_ended(&command, probed))
            {
                server.remark_on_handoff(id);
                server.advance_handoff(id, next);
            }
        })
    }

    pub(super) fn start_check(&mut self, id: HandoffId) -> Result<()> {
        let command = self.check_command(id)?;
        self.run_as_check(id, command, move |server, ended| server.judge_check(id, ended))
    }

    fn check_command(&self, id: HandoffId) -> Result<String> {
        self.handoffs.get(id)?.brief.check.clone().context("there is no check")
    }

    pub(super) fn judge_check(&mut self, id: HandoffId, ended: Result<Finished>) {
        if let (Ok(handoff), Ok(finished)) = (self.handoffs.get_mut(id), &ended) {
            handoff.guarded(finished.undone.clone());
        }
        if self.is_stopping(id) && !ended.as_ref().is_ok_and(|it| it.end == End::Exited(0)) {
            return self.halt_handoff(id);
        }
        let Ok(handoff) = self.handoffs.get(id) else { return };
        let (site, brief, probed) =
            (handoff.site.clone(), handoff.brief.clone(), handoff.probed.clone());
        let store = self.worktrees();
        let variables = self.variables_of(Holder::Handoff(id));
        let named = ["VIRTUAL_ENV", "CONDA_PREFIX"].map(|name| variables.get(OsStr::new(name)));
        let environments: Vec<_> = named.into_iter().flatten().map(PathBuf::from).collect();
        let judge = move || {
            let command = brief.check.as_deref();
            let work = site.as_ref().map_or(Ok(None), |site| Work::inspect(site, command, &store));
            let case = Case {
                command: command.unwrap_or_default(),
                goal: &brief.goal,
                probed: probed.as_ref(),
                work: work.as_ref().ok().and_then(Option::as_ref),
            };
            let mut verdict = case.judge(&ended);
            if let (Some(site), Some(work), Ok(finished)) = (&site, case.work, &ended) {
                let mismatch = Mismatch { site, work, environments: &environments };
                verdict = mismatch.revise(verdict, &finished.output);
            }
            (verdict, work)
        };
        self.jobs.background(judge, move |server, (verdict, work)| {
            let returns = server.config.handoff.check_returns.into();
            let files = work.as_ref().ok().and_then(|work| Some(work.as_ref()?.tree.clone()));
            server.step(id, |handoff| {
                // Only files that changed between two checks can be the user's.
                let is_by_check =
                    handoff.attempt.checked.is_none() || handoff.attempt.checked == files;
                handoff.inspected(&work, is_by_check);
                handoff.attempt.checked = files;
                handoff.check_ended(verdict, returns)
            })
        });
    }
}
