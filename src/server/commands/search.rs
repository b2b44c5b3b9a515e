//! `search`: finding text in the panes of every session, and going to the line.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::JoinSet;

use super::lookup::{self, Asked};
use super::{Caller, DONE, Reply, session};
use crate::command::{Search, Spot};
use crate::daemon::{off_loop, search, sessions};
use crate::protocol::search::{MAX_LINES, MAX_LINES_OF_PANE, Match, Matches};
use crate::protocol::{Outcome, PaneId};
use crate::server::{Jobs, Server};
use crate::session::Session;
use crate::term::{CopyMode, Searchable};
use crate::ui::{self, Found};
use crate::workbench::Copying;

/// For the next key, before every session is put to work.
const PAUSE: Duration = Duration::from_millis(80);

pub fn run(server: &mut Server, caller: &Caller, search: Search) -> Result<Reply> {
    let text = search.text.unwrap_or_default();
    if let Some(spot) = search.go_to {
        return go_to(server, caller, &text, spot).and(DONE);
    }
    let jobs = server.jobs.clone();
    let focus = caller.pane;
    // The command line asks the other sessions itself.
    if !caller.is_keys() {
        Search::check(&text)?;
        return Ok(Reply::later(async move {
            search_here(&jobs, focus, &text).await.map(Outcome::Matches)
        }));
    }
    let session = server.session.clone();
    let lookup = lookup::start(server, caller, PAUSE, move |asked| {
        search_everywhere(asked, jobs.clone(), session.clone(), focus)
    })?;
    caller.open(server, ui::search::picker(&text, lookup)).and(DONE)
}

/// Shows this session's lines first, and then each other's as it answers.
async fn search_everywhere(
    asked: Asked,
    jobs: Jobs,
    own: Arc<Session>,
    focus: PaneId,
) -> Result<()> {
    let text = &asked.text;
    Search::check(text)?;
    let others = off_loop(move |_| {
        let mut others = own.paths.sessions()?;
        others.retain(|other| other.name != own.name() && sessions::may_run(other));
        Ok(others)
    });
    let mut awaited = BTreeSet::new();
    let mut answers = JoinSet::new();
    for other in others.await? {
        let name = other.name.clone();
        awaited.insert(name.clone());
        let answer = search::ask(other, text.clone());
        answers.spawn(async { (name, answer.await) });
    }
    let mut matches = search_here(&jobs, focus, text).await?;
    let titles = jobs.ask(|server| server.inbox.titles()).await.unwrap_or_default();
    let mut failed = BTreeSet::new();
    loop {
        asked.show(Found {
            items: ui::search::items(text, &matches.lines, &titles),
            note: ui::search::note(matches.is_cut, &awaited, &failed),
            is_final: awaited.is_empty(),
        });
        let Some(answer) = answers.join_next().await else { return Ok(()) };
        let (name, answer) = answer?;
        awaited.remove(&name);
        match answer {
            Ok(found) => matches.add(found.unwrap_or_default()),
            Err(_) => _ = failed.insert(name),
        }
    }
}

/// Begins with the pane `first`. It takes one pane at a time, so that the loop copies one history
/// between two keys, and only one copy is held.
async fn search_here(jobs: &Jobs, first: PaneId, text: &str) -> Result<Matches> {
    const ENDED: &str = "the session has ended";
    let panes = jobs.ask(|server| {
        let ids: Vec<PaneId> = server.workbench().ids_in_order().collect();
        (server.session.name().to_owned(), ids)
    });
    let (session, mut ids) = panes.await.context(ENDED)?;
    ids.sort_by_key(|id| *id != first);
    let wanted = Arc::new(());
    let mut matches = Matches::default();
    for id in ids {
        let snapshot = jobs.ask(move |server| {
            let pane = server.workbench().panes.get(&id)?;
            Some((pane.label().to_owned(), Searchable::of(&pane.terminal)))
        });
        let Some((name, searchable)) = snapshot.await.context(ENDED)? else { continue };
        let text = text.to_owned();
        let wanted = Arc::downgrade(&wanted);
        let found = off_loop(move |_| Ok(searchable.find(&text, MAX_LINES_OF_PANE + 1, wanted)));
        let found = found.await?;
        let is_cut = found.len() > MAX_LINES_OF_PANE;
        let lines = found.into_iter().take(MAX_LINES_OF_PANE).map(|line| Match {
            session: session.clone(),
            pane: id,
            name: name.clone(),
            line: line.text,
            number: line.number,
            column: line.column,
        });
        matches.add(Matches { lines: lines.collect(), is_cut });
        if matches.is_cut && matches.lines.len() == MAX_LINES {
            break;
        }
    }
    Ok(matches)
}

fn go_to(server: &mut Server, caller: &Caller, text: &str, spot: Spot) -> Result<()> {
    Search::check(text)?;
    let client = caller.terminal(server)?.id;
    if spot.in_session != server.session.name() {
        server.session.paths.session(&spot.in_session)?;
        let then = spot.command_line(text)?;
        session::switch(server, client, spot.in_session, Some(then));
        return Ok(());
    }
    let id = PaneId(spot.pane);
    let pane = server.panes.workbench_mut().pane_mut(id)?;
    let mut mode = CopyMode::new(&pane.terminal);
    let outcome = mode.go_to_found(text, spot.line, &pane.terminal);
    pane.copying = Some(Copying { mode, by_mouse: false, until: None });
    server.follow_copy_mode(client, id, outcome);
    server.reveal(id, Some(client))
}
