//! The self-check, and the switches below it.

use super::section::{Row, Section};
use crate::command::{Command, SkillCommand, Switch};
use crate::doctor::{self, Check, Status};
use crate::protocol::report::State;
use crate::ui::picker::{Action, Cell, Item, Picker};
use crate::ui::views::World;
use crate::ui::{Overlay, Step};

fn checks(world: &World) -> Vec<Check> {
    let (health, reports) = (world.health, &world.library.reports);
    let table = doctor::of_table(world.config, &health.shelf, world.catalog, reports);
    [health.machine.clone(), doctor::of_agents(world.catalog, reports), table].concat()
}

pub fn section(world: &World) -> Section {
    let checks = checks(world);
    let faults: Vec<&Check> = checks.iter().filter(|check| check.is_fault()).collect();
    let verdict = match faults.len() {
        _ if world.health.is_probing || !world.library.checking.is_empty() => {
            Cell::State(State::Working, "checking".into())
        }
        0 => Cell::State(State::Done, "all is well".into()),
        count => Cell::State(State::Error, format!("{count} of {} failed", checks.len())),
    };
    let with_keys = |row: Row| {
        row.on("Enter", "all checks", list).runs(
            "r",
            "check again",
            Command::Status { check: true },
        )
    };
    let mut rows =
        vec![with_keys(Row::new("self-check", [Cell::Plain("Self-check".into()), verdict]))];
    rows.extend(faults.into_iter().map(|check| {
        let cells = [Cell::State(State::Error, check.name.clone())];
        let detail = format!("{}\n{}", check.detail, check.remedy);
        with_keys(Row { detail, ..Row::new(format!("check {}", check.name), cells) })
    }));

    let config = world.config;
    rows.extend([
        switch("Superpowers by default", config.superpowers, |switch| SkillCommand::Preset {
            switch,
        }),
        switch("Pane tools for agents", config.share_panes, |switch| SkillCommand::Share {
            switch,
        }),
    ]);
    Section { rows, ..Section::default() }
}

fn switch(name: &str, is_on: bool, command: fn(Switch) -> SkillCommand) -> Row {
    let (state, meaning, to) = match is_on {
        true => (Cell::Key("● on".into()), "turn off", Switch::Off),
        false => (Cell::Muted("○ off".into()), "turn on", Switch::On),
    };
    Row::new(name, [Cell::Plain(name.into()), state]).runs("Enter", meaning, command(to))
}

fn list(world: &World) -> Step {
    let items = checks(world).into_iter().map(|Check { name, status, detail, .. }| {
        let state = match status {
            Status::Ok => Cell::State(State::Done, "ok".into()),
            Status::Note => Cell::State(State::Idle, "note".into()),
            Status::Fault => Cell::State(State::Error, "fault".into()),
        };
        Item {
            columns: vec![state, Cell::Plain(name), Cell::Muted(detail)],
            action: Action::Run(Command::Status { check: true }),
        }
    });
    Step::Open(Overlay::Picker(Picker::new("Self-check", "check again", items.collect())))
}
