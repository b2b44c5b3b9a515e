//! The real process is killed at 200 random points.

use std::collections::BTreeSet;
use std::path::Path;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::Bench;
use crate::simulation::Random;
use crate::support::{is_running, signal, until};

const KILLS: usize = 200;
const REQUESTS: usize = 40;

#[test]
fn no_trigger_is_lost_and_no_ticket_or_reply_is_doubled() {
    let (bench, mut random) = (Bench::new(""), Random(7));
    let send = |number: usize| {
        let key = format!("key-{number}");
        bench.output(&["super", "send", "--id", &key, "work"], b"").status.success()
    };
    let mut acknowledged = 0;
    for round in 0..KILLS {
        bench.run(&["super", "on"]);
        let pid = bench.pid();
        // Most kills come early, and some late enough for a Worker to finish.
        let longest = [15, 60, 120, 400][random.below(4) as usize];
        let delay = Duration::from_micros(random.below(longest * 1000));
        thread::scope(|scope| {
            // As a source does, it sends again whatever was not acknowledged.
            let is_due = acknowledged * KILLS <= round * REQUESTS;
            let sender = scope.spawn(move || is_due && send(acknowledged));
            thread::sleep(delay);
            signal(pid, Signal::KILL);
            acknowledged += usize::from(sender.join().unwrap());
        });
        until("it is dead", || !is_running(pid));
    }
    bench.run(&["super", "on"]);
    assert!((acknowledged..REQUESTS).all(send));

    for id in 1..=REQUESTS as u64 {
        let ticket = bench.ticket(id, "done");
        assert!(!Path::new(ticket["directory"].as_str().unwrap()).join("DOUBLED").exists());
    }
    until("every reply has left", || {
        let tickets = bench.json(&["super", "tickets"]);
        tickets.iter().all(|ticket| ticket["replies"][0]["delivery"] == "sent")
    });
    bench.run(&["super", "off"]);
    until("no run is left", || bench.runs().is_empty());

    let (messages, tickets) =
        (bench.json(&["super", "messages"]), bench.json(&["super", "tickets"]));
    let keys: BTreeSet<_> = messages.iter().map(|it| it["message"]["key"].to_string()).collect();
    let titles: BTreeSet<_> = tickets.iter().map(|it| it["title"].to_string()).collect();
    let replies = bench.replies();
    let answered: BTreeSet<_> = replies.iter().map(|it| it["ticket"].as_u64()).collect();
    let counts =
        [messages.len(), keys.len(), tickets.len(), titles.len(), replies.len(), answered.len()];
    assert_eq!(counts, [REQUESTS; 6]);
}
