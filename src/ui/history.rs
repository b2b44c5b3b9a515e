//! The lists of past conversations, of what they used, and of the agents that can take one over.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use super::menus::item;
use super::picker::{Action, Cell, Item, Picker};
use super::{Overlay, text};
use crate::calendar::{Day, date_and_time};
use crate::command::{ConversationCommand, PaneCommand};
use crate::history::conversations::Listed;
use crate::history::usage::{self, Row, Sum};
use crate::protocol::{PaneId, Route};
use crate::workbench::Workbench;

/// In cells.
const TITLE_WIDTH: usize = 70;
const NAME_WIDTH: usize = 32;

/// `is_found` says that they are what a search has found.
pub fn conversations(all: Vec<Listed>, is_found: bool, workbench: &Workbench) -> Overlay {
    let open: BTreeMap<_, _> = workbench
        .panes
        .values()
        .filter_map(|pane| Some((pane.conversation()?.id, pane.id)))
        .collect();
    let items = all.into_iter().map(|conversation| {
        let Listed { id, agent, title, date, excerpt, .. } = conversation;
        let columns = [
            Cell::Key(when(date)),
            Cell::Key(agent.into()),
            Cell::Plain(text::fit(&title, TITLE_WIDTH)),
            Cell::Plain(text::fit(&excerpt.unwrap_or_default(), TITLE_WIDTH)),
            Cell::Key(open.get(&id).map(|pane| format!("pane {pane}")).unwrap_or_default()),
        ];
        item(columns, ConversationCommand::Resume { id })
    });
    let search = |text: &str| {
        let label = Cell::Plain(format!("Search all that was said for: {text}"));
        Ok((item([label], ConversationCommand::Pick { text: Some(text.into()) }), false))
    };
    let (title, advice) = if is_found {
        ("Conversations found", "No conversation has all of those words. Type others.")
    } else {
        ("Conversations", "This project has had no conversation. Launch an agent to begin one.")
    };
    let picker = Picker::new(title, "resume", items.collect()).when_empty(advice);
    Overlay::Picker(picker.or_typed("search the titles, or all that was said", Box::new(search)))
}

/// The time on the clock for today, and else the day.
fn when(date: SystemTime) -> String {
    let day = Day::of(date);
    if day == Day::today() {
        date_and_time(date).replace(&day.to_string(), "today")
    } else {
        day.to_string()
    }
}

/// The totals of `rows`, which cover `days` days, and then their sums by each of their fields.
pub fn usage(rows: &[Row], days: u32) -> Overlay {
    let mut spans = vec![1, days.min(7), days];
    spans.dedup();
    let totals = spans.into_iter().filter_map(|count| {
        let since = Day::today().first_of_last(count);
        let name = if count == 1 { "today".into() } else { format!("{count} days") };
        Some(sum_item("total", &name, usage::total(rows.iter().filter(|row| row.day >= since))?))
    });
    let mut items: Vec<_> = totals.collect();

    let mut add = |kind, mut sums: Vec<(String, Sum)>| {
        sums.sort_by_key(|(_, sum)| Reverse(sum.input_tokens.saturating_add(sum.output_tokens)));
        items.extend(sums.iter().map(|(name, sum)| sum_item(kind, name, *sum)));
    };
    let projects = sums_by(rows, |row| row.project.clone()).into_iter();
    add(
        "project",
        projects.map(|(path, sum)| (text::short_path(&path, NAME_WIDTH), sum)).collect(),
    );
    add("agent", sums_by(rows, |row| row.agent.clone()));
    add("model", sums_by(rows, |row| row.model.clone()));
    let by_day = sums_by(rows, |row| Reverse(row.day)).into_iter();
    items.extend(by_day.map(|(Reverse(day), sum)| sum_item("day", &day.to_string(), sum)));

    let advice = format!("No agent has used any tokens in the last {days} days.");
    Overlay::Picker(Picker::new("Usage", "only this kind", items).when_empty(&advice))
}

fn sums_by<K: Ord>(rows: &[Row], key: impl Fn(&Row) -> K) -> Vec<(K, Sum)> {
    let mut sums = BTreeMap::<K, Sum>::new();
    for row in rows {
        sums.entry(key(row)).and_modify(|sum| *sum = sum.plus(row.sum)).or_insert(row.sum);
    }
    sums.into_iter().collect()
}

fn sum_item(kind: &str, name: &str, sum: Sum) -> Item {
    let cost = match sum.known_cost {
        Some(_) => sum.cost_in_words(),
        None => "cost unknown".into(),
    };
    let columns = vec![
        Cell::Key(kind.into()),
        Cell::Plain(text::fit(name, NAME_WIDTH)),
        Cell::Plain(format!("{:>6} in", text::count(sum.input_tokens))),
        Cell::Plain(format!("{:>6} out", text::count(sum.output_tokens))),
        Cell::Plain(cost),
    ];
    Item { columns, action: Action::Complete(kind.into()) }
}

/// Chooses who goes on with the conversation in `pane`.
pub fn successors(pane: PaneId, routes: Vec<Route>, records: &super::races::Records) -> Overlay {
    let choose = move |route| PaneCommand::Continue { target: pane.into(), agent: Some(route) };
    let items = routes.into_iter().map(|route| item(records.cells(&route), choose(route)));
    let typed = move |text: &str| {
        let route = text.parse().map_err(anyhow::Error::msg)?;
        Ok((item([Cell::Plain(format!("Use {text}"))], choose(route)), false))
    };
    let picker = Picker::new("Continue with", "open", items.collect())
        .when_empty("No other agent is installed. The agent library says how to get one.");
    Overlay::Picker(picker.or_typed("search, or type AGENT:MODEL", Box::new(typed)))
}
