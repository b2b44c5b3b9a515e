//! The runs that are going or queued.

use super::section::{Row, Section};
use crate::command::TaskCommand;
use crate::protocol::report::State;
use crate::task::{Phase, Record};
use crate::ui::picker::Cell;
use crate::ui::text;
use crate::ui::views::World;

pub fn section(world: &World) -> Section {
    let rows: Vec<Row> =
        world.runs.iter().filter(|record| record.phase != Phase::Idle).map(row).collect();
    let note = if rows.is_empty() { "none going or queued" } else { "" };
    Section { title: "Runs", note: note.into(), rows }
}

fn row(record: &Record) -> Row {
    let task = record.id;
    let state = match record.phase {
        Phase::Queued => Cell::State(State::Idle, "queued".into()),
        _ => Cell::State(record.state(), record.state().to_string()),
    };
    let cells = [
        Cell::Plain(format!("{task} {}", record.title())),
        state,
        Cell::Key(record.route_name().unwrap_or_default()),
        Cell::Muted(text::spending(record.time(), &record.usage)),
    ];
    Row::new(format!("run {task}"), cells)
        .runs("Enter", "open", TaskCommand::Open { task: Some(task) })
        .runs("x", "stop", TaskCommand::Stop { task })
}
