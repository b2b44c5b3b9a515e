//! The panel's last page: the `[super]` table, and the team's files.

use std::collections::BTreeSet;

use crate::command::SuperCommand;
use crate::config::SuperSettings;
use crate::superagent::team;
use crate::ui::picker::Cell;
use crate::ui::views::World;
use crate::ui::views::status::section::{Row, Section};
use crate::ui::{Overlay, Step};

pub fn sections(world: &World) -> Vec<Section> {
    let (settings, board) = (&world.config.superagent, &world.superagent.board);
    let rows = SuperSettings::help().into_iter().map(|(key, _)| setting(key, settings.text(key)));
    let note = match board.policy_version {
        0 => String::new(),
        version => format!("policy version {version}"),
    };
    let rules = settings.rules.iter().filter(|(_, rule)| !rule.trim().is_empty());
    let rules = rules.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
    let ours = team::SKILLS.iter().map(|(name, _)| *name);
    let skills: BTreeSet<&str> = ours.chain(board.skills.iter().map(String::as_str)).collect();
    let mut files = vec![file("rules", rules), file(team::INSTRUCTIONS, "for every run".into())];
    files.extend(skills.into_iter().map(|name| file(name, "skill".into())));
    vec![
        Section { title: "Settings", note, rows: rows.collect() },
        Section { title: "The team's files", note: String::new(), rows: files },
    ]
}

fn setting(key: &'static str, value: String) -> Row {
    let shown =
        if value.is_empty() { Cell::Muted("not set".into()) } else { Cell::Key(value.clone()) };
    Row::new(format!("setting {key}"), [Cell::Plain(key.into()), shown]).on(
        "Enter",
        "change",
        move |_| {
            Step::Open(Overlay::prompt(key.into(), &value, move |value| {
                SuperSettings::value(key, value)?;
                Ok(SuperCommand::Set { key: key.into(), value: value.into() }.into())
            }))
        },
    )
}

fn file(name: &str, about: String) -> Row {
    let edit = |name: &str| SuperCommand::Edit { name: name.trim().into() };
    Row::new(format!("file {name}"), [Cell::Plain(name.into()), Cell::Muted(about)])
        .runs("Enter", "edit", edit(name))
        .on("n", "new skill", move |_| {
            Step::Open(Overlay::prompt("New skill".into(), "", move |name| Ok(edit(name).into())))
        })
}

/// None for a row of another page.
pub fn help(row: &Row) -> Option<String> {
    let help = match row.id.split_once(' ')? {
        ("setting", key) => {
            return SuperSettings::help().into_iter().find(|it| it.0 == key).map(|it| it.1);
        }
        ("file", "rules") => {
            "What may be taken on unasked: lines of NAME = \"rule\" under [super.rules] in \
             config.toml. An empty text turns a rule off."
        }
        ("file", team::INSTRUCTIONS) => "How your team wants work done and replies worded.",
        ("file", _) => {
            "How one kind of work is done. The Router chooses a skill by its description, and the \
             skill table can give it an agent and a model of its own."
        }
        _ => return None,
    };
    Some(help.into())
}
