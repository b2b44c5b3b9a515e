//! The command line and environment that a pane starts with.

use std::ffi::OsStr;
use std::path::Path;

use superterm::agent::catalog::Catalog;
use superterm::agent::pane::{Env, Wiring};

use crate::Session;
use crate::support::Sandbox;

/// The names of the shims that lead the PATH, all of which must be in `dir`.
fn shims(env: &Env, dir: &Path) -> Vec<String> {
    let path: Vec<_> = std::env::split_paths(&env[OsStr::new("PATH")]).collect();
    let count = path.iter().filter(|entry| entry.to_str().unwrap().contains("shims")).count();
    assert!(path[..count].iter().all(|entry| entry.starts_with(dir)), "{path:?}");
    path[..count].iter().map(|entry| entry.file_name().unwrap().display().to_string()).collect()
}

#[test]
fn an_agent_starts_through_the_wrapper_and_resumes_without_its_prompt() {
    let session = Session::new(Sandbox::new());
    session.sandbox.script("claude", "#!/bin/sh\n");
    let args = ["--model", "opus", "fix it"];
    let (fresh, _) = session.launch("claude", &args, None).unwrap();
    assert_eq!(fresh[1..], ["internal", "exec", "claude", "--", "--model", "opus", "fix it"]);
    let (resumed, env) = session.launch("claude", &args, Some("abc")).unwrap();
    assert_eq!(resumed, fresh[..fresh.len() - 1]);
    assert_eq!(env[OsStr::new("SUPERTERM_RESUME")], "abc");
}

#[test]
fn a_command_gets_this_sessions_shims_for_what_is_installed() {
    let session = Session::new(Sandbox::new());
    session.sandbox.script("pi", "#!/bin/sh\n");
    let outer = session.sandbox.root().join("outer");
    let mut env = session.env();
    Wiring::install(&outer, &session.exe, &Catalog::new(&Default::default()))
        .unwrap()
        .prepare(&mut env);
    session.wiring.prepare(&mut env);
    assert_eq!(shims(&env, &session.dir), ["pi"]);
}

#[test]
fn a_script_as_shell_runs_plainly_with_every_shim_that_is_wanted() {
    let mut session = Session::new(Sandbox::new());
    let script = session.sandbox.script("zsh", "#!/bin/sh\n");
    session.sandbox.set("SHELL", &script);
    session.configure("codex.wiring = 'plain'");
    let (argv, env) = session.launch("shell", &[], None).unwrap();
    assert_eq!(argv, [script.to_str().unwrap()]);
    assert_eq!(shims(&env, &session.dir), ["claude", "kimi", "pi"]);
    assert!(!session.dir.join("superterm-shims/codex/codex").exists());
}

#[test]
fn a_shell_that_is_gone_gives_way_to_one_that_exists() {
    let mut session = Session::new(Sandbox::new());
    session.sandbox.set("SHELL", "/no/such/shell");
    let (argv, _) = session.launch("shell", &[], None).unwrap();
    assert!(Path::new(&argv[0]).is_file(), "{argv:?}");
}
