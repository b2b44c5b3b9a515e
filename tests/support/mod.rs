//! What the test binaries share. Each declares `#[path = "../support/mod.rs"] pub mod support;`.

pub mod github;
pub mod hostile;
pub mod means;
pub mod model;
pub mod router;
pub mod sandbox;
pub mod screen;
pub mod sshd;
pub mod streaming;
pub mod system;
pub mod workbench;

pub use model::{Answer, Model, Request};
pub use sandbox::Sandbox;
pub use screen::{PREFIX, Screen};
pub use workbench::{
    BINARY, PROMPT, Workbench, eventually, is_running, process_state, signal, until,
};

/// Makes each named function, which takes an agent's name, a test for each of the four CLIs.
#[macro_export]
macro_rules! for_each_agent {
    ($($test:ident),+ $(,)?) => {
        $(mod $test {
            $crate::for_each_agent!(@ $test: claude codex kimi pi);
        })+
    };
    (@ $test:ident: $($agent:ident)+) => {
        $(#[test]
        #[ignore = "needs the agent CLIs; run tests/run"]
        fn $agent() {
            super::$test(stringify!($agent));
        })+
    };
}
