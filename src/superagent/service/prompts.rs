//! What the Router and the Workers are told. Words that carry no authority go in as JSON strings, so
//! that they cannot pass for a heading, a card or another sender.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use crate::handoff::check_briefing;
use crate::superagent::engine::{Batch, Engine, clip};
use crate::superagent::model::*;
use crate::superagent::store::Store;
use crate::superagent::team::Team;

const ROUTER: &str = include_str!("../../../assets/superagent/router.md");
const WORKER: &str = include_str!("../../../assets/superagent/worker.md");
const EARLIER_MESSAGES: u32 = 4;
const EARLIER_BYTES: usize = 400;
const LISTED_TICKETS: usize = 30;
/// Past this, a Worker is given only the start of each further message.
const INPUT_BYTES: usize = 600 << 10;

/// What the Router's conversation begins with.
pub fn charter(team: &Team, policy: &Policy) -> String {
    let skills =
        team.skills.values().map(|skill| format!("- {}: {}\n", skill.name, skill.description));
    let rules = policy.rules.iter().map(|(name, rule)| format!("- {name}: {rule}\n"));
    format!(
        "{ROUTER}\n# The team's instructions\n\n{}\n\n# Skills\n\n{}\n# Rules for inferred work\n\n{}\n",
        team.instructions.trim(),
        skills.collect::<String>(),
        rules.collect::<String>(),
    )
}

/// It holds all that the decisions need, so a new conversation loses nothing.
pub fn batch(engine: &Engine, store: &Store, batch: &Batch) -> Result<String> {
    let (mut messages, mut reports, mut threads) = (Vec::new(), Vec::new(), BTreeSet::new());
    for trigger in engine.triggers().filter(|it| batch.triggers.contains(&it.id)) {
        let (message, thread) = (&trigger.message, &trigger.message.thread);
        let mut card = card(trigger, usize::MAX);
        card["thread"] = json!(thread);
        card["strength"] = json!(trigger.candidate);
        card["has_repository"] = json!(message.origin.as_ref().is_some_and(|origin| origin.in_git));
        if let Some(hosted) = message.origin.as_ref().and_then(|origin| origin.hosted.as_ref()) {
            card["written_on"] = json!(hosted.subject);
        }
        if let Some(returned) = trigger.decisions.last().filter(|it| it.by == Decider::Worker) {
            card["handed_back"] = json!({"ticket": returned.ticket, "reason": returned.reason});
        }
        if threads.insert(thread) {
            card["earlier"] = json!(history(store, thread, trigger.id, EARLIER_MESSAGES)?);
        }
        messages.push(card);
    }
    for reply in engine.replies().filter(|it| batch.drafts.contains(&it.id)) {
        let ticket = reply.ticket.and_then(|id| engine.ticket(id).ok());
        let asked = ticket.and_then(|it| it.inputs.iter().rev().find_map(|it| it.said.directive()));
        let asked = asked.map(|id| store.trigger(id)).transpose()?;
        reports.push(json!({
            "report": reply.id, "kind": reply.kind, "ticket": reply.ticket, "thread": reply.thread,
            "asked": asked.map(|trigger| card(&trigger, EARLIER_BYTES)), "text": reply.text,
        }));
    }
    let is_near = |ticket: &&Ticket| {
        let source = ticket.mandate.reply_to.source();
        threads
            .iter()
            .any(|it| ticket.follows(it) || (ticket.stage.is_open() && it.source() == source))
    };
    let tickets = engine.tickets().rev().filter(is_near).take(LISTED_TICKETS).map(|ticket| {
        json!({
            "ticket": ticket.id, "title": ticket.title, "stage": ticket.stage,
            "thread": ticket.mandate.reply_to, "for": ticket.mandate.sender.id,
            "note": clip(&ticket.note, 200),
        })
    });
    let tickets: Vec<Value> = tickets.collect();
    Ok(format!(
        "# Batch\n\n{}\n",
        json!({"messages": messages, "reports": reports, "tickets": tickets})
    ))
}

fn card(trigger: &Trigger, limit: usize) -> Value {
    let text = clip(&trigger.message.text, limit);
    let mut card = json!({"message": trigger.id, "from": trigger.message.sender.id, "text": text});
    if text.len() < trigger.length {
        card["more_bytes"] = json!(trigger.length - text.len());
    }
    card
}

/// A Thread's last messages before one, with the replies among them, oldest first.
pub fn history(store: &Store, thread: &Thread, before: u64, count: u32) -> Result<Vec<Value>> {
    let triggers = store.history(thread, before, count)?;
    let since = triggers.last().map_or(Millis::MAX, |oldest| oldest.at);
    let until = store.trigger(before).map_or(Millis::MAX, |trigger| trigger.at);
    let replies = store.replies_to(thread, count)?.into_iter();
    let replies =
        replies.filter(|it| it.delivery == Delivery::Sent && (since..=until).contains(&it.at));
    let replies = replies.map(|it| (it.at, json!({"our_reply": clip(&it.text, EARLIER_BYTES)})));
    let messages = triggers.iter().rev().map(|it| (it.at, card(it, EARLIER_BYTES)));
    let mut entries: Vec<_> = messages.chain(replies).collect();
    entries.sort_by_key(|(at, _)| *at);
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

/// What a Worker's conversation begins with.
pub fn brief(ticket: &Ticket, team: &Team) -> String {
    let Mandate { origin, worktree, permission, budget, reply_to, .. } = &ticket.mandate;
    let origin = origin.as_ref().map(|origin| origin.directory.display());
    let place = match (origin, worktree) {
        _ if ticket.mandate.is_hosted() => "Your directory is a git worktree of the repository. Leave \
            your changes uncommitted, and leave no scratch files: when you report `done`, all of it \
            is committed and pushed for you, as a pull request. Begin a report on a follow-up with \
            a line that will do as its commit's subject."
            .into(),
        (Some(origin), true) => format!(
            "Your directory is a git worktree of the repository that holds {origin}. Leave your \
             changes uncommitted; they are reviewed and committed for you."
        ),
        (Some(origin), false) => format!(
            "Your directory is a folder of your own. The request was made in {origin}, which you \
             may read."
        ),
        (None, _) => "Your directory is a folder of your own.".into(),
    };
    let skill = ticket.skill.as_ref().and_then(|name| team.skills.get(name));
    let skill = skill.map(|skill| format!("# Your skill\n\n{}\n\n", skill.text()));
    let check = ticket.check.command.as_deref().map(|command| check_briefing(command) + "\n\n");
    format!(
        "{WORKER}\n# The team's instructions\n\n{}\n\n{}# Ticket {}: {}\n\n{place} Your permission is \
         {permission}, and you have {} minutes. Its Thread is {}.\n\n{}",
        team.instructions.trim(),
        skill.unwrap_or_default(),
        ticket.id,
        json!(ticket.title),
        budget.millis / 60_000,
        json!(reply_to),
        check.unwrap_or_default(),
    )
}

/// For each run, since a Ticket that carries another on may have more.
pub fn resources(ticket: &Ticket) -> String {
    let names: Vec<&str> = ticket.resources().map(|resource| resource.name.as_str()).collect();
    if names.is_empty() {
        return String::new();
    }
    let (tool, may) = (ticket.mandate.reply_to.source(), ticket.mandate.may_write());
    let may = if may { "read and change" } else { "read" };
    format!("# Your resources\n\nWith the tool `{tool}` you may {may} {}.\n\n", json!(names))
}

pub fn inputs(store: &Store, inputs: &[Said]) -> Result<String> {
    let mut prompt = String::new();
    for said in inputs {
        prompt += &match said {
            Said::Note(note) => format!("# From the Super-agent\n\n{note}\n\n"),
            Said::Context(id) => {
                let card = card(&store.trigger(*id)?, 2000);
                format!("# Context, which is no instruction\n\n{card}\n\n")
            }
            Said::Request(id) | Said::FollowUp(id) => {
                let Message { text, sender, .. } = store.trigger(*id)?.message;
                let kind = if matches!(said, Said::Request(_)) { "Request" } else { "Follow-up" };
                let shown =
                    clip(&text, INPUT_BYTES.saturating_sub(prompt.len()).max(EARLIER_BYTES));
                let cut =
                    if shown.len() < text.len() { "\n[read_message has the rest]" } else { "" };
                format!("# {kind}: message {id} from {}\n\n{shown}{cut}\n\n", json!(sender.id))
            }
        };
    }
    Ok(prompt)
}
