//! Accepting and undoing, for hand-offs and worktrees, and what is left to do after either.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Caller;
use super::later::Owed;
use crate::command::{Command, HandoffCommand, WorktreeCommand};
use crate::git::{Merge, some_names};
use crate::handoff::{Accepted, Site};
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::protocol::{Environment, Outcome};
use crate::server::Server;
use crate::ui::handoffs;
use crate::worktree::{Landed, Receipt, Recovery, Worktree};

/// Work on worktrees that nobody waits for, and the commands that must not overtake it.
#[derive(Default)]
pub struct Upkeep {
    /// Interrupted accepts are being finished or rolled back.
    recovering: bool,
    /// How many accepted hand-offs' worktrees are being removed.
    removals: usize,
    waiting: Vec<Waiting>,
}

struct Waiting {
    command: Command,
    owed: Owed,
    environment: Option<Environment>,
}

impl Upkeep {
    pub(super) fn holds_back(&self, command: &Command) -> bool {
        match command {
            Command::Handoff(HandoffCommand::New(_) | HandoffCommand::Form(_))
            | Command::Worktree(WorktreeCommand::New) => false,
            Command::Handoff(HandoffCommand::Undo { .. } | HandoffCommand::Pane { .. })
            | Command::Worktree(_) => self.recovering || self.removals > 0,
            Command::Handoff(_) => self.recovering,
            _ => false,
        }
    }
}

/// What the disk says of a hand-off at the start.
struct Found {
    id: HandoffId,
    receipt: Option<Receipt>,
    is_half_removed: bool,
}

impl Server {
    pub(super) fn put_off(&mut self, command: Command, caller: Caller) {
        if self.upkeep.removals > 0 {
            self.progress(caller, "Waiting until an accepted worktree is removed…");
        }
        let owed = self.owe(caller);
        let environment = self.sent_environment.clone();
        self.upkeep.waiting.push(Waiting { command, owed, environment });
    }

    fn take_up_waiting(&mut self) {
        self.changed = true;
        for Waiting { command, owed, environment } in std::mem::take(&mut self.upkeep.waiting) {
            self.sent_environment = environment;
            self.progress = owed.progress.clone();
            self.execute_for(owed, command);
        }
        self.sent_environment = None;
        self.progress = None;
    }

    /// Ends the accepts that a server's death cut short, and brings the hand-offs in step.
    pub(in crate::server) fn recover_accepts(&mut self) {
        let store = self.worktrees();
        let kept = self.handoffs.iter().filter(|it| it.acceptance != Acceptance::Discarded);
        let sites: Vec<_> = kept.filter_map(|it| Some((it.id, it.site.clone()?))).collect();
        let look = move || {
            let recoveries = store.recover();
            let find = |(id, site): (HandoffId, Site)| Found {
                id,
                receipt: site.receipt(&store).ok().flatten(),
                is_half_removed: site.worktree(&store).ok().flatten().is_some_and(|it| it.partial),
            };
            (recoveries, sites.into_iter().map(find).collect::<Vec<_>>())
        };
        self.upkeep.recovering = true;
        self.jobs.background(look, |server, (recoveries, found)| {
            server.upkeep.recovering = false;
            for found in found {
                server.catch_up(found, &recoveries).ok();
            }
            let describe = |recovery: &Result<Recovery>| match recovery {
                Ok(recovery) => recovery.to_string(),
                Err(error) => format!("{error:#}"),
            };
            if !recoveries.is_empty() {
                let all: Vec<_> = recoveries.iter().map(describe).collect();
                server.report(anyhow::Error::msg(all.join(". ")));
                server.look_again();
            }
            server.take_up_waiting();
        });
    }

    fn catch_up(&mut self, found: Found, recoveries: &[Result<Recovery>]) -> Result<()> {
        let Found { id, receipt, is_half_removed } = found;
        let handoff = self.handoffs.get(id)?;
        let key = handoff.site()?.receipt_key();
        let recovery = recoveries.iter().flatten().find(|it| Some(&it.key) == key.as_ref());
        let news = receipt.filter(|receipt| handoff.lags_behind(receipt));
        if let Some(receipt) = &news {
            self.handoffs.get_mut(id)?.catch_up_with(receipt);
        }
        if let Some(recovery) = recovery {
            let handoff = self.handoffs.get_mut(id)?;
            handoff.recovery = Some(recovery.to_string());
            handoff.unseen = true;
        }
        let is_accepted = self.handoffs.get(id)?.acceptance == Acceptance::Accepted;
        if is_accepted && (news.is_some() || is_half_removed) {
            self.remove_if_spent(id)?;
        }
        Ok(())
    }

    pub(super) fn accept_handoff(
        &mut self,
        id: HandoffId,
        reviewed: Option<String>,
        caller: Caller,
    ) -> Result<()> {
        let store = self.worktrees();
        let handoff = self.handoffs.get_mut(id)?;
        handoff.ensure_open()?;
        let site = handoff.site()?.clone();
        let (subject, message) = (handoff.subject(), handoff.commit_message());
        let result = handoff.result.clone();
        handoff.closing = true;
        let accept =
            move || Ok(site.accept(subject, &message, result, reviewed.as_deref(), &store));
        self.answer_after(caller, accept, move |server, accepted| {
            server.look_again();
            let handoff = server.handoffs.get_mut(id)?;
            handoff.closing = false;
            let Accepted { landed, result, order } = accepted?;
            handoff.accept_ended(&landed.merge, result);
            let Some(order) = order else { return Ok(Outcome::Text("Accepted\n".into())) };
            let said = merged(landed, &order.checkout)?;
            handoff.merged_by(&order);
            server.remove_if_spent(id)?;
            Ok(Outcome::Text(said + "\n"))
        });
        Ok(())
    }

    /// An accepted hand-off's worktree goes if it holds nothing else and no pane is in it. One that
    /// cannot be removed stays in the list of worktrees.
    fn remove_if_spent(&mut self, id: HandoffId) -> Result<()> {
        let (site, store) = (self.handoffs.get(id)?.site()?.clone(), self.worktrees());
        let is_spent = |it: &Worktree| it.loss().is_ok_and(|loss| loss.is_empty());
        let ended = |server: &mut Self| {
            server.upkeep.removals -= 1;
            server.take_up_waiting();
        };
        self.upkeep.removals += 1;
        self.jobs.background(
            move || site.worktree(&store).ok().flatten().filter(is_spent),
            move |server, spent| match spent {
                Some(spent) if server.panes_in(&spent.path).is_empty() => {
                    server.remove_worktree(spent, move |server, _| ended(server))
                }
                _ => ended(server),
            },
        );
        Ok(())
    }

    pub(super) fn undo_handoff(&mut self, id: HandoffId, caller: Caller) -> Result<()> {
        let (store, settings) = (self.worktrees(), self.config.worktree.clone());
        let handoff = self.handoffs.get_mut(id)?;
        handoff.ensure_accepted()?;
        let site = handoff.site()?.clone();
        if site.branch.is_none() {
            handoff.reopen();
            let said =
                format!("Hand-off {id} is open again. It works in place, so no file changed\n");
            let owed = self.owe(caller);
            self.pay(owed, Ok(Outcome::Text(said)));
            self.look_again();
            return Ok(());
        }
        let (brief, message) = (handoff.brief.clone(), handoff.commit_message());
        handoff.closing = true;
        let undo = move || {
            let receipt = site.receipt(&store)?.filter(|receipt| !receipt.undone);
            let receipt = receipt.with_context(|| {
                format!(
                    "hand-off {id} was accepted too long ago to undo; `handoff diff` may show it"
                )
            })?;
            let said = taken_back(store.undo(&receipt)?, &receipt.order.checkout)?;
            let remade = match store.source_of(&receipt.order) {
                Ok(Some(_)) => None,
                _ => {
                    let preparation = settings.preparation(&brief.directory);
                    let name = format!("handoff-{id}");
                    Some(Site::remake(&brief, &name, &preparation, &receipt, &message, &store))
                }
            };
            anyhow::Ok((said, remade))
        };
        self.progress(caller, &format!("Undoing hand-off {id}…"));
        self.answer_after(
            caller,
            move || Ok(undo()),
            move |server, undone| {
                server.look_again();
                let handoff = server.handoffs.get_mut(id)?;
                handoff.closing = false;
                let (said, remade) = undone?;
                handoff.reopen();
                let mut lack = String::new();
                match remade {
                    Some(Ok(remade)) => handoff.move_to(remade),
                    Some(Err(error)) => lack = format!(", but without a worktree: {error:#}"),
                    None => {}
                }
                Ok(Outcome::Text(format!("{said}; hand-off {id} is open again{lack}\n")))
            },
        );
        Ok(())
    }

    pub(super) fn accept_worktree(
        &mut self,
        name: String,
        reviewed: Option<String>,
        near: PathBuf,
        caller: Caller,
    ) {
        let store = self.worktrees();
        let open = self.handoffs.iter().filter(|it| it.acceptance == Acceptance::Pending);
        let sites: Vec<_> = open.filter_map(|it| Some((it.id, it.site.clone()?))).collect();
        let accept = move || {
            let mut worktree = store.find(&name, &near)?;
            // Its view would go on showing one diff, and accepting would merge another.
            if let Some((id, _)) = sites.iter().find(|(_, site)| site.is_in(&worktree)) {
                bail!("that is the work of hand-off {id}; accept the hand-off instead");
            }
            Ok((worktree.accept_files(reviewed.as_deref()), worktree))
        };
        self.answer_after(caller, accept, |server, (landed, worktree)| {
            server.look_again();
            let said = merged(landed?, &worktree.origin)?;
            server.close_accepted_ticket(&worktree.path);
            Ok(Outcome::Text(said + "\n"))
        });
    }

    pub(super) fn undo_worktree(&mut self, name: String, near: PathBuf, caller: Caller) {
        let (store, settings) = (self.worktrees(), self.config.worktree.clone());
        let undo = move || {
            let receipt = store.last_accept(&name, &near)?;
            let order = &receipt.order;
            let said = taken_back(store.undo(&receipt)?, &order.checkout)?;
            let remake = || {
                let is_gone = store.source_of(order)?.is_none();
                let Some(source) = order.source.as_ref().filter(|_| is_gone) else {
                    return Ok(String::new());
                };
                let preparation = settings.preparation(&order.checkout);
                let mut worktree = store.create(&order.checkout, &source.name, &preparation)?;
                worktree.take_up(&receipt, &preparation)?;
                anyhow::Ok(format!("; the work is in worktree {} again", worktree.name))
            };
            let place = remake().unwrap_or_else(|error| {
                format!("; the work is only in commit {}, with no worktree: {error:#}", order.work)
            });
            Ok(format!("{said}{place}\n"))
        };
        self.answer_after(caller, undo, |server, said| {
            server.look_again();
            Ok(Outcome::Text(said))
        });
    }
}

fn merged(landed: Landed, checkout: &Path) -> Result<String> {
    let (files, aside) = counted(landed)?;
    Ok(format!("Merged {files} into {}{aside}", checkout.display()))
}

fn taken_back(landed: Landed, checkout: &Path) -> Result<String> {
    let (files, aside) = counted(landed)?;
    Ok(format!("Changed {files} back in {}{aside}", checkout.display()))
}

/// How many files changed, and the end of the sentence. A conflict is an error.
fn counted(Landed { merge, aside }: Landed) -> Result<(String, String)> {
    let files = match merge {
        Merge::Done(files) => handoffs::files(files.len()),
        Merge::Conflicts(files) => {
            let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
            bail!("nothing was changed, because of conflicts in {}", names.join(", "))
        }
    };
    if aside.is_empty() {
        return Ok((files, String::new()));
    }
    Ok((files, format!("; what you saved meanwhile is in {}", some_names(&aside))))
}
