//! Kimi in a pane. Node loads a script of ours into it, which reports to us and takes prompts.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::Kimi;
use crate::agent::headless::homes;
use crate::agent::pane::mode::{Approvals, LoggedMode, StartMode, read_toml};
use crate::agent::pane::{
    Arguments, Composer, Env, Grammar, LINK_SCRIPT, Offer, PaneAdapter, PaneProfile, RemoteWiring,
    has_saved, markers,
};
use crate::protocol::run::Permission;
use crate::term::Terminal;

const PRELOAD: &str = "kimi.cjs";
const FILES: &[(&str, &str)] = &[LINK_SCRIPT, (PRELOAD, include_str!("kimi.cjs"))];

const GRAMMAR: Grammar = Grammar {
    switches: "--auto -c -C --continue --plan -y --yolo",
    valued: "--add-dir --agent --agent-file -m --model --output-format -p --prompt --skills-dir",
    optional: "-r --resume -S --session",
    variadic: "",
    clusters: true,
    batch: "acp doctor export fork install-desktop login migrate provider rc remote server \
        session update upgrade vis web -h --help -p --prompt -V --version",
    first_start: "--agent --agent-file -c -C --continue --plan -r --resume -S --session",
};

impl PaneAdapter for Kimi {
    fn pane_profile(&self) -> &'static PaneProfile {
        &PaneProfile {
            grammar: GRAMMAR,
            files: FILES,
            remote: RemoteWiring {
                script: || include_str!("remote.sh").into(),
                list_files: include_str!("remote-files.sh"),
                files: FILES,
            },
            composer,
            typing: None,
            takes_piped_prompt: false,
            stock_titles: &["Kimi Code"],
            mode_signs: &["\"plan_mode.", "\"permission.set_mode\""],
        }
    }

    fn wire(&self, _: &Arguments, dir: &Path, command: &mut Command) {
        let file = dir.join(PRELOAD).to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
        let mut options = env::var_os("NODE_OPTIONS").unwrap_or_default();
        options.push(format!(" --require \"{file}\""));
        command.env("NODE_OPTIONS", options);
    }

    fn add_extras(&self, _: &Arguments, offer: &Offer, command: &mut Command) {
        offer.pass_to_script(command);
    }

    fn resume_word(&self, home: &Path, id: &str) -> Option<&'static str> {
        has_saved(&home.join("sessions"), 1, id).then_some("--session")
    }

    fn start_mode(&self, given: &Arguments, env: &Env, _: &Path) -> StartMode {
        let never_asks = given.has("-y --yolo --auto");
        StartMode {
            plans: given.has("--plan") || plans_by_default(env) == Some(true),
            permission: if never_asks { Permission::Full } else { Permission::Workspace },
            has_network: true,
            approvals: if never_asks { Approvals::NeverAsked } else { Approvals::Asked },
        }
    }

    fn logged_mode(&self, entry: &Value) -> Option<LoggedMode> {
        let since_epoch = Duration::from_millis(entry["time"].as_u64()?);
        let at = SystemTime::UNIX_EPOCH.checked_add(since_epoch)?;
        let mut mode = LoggedMode::default();
        match entry["type"].as_str()? {
            "plan_mode.enter" => mode.plans = Some((true, at)),
            "plan_mode.exit" | "plan_mode.cancel" => mode.plans = Some((false, at)),
            "permission.set_mode" if entry["mode"] == "manual" => {
                mode.permission = Some(Permission::Workspace)
            }
            "permission.set_mode" => mode.permission = Some(Permission::Full),
            _ => return None,
        }
        Some(mode)
    }

    fn given_model(&self, given: &Arguments) -> Option<String> {
        given.last("-m --model").map(Into::into)
    }

    fn logged_model(&self, entry: &Value) -> Option<String> {
        entry["modelAlias"].as_str().map(Into::into)
    }

    /// It sets no marker of its own, only this pair and `TERM=dumb`.
    fn markers(&self, env: &Env) -> Vec<&'static str> {
        let imposed = [("GIT_TERMINAL_PROMPT", "0"), ("NO_COLOR", "1")];
        let is_its_child =
            imposed.iter().chain(&[("TERM", "dumb")]).all(|pair| markers::is_set(env, pair));
        if is_its_child { imposed.map(|(name, _)| name).into() } else { Vec::new() }
    }
}

/// `>` at the start of the last box.
fn composer(terminal: &Terminal) -> Option<Composer> {
    let screen = terminal.screen_text();
    let rows: Vec<_> = screen.lines().map(str::trim).collect();
    let bottom = rows.iter().rposition(|row| row.starts_with('╰'))?;
    let first = rows[..bottom].iter().rposition(|row| row.starts_with(['╭', '├']))? + 1;
    let typed = rows[first].strip_prefix("│ >")?.trim_end_matches('│').trim();
    Some(if first + 1 == bottom && typed.is_empty() { Composer::Empty } else { Composer::Draft })
}

fn plans_by_default(env: &Env) -> Option<bool> {
    let config = read_toml(&homes::of(&Kimi, env)?.join("config.toml"))?;
    config.get("default_plan_mode")?.as_bool()
}
