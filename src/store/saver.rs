//! Keeps one file up to date from a thread of its own, so that the caller never waits on the disk.

use std::path::PathBuf;
use std::sync::mpsc;
use std::{io, thread};

use tokio::sync::watch;

use super::replace_file;

pub struct Saver {
    queue: mpsc::Sender<(u64, Vec<u8>)>,
    thread: thread::JoinHandle<()>,
    latest: (u64, Vec<u8>),
    attempted: watch::Receiver<u64>,
}

impl Saver {
    pub fn new(path: PathBuf, on_error: impl Fn(io::Error) + Send + 'static) -> Self {
        let (queue, pending) = mpsc::channel::<(u64, Vec<u8>)>();
        let (progress, attempted) = watch::channel(0);
        let thread = thread::spawn(move || {
            while let Ok(first) = pending.recv() {
                let (revision, contents) = pending.try_iter().last().unwrap_or(first);
                if let Err(error) = replace_file(&path, &contents) {
                    on_error(error);
                }
                progress.send_replace(revision);
            }
        });
        Self { queue, thread, latest: (0, Vec::new()), attempted }
    }

    /// Does nothing if the contents are the same as last time.
    pub fn save(&mut self, contents: Vec<u8>) {
        if contents != self.latest.1 {
            self.latest = (self.latest.0 + 1, contents);
            self.queue.send(self.latest.clone()).ok();
        }
    }

    /// Resolves once everything saved so far has been written, or has failed.
    pub fn written(&self) -> impl Future<Output = ()> + use<> {
        let (mut attempted, revision) = (self.attempted.clone(), self.latest.0);
        async move { drop(attempted.wait_for(|attempted| *attempted >= revision).await) }
    }

    /// Waits for the last write.
    pub fn finish(self) {
        drop(self.queue);
        self.thread.join().ok();
    }
}
