//! The sidebar: every session, with each agent's state, branch and topic.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Clear, Widget};
use unicode_width::UnicodeWidthStr;

use super::{Scene, text};
use crate::command::{Command, InboxCommand, SessionCommand};
use crate::config::Config;
use crate::inbox::Other;
use crate::protocol::inbox::{About, Agent};

/// A narrower terminal has no room for it.
const MIN_COLUMNS: u16 = 72;

/// A line of it, and what a click there does.
type Row = (Vec<Span<'static>>, Command);

/// The columns that it takes from the right of a terminal that has `columns`.
pub fn width(config: &Config, columns: u16) -> u16 {
    if config.sidebar && columns >= MIN_COLUMNS { (columns / 5).clamp(24, 44) } else { 0 }
}

fn area(config: &Config, screen: Rect) -> Rect {
    let width = width(config, screen.width);
    let top = u16::from(!config.compact);
    Rect::new(screen.width - width, top, width, screen.height.saturating_sub(top + 1))
}

pub fn draw(scene: &Scene, buffer: &mut Buffer) {
    let area = area(scene.config, buffer.area);
    Clear.render(area, buffer);
    for ((spans, _), row) in rows(scene, area).into_iter().zip(area.rows()) {
        text::put(buffer, row, spans);
    }
}

pub fn command_at(scene: &Scene, screen: Rect, at: Position) -> Option<Command> {
    let area = area(scene.config, screen);
    let index = area.contains(at).then(|| usize::from(at.y - area.y))?;
    rows(scene, area).into_iter().nth(index).map(|(_, command)| command)
}

/// Each agent has two rows if all fit so, and else one.
fn rows(scene: &Scene, area: Rect) -> Vec<Row> {
    if area.is_empty() {
        return Vec::new();
    }
    let (look, inbox) = (scene.look, scene.world.inbox);
    let (width, height) = (usize::from(area.width) - 1, usize::from(area.height));
    let sessions = inbox.summaries();
    let roomy_rows = sessions.values().map(|summary| 1 + (2 * summary.agents.len()).max(1));
    let is_roomy = roomy_rows.sum::<usize>() <= height;
    let switch = |name: &str| Command::from(SessionCommand::Switch { name: Some(name.into()) });

    let mut rows = Vec::new();
    for (name, summary) in sessions {
        let is_own = name == inbox.own.session();
        let style = if is_own { look.accent.bold() } else { Style::new().bold() };
        rows.push((
            vec![Span::styled(format!(" {}", text::fit(&summary.title, width)), style)],
            switch(name),
        ));
        if summary.agents.is_empty() && is_roomy {
            rows.push((vec![Span::styled("   no agents", look.muted)], switch(name)));
        }
        for agent in &summary.agents {
            let is_focused = is_own && agent.about == About::Pane(scene.tab.focus());
            let go = InboxCommand::Go {
                about: agent.about,
                session: Some(name.into()),
                to_continue: false,
            };
            let lines = agent_lines(scene, agent, is_focused, is_roomy, width);
            rows.extend(lines.into_iter().map(|line| (line, go.clone().into())));
        }
    }
    for (name, other) in inbox.others.iter() {
        if let Other::Fault(fault) = other {
            let line = format!(" {}", text::fit(&format!("{name} {fault}"), width));
            rows.push((vec![Span::styled(line, look.warning)], switch(name)));
        }
    }
    if rows.len() > height {
        let more = rows.drain(height - 1..).count();
        rows.push((
            vec![Span::styled(format!(" … {more} more"), look.muted)],
            InboxCommand::Open.into(),
        ));
    }
    rows
}

fn agent_lines(
    scene: &Scene,
    agent: &Agent,
    is_focused: bool,
    is_roomy: bool,
    width: usize,
) -> Vec<Vec<Span<'static>>> {
    let look = scene.look;
    let (glyph, style) = look.state(agent.state);
    let state = format!(" {}", agent.state);
    let name =
        agent.host.as_ref().map_or(agent.name.clone(), |host| format!("{}@{host}", agent.name));
    let name = text::fit(&name, width.saturating_sub(state.width() + 2));
    let mut first = vec![
        Span::styled(format!(" {glyph} "), style),
        Span::styled(name, if is_focused { look.selected } else { Style::new() }),
        Span::styled(state, style),
    ];
    let facts: Vec<&str> = [agent.branch.as_deref(), Some(agent.topic.as_str())]
        .into_iter()
        .flatten()
        .filter(|fact| !fact.is_empty())
        .collect();
    let facts = facts.join(" · ");
    if is_roomy && !facts.is_empty() {
        let second = format!("   {}", text::fit(&facts, width.saturating_sub(2)));
        return vec![first, vec![Span::styled(second, look.muted)]];
    }
    let room = width.saturating_sub(text::width(&first));
    first.push(Span::styled(format!(" {}", text::fit(&facts, room)), look.muted));
    vec![first]
}
