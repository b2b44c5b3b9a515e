//! The tools that search, through ripgrep or else the system's `grep` and `find`. None of those
//! follows a link that it meets, so each path that they print is a real one.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Result, ensure};
use glob::{MatchOptions, Pattern};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{MAX_OUTPUT, Toolbox, text};

const DEFAULT_LIMIT: usize = 250;
const MAX_COMPLAINT: u64 = 2000;
const RIPGREP: [&str; 5] = ["--no-config", "--hidden", "--glob=!.git", "--no-messages", "--null"];

#[derive(Deserialize)]
pub struct Query {
    pattern: String,
    #[serde(default)]
    pub path: String,
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    context: usize,
    limit: Option<usize>,
}

pub struct Search<'a> {
    pub query: &'a Query,
    /// The real path to search.
    pub root: PathBuf,
    pub toolbox: &'a Toolbox,
}

impl Search<'_> {
    pub async fn lines(&self) -> Result<String> {
        let query = self.query;
        let mut options = vec!["-nH".to_owned()];
        options.extend((query.context > 0).then(|| format!("-C{}", query.context)));
        options.extend(query.ignore_case.then(|| "-i".into()));
        options.extend(query.literal.then(|| "-F".into()));
        options.extend(["-e".into(), query.pattern.clone()]);

        let mut ripgrep = Command::new("rg");
        ripgrep.args(RIPGREP).args(&options).arg(&self.root);
        let mut grep = Command::new("grep");
        grep.args(["-rIs", "--null", "--exclude-dir=.git"]).args((!query.literal).then_some("-E"));
        grep.args(&options).arg(&self.root);
        self.collect(start(ripgrep, grep)?, b'\n', query.glob.as_deref().unwrap_or("*")).await
    }

    pub async fn files(&self) -> Result<String> {
        let mut ripgrep = Command::new("rg");
        ripgrep.args(RIPGREP).arg("--files").arg(&self.root);
        let mut find = Command::new("find");
        find.arg(&self.root).args(["-name", ".git", "-prune", "-o", "-type", "f", "-print0"]);
        self.collect(start(ripgrep, find)?, 0, &self.query.pattern).await
    }

    /// Reads records that end in `end`. Each is a path, a NUL, and perhaps a line of that file.
    async fn collect(&self, mut child: Child, end: u8, glob: &str) -> Result<String> {
        let glob = Glob::new(glob)?;
        let (Some(stdout), Some(mut stderr)) = (child.stdout.take(), child.stderr.take()) else {
            unreachable!("`start` makes both pipes")
        };
        let complaint = tokio::spawn(async move {
            let mut start = Vec::new();
            (&mut stderr).take(MAX_COMPLAINT).read_to_end(&mut start).await?;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.map(|_| start)
        });

        let mut records = BufReader::new(stdout).split(end);
        let mut found = String::new();
        let mut room = self.query.limit.unwrap_or(DEFAULT_LIMIT);
        while let Some(record) = records.next_segment().await? {
            let mut parts = record.splitn(2, |byte| *byte == 0);
            let path = Path::new(OsStr::from_bytes(parts.next().unwrap_or_default()));
            let Ok(within) = path.strip_prefix(&self.root) else { continue };
            if !glob.matches(path, within) || !self.toolbox.is_open(path) {
                continue;
            }
            if room == 0 || found.len() > MAX_OUTPUT {
                return Ok(found + "[There is more. Narrow the search.]");
            }
            room -= 1;
            found += &path.strip_prefix(&self.toolbox.directory).unwrap_or(path).to_string_lossy();
            if let Some(line) = parts.next() {
                found += &format!(":{}", text::shortened(String::from_utf8_lossy(line).trim_end()));
            }
            found.push('\n');
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let complaint = complaint.await??;
        ensure!(complaint.is_empty(), "{}", String::from_utf8_lossy(&complaint).trim());
        Ok("Nothing was found.".into())
    }
}

/// Starts `preferred`, or `otherwise` if that is not installed.
fn start(mut preferred: Command, mut otherwise: Command) -> io::Result<Child> {
    let spawn = |command: &mut Command| {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true).spawn()
    };
    spawn(&mut preferred).or_else(|_| spawn(&mut otherwise))
}

/// A pattern for paths, as one for each choice in its braces.
struct Glob(Vec<Pattern>);

impl Glob {
    const MAX_CHOICES: usize = 256;

    fn new(glob: &str) -> Result<Self> {
        let mut pending = vec![glob.trim_start_matches("./").to_owned()];
        let mut patterns = Vec::new();
        while let Some(glob) = pending.pop() {
            ensure!(patterns.len() < Self::MAX_CHOICES, "the pattern has too many choices");
            let braces = glob
                .split_once('}')
                .and_then(|(start, after)| Some((start.rsplit_once('{')?, after)));
            match braces {
                Some(((before, choices), after)) => {
                    pending.extend(choices.split(',').map(|it| format!("{before}{it}{after}")))
                }
                None if glob.contains('/') => patterns.push(Pattern::new(&glob)?),
                None => patterns.push(Pattern::new(&format!("**/{glob}"))?),
            }
        }
        Ok(Self(patterns))
    }

    /// `within` is the part of `path` below the root of the search.
    fn matches(&self, path: &Path, within: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let [path, within] = [path, within].map(Path::to_string_lossy);
        self.0.iter().any(|pattern| {
            let is_absolute = pattern.as_str().starts_with('/') || within.is_empty();
            pattern.matches_with(if is_absolute { &path } else { &within }, options)
        })
    }
}
