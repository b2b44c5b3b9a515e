//! What a session knows of the other sessions.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;

use super::follow::{Follower, Heard, Occasion};
use crate::daemon::{Background, Jobs};
use crate::protocol::inbox::{Summary, Update};
use crate::session::Session;

/// How long a key waits for the first word of the other sessions, just after an attach.
const PATIENCE: Duration = Duration::from_millis(300);

pub enum Other {
    Known(Summary),
    /// Why nothing is known of it.
    Fault(String),
}

pub struct Others {
    all: BTreeMap<String, Other>,
    following: Option<Following>,
    /// Notifications that they have passed on, and that have not been shown yet.
    notices: Vec<(String, String)>,
    jobs: Jobs<Self>,
}

struct Following {
    again: watch::Sender<Occasion>,
    /// Closed once every session has been heard of.
    loading: watch::Sender<()>,
    patience_ends: tokio::time::Instant,
    _task: Background,
}

impl Others {
    pub(super) fn new(jobs: Jobs<Self>) -> Self {
        Self { all: BTreeMap::new(), following: None, notices: Vec::new(), jobs }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Other)> {
        self.all.iter().map(|(name, other)| (name.as_str(), other))
    }

    pub(super) fn summaries(&self) -> impl Iterator<Item = (&str, &Summary)> {
        self.iter().filter_map(|(name, other)| match other {
            Other::Known(summary) => Some((name, summary)),
            Other::Fault(_) => None,
        })
    }

    /// They are followed only while somebody can look, so that a detached session sleeps.
    pub fn follow(&mut self, is_wanted: bool, session: &Session) {
        if !is_wanted {
            self.following = None;
            self.all.clear();
        } else if self.following.is_none() {
            let jobs = self.jobs.clone();
            let tell = move |name: &str, heard| {
                let name = name.to_owned();
                jobs.send(move |others| others.hear(name, heard));
            };
            let own = Some(session.name().to_owned());
            let follower = Follower { paths: session.paths.clone(), own, tell };
            let again = watch::Sender::default();
            let (loading, is_loading) = watch::channel(());
            let _task = Background::start(follower.run(again.clone(), is_loading));
            let patience_ends = tokio::time::Instant::now() + PATIENCE;
            self.following = Some(Following { again, loading, patience_ends, _task });
        }
    }

    /// Looks for sessions that are not followed, and asks each whether it still answers.
    pub fn look_again(&self) {
        self.following
            .iter()
            .for_each(|following| _ = following.again.send_replace(Occasion::Opened));
    }

    /// What resolves once the sessions have been heard of. None if they have, or have had their time.
    pub fn loaded(&self) -> Option<impl Future<Output = ()> + use<>> {
        let Following { loading, patience_ends, .. } = self.following.as_ref()?;
        let (loading, deadline) = (loading.clone(), *patience_ends);
        (!loading.is_closed() && tokio::time::Instant::now() < deadline).then_some(async move {
            tokio::time::timeout_at(deadline, loading.closed()).await.ok();
        })
    }

    /// Each with its session.
    pub fn take_notices(&mut self) -> Vec<(String, String)> {
        std::mem::take(&mut self.notices)
    }

    fn hear(&mut self, name: String, heard: Heard) {
        match heard {
            _ if self.following.is_none() => {}
            Heard::Update(Update::Summary(summary)) => {
                _ = self.all.insert(name, Other::Known(summary))
            }
            Heard::Update(Update::Notice(text)) => self.notices.push((name, text)),
            Heard::Update(Update::Preview(_)) => {}
            Heard::Fault(fault) => _ = self.all.insert(name, Other::Fault(fault)),
            Heard::Gone => _ = self.all.remove(&name),
        }
    }
}
