//! Which sources there are, and what the user asks of them while setting them up.

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use serde::Serialize;

use super::Source;
use crate::command::{List, SourceKind};
use crate::config::{Config, SuperSettings};
use crate::daemon::block_on;
use crate::store::Paths;
use crate::superagent::secrets::{Secrets, redact};

/// All that a source is made from.
#[derive(Debug, Clone)]
pub struct Setup {
    pub paths: Paths,
    pub settings: SuperSettings,
    pub secrets: Secrets,
}

/// One line of a connection test.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub ok: bool,
    pub text: String,
}

impl Finding {
    pub fn ok(what: impl AsRef<str>) -> Self {
        Self { ok: true, text: redact(what.as_ref()) }
    }

    /// It says what to do about it.
    pub fn wrong(what: impl AsRef<str>) -> Self {
        Self { ok: false, ..Self::ok(what) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", if self.ok { '✓' } else { '✗' }, self.text)
    }
}

/// An entry that a list setting can have.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Choice {
    pub value: String,
    pub label: String,
}

impl Setup {
    pub fn load(paths: &Paths) -> Result<Self> {
        let settings = Config::load(&paths.config)?.superagent;
        Ok(Self { paths: paths.clone(), settings, secrets: Secrets::load(paths)? })
    }

    /// It reaches nothing yet, and also works for a source that is not in use.
    pub fn open(&self, source: SourceKind) -> Result<Arc<dyn Source>> {
        match source {
            SourceKind::Github => super::github::open(self),
            SourceKind::Lark => {
                Ok(Arc::new(super::lark::Lark::new(&self.settings, &self.secrets)?))
            }
        }
    }

    /// Whether a source that was made from `other` is as good as one from this.
    pub fn agrees(&self, other: &Self, source: SourceKind) -> bool {
        let (ours, theirs) = (&self.settings, &other.settings);
        let same_table = match source {
            SourceKind::Github => ours.github == theirs.github,
            SourceKind::Lark => ours.lark == theirs.lark,
        };
        same_table
            && ours.proxy == theirs.proxy
            && self.secrets.of(source) == other.secrets.of(source)
    }
}

/// This blocks, and needs no Super-agent.
pub fn test(paths: &Paths, source: SourceKind) -> Vec<Finding> {
    let findings = block_on(async { Ok(Setup::load(paths)?.open(source)?.test().await) });
    findings.unwrap_or_else(|error| vec![Finding::wrong(format!("{error:#}"))])
}

/// This blocks, and needs no Super-agent. One source that is down does not hide the other's people.
pub fn choices(paths: &Paths, list: List) -> Result<Vec<Choice>> {
    let setup = Setup::load(paths)?;
    let offers = |source: &&SourceKind| match list {
        List::Repositories => **source == SourceKind::Github,
        List::Groups => **source == SourceKind::Lark,
        List::People => setup.settings.uses(**source),
    };
    let sources: Vec<_> = SourceKind::value_variants().iter().filter(offers).collect();
    ensure!(!sources.is_empty(), "set up GitHub or Lark first, to choose among its people");
    let (mut found, mut failure) = (Vec::new(), None);
    for source in sources {
        match block_on(async { setup.open(*source)?.choices(list).await }) {
            Ok(choices) => found.extend(choices),
            Err(error) => failure = Some(redact(&format!("{}: {error:#}", source.title()))),
        }
    }
    match failure {
        Some(failure) if found.is_empty() => bail!(failure),
        _ => Ok(found),
    }
}
