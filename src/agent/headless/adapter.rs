//! What a CLI's adapter supplies for runs.

use anyhow::Result;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Launch, Remote, Site};
use crate::agent::confine::Network;
use crate::protocol::run::{Failure, Outcome, Usage};

/// The part of an [`Adapter`](crate::agent::cli::Adapter) for runs. Its methods may block.
pub trait RunAdapter {
    fn run_profile(&self) -> &'static RunProfile;

    /// Writes the files and the command line that hold the CLI to the spec's permission.
    fn launch(&self, site: Site) -> Result<Launch>;

    /// Puts a run's conversation where the user's own CLI finds it, and gives its id there.
    fn hand_over(&self, site: &Site, id: &str) -> Result<String>;
}

/// The facts about a CLI that only runs need.
pub struct RunProfile {
    /// The longest message, in MiB.
    pub prompt_limit: usize,
    /// What its commands reach in a pane with its default settings, and so in a run.
    pub network: Network,
    /// Whether a call of one of its own tools, with that input, only waits or polls.
    pub is_waiting: fn(&str, &Value) -> bool,
    /// What to do about a locked keychain, if it may keep its login in that of a Mac.
    pub keychain_remedy: Option<&'static str>,
    pub survey: SurveyRequest,
}

/// What a launch reads from disk, and so what a host must tell before a run there.
#[derive(Default)]
pub struct SurveyRequest {
    /// Files in the CLI's own directory, or patterns for absolute paths. None has a space.
    pub home_files: &'static [&'static str],
    /// Files at each level from the repository's root to the run's directory.
    pub instructions: &'static [&'static str],
    /// The folder in the CLI's own directory that may have the log to resume. The run's state
    /// directory is searched in any case.
    pub log_folder: Option<&'static str>,
    /// The `type` of the records in that log whose last one is wanted.
    pub log_record: Option<&'static str>,
}

/// The log that has the real outcome of each turn, for a CLI whose protocol does not tell.
pub trait Journal: Send + Sync {
    /// What has been used since this or `judge` last told. This blocks.
    fn take_usage(&mut self, conversation: &str) -> Usage;

    /// The outcome of the turn that the protocol ended with `claimed`, and the rest of its usage.
    /// This blocks.
    fn judge(&mut self, conversation: &str, claimed: Outcome) -> (Outcome, Option<Usage>);

    /// As `judge`, for a log on a host.
    fn judge_remote<'a>(
        &'a self,
        remote: &'a Remote,
        conversation: &'a str,
        claimed: Outcome,
    ) -> BoxFuture<'a, (Outcome, Option<Usage>)>;

    /// The failed request that the CLI now waits to try again, if there is one.
    fn retry<'a>(
        &'a self,
        remote: Option<&'a Remote>,
        conversation: &'a str,
    ) -> BoxFuture<'a, Option<Failure>>;
}
