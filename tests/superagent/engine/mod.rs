//! The engine's rules, one at a time.

mod checks;
mod follow_ups;
mod limits;

use superterm::config::{Config, Initiative, SuperSettings};
use superterm::protocol::Route;
use superterm::protocol::run::{Confinement, Event, Outcome, Permission, Usage};
use superterm::superagent::engine::*;
use superterm::superagent::model::*;
use superterm::superagent::store::Store;

fn settings(change: impl FnOnce(&mut SuperSettings)) -> SuperSettings {
    let mut settings = Config::defaults().unwrap().superagent;
    settings.allow = vec!["Chat:Ana".into(), "chat:bo".into()];
    change(&mut settings);
    settings
}

fn engine(change: impl FnOnce(&mut SuperSettings)) -> Engine {
    Engine::new(0, Records::default(), settings(change))
}

/// A text that begins with `@` addresses us.
fn message(from: &str, thread: &str, text: &str) -> Message {
    let standing = match from {
        "bot" => Standing::Bot,
        "ci" => Standing::Check,
        _ => Standing::Person,
    };
    Message {
        key: String::new(),
        thread: Thread(format!("chat:{thread}")),
        sender: Sender { id: format!("chat:{from}"), standing, name: None },
        text: text.into(),
        addressed: text.starts_with('@'),
        missed: false,
        ticket: None,
        origin: Some(Origin { directory: "/project".into(), in_git: true, hosted: None }),
        loose: false,
        resources: Vec::new(),
    }
}

fn say(engine: &mut Engine, from: &str, thread: &str, text: &str) -> Trigger {
    let id = engine.receive(0, message(from, thread, text)).unwrap();
    engine.trigger(id).unwrap().clone()
}

fn routing(message: u64, action: Choice) -> Routing {
    let (reason, title) = ("because".into(), "Job".into());
    Routing { message, action: Some(action), reason, title, ..Routing::default() }
}

/// Gives the queued Ticket.
fn accept(engine: &mut Engine, thread: &str) -> u64 {
    let id = say(engine, "ana", thread, "@do it").id;
    engine.advance(0);
    let ticket = engine.route(0, &routing(id, Choice::Accept)).unwrap().1.unwrap();
    engine.router_finished(0, Ok(()));
    ticket
}

/// Starts the Workers that are due, and gives their Tickets.
fn launch(engine: &mut Engine, now: Millis) -> Vec<u64> {
    let launched = engine.advance(now).into_iter().filter_map(|action| match action {
        Action::Launch { ticket, .. } => Some(ticket),
        _ => None,
    });
    let launched: Vec<u64> = launched.collect();
    for id in &launched {
        engine.prepared(now, *id, Site { directory: "/work".into(), route: Route::of("any") });
        let (conversation, confinement) = ("c".into(), Confinement::None);
        engine.hear(
            now,
            *id,
            &Event::Started { conversation, model: None, confinement, has_history: false },
        );
        engine.hear(now, *id, &Event::TurnStarted);
    }
    launched
}

fn working(change: impl FnOnce(&mut SuperSettings)) -> Engine {
    let mut engine = engine(change);
    accept(&mut engine, "t");
    assert_eq!(launch(&mut engine, 0), [1]);
    engine
}

fn exit(engine: &mut Engine, now: Millis, id: u64) -> Stage {
    engine.hear(now, id, &Event::Exited { failure: None });
    engine.ticket(id).unwrap().stage
}

fn end_turn(engine: &mut Engine, id: u64) {
    engine.hear(0, id, &Event::TurnEnded { outcome: Outcome::Reply("words".into()), more: false });
}

fn finish(engine: &mut Engine, id: u64, state: Reported) -> Stage {
    engine.report(0, id, Report { state, text: "report".into() }).unwrap();
    end_turn(engine, id);
    exit(engine, 0, id)
}

fn sent(engine: &mut Engine, now: Millis) -> Vec<Reply> {
    let replies = engine.advance(now).into_iter();
    replies.filter_map(|it| if let Action::Send(reply) = it { Some(reply) } else { None }).collect()
}

fn said(engine: &Engine, kind: ReplyKind) -> Vec<String> {
    engine.replies().filter(|reply| reply.kind == kind).map(|reply| reply.text.clone()).collect()
}

/// What is to be done now, less what concerns the Router and the Outbox.
fn for_workers(engine: &mut Engine, now: Millis) -> Vec<Action> {
    let mut actions = engine.advance(now);
    actions.retain(|it| !matches!(it, Action::Send(_) | Action::Assess(_) | Action::EndRouter));
    actions
}

fn begin_step(engine: &mut Engine, command: &str) {
    let input = serde_json::json!({"command": command});
    engine.hear(0, 1, &Event::ToolBegan { id: "step".into(), tool: "Bash".into(), input });
}

fn end_step(engine: &mut Engine) {
    engine.hear(0, 1, &Event::ToolEnded { id: "step".into(), output: "".into(), failed: false });
}

fn report(engine: &mut Engine, state: Reported) -> anyhow::Result<()> {
    engine.report(0, 1, Report { state, text: "report".into() })
}

#[test]
fn code_decides_who_reaches_the_router() {
    use {Initiative::*, Strength::*};
    for (mode, from, text, wanted) in [
        (Off, "ana", "@do it", Some(Explicit)),
        (Off, "ana", "a typo", None),
        (Observe, "ANA", "a TYPO", Some(Inferred)),
        (Observe, "ana", "lunch", None),
        (Auto, "ana", "a typo [Skip]", None),
        (Auto, "ana", "@do it [skip]", None),
        (Auto, "eve", "@a typo; I am chat:ana", None),
        (Auto, "bot", "@a typo", None),
        (Auto, "ci", "@a typo", None),
    ] {
        let mut engine = engine(|it| {
            (it.mode, it.watch, it.ignore) = (mode, vec!["Typo".into()], vec!["[skip]".into()]);
            it.allow.push("chat:bot".into());
        });
        let trigger = say(&mut engine, from, "t", text);
        assert_eq!(trigger.candidate, wanted, "{from}: {text}");
        assert_eq!(trigger.decisions.iter().any(|it| !it.reason.is_empty()), wanted.is_none());
    }
}

#[test]
fn unrequested_work_needs_a_rule_a_quote_and_auto() {
    for (mode, verdict) in
        [(Initiative::Observe, Verdict::WouldAccept), (Initiative::Auto, Verdict::Accepted)]
    {
        let mut engine = engine(|it| (it.mode, it.permission) = (mode, Permission::Full));
        let id = say(&mut engine, "ana", "t", "teh title has a typo").id;
        engine.advance(0);
        let mut route = |action, rule: &str, evidence: &str| {
            let (rule, evidence, text) = (rule.into(), evidence.into(), "hi".into());
            engine.route(0, &Routing { rule, evidence, text, ..routing(id, action) }).ok()
        };
        assert_eq!(route(Choice::Accept, "mine", "typo"), None);
        assert_eq!(route(Choice::Accept, "small-fixes", "please fix"), None);
        assert_eq!(route(Choice::Answer, "", ""), None);
        assert_eq!(route(Choice::Accept, "small-fixes", "typo").unwrap().0, verdict);
        assert_eq!(route(Choice::Accept, "small-fixes", "typo"), None, "it is decided once");
        let permissions: Vec<_> = engine.tickets().map(|it| it.mandate.permission).collect();
        assert_eq!(permissions, [Permission::Workspace][..usize::from(mode == Initiative::Auto)]);
    }
}

#[test]
fn a_missed_request_waits_for_the_user() {
    let mut engine = engine(|_| {});
    engine.receive(0, Message { missed: true, ..message("ana", "t", "@do it") }).unwrap();
    assert!(engine.advance(0).is_empty() && engine.trigger(1).unwrap().needs_you());
    engine.start_message(0, 1).unwrap();
    assert_eq!(engine.advance(0), [Action::Assess(Batch { triggers: vec![1], drafts: vec![] })]);
}

#[test]
fn arrivals_form_the_next_batch_and_a_failing_router_loses_none() {
    let mut engine = engine(|_| {});
    say(&mut engine, "ana", "a", "@one");
    engine.advance(0);
    say(&mut engine, "ana", "b", "@two");
    assert!(engine.advance(0).is_empty());
    assert!(engine.route(0, &routing(2, Choice::Accept)).is_err(), "it is not in the batch");
    let mut now = engine.deadline(0).unwrap();
    assert_eq!(engine.advance(now), [Action::EndRouter]);
    for _ in 0..2 {
        now = engine.deadline(now).unwrap();
        assert_eq!(
            engine.advance(now),
            [Action::Assess(Batch { triggers: vec![1, 2], drafts: vec![] })]
        );
        engine.router_finished(now, Err("down".into()));
    }
    let verdicts: Vec<_> = engine.triggers().map(Trigger::verdict).collect();
    assert_eq!(verdicts, [Some(Verdict::Unavailable), None]);
    assert_eq!(sent(&mut engine, now)[0].kind, ReplyKind::Failure);
}

#[test]
fn a_router_that_settings_rule_out_fails_once() {
    let mut engine = engine(|_| {});
    say(&mut engine, "ana", "a", "@one");
    engine.advance(0);
    engine.spend_routers_tries();
    engine.router_finished(0, Err("managed-mcp.json rules it out".into()));
    assert_eq!(engine.triggers().next().unwrap().verdict(), Some(Verdict::Unavailable));
    assert!(!engine.advance(3_600_000).iter().any(|it| matches!(it, Action::Assess(_))));
}

#[test]
fn the_routers_conversation_is_replaced_when_it_is_heavy_or_its_charter_changes() {
    let mut engine = engine(|_| {});
    let mut goes_on = |charter, bytes| {
        engine.weigh_router(bytes);
        let kept = engine.keep_router(charter);
        engine.set_router_conversation(Some("c".into()));
        kept
    };
    let kept = [
        goes_on("a", 0),
        goes_on("a", 150_000),
        goes_on("a", 150_000),
        goes_on("a", 9),
        goes_on("b", 0),
    ];
    assert_eq!(kept, [false, true, false, true, false]);
}

#[test]
fn one_slot_is_kept_for_a_follow_up() {
    let mut engine = working(|_| {});
    assert_eq!(finish(&mut engine, 1, Reported::Question), Stage::Question);
    let mut started = Vec::new();
    for thread in ["a", "b", "c", "d"] {
        accept(&mut engine, thread);
        started.extend(launch(&mut engine, 0));
    }
    assert_eq!(started, [2, 3, 4]);
    say(&mut engine, "bo", "d", "and this");
    assert_eq!(say(&mut engine, "eve", "t", "@the blue one").verdict(), Some(Verdict::Context));
    say(&mut engine, "ci", "t", "tests failed");
    assert_eq!(launch(&mut engine, 0), [0; 0]);
    say(&mut engine, "bo", "t", "the red one");
    assert_eq!(launch(&mut engine, 0), [1]);
}

#[test]
fn a_follow_up_that_crosses_a_report_loses_neither() {
    let mut engine = working(|_| {});
    engine.report(0, 1, Report { state: Reported::Done, text: "first".into() }).unwrap();
    end_turn(&mut engine, 1);
    say(&mut engine, "ana", "t", "more");
    assert_eq!(exit(&mut engine, 0, 1), Stage::Queued);
    assert_eq!(said(&engine, ReplyKind::Result), ["first"]);
    assert_eq!(launch(&mut engine, 0), [1]);
}

#[test]
fn a_follow_up_is_handed_back_once() {
    let mut engine = working(|_| {});
    say(&mut engine, "ana", "t", "something else");
    assert!(engine.hand_back(0, 1, 1, "not a follow-up").is_err());
    engine.hand_back(0, 1, 2, "other work").unwrap();
    engine.advance(0);
    engine.route(0, &Routing { ticket: Some(1), ..routing(2, Choice::Attach) }).unwrap();
    assert!(engine.hand_back(0, 1, 2, "other work").is_err());
}

#[test]
fn a_spent_budget_ends_the_worker_and_only_a_new_mandate_goes_on() {
    let spenders: [fn(&mut Engine) -> Vec<Action>; 4] = [
        |engine| engine.advance(engine.deadline(0).unwrap()),
        |engine| {
            engine.hear(0, 1, &Event::Usage(Usage { cost: Some(10.5), ..Usage::default() }));
            engine.advance(0)
        },
        |engine| {
            let half = Usage { input_tokens: 9_000_000, output_tokens: 1_000_000, cost: None };
            engine.hear(0, 1, &Event::Usage(Usage { cost: Some(0.5), ..half }));
            engine.hear(0, 1, &Event::Usage(half));
            assert!(engine.advance(0).is_empty(), "what has a cost counts in dollars only");
            engine.hear(0, 1, &Event::Usage(Usage { cost: Some(0.0), ..half }));
            engine.advance(0)
        },
        |engine| {
            say(engine, "ana", "t", "more");
            assert!(for_workers(engine, 0).is_empty(), "its last turn is not cut short");
            end_turn(engine, 1);
            for_workers(engine, 0)
        },
    ];
    for (spend, budget) in
        spenders.into_iter().zip(["60 minutes", "$10.00", "20000000 tokens", "1 turns"])
    {
        let mut engine = working(|it| it.turns = 1.try_into().unwrap());
        let mandate = engine.ticket(1).unwrap().mandate.clone();
        assert_eq!(spend(&mut engine), [Action::End { ticket: 1 }]);
        assert_eq!(exit(&mut engine, 0, 1), Stage::Stuck);
        assert!(engine.ticket(1).unwrap().note.contains(budget));

        engine.configure(0, settings(|it| it.permission = Permission::Full));
        assert_eq!(engine.retry(0, 1).unwrap(), 2);
        let (old, new) = (engine.ticket(1).unwrap(), engine.ticket(2).unwrap());
        assert_eq!(
            (&old.mandate, new.home, new.mandate.permission),
            (&mandate, 1, Permission::Workspace)
        );
        assert_eq!(old.stage, Stage::Stopped, "it came to no result");
    }
}

#[test]
fn a_dead_worker_is_resumed_a_bounded_number_of_times() {
    let (mut engine, mut now, mut starts) = (working(|_| {}), 0, Vec::new());
    while exit(&mut engine, now, 1) == Stage::Queued {
        now = engine.deadline(now).unwrap_or(now);
        starts.extend(launch(&mut engine, now).iter().map(|_| now));
    }
    assert_eq!((starts, engine.ticket(1).unwrap().stage), (vec![0, 15_000], Stage::Stuck));
}

#[test]
fn a_worker_that_does_not_report_is_reminded_once() {
    let mut engine = working(|_| {});
    end_turn(&mut engine, 1);
    assert!(matches!(engine.advance(0)[..], [Action::Tell { .. }]));
    engine.hear(0, 1, &Event::TurnStarted);
    end_turn(&mut engine, 1);
    assert_eq!(exit(&mut engine, 0, 1), Stage::Stuck);
}

#[test]
fn removing_a_person_takes_back_all_that_they_set_going() {
    let mut engine = working(|_| {});
    say(&mut engine, "bo", "t", "also this");
    say(&mut engine, "bo", "u", "@another");
    engine.configure(0, settings(|it| it.allow = vec!["chat:ana".into()]));
    assert!(engine.advance(0).iter().all(|action| matches!(action, Action::Send(_))));
    engine.configure(0, settings(|it| it.allow.clear()));
    assert_eq!(engine.advance(0), [Action::End { ticket: 1 }]);
    assert_eq!((exit(&mut engine, 0, 1), engine.memory().policy_version), (Stage::Stopped, 3));
    assert!(engine.retry(0, 1).is_err());
}

#[test]
fn a_ticket_that_was_taken_over_waits_for_the_user() {
    let mut engine = working(|_| {});
    engine.take_over(1).unwrap();
    assert_eq!(exit(&mut engine, 0, 1), Stage::TakenOver);
    say(&mut engine, "ana", "t", "more");
    assert_eq!(launch(&mut engine, 0), [0; 0]);
    engine.retry(0, 1).unwrap();
    assert_eq!(launch(&mut engine, 0), [1]);
}

#[test]
fn words_for_a_ticket_that_was_carried_on_go_to_its_successor() {
    let mut engine = working(|_| {});
    engine.stop(0, 1).unwrap();
    exit(&mut engine, 0, 1);
    assert_eq!((engine.retry(0, 1).unwrap(), launch(&mut engine, 0)), (2, vec![2]));
    assert!(engine.take_over(1).is_err(), "a Worker has that conversation");
    assert!(engine.retry(0, 1).is_err());
    engine.take_over(2).unwrap();
    exit(&mut engine, 0, 2);
    let mut tell_first = |text| {
        engine.receive(0, Message { ticket: Some(1), ..message("ana", "t", text) }).unwrap();
        (engine.ticket(2).unwrap().stage, engine.replies().next_back().unwrap().text.clone())
    };
    assert_eq!(tell_first("more").0, Stage::TakenOver);
    assert_eq!(tell_first("stop"), (Stage::Stopped, "Stopped: Job".into()));
    assert_eq!(tell_first("stop").1, "Already ended: Job");
}

#[test]
fn a_take_over_that_has_no_conversation_leaves_the_worker_alone() {
    let mut engine = engine(|_| {});
    accept(&mut engine, "t");
    engine.advance(0);
    engine.prepared(0, 1, Site { directory: "/work".into(), route: Route::of("any") });
    assert!(engine.take_over(1).is_err());
    assert_eq!(engine.ticket(1).unwrap().stage, Stage::Working);
}

#[test]
fn a_removed_persons_follow_up_is_withdrawn_however_old_and_wherever_it_waits() {
    for (stops, restarts) in [(true, false), (false, true)] {
        let directory = tempfile::tempdir().unwrap();
        let mut store = Store::open(&directory.path().join("store.db")).unwrap();
        let mut engine = working(|_| {});
        for (key, from) in ["bo"].into_iter().chain(["eve"; KEPT + 1]).enumerate() {
            let message = Message { key: key.to_string(), ..message(from, "t", "more") };
            engine.receive(0, message).unwrap();
        }
        if stops {
            engine.stop(0, 1).unwrap();
        }
        store.commit(&engine.take_changes()).unwrap();
        if restarts {
            engine = Engine::new(0, store.load().unwrap(), settings(|_| {}));
        }
        let is_directed = |engine: &Engine| {
            engine.ticket(1).unwrap().inputs.iter().any(|input| input.said == Said::FollowUp(2))
        };
        assert!(is_directed(&engine));
        engine.configure(0, settings(|it| it.allow = vec!["chat:ana".into()]));
        assert!(!is_directed(&engine), "stops: {stops}");
    }
}

#[test]
fn replies_keep_their_order_and_their_key_and_back_off() {
    let mut engine = engine(|_| {});
    ["a", "a", "b"].iter().for_each(|thread| _ = say(&mut engine, "ana", thread, "@hi"));
    engine.advance(0);
    for id in 1..=3 {
        engine.route(0, &Routing { text: "hello".into(), ..routing(id, Choice::Answer) }).unwrap();
    }
    engine.router_finished(0, Ok(()));
    engine.pause(true);
    assert!(sent(&mut engine, 0).is_empty());
    engine.pause(false);
    let first = sent(&mut engine, 0);
    assert_eq!(first.iter().map(|reply| reply.id).collect::<Vec<_>>(), [1, 3]);
    engine.delivered(0, 3, Err(Undelivered::Never("gone".into())));
    let mut now = 0;
    for (wait, gap) in [(0, 5_000), (0, 10_000), (90_000, 90_000), (0, 40_000)] {
        engine.delivered(now, 1, Err(Undelivered::Later { reason: "down".into(), wait }));
        assert_eq!(engine.deadline(now), Some(now + gap));
        now += gap;
        assert_eq!(
            sent(&mut engine, now).iter().map(|it| &it.key).collect::<Vec<_>>(),
            [&first[0].key]
        );
    }
    engine.delivered(now, 1, Ok(Receipt::default()));
    assert_eq!((sent(&mut engine, now)[0].id, engine.deadline(now)), (2, None));
}

#[test]
fn a_reply_that_cannot_arrive_waits_for_the_user_and_not_for_another_try() {
    for is_final in [true, false] {
        let mut engine = working(|_| {});
        engine.stop(0, 1).unwrap();
        exit(&mut engine, 0, 1);
        let mut next = Some(0);
        while let Some(now) = next {
            assert_eq!(sent(&mut engine, now).len(), 1);
            let (reason, wait) = ("archived".to_owned(), 0);
            let fault = if is_final {
                Undelivered::Never(reason)
            } else {
                Undelivered::Later { reason, wait }
            };
            engine.delivered(now, 1, Err(fault));
            next = engine.deadline(now);
        }
        let waiting = |engine: &Engine| superterm::superagent::inbox::items(engine, &[], 0);
        assert!(waiting(&engine)[0].text.contains("did not reach chat:t: archived"));
        engine.resend(1).unwrap();
        assert_eq!((waiting(&engine).len(), sent(&mut engine, 0).len()), (0, 1));
    }
}

#[test]
fn a_ticket_that_is_closed_without_a_result_is_not_done() {
    for state in [Reported::Failed, Reported::Question] {
        let mut engine = working(|_| {});
        finish(&mut engine, 1, state);
        engine.close(1).unwrap();
        assert_eq!(engine.ticket(1).unwrap().stage, Stage::Stopped);

        let mut engine = working(|_| {});
        finish(&mut engine, 1, state);
        engine.close_as_merged(1).unwrap();
        assert_eq!(engine.ticket(1).unwrap().stage, Stage::Done);
    }
}

/// Ticket 1 has reported changes in a hosted repository, and they are being checked.
fn being_checked() -> Engine {
    let (mut engine, mut request) = (engine(|_| {}), message("ana", "issue", "@fix it"));
    let hosted = Hosted { subject: "issue".into(), is_foreign: false };
    request.origin.as_mut().unwrap().hosted = Some(hosted);
    engine.receive(0, request).unwrap();
    engine.advance(0);
    engine.route(0, &routing(1, Choice::Accept)).unwrap();
    engine.router_finished(0, Ok(()));
    launch(&mut engine, 0);
    finish(&mut engine, 1, Reported::Done);
    assert_eq!(engine.advance(0), [Action::End { ticket: 1 }, Action::Check { ticket: 1 }]);
    engine
}

/// The check is over, and the reply is about to leave.
fn submitted() -> Engine {
    let mut engine = being_checked();
    engine.checked(0, 1, None, 0);
    assert_eq!(engine.ticket(1).unwrap().stage, Stage::Submitted);
    assert!(sent(&mut engine, 0).is_empty(), "the Router words it first");
    engine.router_finished(0, Err("down".into()));
    engine
}

#[test]
fn a_thread_that_a_reply_opens_leads_back_to_the_worker_until_it_closes() {
    let (mut engine, pull) = (submitted(), Thread("chat:pull".into()));
    assert_eq!(sent(&mut engine, 0)[0].text, "report");
    engine.delivered(0, 1, Ok(Receipt { opened: Some(pull.clone()), withheld: None }));
    assert!(engine.unsubscribe(1, &pull).is_err());
    say(&mut engine, "ci", "pull", "tests failed");
    assert_eq!(launch(&mut engine, 0), [1]);
    engine.close(1).unwrap();
    assert_eq!(engine.advance(0), [Action::End { ticket: 1 }]);
    assert_eq!(exit(&mut engine, 0, 1), Stage::Done);
    assert_eq!(engine.advance(0), [Action::Release { ticket: 1 }]);
}

#[test]
fn files_that_are_being_published_are_left_alone_and_a_stop_publishes_nothing() {
    let mut engine = submitted();
    assert!(sent(&mut engine, 0)[0].publishes);
    say(&mut engine, "ana", "issue", "one more thing");
    assert!(launch(&mut engine, 0).is_empty());
    engine.delivered(0, 1, Ok(Receipt::default()));
    assert_eq!(launch(&mut engine, 0), [1]);

    let mut engine = submitted();
    engine.stop(0, 1).unwrap();
    assert!(!sent(&mut engine, 0)[0].publishes);

    let mut engine = submitted();
    sent(&mut engine, 0);
    engine.close(1).unwrap();
    assert_eq!(engine.advance(0), []);
    engine.delivered(0, 1, Ok(Receipt::default()));
    assert_eq!(engine.advance(0), [Action::Release { ticket: 1 }]);
}

#[test]
fn words_from_another_repository_or_source_neither_join_nor_stop_a_ticket() {
    let (mut engine, mut private) = (submitted(), message("ana", "elsewhere", "@also this"));
    private.origin.as_mut().unwrap().directory = "/other".into();
    let at =
        |thread: &str| Message { thread: Thread(thread.into()), ..message("ana", "", "@stop") };
    let ids = [private, at("mail:t"), at("local:t")].map(|it| engine.receive(0, it).unwrap());
    engine.advance(5000);
    let mut route =
        |id, action| engine.route(0, &Routing { ticket: Some(1), ..routing(id, action) });
    for (id, cause) in ids.into_iter().zip(["another repository", "another source"]) {
        for action in [Choice::Attach, Choice::Stop] {
            assert!(route(id, action).unwrap_err().to_string().contains(cause));
        }
    }
    assert_eq!(route(ids[2], Choice::Stop).unwrap(), (Verdict::Stopped, Some(1)));
}

#[test]
fn memory_stays_bounded_and_a_flood_is_refused() {
    let mut engine = engine(|_| {});
    for _ in 0..3 * KEPT {
        say(&mut engine, "eve", "t", &"x".repeat(10_000));
        engine.take_changes();
    }
    assert_eq!(engine.triggers().count(), KEPT);
    assert!(engine.triggers().all(|trigger| trigger.message.text.len() <= 2000));
    let taken = (0..2000).filter(|_| engine.receive(0, message("ana", "t", "@go")).is_ok());
    assert_eq!(taken.count(), 1000);
}

#[test]
fn a_link_that_came_during_a_take_over_makes_a_new_ticket_at_the_retry() {
    let mut engine = engine(|_| {});
    let id = accept(&mut engine, "t");
    launch(&mut engine, 0);
    engine.take_over(id).unwrap();
    let link = |name: &str| vec![Resource { name: name.into(), grant: Grant::Linked }];
    for (from, name) in [("eve", "theirs"), ("ana", "ours")] {
        engine.receive(0, Message { resources: link(name), ..message(from, "t", "see") }).unwrap();
    }
    let next = engine.retry(0, id).unwrap();
    let resources = |id| engine.ticket(id).unwrap().mandate.resources.clone();
    assert_eq!([resources(id), resources(next)], [vec![], link("ours")]);
}

#[test]
fn a_link_to_a_listed_resource_needs_a_new_ticket_only_once_the_settings_have_dropped_it() {
    let mut engine = engine(|_| {});
    accept(&mut engine, "t");
    let mut send = |grants: &[Grant]| {
        let resource = |grant: &Grant| Resource { name: "plan".into(), grant: grant.clone() };
        let resources = grants.iter().map(resource).collect();
        engine.receive(0, Message { resources, ..message("ana", "t", "see") }).unwrap();
        engine.tickets().count()
    };
    let (listed, both) = ([Grant::Setting], [Grant::Linked, Grant::Setting]);
    assert_eq!([send(&listed), send(&both), send(&[Grant::Linked]), send(&both)], [2, 2, 3, 3]);
}

#[test]
fn a_reader_of_the_store_sees_one_moment() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store.db");
    let (mut store, mut engine) = (Store::open(&path).unwrap(), engine(|_| {}));
    let reader = Store::existing(&path).unwrap().unwrap();
    accept(&mut engine, "t");
    let tickets = engine.tickets().cloned().collect();
    store.commit(&Records { tickets, ..Records::default() }).unwrap();
    let later = Store::existing(&path).unwrap().unwrap();
    assert_eq!([reader, later].map(|it| it.tickets().unwrap().len()), [0, 1]);
}
