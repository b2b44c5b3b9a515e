//! How long the inbox takes to open with 10 sessions and 200 agents, beside the list of one
//! session's panes.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::time::{Duration, Instant};

use support::{Screen, Workbench};

const SESSIONS: usize = 10;
const AGENTS: usize = 20;
const ROUNDS: usize = 31;

/// From the keys to `text` on the screen, in milliseconds: the median and the most.
fn time_to_open(screen: &Screen, key: &str, text: &str) -> (f64, f64) {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        screen.prefix(key);
        while !screen.text().contains(text) {
            assert!(began.elapsed() < Duration::from_secs(10), "{}", screen.text());
            std::thread::sleep(Duration::from_micros(200));
        }
        times.push(began.elapsed().as_secs_f64() * 1000.0);
        screen.send("\x03");
        screen.lose(text);
    }
    times.sort_by(f64::total_cmp);
    (times[ROUNDS / 2], times[ROUNDS - 1])
}

fn main() {
    let bench = Workbench::new();
    let blocked = r"printf 'May I?\033]7501;state=blocked:kind=permission\033\\'; cat";
    for session in (0..SESSIONS).map(|number| format!("project-{number}")) {
        for _ in 0..AGENTS {
            bench.run(&[
                "-s",
                &session,
                "pane",
                "new",
                "--tab",
                "--no-focus",
                "--",
                "sh",
                "-c",
                blocked,
            ]);
        }
    }
    let mut attach = bench.command(support::BINARY);
    attach.args(["-s", "project-9"]);
    let screen = Screen::start(attach, 200, 50);
    screen.see(&format!("▲ {} blocked", SESSIONS * AGENTS));

    let panes = time_to_open(&screen, "w", "Esc close");
    println!("| What opens | Median, ms | Most, ms | ÷ list of panes |\n|---|--:|--:|--:|");
    for (name, (median, most)) in [
        ("One session's list of panes", panes),
        ("The inbox", time_to_open(&screen, "b", "▲ approval")),
        ("The inbox, with another session's preview", time_to_open(&screen, "b", "May I?")),
    ] {
        println!("| {name} | {median:.1} | {most:.1} | {:.1} |", median / panes.0);
    }
}
