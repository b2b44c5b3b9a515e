//! The name by which the user knows a directory that they reached through a link.
//!
//! It is only shown, and given to programs as `PWD`. Whatever decides something uses the real path.

use std::path::{Component, Path, PathBuf};

use crate::daemon::OffLoop;

#[derive(Debug, Clone, PartialEq)]
pub struct TypedPath {
    pub typed: PathBuf,
    /// Where it led when it was last followed.
    pub real: PathBuf,
}

impl TypedPath {
    /// None unless `typed` leads to `real`. As in a shell, `..` takes back the name before it.
    #[expect(clippy::disallowed_methods)]
    pub fn confirm(typed: &Path, real: &Path, _: &OffLoop) -> Option<Self> {
        let mut plain = PathBuf::new();
        for part in typed.components() {
            match part {
                Component::ParentDir => _ = plain.pop(),
                part => plain.push(part),
            }
        }
        let leads_there =
            plain == real || plain.is_absolute() && plain.canonicalize().ok()? == real;
        leads_there.then(|| Self { typed: plain, real: real.into() })
    }
}
