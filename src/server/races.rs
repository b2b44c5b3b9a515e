//! Moves the queue of hand-offs and the races on, after each change.

use super::Server;
use super::handoffs::flow;
use super::waiters::{self, Awaited};
use crate::group::Status;
use crate::handoff::race::review::{Opinion, Reviewer};
use crate::protocol::handoff::HandoffId;
use crate::protocol::race::RaceId;
use crate::protocol::run::Outcome;
use crate::task::Phase;
use crate::ui::races;
use crate::workbench::Subject;

/// Says whether anything happened that may lead to more.
pub fn advance(server: &mut Server) -> bool {
    let outrun = server.handoffs.take_outrun();
    for id in &outrun {
        flow(server, *id).and_then(|mut flow| flow.stop()).ok();
    }
    for winner in server.handoffs.take_winners() {
        offer_to_discard_rivals(server, winner);
    }
    server.handoffs.advance_queue(server.session.config.max_tasks.get(), &server.tasks);
    conclude_reviews(server) || !outrun.is_empty()
}

/// Tells the user of a race's result, once the last of its hand-offs has come to rest.
pub fn notify(server: &mut Server, race: RaceId) {
    let members = || server.handoffs.members(race);
    if members().all(|it| !it.attempt.is_busy()) && members().any(|it| it.unseen) {
        let (state, news) = server.handoffs.race_status(race);
        server.notify_of(&Subject::Race(race), "race:".into(), state, &news);
    }
}

/// Asks only at a terminal that shows the race or the winner, where the question is expected.
fn offer_to_discard_rivals(server: &mut Server, winner: HandoffId) {
    let Ok(race) = server.handoffs.race_of(winner) else { return };
    let workbench = server.panes.workbench();
    let views = [Subject::Race(race), Subject::Handoff(winner)].map(|it| workbench.view_of(&it));
    let looks = server.clients.active().filter(|client| {
        let focus = client.focus(workbench);
        client.overlay.is_none() && focus.is_some() && views.contains(&focus)
    });
    if let Some(id) = looks.map(|client| client.id)
        && let Ok(question) = races::keep_question(&server.handoffs, winner)
        && let Some(client) = server.clients.touch(id)
    {
        client.overlay = Some(question);
    }
}

fn conclude_reviews(server: &mut Server) -> bool {
    let ended =
        server.handoffs.races.iter().filter_map(|race| {
            Some((race.id, opinions(server, race.review.as_ref()?.reviewer()?)?))
        });
    let ended: Vec<_> = ended.collect();
    let any = !ended.is_empty();
    for (id, opinions) in ended {
        if let Some(review) =
            server.handoffs.races.get_mut(id).ok().and_then(|it| it.review.as_mut())
        {
            review.conclude(opinions);
        }
        waiters::wake(server, Awaited::Review(id));
    }
    any
}

/// What the reviewer has replied, or why it has not. None while it is at work.
fn opinions(server: &Server, reviewer: Reviewer) -> Option<Result<Vec<Opinion>, String>> {
    let stopped = || Some(Err("it was stopped".into()));
    match reviewer {
        Reviewer::Task(id) => {
            let Ok(task) = server.tasks.get(id) else { return stopped() };
            match &task.outcome {
                _ if task.phase != Phase::Idle => None,
                Some(Outcome::Reply(text)) => {
                    Some(Ok(vec![Opinion { name: None, text: text.clone() }]))
                }
                Some(Outcome::Failed(failure)) => Some(Err(failure.to_string())),
                Some(Outcome::Stopped) | None => stopped(),
            }
        }
        Reviewer::Group(id, number) => {
            let Ok(group) = server.groups.get(id) else { return stopped() };
            let Some(question) = group.questions.get(number) else { return stopped() };
            if question.is_busy() {
                return None;
            }
            if question.turns.iter().all(|turn| turn.status != Status::Answered) {
                return Some(Err(format!("nobody answered: {}", group.absent().join(", "))));
            }
            let opinions = question.answers().map(|(_, turn)| Opinion {
                name: Some(group.members[turn.member].name.clone()),
                text: turn.text.clone(),
            });
            Some(Ok(opinions.collect()))
        }
    }
}
