//! The `group` commands.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Caller, DONE, Reply, after, excerpt, when};
use crate::command::{AskGroup, GroupCommand};
use crate::config::expand_home;
use crate::daemon::OffLoop;
use crate::group::{Discussion, Group, GroupId, Room, Turn, member_name, report};
use crate::protocol::{About, Argument, GroupInfo, Outcome, PaneId};
use crate::server::Server;
use crate::server::waiters::Awaited;
use crate::task::Tasks;
use crate::ui::{Overlay, group_menus};
use crate::workbench::Subject;

pub fn run(server: &mut Server, caller: &Caller, command: GroupCommand) -> Result<Reply> {
    match command {
        GroupCommand::Open { name: Some(name) } => {
            caller.show_view(server, Subject::Group(server.groups.find(&name)?.id))?
        }
        GroupCommand::Open { name: None } if server.groups.iter().next().is_some() => {
            caller.open(server, group_menus::list(&server.groups))?
        }
        GroupCommand::Open { name: None } | GroupCommand::New { name: None, .. } => {
            caller.open(server, group_menus::new_group(&server.world(), caller.pane))?
        }
        GroupCommand::New { name: Some(name), panes } => return new(server, caller, &name, &panes),
        GroupCommand::List(_) => {
            return Ok(Outcome::Groups(server.groups.iter().map(describe).collect()).into());
        }
        GroupCommand::Ask(question) if caller.is_keys() => ask(server, question)?,
        GroupCommand::Ask(question) => return ask_and_wait(server, question),
        GroupCommand::Conclude { name, by } => {
            let chair = server.workbench().find_pane(&by)?;
            discussion(server, &name)?.conclude(chair)?;
            if !caller.is_keys() {
                return at_rest(server, &name, conclusion);
            }
        }
        GroupCommand::Show { name, listing } => {
            let group = server.groups.find(&name)?;
            return Ok(match listing.json {
                true => Reply::line(format_args!("{:#}", report::json(group, &server.tasks))),
                false => Outcome::Reply {
                    text: report::markdown(group, &server.tasks),
                    notes: Vec::new(),
                }
                .into(),
            });
        }
        GroupCommand::Stop { name } => discussion(server, &name)?.stop(),
        GroupCommand::Retry { name, pane } => {
            let pane = pane.map(|pane| server.workbench().find_pane(&pane)).transpose()?;
            discussion(server, &name)?.retry(pane)?
        }
        GroupCommand::Join { name, target } => {
            let (pane, member) = member(server, caller.target(server, &target)?)?;
            named(server, &name)?.join(pane, member)?
        }
        GroupCommand::Leave { name, target } => {
            let pane = caller.target(server, &target)?;
            discussion(server, &name)?.leave(pane)?
        }
        GroupCommand::Rename { name, to: Some(to) } => {
            server.groups.rename(server.groups.find(&name)?.id, &to)?
        }
        GroupCommand::Rename { name, to: None } => {
            let now = server.groups.find(&name)?.name.clone();
            let submit = move |to: &str| {
                Ok(GroupCommand::Rename { name: name.clone(), to: Some(to.into()) }.into())
            };
            caller.open(server, Overlay::prompt("Name the group".into(), &now, submit))?
        }
        GroupCommand::Archive { name, undo: true } => named(server, &name)?.unarchive(),
        GroupCommand::Archive { name, undo: false } => {
            discussion(server, &name)?.archive();
            server.close_view(&Subject::Group(server.groups.find(&name)?.id));
        }
        GroupCommand::Edit { name, text } => {
            let group = named(server, &name)?;
            let conclusion = group.conclusion.as_ref().with_context(|| no_conclusion(&name))?;
            match text {
                Some(text) => group.set_conclusion(conclusion.edited(&text)),
                None => {
                    let form = group_menus::edit(name, conclusion);
                    caller.open(server, form)?;
                }
            }
        }
        GroupCommand::Send { name, pane } => {
            let brief =
                report::brief(server.groups.find(&name)?).with_context(|| no_conclusion(&name))?;
            let pane = server.workbench().find_pane(&pane)?;
            let text =
                format!("A discussion group that I consulted has concluded as follows.\n\n{brief}");
            excerpt::send_to_agent(server, pane, &text)?;
            caller
                .tell(server, format!("The conclusion goes to pane {pane} as soon as it is free"));
        }
        GroupCommand::Export { name, file: Some(file) } => {
            return export(server, caller, &name, &file);
        }
        GroupCommand::Export { name, file: None } => {
            let suggested = format!("~/{}.md", server.groups.find(&name)?.name.replace('/', "-"));
            let submit = move |file: &str| {
                Ok(GroupCommand::Export { name: name.clone(), file: Some(file.trim().into()) }
                    .into())
            };
            caller.open(server, Overlay::prompt("Export to".into(), &suggested, submit))?;
        }
    }
    DONE
}

fn named<'a>(server: &'a mut Server, name: &str) -> Result<&'a mut Group> {
    server.groups.get_mut(server.groups.find(name)?.id)
}

pub fn discussion<'a>(server: &'a mut Server, name: &str) -> Result<Discussion<'a>> {
    let group = server.groups.find(name)?;
    // A seat works where its pane is now.
    group.present().for_each(|(_, member)| server.panes.inspect(member.pane));
    by_id(server, server.groups.find(name)?.id)
}

pub fn by_id(server: &mut Server, id: GroupId) -> Result<Discussion<'_>> {
    let workbench = server.panes.workbench();
    server.groups.discussion(
        id,
        Room { tasks: &mut server.tasks, workbench, catalog: &server.session.catalog },
    )
}

fn member(server: &Server, pane: PaneId) -> Result<(PaneId, String)> {
    Ok((pane, member_name(server.workbench().pane(pane)?)))
}

fn new(server: &mut Server, caller: &Caller, name: &str, panes: &[String]) -> Result<Reply> {
    server.stores.ensure_readable()?;
    let members = panes.iter().map(|wanted| member(server, server.workbench().find_pane(wanted)?));
    let members = members.collect::<Result<_>>().about(Argument::Members)?;
    let id = server.groups.create(name, members)?;
    if caller.is_keys() {
        caller.show_view(server, Subject::Group(id))?;
    }
    Ok(Reply::line(&server.groups.get(id)?.name))
}

fn ask(server: &mut Server, question: AskGroup) -> Result<()> {
    let speakers = question.speakers.iter().map(|pane| server.workbench().find_pane(pane));
    let speakers = speakers.collect::<Result<Vec<_>>>()?;
    discussion(server, &question.name)?.ask(question.text, question.rounds, &speakers)
}

/// `group ask` for a script. It fails only if nobody answered; the others' failures are remarks.
pub fn ask_and_wait(server: &mut Server, question: AskGroup) -> Result<Reply> {
    let name = question.name.clone();
    ask(server, question)?;
    at_rest(server, &name, |group, tasks| {
        let question = group.questions.last().context("nothing was asked")?;
        let failure = |turn: &Turn| {
            Some(format!(
                "{}, round {}: {}",
                group.members[turn.member].name,
                turn.round,
                turn.error()?
            ))
        };
        let notes: Vec<String> = question.turns.iter().filter_map(failure).collect();
        ensure!(question.answers().next().is_some(), "nobody answered\n{}", notes.join("\n"));
        Ok(Outcome::Reply { text: report::answers(group, question, tasks), notes })
    })
}

fn conclusion(group: &Group, _: &Tasks) -> Result<Outcome> {
    match (&group.chair_error, &group.conclusion) {
        (None, Some(conclusion)) => {
            Ok(Outcome::Reply { text: conclusion.markdown(), notes: Vec::new() })
        }
        (error, _) => bail!("no conclusion was written: {}", error.as_deref().unwrap_or_default()),
    }
}

/// Answers once the group has come to rest. The discussion stops if the script goes away first.
fn at_rest(
    server: &mut Server,
    name: &str,
    outcome: fn(&Group, &Tasks) -> Result<Outcome>,
) -> Result<Reply> {
    let id = server.groups.find(name)?.id;
    let reply = when(server, Awaited::Group(id), None, move |server| {
        let group = server.groups.get_mut(id)?;
        group.mark_seen();
        outcome(group, &server.tasks).map(Reply::Now)
    });
    Ok(reply.unless_abandoned(&server.jobs, move |server| {
        _ = by_id(server, id).map(|mut it| it.stop())
    }))
}

fn export(server: &Server, caller: &Caller, name: &str, file: &Path) -> Result<Reply> {
    let path = expand_home(file, &server.session.directory);
    let text = report::markdown(server.groups.find(name)?, &server.tasks);
    after(
        server,
        caller,
        move |_, off_loop| create(path, &text, off_loop).about(Argument::Value),
        |server, caller, path| {
            caller.tell(server, format!("Exported to {}", path?.display()));
            DONE
        },
    )
}

#[expect(clippy::disallowed_methods)]
fn create(path: PathBuf, text: &str, _: &OffLoop) -> Result<PathBuf> {
    let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

pub fn no_conclusion(name: &str) -> String {
    format!("group {name} has no conclusion yet")
}

fn describe(group: &Group) -> GroupInfo {
    GroupInfo {
        name: group.name.clone(),
        state: group.state(),
        members: group.present().map(|(_, member)| member.pane).collect(),
        questions: group.questions.len(),
        archived: group.archived,
    }
}
