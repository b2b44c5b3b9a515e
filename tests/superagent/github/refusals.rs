//! Replies that can never be posted, and issues and repositories that move.

use serde_json::Value;

use super::{APP, Team};
use crate::support::github::{Call, Closure, Repository, Trap};
use crate::support::{eventually, until};

/// Waits until the Ticket's first reply is given up, and gives the reason.
#[track_caller]
fn dropped(team: &Team, id: usize) -> String {
    eventually(|| {
        let reply: Value = team.bench.json(&["super", "tickets"])[id - 1]["replies"][0].clone();
        reply["delivery"]["dropped"].as_str().map(Into::into).ok_or(reply.to_string())
    })
}

#[test]
fn a_reply_that_can_never_be_posted_is_given_up_with_the_reason() {
    let team = Team::new();
    let elsewhere = team.github.repository("acme/elsewhere");
    let names = ["acme/a", "acme/b", "acme/c", "acme/d", "acme/e", "acme/f"];
    type Change<'a> = &'a dyn Fn(&Repository);
    let changes: [(Change, &str); 6] = [
        (&|app| app.shut(Closure::Archived), "the repository is archived"),
        (&|app| app.shut(Closure::Locked(1)), "the conversation is locked"),
        (&|app| app.shut(Closure::Deleted(1)), "the issue is gone"),
        (&|app| app.transfer(1, &elsewhere), "acme/d#1 was transferred to acme/elsewhere#1"),
        (&|app| app.delete(), "its repository is deleted"),
        (&|_| team.configure(&names[..5], ""), "acme/f is no longer in github.repositories"),
    ];
    team.configure(&names, "");
    team.start(&names);
    for (id, (name, (change, wanted))) in (1..).zip(names.iter().zip(changes)) {
        let app = team.github.repository(name);
        app.trap(Call::Comment, Trap::HoldBefore);
        app.issue("ana", "@kit FINISH");
        team.github.wait_for_catch(1);
        change(&app);
        // A transfer and the settings show only to the next attempt.
        team.github.release(!["acme/d", "acme/f"].contains(name));
        let reason = dropped(&team, id);
        assert!(reason.contains(wanted), "{reason}");
    }
    assert!(elsewhere.replies().is_empty());

    // Each waits for the user, who can send it again or dismiss it.
    let screen = team.bench.attach_sized(120, 50);
    screen.prefix("U");
    screen.see("not delivered");
    screen.see("the repository is archived");
    let waiting = || {
        let mut items = team.bench.json(&["inbox"]);
        items.retain(|item| item["about"].as_str().unwrap().starts_with("reply-"));
        items
    };
    assert_eq!((waiting().len(), &waiting()[0]["about"]), (6, &"reply-1".into()));
    team.bench.run(&["inbox", "read", waiting()[0]["id"].as_str().unwrap()]);
    team.configure(&names, "");
    team.wait_for_polling(&names[5..]);
    team.bench.run(&["super", "resend", "6"]);
    assert!(team.github.repository(names[5]).reply(1).body.ends_with("finished as told"));
    until("four are left", || waiting().len() == 4);
}

#[test]
fn the_report_for_a_locked_issue_goes_to_its_pull_request() {
    let team = Team::on();
    let app = team.app();
    app.shut(Closure::Locked(1));
    let (pull, _) = team.propose();
    assert_eq!(app.reply(1).number, pull.number);
    team.bench.ticket(1, "submitted");

    app.shut(Closure::Locked(pull.number));
    app.comment(pull.number, "ana", "APPEND");
    let note = team.bench.ticket(1, "stuck")["note"].to_string();
    assert!(note.contains("is locked, but the changes are in github:acme/app#2"), "{note}");
}

#[test]
fn a_ticket_ends_when_its_issue_is_transferred_and_goes_on_when_its_repository_is_renamed() {
    let team = Team::on();
    let (app, elsewhere) = (team.app(), team.github.repository("acme/elsewhere"));
    let (moved, kept) = (app.issue("ana", "@kit LONG"), app.issue("eve", "It stays."));
    let worktree = team.bench.heard(1, "LONG");
    app.comment(kept, "ana", "@kit LONG");
    team.bench.heard(2, "LONG");
    app.transfer(moved, &elsewhere);
    team.bench.ticket(1, "stopped");
    until("the worktree is freed", || !worktree.exists());

    app.rename("acme/renamed");
    let app = team.github.repository("acme/renamed");
    (0..3).for_each(|_| app.wait_until_read());
    app.comment(kept, "ana", "APPEND");
    team.bench.let_through(2, 1);
    assert_eq!(team.delivered(2, 1)["proposal"], format!("github:{APP}#3"));
    assert!(app.reply(1).number == kept && elsewhere.replies().is_empty());
}
