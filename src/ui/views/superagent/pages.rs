//! The panel's pages, each a plain function of the world.

use std::collections::BTreeSet;

use super::{search, settings};
use crate::command::SuperCommand;
use crate::protocol::report::State;
use crate::superagent::clock_time;
use crate::superagent::engine::clip;
use crate::superagent::model::*;
use crate::superagent::wire::{Board, Power};
use crate::ui::picker::Cell;
use crate::ui::views::World;
use crate::ui::views::status::section::{Row, Section};
use crate::ui::views::status::superagent::switch;
use crate::ui::{Overlay, Step};

const LATEST: usize = 5;
const DETAIL: usize = 300;

pub struct Page {
    pub name: &'static str,
    pub help: &'static str,
    pub sections: fn(&World) -> Vec<Section>,
}

pub const PAGES: [Page; 6] = [
    Page {
        name: "Overview",
        help: "What needs you, then how the Super-agent is doing. There is one for all your \
            sessions. A pause holds back the Router, new Workers and replies; messages are still \
            recorded.",
        sections: overview,
    },
    Page {
        name: "Messages",
        help: "Each message, with who decided about it and why. Code decides first, by the sender \
            and the keywords, and then the Router. `s` makes a request of one that started nothing.",
        sections: messages,
    },
    Page {
        name: "Tickets",
        help: "A Ticket is accepted work, with one Worker and a Mandate that never widens. Enter \
            shows its live steps, `a` writes to its Worker, `t` takes it over in a pane, and `c` \
            ends it and frees its worktree.",
        sections: tickets,
    },
    Page {
        name: "Threads",
        help: "A Thread is one conversation. Tickets subscribe to Threads: there, an admitted \
            person's words are follow-ups, and anyone else's are only context.",
        sections: threads,
    },
    Page {
        name: "Settings",
        help: "The [super] table of config.toml.",
        sections: settings::sections,
    },
    Page {
        name: "Search",
        help: "`/` finds the Tickets and messages that have all of the words, however old they are. \
            The other pages hold what is open, and the last 100 of each kind.",
        sections: search::sections,
    },
];

pub fn ticket_of(row: &Row) -> Option<u64> {
    row.id.strip_prefix("ticket ")?.split(' ').next()?.parse().ok()
}

pub fn stage(stage: Stage) -> Cell {
    let state = match stage {
        Stage::Working => State::Working,
        Stage::Question | Stage::Review => State::Blocked,
        Stage::Stuck => State::Error,
        Stage::Submitted | Stage::Done => State::Done,
        Stage::Queued | Stage::TakenOver | Stage::Stopped => State::Idle,
    };
    Cell::State(state, stage.to_string())
}

fn one_line(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() > DETAIL { format!("{}…", clip(&line, DETAIL)) } else { line }
}

pub fn ticket_row(it: &Ticket) -> Row {
    let ticket = it.id;
    let route = it.site.as_ref().map(|site| site.route.to_string()).unwrap_or_default();
    let cells = [
        Cell::Plain(format!("{ticket} {}", it.title)),
        stage(it.stage),
        Cell::Muted(it.mandate.sender.label()),
        Cell::Key(route),
    ];
    let detail = if it.stage.is_open() { one_line(&it.note) } else { String::new() };
    let detail = match it.current_check().and_then(Check::label) {
        Some(verdict) if it.stage.is_open() => format!("({verdict}) {detail}"),
        _ => detail,
    };
    let detail = match &it.proposal {
        Some(pull) if it.stage == Stage::Submitted => format!("Waits on {pull}. {detail}"),
        _ => detail,
    };
    let has_worktree = it.mandate.worktree && it.site.is_some();
    let can_retry =
        it.awaits_reset() || matches!(it.stage, Stage::Stuck | Stage::Stopped | Stage::TakenOver);
    let can_close = !it.stage.is_active() && (it.stage.is_open() || has_worktree);
    let close = format!(
        "Close Ticket {ticket}?{}",
        if has_worktree {
            " Its worktree goes; what was not accepted stays on its branch."
        } else {
            ""
        }
    );
    let actions = [
        (
            has_worktree && it.stage != Stage::Submitted,
            "v",
            "review",
            SuperCommand::Review { ticket },
            None,
        ),
        (can_retry, "r", "retry", SuperCommand::Retry { ticket }, None),
        (it.stage.is_active(), "x", "stop", SuperCommand::Stop { ticket }, None),
        (can_close, "c", "close", SuperCommand::Close { ticket }, Some(close)),
        (it.conversation.is_some(), "t", "take over", SuperCommand::TakeOver { ticket }, None),
    ];
    let row = Row { detail, ..Row::new(format!("ticket {ticket}"), cells) };
    actions.into_iter().filter(|action| action.0).fold(
        row,
        |row, (_, key, meaning, command, ask)| {
            row.on(key, meaning, move |_| match (command.clone().into(), ask.clone()) {
                (command, Some(question)) => Step::Open(Overlay::Confirm { question, command }),
                (command, None) => Step::Run(command),
            })
        },
    )
}

pub fn message_row(trigger: &Trigger, board: &Board) -> Row {
    use Verdict::*;
    let (message, last) = (trigger.id, trigger.decisions.last());
    let ticket = last.and_then(|last| last.ticket).map(|id| format!(" {id}")).unwrap_or_default();
    let verdict = match trigger.verdict() {
        None if board.router_waits_until.is_some() => Cell::State(State::Idle, "waiting".into()),
        None => Cell::State(State::Working, "deciding".into()),
        Some(verdict @ (Held | Unavailable)) => Cell::State(State::Blocked, verdict.to_string()),
        Some(verdict @ (Filtered | Ignored)) => Cell::State(State::Idle, verdict.to_string()),
        Some(verdict) => Cell::State(State::Done, format!("{verdict}{ticket}")),
    };
    let cells = [
        Cell::Plain(format!("{message} {}", one_line(&trigger.message.text))),
        verdict,
        Cell::Muted(trigger.message.sender.label()),
        Cell::Muted(trigger.message.thread.to_string()),
    ];
    let reasons = trigger
        .decisions
        .iter()
        .map(|it| format!("{:?}, under policy {}: {}", it.by, it.policy, one_line(&it.reason)));
    let wait = board.router_waits_until.filter(|_| trigger.candidate.is_some());
    let wait = wait.map(|at| format!("The Router is asked at {}.", clock_time(at)));
    let detail = reasons.chain(wait).collect::<Vec<_>>().join("\n");
    let mut row = Row { detail, ..Row::new(format!("message {message}"), cells) };
    if matches!(trigger.verdict(), Some(Held | Unavailable | WouldAccept | Ignored | Filtered)) {
        row = row.runs("s", "start", SuperCommand::Start { message });
    }
    if trigger.needs_you() || trigger.candidate.is_some() {
        row = row.runs("x", "dismiss", SuperCommand::Dismiss { message });
    }
    row
}

fn reply_row(reply: &Reply) -> Row {
    let state = match &reply.delivery {
        Delivery::Sent => Cell::State(State::Done, "sent".into()),
        Delivery::Dropped(_) => Cell::State(State::Error, "not delivered".into()),
        Delivery::Draft | Delivery::Waiting { .. } => Cell::State(State::Idle, "unsent".into()),
    };
    let (id, about) = match reply.ticket {
        Some(id) => (format!("ticket {id} reply {}", reply.id), format!("Ticket {id}")),
        None => (format!("reply {}", reply.id), format!("Message {}", reply.trigger.unwrap_or(0))),
    };
    // A Ticket's reply can be read whole in the Ticket.
    let detail = if reply.ticket.is_some() { one_line(&reply.text) } else { reply.text.clone() };
    let row = Row::new(id, [Cell::Plain(about), state, Cell::Muted(reply.thread.to_string())]);
    let Delivery::Dropped(reason) = &reply.delivery else { return Row { detail, ..row } };
    let row = Row { detail: format!("{reason}\n{detail}"), ..row };
    let row = row.runs("r", "send again", SuperCommand::Resend { reply: reply.id });
    match reply.needs_you {
        true => row.runs("x", "dismiss", SuperCommand::Discard { reply: reply.id }),
        false => row,
    }
}

fn section(title: &'static str, rows: impl Iterator<Item = Row>) -> Section {
    Section { title, note: String::new(), rows: rows.collect() }
}

/// With what to do next if it is empty.
fn listing(world: &World, title: &'static str, rows: impl Iterator<Item = Row>) -> Section {
    let section = section(title, rows);
    let note = match world.superagent.status.state {
        _ if !section.rows.is_empty() => "",
        Power::On => "none yet; i writes a request",
        _ => "shown while it is on; turn it on from page 1",
    };
    Section { note: note.into(), ..section }
}

fn overview(world: &World) -> Vec<Section> {
    let board = &world.superagent.board;
    let tickets = |wanted: fn(Stage) -> bool| {
        board.tickets.iter().filter(move |ticket| wanted(ticket.stage)).map(ticket_row)
    };
    let message_row = |trigger| message_row(trigger, board);
    let held = board.triggers.iter().filter(|trigger| trigger.needs_you()).map(message_row);
    let dropped = board.replies.iter().filter(|reply| reply.needs_you).map(reply_row);
    let latest = board.replies.iter().rev().filter(|reply| !reply.needs_you).take(LATEST);
    let deciding = board.triggers.iter().filter(|trigger| trigger.candidate.is_some());
    let sections = [
        section("Needs you", tickets(Stage::needs_you).chain(held).chain(dropped)),
        health(world),
        section(
            "Trouble",
            board.faults.iter().map(|(part, fault)| {
                let row =
                    Row::new(format!("fault {part}"), [Cell::State(State::Error, part.clone())]);
                Row { detail: fault.clone(), ..row }.runs("l", "log", SuperCommand::Log)
            }),
        ),
        section("At work", tickets(Stage::is_active).chain(deciding.take(LATEST).map(message_row))),
        section("In pull requests", tickets(|stage| stage == Stage::Submitted)),
        section("Replies", latest.map(reply_row)),
    ];
    sections.into_iter().filter(|section| !section.rows.is_empty()).collect()
}

fn health(world: &World) -> Section {
    let (status, board) = (&world.superagent.status, &world.superagent.board);
    let (row, note) = match (switch(status), status.state) {
        (row, Power::On) => {
            let working = board.tickets.iter().filter(|it| it.stage == Stage::Working).count();
            let (meaning, command) = if status.paused {
                ("resume", SuperCommand::Resume)
            } else {
                ("pause", SuperCommand::Pause)
            };
            let slots = world.config.superagent.slots;
            let note = format!("Router {} · Workers {working}/{slots}", board.router);
            (row.runs("p", meaning, command).runs("l", "log", SuperCommand::Log), note)
        }
        (row, Power::Off) => (row, "Enter turns it on, for all your sessions".into()),
        (row, _) => (row, String::new()),
    };
    Section { title: "Health", note, rows: vec![row] }
}

fn messages(world: &World) -> Vec<Section> {
    let board = &world.superagent.board;
    let rows = board.triggers.iter().rev().map(|trigger| message_row(trigger, board));
    vec![listing(world, "Messages and decisions", rows)]
}

fn tickets(world: &World) -> Vec<Section> {
    let mut tickets: Vec<&Ticket> = world.superagent.board.tickets.iter().rev().collect();
    tickets.sort_by_key(|ticket| (!ticket.stage.needs_you(), !ticket.stage.is_open()));
    vec![listing(world, "Tickets", tickets.into_iter().map(ticket_row))]
}

fn threads(world: &World) -> Vec<Section> {
    let board = &world.superagent.board;
    let mut seen = BTreeSet::new();
    let latest = board.triggers.iter().rev().map(|trigger| &trigger.message.thread);
    let threads = latest.filter(|thread| seen.insert(*thread)).map(|it| thread_row(board, it));
    let open = board.tickets.iter().rev().filter(|ticket| ticket.stage.is_open());
    let subscriptions =
        open.flat_map(|it| it.subscriptions.iter().map(|to| subscription_row(it, to)));
    let subscriptions =
        Some(section("Subscriptions", subscriptions)).filter(|it| !it.rows.is_empty());
    subscriptions.into_iter().chain([listing(world, "Threads", threads)]).collect()
}

fn thread_row(board: &Board, thread: &Thread) -> Row {
    let messages = board.triggers.iter().filter(|it| it.message.thread == *thread);
    let messages = messages.map(|it| (it.at, it.message.sender.label(), &it.message.text));
    let replies = board.replies.iter().filter(|it| it.thread == *thread && !it.is_pending());
    let mut said: Vec<_> =
        messages.chain(replies.map(|it| (it.at, "Super-agent".into(), &it.text))).collect();
    said.sort_by_key(|(at, ..)| *at);
    let last = said[said.len().saturating_sub(3)..].iter();
    let lines = last.map(|(_, who, text)| format!("{who}: {}", one_line(text)));
    let cells = [Cell::Plain(thread.to_string()), Cell::Muted(format!("{} recent", said.len()))];
    Row {
        detail: lines.collect::<Vec<_>>().join("\n"),
        ..Row::new(format!("thread {thread}"), cells)
    }
}

fn subscription_row(ticket: &Ticket, Subscription { thread, context_only }: &Subscription) -> Row {
    let cells = [
        Cell::Plain(format!("{} {}", ticket.id, ticket.title)),
        Cell::Key(thread.to_string()),
        Cell::Muted(if *context_only { "context only" } else { "follow-ups" }.into()),
    ];
    let row = Row::new(format!("ticket {} {thread}", ticket.id), cells);
    if *thread == ticket.mandate.reply_to {
        return row;
    }
    let command = SuperCommand::Unsubscribe { ticket: ticket.id, thread: thread.to_string() };
    row.runs("x", "unsubscribe", command)
}
