//! What a run promises, checked against each of the four real agent CLIs.

#[path = "../support/mod.rs"]
pub mod support;

/// Makes each named function, which takes an agent's name, a test for each of the four CLIs.
macro_rules! for_each_cli {
    ($($test:ident),* $(,)?) => {
        $(mod $test {
            for_each_cli!(@ $test: claude codex kimi pi);
        })*
    };
    (@ $test:ident: $($cli:ident)*) => {
        $(#[test]
        #[ignore = "needs the agent CLIs; run tests/run"]
        fn $cli() {
            super::$test(stringify!($cli));
        })*
    };
}

mod background;
mod confinement;
mod conversation;
mod failures;
mod file_tools;
mod forks;
mod harness;
mod logins;
mod long_work;
#[cfg(target_os = "linux")]
mod managed;
mod narrowing;
mod permissions;
mod providers;
mod scaffolding;
mod stand_ins;
mod unconfined_cli;
