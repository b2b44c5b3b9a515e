//! Where superterm keeps things, and how it writes them.

mod contents;
mod database;
mod migrations;
mod paths;
mod projects;
mod saver;
pub mod scrollback;
mod table;
mod titles;
mod writer;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use contents::Contents;
pub use database::Database;
pub use paths::{MAC_FOLDER, Paths, SessionPaths, for_builds, temporary_root};
pub use saver::Saver;
pub use table::{Row, Table};
pub use writer::Writer;

/// How the name of a file begins until it is whole.
const DRAFT: &str = ".tmp";

/// For the settings and instructions of other programs, which we only look into.
pub const MAX_FOREIGN_FILE: u64 = 64 << 20;

/// Whether the file system that holds `path` answers within a few seconds. If it does not, a thread
/// goes on waiting for it.
pub fn answers_soon(path: &Path) -> bool {
    let (path, (sender, answer)) = (path.to_owned(), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(rustix::fs::access(&path, rustix::fs::Access::EXEC_OK)));
    answer.recv_timeout(Duration::from_secs(5)).is_ok()
}

/// Creates a directory, and any above it, for the user alone.
pub fn create_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Replaces a file so that a crash or a power cut leaves either the old contents or the new.
/// A new file is private; an existing one keeps its permissions.
pub fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(contents))
}

fn replace_with(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    // The draft's random name would make each failure read like a new one.
    let draft = tempfile::Builder::new().prefix(DRAFT).tempfile_in(directory);
    let mut draft = draft.map_err(|error| error.kind())?;
    if let Ok(existing) = fs::metadata(path) {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    write(draft.as_file_mut())?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    sync_directory(directory)
}

/// Makes what was created, renamed or removed in a directory outlast a power cut.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    match File::open(directory)?.sync_all() {
        // Some network and FUSE file systems cannot.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOTSUP)) => Ok(()),
        result => result,
    }
}

/// For a session's directory, which may be as new as `sessions` and the state directory above it.
fn sync_ancestors(directory: &Path) {
    directory.ancestors().skip(1).take(3).for_each(|above| drop(sync_directory(above)));
}

/// Removes what a writer that was killed had not finished.
fn remove_drafts(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

/// Removes a directory with all in it, if it is there, also where parts are read-only, as some
/// package caches are.
pub fn remove_tree(directory: &Path) -> io::Result<()> {
    fs::remove_dir_all(directory).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => {
            unlock(directory);
            fs::remove_dir_all(directory)
        }
    })
}

fn unlock(directory: &Path) {
    if directory.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        fs::set_permissions(directory, fs::Permissions::from_mode(0o700)).ok();
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            unlock(&entry.path());
        }
    }
}

/// Moves what cannot be read out of the way, to a new name like `like`, and gives that name.
pub fn put_aside(path: &Path, like: &Path) -> io::Result<PathBuf> {
    let mut seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let name = |seconds| like.with_extension(format!("damaged-{seconds}"));
    while name(seconds).exists() {
        seconds += 1;
    }
    fs::rename(path, name(seconds)).map(|()| name(seconds))
}

/// Reads a file that somebody else made. It may be a link to a device or a pipe, so its stated size
/// is not believed, and nothing is waited for. `limit` is a whole number of KiB.
pub fn read_within(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = fs::File::options().read(true).custom_flags(flags).open(path)?;
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
        return Ok(bytes);
    }
    let (count, unit) = if limit < 1 << 20 { (limit >> 10, "KiB") } else { (limit >> 20, "MiB") };
    Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {count} {unit}")))
}

pub fn read_text_within(path: &Path, limit: u64) -> io::Result<String> {
    String::from_utf8(read_within(path, limit)?)
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8"))
}
