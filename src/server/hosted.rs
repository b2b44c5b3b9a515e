//! Follows the hand-offs that are on hosts, and removes the twins that are no longer needed.

use anyhow::Result;

use super::Server;
use super::handoffs::flow;
use super::waiters::Awaited;
use crate::command::HandoffCommand;
use crate::handoff::hosted::{Address, Call, News, Report};
use crate::handoff::{Handoff, StopSignal};
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::session::Session;
use crate::ssh::{Asker, Failure};
use crate::workbench::Subject;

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
    if let News::Notice { text, .. } = &news {
        server.waiters.progress(Awaited::Handoff(id)).for_each(|it| _ = it.show(text));
    }
    let asks = |server: &Server| server.handoffs.get(id).ok()?.hosting.as_ref()?.state.asks.clone();
    let asked_before = asks(server);
    match news {
        // Most reports only move its clock, which is not worth a write.
        News::AtWork(report) if let Some(handoff) = server.handoffs.unchanged_by(id, &report) => {
            handoff.take_report(*report)
        }
        news => _ = flow(server, id).map(|mut flow| flow.hear_from_host(news)),
    }
    if asks(server).is_some_and(|now| Some(now) != asked_before)
        && let Ok((state, words)) = server.handoffs.get(id).map(Handoff::status)
    {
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
        let is_landed_here = hosting.project.is_none() && handoff.acceptance != Acceptance::Pending;
        if is_landed_here && hosting.has_twin && !hosting.contact.is_released {
            spent.push((handoff.id, hosting.address.clone()));
        }
        let is_watched = watched.contains(&Subject::Handoff(handoff.id));
        if is_watched != hosting.contact.is_watched {
            looks.push((handoff.id, is_watched));
        }
    }
    for (id, address) in spent {
        server.handoffs.contact(id).into_iter().for_each(|contact| contact.is_released = true);
        release(server, id, address);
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

/// Removes a twin with its worktree and its conversations. If the host cannot be reached, the next
/// server tries again.
pub fn release(server: &Server, id: HandoffId, address: Address) {
    let session = server.session.clone();
    let remove = move || {
        let mut host = address.open(&session, Asker::nobody())?;
        let commands = [
            HandoffCommand::Stop { id, race: false },
            HandoffCommand::Wait { ids: vec![id] },
            HandoffCommand::Discard { id, force: true },
            HandoffCommand::Delete { id, force: true },
        ];
        // Each is refused if there is nothing left for it to do.
        let lost = commands
            .into_iter()
            .filter_map(|it| host.command(it).err())
            .find(|it| it.is::<Failure>());
        lost.map_or(Ok(()), Err)
    };
    server.jobs.look(
        move |_| remove(),
        move |server, removed| {
            let closed =
                server.handoffs.get_mut(id).ok().filter(|it| it.acceptance != Acceptance::Pending);
            if let Some(hosting) =
                closed.and_then(|it| it.hosting.as_mut()).filter(|_| removed.is_ok())
            {
                hosting.has_twin = false;
            }
        },
    );
}
