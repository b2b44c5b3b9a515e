//! Where each CLI keeps its settings, login and conversations.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::Env;
use crate::agent::catalog::WiringKind;
use crate::agent::cli::{self, Cli};

/// The variable that moves the CLI's directory.
pub fn variable(wiring: WiringKind) -> Option<&'static str> {
    Some(wiring.cli()?.profile().home_variable)
}

/// The config directory that the CLI would use under `env`.
pub fn of(cli: Cli, env: &Env) -> Option<PathBuf> {
    path_in(env, cli.profile().home_variable, cli.profile().default_home)
}

/// The variables that give each CLI a config of its own under `directory`, apart from the user's:
/// settings, login and conversations. Creates the directories, as Codex needs.
pub fn separate(directory: &Path) -> io::Result<Env> {
    let home = |cli: &Cli| {
        let home = directory.join(cli.profile().default_home.trim_start_matches('.'));
        DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
        Ok((cli.profile().home_variable.into(), home.into()))
    };
    cli::ALL.iter().map(home).collect()
}

/// The path in `variable`, else `default` in the home directory.
pub(in crate::agent) fn path_in(env: &Env, variable: &str, default: &str) -> Option<PathBuf> {
    match env.get(OsStr::new(variable)).filter(|value| !value.is_empty()) {
        Some(path) => expand(env, path.as_ref()),
        None => expand(env, &Path::new("~").join(default)),
    }
}

/// `path` with a leading `~` replaced by the home directory.
pub(in crate::agent) fn expand(env: &Env, path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(Path::new(env.get(OsStr::new("HOME"))?).join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}

/// Where superterm keeps its sessions, and the files that all runs share.
pub(in crate::agent) fn our_state(env: &Env) -> Option<PathBuf> {
    ours(env, "XDG_STATE_HOME", ".local/state")
}

/// The agents' settings, and superterm's settings, state and sockets.
pub(in crate::agent) fn guarded(env: &Env) -> impl Iterator<Item = PathBuf> {
    let ours = [
        ours(env, "XDG_CONFIG_HOME", ".config"),
        our_state(env),
        env.get(OsStr::new("SUPERTERM_RUNTIME_DIR")).map(PathBuf::from),
        Some(crate::store::temporary_root()),
    ];
    cli::ALL.iter().map(|cli| of(*cli, env)).chain(ours).flatten()
}

fn ours(env: &Env, variable: &str, on_linux: &str) -> Option<PathBuf> {
    let default = if cfg!(target_os = "macos") { "Library/Application Support" } else { on_linux };
    Some(path_in(env, variable, default)?.join("superterm"))
}
