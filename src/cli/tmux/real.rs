//! Handing a call that is not for superterm to the real tmux.

use std::convert::Infallible;
use std::env;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use anyhow::{Context, Result, ensure};

use crate::agent::catalog;
use crate::agent::environment::search_path;
use crate::pty::env::Env;
use crate::pty::{process::lineage, stand_in};

/// The process that last did so, since the next `tmux` may be a script that leads back here.
const HANDED_OVER_BY: &str = "SUPERTERM_REAL_TMUX";

pub fn become_tmux(arguments: &[String]) -> Result<Infallible> {
    let earlier = env::var(HANDED_OVER_BY).ok().and_then(|pid| pid.parse().ok());
    let has_come_back = earlier.is_some_and(|pid| lineage(process::id()).contains(&pid));
    let variables: Env = env::vars_os().collect();
    let path = stand_in::without(search_path(&variables));
    let absent = "that socket is not superterm's, and there is no real tmux on PATH";
    ensure!(!has_come_back, absent);
    let mut command = Command::new(catalog::locate("tmux", &path).context(absent)?);
    command.args(arguments).env("PATH", path).env(HANDED_OVER_BY, process::id().to_string());
    // With these it would refuse to attach, and take our pane for one of its own.
    if stand_in::is_on(&variables) {
        command.env_remove("TMUX").env_remove("TMUX_PANE");
    }
    Err(command.exec()).context("cannot run tmux")
}
