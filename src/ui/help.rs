//! Where the user finds things out: the keys, the palette, and what the status bar has said.

use std::collections::{BTreeMap, BTreeSet};

use super::menus::{bindings, item, line_item};
use super::picker::{Action, Cell, Item, Picker};
use super::views::{View, World};
use super::{Message, Overlay};
use crate::command::{self, Command};
use crate::config::Config;
use crate::protocol::PaneId;
use crate::term::COPY_KEYS;

/// tmux's short names that someone may as well be searching for.
const PLAIN_WORDS: [&str; 21] = [
    "a", "at", "attach", "bind", "detach", "has", "last", "ls", "new", "next", "prev", "refresh",
    "run", "send", "set", "source", "confirm", "menu", "rename", "show", "start",
];
const MAX_MESSAGE_BYTES: usize = 2000;

/// Those of the focused view, or of copy mode while it is on, come first.
pub fn keys(world: &World, views: &BTreeMap<PaneId, Box<dyn View>>, focus: PaneId) -> Overlay {
    let note = |keys: String, help: String| Item {
        action: Action::Refuse("that is not a command; press its keys".into()),
        columns: vec![Cell::Key(keys), Cell::Plain(help)],
    };
    let own = views.get(&focus).into_iter().flat_map(|view| view.hints(world));
    let own = own.map(|(keys, meaning)| note(keys.into(), format!("In this view: {meaning}")));
    let bound = bindings(world.config)
        .into_iter()
        .map(|(keys, help, line)| line_item([Cell::Key(keys), Cell::Plain(help)], &line));
    let prefix = world.config.prefix.key;
    let twice = note(format!("{prefix} {prefix}"), format!("Send {prefix} to the pane"));
    let twice = Some(twice).filter(|_| world.config.keys.prefix.get(&prefix.into()).is_none());
    let copying =
        COPY_KEYS.iter().map(|(keys, help)| note("copy mode".into(), format!("{keys}: {help}")));
    let mut items: Vec<Item> = own.chain(bound).chain(twice).chain(copying).collect();
    if world.workbench.panes.get(&focus).is_some_and(|pane| pane.copying.is_some()) {
        items.rotate_right(COPY_KEYS.len());
    }
    Overlay::Picker(Picker::new("Keys", "run", items))
}

pub fn palette(config: &Config) -> Overlay {
    let mut rows = bindings(config);
    rows.retain(|(.., line)| *line != "palette" && !line.starts_with("tab select "));
    let mut listed = BTreeSet::new();
    rows.retain(|(.., line)| listed.insert(line.clone()));
    let entries = command::entries();
    for entry in &entries {
        if !entry.is_for_scripts()
            && entry.name != "palette"
            && rows.iter().all(|(.., line)| *line != entry.name)
        {
            rows.push((String::new(), entry.about.clone(), entry.name.clone()));
        }
    }
    let items = rows.into_iter().map(|(keys, help, line)| {
        line_item([Cell::Plain(help), Cell::Muted(line.clone()), Cell::Key(keys)], &line)
    });
    Overlay::Picker(
        Picker::new("Commands", "run", items.collect())
            .or_typed("search, or type a command line", Box::new(typed_line)),
    )
}

/// The entry for a line of ours or of tmux's, and whether it goes before the matches.
fn typed_line(line: &str) -> anyhow::Result<(Item, bool)> {
    let run =
        |line: &str| anyhow::Ok(item([Cell::Plain(format!("Run: {line}"))], command::parse(line)?));
    let words = shlex::split(line).unwrap_or_default();
    if !words.first().is_some_and(|word| command::tmux::is_command(word)) {
        // tmux takes the start of a name for the whole, but here that is a search.
        let is_tmux = matches!(command::parse(line)?, Command::Tmux(_)) && words[0] != "tmux";
        anyhow::ensure!(!is_tmux || line.contains('-'), "no command has that name");
        return Ok((run(line)?, true));
    }
    let is_meant = line.contains('-') || !PLAIN_WORDS.contains(&words[0].as_str());
    let refusal = |error: anyhow::Error| Item {
        columns: vec![Cell::Muted(format!("{error:#}"))],
        action: Action::Refuse(format!("{error:#}")),
    };
    Ok((run(line).unwrap_or_else(refusal), is_meant))
}

pub fn messages<'a>(newest_first: impl Iterator<Item = &'a Message>) -> Overlay {
    let lines = newest_first.map(|Message { text, is_error }| {
        let start = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
        format!("{} {start}", if *is_error { '✗' } else { '·' })
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    let text = if text.is_empty() { "There has been no message.".into() } else { text };
    Overlay::Note { title: "Messages, newest first", text }
}
