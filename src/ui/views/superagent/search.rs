//! The panel's page of what a search has found.

use super::pages::{message_row, ticket_row};
use crate::command::{Listing, SuperCommand};
use crate::superagent::search::{Kind, MAX_MATCHES, Match};
use crate::superagent::wire::{Board, Overview};
use crate::ui::views::World;
use crate::ui::views::status::section::{Row, Section};
use crate::ui::{Overlay, Step};

/// In bytes.
const SHORT: usize = 30;

pub fn ask(world: &World) -> Step {
    let last = world.superagent.found.as_ref().map_or("", |found| &found.text);
    Step::Open(Overlay::prompt("Search Tickets and messages".into(), last, |text| {
        Ok(SuperCommand::Search { text: text.into(), listing: Listing::default() }.into())
    }))
}

/// Where records are looked up: the live ones first, and then those that were found.
pub fn boards(overview: &Overview) -> impl Iterator<Item = &Board> {
    [&overview.board].into_iter().chain(overview.found.as_ref().map(|found| &found.records))
}

pub fn sections(world: &World) -> Vec<Section> {
    let Some(found) = &world.superagent.found else {
        let note = "/ searches all Tickets and messages".into();
        return vec![Section { title: "Search", note, rows: Vec::new() }];
    };
    let note = match found.matches.len() {
        0 => "nothing has all of those words; / tries others".into(),
        _ if found.is_cut => format!("the newest {MAX_MATCHES} of each kind; more words narrow it"),
        count => format!("{count} found"),
    };
    let head = Section { title: "Search", note: format!("{} · {note}", found.text), rows: vec![] };
    let kinds = [("Tickets", Kind::Ticket), ("Messages", Kind::Message)].map(|(title, kind)| {
        let matches = found.matches.iter().filter(|it| it.kind == kind);
        let rows = matches.filter_map(|it| row(it, world.superagent)).collect();
        Section { title, note: String::new(), rows }
    });
    [head].into_iter().chain(kinds.into_iter().filter(|it| !it.rows.is_empty())).collect()
}

fn row(Match { kind, id, excerpt }: &Match, overview: &Overview) -> Option<Row> {
    let (row, shown) = boards(overview).find_map(|board| match kind {
        Kind::Ticket => {
            let ticket = board.tickets.iter().find(|it| it.id == *id)?;
            Some((ticket_row(ticket), &ticket.title))
        }
        Kind::Message => {
            let trigger = board.triggers.iter().find(|it| it.id == *id)?;
            Some((message_row(trigger, board), &trigger.message.text))
        }
    })?;
    // A row cuts a long text short, so only a short one need not be repeated.
    let is_shown = excerpt == shown && shown.len() <= SHORT;
    Some(if is_shown { row } else { Row { detail: excerpt.clone(), ..row } })
}
