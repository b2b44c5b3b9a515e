//! Keeps the user's segments in one terminal's status bar current. They are filled in when the bar is
//! drawn, so with no terminal attached nothing runs and nothing ticks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::{ClientId, Clients};
use crate::command::tmux::script::Script;
use crate::daemon::{Background, Jobs};
use crate::session::{Session, UserCommand};
use crate::workbench::Scope;

const SCRIPT_TIME: Duration = Duration::from_secs(10);
/// Between two runs of a script whose formats keep changing.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Segments {
    /// With their styles still in the text.
    pub shown: Vec<String>,
    runs: BTreeMap<Script, Run>,
    client: ClientId,
    jobs: Jobs<Clients>,
}

/// A script's last run.
#[derive(Default)]
struct Run {
    /// With its formats filled in.
    command: String,
    output: String,
    ended: Option<Instant>,
    /// Dropping it ends the script.
    process: Option<Background>,
}

impl Segments {
    pub fn new(client: ClientId, jobs: Jobs<Clients>) -> Self {
        Self { shown: Vec::new(), runs: BTreeMap::new(), client, jobs }
    }

    /// Fills them in, and starts the scripts that are due. Says when to do so again.
    pub fn refresh(
        &mut self,
        session: &Arc<Session>,
        scope: &Scope,
        now: Instant,
    ) -> Option<Instant> {
        let segments = &session.config.status.segments;
        self.runs.retain(|script, _| segments.iter().any(|it| it.scripts.contains(script)));
        self.shown.clear();
        let mut changes = Vec::new();
        for segment in segments {
            changes.extend(segment.tick.map(|tick| now + until_next(tick)));
            let mut outputs = Vec::new();
            for script in &segment.scripts {
                changes.extend(self.run_if_due(script, session, scope, now));
                outputs.push(self.runs[script].output.clone());
            }
            let text = segment.fill(scope, &outputs);
            self.shown.push(text.unwrap_or_else(|error| format!("✗ {error}")));
        }
        changes.into_iter().min()
    }

    /// Says when it is due, if that is later.
    fn run_if_due(
        &mut self,
        script: &Script,
        session: &Arc<Session>,
        scope: &Scope,
        now: Instant,
    ) -> Option<Instant> {
        let run = self.runs.entry(script.clone()).or_default();
        if run.process.is_some() {
            return None;
        }
        let filled = match script.fill(scope) {
            Ok(filled) => filled,
            Err(error) => {
                run.output = format!("✗ {error}");
                return None;
            }
        };
        if let Some(ended) = run.ended {
            let pause = match session.config.status.interval_seconds {
                _ if filled != run.command => SHORTEST_PAUSE,
                0 => return None,
                seconds => Duration::from_secs(seconds.into()),
            };
            if now < ended + pause {
                return Some(ended + pause);
            }
        }
        let command =
            UserCommand::new(session, &filled).for_pane(scope.pane, None).started_by_user();
        run.command = filled;
        let (client, jobs, script) = (self.client, self.jobs.clone(), script.clone());
        run.process = Some(Background::start(async move {
            let output = match tokio::time::timeout(SCRIPT_TIME, command.last_line()).await {
                Ok(line) => line.unwrap_or_else(|error| format!("✗ {error}")),
                Err(_) => "✗ timed out".into(),
            };
            jobs.send(move |clients| {
                if let Some(client) = clients.get_mut(client) {
                    client.segments.finish(&script, output);
                }
            });
        }));
        None
    }

    fn finish(&mut self, script: &Script, output: String) {
        if let Some(run) = self.runs.get_mut(script) {
            run.output = output;
            run.ended = Some(Instant::now());
            run.process = None;
        }
    }
}

/// Until the clock next shows a whole number of ticks.
fn until_next(tick: Duration) -> Duration {
    let past = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() % tick.as_millis();
    tick - Duration::from_millis(past as u64)
}
