//! Writes a setting into config.toml and leaves the rest of the file as the user saved it.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::{FILE, source};
use crate::store;

const BOM: char = '\u{feff}';

/// Sets top-level keys.
pub fn set(directory: &Path, settings: &[(&str, String)]) -> Result<()> {
    set_in(directory, None, settings.iter().map(|(key, text)| (*key, text.into())))
}

/// Sets keys of a table such as `super.lark`, or of the top level.
pub fn set_in<'a>(
    directory: &Path,
    table: Option<&str>,
    settings: impl IntoIterator<Item = (&'a str, Value)>,
) -> Result<()> {
    change(directory, |document| {
        let place = table_in(document, table)?;
        settings.into_iter().for_each(|(key, value)| put(place, key, value));
        Ok(())
    })
}

/// Writes the file as `edit` leaves it, unless that fails.
pub(super) fn change<T>(
    directory: &Path,
    edit: impl FnOnce(&mut DocumentMut) -> Result<T>,
) -> Result<T> {
    fs::create_dir_all(directory)?;
    // Every session may write, so each reads and replaces the file under one lock.
    let lock = File::open(directory)?;
    lock.lock()?;
    let path = directory.join(FILE);
    let path = fs::canonicalize(&path).unwrap_or(path);
    let before = source::read(&path)?;
    let (mark, before) = before.split_at(if before.starts_with(BOM) { BOM.len_utf8() } else { 0 });
    let mut document: DocumentMut =
        before.parse().ok().with_context(|| format!("{FILE} has a mistake; mend that first"))?;
    // In a file of nothing but comments, they would end up below what is added.
    let comments = document.is_empty().then(|| std::mem::take(&mut document).to_string());
    let result = edit(&mut document)?;
    let comments = comments.iter().flat_map(|text| text.lines()).map(|line| format!("{line}\n"));
    let mut after = comments.collect::<String>() + &document.to_string();
    if before.contains("\r\n") {
        after = after.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    store::replace_file(&path, (mark.to_owned() + &after).as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(result)
}

/// A table such as `super.lark`, which is made if need be, or the top level.
pub(super) fn table_in<'a>(
    document: &'a mut DocumentMut,
    table: Option<&str>,
) -> Result<&'a mut dyn TableLike> {
    let mut place: &mut dyn TableLike = document.as_table_mut();
    for name in table.iter().flat_map(|table| table.split('.')) {
        if !place.contains_key(name) {
            let mut fresh = Table::new();
            fresh.set_implicit(true);
            place.insert(name, fresh.into());
        }
        place = (place.get_mut(name).and_then(Item::as_table_like_mut))
            .with_context(|| format!("{FILE} has a mistake; mend that first"))?;
    }
    Ok(place)
}

/// Sets a key, whatever case it is written in, and keeps its comments.
pub(super) fn put(place: &mut dyn TableLike, key: &str, mut value: Value) {
    let written = place.iter_mut().find(|(written, _)| written.eq_ignore_ascii_case(key));
    match written.and_then(|(_, item)| item.as_value_mut()) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => _ = place.insert(key, value.into()),
    }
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
            fs::read_to_string(&real).unwrap(),
            "\u{feff}# mine\r\ntheme = \"iris\" # pink\r\nmode = \"dark\"\r\n[notify]\r\ncommand = \"x\"\r\n"
        );
    }

    #[test]
    fn a_row_goes_into_its_table_however_that_is_written() {
        for (before, after) in [
            ("# mine", "# mine\n[skills]\na = \"new\"\n"),
            ("\u{feff}", "\u{feff}[skills]\na = \"new\"\n"),
            ("[skills]\n# why\nA = 'old' # so\n", "[skills]\n# why\nA = \"new\" # so\n"),
            ("skills.b = 'x'\n", "skills.b = 'x'\nskills.a = \"new\"\n"),
            ("skills = { a = 'x' }\n", "skills = { a = \"new\" }\n"),
        ] {
            let home = tempfile::tempdir().unwrap();
            fs::write(home.path().join(FILE), before).unwrap();
            set_in(home.path(), Some("skills"), [("a", "new".into())]).unwrap();
            assert_eq!(fs::read_to_string(home.path().join(FILE)).unwrap(), after);
        }
    }

    #[test]
    fn a_table_within_a_table_is_made_however_the_outer_is_written() {
        for before in ["", "[super]\nslots = 1\n", "super.slots = 1\n", "super = { slots = 1 }\n"] {
            let home = tempfile::tempdir().unwrap();
            fs::write(home.path().join(FILE), before).unwrap();
            set_in(home.path(), Some("super.lark"), [("app_id", "cli_1".into())]).unwrap();
            let settings = crate::config::Config::load(home.path()).unwrap().superagent;
            assert_eq!(settings.lark.app_id, "cli_1");
            assert_eq!(settings.slots.get() == 1, !before.is_empty());
        }
    }

    #[test]
    fn leaves_a_broken_file_alone() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(FILE), "theme = ").unwrap();
        assert!(set(home.path(), &[("theme", "iris".into())]).is_err());
        assert_eq!(fs::read_to_string(home.path().join(FILE)).unwrap(), "theme = ");
    }
}
