//! Accepting a one-line change in a large repository, beside `git status` there.
//!
//! `SUPERTERM_BENCH_FILES` sets the number of files; the default is 200,000.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::path::Path;
use std::time::Instant;

use support::Workbench;

const ROUNDS: usize = 3;

fn main() {
    if !std::env::args().any(|arg| arg == "--bench") {
        return;
    }
    let count = std::env::var("SUPERTERM_BENCH_FILES").map_or(200_000, |it| it.parse().unwrap());
    let bench = Workbench::new();
    bench.write("home/.gitconfig", "[user]\nname = b\nemail = b@localhost\n[gc]\nauto = 0\n");
    let name = |number: usize| format!("d{}/d{}/f{number}.txt", number / 5000, number / 100);
    for number in 0..count {
        bench.write(bench.project().join(name(number)), format!("file {number}\n"));
    }
    let git = |args: &[&str]| {
        assert!(bench.command("git").args(args).output().unwrap().status.success(), "{args:?}");
    };
    for args in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "Start"], &["gc", "-q"]] {
        git(args);
    }

    let mut number = 0;
    // Gives the seconds of `git status`, and of the accept.
    let mut measure = |accept: &[&str]| {
        let all = bench.json(&["worktree", "list"]);
        let worktree = Path::new(all[0]["path"].as_str().unwrap());
        number += 1;
        bench.write(worktree.join(name(number)), "changed\n");
        // What making the worktree wrote is not the accept's to wait for.
        rustix::fs::sync();
        git(&["status"]);
        let status = median((0..5).map(|_| seconds(|| git(&["status"]))).collect());
        let accepted = seconds(|| assert!(bench.run(accept).starts_with("Merged 1 file")));
        assert_eq!(bench.read(bench.project().join(name(number))), "changed\n");
        (status, accepted)
    };
    let mut of_handoffs = Vec::new();
    for id in 1..=ROUNDS {
        // No agent is installed, so the run fails and leaves its worktree.
        bench.fail(&["handoff", "new", "goal", "--criteria", "c", "--agent", "pi"]);
        of_handoffs.push(measure(&["handoff", "accept", &id.to_string()]));
        assert_eq!(bench.run(&["worktree", "list"]), "");
    }
    bench.run(&["pane", "new", "--worktree", "work"]);
    let of_worktree = (0..ROUNDS).map(|_| measure(&["worktree", "accept", "work"])).collect();

    println!("{count} files, median of {ROUNDS}\n");
    println!("| Command | Seconds | `git status` | Ratio |\n|---|--:|--:|--:|");
    for (command, rounds) in [("handoff accept", of_handoffs), ("worktree accept", of_worktree)] {
        let (status, accept): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
        let (status, accept) = (median(status), median(accept));
        println!("| `{command}` | {accept:.2} | {status:.2} | {:.1}x |", accept / status);
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
