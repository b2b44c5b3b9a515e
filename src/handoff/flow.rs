//! Takes a hand-off through its stages: prepare, probe, execute, record, check.
//!
//! The flow decides and does no I/O. Each [`Effect`] that takes time comes back as an [`Event`].

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::hosted::News;
use super::steps::{Prepared, Recorded, ScriptPlan, Step};
use super::verdict::{Probe, Verdict, Work};
use super::{Executor, Handoff, Handoffs, Next};
use crate::agent::catalog::Catalog;
use crate::config::Config;
use crate::protocol::handoff::{Acceptance, CheckState, HandoffId, RunState};
use crate::protocol::run::Outcome;
use crate::protocol::{Environment, PaneId, TaskId};
use crate::run::script::{End, Finished};
use crate::task::{Phase, Purpose, Setup, Tasks};
use crate::worktree::Worktree;

/// Its other half is dropped when the hand-off is stopped.
pub type StopSignal = oneshot::Receiver<()>;

pub enum Effect {
    /// Do this on a thread, once the hand-off's directory answers. A stop during a long wait for
    /// that ends it with [`Event::GivenUp`].
    Do(Step, StopSignal),
    /// It ends with [`Event::ScriptEnded`], and may send [`Event::Output`] before.
    Run(ScriptPlan, StopSignal),
    /// Give the prompt to a pane's agent. It ends with [`Event::Replied`].
    Ask(PaneId, String, StopSignal),
    /// Tell those who wait how far preparing has come.
    Progress(String),
    /// Tell those who wait of the hand-off's warnings.
    Remark,
    Rested,
    /// Follow its twin, and lend it if need be. It ends with the last [`News`]. `is_new` says that
    /// the host cannot have the loan yet.
    Follow {
        is_new: bool,
        stop: StopSignal,
    },
}

pub enum Event {
    EnvironmentFound(Environment),
    Prepared(Result<Box<Prepared>>),
    Output(String),
    ScriptEnded(Result<Finished>),
    /// Why the setup command failed.
    SetupExplained(String),
    Replied(Result<String>),
    Recorded(Result<Recorded>),
    Judged(Verdict, Result<Option<Work>>),
    GivenUp,
}

/// What a hand-off that is at work waits for.
pub(super) struct AtWork {
    stage: Stage,
    /// The stage under way is the last.
    is_stopping: bool,
    stop: Option<oneshot::Sender<()>>,
}

enum Stage {
    Between,
    FindingEnvironment(Next),
    SettingUp(Box<Worktree>),
    /// With the command that is probed.
    Probing(String, Probe),
    Executing,
    /// With how the executor's turn ended, and its report.
    Recording(RunState, String),
    Checking,
    Following,
}

/// What a hand-off reads and drives.
pub struct Workshop<'a> {
    pub tasks: &'a mut Tasks,
    pub config: &'a Config,
    pub catalog: &'a Catalog,
}

/// One hand-off, with all that it takes to move it on.
pub struct Flow<'a> {
    handoff: &'a mut Handoff,
    effects: &'a mut Vec<(HandoffId, Effect)>,
    workshop: Workshop<'a>,
}

impl Handoffs {
    pub fn flow<'a>(&'a mut self, id: HandoffId, workshop: Workshop<'a>) -> Result<Flow<'a>> {
        let handoff = self.all.get_mut(id.0).ok_or_else(|| super::missing(id))?;
        Ok(Flow { handoff, effects: &mut self.effects, workshop })
    }

    pub fn take_effects(&mut self) -> Vec<(HandoffId, Effect)> {
        std::mem::take(&mut self.effects)
    }

    pub fn at_work(&self) -> impl Iterator<Item = HandoffId> {
        self.iter().filter(|handoff| handoff.at_work.is_some()).map(|handoff| handoff.id)
    }

    /// The hand-off that a task is, or was, the executor of.
    pub fn of_task(&self, task: TaskId) -> Option<&Handoff> {
        self.iter().find(|it| it.attempts().any(|attempt| attempt.task == Some(task)))
    }

    /// Takes the end of a turn, if a hand-off waits for it.
    pub fn task_finished(&mut self, task: TaskId, outcome: Outcome, workshop: Workshop) {
        let waits = |handoff: &&Handoff| {
            handoff.attempt.task == Some(task)
                && matches!(handoff.at_work, Some(AtWork { stage: Stage::Executing, .. }))
        };
        let id = self.iter().find(waits).map(|handoff| handoff.id);
        if let Some(mut flow) = id.and_then(|id| self.flow(id, workshop).ok()) {
            flow.executor_finished(task, outcome);
        }
    }

    /// Keeps the hand-offs in step with their executors, which the user can also reach as tasks.
    pub fn follow_executors(&mut self, tasks: &Tasks) {
        if tasks.iter().all(|task| task.phase == Phase::Idle) {
            return;
        }
        // Whoever waits for the last attempt must hear of that one first.
        let is_told = |id| !self.effects.iter().any(|(of, _)| *of == id);
        let open = self.iter().filter(|it| it.acceptance == Acceptance::Pending && is_told(it.id));
        let behind = open.filter_map(|handoff| {
            let phase = tasks.get(handoff.attempt.task?).ok()?.phase;
            let has_started = (handoff.attempt.run, phase) == (RunState::Queued, Phase::Working);
            let was_written_to = !handoff.is_busy() && phase != Phase::Idle;
            (has_started || was_written_to).then_some((handoff.id, was_written_to, phase))
        });
        for (id, was_written_to, phase) in behind.collect::<Vec<_>>() {
            let Ok(handoff) = self.get_mut(id) else { continue };
            if was_written_to {
                handoff.followed_up();
                handoff.at_work = Some(AtWork::at(Stage::Executing));
            }
            if phase == Phase::Working {
                handoff.attempt.run = RunState::Running;
            }
        }
    }
}

impl AtWork {
    fn at(stage: Stage) -> Self {
        Self { stage, is_stopping: false, stop: None }
    }
}

impl Flow<'_> {
    /// Begins the next stage, or comes to rest.
    pub fn advance(&mut self, next: Next) {
        let is_stopping = self.at_work().is_stopping;
        let begun = match next {
            Next::Rest => return self.rest(),
            _ if is_stopping => return self.halt(),
            Next::Prepare
                if self.handoff.hosting.as_ref().is_some_and(|it| it.project.is_none()) =>
            {
                return self.step(Step::prepare(self.handoff), Stage::Between);
            }
            _ if let Some(hosting) = &mut self.handoff.hosting => {
                hosting.begin_loan();
                return self.follow(true);
            }
            _ if self.handoff.environment.is_none() => {
                let directory = self.handoff.brief.directory.clone();
                return self
                    .step(Step::FindEnvironment(directory), Stage::FindingEnvironment(next));
            }
            Next::Prepare => return self.step(Step::prepare(self.handoff), Stage::Between),
            Next::Probe => self.probe(),
            Next::Execute => self.execute(),
            Next::Check => self.check(),
        };
        match begun {
            Err(error) if next == Next::Check => self.judge(Err(error)),
            Err(error) => self.fail(format!("{error:#}")),
            Ok(()) => {}
        }
    }

    /// It counts as stopped once its processes are gone. A live agent is left to finish its turn.
    pub fn stop(&mut self) -> Result<()> {
        let id = self.handoff.id;
        let at_work = self.handoff.at_work.as_mut();
        let at_work = at_work.with_context(|| format!("hand-off {id} is not at work"))?;
        at_work.is_stopping = true;
        at_work.stop = None;
        self.handoff.hosting.iter_mut().for_each(|hosting| hosting.is_stopping = hosting.is_away);
        if let Some(task) = self.handoff.attempt.task {
            self.workshop.tasks.stop(task);
        }
        Ok(())
    }

    pub fn hear(&mut self, event: Event) {
        if let Event::Output(output) = event {
            return self.show(output);
        }
        let is_stopping = self.at_work().is_stopping;
        match (event, std::mem::replace(&mut self.at_work().stage, Stage::Between)) {
            (Event::EnvironmentFound(found), Stage::FindingEnvironment(next)) => {
                self.handoff.environment.get_or_insert(found);
                self.advance(next);
            }
            (Event::Prepared(prepared), _) => {
                if let Err(error) = prepared.and_then(|prepared| self.set_up(*prepared)) {
                    self.fail(format!("{error:#}"));
                }
            }
            (Event::ScriptEnded(ended), Stage::SettingUp(worktree)) => {
                match ended.and_then(Finished::success) {
                    Ok(()) => self.decide(Handoff::ready),
                    Err(_) if is_stopping => self.halt(),
                    Err(error) => self.step(Step::ExplainSetup(worktree, error), Stage::Between),
                }
            }
            (Event::SetupExplained(report), _) => self.fail(report),
            (Event::ScriptEnded(ended), Stage::Probing(command, probe)) => {
                let probed = ended.ok().and_then(|finished| probe.result(&finished));
                self.ask_for(Effect::Remark);
                self.decide(|handoff| handoff.probe_ended(&command, probed));
            }
            (Event::Replied(Ok(report)), _) => self.record(RunState::Succeeded, report),
            (Event::Replied(_), _) if is_stopping => self.record(RunState::Stopped, String::new()),
            (Event::Replied(Err(error)), _) => self.record(RunState::Failed, format!("{error:#}")),
            (Event::Recorded(recorded), Stage::Recording(run, report)) => {
                self.take_record(recorded, run, report)
            }
            (Event::ScriptEnded(ended), Stage::Checking) => self.judge(ended),
            (Event::Judged(verdict, work), _) => self.take_verdict(verdict, &work),
            (Event::GivenUp, _) => self.halt(),
            _ => self.fail("internal error: a step ended out of turn".into()),
        }
    }

    pub fn follow(&mut self, is_new: bool) {
        let is_stopping = self.handoff.hosting.as_ref().is_some_and(|it| it.is_stopping);
        self.at_work().is_stopping |= is_stopping;
        let stop = self.enter(Stage::Following);
        self.ask_for(Effect::Follow { is_new, stop });
    }

    pub fn hear_from_host(&mut self, news: News) {
        let Some(hosting) = &mut self.handoff.hosting else { return };
        match news {
            News::AtWork(report) => self.handoff.take_report(*report),
            News::Notice(text, reach) => hosting.contact.note(text, reach),
            News::AtRest(report, result) => {
                hosting.come_back();
                self.handoff.take_report(*report);
                self.handoff.result = result;
                // A host may say that its twin rests while an attempt is under way.
                self.halt();
            }
            News::Stopped => {
                hosting.come_back();
                self.halt();
            }
            News::Unsent(error) => {
                hosting.has_twin = hosting.contact.had_twin;
                self.hear_from_host(News::Failed(error));
            }
            News::Failed(error) => {
                hosting.come_back();
                if self.handoff.attempt.is_busy() {
                    return self.fail(format!("{error:#}"));
                }
                hosting.contact.refusal = Some(format!("{error:#}"));
                self.rest();
            }
        }
    }

    fn at_work(&mut self) -> &mut AtWork {
        self.handoff.at_work.get_or_insert(AtWork::at(Stage::Between))
    }

    fn ask_for(&mut self, effect: Effect) {
        self.effects.push((self.handoff.id, effect));
    }

    fn decide(&mut self, decide: impl FnOnce(&mut Handoff) -> Next) {
        let next = decide(self.handoff);
        self.advance(next);
    }

    /// Enters a stage that a stop cuts short.
    fn enter(&mut self, stage: Stage) -> StopSignal {
        let (stop, signal) = oneshot::channel();
        let at_work = self.at_work();
        at_work.stage = stage;
        at_work.stop = Some(stop).filter(|_| !at_work.is_stopping);
        signal
    }

    fn step(&mut self, step: Step, stage: Stage) {
        let signal = self.enter(stage);
        self.ask_for(Effect::Do(step, signal));
    }

    fn run(&mut self, script: ScriptPlan, stage: Stage) {
        let signal = self.enter(stage);
        self.ask_for(Effect::Run(script, signal));
    }

    fn show(&mut self, output: String) {
        if !self.handoff.prepared {
            self.ask_for(Effect::Progress(output.lines().last().unwrap_or_default().into()));
        }
        self.handoff.attempt.output = output;
    }

    fn set_up(&mut self, Prepared { site, setup, needs_approval }: Prepared) -> Result<()> {
        self.handoff.site = Some(site);
        let setup = setup?;
        self.handoff.holds_parcel = self.handoff.loan.is_some();
        match setup {
            _ if needs_approval => {
                self.handoff.attempt.check = CheckState::NeedsApproval;
                self.rest();
            }
            Some((text, worktree)) => {
                let script = ScriptPlan::setup(self.handoff, text, &worktree);
                self.run(script, Stage::SettingUp(Box::new(worktree)));
            }
            None => self.decide(Handoff::ready),
        }
        Ok(())
    }

    /// No agent has been in the files yet, so this needs no approval where it cannot be confined.
    fn probe(&mut self) -> Result<()> {
        let command = self.handoff.brief.check.clone().context("there is no check")?;
        let probe = Probe::of(&command);
        self.run(ScriptPlan::probe(self.handoff, probe.script())?, Stage::Probing(command, probe));
        Ok(())
    }

    fn execute(&mut self) -> Result<()> {
        let prompt = self.handoff.prompt();
        let root = self.handoff.site()?.root.clone();
        let signal = self.enter(Stage::Executing);
        match self.handoff.attempt.executor.clone() {
            Executor::Pane(pane) => {
                self.handoff.attempt.run = RunState::Running;
                self.ask_for(Effect::Ask(pane, prompt, signal));
                Ok(())
            }
            Executor::Run(route) => {
                let Workshop { tasks, catalog, .. } = &mut self.workshop;
                let setup = Setup { route: Some(route), ..Setup::new(Purpose::Handoff, root) };
                let task = *self.handoff.attempt.task.get_or_insert_with(|| tasks.create(setup));
                tasks.entitle(task, &self.handoff.brief.goal);
                tasks.say(task, prompt, catalog)
            }
        }
    }

    fn executor_finished(&mut self, task: TaskId, outcome: Outcome) {
        let reports = self.workshop.tasks.get(task).map(|task| task.undone.clone());
        self.handoff.guarded(reports.unwrap_or_default());
        match outcome {
            Outcome::Reply(report) => self.record(RunState::Succeeded, report),
            Outcome::Stopped => self.record(RunState::Stopped, String::new()),
            Outcome::Failed(failure) => self.record(RunState::Failed, failure.to_string()),
        }
    }

    /// However the turn ended, what it left is committed.
    fn record(&mut self, run: RunState, report: String) {
        match Step::record(self.handoff) {
            Ok(step) => self.step(step, Stage::Recording(run, report)),
            Err(error) => self.take_record(Err(error), run, report),
        }
    }

    fn take_record(&mut self, recorded: Result<Recorded>, run: RunState, report: String) {
        match recorded {
            Ok(Recorded { result, work, can_confine }) => self.decide(|handoff| {
                handoff.result = result.or(handoff.result.take());
                handoff.inspected(&work, false);
                handoff.run_ended(run, report, can_confine)
            }),
            Err(error) => self.fail(format!("its work cannot be recorded: {error:#}\n\n{report}")),
        }
    }

    fn check(&mut self) -> Result<()> {
        let command = self.handoff.brief.check.clone().context("there is no check")?;
        self.run(ScriptPlan::check(self.handoff, command)?, Stage::Checking);
        Ok(())
    }

    fn judge(&mut self, ended: Result<Finished>) {
        if let Ok(finished) = &ended {
            self.handoff.guarded(finished.undone.clone());
        }
        let has_passed = ended.as_ref().is_ok_and(|finished| finished.end == End::Exited(0));
        if self.at_work().is_stopping && !has_passed {
            return self.halt();
        }
        self.step(Step::judge(self.handoff, ended), Stage::Between);
    }

    fn take_verdict(&mut self, verdict: Verdict, work: &Result<Option<Work>>) {
        let lent = self.handoff.loan.as_ref().map(|loan| loan.returns);
        let returns = lent.unwrap_or(self.workshop.config.handoff.check_returns.into());
        let files = work.as_ref().ok().and_then(|work| Some(work.as_ref()?.tree.clone()));
        self.decide(|handoff| {
            // Only files that changed between two checks can be the user's.
            let is_by_check = handoff.attempt.checked.is_none() || handoff.attempt.checked == files;
            handoff.inspected(work, is_by_check);
            handoff.attempt.checked = files;
            handoff.check_ended(verdict, returns)
        });
    }

    fn fail(&mut self, report: String) {
        if self.handoff.attempt.check == CheckState::Running {
            let verdict = Verdict::Broken {
                cause: report,
                remedy: "Run it again once that is mended".into(),
            };
            return self.decide(|handoff| handoff.check_ended(verdict, 0));
        }
        self.decide(|handoff| handoff.run_ended(RunState::Failed, report, false));
    }

    fn halt(&mut self) {
        self.handoff.halt(RunState::Stopped);
        self.rest();
    }

    fn rest(&mut self) {
        self.handoff.at_work = None;
        let tasks = &mut *self.workshop.tasks;
        let is_idle = |task: &TaskId| tasks.get(*task).is_ok_and(|it| it.phase == Phase::Idle);
        if let Some(task) = self.handoff.attempt.task.filter(is_idle) {
            tasks.end_run(task);
        }
        self.ask_for(Effect::Remark);
        self.ask_for(Effect::Rested);
    }
}

#[cfg(test)]
mod tests;
