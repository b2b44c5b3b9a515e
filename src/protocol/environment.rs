//! A shell's variables, on their way to what is started from it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The variables of a shell in one directory. They hold keys, so they are never shown or stored.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    #[serde(with = "super::forms::path")]
    pub directory: PathBuf,
    #[serde(with = "super::forms::pairs")]
    pub variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    /// That of this process. None if its directory is gone.
    pub fn current() -> Option<Self> {
        let directory = std::env::current_dir().ok()?;
        Some(Self { directory, variables: std::env::vars_os().collect() })
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Environment({})", self.directory.display())
    }
}
