//! The Super-agent's figures: a simulated stream on virtual time, and the real process while idle.

#[path = "../tests/superagent/simulation.rs"]
pub mod simulation;

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use simulation::*;

const SEEDS: u64 = 20;
const ROUNDS: usize = 30;

fn main() {
    schedule();
    switch();
}

fn schedule() {
    let (mut rows, mut calls, mut worst) = (<[Vec<u64>; 4]>::default(), 0, 0.0_f64);
    for seed in 1..=SEEDS {
        let stream = Stream::new(seed);
        let (results, ideal) = (Simulation::run(&stream, seed, None), stream.ideal(SLOTS));
        worst = worst.max(percentile(&results.times, 95) as f64 / percentile(&ideal, 95) as f64);
        calls += results.router_calls;
        let times = [results.times, ideal, stream.ideal(SLOTS + 1), stream.one_conversation()];
        rows.iter_mut().zip(times).for_each(|(row, times)| row.extend(times));
    }
    println!("Simulated: {SEEDS} streams of {MESSAGES} messages, {REQUESTS} of them requests");
    println!("{:<28}{:>8}{:>8}", "minutes to the result", "p50", "p95");
    let names = ["Super-agent", "ideal, 3 slots", "ideal, 4 slots", "one conversation"];
    for (name, times) in names.iter().zip(&rows) {
        let [p50, p95] = [50, 95].map(|percent| percentile(times, percent) as f64 / 60_000.0);
        println!("{name:<28}{p50:>8.1}{p95:>8.1}");
    }
    let ratio = percentile(&rows[0], 95) as f64 / percentile(&rows[1], 95) as f64;
    println!("p95 over that of the ideal with 3 slots: {ratio:.3}; in the worst stream {worst:.3}");
    println!("Router calls per message: {:.2}", calls as f64 / (SEEDS as usize * MESSAGES) as f64);
}

/// Turns its Super-agent off when dropped.
struct Home(tempfile::TempDir);

impl Home {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_superterm"));
        command.arg("super").args(args).env_clear().env("HOME", self.0.path());
        command.env("SUPERTERM_RUNTIME_DIR", self.0.path().join("run"));
        command
    }

    fn time(&self, word: &str) -> Duration {
        let began = Instant::now();
        assert!(self.command(&[word]).status().unwrap().success());
        began.elapsed()
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.command(&["off", "--interrupt"]).status().ok();
    }
}

fn switch() {
    let home = Home(tempfile::tempdir_in("/tmp").unwrap());
    let (mut on, mut off): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| (home.time("on"), home.time("off"))).unzip();
    for (name, times) in [("on", &mut on), ("off", &mut off)] {
        times.sort();
        println!(
            "super {name}: median {:.1?}, slowest of {ROUNDS} {:.1?}",
            times[ROUNDS / 2],
            times[ROUNDS - 1]
        );
    }

    home.time("on");
    let report = |when: &str| {
        std::thread::sleep(Duration::from_secs(2));
        let status = home.command(&["status", "--json"]).output().unwrap().stdout;
        let bytes =
            serde_json::from_slice::<Value>(&status).unwrap()["rss_bytes"].as_f64().unwrap();
        println!("idle RSS {when}: {:.1} MiB", bytes / f64::from(1 << 20));
    };
    report("after the start");
    // A stranger's messages are stored, and reach no agent.
    for _ in 0..MESSAGES {
        let sent = home.command(&["send", "--from", "stranger", &"word ".repeat(200)]).output();
        assert!(sent.unwrap().status.success());
    }
    report(&format!("after {MESSAGES} messages"));
}
