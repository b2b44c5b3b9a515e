//! The mechanisms of confinement that a test needs. One that is missing fails the test.

use superterm::agent::confine::Means;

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
