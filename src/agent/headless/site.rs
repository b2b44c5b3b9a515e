//! What every adapter's launch starts from: a checked spec, its paths and its command line.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Board, Env, Launch, Leftovers, Protocol, Spec, Start, Survey, failure, files, homes};
use crate::agent::catalog::Agent;
use crate::agent::confine::{Access, Confiner, Policy, refuse_exposure};
use crate::protocol::run::{Cause, Confinement, Permission};
use crate::store::{MAX_FOREIGN_FILE, read_within};

pub struct Site<'a> {
    pub spec: &'a Spec,
    pub directory: PathBuf,
    pub state: PathBuf,
    pub scratch: PathBuf,
    /// None for a run on a host.
    confiner: Option<Confiner>,
    /// For a run on a host, where every path here then is.
    pub survey: Option<Survey>,
    /// Where the permission lets tools write, less the scratch directory.
    pub writable: Vec<PathBuf>,
    pub command: Vec<OsString>,
    pub env: Env,
    pub(super) board: Option<Board>,
}

impl<'a> Site<'a> {
    pub fn new(spec: &'a Spec) -> Result<Self> {
        let directory = spec.directory.canonicalize().ok().filter(|path| path.is_dir());
        let directory = directory
            .with_context(|| format!("{} is not a directory", spec.directory.display()))?;
        let private = fs::DirBuilder::new().recursive(true).mode(0o700).create(&spec.state);
        private.with_context(|| format!("cannot create {}", spec.state.display()))?;
        let state = spec.state.canonicalize()?;

        check_names(spec)?;
        ensure!(
            spec.own_tools || spec.permission == Permission::ReadOnly,
            "a run without tools is read-only"
        );

        let mut writable = Vec::new();
        if spec.permission == Permission::Workspace {
            writable.push(directory.clone());
            writable.extend(spec.grant.writable.iter().filter_map(|path| path.canonicalize().ok()));
            refuse_exposure(&writable, [state.clone()].into_iter())?;
        }

        let mut grant = spec.grant.clone();
        grant.closed.push(state.clone());
        let Spec { permission, env, means, superterm, .. } = spec;
        let confiner = Confiner::new(&directory, *permission, &grant, env, *means, superterm)?;
        let scratch = confiner.scratch().to_owned();
        Ok(Self { confiner: Some(confiner), ..Self::at(spec, directory, state, scratch, writable) })
    }

    /// `spec` is the one that came with the survey.
    pub fn remote(spec: &'a Spec, survey: Survey) -> Result<Self> {
        check_names(spec)?;
        let (directory, state) = (spec.directory.clone(), spec.state.clone());
        let writable =
            Vec::from_iter((spec.permission == Permission::Workspace).then(|| directory.clone()));
        let guarded = homes::guarded_on(survey.is_mac, &spec.env);
        refuse_exposure(&writable, guarded.chain([state.clone()]))?;
        let scratch = survey.scratch.clone();
        Ok(Self { survey: Some(survey), ..Self::at(spec, directory, state, scratch, writable) })
    }

    fn at(
        spec: &'a Spec,
        directory: PathBuf,
        state: PathBuf,
        scratch: PathBuf,
        writable: Vec<PathBuf>,
    ) -> Self {
        let (mut env, command) = (spec.env.clone(), Vec::new());
        env.insert("TMPDIR".into(), scratch.clone().into());
        env.insert("PWD".into(), directory.clone().into());
        Self {
            spec,
            directory,
            state,
            scratch,
            confiner: None,
            survey: None,
            writable,
            command,
            env,
            board: None,
        }
    }

    /// Empty if there is no such file.
    pub fn read_text(&self, path: &Path) -> Result<String> {
        let Some(survey) = &self.survey else { return files::read_text(path) };
        Ok(survey.files.get(path).map_or("", |text| text.trim_start_matches('\u{feff}')).into())
    }

    pub fn read_toml(&self, path: &Path) -> Result<toml::Table> {
        files::parse_toml(path, &self.read_text(path)?)
    }

    /// On a host, only what is in the CLI's own directory is known to exist.
    pub fn exists(&self, path: &Path) -> bool {
        self.survey.as_ref().map_or_else(
            || path.exists(),
            |survey| survey.entries.iter().any(|entry| entry == path),
        )
    }

    pub fn write(&mut self, path: &Path, text: &str) -> Result<()> {
        let Some(survey) = &mut self.survey else { return files::write(path, text) };
        survey.write(path, text);
        Ok(())
    }

    /// `real` is the CLI's own directory.
    pub fn link_entries(
        &mut self,
        real: &Path,
        private: &Path,
        shared: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let Some(survey) = &mut self.survey else {
            return files::link_entries(real, private, shared);
        };
        survey.link_entries(private, shared);
        Ok(())
    }

    /// The texts of `first` and of the instruction files from the repository's root down, each
    /// under its name. A CLI that is told to ignore the project's settings drops these too, so
    /// they are handed over apart.
    pub fn instructions(&self, first: Option<PathBuf>, names: &[&str]) -> String {
        let is_top = |path: &Path| match &self.survey {
            Some(survey) => path == survey.top,
            None => path.join(".git").exists(),
        };
        let depth = self.directory.ancestors().position(is_top).unwrap_or(0);
        let levels: Vec<_> = self.directory.ancestors().take(depth + 1).collect();
        let paths =
            levels.into_iter().rev().flat_map(|level| names.iter().map(|name| level.join(name)));
        let section = |path: PathBuf| {
            let text = match &self.survey {
                Some(survey) => survey.files.get(&path)?.clone(),
                None => {
                    let bytes = path.is_file().then(|| read_within(&path, MAX_FOREIGN_FILE))?;
                    String::from_utf8_lossy(&bytes.ok()?).into()
                }
            };
            Some(format!("# Instructions from {}\n\n{text}\n\n", path.display()))
        };
        first.into_iter().chain(paths).filter_map(section).collect()
    }

    /// Starts the command line with `words`, the first of them found on the run's PATH.
    pub fn program(&mut self, words: &[String]) -> Result<()> {
        let agent = Agent { command: words.to_vec(), ..self.spec.agent.clone() };
        if let Some((survey, remote)) = self.survey.as_ref().zip(self.spec.remote.as_ref()) {
            let missing = format!("{} is not installed on {}", agent.title, remote.host);
            ensure!(survey.is_installed, failure::new(&agent, Cause::Missing, missing));
            self.args(words);
            return Ok(());
        }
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
        let home = self.spec.agent.wiring.cli().and_then(|cli| homes::of(cli, &self.spec.env));
        home.context("HOME is not set")
    }

    /// What holds the run's commands and file tools. None under `full`, and on a host.
    pub fn policy(&self) -> Option<&Policy> {
        self.confiner.as_ref()?.policy()
    }

    /// Lets commands read `path`, which exists, although it lies in a closed place.
    pub fn open(&mut self, path: &Path) -> Result<()> {
        self.confiner.as_mut().map_or(Ok(()), |confiner| confiner.open(path))
    }

    /// Lets commands write `file` and read its folder, which lie in a closed place.
    pub(super) fn open_for_writing(&mut self, file: &Path) -> Result<()> {
        self.confiner.as_mut().map_or(Ok(()), |confiner| confiner.open_channel(file))
    }

    /// For a CLI that starts our MCP servers as it starts commands.
    pub fn open_channels(&mut self) -> Result<()> {
        self.spec.channels.iter().try_for_each(|fifo| self.open_for_writing(fifo))
    }

    /// The words with which the CLI confines a command. None under `full`, and where the system
    /// cannot confine.
    pub fn confiner(&self) -> Option<Vec<OsString>> {
        self.confiner.as_ref()?.prefix()
    }

    /// The words that confine a whole CLI, which keeps its keys and the network. It can also use
    /// `own`, and reach our MCP servers.
    pub fn whole_confiner(&self, own: &[(PathBuf, Access)]) -> Result<Option<Vec<OsString>>> {
        let Some(confiner) = &self.confiner else { return Ok(None) };
        let mut own = own.to_vec();
        for channel in &self.spec.channels {
            own.extend(channel.parent().map(|folder| (folder.into(), Access::Read)));
            own.push((channel.clone(), Access::Write));
        }
        confiner.prefix_for_cli(&own)
    }

    /// What applies to a CLI that has no sandbox of its own.
    pub fn confinement(&self) -> Confinement {
        match self.spec.permission {
            Permission::Full => Confinement::None,
            Permission::ReadOnly => Confinement::ToolList,
            Permission::Workspace if self.confiner().is_some() => Confinement::System,
            Permission::Workspace => Confinement::Approvals,
        }
    }

    pub fn finish(self, confinement: Confinement, protocol: impl Protocol + 'static) -> Launch {
        let Self { command, directory, env, confiner, survey, board, .. } = self;
        let is_on_mac = survey.as_ref().map_or(cfg!(target_os = "macos"), |host| host.is_mac);
        let leftovers = Leftovers { confiner, mount_points: Vec::new() };
        let protocol = Box::new(protocol);
        Launch {
            command,
            directory,
            env,
            protocol,
            confinement,
            journal: None,
            board,
            is_on_mac,
            leftovers,
            survey,
        }
    }
}

/// These end up in paths, options and tool patterns.
fn check_names(spec: &Spec) -> Result<()> {
    if let Start::Resume(id) | Start::Fork { conversation: id, .. } = &spec.start {
        let is_file_name = spec.agent.wiring.cli().is_some();
        ensure!(!is_file_name || is_plain(id), "{id:?} is not a conversation id");
    }
    for server in &spec.mcp_servers {
        ensure!(is_plain(&server.name), "{:?} is not a name for an MCP server", server.name);
    }

    Ok(())
}

pub fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
