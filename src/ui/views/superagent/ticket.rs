//! One Ticket in full: its Mandate, what was asked, its Worker's live steps, and its replies.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::pages;
use crate::protocol::report::State;
use crate::superagent::model::{Grant, Mandate, Resource, Ticket};
use crate::superagent::wire::{Board, Step};
use crate::ui::scroll::{Scroll, Sheet};
use crate::ui::views::World;
use crate::ui::{Look, markdown, text, transcript};

pub fn draw(
    ticket: &Ticket,
    world: &World,
    scroll: &Scroll,
    shows_reasoning: bool,
    look: &Look,
    area: Rect,
    buffer: &mut Buffer,
) {
    let area = area.inner(Margin::new(1, 0));
    let head = head(ticket, look, area.width.into());
    let height = (head.len() as u16).min(area.height / 2);
    Paragraph::new(head).render(Rect { height, ..area }, buffer);
    let width = usize::from(area.width).max(3);
    let lines = story(ticket, &world.superagent.board, shows_reasoning, look, width);
    let body = Rect { y: area.y + height, ..area }.intersection(area);
    scroll.draw(&Sheet::of(&lines), look, body, buffer);
}

fn head(ticket: &Ticket, look: &Look, width: usize) -> Vec<Line<'static>> {
    let Mandate { sender, rule, permission, reply_to, budget, policy, .. } = &ticket.mandate;
    let stage = pages::stage(ticket.stage).span(look);
    let title = text::fit(
        &format!("Ticket {} {}", ticket.id, ticket.title),
        width.saturating_sub(stage.width() + 2),
    );
    let rule = rule.as_ref().map(|rule| format!(" by rule {rule}")).unwrap_or_default();
    let (spent, time) = (ticket.spent, |millis| text::duration(Duration::from_millis(millis)));
    let mut facts = vec![
        format!("for {}{rule} on {reply_to} · {permission} · policy {policy}", sender.label()),
        format!(
            "{} of {} · {} of {} turns · ${:.2} of ${:.2}",
            time(spent.millis),
            time(budget.millis),
            spent.turns,
            budget.turns,
            spent.dollars,
            budget.dollars
        ),
    ];
    facts.extend(ticket.proposal.as_ref().map(|pull| format!("its pull request is {pull}")));
    facts.extend(ticket.site.as_ref().map(|site| {
        let route = format!("{} in ", site.route);
        format!("{route}{}", text::short_path(&site.directory, width.saturating_sub(route.len())))
    }));
    let title = Line::from(vec![Span::styled(title + "  ", look.accent.bold()), stage]);
    let facts = facts.iter().map(|fact| Line::styled(text::fit(fact, width), look.muted));
    [title].into_iter().chain(facts).chain([Line::default()]).collect()
}

fn story(
    ticket: &Ticket,
    board: &Board,
    shows_reasoning: bool,
    look: &Look,
    width: usize,
) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for Resource { name, grant } in ticket.resources() {
        let fact = match grant {
            Grant::Made(title) => format!("made {name}: {title}"),
            _ if ticket.mandate.may_write() => format!("may change {name}"),
            _ => format!("may read {name}"),
        };
        lines.push(Line::styled(text::fit(&fact, width), look.muted));
    }
    for id in ticket.inputs.iter().filter_map(|input| input.said.directive()) {
        let trigger = board.triggers.iter().find(|trigger| trigger.id == id);
        let words = trigger.map_or(format!("message {id}"), |it| it.message.text.clone());
        let words = text::wrap(&words, Style::new().bold(), width - 2);
        lines.extend(text::hang(Span::styled("› ", look.accent), words));
    }
    for step in board.steps.get(&ticket.id).into_iter().flatten() {
        match step {
            Step::Text(words) => lines.extend(text::wrap(words.trim(), Style::new(), width)),
            Step::Reasoning(thought) => lines.extend(transcript::reasoning(
                thought,
                shows_reasoning,
                look.muted,
                width,
                look,
            )),
            Step::Tool { line, failed, .. } => {
                let (glyph, style) = look.state(match failed {
                    None => State::Working,
                    Some(true) => State::Error,
                    Some(false) => State::Done,
                });
                let line = Span::styled(text::fit(line, width - 2), look.muted);
                lines.push(Line::from(vec![Span::styled(format!("{glyph} "), style), line]));
            }
        }
    }
    let reply = board.replies.iter().rfind(|reply| reply.ticket == Some(ticket.id));
    let last = reply.filter(|_| !ticket.stage.is_active()).map_or(&ticket.note, |it| &it.text);
    if !last.is_empty() {
        lines.push(Line::default());
        lines.extend(markdown::render(last, width, look));
    }
    lines
}
