//! The environment that the user is looking at, for what they start from there.
//!
//! It comes with a command from the caller's own process, from a pane's shell at each prompt
//! ([`Feed`]), or else from a shell that is started only to be asked ([`NewShell`]). It is kept in
//! memory alone.

mod feed;
mod new_shell;
mod program;
mod statement;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

pub use feed::{Feed, PassedFeed};
pub use new_shell::NewShell;
pub use program::avoid_project;
pub use statement::Statement;

use super::catalog::Agent;
use super::pane;
use crate::pty::env::{self, Env, PER_LOGIN, SSH_AGENT};

/// True only of the process that had them.
const MOMENTARY: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];
/// Git gives these to its hooks, and they would point a worktree's git at the user's checkout.
pub const OF_GIT_HOOK: [&str; 4] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_WORK_TREE"];

/// A shell's variables, for a program of the session whose own are `session`. Those that describe
/// the terminal, the login or superterm itself stay the session's.
pub fn adopt(shell: &Env, session: &Env) -> Env {
    let mut adopted = shell.clone();
    pane::scrub(&mut adopted);
    env::replace_terminal(&mut adopted);
    adopted.retain(|name, _| {
        !belongs_to_session(name)
            && !name.as_bytes().starts_with(b"__superterm")
            && !MOMENTARY.iter().chain(&OF_GIT_HOOK).any(|other| name == other)
    });
    adopted.entry("PATH".into()).and_modify(|path| *path = pane::without_shims(path));

    // The session's link to the SSH agent goes on working after the next login.
    let socket = |env: &Env| fs::canonicalize(env.get(OsStr::new(SSH_AGENT))?).ok();
    let has_own_agent = socket(shell).is_some_and(|own| Some(own) != socket(session));
    let is_kept = |name: &OsStr| belongs_to_session(name) || (name == SSH_AGENT && !has_own_agent);
    adopted.extend(session.clone().into_iter().filter(|(name, _)| is_kept(name)));
    adopted
}

fn belongs_to_session(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"SUPERTERM_") || PER_LOGIN.iter().any(|other| name == *other)
}

/// The directories in which `env` looks for programs.
pub fn search_path(env: &Env) -> &OsStr {
    env.get(OsStr::new("PATH")).map_or(OsStr::new(""), |path| path)
}

/// Appends the PATH of `other` if only that has the agent, as for a caller such as cron.
pub fn borrow_path(env: &mut Env, other: &Env, agent: &Agent) {
    if !agent.is_installed(search_path(env)) && agent.is_installed(search_path(other)) {
        let paths = [search_path(env), search_path(other)];
        let paths: Vec<_> = paths.into_iter().filter(|path| !path.is_empty()).collect();
        let path = paths.join(OsStr::new(":"));
        env.insert("PATH".into(), path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(pairs: &str) -> Env {
        let pairs = pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn a_shell_decides_all_but_what_describes_the_session() {
        let shell = env("KEY=new PATH=/w/superterm-shims/pi:/venv DISPLAY=:old TERM=dumb TMUX=1 \
             CLAUDECODE=1 GIT_DIR=.git PWD=/x SUPERTERM_PANE=3 SUPERTERM_CONFINEMENT=none");
        let session = env("KEY=old UNLOADED=1 PATH=/bin DISPLAY=:new SUPERTERM_SESSION=s");
        let mut wanted = env("KEY=new PATH=/venv DISPLAY=:new SUPERTERM_SESSION=s");
        env::replace_terminal(&mut wanted);
        assert_eq!(adopt(&shell, &session), wanted);
    }

    #[test]
    fn the_sessions_ssh_agent_gives_way_only_to_another_that_exists() {
        let root = tempfile::tempdir().unwrap();
        let with = |name: &str| Env::from([(SSH_AGENT.into(), root.path().join(name).into())]);
        for name in ["login", "own"] {
            fs::write(root.path().join(name), "").unwrap();
        }
        std::os::unix::fs::symlink("login", root.path().join("link")).unwrap();
        for (shell, wanted) in [("login", "link"), ("gone", "link"), ("own", "own")] {
            let adopted = adopt(&with(shell), &with("link"));
            assert_eq!(adopted[OsStr::new(SSH_AGENT)], root.path().join(wanted), "{shell}");
        }
    }
}
