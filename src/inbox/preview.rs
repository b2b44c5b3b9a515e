//! Live previews of items: those that a session offers, and those that its terminals show.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::io::BufReader;
use tokio::sync::{mpsc, watch};

use super::Sources;
use super::follow::{Stream, next_update};
use crate::daemon::{Background, Jobs, write};
use crate::dial::Request;
use crate::protocol::inbox::{About, Item, Typed, Update};
use crate::store::Paths;
use crate::workbench::Workbench;

/// Between two readings of a screen.
const PACE: Duration = Duration::from_millis(50);
const MAX_TEXT: usize = 64 << 10;

#[derive(Default)]
pub struct Offered(Vec<Offer>);

struct Offer {
    about: About,
    text: watch::Sender<String>,
    /// Of its terminal, when that was last read.
    generation: Option<u64>,
    is_outdated: bool,
    next_reading: Instant,
}

impl Offered {
    pub fn add(&mut self, about: About, sources: Sources) -> watch::Receiver<String> {
        let text = watch::Sender::new(String::new());
        let receiver = text.subscribe();
        let offer = self.0.push_mut(Offer {
            about,
            text,
            generation: None,
            is_outdated: false,
            next_reading: Instant::now(),
        });
        offer.read(sources, Instant::now());
        receiver
    }

    /// For a change of the session, after which what is not a screen may read otherwise.
    pub fn outdate(&mut self) {
        self.0.iter_mut().for_each(|offer| offer.is_outdated |= offer.generation.is_none());
    }

    /// When a screen that has changed is to be read again.
    pub fn deadline(&self, workbench: &Workbench) -> Option<Instant> {
        self.0.iter().filter(|it| it.is_behind(workbench)).map(|it| it.next_reading).min()
    }

    pub fn refresh(&mut self, sources: Sources, now: Instant) {
        self.0.retain(|offer| !offer.text.is_closed());
        let is_due = |it: &&mut Offer| it.next_reading <= now && it.is_behind(sources.workbench);
        self.0.iter_mut().filter(is_due).for_each(|offer| offer.read(sources, now));
    }
}

impl Offer {
    fn present_generation(&self, workbench: &Workbench) -> Option<u64> {
        let About::Pane(id) = self.about else { return None };
        Some(workbench.panes.get(&id)?.terminal.generation())
    }

    fn is_behind(&self, workbench: &Workbench) -> bool {
        self.is_outdated || self.present_generation(workbench) != self.generation
    }

    fn read(&mut self, sources: Sources, now: Instant) {
        self.generation = self.present_generation(sources.workbench);
        self.is_outdated = false;
        self.next_reading = now + PACE;
        let mut text = sources.preview(self.about).unwrap_or_default();
        text.truncate(text.floor_char_boundary(MAX_TEXT));
        self.text.send_if_modified(|old| std::mem::replace(old, text) != *old);
    }
}

/// By the id of their item.
pub struct Shown {
    all: BTreeMap<String, Preview>,
    jobs: Jobs<Self>,
}

struct Preview {
    text: String,
    /// For an item of another session. One channel keeps the keys in their order.
    typed: Option<mpsc::UnboundedSender<Typed>>,
    _task: Background,
}

impl Shown {
    pub(super) fn new(jobs: Jobs<Self>) -> Self {
        Self { all: BTreeMap::new(), jobs }
    }

    pub fn text(&self, id: &str) -> &str {
        self.all.get(id).map_or("", |preview| &preview.text)
    }

    /// Ends the previews that are not `wanted`, and leaves in it those that have not begun.
    pub fn keep(&mut self, wanted: &mut BTreeSet<String>) {
        self.all.retain(|id, _| wanted.remove(id));
    }

    pub fn begin_own(&mut self, id: String, mut offered: watch::Receiver<String>) {
        let text = offered.borrow_and_update().clone();
        let show = self.shower(&id);
        let _task = Background::start(async move {
            while offered.changed().await.is_ok() {
                show(offered.borrow_and_update().clone());
            }
        });
        self.all.insert(id, Preview { text, typed: None, _task });
    }

    pub fn begin_other(&mut self, id: String, paths: Paths) {
        let (typed, keys) = mpsc::unbounded_channel();
        let show = self.shower(&id);
        let item = id.clone();
        let _task = Background::start(async move {
            if let Err(error) = relay(item, paths, keys, &show).await {
                show(format!("{error:#}"));
            }
        });
        self.all.insert(id, Preview { text: String::new(), typed: Some(typed), _task });
    }

    /// Sends keys to the pane of another session's item.
    pub fn type_into(&self, id: &str, typed: Typed) -> Result<()> {
        let keys = self.all.get(id).and_then(|preview| preview.typed.as_ref());
        keys.and_then(|keys| keys.send(typed).ok()).context("its session cannot be reached")
    }

    fn shower(&self, id: &str) -> impl Fn(String) + Send + Sync + use<> {
        let jobs = self.jobs.clone();
        let id = id.to_owned();
        move |text| {
            let id = id.clone();
            jobs.send(move |shown| _ = shown.all.get_mut(&id).map(|preview| preview.text = text));
        }
    }
}

async fn relay(
    item: String,
    paths: Paths,
    mut keys: mpsc::UnboundedReceiver<Typed>,
    show: &(impl Fn(String) + Sync),
) -> Result<()> {
    let name = Item::session_in(&item).unwrap_or_default().to_owned();
    let session = crate::daemon::off_loop(move |_| paths.session(&name)).await?;
    let opened = Stream::open(session, &Request::Preview { item }).await?;
    let Stream(stream) = opened.context("its session has ended")?;
    // Nothing has been read past the greeting.
    let (reader, mut writer) = stream.into_inner().into_split();
    let read = async {
        let mut reader = BufReader::new(reader);
        while let Some(Update::Preview(text)) = next_update(&mut reader).await? {
            show(text);
        }
        Ok(())
    };
    let send = async {
        while let Some(typed) = keys.recv().await {
            write(&mut writer, &typed).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = read => ended,
        ended = send => ended,
    }
}
