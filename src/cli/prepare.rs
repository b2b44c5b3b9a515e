//! The program that prepares a worktree, in a pane or for a hand-off or a Ticket.

use std::io::{self, Write};
use std::path::Path;
use std::process;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use crate::term::inert;
use crate::worktree::{SetupFailed, Worktree};

/// Ends as the setup command did. Its progress is one line, which is drawn over.
pub fn run(worktree: &Path) -> Result<()> {
    let drawn = AtomicUsize::new(0);
    let show = |line: &str| {
        let line = inert::text(line);
        let padding = " ".repeat(drawn.swap(line.width(), Relaxed).saturating_sub(line.width()));
        if !(line.is_empty() && padding.is_empty()) {
            io::stderr().write_all(format!("{line}{padding}\r").as_bytes())?;
        }
        Ok(())
    };
    let prepared = Worktree::at(worktree)?.prepare(&show);
    if let Some(SetupFailed(status)) = prepared.as_ref().err().and_then(|it| it.downcast_ref()) {
        process::exit(*status);
    }
    prepared
}
