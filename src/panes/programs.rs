//! Opening panes and starting their programs, also for a saved session.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::runtime::Handle;

use super::link::Link;
use super::source::{Source, Starting};
use super::start::{self, Opening, Start, Started};
use super::{Event, Panes, wake};
use crate::agent::catalog::Catalog;
use crate::command::NewPane;
use crate::daemon::{attempt, off_loop};
use crate::place::Place;
use crate::protocol::PaneId;
use crate::ssh::Asker;
use crate::ssh::pane::RemotePane;
use crate::term::{Size, Terminal, inert};
use crate::workbench::{Launch, Pane, Placement, Program, SHELL, Saved};

/// After this long, a pane says that it waits to start, and a restore goes on without an answer.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long an agent that is resumed waits for its last process to let go of the conversation.
const ENDING_TIME: Duration = Duration::from_secs(3);

impl Launch {
    pub fn of(new: &NewPane, catalog: &Catalog) -> Result<Self> {
        let agent = new.agent.as_deref().map(|name| catalog.get(name)).transpose()?;
        Ok(match (agent.map_or(SHELL, |agent| &agent.name), &new.command[..]) {
            (SHELL, [_, ..]) => Self::Command(new.command.clone()),
            (name, args) => Self::Agent { name: name.into(), args: args.into() },
        })
    }
}

impl Panes {
    /// Opens a pane on this machine. A program that cannot start still gets one, which says why.
    pub fn open(
        &mut self,
        new: &NewPane,
        directory: PathBuf,
        placement: Placement,
        opening: Opening,
    ) -> Result<PaneId> {
        let id = self.add(new, Place::here(directory), placement)?;
        self.start(id, opening);
        Ok(id)
    }

    /// Puts a pane in a tab, with nothing started.
    pub fn add(
        &mut self,
        new: &NewPane,
        place: Place<RemotePane>,
        placement: Placement,
    ) -> Result<PaneId> {
        self.workbench.check_placement(placement)?;
        let id = self.create(new, place)?;
        self.workbench.put(id, placement)?;
        if let Placement::Beside(target, axis) = placement {
            self.workbench.tab_of_mut(id)?.shape_split(id, target, axis, new);
        }
        self.fit();
        Ok(id)
    }

    /// Makes a pane that is in no tab and not started.
    pub fn create(&mut self, new: &NewPane, place: Place<RemotePane>) -> Result<PaneId> {
        let launch = Launch::of(new, &self.session.catalog)?;
        ensure!(
            new.env.is_empty() || place.host().is_none(),
            "a pane on a host takes no variables"
        );
        let name = self.workbench.check_pane_name(new.name.as_deref().unwrap_or_default(), None)?;
        let id = self.workbench.next_pane_id()?;
        let terminal = Terminal::new(Size { cols: 2, rows: 1 }, self.session.config.history_lines);
        self.workbench_mut().panes.insert(
            id,
            Pane { name, given: new.env.clone(), ..Pane::new(id, launch, place, terminal) },
        );
        Ok(id)
    }

    /// Starts the program of a pane on this machine. What is typed meanwhile waits for it.
    pub fn start(&mut self, id: PaneId, opening: Opening) {
        let check_wake = wake::begin(self, id);
        let is_ending = self.links.is_ending_processes();
        let Ok(pane) = self.workbench_mut().pane_mut(id) else { return };
        pane.inheritance = opening.environment.or(pane.inheritance.take());
        let Some(directory) = pane.place.local() else { return };
        let start =
            Start::of(pane, directory, opening.typed, opening.may_move && check_wake.is_none());
        let now = Instant::now();
        pane.terminal.reset_modes();
        pane.shell.restart();
        pane.tracker.reset();
        pane.offer = pane.command.take().or(pane.offer.take());
        pane.seen = None;
        pane.has_given_up = false;
        pane.last_output = now;
        pane.program = Program::Starting;
        if pane.resume.as_mut().is_some_and(|resume| std::mem::take(&mut resume.in_turn)) {
            pane.interrupt();
        }

        let delay = if is_ending && pane.resume.is_some() { ENDING_TIME } else { Duration::ZERO };
        let starting = Starting::new(now, now + delay + PATIENCE);
        let is_wanted = starting.watch();
        let stands_in = pane.launch.is_shell() && pane.resume.is_some();
        self.links.all.insert(id, Link { stands_in, ..Link::new(Source::Starting(starting)) });
        let session = self.session.clone();
        let ended =
            (!delay.is_zero()).then(|| tokio::time::timeout(delay, self.links.processes_ended()));
        self.jobs.look(
            move |off_loop| {
                if let Some(ended) = ended {
                    Handle::current().block_on(ended).ok();
                }
                let run = || {
                    check_wake.map_or(Ok(()), |check| check(&session, off_loop))?;
                    start.run(&session, &is_wanted, off_loop)
                };
                (attempt("starting a program", run), is_wanted)
            },
            move |panes, (started, is_wanted)| match started {
                Ok(started) if is_wanted.has_changed().is_err() => {
                    let ending = panes.links.count_ending();
                    started.pty.end(None, || drop(ending));
                }
                Ok(started) => panes.take_program(id, started),
                Err(_) if is_wanted.has_changed().is_err() => {}
                Err(error) => panes.fail_start(id, &error),
            },
        );
    }

    fn take_program(&mut self, id: PaneId, started: Started) {
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        let Started { pty, directory, typed_path, environment, size, secret, feed } = started;
        if pane.terminal.size() != size {
            pty.resize(pane.terminal.size(), self.outer.host.cell_pixels);
        }
        pane.terminal.expect_marks(secret.as_ref().map(|secret| secret.text.clone()));
        pane.program = Program::Running { pid: pty.pid(), job: None };
        pane.place.move_to(directory);
        pane.typed_path = typed_path;
        pane.environment = environment;
        pane.inheritance = None;
        pane.last_output = Instant::now();
        if let Source::Starting(start) = std::mem::replace(&mut link.source, Source::Local(pty)) {
            link.source.send(&start.input);
        }
        link.secret = secret;
        link.feed = feed;
        link.used(pane.last_output);
        self.is_changed = true;
        self.look_up_branch(id);
        self.answer_waits();
        // It may have ended before it was known.
        self.collect_exits();
    }

    fn fail_start(&mut self, id: PaneId, error: &anyhow::Error) {
        if wake::fall_back(self, id, &format!("{error:#}")) {
            return;
        }
        let stood_in = self.links.all.remove(&id).is_some_and(|link| link.stands_in);
        match self.workbench.pane_mut(id) {
            Ok(pane) if stood_in => {
                pane.cut_short = pane.resume.take();
                self.start(id, Opening::default());
            }
            _ => self.show_exit(id, "cannot start", &format!("cannot start: {error:#}")),
        }
    }

    /// Makes a pane whose start is slow say what it waits for.
    pub(super) fn show_waiting(&mut self, id: PaneId) {
        let Ok(pane) = self.workbench_mut().pane_mut(id) else { return };
        pane.program = Program::Waiting;
        let directory = inert::line(&pane.place.text());
        let notice = format!("Waiting for {directory} to answer. Close this pane to give up.\r\n");
        self.feed_all(id, notice.as_bytes());
        self.answer_waits();
    }

    /// Runs a pane's program again, or the command that it has on offer.
    pub fn retry(&mut self, id: PaneId, asker: Asker) -> Result<()> {
        if self.type_offer(id, b"\r") {
            return Ok(());
        }
        let pane = self.workbench.pane(id)?;
        ensure!(!pane.is_live(), "pane {id} is still running");
        if pane.host().is_some() {
            self.retry_remote(id, asker);
        } else {
            self.start(id, Opening::NEARBY);
        }
        Ok(())
    }

    /// Ends the pane's program if it runs, and starts it again with its conversation.
    pub fn restart(&mut self, id: PaneId, asker: Asker) -> Result<()> {
        self.inspect(id);
        let pane = self.workbench.pane_mut(id)?;
        if pane.is_live() {
            ensure!(pane.host().is_none(), "pane {id} is on a host; end its program there first");
            pane.keep_conversation();
            self.end_program(id);
            self.mark_ended(id, "restarted", "was restarted");
        }
        self.retry(id, asker)
    }

    /// Ends a pane's program, and starts another on an empty screen.
    pub fn replace(
        &mut self,
        id: PaneId,
        launch: Launch,
        given: Vec<(String, String)>,
        directory: PathBuf,
        opening: Opening,
    ) -> Result<()> {
        ensure!(
            self.workbench.pane(id)?.host().is_none(),
            "pane {id} is on a host, and this works only on this machine"
        );
        self.end_program(id);
        let limit = self.session.config.history_lines;
        let pane = self.workbench_mut().pane_mut(id)?;
        let terminal = Terminal::new(pane.terminal.size(), limit);
        let fresh = Pane::new(id, launch, Place::here(directory), terminal);
        *pane =
            Pane { name: pane.name.take(), lead: pane.lead, synced: pane.synced, given, ..fresh };
        self.links.closing.remove(&id);
        self.events.push(Event::TerminalReplaced);
        self.start(id, opening);
        Ok(())
    }

    /// Types the command that a pane has on offer at its prompt; says whether it did.
    pub fn type_offer(&mut self, id: PaneId, then: &[u8]) -> bool {
        let Ok(pane) = self.workbench.pane(id) else { return false };
        // Without a bracketed paste, a line break would run it.
        let is_safe = |line: &String| {
            pane.terminal.modes().bracketed_paste
                || !line.contains(char::is_control)
                || !then.is_empty()
        };
        let Some(line) = pane.offer.clone().filter(is_safe) else { return false };
        self.type_into(id, |modes| [&modes.encode_paste(line.as_bytes()), then].concat()).is_ok()
    }

    /// Brings a saved session back, before the loop begins.
    pub async fn restore(&mut self, saved: Saved) {
        let size = self.outer.size;
        self.workbench = saved.restore(|| Terminal::new(size, self.session.config.history_lines));
        if let Ok(tab) = self.workbench.tab_mut(self.workbench.current_tab) {
            tab.size = size;
        }
        self.fit();
        super::ports::resume_forwards(self);
        let resuming = self.find_resuming().await;
        for id in self.workbench.panes.keys().copied().collect::<Vec<_>>() {
            self.recall_scrollback(id, resuming.contains(&id));
            self.revive(id);
        }
    }

    async fn find_resuming(&self) -> BTreeSet<PaneId> {
        let mut looks = Vec::new();
        for pane in self.workbench.panes.values().filter(|pane| !pane.is_asleep()) {
            let Some(will_resume) = start::resumption(pane) else { continue };
            let session = self.session.clone();
            let look = off_loop(move |off_loop| Ok(will_resume(&session, off_loop)));
            looks.push((pane.id, tokio::spawn(tokio::time::timeout(PATIENCE, look))));
        }
        let mut resuming = BTreeSet::new();
        for (id, look) in looks {
            resuming.extend(matches!(look.await, Ok(Ok(Ok(true)))).then_some(id));
        }
        resuming
    }

    /// Shells and agents come back by themselves; another command might do harm twice.
    fn revive(&mut self, id: PaneId) {
        let Ok(pane) = self.workbench.pane(id) else { return };
        if pane.is_asleep() {
            return self.look_up_branch(id);
        }
        let is_remote = pane.host().is_some();
        let starts = pane.launch.is_shell()
            || matches!(pane.launch, Launch::Agent { .. })
            || pane.resume.is_some();
        if let Some(line) = &pane.offer {
            let line = line.replace(char::is_control, " ");
            let notice =
                format!("\x1b[1m{line}: not run again\x1b[m\r\nPress Up to get it back.\r\n");
            self.feed_all(id, notice.as_bytes());
        }
        if is_remote {
            self.connect(id, Asker::nobody(), None);
        } else if starts {
            self.start(id, Opening::default());
        } else {
            self.show_exit(id, "not run again", "has not been run since the server stopped");
        }
    }
}
