//! The policy as Claude Code's file tools take it. Under `--restricted` they keep to the directory
//! and to added folders, also through links, so only what lies inside those needs a rule.

use std::path::{Path, PathBuf};

use crate::agent::confine::Access;
use crate::agent::headless::Site;

/// The folders that the file tools may use besides the directory.
pub fn folders(site: &Site) -> Vec<PathBuf> {
    let readable = site.spec.grant.readable.iter().filter_map(|path| path.canonicalize().ok());
    // The rule that keeps a folder from being edited would also cover a writable one inside it.
    let readable = readable.filter(|path| !site.writable.iter().any(|it| it.starts_with(path)));
    let folders = site.writable.iter().skip(1).cloned().chain(readable);
    folders.filter(|path| path.is_dir()).collect()
}

/// Claude's deny rules for the directory and `folders`.
pub fn denied(site: &Site, folders: &[PathBuf]) -> Vec<String> {
    let Some(policy) = site.policy() else { return Vec::new() };
    let roots = || folders.iter().chain([&site.directory]).map(PathBuf::as_path);
    let inside = policy.rules().chain([(Path::new("/proc"), Access::Closed)]);
    // A deny rule has no exceptions, so none may cover the directory.
    let inside = inside.filter(|(path, _)| {
        roots().any(|root| path.starts_with(root)) && !site.directory.starts_with(path)
    });
    let added = folders.iter().map(|folder| (folder.as_path(), policy.access(folder)));
    let rules = inside.chain(added).flat_map(|(path, access)| {
        let tools: &[&str] = match access {
            Access::Closed => &["Read", "Edit"],
            Access::Read => &["Edit"],
            Access::Write => &[],
        };
        tools.iter().map(move |tool| format!("{tool}({})", pattern(path)))
    });
    rules.collect()
}

/// A pattern for `path` and all below it. It is absolute after two slashes.
fn pattern(path: &Path) -> String {
    let mut pattern = String::from("/");
    for character in path.to_string_lossy().chars() {
        match character {
            '[' | ']' | '*' | '(' | ')' => pattern.extend(['\\', character]),
            '\\' => pattern.push('?'),
            _ => pattern.push(character),
        }
    }
    pattern
}
