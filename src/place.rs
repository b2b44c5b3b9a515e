//! A directory, with the host that it is on.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A directory on this machine or on a `Host`. The path can be had only together with the answer to
/// where it is, so that one on a host is never opened here.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place<Host> {
    directory: PathBuf,
    host: Option<Host>,
}

impl<Host> Place<Host> {
    pub fn here(directory: PathBuf) -> Self {
        Self { directory, host: None }
    }

    pub fn on(host: Host, directory: PathBuf) -> Self {
        Self { directory, host: Some(host) }
    }

    /// The directory, if it is on this machine.
    pub fn local(&self) -> Option<&Path> {
        self.host.is_none().then_some(&self.directory)
    }

    /// The host and the directory there, if it is not on this machine.
    pub fn remote(&self) -> Option<(&Host, &Path)> {
        Some((self.host.as_ref()?, &self.directory))
    }

    pub fn host(&self) -> Option<&Host> {
        self.host.as_ref()
    }

    pub fn host_mut(&mut self) -> Option<&mut Host> {
        self.host.as_mut()
    }

    /// The directory as text, to show or to send to its host.
    pub fn text(&self) -> Cow<'_, str> {
        self.directory.to_string_lossy()
    }

    /// Whether it is in a directory of this machine, or is that directory.
    pub fn is_within(&self, directory: &Path) -> bool {
        self.local().is_some_and(|own| own.starts_with(directory))
    }

    /// Goes to another directory on the same machine.
    pub fn move_to(&mut self, directory: PathBuf) {
        self.directory = directory;
    }

    /// The same place, with its host in another form.
    pub fn map_host<Other>(&self, convert: impl FnOnce(&Host) -> Other) -> Place<Other> {
        Place { directory: self.directory.clone(), host: self.host.as_ref().map(convert) }
    }
}
