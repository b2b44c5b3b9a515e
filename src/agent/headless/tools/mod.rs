//! File tools and a shell of our own, for a CLI whose own cannot be held to a run's policy.
//!
//! They run in `superterm internal tools`, which is confined like a command, so the kernel has the
//! last word. They also check the policy themselves, which is all there is where nothing confines.

mod background;
mod board;
mod search;
mod shell;
#[cfg(test)]
mod tests;
mod text;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{McpServer, Site, files, hold};
use crate::agent::confine::{Access, Policy};
use crate::protocol::run::Permission;
use crate::store::{create_private, read_within};
use background::Shell;
pub use board::Board;
use search::{Query, Search};

/// The name under which the tools are an MCP server.
pub const SERVER: &str = "workspace";
pub const SHELL: &str = "Bash";
/// The tool that waits for a command in the background.
pub const WAIT: &str = "BashWait";
const STOP: &str = "BashStop";
const RUNNING: [&str; 3] = [SHELL, WAIT, STOP];
const READING: [&str; 3] = ["Read", "Grep", "Glob"];
const WRITING: [&str; 2] = ["Write", "Edit"];

/// About the most bytes in an answer. Kimi would move more to a file that is closed to the run.
const MAX_OUTPUT: usize = 40_000;
const MAX_FILE: u64 = 64 << 20;

/// The tools of one run.
#[derive(Serialize, Deserialize)]
pub struct Toolbox {
    /// None under `full`.
    policy: Option<Policy>,
    directory: PathBuf,
    home: Option<PathBuf>,
    permission: Permission,
    shell: Shell,
}

/// `assets/headless/tools.toml` declares all but the last three, which are for Pi's extension.
#[derive(Deserialize)]
#[serde(tag = "tool", content = "input")]
enum Call {
    Read {
        path: String,
        line_offset: Option<usize>,
        n_lines: Option<usize>,
    },
    Grep(Query),
    Glob(Query),
    Write {
        path: String,
        content: String,
    },
    Edit {
        path: String,
        old_string: String,
        new_string: String,
        #[serde(default)]
        replace_all: bool,
    },
    Bash {
        command: String,
        #[serde(default)]
        cwd: String,
        timeout: Option<u64>,
    },
    BashWait {
        id: u64,
        timeout: Option<u64>,
    },
    BashStop {
        id: u64,
    },
    /// A file as it is.
    Bytes {
        path: String,
    },
    /// The names in a directory.
    List {
        #[serde(default)]
        path: String,
    },
    /// Fails if the path is closed.
    Check {
        path: String,
    },
}

/// The command that serves the run's tools, one call at a time. None under `full`, and on a host.
pub fn command(site: &mut Site, prefix: &hold::Prefix) -> Result<Option<Vec<String>>> {
    site.policy().is_some().then(|| install(site, prefix, None)).transpose()
}

/// The same as an MCP server, which under `full` has only the shell. None on a host, and for a run
/// that is to have no tools of its own.
pub fn server(site: &mut Site, prefix: &hold::Prefix) -> Result<Option<McpServer>> {
    if !site.spec.own_tools || site.survey.is_some() {
        return Ok(None);
    }
    let has_shell = site.spec.permission != Permission::ReadOnly;
    let board = has_shell.then(|| put_up_board(site)).transpose()?;
    let mut args = install(site, prefix, board)?;
    Ok(Some(McpServer {
        name: SERVER.into(),
        command: args.remove(0),
        args,
        env: Default::default(),
    }))
}

fn put_up_board(site: &mut Site) -> Result<PathBuf> {
    let folder = site.state.join("shell");
    create_private(&folder)?;
    let file = folder.join("board");
    files::write(&file, [0; 3])?;
    site.open_for_writing(&file)?;
    site.board = Some(Board::open(&file)?);
    Ok(file)
}

/// Writes the toolbox, and gives the command that serves it.
fn install(site: &mut Site, prefix: &hold::Prefix, board: Option<PathBuf>) -> Result<Vec<String>> {
    let toolbox = Toolbox {
        policy: site.policy().cloned(),
        directory: site.directory.clone(),
        home: super::homes::expand(&site.spec.env, "~".as_ref()),
        permission: site.spec.permission,
        shell: Shell::new(board),
    };
    let file = site.state.join("tools.json");
    files::write(&file, serde_json::to_vec(&toolbox)?)?;
    site.open(&file)?;

    let own = [site.spec.superterm.clone().into(), "internal".into(), "tools".into(), file.into()];
    let words = prefix.words.iter().chain(&own).map(|word| {
        word.to_str().map(str::to_owned).with_context(|| format!("{word:?} is not in UTF-8"))
    });
    words.collect()
}

/// The tools that need no approval. A command needs one unless it is confined.
pub fn unasked(prefix: &hold::Prefix) -> impl Iterator<Item = &'static str> + use<> {
    READING.into_iter().chain(WRITING).chain([WAIT, STOP]).chain(prefix.confines.then_some(SHELL))
}

pub fn is_declared(tool: &str) -> bool {
    [&READING[..], &WRITING, &RUNNING].iter().any(|tools| tools.contains(&tool))
}

/// A tool's name as the user is shown it, given the name that its CLI has for it.
pub fn shown(name: &str) -> &str {
    let own = name.strip_prefix("mcp__").and_then(|rest| rest.strip_prefix(SERVER));
    own.and_then(|rest| rest.strip_prefix("__")).unwrap_or(name)
}

impl Toolbox {
    pub fn load(file: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(file)?)?);
        read().with_context(|| format!("cannot read {}", file.display()))
    }

    /// Whether the permission includes a tool.
    pub fn offers(&self, tool: &str) -> bool {
        match self.permission {
            Permission::ReadOnly => !WRITING.contains(&tool) && !RUNNING.contains(&tool),
            Permission::Workspace => true,
            Permission::Full => RUNNING.contains(&tool),
        }
    }

    pub async fn call(&self, tool: &str, input: Value) -> Result<Vec<u8>> {
        ensure!(self.offers(tool), "a `{}` run has no such tool", self.permission);
        let call = serde_json::from_value(json!({"tool": tool, "input": input}))
            .with_context(|| format!("{tool} cannot be called so"))?;
        let text = match call {
            Call::Read { path, line_offset, n_lines } => {
                let contents = read(&self.readable(&path)?)?;
                text::numbered(&contents, line_offset.unwrap_or(1), n_lines.unwrap_or(usize::MAX))?
            }
            Call::Grep(query) => self.search(&query)?.lines().await?,
            Call::Glob(query) => self.search(&query)?.files().await?,
            Call::Write { path, content } => write(&self.writable(&path)?, &content)?,
            Call::Edit { path, old_string, new_string, replace_all } => {
                let path = self.writable(&path)?;
                write(
                    &path,
                    &text::replaced(&read(&path)?, &old_string, &new_string, replace_all)?,
                )?
            }
            Call::Bash { command, cwd, timeout } => {
                self.shell.run(&command, &self.absolute(&cwd), timeout).await?
            }
            Call::BashWait { id, timeout } => self.shell.wait(id, timeout).await?,
            Call::BashStop { id } => self.shell.stop(id).await?,
            Call::Bytes { path } => return read(&self.readable(&path)?),
            Call::List { path } => list(&self.readable(&path)?)?,
            Call::Check { path } => self.readable(&path).map(|_| String::new())?,
        };
        Ok(text.into())
    }

    fn search<'a>(&'a self, query: &'a Query) -> Result<Search<'a>> {
        let root = self.readable(&query.path)?;
        root.metadata().with_context(|| format!("cannot search {}", root.display()))?;
        Ok(Search { query, root, toolbox: self })
    }

    fn absolute(&self, path: &str) -> PathBuf {
        match Path::new(path).strip_prefix("~").ok().zip(self.home.as_ref()) {
            Some((rest, home)) => home.join(rest),
            None => self.directory.join(path),
        }
    }

    fn is_open(&self, real: &Path) -> bool {
        let Some(policy) = &self.policy else { return true };
        // The environments of the user's processes hold keys, and only confinement hides them.
        let is_exposed = !policy.means.confines() && real.starts_with("/proc");
        !is_exposed && policy.access(real) != Access::Closed
    }

    /// The real path that `path` leads to, if it may be read.
    fn readable(&self, path: &str) -> Result<PathBuf> {
        let path = self.absolute(path);
        let real = resolve(&path);
        // Seen from inside a closed directory, a path cannot always be resolved.
        let named = real.as_deref().unwrap_or(&path);
        ensure!(
            self.is_open(named),
            "Confinement closes {}. `readable_paths` in config.toml opens it.",
            named.display()
        );
        real
    }

    /// The real path that `path` leads to, if it may be written.
    fn writable(&self, path: &str) -> Result<PathBuf> {
        let real = self.readable(path)?;
        let Some(policy) = &self.policy else { return Ok(real) };
        // Namespaces give the run a `/tmp` of its own, which no rule names.
        let is_private = policy.means.namespaces && real.starts_with("/tmp");
        ensure!(
            is_private || policy.access(&real) == Access::Write,
            "Confinement refuses to write {}. `writable_paths` in config.toml allows it.",
            real.display()
        );
        Ok(real)
    }
}

/// Where `path` leads, or would once it and its directories are made.
fn resolve(path: &Path) -> Result<PathBuf> {
    let error = match path.canonicalize() {
        Ok(real) => return Ok(real),
        Err(error) => error,
    };
    if path.is_symlink() {
        bail!("{} is a link that cannot be followed: {error}", path.display());
    }
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) if error.kind() == io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        _ => Err(error).with_context(|| format!("cannot reach {}", path.display())),
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    let read = || {
        ensure!(file.metadata()?.is_file(), "it is not a file");
        Ok(read_within(file, MAX_FILE)?)
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

fn write(file: &Path, text: &str) -> Result<String> {
    let write = || {
        ensure!(file.is_file() || !file.exists(), "it is not a file");
        fs::create_dir_all(file.parent().unwrap_or(file))?;
        Ok(fs::write(file, text)?)
    };
    write().with_context(|| format!("cannot write {}", file.display()))?;
    Ok(format!("Wrote {} bytes to {}.", text.len(), file.display()))
}

fn list(directory: &Path) -> Result<String> {
    let entries =
        fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))?;
    let line = |entry: fs::DirEntry| {
        format!("{}{}\n", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut lines: Vec<_> = entries.flatten().map(line).collect();
    lines.sort();
    let mut listing = String::new();
    for line in lines {
        if listing.len() > MAX_OUTPUT {
            return Ok(listing + "[There is more.]");
        }
        listing += &line;
    }
    Ok(if listing.is_empty() { "[The directory is empty.]".into() } else { listing })
}
