//! The mode that an agent in a pane has last recorded in its log.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::config::WiringKind;
use crate::protocol::run::Permission;

/// What a log says. A part that it does not mention is None.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Mode {
    /// Whether the agent is only to plan, and since when.
    pub plans: Option<(bool, SystemTime)>,
    /// What its sandbox or its approvals let it do when it does not plan.
    pub permission: Option<Permission>,
    pub has_network: Option<bool>,
}

/// What one entry of a log says of the mode.
type ReadEntry = fn(&Value) -> Option<Mode>;

impl Mode {
    /// `lines` are the log's, the last first.
    pub fn read<'a>(kind: WiringKind, lines: impl Iterator<Item = &'a str>) -> Self {
        // Most of a log is the conversation, which need not be parsed.
        let (signs, read): (&[&str], ReadEntry) = match kind {
            WiringKind::Claude => (&["\"permissionMode\"", "\"plan_mode"], of_claude),
            WiringKind::Codex => (&["\"permission_profile\""], of_codex),
            WiringKind::Kimi => (&["\"plan_mode.", "\"permission.set_mode\""], of_kimi),
            WiringKind::Pi | WiringKind::Shell | WiringKind::Plain => return Self::default(),
        };
        let lines = lines.filter(|line| signs.iter().any(|sign| line.contains(sign)));
        let mut mode = Self::default();
        for earlier in lines.filter_map(|line| read(&serde_json::from_str(line).ok()?)) {
            mode.plans = mode.plans.or(earlier.plans);
            mode.permission = mode.permission.or(earlier.permission);
            mode.has_network = mode.has_network.or(earlier.has_network);
            if mode.plans.is_some() && mode.permission.is_some() {
                break;
            }
        }
        mode
    }
}

/// Claude Code records its mode with each prompt, and when a turn enters or leaves plan mode.
fn of_claude(entry: &Value) -> Option<Mode> {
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
    Some(Mode { plans: Some((plans, at)), permission, has_network: None })
}

/// Codex records its settings at each turn, and as soon as they are changed.
fn of_codex(entry: &Value) -> Option<Mode> {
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
    Some(Mode {
        plans: Some((settings["collaboration_mode"]["mode"] == "plan", timestamp(entry)?)),
        permission: Some(permission),
        has_network: Some(permission == Permission::Full || profile["network"] == "enabled"),
    })
}

fn of_kimi(entry: &Value) -> Option<Mode> {
    let since_epoch = Duration::from_millis(entry["time"].as_u64()?);
    let at = SystemTime::UNIX_EPOCH.checked_add(since_epoch)?;
    let mut mode = Mode::default();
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

fn timestamp(entry: &Value) -> Option<SystemTime> {
    OffsetDateTime::parse(entry["timestamp"].as_str()?, &Rfc3339).ok().map(Into::into)
}
