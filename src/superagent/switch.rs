//! The one switch. Everything here blocks.
//!
//! A file remembers the choice and the last transition; whether a process exists is always read from
//! its lock. Sessions are told of a change by a signal, so none of them polls or watches a file.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::model::Millis;
use super::wire::{Call, Power, Pulse, Request, Status, active};
use crate::pty::process;
use crate::store::{self, Paths, SessionPaths};
use crate::{daemon, protocol};

const FORMAT: u32 = 2;
pub const ANSWER_TIME: Duration = Duration::from_secs(5);
/// Longer than a run takes to end at worst.
pub(super) const EXIT_TIME: Duration = Duration::from_secs(25);
pub const SILENT: &str = "its process does not answer";
pub const STALE: &str = "the Super-agent has changed since you looked; look again";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Record {
    format: u32,
    wanted: bool,
    revision: u64,
    phase: Phase,
    /// When it last left `Off`. Format 1 has none.
    #[serde(default)]
    on_since: Millis,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// With a process, that process is on its way out.
    #[default]
    Off,
    Starting {
        by: u32,
    },
    On,
    Failed(String),
}

#[derive(Debug, Clone)]
pub struct Switch {
    pub paths: Paths,
    /// The session whose server this is. It must not look at its own lock.
    session: Option<String>,
}

impl Switch {
    pub fn new(paths: Paths, session: Option<String>) -> Self {
        Self { paths, session }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.paths.superagent_state().join(name)
    }

    pub fn store(&self) -> PathBuf {
        self.file("store.db")
    }

    pub fn log(&self) -> PathBuf {
        self.file("server.log")
    }

    /// False until it is first turned on. One `stat`, which is all that a session's start pays.
    pub fn is_known(&self) -> bool {
        self.file("switch.json").exists()
    }

    pub fn is_running(&self) -> bool {
        self.paths.superagent().is_ok_and(|place| daemon::holder(&place).is_some())
    }

    fn record(&self) -> Result<Record> {
        let path = self.file("switch.json");
        let record: Record = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Record::default()),
            read => serde_json::from_slice(&read?).unwrap_or_else(|error| Record {
                phase: Phase::Failed(format!("{} is damaged: {error}", path.display())),
                ..Record::default()
            }),
        };
        ensure!(record.format <= FORMAT, "a newer superterm wrote {}", path.display());
        Ok(record)
    }

    pub(super) fn on_since(&self) -> Result<Millis> {
        Ok(self.record()?.on_since)
    }

    pub(super) fn lock(&self, name: &str) -> Result<File> {
        store::create_private(&self.paths.superagent_state())?;
        let lock = File::create(self.file(name))?;
        lock.lock()?;
        Ok(lock)
    }

    pub(super) fn write(&self, wanted: Option<bool>, phase: Phase) -> Result<()> {
        let _lock = self.lock("switch.lock")?;
        let old = self.record()?;
        let wanted = wanted.unwrap_or(old.wanted);
        if (wanted, &phase) != (old.wanted, &old.phase) {
            let was_off = old.phase == Phase::Off || !old.wanted;
            let on_since = if was_off { super::now() } else { old.on_since };
            let record =
                Record { format: FORMAT, wanted, revision: old.revision + 1, phase, on_since };
            store::replace_file(&self.file("switch.json"), &serde_json::to_vec(&record)?)
                .context("cannot store the switch")?;
            self.tell_sessions();
        }
        Ok(())
    }

    /// The servers of the running sessions, but for the caller's own.
    pub fn other_sessions(&self) -> Vec<Pid> {
        let directories = fs::read_dir(self.paths.state.join("sessions")).into_iter().flatten();
        let names = directories.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let others = names.filter(|name| Some(name) != self.session.as_ref());
        others.filter_map(|name| daemon::holder(&self.paths.session(&name).ok()?)).collect()
    }

    fn tell_sessions(&self) {
        let own = self.session.as_ref().map(|_| rustix::process::getpid());
        for pid in self.other_sessions().into_iter().chain(own) {
            kill_process(pid, Signal::URG).ok();
        }
    }

    /// It tells the sessions of a silent process, which they do not notice while it is idle.
    pub fn status(&self) -> Status {
        let mut status = Status::off(self.log());
        if let Err(error) = self.probe(&mut status) {
            status.fail(format!("{error:#}"));
            if self.session.is_none() && status.pid.is_some() {
                self.tell_sessions();
            }
        }
        status
    }

    fn probe(&self, status: &mut Status) -> Result<()> {
        let place = self.paths.superagent()?;
        loop {
            let (record, holder) = (self.record()?, daemon::holder(&place));
            (status.wanted, status.revision.switch) = (record.wanted, record.revision);
            status.pid = holder.map(|pid| pid.as_raw_pid().cast_unsigned());
            let found = match (record.phase, holder) {
                (Phase::Starting { by }, _) if process::find(by).is_some() => Ok(Power::Starting),
                (_, Some(_)) => self.call::<Pulse>(Call::Pulse).map(|pulse| {
                    status.hear(&pulse);
                    status.state
                }),
                (Phase::Off, None) => Ok(Power::Off),
                (Phase::Failed(reason), None) => Err(anyhow::Error::msg(reason)),
                (Phase::Starting { .. }, None) => Err(anyhow::anyhow!("its start was cut short")),
                (Phase::On, None) => Err(anyhow::anyhow!("its process died")),
            };
            let is_leaving = found.as_ref().is_err_and(|error| error.is::<Gone>());
            if is_leaving {
                wait_for_exit(holder, ANSWER_TIME);
            }
            // What was read is of no use if the process came or went meanwhile.
            if self.record()?.revision == record.revision && daemon::holder(&place) == holder {
                status.state = found?;
                return Ok(());
            }
        }
    }

    /// A running process is adopted. `revision` is the one that the user saw.
    pub fn on(&self, revision: Option<&str>) -> Result<Status> {
        let _turn = self.lock("turn.lock")?;
        let status = self.checked_status(revision)?;
        self.start(status)
    }

    /// At a session's start: one try, if the choice was on.
    pub fn resume(&self) -> Result<()> {
        if self.record()?.wanted {
            let _turn = self.lock("turn.lock")?;
            let status = self.status();
            if status.wanted {
                self.start(status)?;
            }
        }
        Ok(())
    }

    fn checked_status(&self, revision: Option<&str>) -> Result<Status> {
        let status = self.status();
        // A silent process tells nothing of its tasks.
        let known = format!("{}.", status.revision.switch);
        let is_current = |seen: &str| match status.state {
            Power::Error => seen.starts_with(&known),
            _ => seen == status.revision.to_string(),
        };
        ensure!(revision.is_none_or(is_current), STALE);
        Ok(status)
    }

    fn start(&self, status: Status) -> Result<Status> {
        let place = self.paths.superagent()?;
        match (status.state, status.pid) {
            (Power::On, _) => return self.write(Some(true), Phase::On).map(|()| self.status()),
            (Power::Stopping, _) => {
                ensure!(wait_for_exit(daemon::holder(&place), EXIT_TIME), "it is still stopping");
            }
            (_, Some(pid)) => bail!(
                "the Super-agent (process {pid}): {}; `superterm super off --interrupt` ends it",
                status.facts()
            ),
            (_, None) => {}
        }
        self.spawn(self.session.is_none() && self.other_sessions().is_empty())
    }

    pub(super) fn spawn(&self, alone: bool) -> Result<Status> {
        self.write(Some(true), Phase::Starting { by: std::process::id() })?;
        let mut command = Command::new(match &self.session {
            Some(name) => self.paths.session(name)?.runtime.join(daemon::LINK),
            None => daemon::installed_path()?,
        });
        command.args(["internal", "super"]);
        command.args(alone.then_some("--alone"));
        if let Err(error) = daemon::spawn(command) {
            self.write(None, Phase::Failed(format!("{error:#}")))?;
            return Err(error.context("the Super-agent cannot start"));
        }
        if matches!(self.record()?.phase, Phase::Starting { .. }) {
            // It died without a word, or another process had the lock.
            self.write(None, Phase::On)?;
        }
        let status = self.status();
        ensure!(status.state == Power::On, "the Super-agent stopped at once: {}", status.facts());
        Ok(status)
    }

    /// Returns once the process is gone. `interrupt` also ends one that does not answer.
    pub fn off(&self, interrupt: bool, revision: Option<&str>) -> Result<Status> {
        let _turn = self.lock("turn.lock")?;
        let status = self.checked_status(revision)?;
        let holder = daemon::holder(&self.paths.superagent()?);
        let process = status.pid.and_then(process::find);
        match (status.state, holder) {
            (Power::On, _) => {
                ensure!(interrupt || status.active_tickets == 0, busy(status.active_tickets));
                let tasks = revision.map(|_| status.revision.tasks);
                self.call::<()>(Call::Stop { interrupt, tasks })?;
            }
            (Power::Error, Some(pid)) => {
                ensure!(interrupt, "{}; `--interrupt` ends it", status.facts());
                kill_process(pid, Signal::TERM).ok();
                if !wait_for_exit(holder, ANSWER_TIME) {
                    // Its runs' supervisors then end them.
                    kill_process(pid, Signal::KILL).ok();
                }
            }
            _ => {}
        }
        self.write(Some(false), Phase::Off)?;
        ensure!(
            process.is_none_or(|process| wait_until(|| !process.is_alive(), EXIT_TIME)),
            "the Super-agent's process has not ended; see {}",
            self.log().display()
        );
        Ok(self.status())
    }

    /// Sends a request, and gives the stream of its answers.
    pub fn connect(&self, call: Call) -> Result<UnixStream> {
        let place = self.paths.superagent()?;
        let mut stream = reach(&place)?;
        stream.set_write_timeout(Some(ANSWER_TIME))?;
        stream.write_all(&protocol::encode(&Request::from(call))?).map_err(unanswered)?;
        Ok(stream)
    }

    pub fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        let waits = matches!(call, Call::Await(_) | Call::TakeOver(_));
        let stream = self.connect(call)?;
        stream.set_read_timeout((!waits).then_some(ANSWER_TIME))?;
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line).map_err(unanswered)?;
        ensure!(line.ends_with('\n'), Gone);
        serde_json::from_str::<Result<T, String>>(&line)?.map_err(anyhow::Error::msg)
    }
}

pub(super) fn busy(count: usize) -> String {
    format!(
        "the Super-agent has {}; `--interrupt` interrupts them and closes, and they carry on at the \
         next start",
        active(count)
    )
}

#[derive(Debug)]
struct Gone;

impl std::fmt::Display for Gone {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("the Super-agent is off; `superterm super on` starts it")
    }
}

impl std::error::Error for Gone {}

fn unanswered(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => anyhow::Error::msg(SILENT),
        _ => Gone.into(),
    }
}

fn reach(place: &SessionPaths) -> Result<UnixStream> {
    let deadline = Instant::now() + ANSWER_TIME;
    loop {
        if let Ok(stream) = UnixStream::connect(&place.socket) {
            return Ok(stream);
        }
        let pid = daemon::holder(place).ok_or(Gone)?;
        ensure!(Instant::now() < deadline, SILENT);
        // Asks for a new socket, in case a cleaner of /tmp took it.
        kill_process(pid, Signal::URG).ok();
        thread::sleep(Duration::from_millis(5));
    }
}

pub(super) fn wait_for_exit(pid: Option<Pid>, patience: Duration) -> bool {
    let process = pid.and_then(|pid| process::find(pid.as_raw_pid().cast_unsigned()));
    process.is_none_or(|process| wait_until(|| !process.is_alive(), patience))
}

pub(super) fn wait_until(mut holds: impl FnMut() -> bool, patience: Duration) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > patience {
            return false;
        }
        thread::sleep((began.elapsed() / 10).max(Duration::from_millis(1)));
    }
    true
}
