//! Pi in a pane. An extension of ours reports to us and takes prompts.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::Pi;
use crate::agent::pane::mode::{Approvals, LoggedMode, StartMode};
use crate::agent::pane::{
    Arguments, Composer, Env, Grammar, LINK_SCRIPT, Offer, PaneAdapter, PaneProfile, RemoteWiring,
    markers,
};
use crate::protocol::run::Permission;
use crate::term::Terminal;

const EXTENSION: &str = "superterm.js";
const FILES: &[(&str, &str)] = &[LINK_SCRIPT, (EXTENSION, include_str!("pane.js"))];

const GRAMMAR: Grammar = Grammar {
    switches: "-a --approve -c --continue -na --no-approve -nbt --no-builtin-tools -nc \
        --no-context-files -ne --no-extensions --no-mcp -np --no-prompt-templates --no-session \
        -ns --no-skills --no-themes -nt --no-tools --offline -r --resume --verbose",
    valued: "--agent-dir --api-key --append-system-prompt -e --extension -xt --exclude-tools \
        --fork --mode --model --models -n --name --prompt-template --provider --session \
        --session-dir --session-id --skill --system-prompt --theme --thinking -t --tools \
        --tui-mode --use-theme",
    optional: "",
    variadic: "",
    clusters: false,
    batch: "auth config install list mcp remove uninstall update \
        --export -h --help --list-models --mode=json --mode=rpc -p --print -v --version",
    first_start: "-c --continue --fork -n --name -r --resume --session --session-id",
};

const MARKERS: &str = "PI_CODING_AGENT PI_MODEL PI_PROVIDER PI_REASONING_LEVEL PI_SESSION_FILE \
    PI_SESSION_ID";

impl PaneAdapter for Pi {
    fn pane_profile(&self) -> &'static PaneProfile {
        &PaneProfile {
            grammar: GRAMMAR,
            files: FILES,
            remote: RemoteWiring {
                script: || include_str!("remote.sh").into(),
                list_files: r#"ls -td -- sessions/*/*_"$conversation".jsonl 2>/dev/null | head -n 1"#,
                files: FILES,
            },
            composer,
            typing: None,
            takes_piped_prompt: false,
            stock_titles: &["π"],
            mode_signs: &[],
        }
    }

    fn wire(&self, _: &Arguments, dir: &Path, command: &mut Command) {
        command.arg("-e").arg(dir.join(EXTENSION));
    }

    fn add_extras(&self, given: &Arguments, offer: &Offer, command: &mut Command) {
        if !given.has("--no-mcp -ne --no-extensions") {
            offer.pass_to_script(command);
        }
    }

    /// Pi creates the conversation if it finds none.
    fn resume_word(&self, _: &Path, _: &str) -> Option<&'static str> {
        Some("--session-id")
    }

    fn start_mode(&self, given: &Arguments, _: &Env, _: &Path) -> StartMode {
        let is_read_only = given.has("-nt --no-tools -nbt --no-builtin-tools")
            || (given.has("-t --tools")
                && !given.lists_any("-t --tools", &["bash", "edit", "write"]))
            || given.lists_all("-xt --exclude-tools", &["edit", "write"]);
        let permission = if is_read_only { Permission::ReadOnly } else { Permission::Workspace };
        StartMode { plans: false, permission, has_network: true, approvals: Approvals::NeverAsked }
    }

    /// Pi has no modes.
    fn logged_mode(&self, _: &Value) -> Option<LoggedMode> {
        None
    }

    fn given_model(&self, given: &Arguments) -> Option<String> {
        let model = given.last("--model")?;
        Some(
            given.last("--provider").map_or(model.into(), |provider| format!("{provider}/{model}")),
        )
    }

    fn logged_model(&self, entry: &Value) -> Option<String> {
        let message = &entry["message"];
        Some(format!("{}/{}", message["provider"].as_str()?, message["model"].as_str()?))
    }

    fn markers(&self, env: &Env) -> Vec<&'static str> {
        markers::find(env, MARKERS, &[])
    }
}

/// What lies between the last two rules. A menu is drawn there too, and passes for a draft.
fn composer(terminal: &Terminal) -> Option<Composer> {
    let screen = terminal.screen_text();
    let rows: Vec<_> = screen.lines().collect();
    let is_rule = |row: &&str| row.starts_with('─');
    let bottom = rows.iter().rposition(is_rule)?;
    let first = rows[..bottom].iter().rposition(is_rule)? + 1;
    Some(if rows[first..bottom] == [""] { Composer::Empty } else { Composer::Draft })
}
