//! The probes of this machine. Each does the real thing, on scratch files.

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::task::{JoinSet, spawn_blocking};

use super::{Check, Status, mcp};
use crate::agent::catalog::Catalog;
use crate::agent::confine::{Means, NO_MEANS, NO_MEANS_REMEDY};
use crate::agent::probe;
use crate::config::{self, Config};
use crate::dial::{self, Connection};
use crate::protocol::PROTOCOL;
use crate::pty::env::Env;
use crate::store::{self, Contents, Paths};
use crate::task::Tasks;
use crate::term::{ColorDepth, Size};

pub(super) const REINSTALL: &str =
    "If superterm's binary was moved or removed, install it again and restart the session.";

pub struct Machine {
    pub paths: Paths,
    /// The session's `store.db`.
    pub store: Option<PathBuf>,
    pub exe: PathBuf,
    pub env: Env,
    pub catalog: Catalog,
    pub terminal: Option<Terminal>,
}

/// What the user's terminal has said of itself.
#[derive(Clone, Copy)]
pub struct Terminal {
    pub answers: bool,
    pub size: Size,
    pub depth: ColorDepth,
    pub has_kitty_keys: bool,
}

impl Machine {
    pub async fn probe(self) -> Vec<Check> {
        let mut greetings = JoinSet::new();
        for agent in self.catalog.iter().cloned() {
            let env = self.env.clone();
            greetings.spawn(async move {
                let greets = probe::greets_over_acp(&agent, &env).await?;
                let found = greets
                    .then(|| "answers over ACP".into())
                    .context("it does not answer the ACP handshake");
                let remedy = format!("Run `{}` to see why.", agent.acp?.join(" "));
                Some(Check::of(&format!("agent {}", agent.name), found, &remedy))
            });
        }
        let mcp = Check::of("mcp", mcp::round_trip(&self.exe, &self.paths).await, REINSTALL);
        let mut checks = spawn_blocking(move || self.probe_files()).await.unwrap_or_default();
        checks.push(mcp);
        checks.extend(greetings.join_all().await.into_iter().flatten());
        checks
    }

    fn probe_files(&self) -> Vec<Check> {
        let file = self.paths.config.join(config::FILE);
        let config = Config::load(&self.paths.config).map(|_| file.display().to_string());
        let move_away =
            "Make the directory writable, or end the session and move the damaged file away.";
        let sockets_remedy =
            "Remove the directory, or set SUPERTERM_RUNTIME_DIR to a short path of your own.";
        let mut checks = vec![
            Check::of("config", config, &format!("Correct {}.", file.display())),
            Check::of("store", store(&self.paths.state, self.store.as_deref()), move_away),
            Check::of("sockets", sockets(&self.paths), sockets_remedy),
        ];
        checks.extend(sessions(&self.paths));
        checks.push(confinement(&self.exe));
        checks.push(terminal(self.terminal));
        checks
    }
}

fn store(state: &Path, file: Option<&Path>) -> Result<String> {
    let write = || {
        store::create_private(state)?;
        fs::write(tempfile::NamedTempFile::new_in(state)?, "probe")
    };
    write().with_context(|| format!("cannot write in {}", state.display()))?;
    if let Some(file) = file {
        let read =
            Contents::read_shared(file).and_then(|mut contents| Tasks::verify(&mut contents));
        read.with_context(|| format!("cannot read {}", file.display()))?;
    }
    Ok(state.display().to_string())
}

fn sockets(paths: &Paths) -> Result<String> {
    let directory = paths.sockets()?;
    let socket = tempfile::Builder::new().make_in(directory, |path| UnixListener::bind(path));
    socket
        .and_then(|socket| Connection::open(socket.path()))
        .with_context(|| format!("cannot use a socket in {}", directory.display()))?;
    Ok(directory.display().to_string())
}

/// Those that are running but cannot be used. A socket that a crash left is no fault.
fn sessions(paths: &Paths) -> impl Iterator<Item = Check> {
    let sessions = paths.sessions().unwrap_or_default().into_iter();
    sessions.filter_map(|session| {
        let (detail, remedy) = match Connection::open(&session.socket).ok()?.probe().ok() {
            Some(welcome) if welcome.protocol == PROTOCOL => return None,
            Some(welcome) => (
                format!("it runs superterm {}, which this one cannot talk to", welcome.version),
                dial::way_out(&welcome),
            ),
            None => (
                "its server does not answer".into(),
                format!(
                    "See {}, or end it: superterm session kill {}",
                    session.log().display(),
                    session.name
                ),
            ),
        };
        Some(Check::new(&format!("session {}", session.name), Status::Fault, detail, &remedy))
    })
}

/// What passes a trial now, and what that leaves open.
fn confinement(exe: &Path) -> Check {
    let (means, failures) = Means::allowed().try_each(exe);
    if !means.confines() {
        let cause = failures.last().map(|(means, error)| format!(" ({means}: {error:#})"));
        let detail = format!(
            "{NO_MEANS}{}, so tasks ask for each command and Workers do not start",
            cause.unwrap_or_default()
        );
        // Namespaces are often denied, but what the system says that it has should work.
        let is_claimed = failures.iter().any(|(means, _)| !means.namespaces);
        let (status, remedy) =
            if is_claimed { (Status::Fault, REINSTALL) } else { (Status::Note, NO_MEANS_REMEDY) };
        return Check::new("confinement", status, detail, remedy);
    }
    let mut detail = format!("{means}: no write outside, and no credentials read");
    let gaps = means.gaps();
    if !gaps.is_empty() {
        detail += &format!("; but {}", gaps.join(", "));
    }
    if means.namespaces || means.seatbelt {
        return Check::new("confinement", Status::Ok, detail, "");
    }
    Check::new("confinement", Status::Note, detail, "Allow unprivileged user namespaces.")
}

fn terminal(terminal: Option<Terminal>) -> Check {
    let Some(Terminal { answers, size: Size { cols, rows }, depth, has_kitty_keys }) = terminal
    else {
        return Check::new("terminal", Status::Note, "there is none to ask", "");
    };
    let colours = match depth {
        ColorDepth::None => "no colour",
        ColorDepth::Ansi16 => "16 colours",
        ColorDepth::Ansi256 => "256 colours",
        ColorDepth::True => "true colour",
    };
    let keys = if has_kitty_keys { "kitty keyboard protocol" } else { "classic keys" };
    let detail = format!("{cols}x{rows}, {colours}, {keys}");
    if !answers {
        Check::new(
            "terminal",
            Status::Fault,
            "it does not answer queries",
            "Use a terminal that is compatible with xterm.",
        )
    } else if cols < 80 || rows < 24 {
        Check::new("terminal", Status::Note, detail, "Views are made for 80x24 or more.")
    } else {
        Check::new("terminal", Status::Ok, detail, "")
    }
}
