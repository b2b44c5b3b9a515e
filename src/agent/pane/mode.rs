//! The mode of an agent in a pane: as it started, as it has last recorded it in its log, and as
//! its screen shows it.

use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::agent::cli::Cli;
use crate::git;
use crate::protocol::run::Permission;
use crate::store::{MAX_FOREIGN_FILE, read_text_within};

/// What an agent's options and settings let it do.
pub struct StartMode {
    /// Whether it is only to plan.
    pub plans: bool,
    /// What it may do when it does not plan. It is `full` only by an option, since an agent may be
    /// able to write its project's settings.
    pub permission: Permission,
    pub has_network: bool,
    pub approvals: Approvals,
}

/// What becomes of an action that needs approval, from the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Approvals {
    Refused,
    Asked,
    AskedExceptEdits,
    /// A model decides in the user's place.
    Reviewed,
    NeverAsked,
}

/// What the screen says, for a CLI that logs a switch only later. It can only narrow the mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShownMode {
    pub plans: bool,
    pub permission: Permission,
    pub approvals: Approvals,
}

/// What a log says. A part that it does not mention is None.
#[derive(Debug, Default, PartialEq)]
pub struct LoggedMode {
    /// Whether the agent is only to plan, and since when.
    pub plans: Option<(bool, SystemTime)>,
    /// What its sandbox or its approvals let it do when it does not plan.
    pub permission: Option<Permission>,
    pub has_network: Option<bool>,
    pub approvals: Option<Approvals>,
}

impl LoggedMode {
    /// `lines` are the log's, the last first.
    pub fn read<'a>(cli: Cli, lines: impl Iterator<Item = &'a str>) -> Self {
        let signs = cli.pane_profile().mode_signs;
        let lines = lines.filter(|line| signs.iter().any(|sign| line.contains(sign)));
        let mut mode = Self::default();
        for earlier in lines.filter_map(|line| cli.logged_mode(&serde_json::from_str(line).ok()?)) {
            mode.plans = mode.plans.or(earlier.plans);
            mode.permission = mode.permission.or(earlier.permission);
            mode.has_network = mode.has_network.or(earlier.has_network);
            mode.approvals = mode.approvals.or(earlier.approvals);
            if mode.plans.is_some() && mode.permission.is_some() {
                break;
            }
        }
        mode
    }
}

/// The time of an entry in a log.
pub fn timestamp(entry: &Value) -> Option<SystemTime> {
    OffsetDateTime::parse(entry["timestamp"].as_str()?, &Rfc3339).ok().map(Into::into)
}

/// Where a project keeps its settings, the nearer place first.
pub fn settings_places(directory: &Path) -> impl Iterator<Item = &Path> {
    [directory].into_iter().chain(git::root(directory))
}

pub fn read_settings(path: impl AsRef<Path>) -> std::io::Result<String> {
    read_text_within(path.as_ref(), MAX_FOREIGN_FILE)
}

pub fn read_toml(path: &Path) -> Option<toml::Table> {
    read_settings(path).ok()?.parse().ok()
}
