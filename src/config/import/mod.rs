//! `config import-tmux`: adds what a tmux.conf means to config.toml. Nothing of the file is run.

mod action;
mod condition;
mod copying;
mod kept;
mod keys;
mod options;
mod reader;
#[cfg(test)]
mod tests;

use std::env;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Value};

use self::reader::Line;
use super::{Config, FILE, edit};
use crate::term::{Key, KeyCode};

/// The letters after the prefix that do here what they do in tmux.
const TMUXS_LETTERS: &str = "cdDEflLnopqrswxz";

/// Something that a line of the file comes to in config.toml.
struct Entry {
    /// Such as `keys.prefix`; empty for the top level.
    table: &'static str,
    name: String,
    value: Value,
    line: Line,
}

/// What the lines come to, and those that come to nothing.
#[derive(Default)]
struct Translation {
    entries: Vec<Entry>,
    /// With the reason.
    left_out: Vec<(Line, String)>,
}

impl Translation {
    /// As in tmux, the later line wins.
    fn put(&mut self, table: &'static str, name: &str, value: impl Into<Value>, line: &Line) {
        self.forget(table, name);
        self.entries.push(Entry {
            table,
            name: name.into(),
            value: value.into(),
            line: line.clone(),
        });
    }

    fn forget(&mut self, table: &str, name: &str) {
        self.entries.retain(|entry| entry.table != table || entry.name != name);
    }

    fn get(&self, table: &str, name: &str) -> Option<&Value> {
        let entry = self.entries.iter().find(|entry| entry.table == table && entry.name == name);
        entry.map(|entry| &entry.value)
    }

    fn leave_out(&mut self, line: &Line, reason: impl Into<String>) {
        self.left_out.push((line.clone(), reason.into()));
    }
}

/// The user's files that tmux reads at its start, in its order.
pub fn usual_files() -> Vec<PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    let xdg = env::var_os("XDG_CONFIG_HOME").map(|it| Path::new(&it).join("tmux/tmux.conf"));
    let files = [Some(home.join(".tmux.conf")), xdg, Some(home.join(".config/tmux/tmux.conf"))];
    let mut found: Vec<PathBuf> = Vec::new();
    for file in files.into_iter().flatten().filter(|file| file.is_absolute() && file.is_file()) {
        if found.iter().all(|earlier| earlier.canonicalize().ok() != file.canonicalize().ok()) {
            found.push(file);
        }
    }
    found
}

/// Adds `files` to the config.toml in `directory`, and gives a report for the user.
pub fn run(files: &[PathBuf], directory: &Path) -> Result<String> {
    let before = Config::load(directory).context("mend config.toml first")?;
    let mut translation = Translation::default();
    let lines = reader::read(files, &mut translation)?;
    let (settings, bindings): (Vec<_>, Vec<_>) =
        lines.into_iter().partition(|line| options::is_setting(&line.words));
    // A binding's meaning may depend on an option that is set below it.
    let options = options::translate(&settings, &mut translation);
    keys::translate(&bindings, &options, &before, &mut translation)?;

    let (added, after) = edit::change(directory, |document| {
        let added = merge(document, &mut translation)?;
        Ok((added, before.with_text(&document.to_string())?))
    })?;
    let mut report = match added.len() {
        0 => format!("There is nothing to add to {}.\n", directory.join(FILE).display()),
        _ => format!("Added to {}:\n{}", directory.join(FILE).display(), added.concat()),
    };
    report += &displaced(&before, &after);
    translation.left_out.sort_by_key(|(line, _)| line.rank);
    if !translation.left_out.is_empty() {
        report += "\nLeft out:\n";
    }
    for (line, reason) in &translation.left_out {
        writeln!(report, "  {line}\n      {reason}")?;
    }
    Ok(report)
}

/// Whatever the user has written stays. Gives a line for each thing that it has added.
fn merge(document: &mut DocumentMut, translation: &mut Translation) -> Result<Vec<String>> {
    let mut added = Vec::new();
    if document.get("tmux").and_then(Item::as_bool) != Some(true) {
        edit::put(document.as_table_mut(), "tmux", true.into());
        added.push("  tmux = true, so that programs in new panes can call `tmux`\n".into());
    }
    for Entry { table, name, value, line } in std::mem::take(&mut translation.entries) {
        let place = edit::table_in(document, Some(table).filter(|table| !table.is_empty()))?;
        let key = name.parse::<Key>().ok().filter(|_| table.starts_with("keys."));
        let is_same =
            |written: &str| written == name || (key.is_some() && written.parse().ok() == key);
        let path = format!("{table}.{}", toml_edit::Key::new(&name));
        let path = path.trim_start_matches('.');
        let own = place.iter().find(|(written, _)| is_same(written)).map(|(_, own)| meaning(own));
        let item = Item::from(value);
        match own {
            Some(own) if own == meaning(&item) => {}
            Some(_) => {
                translation.leave_out(&line, format!("{FILE} has its own {path}, which stays"))
            }
            None => {
                added.push(format!("  {path} = {}\n", item.to_string().trim()));
                place.insert(&name, item);
            }
        }
    }
    Ok(added)
}

/// A value, whatever its quotes and comments.
fn meaning(item: &Item) -> Option<toml::Table> {
    format!("value = {}", item.clone().into_value().ok()?).parse().ok()
}

/// Whether a default key is one that a user of tmux would not know to have replaced.
fn is_superterms(key: Key) -> bool {
    key.mods.is_empty()
        && match key.code {
            KeyCode::Char('-') | KeyCode::Tab => true,
            KeyCode::Char(letter) => letter.is_alphabetic() && !TMUXS_LETTERS.contains(letter),
            _ => false,
        }
}

/// Names superterm's own commands that have lost their only key.
fn displaced(before: &Config, after: &Config) -> String {
    let mut text = String::new();
    for (name, binding) in before.keys.prefix.iter() {
        if let [line] = &binding.run[..]
            && is_superterms(name.key)
            && after.keys.prefix.key_for(line).is_none()
        {
            text += &format!("  prefix {} was `{line}`\n", name.key);
        }
    }
    if text.is_empty() {
        return text;
    }
    format!("\nYour keys replace these. Bind them anew, or use the palette (prefix :):\n{text}")
}
