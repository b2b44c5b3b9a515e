//! The panel's last page: the `[super]` table, and the team's files.

use std::collections::BTreeSet;

use clap::ValueEnum;

use crate::command::{List, Listing, SourceKind, SuperCommand};
use crate::config::SuperSettings;
use crate::protocol::report::State;
use crate::superagent::team;
use crate::ui::picker::Cell;
use crate::ui::views::World;
use crate::ui::views::status::section::{Row, Section};
use crate::ui::{Overlay, Step};

pub fn sections(world: &World) -> Vec<Section> {
    let (settings, board) = (&world.config.superagent, &world.superagent.board);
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
        Section { title: "Settings", note, rows: rows_of(None, settings) },
        source(SourceKind::Github, world),
        source(SourceKind::Lark, world),
        Section { title: "The team's files", note: String::new(), rows: files },
    ]
}

fn rows_of(source: Option<SourceKind>, settings: &SuperSettings) -> Vec<Row> {
    let keys = SuperSettings::help().into_iter().map(|(key, _)| key);
    let own = keys.filter(|key| key.split_once('.').map(|it| it.0) == source.map(SourceKind::name));
    own.map(|key| setting(key, settings)).collect()
}

fn setting(key: String, settings: &SuperSettings) -> Row {
    let (value, name) = (settings.text(&key), key.rsplit('.').next().unwrap_or_default());
    let shown =
        if value.is_empty() { Cell::Muted("not set".into()) } else { Cell::Key(value.clone()) };
    let row = Row::new(format!("setting {key}"), [Cell::Plain(name.into()), shown]);
    let list = List::value_variants().iter().copied().find(|list| list.setting() == key);
    let row = row.on("Enter", "change", move |_| {
        let key = key.clone();
        Step::Open(Overlay::prompt(key.clone(), &value, move |value| {
            SuperSettings::value(&key, value)?;
            Ok(SuperCommand::Set { key: key.clone(), value: value.into() }.into())
        }))
    });
    list.into_iter().fold(row, |row, list| row.runs("p", "pick", SuperCommand::Pick { list }))
}

fn source(source: SourceKind, world: &World) -> Section {
    let settings = &world.config.superagent;
    let secret = Row::new(
        format!("secret {}", source.name()),
        [Cell::Plain(source.secret().into()), Cell::Muted("never shown".into())],
    );
    let mut rows = rows_of(Some(source), settings);
    rows.insert(1, secret.runs("Enter", "set", SuperCommand::Secret { source, value: None }));
    rows.push(connection(source, world));
    let note = if settings.uses(source) { "" } else { "not in use" };
    Section { title: source.title(), note: note.into(), rows }
}

fn connection(source: SourceKind, world: &World) -> Row {
    let (state, findings) = match world.superagent.tests.get(&source) {
        None => (Cell::Muted("not tested".into()), &[][..]),
        Some(None) => (Cell::State(State::Working, "testing".into()), &[][..]),
        Some(Some(findings)) if findings.iter().all(|finding| finding.ok) => {
            (Cell::State(State::Done, "ready".into()), &findings[..])
        }
        Some(Some(findings)) => (Cell::State(State::Error, "not ready".into()), &findings[..]),
    };
    let detail = findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    let row =
        Row::new(format!("test {}", source.name()), [Cell::Plain("connection".into()), state]);
    let test = SuperCommand::Test { source, listing: Listing::default() };
    Row { detail, ..row }.runs("Enter", "test", test)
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
        ("secret", "github") => {
            "It is kept in secrets.toml, which only you can read. Without one, the token comes from \
             GH_TOKEN or from `gh auth token`. An empty one removes it."
        }
        ("secret", _) => {
            "From the app's Credentials page. It is kept in secrets.toml, which only you can read. \
             An empty one removes it."
        }
        ("test", _) => "Tries each thing that the source needs, and says what is wrong.",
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
