//! All that an accept has to know of one piece of work, be it a hand-off or another worktree.

use anyhow::{Context, Result, ensure};

use crate::git::{Oid, Repo};
use crate::handoff::hosted::Lender;
use crate::handoff::verdict::LastChecks;
use crate::handoff::{Handoff, Site};
use crate::protocol::handoff::CheckState;
use crate::protocol::{Environment, title};
use crate::session::Session;
use crate::worktree::{Offer, Order, Worktree, Worktrees};

/// Of a commit's first line.
const MAX_SUBJECT: usize = 72;
/// Of the goal, and of the report, in a commit's message.
const MAX_PARAGRAPHS: usize = 3000;
const MAX_BRANCH: usize = 40;

#[derive(Clone)]
pub struct Piece {
    /// Such as `hand-off 3`.
    pub subject: String,
    pub site: Site,
    /// None for a worktree that is no hand-off's.
    pub(super) handoff: Option<Recorded>,
    pub(super) check: Option<Check>,
    pub(super) environment: Option<Environment>,
    /// If its checks run on a host.
    pub(super) lender: Option<Box<Lender>>,
    /// Sentences on what speaks against accepting it.
    pub doubts: Vec<String>,
    /// For the user's commit.
    pub message: String,
    /// The name to propose for the user's branch.
    pub branch: String,
}

/// What a hand-off keeps of its files.
#[derive(Clone)]
pub(super) struct Recorded {
    pub result: Option<Oid>,
    /// For a commit on its own branch.
    message: String,
}

#[derive(Clone)]
pub(super) struct Check {
    pub command: String,
    pub alone: Alone,
}

/// What is known of a check on the work by itself.
#[derive(Clone, PartialEq)]
pub(super) enum Alone {
    /// On this tree.
    Passed(Option<Oid>),
    /// On this tree, which may have been mended by hand since.
    Failed(Oid),
    /// Running it again would tell no more.
    NotPassed,
    Unknown,
}

impl Handoff {
    pub fn proposed_message(&self) -> String {
        message_for(&self.brief.goal, self.last_report())
    }

    pub fn proposed_branch(&self) -> String {
        format!("{}-{}", branch_for(self.title()), self.id)
    }

    pub fn piece(&self) -> Result<Piece> {
        let alone = match (self.attempt.check, self.attempt.checked.clone()) {
            (CheckState::Passed, tree) => Alone::Passed(tree),
            _ if !self.prepared => Alone::NotPassed,
            (CheckState::Failed, Some(tree)) => Alone::Failed(tree),
            (CheckState::Pending, _) => Alone::Unknown,
            _ => Alone::NotPassed,
        };
        Ok(Piece {
            subject: format!("hand-off {}", self.id),
            site: self.site()?.clone(),
            handoff: Some(Recorded { result: self.result.clone(), message: self.commit_message() }),
            check: self.brief.check.clone().map(|command| Check { command, alone }),
            environment: self.environment.clone(),
            lender: self.lender(0).map(Box::new),
            doubts: self.doubts(),
            message: self.proposed_message(),
            branch: self.proposed_branch(),
        })
    }
}

impl Piece {
    /// Its check is its own last one, or else the last that was given in its project. `brief` is its
    /// goal and its report, if it has them. This blocks.
    pub fn of_worktree(
        worktree: &Worktree,
        last_checks: &LastChecks,
        brief: Option<(&str, &str)>,
    ) -> Result<Self> {
        let own = worktree.checked.clone().map(|checked| Check {
            command: checked.command,
            alone: match checked.state {
                CheckState::Passed => Alone::Passed(Some(checked.tree)),
                _ => Alone::Unknown,
            },
        });
        let given = || last_checks.last_given(&worktree.origin);
        let check = own.or_else(|| given().map(|command| Check { command, alone: Alone::Unknown }));
        let message = match brief {
            Some((goal, report)) => message_for(goal, report),
            None => match &worktree.own_commits()?[..] {
                [] => worktree.name.replace(['-', '_'], " "),
                [only] => only.clone(),
                [.., first] => format!("{first}\n\n- {}", worktree.own_commits()?.join("\n- ")),
            },
        };
        Ok(Self {
            subject: format!("worktree {}", worktree.name),
            site: Site::of(worktree, &worktree.origin),
            handoff: None,
            check,
            environment: None,
            lender: None,
            doubts: worktree.doubts(),
            message,
            branch: brief.map_or(worktree.name.clone(), |(goal, _)| branch_for(title::of(goal))),
        })
    }

    pub fn check_command(&self) -> Option<&str> {
        self.check.as_ref().map(|check| check.command.as_str())
    }

    /// What its doubts do not say of its check.
    pub(in crate::handoff) fn untested(&self, offer: &Offer) -> Option<&'static str> {
        let is_unchecked = |worktree: &Worktree| worktree.checked.is_none();
        match self.check.as_ref().map(|check| &check.alone) {
            Some(Alone::Passed(Some(tree))) if *tree != offer.tree => {
                Some("The work has changed since its check passed.")
            }
            Some(_)
                if self.handoff.is_some() || !offer.worktree.as_ref().is_some_and(is_unchecked) =>
            {
                None
            }
            _ => Some("The work has never been checked."),
        }
    }

    /// None if the work is in place. This blocks.
    pub fn offer(&self, session: &Session) -> Result<Option<Offer>> {
        let store = session.worktrees();
        let Some(base) = self.site.base.clone().filter(|_| self.site.branch.is_some()) else {
            return Ok(None);
        };
        if let Some(worktree) = self.site.worktree(&store)? {
            return worktree.offer().map(Some);
        }
        let recorded =
            self.handoff.as_ref().with_context(|| format!("{} is gone", self.subject))?;
        let commit = recorded.result.clone().unwrap_or(base.clone());
        let rules = session.config.worktree.preparation(&self.site.origin).paths;
        let repo = self.site.users_repo(&store)?;
        ensure!(
            repo.resolve(&format!("{commit}^{{commit}}"))?.is_some(),
            "the worktree is gone and git has pruned its commit, so look for the work on {}",
            self.site.branch.as_deref().unwrap_or_default()
        );
        Offer::of_commit(repo, base, &commit, rules).map(Some)
    }

    pub(super) fn order(&self, offer: &Offer) -> Result<Order> {
        let subject = self.subject.clone();
        let key = self.site.receipt_key().context("it has no worktree")?;
        match (&offer.worktree, &self.handoff) {
            (Some(worktree), None) => worktree.order(offer, None, worktree.id.clone(), subject),
            (Some(worktree), Some(it)) => worktree.order(offer, Some(&it.message), key, subject),
            (None, recorded) => {
                let Repo { work_tree: checkout, git_dir, .. } = offer.origin.clone();
                let base = offer.base.clone();
                let work =
                    recorded.as_ref().and_then(|it| it.result.clone()).unwrap_or(base.clone());
                Ok(Order {
                    key,
                    subject,
                    checkout,
                    git_dir,
                    base,
                    work,
                    source: None,
                    destination: None,
                    planned: None,
                })
            }
        }
    }

    /// The files of work that is in place, as they are now.
    pub(super) fn files_in_place(&self, store: &Worktrees) -> Result<Option<Oid>> {
        Ok(self.site.files(store)?.or(self.handoff.as_ref().and_then(|it| it.result.clone())))
    }
}

/// The goal's first line, then the rest of it and the report.
fn message_for(goal: &str, report: &str) -> String {
    let goal = title::without_our_opening(goal);
    let title = title::of(goal).trim_start_matches('#').trim();
    let subject = shortened(title, MAX_SUBJECT);
    let rest = match goal.trim().strip_prefix(title).filter(|_| subject == title) {
        Some(rest) => rest,
        None => goal,
    };
    let parts =
        [subject, shortened(rest.trim(), MAX_PARAGRAPHS), shortened(report.trim(), MAX_PARAGRAPHS)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Cut between words to at most `most` characters.
fn shortened(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        return text.into();
    }
    let kept: String = text.chars().take(most - 1).collect();
    format!("{}…", kept.rsplit_once(char::is_whitespace).map_or(&kept[..], |(words, _)| words))
}

fn branch_for(title: &str) -> String {
    let mut name = String::new();
    for word in title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if name.len() + word.len() >= MAX_BRANCH {
            break;
        }
        name.extend((!name.is_empty()).then_some('-'));
        name.push_str(&word.to_lowercase());
    }
    if name.is_empty() { "work".into() } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_has_a_short_subject_and_loses_nothing_of_the_goal() {
        assert_eq!(
            message_for("Fix login\n\nBy account.", "Done.\n"),
            "Fix login\n\nBy account.\n\nDone."
        );
        let concluded = "Carry out the action items below.\n\n## What was asked\n\nWhy?\n\nSo.";
        assert_eq!(message_for(concluded, ""), "Why?\n\nSo.");
        let long = "word ".repeat(30);
        let message = message_for(&long, "");
        let (subject, body) = message.split_once("\n\n").unwrap();
        assert!(subject.ends_with("word…") && subject.chars().count() <= MAX_SUBJECT);
        assert_eq!(body, long.trim());
    }

    #[test]
    fn a_branch_is_named_by_whole_words() {
        assert_eq!(branch_for("Limit login: five/minute!"), "limit-login-five-minute");
        assert_eq!(branch_for("--"), "work");
    }
}
