//! The parts of a hand-off's work that block, as data that a thread can take along.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Result;

use super::flow::Event;
use super::hosted::Parcel;
use super::verdict::{Case, Mismatch, Probed, Verdict, Work};
use super::{Brief, Handoff, Site};
use crate::agent::confine::Means;
use crate::daemon::OffLoop;
use crate::git::Oid;
use crate::protocol::Environment;
use crate::protocol::handoff::{CheckState, HandoffId};
use crate::run::Env;
use crate::run::script::{Finished, Script};
use crate::session::Session;
use crate::worktree::{SharedStart, Worktree, Worktrees};

const WORKTREE_PREFIX: &str = "handoff-";

pub enum Step {
    /// Asks a new shell in the directory where the hand-off was started.
    FindEnvironment(PathBuf),
    /// Makes the site, unless it is there, and plans its setup.
    Prepare(Box<Plan>),
    ExplainSetup(Box<Worktree>, anyhow::Error),
    /// Commits the work and compares it with its check.
    Record {
        site: Site,
        message: String,
        check: Option<String>,
    },
    Judge(Box<Evidence>),
}

/// What a site is to be.
pub struct Plan {
    brief: Brief,
    site: Option<Site>,
    start: SharedStart,
    /// It is on this machine only to be read and landed, so nothing is set up.
    is_lent: bool,
    /// The files that a twin is to have.
    parcel: Option<Parcel>,
    /// A twin's check comes next, and the user has not asked for it.
    has_unapproved_check: bool,
}

/// All that a check's verdict rests on.
pub struct Evidence {
    ended: Result<Finished>,
    command: Option<String>,
    goal: String,
    site: Option<Site>,
    probed: Option<Probed>,
    /// The virtual environments that the check ran with.
    environments: Vec<PathBuf>,
}

pub struct Prepared {
    pub site: Site,
    /// The command that is left to run, and its worktree.
    pub setup: Result<Option<(String, Worktree)>>,
    /// The check that comes next cannot be confined.
    pub needs_approval: bool,
}

pub struct Recorded {
    pub result: Option<Oid>,
    pub work: Result<Option<Work>>,
    pub can_confine: bool,
}

impl Step {
    pub(super) fn prepare(handoff: &Handoff) -> Self {
        let is_checking = handoff.attempt.check == CheckState::Running;
        Self::Prepare(Box::new(Plan {
            brief: handoff.brief.clone(),
            site: handoff.site.clone(),
            start: handoff.start.clone(),
            is_lent: handoff.hosting.is_some(),
            parcel: handoff.loan.as_ref().and_then(|loan| loan.parcel.clone()),
            has_unapproved_check: is_checking
                && handoff.loan.as_ref().is_some_and(|it| !it.is_check_approved),
        }))
    }

    pub(super) fn record(handoff: &Handoff) -> Result<Self> {
        Ok(Self::Record {
            site: handoff.site()?.clone(),
            message: handoff.commit_message(),
            check: handoff.brief.check.clone(),
        })
    }

    pub(super) fn judge(handoff: &Handoff, ended: Result<Finished>) -> Self {
        Self::Judge(Box::new(Evidence {
            ended,
            command: handoff.brief.check.clone(),
            goal: handoff.brief.goal.clone(),
            site: handoff.site.clone(),
            probed: handoff.probed.clone(),
            environments: handoff
                .environment
                .iter()
                .flat_map(|it| python_environments(&it.variables))
                .collect(),
        }))
    }

    pub fn run(self, id: HandoffId, session: &Session, off_loop: &OffLoop) -> Event {
        match self {
            Self::FindEnvironment(directory) => {
                let (found, fault) = session.ask_new_shell(&directory, off_loop);
                if let Some(fault) = fault {
                    session.report(fault.context(format!("hand-off {id}")));
                }
                Event::EnvironmentFound(found)
            }
            Self::Prepare(plan) => Event::Prepared(prepare(id, *plan, session).map(Box::new)),
            Self::ExplainSetup(worktree, error) => {
                Event::SetupExplained(format!("{:#}", worktree.explain(error)))
            }
            Self::Record { site, message, check } => {
                let store = session.worktrees();
                Event::Recorded(site.record(&message, &store).map(|result| Recorded {
                    result,
                    work: Work::inspect(&site, check.as_deref(), &store),
                    can_confine: Means::allowed().tried(&session.binary.path()).confines(),
                }))
            }
            Self::Judge(evidence) => {
                let (verdict, work) = evidence.judge(&session.worktrees());
                Event::Judged(verdict, work)
            }
        }
    }
}

/// The name of a hand-off's worktree.
pub(super) fn worktree_name(id: HandoffId) -> String {
    format!("{WORKTREE_PREFIX}{id}")
}

/// Whether a worktree of this name was made for a hand-off, in whichever session.
pub fn is_worktree_name(name: &str) -> bool {
    name.strip_prefix(WORKTREE_PREFIX)
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn prepare(id: HandoffId, plan: Plan, session: &Session) -> Result<Prepared> {
    let Plan { brief, site, start, is_lent, parcel, has_unapproved_check } = plan;
    let store = session.worktrees();
    let settings = session.config.worktree.preparation(&brief.directory);
    let start = parcel.as_ref().map_or(start, |parcel| SharedStart::at(parcel.base.clone()));
    let make = || Site::make_from(&start, &brief, &worktree_name(id), &settings, &store);
    let mut site = site.map_or_else(make, Ok)?;
    site.base = parcel.as_ref().map(|parcel| parcel.base.clone()).or(site.base);
    let plan_setup = || {
        let Some(mut worktree) = site.worktree(&store)?.filter(|_| !is_lent) else {
            return Ok(None);
        };
        if let Some(parcel) = &parcel {
            worktree.hold(&parcel.base, &parcel.files)?;
        }
        Ok(worktree.preparing_script(&settings, &session.binary.path())?.zip(Some(worktree)))
    };
    let needs_approval =
        has_unapproved_check && !Means::allowed().tried(&session.binary.path()).confines();
    Ok(Prepared { setup: plan_setup(), site, needs_approval })
}

fn python_environments(variables: &Env) -> impl Iterator<Item = PathBuf> {
    let variable = |name| variables.get(OsStr::new(name));
    ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).map(PathBuf::from)
}

impl Evidence {
    /// Of a check that was not probed before the work.
    pub(super) fn of(
        ended: Result<Finished>,
        site: &Site,
        command: &str,
        goal: &str,
        variables: &Env,
    ) -> Self {
        Self {
            ended,
            command: Some(command.into()),
            goal: goal.into(),
            site: Some(site.clone()),
            probed: None,
            environments: python_environments(variables).collect(),
        }
    }

    pub(super) fn judge(self, store: &Worktrees) -> (Verdict, Result<Option<Work>>) {
        let Self { ended, command, goal, site, probed, environments } = self;
        let command = command.as_deref();
        let work = site.as_ref().map_or(Ok(None), |site| Work::inspect(site, command, store));
        let case = Case {
            command: command.unwrap_or_default(),
            goal: &goal,
            probed: probed.as_ref(),
            work: work.as_ref().ok().and_then(Option::as_ref),
        };
        let mut verdict = case.judge(&ended);
        if let (Some(site), Some(work), Ok(finished)) = (&site, case.work, &ended) {
            let mismatch = Mismatch { site, work, environments: &environments };
            verdict = mismatch.revise(verdict, &finished.output);
        }
        (verdict, work)
    }
}

/// A setup command, a probe or a check that is to be run.
pub struct ScriptPlan {
    text: String,
    directory: PathBuf,
    confined_to: Option<PathBuf>,
    environment: Option<Environment>,
    /// It runs none of the check's tests, so it need not wait for the project's ports.
    is_probe: bool,
}

impl ScriptPlan {
    pub(super) fn setup(handoff: &Handoff, text: String, worktree: &Worktree) -> Self {
        Self::setup_in(worktree, text, handoff.environment.clone())
    }

    pub(super) fn setup_in(
        worktree: &Worktree,
        text: String,
        environment: Option<Environment>,
    ) -> Self {
        Self {
            text,
            directory: worktree.path.clone(),
            confined_to: None,
            environment,
            is_probe: false,
        }
    }

    /// For `text` to be run just as the hand-off's check is.
    pub(super) fn check(handoff: &Handoff, text: String) -> Result<Self> {
        Ok(Self::check_in(handoff.site()?, text, handoff.environment.clone()))
    }

    pub(super) fn check_in(site: &Site, text: String, environment: Option<Environment>) -> Self {
        Self {
            text,
            directory: site.directory.clone(),
            confined_to: Some(site.root.clone()),
            environment,
            is_probe: false,
        }
    }

    pub(super) fn probe(handoff: &Handoff, text: String) -> Result<Self> {
        Ok(Self { is_probe: true, ..Self::check(handoff, text)? })
    }

    pub fn script(self, session: &Session, off_loop: &OffLoop) -> Script {
        let env = session.variables(self.environment.as_ref(), off_loop);
        let mut script =
            session.launcher().script(self.text, self.directory, env, self.confined_to);
        script.needs_ports &= !self.is_probe;
        script
    }
}
