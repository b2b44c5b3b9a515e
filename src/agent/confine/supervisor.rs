//! Ends every process of a run.
//!
//! The CLIs start their tools in new sessions, so a process group does not hold them. Being a
//! process of its own, this also cleans up after a server that was killed.

use std::convert::Infallible;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions};

use super::keeper;
use crate::git::guard::Guard;
use crate::pty::process::{self, Process};
use crate::store;

/// How long processes get to act on SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// A process of another user, or one stuck in the kernel, cannot be ended.
const GIVE_UP: Duration = Duration::from_secs(10);
/// Only on Linux can orphans become our children.
const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");
/// Elsewhere they are known by this variable, which has a value of its own for each run.
const MARK: &str = "SUPERTERM_SUPERVISOR";

enum End {
    /// `alone` if it is certain that the command left nothing running.
    Exited {
        status: ExitStatus,
        alone: bool,
    },
    Abandoned,
}

/// `policy` is the file of one that needs a keeper, and `guard` the record of the run's git guard.
pub fn run(
    mut command: Command,
    scratch: &[PathBuf],
    policy: Option<&Path>,
    guard: Option<&Path>,
) -> Result<Infallible> {
    // Away from any terminal, so that a run can neither prompt on one nor type into it.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut keeper = policy.map(keeper::start).transpose()?;
    let mark = (!ADOPTS_ORPHANS).then(|| uuid::Uuid::new_v4().to_string());
    command.envs(mark.iter().map(|mark| (MARK, mark)));
    let child = Pid::from_child(&command.spawn()?);

    let (exited, end) = mpsc::channel();
    let abandoned = exited.clone();
    thread::spawn(move || {
        while let Ok(Some((pid, status))) =
            retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))
        {
            if pid == child {
                if let Some(mut keeper) = keeper.take() {
                    keeper.kill().and_then(|()| keeper.wait()).ok();
                }
                let childless =
                    matches!(rustix::process::wait(WaitOptions::NOHANG), Err(Errno::CHILD));
                let alone = childless && ADOPTS_ORPHANS;
                let _ = exited
                    .send(End::Exited { status: ExitStatus::from_raw(status.as_raw()), alone });
            }
        }
    });
    thread::spawn(move || {
        // The writing end of a pipe wakes `poll` only when the reading end is closed.
        let stderr = io::stderr();
        let _ = retry_on_intr(|| {
            rustix::event::poll(&mut [PollFd::new(&stderr, PollFlags::HUP)], None)
        });
        let _ = abandoned.send(End::Abandoned);
    });

    let (status, alone) = match end.recv() {
        Ok(End::Exited { status, alone }) => (status, alone),
        Ok(End::Abandoned) | Err(_) => (ExitStatus::from_raw(libc::SIGTERM), false),
    };
    if alone || end_descendants(std::process::id(), mark.as_deref()) {
        guard.into_iter().for_each(Guard::note_end);
    }
    for directory in scratch {
        store::remove_tree(directory).ok();
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or_default()))
}

/// Says whether all have ended.
fn end_descendants(of: u32, mark: Option<&str>) -> bool {
    let began = Instant::now();
    let mut doomed = Vec::new();
    while began.elapsed() < GIVE_UP {
        doomed.retain(Process::is_alive);
        let known = doomed.len();
        add_descendants(&mut doomed, of, mark);
        if doomed.is_empty() {
            return true;
        }
        let (signal, targets) = match began.elapsed() < GRACE {
            true => (Signal::TERM, &doomed[known..]),
            false => (Signal::KILL, &doomed[..]),
        };
        for pid in targets.iter().filter_map(|process| Pid::from_raw(process.pid as i32)) {
            let _ = rustix::process::kill_process(pid, signal);
        }
        thread::sleep(Duration::from_millis(10));
    }
    false
}

/// Adds the processes that have the mark, and those whose parent or session is `us` or is found.
fn add_descendants(found: &mut Vec<Process>, us: u32, mark: Option<&str>) {
    let mut others = process::all();
    others.retain(|other| other.pid != us && found.iter().all(|known| known.pid != other.pid));
    if let Some(mark) = mark.map(|mark| format!("{MARK}={mark}")) {
        found.extend(others.extract_if(.., |other| process::has_variable(other.pid, &mark)));
    }
    loop {
        let ours = |pid| pid == us || found.iter().any(|known| known.pid == pid);
        let next: Vec<_> =
            others.extract_if(.., |other| ours(other.parent) || ours(other.session)).collect();
        if next.is_empty() {
            return;
        }
        found.extend(next);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    use super::*;

    /// A process whose parent has gone, and which has a child without the mark.
    fn orphan_and_child(mark: &str) -> [Process; 2] {
        let script = "sh -c 'env -i sleep 100 & echo $$ $!; wait' &";
        let mut shell = Command::new("sh");
        let shell = shell.args(["-c", script]).env(MARK, mark).stdout(Stdio::piped());
        let (mut shell, mut ids) = (shell.spawn().unwrap(), String::new());
        BufReader::new(shell.stdout.take().unwrap()).read_line(&mut ids).unwrap();
        shell.wait().unwrap();
        let ids = ids.trim().split_once(' ').unwrap();
        [ids.0, ids.1].map(|id| process::find(id.parse().unwrap()).unwrap())
    }

    #[test]
    #[cfg_attr(target_os = "macos", ignore = "the system's own programs may hide their variables")]
    fn where_orphans_are_not_adopted_those_of_one_run_are_ended_by_its_mark() {
        let marks = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
        let [ours, others] = marks.each_ref().map(|mark| orphan_and_child(mark));
        end_descendants(u32::MAX, Some(&marks[0]));
        let alive = [ours, others].map(|family| family.map(|process| process.is_alive()));
        end_descendants(u32::MAX, Some(&marks[1]));
        assert_eq!(alive, [[false; 2], [true; 2]]);
    }
}
