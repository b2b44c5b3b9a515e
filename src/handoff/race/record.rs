//! How each route has done in a project, in races and in single hand-offs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ranking::{Effort, is_honest_pass};
use crate::handoff::{Executor, Handoff, Handoffs};
use crate::protocol::Route;
use crate::protocol::handoff::{Acceptance, HandoffId, RunState};
use crate::protocol::race::RouteRecord;
use crate::store::{Contents, Database};
use crate::task::Tasks;

const KIND: &str = "past_tries";
/// Older tries of deleted hand-offs no longer count.
const MAX_KEPT: usize = 2000;

/// All that one route did in one hand-off.
#[derive(Clone, Serialize, Deserialize)]
struct Try {
    project: PathBuf,
    route: Route,
    passed: bool,
    chosen: bool,
    /// None unless it finished.
    time: Option<Duration>,
}

/// Oldest first.
#[derive(Default)]
pub struct Tries {
    all: Vec<Try>,
    is_unsaved: bool,
}

impl Tries {
    pub(super) fn load(contents: &mut Contents) -> Result<Self> {
        Ok(Self { all: contents.parts(KIND, 0)?.pop().unwrap_or_default(), is_unsaved: false })
    }

    pub(super) fn save(&mut self, database: &mut Database) {
        if std::mem::take(&mut self.is_unsaved) {
            database.put(KIND, 0, &self.all);
        }
    }
}

/// A route that is still at work, or that never began, has none.
fn tries_in(handoff: &Handoff, tasks: &Tasks) -> Vec<Try> {
    let Some(site) = &handoff.site else { return Vec::new() };
    let mut tries: Vec<Try> = Vec::new();
    let mut seen = Vec::new();
    for last in handoff.attempts().rev() {
        let Executor::Run(route) = &last.executor else { continue };
        if seen.contains(&route) {
            continue;
        }
        seen.push(route);
        let own = handoff.attempts().filter(|attempt| attempt.executor == last.executor);
        let time = Effort::of(own, tasks).time;
        let has_finished = last.run == RunState::Succeeded;
        if !last.is_busy() && (has_finished || !time.is_zero()) {
            tries.push(Try {
                project: site.origin.clone(),
                route: route.clone(),
                passed: is_honest_pass(last),
                chosen: handoff.acceptance == Acceptance::Accepted
                    && handoff.attempt.executor == last.executor,
                time: has_finished.then_some(time),
            });
        }
    }
    tries
}

fn median(mut times: Vec<Duration>) -> Option<Duration> {
    times.sort();
    let upper = *times.get(times.len() / 2)?;
    Some((times[(times.len() - 1) / 2] + upper) / 2)
}

impl Handoffs {
    /// Keeps what a hand-off adds to the records, before it is deleted with its tasks.
    pub fn keep_tries(&mut self, id: HandoffId, tasks: &Tasks) {
        let tries = self.get(id).map(|handoff| tries_in(handoff, tasks)).unwrap_or_default();
        let past = &mut self.races.past;
        past.all.extend(tries);
        past.all.drain(..past.all.len().saturating_sub(MAX_KEPT));
        past.is_unsaved = true;
    }

    /// By project and route.
    pub fn route_records(&self, tasks: &Tasks) -> Vec<RouteRecord> {
        let present: Vec<Try> = self.iter().flat_map(|it| tries_in(it, tasks)).collect();
        let mut grouped = BTreeMap::<_, Vec<&Try>>::new();
        for each in self.races.past.all.iter().chain(&present) {
            grouped.entry((&each.project, each.route.to_string())).or_default().push(each);
        }
        let sum_up = |tries: Vec<&Try>| RouteRecord {
            project: tries[0].project.display().to_string(),
            route: tries[0].route.clone(),
            tried: tries.len(),
            passed: tries.iter().filter(|it| it.passed).count(),
            chosen: tries.iter().filter(|it| it.chosen).count(),
            median_seconds: median(tries.iter().filter_map(|it| it.time).collect())
                .map(|time| time.as_millis() as f64 / 1000.0),
        };
        grouped.into_values().map(sum_up).collect()
    }

    /// Those of the innermost project that holds `directory`.
    pub fn route_records_in(&self, directory: &Path, tasks: &Tasks) -> Vec<RouteRecord> {
        let mut records = self.route_records(tasks);
        records.retain(|record| directory.starts_with(&record.project));
        let innermost = records.iter().map(|record| record.project.len()).max();
        records.retain(|record| Some(record.project.len()) == innermost);
        records
    }
}
