//! The built binary, driven as a user would: on a PTY, and from its command line.

#[path = "../support/mod.rs"]
pub mod support;

mod accept;
mod access;
mod agents;
mod answers;
mod ask;
mod cli;
mod closing;
mod copying;
mod doctor;
mod ecosystems;
mod environment;
mod faults;
mod fidelity;
mod fork;
mod groups;
#[cfg(target_os = "linux")]
mod guard;
mod habits;
mod handoff;
mod history;
mod hostile;
#[cfg(target_os = "linux")]
mod hung_mount;
mod inbox;
mod keyboard;
mod labels;
mod limits;
mod load;
mod looks;
mod mcp;
mod panes;
mod preparing;
mod probe;
mod programs;
mod projects;
mod races;
mod records;
mod restore;
mod review;
mod search;
mod sessions;
mod shell_environment;
mod skills;
mod sleep;
#[cfg(target_os = "linux")]
mod soak;
mod state;
mod status;
mod streaming;
mod surroundings;
mod tasks;
mod titles;
mod upgrade;
mod verdict;
mod worktrees;
