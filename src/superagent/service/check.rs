//! The project's check, on a Ticket's work. It is run and judged as a hand-off's is, and confined as
//! the Worker was.

use std::path::Path;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::Jobs;
use super::launch::{confine_as_worker, wait_until_vacant};
use crate::agent::confine::{Means, NO_MEANS, NO_MEANS_REMEDY};
use crate::config::{Config, innermost_project};
use crate::daemon::Binary;
use crate::git::Oid;
use crate::handoff::verdict::{LastChecks, Verdict, Work};
use crate::handoff::{Judged, Site};
use crate::protocol::handoff::{CheckState, WarningKind};
use crate::protocol::run::Permission;
use crate::run::script::{End, Script};
use crate::run::{Env, Launcher};
use crate::store::Paths;
use crate::superagent::engine::Checked;
use crate::superagent::model::{Origin, Ticket};
use crate::superagent::secrets::redact;
use crate::worktree::{Worktree, Worktrees};

/// The command for the Ticket's work in the worktree at `directory`. This blocks.
pub fn command_for(
    ticket: &Ticket,
    directory: &Path,
    config: &Config,
    paths: &Paths,
) -> Option<String> {
    let origin = ticket.mandate.origin.as_ref().filter(|_| ticket.can_have_changes())?;
    if let Some(listed) = listed_command(origin, config) {
        return Some(listed.trim().into()).filter(|command: &String| !command.is_empty());
    }
    let worktree = Worktrees::new(&paths.state).holding(directory).ok().flatten();
    let last_run = worktree.and_then(|it| it.checked).map(|checked| checked.command);
    let of_project = || match origin.hosted {
        Some(_) => None,
        None => LastChecks::of_all_sessions(paths).propose_from_top(&origin.directory),
    };
    // The worktree's files come last, since the Worker can change them.
    last_run
        .or_else(|| ticket.check.command.clone())
        .or_else(of_project)
        .or_else(|| LastChecks::default().propose(directory))
}

/// The entry of `[super.checks]` for a repository's name, or for the innermost directory.
fn listed_command<'a>(origin: &Origin, config: &'a Config) -> Option<&'a str> {
    let listed = &config.superagent.checks;
    let command = if origin.hosted.is_some() {
        let clone = origin.directory.to_string_lossy().to_lowercase();
        let is_its_name = |name: &str| clone.ends_with(&format!("/{}", name.to_lowercase()));
        listed.iter().find(|(name, _)| is_its_name(name)).map(|(_, command)| command)
    } else {
        innermost_project(listed, &origin.directory)
    };
    command.map(String::as_str)
}

/// One check, with all that it needs away from the loop.
pub struct TicketCheck {
    pub ticket: Ticket,
    /// The request, which may ask for the very thing that the check needs.
    pub goal: String,
    pub config: Config,
    pub paths: Paths,
    pub binary: Binary,
    pub jobs: Jobs,
}

/// The work as it is before the check.
struct Inspected {
    worktree: Worktree,
    site: Site,
    tree: Oid,
    /// With a verdict if one is known without running anything.
    checked: Checked,
}

impl TicketCheck {
    /// Gives None if the work has changed nothing. It stops when the other half of `stop` is dropped.
    pub async fn run(
        self,
        find_env: impl FnOnce() -> Env + Send + 'static,
        stop: oneshot::Receiver<()>,
    ) -> Option<Checked> {
        let command = self.ticket.check.command.clone();
        let work = move || match self.inspect()? {
            Some(work) => self.check(work, find_env, stop).map(Some),
            None => Ok(None),
        };
        let checked = async { spawn_blocking(work).await? }.await;
        checked.unwrap_or_else(|error| {
            Some(Checked { command, verdict: Some(Verdict::from(&error)), ..Checked::default() })
        })
    }

    /// This blocks.
    fn check(
        &self,
        Inspected { worktree, site, tree, checked }: Inspected,
        find_env: impl FnOnce() -> Env,
        stop: oneshot::Receiver<()>,
    ) -> Result<Checked> {
        let Some(command) = checked.command.clone().filter(|_| checked.verdict.is_none()) else {
            return Ok(checked);
        };
        let (runtime, env) = (Handle::current(), find_env());
        let (id, files) = (self.ticket.id, tree.clone());
        runtime.block_on(self.jobs.ask(move |service| service.engine.check_begins(id, files)));
        let ended = runtime.block_on(self.script(&command, &site, &env).run(stop, drop));
        let undone = ended.iter().flat_map(|finished| finished.undone.clone()).collect();
        let was_stopped = ended.as_ref().is_ok_and(|finished| finished.end == End::Stopped);
        let judged = Judged::of(ended, &site, &command, &self.goal, &env, &self.store());
        self.tidy(&site, &tree)?;
        let mut judged = judged?;
        judged.tree.take_if(|_| self.ticket.mandate.is_hosted());
        // A review and an accept find the verdict with the worktree.
        if !was_stopped {
            judged.record(&worktree, &command, tree)?;
        }
        let (verdict, output) = (Some(judged.verdict), redact(&judged.output));
        Ok(Checked { verdict, output, undone, ..checked })
    }

    /// Takes back what a check has done to the files of a hosted Ticket, which were `before`. All
    /// that is there gets pushed, and nobody looks at it first.
    fn tidy(&self, site: &Site, before: &Oid) -> Result<()> {
        if !self.ticket.mandate.is_hosted() {
            return Ok(());
        }
        let found = site.worktree(&self.store())?.zip(site.files(&self.store())?);
        let (mut worktree, now) = found.context("its worktree is gone")?;
        if now == *before { Ok(()) } else { worktree.take_change(&now, before) }
    }

    fn store(&self) -> Worktrees {
        Worktrees::new(&self.paths.state)
    }

    fn inspect(&self) -> Result<Option<Inspected>> {
        let directory = &self.ticket.site.as_ref().context("it has no directory")?.directory;
        wait_until_vacant(directory)?;
        let worktree = self.store().holding(directory)?.context("its worktree is gone")?;
        let site = Site::of(&worktree, &worktree.origin);
        if let Some(before_crash) = &self.ticket.check.began_with {
            self.tidy(&site, before_crash)?;
        }
        let command = command_for(&self.ticket, directory, &self.config, &self.paths);
        let work = Work::inspect(&site, command.as_deref(), &self.store())?;
        let work = work.context("its worktree is gone")?;
        let mut warnings = work.warnings();
        if warnings.iter().any(|warning| warning.kind == WarningKind::NoChange) {
            return Ok(None);
        }
        // That one speaks of an accept.
        warnings.retain(|it| it.kind != WarningKind::LeftOut || !self.ticket.mandate.is_hosted());
        let verdict = command.as_ref().and_then(|it| self.known_verdict(it, &worktree, &work.tree));
        let warnings = warnings.into_iter().map(|warning| warning.text).collect();
        let checked = Checked { command, verdict, warnings, ..Checked::default() };
        Ok(Some(Inspected { worktree, site, tree: work.tree, checked }))
    }

    fn known_verdict(&self, command: &str, worktree: &Worktree, tree: &Oid) -> Option<Verdict> {
        let passed = worktree.checked.as_ref().filter(|last| last.state == CheckState::Passed);
        if passed.is_some_and(|last| last.command == command && last.tree == *tree) {
            return Some(Verdict::Passed);
        }
        // Nobody is there to approve the Worker's code.
        let may_run = self.ticket.mandate.permission == Permission::Full
            || Means::allowed().tried(&self.binary.path()).confines();
        let remedy = NO_MEANS_REMEDY.trim_end_matches('.').into();
        (!may_run).then(|| Verdict::Broken { cause: NO_MEANS.into(), remedy })
    }

    fn script(&self, command: &str, site: &Site, env: &Env) -> Script {
        let launcher = Launcher { config: &self.config, paths: &self.paths, binary: &self.binary };
        let root = Some(site.root.clone());
        let mut script = launcher.script(command.into(), site.directory.clone(), env.clone(), root);
        if let Some(confinement) = &mut script.confinement
            && self.ticket.mandate.permission != Permission::Full
        {
            confine_as_worker(&mut confinement.grant, &self.ticket.mandate);
        }
        script
    }
}
