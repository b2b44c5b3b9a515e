//! What a streamed reply costs the server, and what finished work adds to its start. It needs Linux.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use support::streaming::{LAST_WORDS, bytes_stored, with_streaming_agent};
use support::{Screen, Workbench};

const IDLE_KEYS: u32 = 100;
const STARTS: usize = 15;
/// Each key is another letter, so that no redraw can pass for an echo.
const FIRST_KEY: u32 = '一' as u32;
/// What a view's border says when its work is over.
const DONE: &str = "✓ done";
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
struct Work {
    /// None for a task.
    seats: Option<usize>,
    kilobytes: usize,
    pieces: usize,
    /// After each piece, in microseconds.
    pause: u32,
    shape: &'static str,
}

struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    megabytes: f64,
}

/// A session with a pane that echoes, and beside it the view of the work.
struct Trial {
    screen: Screen,
    bench: Workbench,
    work: Work,
    keys: u32,
}

impl Trial {
    fn new(work: Work) -> Self {
        let bench = with_streaming_agent();
        let screen = bench.attach_sized(200, 50);
        screen.enter("stty raw -echo; echo ECHO''ING; cat");
        screen.see("ECHOING");
        if let Some(seats) = work.seats {
            let mut command = ["group", "new", "g"].map(String::from).to_vec();
            command.extend((0..seats).map(|_| bench.run(&["pane", "new", "--tab"])));
            bench.run(&command.iter().map(String::as_str).collect::<Vec<_>>());
            bench.run(&["group", "open", "g"]);
            screen.see("Ask the group");
            screen.send("\x12");
            screen.see("1\u{a0}round");
        } else {
            screen.prefix("i");
            screen.see("streams · workspace");
        }
        Self { screen, bench, work, keys: 0 }
    }

    fn prompt(&self) -> String {
        let Work { kilobytes, pieces, pause, shape, .. } = self.work;
        format!("STREAM 0 {pieces} {} {pause} {shape}", kilobytes * 1000 / pieces)
    }

    fn is_done(&self, began: Instant) -> bool {
        assert!(began.elapsed() < PATIENCE, "it is unfinished:\n{}", self.screen.text());
        self.screen.rows()[1].contains(DONE)
    }

    fn cost(self) -> Cost {
        let server = self.bench.server_pid();
        // It is answered once all so far is on disk.
        let saved = || drop(self.bench.panes());
        self.screen.send(format!("\x1b[200~{}\x1b[201~", self.prompt()));
        self.screen.see("STREAM");
        saved();
        let (cpu_before, bytes_before) = (cpu_seconds(server), bytes_stored(server));
        let began = Instant::now();
        self.screen.send("\r");
        while !self.is_done(began) {
            sleep(Duration::from_millis(20));
        }
        let seconds = began.elapsed().as_secs_f64();
        saved();
        let cpu_seconds = cpu_seconds(server) - cpu_before;
        let bytes = bytes_stored(server) - bytes_before + self.empty_log();
        Cost { seconds, cpu_seconds, megabytes: bytes as f64 / 1e6 }
    }

    /// Moves SQLite's log into the store, as the server would later. Gives how much the store grew.
    fn empty_log(&self) -> u64 {
        let store = self.bench.stored("store.db");
        let size = || std::fs::metadata(&store).unwrap().len();
        let before = size();
        rusqlite::Connection::open(&store).unwrap().execute_batch("PRAGMA wal_checkpoint").unwrap();
        size() - before
    }

    /// The times that keys take to echo, first in an idle session and then during the work.
    fn echoes(mut self) -> (Vec<f64>, Vec<f64>) {
        self.screen.prefix("o");
        let idle = (0..IDLE_KEYS).map(|_| self.echo()).collect();
        self.bench.run(&["task", "send", "1", &self.prompt()]);
        let (began, mut busy) = (Instant::now(), vec![self.echo()]);
        while !self.is_done(began) {
            busy.push(self.echo());
        }
        (idle, busy)
    }

    /// In milliseconds.
    fn echo(&mut self) -> f64 {
        self.keys += 1;
        let key = char::from_u32(FIRST_KEY + self.keys).unwrap().to_string();
        let known = self.screen.seen().bytes.len();
        let began = Instant::now();
        self.screen.send(&key);
        loop {
            // Uneven, so that keys do not fall in step with frames.
            sleep(Duration::from_millis((10 + self.keys * 7 % 21).into()));
            assert!(began.elapsed() < PATIENCE, "no echo on\n{}", self.screen.text());
            let seen = self.screen.seen();
            if let Some(at) =
                seen.bytes[known..].windows(key.len()).position(|it| it == key.as_bytes())
            {
                let read = seen.reads.partition_point(|(end, _)| *end < known + at + key.len());
                return (seen.reads[read].1 - began).as_secs_f64() * 1e3;
            }
        }
    }
}

/// Of all its threads, without its children.
fn cpu_seconds(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    ticks.map(|count| count.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// The proportional set size, in MB.
fn memory(pid: u32) -> f64 {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let kib = maps.split_once("Pss:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() * 1024.0 / 1e6
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints a row.
fn measure(work: Work) -> Cost {
    let Work { seats, kilobytes, pieces, pause, shape } = work;
    let cost = Trial::new(work).cost();
    // A group's view has a tab to itself.
    let echo =
        seats.is_none().then(|| Trial::new(work).echoes()).map_or("| ".into(), |(idle, busy)| {
            let slowest = busy.iter().copied().fold(0.0, f64::max);
            format!("{:.2} | {slowest:.1} ", median(busy) / median(idle))
        });
    let who = seats.map_or(String::new(), |seats| format!("{seats} seats, each "));
    println!(
        "| {who}{kilobytes} KB of {shape} in {pieces} pieces, {} ms apart | {:.1} | {:.2} | {:.2} | {echo}|",
        f64::from(pause) / 1e3,
        cost.seconds,
        cost.cpu_seconds,
        cost.megabytes,
    );
    cost
}

fn measure_with_ten_times(work: Work) {
    let small = measure(work);
    let large = measure(Work { kilobytes: work.kilobytes * 10, pieces: work.pieces * 10, ..work });
    println!(
        "| The last row ÷ the one before | {:.1} | {:.1} | {:.1} | | |",
        large.seconds / small.seconds,
        large.cpu_seconds / small.cpu_seconds,
        large.megabytes / small.megabytes,
    );
}

/// A session that is not running, with hand-offs of 200 steps of 2 KB and a report of 2 KB. One is
/// carried out, and the others are copies of it.
fn with_handoffs(count: u32) -> Workbench {
    let bench = with_streaming_agent();
    bench.run(&["session", "start"]);
    if count == 0 {
        bench.kill_server(Signal::TERM);
        return bench;
    }
    let goal = "STREAM 200 100 20 0 markdown";
    bench.run(&["handoff", "new", goal, "--criteria", "None"]);
    assert!(bench.run(&["handoff", "show", "1"]).contains(LAST_WORDS));
    bench.kill_server(Signal::TERM);
    let copy =
        "WITH RECURSIVE copies(new) AS (SELECT 2 UNION SELECT new + 1 FROM copies WHERE new < ?)
        INSERT INTO documents SELECT kind, new, part, CASE kind
            WHEN 'run' THEN json_set(json, '$.id', new)
            WHEN 'handoff' THEN json_set(json, '$.id', new, '$.attempt.task', new)
            ELSE json END
        FROM copies CROSS JOIN documents WHERE id = 1";
    rusqlite::Connection::open(bench.stored("store.db")).unwrap().execute(copy, [count]).unwrap();
    assert_eq!(bench.json(&["handoff", "list"]).len(), count as usize);
    bench.kill_server(Signal::TERM);
    bench
}

fn measure_starts() {
    println!("\n| Finished hand-offs | Start, ms | ÷ none | Server's memory, MB | ÷ none |");
    println!("|---|--:|--:|--:|--:|");
    let mut rows = [0, 30, 300].map(|count| (count, with_handoffs(count), Vec::new(), Vec::new()));
    for _ in 0..STARTS {
        for (_, bench, times, sizes) in &mut rows {
            let began = Instant::now();
            // It starts the server, and is answered once the store has been read.
            bench.run(&["pane", "new"]);
            times.push(began.elapsed().as_secs_f64() * 1e3);
            sizes.push(memory(bench.server_pid()));
            bench.run(&["session", "kill"]);
        }
    }
    let mut empty = None;
    for (count, _, times, sizes) in rows {
        let (time, size) = (median(times), median(sizes));
        let (empty_time, empty_size) = *empty.get_or_insert((time, size));
        let (slower, larger) = (time / empty_time, size / empty_size);
        println!("| {count} | {time:.1} | {slower:.2} | {size:.1} | {larger:.2} |");
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    if !has("--bench") {
        return;
    }
    if !has("start") {
        println!(
            "| Work, with its view open | Seconds | CPU s | MB written | Echo ÷ idle, p50 | Slowest echo, ms |"
        );
        println!("|---|--:|--:|--:|--:|--:|");
        let task = Work { seats: None, kilobytes: 20, pieces: 1000, pause: 500, shape: "markdown" };
        measure(Work { pieces: 4000, pause: 2000, ..task });
        measure_with_ten_times(Work { kilobytes: 200, pieces: 10_000, ..task });
        measure(Work { kilobytes: 2000, pieces: 100_000, pause: 0, ..task });
        measure_with_ten_times(Work { shape: "paragraph", ..task });
        measure_with_ten_times(Work { seats: Some(6), ..task });
    }
    if !has("replies") {
        measure_starts();
    }
}
