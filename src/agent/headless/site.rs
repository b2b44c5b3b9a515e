//! What every adapter's launch starts from: a checked spec, its paths and its command line.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Env, Launch, Litter, Protocol, Spec, Start, failure, homes};
use crate::agent::catalog::Agent;
use crate::agent::confine::Policy;
use crate::protocol::run::{Cause, Confinement, Permission};

pub struct Site<'a> {
    pub spec: &'a Spec,
    pub directory: PathBuf,
    pub state: PathBuf,
    pub scratch: TempDir,
    /// Where the permission lets tools write, less the scratch directory.
    pub writable: Vec<PathBuf>,
    pub command: Vec<OsString>,
    pub env: Env,
}

impl<'a> Site<'a> {
    pub fn new(spec: &'a Spec) -> Result<Self> {
        let directory = spec.directory.canonicalize().ok().filter(|path| path.is_dir());
        let directory = directory
            .with_context(|| format!("{} is not a directory", spec.directory.display()))?;
        let private = fs::DirBuilder::new().recursive(true).mode(0o700).create(&spec.state);
        private.with_context(|| format!("cannot create {}", spec.state.display()))?;
        let state = spec.state.canonicalize()?;

        // These end up in paths, options and tool patterns.
        if let Start::Resume(id) | Start::Fork { conversation: id, .. } = &spec.start {
            let is_file_name = homes::of(spec.agent.wiring, &spec.env).is_some();
            ensure!(!is_file_name || is_plain(id), "{id:?} is not a conversation id");
        }
        for server in &spec.mcp_servers {
            ensure!(is_plain(&server.name), "{:?} is not a name for an MCP server", server.name);
        }

        let mut writable = Vec::new();
        if spec.permission == Permission::Workspace {
            writable.push(directory.clone());
            writable.extend(
                spec.writable.iter().filter_map(|path| directory.join(path).canonicalize().ok()),
            );
            refuse_exposure(&writable, homes::guarded(&spec.env).chain([state.clone()]))?;
        }

        // Short and outside the state directory, because tests put sockets there.
        let scratch = tempfile::Builder::new()
            .prefix("superterm-run-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(Path::new("/tmp").canonicalize()?)?;
        let mut env = spec.env.clone();
        env.insert("TMPDIR".into(), scratch.path().into());
        env.insert("PWD".into(), directory.clone().into());
        Ok(Self { spec, directory, state, scratch, writable, command: Vec::new(), env })
    }

    /// Starts the command line with `words`, the first of them found on the run's PATH.
    pub fn program(&mut self, words: &[String]) -> Result<()> {
        let agent = Agent { command: words.to_vec(), ..self.spec.agent.clone() };
        let path = self.env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let missing = || failure::new(&agent, Cause::Missing, agent.missing().to_string());
        self.command.push(std::path::absolute(agent.locate(&path).ok_or_else(missing)?)?.into());
        self.args(&words[1..]);
        Ok(())
    }

    pub fn args(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.command.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
    }

    pub fn option(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.args([OsStr::new(name), value.as_ref()]);
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().into());
    }

    /// The user's own config directory for this CLI.
    pub fn real_home(&self) -> Result<PathBuf> {
        homes::of(self.spec.agent.wiring, &self.spec.env).context("HOME is not set")
    }

    /// The words that confine a command to the permission, plus `also`. `None` under `full`, and
    /// where the system cannot confine.
    pub fn confiner(&self, also: &[PathBuf]) -> Option<Vec<OsString>> {
        let abi = self.spec.landlock_abi.filter(|_| self.spec.permission != Permission::Full)?;
        let writable =
            [&self.writable, also, &self.spec.channels, &[self.scratch.path().to_owned()]].concat();
        Some(
            Policy { abi, writable, sockets: self.spec.sockets.clone() }
                .prefix(&self.spec.superterm),
        )
    }

    /// What applies to a CLI that has no sandbox of its own.
    pub fn confinement(&self) -> Confinement {
        match (self.spec.permission, self.spec.landlock_abi) {
            (Permission::Full, _) => Confinement::None,
            (Permission::ReadOnly, _) => Confinement::ToolList,
            (Permission::Workspace, Some(_)) => Confinement::Landlock,
            (Permission::Workspace, None) => Confinement::Approvals,
        }
    }

    pub fn finish(self, confinement: Confinement, protocol: impl Protocol + 'static) -> Launch {
        let Self { command, directory, env, scratch, .. } = self;
        let litter = Litter { _scratch: scratch, mount_points: Vec::new() };
        let protocol = Box::new(protocol);
        Launch { command, directory, env, protocol, confinement, journal: None, litter }
    }
}

pub fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Landlock cannot leave a hole in a grant, and whoever can write these can lift their own limits.
fn refuse_exposure(writable: &[PathBuf], guarded: impl Iterator<Item = PathBuf>) -> Result<()> {
    for path in guarded {
        // One that does not exist yet could be made.
        let real = path
            .ancestors()
            .find_map(|base| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?)));
        let holds = |root: &&PathBuf| real.iter().chain([&path]).any(|path| path.starts_with(root));
        if let Some(root) = writable.iter().find(holds) {
            anyhow::bail!(
                "`workspace` cannot write in {}: it holds {}, through which a run could lift its own limits",
                root.display(),
                path.display()
            );
        }
    }
    Ok(())
}
