//! Bringing a saved session back, and keeping in it what a shutdown ends.
//!
//! A shutdown signals every process at once, and programs answer in their own ways: many exit with
//! 0. So an end counts as the user's own close only if it follows something that they typed.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::Server;
use super::link::Link;
use crate::agent::catalog::Agent;
use crate::agent::headless::homes;
use crate::protocol::{PaneId, forms};
use crate::pty::process;
use crate::store::{self, SessionPaths};
use crate::term::{ShellEvent, Terminal};
use crate::workbench::{Launch, Pane, SHELL, Saved, Unreadable};

/// How long after a key a program's end is put down to it.
const PARTING: Duration = Duration::from_secs(10);
/// How long what ended by itself stays in the saved session, in case the server is next.
const GRACE: Duration = Duration::from_secs(2);

/// What is known of why a pane's program might end.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Farewell {
    /// The last input, unless the program has since done something else with it.
    #[serde(with = "forms::optional_age")]
    typed_at: Option<Instant>,
    was_enter: bool,
    /// The shell's last command died of a signal such as a shutdown sends, and no key has followed.
    was_killed: bool,
    /// When the pane's foreground command, which has ended, is forgotten.
    #[serde(skip)]
    pub forget_at: Option<Instant>,
}

impl Farewell {
    pub fn typed(&mut self, bytes: &[u8], now: Instant) {
        // A key's release may have no bytes.
        if let Some(last) = bytes.last() {
            (self.typed_at, self.was_enter, self.was_killed) = (Some(now), *last == b'\r', false);
        }
    }

    /// The program has taken the last line for work to do, or has prompted for the next.
    pub fn answered(&mut self) {
        self.typed_at.take_if(|_| self.was_enter);
    }

    pub fn note(&mut self, event: &ShellEvent) {
        match event {
            ShellEvent::Prompt => self.answered(),
            // Typed ahead, the line may be older than its prompt.
            ShellEvent::Started { .. } => self.typed(b"\r", Instant::now()),
            ShellEvent::Finished { status, .. } => self.was_killed = tells_of_shutdown(*status),
        }
    }

    /// A host reports a death by a signal as a status.
    pub fn looks_killed(&self, status: i32) -> bool {
        tells_of_shutdown(status) && !self.is_asked_for()
    }

    fn is_asked_for(&self) -> bool {
        self.typed_at.is_some_and(|at| at.elapsed() < PARTING)
    }
}

fn tells_of_shutdown(shell_status: i32) -> bool {
    matches!(shell_status.saturating_sub(128), libc::SIGHUP | libc::SIGTERM | libc::SIGKILL)
}

/// A damaged file is put aside with its panes' scrollback, and the second value says so.
pub fn read_saved(session: &SessionPaths) -> Result<(Option<Saved>, Option<anyhow::Error>)> {
    let path = session.saved();
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok((None, None)),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    match Saved::parse(&bytes) {
        Ok(saved) => Ok((Some(saved), None)),
        Err(Unreadable::Newer(version)) => bail!(
            "{} was saved by a newer superterm (format {version}); upgrade, move that file away, \
             or work in another session with `superterm -s NAME`",
            path.display()
        ),
        Err(Unreadable::Damaged(why)) => {
            let scrollback = session.scrollback();
            store::put_aside(scrollback.directory(), scrollback.directory()).ok();
            let kept = store::put_aside(&path, &path)?;
            let text = anyhow!("the saved session is damaged ({why}); kept as {}", kept.display());
            Ok((None, Some(text)))
        }
    }
}

/// Notes what a shell is running, so that it can be offered again. Says whether that is news.
pub fn note_command(link: &mut Link, pane: &mut Pane, job: Option<u32>) -> bool {
    let command = match pane.terminal.running_command() {
        _ if pane.is_agent() || !pane.launch.is_shell() => None,
        Some(line) if job.is_some() || pane.shell_is_busy() => Some(line.to_owned()),
        _ => job.and_then(process::arguments).map(|words| Launch::Command(words).line()),
    };
    let command = command.filter(|line| !line.is_empty());
    if command.is_none() && pane.command.is_some() && !pane.is_agent() {
        let due = link.farewell.forget_at.unwrap_or(Instant::now() + GRACE);
        link.farewell.forget_at = Some(due).filter(|_| !link.farewell.was_killed);
        return false;
    }
    link.farewell.forget_at = None;
    std::mem::replace(&mut pane.command, command) != pane.command
}

/// An agent has started in the pane, in this environment.
pub fn note_agent(pane: &mut Pane, agent: Option<&Agent>, env: &[(OsString, OsString)]) {
    let variable = agent.and_then(|agent| homes::variable(agent.wiring));
    let home = env.iter().find(|(name, _)| variable.is_some_and(|variable| name == variable));
    pane.agent_home = home.and_then(|(_, home)| home.to_str()).map(Into::into);
    pane.cut_short = None;
    pane.terminal.mark_agent(true);
}

/// An agent in a shell's pane has gone. Unless it was told to, it is resumed by the next start.
pub fn note_agent_gone(link: &Link, pane: &mut Pane) {
    // Its process and its job may be seen to end apart; the second time nothing is known of it.
    if let Some(conversation) = pane.conversation() {
        pane.cut_short = Some(conversation).filter(|_| !link.farewell.is_asked_for());
    }
}

impl Server {
    pub(super) fn restore(&mut self, saved: Saved) {
        self.current_tab = saved.current_tab;
        self.workbench = saved.restore(|| Terminal::new(self.size, self.config.history_lines));
        if let Ok(tab) = self.workbench.tab_mut(self.current_tab) {
            tab.size = self.size;
        }
        self.fit_panes();
        for id in self.workbench.panes.keys().copied().collect::<Vec<_>>() {
            self.recall_scrollback(id, self.will_resume(id));
            self.offer_command(id);
            self.revive(id);
        }
        for id in self.workbench.views.keys().copied().collect::<Vec<_>>() {
            self.start_view(id);
        }
    }

    fn will_resume(&self, id: PaneId) -> bool {
        let path = crate::agent::environment::search_path(&self.env.vars);
        self.workbench.pane(id).is_ok_and(|pane| {
            pane.remote.is_none()
                && pane.resume.as_ref().is_some_and(|known| !known.id.is_empty())
                && pane.directory.is_dir()
                && self.wiring.is_installed()
                && self.catalog.get(pane.agent()).is_ok_and(|agent| agent.is_installed(path))
        })
    }

    fn offer_command(&mut self, id: PaneId) {
        let Some(line) = self.workbench.panes.get(&id).and_then(|pane| pane.offer.as_ref()) else {
            return;
        };
        let line = line.replace(char::is_control, " ");
        let notice = format!("\x1b[1m{line}: not run again\x1b[m\r\nPress Up to get it back.\r\n");
        self.feed_all(id, notice.as_bytes());
    }

    /// Types the command that a pane has on offer at its prompt; says whether it did.
    pub(super) fn type_offer(&mut self, id: PaneId, then: &[u8]) -> bool {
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

    /// For a program that has ended in a way that closes its pane.
    pub(super) fn close_if_asked(&mut self, id: PaneId) {
        let Some((link, pane)) = self.links.get(&id).zip(self.workbench.panes.get_mut(&id)) else {
            return;
        };
        // What a host last said of the job may be out of date.
        let is_remote = pane.remote.is_some();
        if link.farewell.is_asked_for() && (is_remote || pane.job().is_none()) {
            return self.close_pane(id);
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
            self.close_soon(id);
        }
    }

    pub(super) fn close_soon(&mut self, id: PaneId) {
        self.closing.insert(id, Instant::now() + GRACE);
    }

    pub(super) fn close_finished_panes(&mut self, now: Instant) {
        let due: Vec<_> = self.closing.extract_if(.., |_, at| *at <= now).collect();
        for (id, _) in due {
            if self.workbench.panes.contains_key(&id) && !self.links.contains_key(&id) {
                self.close_pane(id);
            }
        }
    }
}
