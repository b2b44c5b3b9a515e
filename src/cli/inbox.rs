//! `inbox` and `events`, which watch every running session and need none of their own.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::print;
use crate::command::{InboxCommand, Listing};
use crate::daemon::{Background, block_on};
use crate::inbox::follow::{Follower, Heard};
use crate::protocol::inbox::{Agent, Item, Summary, Update};
use crate::store::Paths;
use crate::superagent::now;
use crate::superagent::switch::Switch;
use crate::term::inert;

type Feed = mpsc::UnboundedReceiver<(String, Heard)>;

/// The sender closes once each session that runs now has been told of.
fn follow(paths: &Paths) -> (Feed, watch::Sender<()>, Background) {
    let (sender, feed) = mpsc::unbounded_channel();
    let tell = move |name: &str, heard| drop(sender.send((name.to_owned(), heard)));
    let follower = Follower { paths: paths.clone(), own: None, tell };
    let (loading, is_loading) = watch::channel(());
    (feed, loading, Background::start(follower.run(watch::Sender::default(), is_loading)))
}

pub fn list(paths: Paths, listing: Listing) -> Result<()> {
    let mut sessions = BTreeMap::new();
    block_on(async {
        let (mut feed, loading, _following) = follow(&paths);
        loading.closed().await;
        while let Ok((name, heard)) = feed.try_recv() {
            sessions.insert(name, heard);
        }
        Ok(())
    })?;
    let mut items = Switch::new(paths, None).status().waiting;
    for (name, heard) in sessions {
        match heard {
            Heard::Update(Update::Summary(summary)) => {
                items.extend(summary.items.into_iter().filter(|item| item.session.is_some()))
            }
            Heard::Fault(fault) => print::remark(format!("session {name} is left out: it {fault}")),
            Heard::Update(_) | Heard::Gone => {}
        }
    }
    items.sort_by_cached_key(Item::rank);
    print::list(&items, listing, ["ID", "KIND", "AGENT", "MINUTES", "TEXT"], |item| {
        let minutes = now().saturating_sub(item.since) / 60_000;
        let text = item.text.chars().take(100).collect();
        [item.id.clone(), item.kind.to_string(), item.agent.clone(), minutes.to_string(), text]
    })
}

/// Carries out a command on a Ticket or a held message.
pub fn tell_superagent(paths: Paths, mut command: InboxCommand) -> Result<()> {
    if let InboxCommand::Reply { text, .. } = &mut command
        && text == "-"
    {
        *text = super::standard_input()?;
    }
    crate::superagent::inbox::carry_out(&Switch::new(paths, None), command)
}

/// Prints what is so now, and then each change, until it is interrupted.
pub fn events(paths: &Paths) -> Result<()> {
    block_on(async {
        let (mut feed, _, _following) = follow(paths);
        let mut known = Known::default();
        while let Some((session, heard)) = feed.recv().await {
            for event in known.hear(&session, heard) {
                print::bytes(inert::json(&format!("{event}\n")).as_bytes())?;
            }
        }
        anyhow::bail!("the sessions cannot be listed")
    })
}

/// What has been printed so far, by session.
#[derive(Default)]
struct Known {
    summaries: BTreeMap<String, Summary>,
    states: BTreeMap<String, &'static str>,
}

impl Known {
    /// By id, so that the Super-agent's, of which each session tells, count once.
    fn items(&self) -> BTreeMap<String, Item> {
        let items = self.summaries.values().flat_map(|summary| &summary.items);
        items.map(|item| (item.id.clone(), item.clone())).collect()
    }

    fn hear(&mut self, session: &str, heard: Heard) -> Vec<serde_json::Value> {
        let items_before = self.items();
        let (before, state) = match heard {
            Heard::Update(Update::Summary(summary)) => {
                (self.summaries.insert(session.into(), summary), "running")
            }
            Heard::Update(_) => return Vec::new(),
            // What it has said may well hold still.
            Heard::Fault(_) => (self.summaries.get(session).cloned(), "unknown"),
            Heard::Gone => (self.summaries.remove(session), "ended"),
        };
        let mut events = Vec::new();
        if self.states.insert(session.into(), state) != Some(state) {
            events.push(event("session", Some(session), &json!({ "state": state })));
        }
        let old = before.map(|summary| summary.agents).unwrap_or_default();
        let new = self.summaries.get(session).map_or(&[][..], |summary| &summary.agents);
        let is_same =
            |one: &Agent, other: &Agent| (one.about, one.state) == (other.about, other.state);
        let changed = new.iter().filter(|agent| !old.iter().any(|it| is_same(it, agent)));
        events.extend(changed.map(|agent| event("state", Some(session), agent)));
        let gone = old.iter().filter(|agent| new.iter().all(|it| it.about != agent.about));
        events.extend(gone.map(|agent| event("gone", Some(session), agent)));

        let items = self.items();
        for (name, these, others) in
            [("cleared", &items_before, &items), ("needs_you", &items, &items_before)]
        {
            let differing = these.values().filter(|item| !others.contains_key(&item.id));
            events.extend(differing.map(|item| event(name, item.session.as_deref(), item)));
        }
        events
    }
}

fn event(name: &str, session: Option<&str>, facts: &impl Serialize) -> serde_json::Value {
    let mut event = json!(facts);
    event["event"] = name.into();
    event["session"] = session.into();
    event["time"] = now().into();
    event
}
