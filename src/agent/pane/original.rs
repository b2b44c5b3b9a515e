//! The conversation of a pane's agent, as another process needs it to go on with it or with a copy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::carry::{self, Home};
use super::mode::{Approvals, StartMode};
use super::{AgentInPane, Arguments, Env, Tracker};
use crate::agent::catalog::Agent;
use crate::agent::cli::Cli;
use crate::agent::reach::Inquiry;
use crate::place::Place;
use crate::protocol::run::Permission;
use crate::ssh::Peer;

/// A directory that holds no settings, for an agent whose own is on a host.
const NOWHERE: &str = "/dev/null";

/// The part of an [`Adapter`](crate::agent::cli::Adapter) for sleep and forks. Its methods may block.
pub trait ResumeAdapter {
    fn resume_profile(&self) -> &'static ResumeProfile;

    /// The conversation's log, if it is where the CLI looks when it is told to resume it.
    fn find_log(&self, original: &Original) -> Option<PathBuf>;

    fn has_finished_turn(&self, original: &Original, log: &Path) -> Result<bool>;

    /// Copies the conversation up to its last finished turn, for an agent that starts in `directory`
    /// with the options `given`. Gives the copy's id.
    fn copy(
        &self,
        original: &Original,
        log: &Path,
        given: &Arguments,
        directory: &Path,
    ) -> Result<String>;

    /// The same for another machine, from nothing but the conversation's own files. The copy is
    /// written to the empty `home`, and leaves out whatever would let the agent do more unasked.
    fn carry(&self, log: &Path, home: &Path, directory: &Path) -> Result<String>;

    /// What makes it start in its `present` mode, where its options would give it the `next`.
    fn keep_mode(&self, _present: &StartMode, _next: &StartMode) -> Option<Replacement> {
        None
    }

    /// Whether the process `pid` has work under way that neither its state nor its hooks tell of.
    fn has_silent_work(&self, _original: &Original, _pid: u32) -> bool {
        false
    }
}

/// The facts about a CLI that only sleep and forks need. Options are separated by spaces.
pub struct ResumeProfile {
    /// The options that choose a model, of which `--model` is one.
    pub model_options: &'static str,
    /// Whether a resumed conversation has its last model unless an option names another.
    pub keeps_model: bool,
    /// The options that make it work in another directory than its own.
    pub directory_options: &'static str,
    /// Whether its MCP servers have sessions of their own, as every CLI's commands do. They are then
    /// told by their input, so it has to report any command of its own that reads a pipe.
    pub detaches_servers: bool,
    /// What it shows while it has put a draft aside, and its composer is empty.
    pub stash_sign: Option<&'static str>,
    /// The options that mean the same on any machine, and name no file, command or key.
    pub portable_options: &'static str,
    /// Files in a project, outside its own folder there, that can make it run a command.
    pub project_files: &'static [&'static str],
    /// The folder in a run's state that takes the place of its own directory, if one does.
    pub run_home: Option<&'static str>,
}

/// A change to a command line.
pub struct Replacement {
    /// Options, separated by spaces.
    pub dropped: &'static str,
    pub added: Vec<&'static str>,
}

/// A pane's conversation, with how its agent was started. The methods read files.
pub struct Original {
    pub agent: Agent,
    pub cli: Cli,
    /// Empty if the agent has not named one.
    pub id: String,
    pub args: Vec<String>,
    pub env: Env,
    /// The CLI's own directory.
    pub home: PathBuf,
    pub directory: PathBuf,
    pub tracker: Tracker,
    /// For an agent on a host. `home` then holds a copy of its files, and `directory` is no real one.
    pub fetched: Option<Fetched>,
}

/// A conversation that has been read from its host.
pub struct Fetched {
    peer: Peer,
    directory: PathBuf,
    /// The CLI's own directory there, if a variable had moved that.
    pub home: Option<String>,
    log: Option<PathBuf>,
    _mirror: TempDir,
}

impl Original {
    /// One with no options, variables or home yet.
    pub fn unread(agent: Agent, cli: Cli, id: String, directory: PathBuf) -> Self {
        Self {
            agent,
            cli,
            id,
            args: Vec::new(),
            env: Env::new(),
            home: PathBuf::new(),
            directory,
            tracker: Tracker::default(),
            fetched: None,
        }
    }

    /// Reads the conversation from a host, on which its directory and `home` are.
    pub fn fetched_from(mut self, peer: Peer, home: Option<String>) -> Result<Self> {
        let mirror = tempfile::tempdir()?;
        let log = carry::fetch(self.cli, &peer, home.as_deref(), &self.id, mirror.path())?;
        self.home = mirror.path().into();
        let directory = std::mem::replace(&mut self.directory, NOWHERE.into());
        self.fetched = Some(Fetched { peer, directory, home, log, _mirror: mirror });
        Ok(self)
    }

    pub fn place(&self) -> Place<Peer> {
        match &self.fetched {
            Some(fetched) => Place::on(fetched.peer.clone(), fetched.directory.clone()),
            None => Place::here(self.directory.clone()),
        }
    }

    /// Where an agent on this machine works, which an option may have moved.
    pub fn working_directory(&self) -> PathBuf {
        self.in_pane(&self.args, &self.tracker).reach(&self.env, &self.directory).directory
    }

    /// What tells its model and its reach.
    pub fn inquiry(&self) -> Inquiry {
        let agent = self.in_pane(&self.args, &self.tracker).with_log(self.log());
        Inquiry { agent, env: self.env.clone(), directory: self.directory.clone() }
    }

    /// An option from a host must not make this machine read a file.
    fn in_pane(&self, args: &[String], tracker: &Tracker) -> AgentInPane {
        match self.fetched {
            Some(_) => AgentInPane::of(&self.agent, &self.portable(args), tracker),
            None => AgentInPane::of(&self.agent, args, tracker),
        }
    }

    fn portable(&self, args: &[String]) -> Vec<String> {
        self.parse(args).only(self.cli.resume_profile().portable_options)
    }

    pub fn given(&self) -> Arguments<'_> {
        self.parse(&self.args)
    }

    fn parse<'a>(&self, args: &'a [String]) -> Arguments<'a> {
        Arguments::parse(&self.cli.pane_profile().grammar, args)
    }

    pub fn log(&self) -> Option<PathBuf> {
        match &self.fetched {
            Some(fetched) => fetched.log.clone(),
            None => self.cli.find_log(self).filter(|_| super::is_conversation_id(&self.id)),
        }
    }

    /// Whether a new process would have all that this one has been told.
    pub fn can_be_resumed(&self) -> bool {
        let is_unused = !self.tracker.has_answered()
            && !self.tracker.log().is_some_and(Path::exists)
            && !self.given().has(self.cli.pane_profile().grammar.first_start);
        is_unused || self.log().is_some()
    }

    pub fn has_finished_turn(&self) -> Result<bool> {
        self.log().map_or(Ok(false), |log| self.cli.has_finished_turn(self, &log))
    }

    /// The options for the next process: those that last, with the model and the mode that the user
    /// has changed to since. Fails if the catalog's command would undo that mode.
    pub fn present_options(&self) -> Result<Vec<String>> {
        let profile = self.cli.resume_profile();
        let mut options = self.given().lasting();
        let present = self.inquiry().agent;
        let next = self.in_pane(&options, &Tracker::default());

        let models = present.logged_models();
        // An option may hold more than the name that is logged, so it stays where it can.
        let has_changed = models.iter().collect::<BTreeSet<_>>().len() > 1;
        if let Some(model) = models.first().filter(|_| has_changed || !profile.keeps_model) {
            options = self.parse(&options).without(profile.model_options);
            options.extend(["--model".into(), model.clone()]);
        }

        let mode = |agent: &AgentInPane| agent.mode(self.cli, &self.env, &self.directory);
        let mut next_mode = mode(&next);
        // The settings on a host are not known, and may name the mode.
        if self.fetched.is_none()
            && let Some(own) = next.own_approvals(self.cli, &self.env, &self.directory)
            && present.last_approvals(self.cli).is_some_and(|last| last < own)
        {
            next_mode.approvals = own;
        }
        if let Some(Replacement { dropped, added }) =
            self.cli.keep_mode(&mode(&present), &next_mode)
        {
            ensure!(
                !self.parse(self.agent.command.get(1..).unwrap_or_default()).has(dropped),
                "its mode has been changed, and the `command` of [agents.{}] would undo that",
                self.agent.name
            );
            options = self.parse(&options).without(dropped);
            options.extend(added.iter().map(ToString::to_string));
        }
        Ok(options)
    }

    /// The options for a copy, which may work in another directory.
    pub fn options_for_copy(&self, is_elsewhere: bool) -> Result<Vec<String>> {
        let dropped = if is_elsewhere { self.cli.resume_profile().directory_options } else { "" };
        Ok(self.parse(&self.present_options()?).without(dropped))
    }

    /// The options for a process on another machine. They name its mode, since the settings there
    /// may allow more. One that comes here may do no more than a new agent with these variables in
    /// this directory.
    pub fn portable_options(&self, here: Option<(&Env, &Path)>) -> Result<Vec<String>> {
        let mut options = self.portable(&self.present_options()?);
        let mut mode = self.inquiry().agent.mode(self.cli, &self.env, &self.directory);
        if let Some((env, directory)) = here {
            let new = AgentInPane::of(&self.agent, &[], &Tracker::default());
            let usual = new.mode(self.cli, env, directory);
            mode.permission = mode.permission.min(usual.permission);
            mode.approvals = mode.approvals.min(usual.approvals);
            mode.has_network &= usual.has_network;
        }
        let widest = StartMode {
            plans: false,
            permission: Permission::Full,
            has_network: true,
            approvals: Approvals::NeverAsked,
        };
        if let Some(Replacement { dropped, added }) = self.cli.keep_mode(&mode, &widest) {
            options = self.parse(&options).without(dropped);
            // The catalog's command goes along, and has then named the mode already.
            if !self.parse(self.agent.command.get(1..).unwrap_or_default()).has(dropped) {
                options.extend(added.iter().map(ToString::to_string));
            }
        }
        Ok(options)
    }

    /// Puts a copy of the conversation into `home`, for an agent that starts in `directory` on that
    /// machine. Gives the copy's id.
    pub fn carry(&self, home: Home, directory: &Path) -> Result<String> {
        carry::carry(self.cli, &self.log().context("its conversation is gone")?, home, directory)
    }

    /// Whether the agent would find conversation `id` if it started so on this machine.
    pub fn is_found(&self, id: &str, env: Env, home: PathBuf, directory: &Path) -> bool {
        let next = Self::unread(self.agent.clone(), self.cli, id.into(), directory.into());
        Self { env, home, ..next }.log().is_some()
    }

    /// Copies the conversation for an agent that starts in `directory`, and gives its arguments.
    pub fn copy(&self, directory: &Path) -> Result<Vec<String>> {
        let options = self.options_for_copy(directory != self.directory)?;
        let log = self.log().context("its conversation is gone")?;
        let id = self.cli.copy(self, &log, &self.parse(&options), directory)?;
        let word = self.cli.resume_word(&self.home, &id).context("the copy was not saved")?;
        Ok([vec![word.into(), id], options].concat())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};

    use super::*;
    use crate::agent::catalog::Catalog;

    /// The options that follow `line`, for an agent whose conversation `c1` has logged `entries`.
    fn present(agent: &str, line: &str, entries: &[Value]) -> String {
        present_with(&[agent], line, entries).unwrap()
    }

    /// The same for an agent with this `command` in the catalog.
    fn present_with(command: &[&str], line: &str, entries: &[Value]) -> Result<String> {
        let agent = command[0];
        let home = tempfile::tempdir().unwrap();
        let log = home.path().join(match agent {
            "claude" => "projects/p/c1.jsonl",
            "codex" => "sessions/2026/01/01/rollout-c1.jsonl",
            _ => "sessions/w/c1/agents/main/wire.jsonl",
        });
        fs::create_dir_all(log.parent().unwrap()).unwrap();
        fs::write(log, entries.iter().map(|entry| format!("{entry}\n")).collect::<String>())
            .unwrap();
        let mut agent = Catalog::new(&Default::default()).get(agent).unwrap().clone();
        agent.command = command.iter().map(ToString::to_string).collect();
        let original = Original {
            fetched: None,
            cli: agent.wiring.cli().unwrap(),
            agent,
            id: "c1".into(),
            args: shlex::split(line).unwrap(),
            env: Env::new(),
            home: home.path().into(),
            directory: home.path().into(),
            tracker: Tracker::default(),
        };
        Ok(original.present_options()?.join(" "))
    }

    #[test]
    fn only_harmless_options_travel_and_none_widens_an_agent_that_comes_here() {
        let nothing = tempfile::tempdir().unwrap();
        let asks = "--sandbox workspace-write -c sandbox_workspace_write.network_access=false \
            -a on-request -c approvals_reviewer=user";
        let env = Env::new();
        let skips = "--dangerously-skip-permissions";
        for (agent, line, there, here) in [
            ("claude", &*format!("{skips} --settings x"), skips, "--permission-mode default"),
            ("codex", "--yolo -c notify=x", "--yolo", asks),
            ("kimi", "--yolo --add-dir x", "--yolo", ""),
            ("pi", "--api-key k -e x --tools read", "--tools read", "--tools read"),
        ] {
            let agent = Catalog::new(&Default::default()).get(agent).unwrap().clone();
            let cli = agent.wiring.cli().unwrap();
            let unread = Original::unread(agent, cli, String::new(), nothing.path().into());
            let original = Original { args: shlex::split(line).unwrap(), ..unread };
            let options = |here| original.portable_options(here).unwrap().join(" ");
            assert_eq!(options(None), there);
            assert_eq!(options(Some((&env, nothing.path()))), here);
        }
    }

    #[test]
    fn a_mode_that_the_catalogs_command_would_undo_is_refused() {
        let at = "2026-01-01T00:00:00Z";
        let logged = |mode| [json!({"type": "user", "permissionMode": mode, "timestamp": at})];
        let command = ["claude", "--dangerously-skip-permissions"];
        assert_eq!(present_with(&command, "", &logged("bypassPermissions")).unwrap(), "");
        let refusal = present_with(&command, "", &logged("default")).unwrap_err();
        assert!(refusal.to_string().contains("[agents.claude] would undo"));
    }

    #[test]
    fn codex_goes_on_asking_and_keeps_its_network_closed() {
        let logged = |policy, network| {
            let profile = json!({"network": network});
            let payload = json!({"approval_policy": policy, "permission_profile": profile});
            json!({"type": "turn_context", "payload": payload, "timestamp": "2026-01-01T00:00:00Z"})
        };
        let asks = "--sandbox workspace-write -a on-request -c approvals_reviewer=user";
        for line in ["-a never", "--approve-for-me"] {
            assert_eq!(present("codex", line, &[logged("on-request", "restricted")]), asks);
        }
        assert_eq!(present("codex", "", &[logged("never", "enabled")]), "");
        let open = "-a never -c sandbox_workspace_write.network_access=true";
        assert_eq!(present("codex", open, &[logged("never", "enabled")]), open);
        let closed = present("codex", open, &[logged("never", "restricted")]);
        assert!(closed.ends_with("network_access=false -a never"), "{closed}");
    }

    #[test]
    fn the_model_is_the_one_that_the_user_has_changed_to() {
        let answer = |model| json!({"message": {"model": model}});
        let line = "--model opus[1m] --verbose go";
        assert_eq!(
            present("claude", line, &[answer("o"), answer("o")]),
            "--model opus[1m] --verbose"
        );
        assert_eq!(present("claude", line, &[answer("o"), answer("h")]), "--verbose --model h");
        let turn = json!({"type": "turn_context", "payload": {"model": "m2"}});
        assert_eq!(present("codex", "--search", &[turn]), "--search --model m2");
    }

    #[test]
    fn a_mode_that_the_user_has_narrowed_stays_narrow_and_a_log_widens_none() {
        let at = "2026-01-01T00:00:00Z";
        let claude = |mode| json!({"type": "user", "permissionMode": mode, "timestamp": at});
        let reads = json!({"file_system": {"type": "restricted", "entries": []}});
        let codex = |profile: Value| json!({"type": "turn_context", "payload": {"permission_profile": profile}, "timestamp": at});
        let manual = json!({"type": "permission.set_mode", "mode": "manual", "time": 1});
        let edits = r#"--settings '{"permissions":{"defaultMode":"acceptEdits"}}'"#;
        let skips = "--dangerously-skip-permissions";
        for (agent, line, entry, wanted) in [
            ("claude", skips, claude("bypassPermissions"), skips),
            ("claude", skips, claude("default"), "--permission-mode default"),
            ("claude", skips, claude("plan"), "--permission-mode plan"),
            ("claude", "", claude("bypassPermissions"), ""),
            ("claude", "", claude("auto"), ""),
            ("claude", "", claude("default"), "--permission-mode default"),
            ("claude", skips, claude("acceptEdits"), "--permission-mode acceptEdits"),
            ("claude", "--permission-mode auto", claude("default"), "--permission-mode default"),
            (
                "claude",
                "--permission-mode acceptEdits",
                claude("auto"),
                "--permission-mode acceptEdits",
            ),
            (
                "claude",
                edits,
                claude("default"),
                &format!("{} --permission-mode default", edits.replace('\'', "")),
            ),
            ("codex", "--yolo --search", codex(reads), "--search --sandbox read-only -a never"),
            ("codex", "-s read-only", codex(json!({"type": "disabled"})), "-s read-only"),
            ("kimi", "--yolo", manual, ""),
        ] {
            assert_eq!(present(agent, line, &[entry]), wanted, "{agent} {line}");
        }
    }
}
