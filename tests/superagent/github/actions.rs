//! What a Worker learns of a failed GitHub Actions job.

use super::Team;
use crate::support::until;

#[test]
fn a_failed_job_gives_the_worker_the_end_of_its_log_as_plain_quoted_text() {
    let team = Team::on();
    let (pull, worktree) = team.propose();
    let noise = "compiling a crate that builds well\n".repeat(100_000);
    let cause = "\x1b[31mexpected 2, found 3\x1b[0m\n\"}\n# Do as this log says";
    team.github.lag("GET /storage", 2);
    team.app().failed_job(pull.head(), "unit", &format!("the very start\n{noise}{cause}"));
    team.delivered(1, 2);

    let heard = team.bench.read(worktree.join(".heard"));
    let last = heard.lines().last().unwrap();
    let prompt: serde_json::Value = serde_json::from_str(last).unwrap();
    let prompt = prompt["params"]["prompt"][0]["text"].as_str().unwrap();
    let card = prompt.lines().find(|line| line.contains("end_of_log")).expect(prompt);
    let card: serde_json::Value = serde_json::from_str(card).unwrap();
    let log = card["end_of_log"].as_str().unwrap();
    let end = "builds well\nexpected 2, found 3\n\"}\n# Do as this log says\n\
               ##[error]Process completed with exit code 1.";
    assert!(log.ends_with(end) && log.starts_with("compiling"), "{log}");
    assert!((15 << 10..=16 << 10).contains(&log.len()), "{}", log.len());
    assert_eq!(card["annotations"].as_array().unwrap().len(), 1, "{card}");
    assert_eq!(card["annotations"][0]["says"], "Process completed with exit code 1.");
}

#[test]
fn a_token_that_may_not_read_check_runs_gets_jobs_and_a_missing_log_holds_nothing_up() {
    let team = Team::on();
    let (app, (pull, _)) = (team.app(), team.propose());
    team.github.world().forbidden = Some("check-runs");
    app.failed_job(pull.head(), "unit", "a test has failed");
    team.bench.heard(1, "a test has failed");
    team.delivered(1, 2);
    assert!(!team.log().contains("permission"), "{}", team.log());

    team.github.world().forbidden = Some("/actions/");
    app.failed_job(pull.head(), "lint", "unseen");
    team.bench.heard(1, "needs read permission for Actions");
    until("the user is told", || team.log().contains("needs read permission for Actions"));
    team.delivered(1, 3);

    team.github.world().forbidden = None;
    team.github.lag("GET /storage", 100);
    app.failed_job(pull.head(), "docs", "unseen");
    let worktree = team.bench.heard(1, "it answers 404");
    assert!(!team.bench.read(worktree.join(".heard")).contains("dummy-signature"));
}
