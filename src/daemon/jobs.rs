//! How everything outside a loop reaches the state that the loop owns.

use std::io;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, spawn_blocking};

pub type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Proof that the code which holds it runs on a thread apart from the loop, and so may block.
pub struct OffLoop(());

/// Does `work` on another thread. It goes on if the future is dropped.
pub async fn off_loop<T: Send + 'static>(
    work: impl FnOnce(&OffLoop) -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(|| work(&OffLoop(()))).await?
}

/// Starts a program from another thread, since finding and loading it waits for the disk.
pub async fn spawn_off_loop(mut command: Command) -> io::Result<Child> {
    spawn_blocking(move || command.spawn()).await?
}

/// Starts a program in that way, and gives all that it has printed when it has ended.
pub async fn output_off_loop(mut command: Command) -> io::Result<Output> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    spawn_off_loop(command).await?.wait_with_output().await
}

/// The way to a loop's state `S`, or to a part of it.
pub struct Jobs<S> {
    queue: Arc<dyn Fn(Job<S>) + Send + Sync>,
    in_background: Arc<AtomicUsize>,
}

/// Counts a piece of background work until it is dropped, also by a panic.
struct Counted(Arc<AtomicUsize>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Work beside the loop, which ends if this is dropped.
pub struct Background(AbortHandle);

/// Something that is to happen later, unless this is dropped first.
pub type Timer = Background;

impl Background {
    pub fn start(work: impl Future<Output: Send> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<S> Clone for Jobs<S> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), in_background: self.in_background.clone() }
    }
}

impl<S: 'static> Jobs<S> {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Job<S>>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let queue = Arc::new(move |job| drop(sender.send(job)));
        (Self { queue, in_background: Arc::default() }, receiver)
    }

    /// The way to one part of the state, for the owner of that part.
    pub fn part<P: 'static>(&self, part: fn(&mut S) -> &mut P) -> Jobs<P> {
        let whole = self.clone();
        let queue = Arc::new(move |job: Job<P>| whole.send(move |state| job(part(state))));
        Jobs { queue, in_background: self.in_background.clone() }
    }

    pub fn send(&self, job: impl FnOnce(&mut S) + Send + 'static) {
        (self.queue)(Box::new(job));
    }

    /// Runs `job` in the loop and gives its result. None if the loop has ended.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(move |state| drop(reply.send(job(state))));
        answer.await.ok()
    }

    pub fn schedule(&self, delay: Duration, job: impl FnOnce(&mut S) + Send + 'static) -> Timer {
        let jobs = self.clone();
        Background::start(async move {
            tokio::time::sleep(delay).await;
            jobs.send(job);
        })
    }

    /// Whether any work of `background` has yet to finish.
    pub fn is_busy(&self) -> bool {
        self.in_background.load(Ordering::Relaxed) > 0
    }

    /// Does `work` on another thread, then `finish` in the loop. An upgrade waits for it.
    pub fn background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&OffLoop) -> T + Send + 'static,
        finish: impl FnOnce(&mut S, T) + Send + 'static,
    ) {
        self.in_background.fetch_add(1, Ordering::Relaxed);
        let counted = Counted(self.in_background.clone());
        self.look(work, |state, result| {
            drop(counted);
            finish(state, result)
        });
    }

    /// The same for work that may be given up at any point, so that nothing waits for it.
    pub fn look<T: Send + 'static>(
        &self,
        work: impl FnOnce(&OffLoop) -> T + Send + 'static,
        finish: impl FnOnce(&mut S, T) + Send + 'static,
    ) {
        let jobs = self.clone();
        spawn_blocking(move || {
            let result = work(&OffLoop(()));
            jobs.send(move |state| finish(state, result));
        });
    }
}
