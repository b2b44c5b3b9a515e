//! The list of the lines that have a text, in all sessions.

use std::collections::BTreeSet;

use super::menus::item;
use super::picker::{Cell, Item, Picker};
use super::{Lookup, Overlay, text};
use crate::command::{Command, Search, Spot};
use crate::inbox::Titles;
use crate::protocol::search::Match;

const SIZE: (usize, usize) = (108, 24);
const NAME_WIDTH: usize = 16;
/// A match that is further into its line than this might be out of sight, so the line is shown from
/// [`CONTEXT`] characters before it.
const FAR: usize = 28;
const CONTEXT: usize = 12;

pub fn picker(text: &str, lookup: Lookup) -> Overlay {
    let mut picker = Picker::new("Search", "go to the line", Vec::new())
        .when_empty("Type text to find in the screens and histories of all sessions.")
        .looking_up("a capital makes case matter", SIZE, lookup);
    picker.edit(|search| search.insert(text));
    Overlay::Picker(picker)
}

pub fn items(text: &str, matches: &[Match], titles: &Titles) -> Vec<Item> {
    let row = |found: &Match| {
        let columns = [
            Cell::Key(text::fit(titles.of(&found.session), NAME_WIDTH)),
            Cell::Muted(text::fit(&format!("{} {}", found.pane, found.name), NAME_WIDTH)),
            Cell::Plain(excerpt(found)),
        ];
        let spot =
            Spot { in_session: found.session.clone(), pane: found.pane.0, line: found.number };
        let search = Search { text: Some(text.into()), go_to: Some(spot), ..Search::default() };
        item(columns, Command::Search(search))
    };
    matches.iter().map(row).collect()
}

fn excerpt(found: &Match) -> String {
    let indent = found.line.chars().take_while(|c| *c == ' ').count();
    let (mark, skipped) =
        if found.column > indent + FAR { ("…", found.column - CONTEXT) } else { ("", indent) };
    mark.chars().chain(found.line.chars().skip(skipped).take(SIZE.0)).collect()
}

/// What the list lacks: the sessions that could not be searched, and those yet to answer.
pub fn note(is_cut: bool, awaited: &BTreeSet<String>, failed: &BTreeSet<String>) -> String {
    let naming = |words: &str, sessions: &BTreeSet<String>| {
        let names: Vec<&str> = sessions.iter().map(String::as_str).collect();
        (!names.is_empty()).then(|| format!("{words} {}", names.join(", ")))
    };
    let more = is_cut.then(|| "there are more; type on".to_owned());
    let parts = [naming("could not search", failed), naming("waiting for", awaited), more];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
