//! The model and the reach of an agent in a pane, which bound what is started by it or beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use super::arguments::Arguments;
use super::grammars::Grammar;
use super::mode::Mode;
use super::{Env, Tracker};
use crate::agent::catalog::Agent;
use crate::agent::headless::homes;
use crate::agent::reach::Reach;
use crate::config::WiringKind;
use crate::git;
use crate::protocol::Route;
use crate::protocol::run::Permission;
use crate::store::{MAX_FOREIGN_FILE, read_text_within};

/// How far back in its log a model or a mode is looked for.
const LOG_TAIL: u64 = 8 << 20;

pub struct Standing {
    agent: String,
    kind: WiringKind,
    words: Vec<String>,
    log: Option<PathBuf>,
    started: Option<SystemTime>,
}

/// The methods read files.
impl Standing {
    pub fn of(agent: &Agent, args: &[String], tracker: &Tracker) -> Self {
        let words = agent.command.iter().skip(1).chain(args).cloned().collect();
        Self {
            agent: agent.name.clone(),
            kind: agent.wiring,
            words,
            log: tracker.log().map(Path::to_owned),
            started: tracker.started(),
        }
    }

    fn given(&self) -> Option<Arguments<'_>> {
        Some(Arguments::parse(Grammar::of(self.kind)?, &self.words))
    }

    pub fn route(&self) -> Route {
        Route { agent: self.agent.clone(), model: self.model() }
    }

    /// The one that last answered, since the user can change it at any time; else the option's.
    fn model(&self) -> Option<String> {
        self.logged_model().or_else(|| {
            let given = self.given()?;
            let model = given.values("-m --model").last().map(str::to_owned);
            let model = model.or_else(|| codex_setting(&given, "model"))?;
            let provider = given.values("--provider").last().map(|provider| format!("{provider}/"));
            Some(provider.unwrap_or_default() + &model)
        })
    }

    fn logged_model(&self) -> Option<String> {
        let tail = self.log_tail()?;
        let mut entries = tail.lines().rev().filter_map(|line| serde_json::from_str(line).ok());
        entries.find_map(|entry| model_in(self.kind, &entry))
    }

    fn log_tail(&self) -> Option<String> {
        let (mut log, mut tail) = (File::open(self.log.as_ref()?).ok()?, Vec::new());
        log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(LOG_TAIL))).ok()?;
        log.read_to_end(&mut tail).ok()?;
        Some(String::from_utf8_lossy(&tail).into_owned())
    }

    /// What it was started with, narrowed by what it has logged since. An agent can name its own
    /// log, so that widens nothing, except that it ends a plan. `current` is its process's directory.
    pub fn reach(&self, env: &Env, current: &Path) -> Reach {
        let directory = self.directory(current);
        let directory = directory.canonicalize().unwrap_or(directory);
        let Some(given) = self.given() else {
            return Reach { permission: Permission::Workspace, has_network: true, directory };
        };
        let logged = Mode::read(self.kind, self.log_tail().unwrap_or_default().lines().rev());
        let plans = match logged.plans {
            Some((true, _)) => true,
            // A resumed conversation's log also tells of its earlier processes.
            Some((false, at)) if self.started.is_some_and(|started| at >= started) => false,
            _ => self.starts_planning(&given, env, &directory),
        };
        let started_with = self.permission(&given, env, &directory);
        let has_network = self.kind != WiringKind::Codex
            || started_with == Permission::Full
            || codex_opens_network(&given, env, &directory);
        let permission = started_with.min(logged.permission.unwrap_or(Permission::Full));
        Reach {
            permission: if plans { Permission::ReadOnly } else { permission },
            has_network: has_network && logged.has_network != Some(false),
            directory,
        }
    }

    fn starts_planning(&self, given: &Arguments, env: &Env, directory: &Path) -> bool {
        match self.kind {
            WiringKind::Claude => claude_mode(given, env, directory).is_some_and(|it| it == "plan"),
            WiringKind::Kimi => given.has("--plan") || kimi_plans_by_default(env) == Some(true),
            WiringKind::Codex | WiringKind::Pi | WiringKind::Shell | WiringKind::Plain => false,
        }
    }

    /// `full` only by an option, since an agent may be able to write its project's settings.
    fn permission(&self, given: &Arguments, env: &Env, directory: &Path) -> Permission {
        let is_last = |option: &str, value: &str| given.values(option).last() == Some(value);
        let is_unconfined = match self.kind {
            WiringKind::Claude => {
                given.has("--dangerously-skip-permissions")
                    || is_last("--permission-mode", "bypassPermissions")
            }
            WiringKind::Codex => {
                given.has("--yolo --dangerously-bypass-approvals-and-sandbox")
                    || is_last("-s --sandbox", "danger-full-access")
            }
            WiringKind::Kimi => given.has("-y --yolo --auto"),
            WiringKind::Pi | WiringKind::Shell | WiringKind::Plain => false,
        };
        let lists = |option: &str, tools: &[&str]| {
            let mut named = given.all_values(option).flat_map(|value| value.split([',', ' ']));
            named.any(|name| tools.contains(&name) || name.starts_with(['+', '-', '*']))
        };
        let denies =
            |option: &str, tools: [&str; 2]| tools.iter().all(|tool| lists(option, &[tool]));
        let is_read_only = match self.kind {
            WiringKind::Claude => {
                (given.has("--tools") && !lists("--tools", &["default", "Bash", "Edit", "Write"]))
                    || denies("--disallowedTools --disallowed-tools", ["Edit", "Write"])
            }
            WiringKind::Codex => {
                !is_unconfined
                    && codex_sandbox(given, env, directory).is_some_and(|mode| mode == "read-only")
            }
            WiringKind::Pi => {
                given.has("-nt --no-tools -nbt --no-builtin-tools")
                    || (given.has("-t --tools") && !lists("-t --tools", &["bash", "edit", "write"]))
                    || denies("-xt --exclude-tools", ["edit", "write"])
            }
            WiringKind::Kimi | WiringKind::Shell | WiringKind::Plain => false,
        };
        match (is_read_only, is_unconfined) {
            (true, _) => Permission::ReadOnly,
            (false, true) => Permission::Full,
            (false, false) => Permission::Workspace,
        }
    }

    /// `current` is that of its process, which Codex does not change for `--cd`.
    fn directory(&self, current: &Path) -> PathBuf {
        let given = self.given().filter(|_| self.kind == WiringKind::Codex);
        let moved = given.and_then(|given| Some(current.join(given.values("-C --cd").last()?)));
        moved.filter(|moved| moved.is_dir()).unwrap_or_else(|| current.to_owned())
    }
}

fn model_in(kind: WiringKind, entry: &Value) -> Option<String> {
    let message = &entry["message"];
    let model = match kind {
        WiringKind::Claude if entry["isSidechain"] != true => message["model"].as_str()?.into(),
        WiringKind::Codex if entry["type"] == "turn_context" => {
            entry["payload"]["model"].as_str()?.into()
        }
        WiringKind::Kimi => entry["modelAlias"].as_str()?.into(),
        WiringKind::Pi => {
            format!("{}/{}", message["provider"].as_str()?, message["model"].as_str()?)
        }
        _ => return None,
    };
    // Claude Code logs its own notices under the model `<synthetic>`.
    Some(model).filter(|model: &String| model.starts_with(char::is_alphanumeric))
}

fn codex_setting(given: &Arguments, key: &str) -> Option<String> {
    let settings = given.values("-c --config").filter_map(|setting| setting.split_once('='));
    let (_, value) = settings.filter(|(name, _)| name.trim() == key).last()?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
}

/// From the command line, else from the user's config.
pub(super) fn codex_configured(given: &Arguments, env: &Env, key: &str) -> Option<String> {
    codex_setting(given, key).or_else(|| {
        let home = homes::of(WiringKind::Codex, env)?;
        let read = |name: &str| read_toml(&home.join(name));
        let profile = given
            .values("-p --profile")
            .last()
            .and_then(|name| read(&format!("{name}.config.toml")));
        let mut layers = profile.into_iter().chain(read("config.toml"));
        layers.find_map(|layer| Some(layer.get(key)?.as_str()?.to_owned()))
    })
}

/// By an option, or in the user's own config.
fn codex_opens_network(given: &Arguments, env: &Env, directory: &Path) -> bool {
    let configured = || {
        let config = read_toml(&homes::of(WiringKind::Codex, env)?.join("config.toml"))?;
        config.get("sandbox_workspace_write")?.get("network_access")?.as_bool()
    };
    let option = codex_setting(given, "sandbox_workspace_write.network_access");
    option.map(|value| value == "true").or_else(configured) == Some(true)
        || codex_sandbox(given, env, directory).is_some_and(|it| it == "danger-full-access")
}

/// Codex follows only a project that it trusts, so here a project's config can only narrow.
fn codex_sandbox(given: &Arguments, env: &Env, directory: &Path) -> Option<String> {
    const KEY: &str = "sandbox_mode";
    let of_project = |base: &Path| {
        Some(read_toml(&base.join(".codex/config.toml"))?.get(KEY)?.as_str()?.to_owned())
    };
    let option = given.values("-s --sandbox").last().map(str::to_owned);
    option
        .or_else(|| codex_setting(given, KEY))
        .or_else(|| project(directory).find_map(of_project).filter(|mode| mode == "read-only"))
        .or_else(|| codex_configured(given, env, KEY))
}

/// From the command line, else from the nearest settings that name one.
fn claude_mode(given: &Arguments, env: &Env, directory: &Path) -> Option<String> {
    let option = given.values("--permission-mode").last().map(str::to_owned);
    if option.is_some() || given.has("--dangerously-skip-permissions") {
        return option;
    }
    // That option takes a file, or the JSON itself.
    let extra = given.values("--settings").last();
    let extra = extra.map(|value| read_settings(directory.join(value)).unwrap_or(value.into()));
    let files = [".claude/settings.local.json", ".claude/settings.json"]
        .into_iter()
        .flat_map(|name| project(directory).map(move |base| base.join(name)))
        .chain(homes::of(WiringKind::Claude, env).map(|home| home.join("settings.json")));
    let mut layers = extra.into_iter().chain(files.flat_map(read_settings));
    layers.find_map(|text| {
        let settings: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        Some(settings["permissions"]["defaultMode"].as_str()?.to_owned())
    })
}

fn kimi_plans_by_default(env: &Env) -> Option<bool> {
    let config = read_toml(&homes::of(WiringKind::Kimi, env)?.join("config.toml"))?;
    config.get("default_plan_mode")?.as_bool()
}

/// Where a project keeps its settings, the nearer place first.
fn project(directory: &Path) -> impl Iterator<Item = &Path> {
    [directory].into_iter().chain(git::root(directory))
}

fn read_settings(path: impl AsRef<Path>) -> std::io::Result<String> {
    read_text_within(path.as_ref(), MAX_FOREIGN_FILE)
}

fn read_toml(path: &Path) -> Option<toml::Table> {
    read_settings(path).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::config::WiringKind::{Claude, Codex, Kimi, Pi};
    use crate::protocol::run::Permission::{Full, ReadOnly, Workspace};

    fn standing(kind: WiringKind, line: &str) -> Standing {
        let words = shlex::split(line).unwrap();
        let started = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(10));
        Standing { agent: String::new(), kind, words, log: None, started }
    }

    #[test]
    fn an_agent_has_the_permission_that_it_was_started_with() {
        let project = tempfile::tempdir().unwrap();
        for (kind, line, wanted) in [
            (Claude, "", Workspace),
            (Claude, "--dangerously-skip-permissions", Full),
            (Claude, "--permission-mode plan", ReadOnly),
            (Claude, "--tools Read,Grep", ReadOnly),
            (Claude, "--tools Read Edit", Workspace),
            (Claude, "--disallowedTools Edit Write", ReadOnly),
            (Codex, "-s read-only", ReadOnly),
            (Codex, "-c 'sandbox_mode=\"read-only\"'", ReadOnly),
            (Codex, "--sandbox danger-full-access", Full),
            (Kimi, "--plan", ReadOnly),
            (Kimi, "--yolo", Full),
            (Pi, "--tools read,grep,find,ls", ReadOnly),
            (Pi, "--tools read,bash", Workspace),
            (Pi, "-xt edit,write,bash", ReadOnly),
        ] {
            let found = standing(kind, line).reach(&Env::new(), project.path());
            assert_eq!(found.permission, wanted, "{kind:?} {line}");
        }
    }

    #[test]
    fn only_a_sandboxed_codex_lacks_the_network() {
        for (kind, line, wanted) in [
            (Codex, "", false),
            (Codex, "--yolo", true),
            (Codex, "-c sandbox_workspace_write.network_access=true", true),
            (Pi, "", true),
        ] {
            let found = standing(kind, line).reach(&Env::new(), Path::new("/"));
            assert_eq!(found.has_network, wanted, "{kind:?} {line}");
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
        let kimi = |kind| json!({"type": kind, "time": 15_000});
        let plan = "--permission-mode plan";
        for (kind, line, entries, wanted) in [
            (Claude, "", vec![claude("default", after), claude("plan", after)], ReadOnly),
            (Claude, plan, vec![claude("plan", after), approved], Workspace),
            (Claude, plan, vec![claude("default", before)], ReadOnly),
            (Claude, "--tools Read", vec![claude("default", after)], ReadOnly),
            (Claude, "", vec![claude("bypassPermissions", after)], Workspace),
            (Claude, "--dangerously-skip-permissions", vec![claude("default", after)], Workspace),
            (Codex, "", vec![codex(reads)], ReadOnly),
            (Codex, "-s read-only", vec![codex(json!({"type": "disabled"}))], ReadOnly),
            (Kimi, "", vec![kimi("plan_mode.enter")], ReadOnly),
            (Kimi, "--plan", vec![kimi("plan_mode.enter"), kimi("plan_mode.exit")], Workspace),
        ] {
            let log = tempfile::NamedTempFile::new().unwrap();
            let lines: Vec<_> = entries.iter().map(Value::to_string).collect();
            fs::write(log.path(), lines.join("\n")).unwrap();
            let standing = Standing { log: Some(log.path().into()), ..standing(kind, line) };
            let found = standing.reach(&Env::new(), Path::new("/"));
            assert_eq!(found.permission, wanted, "{kind:?} {line} {lines:?}");
        }
    }

    #[test]
    fn its_settings_can_start_it_read_only_too() {
        let plan = r#"{"permissions": {"defaultMode": "plan"}}"#;
        let sandbox = "sandbox_mode = 'read-only'";
        for (kind, file, text, line, is_read_only) in [
            (Claude, ".claude/settings.json", plan, "", true),
            (Claude, ".claude/settings.json", plan, "--permission-mode acceptEdits", false),
            (Claude, "project/.claude/settings.local.json", plan, "", true),
            (Claude, "project/mine.json", plan, "--settings mine.json", true),
            (Claude, "project/mine.json", plan, "", false),
            (Codex, "project/.codex/config.toml", sandbox, "", true),
            (Codex, "project/.codex/config.toml", sandbox, "-s workspace-write", false),
            (Kimi, ".kimi-code/config.toml", "default_plan_mode = true", "", true),
            (Kimi, ".kimi-code/config.toml", "default_plan_mode = false", "", false),
        ] {
            let home = tempfile::tempdir().unwrap();
            let file = home.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, text).unwrap();
            let env = Env::from([("HOME".into(), home.path().into())]);
            let found = standing(kind, line).reach(&env, &home.path().join("project")).permission;
            assert_eq!(found == Permission::ReadOnly, is_read_only, "{file:?} {line}");
        }
    }

    #[test]
    fn the_model_that_last_answered_comes_before_the_option() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let standing =
            Standing { log: Some(log.path().into()), ..standing(Claude, "--model opus") };
        assert_eq!(standing.model().unwrap(), "opus");
        let entries = ["old", "new", "<synthetic>"]
            .map(|model| format!(r#"{{"message":{{"model":"{model}"}}}}"#));
        fs::write(log.path(), entries.join("\n")).unwrap();
        assert_eq!(standing.model().unwrap(), "new");
    }
}
