//! The Super-agent's part of the inbox: the Tickets and messages that wait for the user.

use anyhow::{Result, bail};

use super::engine::Engine;
use super::model::{Millis, Stage};
use crate::command::{InboxCommand, SendMessage, SuperCommand, Verdict};
use crate::protocol::inbox::{About, Item, Kind, Need};

/// What waits now. An item that was among those `before` keeps its age.
pub fn items(engine: &Engine, before: &[Item], now: Millis) -> Vec<Item> {
    let since = |about, kind| {
        let same = before.iter().find(|item| (item.about, item.kind) == (about, kind));
        same.map_or(now, |item| item.since)
    };
    let tickets = engine.tickets().filter_map(|ticket| {
        let kind = match ticket.stage {
            Stage::Question => Kind::Question,
            Stage::Stuck => Kind::Error,
            Stage::Review => Kind::Review,
            _ => return None,
        };
        let about = About::Ticket(ticket.id);
        let need = Need::new(kind, format!("{}: {}", ticket.title, ticket.note));
        let item = Item::new(about, format!("Ticket {}", ticket.id), &need, since(about, kind));
        Some(Item { can_reply: true, ..item })
    });
    let held = engine.triggers().filter(|trigger| trigger.needs_you()).map(|trigger| {
        let need = Need::new(Kind::Approval, &trigger.message.text);
        let sender = trigger.message.sender.id.clone();
        let item = Item::new(About::Message(trigger.id), sender, &need, trigger.at);
        // Only the start of a long one is here to be read.
        Item { can_answer: trigger.length == trigger.message.text.len(), ..item }
    });
    tickets.chain(held).collect()
}

/// What an inbox command comes to, if its item is a Ticket or a message.
pub fn translate(command: &InboxCommand) -> Result<Option<SuperCommand>> {
    let Some(about @ (About::Ticket(_) | About::Message(_))) =
        command.item().and_then(|id| id.parse().ok())
    else {
        return Ok(None);
    };
    Ok(Some(match (command, about) {
        (InboxCommand::Answer { verdict: Verdict::Allow, .. }, About::Message(message)) => {
            SuperCommand::Start { message }
        }
        (InboxCommand::Answer { .. }, About::Message(message)) => SuperCommand::Dismiss { message },
        (InboxCommand::Reply { text, .. }, About::Ticket(ticket)) => {
            let text = text.clone();
            SuperCommand::Send(SendMessage {
                ticket: Some(ticket),
                text,
                cwd: Some("/".into()),
                ..SendMessage::default()
            })
        }
        (_, About::Message(_)) => bail!("{about} can only be allowed or denied"),
        _ => bail!("{about} stays until you reply to it, accept its work or close it"),
    }))
}
