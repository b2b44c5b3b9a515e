//! Running git as the user would, with their settings, identity, hooks and credentials. It is only
//! for what the user has asked for in so many words: their commits and their pushes.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

/// A hook or an alias passes these on, and they would lead git to another repository.
const LOCATORS: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];
const POLL: Duration = Duration::from_millis(10);
/// How long a hook has to put the user's files back after an interrupt.
const GRACE: Duration = Duration::from_secs(10);
const MAX_OUTPUT: u64 = 256 << 10;

/// The user, as far as a program can tell.
#[derive(Clone)]
pub struct User<'a> {
    pub directory: PathBuf,
    pub env: BTreeMap<OsString, OsString>,
    pub time_limit: Duration,
    pub is_stopped: &'a dyn Fn() -> bool,
}

/// A program of the user's has failed.
#[derive(Debug)]
pub struct Declined {
    pub how: String,
    pub output: String,
}

impl fmt::Display for Declined {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", format!("{}\n{}", self.how, self.output).trim_end())
    }
}

impl std::error::Error for Declined {}

impl User<'_> {
    pub fn git(&self, args: &[&str]) -> Result<String> {
        self.run("git", args, "")
    }

    /// Commits what is staged, or what `index` holds.
    pub fn commit(&self, message: &str, index: Option<&Path>, hooks: Option<&Path>) -> Result<()> {
        let mut user = self.clone();
        let mut args = Vec::new();
        let hooks = hooks.map(|hooks| format!("core.hooksPath={}", hooks.display()));
        args.extend(hooks.iter().flat_map(|setting| ["-c", setting]));
        // The default may drop lines that begin with `#`.
        args.extend(["commit", "--quiet", "--cleanup=whitespace", "--file=-"]);
        user.env.retain(|name, _| LOCATORS.iter().all(|locator| name != locator));
        user.env.extend(index.map(|index| ("GIT_INDEX_FILE".into(), index.into())));
        user.start("git", &args, &message.replace('\0', " "), "git commit").map(drop)
    }

    /// The directory that has the hooks of this checkout.
    pub fn hooks(&self) -> Result<PathBuf> {
        Ok(self.directory.join(self.git(&["rev-parse", "--git-path", "hooks"])?))
    }

    /// Gives what it printed. It fails with [`Declined`].
    pub fn run(&self, program: &str, args: &[&str], input: &str) -> Result<String> {
        let mut user = self.clone();
        user.env.retain(|name, _| LOCATORS.iter().all(|locator| name != locator));
        user.start(program, args, input, &format!("{program} {}", args.first().unwrap_or(&"")))
    }

    /// Files stand in for pipes, which a signing agent or a hook's daemon would hold open.
    fn start(&self, program: &str, args: &[&str], input: &str, name: &str) -> Result<String> {
        let [mut stdin, mut stdout, mut stderr] =
            [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let mut child = (Command::new(program).args(args).current_dir(&self.directory))
            .env_clear()
            .envs(&self.env)
            .env("PWD", &self.directory)
            .env("GIT_TERMINAL_PROMPT", OsStr::new("0"))
            .process_group(0)
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()
            .with_context(|| format!("cannot start {program}"))?;
        let cut_short = self.wait(&mut child)?;
        let status = child.wait()?;
        let (printed, complaint) = (text_of(&mut stdout)?, text_of(&mut stderr)?);
        if status.success() {
            return Ok(printed);
        }
        let how = format!("`{name}` {}", cut_short.unwrap_or("failed"));
        Err(Declined { how, output: format!("{printed}\n{complaint}").trim().into() }.into())
    }

    /// Says why, if it had to be interrupted.
    fn wait(&self, child: &mut Child) -> Result<Option<&'static str>> {
        let began = Instant::now();
        let group = Pid::from_child(child);
        let mut interrupted: Option<(Instant, &str)> = None;
        while child.try_wait()?.is_none() {
            match interrupted {
                Some((at, _)) if at.elapsed() > GRACE => {
                    _ = kill_process_group(group, Signal::KILL)
                }
                Some(_) => {}
                None if (self.is_stopped)() || began.elapsed() > self.time_limit => {
                    let why = if (self.is_stopped)() { "was stopped" } else { "timed out" };
                    kill_process_group(group, Signal::INT).ok();
                    interrupted = Some((Instant::now(), why));
                }
                None => {}
            }
            thread::sleep(POLL);
        }
        Ok(interrupted.map(|(_, why)| why))
    }
}

/// The end of what was written to a file, without colours.
fn text_of(file: &mut std::fs::File) -> Result<String> {
    let mut bytes = Vec::new();
    file.seek(std::io::SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_OUTPUT)))?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string().trim_end().into())
}
