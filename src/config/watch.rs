//! Loads the configuration again whenever its files change.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::{Config, FILE, THEMES};

/// Editors save in several steps.
const SETTLE: Duration = Duration::from_millis(50);

/// Calls `loaded` once at the start, and after each change, from a thread that sleeps between.
pub fn watch(directory: PathBuf, loaded: impl Fn(Result<Config>) + Send + 'static) {
    thread::spawn(move || {
        let (changed, changes) = mpsc::channel();
        let writes_only = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher = match RecommendedWatcher::new(changed, writes_only) {
            Ok(watcher) => watcher,
            Err(error) => return loaded(Err(error).context("config.toml will not be reloaded")),
        };
        loop {
            fs::create_dir_all(&directory).ok();
            // A dotfiles manager makes the file a link, and edits happen at the other end.
            let linked = fs::canonicalize(directory.join(FILE))
                .ok()
                .filter(|_| directory.join(FILE).is_symlink());
            let beside_link = linked.and_then(|file| Some(file.parent()?.to_owned()));
            for path in [directory.clone(), directory.join(THEMES)].into_iter().chain(beside_link) {
                watcher.watch(&path, RecursiveMode::NonRecursive).ok();
            }
            loaded(Config::load(&directory));
            if changes.recv().is_err() {
                return;
            }
            thread::sleep(SETTLE);
            changes.try_iter().for_each(drop);
        }
    });
}
