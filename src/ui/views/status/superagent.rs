//! The Super-agent's switch, in the status pane and at the top of its own panel.

use super::section::{Row, Section};
use crate::command::SuperCommand;
use crate::protocol::report::State;
use crate::superagent::wire::{Power, Status};
use crate::ui::picker::Cell;
use crate::ui::views::World;

pub fn section(world: &World) -> Section {
    let rows = vec![switch(&world.superagent.status).runs("p", "panel", SuperCommand::Open)];
    Section { title: "Super-agent", note: "global: one for all your sessions".into(), rows }
}

/// What it asks for holds only for the revision that is on screen.
pub fn switch(status: &Status) -> Row {
    let revision = Some(status.revision.to_string());
    let on = SuperCommand::On { revision: revision.clone() };
    let off = SuperCommand::Off { interrupt: false, revision };
    let facts = if status.state == Power::On { status.facts() } else { String::new() };
    let mut cells = vec![Cell::Power(status.state), Cell::Muted(facts)];
    if status.needs_you > 0 {
        cells.push(Cell::State(State::Blocked, format!("{} for you", status.needs_you)));
    }
    let row = Row::new("super", cells);
    match status.state {
        Power::Off => row.runs("Enter", "turn on", on),
        Power::On => row.runs("Enter", "turn off", off),
        Power::Starting | Power::Stopping => row,
        Power::Error => {
            let detail = format!("{}\nLog: {}", status.facts(), status.log.display());
            let row = Row { detail, ..row };
            let row = if status.pid.is_none() { row.runs("r", "retry", on) } else { row };
            row.runs("x", "turn off", off).runs("l", "log", SuperCommand::Log)
        }
    }
}
