//! A run on another machine. Its adapter is the same as here, and reads from a [`Survey`] of that
//! machine what it would read from disk; what it would write becomes a script.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Env, Launch, Spec, Start, SurveyRequest, files};
use crate::agent::confine::{Grant, Means};
use crate::ssh::{self, Destination, script};

const RUN: &str = include_str!("../../../assets/remote/run.sh");

#[derive(Clone, Debug)]
pub struct Remote {
    pub client: ssh::Client,
    pub host: Destination,
    /// Names the run's directory there.
    pub key: String,
}

impl Remote {
    /// Removes the run's directory, and with that ends its CLI.
    pub async fn forget(self) {
        let text =
            format!("find_root; rm -rf \"$root\"/run-{}; say ready", script::quote(&self.key));
        self.client.exec(&self.host, &text, &ssh::Asker::nobody()).await.ok();
    }

    /// The script whose facts make a [`Survey`].
    pub fn script(&self, spec: &Spec) -> String {
        let cli = spec.agent.wiring.cli();
        let nothing = SurveyRequest::default();
        let request = cli.map_or(&nothing, |cli| &cli.run_profile().survey);
        let command = spec.agent.acp.as_ref().filter(|_| cli.is_none());
        let variables = script::variables(&[
            ("directory", &spec.directory.to_string_lossy()),
            ("key", &self.key),
            ("program", command.unwrap_or(&spec.agent.command).first().map_or("", String::as_str)),
            ("home_variable", cli.map_or("", |cli| cli.profile().home_variable)),
            ("home_default", cli.map_or("", |cli| cli.profile().default_home)),
            ("home_files", &request.home_files.join(" ")),
            ("log_folder", request.log_folder.unwrap_or_default()),
            ("log_record", request.log_record.unwrap_or_default()),
            ("conversation", if let Start::Resume(id) = &spec.start { id } else { "" }),
        ]);
        format!("{variables}set -- {}\n{RUN}", script::join(request.instructions))
    }
}

#[derive(Default)]
pub struct Survey {
    pub(super) scratch: PathBuf,
    pub(super) is_installed: bool,
    pub(super) is_mac: bool,
    /// The log of the conversation to resume, and the record of it that the adapter asked for.
    pub log: Option<(PathBuf, Value)>,
    pub files: BTreeMap<PathBuf, String>,
    /// Of the CLI's own directory.
    pub entries: Vec<PathBuf>,
    /// The repository's root, or else the run's directory.
    pub(super) top: PathBuf,
    steps: Vec<String>,
}

impl Survey {
    /// Also gives `spec` as it is there: nothing of this machine goes along, and nothing confines.
    pub fn read(spec: &Spec, facts: &[Vec<String>]) -> Result<(Self, Spec)> {
        let (mut survey, mut env, mut places) = (Self::default(), Env::new(), None);
        for fact in facts {
            match fact.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["paths", directory, state, scratch] => {
                    (places, survey.scratch) = (Some((directory, state)), scratch.into());
                }
                ["variable", name, value] => _ = env.insert(name.into(), value.into()),
                ["installed"] => survey.is_installed = true,
                ["system", name] => survey.is_mac = name == "Darwin",
                ["top", top] => survey.top = top.into(),
                ["file", path, text] => _ = survey.files.insert(path.into(), text.into()),
                ["entries", ref paths @ ..] => {
                    // A pattern that matches nothing stays as it is.
                    let found = paths.iter().filter(|path| !path.ends_with('*'));
                    survey.entries = found.map(PathBuf::from).collect();
                }
                ["log", path, record] => {
                    survey.log =
                        Some((path.into(), serde_json::from_str(record).unwrap_or_default()));
                }
                _ => {}
            }
        }
        let (directory, state) = places.context("the host did not say where the run is")?;
        let spec = Spec {
            directory: directory.into(),
            state: state.into(),
            // A fork is made from a copy of a log, which takes our own program.
            start: match &spec.start {
                Start::Fork { .. } => Start::Fresh,
                start => start.clone(),
            },
            env,
            mcp_servers: Vec::new(),
            grant: Grant::default(),
            means: Means::NONE,
            ..spec.clone()
        };
        Ok((survey, spec))
    }

    /// A command to run before the CLI.
    pub fn step(&mut self, command: &str, paths: &[&Path]) {
        let paths = script::join(paths.iter().map(|path| path.to_string_lossy()));
        self.steps.push(format!("{command} {paths}"));
    }

    pub(super) fn write(&mut self, path: &Path, text: &str) {
        self.step("rm -rf", &[path]);
        self.steps.push(format!("put {}", script::join([&path.to_string_lossy(), text])));
    }

    /// As [`files::link_entries`].
    pub(super) fn link_entries(&mut self, private: &Path, shared: impl Fn(&str) -> bool) {
        self.step("mkdir -p", &[private]);
        self.step("unlink_all", &[private]);
        for entry in self.entries.clone().iter().filter(|entry| shared(files::name(entry))) {
            let link = private.join(files::name(entry));
            self.step("rm -rf", &[&link]);
            self.step("ln -s", &[entry, &link]);
        }
    }

    /// What `run.sh` reads once it has been heard. Keys stay out of the arguments of any process.
    pub(super) fn plan(self, launch: &mut Launch, unchanged: &Env) -> String {
        let mut steps = self.steps;
        for (name, value) in launch.env.iter().filter(|(k, v)| unchanged.get(*k) != Some(v)) {
            let pair = format!("{}={}", name.display(), value.display());
            steps.push(format!("{{ command export {} || :; }}", script::quote(&pair)));
        }
        for path in std::mem::take(&mut launch.leftovers.mount_points) {
            let path = script::quote(&path.to_string_lossy());
            steps.push(format!(
                "{{ [ -e {path} ] || leftovers=\"$leftovers \"{}; }}",
                script::quote(&path)
            ));
        }
        let command = script::join(launch.command.iter().map(|word| word.to_string_lossy()));
        steps.push(format!("set -- {command}"));
        steps.join(" &&\n")
    }
}
