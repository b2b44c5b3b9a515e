//! The program that prepares a worktree, in a pane or for a hand-off or a Ticket.

use std::io::{self, Write};
use std::path::Path;
use std::process;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use unicode_width::UnicodeWidthStr;

use crate::term::inert;
use crate::worktree::{SetupFailed, Worktree};

static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Ends as the setup command did. Its progress is one line, which is drawn over.
pub fn run(worktree: &Path) -> Result<()> {
    catch_signals();
    let drawn = AtomicUsize::new(0);
    let show = |line: &str| {
        let line = inert::text(line);
        let padding = " ".repeat(drawn.swap(line.width(), Relaxed).saturating_sub(line.width()));
        if !(line.is_empty() && padding.is_empty()) {
            io::stderr().write_all(format!("{line}{padding}\r").as_bytes())?;
        }
        ensure!(!IS_STOPPED.load(Relaxed), "it was stopped");
        Ok(())
    };
    let prepared = Worktree::at(worktree)?.prepare(&show);
    if let Some(SetupFailed(status)) = prepared.as_ref().err().and_then(|it| it.downcast_ref()) {
        process::exit(*status);
    }
    prepared
}

/// The signals that stop the setup command reach this process too, which has yet to note what the
/// command made. A child inherits no handler.
fn catch_signals() {
    extern "C" fn note(_: libc::c_int) {
        IS_STOPPED.store(true, Relaxed);
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: The handler only stores to an atomic, which is safe at any point.
        unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
    }
}
