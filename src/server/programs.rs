//! Starting panes' programs, and their end.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::link::Link;
use super::source::Source;
use super::{ClientId, Server, restore};
use crate::agent::environment::{self, Feed, Holder};
use crate::agent::headless::homes;
use crate::agent::pane::NEW_SHELL_VARIABLE;
use crate::agent::shell::Secret;
use crate::command::NewPane;
use crate::config::WiringKind;
use crate::protocol::{Departure, PaneId};
use crate::pty::Pty;
use crate::pty::env::Env;
use crate::term::{Size, Terminal};
use crate::workbench::{Launch, Pane, Place, Program, SHELL};

impl Server {
    /// A program that cannot start still gets its pane, which says why.
    pub(super) fn open_pane(
        &mut self,
        new: &NewPane,
        directory: PathBuf,
        place: Place,
    ) -> Result<PaneId> {
        self.workbench.check_place(place)?;
        let id = self.create_pane(new, directory)?;
        self.workbench.put(id, place)?;
        self.fit_panes();
        self.start(id);
        Ok(id)
    }

    pub(super) fn launch_of(&self, new: &NewPane) -> Result<Launch> {
        let agent = new.agent.as_deref().map(|name| self.catalog.get(name)).transpose()?;
        Ok(match (agent.map_or(SHELL, |agent| &agent.name), &new.command[..]) {
            (SHELL, [_, ..]) => Launch::Command(new.command.clone()),
            (name, args) => Launch::Agent { name: name.into(), args: args.into() },
        })
    }

    /// In no tab and not started.
    pub(super) fn create_pane(&mut self, new: &NewPane, directory: PathBuf) -> Result<PaneId> {
        let launch = self.launch_of(new)?;
        let name = self.workbench.check_pane_name(new.name.as_deref().unwrap_or_default(), None)?;
        let id = self.workbench.next_pane_id()?;
        let terminal = Terminal::new(Size { cols: 2, rows: 1 }, self.config.history_lines);
        let environment = new.environment.clone().filter(|_| !launch.is_shell());
        self.workbench
            .panes
            .insert(id, Pane { name, ..Pane::new(id, launch, directory, terminal) });
        self.environments.give(Holder::Pane(id), environment);
        self.changed = true;
        Ok(id)
    }

    /// Shells and agents come back by themselves; another command might do harm twice.
    pub(super) fn revive(&mut self, id: PaneId) {
        let Ok(pane) = self.workbench.pane(id) else { return };
        if pane.remote.is_some() {
            self.connect(id, None);
        } else if pane.launch.is_shell()
            || matches!(pane.launch, Launch::Agent { .. })
            || pane.resume.is_some()
        {
            self.start(id);
        } else {
            self.show_exit(id, "not run again", "has not been run since the server stopped");
        }
    }

    pub(super) fn start(&mut self, id: PaneId) {
        if !self.wiring.is_installed() {
            self.rewire();
        }
        let Ok(pane) = self.workbench.pane(id) else { return };
        self.binary.restore_link();
        let (mut secret, mut feed) = (None, None);
        let spawned = self.pane_env(pane).and_then(|mut env| {
            let argv = self.command_line(pane, &mut env)?;
            secret = Secret::offer(&mut env, &self.catalog);
            feed = secret.as_ref().and_then(|secret| {
                Feed::open(secret).inspect_err(|error| tracing::warn!("no FIFO: {error}")).ok()
            });
            Pty::spawn(&argv, &pane.directory, &env, pane.terminal.size())
        });
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        pane.terminal.reset_modes();
        pane.terminal.expect_marks(secret.as_ref().map(|secret| secret.text.clone()));
        pane.shell.restart();
        pane.tracker.reset();
        pane.offer = pane.command.take().or(pane.offer.take());

        (pane.seen, pane.last_output) = (None, Instant::now());
        self.changed = true;
        let pty = match spawned {
            Ok(pty) => pty,
            Err(_) if pane.launch.is_shell() && pane.resume.is_some() => {
                pane.cut_short = pane.resume.take();
                return self.start(id);
            }
            Err(error) => {
                return self.show_exit(id, "cannot start", &format!("cannot start: {error:#}"));
            }
        };
        pane.program = Program::Running { pid: pty.pid(), job: None };
        let stands_in = pane.launch.is_shell() && pane.resume.is_some();
        let mut link = Link { secret, feed, stands_in, ..Link::new(Source::Local(pty)) };
        link.used(pane.last_output);
        self.links.insert(id, link);
        self.look_up_branch(id);
    }

    /// A shell starts from the session's variables, and makes its own of them.
    fn pane_env(&self, pane: &Pane) -> Result<Env> {
        let holder = Holder::Pane(pane.id);
        let is_shell = pane.launch.is_shell() && pane.resume.is_none();
        let mut env = if is_shell { self.env.vars.clone() } else { self.variables_of(holder) };
        if let Ok(Some(worktree)) = self.worktrees().holding(&pane.directory) {
            env = worktree.environment(&env);
        }
        let mut fixed = self.separate_variables()?;
        fixed.insert("SUPERTERM_PANE".into(), pane.id.to_string().into());
        let agent = self.catalog.get(pane.agent_to_start())?;
        if let Some(resume) = &pane.resume {
            let home = homes::variable(agent.wiring).zip(resume.home.as_ref());
            fixed.extend(home.map(|(variable, home)| (variable.into(), home.into())));
        }
        environment::borrow_path(&mut env, &self.env.vars, agent);
        if agent.wiring != WiringKind::Shell && self.environments.get(holder).is_none() {
            let names: Vec<_> = fixed.keys().map(OsString::as_os_str).collect();
            env.insert(NEW_SHELL_VARIABLE.into(), names.join(OsStr::new(" ")));
        }
        env.extend(fixed);
        Ok(env)
    }

    fn command_line(&self, pane: &Pane, env: &mut Env) -> Result<Vec<OsString>> {
        match (&pane.resume, &pane.launch) {
            (Some(resume), _) => {
                let agent = self.catalog.get(&resume.agent)?;
                self.wiring.launch(agent, &resume.args, Some(&resume.id), env)
            }
            (None, Launch::Agent { name, args }) => {
                self.wiring.launch(self.catalog.get(name)?, args, None, env)
            }
            (None, Launch::Command(argv)) => {
                self.wiring.prepare(env);
                Ok(argv.iter().map(OsString::from).collect())
            }
        }
    }

    pub(super) fn retry(&mut self, id: PaneId, asked: Option<ClientId>) -> Result<()> {
        if self.type_offer(id, b"\r") {
            return Ok(());
        }
        let pane = self.workbench.pane_mut(id)?;
        ensure!(pane.pid().is_none(), "pane {id} is still running");
        if pane.remote.is_some() {
            self.retry_remote(id, asked);
        } else {
            pane.directory = existing(&pane.directory);
            self.start(id);
        }
        Ok(())
    }

    pub(super) fn collect_exits(&mut self) {
        let exits = self.links.iter_mut().filter_map(|(id, link)| match &mut link.source {
            Source::Local(pty) => Some((*id, pty.exit_status()?)),
            Source::Remote(_) => None,
        });
        for (id, status) in exits.collect::<Vec<_>>() {
            self.program_exited(id, status);
        }
    }

    pub(super) fn program_exited(&mut self, id: PaneId, status: ExitStatus) {
        self.drain(id);
        let Some((link, pane)) = self.links.get(&id).zip(self.workbench.panes.get_mut(&id)) else {
            return;
        };
        // A shell's status is that of its last command, unless it died before it was ever used.
        let left_shell = pane.launch.is_shell()
            && link.last_input.is_some()
            && status.code().is_some_and(|code| !link.farewell.looks_killed(code));
        if link.stands_in {
            restore::note_agent_gone(link, pane);
            pane.resume = None;
            self.end_program(id);
            self.start(id);
        } else if status.success()
            && let Some((launch, directory)) = self.after_setup.remove(&id)
        {
            (pane.launch, pane.directory) = (launch, directory);
            self.end_program(id);
            self.start(id);
        } else if status.success() || left_shell {
            self.close_if_asked(id);
        } else {
            pane.keep_conversation();
            self.end_program(id);
            let (short, long) = match (status.code(), status.signal()) {
                (Some(code), _) => (format!("status {code}"), format!("exited with status {code}")),
                (None, signal) => {
                    (format!("signal {}", signal.unwrap_or(0)), format!("was killed by {status}"))
                }
            };
            self.show_exit(id, &short, &long);
        }
    }

    pub(super) fn show_exit(&mut self, id: PaneId, short: &str, long: &str) {
        self.mark_ended(id, short, long);
        self.feed_all(id, b"Press r to retry, or x to close.\r\n");
        self.answer_waits();
    }

    pub(super) fn mark_ended(&mut self, id: PaneId, short: &str, long: &str) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        pane.terminal.end_frame();
        let text = format!("{}: {long}", pane.launch.line()).replace(char::is_control, " ");
        let gap = if pane.terminal.screen_text().trim().is_empty() { "" } else { "\r\n" };
        // CAN ends a sequence that the program left half written.
        let notice = format!("\x18\x1b[m\x1b(B\x1b[?7h{gap}\x1b[1m{text}\x1b[m\r\n");
        self.feed_all(id, notice.as_bytes());
        self.mark_exited(id, short);
    }

    pub(super) fn mark_exited(&mut self, id: PaneId, how: &str) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        pane.program = Program::Exited(how.into());
        pane.terminal.end_frame();
        self.closing.remove(&id);
        self.changed = true;
    }

    /// Ends the processes and leaves the pane.
    pub(super) fn end_program(&mut self, id: PaneId) {
        let Some(link) = self.links.remove(&id) else { return };
        let Source::Local(pty) = link.source else { return self.end_remote(id) };
        let agent = self.workbench.panes.get(&id).filter(|pane| pane.is_agent()).and_then(|pane| {
            let job = pty.foreground().filter(|job| !pane.launch.is_shell() || *job != pty.pid());
            pane.tracker.pid().or(job)
        });
        let ending = self.ending.clone();
        ending.send_modify(|count| *count += 1);
        pty.end(agent, move || ending.send_modify(|count| *count -= 1));
    }

    pub(super) fn close_pane(&mut self, id: PaneId) {
        self.end_program(id);
        self.workbench.remove(id, self.size);
        self.views.remove(&id);
        self.after_setup.remove(&id);
        self.forget_closed_panes();
        self.changed = true;
        self.answer_waits();
        if self.workbench.tabs.is_empty() && !self.stay_for_superagent(id) {
            self.over = Some(Departure::Ended);
        }
    }

    pub(super) fn forget_closed_panes(&mut self) {
        self.remove_closed_members();
        self.runs.forget_panes(|id| self.workbench.panes.contains_key(&id));
    }
}

/// The directory, or the nearest above it that is still there.
pub fn existing(directory: &std::path::Path) -> PathBuf {
    directory.ancestors().find(|ancestor| ancestor.is_dir()).unwrap_or(directory).to_owned()
}
