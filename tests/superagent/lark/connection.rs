//! The long connection, and what is caught up after a gap in it.

use serde_json::json;

use super::Team;
use super::server::{ANA, DIRECT, EVE, Fault, GROUP, Lark, Said, now};
use crate::harness::Bench;
use crate::socks::{Socks, WAYS};
use crate::support::until;

#[test]
fn an_event_in_parts_or_repeated_is_one_message_and_a_useless_one_is_not_asked_for_again() {
    let team = Team::on();
    team.lark.state().push.parts = 7;
    let words = "很长的一句话".repeat(200);
    let said = team.say(Said::text(DIRECT, EVE, &words));
    assert_eq!(team.messages().len(), 1, "it was acknowledged before it was stored");

    let sticker = Said { kind: "sticker".into(), id: "om_sticker".into(), ..said.clone() };
    let long =
        Said { id: "om_long".into(), at: now(), ..Said::text(DIRECT, ANA, &"x".repeat(300_000)) };
    let other = json!({"header": {"event_type": "im.chat.updated_v1"}, "event": {}}).to_string();
    let useless = [sticker.event(), long.event(), other, "{ not JSON".into(), " ".repeat(3 << 20)];
    for payload in useless.into_iter().chain([said.event()]) {
        team.lark.wait_for_acknowledgement(team.lark.push(payload));
    }
    let messages = team.messages();
    assert_eq!((messages.len(), &messages[0]["length"]), (1, &json!(words.len())));
    until("it goes on pinging", || team.lark.state().push.pings > 1);
    assert_eq!(team.lark.state().push.violations, [""; 0]);
}

#[test]
fn an_event_that_cannot_be_stored_is_not_acknowledged_and_comes_again() {
    let team = Team::on();
    let store = rusqlite::Connection::open(team.state_directory().join("store.db")).unwrap();
    let refuse = "CREATE TRIGGER full BEFORE INSERT ON texts BEGIN SELECT RAISE(FAIL, 'full'); END";
    store.execute_batch(refuse).unwrap();
    // Not in the history, so that only the event can bring it.
    let said =
        Said { id: "om_kept".into(), at: now(), ..Said::text(GROUP, ANA, "@bot HELLO CHAT") };
    let event = team.lark.push(said.event());
    team.reach("error");
    assert!(!team.lark.state().push.events[event].answers.contains(&200));

    store.execute_batch("DROP TRIGGER full").unwrap();
    team.turn_on();
    team.lark.wait_for_acknowledgement(event);
    assert_eq!(team.verdict(&said), "ignored");
}

#[test]
fn a_connection_that_goes_silent_is_replaced_and_the_gap_is_read_from_the_history() {
    let team = Team::new();
    team.lark.say(Said { at: now() - 5000, ..Said::text(GROUP, ANA, "@bot from before") });
    team.turn_on();
    let request = team.say(Said::text(GROUP, ANA, "@bot ASK"));
    team.say(Said::text(DIRECT, EVE, "a stranger, but the chat is known now"));
    team.settle(1, "question");
    // So that only the Ticket leads to its topic.
    team.lark.age(3_600_000);

    let made = team.lark.state().push.made;
    team.lark.state().push.muted = made;
    team.lark.fail("GET /open-apis/im/v1/messages", Fault::Refuse(400, 230027));
    let answer = team.lark.say_unheard(Said::text(GROUP, ANA, "FINISH").in_topic(&request.id));
    let chatter: Vec<_> =
        (0..60).map(|_| team.lark.say_unheard(Said::text(GROUP, EVE, "chatter"))).collect();
    let inside =
        team.lark.say_unheard(Said::text(GROUP, ANA, "@bot HELLO").in_topic(&chatter[0].id));
    let direct = team.lark.say_unheard(Said::text(DIRECT, EVE, "again"));
    team.lark.say_unheard(Said { recalled: true, ..Said::text(GROUP, ANA, "@bot never mind") });

    team.see_in_log("Lark did not answer a ping");
    assert_eq!(
        [&answer, &inside, &direct].map(|it| team.verdict(it)),
        ["follow_up", "answered", "filtered"]
    );
    team.see_in_log("cannot catch up");
    team.settle(1, "done");
    assert_eq!((team.lark.wait_for_replies(3).len(), team.messages().len()), (3, 65));
}

#[test]
fn the_gap_is_also_read_under_a_finished_ticket_and_past_a_topic_that_is_hidden() {
    let team = Team::on();
    let request = team.say(Said::text(GROUP, ANA, "@bot work"));
    team.settle(1, "done");
    team.lark.age(3_600_000);

    let hidden = team.lark.say_unheard(Said::text(GROUP, EVE, "chatter"));
    team.lark.say_unheard(Said::text(GROUP, EVE, "more").in_topic(&hidden.id));
    team.lark.state().chats.hidden.insert(hidden.id);
    let more = team.lark.say_unheard(Said::text(GROUP, ANA, "@bot HELLO").in_topic(&request.id));
    team.lark.state().push.cut = 1;
    assert_eq!(team.verdict(&more), "answered");
}

#[test]
fn a_burst_of_events_is_acknowledged_in_time_while_no_name_can_be_fetched() {
    let team = Team::on();
    let push = |n| {
        let said = team.lark.say_unheard(Said::text(GROUP, &format!("ou_{n}"), "chatter"));
        (0..5).for_each(|_| team.lark.fail(&said.id, Fault::HoldBefore));
        team.lark.push(said.event())
    };
    let events: Vec<usize> = (0..15).map(push).collect();
    events.into_iter().for_each(|event| team.lark.wait_for_acknowledgement(event));
    assert_eq!(team.messages().len(), 15);
}

#[test]
fn what_was_asked_while_the_switch_was_off_waits_for_the_user() {
    let team = Team::on();
    team.run(&["super", "off"]);
    let listed = team.lark.say_unheard(Said::text(GROUP, ANA, "@bot work"));
    let redelivered = team.lark.say_unheard(Said::text(DIRECT, ANA, "more work"));
    team.lark.push(redelivered.event());
    team.turn_on();
    assert_eq!([team.verdict(&listed), team.verdict(&redelivered)], ["held", "held"]);
    assert_eq!(team.json(&["super", "tickets"]).len(), 0);

    team.run(&["super", "start", "1"]);
    team.settle(1, "done");
    assert_eq!(team.lark.replies().len(), 1);
}

#[test]
fn a_refused_connection_shows_harms_nothing_else_and_is_tried_again() {
    let team = Team::new();
    team.lark.state().push.refusing = true;
    team.run(&["super", "on"]);
    let screen = team.attach_sized(140, 30);
    screen.prefix("U");
    screen.see("too many long connections");
    assert_eq!(team.send(&["--wait", "HELLO"]), "hello to you");

    team.lark.state().push.refusing = false;
    team.lark.wait_for_connection(1);
    screen.lose("too many long connections");
    team.lark.state().push.cut = 1;
    team.lark.wait_for_connection(2);
    assert_eq!(team.verdict(&team.say(Said::text(DIRECT, ANA, "HELLO"))), "answered");
    assert_eq!(team.lark.wait_for_replies(1)[0].markdown(), "hello to you");
}

#[test]
fn calls_and_the_long_connection_go_through_a_socks_proxy() {
    for way in WAYS {
        let lark = Lark::start();
        let socks = Socks::start(way, &lark.url());
        let team = Team { lark, ..Team::within(Bench::within(socks.workbench())) };
        let table = team.table("").replace("127.0.0.1", way.host);
        team.settings("", &format!("{}\n{table}", socks.setting()));
        team.turn_on();
        team.say(Said::text(GROUP, ANA, "@bot HELLO"));
        team.lark.wait_for_replies(1);
        socks.expect_carried(&["GET /ws?", "/callback/ws/endpoint", "/internal", "/reply"]);
    }
}

#[test]
fn an_app_connects_before_it_is_published_and_takes_no_event_until_it_knows_its_bot() {
    let team = Team::new();
    team.lark.state().unpublished = true;
    team.turn_on();
    team.see_in_log("publish a version");
    let said = team.lark.say(Said::text(DIRECT, ANA, "HELLO"));
    until("it asks for it again", || team.lark.state().push.events[0].answers.contains(&500));
    team.lark.state().unpublished = false;
    assert_eq!(team.verdict(&said), "answered");
}
