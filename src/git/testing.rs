//! A scratch repository for tests.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::Repo;

pub struct Project {
    pub root: PathBuf,
    /// Holds the project, and whatever must be outside it.
    pub outside: PathBuf,
    _temp: TempDir,
}

impl Project {
    /// With these files committed; without any, it has no commit.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let outside = temp.path().canonicalize().unwrap();
        let root = outside.join("my project");
        git(&outside, &["init", "-q", "-b", "main", "my project"]);
        files.iter().for_each(|(name, text)| write(&root, name, text));
        if !files.is_empty() {
            commit(&root, "Start");
        }
        Self { root, outside, _temp: temp }
    }

    pub fn repo(&self) -> Repo {
        Repo::discover(&self.root).unwrap().unwrap()
    }

    /// The bytes of the index, and where HEAD is.
    pub fn index_and_head(&self) -> (Option<Vec<u8>>, String) {
        let head = git(&self.root, &["for-each-ref", "refs/heads/main"]);
        (fs::read(self.root.join(".git/index")).ok(), head + &read(&self.root, ".git/HEAD"))
    }
}

#[track_caller]
pub fn git(directory: &Path, args: &[&str]) -> String {
    let output = (Command::new("git").current_dir(directory).env_clear())
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .args(["-c", "user.name=test", "-c", "user.email=test@localhost"])
        .args(args)
        .output()
        .unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

pub fn commit(directory: &Path, message: &str) {
    git(directory, &["add", "-A"]);
    git(directory, &["commit", "-qm", message]);
}

pub fn write(directory: &Path, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

#[track_caller]
pub fn read(directory: &Path, name: &str) -> String {
    fs::read_to_string(directory.join(name)).unwrap()
}

/// Every file outside `.git`: whether it is a link or can be run, and what it holds.
pub fn files(directory: &Path) -> BTreeMap<PathBuf, (char, Vec<u8>)> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let (name, path) = (PathBuf::from(entry.file_name()), entry.path());
        if name == Path::new(".git") {
        } else if let Ok(target) = fs::read_link(&path) {
            found.insert(name, ('l', target.as_os_str().as_bytes().into()));
        } else if path.is_dir() {
            found.extend(files(&path).into_iter().map(|(inner, file)| (name.join(inner), file)));
        } else {
            let runs = path.metadata().unwrap().permissions().mode() & 0o100 != 0;
            found.insert(name, (if runs { 'x' } else { '-' }, fs::read(path).unwrap()));
        }
    }
    found
}
