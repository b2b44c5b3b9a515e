//! The processes that the benchmark started: what they cost, and ending them.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{self, Pid, Signal, WaitOptions};

/// Keeps servers among our descendants when they become daemons.
pub fn adopt_orphans() -> rustix::io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))
}

fn directory(pid: Pid) -> PathBuf {
    format!("/proc/{}", pid.as_raw_pid()).into()
}

/// A file of each of a process's threads.
fn of_threads(pid: Pid, file: &str) -> Vec<String> {
    let threads = fs::read_dir(directory(pid).join("task")).into_iter().flatten().flatten();
    threads.flat_map(|thread| fs::read_to_string(thread.path().join(file))).collect()
}

fn children(parent: Pid) -> Vec<Pid> {
    let lists = of_threads(parent, "children").join(" ");
    lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}

fn descendants(parent: Pid) -> Vec<Pid> {
    children(parent).into_iter().flat_map(|pid| [vec![pid], descendants(pid)].concat()).collect()
}

/// A generation at a time: the id of a child cannot be reused until it has been waited for.
pub fn end_descendants() {
    while let generation @ [_, ..] = &children(process::getpid())[..] {
        for &pid in generation {
            process::kill_process(pid, Signal::KILL).ok();
            process::waitpid(Some(pid), WaitOptions::empty()).ok();
        }
    }
}

fn number(text: &str, place: usize) -> f64 {
    text.split_whitespace().nth(place).and_then(|word| word.parse().ok()).unwrap_or(0.0)
}

fn memory_mib(pid: Pid) -> f64 {
    let maps = fs::read_to_string(directory(pid).join("smaps_rollup")).unwrap_or_default();
    maps.split_once("Pss:").map_or(0.0, |kib| number(kib.1, 0) / 1024.0)
}

/// In MiB, measured as in [`Usage`].
pub fn memory_of_descendants() -> f64 {
    descendants(process::getpid()).into_iter().map(memory_mib).sum()
}

/// Summed over live threads, since their start.
#[derive(Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub wake_ups: f64,
    /// Proportional set size, which splits a shared page between those that map it.
    pub memory_mib: f64,
}

impl Usage {
    pub fn of(binary: &Path) -> Self {
        let runs_binary =
            |pid: &Pid| fs::read_link(directory(*pid).join("exe")).is_ok_and(|exe| exe == binary);
        let mut usage = Self::default();
        for pid in descendants(process::getpid()).into_iter().filter(runs_binary) {
            for schedule in of_threads(pid, "schedstat") {
                usage.cpu_seconds += number(&schedule, 0) / 1e9;
                usage.wake_ups += number(&schedule, 2);
            }
            usage.memory_mib += memory_mib(pid);
        }
        usage
    }

    pub fn wake_ups_since(&self, earlier: &Self) -> f64 {
        // A thread that ends takes its count with it.
        (self.wake_ups - earlier.wake_ups).max(0.0)
    }
}
