//! Ending a pane's program, its foreground job and an agent's tools, and nothing that the user
//! detached.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::Pty;
use super::process::{self, Process};

/// Each signal, and how long programs get to act on it.
const STEPS: [(Signal, Duration); 3] = [
    (Signal::HUP, Duration::from_millis(700)),
    (Signal::TERM, Duration::from_millis(1300)),
    (Signal::KILL, Duration::from_millis(1000)),
];

impl Pty {
    /// `agent` is the agent that runs here, if one does. Agents start their tools in sessions of
    /// their own, so those are found by descent. `done` is called from another thread.
    pub fn end(self, agent: Option<u32>, done: impl FnOnce() + Send + 'static) {
        let (leader, foreground) = (self.pid(), self.foreground());
        let Self { device, mut child, path, slave } = self;
        let master = device.fd.into_inner();
        thread::spawn(move || {
            let everyone = process::all();
            // An agent that has gone may have left its id to a stranger.
            let is_agent = |it: &&Process| Some(it.pid) == agent && it.session == leader;
            let agent = everyone.iter().filter(is_agent).map(|agent| agent.pid).collect();
            let tools = process::with_descendants(&everyone, agent);
            let tool_sessions: HashSet<u32> = (everyone.iter())
                .filter(|process| tools.contains(&process.pid) && process.session != leader)
                .map(|process| process.session)
                .collect();
            let in_job = |process: &Process| {
                (process.group == leader || Some(process.group) == foreground)
                    // What `nohup` started ignores the hang-up and has let go of the terminal.
                    && (!process::ignores_hangup(process.pid) || process::uses(process.pid, &path))
            };
            let mut known: HashSet<u32> = everyone.iter().map(|process| process.pid).collect();
            let mut left: Vec<Process> = everyone;
            left.retain(|process| {
                process.pid == leader
                    || tools.contains(&process.pid)
                    || tool_sessions.contains(&process.session)
                    || in_job(process)
            });
            drop((master, slave));

            for (signal, patience) in STEPS {
                if signal != Signal::HUP && !left.is_empty() {
                    let mut later = process::all();
                    if signal == Signal::KILL && left.iter().any(|process| process.pid == leader) {
                        hang_up_on_jobs(&later, leader);
                    }
                    // A job that is still there may have gone on to its next program.
                    let groups: HashSet<u32> = left.iter().map(|process| process.group).collect();
                    later.retain(|it| groups.contains(&it.group) && known.insert(it.pid));
                    left.extend(later);
                }
                for process in &left {
                    // Closing the terminal has hung up on the leader. A second SIGHUP would kill
                    // bash before it has saved its history and passed the first on to its jobs.
                    if process.pid == leader && signal == Signal::HUP {
                        continue;
                    }
                    send(process.pid, signal);
                    send(process.pid, Signal::CONT);
                }
                let deadline = Instant::now() + patience;
                while !left.is_empty() && Instant::now() < deadline {
                    thread::sleep(Duration::from_millis(5));
                    child.try_wait();
                    left.retain(Process::is_alive);
                }
            }
            child.wait();
            done();
        });
    }
}

/// Passes the hang-up on in place of a shell that is about to be killed. One that waits for the
/// disk with its history has not got as far as its jobs.
fn hang_up_on_jobs(everyone: &[Process], leader: u32) {
    for job in everyone.iter().filter(|it| it.session == leader && it.pid != leader) {
        send(job.pid, Signal::HUP);
        send(job.pid, Signal::CONT);
    }
}

fn send(pid: u32, signal: Signal) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        rustix::process::kill_process(pid, signal).ok();
    }
}
