//! What confinement adds to one command, under each set of mechanisms that this system has.
//!
//! `cargo bench --bench confinement`

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, Instant};

use superterm::agent::confine::{Confiner, Grant, Means, Network};
use superterm::protocol::run::Permission;
use support::{BINARY, Sandbox};

const ROUNDS: usize = 101;
const COMMAND: [&str; 3] = ["/bin/sh", "-c", "true"];
/// The cost grows with the entries beside closed paths, so the home is as full as a used one.
const FOLDERS: [(&str, usize); 4] =
    [("", 100), (".config", 80), (".local/share", 50), (".cache", 50)];
const TIMING: &str = "time-commands";

fn main() {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    if args.first().is_some_and(|first| first == TIMING) {
        return time_commands(&args[1..]);
    }
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut sandbox = Sandbox::new();
    sandbox.set("HOME", home.path());
    for (folder, entries) in FOLDERS {
        for number in 0..entries {
            sandbox.write(home.path().join(folder).join(format!("entry-{number}/file")), "");
        }
    }
    for file in [".ssh/id", ".aws/config", ".netrc", ".cargo/credentials", ".npm/file", "work/file"]
    {
        sandbox.write(home.path().join(file), "");
    }
    let work = home.path().canonicalize().unwrap().join("work");
    let env = sandbox.env().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let grant = Grant { network: Network::Closed, ..Grant::default() };

    println!("Median of {ROUNDS}, in ms\n{:28}{:>8}{:>10}{:>8}", "", "bare", "confined", "added");
    let sets = [Means { landlock: None, ..Means::ALL }, Means { namespaces: false, ..Means::ALL }];
    for means in [Means::ALL].into_iter().chain(sets) {
        let confiner =
            Confiner::new(&work, Permission::Workspace, &grant, &env, means, BINARY.as_ref());
        let confiner = confiner.unwrap();
        let Some(prefix) = confiner.prefix() else { continue };
        let supervision = confiner.supervision();
        let mut command = sandbox.command(&supervision[0]);
        command.args(&supervision[1..]).arg(std::env::current_exe().unwrap()).arg(TIMING);
        let output = command.args(prefix).current_dir(&work).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let name = confiner.policy().unwrap().means.to_string();
        print!("{name:28}{}", String::from_utf8_lossy(&output.stdout));
    }
}

/// Runs under the supervisor, in the place of a CLI.
fn time_commands(prefix: &[OsString]) {
    let time = |prefix: &[OsString]| {
        let words = [prefix, &COMMAND.map(OsString::from)].concat();
        let began = Instant::now();
        assert!(Command::new(&words[0]).args(&words[1..]).status().unwrap().success());
        began.elapsed()
    };
    let (bare, confined): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| (time(&[]), time(prefix))).unzip();
    let [bare, confined] = [bare, confined].map(|mut times: Vec<Duration>| {
        times.sort();
        times[ROUNDS / 2].as_secs_f64() * 1000.0
    });
    println!("{bare:8.1}{confined:10.1}{:+8.1}", confined - bare);
}
