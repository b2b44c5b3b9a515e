//! Replicas that lag, and a budget that is spent while the other is not.

use super::Team;
use super::delivery::kill;
use super::pulls::ended;
use crate::support::github::{Kind, Limit};
use crate::support::until;

#[test]
fn a_request_that_is_too_new_for_a_replica_is_read_later_and_in_its_order() {
    let team = Team::on();
    let app = team.app();
    let issue = app.issue("eve", "a question");
    team.github.lag("POST /graphql", 2);
    app.comment(issue, "ana", "@kit HELLO first");
    app.comment(issue, "ana", "@kit HELLO second");
    app.reply(2);
    let answered = |text| format!("github:ana: HELLO {text}: answered");
    assert_eq!(team.decisions(), ["first", "second"].map(answered));

    // Each is followed by a much later change, past which the lists are not read again.
    let pull = app.pull("eve", Some("feature"), &[("a", "a")]);
    app.wait_until_read();
    for (count, call) in (3..).zip(["/pulls/2", "/pulls/2/reviews", "/pulls/2/comments"]) {
        team.github.lag(call, 2);
        app.review(pull, "ana", "COMMENTED", "", &["@kit HELLO"]);
        team.github.world().clock += 100;
        app.comment(issue, "eve", "much later");
        app.reply(count);
        team.github.wait_until_lags_are_over();
    }

    team.github.lag("POST /graphql", 4);
    app.comment(issue, "ana", "@kit HELLO never");
    team.github.wait_until_lags_are_over();
    app.wait_until_read();
    assert_eq!(team.decisions()[5..], ["github:ana (edits unknown): HELLO never: filtered"]);
}

#[test]
fn a_ticket_outlasts_the_lag_of_its_issue_its_branch_and_its_pull_request() {
    let team = Team::on();
    let app = team.app();
    team.github.lag("GET /repos/acme/app/issues/1/comments", 1);
    team.github.lag("POST /repos/acme/app/pulls", 1);
    team.github.lag("POST /repos/acme/app/issues/1/comments", 1);
    let (pull, worktree) = team.propose();
    assert_eq!(team.bench.ticket(1, "submitted")["replies"][0]["attempts"], 3);

    for _ in 0..2 {
        team.github.lag("GET /repos/acme/app/pulls/2", 3);
        team.github.wait_until_lags_are_over();
        app.wait_until_read();
    }
    app.comment(pull.number, "ana", "APPEND");
    assert_eq!(team.delivered(1, 2)["state"], "submitted");

    team.github.lag("GET /repos/acme/app/pulls/2", 100);
    ended(&team, &worktree);
}

#[test]
fn what_a_bot_adds_to_a_request_is_left_out_and_does_not_spoil_it() {
    let team = Team::on();
    let app = team.app();
    let summary = ("review[bot]", "@kit HELLO\n\nA summary");
    app.revised(None, Kind::Issue, &[("ana", "@kit HELO"), ("ana", "@kit HELLO"), summary]);
    app.revised(None, Kind::Issue, &[("ana", "CHAT"), summary]);
    app.revised(None, Kind::Issue, &[("ana", "CHAT"), ("wes", "@kit HELLO"), summary]);
    app.reply(1);
    app.wait_until_read();
    let mut decisions = team.decisions();
    decisions.sort();
    let foreign = "github:ana (edited by others): HELLO\n\nA summary: filtered";
    assert_eq!(decisions[0], foreign);
    assert!(decisions[1].starts_with("github:ana: CHAT: "), "{decisions:?}");
    assert_eq!(decisions[2..], ["github:ana: HELLO: answered"]);
    assert_eq!(app.replies().len(), 1);
}

#[test]
fn a_spent_graphql_budget_holds_back_only_new_requests() {
    let team = Team::on();
    let (app, (pull, _)) = (team.app(), team.propose());
    team.github.world().limit = Some(Limit::Graphql(3000));
    app.issue("ana", "@kit HELLO");
    until("it is told", || team.log().contains("rate limit"));
    app.checks(pull.head(), &[("unit", true, "failure")]);
    team.delivered(1, 2);
    let refused = team.github.world().exchanges.clone();
    assert_eq!(refused.iter().filter(|it| it.response["errors"].is_array()).count(), 1);

    kill(&team);
    team.github.world().graphql_quota = (0, 0);
    team.bench.run(&["super", "on"]);
    assert!(app.reply(3).body.contains("hello to you"));
}
