use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::protocol::report::State;
use crate::protocol::run::Outcome;

fn scratch() -> (TempDir, PathBuf) {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("store.db");
    (home, path)
}

/// As a server does.
fn start(path: &Path) -> (Runs, Database) {
    let runs = Runs::load(&mut Contents::read(path).unwrap()).unwrap();
    (runs, Database::new(path.into(), |fault| panic!("{fault:?}")))
}

fn stop(mut runs: Runs, mut database: Database) {
    runs.save(&mut database);
    database.finish();
}

/// A whole turn, saved after each piece of its reply.
fn converse(runs: &mut Runs, database: &mut Database, id: RunId, message: &str, pieces: &[&str]) {
    runs.enqueue(id, message.into()).unwrap();
    let record = runs.get_mut(id).unwrap();
    record.begin();
    record.apply(Event::Notice { text: "Confined.".into() });
    record.apply(Event::TurnStarted);
    for piece in pieces {
        runs.add_text(id, (*piece).into());
        runs.save(database);
    }
    runs.get_mut(id).unwrap().abandon(Outcome::Reply(pieces.concat()));
}

fn read(runs: &mut Runs, database: &Database, id: RunId) {
    let past = runs.read(id, database).unwrap()();
    runs.restore(id, past);
}

/// A store with one finished run.
fn stored_run(path: &Path) -> RunId {
    let (mut runs, mut database) = start(path);
    let id = runs.create(Setup::new(Purpose::Task, "/".into()));
    converse(&mut runs, &mut database, id, "\nfirst\nof two", &["o", "n", "é"]);
    stop(runs, database);
    id
}

fn asked(runs: &mut Runs, purpose: Purpose) -> RunId {
    let id = runs.create(Setup::new(purpose, "/".into()));
    runs.enqueue(id, "go".into()).unwrap();
    id
}

#[test]
fn tasks_wait_their_turn_and_seats_do_not() {
    let mut runs = Runs::default();
    let ids = [Purpose::Task, Purpose::Handoff, Purpose::Script, Purpose::Seat]
        .map(|purpose| asked(&mut runs, purpose));
    assert_eq!(runs.admitted(2), [ids[0], ids[1], ids[3]]);
    runs.admitted(2).into_iter().for_each(|id| runs.get_mut(id).unwrap().begin());
    assert_eq!(runs.admitted(2), []);
    runs.get_mut(ids[0]).unwrap().abandon(Outcome::Stopped);
    runs.enqueue(ids[0], "again".into()).unwrap();
    assert_eq!(runs.admitted(2), [ids[2]]);
}

#[test]
fn a_transcript_stored_as_it_arrives_comes_back_interrupted() {
    let (_home, path) = scratch();
    let (mut runs, mut database) = start(&path);
    let id = asked(&mut runs, Purpose::Task);
    let (step, input) = (String::from("t"), json!({"command": "ls"}));
    for event in [
        Event::TurnStarted,
        Event::ToolBegan { id: step.clone(), tool: "Bash".into(), input: input.clone() },
        Event::Text { delta: "one ".into() },
        Event::Text { delta: "two".into() },
        Event::ToolEnded { id: step.clone(), output: "out".into(), failed: false },
        Event::ToolBegan { id: "u".into(), tool: "Write".into(), input: input.clone() },
        Event::ApprovalWanted { id: 1, tool: "Write".into(), input: input.clone() },
    ] {
        runs.get_mut(id).unwrap().apply(event);
        runs.save(&mut database);
    }
    assert_eq!(runs.get(id).unwrap().state(), State::Blocked);
    database.finish();

    let loaded = start(&path).0;
    let record = loaded.get(id).unwrap();
    let tool = Entry::Tool {
        id: step,
        tool: "Bash".into(),
        input,
        output: Some("out".into()),
        failed: false,
    };
    assert_eq!(
        record.entries.in_memory()[..3],
        [Entry::User("go".into()), tool, Entry::Reply("one two".into())]
    );
    assert!(matches!(record.entries.in_memory()[3], Entry::Tool { failed: true, .. }));
    assert_eq!(
        record.entries.in_memory()[5],
        Entry::Note("Interrupted: the server stopped.".into())
    );
    assert_eq!((record.state(), loaded.admitted(2)), (State::Idle, vec![]));
}

#[test]
fn a_finished_transcript_stays_in_the_store_until_it_is_read() {
    let (_home, path) = scratch();
    let id = stored_run(&path);
    let (mut runs, database) = start(&path);
    let record = runs.get(id).unwrap();
    assert_eq!((record.title(), record.state()), ("first", State::Done));
    assert_eq!((record.entries.len(), record.entries.in_memory()), (3, &[][..]));

    assert!(runs.needs_reading(id));
    let work = runs.read(id, &database).unwrap();
    assert!(!runs.needs_reading(id));
    runs.restore(id, work());
    let record = runs.get(id).unwrap();
    assert_eq!(record.entries.in_memory()[2], Entry::Reply("oné".into()));
    assert_eq!(record.outcome, Some(Outcome::Reply("oné".into())));
    assert!(runs.read(id, &database).is_none());
}

#[test]
fn a_run_goes_on_without_its_transcript_and_loses_none_of_it() {
    let (_home, path) = scratch();
    let id = stored_run(&path);
    let whole = [
        Entry::Note("Confined.".into()),
        Entry::User("\nfirst\nof two".into()),
        Entry::Reply("oné".into()),
        Entry::User("second".into()),
        Entry::Reply("two".into()),
    ];
    let (mut runs, mut database) = start(&path);
    converse(&mut runs, &mut database, id, "second", &["t", "wo"]);
    for _ in 0..2 {
        read(&mut runs, &database, id);
        let record = runs.get(id).unwrap();
        assert_eq!(record.entries.in_memory(), whole);
        assert_eq!(record.outcome, Some(Outcome::Reply("two".into())));
        stop(runs, database);
        (runs, database) = start(&path);
    }
}

#[test]
fn a_last_reply_that_differs_from_what_was_streamed_is_kept_too() {
    let (_home, path) = scratch();
    let (mut runs, database) = start(&path);
    let id = asked(&mut runs, Purpose::Task);
    runs.get_mut(id).unwrap().apply(Event::TurnStarted);
    runs.add_text(id, "a draft".into());
    runs.get_mut(id).unwrap().abandon(Outcome::Reply("the reply".into()));
    stop(runs, database);
    let (mut runs, database) = start(&path);
    read(&mut runs, &database, id);
    assert_eq!(runs.get(id).unwrap().outcome, Some(Outcome::Reply("the reply".into())));
}

#[test]
fn the_report_of_a_child_is_there_at_the_start() {
    let (_home, path) = scratch();
    let (mut runs, mut database) = start(&path);
    let (row, title) = Default::default();
    let child = Some(Child { parent: Parent::Script, row, title, depth: 1, attended: false });
    let id = runs.create(Setup { child, ..Setup::new(Purpose::Skill, "/".into()) });
    converse(&mut runs, &mut database, id, "go", &["done"]);
    stop(runs, database);
    assert_eq!(start(&path).0.get(id).unwrap().outcome, Some(Outcome::Reply("done".into())));
}

#[test]
fn a_damaged_transcript_is_named_and_left_as_it_is() {
    let (_home, path) = scratch();
    let id = stored_run(&path);
    let damage = "UPDATE documents SET json = '{' WHERE kind = 'entry' AND part = 2";
    rusqlite::Connection::open(&path).unwrap().execute_batch(damage).unwrap();
    let (mut runs, mut database) = start(&path);
    read(&mut runs, &database, id);
    let shown = runs.get(id).unwrap().entries.in_memory();
    assert!(matches!(shown, [Entry::Note(note)] if note.contains("entry 1 is damaged")));
    assert!(!runs.needs_reading(id));

    converse(&mut runs, &mut database, id, "second", &["two"]);
    stop(runs, database);
    let fault = Runs::verify(&mut Contents::read(&path).unwrap()).unwrap_err();
    assert_eq!(fault.to_string(), "entry 1 is damaged");
}

#[test]
fn a_deleted_run_leaves_nothing_and_its_id_is_not_given_again() {
    let (_home, path) = scratch();
    let id = stored_run(&path);
    let (mut runs, database) = start(&path);
    runs.delete(id);
    stop(runs, database);
    assert_eq!(asked(&mut start(&path).0, Purpose::Task), RunId(id.0 + 1));
    let file = rusqlite::Connection::open(&path).unwrap();
    let kinds = file.query_row("SELECT group_concat(kind) FROM documents", [], |row| row.get(0));
    assert_eq!(kinds, Ok("last_run".to_owned()));
}

#[test]
fn a_save_is_due_only_while_streamed_text_waits() {
    let (_home, path) = scratch();
    let (mut runs, mut database) = start(&path);
    let id = asked(&mut runs, Purpose::Task);
    assert_eq!(runs.next_save(), None);
    runs.add_text(id, "one".into());
    let due = runs.next_save().unwrap();
    runs.add_text(id, "two".into());
    assert_eq!(runs.next_save(), Some(due));
    runs.save(&mut database);
    assert_eq!(runs.next_save(), None);
    database.finish();
}

/// Until SQLite's log has 4 MB it is never reused, so its size is what has been written.
#[tokio::test]
async fn a_save_costs_the_same_however_long_the_reply_has_become() {
    let (_home, path) = scratch();
    let (mut runs, mut database) = start(&path);
    let id = asked(&mut runs, Purpose::Task);
    let mut sizes = Vec::new();
    for _ in 0..=100 {
        (0..100).for_each(|_| runs.add_text(id, "x".repeat(20)));
        runs.save(&mut database);
        database.written().await;
        sizes.push(std::fs::metadata(path.with_extension("db-wal")).unwrap().len());
    }
    let (first_half, second_half) = (sizes[50] - sizes[0], sizes[100] - sizes[50]);
    assert!(sizes[100] < 2_000_000 && second_half < first_half * 3 / 2, "{sizes:?}");
}

#[test]
fn the_runs_of_both_releases_open_whole_before_and_after_the_first_write() {
    let dumps = [
        include_str!("../../tests/e2e/fixtures/store-1.sql"),
        include_str!("../../tests/e2e/fixtures/store-0.2.0.sql"),
    ];
    for dump in dumps {
        let (_home, path) = scratch();
        let file = || rusqlite::Connection::open(&path).unwrap();
        file().execute_batch(dump).unwrap();
        let documents = |kind: &str, id: RunId| -> Vec<serde_json::Value> {
            let query = "SELECT json FROM documents WHERE kind = ? AND id = ? ORDER BY part";
            let file = file();
            let mut query = file.prepare(query).unwrap();
            let rows = query.query_map((kind, id.0), |row| row.get::<_, String>(0)).unwrap();
            rows.map(|json| serde_json::from_str(&json.unwrap()).unwrap()).collect()
        };
        let ids = [1, 2, 3].map(RunId);
        let before = ids.map(|id| (documents("entry", id), documents("run", id).remove(0)));
        for version in [1, 2] {
            assert_eq!(
                file().pragma_query_value(None, "user_version", |row| row.get(0)),
                Ok(version)
            );
            let (mut runs, database) = start(&path);
            for (id, (entries, run)) in ids.into_iter().zip(&before) {
                let title = entries[0]["user"].as_str().unwrap().lines().next();
                assert_eq!(Some(runs.get(id).unwrap().title()), title);
                if runs.needs_reading(id) {
                    read(&mut runs, &database, id);
                }
                let record = runs.get_mut(id).unwrap();
                assert_eq!(json!(record.entries.in_memory()), json!(entries));
                assert_eq!(json!(record.outcome), run["outcome"]);
            }
            stop(runs, database);
        }
    }
}
