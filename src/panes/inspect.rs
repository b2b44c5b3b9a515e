//! Learning what panes' programs do: from agents' reports, shells' marks and the process table.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{Event, Notice, Panes, attention, sleep, wake};
use crate::agent::headless::homes;
use crate::agent::pane;
use crate::daemon::OffLoop;
use crate::git;
use crate::protocol::PaneId;
use crate::protocol::inbox::{Kind, Need};
use crate::protocol::report::{Report, State};
use crate::pty::process;
use crate::session::TypedPath;
use crate::term::ShellEvent;
use crate::workbench::Program;

impl Panes {
    pub fn take_report(&mut self, id: PaneId, report: Report) {
        let reporter = self.reporter(id);
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        self.asks.hear(pane, &report);
        if let Report::Started { pid, ref agent, ref env, .. } = report {
            // An agent on another terminal, as inside tmux in this pane, is not the pane's.
            let Some(leader) = link.source.pty().map(|pty| pty.pid()) else { return };
            if process::find(pid).is_none_or(|agent| agent.session != leader) {
                return;
            }
            // Nor is one that the pane's agent has started, whose options and variables are not
            // the user's choice.
            let lineage = process::lineage(pid);
            if !lineage.contains(&leader)
                || pane.tracker.pid().is_some_and(|it| lineage.contains(&it))
            {
                return;
            }
            let known = self.session.catalog.get(agent).ok();
            let variable = known.and_then(|agent| homes::variable(agent.wiring));
            let home = env.iter().find(|(name, _)| variable.is_some_and(|wanted| name == wanted));
            pane.agent_home = home.and_then(|(_, home)| home.to_str()).map(Into::into);
            pane.cut_short = None;
            link.agent_env = Some((agent.clone(), env.iter().cloned().collect()));
            link.follower = pane::follow(&report, reporter);
            wake::clear_earlier_output(self, id);
        }
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        if matches!(report, Report::Started { .. }) {
            pane.terminal.mark_agent(true);
        }
        link.used(Instant::now());
        pane.tracker.report(report);
        self.note_state(id);
    }

    /// The way to [`Self::take_report`] from outside the loop.
    pub(super) fn reporter(&self, id: PaneId) -> impl Fn(Report) + Send + Sync + use<> {
        let jobs = self.jobs.clone();
        move |report| jobs.send(move |panes| panes.take_report(id, report))
    }

    pub(super) fn take_shell_event(&mut self, id: PaneId, event: ShellEvent) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        let job_is_over = matches!(event, ShellEvent::Finished { .. }) && pane.running().is_some();
        if let Some(link) = self.links.get_mut(id) {
            link.end_clues.note(&event);
        }
        pane.shell.note(event, Instant::now());
        if job_is_over {
            self.inspect(id);
        }
        self.note_state(id);
    }

    pub(super) fn run_pane_timers(&mut self, id: PaneId, now: Instant) {
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        if link.frame_expires.take_if(|at| *at <= now).is_some() {
            pane.terminal.end_frame();
        }
        if link.end_clues.forget_at.take_if(|at| *at <= now).is_some() {
            self.is_changed |= pane.command.take().is_some();
        }
        if link.lives_on_at.take_if(|at| *at <= now).is_some() {
            pane.has_given_up = false;
            self.is_changed = true;
        }
        let notice_is_due = link.notices.due.take_if(|at| *at <= now).is_some();
        let is_slow = link.take_slow_start(now);
        if link.take_inspection(now) {
            self.inspect(id);
            attention::look_for_retry(self, id);
            attention::look_for_mode(self, id);
        }
        if is_slow {
            self.show_waiting(id);
        }
        if notice_is_due {
            self.notify(id);
        }
        wake::advance(self, id, now);
        sleep::plan(self, id, now);
    }

    pub fn inspect_all(&mut self) {
        self.links.ids().into_iter().for_each(|id| self.inspect(id));
    }

    /// Learns the pane's foreground job and directory, and whether its agent has left.
    pub fn inspect(&mut self, id: PaneId) {
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        let Some(pty) = link.source.pty() else { return };
        let pid = pty.pid();
        let foreground = pty.foreground();
        let job = foreground.filter(|job| *job != pid && pane.launch.is_shell());
        self.is_changed |= link.note_command(pane, job);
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
            link.note_agent_gone(pane);
            pane.tracker.ended();
            link.follower = None;
        }
        let directory = foreground.and_then(process::directory).or_else(|| process::directory(pid));
        let moved = directory.filter(|directory| pane.place.local() != Some(directory));
        if moved.is_some() || agent_left || job.as_deref() != pane.job() {
            pane.program = Program::Running { pid, job };
            if let Some(directory) = moved {
                pane.place.move_to(directory);
            }
            self.note_state(id);
        } else if link.inspect_at.is_some() {
            return;
        }
        self.look_up_branch(id);
    }

    /// What the pane's shell called its directory at its last prompt.
    pub fn stated_directory(&self, id: PaneId) -> Option<PathBuf> {
        let statement = self.links.get(id)?.feed.as_ref()?.statement()?;
        statement.variables.get(OsStr::new("PWD")).map(Into::into)
    }

    /// Learns the branch of the pane's directory, and the name that the user has for the directory.
    pub(super) fn look_up_branch(&mut self, id: PaneId) {
        let Some(directory) = self.workbench.local_directory(id) else { return };
        let link = self.links.get_mut(id);
        if link.is_some_and(|link| std::mem::replace(&mut link.is_reading_branch, true)) {
            return;
        }
        let stated = self.stated_directory(id);
        self.jobs.look(
            |off_loop| {
                let typed = stated.and_then(|it| TypedPath::confirm(&it, &directory, off_loop));
                (branch_of(&directory, off_loop), typed, directory)
            },
            move |panes, (branch, typed, directory)| {
                if let Some(link) = panes.links.get_mut(id) {
                    link.is_reading_branch = false;
                }
                let Ok(pane) = panes.workbench.pane_mut(id) else { return };
                if typed.is_some() && pane.typed_path != typed {
                    pane.typed_path = typed;
                    panes.is_changed = true;
                }
                if pane.place.local() != Some(&directory) {
                    panes.look_up_branch(id);
                } else if pane.branch != branch {
                    pane.branch = branch;
                    panes.is_changed = true;
                }
            },
        );
    }

    /// Called for every step, so that neither a wait nor a notice misses a state that passes quickly.
    pub(super) fn note_state(&mut self, id: PaneId) {
        self.is_changed = true;
        attention::follow(self, id);
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        // What a pane comes back with is news only if it differs from before.
        if pane.is_disconnected() {
            return;
        }
        let has_new_need = link.attention.note(pane.need_even_if_seen());
        let has_new_state = link.noted_state.replace(pane.state()) != Some(pane.state());
        if has_new_state || has_new_need {
            pane.seen = None;
        }
        if has_new_state {
            link.relay.iter().for_each(|relay| relay.refresh_log());
            link.typed_at = None;
            link.resting_since = Some(Instant::now());
            if pane.is_agent() && pane.state() == State::Working {
                link.end_clues.answered();
                pane.move_on();
            }
            self.answer_waits();
        }
        if has_new_state || has_new_need {
            self.notify(id);
        }
    }

    /// Says that the pane needs the user, if it does and they are not looking at it.
    fn notify(&mut self, id: PaneId) {
        let is_watched = self.is_watched(id);
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        // What an earlier process has left is no news while the next one starts.
        let is_news = !is_watched && !matches!(pane.state(), State::Unknown | State::Idle);
        let Some(need) = pane.need().filter(|_| is_news) else { return };
        if !link.notices.may_notify() {
            return link.notices.put_off();
        }
        let name = pane.label().to_owned();
        let text = format!("{name} (pane {id}) {}", news_of(&need));
        self.events.push(Event::NeedsYou(Notice {
            text,
            name,
            state: pane.state(),
            pane: Some(id),
        }));
    }
}

fn news_of(Need { kind, text, .. }: &Need) -> String {
    let news = match kind {
        Kind::Approval => "needs approval",
        Kind::Question => "has a question",
        Kind::Login => "needs login",
        Kind::Limit => "has hit a limit",
        Kind::Error => "failed",
        Kind::Interrupted => "was interrupted",
        Kind::Review | Kind::Done => "is done",
    };
    if text.is_empty() { news.into() } else { format!("{news}: {text}") }
}

#[expect(clippy::disallowed_methods)]
fn branch_of(directory: &Path, _: &OffLoop) -> Option<String> {
    git::branch(directory)
}
