//! What a CLI's adapter supplies for panes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::mode::{Approvals, LoggedMode, ShownMode, StartMode};
use super::{Arguments, Composer, Env, Finding, Grammar, HookInput, Lead, Offer, Teammate, Typing};
use crate::term::Terminal;

/// The script in the wiring directory that hands its input to `superterm internal hook`.
pub const HOOK: &str = "hook";

/// The wiring file through which a script inside a Node program talks to superterm.
pub const LINK_SCRIPT: (&str, &str) = ("link.cjs", include_str!("../../../assets/wiring/link.cjs"));

/// The part of an [`Adapter`](crate::agent::cli::Adapter) for panes. Throughout, `given` is the
/// user's command line, `dir` the wiring directory and `home` the CLI's own directory.
pub trait PaneAdapter {
    fn pane_profile(&self) -> &'static PaneProfile;

    /// Adds what makes the CLI report its state, conversation, prompts and replies.
    fn wire(&self, given: &Arguments, dir: &Path, command: &mut Command);

    /// Adds our MCP server, and the persona if that is offered.
    fn add_extras(&self, given: &Arguments, offer: &Offer, command: &mut Command);

    /// The option or subcommand that goes on with conversation `id`. None starts afresh, as for one
    /// that the CLI never saved or has deleted.
    fn resume_word(&self, home: &Path, id: &str) -> Option<&'static str>;

    /// What its options and settings let it do when it starts in `directory`. This reads files.
    fn start_mode(&self, given: &Arguments, env: &Env, directory: &Path) -> StartMode;

    /// What one entry of its log says of its mode.
    fn logged_mode(&self, entry: &Value) -> Option<LoggedMode>;

    /// The mode that its screen shows, if its log may not have that yet.
    fn shown_mode(&self, _terminal: &Terminal) -> Option<ShownMode> {
        None
    }

    /// The approvals that it may choose by itself at its start, if nothing names its mode. This reads
    /// files.
    fn own_approvals(
        &self,
        _given: &Arguments,
        _env: &Env,
        _directory: &Path,
    ) -> Option<Approvals> {
        None
    }

    /// The model that its command line names.
    fn given_model(&self, given: &Arguments) -> Option<String>;

    /// The model that one entry of its log names.
    fn logged_model(&self, entry: &Value) -> Option<String>;

    /// The names in `env` that the CLI has set for its own children.
    fn markers(&self, env: &Env) -> Vec<&'static str>;

    /// The directory that it was told to work in, if its process does not move there.
    fn given_directory(&self, _given: &Arguments) -> Option<PathBuf> {
        None
    }

    /// Has it open its teammates through tmux, if it has teams. Says whether it will. This reads files.
    fn wire_team(&self, _given: &Arguments, _env: &Env, _command: &mut Command) -> bool {
        false
    }

    /// Whether this shell command starts a teammate of this CLI's. It must then not be saved.
    fn starts_teammate(&self, _script: &str) -> bool {
        false
    }

    /// The teammate of such a command, with nothing that its lead has not. This reads files.
    fn teammate(&self, _script: &str, _lead: &Lead) -> Option<Teammate> {
        None
    }

    /// The folder, which then exists, in which it locks a file for each open conversation.
    fn lock_folder(&self, _home: &Path) -> Option<PathBuf> {
        None
    }

    /// The JSON file, in a folder that then exists, in which its process `pid` will name its
    /// conversation. None if its hooks will. This reads files.
    fn conversation_file(&self, _given: &Arguments, _home: &Path, _pid: u32) -> Option<PathBuf> {
        None
    }

    /// The conversation that such a `file` of this CLI's names.
    fn filed_conversation(&self, _file: &Value) -> Option<String> {
        None
    }

    /// Completes a hook's input. None for one that is not about the pane's conversation.
    fn amend_hook(&self, input: HookInput) -> Option<HookInput> {
        Some(input)
    }

    /// Whether a `working` report from `app` is this CLI's, and comes after the end of its turn.
    fn works_after_turn(&self, _app: &str, _message: &str) -> bool {
        false
    }

    /// What a `blocked` report from `app` is about, if that is this CLI and it says more.
    fn blocked_on<'a>(&self, _app: &str, _message: &'a str) -> Option<&'a str> {
        None
    }

    /// The question or the failure that the latest `entries` of its log tell of, if no hook does.
    /// The last entry comes first.
    fn logged_finding(&self, _entries: &[Value]) -> Option<Finding> {
        None
    }

    /// The try that it is at, such as `2/10`, if it tells of a retry only on its screen.
    fn shown_retry(&self, _terminal: &Terminal) -> Option<String> {
        None
    }

    /// Its state on a host as an OSC 7501 report, from the `file` that its [`RemoteWiring`] names and
    /// the `outcome` of its last turn.
    fn remote_status(&self, _file: &str, _outcome: &str) -> Option<String> {
        None
    }
}

/// The facts about a CLI that only panes need.
pub struct PaneProfile {
    pub grammar: Grammar,
    /// Its files in the wiring directory, as names and texts.
    pub files: &'static [(&'static str, &'static str)],
    pub remote: RemoteWiring,
    /// Finds its composer on the screen.
    pub composer: fn(&Terminal) -> Option<Composer>,
    /// None for a CLI that takes prompts only through its inbox.
    pub typing: Option<Typing>,
    /// Whether it takes a piped prompt and goes on at the terminal.
    pub takes_piped_prompt: bool,
    /// The parts of its window title that say nothing about the conversation.
    pub stock_titles: &'static [&'static str],
    /// Texts of which a line of its log has one if it tells of the mode. No other line is parsed.
    pub mode_signs: &'static [&'static str],
}

/// What makes a CLI tell its state and its conversation from inside tmux on a host.
pub struct RemoteWiring {
    /// Gives shell text that `assets/remote/agent.sh` runs just before the CLI. That can change the
    /// arguments, export variables and set `state_file`. It resumes `$conversation`, whose log is
    /// `$saved` if it has one, and adds the MCP server `$tools` if that is set.
    pub script: fn() -> String,
    /// Shell text that prints the files of `$conversation`, a line each and the log first. It runs
    /// in the CLI's own directory.
    pub list_files: &'static str,
    /// Its files in the wiring directory there, as names and texts.
    pub files: &'static [(&'static str, &'static str)],
}

/// The count, such as `2/10`, with which `text` begins.
pub fn attempt_in(text: &str) -> Option<String> {
    let (done, most) = text.split_whitespace().next()?.split_once('/')?;
    Some(format!("{}/{}", done.parse::<u32>().ok()?, most.parse::<u32>().ok()?))
}

/// Whether a name that contains `name` lies `depth` folders below `dir`.
pub fn has_saved(dir: &Path, depth: usize, name: &str) -> bool {
    fs::read_dir(dir).into_iter().flatten().flatten().any(|entry| match depth {
        0 => entry.file_name().to_string_lossy().contains(name),
        _ => has_saved(&entry.path(), depth - 1, name),
    })
}
