//! The skill model table.

use super::section::{Row, Section};
use crate::command::SkillCommand;
use crate::protocol::report::State;
use crate::protocol::{Pin, Route};
use crate::skill::{self, OTHER};
use crate::ui::menus::item;
use crate::ui::picker::{Cell, Picker};
use crate::ui::races::Records;
use crate::ui::views::World;
use crate::ui::{Overlay, Step, text};

const FOLLOW: &str = "Follow default";
const REUSE: &str = "Reuse main session model";

pub fn section(world: &World) -> Section {
    let reports = &world.library.reports;
    let rows = skill::rows(world.config, &world.health.shelf, |route| {
        skill::check_route(route, world.catalog, |agent| {
            reports.get(&agent.name).is_none_or(|report| report.installed)
        })
    });
    let default_fault = rows.first().and_then(|other| other.fault.clone());
    let records = Records::of(world, None);
    Section {
        title: "Skill models",
        note: "for every session".into(),
        rows: rows.into_iter().map(|entry| row(entry, &default_fault, &records, world)).collect(),
    }
}

fn row(entry: skill::Row, default_fault: &Option<String>, records: &Records, world: &World) -> Row {
    let route = match &entry.route {
        Pin::Route(route) => records.label(route),
        Pin::Default | Pin::Parent => "main session model".into(),
    };
    let (route, choice) = match (&entry.pin, &entry.fault) {
        (_, Some(_)) => (Cell::State(State::Error, route), ""),
        (Pin::Default, _) => (Cell::Muted(route), "default"),
        (Pin::Parent, _) => (Cell::Key(route), "reuse"),
        (Pin::Route(_), _) => (Cell::Key(route), "pinned"),
    };
    let spent = world.tasks.spent_on(&entry.name);
    let used = match spent.tasks {
        0 => String::new(),
        tasks => format!("{tasks}× {}", text::spending(spent.time, &spent.usage)),
    };
    let name = if entry.name == OTHER { "Other child agents" } else { &entry.name };
    let cells = [Cell::Plain(name.into()), route, Cell::Muted(choice.into()), Cell::Muted(used)];
    let id = format!("skill {}", entry.name);
    // The fault of the default row is spelt out once, not below all that follow it.
    let follows = entry.pin == Pin::Default && entry.fault == *default_fault;
    let row =
        Row { detail: entry.fault.filter(|_| !follows).unwrap_or_default(), ..Row::new(id, cells) };
    let name = entry.name.clone();
    row.on("Enter", "choose route", move |world| choose(world, name.clone())).runs(
        "d",
        "default",
        SkillCommand::Set { skill: entry.name, pin: Pin::Default },
    )
}

fn choose(world: &World, name: String) -> Step {
    let current = skill::pin(world.config, &name);
    let default = skill::resolve(world.config, None).filter(|_| name != OTHER);
    let default = default.map_or("the main session's model".into(), Route::to_string);
    let mut choices = vec![
        (vec![Cell::Plain(FOLLOW.into()), Cell::Muted(default)], Pin::Default),
        (vec![Cell::Plain(REUSE.into())], Pin::Parent),
    ];
    let mut routes = world.library.routes(world.catalog);
    if let Pin::Route(typed) = current
        && !routes.contains(typed)
    {
        routes.insert(0, typed.clone());
    }
    let records = Records::of(world, None);
    choices.extend(routes.into_iter().map(|route| (records.cells(&route), Pin::Route(route))));
    let selected = choices.iter().position(|(.., pin)| pin == current);
    let set = move |pin| SkillCommand::Set { skill: name.clone(), pin };
    let items = choices.into_iter().map(|(cells, pin)| item(cells, set(pin)));
    let (items, listed) = (items.collect(), world.library.routes(world.catalog));
    let typed = move |text: &str| {
        let pin: Pin = text.parse().map_err(anyhow::Error::msg)?;
        // A whole route that merely resembles a listed one is meant as it is typed.
        let is_whole =
            text.contains(':') && !listed.iter().any(|route| route.to_string().starts_with(text));
        Ok((item([Cell::Plain(format!("Use {text}"))], set(pin)), is_whole))
    };
    let picker =
        Picker::new("Route", "use", items).or_typed("search, or type AGENT:MODEL", Box::new(typed));
    Step::Open(Overlay::Picker(picker.selecting(selected)))
}
