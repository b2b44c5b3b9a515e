//! The Super-agent's part of the inbox: the Tickets, messages and replies that wait for the user.

use anyhow::{Result, bail, ensure};

use super::control;
use super::engine::Engine;
use super::model::{Check, Delivery, Millis, Stage};
use super::switch::Switch;
use crate::command::{InboxCommand, SendMessage, SuperCommand, Verdict};
use crate::protocol::inbox::{About, Item, Kind, Need};

/// What waits now. An item that was among those `before` keeps its age and its id.
pub fn items(engine: &Engine, before: &[Item], now: Millis) -> Vec<Item> {
    let item = |about, agent: String, need: &Need, since| {
        let fresh = Item::new(about, agent, need, since);
        let is_same =
            |old: &&Item| (old.about, old.kind, &old.text) == (about, fresh.kind, &fresh.text);
        let since = before.iter().find(is_same).map_or(since, |old| old.since);
        Item { id: format!("{about}.{since:x}"), since, ..fresh }
    };
    let tickets = engine.tickets().filter_map(|ticket| {
        let kind = match ticket.stage {
            Stage::Question => Kind::Question,
            Stage::Stuck => Kind::Error,
            Stage::Review => Kind::Review,
            _ => return None,
        };
        let about = About::Ticket(ticket.id);
        let verdict = ticket.current_check().and_then(Check::label);
        let verdict = verdict.map(|label| format!(" ({label})")).unwrap_or_default();
        let need = Need::new(kind, format!("{}{verdict}: {}", ticket.title, ticket.note));
        Some(Item { can_reply: true, ..item(about, format!("Ticket {}", ticket.id), &need, now) })
    });
    let held = engine.triggers().filter(|trigger| trigger.needs_you()).map(|trigger| {
        let need = Need::new(Kind::Approval, &trigger.message.text);
        let sender = trigger.message.sender.id.clone();
        let item = item(About::Message(trigger.id), sender, &need, trigger.at);
        // Only the start of a long one is here to be read.
        Item { can_answer: trigger.length == trigger.message.text.len(), ..item }
    });
    let dropped = engine.replies().filter(|reply| reply.needs_you).filter_map(|reply| {
        let Delivery::Dropped(reason) = &reply.delivery else { return None };
        let text = format!("A reply did not reach {}: {reason}\n\n{}", reply.thread, reply.text);
        let (name, need) = (format!("Reply {}", reply.id), Need::new(Kind::Error, text));
        Some(item(About::Reply(reply.id), name, &need, now))
    });
    tickets.chain(held).chain(dropped).collect()
}

/// Whether the command is about a Ticket, a held message or a dropped reply.
pub fn takes(command: &InboxCommand) -> bool {
    command.item().is_some_and(|id| Item::session_in(id).is_none() && id.contains('.'))
}

/// Carries such a command out, if its very item still waits. This blocks.
pub fn carry_out(switch: &Switch, command: InboxCommand) -> Result<()> {
    let id = command.item().unwrap_or_default();
    let waiting = switch.status().waiting;
    let item = waiting.iter().find(|item| item.id == id).ok_or_else(|| Item::closed(id))?;
    let command = match (command, item.about) {
        (InboxCommand::Answer { verdict: Verdict::Allow, id }, About::Message(message)) => {
            ensure!(
                item.can_answer,
                "{id} is too long to show here; read it in the Super-agent's panel"
            );
            SuperCommand::Start { message }
        }
        (InboxCommand::Answer { .. }, About::Message(message)) => SuperCommand::Dismiss { message },
        (InboxCommand::Reply { text, .. }, About::Ticket(ticket)) => {
            let cwd = Some("/".into());
            SuperCommand::Send(SendMessage {
                ticket: Some(ticket),
                text,
                cwd,
                ..SendMessage::default()
            })
        }
        (InboxCommand::Read { .. }, About::Reply(reply)) => SuperCommand::Discard { reply },
        (_, About::Reply(reply)) => {
            bail!("mark it as read, or run `superterm super resend {reply}`")
        }
        (_, About::Message(_)) => bail!("a held message can only be allowed or denied"),
        _ => bail!("a Ticket stays until you reply to it, accept its work or close it"),
    };
    control::run(switch, command).map(drop)
}
