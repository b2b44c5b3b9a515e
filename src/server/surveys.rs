//! Tries the open work of a checkout against the user's files, and recognises what they have merged
//! by hand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;

use super::waiters::{self, Awaited};
use super::{Server, commands};
use crate::daemon::off_loop;
use crate::handoff::verdict::LastChecks;
use crate::handoff::{Handoff, Piece, is_worktree_name, recognise};
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::protocol::report::State;
use crate::session::{Session, await_answer};
use crate::workbench::{Reader, Subject};
use crate::worktree::{KnownClashes, Outlook, Worktree, outlooks};

/// After this long, nobody waits for a checkout that does not answer.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Found {
    outlooks: BTreeMap<PathBuf, Outlook>,
    /// The worktrees, none of them a hand-off's, that now count as accepted.
    recognised: Vec<PathBuf>,
}

/// Begins the surveys that are wanted. `watched` is what the user is looking at.
pub fn settle(server: &mut Server, watched: &[Subject]) {
    let shown = |subject: &Subject| {
        let review = server.views.reviews.shown.get(subject)?;
        let worktree = review.reviewed()?.worktree.as_ref()?;
        let key = || (worktree.origin.clone(), worktree.path.clone(), review.revision);
        is_at_rest(server, subject).then(key)
    };
    let shown = watched.iter().filter_map(shown).collect();
    server.handoffs.surveys.watch(shown);
    if !server.handoffs.upkeep.is_recovering {
        server.handoffs.surveys.begin().into_iter().for_each(|checkout| begin(server, checkout));
    }
}

fn is_at_rest(server: &Server, subject: &Subject) -> bool {
    match subject {
        Subject::Handoff(id) => server.handoffs.get(*id).is_ok_and(is_open_and_at_rest),
        Subject::Review(_, Some(Reader::Pane(id))) => {
            server.workbench().pane(*id).is_ok_and(|pane| pane.state() != State::Working)
        }
        _ => true,
    }
}

fn is_open_and_at_rest(handoff: &Handoff) -> bool {
    handoff.acceptance == Acceptance::Pending && !handoff.is_busy()
}

fn begin(server: &Server, checkout: PathBuf) {
    let jobs = server.jobs.clone();
    tokio::spawn(async move {
        let path = checkout.clone();
        let mut answered = pin!(off_loop(move |off_loop| {
            await_answer(&path, off_loop);
            Ok(())
        }));
        if tokio::time::timeout(PATIENCE, &mut answered).await.is_err() {
            let checkout = checkout.clone();
            jobs.send(move |server| {
                server.handoffs.surveys.set_silent(&checkout, true);
                server.handoffs.prospects.take_outlooks(&checkout, BTreeMap::new());
                waiters::wake(server, Awaited::Survey);
            });
            answered.await.ok();
        }
        jobs.send(|server| try_merges(server, checkout));
    });
}

fn try_merges(server: &mut Server, checkout: PathBuf) {
    server.handoffs.surveys.set_silent(&checkout, false);
    let passed_over = server.handoffs.iter().filter(|handoff| !is_open_and_at_rest(handoff));
    let sites: Vec<_> = passed_over.filter_map(|handoff| handoff.site.clone()).collect();
    let on_errands: Vec<_> = server.handoffs.prospects.on_errands().cloned().collect();
    let session = server.session.clone();
    let origin = checkout.clone();
    let known = server.handoffs.surveys.known_clashes(&checkout);
    server.jobs.look(
        move |_| {
            let mut worktrees = session.worktrees().all();
            worktrees.retain(|it| it.origin == origin && !on_errands.contains(&it.path));
            worktrees.retain(|worktree| !sites.iter().any(|site| site.is_in(worktree)));
            find(&worktrees, &known, &session)
        },
        move |server, found| {
            let found = found.inspect_err(|error| tracing::warn!("a survey: {error:#}"));
            let Found { outlooks, recognised } = found.unwrap_or_default();
            let taken = outlooks.iter().filter(|(_, outlook)| outlook.is_taken);
            let taken = taken.filter_map(|(root, _)| Some(server.handoffs.working_in(root)?.id));
            let taken = taken.collect();
            server.handoffs.prospects.take_outlooks(&checkout, outlooks);
            for root in recognised {
                commands::worktree_accepted(server, &root);
            }
            recognise_each(server, checkout, taken);
        },
    );
}

fn find(worktrees: &[Worktree], known: &KnownClashes, session: &Session) -> Result<Found> {
    let mut found = Found { outlooks: outlooks(worktrees, known)?, recognised: Vec::new() };
    // A hand-off's may be another session's, which has to hear of it.
    for worktree in worktrees.iter().filter(|worktree| !is_worktree_name(&worktree.name)) {
        let accept =
            || recognise(&Piece::of_worktree(worktree, &LastChecks::default(), None)?, session);
        if found.outlooks.get(&worktree.path).is_some_and(|it| it.is_taken) && accept().is_ok() {
            found.outlooks.remove(&worktree.path);
            found.recognised.push(worktree.path.clone());
        }
    }
    Ok(found)
}

/// Ends the survey after the last.
fn recognise_each(server: &mut Server, checkout: PathBuf, mut taken: Vec<HandoffId>) {
    while let Some(id) = taken.pop() {
        let Some(piece) = begin_recognising(server, id) else { continue };
        let session = server.session.clone();
        return server.jobs.background(
            move |_| recognise(&piece, &session),
            move |server, accepted| {
                commands::handoff_accepted(server, id, accepted).ok();
                recognise_each(server, checkout, taken);
            },
        );
    }
    end(server, &checkout);
}

/// Work that does the same as its race's winner has not won.
fn begin_recognising(server: &mut Server, id: HandoffId) -> Option<Piece> {
    let race = server.handoffs.get(id).ok()?.race;
    let is_decided =
        |race| server.handoffs.members(race).any(|it| it.acceptance == Acceptance::Accepted);
    if race.is_some_and(is_decided) {
        return None;
    }
    server.handoffs.get_mut(id).ok()?.begin_accept().ok()
}

fn end(server: &mut Server, checkout: &Path) {
    server.handoffs.surveys.end(checkout);
    waiters::wake(server, Awaited::Survey);
}
