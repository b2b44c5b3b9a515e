//! What a run adds to the CLI's own time: the same prompt, with one shell step, through a
//! `workspace` run and through the CLI's one-shot mode, each from the start to the reply.
//!
//! `SUPERTERM_TEST_TOOLS=$(tests/run --install) tests/tools/offline cargo bench --bench run_overhead`

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use superterm::agent::catalog::Catalog;
use superterm::agent::probe;
use superterm::protocol::run::{Event, Outcome};
use superterm::run::{self, Spec};
use support::Sandbox;

const ROUNDS: usize = 15;
const PROMPT: &str = "go @@sh touch done@@ @@say finished@@";
const BARE: [(&str, &str); 4] = [
    ("claude", "--allowedTools Bash -p"),
    ("codex", "exec --json --skip-git-repo-check -s workspace-write"),
    ("kimi", "-p"),
    ("pi", "-p"),
];

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    println!("Median of {ROUNDS}, in ms\n{:8}{:>8}{:>8}{:>8}", "", "bare", "run", "added");
    for (cli, args) in BARE {
        let sandbox = Sandbox::new().with_agents();
        let agent = Catalog::new(&Default::default()).get(cli).unwrap().clone();
        let env = sandbox.env().into_iter().map(|(name, value)| (name.into(), value.into()));
        let superterm = env!("CARGO_BIN_EXE_superterm").into();
        let spec = Spec::new(agent, sandbox.project(), env.collect(), PathBuf::new(), superterm);
        // A session probes its agents before it runs one, which also fills Kimi's code cache.
        runtime.block_on(probe::inspect(&spec.agent, &spec.env));

        let did_the_work = |time| {
            std::fs::remove_file(sandbox.project().join("done")).expect("the step ran");
            time
        };
        let (mut bare_times, mut run_times) = (Vec::new(), Vec::new());
        for round in 0..=ROUNDS {
            bare_times.push(did_the_work(bare(&sandbox, cli, args)));
            let spec =
                Spec { state: sandbox.root().join(format!("state-{round}")), ..spec.clone() };
            run_times.push(did_the_work(runtime.block_on(through_a_run(spec))));
        }
        // The first round only warms the caches.
        let [bare, run] = [bare_times, run_times].map(|mut times| {
            times[1..].sort();
            times[1 + ROUNDS / 2].as_secs_f64() * 1000.0
        });
        println!("{cli:8}{bare:8.0}{run:8.0}{:+8.0}", run - bare);
    }
}

fn bare(sandbox: &Sandbox, cli: &str, args: &str) -> Duration {
    let mut command = sandbox.command(cli);
    command.args(args.split(' ')).arg(PROMPT);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let began = Instant::now();
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.contains("finished")), "{cli} gave no reply");
    let time = began.elapsed();
    lines.for_each(drop);
    child.wait().unwrap();
    time
}

async fn through_a_run(spec: Spec) -> Duration {
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    let began = Instant::now();
    let handle = run::start(spec, move |event| drop(sender.send(event)));
    handle.send(PROMPT).unwrap();
    let mut time = None;
    while let Some(event) = events.recv().await {
        if let Event::TurnEnded { outcome, .. } = event {
            time = Some(began.elapsed());
            assert_eq!(outcome, Outcome::Reply("finished".into()));
            handle.stop();
        }
    }
    time.expect("the turn ended")
}
