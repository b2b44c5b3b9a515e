//! Where each CLI keeps its settings, login and conversations.

use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::Env;
use crate::config::WiringKind;

/// The CLI, the variable that moves its directory, and where that is by default.
const HOMES: [(WiringKind, &str, &str); 4] = [
    (WiringKind::Claude, "CLAUDE_CONFIG_DIR", ".claude"),
    (WiringKind::Codex, "CODEX_HOME", ".codex"),
    (WiringKind::Kimi, "KIMI_CODE_HOME", ".kimi-code"),
    (WiringKind::Pi, "PI_CODING_AGENT_DIR", ".pi/agent"),
];

/// The variable that moves the CLI's directory, and where that is in the home by default.
pub(super) fn place(wiring: WiringKind) -> Option<(&'static str, &'static str)> {
    HOMES
        .iter()
        .find(|(kind, ..)| *kind == wiring)
        .map(|(_, variable, default)| (*variable, *default))
}

pub fn variable(wiring: WiringKind) -> Option<&'static str> {
    Some(place(wiring)?.0)
}

/// The config directory that the CLI would use under `env`.
pub fn of(wiring: WiringKind, env: &Env) -> Option<PathBuf> {
    let (variable, default) = place(wiring)?;
    path_in(env, variable, default)
}

/// The variables that give the four CLIs a config of their own under `directory`, apart from the
/// user's: settings, login and conversations. Creates the directories, as Codex needs.
pub fn separate(directory: &Path) -> io::Result<Env> {
    let home = |(_, variable, default): &(_, &str, &str)| {
        let home = directory.join(default.trim_start_matches('.'));
        DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
        Ok((variable.into(), home.into()))
    };
    HOMES.iter().map(home).collect()
}

/// The path in `variable`, else `default` in the home directory.
pub(super) fn path_in(env: &Env, variable: &str, default: &str) -> Option<PathBuf> {
    match env.get(OsStr::new(variable)).filter(|value| !value.is_empty()) {
        Some(path) => expand(env, path.as_ref()),
        None => expand(env, &Path::new("~").join(default)),
    }
}

/// `path` with a leading `~` replaced by the home directory.
pub(super) fn expand(env: &Env, path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(Path::new(env.get(OsStr::new("HOME"))?).join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}

/// Where superterm keeps its sessions, and the files that all runs share.
pub(in crate::agent) fn our_state(env: &Env) -> Option<PathBuf> {
    ours(env, "XDG_STATE_HOME", ".local/state")
}

/// The variable under which Node keeps Kimi's compiled code, which takes a fifth off its start. It
/// is closed to commands, so none can plant code there.
pub(in crate::agent) fn code_cache(wiring: WiringKind, env: &Env) -> Option<(OsString, OsString)> {
    let cache = our_state(env).filter(|_| wiring == WiringKind::Kimi)?.join("node-cache");
    Some(("NODE_COMPILE_CACHE".into(), cache.into()))
}

/// The agents' settings, and superterm's settings, state and sockets.
pub(in crate::agent) fn guarded(env: &Env) -> impl Iterator<Item = PathBuf> {
    let ours = [
        ours(env, "XDG_CONFIG_HOME", ".config"),
        our_state(env),
        env.get(OsStr::new("SUPERTERM_RUNTIME_DIR")).map(PathBuf::from),
        Some(crate::store::temporary_root()),
    ];
    HOMES.map(|(wiring, ..)| of(wiring, env)).into_iter().chain(ours).flatten()
}

fn ours(env: &Env, variable: &str, on_linux: &str) -> Option<PathBuf> {
    let default = if cfg!(target_os = "macos") { "Library/Application Support" } else { on_linux };
    Some(path_in(env, variable, default)?.join("superterm"))
}
