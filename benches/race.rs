//! How much longer a race of the four CLIs takes than its slowest executor alone.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::time::{Duration, Instant};

use support::{Answer, Sandbox, Workbench};

const AGENTS: [&str; 4] = ["claude", "codex", "kimi", "pi"];
const MODEL_TIME: Duration = Duration::from_secs(10);
/// It takes a second, so that checks which waited for each other would show.
const CHECK: &str = "sleep 1; grep -q hello greeting.txt";

fn main() {
    if !std::env::args().any(|arg| arg == "--bench") {
        return;
    }
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.write("home/.gitconfig", "[user]\nname = bench\nemail = bench@localhost\n");
    bench.write("project/greeting.txt", "nothing\n");
    for args in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "Start"]] {
        assert!(bench.command("git").args(args).status().unwrap().success());
    }
    bench.model().answer_with(|request| {
        let is_first_step = request.results().is_empty() && !request.tools().is_empty();
        let edit = || Answer::shell(request, "echo hello > greeting.txt");
        is_first_step.then(|| Answer { delay: MODEL_TIME, ..edit() })
    });
    bench.run(&["session", "start"]);

    let race = |agents: &[&str]| {
        let mut new = vec!["handoff", "new", "Greet", "--criteria", "It greets", "--check", CHECK];
        new.extend(agents.iter().flat_map(|agent| ["--agent", agent]));
        let began = Instant::now();
        let ids = bench.run(&new);
        let seconds = began.elapsed().as_secs_f64();
        let standings = bench.json(&["handoff", "compare", ids.lines().next().unwrap()]);
        assert_eq!(standings.iter().filter(|it| it["check"] == "passed").count(), agents.len());
        println!("| {} | {seconds:.1} |", agents.join(", "));
        seconds
    };
    println!("| Executors | Seconds |\n|---|--:|");
    let slowest = AGENTS.iter().map(|agent| race(&[agent])).fold(0.0, f64::max);
    println!("\nThe race takes {:.2}x the slowest alone.", race(&AGENTS) / slowest);
}
