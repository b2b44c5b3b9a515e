//! How everything outside a loop reaches the state that the loop owns.

use tokio::sync::{mpsc, oneshot};

pub type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

pub struct Jobs<S>(mpsc::UnboundedSender<Job<S>>);

impl<S> Clone for Jobs<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: 'static> Jobs<S> {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Job<S>>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn send(&self, job: impl FnOnce(&mut S) + Send + 'static) {
        self.0.send(Box::new(job)).ok();
    }

    /// None if the loop has ended.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(move |state| drop(reply.send(job(state))));
        answer.await.ok()
    }

    /// Does `work` on another thread, then `finish` in the loop.
    pub fn background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        finish: impl FnOnce(&mut S, T) + Send + 'static,
    ) {
        let jobs = self.clone();
        tokio::task::spawn_blocking(move || {
            let result = work();
            jobs.send(move |state| finish(state, result));
        });
    }
}
