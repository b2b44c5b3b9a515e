//! The connections to one host, and which of them a new channel takes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::watch;

use super::Failure;
use super::link::Link;

/// Channels open one round trip after another, and a login takes about this many. So no more wait
/// for one connection, if another can be had without the user.
const QUEUE: usize = 8;
/// No more connections are made for speed alone. sshd drops logins once ten are under way.
const MOST_FOR_SPEED: usize = 4;

/// Room for one connection. It keeps its number, which names the socket of a shared `ssh`.
#[derive(Default)]
pub struct Line {
    pub number: usize,
    link: Mutex<Option<Arc<Link>>>,
    /// Held for a whole login, so that panes that open together ask for one password. It has the
    /// last failure, with the time at which that attempt began.
    pub login: tokio::sync::Mutex<Option<(Instant, Failure)>>,
    /// What the login under way has to tell the user.
    pub notice: watch::Sender<String>,
    /// Each channel holds a clone.
    channels: Arc<()>,
    /// Each channel that is not yet open holds a clone.
    queue: Arc<()>,
}

/// A channel's share of a line.
pub struct Claim {
    pub line: Arc<Line>,
    _channel: Arc<()>,
    in_queue: Option<Arc<()>>,
}

#[derive(Default)]
pub struct Lines {
    all: Vec<Arc<Line>>,
    /// Whether the last login needed nothing of the user.
    pub logs_in_unaided: bool,
}

impl Line {
    fn slot(&self) -> MutexGuard<'_, Option<Arc<Link>>> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its connection, unless that is known to have ended.
    pub fn link(&self) -> Option<Arc<Link>> {
        self.slot().clone().filter(|link| link.may_be_open())
    }

    pub fn set_link(&self, link: Arc<Link>) {
        *self.slot() = Some(link);
    }

    /// Says whether `link` was still its connection.
    pub fn forget(&self, link: &Arc<Link>) -> bool {
        self.slot().take_if(|own| Arc::ptr_eq(own, link)).is_some()
    }

    fn queued(&self) -> usize {
        Arc::strong_count(&self.queue) - 1
    }
}

impl Claim {
    pub fn leave_queue(&mut self) {
        self.in_queue = None;
    }
}

impl Lines {
    /// The line for a new channel. `full` has the numbers of those that have refused it.
    pub fn claim(&mut self, full: &[usize]) -> Claim {
        let line = self.choose(full).unwrap_or_else(|| {
            let line = Arc::new(Line { number: self.all.len(), ..Line::default() });
            self.all.push(line.clone());
            line
        });
        Claim { _channel: line.channels.clone(), in_queue: Some(line.queue.clone()), line }
    }

    fn choose(&self, full: &[usize]) -> Option<Arc<Line>> {
        let (in_use, unused): (Vec<_>, Vec<_>) = (self.all.iter())
            .filter(|line| !full.contains(&line.number))
            .partition(|line| line.link().is_some() || line.queued() > 0);
        let may_add = self.logs_in_unaided && in_use.len() < MOST_FOR_SPEED;
        let best = in_use.into_iter().filter(|line| !may_add || line.queued() < QUEUE).min_by_key(
            |line| {
                (line.queued() / QUEUE, line.link().is_none(), Arc::strong_count(&line.channels))
            },
        );
        best.or(unused.first().copied()).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `count` channels that open at once take each line.
    fn spread(logs_in_unaided: bool, count: usize) -> Vec<usize> {
        let mut lines = Lines { logs_in_unaided, ..Lines::default() };
        let _claims: Vec<_> = (0..count).map(|_| lines.claim(&[])).collect();
        lines.all.iter().map(|line| line.queued()).collect()
    }

    #[test]
    fn many_channels_take_a_few_logins_unless_the_user_has_to_help() {
        assert_eq!(spread(true, 3), [3]);
        assert_eq!(spread(true, 30), [8, 8, 8, 6]);
        assert_eq!(spread(true, 100), [25; 4]);
        assert_eq!(spread(false, 30), [30]);
    }

    #[test]
    fn a_full_line_is_passed_over_and_an_unused_one_is_taken_again() {
        let mut lines = Lines::default();
        let first = lines.claim(&[]);
        assert_eq!(lines.claim(&[0]).line.number, 1);
        assert_eq!(lines.claim(&[0]).line.number, 1);
        drop(first);
        assert_eq!(lines.claim(&[]).line.number, 0);
    }
}
