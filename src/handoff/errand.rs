//! Work on a thread that the user watches and can stop: an accept, an update, a check or a push.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use super::steps::ScriptPlan;
use super::{Judged, Site};
use crate::agent::confine::Means;
use crate::daemon::OffLoop;
use crate::git::User;
use crate::protocol::Environment;
use crate::run::script::Finished;
use crate::run::without_session;
use crate::session::{Candidate, Session};
use crate::ssh::Asker;
use crate::worktree::Worktree;

pub struct Errand<'a> {
    pub session: &'a Session,
    pub off_loop: &'a OffLoop,
    /// The variables of whoever asked for it.
    pub caller: Option<Candidate>,
    /// Gets the questions of a login to a host.
    pub asker: Asker,
    pub stop: watch::Receiver<bool>,
    /// Is given a line on how far it has come.
    pub show: &'a (dyn Fn(&str) + Sync),
    /// Is given what a script must be told in full.
    pub remark: &'a dyn Fn(&str),
}

impl Errand<'_> {
    pub fn ensure_going(&self) -> Result<()> {
        ensure!(!*self.stop.borrow(), "it was stopped");
        Ok(())
    }

    /// For the copying of dependencies, which an error stops.
    pub fn copy_progress(&self) -> impl Fn(&str) -> Result<()> + Sync + '_ {
        let (show, stop) = (self.show, &self.stop);
        move |line| {
            show(line);
            ensure!(!*stop.borrow(), "it was stopped");
            Ok(())
        }
    }

    /// The caller's environment if that is for the site, else a new shell's there.
    pub fn environment(&self, site: &Site) -> Environment {
        let directory = site.directory_in_origin();
        let own =
            self.caller.clone().and_then(|it| it.confirm(&directory, self.session, self.off_loop));
        own.unwrap_or_else(|| {
            let (found, fault) = self.session.ask_new_shell(&directory, self.off_loop);
            fault.into_iter().for_each(|fault| self.session.report(fault));
            found
        })
    }

    /// Does `work` as the caller, or from a view as a new shell, would in the user's checkout.
    pub fn as_user<T>(&self, site: &Site, work: impl FnOnce(User) -> Result<T>) -> Result<T> {
        let own = self.caller.clone().map(Candidate::into_variables);
        let env = own.unwrap_or_else(|| self.environment(site).variables);
        let seconds = self.session.config.handoff.check_seconds.get();
        work(User {
            directory: site.origin.clone(),
            env: without_session(env),
            time_limit: Duration::from_secs(seconds.into()),
            is_stopped: &|| *self.stop.borrow(),
        })
    }

    pub fn can_confine(&self) -> bool {
        Means::allowed().tried(&self.session.binary.path()).confines()
    }

    /// Copies the dependencies into a new worktree, and runs the setup command.
    pub fn prepare(&self, worktree: &mut Worktree, environment: &Environment) -> Result<()> {
        let settings = worktree.settings().clone();
        let Some(text) = worktree.preparing_script(&settings, &self.session.binary.path())? else {
            return Ok(());
        };
        let plan = ScriptPlan::setup_in(worktree, text, Some(environment.clone()));
        let finished = self.run(plan, "Preparing")?;
        self.ensure_going()?;
        let output = finished.output.clone();
        let failed = |error| format!("{:#}\n\n{output}", worktree.explain(error));
        finished.success().map_err(|error| anyhow::Error::msg(failed(error)))?;
        *worktree = Worktree::at(&worktree.path)?;
        Ok(())
    }

    /// Runs a check in the site, as a hand-off's is run. `doing` is what the user is shown.
    pub fn check(
        &self,
        site: &Site,
        command: &str,
        environment: &Environment,
        doing: &str,
    ) -> Result<Judged> {
        let plan = ScriptPlan::check_in(site, command.into(), Some(environment.clone()));
        let ended = self.run(plan, doing);
        self.ensure_going()?;
        for report in ended.iter().flat_map(|finished| &finished.undone) {
            self.session.report(anyhow::Error::msg(report.clone()));
        }
        Judged::of(ended, site, command, "", &environment.variables, &self.session.worktrees())
    }

    fn run(&self, plan: ScriptPlan, doing: &str) -> Result<Finished> {
        (self.show)(doing);
        let script = plan.script(self.session, self.off_loop);
        let show = |output: String| {
            (self.show)(&format!("{doing}: {}", output.lines().last().unwrap_or_default()))
        };
        let mut stop = self.stop.clone();
        Handle::current().block_on(async {
            let (going, signal) = oneshot::channel();
            let mut ended = pin!(script.run(signal, show));
            tokio::select! {
                ended = &mut ended => return ended,
                _ = stop.wait_for(|is_stopped| *is_stopped) => drop(going),
            }
            ended.await
        })
    }
}
