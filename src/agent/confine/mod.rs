//! Holds the commands of runs and checks to what they were granted. `docs/confinement.md` has
//! the promises.
//!
//! A [`Grant`] becomes one [`Policy`], which the system's [`Means`] enforce. A [`Confiner`] stores
//! it for the hidden command `superterm internal confine`, which has three forms:
//!
//! - `--supervise [--scratch PATH]... [--keep POLICY] -- COMMAND...` runs the command, and leaves
//!   neither its processes nor those directories behind.
//! - `--keep POLICY`, which the supervisor starts, holds what the run's commands share.
//! - `--policy POLICY -- COMMAND...` becomes the command, confined.

mod caches;
mod confiner;
mod explain;
mod grant;
mod keeper;
mod keys;
mod known;
#[cfg(target_os = "linux")]
mod linux;
mod means;
mod policy;
mod ports;
mod proxy;
mod relay;
mod rules;
mod seatbelt;
mod settings;
mod supervisor;
mod temporary;
#[cfg(test)]
mod tests;
mod upstream;
mod writing;

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

pub use confiner::{Confiner, refuse_exposure};
pub use explain::{Hindrance, NO_MEANS, NO_MEANS_REMEDY, paths_in};
pub use grant::{Grant, StandIn};
pub use keys::is_key_in_command;
pub use means::Means;
pub use policy::Policy;
pub use ports::listening_ports;
pub use relay::relay_socks;
pub use rules::Access;
pub use writing::may_have_written;

pub use crate::protocol::run::Network;

use crate::git::guard::Guard;

/// The words to put before a command so that all its processes end with it, or as soon as nobody
/// reads its standard error, which must be a pipe.
pub fn supervision(superterm: &Path) -> Vec<OsString> {
    hidden_command(superterm, ["--supervise".into()])
}

/// Adds to the words of a `supervision` that it tells the `guard` when the last process has ended.
pub fn tell_guard(supervision: &mut Vec<OsString>, guard: Option<&Guard>) {
    if let Some(record) = guard.and_then(Guard::record) {
        let before_command = supervision.len() - 1;
        supervision.splice(before_command..before_command, ["--guard".into(), record.into()]);
    }
}

fn hidden_command(superterm: &Path, options: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let start = [superterm.into(), "internal".into(), "confine".into()];
    start.into_iter().chain(options).chain(["--".into()]).collect()
}

/// The hidden command. `args` are the words after `internal confine`.
pub fn main(args: Vec<OsString>) -> Result<Infallible> {
    let mut args = args.into_iter();
    let mut supervise = false;
    let mut scratch = Vec::new();
    let mut kept = None;
    let mut policy = None;
    let mut guard = None;
    while let Some(option) = args.next().filter(|word| word != "--") {
        let mut path =
            || args.next().map(PathBuf::from).with_context(|| format!("{option:?} needs a path"));
        match option.to_str() {
            Some("--supervise") => supervise = true,
            Some("--scratch") => scratch.push(path()?),
            Some("--keep") => kept = Some(path()?),
            Some("--guard") => guard = Some(path()?),
            Some("--policy") => policy = Some(path()?),
            _ => bail!("unknown option {option:?}"),
        }
    }
    if !supervise && let Some(file) = &kept {
        return keeper::main(&Policy::load(file)?);
    }
    let command: Vec<OsString> = args.collect();
    let (program, arguments) = command.split_first().context("no command after --")?;
    let mut command = match supervise {
        true => Command::new(program),
        false => {
            let file = policy.context("--policy is missing")?;
            confined(&file, program).context("cannot confine the command")?
        }
    };
    command.args(arguments);
    let error = match supervise {
        true => supervisor::run(command, &scratch, kept.as_deref(), guard.as_deref()).unwrap_err(),
        false => command.exec().into(),
    };
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}

/// A command for `program` that is confined once it replaces this process.
fn confined(policy_file: &Path, program: &OsString) -> Result<Command> {
    let policy = Policy::load(policy_file)?;
    anyhow::ensure!(policy.means.confines(), "this system has no means to");
    let shared = keeper::Shared::load(&policy)?;
    let env = policy.environment(std::env::vars_os().collect(), &shared);
    #[cfg(target_os = "linux")]
    linux::restrict(&policy, &shared)?;
    let mut command = match policy.means.seatbelt {
        true => seatbelt::command(&policy, program),
        false => Command::new(program),
    };
    command.env_clear().envs(env);
    Ok(command)
}
