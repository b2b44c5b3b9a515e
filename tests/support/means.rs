//! The mechanisms of confinement that a test needs. One that is missing fails the test.

use superterm::agent::confine::Means;

use super::Sandbox;

const SUPERTERM: &str = env!("CARGO_BIN_EXE_superterm");

pub const NAMESPACES: Means = Means { namespaces: true, ..Means::NONE };
pub const LANDLOCK: Means = Means { landlock: Means::ALL.landlock, ..Means::NONE };

/// Gives `means` back if each of them works here. On macOS, Seatbelt stands for any.
#[track_caller]
pub fn needing(means: Means) -> Means {
    if cfg!(target_os = "macos") && means.confines() {
        needs_confinement();
        return Means::ALL;
    }
    let found = means.tried(SUPERTERM.as_ref());
    assert!(
        found.namespaces == means.namespaces
            && found.landlock.is_some() == means.landlock.is_some(),
        "this test needs {means}, and this system has {found}"
    );
    means
}

/// For a test that any mechanism will do for.
#[track_caller]
pub fn needs_confinement() {
    let found = Means::allowed().tried(SUPERTERM.as_ref());
    assert!(found.confines(), "this test needs confinement, and this system has none");
}

/// As on Ubuntu 24.04. Codex prefers the system's bubblewrap to its own.
pub fn break_codex_sandbox(sandbox: &Sandbox) {
    let help = "[ \"$1\" = --help ] && echo --argv0 --perms --as-pid-1 --ro-bind-fd && exit";
    let refusal = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1";
    sandbox.script("bwrap", &format!("#!/bin/sh\n{help}\n{refusal}\n"));
}
