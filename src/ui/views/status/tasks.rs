//! The runs that are going or queued, each child under its parent.

use super::section::{Row, Section};
use crate::command::{PaneCommand, TaskCommand};
use crate::protocol::report::State;
use crate::task::{Parent, Phase, Task};
use crate::ui::picker::Cell;
use crate::ui::text;
use crate::ui::views::World;

pub fn section(world: &World) -> Section {
    let (tasks, mut rows) = (world.tasks, Vec::new());
    for pane in world.workbench.in_order() {
        let Some(pid) = pane.tracker.pid() else { continue };
        let mut children = tasks.children_of(Parent::Agent { pane: pane.id, pid }).peekable();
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
    let parents: Vec<Parent> = tasks.busy_children().map(|(_, child)| child.parent).collect();
    for task in tasks.iter() {
        let is_busy = task.phase != Phase::Idle || parents.contains(&Parent::Task(task.id));
        if is_busy && rows.iter().all(|row| row.id != id(task)) {
            add(task, 0, world, &mut rows);
        }
    }
    let note = if rows.is_empty() { "none going or queued" } else { "" };
    Section { title: "Runs", note: note.into(), rows }
}

fn id(task: &Task) -> String {
    format!("run {}", task.id)
}

fn add(task: &Task, depth: usize, world: &World, rows: &mut Vec<Row>) {
    let state = match task.phase {
        Phase::Queued => Cell::State(State::Idle, "queued".into()),
        _ => Cell::State(task.state(), task.state().to_string()),
    };
    let branch = if depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(depth - 1)) };
    let (kind, title) = match &task.setup.child {
        Some(child) => (child.row.as_str(), child.label()),
        None => (task.setup.purpose.name(), task.title()),
    };
    let cells = [
        Cell::Plain(format!("{branch}{} {kind}", task.id)),
        state,
        Cell::Key(task.route_name().unwrap_or_default()),
        Cell::Muted(text::spending(task.time(), &task.usage)),
    ];
    rows.push(
        Row { detail: text::fit(title, 70), ..Row::new(id(task), cells) }
            .runs("Enter", "open", TaskCommand::Open { task: Some(task.id) })
            .runs("x", "stop", TaskCommand::Stop { task: task.id }),
    );
    world
        .tasks
        .children_of(Parent::Task(task.id))
        .for_each(|child| add(child, depth + 1, world, rows));
}
