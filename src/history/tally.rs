//! The charges in one log, as we store them: so that a log is read again only when it has changed,
//! and so that a run's usage outlasts its logs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::agent::cli::{self, Cli};
use crate::agent::log::Charge;
use crate::calendar::Day;
use crate::protocol::VERSION;
use crate::store;

const FORMAT: u32 = 1;
/// In the state directory. It can be removed at any time.
const CACHE: &str = "usage/cache";
/// In the state directory: the tallies of the runs whose logs have been removed, and of the
/// conversations on hosts.
const KEPT: &str = "usage/kept";

#[derive(Serialize, Deserialize)]
pub struct Tally {
    format: u32,
    pub agent: String,
    /// Where the conversation was begun.
    pub directory: PathBuf,
    pub charges: Vec<Charge>,
}

#[derive(Serialize, Deserialize)]
struct Cached {
    stamp: Stamp,
    tally: Tally,
}

/// What changes when a log, those of its sub-agents or our reading of them does.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    version: String,
    length: u64,
    written: SystemTime,
}

impl Tally {
    fn read(cli: Cli, log: &Path) -> Option<Self> {
        Some(Self {
            format: FORMAT,
            agent: cli.profile().name.into(),
            directory: cli.header(log)?.directory,
            charges: cli.charges(log),
        })
    }
}

impl Stamp {
    fn of(cli: Cli, log: &Path) -> Option<Self> {
        let own = log.metadata().ok()?;
        let mut stamp =
            Self { version: VERSION.into(), length: own.len(), written: own.modified().ok()? };
        for other in cli.subagent_logs(log).iter().flat_map(fs::metadata) {
            stamp.length += other.len();
            stamp.written = stamp.written.max(other.modified().ok()?);
        }
        Some(stamp)
    }
}

/// The tallies of `logs` in their order, and then those of the removed runs. What was last written
/// before the day `since` is not read.
pub fn all(
    state: &Path,
    logs: &[(Cli, PathBuf)],
    since: Option<Day>,
) -> impl Iterator<Item = Tally> {
    let is_recent = move |written| since.is_none_or(|since| Day::of(written) >= since);
    let cache = state.join(CACHE);
    store::create_private(&cache).ok();
    let wanted: BTreeSet<_> = logs.iter().map(|(_, log)| file_for(log, &cache)).collect();
    for unused in files_in(&cache).filter(|file| !wanted.contains(file)) {
        fs::remove_file(unused).ok();
    }

    let present = logs.iter().filter_map(move |(cli, log)| {
        let stamp = Stamp::of(*cli, log).filter(|stamp| is_recent(stamp.written))?;
        through_cache(*cli, log, stamp, &file_for(log, &cache))
    });
    let removed = files_in(&state.join(KEPT)).filter_map(move |file| {
        file.metadata().and_then(|it| it.modified()).ok().filter(|written| is_recent(*written))?;
        load::<Tally>(&file).filter(|tally| tally.format == FORMAT)
    });
    present.chain(removed)
}

fn through_cache(cli: Cli, log: &Path, stamp: Stamp, file: &Path) -> Option<Tally> {
    if let Some(cached) = load::<Cached>(file).filter(|cached| cached.stamp == stamp) {
        return Some(cached.tally);
    }
    let cached = Cached { stamp, tally: Tally::read(cli, log)? };
    // A file that is missing or torn only has the log read again.
    serde_json::to_vec(&cached).ok().and_then(|bytes| fs::write(file, bytes).ok());
    Some(cached.tally)
}

/// Keeps the counts of a run whose directory `run` is about to be removed, and none of its words.
pub fn keep_usage_of_run(state: &Path, run: &Path) -> Result<()> {
    for &cli in cli::ALL {
        for log in cli.run_logs(run) {
            Tally::read(cli, &log).map_or(Ok(()), |tally| keep(state, &log, &tally))?;
        }
    }
    Ok(())
}

/// Keeps the counts in the copy of a `log` from `host`. Its directory becomes `HOST:DIRECTORY`.
pub fn keep_usage_on_host(state: &Path, host: &str, cli: Cli, log: &Path) -> Result<()> {
    let Some((mut tally, header)) = Tally::read(cli, log).zip(cli.header(log)) else {
        return Ok(());
    };
    tally.directory = format!("{host}:{}", tally.directory.display()).into();
    keep(state, format!("{host}:{}", header.id).as_ref(), &tally)
}

/// Replaces what was last kept under this `name`.
fn keep(state: &Path, name: &Path, tally: &Tally) -> Result<()> {
    if tally.charges.is_empty() {
        return Ok(());
    }
    let kept = state.join(KEPT);
    let bytes = serde_json::to_vec(tally)?;
    store::create_private(&kept)
        .and_then(|()| store::replace_file(&file_for(name, &kept), &bytes))
        .with_context(|| format!("cannot keep usage in {}", kept.display()))
}

fn file_for(log: &Path, folder: &Path) -> PathBuf {
    let digest = format!("{:x}", Sha256::digest(log.as_os_str().as_encoded_bytes()));
    folder.join(format!("{}.json", &digest[..32]))
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn load<T: serde::de::DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&store::read_within(file, store::MAX_FOREIGN_FILE).ok()?).ok()
}
