//! The end of a pane's program, and what then becomes of the pane.
//!
//! A shutdown signals every process at once, and programs answer in their own ways: many exit with
//! 0. So an end counts as the user's own close only if it follows something that they typed.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Instant;

use super::link::GRACE;
use super::source::Source;
use super::{Event, Opening, Panes, popup, wake};
use crate::daemon::{Panic, contain};
use crate::protocol::PaneId;
use crate::ssh::Asker;
use crate::term::Terminal;
use crate::workbench::{Program, SHELL};

const FAILED: &str = "internal error";

impl Panes {
    pub fn collect_exits(&mut self) {
        let exits = self.links.all.iter_mut().filter_map(|(id, link)| match &mut link.source {
            Source::Local(pty) => Some((*id, pty.exit_status()?)),
            Source::Starting(_) | Source::Remote(_) => None,
        });
        for (id, status) in exits.collect::<Vec<_>>() {
            self.program_exited(id, status);
        }
    }

    pub(super) fn program_exited(&mut self, id: PaneId, status: ExitStatus) {
        self.drain(id);
        if wake::fall_back(self, id, &format!("it ended with {status}"))
            || popup::program_exited(self, id, status)
        {
            return;
        }
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        // A shell's status is that of its last command, unless it died before it was ever used.
        let left_shell = pane.launch.is_shell()
            && link.last_input.is_some()
            && status.code().is_some_and(|code| !link.end_clues.looks_killed(code));
        if link.stands_in {
            link.note_agent_gone(pane);
            pane.resume = None;
            let is_remote = pane.host().is_some();
            self.end_program(id);
            if is_remote {
                self.retry_remote(id, Asker::nobody());
            } else {
                self.start(id, Opening::default());
            }
        } else if let Some((launch, directory)) = pane.after_setup.take_if(|_| status.success()) {
            pane.launch = launch;
            pane.place.move_to(directory);
            self.end_program(id);
            self.start(id, Opening::default());
        } else if status.success() || left_shell {
            self.close_if_asked(id);
        } else {
            pane.keep_conversation();
            self.end_program(id);
            match status.code() {
                Some(code) => self.show_exit(
                    id,
                    &format!("status {code}"),
                    &format!("exited with status {code}"),
                ),
                None => {
                    let signal = format!("signal {}", status.signal().unwrap_or(0));
                    self.show_exit(id, &signal, &format!("was killed by {status}"))
                }
            }
        }
    }

    /// For a program that has ended in a way that closes its pane.
    fn close_if_asked(&mut self, id: PaneId) {
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        // What a host last said of the job may be out of date.
        let is_remote = pane.host().is_some();
        if link.end_clues.is_asked_for() && (is_remote || pane.job().is_none()) {
            return self.close(id);
        }
        // A shell at its prompt and an agent in a conversation do not end by themselves.
        let stays = pane.at_prompt()
            || pane.tracker.conversation().is_some()
            || (is_remote && pane.agent() != SHELL);
        pane.keep_conversation();
        self.end_program(id);
        if stays {
            self.show_exit(id, "ended", "was ended from outside");
        } else {
            self.mark_exited(id, "closing");
            self.links.closing.insert(id, Instant::now() + GRACE);
        }
    }

    /// Leaves a pane without a program, saying why: `short` in its border, `long` in its text.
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

    fn mark_exited(&mut self, id: PaneId, how: &str) {
        let Ok(pane) = self.workbench_mut().pane_mut(id) else { return };
        pane.program = Program::Exited(how.into());
        pane.terminal.end_frame();
        self.links.closing.remove(&id);
    }

    /// Ends the processes and leaves the pane.
    pub(super) fn end_program(&mut self, id: PaneId) {
        let Some(mut link) = self.links.all.remove(&id) else { return };
        link.refuse_opener(id);
        match link.source {
            Source::Starting(_) => {}
            Source::Remote(_) => self.end_remote(id),
            Source::Local(pty) => {
                let pane = self.workbench.panes.get(&id).filter(|pane| pane.is_agent());
                let agent = pane.and_then(|pane| {
                    let is_job = |job: &u32| !pane.launch.is_shell() || *job != pty.pid();
                    pane.tracker.pid().or(pty.foreground().filter(is_job))
                });
                let ending = self.links.count_ending();
                pty.end(agent, || drop(ending));
            }
        }
        wake::give_up(self, id);
    }

    /// Closes a terminal or a view.
    pub fn close(&mut self, id: PaneId) {
        self.end_program(id);
        let size = self.outer.size;
        self.workbench_mut().remove(id, size);
        self.answer_waits();
        self.events.push(Event::Closed(id));
    }

    /// For a server that is about to go. A session that `is_kept` saves its text, and leaves its
    /// programs on hosts running.
    pub fn end_all(&mut self, is_kept: bool) {
        if is_kept {
            self.flush_scrollback();
        }
        for id in self.links.ids() {
            if is_kept {
                self.let_go(id);
            }
            self.end_program(id);
        }
        self.asks.end_all("the session has ended");
    }

    /// Ends a pane whose terminal has panicked, and gives it a new one that says so.
    pub fn fail(&mut self, id: PaneId, panic: Panic) {
        self.end_program(id);
        let Some(pane) = self.workbench.panes.get_mut(&id) else { return };
        let size = pane.terminal.size();
        let limit = self.session.config.history_lines;
        let mut broken = std::mem::replace(&mut pane.terminal, Terminal::new(size, limit));
        // If it fails again, the text itself is the cause.
        if pane.detail() != Some(FAILED) {
            let salvage = || {
                let mut fresh = Terminal::new(size, limit);
                fresh.restore(broken.recollect());
                fresh
            };
            if let Ok(fresh) = contain(format_args!("copying pane {id}"), salvage) {
                pane.terminal = fresh;
            }
        }
        pane.copying = None;
        pane.keep_conversation();
        self.events.push(Event::TerminalReplaced);
        self.show_exit(id, FAILED, &format!("ended by an {panic}"));
    }
}
