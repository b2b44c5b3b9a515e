use tokio::sync::oneshot::error::TryRecvError;

use super::*;
use crate::handoff::{Brief, Conflicts, Site};
use crate::protocol::Route;
use crate::protocol::handoff::CheckState;

struct Bench {
    handoffs: Handoffs,
    id: HandoffId,
    tasks: Tasks,
    config: Config,
    catalog: Catalog,
}

fn ended(end: End) -> Event {
    let output = String::new();
    Event::ScriptEnded(Ok(Finished { end, output, refusal: None, doubt: None, undone: Vec::new() }))
}

impl Bench {
    /// A hand-off whose executor has been given its goal.
    fn executing() -> Self {
        let brief = Brief {
            goal: "Add a greeting".into(),
            criteria: "It says hello".into(),
            check: Some("make test".into()),
            group: None,
            directory: "/project".into(),
            in_place: false,
        };
        let mut handoffs = Handoffs::default();
        let id = handoffs.create(brief, Executor::Run(Route::of("pi")), None).unwrap();
        let config = Config::defaults().unwrap();
        let catalog = Catalog::new(&config.agents);
        let mut bench = Self { handoffs, id, tasks: Tasks::default(), config, catalog };
        bench.flow().advance(Next::Prepare);
        assert!(matches!(bench.effect(), Effect::Do(Step::FindEnvironment(_), _)));
        let found = Environment { directory: "/project".into(), variables: Default::default() };
        bench.flow().hear(Event::EnvironmentFound(found));
        let site = Site::in_place("/work".into(), None, None, "/work".into());
        bench.flow().hear(Event::Prepared(Ok(Box::new(Prepared {
            site,
            setup: Ok(None),
            needs_approval: false,
        }))));
        bench.flow().hear(ended(End::Exited(0)));
        bench
    }

    fn flow(&mut self) -> Flow<'_> {
        let Self { tasks, config, catalog, .. } = self;
        self.handoffs.flow(self.id, Workshop { tasks, config, catalog }).unwrap()
    }

    fn handoff(&mut self) -> &mut Handoff {
        self.handoffs.get_mut(self.id).unwrap()
    }

    /// The last thing that the flow has asked for.
    fn effect(&mut self) -> Effect {
        self.handoffs.take_effects().pop().unwrap().1
    }

    /// Ends the executor's turn, and gives the stop signal of the check that follows.
    fn finish_turn(&mut self) -> StopSignal {
        let task = self.handoff().attempt.task.unwrap();
        self.tasks.play_turn(task, Outcome::Reply("Done".into()));
        for (task, outcome) in self.tasks.take_finished() {
            let Self { tasks, config, catalog, .. } = self;
            self.handoffs.task_finished(task, outcome, Workshop { tasks, config, catalog });
        }
        assert!(matches!(self.effect(), Effect::Do(Step::Record { .. }, _)));
        let recorded = Recorded { result: None, work: Ok(None), can_confine: true };
        self.flow().hear(Event::Recorded(Ok(recorded)));
        let Effect::Run(_, signal) = self.effect() else { panic!("no check was started") };
        signal
    }

    fn end_check(&mut self, status: i32, verdict: Verdict) {
        self.flow().hear(ended(End::Exited(status)));
        assert!(matches!(self.effect(), Effect::Do(Step::Judge { .. }, _)));
        self.flow().hear(Event::Judged(verdict, Ok(None)));
    }

    fn passed() -> Self {
        let mut bench = Self::executing();
        bench.finish_turn();
        bench.end_check(0, Verdict::Passed);
        assert!(matches!(bench.effect(), Effect::Rested));
        bench
    }
}

#[test]
fn a_stop_during_a_check_ends_it_and_gives_no_verdict() {
    let mut bench = Bench::executing();
    let mut signal = bench.finish_turn();
    assert_eq!(signal.try_recv(), Err(TryRecvError::Empty));
    bench.flow().stop().unwrap();
    assert_eq!(signal.try_recv(), Err(TryRecvError::Closed));
    assert!(bench.handoff().is_busy(), "the check's processes are still there");

    bench.flow().hear(ended(End::Stopped));
    assert!(matches!(bench.effect(), Effect::Rested));
    let handoff = bench.handoff();
    assert_eq!(handoff.attempt.run, RunState::Succeeded);
    assert_eq!(handoff.attempt.check, CheckState::Pending);
    assert!(handoff.earlier.is_empty() && !handoff.unseen);
    assert!(bench.flow().stop().unwrap_err().to_string().contains("is not at work"));
}

#[test]
fn a_check_that_passes_as_it_is_stopped_still_counts() {
    let mut bench = Bench::executing();
    bench.finish_turn();
    bench.flow().stop().unwrap();
    bench.end_check(0, Verdict::Passed);
    assert_eq!(bench.handoff().attempt.check, CheckState::Passed);
}

#[test]
fn a_failed_check_goes_back_to_the_same_conversation() {
    let mut bench = Bench::executing();
    bench.finish_turn();
    bench.end_check(2, Verdict::Failed("exit status 2".into()));
    let task = bench.handoff().attempt.task.unwrap();
    assert_eq!(bench.handoff().earlier[0].task, Some(task));
    assert!(bench.tasks.get(task).unwrap().waiting[0].contains("exit status 2"));
}

#[test]
fn a_message_to_the_executor_is_checked_as_new_work() {
    let mut bench = Bench::passed();
    let task = bench.handoff().attempt.task.unwrap();
    bench.tasks.say(task, "One more thing".into(), &bench.catalog).unwrap();
    bench.handoffs.follow_executors(&bench.tasks);
    assert_eq!(bench.handoff().attempt.check, CheckState::Pending);
    bench.finish_turn();
    assert_eq!(bench.handoff().attempt.check, CheckState::Running);
}

#[test]
fn an_accept_with_conflicts_leaves_the_hand_off_open_and_names_the_files() {
    let mut bench = Bench::passed();
    let handoff = bench.handoff();
    assert!(handoff.begin_accept().is_ok());
    assert!(handoff.begin_accept().is_err(), "one accept at a time");

    let conflicts = Conflicts(vec!["a.txt".into(), "src/b.rs".into()]);
    let refusal = handoff.end_accept(Err(conflicts.into()));
    assert_eq!(
        refusal.unwrap_err().to_string(),
        "nothing was changed, because of conflicts in a.txt, src/b.rs"
    );
    assert_eq!((handoff.acceptance, handoff.status().1), (Acceptance::Pending, "conflicts"));
    assert_eq!(handoff.conflicts, ["a.txt", "src/b.rs"]);

    handoff.rework("Resolve them", None).unwrap();
    assert!(handoff.conflicts.is_empty());
}

#[test]
fn a_step_that_waits_for_its_directory_can_be_stopped() {
    let mut bench = Bench::executing();
    bench.finish_turn();
    bench.flow().hear(ended(End::Exited(0)));
    let Effect::Do(_, mut signal) = bench.effect() else { panic!("the check is not judged") };
    bench.flow().stop().unwrap();
    assert_eq!(signal.try_recv(), Err(oneshot::error::TryRecvError::Closed));

    bench.flow().hear(Event::GivenUp);
    assert!(matches!(bench.effect(), Effect::Rested));
    assert!(!bench.handoff().is_busy());
}

#[test]
fn a_message_during_the_check_begins_new_work_only_after_the_verdict_is_told() {
    let mut bench = Bench::executing();
    bench.finish_turn();
    let task = bench.handoff().attempt.task.unwrap();
    bench.tasks.say(task, "One more thing".into(), &bench.catalog).unwrap();
    bench.end_check(0, Verdict::Passed);
    bench.handoffs.follow_executors(&bench.tasks);
    assert_eq!(bench.handoff().attempt.run, RunState::Succeeded);

    assert!(matches!(bench.effect(), Effect::Rested));
    bench.handoffs.follow_executors(&bench.tasks);
    assert_eq!(bench.handoff().attempt.run, RunState::Queued);
}
