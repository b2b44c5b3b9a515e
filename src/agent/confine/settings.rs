//! Other programs' settings, which builds need and which may hold a key.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::keys::Keys;
use super::known::{KNOWN, Places};
use super::rules::real;
use crate::store::{MAX_FOREIGN_FILE, read_within};

/// As deep as git follows includes.
const MAX_DEPTH: usize = 10;
/// The lines after this hold the key, and do not look like one.
const LONG_KEY: &str = "PRIVATE KEY-----";

/// The user's settings files, as real paths.
#[derive(Default)]
pub struct Vetted {
    /// All that exist, as they are named.
    pub found: Vec<PathBuf>,
    /// Those that hold a key, each with its copy that does not, if one can be made.
    pub closed: BTreeMap<PathBuf, Option<PathBuf>>,
    /// The variables that point a program at such a copy.
    pub variables: BTreeMap<String, PathBuf>,
}

pub struct Vetting<'a> {
    pub places: &'a Places<'a>,
    pub keys: &'a Keys,
    /// What the user has opened, keys and all.
    pub opened: &'a [PathBuf],
    /// Where the copies go.
    pub folder: &'a Path,
    pub vetted: Vetted,
}

impl Vetting<'_> {
    /// This blocks.
    pub fn run(mut self) -> Result<Vetted> {
        for script in self.places.find_all(&KNOWN.scripts) {
            if self.read(&script).is_some_and(|text| self.holds_key(&script, &text)) {
                self.vetted.closed.insert(real(&script), None);
            }
        }
        for file in &KNOWN.settings {
            let moved = file.variable.iter().flat_map(|variable| self.places.named_by(variable));
            for path in moved.chain(self.places.find(&file.path)).collect::<Vec<_>>() {
                let copy = self.vet(&path, if file.includes { MAX_DEPTH } else { 0 })?;
                if let Some((variable, copy)) = file.variable.clone().zip(copy) {
                    self.vetted.variables.entry(variable).or_insert(copy);
                }
            }
        }
        Ok(self.vetted)
    }

    /// Gives the copy to use in the place of a file that holds a key, or includes one that does.
    fn vet(&mut self, path: &Path, depth: usize) -> Result<Option<PathBuf>> {
        let Some(text) = self.read(path) else { return Ok(None) };
        let holds_key = self.holds_key(path, &text);
        let mut needs_copy = holds_key;
        let mut kept = String::new();
        for line in text.split_inclusive('\n') {
            if let Some(included) = self.included(path, line).filter(|_| depth > 0) {
                let copy = self.vet(&included, depth - 1)?;
                needs_copy |= copy.is_some();
                kept += &format!("\tpath = {:?}\n", copy.unwrap_or(included).to_string_lossy());
            } else if !(holds_key && self.keys.is_in_line(line)) {
                kept += line;
            }
        }
        if !needs_copy {
            return Ok(None);
        }
        let copy = self.folder.join(format!("settings-{}", uuid::Uuid::new_v4()));
        fs::write(&copy, if text.contains(LONG_KEY) { "" } else { &kept })?;
        if holds_key {
            self.vetted.closed.insert(real(path), Some(copy.clone()));
        }
        Ok(Some(copy))
    }

    fn read(&mut self, path: &Path) -> Option<String> {
        let bytes = read_within(path, MAX_FOREIGN_FILE).ok()?;
        self.vetted.found.push(path.into());
        Some(String::from_utf8_lossy(&bytes).into())
    }

    fn holds_key(&self, path: &Path, text: &str) -> bool {
        text.lines().any(|line| self.keys.is_in_line(line))
            && self.opened.iter().all(|opened| real(opened) != real(path))
    }

    /// The file that a line of git's settings includes.
    fn included(&self, file: &Path, line: &str) -> Option<PathBuf> {
        let (_, value) = line.split_once('=').filter(|(key, _)| key.trim() == "path")?;
        let written = Path::new(value.trim().trim_matches('"'));
        let path = match written.strip_prefix("~") {
            Ok(rest) => self.places.homes.first()?.join(rest),
            Err(_) => file.parent()?.join(written),
        };
        Some(path).filter(|path| path.is_file())
    }
}
