//! What a task does about each message, stop and event of its run.

use anyhow::{Context, Result, ensure};

use super::{Entry, Parent, Phase, Setup, Task, TaskHost, Tasks};
use crate::agent::catalog::Catalog;
use crate::agent::headless;
use crate::protocol::run::{Event, Outcome};
use crate::protocol::{Environment, TaskId};
use crate::run::ensure_headless;

/// What has to be done, or told, after a change of a task.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Add a message to the turn under way.
    Tell(TaskId, String),
    Answer {
        task: TaskId,
        approval: u64,
        allow: bool,
    },
    /// End its run. The next message resumes the conversation in another.
    EndRun(TaskId),
    /// Its run has begun a turn by itself.
    KeepRun(TaskId),
    RunExited(TaskId),
    /// It is deleted, so remove its files, here and on its host.
    RemoveFiles(TaskId, Option<TaskHost>),
    NeedsYou(TaskId),
    /// It has nothing left to do.
    Finished(TaskId, Outcome),
}

/// What is known of a task's next or present run. None of it is stored.
#[derive(Debug, Default)]
pub struct Readying {
    pub(super) readiness: Readiness,
    pub(super) environment: Option<Environment>,
    /// Whether an agent ran in its pane when that was last looked at.
    pub(super) is_beside_agent: bool,
    /// Its host is being asked which agents it has.
    pub(super) is_asking_host: bool,
    /// Its directory is slow to answer the present check.
    pub(super) is_stalled: bool,
    pub(super) has_run: bool,
    /// Its run has been told to end, and has not exited yet.
    is_stopping: bool,
}

/// Whether a queued task has all that its turn needs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    Unchecked,
    /// With a number that tells this check from one that was given up.
    Checking(u64),
    Ready,
}

impl Task {
    /// The environment that it last ran in, or was given.
    pub fn environment(&self) -> Option<&Environment> {
        self.readying.environment.as_ref()
    }

    /// Whether it waits for a directory that does not answer, and so should keep no other waiting.
    pub fn is_stalled(&self) -> bool {
        self.readying.is_stalled && matches!(self.readying.readiness, Readiness::Checking(_))
    }

    /// Whether its run is at work, and has not been told to stop.
    pub fn is_in_turn(&self) -> bool {
        self.phase == Phase::Working && !self.readying.is_stopping
    }
}

impl Tasks {
    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Makes a task and gives it its first message, or else leaves nothing behind.
    pub fn start(
        &mut self,
        setup: Setup,
        environment: Option<Environment>,
        text: String,
        catalog: &Catalog,
    ) -> Result<TaskId> {
        setup.route.iter().try_for_each(|route| ensure_headless(route, catalog).map(drop))?;
        let id = self.create(setup);
        self.update(id, |task| task.readying.environment = environment);
        self.say(id, text, catalog).inspect_err(|_| self.delete(id))?;
        Ok(id)
    }

    /// Starts a turn as soon as there is a slot, or adds to the one under way.
    pub fn say(&mut self, id: TaskId, text: String, catalog: &Catalog) -> Result<()> {
        let task = self.get(id)?;
        let agent = task.setup.route.as_ref().map(|route| catalog.get(&route.agent)).transpose()?;
        let limit = agent.map_or(1, |agent| headless::prompt_limit(agent.wiring));
        ensure!(!text.trim().is_empty(), "the message is empty");
        let size = text.len();
        ensure!(size <= limit << 20, "the message has {size} bytes; the most is {limit} MiB");
        if task.phase == Phase::Working {
            ensure!(task.is_in_turn(), "task {id} is stopping; try again in a moment");
            self.effects.push(Effect::Tell(id, text.clone()));
        }
        self.enqueue(id, text)
    }

    /// Answers the open approval. With `shown`, only if it is still that one.
    pub fn answer(&mut self, id: TaskId, allow: bool, shown: Option<u64>) -> Result<()> {
        let task = self.get_mut(id)?;
        let open = task.open_approval().map(|(approval, ..)| approval);
        let approval = open
            .filter(|open| shown.is_none_or(|shown| shown == *open))
            .with_context(|| format!("task {id} is not waiting for that approval"))?;
        task.answer(approval, allow);
        self.effects.push(Effect::Answer { task: id, approval, allow });
        Ok(())
    }

    /// Stops a task and its children. What has arrived is kept.
    pub fn stop(&mut self, id: TaskId) {
        self.end_run_and_children(id);
        if self.get(id).is_ok_and(|task| task.phase == Phase::Queued) {
            self.abandon(id, Outcome::Stopped);
        }
    }

    pub(super) fn end_run_and_children(&mut self, id: TaskId) {
        let children: Vec<_> = self.children_of(Parent::Task(id)).map(|child| child.id).collect();
        children.into_iter().for_each(|child| self.stop(child));
        self.end_run(id);
    }

    /// Ends the task's run, if it has one. A queued task then goes on in another.
    pub fn end_run(&mut self, id: TaskId) {
        if let Some(task) = self.table.get_mut_unmarked(id.0) {
            task.readying.is_stopping = task.readying.has_run || task.phase == Phase::Working;
        }
        self.effects.push(Effect::EndRun(id));
    }

    /// Stops a task, and deletes it with its transcript and its files.
    pub fn remove(&mut self, id: TaskId) {
        self.stop(id);
        let Ok(task) = self.get(id) else { return };
        let host = task.setup.place.host().cloned();
        if task.phase != Phase::Idle {
            self.effects.push(Effect::Finished(id, Outcome::Stopped));
        }
        self.effects.push(Effect::RemoveFiles(id, host));
        self.delete(id);
    }

    /// Ends a turn that no run will end.
    pub fn abandon(&mut self, id: TaskId, outcome: Outcome) {
        self.update(id, |task| task.abandon(outcome));
    }

    /// Gives the task an environment. A run that waits for a follow-up would keep the old one.
    pub fn set_environment(&mut self, id: TaskId, environment: Environment) {
        let Some(task) = self.table.get_mut_unmarked(id.0) else { return };
        let differs = task.environment().is_some_and(|old| *old != environment);
        task.readying.environment = Some(environment);
        if differs {
            self.end_run(id);
        }
    }

    /// Takes an event of the task's run.
    pub fn hear(&mut self, id: TaskId, event: Event) {
        if let Event::Text { .. } | Event::Reasoning { .. } = event {
            return self.add_piece(id, event);
        }
        if let Event::Exited { .. } = event {
            self.effects.push(Effect::RunExited(id));
        }
        let Ok(task) = self.get(id) else { return };
        let is_working = task.phase == Phase::Working;
        if !is_working && matches!(event, Event::TurnStarted | Event::Steered) {
            self.effects.push(Effect::KeepRun(id));
        }
        self.update(id, |task| match event {
            Event::Exited { failure } => {
                task.readying.has_run = false;
                task.readying.is_stopping = false;
                if is_working {
                    task.abandon(failure.map_or(Outcome::Stopped, Outcome::Failed));
                }
            }
            // A stop is over when its processes are gone.
            Event::TurnEnded { outcome: Outcome::Stopped, .. } if task.readying.is_stopping => {}
            Event::TurnEnded { outcome, more } => {
                // A message that crossed the end of the turn starts the next.
                if more || (matches!(outcome, Outcome::Reply(_)) && !task.waiting.is_empty()) {
                    task.apply(Event::TurnEnded { outcome, more: true })
                } else {
                    task.abandon(outcome)
                }
            }
            event => task.apply(event),
        });
    }

    /// Names a task by the user's goal or question, where its messages are prompts of ours.
    pub fn entitle(&mut self, id: TaskId, asked: &str) {
        self.update(id, |task| task.entries.entitle(asked));
    }

    pub fn note(&mut self, id: TaskId, text: String) {
        self.update(id, |task| task.push(Entry::Note(text)));
    }

    /// Notes that the user has looked at it.
    pub fn mark_seen(&mut self, id: TaskId) {
        if self.get(id).is_ok_and(|task| task.unseen) {
            self.update(id, |task| task.unseen = false);
        }
    }

    /// Changes a task, and tells of what follows.
    pub(super) fn update(&mut self, id: TaskId, change: impl FnOnce(&mut Task)) {
        let Ok(task) = self.get_mut(id) else { return };
        let needed_you = task.needs_you();
        let was_busy = task.phase != Phase::Idle;
        change(task);
        let needs_you = task.needs_you() && !needed_you;
        let outcome = task.outcome.as_ref().filter(|_| was_busy && task.phase == Phase::Idle);
        let finished = outcome.map(|outcome| Effect::Finished(id, outcome.clone()));
        self.effects.extend(needs_you.then_some(Effect::NeedsYou(id)).into_iter().chain(finished));
    }
}

#[cfg(test)]
impl Tasks {
    /// Plays a run that takes the task's messages and ends the turn with `outcome`.
    pub fn play_turn(&mut self, id: TaskId, outcome: Outcome) {
        self.hear(id, Event::TurnStarted);
        self.hear(id, Event::TurnEnded { outcome, more: false });
    }

    /// The tasks that have finished since the last call, with how.
    pub fn take_finished(&mut self) -> Vec<(TaskId, Outcome)> {
        let finished = |effect| match effect {
            Effect::Finished(id, outcome) => Some((id, outcome)),
            _ => None,
        };
        self.take_effects().into_iter().filter_map(finished).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Purpose;

    fn working() -> (Tasks, TaskId, Catalog) {
        let catalog = Catalog::new(&Default::default());
        let mut tasks = Tasks::default();
        let id = tasks.create(Setup::new(Purpose::Script, "/".into()));
        tasks.say(id, "go".into(), &catalog).unwrap();
        tasks.hear(id, Event::TurnStarted);
        tasks.take_effects();
        (tasks, id, catalog)
    }

    #[test]
    fn a_stop_is_over_only_when_the_run_has_exited() {
        let (mut tasks, id, catalog) = working();
        tasks.stop(id);
        tasks.hear(id, Event::TurnEnded { outcome: Outcome::Stopped, more: false });
        assert_eq!(tasks.take_effects(), [Effect::EndRun(id)]);
        let refusal = tasks.say(id, "more".into(), &catalog).unwrap_err();
        assert!(refusal.to_string().contains("is stopping"));

        tasks.hear(id, Event::Exited { failure: None });
        let expected = [Effect::RunExited(id), Effect::Finished(id, Outcome::Stopped)];
        assert_eq!(tasks.take_effects(), expected);
    }

    #[test]
    fn a_message_that_crosses_the_end_of_a_turn_starts_the_next() {
        let (mut tasks, id, catalog) = working();
        tasks.say(id, "more".into(), &catalog).unwrap();
        tasks.hear(id, Event::TurnEnded { outcome: Outcome::Reply("one".into()), more: false });
        assert_eq!(tasks.take_effects(), [Effect::Tell(id, "more".into())]);

        tasks.play_turn(id, Outcome::Reply("two".into()));
        assert_eq!(tasks.take_finished(), [(id, Outcome::Reply("two".into()))]);
    }

    #[test]
    fn a_task_whose_directory_hangs_leaves_its_slot_to_the_next() {
        let mut tasks = Tasks::default();
        let [first, second] = ["/hung", "/"].map(|directory| {
            let id = tasks.create(Setup::new(Purpose::Script, directory.into()));
            tasks.enqueue(id, "go".into()).unwrap();
            id
        });
        tasks.update(first, |task| task.readying.readiness = Readiness::Checking(1));
        assert_eq!(tasks.admitted(1), [first]);
        tasks.update(first, |task| task.readying.is_stalled = true);
        assert_eq!(tasks.admitted(1), [second]);
    }

    #[test]
    fn whoever_waits_for_a_deleted_task_hears_that_it_stopped() {
        let (mut tasks, id, _) = working();
        tasks.remove(id);
        assert_eq!(tasks.take_finished(), [(id, Outcome::Stopped)]);
    }
}
