//! The model and the reach of an agent in a pane, which bound what is started by it or beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::mode::{Approvals, LoggedMode, ShownMode, StartMode};
use super::{Arguments, Env, Tracker};
use crate::agent::catalog::Agent;
use crate::agent::cli::Cli;
use crate::agent::reach::Reach;
use crate::protocol::Route;
use crate::protocol::run::Permission;

/// How far back in its log a model or a mode is looked for.
const LOG_TAIL: u64 = 8 << 20;

/// An agent in a pane, by its command line, its log and its screen.
pub struct AgentInPane {
    agent: String,
    cli: Option<Cli>,
    words: Vec<String>,
    log: Option<PathBuf>,
    started: Option<SystemTime>,
    shown: Option<ShownMode>,
}

/// The methods read files.
impl AgentInPane {
    pub fn of(agent: &Agent, args: &[String], tracker: &Tracker) -> Self {
        let words = agent.command.iter().skip(1).chain(args).cloned().collect();
        Self {
            agent: agent.name.clone(),
            cli: agent.wiring.cli(),
            words,
            log: tracker.log().map(Path::to_owned),
            started: tracker.started(),
            shown: tracker.shown_mode(),
        }
    }

    pub(super) fn with_log(self, log: Option<PathBuf>) -> Self {
        Self { log, ..self }
    }

    fn given(&self, cli: Cli) -> Arguments<'_> {
        Arguments::parse(&cli.pane_profile().grammar, &self.words)
    }

    pub fn route(&self) -> Route {
        Route { agent: self.agent.clone(), model: self.model() }
    }

    /// The one that last answered, since the user can change it at any time; else the option's.
    fn model(&self) -> Option<String> {
        let cli = self.cli?;
        let tail = self.log_tail().unwrap_or_default();
        let logged = models_in(cli, &tail).next();
        logged.or_else(|| cli.given_model(&self.given(cli)))
    }

    /// The model of each answer in its log, the last first.
    pub(super) fn logged_models(&self) -> Vec<String> {
        let tail = self.log_tail().unwrap_or_default();
        self.cli.into_iter().flat_map(|cli| models_in(cli, &tail)).collect()
    }

    fn log_tail(&self) -> Option<String> {
        let (mut log, mut tail) = (File::open(self.log.as_ref()?).ok()?, Vec::new());
        log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(LOG_TAIL))).ok()?;
        log.read_to_end(&mut tail).ok()?;
        Some(String::from_utf8_lossy(&tail).into_owned())
    }

    /// What its mode lets it do. `current` is its process's directory.
    pub fn reach(&self, env: &Env, current: &Path) -> Reach {
        let real = |directory: PathBuf| directory.canonicalize().unwrap_or(directory);
        let Some(cli) = self.cli else {
            let directory = real(current.into());
            return Reach { permission: Permission::Workspace, has_network: true, directory };
        };
        let moved = cli.given_directory(&self.given(cli)).map(|moved| current.join(moved));
        let directory =
            real(moved.filter(|moved| moved.is_dir()).unwrap_or_else(|| current.into()));
        let StartMode { plans, permission, has_network, .. } = self.mode(cli, env, &directory);
        let permission = if plans { Permission::ReadOnly } else { permission };
        Reach { permission, has_network, directory }
    }

    /// What it was started with, narrowed by what it has logged since and by what it shows. An agent
    /// can name its own log and draw anything, so neither widens it, except that the log ends a plan.
    pub(super) fn mode(&self, cli: Cli, env: &Env, directory: &Path) -> StartMode {
        let start = cli.start_mode(&self.given(cli), env, directory);
        let logged = self.logged_mode(cli);
        let plans = match logged.plans {
            Some((true, _)) => true,
            // A resumed conversation's log also tells of its earlier processes.
            Some((false, at)) if self.started.is_some_and(|started| at >= started) => false,
            _ => start.plans,
        };
        let permissions = logged.permission.into_iter().chain(self.shown.map(|it| it.permission));
        let approvals = logged.approvals.into_iter().chain(self.shown.map(|it| it.approvals));
        StartMode {
            plans: plans || self.shown.is_some_and(|shown| shown.plans),
            permission: permissions.fold(start.permission, Ord::min),
            has_network: start.has_network && logged.has_network != Some(false),
            approvals: approvals.fold(start.approvals, Ord::min),
        }
    }

    /// The approvals that it was last known to have, whatever it was started with.
    pub(super) fn last_approvals(&self, cli: Cli) -> Option<Approvals> {
        self.shown.map(|shown| shown.approvals).or_else(|| self.logged_mode(cli).approvals)
    }

    /// The approvals that it may choose by itself, if nothing names its mode.
    pub(super) fn own_approvals(&self, cli: Cli, env: &Env, directory: &Path) -> Option<Approvals> {
        cli.own_approvals(&self.given(cli), env, directory)
    }

    fn logged_mode(&self, cli: Cli) -> LoggedMode {
        LoggedMode::read(cli, self.log_tail().unwrap_or_default().lines().rev())
    }
}

/// The model of each answer in `log`, the last first.
fn models_in(cli: Cli, log: &str) -> impl Iterator<Item = String> {
    let entries = log.lines().rev().filter_map(|line| serde_json::from_str(line).ok());
    // A CLI may log its own notices under a name such as `<synthetic>`.
    entries
        .filter_map(move |entry| cli.logged_model(&entry))
        .filter(|model| model.starts_with(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::agent::cli;
    use crate::protocol::run::Permission::{Full, ReadOnly, Workspace};
    use crate::term::{Host, Size, Terminal};

    fn agent(cli: &str, line: &str) -> AgentInPane {
        let words = shlex::split(line).unwrap();
        let started = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(10));
        AgentInPane {
            agent: String::new(),
            cli: Some(cli::named(cli).unwrap()),
            words,
            log: None,
            started,
            shown: None,
        }
    }

    #[test]
    fn an_agent_has_the_permission_that_it_was_started_with() {
        let project = tempfile::tempdir().unwrap();
        for (cli, line, wanted) in [
            ("claude", "", Workspace),
            ("claude", "--dangerously-skip-permissions", Full),
            ("claude", "--permission-mode plan", ReadOnly),
            ("claude", "--tools Read,Grep", ReadOnly),
            ("claude", "--tools Read Edit", Workspace),
            ("claude", "--disallowedTools Edit Write", ReadOnly),
            ("codex", "-s read-only", ReadOnly),
            ("codex", "-c 'sandbox_mode=\"read-only\"'", ReadOnly),
            ("codex", "--sandbox danger-full-access", Full),
            ("kimi", "--plan", ReadOnly),
            ("kimi", "--yolo", Full),
            ("pi", "--tools read,grep,find,ls", ReadOnly),
            ("pi", "--tools read,bash", Workspace),
            ("pi", "-xt edit,write,bash", ReadOnly),
        ] {
            let found = agent(cli, line).reach(&Env::new(), project.path());
            assert_eq!(found.permission, wanted, "{cli} {line}");
        }
    }

    #[test]
    fn only_a_sandboxed_codex_lacks_the_network() {
        for (cli, line, wanted) in [
            ("codex", "", false),
            ("codex", "--yolo", true),
            ("codex", "-c sandbox_workspace_write.network_access=true", true),
            ("pi", "", true),
        ] {
            let found = agent(cli, line).reach(&Env::new(), Path::new("/"));
            assert_eq!(found.has_network, wanted, "{cli} {line}");
        }
    }

    #[test]
    fn its_log_narrows_it_and_can_end_a_plan_but_widens_nothing_else() {
        let (before, after) = ("1970-01-01T00:00:05Z", "1970-01-01T00:00:15Z");
        let claude = |mode, at| json!({"type": "user", "permissionMode": mode, "timestamp": at});
        let approved = json!({
            "type": "attachment", "attachment": {"type": "plan_mode_exit"}, "timestamp": after,
        });
        let codex = |profile: Value| {
            let payload = json!({"thread_settings": {"permission_profile": profile}});
            json!({"type": "event_msg", "payload": payload, "timestamp": after})
        };
        let reads = json!({"file_system": {"type": "restricted", "entries": [{"access": "read"}]}});
        let kimi = |what| json!({"type": what, "time": 15_000});
        let plan = "--permission-mode plan";
        for (cli, line, entries, wanted) in [
            ("claude", "", vec![claude("default", after), claude("plan", after)], ReadOnly),
            ("claude", plan, vec![claude("plan", after), approved], Workspace),
            ("claude", plan, vec![claude("default", before)], ReadOnly),
            ("claude", "--tools Read", vec![claude("default", after)], ReadOnly),
            ("claude", "", vec![claude("bypassPermissions", after)], Workspace),
            ("claude", "--dangerously-skip-permissions", vec![claude("default", after)], Workspace),
            ("codex", "", vec![codex(reads)], ReadOnly),
            ("codex", "-s read-only", vec![codex(json!({"type": "disabled"}))], ReadOnly),
            ("kimi", "", vec![kimi("plan_mode.enter")], ReadOnly),
            ("kimi", "--plan", vec![kimi("plan_mode.enter"), kimi("plan_mode.exit")], Workspace),
        ] {
            let log = tempfile::NamedTempFile::new().unwrap();
            let lines: Vec<_> = entries.iter().map(Value::to_string).collect();
            fs::write(log.path(), lines.join("\n")).unwrap();
            let agent = AgentInPane { log: Some(log.path().into()), ..agent(cli, line) };
            let found = agent.reach(&Env::new(), Path::new("/"));
            assert_eq!(found.permission, wanted, "{cli} {line} {lines:?}");
        }
    }

    #[test]
    fn the_mode_that_claude_shows_narrows_it_and_widens_nothing() {
        use Approvals::{Asked, AskedExceptEdits, NeverAsked};

        let skips = "--dangerously-skip-permissions";
        for (line, output, permission, approvals) in [
            ("", "───\n  ⏸ plan mode on (shift+tab to cycle)", ReadOnly, Asked),
            ("", "  ⏸ plan mode on\n───\n  ⏸ manual mode on", Workspace, Asked),
            ("", "───\n  ⏵⏵ bypass permissions on", Workspace, Asked),
            ("--permission-mode plan", "───\n  ⏸ manual mode on", ReadOnly, Asked),
            (skips, "───\n  my status line\n  ⏵⏵ accept edits on", Workspace, AskedExceptEdits),
            (skips, "───\n  ⏵⏵ bypass permissions on", Full, NeverAsked),
        ] {
            let mut terminal = Terminal::new(Size { cols: 40, rows: 8 }, 0);
            let written = output.replace('\n', "\r\n");
            let mut bytes = written.as_bytes();
            while !bytes.is_empty() {
                bytes = &bytes[terminal.feed(bytes, &Host::default())..];
            }
            let cli = cli::named("claude").unwrap();
            let agent = AgentInPane { shown: cli.shown_mode(&terminal), ..agent("claude", line) };
            let (env, top) = (Env::new(), Path::new("/"));
            let found = (agent.reach(&env, top).permission, agent.mode(cli, &env, top).approvals);
            assert_eq!(found, (permission, approvals), "{line} {output}");
        }
    }

    #[test]
    fn its_settings_can_start_it_read_only_too() {
        let plan = r#"{"permissions": {"defaultMode": "plan"}}"#;
        let sandbox = "sandbox_mode = 'read-only'";
        for (cli, file, text, line, is_read_only) in [
            ("claude", ".claude/settings.json", plan, "", true),
            ("claude", ".claude/settings.json", plan, "--permission-mode acceptEdits", false),
            ("claude", "project/.claude/settings.local.json", plan, "", true),
            ("claude", "project/mine.json", plan, "--settings mine.json", true),
            ("claude", "project/mine.json", plan, "", false),
            ("codex", "project/.codex/config.toml", sandbox, "", true),
            ("codex", "project/.codex/config.toml", sandbox, "-s workspace-write", false),
            ("kimi", ".kimi-code/config.toml", "default_plan_mode = true", "", true),
            ("kimi", ".kimi-code/config.toml", "default_plan_mode = false", "", false),
        ] {
            let home = tempfile::tempdir().unwrap();
            let file = home.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, text).unwrap();
            let env = Env::from([("HOME".into(), home.path().into())]);
            let found = agent(cli, line).reach(&env, &home.path().join("project")).permission;
            assert_eq!(found == Permission::ReadOnly, is_read_only, "{file:?} {line}");
        }
    }

    #[test]
    fn the_model_that_last_answered_comes_before_the_option() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let agent = AgentInPane { log: Some(log.path().into()), ..agent("claude", "--model opus") };
        assert_eq!(agent.model().unwrap(), "opus");
        let entries = ["old", "new", "<synthetic>"]
            .map(|model| format!(r#"{{"message":{{"model":"{model}"}}}}"#));
        fs::write(log.path(), entries.join("\n")).unwrap();
        assert_eq!(agent.model().unwrap(), "new");
    }
}
