//! What earlier releases stored.

use rusqlite::Connection;

use crate::harness::Bench;

#[test]
fn a_store_and_a_switch_of_version_1_open_whole() {
    let bench = Bench::new("allow = ['local:other']");
    let state = bench.state_directory();
    let switch = r#"{"format":1,"wanted":true,"revision":4,"phase":"off"}"#;
    bench.write(state.join("switch.json"), switch);
    let dump = include_str!("fixtures/store-1.sql");
    let open = || Connection::open(state.join("store.db")).unwrap();
    open().execute_batch(&dump.replace("@ROOT@", bench.root().to_str().unwrap())).unwrap();
    let before = ["messages", "tickets"].map(|what| bench.json(&["super", what]));
    assert_eq!((before[0].len(), before[1].len()), (3, 2));
    assert_eq!(before[1][1]["replies"][0]["text"], "wrote result.txt");

    bench.run(&["session", "start"]);
    bench.reach("on");
    assert_eq!(["messages", "tickets"].map(|what| bench.json(&["super", what])), before);
    assert_eq!(open().pragma_query_value(None, "user_version", |row| row.get(0)), Ok(3));
    assert_eq!(bench.send(&["--id", "a", "again"]), "1");
    assert_eq!(bench.send(&["--wait", "--ticket", "1", "FINISH"]), "finished as told");
}

#[test]
fn a_store_of_version_2_opens_whole_and_its_ended_tickets_keep_their_files() {
    let bench = Bench::new("");
    let state = bench.state_directory();
    let dump = include_str!("fixtures/store-2.sql");
    std::fs::create_dir_all(&state).unwrap();
    let store = Connection::open(state.join("store.db")).unwrap();
    store.execute_batch(&dump.replace("@ROOT@", bench.root().to_str().unwrap())).unwrap();
    let before = ["messages", "tickets"].map(|what| bench.json(&["super", what]));
    let states: Vec<_> = before[1].iter().map(|it| it["state"].as_str().unwrap()).collect();
    assert_eq!(states, ["done", "question"]);
    let result =
        bench.write(format!("{}/result.txt", before[1][0]["directory"].as_str().unwrap()), "");

    bench.run(&["super", "on"]);
    assert_eq!(["messages", "tickets"].map(|what| bench.json(&["super", what])), before);
    // A Mandate from before there was a budget of tokens has no such limit.
    assert_eq!(bench.send(&["--wait", "--ticket", "2", "FINISH"]), "finished as told");
    assert!(result.exists());
    bench.run(&["super", "set", "keep_days", "0"]);
    crate::support::until("its folder is freed", || !result.exists());
}
