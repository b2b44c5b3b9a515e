//! A subscription that runs out, with the real CLIs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use crate::harness::Bench;
use crate::support::model::Api;
use crate::support::router::{report, route};
use crate::support::{Answer, Sandbox, Workbench, until};

/// Codex's plan is spent for `seconds`, or until the flag is cleared.
fn with_spent_plan(settings: &str, seconds: u64) -> (Bench, Arc<AtomicBool>) {
    let bench = Bench::within(Workbench::within(Sandbox::new().with_agents()));
    let is_spent = Arc::new(AtomicBool::new(true));
    let flag = is_spent.clone();
    bench.model().answer_with(move |request| {
        let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds;
        let is_refused = request.api == Api::Responses && flag.load(Ordering::Relaxed);
        is_refused.then(|| Answer::limit(reset)).or_else(|| route(request))
    });
    bench.configure(&format!("[super]\nresumes = 0\nslots = 1\n{settings}"));
    bench.run(&["super", "on"]);
    (bench, is_spent)
}

fn wait_until_told(bench: &Bench, count: usize) {
    until("the senders are told", || {
        let texts = bench.replies().into_iter().map(|it| it["text"].to_string());
        texts.filter(|text| text.contains("I will go on by myself at")).count() == count
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_ticket_waits_for_the_reset_and_goes_on_by_itself() {
    let (bench, is_spent) = with_spent_plan("router = 'pi'\nworker = 'codex'", 5);
    bench.send(&["--id", "one", &report("after the reset")]);
    wait_until_told(&bench, 1);
    is_spent.store(false, Ordering::Relaxed);
    assert_eq!(bench.send(&["--wait", "--id", "one", "again"]), "Router: after the reset");
    assert_eq!(bench.ticket(1, "done")["spent"]["turns"], 1);
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn the_router_and_the_queue_wait_with_a_time_until_a_fallback_is_named() {
    let (bench, _) = with_spent_plan("router = 'codex'\nworker = 'codex'", 3600);
    bench.send(&["--id", "one", &report("first")]);
    wait_until_told(&bench, 1);
    let screen = bench.attach_sized(120, 30);
    screen.prefix("U");
    screen.see("Router waits until 20");
    screen.see("Plan of codex");

    bench.run(&["super", "set", "router", "pi"]);
    bench.ticket(1, "queued");
    bench.send(&[&report("second")]);
    wait_until_told(&bench, 3);
    assert!(
        bench.ticket(2, "queued")["note"]
            .to_string()
            .contains("codex is spent, and is tried again at")
    );
    let asked = bench.model().requests().into_iter().filter(|it| it.api == Api::Responses);
    assert!(!{ asked }.any(|request| request.mentions("You are a Worker")));

    bench.run(&["super", "set", "fallback", "pi"]);
    assert_eq!([1, 2].map(|id| bench.ticket(id, "done")["route"].clone()), ["pi", "pi"]);
}
