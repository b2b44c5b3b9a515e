//! Where each CLI keeps its settings, login and conversations.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::Env;
use crate::agent::catalog::WiringKind;
use crate::agent::cli::{self, Cli};
use crate::store;

const IS_MAC: bool = cfg!(target_os = "macos");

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
    ours(IS_MAC, env, "XDG_STATE_HOME", ".local/state")
}

/// The agents' settings, and superterm's settings, state and sockets.
pub(in crate::agent) fn guarded(env: &Env) -> impl Iterator<Item = PathBuf> {
    guarded_on(IS_MAC, env)
}

/// The same for a machine that may be another.
pub(super) fn guarded_on(is_mac: bool, env: &Env) -> impl Iterator<Item = PathBuf> {
    let state = ours(is_mac, env, "XDG_STATE_HOME", ".local/state");
    let ours = [
        ours(is_mac, env, "XDG_CONFIG_HOME", ".config"),
        state.as_deref().map(store::for_builds).filter(|it| Some(it) != state.as_ref()),
        state,
        env.get(OsStr::new("SUPERTERM_RUNTIME_DIR")).map(PathBuf::from),
        Some(store::temporary_root()),
    ];
    cli::ALL.iter().map(|cli| of(*cli, env)).chain(ours).flatten()
}

/// As [`store::Paths::find`] has it: the variable counts only on Linux, and only if it is absolute.
fn ours(is_mac: bool, env: &Env, variable: &str, default: &str) -> Option<PathBuf> {
    let in_home = |path: &str| expand(env, &Path::new("~").join(path));
    if is_mac {
        return in_home(store::MAC_FOLDER);
    }
    let chosen = env.get(OsStr::new(variable)).map(PathBuf::from).filter(|it| it.is_absolute());
    Some(chosen.or_else(|| in_home(default))?.join("superterm"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_directories_that_are_guarded_are_those_that_the_system_uses() {
        let variables = [("HOME", "/me"), ("XDG_STATE_HOME", "/state"), ("XDG_CONFIG_HOME", "x")];
        let env = Env::from(variables.map(|(name, value)| (name.into(), value.into())));
        let ours = |is_mac| {
            let mut ours = Vec::from_iter(guarded_on(is_mac, &env));
            ours.retain(|path| path.ends_with("superterm"));
            ours
        };
        assert_eq!(ours(false), ["/me/.config/superterm", "/state/superterm"].map(Path::new));
        let library = "/me/Library/Application Support/superterm";
        assert_eq!(ours(true), [library, "/me/.local/state/superterm", library].map(Path::new));
    }
}
