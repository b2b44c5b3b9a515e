//! Takes each hand-off through its steps: prepare, execute, record, check.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::oneshot;

use super::Server;
use super::commands::Owed;
use crate::agent::confine::{Grant, Means};
use crate::agent::environment::Holder;
use crate::git::guard::Undone;
use crate::handoff::verdict;
use crate::handoff::{Executor, Handoff, Next, Site};
use crate::protocol::Outcome;
use crate::protocol::handoff::{Acceptance, HandoffId, RunState};
use crate::protocol::run;
use crate::run::script::{Confinement, Finished, Script};
use crate::task::{Entry, Phase, Purpose, Setup};
use crate::workbench::Subject;

/// For each hand-off that is at work.
pub type Progress = BTreeMap<HandoffId, Work>;

#[derive(Default)]
pub struct Work {
    /// The step under way is the last.
    stopping: bool,
    /// Dropping it ends the setup command or the check.
    script: Option<oneshot::Sender<()>>,
    ask: Option<u64>,
    /// Scripts, and what each prints once it has come to rest.
    waiting: Vec<(Owed, Outcome)>,
}

impl Server {
    pub(super) fn advance_handoff(&mut self, id: HandoffId, next: Next) {
        self.changed = true;
        let stopping = self.at_work.entry(id).or_default().stopping;
        let begun = match next {
            Next::Rest => return self.rest_handoff(id),
            _ if stopping => return self.halt_handoff(id),
            _ if self.lacks_environment(id) => return self.find_environment(id, next),
            Next::Prepare => self.prepare_handoff(id),
            Next::Probe => self.probe_check(id),
            Next::Execute => self.start_executor(id),
            Next::Check => self.start_check(id),
        };
        match begun {
            Err(error) if next == Next::Check => self.judge_check(id, Err(error)),
            Err(error) => self.end_run(id, RunState::Failed, format!("{error:#}")),
            Ok(()) => {}
        }
    }

    pub(super) fn await_handoff(&mut self, id: HandoffId, owed: Owed, outcome: Outcome) {
        self.at_work.entry(id).or_default().waiting.push((owed, outcome));
    }

    /// It counts as stopped once its processes are gone. A live agent is left to finish its turn.
    pub(super) fn stop_handoff(&mut self, id: HandoffId) -> Result<()> {
        let task = self.handoffs.get(id)?.attempt.task;
        let work =
            self.at_work.get_mut(&id).with_context(|| format!("hand-off {id} is not at work"))?;
        (work.stopping, work.script) = (true, None);
        if let Some(ask) = work.ask.take() {
            self.give_up(ask);
        }
        task.into_iter().for_each(|task| self.stop_run(task));
        Ok(())
    }

    /// Gives its warnings to the scripts that wait for it.
    pub(super) fn remark_on_handoff(&self, id: HandoffId) {
        let remarks = self.handoffs.get(id).map(Handoff::remarks).unwrap_or_default();
        let waiting = self.at_work.get(&id).into_iter().flat_map(|work| &work.waiting);
        for progress in waiting.flat_map(|(owed, _)| &owed.progress) {
            remarks.iter().for_each(|remark| progress.remark(remark));
        }
    }

    pub(super) fn step(&mut self, id: HandoffId, decide: impl FnOnce(&mut Handoff) -> Next) {
        if let Ok(next) = self.handoffs.get_mut(id).map(decide) {
            self.advance_handoff(id, next);
        }
    }

    pub(super) fn is_stopping(&self, id: HandoffId) -> bool {
        self.at_work.get(&id).is_some_and(|work| work.stopping)
    }

    pub(super) fn halt_handoff(&mut self, id: HandoffId) {
        self.step(id, |handoff| {
            handoff.halt(RunState::Stopped);
            Next::Rest
        });
    }

    fn rest_handoff(&mut self, id: HandoffId) {
        self.remark_on_handoff(id);
        let waiting = self.at_work.remove(&id).unwrap_or_default().waiting;
        let Ok(handoff) = self.handoffs.get(id) else { return };
        let (attempt, unseen, (state, news)) =
            (handoff.attempt.clone(), handoff.unseen, handoff.standing());
        let is_idle = |task: &_| self.runs.get(*task).is_ok_and(|it| it.phase == Phase::Idle);
        if let Some(task) = attempt.task.filter(is_idle) {
            self.retire_process(task);
        }
        for (owed, outcome) in waiting {
            let result = match attempt.run {
                RunState::Succeeded => Ok(outcome),
                RunState::Failed => Err(anyhow!("hand-off {id} failed: {}", attempt.report)),
                _ => Err(anyhow!("hand-off {id} was stopped")),
            };
            self.pay(owed, result);
        }
        if unseen {
            self.notify_of(&Subject::Handoff(id), &format!("hand-off {id}:"), state, news);
        }
    }

    fn prepare_handoff(&mut self, id: HandoffId) -> Result<()> {
        let handoff = self.handoffs.get(id)?;
        let (brief, site) = (handoff.brief.clone(), handoff.site.clone());
        let (store, settings) = (self.worktrees(), self.config.worktree.clone());
        let superterm = self.binary.path();
        let make = move || {
            let settings = settings.preparation(&brief.directory);
            let name = format!("handoff-{id}");
            let site = site.map_or_else(|| Site::make(&brief, &name, &settings, &store), Ok)?;
            let plan = || {
                let Some(mut worktree) = site.worktree(&store)? else { return Ok(None) };
                anyhow::Ok(worktree.preparing_script(&settings, &superterm)?.zip(Some(worktree)))
            };
            anyhow::Ok((plan(), site))
        };
        self.jobs.background(make, move |server, made| {
            let planned = made.and_then(|(planned, site)| {
                server.handoffs.get_mut(id)?.site = Some(site);
                planned
            });
            match planned {
                Ok(None) => server.step(id, Handoff::ready),
                Ok(Some((text, worktree))) => {
                    let script = server.script(id, text, &worktree.path, None);
                    server.run_script(id, script, move |server, ended| match ended {
                        Ok(()) => server.step(id, Handoff::ready),
                        Err(_) if server.is_stopping(id) => server.halt_handoff(id),
                        Err(error) => server.jobs.background(
                            move || format!("{:#}", worktree.explain(error)),
                            move |server, report| server.end_run(id, RunState::Failed, report),
                        ),
                    })
                }
                Err(error) => server.end_run(id, RunState::Failed, format!("{error:#}")),
            }
        });
        Ok(())
    }

    /// Tells the scripts that wait for a hand-off how far preparing has come.
    fn show_preparing(&self, id: HandoffId, output: &str) {
        if self.handoffs.get(id).is_ok_and(|handoff| !handoff.prepared) {
            let waiting = self.at_work.get(&id).into_iter().flat_map(|work| &work.waiting);
            for progress in waiting.flat_map(|(owed, _)| &owed.progress) {
                progress.show(output.lines().last().unwrap_or_default()).ok();
            }
        }
    }

    fn start_executor(&mut self, id: HandoffId) -> Result<()> {
        let handoff = self.handoffs.get(id)?;
        let (prompt, root) = (handoff.prompt(), handoff.site()?.root.clone());
        match (handoff.attempt.executor.clone(), handoff.attempt.task) {
            (Executor::Pane(pane), _) => {
                self.ask(pane, prompt, move |server, reply| match reply {
                    Ok(report) => server.record_work(id, RunState::Succeeded, report),
                    Err(_) if server.is_stopping(id) => {
                        server.record_work(id, RunState::Stopped, String::new())
                    }
                    Err(error) => server.record_work(id, RunState::Failed, format!("{error:#}")),
                })?;
                self.at_work.entry(id).or_default().ask = Some(self.last_ask());
                self.handoffs.get_mut(id)?.attempt.run = RunState::Running;
            }
            (Executor::Run(route), task) => {
                let setup = Setup { route: Some(route), ..Setup::new(Purpose::Handoff, root) };
                let task = task.map_or_else(|| self.create_run(setup), Ok)?;
                self.handoffs.get_mut(id)?.attempt.task = Some(task);
                self.say(task, prompt)?;
                self.when_finished(task, move |server, outcome| {
                    server.executor_finished(id, outcome)
                });
            }
        }
        Ok(())
    }

    fn executor_finished(&mut self, id: HandoffId, outcome: run::Outcome) {
        if let Ok(handoff) = self.handoffs.get_mut(id)
            && let Some(record) = handoff.attempt.task.and_then(|task| self.runs.get(task).ok())
        {
            let reports = record.turn().iter().filter_map(|entry| match entry {
                Entry::Note(note) if Undone::is_told_by(note) => Some(note.clone()),
                _ => None,
            });
            handoff.guarded(reports.collect());
        }
        match outcome {
            run::Outcome::Reply(report) => self.record_work(id, RunState::Succeeded, report),
            run::Outcome::Stopped => self.record_work(id, RunState::Stopped, String::new()),
            run::Outcome::Failed(failure) => {
                self.record_work(id, RunState::Failed, failure.to_string())
            }
        }
    }

    /// However the turn ended, what it left is committed.
    fn record_work(&mut self, id: HandoffId, run: RunState, report: String) {
        let Ok(handoff) = self.handoffs.get(id) else { return };
        let (site, message, store) =
            (handoff.site().cloned(), handoff.commit_message(), self.worktrees());
        let superterm = self.binary.path();
        let check = handoff.brief.check.clone();
        self.jobs.background(
            move || {
                let site = site?;
                let result = site.record(&message, &store)?;
                let work = verdict::Work::inspect(&site, check.as_deref(), &store);
                anyhow::Ok((result, work, Means::allowed().tried(&superterm).confines()))
            },
            move |server, recorded| match recorded {
                Ok((result, work, can_confine)) => {
                    if let Ok(handoff) = server.handoffs.get_mut(id) {
                        handoff.result = result.or(handoff.result.take());
                        handoff.inspected(&work, false);
                    }
                    server.step(id, |handoff| handoff.run_ended(run, report, can_confine));
                }
                Err(error) => {
                    let report = format!("its work cannot be recorded: {error:#}\n\n{report}");
                    server.end_run(id, RunState::Failed, report)
                }
            },
        );
    }

    /// For a run that did not succeed, so that no check follows.
    fn end_run(&mut self, id: HandoffId, run: RunState, report: String) {
        self.step(id, |handoff| handoff.run_ended(run, report, false));
    }

    /// Runs `text` just as the hand-off's check is run.
    pub(super) fn run_as_check(
        &mut self,
        id: HandoffId,
        text: String,
        done: impl FnOnce(&mut Self, Result<Finished>) + Send + 'static,
    ) -> Result<()> {
        let handoff = self.handoffs.get(id)?;
        let site = handoff.site()?.clone();
        let grant = Grant::of(&self.config, &self.paths, &site.root);
        let policy = Some(Confinement { root: site.root.clone(), grant, means: Means::allowed() });
        let script = self.script(id, text, &site.directory, policy);
        self.run_to_end(id, script, done);
        Ok(())
    }

    fn script(
        &self,
        id: HandoffId,
        text: String,
        directory: &std::path::Path,
        confinement: Option<Confinement>,
    ) -> Script {
        let mut env = self.variables_of(Holder::Handoff(id));
        env.retain(|name, _| name != "SUPERTERM_SESSION" && name != "SUPERTERM_SOCKET");
        let time_limit = Duration::from_secs(self.config.handoff.check_seconds.get().into());
        Script {
            text,
            directory: directory.into(),
            env,
            confinement,
            time_limit,
            superterm: self.binary.path(),
        }
    }

    fn run_script(
        &mut self,
        id: HandoffId,
        script: Script,
        done: impl FnOnce(&mut Self, Result<()>) + Send + 'static,
    ) {
        self.run_to_end(id, script, |server, ended| {
            done(server, ended.and_then(Finished::success))
        });
    }

    fn run_to_end(
        &mut self,
        id: HandoffId,
        script: Script,
        done: impl FnOnce(&mut Self, Result<Finished>) + Send + 'static,
    ) {
        let (work, (running, stop)) = (self.at_work.entry(id).or_default(), oneshot::channel());
        work.script = Some(running).filter(|_| !work.stopping);
        let jobs = self.jobs.clone();
        tokio::spawn(async move {
            let show = |output: String| {
                jobs.send(move |server| {
                    server.show_preparing(id, &output);
                    _ = server.handoffs.get_mut(id).map(|handoff| handoff.attempt.output = output);
                    server.changed = true;
                })
            };
            let ended = script.run(stop, show).await;
            jobs.send(|server| done(server, ended));
        });
    }

    /// Keeps hand-offs in step with their runs, which the user can also reach as tasks.
    pub(super) fn follow_executors(&mut self) {
        let open = self.handoffs.iter().filter(|it| it.acceptance == Acceptance::Pending);
        let phases = open.filter_map(|it| {
            let record = self.runs.get(it.attempt.task?).ok()?;
            Some((it.id, record.id, it.attempt.run, it.is_busy(), record.phase))
        });
        for (id, task, run, is_busy, phase) in phases.collect::<Vec<_>>() {
            if (run, phase) == (RunState::Queued, Phase::Working) {
                _ = self.handoffs.get_mut(id).map(|it| it.attempt.run = RunState::Running);
            } else if !is_busy && phase != Phase::Idle {
                _ = self.handoffs.get_mut(id).map(Handoff::followed_up);
                self.at_work.entry(id).or_default();
                self.when_finished(task, move |server, outcome| {
                    server.executor_finished(id, outcome)
                });
            }
        }
    }
}
