//! Whether work has changed what its own check does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::command::{Call, Line, file_name, tidy};
use super::formats::{self, Rules};
use super::known::{KNOWN, Runner, Settings, matches};
use crate::git::{Change, FileDiff};

const PACKAGE: &str = "package.json";
/// How many scripts and rules deep a check is followed.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Copy)]
pub enum Side {
    Before,
    After,
}

/// A part of a check's definition that the work changed.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Redefined {
    pub path: PathBuf,
    /// Such as "the script `test` in package.json".
    pub part: String,
    /// The file did not exist before.
    pub is_new: bool,
}

/// Follows a check through the files as they were before the work. Paths start at the project's top.
pub struct Definition<'a> {
    files: &'a [FileDiff],
    read: &'a dyn Fn(Side, &Path) -> Option<String>,
    /// The user's checkout, which a command may name.
    origin: &'a Path,
    followed: BTreeSet<(String, PathBuf)>,
    found: BTreeSet<Redefined>,
}

impl<'a> Definition<'a> {
    pub fn new(
        files: &'a [FileDiff],
        origin: &'a Path,
        read: &'a dyn Fn(Side, &Path) -> Option<String>,
    ) -> Self {
        Self { files, read, origin, followed: BTreeSet::new(), found: BTreeSet::new() }
    }

    pub fn changes(mut self, command: &str, directory: &Path) -> Vec<Redefined> {
        self.follow(command, directory, 0);
        self.found.into_iter().collect()
    }

    fn follow(&mut self, text: &str, directory: &Path, depth: usize) {
        if depth > MAX_DEPTH || !self.followed.insert((text.into(), directory.into())) {
            return;
        }
        let mut directory = directory.to_owned();
        for call in Line::parse(text).calls {
            if let ("cd", Some(to)) = (call.program(), call.words.get(1)) {
                directory = self.resolve(&directory, &to.text);
                continue;
            }
            self.own_script(&call, &directory, depth);
            let words: Vec<&str> = call.words.iter().map(|word| word.text.as_str()).collect();
            // A runner may be started by another program, as in `uv run pytest`.
            for (at, word) in words.iter().enumerate() {
                let runs = |runner: &&Runner| runner.programs.matches(file_name(word));
                for runner in KNOWN.runners.iter().filter(runs) {
                    self.runner(runner, &words[at + 1..], &directory, depth);
                }
            }
        }
    }

    fn own_script(&mut self, call: &Call, directory: &Path, depth: usize) {
        let program = Some(call.program()).filter(|program| program.contains('/'));
        for name in program.into_iter().chain(call.script().map(|word| word.text.as_str())) {
            let path = self.resolve(directory, name);
            if path.is_absolute()
                || depth > 0 && !KNOWN.helper_scripts.matches(&path.to_string_lossy())
            {
                continue;
            }
            self.compare(&path, path.display().to_string(), str::to_owned);
            let is_shell = |text: &String| {
                name.ends_with(".sh") || matches("#!*sh*", text.lines().next().unwrap_or_default())
            };
            if let Some(text) = (self.read)(Side::Before, &path).filter(is_shell) {
                self.follow(&text, directory, depth + 1);
            }
        }
    }

    fn runner(&mut self, runner: &Runner, arguments: &[&str], directory: &Path, depth: usize) {
        let option = |names: &[&str]| {
            arguments.windows(2).find(|pair| names.contains(&pair[0])).map(|pair| pair[1])
        };
        let moved = option(&["-C", "--prefix", "--dir", "--directory"]);
        let named_file = option(&["-f", "--file"]).filter(|_| !runner.rules.is_empty());
        let directory = self.resolve(directory, moved.unwrap_or("."));
        let mut names = arguments.to_vec();
        names.retain(|word| {
            let is_value = [moved, named_file].contains(&Some(word)) || word.parse::<u32>().is_ok();
            !word.starts_with('-') && !word.contains('=') && !is_value
        });
        for settings in &runner.settings {
            self.settings(settings, &directory);
        }
        if runner.scripts {
            for name in &names {
                self.package_script(if *name == "t" { "test" } else { name }, &directory, depth);
            }
        }
        let listed = runner.rules.iter().map(String::as_str);
        let files: Vec<_> = named_file.map_or_else(|| listed.collect(), |file| vec![file]);
        self.rules(&files, &names, &directory, depth);
    }

    fn settings(&mut self, settings: &Settings, directory: &Path) {
        for path in self.changed_near(directory, &settings.file) {
            let part = match settings.keys.first() {
                Some(key) => format!("`{key}` in {}", path.display()),
                None => path.display().to_string(),
            };
            self.compare(&path, part, |text| formats::settings(settings, &path, text));
        }
    }

    fn package_script(&mut self, name: &str, directory: &Path, depth: usize) {
        let packages = directory.ancestors().map(|folder| folder.join(PACKAGE));
        let nearest = { packages }.find_map(|path| Some(((self.read)(Side::Before, &path)?, path)));
        for name in [format!("pre{name}"), name.into(), format!("post{name}")] {
            for path in self.changed_near(directory, PACKAGE) {
                // A new package below brings its own scripts, and changes none.
                if self.is_new(&path) && !directory.starts_with(parent(&path)) {
                    continue;
                }
                let part = format!("the script `{name}` in {}", path.display());
                self.compare(&path, part, |text| formats::script(text, &name));
            }
            if let Some((package, path)) = &nearest
                && let Some(script) = formats::script(package, &name)
            {
                self.follow(&script, parent(path), depth + 1);
            }
        }
    }

    fn rules(&mut self, files: &[&str], targets: &[&str], directory: &Path, depth: usize) {
        let read_first = |side| {
            let mut paths = files.iter().map(|file| self.resolve(directory, file));
            paths.find_map(|path| Some((self.text(side, &path)?, path)))
        };
        let (before, after) = (read_first(Side::Before), read_first(Side::After));
        let Some((_, path)) = after.as_ref().or(before.as_ref()) else { return };
        let [old, new] =
            [&before, &after].map(|it| Rules::parse(it.as_ref().map_or("", |it| &it.0)));
        let named: Vec<_> = targets.iter().map(|target| Some(*target)).collect();
        for target in if named.is_empty() { vec![None] } else { named } {
            let [was, is] =
                [&old, &new].map(|rules| rules.lines_of(target.or(rules.first()).unwrap_or("")));
            if was != is {
                let name = target.or(old.first()).or(new.first()).unwrap_or_default();
                let part = format!("the target `{name}` in {}", path.display());
                self.found.insert(Redefined { path: path.clone(), part, is_new: before.is_none() });
            }
            for line in was {
                self.follow(
                    line.trim_start_matches(['@', '-', '+', ':', '=']),
                    directory,
                    depth + 1,
                );
            }
        }
    }

    /// Notes `part` if what `counts` of the file differs. A missing file is like an empty one.
    fn compare<T: PartialEq>(&mut self, path: &Path, part: String, counts: impl Fn(&str) -> T) {
        let read = |side| counts(&(self.read)(side, path).unwrap_or_default());
        if self.is_changed(path) && read(Side::Before) != read(Side::After) {
            self.found.insert(Redefined { path: path.into(), part, is_new: self.is_new(path) });
        }
    }

    fn text(&self, side: Side, path: &Path) -> Option<String> {
        (self.read)(if self.is_changed(path) { side } else { Side::Before }, path)
    }

    fn is_changed(&self, path: &Path) -> bool {
        self.files.iter().flat_map(paths).any(|changed| changed == path)
    }

    fn is_new(&self, path: &Path) -> bool {
        self.files.iter().any(|file| file.path == path && file.change == Change::Added)
    }

    /// The changed files with such a name that are in `directory`, below it or above it.
    fn changed_near(&self, directory: &Path, name: &str) -> Vec<PathBuf> {
        let is_near = |path: &&Path| {
            (path.starts_with(directory) || directory.starts_with(parent(path)))
                && matches(name, file_name(&path.to_string_lossy()))
        };
        self.files.iter().flat_map(paths).filter(is_near).map(Path::to_owned).collect()
    }

    fn resolve(&self, directory: &Path, name: &str) -> PathBuf {
        let path = tidy(&directory.join(name));
        path.strip_prefix(self.origin).unwrap_or(&path).into()
    }
}

/// Its path, and the one that it had before.
pub fn paths(file: &FileDiff) -> impl Iterator<Item = &Path> {
    let old = if let Change::RenamedFrom(old) = &file.change { Some(old.as_path()) } else { None };
    [file.path.as_path()].into_iter().chain(old)
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
