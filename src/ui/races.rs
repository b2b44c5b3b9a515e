//! The lists and questions of races, and each route's record wherever one is picked.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::menus::item;
use super::picker::{Cell, Item, Picker};
use super::views::World;
use super::{Overlay, text};
use crate::command::{HandoffCommand, Listing, RankRace};
use crate::handoff::{Handoff, Handoffs};
use crate::protocol::Route;
use crate::protocol::handoff::HandoffId;
use crate::protocol::race::RouteRecord;

/// How the routes have done in one project.
pub struct Records(Vec<RouteRecord>);

impl Records {
    /// Of the project that holds `directory`; with none, of the session's.
    pub fn of(world: &World, directory: Option<&Path>) -> Self {
        Self(world.handoffs.route_records_in(directory.unwrap_or(world.directory), world.tasks))
    }

    /// As `3/4 passed, 2 chosen, 1m05s`. It is empty for a route that has not been tried.
    pub fn words(&self, route: &Route) -> String {
        let Some(record) = self.0.iter().find(|record| record.route == *route) else {
            return String::new();
        };
        let time = record.median_seconds.map(Duration::from_secs_f64);
        let time = time.map(|time| format!(", {}", text::duration(time))).unwrap_or_default();
        format!("{}/{} passed, {} chosen{time}", record.passed, record.tried, record.chosen)
    }

    /// The route, and its record in brackets.
    pub fn label(&self, route: &Route) -> String {
        match self.words(route) {
            words if words.is_empty() => route.to_string(),
            words => format!("{route} ({words})"),
        }
    }

    /// A route's row in a list to pick from.
    pub(super) fn cells(&self, route: &Route) -> Vec<Cell> {
        let note = if route.model.is_none() { "its default model" } else { "" };
        vec![
            Cell::Plain(route.to_string()),
            Cell::Muted(note.into()),
            Cell::Muted(self.words(route)),
        ]
    }

    /// The routes that have been tried.
    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.0.iter().map(|record| &record.route)
    }
}

/// The row of a race in the list of hand-offs, if `handoff` is its newest.
pub(super) fn row_above(handoffs: &Handoffs, handoff: &Handoff) -> Option<Item> {
    let race = handoff.race?;
    if handoffs.members(race).last()?.id != handoff.id {
        return None;
    }
    let (state, words) = handoffs.race_status(race);
    let columns = [
        Cell::Key("race".into()),
        Cell::Plain(text::fit(handoff.title(), 60)),
        Cell::State(state, words),
    ];
    Some(item(columns, compare(handoff.id)))
}

pub(super) fn compare(id: HandoffId) -> HandoffCommand {
    HandoffCommand::Compare { id, listing: Listing::default() }
}

/// As `hand-offs 2 (pi), 3 (codex)`.
pub fn named(handoffs: &Handoffs, ids: &[HandoffId]) -> String {
    let found = ids.iter().filter_map(|id| handoffs.get(*id).ok());
    let names: Vec<_> = found.map(|it| format!("{} ({})", it.id, it.worker())).collect();
    format!("hand-off{} {}", if ids.len() == 1 { "" } else { "s" }, names.join(", "))
}

/// Asks whether to discard the others of a hand-off's race.
pub fn keep_question(handoffs: &Handoffs, id: HandoffId) -> Result<Overlay> {
    let rivals = handoffs.open_rivals(id)?;
    ensure!(!rivals.is_empty(), "no other hand-off of the race is open");
    let question = format!(
        "Discard the rest of the race: {}? Each is stopped, and its worktree is removed with any \
         ignored files and panes in it. Its work stays on its branch.",
        named(handoffs, &rivals)
    );
    Ok(Overlay::Confirm { question, command: HandoffCommand::Keep { id, force: true }.into() })
}

/// The groups and routes that could rank the race of `handoff`.
pub fn reviewers(world: &World, handoff: &Handoff) -> Overlay {
    let id = handoff.id;
    let rank = move |agent, group| {
        HandoffCommand::Rank(RankRace { id, agent, group, listing: Listing::default() })
    };
    let groups = world.groups.iter().filter(|group| !group.archived).map(|group| {
        let members = format!("{} members", group.present().count());
        let columns = [Cell::Plain(format!("group {}", group.name)), Cell::Muted(members)];
        item(columns, rank(None, Some(group.name.clone())))
    });
    let records = Records::of(world, Some(&handoff.brief.directory));
    let routes = world.library.routes(world.catalog).into_iter();
    let routes = routes.map(|route| item(records.cells(&route), rank(Some(route), None)));
    let typed = move |text: &str| {
        let route = text.parse().map_err(anyhow::Error::msg)?;
        Ok((item([Cell::Plain(format!("Use {text}"))], rank(Some(route), None)), false))
    };
    let picker = Picker::new("Who ranks those that passed?", "ask", groups.chain(routes).collect());
    Overlay::Picker(picker.or_typed("search, or type AGENT:MODEL", Box::new(typed)))
}

/// Asks what to say with the diff that one hand-off's executor is sent of another.
pub(super) fn share_prompt(from: &Handoff, to: &Handoff) -> Overlay {
    let title = format!("Send the diff of {} to {}, with a note", from.id, to.id);
    let (from, to) = (from.id, to.id);
    Overlay::prompt(title, "", move |notes| {
        Ok(HandoffCommand::Share { from, to, notes: Some(notes.into()) }.into())
    })
}
