//! The demo's directory and variables, and the process that removes all of it.
//!
//! That process, the sweeper, waits for the end of a pipe from the client. So it acts however the
//! client ends, even by SIGKILL.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal};

use crate::agent::pane::without_shims;
use crate::daemon::{self, sessions};
use crate::pty::{process, stand_in};
use crate::store::{self, Paths};

/// Not TMPDIR, which can be too long for a socket's address.
const PARENT: &str = "/tmp";
const PREFIX: &str = "superterm-demo-";
/// Marks a directory as a demo's, and is locked while its client or its sweeper lives.
const LOCK: &str = "demo.lock";
const HOME: &str = "home";
/// The user's variables that the demo keeps, with those of the locale. None leads to a file or a key.
const KEPT: [&str; 9] = [
    "COLORTERM",
    "LANG",
    "LOGNAME",
    "NO_COLOR",
    "SUPERTERM_CONFINEMENT",
    "TERM",
    "TMUX",
    "TZ",
    "USER",
];
/// For runs to clear up after their session, before they are killed.
const GRACE: Duration = Duration::from_secs(3);
/// A process that is stuck in the kernel cannot be ended.
const GIVE_UP: Duration = Duration::from_secs(10);

pub struct Scratch {
    root: PathBuf,
    sweeper: Child,
    _lock: File,
}

impl Scratch {
    /// Makes the directory, and gives this process the variables that lead there and nowhere else.
    ///
    /// # Safety
    /// The process must have no other thread.
    pub unsafe fn enter() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700));
        let directory =
            builder.tempdir_in(PARENT).with_context(|| format!("cannot write in {PARENT}"))?;
        let root = directory.path().canonicalize()?;
        // It gets its name only once it is locked, or another demo could take it for abandoned.
        let draft = tempfile::NamedTempFile::new_in(&root)?;
        draft.as_file().lock()?;
        let lock = draft.persist(root.join(LOCK))?;

        let variables = variables(&root);
        // SAFETY: no other thread reads the environment, as the caller promises.
        unsafe {
            env::vars_os().for_each(|(name, _)| env::remove_var(name));
            variables.iter().for_each(|(name, value)| env::set_var(name, value));
        }
        let mut sweeper = Command::new(daemon::installed_path()?);
        sweeper.args(["internal", "demo", "sweep"]).current_dir("/");
        sweeper.stdin(Stdio::piped()).stdout(lock.try_clone()?).stderr(Stdio::null());
        // SAFETY: the closure makes only system calls, which are safe between fork and exec.
        unsafe {
            sweeper.pre_exec(|| {
                // A logout signals every process, and this one has its work to do then.
                libc::signal(libc::SIGHUP, libc::SIG_IGN);
                libc::signal(libc::SIGTERM, libc::SIG_IGN);
                Ok(rustix::process::setsid().map(drop)?)
            });
        }
        let sweeper = sweeper.spawn().context("cannot start the demo")?;
        drop(directory.keep());
        Ok(Self { root, sweeper, _lock: lock })
    }

    pub fn home(&self) -> PathBuf {
        self.root.join(HOME)
    }

    /// The first directory on the demo's PATH.
    pub fn programs(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// Returns once the demo's processes and files are gone.
    pub fn remove(mut self) -> Result<()> {
        // Waiting closes the pipe.
        self.sweeper.wait()?;
        if self.root.exists() {
            clear_own(&self.root, &Paths::find()?)?;
        }
        Ok(())
    }
}

fn variables(root: &Path) -> Vec<(OsString, OsString)> {
    let is_kept = |name: &str| KEPT.contains(&name) || name.starts_with("LC_");
    let kept = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_kept));
    let inherited = env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    let mut path = root.join("bin").into_os_string();
    path.push(":");
    path.push(stand_in::without(&without_shims(&inherited)));
    let shell = crate::agent::catalog::locate("bash", &path).unwrap_or("/bin/sh".into());
    let own = [
        ("HOME", root.join(HOME).into()),
        ("PATH", path),
        ("SHELL", shell.into()),
        ("TMPDIR", root.join("tmp").into()),
        ("SUPERTERM_RUNTIME_DIR", root.join("run").into()),
        ("GIT_CONFIG_NOSYSTEM", "1".into()),
    ];
    kept.chain(own.map(|(name, value)| (name.into(), value))).collect()
}

/// The sweeper.
pub fn sweep(paths: &Paths) -> Result<()> {
    let home = env::home_dir().unwrap_or_default();
    let root = home.parent().filter(|root| is_demo(root)).context("this is not in a demo")?;
    clear_abandoned();
    io::copy(&mut io::stdin(), &mut io::sink()).ok();
    clear_own(root, paths)
}

fn is_demo(root: &Path) -> bool {
    let uid = rustix::process::getuid().as_raw();
    root.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
        && root.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == uid)
        && root.join(LOCK).is_file()
}

/// Removes the demos whose client and sweeper were both killed, or went down with the machine.
fn clear_abandoned() {
    let entries = fs::canonicalize(PARENT).and_then(fs::read_dir).into_iter().flatten().flatten();
    for root in entries.map(|entry| entry.path()).filter(|root| is_demo(root)) {
        if File::open(root.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            clear(&root, Duration::ZERO).ok();
        }
    }
}

fn clear_own(root: &Path, paths: &Paths) -> Result<()> {
    // Whatever does not end in good order is killed below.
    paths.sessions().and_then(|all| sessions::end_running(&all)).ok();
    let made_at = |folder: &Path| folder.metadata().and_then(|it| it.created()).ok();
    let began = made_at(root);
    clear(root, GRACE)?;
    // Runs keep their temporary files there. If it is older, a run of the user's may be entering it.
    let shared = store::temporary_root();
    if began.is_some() && made_at(&shared) >= began {
        fs::remove_dir(shared).ok();
    }
    Ok(())
}

/// The demo's processes are those with its HOME, so what a shell has detached is among them.
fn clear(root: &Path, grace: Duration) -> Result<()> {
    let mark = format!("HOME={}", root.join(HOME).display());
    let began = Instant::now();
    loop {
        let mut left = process::started_with(&mark);
        left.retain(|pid| *pid != std::process::id());
        if left.is_empty() {
            break;
        }
        ensure!(began.elapsed() < GIVE_UP, "the demo's processes {left:?} cannot be ended");
        for pid in left.into_iter().filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
            if began.elapsed() >= grace {
                rustix::process::kill_process(pid, Signal::KILL).ok();
            }
        }
        thread::sleep(sessions::PAUSE);
    }
    store::remove_tree(root).with_context(|| format!("cannot remove {}", root.display()))
}
