//! A session's wiring files, and the command line and environment that put them to use.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::ensure;

use super::arguments::Arguments;
use super::{Env, HOOK, RESUME_VARIABLE, TYPED_VARIABLE, WIRING_VARIABLE, extras};
use crate::agent::catalog::{self, Agent, Catalog, SHIMS, WiringKind};
use crate::agent::cli;
use crate::agent::shell::{self, Shell};
use crate::daemon::Binary;
use crate::pty::stand_in;
use crate::store::SessionPaths;

/// The script for a hook that waits for the user's answer, and prints it.
const APPROVE: &str = "approve";
/// What `execvp` searches when there is no PATH.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone, Debug)]
pub struct Wiring {
    dir: PathBuf,
    exe: PathBuf,
    shims: Vec<&'static str>,
    is_installed: bool,
}

impl Wiring {
    /// Writes the files into `dir`, or brings them up to date under the running panes.
    pub fn install(dir: &Path, exe: &Path, catalog: &Catalog) -> io::Result<Self> {
        // `call` is our own text; the path is quoted for any bytes that it may hold.
        let script = |before: &str, call: &str| {
            let exe = exe.as_os_str().as_bytes().split(|byte| *byte == b'\'');
            let exe = exe.collect::<Vec<_>>().join(&br"'\''"[..]);
            [b"#!/bin/sh\n", before.as_bytes(), b" '", &exe, b"' ", call.as_bytes(), b"\n"].concat()
        };
        // Agents read a hook's output and status, and some let those block the prompt.
        let hook = script("command", "internal hook \"$1\" >/dev/null 2>&1\nexit 0");
        write(&dir.join(HOOK), &hook, 0o700)?;
        let approve = script("command", "internal approve \"$1\" 2>/dev/null\nexit 0");
        write(&dir.join(APPROVE), &approve, 0o700)?;
        write(&dir.join(stand_in::FOLDER).join("tmux"), &script("exec", "tmux \"$@\""), 0o700)?;
        for (name, text) in files() {
            write(&dir.join(name), text.as_bytes(), 0o600)?;
        }

        let mut shims = Vec::new();
        for name in cli::names() {
            let shim = dir.join(SHIMS).join(name).join(name);
            if catalog.get(name).is_ok_and(|it| it.wiring.cli().is_some()) {
                let before = format!("export {TYPED_VARIABLE}=1\nexec");
                write(&shim, &script(&before, &format!("internal exec {name} -- \"$@\"")), 0o700)?;
                shims.push(name);
            } else if shim.exists() {
                fs::remove_file(shim)?;
            }
        }
        Ok(Self { dir: dir.to_owned(), exe: exe.to_owned(), shims, is_installed: true })
    }

    /// For when the files cannot be written. Shells and commands do without them.
    pub fn absent(dir: &Path, exe: &Path) -> Self {
        Self { dir: dir.to_owned(), exe: exe.to_owned(), shims: Vec::new(), is_installed: false }
    }

    pub fn is_installed(&self) -> bool {
        self.is_installed
    }

    /// Puts back whatever is missing of the session's runtime files, for a pane that is about to
    /// start. This blocks, and several threads may call it at once.
    pub fn ensure(
        session: &SessionPaths,
        binary: &Binary,
        catalog: &Catalog,
    ) -> anyhow::Result<Self> {
        static WRITING: Mutex<()> = Mutex::new(());
        let _writing = WRITING.lock();
        session.create_runtime()?;
        binary.restore_link();
        Ok(Self::install(&session.runtime, &binary.link, catalog)?)
    }

    /// The command line for a pane that runs `agent`. With `resume`, `args` are the ones that the
    /// conversation was first started with; an empty id starts afresh without the first prompt.
    pub fn launch(
        &self,
        agent: &Agent,
        args: &[String],
        resume: Option<&str>,
        env: &mut Env,
    ) -> anyhow::Result<Vec<OsString>> {
        if agent.wiring == WiringKind::Shell {
            let shell = Shell::choose(agent, args, env);
            let shell = if self.is_installed { shell } else { shell.without_integration() };
            // Without our prompt hook, only a shim that is there from the start can wire a CLI
            // that is installed later.
            self.enter(env, !shell.is_integrated());
            return Ok(shell.command(&self.dir, env));
        }
        self.prepare(env);
        ensure!(self.is_installed, "its wiring cannot be written in {}", self.dir.display());
        let args = match resume.zip(agent.wiring.cli()) {
            Some((id, cli)) => {
                env.insert(RESUME_VARIABLE.into(), id.into());
                Arguments::parse(&cli.pane_profile().grammar, args).lasting()
            }
            None => args.to_vec(),
        };
        let mut argv = vec![self.exe.clone().into_os_string()];
        argv.extend(["internal", "exec", &agent.name, "--"].map(OsString::from));
        argv.extend(args.into_iter().map(OsString::from));
        Ok(argv)
    }

    /// Readies the environment of a pane that runs any other command.
    pub fn prepare(&self, env: &mut Env) {
        self.enter(env, false);
    }

    fn enter(&self, env: &mut Env, shim_missing_agents: bool) {
        let rest = without_shims(search_path(env));
        let mut path = OsString::new();
        for name in &self.shims {
            if shim_missing_agents || catalog::locate(name, &rest).is_some() {
                path.push(self.dir.join(SHIMS).join(name));
                path.push(":");
            }
        }
        path.push(rest);
        env.insert("PATH".into(), path);
        env.insert(WIRING_VARIABLE.into(), self.dir.clone().into());
    }
}

/// The wiring files that are the same in every session, as names and texts.
fn files() -> impl Iterator<Item = (&'static str, String)> {
    let of_clis = cli::ALL.iter().flat_map(|cli| cli.pane_profile().files).copied();
    let fixed = of_clis.chain([(extras::PERSONA_FILE, extras::PERSONA)]);
    shell::files().into_iter().chain(fixed.map(|(name, text)| (name, text.to_owned())))
}

fn search_path(env: &Env) -> &OsStr {
    env.get(OsStr::new("PATH")).map_or(OsStr::new(DEFAULT_PATH), OsString::as_os_str)
}

pub fn without_shims(path: &OsStr) -> OsString {
    let dirs = std::env::split_paths(path).filter(|dir| !catalog::is_shim_dir(dir));
    dirs.map(PathBuf::into_os_string).collect::<Vec<_>>().join(OsStr::new(":"))
}

/// A file that exists is replaced by renaming, because a pane may be reading it.
fn write(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let create = |path: &Path| {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(mode).open(path)?.write_all(contents)
    };
    match fs::read(path) {
        Ok(old) if old == contents => Ok(()),
        Ok(_) => {
            let draft = path.with_added_extension("new");
            create(&draft)?;
            fs::rename(draft, path)
        }
        Err(_) => {
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
            create(path)
        }
    }
}
