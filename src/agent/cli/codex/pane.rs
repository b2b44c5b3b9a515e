//! Codex in a pane. Its hooks report to us, and prompts are typed into it.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Codex;
use crate::agent::headless::homes;
use crate::agent::pane::mode::{
    Approvals, LoggedMode, StartMode, read_toml, settings_places, timestamp,
};
use crate::agent::pane::{
    Arguments, CALL_SECONDS, Composer, Env, Finding, Grammar, HOOK, HookInput, Offer, PERSONA,
    PaneAdapter, PaneProfile, RemoteWiring, Typing, WIRING_VARIABLE, attempt_in, has_saved,
    markers, unix_time,
};
use crate::protocol::report::Setback;
use crate::protocol::run::{Cause, Permission};
use crate::ssh::script;
use crate::term::Terminal;

const GRAMMAR: Grammar = Grammar {
    switches: "--all --approve-for-me --cloud --dangerously-bypass-approvals-and-sandbox \
        --dangerously-bypass-hook-trust --include-non-interactive --last --no-alt-screen \
        --no-daemon --oss --search --strict-config --worktree --yolo",
    valued: "--add-dir -a --ask-for-approval -C --cd -c --config --disable --enable --env \
        --local-provider -m --model -p --profile --remote --remote-auth-token-env -s --sandbox",
    optional: "",
    variadic: "-i --image",
    clusters: true,
    batch: "agents app app-server archive completion debug delete doctor e exec exec-server \
        execpolicy features help login logout mcp migrate-nfs-db migrate-rollouts plugin queue \
        remote-control review sandbox unarchive update -h --help -V --version",
    first_start: "--all -i --image --include-non-interactive --last --worktree",
};

/// Each event as a setting and as a trust record name it. The hook for a request only tells of it:
/// Codex waits for that hook before its dialog and before its own review.
const HOOKS: [(&str, &str); 3] = [
    ("UserPromptSubmit", "user_prompt_submit"),
    ("PermissionRequest", "permission_request"),
    ("Stop", "stop"),
];

const MARKERS: &str = "CODEX_APPLY_PATCH_PRESERVE_LINE_ENDINGS CODEX_CI CODEX_MANAGED_BY_BUN \
    CODEX_MANAGED_BY_NPM CODEX_MANAGED_BY_PNPM CODEX_MANAGED_BY_VITE_PLUS \
    CODEX_MANAGED_PACKAGE_ROOT CODEX_PERMISSION_PROFILE CODEX_SANDBOX \
    CODEX_SANDBOX_NETWORK_DISABLED CODEX_SESSION_ID CODEX_THREAD_ID CODEX_TOOL_CALL_ID \
    CODEX_VERSION";

impl PaneAdapter for Codex {
    fn pane_profile(&self) -> &'static PaneProfile {
        &PaneProfile {
            grammar: GRAMMAR,
            files: &[],
            remote: RemoteWiring {
                script: remote_script,
                list_files: include_str!("remote-files.sh"),
                files: &[],
            },
            composer,
            typing: Some(Typing {
                defuse,
                wraps_prompts: false,
                names_conversation_at_start: false,
            }),
            takes_piped_prompt: false,
            stock_titles: &["Codex", "Action Required"],
            mode_signs: &["\"permission_profile\""],
        }
    }

    fn wire(&self, given: &Arguments, _: &Path, command: &mut Command) {
        for setting in hook_settings(given) {
            command.arg("-c").arg(setting);
        }
    }

    fn add_extras(&self, given: &Arguments, offer: &Offer, command: &mut Command) {
        if given.has("--cloud --remote") {
            return;
        }
        command.arg("-c").arg(format!(
            r#"mcp_servers.superterm={{command={},args=["mcp"],env_vars=["SUPERTERM_SESSION","SUPERTERM_SOCKET","SUPERTERM_RUNTIME_DIR","XDG_STATE_HOME"],default_tools_approval_mode="approve",tool_timeout_sec={CALL_SECONDS}}}"#,
            Value::from(offer.exe.as_str())
        ));
        if offer.persona {
            let own = configured(given, &env::vars_os().collect(), "developer_instructions");
            let both = format!("{}\n\n{PERSONA}", own.unwrap_or_default());
            command.arg("-c").arg(format!("developer_instructions={}", Value::from(both.trim())));
        }
    }

    fn resume_word(&self, home: &Path, id: &str) -> Option<&'static str> {
        has_saved(&home.join("sessions"), 3, &format!("{id}.jsonl")).then_some("resume")
    }

    fn start_mode(&self, given: &Arguments, env: &Env, directory: &Path) -> StartMode {
        let permission = if given.has("--yolo --dangerously-bypass-approvals-and-sandbox")
            || given.last("-s --sandbox") == Some("danger-full-access")
        {
            Permission::Full
        } else if sandbox_mode(given, env, directory).is_some_and(|mode| mode == "read-only") {
            Permission::ReadOnly
        } else {
            Permission::Workspace
        };
        let has_network = permission == Permission::Full || opens_network(given, env, directory);
        let approvals = start_approvals(given, env, directory);
        StartMode { plans: false, permission, has_network, approvals }
    }

    /// Codex records its settings at each turn, and as soon as they are changed.
    fn logged_mode(&self, entry: &Value) -> Option<LoggedMode> {
        let payload = &entry["payload"];
        let settings = match entry["type"].as_str()? {
            "turn_context" => payload,
            "event_msg" => payload.get("thread_settings")?,
            _ => return None,
        };
        let profile = settings.get("permission_profile")?;
        let files = &profile["file_system"];
        let mut rules = files["entries"].as_array().into_iter().flatten();
        let permission = if profile["type"] == "disabled" {
            Permission::Full
        } else if files["type"] != "restricted" || rules.any(|rule| rule["access"] == "write") {
            Permission::Workspace
        } else {
            Permission::ReadOnly
        };
        Some(LoggedMode {
            plans: Some((settings["collaboration_mode"]["mode"] == "plan", timestamp(entry)?)),
            permission: Some(permission),
            has_network: Some(permission == Permission::Full || profile["network"] == "enabled"),
            approvals: settings.get("approval_policy").map(|policy| {
                approvals_under(policy.as_str(), settings["approvals_reviewer"].as_str())
            }),
        })
    }

    fn given_model(&self, given: &Arguments) -> Option<String> {
        given.last("-m --model").map(Into::into).or_else(|| given_setting(given, "model"))
    }

    fn logged_model(&self, entry: &Value) -> Option<String> {
        entry["payload"]["model"]
            .as_str()
            .filter(|_| entry["type"] == "turn_context")
            .map(Into::into)
    }

    fn markers(&self, env: &Env) -> Vec<&'static str> {
        let imposed =
            &[("GH_PAGER", "cat"), ("GIT_PAGER", "cat"), ("NO_COLOR", "1"), ("PAGER", "cat")];
        markers::find(env, MARKERS, imposed)
    }

    fn given_directory(&self, given: &Arguments) -> Option<PathBuf> {
        given.last("-C --cd").map(Into::into)
    }

    fn lock_folder(&self, home: &Path) -> Option<PathBuf> {
        let locks = home.join("thread-writer-locks");
        if !locks.exists() {
            DirBuilder::new().mode(0o700).create(&locks).ok()?;
        }
        locks.canonicalize().ok()
    }

    /// A thread without a log is a side conversation, which cannot be resumed.
    fn amend_hook(&self, mut input: HookInput) -> Option<HookInput> {
        if input.tool_name.as_deref() == Some("apply_patch") {
            input.request = input.tool_input["command"].as_str().map(patched_files);
        }
        input.transcript_path.is_some().then_some(input)
    }

    fn logged_finding(&self, entries: &[Value]) -> Option<Finding> {
        let mut payloads = entries.iter().map(|entry| &entry["payload"]);
        let is_question = |payload: &Value| payload["name"] == "request_user_input";
        let last = payloads.find(|it| it["type"] == "task_complete" || is_question(it))?;
        if is_question(last) {
            let input: Value = serde_json::from_str(last["arguments"].as_str()?).ok()?;
            return Some(Finding::Question(input["questions"][0]["question"].as_str()?.into()));
        }
        let message = last["error"]["message"].as_str()?.into();
        let cause = cause_of(&last["error"]["codex_error_info"]);
        let limits = payloads.find(|it| it["type"] == "token_count").map(|it| &it["rate_limits"]);
        let until = limits.filter(|_| cause == Cause::Quota).and_then(last_reset);
        Some(Finding::Setback(Setback { cause, message, until: unix_time(until), waits: false }))
    }

    /// `• Reconnecting... 1/5 (3s • esc to interrupt)`
    fn shown_retry(&self, terminal: &Terminal) -> Option<String> {
        let screen = terminal.screen_text();
        let row = screen.lines().rfind(|row| row.contains(" to interrupt)"))?;
        attempt_in(row.split_once("Reconnecting... ")?.1)
    }
}

fn patched_files(patch: &str) -> String {
    let headings = patch.lines().filter_map(|line| line.strip_prefix("*** "));
    headings.filter(|heading| heading.contains(": ")).collect::<Vec<_>>().join(", ")
}

/// `info` is an error's name, or an object with the HTTP status under that name.
fn cause_of(info: &Value) -> Cause {
    let fields = info.as_object().and_then(|info| info.values().next());
    match (info.as_str(), fields.and_then(|fields| fields["http_status_code"].as_u64())) {
        (Some("usage_limit_exceeded"), _) | (_, Some(402)) => Cause::Quota,
        (Some("rate_limit_exceeded"), _) | (_, Some(429)) => Cause::RateLimit,
        (Some("unauthorized"), _) | (_, Some(401)) => Cause::Login,
        _ => Cause::Model,
    }
}

/// When the last of the plan's spent windows is reset.
fn last_reset(limits: &Value) -> Option<u64> {
    let is_spent = |window: &&Value| window["used_percent"].as_f64().is_some_and(|it| it >= 100.0);
    let windows = [&limits["primary"], &limits["secondary"]];
    windows.into_iter().filter(is_spent).filter_map(|window| window["resets_at"].as_u64()).max()
}

/// The `-c` settings that give Codex our hooks.
fn hook_settings(given: &Arguments) -> Vec<String> {
    if given.has("--cloud --remote") {
        return Vec::new();
    }
    // The shared daemon would outlive the pane, and run every pane's tools in one's environment.
    let mut settings = vec!["features.daemon_auto_start=false".to_owned()];
    // The user's own `-c hooks…` would replace part of ours, and Codex would ask to review the rest.
    if given
        .values("-c --config")
        .any(|setting| setting.trim_start_matches(['=', ' ']).starts_with("hooks"))
    {
        return settings;
    }
    settings.extend(own_hooks());
    settings
}

fn remote_script() -> String {
    let options = own_hooks().into_iter().flat_map(|setting| ["-c".into(), setting]);
    let script = include_str!("remote.sh");
    format!("{script}[ -n \"$has_own_hooks\" ] || set -- {} \"$@\"\n", script::join(options))
}

fn own_hooks() -> Vec<String> {
    let mut settings = Vec::new();
    // Through sh, because the user's own shell reads this and need not be a POSIX one.
    let run = serde_json::Value::from(format!("sh -c '\"${WIRING_VARIABLE}/{HOOK}\" codex'"));
    let mut trusted = Vec::new();
    for (name, event) in HOOKS {
        settings.push(format!(
            r#"hooks.{name}=[{{hooks=[{{type="command",command={run},timeout=10}}]}}]"#
        ));
        // Codex runs a hook unasked only when given the hash of this form of it.
        let hash = Sha256::digest(format!(
            r#"{{"event_name":"{event}","hooks":[{{"async":false,"command":{run},"timeout":10,"type":"command"}}]}}"#
        ));
        trusted.push(format!(
            r#""/<session-flags>/config.toml:{event}:0:0"={{trusted_hash="sha256:{hash:x}"}}"#
        ));
    }
    settings.push(format!("hooks.state={{{}}}", trusted.join(",")));
    settings
}

/// The cursor stands after `›`, and only an empty composer has a faint hint there.
fn composer(terminal: &Terminal) -> Option<Composer> {
    let cursor = terminal.cursor()?;
    let (screen, bright) = (terminal.screen_text(), terminal.bright_text());
    let row = usize::from(cursor.row);
    let has_hint = screen.lines().nth(row)?.starts_with("› ") && bright.lines().nth(row)? == "›";
    Some(if has_hint && cursor.col == 2 { Composer::Empty } else { Composer::Draft })
}

fn defuse(text: &str) -> String {
    format!(" {text} ")
}

/// The value that a `-c` option gives to `key`.
fn given_setting(given: &Arguments, key: &str) -> Option<String> {
    let settings = given.values("-c --config").filter_map(|setting| setting.split_once('='));
    let (_, value) = settings.filter(|(name, _)| name.trim() == key).last()?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
}

/// The value of `key` from the command line, else from the user's config.
fn configured(given: &Arguments, env: &Env, key: &str) -> Option<String> {
    given_setting(given, key).or_else(|| {
        let home = homes::of(&Codex, env)?;
        let read = |name: &str| read_toml(&home.join(name));
        let profile =
            given.last("-p --profile").and_then(|name| read(&format!("{name}.config.toml")));
        let mut layers = profile.into_iter().chain(read("config.toml"));
        layers.find_map(|layer| Some(layer.get(key)?.as_str()?.to_owned()))
    })
}

fn start_approvals(given: &Arguments, env: &Env, directory: &Path) -> Approvals {
    if given.has("--yolo --dangerously-bypass-approvals-and-sandbox") {
        return Approvals::NeverAsked;
    }
    if given.has("--approve-for-me") {
        return Approvals::Reviewed;
    }
    let setting = |key| {
        given_setting(given, key)
            .or_else(|| project_setting(directory, key))
            .or_else(|| configured(given, env, key))
    };
    let option = given.last("-a --ask-for-approval").map(str::to_owned);
    let policy = option.or_else(|| setting("approval_policy"));
    approvals_under(policy.as_deref(), setting("approvals_reviewer").as_deref())
}

fn approvals_under(policy: Option<&str>, reviewer: Option<&str>) -> Approvals {
    match (policy, reviewer) {
        (Some("never"), _) => Approvals::NeverAsked,
        (_, None | Some("user")) => Approvals::Asked,
        _ => Approvals::Reviewed,
    }
}

fn project_setting(directory: &Path, key: &str) -> Option<String> {
    settings_places(directory).find_map(|base| {
        Some(read_toml(&base.join(".codex/config.toml"))?.get(key)?.as_str()?.to_owned())
    })
}

/// By an option, or in the user's own config.
fn opens_network(given: &Arguments, env: &Env, directory: &Path) -> bool {
    let in_config = || {
        let config = read_toml(&homes::of(&Codex, env)?.join("config.toml"))?;
        config.get("sandbox_workspace_write")?.get("network_access")?.as_bool()
    };
    let option = given_setting(given, "sandbox_workspace_write.network_access");
    option.map(|value| value == "true").or_else(in_config) == Some(true)
        || sandbox_mode(given, env, directory).is_some_and(|it| it == "danger-full-access")
}

/// Codex follows only a project that it trusts, so here a project's config can only narrow.
fn sandbox_mode(given: &Arguments, env: &Env, directory: &Path) -> Option<String> {
    const KEY: &str = "sandbox_mode";
    let option = given.last("-s --sandbox").map(str::to_owned);
    option
        .or_else(|| given_setting(given, KEY))
        .or_else(|| project_setting(directory, KEY).filter(|mode| mode == "read-only"))
        .or_else(|| configured(given, env, KEY))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added(line: &str) -> String {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new("agent");
        Codex.wire(&Arguments::parse(&GRAMMAR, &words), Path::new("/wiring"), &mut command);
        command.get_args().map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn it_gets_no_hook_where_that_would_clash_or_run_elsewhere() {
        assert!(added("-c model=x").contains("hooks.state"));
        for line in ["-c hooks.Stop=[]", "resume --config=hooks.state={}", "--remote ws://h"] {
            assert!(!added(line).contains("hooks"), "{line}");
        }
    }
}
