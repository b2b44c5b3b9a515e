//! Checking what an accept would give, in a trial worktree and apart from the user's files.

use anyhow::{Context, Result, bail, ensure};

use super::piece::{Alone, Check};
use super::{Conflicts, Piece, Terms};
use crate::git::{Oid, Start, Unstored, some_names};
use crate::handoff::hosted::Files;
use crate::handoff::verdict::Verdict;
use crate::handoff::{Errand, Judged, Site};
use crate::protocol::Environment;
use crate::worktree::{Offer, Trial};

/// Of a failed check's output.
const SHOWN: usize = 24 << 10;
const ALONE: &str = "Checking the work alone";

/// The check that one piece of work has to pass.
pub struct Demand<'a> {
    piece: &'a Piece,
    offer: &'a Offer,
    command: &'a str,
    how_to_force: &'a str,
    /// Otherwise a failure counts only if the work passes by itself.
    is_strict: bool,
    /// The files that need no check.
    passed: Vec<(Oid, Unstored)>,
    /// It fails on the work by itself too, so it is not held against it.
    is_waived: bool,
    has_run: bool,
    environment: Option<Environment>,
}

impl<'a> Demand<'a> {
    /// None if the user accepts the work whatever its check says.
    pub fn of(
        piece: &'a Piece,
        offer: &'a Offer,
        terms: &Terms,
        is_published: bool,
    ) -> Option<Self> {
        let Check { command, alone } = piece.check.as_ref().filter(|_| !terms.force)?;
        let (is_strict, passed) = match alone {
            Alone::Passed(tree) => (true, tree.clone()),
            _ if terms.is_batch || is_published => (true, None),
            Alone::Failed(tree) if *tree == offer.tree => return None,
            Alone::Failed(_) | Alone::Unknown => (false, Some(offer.tree.clone())),
            Alone::NotPassed => return None,
        };
        Some(Self {
            piece,
            offer,
            command,
            how_to_force: terms.how_to_force,
            is_strict,
            passed: passed.map(|tree| (tree, offer.unstored.clone())).into_iter().collect(),
            is_waived: false,
            has_run: false,
            environment: piece.environment.clone(),
        })
    }

    /// For the end of the answer.
    pub fn note(&self) -> &'static str {
        match (self.is_waived, self.has_run) {
            (true, _) => "; its check does not pass, with your changes or without",
            (false, true) => "; the result passed its check",
            (false, false) => "",
        }
    }

    /// Gives it back if it stands in the way.
    fn note_verdict(&mut self, judged: Judged, tree: &Oid, unstored: &Unstored) -> Option<Judged> {
        self.has_run = true;
        if judged.verdict == Verdict::Passed {
            self.passed.push((tree.clone(), unstored.clone()));
            return None;
        }
        (!self.is_waived).then_some(judged)
    }

    fn needs(&self, tree: &Oid, unstored: &Unstored) -> bool {
        !self.is_waived && !self.passed.iter().any(|it| (&it.0, &it.1) == (tree, unstored))
    }
}

/// Keeps one trial for all the pieces of a batch, so that what was built there is built once.
pub struct Checker<'a> {
    errand: &'a Errand<'a>,
    trial: Option<Trial>,
    /// The trial has the dependencies of the piece that is being accepted.
    has_own_dependencies: bool,
}

impl<'a> Checker<'a> {
    pub fn new(errand: &'a Errand<'a>) -> Self {
        Self { errand, trial: None, has_own_dependencies: false }
    }

    /// After a piece was refused, the next must not be checked with what that one installed.
    pub fn forget_dependencies(&mut self) {
        if std::mem::take(&mut self.has_own_dependencies) {
            self.trial = None;
        }
    }

    /// Checks the user's files with the work in them, and the tree of a commit. Says whether that
    /// took any time, in which the user's files may have changed.
    pub fn check(
        &mut self,
        demand: &mut Demand,
        reaches_files: bool,
        commit: Option<&Oid>,
    ) -> Result<bool> {
        let offer = demand.offer;
        let users = offer.users_files()?;
        let mut has_run = false;
        if reaches_files {
            let merged = offer.onto(&users.tree)?;
            ensure!(merged.conflicts.is_empty(), Conflicts(merged.conflicts));
            if merged.tree != users.tree && demand.needs(&merged.tree, &users.unstored) {
                has_run = true;
                let judged = self.run(demand, &users, &merged.tree, &users.unstored)?;
                refuse(judged, "merged with your present files", demand)?;
            }
        }
        let nothing = Unstored::default();
        if let Some(tree) = commit.filter(|tree| demand.needs(tree, &nothing)) {
            has_run = true;
            let judged = self.run(demand, &users, tree, &nothing)?;
            let uncommitted = offer.uncommitted(&users, &offer.origin.head_or_nothing()?)?;
            let how = match (uncommitted.is_empty(), reaches_files) {
                (true, _) => "on your last commit".to_owned(),
                (false, is_sure) => format!(
                    "without your uncommitted changes ({}), on which it {}",
                    some_names(&uncommitted),
                    if is_sure { "depends" } else { "may depend" }
                ),
            };
            refuse(judged, &how, demand)?;
        }
        Ok(has_run)
    }

    /// None unless the check stands in the way.
    fn run(
        &mut self,
        demand: &mut Demand,
        users: &Start,
        tree: &Oid,
        unstored: &Unstored,
    ) -> Result<Option<Judged>> {
        let (errand, own_site) = (self.errand, &demand.piece.site);
        let force = demand.how_to_force;
        let doing = format!("Checking {} as it would land", demand.piece.subject);
        if let Some(lender) = &demand.piece.lender {
            let offer = demand.offer;
            let check = |files: Files, doing: &str| {
                lender.check(errand, &offer.origin, files, doing).with_context(|| {
                    format!("nothing was changed, because the result cannot be checked ({force})")
                })
            };
            let judged = check(Files { base: &users.tree, work: tree, unstored }, &doing)?;
            if judged.verdict != Verdict::Passed && !demand.is_strict {
                let own = Files { base: &offer.base, work: &offer.tree, unstored: &offer.unstored };
                demand.is_waived = check(own, ALONE)?.verdict != Verdict::Passed;
            }
            return Ok(demand.note_verdict(judged, tree, unstored));
        }
        if !errand.can_confine() {
            ensure!(
                !demand.is_strict,
                "nothing was changed, because this system cannot confine the check of the result; {force}"
            );
            demand.passed.push((tree.clone(), unstored.clone()));
            return Ok(None);
        }
        let environment = demand.environment.get_or_insert_with(|| errand.environment(own_site));
        let trial = self.trial(own_site, demand.offer, users, unstored, environment);
        let trial = trial.context("nothing was changed, because the result cannot be checked")?;
        trial.hold(tree)?;
        let source = demand.offer.worktree.as_ref();
        let takes_dependencies = source.is_some() && demand.offer.changes_dependencies()?;
        if takes_dependencies {
            trial.worktree.renew_dependencies(source, &errand.copy_progress())?;
        }
        let site = Site::of(&trial.worktree, &own_site.directory_in_origin());
        self.has_own_dependencies = takes_dependencies;

        let judged = errand.check(&site, demand.command, environment, &doing)?;
        if judged.verdict != Verdict::Passed && !demand.is_strict {
            let alone = errand.check(own_site, demand.command, environment, ALONE)?;
            demand.is_waived = alone.verdict != Verdict::Passed;
        }
        Ok(demand.note_verdict(judged, tree, unstored))
    }

    fn trial(
        &mut self,
        site: &Site,
        offer: &Offer,
        users: &Start,
        unstored: &Unstored,
        environment: &Environment,
    ) -> Result<&mut Trial> {
        let fits =
            |trial: &Trial| trial.unstored == *unstored && trial.worktree.origin == site.origin;
        let trial = match self.trial.take().filter(fits) {
            Some(trial) => trial,
            None => {
                (self.errand.show)("Making a worktree for the check");
                let session = self.errand.session;
                let settings = session.config.worktree.preparation(&site.directory_in_origin());
                let mut trial =
                    session.worktrees().trial(&offer.origin, &users.tree, unstored, &settings)?;
                self.errand.prepare(&mut trial.worktree, environment)?;
                trial
            }
        };
        Ok(self.trial.insert(trial))
    }
}

/// `how` says on which files it ran.
fn refuse(judged: Option<Judged>, how: &str, demand: &Demand) -> Result<()> {
    let Some(Judged { verdict, output, .. }) = judged else { return Ok(()) };
    let what = match verdict {
        Verdict::Passed => return Ok(()),
        Verdict::Failed(cause) => format!("fails its check ({cause}) {how}"),
        Verdict::Broken { cause, remedy } => format!("cannot be checked {how}: {cause}. {remedy}"),
    };
    let (subject, shown) = (&demand.piece.subject, show(demand.command, &output));
    bail!("nothing was changed, because {subject} {what}; {}\n\n{shown}", demand.how_to_force)
}

fn show(command: &str, output: &str) -> String {
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(SHOWN))..];
    format!("$ {command}\n{}", end.trim_end())
}

impl Piece {
    /// Checks a worktree that is no hand-off's, records the verdict, and fails unless it has passed.
    pub fn check_worktree(&self, errand: &Errand, command: &str) -> Result<()> {
        let worktree = self.site.worktree(&errand.session.worktrees())?;
        let worktree = worktree.with_context(|| format!("{} is gone", self.subject))?;
        let before = self.site.files(&errand.session.worktrees())?;
        let before = before.with_context(|| format!("{} is gone", self.subject))?;
        let judged =
            errand.check(&self.site, command, &errand.environment(&self.site), "Checking")?;
        if let Some(warning) = judged.record(&worktree, command, before)?.warning() {
            (errand.remark)(&warning);
        }
        let fault = match judged.verdict {
            Verdict::Passed => return Ok(()),
            Verdict::Failed(cause) => format!("the check failed ({cause})"),
            Verdict::Broken { cause, remedy } => format!("the check is broken: {cause}. {remedy}"),
        };
        bail!("{fault}\n\n{}", show(command, &judged.output))
    }
}
