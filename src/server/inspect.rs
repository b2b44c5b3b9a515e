//! Learning what panes' programs do: from agents' reports, shells' marks and the process table.

use std::time::Instant;

use super::{Server, restore};
use crate::agent::pane;
use crate::git;
use crate::protocol::PaneId;
use crate::protocol::report::Report;
use crate::pty::{Pty, process};
use crate::term::ShellEvent;
use crate::workbench::Program;

impl Server {
    pub(super) fn take_report(&mut self, id: PaneId, report: Report) {
        self.tell_asks(id, &report);
        let Some((link, pane)) = self.links.get_mut(&id).zip(self.workbench.panes.get_mut(&id))
        else {
            return;
        };
        if let Report::Started { pid, ref agent, ref env, .. } = report {
            // An agent on another terminal, as inside tmux in this pane, is not the pane's.
            if process::find(pid)
                .is_none_or(|agent| Some(agent.session) != link.source.pty().map(Pty::pid))
            {
                return;
            }
            // Nor is one that the pane's agent has started, whose options and variables are not
            // the user's choice.
            let lineage = process::lineage(pid);
            if link.source.pty().is_none_or(|pty| !lineage.contains(&pty.pid()))
                || pane.tracker.pid().is_some_and(|agent| lineage.contains(&agent))
            {
                return;
            }
            restore::note_agent(pane, self.catalog.get(agent).ok(), env);
            link.agent_env = Some((agent.clone(), env.iter().cloned().collect()));
            let jobs = self.jobs.clone();
            link.follower = pane::follow(&report, move |report| {
                jobs.send(move |server| server.take_report(id, report))
            });
        }
        link.used(Instant::now());
        pane.tracker.report(report);
        self.state_may_have_changed(id);
    }

    pub(super) fn take_shell_event(&mut self, id: PaneId, event: ShellEvent) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        let job_is_over = matches!(event, ShellEvent::Finished { .. }) && pane.running().is_some();
        self.links.entry(id).and_modify(|link| link.farewell.note(&event));
        pane.shell.note(event, Instant::now());
        if job_is_over {
            self.inspect(id);
        }
        self.state_may_have_changed(id);
    }

    pub(super) fn run_pane_timers(&mut self, id: PaneId, now: Instant) {
        let Some((link, pane)) = self.links.get_mut(&id).zip(self.workbench.panes.get_mut(&id))
        else {
            return;
        };
        if link.frame_expires.take_if(|at| *at <= now).is_some() {
            pane.terminal.end_frame();
        }
        if link.farewell.forget_at.take_if(|at| *at <= now).is_some() {
            self.changed |= pane.command.take().is_some();
        }
        let notice_is_due = link.notice.due.take_if(|at| *at <= now).is_some();
        if link.take_inspection(now) {
            self.inspect(id);
        }
        if notice_is_due {
            self.notify(id);
        }
    }

    /// Learns the pane's foreground job and directory, and whether its agent has left.
    pub(super) fn inspect(&mut self, id: PaneId) {
        let Some((link, pane)) = self.links.get_mut(&id).zip(self.workbench.panes.get_mut(&id))
        else {
            return;
        };
        let Some(pty) = link.source.pty() else { return };
        let (pid, foreground) = (pty.pid(), pty.foreground());
        let job = foreground.filter(|job| *job != pid && pane.launch.is_shell());
        self.changed |= restore::note_command(link, pane, job);
        // A pipeline outlives the process that named its group.
        let job = job.map(|job| {
            process::find(job).map_or_else(|| pane.job().unwrap_or("job").into(), |job| job.name)
        });
        let agent_left = match pane.tracker.pid() {
            Some(agent) => agent != pid && process::find(agent).is_none(),
            // A program can report and be gone between two looks.
            None => {
                let has_run = pane.job().is_some() || pane.tracker.has_new_outcome();
                pane.launch.is_shell() && job.is_none() && has_run
            }
        };
        if agent_left {
            restore::note_agent_gone(link, pane);
            pane.tracker.ended();
            link.follower = None;
        }
        let directory = foreground.and_then(process::directory).or_else(|| process::directory(pid));
        let moved = directory.filter(|directory| *directory != pane.directory);
        if moved.is_some() || agent_left || job.as_deref() != pane.job() {
            pane.program = Program::Running { pid, job };
            pane.directory = moved.unwrap_or_else(|| pane.directory.clone());
            self.state_may_have_changed(id);
        } else if link.inspect_at.is_some() {
            return;
        }
        self.look_up_branch(id);
    }

    pub(super) fn look_up_branch(&mut self, id: PaneId) {
        let Ok(directory) = self.workbench.pane(id).map(|pane| pane.directory.clone()) else {
            return;
        };
        self.jobs.background(
            move || git::branch(&directory),
            move |server, branch| {
                if let Some(pane) =
                    server.workbench.panes.get_mut(&id).filter(|pane| pane.branch != branch)
                {
                    pane.branch = branch;
                    server.changed = true;
                }
            },
        );
    }
}
