//! Claude Code in a pane. Its hooks report to us, and prompts are typed into it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::managed::Managed;
use super::{Claude, team};
use crate::agent::headless::homes;
use crate::agent::pane::mode::{
    Approvals, LoggedMode, ShownMode, StartMode, read_settings, settings_places, timestamp,
};
use crate::agent::pane::{
    Arguments, Composer, Env, Finding, Grammar, HookInput, Lead, Offer, PaneAdapter, PaneProfile,
    RemoteWiring, Teammate, Typing, attempt_in, has_saved, markers, unix_time,
};
use crate::protocol::report::Setback;
use crate::protocol::run::{Cause, Permission};
use crate::store::create_private;
use crate::term::Terminal;

const HOOKS_PLUGIN: &str = "superterm-hooks";
const HOOKS: &str = "superterm-hooks/hooks/hooks.json";
const PERSONA_PLUGIN: &str = "superpowers";
const PERSONA_HOOKS: &str = "superpowers/hooks/hooks.json";

/// Tools whose dialog takes more than a yes or a no.
const CHOICES: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

/// The word with which the footer begins in each mode.
const FOOTER_WORDS: [(&str, &str); 6] = [
    ("plan", "plan"),
    ("don't", "dontAsk"),
    ("manual", "default"),
    ("accept", "acceptEdits"),
    ("auto", "auto"),
    ("bypass", "bypassPermissions"),
];

/// Prompts that make Claude Code exit.
const EXITS: [&str; 6] = ["exit", "quit", ":q", ":q!", ":wq", ":wq!"];

pub(super) const GRAMMAR: Grammar = Grammar {
    switches: "--allow-dangerously-skip-permissions --ax-screen-reader --bare --brief --chrome \
        -c --continue --dangerously-skip-permissions --disable-slash-commands --fork-session \
        --exclude-dynamic-system-prompt-sections --ide --init --no-chrome --restricted \
        --safe-mode --strict-mcp-config --tmux --verbose",
    valued: "--agent --agents --append-system-prompt --append-system-prompt-file --autocompact \
        --debug-file --effort --environment --fallback-model --model -n --name --permission-mode \
        --plugin-dir --plugin-url --remote-control-session-name-prefix --resume-session-at \
        --session-id --setting-sources --settings --system-prompt --system-prompt-file \
        --system-prompt-snapshot --teammate-mode",
    optional: "--cloud -d --debug --from-pr --prompt-suggestions --rc --remote-control -r \
        --resume --teleport -w --worktree",
    variadic: "--add-dir --allowedTools --allowed-tools --betas --channels --disallowedTools \
        --disallowed-tools --file --mcp-config --tools",
    clusters: true,
    batch: "accept-program agents attach auth auto-mode doctor gateway import install kill logs \
        mcp plugin plugins purge respawn rm setup-token stop ultrareview update upgrade \
        --bg --background --desktop -h --help --init-only -p --print -v --version",
    first_start: "-c --continue --file --fork-session --from-pr --init -n --name -r --resume \
        --resume-session-at --session-id --teleport --tmux -w --worktree",
};

const MARKERS: &str = "CLAUDECODE CLAUDE_CODE_CHILD_NOTES_DIR CLAUDE_CODE_CHILD_SESSION \
    CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH CLAUDE_CODE_MESSAGING_SOCKET \
    CLAUDE_CODE_MESSAGING_TOKEN CLAUDE_CODE_PERSONS_COREDUMP_FILTER \
    CLAUDE_CODE_SESSION_ATTENDED CLAUDE_CODE_SESSION_ID \
    CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS CLAUDE_EFFORT CLAUDE_PID";

impl PaneAdapter for Claude {
    fn pane_profile(&self) -> &'static PaneProfile {
        &PaneProfile {
            grammar: GRAMMAR,
            files: &[
                (HOOKS, include_str!("hooks.json")),
                (PERSONA_HOOKS, include_str!("persona-hooks.json")),
            ],
            remote: RemoteWiring {
                script: || include_str!("remote.sh").into(),
                list_files: r#"ls -td -- projects/*/"$conversation".jsonl 2>/dev/null | head -n 1"#,
                files: &[(HOOKS, include_str!("remote-hooks.json"))],
            },
            composer,
            typing: Some(Typing { defuse, wraps_prompts: true, names_conversation_at_start: true }),
            takes_piped_prompt: true,
            stock_titles: &["Claude Code"],
            mode_signs: &["\"permissionMode\"", "\"plan_mode"],
        }
    }

    fn wire(&self, given: &Arguments, dir: &Path, command: &mut Command) {
        // A second --settings would replace the first. A plugin adds, but policy can forbid it.
        if !given.has("--settings") {
            command.arg("--settings").arg(dir.join(HOOKS));
        } else if !managed().forbids_sideloading {
            command.arg("--plugin-dir").arg(dir.join(HOOKS_PLUGIN));
        }
    }

    fn conversation_file(&self, given: &Arguments, home: &Path, pid: u32) -> Option<PathBuf> {
        let Managed { forbids_hooks, forbids_sideloading, .. } = Managed::here(Some(home));
        let layers = settings(given, &env::vars_os().collect(), &env::current_dir().ok()?);
        let has_no_hooks = forbids_hooks
            || forbids_sideloading && given.has("--settings")
            || given.has("--bare --safe-mode")
            || layers.iter().find_map(|it| it["disableAllHooks"].as_bool()) == Some(true);
        let folder = has_no_hooks.then(|| home.join("sessions"))?;
        create_private(&folder).ok()?;
        Some(folder.join(format!("{pid}.json")))
    }

    fn filed_conversation(&self, file: &Value) -> Option<String> {
        file["sessionId"].as_str().map(Into::into)
    }

    fn add_extras(&self, given: &Arguments, offer: &Offer, command: &mut Command) {
        if given.has("--strict-mcp-config --safe-mode --cloud")
            || managed().ban_on_servers().is_some()
        {
            return;
        }
        let server = json!({"command": offer.exe, "args": ["mcp"], "alwaysLoad": true});
        // With `=`, since either option would take the user's prompt for another value.
        command.arg(format!("--mcp-config={}", json!({"mcpServers": {"superterm": server}})));
        command.arg("--allowedTools=mcp__superterm");
        if offer.persona {
            command.arg("--plugin-dir").arg(offer.dir.join(PERSONA_PLUGIN));
        }
    }

    fn wire_team(&self, given: &Arguments, env: &Env, command: &mut Command) -> bool {
        team::wire(given, env, command)
    }

    fn starts_teammate(&self, script: &str) -> bool {
        team::starts_teammate(script)
    }

    fn teammate(&self, script: &str, lead: &Lead) -> Option<Teammate> {
        team::teammate(script, lead)
    }

    fn resume_word(&self, home: &Path, id: &str) -> Option<&'static str> {
        has_saved(&home.join("projects"), 1, &format!("{id}.jsonl")).then_some("--resume")
    }

    fn start_mode(&self, given: &Arguments, env: &Env, directory: &Path) -> StartMode {
        let has_no_writing_tool = given.has("--tools")
            && !given.lists_any("--tools", &["default", "Bash", "Edit", "Write"]);
        let denies_writing =
            given.lists_all("--disallowedTools --disallowed-tools", &["Edit", "Write"]);
        let permission = if has_no_writing_tool || denies_writing {
            Permission::ReadOnly
        } else if given.has("--dangerously-skip-permissions")
            || given.last("--permission-mode") == Some("bypassPermissions")
        {
            Permission::Full
        } else {
            Permission::Workspace
        };
        let mode = permission_mode(given, env, directory).unwrap_or_default();
        let skips = given.has("--dangerously-skip-permissions");
        let approvals = if skips { Approvals::NeverAsked } else { approvals_in(&mode) };
        StartMode { plans: mode == "plan", permission, has_network: true, approvals }
    }

    /// Claude Code records its mode with each prompt, and when a turn enters or leaves plan mode.
    fn logged_mode(&self, entry: &Value) -> Option<LoggedMode> {
        let at = timestamp(entry).filter(|_| entry["isSidechain"] != true)?;
        let (plans, permission) = match entry["type"].as_str()? {
            "user" => match entry["permissionMode"].as_str()? {
                "bypassPermissions" => (false, Some(Permission::Full)),
                mode => (mode == "plan", Some(Permission::Workspace)),
            },
            "attachment" => match entry["attachment"]["type"].as_str()? {
                "plan_mode" => (true, None),
                "plan_mode_exit" => (false, None),
                _ => return None,
            },
            _ => return None,
        };
        let approvals = entry["permissionMode"].as_str().map(approvals_in);
        Some(LoggedMode { plans: Some((plans, at)), permission, has_network: None, approvals })
    }

    /// `⏸ plan mode on`, below the composer. A narrow pane may cut all but the first word.
    fn shown_mode(&self, terminal: &Terminal) -> Option<ShownMode> {
        let screen = terminal.screen_text();
        let mut footer = screen.lines().rev().take_while(|row| !row.starts_with('─'));
        let mode = footer.find_map(|row| {
            let mut words = row.split_whitespace();
            words.next().filter(|sign| sign.starts_with(['⏸', '⏵']))?;
            let word = words.next()?;
            FOOTER_WORDS.iter().find(|(shown, _)| *shown == word).map(|(_, mode)| *mode)
        })?;
        let approvals = approvals_in(mode);
        let permission = match approvals {
            Approvals::NeverAsked => Permission::Full,
            _ => Permission::Workspace,
        };
        Some(ShownMode { plans: mode == "plan", permission, approvals })
    }

    fn own_approvals(&self, given: &Arguments, env: &Env, directory: &Path) -> Option<Approvals> {
        let is_named = given.has("--dangerously-skip-permissions")
            || permission_mode(given, env, directory).is_some();
        (!is_named).then(|| approvals_in("auto"))
    }

    fn given_model(&self, given: &Arguments) -> Option<String> {
        given.last("--model").map(Into::into)
    }

    fn logged_model(&self, entry: &Value) -> Option<String> {
        entry["message"]["model"].as_str().filter(|_| entry["isSidechain"] != true).map(Into::into)
    }

    fn markers(&self, env: &Env) -> Vec<&'static str> {
        let imposed = &[
            ("COREPACK_ENABLE_AUTO_PIN", "0"),
            ("GIT_EDITOR", "true"),
            ("NoDefaultCurrentDirectoryInExePath", "1"),
        ];
        markers::find(env, MARKERS, imposed)
    }

    fn amend_hook(&self, mut input: HookInput) -> Option<HookInput> {
        input.inbox = env::var_os("CLAUDE_CODE_MESSAGING_SOCKET").map(PathBuf::from);
        // A sub-agent in the background shows its dialog only once the hooks have ended.
        input.needs_dialog = input.agent_id.is_some()
            || input.tool_name.as_deref().is_some_and(|tool| CHOICES.contains(&tool));
        if input.tool_input["dangerouslyDisableSandbox"] == true {
            input.request = input.describe_tool().map(|text| text + " (outside the sandbox)");
        }
        Some(input)
    }

    fn blocked_on<'a>(&self, app: &str, message: &'a str) -> Option<&'a str> {
        let subject = message.strip_prefix("approve ").or_else(|| message.strip_prefix("answer: "));
        subject.filter(|_| app == "claude-code")
    }

    fn logged_finding(&self, entries: &[Value]) -> Option<Finding> {
        let is_answer =
            |entry: &&Value| entry["type"] == "assistant" && entry["isSidechain"] != true;
        let failure =
            entries.iter().find(is_answer).filter(|it| it["isApiErrorMessage"] == true)?;
        let limits = &failure["quotaLimits"];
        let is_spent = limits["status"] == "rejected";
        let cause = match failure["error"].as_str() {
            _ if is_spent => Cause::Quota,
            Some("billing_error") => Cause::Quota,
            Some("rate_limit") => Cause::RateLimit,
            Some("authentication_failed") => Cause::Login,
            _ => Cause::Model,
        };
        Some(Finding::Setback(Setback {
            cause,
            message: failure["message"]["content"][0]["text"].as_str()?.into(),
            until: unix_time(limits["resetsAt"].as_u64()).filter(|_| is_spent),
            waits: false,
        }))
    }

    /// `✻ API error · retrying in 3s · attempt 1/10`, and `retrying…` while that attempt is under
    /// way. A message's rows are marked or indented, and so is the rest of a row that is too long.
    fn shown_retry(&self, terminal: &Terminal) -> Option<String> {
        let screen = terminal.screen_text();
        let rows: Vec<_> = screen.lines().collect();
        let paragraphs = rows.chunk_by(|_, next| next.starts_with(' '));
        let is_status = |rows: &&[&str]| rows[0].starts_with(|c| !" ●⏺❯".contains(c));
        paragraphs.filter(is_status).find_map(|rows| {
            let text = rows.iter().map(|row| row.trim()).collect::<Vec<_>>().join(" ");
            attempt_in(text.split_once(" · retrying")?.1.split_once("attempt ")?.1)
        })
    }

    /// It says `working` for as long as a background shell lives, such as a development server.
    fn works_after_turn(&self, app: &str, message: &str) -> bool {
        app == "claude-code"
            && message.split_once(' ').is_some_and(|(count, rest)| {
                count.parse::<u32>().is_ok()
                    && matches!(rest, "shell still running" | "shells still running")
            })
    }

    /// It sends no report itself unless its question about that is answered before the next one, and
    /// tmux answers the next one first. So the state is read from its `sessions/PID.json`, and its
    /// hooks tell the outcome.
    fn remote_status(&self, file: &str, outcome: &str) -> Option<String> {
        // tmux adds escapes to the text, so it is no longer JSON.
        let field = |name: &str| file.split_once(&format!("\"{name}\":"))?.1.split('"').nth(1);
        let state = match (field("status")?, field("waitingFor")) {
            ("busy", _) => "working",
            ("waiting", Some("input needed")) => "blocked:kind=question",
            ("waiting", Some("dialog open")) => "idle",
            ("waiting", _) => "blocked:kind=permission",
            ("idle" | "shell", _) if ["done", "error"].contains(&outcome) => outcome,
            ("idle" | "shell", _) => "idle",
            _ => "clear",
        };
        Some(format!("state={state}"))
    }
}

fn managed() -> Managed {
    Managed::here(homes::of(&Claude, &env::vars_os().collect()).as_deref())
}

/// `❯` between two rules. Claude draws its own caret, which may cover a hint's first letter.
fn composer(terminal: &Terminal) -> Option<Composer> {
    let (screen, bright) = (terminal.screen_text(), terminal.bright_text());
    let rows: Vec<_> = screen.lines().collect();
    let is_rule = |row: &&str| row.starts_with('─');
    let bottom = rows.iter().rposition(is_rule)?;
    let first = rows[..bottom].iter().rposition(is_rule)? + 1;
    let shown = rows[first].strip_prefix("❯\u{a0}")?;
    // The arrow keys can move into the footer, which then says what Enter does there.
    if rows[bottom..].iter().any(|row| row.to_lowercase().contains("enter to ")) {
        return None;
    }
    let typed: String = bright.lines().nth(first)?.chars().skip(2).collect();
    let is_hint = typed.chars().count() == 1 && shown.len() > typed.len();
    let is_empty = first + 1 == bottom && (typed.is_empty() || is_hint);
    Some(if is_empty { Composer::Empty } else { Composer::Draft })
}

fn defuse(text: &str) -> String {
    let is_command = text.starts_with(['/', '!']) || EXITS.contains(&text);
    if is_command { format!("\\{text} ") } else { format!("{text} ") }
}

fn approvals_in(mode: &str) -> Approvals {
    match mode {
        "dontAsk" => Approvals::Refused,
        "acceptEdits" => Approvals::AskedExceptEdits,
        "auto" => Approvals::Reviewed,
        "bypassPermissions" => Approvals::NeverAsked,
        _ => Approvals::Asked,
    }
}

/// From the command line, else from the nearest settings that name one.
fn permission_mode(given: &Arguments, env: &Env, directory: &Path) -> Option<String> {
    let option = given.last("--permission-mode").map(str::to_owned);
    if option.is_some() || given.has("--dangerously-skip-permissions") {
        return option;
    }
    let layers = settings(given, env, directory);
    layers.iter().find_map(|layer| Some(layer["permissions"]["defaultMode"].as_str()?.to_owned()))
}

/// Its layers of settings, the nearest first.
pub(super) fn settings(given: &Arguments, env: &Env, directory: &Path) -> Vec<Value> {
    // That option takes a file, or the JSON itself.
    let extra = given.last("--settings");
    let extra = extra.map(|value| read_settings(directory.join(value)).unwrap_or(value.into()));
    let files = [".claude/settings.local.json", ".claude/settings.json"]
        .into_iter()
        .flat_map(|name| settings_places(directory).map(move |base| base.join(name)))
        .chain(homes::of(&Claude, env).map(|home| home.join("settings.json")));
    let layers = extra.into_iter().chain(files.flat_map(read_settings));
    layers.flat_map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}'))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::term::Size;
    use crate::term::testing::feed;

    fn added(line: &str) -> String {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new("agent");
        Claude.wire(&Arguments::parse(&GRAMMAR, &words), Path::new("/wiring"), &mut command);
        command.get_args().map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn it_is_never_given_a_second_settings_option() {
        assert!(added("--model opus").starts_with("--settings "));
        assert!(added("--settings={}").starts_with("--plugin-dir "));
    }

    #[test]
    fn a_retry_is_seen_while_it_waits_and_while_it_is_under_way() {
        for (row, attempt) in [
            ("✻ API error · retrying in 3s · attempt 1/10", Some("1/10")),
            ("✻ API error · retrying… · attempt 2/10", Some("2/10")),
            ("✻ Request timed out ·\r\n  retrying… · attempt 3/10", Some("3/10")),
            ("● It says\r\n\r\n  so · retrying… · attempt 2/10", None),
            ("● It says · retrying… · attempt 2/10", None),
        ] {
            let mut terminal = Terminal::new(Size { cols: 60, rows: 4 }, 0);
            feed(&mut terminal, row);
            assert_eq!(Claude.shown_retry(&terminal).as_deref(), attempt, "{row}");
        }
    }

    #[test]
    fn a_status_on_a_host_that_has_a_new_name_is_no_state() {
        let state = |status| Claude.remote_status(&format!(r#"{{"status":"{status}"}}"#), "done");
        assert_eq!(["idle", "running"].map(|it| state(it).unwrap()), ["state=done", "state=clear"]);
    }
}
