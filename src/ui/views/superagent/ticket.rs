//! One Ticket in full: its Mandate, what was asked, its Worker's live steps, and its replies.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::{pages, search};
use crate::protocol::report::State;
use crate::superagent::model::{Check, Effort, Grant, Mandate, Reply, ReplyKind, Resource, Ticket};
use crate::superagent::wire::{Overview, Step};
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
    let lines = story(ticket, world.superagent, shows_reasoning, look, width);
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
            "{} of {} · {} of {} turns · {}",
            time(spent.millis),
            time(budget.millis),
            spent.turns,
            budget.turns,
            cost(spent, *budget),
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
    overview: &Overview,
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
        let trigger = search::boards(overview)
            .flat_map(|board| &board.triggers)
            .find(|trigger| trigger.id == id);
        let words = trigger.map_or(format!("message {id}"), |it| it.message.text.clone());
        let words = text::wrap(&words, Style::new().bold(), width - 2);
        lines.extend(text::hang(Span::styled("› ", look.accent), words));
    }
    for step in overview.board.steps.get(&ticket.id).into_iter().flatten() {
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
    lines.extend(ticket.current_check().map(|it| findings(it, look, width)).unwrap_or_default());
    let is_its =
        |it: &&Reply| it.ticket == Some(ticket.id) && it.kind != ReplyKind::Acknowledgement;
    let reply = search::boards(overview).find_map(|board| board.replies.iter().rfind(is_its));
    let last = reply.filter(|_| !ticket.stage.is_active()).map_or(&ticket.note, |it| &it.text);
    if !last.is_empty() {
        lines.push(Line::default());
        lines.extend(markdown::render(last, width, look));
    }
    lines
}

/// What the report leaves out: the end of a check that did not pass, and what was undone after it.
fn findings(check: &Check, look: &Look, width: usize) -> Vec<Line<'static>> {
    let Check { command, cause, output, undone, .. } = check;
    let mut lines = Vec::new();
    if !cause.is_empty() {
        let shown = format!("\n$ {}\n{output}\n{cause}", command.as_deref().unwrap_or_default());
        lines.extend(text::wrap(&shown, look.muted, width));
    }
    lines.extend(undone.iter().flat_map(|it| text::wrap(it, look.danger, width)));
    lines
}

/// In dollars, in tokens or in both, as its agents have reported it.
fn cost(spent: Effort, budget: Effort) -> String {
    let dollars = format!("${:.2} of ${:.2}", spent.dollars, budget.dollars);
    let tokens = format!("{} of {} tokens", text::count(spent.tokens), text::count(budget.tokens));
    match (spent.dollars > 0.0, spent.tokens > 0 && budget.tokens > 0) {
        (_, false) => dollars,
        (false, true) => tokens,
        (true, true) => format!("{dollars} · {tokens}"),
    }
}
