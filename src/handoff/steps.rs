//! The parts of a hand-off's work that block, as data that a thread can take along.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Result;

use super::flow::Event;
use super::verdict::{Case, Mismatch, Probed, Work};
use super::{Brief, Handoff, Site};
use crate::agent::confine::Means;
use crate::daemon::OffLoop;
use crate::git::Oid;
use crate::protocol::Environment;
use crate::protocol::handoff::HandoffId;
use crate::run::script::{Finished, Script};
use crate::session::Session;
use crate::worktree::{SharedStart, Worktree};

pub enum Step {
    /// Asks a new shell in the directory where the hand-off was started.
    FindEnvironment(PathBuf),
    /// Makes the site, unless it is there, and plans its setup.
    Prepare {
        brief: Brief,
        site: Option<Site>,
        start: SharedStart,
    },
    ExplainSetup(Box<Worktree>, anyhow::Error),
    /// Commits the work and compares it with its check.
    Record {
        site: Site,
        message: String,
        check: Option<String>,
    },
    Judge(Box<Evidence>),
}

/// All that a check's verdict rests on.
pub struct Evidence {
    ended: Result<Finished>,
    brief: Brief,
    site: Option<Site>,
    probed: Option<Probed>,
    /// The virtual environments that the check ran with.
    environments: Vec<PathBuf>,
}

pub struct Prepared {
    pub site: Site,
    /// The command that is left to run, and its worktree.
    pub setup: Result<Option<(String, Worktree)>>,
}

pub struct Recorded {
    pub result: Option<Oid>,
    pub work: Result<Option<Work>>,
    pub can_confine: bool,
}

impl Step {
    pub(super) fn prepare(handoff: &Handoff) -> Self {
        Self::Prepare {
            brief: handoff.brief.clone(),
            site: handoff.site.clone(),
            start: handoff.start.clone(),
        }
    }

    pub(super) fn record(handoff: &Handoff) -> Result<Self> {
        Ok(Self::Record {
            site: handoff.site()?.clone(),
            message: handoff.commit_message(),
            check: handoff.brief.check.clone(),
        })
    }

    pub(super) fn judge(handoff: &Handoff, ended: Result<Finished>) -> Self {
        let variable = |name| handoff.environment.as_ref()?.variables.get(OsStr::new(name));
        let named = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
        Self::Judge(Box::new(Evidence {
            ended,
            brief: handoff.brief.clone(),
            site: handoff.site.clone(),
            probed: handoff.probed.clone(),
            environments: named.map(PathBuf::from).collect(),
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
            Self::Prepare { brief, site, start } => {
                Event::Prepared(prepare(id, &brief, site, &start, session).map(Box::new))
            }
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
            Self::Judge(evidence) => judge(*evidence, session),
        }
    }
}

/// The name of a hand-off's worktree.
pub(super) fn worktree_name(id: HandoffId) -> String {
    format!("handoff-{id}")
}

fn prepare(
    id: HandoffId,
    brief: &Brief,
    site: Option<Site>,
    start: &SharedStart,
    session: &Session,
) -> Result<Prepared> {
    let store = session.worktrees();
    let settings = session.config.worktree.preparation(&brief.directory);
    let make = || Site::make_from(start, brief, &worktree_name(id), &settings, &store);
    let site = site.map_or_else(make, Ok)?;
    let plan = || {
        let Some(mut worktree) = site.worktree(&store)? else { return Ok(None) };
        Ok(worktree.preparing_script(&settings, &session.binary.path())?.zip(Some(worktree)))
    };
    Ok(Prepared { setup: plan(), site })
}

fn judge(evidence: Evidence, session: &Session) -> Event {
    let Evidence { ended, brief, site, probed, environments } = evidence;
    let command = brief.check.as_deref();
    let store = session.worktrees();
    let work = site.as_ref().map_or(Ok(None), |site| Work::inspect(site, command, &store));
    let case = Case {
        command: command.unwrap_or_default(),
        goal: &brief.goal,
        probed: probed.as_ref(),
        work: work.as_ref().ok().and_then(Option::as_ref),
    };
    let mut verdict = case.judge(&ended);
    if let (Some(site), Some(work), Ok(finished)) = (&site, case.work, &ended) {
        let mismatch = Mismatch { site, work, environments: &environments };
        verdict = mismatch.revise(verdict, &finished.output);
    }
    Event::Judged(verdict, work)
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
        let environment = handoff.environment.clone();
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
        let site = handoff.site()?;
        Ok(Self {
            text,
            directory: site.directory.clone(),
            confined_to: Some(site.root.clone()),
            environment: handoff.environment.clone(),
            is_probe: false,
        })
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
