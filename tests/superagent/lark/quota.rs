//! The monthly quota of calls: what uses it, and what happens when it is spent.

use super::Team;
use super::server::{ANA, DIRECT, EVE, GROUP, Said, now};
use crate::support::{eventually, until};

const DAY: u64 = 24 * 3_600_000;

/// Cuts the connection, and gives the calls from then until `said`, which only the history has, is
/// stored.
fn reconnect(team: &Team, said: Said) -> Vec<String> {
    let said = team.lark.say_unheard(said);
    let before = {
        let mut state = team.lark.state();
        state.push.cut = state.push.made;
        state.calls.len()
    };
    team.verdict(&said);
    wait_for_pongs(team);
    let calls = team.lark.state().calls[before..].to_vec();
    calls.into_iter().filter(|call| call.contains("/open-apis/")).collect()
}

/// Pings and pongs alternate, so by the last of these one pong has been dealt with.
fn wait_for_pongs(team: &Team) {
    let before = team.lark.state().push.pings;
    until("it has pinged", || team.lark.state().push.pings > before + 2);
}

#[test]
fn a_reconnection_reads_what_is_active_and_a_quiet_chat_once_it_stirs() {
    let team = Team::on();
    let direct = |n: usize| format!("{DIRECT}_{n}");
    for n in 0..50 {
        team.say(Said { at: now() - 3 * DAY, ..Said::text(&direct(n), EVE, "long ago") });
    }
    let requests = [1, 2, 3].map(|ticket| {
        let request = team.say(Said::text(GROUP, ANA, "@bot work"));
        team.settle(ticket, "done");
        request
    });
    team.lark.age(DAY);
    wait_for_pongs(&team);
    let missed = team.lark.say_unheard(Said::text(&direct(7), EVE, "during the sleep"));

    let chatter = || Said::text(GROUP, EVE, "chatter").in_topic(&requests[2].id);
    // The group and three topics, whose ids have to be fetched only once.
    for wanted in [7, 4, 4] {
        let calls = reconnect(&team, chatter());
        assert_eq!(calls.len(), wanted, "{calls:?}");
    }
    assert!(team.messages().iter().all(|it| it["message"]["key"] != missed.id));
    team.say(Said::text(&direct(7), EVE, "are you there?"));
    assert_eq!(team.verdict(&missed), "filtered");
}

#[test]
fn a_spent_quota_is_named_and_nothing_is_tried_again() {
    const NAMED: &str = "monthly quota of API calls is spent";
    let team = Team::on();
    team.verdict(&team.say(Said::text(DIRECT, EVE, "a second chat to catch up on")));
    wait_for_pongs(&team);
    team.lark.state().is_spent = true;
    team.say(Said::text(GROUP, ANA, "@bot work"));
    let reply = eventually(|| {
        let reply =
            team.json(&["super", "tickets"]).pop().unwrap_or_default()["replies"][0].clone();
        reply["delivery"]["dropped"].is_string().then(|| reply.clone()).ok_or(reply.to_string())
    });
    assert!(reply["attempts"] == 1 && reply["delivery"].to_string().contains(NAMED), "{reply}");
    assert_eq!(team.lark.count_calls("/reply"), 1);

    team.lark.state().refusals.clear();
    team.lark.state().push.cut = 1;
    team.lark.wait_for_connection(2);
    let screen = team.attach_sized(160, 30);
    screen.prefix("U");
    screen.see(NAMED);
    wait_for_pongs(&team);
    assert_eq!(team.lark.state().refusals, [99991403]);
    let tested = team.output(&["super", "test", "lark"], b"");
    let said = String::from_utf8([tested.stdout, tested.stderr].concat()).unwrap();
    assert!(!tested.status.success() && said.contains(NAMED) && !said.contains("scope"), "{said}");

    team.lark.state().is_spent = false;
    reconnect(&team, Said::text(GROUP, EVE, "a new month"));
}
