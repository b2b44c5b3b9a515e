//! Carries out what the hand-offs' flow asks for, and brings the results back to it.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::waiters::{self, Awaited};
use super::{Server, races};
use crate::daemon::off_loop;
use crate::handoff::{Effect, Event, Flow, Handoff, ScriptPlan, Step, StopSignal, Workshop};
use crate::protocol::PaneId;
use crate::protocol::handoff::HandoffId;
use crate::session::{Session, await_answer};
use crate::workbench::Subject;

/// After this long, a hand-off says that it waits for its directory.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn flow(server: &mut Server, id: HandoffId) -> Result<Flow<'_>> {
    let Session { config, catalog, .. } = &*server.session;
    server.handoffs.flow(id, Workshop { tasks: &mut server.tasks, config, catalog })
}

fn hear(server: &mut Server, id: HandoffId, event: Event) {
    server.handoffs.queue.stalled.remove(&id);
    if let Ok(mut flow) = flow(server, id) {
        flow.hear(event);
    }
}

/// Says whether there was anything to do.
pub fn carry_out(server: &mut Server) -> bool {
    let effects = server.handoffs.take_effects();
    let any = !effects.is_empty();
    for (id, effect) in effects {
        let waiting = Awaited::Handoff(id);
        match effect {
            Effect::Do(step, stop) => do_step(server, id, step, stop),
            Effect::Run(script, stop) => run_script(server, id, script, stop),
            Effect::Ask(pane, prompt, stop) => ask(server, id, pane, &prompt, stop),
            Effect::Progress(line) => show_progress(server, id, &line),
            Effect::Remark => {
                let remarks = server.handoffs.get(id).map(Handoff::remarks).unwrap_or_default();
                for progress in server.waiters.progress(waiting) {
                    remarks.iter().for_each(|remark| progress.remark(remark));
                }
            }
            Effect::Rested => {
                waiters::wake(server, waiting);
                if let Ok(race) = server.handoffs.race_of(id) {
                    races::notify(server, race);
                } else if let Some(handoff) = server.handoffs.get(id).ok().filter(|it| it.unseen) {
                    let (state, news) = handoff.status();
                    server.notify_of(&Subject::Handoff(id), format!("hand-off {id}:"), state, news);
                }
            }
        }
    }
    any
}

fn do_step(server: &Server, id: HandoffId, step: Step, stop: StopSignal) {
    let Ok(handoff) = server.handoffs.get(id) else { return };
    let directory = handoff.brief.directory.clone();
    let notice = format!("Waiting for {} to answer", directory.display());
    let session = server.session.clone();
    let jobs = server.jobs.clone();
    tokio::spawn(async move {
        let mut answered = pin!(off_loop(move |off_loop| {
            await_answer(&directory, off_loop);
            Ok(())
        }));
        if tokio::time::timeout(PATIENCE, &mut answered).await.is_err() {
            jobs.send(move |server| {
                server.handoffs.queue.stalled.insert(id);
                show_progress(server, id, &notice);
                server.clients.report(anyhow!("hand-off {id}: {notice}; stop it to give up"));
            });
            tokio::select! {
                _ = answered => {}
                _ = stop => return jobs.send(move |server| hear(server, id, Event::GivenUp)),
            }
        }
        jobs.background(
            move |off_loop| step.run(id, &session, off_loop),
            move |server, event| hear(server, id, event),
        );
    });
}

fn show_progress(server: &Server, id: HandoffId, line: &str) {
    server.waiters.progress(Awaited::Handoff(id)).for_each(|it| _ = it.show(line));
}

fn run_script(server: &Server, id: HandoffId, plan: ScriptPlan, stop: StopSignal) {
    let session = server.session.clone();
    let jobs = server.jobs.clone();
    tokio::spawn(async move {
        let send = |event| jobs.send(move |server| hear(server, id, event));
        let run = async {
            let script = off_loop(move |off_loop| Ok(plan.script(&session, off_loop))).await?;
            script.run(stop, |output| send(Event::Output(output))).await
        };
        send(Event::ScriptEnded(run.await));
    });
}

fn ask(server: &mut Server, id: HandoffId, pane: PaneId, prompt: &str, stop: StopSignal) {
    let asked = server.panes.ask(pane, prompt);
    let jobs = server.jobs.clone();
    tokio::spawn(async move {
        let reply = async { asked?.reply(stop).await }.await;
        jobs.send(move |server| hear(server, id, Event::Replied(reply)));
    });
}
