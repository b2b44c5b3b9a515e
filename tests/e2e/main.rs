//! The built binary, driven as a user would: on a PTY, and from its command line.

#[path = "../support/mod.rs"]
pub mod support;

mod accept;
mod access;
mod agents;
mod answers;
mod ask;
mod bindings;
mod cli;
mod closing;
mod committing;
mod compact;
mod copying;
mod demo;
mod doctor;
mod ecosystems;
mod environment;
mod faults;
mod fidelity;
mod fork;
mod forms;
mod getting_started;
mod groups;
#[cfg(target_os = "linux")]
mod guard;
mod habits;
mod handoff;
mod history;
mod hostile;
#[cfg(target_os = "linux")]
mod hung_mount;
mod import;
mod inbox;
mod keyboard;
mod labels;
mod landing;
mod layout_files;
mod limits;
mod load;
mod looks;
mod mac_folders;
mod mcp;
mod panes;
mod popups;
mod preparing;
mod probe;
mod programs;
mod projects;
mod publishing;
mod races;
mod records;
mod restore;
mod review;
mod search;
mod sessions;
mod shell_environment;
mod signals;
mod skills;
mod sleep;
#[cfg(target_os = "linux")]
mod soak;
mod state;
mod status;
mod streaming;
mod surroundings;
mod tasks;
mod teammates;
mod titles;
mod tmux;
mod tmux_callers;
mod tmux_compared;
mod upgrade;
mod verdict;
mod worktrees;
