//! The tab bar and the status bar.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Clear, Widget};
use unicode_width::UnicodeWidthStr;

use super::text::{self, fit};
use super::{Look, Scene, compact, segments};
use crate::protocol::inbox::Agent;
use crate::protocol::report::State;
use crate::superagent::wire::Power;
use crate::workbench::{Pane, Tab, TabId};

const SWITCH: &str = " ● Sup";
const TAB_NAME_WIDTHS: [usize; 4] = [24, 12, 6, 0];
/// Most pressing first.
const STATES: [State; 10] = [
    State::Blocked,
    State::Error,
    State::Interrupted,
    State::Exited,
    State::Disconnected,
    State::Done,
    State::Working,
    State::Idle,
    State::Unknown,
    State::Asleep,
];
const PREFIX_HINTS: [(&str, &str); 9] = [
    ("keys", "keys"),
    ("palette", "commands"),
    ("launcher", "launch"),
    ("pane new --split right", "split"),
    ("pane new --split down", "down"),
    ("pane new --tab", "tab"),
    ("pane zoom", "zoom"),
    ("session detach", "detach"),
    ("pane close", "close"),
];

/// Shown in the status bar for a while.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub text: String,
    pub is_error: bool,
}

/// Keys and what they do.
pub fn hints(look: &Look, pairs: &[(impl AsRef<str>, &str)]) -> Vec<Span<'static>> {
    let spans = pairs.iter().flat_map(|(key, meaning)| {
        let key =
            Span::styled(format!(" {} ", key.as_ref()), Style::reset().patch(look.accent.bold()));
        [key, Span::styled(format!("{meaning} "), Style::reset().patch(look.muted))]
    });
    spans.collect()
}

/// The tabs that fit, with their columns; the current one is always among them.
pub(super) fn tab_labels(
    scene: &Scene,
    width: u16,
) -> Vec<(TabId, Range<usize>, Vec<Span<'static>>)> {
    let tabs = &scene.workbench.tabs;
    let mut labels: Vec<Vec<Span>> = Vec::new();
    for name_width in TAB_NAME_WIDTHS {
        labels = tabs
            .iter()
            .zip(1..)
            .map(|(tab, number)| tab_label(scene, tab, number, name_width))
            .collect();
        if labels.iter().map(|label| text::width(label)).sum::<usize>() <= usize::from(width) {
            break;
        }
    }
    let current = tabs.iter().position(|tab| tab.id == scene.tab.id).unwrap_or(0);
    // The tab after the current one shows too.
    let mut used: usize = labels.iter().skip(current).take(2).map(|label| text::width(label)).sum();
    let still_fits = |index: &usize| {
        used += text::width(&labels[*index]);
        used <= usize::from(width)
    };
    let first = (0..current).rev().take_while(still_fits).last().unwrap_or(current);
    let mut column = 0;
    let placed = tabs.iter().zip(labels).skip(first).map(|(tab, label)| {
        let start = column;
        column += text::width(&label);
        (tab.id, start..column, label)
    });
    placed.collect()
}

fn tab_label(scene: &Scene, tab: &Tab, number: usize, name_width: usize) -> Vec<Span<'static>> {
    let look = scene.look;
    let current = tab.id == scene.tab.id;
    let name_width = if current { name_width.max(12) } else { name_width };
    let base = if current { look.selected.bold() } else { look.muted };
    let label = format!(" {number} {}", fit(&scene.workbench.tab_label(tab), name_width));
    let mut spans = vec![Span::styled(format!("{} ", label.trim_end()), base)];
    let urgency =
        |pane: &&Pane| (!pane.needs_you(), STATES.iter().position(|state| *state == pane.state()));
    if let Some(pane) =
        scene.workbench.panes_of(tab).filter(|pane| pane.is_agent()).min_by_key(urgency)
    {
        let (glyph, style) = look.state(pane.state());
        if name_width > 0
            && let Some(owner) = owner_of_mark(scene, tab, pane)
        {
            spans.push(Span::styled(format!("· {} ", fit(&owner, name_width)), base));
        }
        spans.push(Span::styled(format!("{glyph} "), if current { base } else { style }));
    }
    spans
}

/// What to call `marked`, if its state would else be taken for that of the pane that names the tab.
fn owner_of_mark(scene: &Scene, tab: &Tab, marked: &Pane) -> Option<String> {
    let named = scene.workbench.last_terminal(tab).filter(|_| tab.name.is_none())?;
    let label = scene.workbench.tab_label(tab);
    if named.state() == marked.state() || (!named.is_agent() && label == named.directory_name()) {
        return None;
    }
    Some(if marked.label() == label {
        format!("pane {}", marked.id)
    } else {
        marked.label().into()
    })
}

pub fn tab_at(scene: &Scene, width: u16, column: u16) -> Option<TabId> {
    if scene.tab.is_compact && passing(scene, width).is_some() {
        return None;
    }
    let width = if scene.tab.is_compact { compact::room_for_tabs(scene, width) } else { width };
    let mut labels = tab_labels(scene, width).into_iter();
    labels.find(|(_, columns, _)| columns.contains(&usize::from(column))).map(|(id, ..)| id)
}

pub fn draw_tabs(scene: &Scene, buffer: &mut Buffer) {
    let row = Rect { height: 1, ..buffer.area };
    let labels = tab_labels(scene, row.width);
    let used = labels.last().map_or(0, |(_, columns, _)| columns.end);
    text::put(buffer, row, labels.into_iter().flat_map(|(.., spans)| spans).collect());

    let place = place(scene);
    let room = usize::from(row.width).saturating_sub(used + 3);
    if room >= 4 {
        text::put_right(buffer, row, vec![Span::styled(fit(&place, room) + " ", scene.look.muted)]);
    }
}

/// The session, with the tab's branch.
pub(super) fn place(scene: &Scene) -> String {
    let branch = scene.workbench.last_terminal(scene.tab).and_then(|pane| pane.branch.as_ref());
    branch.map_or(scene.session.to_owned(), |branch| format!("{} · {branch}", scene.session))
}

/// What takes the status bar over for a while: the keys that work now, a message or a search.
fn passing(scene: &Scene, width: u16) -> Option<Vec<Span<'static>>> {
    let look = scene.look;
    let copying =
        scene.workbench.panes.get(&scene.tab.in_front()).and_then(|pane| pane.copying.as_ref());
    Some(if scene.after_prefix {
        let keys = &scene.config.keys.prefix;
        let pairs = PREFIX_HINTS
            .iter()
            .filter_map(|(line, meaning)| Some((keys.key_for(line)?.to_string(), *meaning)));
        let prefix = Span::styled(format!(" {} ", scene.config.prefix.key), look.selected.bold());
        whole_hints(vec![prefix], hints(look, &pairs.collect::<Vec<_>>()), width)
    } else if let Some(message) = scene.message {
        let (glyph, style) =
            if message.is_error { ("✗ ", look.danger) } else { ("", look.accent) };
        let (whole, width) = (format!(" {glyph}{}", message.text), usize::from(width));
        let more = scene.keys_for("messages").filter(|_| whole.width() > width);
        let more = hints(look, more.map(|keys| (keys, "more")).as_slice());
        let shown = fit(&whole, width.saturating_sub(text::width(&more)));
        [vec![Span::styled(shown, style)], more].concat()
    } else if let Some(prompt) = copying.and_then(|copying| copying.mode.prompt()) {
        vec![Span::styled(fit(&format!(" {prompt}"), width.into()), look.accent)]
    } else if copying.is_some() {
        hints(
            look,
            &[
                ("v", "select"),
                ("y", "copy"),
                (scene.keys_for("excerpt").as_deref().unwrap_or(":excerpt"), "explain"),
                ("/ ?", "search"),
                ("g G", "top, end"),
                ("q", "leave"),
            ],
        )
    } else {
        return None;
    })
}

/// Whether this cell of the screen shows the Super-agent's switch.
pub fn is_on_switch(scene: &Scene, screen: Rect, at: Position) -> bool {
    let row = Rect { y: screen.bottom().saturating_sub(1), height: 1, ..screen };
    draw_status(scene, &mut Buffer::empty(row)).is_some_and(|switch| switch.contains(at))
}

/// Puts the spans at the right end of the row, and gives the place of the switch among them.
pub(super) fn put_right_with_switch(
    buffer: &mut Buffer,
    row: Rect,
    spans: Vec<Span>,
) -> Option<Rect> {
    let index = spans.iter().position(|span| span.content.starts_with(SWITCH));
    let place = index.map(|index| Rect {
        x: row.right().saturating_sub(text::width(&spans[index..]) as u16),
        width: spans[index].width() as u16,
        ..row
    });
    text::put_right(buffer, row, spans);
    place
}

/// Gives the place of the Super-agent's switch, if it is shown.
pub fn draw_status(scene: &Scene, buffer: &mut Buffer) -> Option<Rect> {
    let row = Rect { y: buffer.area.bottom().saturating_sub(1), height: 1, ..buffer.area };
    Clear.render(row, buffer);
    let passing = passing(scene, row.width);
    if scene.tab.is_compact {
        return compact::draw(scene, passing, row, buffer);
    }
    let left = passing.unwrap_or_else(|| usual(scene));
    let room = usize::from(row.width).saturating_sub(text::width(&left) + 1);
    let spare = room.saturating_sub(switch(scene, false).width());
    let own = segments::within(scene.segments, scene.look, spare);
    let rights = [(Some(true), true), (Some(false), true), (None, true), (None, false)].map(
        |(words, facts)| {
            let mut spans = words.map(|words| summary(scene, words)).unwrap_or_default();
            spans.push(switch(scene, facts));
            spans.extend(own.clone());
            spans
        },
    );
    text::put(buffer, row, left);
    let right = rights.into_iter().find(|spans| text::width(spans) <= room)?;
    put_right_with_switch(buffer, row, right)
}

/// As many as fit. The last, which is the way out, is dropped only for the sake of the first.
pub fn border_hints(look: &Look, pairs: &[(&str, &str)], width: u16) -> Vec<Span<'static>> {
    let mut all = hints(look, pairs);
    let last = all.split_off(all.len().saturating_sub(2));
    let needed = text::width(&last) + text::width(&all[..all.len().min(2)]);
    let kept = if needed <= usize::from(width) { text::width(&last) as u16 } else { 0 };
    whole_hints(whole_hints(Vec::new(), all, width - kept), last, width)
}

/// Adds as many hints as fit whole.
fn whole_hints(
    mut spans: Vec<Span<'static>>,
    hints: Vec<Span<'static>>,
    width: u16,
) -> Vec<Span<'static>> {
    for hint in hints.chunks(2) {
        if text::width(&spans) + text::width(hint) <= usize::from(width) {
            spans.extend_from_slice(hint);
        }
    }
    spans
}

/// The keys that run a command line, with what they do.
pub(super) fn hint(scene: &Scene, line: &str, meaning: &str) -> Vec<Span<'static>> {
    hints(scene.look, scene.keys_for(line).map(|keys| (keys, meaning)).as_slice())
}

fn usual(scene: &Scene) -> Vec<Span<'static>> {
    let mut waiting = waiting(scene);
    if waiting.is_empty() && !scene.workbench.panes.values().any(Pane::is_agent) {
        waiting = hint(scene, "launcher", "launch an agent");
    }
    [hint(scene, "keys", "keys"), waiting, background(scene)].concat()
}

/// How much is in the inbox, if anything is.
pub(super) fn waiting(scene: &Scene) -> Vec<Span<'static>> {
    let mut spans = super::inbox::tally(&scene.world.inbox.items(), scene.look);
    let keys = scene.keys_for("inbox open").filter(|_| !spans.is_empty());
    spans.extend(keys.map(|keys| Span::styled(format!("({keys}) "), scene.look.muted)));
    spans
}

/// What goes on out of sight: tasks, discussions and hidden panes.
pub(super) fn background(scene: &Scene) -> Vec<Span<'static>> {
    let (look, workbench) = (scene.look, scene.workbench);
    let mut spans = Vec::new();
    let (working, queued) = (scene.world.tasks.slots_in_use(), scene.world.tasks.queued().count());
    if working + queued > 0 {
        let more = if queued > 0 { format!(" +{queued} queued") } else { String::new() };
        spans.push(Span::styled(
            format!(
                "  tasks {working}/{}{more} ",
                scene.world.tasks.slots_open(scene.config.max_tasks.get())
            ),
            look.info,
        ));
    }
    match scene.world.tasks.busy_children().count() {
        0 => {}
        1 => spans.push(Span::styled("  1 child ", look.info)),
        count => spans.push(Span::styled(format!("  {count} children "), look.info)),
    }
    for (group, progress) in
        scene.world.groups.iter().filter_map(|group| Some((group, group.progress()?)))
    {
        spans.push(Span::styled(format!("  {}: {progress} ", fit(&group.name, 16)), look.info));
    }
    let hidden = workbench.hidden().count();
    if hidden > 0 {
        let keys =
            scene.keys_for("pane focus").map(|keys| format!(" ({keys})")).unwrap_or_default();
        spans.push(Span::styled(format!("  {hidden} hidden{keys} "), look.muted));
    }
    spans
}

/// How many agents of all sessions are in each state, less those that are counted as in the inbox.
pub(super) fn summary(scene: &Scene, with_words: bool) -> Vec<Span<'static>> {
    let sessions = scene.world.inbox.summaries();
    let agents = || {
        sessions.values().flat_map(|summary| {
            let is_listed =
                |agent: &Agent| summary.items.iter().any(|item| item.about == agent.about);
            summary.agents.iter().filter(move |it| it.state != State::Blocked && !is_listed(it))
        })
    };
    let spans = STATES.into_iter().filter_map(|state| {
        let count = Some(agents().filter(|agent| agent.state == state).count())
            .filter(|count| *count > 0)?;
        let (glyph, style) = scene.look.state(state);
        let word = if with_words { format!(" {state}") } else { String::new() };
        Some(Span::styled(format!(" {glyph} {count}{word} "), style))
    });
    spans.collect()
}

/// The Super-agent's. While it is off, it has no word.
pub(super) fn switch(scene: &Scene, with_facts: bool) -> Span<'static> {
    let status = &scene.world.superagent.status;
    let more = match status.state {
        Power::Off => String::new(),
        Power::On if with_facts => {
            let count = |count: usize, glyph| {
                if count > 0 { format!(" {glyph} {count}") } else { String::new() }
            };
            let state = if status.paused { "paused" } else { "on" };
            let (active, waiting) =
                (count(status.active_tickets, '◐'), count(status.needs_you, '▲'));
            format!(" {state} {}M{active}{waiting}", status.rss_bytes.div_ceil(1 << 20))
        }
        state => format!(" {state}"),
    };
    Span::styled(format!("{SWITCH}{more} "), scene.look.power(status.state))
}
