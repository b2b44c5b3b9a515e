//! Tickets and messages that are no longer among the recent ones.

use std::path::PathBuf;

use superterm::superagent::engine::{KEPT, Records};
use superterm::superagent::store::Store;

use crate::harness::Bench;
use crate::support::{eventually, until};

/// Makes the first Ticket and its message older than all that is kept in memory.
fn bury(bench: &Bench) {
    bench.run(&["super", "off"]);
    let mut store = Store::open(&bench.state_directory().join("store.db")).unwrap();
    let (ticket, trigger) = (store.ticket(1).unwrap(), store.trigger(1).unwrap());
    let mut records = Records::default();
    for id in 10..12 + KEPT as u64 {
        let (mut ticket, mut trigger) = (ticket.clone(), trigger.clone());
        (ticket.id, ticket.home, ticket.site, ticket.title) = (id, id, None, "Other".into());
        (trigger.id, trigger.message.key) = (id, id.to_string());
        records.tickets.push(ticket);
        records.triggers.push(trigger);
        records.texts.push((id, "other".into()));
    }
    store.commit(&records).unwrap();
    bench.run(&["super", "on"]);
}

#[test]
fn a_search_finds_them_by_any_part_of_their_text_and_they_can_be_taken_up() {
    let bench = Bench::on("");
    bench.send(&["--wait", &format!("{}\nabout the Éclair recipe", "word ".repeat(1000))]);
    bury(&bench);
    let found = bench.json(&["super", "search", "RECIPE éclair"]);
    assert_eq!((found.len(), &found[0]["excerpt"]), (1, &"about the Éclair recipe".into()));
    assert!(bench.fail(&["super", "search", " "]).contains("give the words"));

    let screen = bench.attach();
    screen.prefix("U");
    screen.see("Health");
    screen.enter("/éclair");
    screen.see("about the Éclair recipe");
    screen.enter("/\x15job");
    screen.see("1 Job 1");
    screen.send("\r");
    screen.see("wrote result.txt");
    screen.enter("aFINISH");
    screen.see("finished as told");
}

#[test]
fn an_ended_tickets_files_are_freed_when_their_time_is_up_and_its_changes_stay() {
    let bench = Bench::new("").in_git();
    bench.run(&["super", "on"]);
    for request in ["work", "REPO work", "ASK"] {
        bench.send(&["--wait", request]);
    }
    bench.run(&["super", "stop", "2"]);
    let tickets = bench.json(&["super", "tickets"]);
    let directories = tickets.iter().map(|it| PathBuf::from(it["directory"].as_str().unwrap()));
    let runs = (1..=3).map(|id| bench.state_directory().join(format!("runs/{id}")));
    let places: Vec<_> = directories.chain(runs).collect();
    let left = || places.iter().map(|it| it.exists()).collect::<Vec<_>>();
    bench.write(places[0].join("node_modules/.package-lock.json"), "{}");
    bury(&bench);
    assert_eq!(left(), [true; 6]);

    bench.run(&["super", "set", "keep_days", "0"]);
    until("only the open one has files", || left() == [false, false, true, false, false, true]);
    assert!(bench.sh("git log --all --name-only").contains("result.txt"));
    let archive = eventually(|| {
        let note = bench.ticket(1, "done")["note"].as_str().unwrap().to_owned();
        let rest = note.strip_prefix("Its files are in ").ok_or(note.clone())?;
        Ok(rest.strip_suffix("\n\nwrote result.txt").unwrap().to_owned())
    });
    let packed = bench.sh(&format!("tar -tzf '{archive}'"));
    assert!(packed.contains("result.txt") && !packed.contains("node_modules"), "{packed}");
}

#[test]
fn a_worktree_whose_changes_cannot_be_saved_is_kept() {
    let bench = Bench::new("").in_git();
    bench.run(&["super", "on"]);
    bench.send(&["--wait", "REPO work"]);
    let worktree = bench.heard(1, "REPO work");
    bench.run(&["super", "stop", "1"]);
    bench.sh("rm -rf .git");
    bench.run(&["super", "set", "keep_days", "0"]);
    let log = bench.state_directory().join("server.log");
    until("it says so", || bench.read(&log).contains("its changes cannot be saved"));
    assert!(worktree.join("result.txt").exists());
    assert!(bench.ticket(1, "stopped")["directory"].is_string());
}
