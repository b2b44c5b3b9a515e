//! What makes a program find superterm when it calls `tmux`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::env::Env;

/// The wiring directory's folder that holds the script `tmux`, and nothing else.
pub const FOLDER: &str = "superterm-tmux";

/// The variables that tell a program that it is in a pane of tmux.
pub fn variables(socket: &Path, server: u32, pane: &str) -> Env {
    let mut address = OsString::from(socket);
    address.push(format!(",{server},{server}"));
    Env::from([("TMUX".into(), address), ("TMUX_PANE".into(), format!("%{pane}").into())])
}

/// The socket that `TMUX` names, if that is set.
pub fn socket(env: &Env) -> Option<&Path> {
    let first = env.get(OsStr::new("TMUX"))?.as_bytes().rsplitn(3, |byte| *byte == b',').last()?;
    (!first.is_empty()).then(|| Path::new(OsStr::from_bytes(first)))
}

/// Whether `TMUX` names the session that these are the variables of.
pub fn is_on(env: &Env) -> bool {
    socket(env).is_some_and(|socket| {
        env.get(OsStr::new("SUPERTERM_SOCKET")).is_some_and(|own| own == socket)
    })
}

/// Puts the stand-in first on PATH, if `TMUX` names the session.
pub fn put_on_path(env: &mut Env, wiring: &Path) {
    if is_on(env)
        && let Some(path) = env.get_mut(OsStr::new("PATH"))
    {
        *path = [wiring.join(FOLDER).into_os_string(), without(path)].join(OsStr::new(":"));
    }
}

/// A PATH without the stand-in.
pub fn without(path: &OsStr) -> OsString {
    let directories = std::env::split_paths(path).filter(|directory| !directory.ends_with(FOLDER));
    directories.map(PathBuf::into_os_string).collect::<Vec<_>>().join(OsStr::new(":"))
}
