//! The runs that are going or queued, each child under its parent.

use super::section::{Row, Section};
use crate::command::{PaneCommand, TaskCommand};
use crate::protocol::report::State;
use crate::task::{Parent, Phase, Record};
use crate::ui::picker::Cell;
use crate::ui::text;
use crate::ui::views::World;

pub fn section(world: &World) -> Section {
    let (runs, mut rows) = (world.runs, Vec::new());
    for pane in world.workbench.in_order() {
        let Some(pid) = pane.tracker.pid() else { continue };
        let mut children = runs.children_of(Parent::Agent { pane: pane.id, pid }).peekable();
        if children.peek().is_some() {
            let cells = [
                Cell::Plain(format!("pane {} {}", pane.id, pane.label())),
                Cell::State(pane.state(), pane.state().to_string()),
            ];
            let focus = PaneCommand::Focus { pane: Some(pane.id.to_string()) };
            rows.push(Row::new(format!("pane {}", pane.id), cells).runs("Enter", "go", focus));
            children.for_each(|child| add(child, 1, world, &mut rows));
        }
    }
    // Parents are older than their children, and so come first.
    let parents: Vec<Parent> = runs.busy_children().map(|(_, child)| child.parent).collect();
    for record in runs.iter() {
        let is_busy = record.phase != Phase::Idle || parents.contains(&Parent::Run(record.id));
        if is_busy && rows.iter().all(|row| row.id != id(record)) {
            add(record, 0, world, &mut rows);
        }
    }
    let note = if rows.is_empty() { "none going or queued" } else { "" };
    Section { title: "Runs", note: note.into(), rows }
}

fn id(record: &Record) -> String {
    format!("run {}", record.id)
}

fn add(record: &Record, depth: usize, world: &World, rows: &mut Vec<Row>) {
    let task = record.id;
    let state = match record.phase {
        Phase::Queued => Cell::State(State::Idle, "queued".into()),
        _ => Cell::State(record.state(), record.state().to_string()),
    };
    let branch = if depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(depth - 1)) };
    let (kind, title) = match &record.setup.child {
        Some(child) => (child.row.as_str(), child.label()),
        None => (record.setup.purpose.name(), record.title()),
    };
    let cells = [
        Cell::Plain(format!("{branch}{task} {kind}")),
        state,
        Cell::Key(record.route_name().unwrap_or_default()),
        Cell::Muted(text::spending(record.time(), &record.usage)),
    ];
    rows.push(
        Row { detail: text::fit(title, 70), ..Row::new(id(record), cells) }
            .runs("Enter", "open", TaskCommand::Open { task: Some(task) })
            .runs("x", "stop", TaskCommand::Stop { task }),
    );
    world.runs.children_of(Parent::Run(task)).for_each(|child| add(child, depth + 1, world, rows));
}
