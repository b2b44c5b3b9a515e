//! What the end of an agent's log says of its question or its failure.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;

use super::mode::timestamp;
use crate::agent::cli::Cli;
use crate::daemon::OffLoop;
use crate::protocol::report::Setback;

const TAIL: u64 = 256 << 10;

#[derive(Debug, PartialEq)]
pub enum Finding {
    Question(String),
    Setback(Setback),
}

impl Finding {
    /// From the entries of `log` that were made after `since`.
    pub fn read(cli: Cli, log: &Path, since: SystemTime, _: &OffLoop) -> Option<Self> {
        // Opening a pipe would wait.
        let length = log.metadata().ok().filter(|found| found.is_file())?.len();
        let (mut file, mut tail) = (File::open(log).ok()?, Vec::new());
        file.seek(SeekFrom::Start(length.saturating_sub(TAIL))).ok()?;
        file.take(2 * TAIL).read_to_end(&mut tail).ok()?;
        let lines = tail.rsplit(|byte| *byte == b'\n');
        let entries = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let recent = entries.filter(|entry| timestamp(entry).is_some_and(|at| at >= since));
        cli.logged_finding(&recent.collect::<Vec<_>>())
    }
}
