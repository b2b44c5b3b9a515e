//! Agents in panes: how each CLI is started, and how we learn its state and conversation.
//!
//! The launcher and the shims on a pane's PATH both end in [`exec`], which lets the CLI's adapter
//! add to the user's command line, and becomes the CLI. `docs/agents.md` says what is added, and
//! `docs/architecture.md` why.

mod adapter;
mod agent_in_pane;
mod arguments;
pub mod carry;
mod composer;
mod details;
mod extras;
mod finding;
mod follow;
mod hook;
pub(super) mod markers;
pub(super) mod mode;
mod original;
mod question;
pub mod remote;
mod requests;
mod setback;
mod status;
mod team;
mod tracker;
mod wiring;
mod wrapper;

use std::collections::BTreeMap;
use std::ffi::OsString;

pub(super) use adapter::{HOOK, LINK_SCRIPT, attempt_in, has_saved};
pub use adapter::{PaneAdapter, PaneProfile, RemoteWiring};
pub use agent_in_pane::AgentInPane;
pub(super) use arguments::{Arguments, Grammar};
pub use composer::{Composer, Typing};
pub use details::Details;
pub(super) use extras::{CALL_SECONDS, Offer, PERSONA};
pub use extras::{Extras, WITH_PERSONA, WITHOUT_PERSONA};
pub use finding::Finding;
pub(super) use follow::held_threads;
pub use follow::{Follower, follow};
pub(super) use hook::HookInput;
pub use hook::{approve, decision, hook, reports_from_host};
pub use markers::scrub;
pub use original::{Fetched, Original, Replacement, ResumeAdapter, ResumeProfile};
pub use question::{MAX_PROMPT, Question, Step};
pub(super) use setback::unix_time;
pub use team::{Lead, PRIVATE_ARGUMENTS_VARIABLE, Teammate};
pub use tracker::{NO_PID, Tracker};
pub use wiring::{Wiring, without_shims};
pub use wrapper::{enter_new_shell, exec};

pub type Env = BTreeMap<OsString, OsString>;

/// The session's directory of wiring files.
pub(super) const WIRING_VARIABLE: &str = "SUPERTERM_WIRING";
/// The pid of the pane's agent, for everything that it starts.
const AGENT_VARIABLE: &str = "SUPERTERM_AGENT";
/// From a shim to the wrapper: the user typed the program's name.
pub const TYPED_VARIABLE: &str = "SUPERTERM_TYPED";
/// From the server to the wrapper: the conversation to go on with.
const RESUME_VARIABLE: &str = "SUPERTERM_RESUME";
/// From the server to the wrapper: take the environment of a new shell, but for the variables that
/// this one names.
pub const NEW_SHELL_VARIABLE: &str = "SUPERTERM_NEW_SHELL";

/// Ids end up in command lines and file names, so nothing else may pass for one.
pub fn is_conversation_id(id: &str) -> bool {
    id.len() <= 128
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
