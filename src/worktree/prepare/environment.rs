//! The variables and commands of what runs in a worktree.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use super::relocate::Relocation;
use crate::config::Sharing;
use crate::pty::env::Env;
use crate::store;
use crate::worktree::Worktree;

const MAX_TOOL_SETTINGS: u64 = 1 << 20;

impl Worktree {
    /// `env` for a program that runs here. What named the origin names the worktree, and a tool that
    /// would share a place with the origin is given one of its own. This reads a few small files.
    pub fn environment(&self, env: &Env) -> Env {
        let mut env = env.clone();
        // In a repository of the whole home, the variables name the home and not the project.
        if !value(&env, "HOME").is_some_and(|home| home.starts_with(&self.origin)) {
            let mut relocation = self.relocation();
            // A shell keeps the path by which it came, with its links.
            for written in value(&env, "PWD").into_iter().flat_map(Path::ancestors) {
                if written.canonicalize().is_ok_and(|real| real == self.origin) {
                    relocation.add(written, &self.path);
                }
            }
            for (name, value) in &mut env {
                if !name.as_bytes().starts_with(b"SUPERTERM_") {
                    *value = OsString::from_vec(relocation.text(value.as_bytes()));
                }
            }
        }
        for (name, variable) in &self.prepared.settings.variables {
            if variable.if_shared.as_ref().is_none_or(|it| self.is_shared(name, it, &env)) {
                let value = (variable.value.replace("{worktree}", &self.path.to_string_lossy()))
                    .replace("{build}", &self.build_directory().to_string_lossy());
                env.insert(name.into(), value.into());
            }
        }
        env
    }

    /// A shell command that names the worktree wherever `text` names the origin.
    pub fn relocate(&self, text: &str) -> String {
        let mut relocation = self.relocation();
        let origin = self.origin.to_string_lossy();
        let mut spellings = vec![origin.to_string()];
        match env::home_dir().map(|home| home.canonicalize().unwrap_or(home)) {
            Some(home) if home.starts_with(&self.origin) => return text.into(),
            Some(home) => {
                if let Ok(inner) = self.origin.strip_prefix(home) {
                    let homes = ["~", "$HOME", "${HOME}"];
                    spellings.extend(homes.map(|home| format!("{home}/{}", inner.display())));
                }
            }
            None => {}
        }
        for spelling in spellings {
            relocation.add(spelling.replace(' ', "\\ "), &self.path);
            relocation.add(spelling, &self.path);
        }
        String::from_utf8_lossy(&relocation.shell(text.as_bytes())).into_owned()
    }

    /// The directories outside it that its builds write in. They are made if need be.
    pub fn build_directories(&self) -> Vec<PathBuf> {
        let directory = self.build_directory();
        fs::create_dir_all(&directory).map(|()| vec![directory]).unwrap_or_default()
    }

    fn build_directory(&self) -> PathBuf {
        self.outside().join("build")
    }

    pub(super) fn relocation(&self) -> Relocation {
        let mut relocation = Relocation::default();
        relocation.add(&self.origin, &self.path);
        // The origin may hold the worktree, whose own paths must not move again.
        relocation.add(&self.path, &self.path);
        for (target, name) in &self.prepared.linked {
            relocation.add(target, self.path.join(name));
        }
        relocation
    }

    /// Whether the tool that reads the variable `name` would use a place outside the worktree.
    fn is_shared(&self, name: &str, sharing: &Sharing, env: &Env) -> bool {
        let leads_out = |place: &Path| {
            (place.is_absolute() && !place.starts_with(&self.path))
                || place.components().any(|part| part == Component::ParentDir)
        };
        let mut names = [name].into_iter().chain(sharing.variables.iter().map(String::as_str));
        if let Some(place) = names.find_map(|name| value(env, name)) {
            return leads_out(place);
        }
        sharing.files.iter().flat_map(|file| self.places_of(file, env)).any(|file| {
            let is_projects = file.starts_with(&self.origin) || file.starts_with(&self.path);
            setting(&file, &sharing.key).is_some_and(|place| !is_projects || leads_out(&place))
        })
    }

    /// Where a tool looks for `file`: below a variable or the home if it begins with one, and
    /// otherwise in the project and above it.
    fn places_of(&self, file: &Path, env: &Env) -> Vec<PathBuf> {
        let mut parts = file.components();
        let first = parts.next().map(|part| part.as_os_str().to_string_lossy()).unwrap_or_default();
        if let Some(variable) = first.strip_prefix('$').or((first == "~").then_some("HOME")) {
            return value(env, variable).map(|top| top.join(parts)).into_iter().collect();
        }
        let tracked = self.prepared.tool_settings.iter().filter(|name| name.ends_with(file));
        let above = self.origin.ancestors().chain([self.path.as_path()]);
        tracked.map(|name| self.path.join(name)).chain(above.map(|it| it.join(file))).collect()
    }
}

fn value<'a>(env: &'a Env, name: &str) -> Option<&'a Path> {
    env.get(OsStr::new(name)).filter(|value| !value.is_empty()).map(Path::new)
}

/// The path at a dotted key of a TOML file.
fn setting(file: &Path, key: &str) -> Option<PathBuf> {
    let table: toml::Table = store::read_text_within(file, MAX_TOOL_SETTINGS).ok()?.parse().ok()?;
    let top = toml::Value::Table(table);
    key.split('.').try_fold(&top, |value, part| value.get(part))?.as_str().map(PathBuf::from)
}
