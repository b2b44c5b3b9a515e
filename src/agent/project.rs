//! A project's own agent config: logins, settings and conversations apart from the user's.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};

use super::headless::Env;
use crate::store;

/// In the state directory.
const FOLDER: &str = "agents";

/// Kept outside the project's tree. Switching it off deletes nothing.
pub struct SeparateConfig(PathBuf);

impl SeparateConfig {
    pub fn of(state: &Path, project: &Path) -> Self {
        let digest = format!("{:x}", Sha256::digest(project.as_os_str().as_bytes()));
        Self(state.join(FOLDER).join(&digest[..16]))
    }

    /// What points the CLIs at each project's, also at those that are switched off.
    pub fn all_variables(state: &Path) -> Vec<Env> {
        let all = super::headless::files::entries(&state.join(FOLDER));
        all.filter_map(|config| super::probe::separate_config(&config).ok()).collect()
    }

    fn switch(&self) -> PathBuf {
        self.0.join("on")
    }

    pub fn is_on(&self) -> bool {
        self.switch().exists()
    }

    pub fn set(&self, on: bool) -> io::Result<()> {
        store::create_private(&self.0)?;
        fs::write(self.switch(), "")?;
        if on { Ok(()) } else { fs::remove_file(self.switch()) }
    }

    /// What points the CLIs at it; nothing while it is off.
    pub fn variables(&self) -> io::Result<Env> {
        if self.is_on() { super::probe::separate_config(&self.0) } else { Ok(Env::new()) }
    }
}
