//! Asks a new shell what its environment is, once it has read the user's files and run their prompt
//! hooks, which is where direnv and mise do their work.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use super::statement::{Reader, Statement};
use crate::agent::catalog::Catalog;
use crate::agent::shell::{self, Dialect, Shell};
use crate::protocol::Environment;
use crate::pty::env::Env;

/// With these before a script, a shell reads the same files as in a pane.
const OPTIONS: [&str; 3] = ["-l", "-i", "-c"];
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// Lets the user's files leave out what is slow or wants a terminal.
const ASKING_VARIABLE: &str = "SUPERTERM_READING_ENV";

/// The user's shell, as a new pane would start it in `directory`.
pub struct NewShell {
    shell: Shell,
    /// Those that it starts with.
    variables: Env,
    directory: PathBuf,
    /// The names that it is asked whether it has as aliases or functions.
    programs: Vec<String>,
    time_limit: Duration,
}

impl NewShell {
    pub fn new(catalog: &Catalog, variables: Env, directory: PathBuf) -> Self {
        Self {
            shell: Shell::of_user(catalog, &variables),
            variables,
            directory,
            programs: shell::definable(catalog),
            time_limit: TIME_LIMIT,
        }
    }

    /// Its environment; or the one that it would have started with, and why. This blocks.
    pub fn environment(self) -> (Environment, Option<anyhow::Error>) {
        let (variables, fault) = match self.ask() {
            Ok(statement) => (statement.variables, None),
            Err(error) => (self.variables, Some(error)),
        };
        (Environment { directory: self.directory, variables }, fault)
    }

    /// This blocks, and starts no thread.
    pub fn ask(&self) -> Result<Statement> {
        let Some(dialect) = self.shell.dialect() else {
            return Ok(Statement { variables: self.variables.clone(), defined: Vec::new() });
        };
        let mut statement = self.run(dialect).with_context(|| {
            let (shell, directory) = (self.shell.program().display(), self.directory.display());
            format!("the variables of a new {shell} in {directory} are left out")
        })?;
        statement.variables.retain(|name, _| name != ASKING_VARIABLE);
        Ok(statement)
    }

    fn run(&self, dialect: Dialect) -> Result<Statement> {
        let secret = shell::random_text()?;
        let mut command = Command::new(self.shell.program());
        command.args(OPTIONS).arg(question(dialect, &secret, &self.programs));
        command.env_clear().envs(&self.variables).env(ASKING_VARIABLE, "1");
        command.current_dir(&self.directory).env("PWD", &self.directory);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        // SAFETY: `setsid` is a system call, and so is safe between fork and exec. Without a
        // terminal, a question in the user's files ends at once.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let mut child = command.spawn().context("it cannot start")?;
        let output = child.stdout.take().context("it has no output")?;
        let body = read_statement(output, &secret, self.time_limit);
        if body.is_err() {
            kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
        }
        // Left to exit, it would save its history and run the user's logout files.
        child.kill().ok();
        child.wait()?;
        Ok(Statement::parse(&body?))
    }

    /// The command that runs `program`, an alias or a function, on the arguments that are added to
    /// it. The user's files are read again for that, so the variables that they set otherwise, as
    /// `fresh` shows, are put back afterwards.
    pub fn call(&self, program: &str, fresh: &Env) -> Option<Command> {
        let dialect = self.shell.dialect()?;
        let mut command = Command::new(self.shell.program());
        let mut script = String::new();
        let wanted = super::adopt(&self.variables, &Env::new());
        for (name, value) in wanted.iter().filter(|(name, value)| fresh.get(*name) != Some(value)) {
            let is_word = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let Some(name) = name.to_str().filter(is_word) else { continue };
            // By name, because a command line can be read by anybody.
            let copy = format!("__superterm_{name}");
            script += &match dialect {
                Dialect::Fish => format!("set -gx {name} ${copy}; set -e {copy}\n"),
                _ => format!("export {name}=\"${copy}\"; unset {copy}\n"),
            };
            command.env(copy, value);
        }
        // Without job control the agent stays in the pane's own process group.
        script += &match dialect {
            Dialect::Fish => format!("status job-control none; {program} $argv"),
            _ => format!("set +m; eval '{program} \"$@\"'"),
        };
        command.args(OPTIONS).arg(script);
        command.arg(if dialect == Dialect::Fish { "--" } else { program });
        Some(command)
    }
}

/// The script that has a shell run its prompt hooks and then write a statement.
fn question(dialect: Dialect, secret: &str, programs: &[String]) -> String {
    let programs = programs.join(" ");
    let (hooks, defined) = match dialect {
        Dialect::Bash => (
            r#"for __hook in "${PROMPT_COMMAND[@]-}"; do eval "$__hook"; done"#,
            format!(
                r#"for __name in {programs}; do
                    {{ alias "$__name" || declare -F "$__name"; }} >/dev/null && echo "$__name"
                done"#
            ),
        ),
        Dialect::Zsh => (
            r#"for __hook in precmd "${precmd_functions[@]}"; do
                typeset -f -- "$__hook" && "$__hook"
            done"#,
            format!(
                r#"for __name in {programs}; do
                    {{ alias "$__name" || typeset -f "$__name"; }} >/dev/null && echo "$__name"
                done"#
            ),
        ),
        Dialect::Fish => (
            "emit fish_prompt",
            format!("for __name in {programs}; functions -q $__name; and echo $__name; end"),
        ),
        Dialect::Posix => (":", ":".into()),
    };
    format!(
        "{hooks} >/dev/null\nprintf '%s\\0' '{secret}{{'\n{defined}\nprintf '\\0'\n\
         /usr/bin/env -0 && printf '%s\\0' '{secret}}}'\nexec /usr/bin/env true"
    )
}

/// Does not wait for the end of the output, which a daemon that the user's files start may hold.
fn read_statement(mut output: ChildStdout, secret: &str, time_limit: Duration) -> Result<Vec<u8>> {
    let (mut reader, mut buffer) = (Reader::new(secret), vec![0; 16 << 10]);
    let due = Instant::now() + time_limit;
    loop {
        let left = due.saturating_duration_since(Instant::now());
        ensure!(!left.is_zero(), "it was not ready within {} s", time_limit.as_secs());
        match poll(&mut [PollFd::new(&output, PollFlags::IN)], Some(&left.try_into()?)) {
            Ok(0) | Err(rustix::io::Errno::INTR) => continue,
            ready => ready?,
        };
        let count = output.read(&mut buffer)?;
        ensure!(count > 0, "it exited while it read your files");
        if let Some(body) = reader.take(&buffer[..count]) {
            return Ok(body);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::fs;

    use tempfile::TempDir;

    use super::*;
    use crate::pty::process;

    fn bash(profile: &str) -> (NewShell, TempDir) {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(".bash_profile"), profile).unwrap();
        let variables = Env::from([
            ("HOME".into(), home.path().into()),
            ("SHELL".into(), "/bin/bash".into()),
            ("PATH".into(), "/usr/bin:/bin".into()),
        ]);
        (NewShell::new(&Catalog::new(&Default::default()), variables, home.path().into()), home)
    }

    #[test]
    fn files_that_print_ask_or_leave_a_daemon_do_not_hold_it_up() {
        let (shell, home) = bash(
            "echo welcome; read answer; sleep 60 & echo $! >~/daemon\n\
             alias pi=true; PROMPT_COMMAND='export HOOK=ran'",
        );
        let Statement { variables, defined } = shell.ask().unwrap();
        let daemon = fs::read_to_string(home.path().join("daemon")).unwrap();
        let daemon = Pid::from_raw(daemon.trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(daemon, Signal::KILL).unwrap();
        assert_eq!(variables[OsStr::new("HOOK")], "ran");
        assert_eq!(defined, ["pi"]);
    }

    #[test]
    fn one_that_hangs_or_exits_leaves_the_sessions_variables_and_says_why() {
        for (profile, why) in [("sleep 60", "not ready within 2 s"), ("exit", "it exited")] {
            let (shell, home) = bash(&format!("export LATE=1; echo $$ >~/pid; {profile}"));
            let given = shell.variables.clone();
            let (environment, fault) =
                NewShell { time_limit: Duration::from_secs(2), ..shell }.environment();
            assert_eq!(environment.variables, given);
            assert!(format!("{:#}", fault.unwrap()).contains(why), "{profile}");
            let pid = fs::read_to_string(home.path().join("pid")).unwrap();
            assert_eq!(process::find(pid.trim().parse().unwrap()), None);
        }
    }
}
