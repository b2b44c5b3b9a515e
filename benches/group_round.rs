//! How much longer a round of six seats takes than its slowest seat alone.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::time::{Duration, Instant};

use support::{Answer, Sandbox, Workbench};

const AGENTS: [&str; 6] = ["claude", "codex", "kimi", "pi", "claude", "codex"];
const MODEL_TIME: Duration = Duration::from_secs(10);

fn main() {
    if !std::env::args().any(|arg| arg == "--bench") {
        return;
    }
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.model().answer_with(|request| {
        request
            .prompt()
            .contains("## The question")
            .then(|| Answer { delay: MODEL_TIME, ..Answer::say("This one.") })
    });
    let panes = AGENTS.map(|agent| {
        let id = bench.run(&["pane", "new", "--agent", agent]);
        bench.run(&["pane", "ask", &id, "hello"]);
        id
    });
    let panes = panes.each_ref().map(String::as_str);

    // Each group is new, so that every seat is forked and started within the time.
    let round = |name: &str, members: &[&str]| {
        bench.run(&[&["group", "new", name], members].concat());
        let began = Instant::now();
        let answers = bench.run(&["group", "ask", name, "--rounds", "1", "Which?"]);
        let seconds = began.elapsed().as_secs_f64();
        assert_eq!(answers.matches("This one.").count(), members.len());
        bench.run(&["group", "archive", name]);
        println!("| {name} | {seconds:.1} |");
        seconds
    };
    println!("| Seats | Seconds |\n|---|---|");
    let alone = AGENTS.iter().zip(panes).take(4).map(|(agent, pane)| round(agent, &[pane]));
    let slowest = alone.fold(0.0, f64::max);
    println!("\nAll six take {:.2}x the slowest alone.", round("all six", &panes) / slowest);
}
