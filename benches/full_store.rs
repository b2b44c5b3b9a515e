//! The Super-agent with a year's messages in its store, beside one with an empty store.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::time::{Duration, Instant};

use serde_json::Value;
use superterm::config::Config;
use superterm::superagent::engine::{Choice, Engine, Receipt, Routing};
use superterm::superagent::model::*;
use superterm::superagent::now;
use superterm::superagent::store::Store;
use support::{Screen, Workbench};

const MESSAGES: u64 = 100_000;
/// One message in so many becomes a Ticket.
const PER_TICKET: u64 = 20;
const ROUNDS: usize = 31;

/// Through the real engine, so that the records are as it writes them.
fn fill(store: &mut Store) {
    let settings = Config::defaults().unwrap().superagent;
    let mut engine = Engine::new(now(), store.load().unwrap(), settings);
    for number in 1..=MESSAGES {
        let is_request = number % PER_TICKET == 0;
        let standing = if is_request { Standing::Trusted } else { Standing::Person };
        let message = Message {
            key: number.to_string(),
            thread: Thread(format!("local:{}", number / PER_TICKET)),
            sender: Sender { id: "local:somebody".into(), standing, name: None },
            text: format!("{} number{number}.", "some words ".repeat(40)),
            addressed: is_request,
            missed: false,
            ticket: None,
            origin: None,
            loose: false,
            resources: Vec::new(),
        };
        let message = engine.receive(now(), message).unwrap();
        if is_request {
            engine.advance(now());
            let (action, reason, title) = (Some(Choice::Accept), "asked".into(), "A job".into());
            let routing = Routing { message, action, reason, title, ..Routing::default() };
            let ticket = engine.route(now(), &routing).unwrap().1.unwrap();
            engine.router_finished(now(), Ok(()));
            engine.stop(now(), ticket).unwrap();
            engine.advance(now());
            engine.delivered(now(), ticket, Ok(Receipt::default()));
        }
        if number % 500 == 0 {
            store.commit(&engine.take_changes()).unwrap();
        }
    }
}

/// Turns its Super-agent off when dropped.
struct Subject(Workbench);

impl Subject {
    fn new(is_full: bool) -> Self {
        let subject = Self(Workbench::new());
        subject.0.run(&["super", "on"]);
        let log = subject.status()["log"].as_str().unwrap().to_owned();
        subject.0.run(&["super", "off"]);
        if is_full {
            fill(&mut Store::open(&std::path::Path::new(&log).with_file_name("store.db")).unwrap());
        }
        subject
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.0.run(&["super", "status", "--json"])).unwrap()
    }

    fn time(&self, args: &[&str]) -> f64 {
        let began = Instant::now();
        self.0.run(args);
        began.elapsed().as_secs_f64() * 1000.0
    }

    fn start(&self) -> f64 {
        self.0.run(&["super", "off"]);
        self.time(&["super", "on"])
    }

    fn memory(&self) -> f64 {
        self.status()["rss_bytes"].as_f64().unwrap() / f64::from(1 << 20)
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.0.output(&["super", "off", "--interrupt"], b"");
    }
}

/// From the keys until the panel shows what the Super-agent has sent it, in milliseconds.
fn open_panel(subject: &Subject, screen: &Screen) -> f64 {
    // The session would else draw what it was sent the last time.
    subject.0.run(&["super", "off"]);
    screen.lose("Sup on");
    subject.0.run(&["super", "on"]);
    screen.see("Sup on");
    let began = Instant::now();
    screen.prefix("U");
    while !screen.text().contains("Router asleep") {
        assert!(began.elapsed() < Duration::from_secs(10), "{}", screen.text());
        std::thread::sleep(Duration::from_micros(200));
    }
    let time = began.elapsed().as_secs_f64() * 1000.0;
    screen.send("q");
    screen.lose("Health");
    time
}

/// The two take turns, so that the machine's mood weighs on both.
fn compare(name: &str, measure: impl Fn(usize) -> f64) {
    let mut values = [Vec::new(), Vec::new()];
    for side in (0..2).cycle().take(2 * ROUNDS) {
        values[side].push(measure(side));
    }
    let [empty, full] = values.map(|mut values| {
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    });
    println!("| {name} | {empty:.1} | {full:.1} | {:.2} |", full / empty);
}

fn main() {
    let subjects = [false, true].map(Subject::new);
    println!("| Median of {ROUNDS} | Empty | {MESSAGES} messages | Ratio |\n|---|--:|--:|--:|");
    compare("Start, ms", |side| subjects[side].start());
    let screens = subjects.each_ref().map(|subject| subject.0.attach());
    compare("Opening the panel, ms", |side| open_panel(&subjects[side], &screens[side]));
    compare("Memory after that, MiB", |side| subjects[side].memory());
    compare("A search of all, ms", |side| subjects[side].time(&["super", "search", "number1."]));
}
