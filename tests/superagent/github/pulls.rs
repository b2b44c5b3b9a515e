//! A pull request's life, from the mention to the merge.

use std::fs;
use std::path::{Path, PathBuf};

use super::{APP, Team};
use crate::harness::UNTESTED;
use crate::support::github::{Kind, Post, TOKEN, now};
use crate::support::means::needs_confinement;
use crate::support::router::{report, route};
use crate::support::{Sandbox, Workbench, until};

pub fn ended(team: &Team, worktree: &Path) {
    until("the worktree is freed", || team.bench.ticket(1, "done")["directory"].is_null());
    assert!(!worktree.exists());
}

pub fn clone_of(team: &Team) -> PathBuf {
    let tickets = team.bench.json(&["super", "tickets"]);
    tickets[0]["mandate"]["origin"]["directory"].as_str().unwrap().into()
}

fn from_mention_to_merge(cli: &str) {
    let team = Team::within(Workbench::within(Sandbox::new().with_agents()));
    let (bench, app) = (&team.bench, team.app());
    bench.model().answer_with(route);
    bench.run(&["super", "set", "router", cli]);
    bench.run(&["super", "set", "worker", cli]);
    team.start(&[APP]);

    let issue = app.issue("eve", "It should say goodbye.");
    app.comment(issue, "ana", &format!("@kit @@sh echo one > made.txt@@ {}", report("made it")));
    team.delivered(1, 1);
    let pull = app.our_pull();
    assert!(
        pull.body.ends_with(&format!("Closes #1\n\nRouter: made it{UNTESTED}")),
        "{}",
        pull.body
    );
    assert_eq!(app.git(&["diff", "--name-only", "main", pull.head()]), "made.txt");
    bench.model().wait_for(|request| request.mentions("It should say goodbye."));

    // The hunk's own `@@` come after these, and name no directive.
    let change = format!("@@sh echo two >> made.txt@@ {}", report("added it"));
    app.review(pull.number, "ana", "CHANGES_REQUESTED", "", &[&change]);
    let ticket = team.delivered(1, 2);
    assert!(bench.model().wait_for(|it| it.mentions("echo two")).mentions("echo one"));
    assert!(app.reply(2).is_inline() && app.reply(2).body.contains("Router: added it"));
    assert_eq!(app.git(&["show", &format!("{}:made.txt", pull.head())]), "one\ntwo");
    assert_eq!(app.git(&["rev-list", "--count", &format!("main..{}", pull.head())]), "2");

    app.merge(&pull);
    ended(&team, Path::new(ticket["directory"].as_str().unwrap()));
    assert_eq!((app.replies().len(), app.our_pull().id), (2, pull.id));
    assert!(!bench.model().requests().iter().any(|request| request.mentions(TOKEN)));
}

crate::for_each_agent!(from_mention_to_merge);

#[test]
fn the_repositorys_check_runs_before_the_push_and_leaves_nothing_in_the_pull_request() {
    needs_confinement();
    let team = Team::on();
    let app = team.app();
    app.push(
        Some("main"),
        "main",
        &[("Makefile", "test:\n\tgrep mended result.txt > litter\n\techo >> Makefile\n")],
    );
    let (pull, _) = team.propose();
    assert!(pull.body.ends_with("mended it\n\nThe check passed: make test"), "{}", pull.body);
    assert_eq!(app.git(&["diff", "--name-only", "main", pull.head()]), "result.txt");
    assert_eq!(app.git(&["rev-list", "--count", &format!("main..{}", pull.head())]), "1");

    let listed = "\n[super.checks]\n'Acme/App' = 'test -s result.txt'\n";
    team.bench.write(team.bench.config_file(), team.bench.read(team.bench.config_file()) + listed);
    app.wait_until_read();
    app.comment(pull.number, "ana", "APPEND");
    assert!(app.reply(2).body.ends_with("The check passed: test -s result.txt"));
    app.comment(pull.number, "ana", "FINISH");
    assert!(app.reply(3).body.ends_with("finished as told"), "nothing new needs no check");
}

#[test]
fn reviews_return_to_the_worker_and_closing_keeps_what_was_not_pushed() {
    let team = Team::on();
    let (bench, app) = (&team.bench, team.app());
    let main = app.git(&["rev-parse", "main"]);
    let (pull, worktree) = team.propose();
    assert!(app.reply(1).number == 1 && app.reply(1).body.contains("#2"));
    assert_eq!(bench.ticket(1, "submitted")["proposal"], "github:acme/app#2");
    assert_eq!(bench.status()["needs_you"], 0);
    assert!(
        bench.fail(&["worktree", "accept", worktree.to_str().unwrap()]).contains("pull request")
    );

    let status = bench.command("git").current_dir(&worktree).args(["status", "--short"]).output();
    assert!(status.is_ok_and(|it| it.status.success() && it.stdout.is_empty()));
    let screen = bench.attach();
    screen.prefix("U");
    screen.see("In pull requests");
    screen.see("Waits on github:acme/app#2");

    // Neither of these wakes it, and nor does the issue's end while the pull request is open.
    app.review(pull.number, "eve", "CHANGES_REQUESTED", "a stranger's view", &[]);
    app.review(pull.number, "ana", "APPROVED", "fine", &[]);
    app.close(1);
    app.wait_until_read();
    assert_eq!(bench.ticket(1, "submitted")["spent"]["turns"], 1);

    app.push(Some(pull.head()), pull.head(), &[("suggested", "by a reviewer")]);
    let review = app.review(pull.number, "ana", "COMMENTED", "", &["APPEND a line"]);
    team.delivered(1, 2);
    let heard = bench.read(worktree.join(".heard")).replace('\\', "");
    for part in [r#""file":"result.txt""#, r#""line":1"#, "+changed", "a stranger's view"] {
        assert!(heard.contains(part), "{part}: {heard}");
    }
    assert!(
        matches!(app.reply(2).kind, Kind::Inline { reply_to, .. } if reply_to == Some(review + 1))
    );
    app.review(pull.number, "ana", "CHANGES_REQUESTED", "two things", &["APPEND", "and this"]);
    assert_eq!(team.delivered(1, 3)["spent"]["turns"], 3);
    assert_eq!((app.reply(3).kind, app.reply(3).number), (Kind::Comment, pull.number));
    let subjects = app.git(&["log", "--format=%s", &format!("main..{}", pull.head())]);
    assert_eq!(subjects, "appended\nappended\nBy a person\nJob 1");
    assert_eq!(app.git(&["diff", "--name-only", "main", pull.head()]), "result.txt\nsuggested");

    app.comment(pull.number, "ana", "LONG");
    bench.heard(1, "LONG");
    fs::write(worktree.join("unpushed"), "half done").unwrap();
    app.close(pull.number);
    ended(&team, &worktree);
    let note = bench.ticket(1, "done")["note"].as_str().unwrap().to_owned();
    let branch = note.split_whitespace().find(|word| word.starts_with("superterm/")).expect(&note);
    let mut show = bench.command("git");
    show.current_dir(clone_of(&team)).args(["show", &format!("{branch}:unpushed")]);
    assert_eq!(show.output().unwrap().stdout, b"half done");
    assert_eq!((app.git(&["rev-parse", "main"]), app.replies().len()), (main, 3));
}

#[test]
fn failed_checks_return_once_each_and_not_for_ever() {
    let team = Team::on();
    let (bench, app) = (&team.bench, team.app());
    let (pull, worktree) = team.propose();
    let results =
        [("unit", true, "failure"), ("lint", true, "success"), ("deploy", false, "error")];
    bench.run(&["super", "off"]);
    app.checks(pull.head(), &results);
    bench.run(&["super", "on"]);
    team.delivered(1, 2);
    let heard = bench.read(worktree.join(".heard"));
    assert!(
        ["unit has run", "deploy", "expected another word"].iter().all(|it| heard.contains(it))
    );
    assert!(!heard.contains("lint has run"));
    app.wait_until_read();
    assert_eq!(team.delivered(1, 2)["spent"]["turns"], 2);

    // With this name the stand-in makes a commit, on which the same check fails again.
    for round in 3..=5 {
        app.checks(pull.head(), &[("APPEND", true, "timed_out")]);
        team.delivered(1, round);
    }
    assert_eq!(bench.ticket(1, "stuck")["spent"]["turns"], 4);
    assert!(app.reply(5).number == pull.number && app.reply(5).body.contains("checks still fail"));
    app.comment(pull.number, "ana", "FINISH");
    assert_eq!(team.delivered(1, 6)["state"], "submitted");
}

#[test]
fn work_asked_for_on_a_pull_request_builds_on_it_unless_it_is_a_forks() {
    let team = Team::on();
    let (bench, app) = (&team.bench, team.app());
    let theirs = app.pull("wes", Some("feature"), &[("feature.txt", "new")]);
    let tip = app.git(&["rev-parse", "feature"]);
    app.comment(theirs, "ana", "@kit mend it");
    team.delivered(1, 1);
    let ours = app.our_pull();
    assert!(matches!(&ours.kind, Kind::Pull { base, .. } if base == "feature"));
    assert!(!ours.body.contains("Closes"));
    assert_eq!(
        app.git(&["rev-parse", "feature", &format!("{}^", ours.head())]),
        format!("{tip}\n{tip}")
    );

    // The stand-in asks a question only if it is shown the patch.
    let fork = app.pull("eve", None, &[("forked.txt", "ASK")]);
    app.comment(fork, "ana", "@kit look at this");
    let ticket = bench.ticket(2, "question");
    assert_eq!(ticket["mandate"]["permission"], "read-only");
    let worktree = Path::new(ticket["directory"].as_str().unwrap());
    assert!(worktree.join("README").exists() && !worktree.join("forked.txt").exists());
    app.comment(fork, "ana", "FINISH");
    assert_eq!(team.delivered(2, 2)["state"], "done");
    assert_eq!(app.git(&["branch", "--list"]).lines().count(), 3);
}

#[test]
fn a_ticket_with_no_changes_or_whose_issue_closes_opens_nothing() {
    let team = Team::on();
    let app = team.app();
    app.issue("ana", "@kit FINISH");
    assert_eq!(team.delivered(1, 1)["state"], "done");
    let issue = app.issue("ana", "@kit LONG");
    team.bench.heard(2, "LONG");
    app.close(issue);
    team.bench.ticket(2, "stopped");
    let issue = app.issue("ana", "@kit LONG");
    team.bench.heard(3, "LONG");
    app.comment(issue, "ana", "@kit stop");
    assert_eq!(team.delivered(3, 1)["state"], "stopped");
    assert_eq!((app.git(&["branch"]), app.posts(Post::is_pull).len()), ("* main".into(), 0));
}

#[test]
fn a_ticket_that_is_taken_up_again_outlives_the_earlier_closing_of_its_issue() {
    let team = Team::on();
    let app = team.app();
    let (first, worktree) = team.propose();
    app.merge(&first);
    app.close(1);
    ended(&team, &worktree);
    let closed = now();
    until("its second is over", || now() > closed);

    app.comment(1, "ana", "@kit ANSWER it is still wrong, LONG");
    team.bench.heard(1, "still wrong");
    app.wait_until_read();
    app.comment(1, "ana", "APPEND");
    team.bench.let_through(1, 1);
    assert_eq!(team.delivered(1, 2)["proposal"], "github:acme/app#3");
}

#[test]
fn a_ticket_whose_worktree_was_removed_goes_on_in_its_pull_request() {
    let team = Team::on();
    let (bench, app) = (&team.bench, team.app());
    let setups = bench.root().join("setups");
    let setup = format!("\n[worktree]\nsetup = 'git ls-files >>{setups:?}'\n");
    bench.write(bench.config_file(), bench.read(bench.config_file()) + &setup);
    bench.run(&["super", "off"]);
    bench.run(&["super", "on"]);
    let on = now();
    until("its second is over", || now() > on);
    let (pull, worktree) = team.propose();
    bench.run(&["worktree", "remove", "--force", worktree.to_str().unwrap()]);

    app.comment(pull.number, "ana", "APPEND");
    team.delivered(1, 2);
    assert_eq!(
        app.git(&["show", &format!("{}:result.txt", app.our_pull().head())]),
        "changed\nmore"
    );
    // It ran on the default branch, and not on what the Worker had written.
    assert_eq!(bench.read(setups), ".gitignore\nREADME\n");
}

#[test]
fn a_branch_can_be_fetched_whose_name_was_a_folder_of_branches_or_the_reverse() {
    let team = Team::on();
    let app = team.app();
    for (id, branch) in (1..).zip(["fix", "fix/more", "fix"]) {
        let pull = app.pull("wes", Some(branch), &[("round", &id.to_string())]);
        app.comment(pull, "ana", "@kit FINISH");
        assert_eq!(team.delivered(id, 1)["state"], "done");
        app.wait_until_read();
        app.close(pull);
        app.git(&["branch", "-m", branch, &format!("old-{id}")]);
    }
}

#[test]
fn a_refused_push_or_a_conflict_is_told_and_loses_nothing() {
    let team = Team::on();
    let (bench, app) = (&team.bench, team.app());
    team.github.world().forbidden = Some("git-receive-pack");
    app.issue("ana", "@kit mend it");
    assert!(team.delivered(1, 1)["note"].as_str().unwrap().contains("403"));
    assert!(app.reply(1).body.contains("not pushed"));
    team.github.world().forbidden = None;
    bench.run(&["super", "retry", "1"]);
    team.delivered(1, 2);

    let pull = app.our_pull();
    app.comment(pull.number, "ana", "LONG");
    let worktree = bench.heard(1, "LONG");
    fs::write(worktree.join("result.txt"), "ours\n").unwrap();
    app.push(Some(pull.head()), pull.head(), &[("result.txt", "theirs\n")]);
    app.comment(pull.number, "ana", "FINISH");
    bench.let_through(1, 1);
    let ticket = team.delivered(1, 3);
    assert!(ticket["state"] == "stuck" && ticket["note"].to_string().contains("result.txt"));
    assert_eq!(app.git(&["show", &format!("{}:result.txt", pull.head())]), "theirs");
    assert_eq!(bench.read(worktree.join("result.txt")), "ours\n");

    // The user settles it as the note says, with a text that is neither side's.
    let merge = format!("merge origin/{}", pull.head());
    assert!(ticket["note"].to_string().contains(&merge), "{ticket}");
    bench.write("home/.gitconfig", "[user]\nname = test\nemail = test@localhost\n");
    let script = format!("git commit -am A; git {merge}; echo both >result.txt; git commit -am B");
    let settled = bench.command("sh").current_dir(&worktree).args(["-c", &script]).output();
    assert!(settled.unwrap().status.success());
    app.comment(pull.number, "ana", "FINISH");
    assert_eq!(team.delivered(1, 4)["state"], "submitted");
    assert_eq!(app.git(&["show", &format!("{}:result.txt", pull.head())]), "both");
}
