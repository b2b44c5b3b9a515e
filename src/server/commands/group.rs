//! The `group` commands.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Caller, Identity};
use crate::command::{AskGroup, GroupCommand};
use crate::config::expand_home;
use crate::group::{Group, GroupId, report};
use crate::protocol::{GroupInfo, Outcome};
use crate::server::Server;
use crate::task::Runs;
use crate::ui::{Overlay, group_menus};
use crate::workbench::Subject;

impl Server {
    pub(super) fn group_command(
        &mut self,
        command: GroupCommand,
        caller: Caller,
    ) -> Result<Outcome> {
        match command {
            GroupCommand::Open { name: Some(name) } => {
                _ = self.show_view(
                    Subject::Group(self.groups.find(&name)?.id),
                    caller.pane,
                    caller.client,
                )?
            }
            GroupCommand::Open { name: None } if self.groups.iter().next().is_some() => {
                self.open(caller, group_menus::list(&self.groups))?
            }
            GroupCommand::Open { name: None } | GroupCommand::New { name: None, .. } => {
                self.open(caller, group_menus::new_group(&self.world(), caller.pane))?
            }
            GroupCommand::New { name: Some(name), panes } => {
                return self.new_group(&name, &panes, caller);
            }
            GroupCommand::List(_) => {
                return Ok(Outcome::Groups(self.groups.iter().map(describe).collect()));
            }
            GroupCommand::Ask(question) => _ = self.ask_group(question)?,
            GroupCommand::Conclude { name, by } => {
                self.conclude(self.groups.find(&name)?.id, self.workbench.find_pane(&by)?)?
            }
            GroupCommand::Show { name, listing } => {
                let group = self.groups.find(&name)?;
                return Ok(match listing.json {
                    true => Outcome::Text(format!("{:#}\n", report::json(group, &self.runs))),
                    false => Outcome::Reply {
                        text: report::markdown(group, &self.runs),
                        notes: Vec::new(),
                    },
                });
            }
            GroupCommand::Stop { name } => self.stop_group(self.groups.find(&name)?.id)?,
            GroupCommand::Retry { name, pane } => {
                self.retry_members(self.groups.find(&name)?.id, pane.as_deref())?
            }
            GroupCommand::Join { name, target } => {
                let pane = self.target(&target, caller)?;
                let member = self.member_name(pane)?;
                self.named_group(&name)?.join(pane, member)?;
            }
            GroupCommand::Leave { name, target } => {
                let group = self.groups.find(&name)?;
                self.remove_member(
                    group.id,
                    group.member_in(self.target(&target, caller)?)?,
                    "it left the group",
                )?;
            }
            GroupCommand::Rename { name, to: Some(to) } => {
                self.named_group(&name)?.name =
                    self.groups.check_name(&to, Some(self.groups.find(&name)?.id))?;
            }
            GroupCommand::Rename { name, to: None } => {
                let now = self.groups.find(&name)?.name.clone();
                let submit = move |to: &str| {
                    Ok(GroupCommand::Rename { name: name.clone(), to: Some(to.into()) }.into())
                };
                self.open(caller, Overlay::prompt("Name the group".into(), &now, submit))?;
            }
            GroupCommand::Archive { name, undo: true } => self.named_group(&name)?.archived = false,
            GroupCommand::Archive { name, undo: false } => {
                self.archive(self.groups.find(&name)?.id)?
            }
            GroupCommand::Edit { name, text } => {
                let group = self.named_group(&name)?;
                let conclusion = group.conclusion.as_ref().with_context(|| no_conclusion(&name))?;
                match text {
                    Some(text) => group.set_conclusion(conclusion.edited(&text)),
                    None => {
                        let form = group_menus::edit(name, conclusion);
                        self.open(caller, form)?;
                    }
                }
            }
            GroupCommand::Send { name, pane } => {
                let brief = report::brief(self.groups.find(&name)?)
                    .with_context(|| no_conclusion(&name))?;
                let pane = self.workbench.find_pane(&pane)?;
                self.send_to_agent(
                    pane,
                    format!(
                        "A discussion group that I consulted has concluded as follows.\n\n{brief}"
                    ),
                )?;
                self.terminal_of(caller)
                    .map(|client| {
                        client.tell(format!(
                            "The conclusion goes to pane {pane} as soon as it is free"
                        ))
                    })
                    .ok();
            }
            GroupCommand::Export { name, file: Some(file) } => self.export(&name, &file, caller)?,
            GroupCommand::Export { name, file: None } => {
                let suggested = format!("~/{}.md", self.groups.find(&name)?.name.replace('/', "-"));
                let submit = move |file: &str| {
                    Ok(GroupCommand::Export { name: name.clone(), file: Some(file.trim().into()) }
                        .into())
                };
                self.open(caller, Overlay::prompt("Export to".into(), &suggested, submit))?;
            }
        }
        Ok(Outcome::Done)
    }

    fn named_group(&mut self, name: &str) -> Result<&mut Group> {
        self.groups.get_mut(self.groups.find(name)?.id)
    }

    fn new_group(&mut self, name: &str, panes: &[String], caller: Caller) -> Result<Outcome> {
        self.check_store()?;
        let member = |wanted: &String| {
            self.workbench.find_pane(wanted).and_then(|pane| Ok((pane, self.member_name(pane)?)))
        };
        let id = self.groups.create(name, panes.iter().map(member).collect::<Result<_>>()?)?;
        if caller.identity == Identity::Keys {
            self.show_view(Subject::Group(id), caller.pane, caller.client)?;
        }
        Ok(Outcome::Text(format!("{}\n", self.groups.get(id)?.name)))
    }

    fn ask_group(&mut self, question: AskGroup) -> Result<GroupId> {
        let speakers = question
            .speakers
            .iter()
            .map(|pane| self.workbench.find_pane(pane))
            .collect::<Result<Vec<_>>>()?;
        let group = self.named_group(&question.name)?;
        group.ask(question.text, question.rounds, &speakers)?;
        let id = group.id;
        self.advance_group(id);
        Ok(id)
    }

    /// `group ask`. It fails only if nobody answered; the others' failures are remarks.
    pub(in crate::server) fn ask_group_and_wait(&mut self, question: AskGroup) -> Result<()> {
        let id = self.ask_group(question)?;
        self.answer_at_rest(id, |group, runs| {
            let question = group.questions.last().context("nothing was asked")?;
            let failure = |turn: &crate::group::Turn| {
                Some(format!(
                    "{}, round {}: {}",
                    group.members[turn.member].name,
                    turn.round,
                    turn.error()?
                ))
            };
            let notes: Vec<String> = question.turns.iter().filter_map(failure).collect();
            ensure!(question.answers().next().is_some(), "nobody answered\n{}", notes.join("\n"));
            Ok(Outcome::Reply { text: report::answers(group, question, runs), notes })
        });
        Ok(())
    }

    pub(super) fn conclude_and_wait(&mut self, name: &str, by: &str) -> Result<()> {
        let id = self.groups.find(name)?.id;
        self.conclude(id, self.workbench.find_pane(by)?)?;
        self.answer_at_rest(id, |group, _| match (&group.chair_error, &group.conclusion) {
            (None, Some(conclusion)) => {
                Ok(Outcome::Reply { text: conclusion.markdown(), notes: Vec::new() })
            }
            (error, _) => {
                anyhow::bail!("no conclusion was written: {}", error.as_deref().unwrap_or_default())
            }
        });
        Ok(())
    }

    /// The discussion stops if the script goes away first.
    fn answer_at_rest(&mut self, id: GroupId, outcome: fn(&Group, &Runs) -> Result<Outcome>) {
        let reply = self.reply_later_or(move |server| _ = server.stop_group(id));
        self.when_group_rests(id, move |server| {
            let Ok(group) = server.groups.get_mut(id) else { return };
            group.unseen = false;
            reply.send(outcome(group, &server.runs).map_err(|error| format!("{error:#}"))).ok();
        });
    }

    fn retry_members(&mut self, id: GroupId, pane: Option<&str>) -> Result<()> {
        let only = pane
            .map(|pane| self.groups.get(id)?.member_in(self.workbench.find_pane(pane)?))
            .transpose()?;
        let group = self.groups.get_mut(id)?;
        ensure!(
            !group.archived && group.chairing.is_none(),
            "group {} is archived or concluding",
            group.name
        );
        let question = group.questions.last_mut().context("nothing has been asked yet")?;
        let failed = question
            .turns
            .iter()
            .filter(|turn| turn.error().is_some() && group.members[turn.member].present);
        let failed: Vec<_> = failed
            .filter(|turn| only.is_none_or(|only| only == turn.member))
            .map(|turn| (turn.member, turn.round))
            .collect();
        ensure!(!failed.is_empty(), "there is no missing answer to ask for again");
        question.halted = false;
        failed.into_iter().for_each(|(member, round)| self.begin_group_turn(id, member, round));
        self.advance_group(id);
        Ok(())
    }

    fn archive(&mut self, id: GroupId) -> Result<()> {
        self.stop_group(id)?;
        let group = self.groups.get_mut(id)?;
        (group.archived, group.unseen) = (true, false);
        (0..group.members.len()).for_each(|member| self.dismiss_seat(id, member));
        if let Some(view) = self.workbench.view_of(&Subject::Group(id)) {
            self.close_pane(view);
        }
        Ok(())
    }

    fn export(&mut self, name: &str, file: &Path, caller: Caller) -> Result<()> {
        let (path, text) = (
            expand_home(file, &self.directory),
            report::markdown(self.groups.find(name)?, &self.runs),
        );
        let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot create {}", path.display()))?;
        self.terminal_of(caller)
            .map(|client| client.tell(format!("Exported to {}", path.display())))
            .ok();
        Ok(())
    }
}

fn no_conclusion(name: &str) -> String {
    format!("group {name} has no conclusion yet")
}

fn describe(group: &Group) -> GroupInfo {
    let members = group.present().map(|(_, member)| member.pane).collect();
    GroupInfo {
        name: group.name.clone(),
        state: group.state(),
        members,
        questions: group.questions.len(),
        archived: group.archived,
    }
}
