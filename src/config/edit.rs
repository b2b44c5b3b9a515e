//! Writes a setting into config.toml and leaves the rest of the file as the user saved it.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Value};

use super::{FILE, source};
use crate::store;

/// Sets top-level keys.
pub fn set(directory: &Path, settings: &[(&str, String)]) -> Result<()> {
    fs::create_dir_all(directory)?;
    // Every session may write, so each reads and replaces the file under one lock.
    let lock = File::open(directory)?;
    lock.lock()?;
    let path = directory.join(FILE);
    let path = fs::canonicalize(&path).unwrap_or(path);
    let before = source::read(&path)?;
    let mut document: DocumentMut =
        before.parse().ok().with_context(|| format!("{FILE} has a mistake; mend that first"))?;
    for (key, text) in settings {
        let mut value = Value::from(text);
        if let Some(old) = document.get(key).and_then(|item| item.as_value()) {
            *value.decor_mut() = old.decor().clone();
        }
        document[key] = value.into();
    }
    let mut after = document.to_string();
    if before.contains("\r\n") {
        after = after.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    store::replace_file(&path, after.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_comments_line_ends_and_links() {
        let home = tempfile::tempdir().unwrap();
        let real = home.path().join("dotfile");
        fs::write(
            &real,
            "\u{feff}# mine\r\ntheme = \"rose\" # pink\r\n[notify]\r\ncommand = \"x\"\r\n",
        )
        .unwrap();
        std::os::unix::fs::symlink(&real, home.path().join(FILE)).unwrap();

        set(home.path(), &[("theme", "iris".into()), ("mode", "dark".into())]).unwrap();

        assert_eq!(
            fs::read_to_string(&real).unwrap().trim_start_matches('\u{feff}'),
            "# mine\r\ntheme = \"iris\" # pink\r\nmode = \"dark\"\r\n[notify]\r\ncommand = \"x\"\r\n"
        );
    }

    #[test]
    fn leaves_a_broken_file_alone() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(FILE), "theme = ").unwrap();
        assert!(set(home.path(), &[("theme", "iris".into())]).is_err());
        assert_eq!(fs::read_to_string(home.path().join(FILE)).unwrap(), "theme = ");
    }
}
