//! Allowing and denying what a pane's agent asks, from outside its own dialog.
//!
//! A hook brings the request's text and waits on the same connection, and the answer goes nowhere
//! else. So whoever makes up a text gets only the answer to that.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::oneshot;

use super::{Links, Panes, attention};
use crate::daemon::Jobs;
use crate::protocol::report::State;
use crate::protocol::{Outcome, PaneId, Response, encode};

/// For a dialog to follow its request. A CLI that first waits for the hook is held up no longer.
const DIALOG_TIME: Duration = Duration::from_secs(2);
/// For an agent to act on an answer. If it does not, its dialog needs the user again.
const ACTING_TIME: Duration = Duration::from_secs(3);

/// The way to a waiting hook, which leaves without an answer when this is dropped.
pub(super) struct Hook(oneshot::Sender<Answer>);

struct Answer {
    allow: bool,
    delivered: oneshot::Sender<()>,
}

impl Links {
    /// Answers `request`, if that is still the open one. Resolves once the agent has the answer.
    pub fn answer(
        &mut self,
        id: PaneId,
        request: u64,
        allow: bool,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let (delivered, delivery) = oneshot::channel();
        let attention = self.get_mut(id).map(|link| &mut link.attention);
        if let Some(Hook(hook)) = attention.and_then(|it| it.take_hook(request)) {
            hook.send(Answer { allow, delivered }).ok();
        }
        async move {
            let refusal = || format!("pane {id} is no longer waiting for that approval");
            delivery.await.ok().with_context(refusal)
        }
    }
}

/// Takes a request of the agent with this `pid`. `hook` is the connection of one that waits.
pub fn take_request(panes: &mut Panes, id: PaneId, pid: u32, text: &str, hook: Option<UnixStream>) {
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    if pane.tracker.pid() != Some(pid) {
        return;
    }
    let number = new_number();
    pane.tracker.details.add_request(number, text, hook.is_some());
    if let Some(stream) = hook {
        let (sender, answer) = oneshot::channel();
        link.attention.hooks.insert(number, Hook(sender));
        // Apart from the callers' connections, since an upgrade waits for those.
        tokio::spawn(hold(stream, answer, panes.jobs.clone(), id, number));
    }
    let jobs = panes.jobs.clone();
    tokio::spawn(async move {
        tokio::time::sleep(DIALOG_TIME).await;
        jobs.send(move |panes| remove_unless_blocked(panes, id, number));
    });
    panes.note_state(id);
}

/// Random, so that one from before a restart fits no later request.
pub(super) fn new_number() -> u64 {
    uuid::Uuid::new_v4().as_fields().0.into()
}

fn remove_unless_blocked(panes: &mut Panes, id: PaneId, request: u64) {
    let Ok(pane) = panes.workbench.pane_mut(id) else { return };
    if pane.tracker.state() != Some(State::Blocked) {
        pane.tracker.details.remove(request);
        panes.note_state(id);
    }
}

async fn hold(
    mut stream: UnixStream,
    answer: oneshot::Receiver<Answer>,
    jobs: Jobs<Panes>,
    id: PaneId,
    request: u64,
) {
    let answer = tokio::select! {
        biased;
        _ = stream.read_u8() => None,
        answer = answer => answer.ok(),
    };
    let mut delivered = None;
    if let Some(answer) = answer
        && let Ok(line) = encode(&Response::Ok(Outcome::Allowed(answer.allow)))
        && stream.write_all(&line).await.is_ok()
    {
        delivered = Some(answer.delivered);
    }
    jobs.send(move |panes| {
        let Ok(pane) = panes.workbench.pane_mut(id) else { return };
        if let Some(delivered) = delivered {
            pane.tracker.details.remove(request);
            attention::await_details(panes, id, ACTING_TIME);
            delivered.send(()).ok();
        } else {
            pane.tracker.details.close(request);
        }
        panes.note_state(id);
    });
}

/// Whether input could answer a dialog. An arrow and a key's release cannot.
pub(super) fn may_answer(input: &[u8]) -> bool {
    match input {
        [] | [0x1b, b'O', b'A'..=b'D'] => false,
        [0x1b, b'[', numbers @ .., last]
            if numbers.iter().all(|it| b"0123456789;:".contains(it)) =>
        {
            let modifiers = numbers.split(|byte| *byte == b';').nth(1).unwrap_or_default();
            !matches!(last, b'A'..=b'D') && !modifiers.ends_with(b":3")
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_input_but_an_arrow_or_a_release_may_answer() {
        for input in ["", "\x1b[B", "\x1bOA", "\x1b[1;1:1B", "\x1b[13;1:3u"] {
            assert!(!may_answer(input.as_bytes()), "{input:?}");
        }
        for input in
            ["\r", "1", "A", "\x1b", "\x1b[13u", "\x1b[27;1:1u", "\x1b[B\r", "\x1b[B1\x1b[A"]
        {
            assert!(may_answer(input.as_bytes()), "{input:?}");
        }
    }
}
