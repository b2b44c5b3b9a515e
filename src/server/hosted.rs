//! Follows the hand-offs that are on hosts, and removes the twins that are no longer needed.

use std::time::Duration;

use anyhow::Result;

use super::Server;
use super::handoffs::flow;
use super::waiters::Awaited;
use crate::command::HandoffCommand;
use crate::handoff::hosted::{Address, Call, HostSession, News, Report};
use crate::handoff::{Handoff, StopSignal};
use crate::protocol::handoff::HandoffId;
use crate::protocol::inbox::Kind;
use crate::session::Session;
use crate::ssh::{Asker, Cause, Failure};
use crate::workbench::Subject;

/// The first and the longest wait for a host that is to remove a twin.
const RELEASE_WAITS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(600));

/// The loan is on disk before the host hears of it, so that a crash here cannot lose the work.
pub fn follow(server: &mut Server, id: HandoffId, is_new: bool, stop: StopSignal) -> Result<()> {
    let returns = server.session.config.handoff.check_returns.into();
    let follower = server.handoffs.get_mut(id)?.follower(returns, is_new)?;
    server.save_store(false);
    let saved = server.stores.database.written();
    let (session, jobs) = (server.session.clone(), server.jobs.clone());
    tokio::spawn(async move {
        saved.await;
        let (is_followed, sender) = (follower.watch(), jobs.clone());
        let tell = move |news| {
            let is_followed = is_followed.clone();
            sender.send(move |server| _ = is_followed().then(|| hear(server, id, news)));
        };
        jobs.look(move |_| follower.run(&session, stop, &tell), |_, ()| {});
    });
    Ok(())
}

fn hear(server: &mut Server, id: HandoffId, news: News) {
    if let News::Notice(text, _) = &news {
        server.waiters.progress(Awaited::Handoff(id)).for_each(|it| _ = it.show(text));
    }
    let need = |server: &Server| server.handoffs.get(id).ok()?.hosting.as_ref()?.need();
    let before = need(server);
    match news {
        // Most reports only move its clock, which is not worth a write.
        News::AtWork(report) if let Some(handoff) = server.handoffs.unchanged_by(id, &report) => {
            handoff.take_report(*report)
        }
        news => _ = flow(server, id).map(|mut flow| flow.hear_from_host(news)),
    }
    if let Some(need) = need(server).filter(|now| Some(now) != before.as_ref())
        && let Ok((state, words)) = server.handoffs.get(id).map(Handoff::status)
    {
        if need.kind == Kind::Approval {
            let remark = format!("`handoff answer {id} allow` would allow: {}", need.text);
            server.waiters.progress(Awaited::Handoff(id)).for_each(|it| it.remark(&remark));
        }
        server.notify_of(&Subject::Handoff(id), format!("hand-off {id}:"), state, words);
    }
}

/// Picks up the hand-offs that were on hosts when the last server ended.
pub fn pick_up(server: &mut Server) {
    let away: Vec<_> = server.handoffs.iter().filter(|it| it.is_away()).map(|it| it.id).collect();
    for id in away {
        flow(server, id).into_iter().for_each(|mut flow| flow.follow(false));
    }
}

/// `watched` is what the user is looking at.
pub fn settle(server: &mut Server, watched: &[Subject]) {
    let hosted = server.handoffs.iter().filter_map(|it| Some((it, it.hosting.as_ref()?)));
    let (mut spent, mut looks) = (Vec::new(), Vec::new());
    for (handoff, hosting) in hosted {
        if handoff.has_spent_twin() != hosting.contact.is_released {
            spent.push((handoff.id, handoff.has_spent_twin()));
        }
        let is_watched = watched.contains(&Subject::Handoff(handoff.id));
        if is_watched != hosting.contact.is_watched {
            looks.push((handoff.id, is_watched));
        }
    }
    for (id, is_spent) in spent {
        server.handoffs.contact(id).into_iter().for_each(|contact| contact.is_released = is_spent);
        release(server, id, RELEASE_WAITS.0);
    }
    for (id, is_watched) in looks {
        server.handoffs.contact(id).into_iter().for_each(|contact| contact.is_watched = is_watched);
        if let Some(ask) = server.handoffs.get(id).ok().filter(|_| is_watched).and_then(ask_again) {
            let session = server.session.clone();
            server.jobs.look(
                move |_| ask(&session),
                move |server, report| take_answer(server, id, report),
            );
        }
    }
}

/// How a hand-off at rest in its host's project stands now. The user may have merged it there.
pub fn ask_again(
    handoff: &Handoff,
) -> Option<impl FnOnce(&Session) -> Result<Option<Report>> + use<>> {
    let address =
        handoff.on_hosts_project().filter(|it| !it.is_away && it.has_twin)?.address.clone();
    let call = Call::Report { id: handoff.id, from: handoff.earlier.len() };
    Some(move |session: &Session| address.open(session, Asker::nobody())?.call(&call))
}

pub fn take_answer(server: &mut Server, id: HandoffId, report: Result<Option<Report>>) {
    if let Ok(handoff) = server.handoffs.get_mut(id) {
        handoff.take_answer(report.ok().flatten());
    }
}

/// Stops and discards a twin whose hand-off is closed. In the host's own project its record stays,
/// since that has the diff. If the host does not answer, it is asked again after `wait`.
fn release(server: &Server, id: HandoffId, wait: Duration) {
    let spent = server.handoffs.get(id).ok().filter(|it| it.has_spent_twin());
    let Some(hosting) = spent.and_then(|it| it.hosting.as_ref()) else { return };
    let (address, keeps_record) = (hosting.address.clone(), hosting.project.is_some());
    let (session, jobs) = (server.session.clone(), server.jobs.clone());
    server.jobs.look(
        move |_| remove(&mut address.open(&session, Asker::nobody())?, id, keeps_record),
        move |server, removed| match removed {
            Ok(()) => {
                let spent = server.handoffs.get_mut(id).ok().filter(|it| it.has_spent_twin());
                if let Some(hosting) = spent.and_then(|it| it.hosting.as_mut()) {
                    hosting.has_twin = keeps_record;
                    hosting.state.is_closed = true;
                }
            }
            // A login that keeps failing would have sshd shut this machine out.
            Err(error) if error.downcast_ref().is_some_and(is_silence) => {
                tokio::spawn(async move {
                    tokio::time::sleep(wait).await;
                    jobs.send(move |server| release(server, id, (wait * 2).min(RELEASE_WAITS.1)));
                });
            }
            Err(error) => tracing::warn!("hand-off {id} stays on its host: {error:#}"),
        },
    );
}

fn is_silence(failure: &Failure) -> bool {
    failure.cause == Cause::Unreachable
}

/// Removes the twin of a hand-off that is being deleted, if its host answers.
pub fn delete_twin(server: &Server, id: HandoffId, address: Address) {
    let session = server.session.clone();
    let delete = move || remove(&mut address.open(&session, Asker::nobody())?, id, false);
    server.jobs.look(move |_| delete(), |_, _| {});
}

fn remove(host: &mut HostSession, id: HandoffId, keeps_record: bool) -> Result<()> {
    let commands = [
        HandoffCommand::Stop { id, race: false },
        HandoffCommand::Wait { ids: vec![id] },
        HandoffCommand::Discard { id, force: true },
    ];
    let delete = (!keeps_record).then_some(HandoffCommand::Delete { id, force: true });
    // Each is refused if there is nothing left for it to do.
    let mut refusals = commands.into_iter().chain(delete).filter_map(|it| host.command(it).err());
    refusals.find(|error| error.is::<Failure>()).map_or(Ok(()), Err)
}
