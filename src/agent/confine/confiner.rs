//! One run's or check's confinement: its policy, and the directories that it needs.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::policy::Terms;
use super::rules::{Access, real};
use super::temporary::Temporary;
use super::writing::Writing;
use super::{Grant, Means, Network, Policy, hidden_command};
use crate::agent::headless::homes;
use crate::protocol::run::Permission;
use crate::pty::env::Env;
use crate::store;

/// Dropping it removes its directories, and blocks.
pub struct Confiner {
    /// None under `full`.
    policy: Option<Policy>,
    superterm: PathBuf,
    scratch: Temporary,
    private: Option<Temporary>,
    writing: Vec<Writing>,
}

impl Confiner {
    /// For work in `directory`, a real path, with those of `means` that work here. This blocks.
    pub fn new(
        directory: &Path,
        permission: Permission,
        grant: &Grant,
        env: &Env,
        means: Means,
        superterm: &Path,
    ) -> Result<Self> {
        let means = match permission {
            Permission::Full => Means::NONE,
            _ => means.tried_for(directory, superterm)?,
        };
        let mut confiner = Self::with_means(directory, permission, grant, env, means, superterm)?;
        if permission == Permission::Workspace {
            let state = real(&grant.state_directory(env)?);
            let listed = grant.writable.iter().filter_map(|path| path.canonicalize().ok());
            // No settings are ever taken from our own worktrees, or from git's files.
            let ours = grant.own_directories(env)?;
            let is_users = |path: &PathBuf| {
                !ours.iter().any(|own| path.starts_with(own)) && path.iter().all(|it| it != ".git")
            };
            for path in listed.chain([directory.to_owned()]).filter(is_users) {
                confiner.writing.push(Writing::begin(&state, &path)?);
            }
        }
        Ok(confiner)
    }

    /// The same, but `means` are taken on trust.
    pub(super) fn with_means(
        directory: &Path,
        permission: Permission,
        grant: &Grant,
        env: &Env,
        means: Means,
        superterm: &Path,
    ) -> Result<Self> {
        let scratch = Temporary::new(&scratch_parent()?)?;
        let mut confiner = Self {
            policy: None,
            superterm: superterm.into(),
            scratch,
            private: None,
            writing: Vec::new(),
        };
        if permission == Permission::Full {
            return Ok(confiner);
        }
        let writes = permission == Permission::Workspace;
        if writes {
            let listed = grant.writable.iter().filter_map(|path| path.canonicalize().ok());
            let writable: Vec<_> = listed.chain([directory.to_owned()]).collect();
            let state = grant.state.iter().flat_map(|it| [it.clone(), store::for_builds(it)]);
            refuse_exposure(&writable, homes::guarded(env).chain(state))?;
        }
        // It has the caches that builds use in place of the user's.
        let private = store::for_builds(&grant.state_directory(env)?.join("confined"));
        let private = Temporary::new(&private)?;
        let policy = Policy::new(Terms {
            grant,
            env,
            directory,
            writes,
            means,
            scratch: &confiner.scratch.path,
            private: &private.path,
        })?;
        policy.save(&policy_file(&policy))?;
        confiner.policy = Some(policy);
        confiner.private = Some(private);
        Ok(confiner)
    }

    /// The commands' `TMPDIR`.
    pub fn scratch(&self) -> &Path {
        &self.scratch.path
    }

    /// None under `full`.
    pub fn policy(&self) -> Option<&Policy> {
        self.policy.as_ref()
    }

    /// Lets commands read `path`, which exists, although it lies in a closed place.
    pub fn open(&mut self, path: &Path) -> Result<()> {
        let Some(policy) = &mut self.policy else { return Ok(()) };
        policy.rules.open(path, Access::Read);
        policy.save(&policy_file(policy))
    }

    /// Lets an MCP server that is confined like a command call through the channel at `fifo`.
    pub fn open_channel(&mut self, fifo: &Path) -> Result<()> {
        if let Some(policy) = &mut self.policy {
            policy.rules.open(fifo, Access::Write);
        }
        self.open(fifo.parent().unwrap_or(fifo))
    }

    /// The words to put before a command to confine it. They work only under [`Self::supervision`],
    /// and not inside a confined command. None under `full`, and where nothing can confine.
    pub fn prefix(&self) -> Option<Vec<OsString>> {
        Some(self.words(policy_file(self.enforced()?)))
    }

    /// The same for a whole CLI, which keeps its keys and the network to reach its model, and can
    /// also use `own`.
    pub fn prefix_for_cli(&self, own: &[(PathBuf, Access)]) -> Result<Option<Vec<OsString>>> {
        let Some(mut policy) = self.enforced().cloned() else { return Ok(None) };
        policy.network = Network::Open;
        policy.allowed_variables = vec!["*".into()];
        policy.rules.open(&self.superterm, Access::Read);
        for (path, access) in own {
            policy.rules.open(path, *access);
        }
        let file = policy.private.join("cli.json");
        policy.save(&file)?;
        Ok(Some(self.words(file)))
    }

    /// As [`super::supervision`], which then also holds what confined commands share, and removes
    /// these directories even if this process is killed.
    pub fn supervision(&self) -> Vec<OsString> {
        let mut options: Vec<OsString> = vec!["--supervise".into()];
        for directory in self.private.iter().chain([&self.scratch]) {
            options.extend(["--scratch".into(), directory.path.clone().into()]);
        }
        if let Some(policy) = self.enforced().filter(|policy| policy.needs_keeper()) {
            options.extend(["--keep".into(), policy_file(policy).into()]);
        }
        hidden_command(&self.superterm, options)
    }

    fn enforced(&self) -> Option<&Policy> {
        self.policy.as_ref().filter(|policy| policy.means.confines())
    }

    fn words(&self, policy_file: PathBuf) -> Vec<OsString> {
        hidden_command(&self.superterm, ["--policy".into(), policy_file.into()])
    }
}

fn policy_file(policy: &Policy) -> PathBuf {
    policy.private.join("policy.json")
}

/// Short, because tests put sockets there, and closed as a whole, so that no run reads another's.
fn scratch_parent() -> Result<PathBuf> {
    let parent = store::temporary_root();
    store::create_private(&parent)?;
    let found = parent.symlink_metadata()?;
    ensure!(
        found.is_dir() && found.uid() == rustix::process::getuid().as_raw(),
        "{} is not yours; remove it",
        parent.display()
    );
    Ok(parent)
}

/// Landlock cannot leave a hole in a grant, and whoever can write these can lift their own limits.
pub fn refuse_exposure(writable: &[PathBuf], guarded: impl Iterator<Item = PathBuf>) -> Result<()> {
    for path in guarded {
        // One that does not exist yet could be made.
        let real = real(&path);
        let holds = |root: &&PathBuf| real.starts_with(root) || path.starts_with(root);
        if let Some(root) = writable.iter().find(holds) {
            bail!(
                "`workspace` cannot write in {}: it holds {}, through which a run could lift its own limits",
                root.display(),
                path.display()
            );
        }
    }
    Ok(())
}
