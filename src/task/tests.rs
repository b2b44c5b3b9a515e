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
fn start(path: &Path) -> (Tasks, Database) {
    let tasks = Tasks::load(&mut Contents::read(path).unwrap()).unwrap();
    (tasks, Database::new(path.into(), |fault| panic!("{fault:?}")))
}

fn stop(mut tasks: Tasks, mut database: Database) {
    tasks.save(&mut database);
    database.finish();
}

/// A whole turn, saved after each piece of its reply.
fn converse(
    tasks: &mut Tasks,
    database: &mut Database,
    id: TaskId,
    message: &str,
    pieces: &[&str],
) {
    tasks.enqueue(id, message.into()).unwrap();
    let task = tasks.get_mut(id).unwrap();
    task.begin();
    task.apply(Event::Notice { text: "Confined.".into() });
    task.apply(Event::TurnStarted);
    for piece in pieces {
        tasks.hear(id, Event::Text { delta: (*piece).into() });
        tasks.save(database);
    }
    tasks.get_mut(id).unwrap().abandon(Outcome::Reply(pieces.concat()));
}

fn read(tasks: &mut Tasks, database: &Database, id: TaskId) {
    let past = tasks.read(id, database).unwrap()();
    tasks.restore(id, past);
}

/// A store with one finished task.
fn stored_run(path: &Path) -> TaskId {
    let (mut tasks, mut database) = start(path);
    let id = tasks.create(Setup::new(Purpose::Task, "/".into()));
    converse(&mut tasks, &mut database, id, "\nfirst\nof two", &["o", "n", "é"]);
    stop(tasks, database);
    id
}

fn asked(tasks: &mut Tasks, purpose: Purpose) -> TaskId {
    let id = tasks.create(Setup::new(purpose, "/".into()));
    tasks.enqueue(id, "go".into()).unwrap();
    id
}

#[test]
fn scripts_wait_their_turn_and_hold_up_no_seat_or_terminal() {
    let mut tasks = Tasks::default();
    let ids = [Purpose::Script, Purpose::Script, Purpose::Script, Purpose::Seat, Purpose::Task]
        .map(|purpose| asked(&mut tasks, purpose));
    assert_eq!(tasks.admitted(2), [ids[0], ids[1], ids[3], ids[4]]);
    tasks.admitted(2).into_iter().for_each(|id| tasks.get_mut(id).unwrap().begin());
    assert_eq!(tasks.admitted(2), []);
    tasks.get_mut(ids[0]).unwrap().abandon(Outcome::Stopped);
    tasks.enqueue(ids[0], "again".into()).unwrap();
    assert_eq!(tasks.admitted(2), [ids[2]]);
}

#[test]
fn a_transcript_stored_as_it_arrives_comes_back_interrupted() {
    let (_home, path) = scratch();
    let (mut tasks, mut database) = start(&path);
    let id = asked(&mut tasks, Purpose::Task);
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
        tasks.get_mut(id).unwrap().apply(event);
        tasks.save(&mut database);
    }
    assert_eq!(tasks.get(id).unwrap().state(), State::Blocked);
    database.finish();

    let loaded = start(&path).0;
    let task = loaded.get(id).unwrap();
    let tool = Entry::Tool {
        id: step,
        tool: "Bash".into(),
        input,
        output: Some("out".into()),
        failed: false,
    };
    assert_eq!(
        task.entries.in_memory()[..3],
        [Entry::User("go".into()), tool, Entry::Reply("one two".into())]
    );
    assert!(matches!(task.entries.in_memory()[3], Entry::Tool { failed: true, .. }));
    assert_eq!(task.entries.in_memory()[5], Entry::Note("Interrupted: the server stopped.".into()));
    assert_eq!((task.state(), loaded.admitted(2)), (State::Idle, vec![]));
}

#[test]
fn a_finished_transcript_stays_in_the_store_until_it_is_read() {
    let (_home, path) = scratch();
    let id = stored_run(&path);
    let (mut tasks, database) = start(&path);
    let task = tasks.get(id).unwrap();
    assert_eq!((task.title(), task.state()), ("first", State::Done));
    assert_eq!((task.entries.len(), task.entries.in_memory()), (3, &[][..]));

    assert!(tasks.needs_reading(id));
    let work = tasks.read(id, &database).unwrap();
    assert!(!tasks.needs_reading(id));
    tasks.restore(id, work());
    let task = tasks.get(id).unwrap();
    assert_eq!(task.entries.in_memory()[2], Entry::Reply("oné".into()));
    assert_eq!(task.outcome, Some(Outcome::Reply("oné".into())));
    assert!(tasks.read(id, &database).is_none());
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
    let (mut tasks, mut database) = start(&path);
    converse(&mut tasks, &mut database, id, "second", &["t", "wo"]);
    for _ in 0..2 {
        read(&mut tasks, &database, id);
        let task = tasks.get(id).unwrap();
        assert_eq!(task.entries.in_memory(), whole);
        assert_eq!(task.outcome, Some(Outcome::Reply("two".into())));
        stop(tasks, database);
        (tasks, database) = start(&path);
    }
}

#[test]
fn a_last_reply_that_differs_from_what_was_streamed_is_kept_too() {
    let (_home, path) = scratch();
    let (mut tasks, database) = start(&path);
    let id = asked(&mut tasks, Purpose::Task);
    tasks.get_mut(id).unwrap().apply(Event::TurnStarted);
    tasks.hear(id, Event::Text { delta: "a draft".into() });
    tasks.get_mut(id).unwrap().abandon(Outcome::Reply("the reply".into()));
    stop(tasks, database);
    let (mut tasks, database) = start(&path);
    read(&mut tasks, &database, id);
    assert_eq!(tasks.get(id).unwrap().outcome, Some(Outcome::Reply("the reply".into())));
}

#[test]
fn the_report_of_a_child_is_there_at_the_start() {
    let (_home, path) = scratch();
    let (mut tasks, mut database) = start(&path);
    let (row, title) = Default::default();
    let child = Some(Child { parent: Parent::Script, row, title, depth: 1, attended: false });
    let id = tasks.create(Setup { child, ..Setup::new(Purpose::Skill, "/".into()) });
    converse(&mut tasks, &mut database, id, "go", &["done"]);
    stop(tasks, database);
    assert_eq!(start(&path).0.get(id).unwrap().outcome, Some(Outcome::Reply("done".into())));
}

#[test]
fn a_damaged_transcript_is_named_and_left_as_it_is() {
    let (_home, path) = scratch();
    let id = stored_run(&path);
    let damage = "UPDATE documents SET json = '{' WHERE kind = 'entry' AND part = 2";
    rusqlite::Connection::open(&path).unwrap().execute_batch(damage).unwrap();
    let (mut tasks, mut database) = start(&path);
    read(&mut tasks, &database, id);
    let shown = tasks.get(id).unwrap().entries.in_memory();
    assert!(matches!(shown, [Entry::Note(note)] if note.contains("entry 1 is damaged")));
    assert!(!tasks.needs_reading(id));

    converse(&mut tasks, &mut database, id, "second", &["two"]);
    stop(tasks, database);
    let fault = Tasks::verify(&mut Contents::read(&path).unwrap()).unwrap_err();
    assert_eq!(fault.to_string(), "entry 1 is damaged");
}

#[test]
fn a_deleted_run_leaves_nothing_and_its_id_is_not_given_again() {
    let (_home, path) = scratch();
    let id = stored_run(&path);
    let (mut tasks, database) = start(&path);
    tasks.delete(id);
    stop(tasks, database);
    assert_eq!(asked(&mut start(&path).0, Purpose::Task), TaskId(id.0 + 1));
    let file = rusqlite::Connection::open(&path).unwrap();
    let kinds = file.query_row("SELECT group_concat(kind) FROM documents", [], |row| row.get(0));
    assert_eq!(kinds, Ok("last_run".to_owned()));
}

#[test]
fn a_save_is_due_only_while_streamed_text_waits() {
    let (_home, path) = scratch();
    let (mut tasks, mut database) = start(&path);
    let id = asked(&mut tasks, Purpose::Task);
    assert_eq!(tasks.next_save(), None);
    tasks.hear(id, Event::Text { delta: "one".into() });
    let due = tasks.next_save().unwrap();
    tasks.hear(id, Event::Text { delta: "two".into() });
    assert_eq!(tasks.next_save(), Some(due));
    tasks.save(&mut database);
    assert_eq!(tasks.next_save(), None);
    database.finish();
}

/// Until SQLite's log has 4 MB it is never reused, so its size is what has been written.
#[tokio::test]
async fn a_save_costs_the_same_however_long_the_reply_or_the_reasoning_has_become() {
    let (delta, whole) = ("x".repeat(20), "x".repeat(202_000));
    for (piece, entry) in [
        (Event::Text { delta: delta.clone() }, Entry::Reply(whole.clone())),
        (Event::Reasoning { delta }, Entry::Reasoning(whole)),
    ] {
        let (_home, path) = scratch();
        let (mut tasks, mut database) = start(&path);
        let id = asked(&mut tasks, Purpose::Task);
        let mut sizes = Vec::new();
        for _ in 0..=100 {
            (0..100).for_each(|_| tasks.hear(id, piece.clone()));
            tasks.save(&mut database);
            database.written().await;
            sizes.push(tokio::fs::metadata(path.with_extension("db-wal")).await.unwrap().len());
        }
        let (first_half, second_half) = (sizes[50] - sizes[0], sizes[100] - sizes[50]);
        assert!(sizes[100] < 2_000_000 && second_half < first_half * 3 / 2, "{sizes:?}");
        database.finish();
        assert!(start(&path).0.get(id).unwrap().entries.in_memory()[0] == entry);
    }
}

#[test]
fn a_store_of_version_2_opens_and_takes_reasoning_as_version_3() {
    let (_home, path) = scratch();
    let file = || rusqlite::Connection::open(&path).unwrap();
    file().execute_batch(include_str!("../../tests/e2e/fixtures/store-2.sql")).unwrap();
    let id = TaskId(1);
    let (mut tasks, mut database) = start(&path);
    read(&mut tasks, &database, id);
    let task = tasks.get_mut(id).unwrap();
    let mut entries = task.entries.in_memory().to_vec();
    assert!(matches!(entries.last(), Some(Entry::Reply(text)) if text.ends_with("last words.")));
    task.begin();
    for delta in ["a ", "thought"] {
        tasks.hear(id, Event::Reasoning { delta: delta.into() });
        tasks.save(&mut database);
    }
    stop(tasks, database);

    assert_eq!(file().pragma_query_value(None, "user_version", |row| row.get(0)), Ok(3));
    entries.push(Entry::Reasoning("a thought".into()));
    assert!(start(&path).0.get(id).unwrap().entries.in_memory().starts_with(&entries));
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
        let documents = |kind: &str, id: TaskId| -> Vec<serde_json::Value> {
            let query = "SELECT json FROM documents WHERE kind = ? AND id = ? ORDER BY part";
            let file = file();
            let mut query = file.prepare(query).unwrap();
            let rows = query.query_map((kind, id.0), |row| row.get::<_, String>(0)).unwrap();
            rows.map(|json| serde_json::from_str(&json.unwrap()).unwrap()).collect()
        };
        let ids = [1, 2, 3].map(TaskId);
        let before = ids.map(|id| (documents("entry", id), documents("run", id).remove(0)));
        for version in [1, 3] {
            assert_eq!(
                file().pragma_query_value(None, "user_version", |row| row.get(0)),
                Ok(version)
            );
            let (mut tasks, database) = start(&path);
            for (id, (entries, run)) in ids.into_iter().zip(&before) {
                let said = entries[0]["user"].as_str().unwrap();
                let title = said.rsplit("## Goal\n\n").next().unwrap().lines().next();
                assert_eq!(Some(tasks.get(id).unwrap().title()), title);
                if tasks.needs_reading(id) {
                    read(&mut tasks, &database, id);
                }
                let task = tasks.get_mut(id).unwrap();
                assert_eq!(json!(task.entries.in_memory()), json!(entries));
                assert_eq!(json!(task.outcome), run["outcome"]);
            }
            stop(tasks, database);
        }
    }
}
