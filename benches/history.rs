//! How long history and usage take over a gigabyte of logs in the page cache.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::time::Instant;

use serde_json::json;
use support::Workbench;

const LOGS: usize = 1000;
/// One of them is the current one.
const PROJECTS: usize = 10;
/// In a log. Each has a tool's result of 10 kB.
const TURNS: usize = 100;

fn main() {
    if !std::env::args().any(|arg| arg == "--bench") {
        return;
    }
    let bench = Workbench::new();
    let result = json!([{"type": "tool_result", "content": "a line of output\n".repeat(560)}]);
    let result = json!({"type": "user", "message": {"content": result}}).to_string();
    for log in 0..LOGS {
        let directory = match log % PROJECTS {
            0 => bench.project(),
            other => bench.root().join(format!("other-{other}")),
        };
        let prompt = json!({"type": "user", "cwd": directory, "message": {"content": "Go on"}});
        let turns = (0..TURNS).map(|turn| {
            let message = json!({
                "id": format!("{log}-{turn}"), "model": "m", "content": [{"text": "Done."}],
                "usage": {"input_tokens": 100, "output_tokens": 20},
            });
            let at = "2026-01-01T12:00:00Z";
            let answer = json!({"type": "assistant", "timestamp": at, "message": message});
            format!("{prompt}\n{result}\n{answer}\n")
        });
        let folder = directory.to_str().unwrap().replace('/', "-");
        let path = format!("home/.claude/projects/{folder}/{log}.jsonl");
        bench.write(path, turns.collect::<String>());
    }

    for (name, args, rows) in [
        ("conversation list", &["conversation", "list"][..], LOGS / PROJECTS),
        ("a search that finds nothing", &["conversation", "list", "absent"], 0),
        ("the first usage", &["usage"], PROJECTS),
        ("usage again", &["usage"], PROJECTS),
    ] {
        let began = Instant::now();
        assert_eq!(bench.json(args).len(), rows);
        println!("{name}: {} ms", began.elapsed().as_millis());
    }
}
