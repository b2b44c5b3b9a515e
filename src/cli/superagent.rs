//! The `super` commands that need no session, and the MCP server of the Super-agent's runs.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::mcp::stdio::{self, Declaration, Tools};
use super::print;
use crate::command::{Listing, SecretText, SourceKind, SuperCommand};
use crate::run::channel;
use crate::store::Paths;
use crate::superagent::engine::clip;
use crate::superagent::model::*;
use crate::superagent::service::ToolCall;
use crate::superagent::source::setup;
use crate::superagent::store::Store;
use crate::superagent::switch::Switch;
use crate::superagent::wire::Power;
use crate::superagent::{control, search};

pub fn run(mut command: SuperCommand, paths: Paths) -> Result<()> {
    let switch = Switch::new(paths, None);
    match &mut command {
        SuperCommand::Status(listing) => return status(&switch, *listing),
        SuperCommand::Tickets(listing) => return tickets(&switch, *listing),
        SuperCommand::Messages(listing) => return messages(&switch, *listing),
        SuperCommand::Search { text, listing } => return find(&switch, text, *listing),
        SuperCommand::Test { source, listing } => return test(&switch, *source, *listing),
        SuperCommand::List { list, listing } => {
            let choices = setup::choices(&switch.paths, *list)?;
            return print::list(&choices, *listing, ["VALUE", "NAME"], |choice| {
                [choice.value.clone(), choice.label.clone()]
            });
        }
        SuperCommand::Secret { source, value } => *value = Some(read_secret(*source)?),
        SuperCommand::Send(send) if send.text == "-" => send.text = super::standard_input()?,
        _ => {}
    }
    let text = control::run(&switch, command)?;
    text.map_or(Ok(()), |text| print::text(&(text + "\n")))
}

fn read_secret(source: SourceKind) -> Result<SecretText> {
    if !io::stdin().is_terminal() {
        return super::standard_input().map(SecretText);
    }
    let question = format!("{} {}:", source.title(), source.secret());
    super::prompt::line(&question, false)?.map(SecretText).context("nothing was entered")
}

fn test(switch: &Switch, source: SourceKind, listing: Listing) -> Result<()> {
    let findings = control::test(switch, source);
    match listing.json {
        true => print::json(&findings)?,
        false => {
            print::text(&findings.iter().map(|finding| format!("{finding}\n")).collect::<String>())?
        }
    }
    ensure!(findings.iter().all(|finding| finding.ok), "{} is not ready", source.title());
    Ok(())
}

fn status(switch: &Switch, listing: Listing) -> Result<()> {
    let status = switch.status();
    let text = match status.state {
        _ if listing.json => return print::json(&status),
        Power::On => format!("on: process {}, {}", status.pid.unwrap_or(0), status.facts()),
        Power::Error => format!("error: {}; see {}", status.facts(), status.log.display()),
        state => state.to_string(),
    };
    print::text(&(text + "\n"))
}

fn tickets(switch: &Switch, listing: Listing) -> Result<()> {
    #[derive(Serialize)]
    struct Row {
        id: u64,
        title: String,
        state: Stage,
        note: String,
        directory: Option<PathBuf>,
        route: Option<String>,
        mandate: Mandate,
        spent: Effort,
        subscriptions: Vec<Subscription>,
        proposal: Option<Thread>,
        check: Option<Check>,
        replies: Vec<Reply>,
    }
    let Some(store) = Store::existing(&switch.store())? else {
        return print::list::<(), 0>(&[], listing, [], |()| []);
    };
    let (tickets, mut replies) = (store.tickets()?, BTreeMap::<_, Vec<Reply>>::new());
    for reply in store.replies()? {
        replies.entry(reply.ticket).or_default().push(reply);
    }
    let is_running = switch.is_running();
    let row = |ticket: Ticket| Row {
        id: ticket.id,
        check: ticket.current_check().filter(|check| check.state.is_some()).cloned(),
        title: ticket.title,
        // A crash leaves it so in the store until the next start.
        state: if ticket.stage == Stage::Working && !is_running {
            Stage::Queued
        } else {
            ticket.stage
        },
        note: ticket.note,
        route: ticket.site.as_ref().map(|site| site.route.to_string()),
        directory: ticket.site.map(|site| site.directory),
        mandate: ticket.mandate,
        spent: ticket.spent,
        subscriptions: ticket.subscriptions,
        proposal: ticket.proposal,
        replies: replies.remove(&Some(ticket.id)).unwrap_or_default(),
    };
    let rows: Vec<Row> = tickets.into_iter().map(row).collect();
    print::list(&rows, listing, ["ID", "STATE", "FOR", "TITLE", "NOTE"], |row| {
        let verdict = row.check.as_ref().and_then(Check::label).map(|label| format!("({label}) "));
        let note = verdict.unwrap_or_default() + clip(&row.note, 80);
        let sender = row.mandate.sender.id.clone();
        [row.id.to_string(), row.state.to_string(), sender, row.title.clone(), note]
    })
}

fn messages(switch: &Switch, listing: Listing) -> Result<()> {
    let store = Store::existing(&switch.store())?;
    let triggers = store.map(|store| store.triggers()).transpose()?.unwrap_or_default();
    print::list(&triggers, listing, ["ID", "FROM", "TEXT", "DECISION", "REASON"], |trigger| {
        let Message { sender, text, .. } = &trigger.message;
        let verdict = trigger.verdict().map_or("waiting".into(), |verdict| verdict.to_string());
        let reason = trigger.decisions.last().map(|it| it.reason.clone()).unwrap_or_default();
        [trigger.id.to_string(), sender.id.clone(), clip(text, 50).into(), verdict, reason]
    })
}

fn find(switch: &Switch, text: &str, listing: Listing) -> Result<()> {
    let found = search::search(&switch.store(), text)?;
    if found.is_cut {
        print::remark(format!("only the newest {} of each kind are shown", search::MAX_MATCHES));
    }
    print::list(&found.matches, listing, ["KIND", "ID", "TEXT"], |it| {
        [format!("{:?}", it.kind).to_lowercase(), it.id.to_string(), it.excerpt.clone()]
    })
}

/// `role` only chooses what is offered. What may be called follows from the channel.
pub fn serve_tools(role: String, channel: PathBuf) -> Result<()> {
    stdio::serve(Relay { role, channel })
}

struct Relay {
    role: String,
    channel: PathBuf,
}

impl Tools for Relay {
    fn declare(&self) -> Vec<Declaration> {
        #[derive(Deserialize)]
        struct File {
            router: Vec<Declaration>,
            worker: Vec<Declaration>,
            both: Vec<Declaration>,
            lark: Vec<Declaration>,
        }
        let file: File = toml::from_str(include_str!("../../assets/superagent/tools.toml"))
            .expect("assets/superagent/tools.toml declares tools");
        match self.role.as_str() {
            "router" => [file.router, file.both].concat(),
            "lark-worker" => [file.worker, file.both, file.lark].concat(),
            _ => [file.worker, file.both].concat(),
        }
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<String> {
        let call: ToolCall = serde_json::from_value(json!({"tool": name, "input": arguments}))
            .with_context(|| format!("{name} cannot be called so"))?;
        channel::call(&self.channel, &call).await
    }
}
