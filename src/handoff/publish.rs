//! Pushing a piece of work as a branch, and opening its pull request. All of it blocks.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{Accepting, Destination, Errand, Piece, Target, Terms};
use crate::git::{Declined, Oid, Repo, User, count_files};
use crate::protocol::{About, Argument};
use crate::session::Session;

/// How many commits, and how many files, are named.
const NAMED: usize = 40;

/// A piece of work, and where it is to be published.
pub struct Publication {
    pub piece: Piece,
    /// None while the work is open.
    pub destination: Option<Destination>,
    pub branch: Option<String>,
    pub remote: Option<String>,
    /// In place of the proposed one.
    pub message: Option<String>,
}

/// All that a push would send.
pub struct Outgoing {
    pub branch: String,
    remote: String,
    address: String,
    /// The newest of the commits that exist already.
    tip: Option<Oid>,
    /// The open work, which becomes one more commit.
    work: Option<Oid>,
    /// That commit's, and its pull request's.
    message: String,
    /// The user's newer commit, which that one merges.
    merged: Option<Oid>,
    commits: Vec<String>,
    files: BTreeSet<PathBuf>,
    /// A sentence, if no check has run on the open work as it is.
    untested: Option<&'static str>,
}

impl Outgoing {
    /// Changes whenever what would be sent does.
    pub fn fingerprint(&self) -> String {
        format!("{} {:?} {:?} {:?}", self.address, self.tip, self.work, self.merged)
    }

    pub fn has_open_work(&self) -> bool {
        self.work.is_some()
    }

    /// With at most `most` commits and files.
    pub fn describe(&self, most: usize) -> String {
        let listed = |items: Vec<String>, between: &str| {
            let more =
                items.len().checked_sub(most + 1).map(|more| format!("and {} more", more + 1));
            items.into_iter().take(most).chain(more).collect::<Vec<_>>().join(between)
        };
        let new = self.work.as_ref().map(|_| "a new commit with this work".to_owned());
        let commits: Vec<_> = new.into_iter().chain(self.commits.clone()).collect();
        let Self { remote, address, files, .. } = self;
        if commits.is_empty() {
            return format!("{remote} ({address}) has all of its commits already.");
        }
        let untested = self.untested.map(|sentence| format!("{sentence} ")).unwrap_or_default();
        format!(
            "{untested}This goes to {remote} ({address}):\n  {}\nwith {}: {}",
            listed(commits, "\n  "),
            count_files(files.len()),
            listed(files.iter().map(|file| file.display().to_string()).collect(), ", ")
        )
    }
}

impl fmt::Display for Outgoing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Branch {}. {}", self.branch, self.describe(NAMED))?;
        if self.has_open_work() {
            write!(formatter, "\nand the message:")?;
            for line in self.message.lines() {
                write!(formatter, "\n{}", format!("  {line}").trim_end())?;
            }
        }
        Ok(())
    }
}

impl Publication {
    pub fn outgoing(&self, session: &Session) -> Result<Outgoing> {
        let subject = &self.piece.subject;
        let origin = self.piece.site.users_repo(&session.worktrees())?;
        let tip_of = |name: &str| origin.resolve(&format!("refs/heads/{name}"));
        let named = |own: &str| self.branch.clone().unwrap_or(own.into());
        let mut files = BTreeSet::new();
        let (mut merged, mut untested) = (None, None);
        let (branch, tip, work) = match &self.destination {
            Some(Destination::Branch { name, commit }) => {
                (named(name), tip_of(name)?.or(Some(commit.clone())), None)
            }
            Some(Destination::Commit(commit)) => {
                (named(&self.piece.branch), Some(commit.clone()), None)
            }
            Some(Destination::ByHand) => {
                bail!("you have merged {subject} yourself, so push it yourself")
            }
            None => {
                let offer = self.piece.offer(session)?;
                let offer = offer
                    .with_context(|| format!("{subject} works in place, and has no branch"))?;
                files.extend(offer.touched()?);
                untested = self.piece.untested(&offer);
                let earlier = offer.worktree.as_ref().and_then(|it| it.branched.as_ref());
                let branch = named(earlier.map_or(&self.piece.branch, |it| &it.name));
                merged = offer.newer_start(&branch)?;
                let tip = tip_of(&branch)?.or(origin.resolve("HEAD")?);
                (branch, tip, Some(offer.tree))
            }
        };
        let remote = choose_remote(&origin, self.remote.as_deref())?;
        let mut commits = Vec::new();
        if let Some(tip) = &tip {
            let known = format!("--remotes={remote}/*");
            let range =
                [tip.as_str(), merged.as_ref().unwrap_or(tip).as_str(), "--not", &known, "--"];
            let log = ["log", "--no-show-signature", "--no-ext-diff", "--no-renames"];
            let listing = origin.text(&[&log[..], &["--format=%h %s"], &range].concat())?;
            commits.extend(listing.lines().map(str::to_owned));
            files.extend(
                origin.paths(&[&log[..], &["--format=", "--name-only", "-z"], &range].concat())?,
            );
        }
        let addresses = origin.text(&["remote", "get-url", "--push", "--all", "--", &remote])?;
        let address = addresses.lines().map(without_login).collect::<Vec<_>>().join(", ");
        let message = self.message.as_ref().unwrap_or(&self.piece.message).clone();
        Ok(Outgoing {
            branch,
            remote,
            address,
            tip,
            work,
            message,
            merged,
            commits,
            files,
            untested,
        })
    }

    /// For a dry run: what would be sent, after what speaks against the work.
    pub fn preview(&self, outgoing: &Outgoing) -> String {
        let doubts = self.piece.doubts.iter().cloned();
        doubts.chain([outgoing.to_string()]).collect::<Vec<_>>().join("\n")
    }

    /// `shown` is the fingerprint of what the user has agreed to. Gives what was done, with the
    /// address of the pull request.
    pub fn publish(&self, errand: &Errand, terms: Terms, shown: Option<&str>) -> Result<String> {
        let outgoing = self.outgoing(errand.session)?;
        ensure!(
            shown.is_none_or(|shown| shown == outgoing.fingerprint()),
            "nothing was pushed, because there is more to send than was shown; look again"
        );
        (errand.remark)(&outgoing.to_string());
        let Outgoing { branch, remote, tip, work, .. } = &outgoing;
        let origin = self.piece.site.users_repo(&errand.session.worktrees())?;
        let reference = format!("refs/heads/{branch}");
        let said = format!("Pushed {branch} to {remote}");
        match (work, tip) {
            (Some(work), _) => {
                let target = Target::Branch(branch.clone());
                let terms = Terms { target, reviewed: Some(work.to_string()), ..terms };
                Accepting::new(errand, &terms).copy(&self.piece)?;
                let made = origin.resolve(&reference)?;
                ensure!(
                    made == *tip || origin.resolve(&format!("{reference}^"))? == *tip,
                    "nothing was pushed, because you have committed meanwhile; publish again"
                );
            }
            (None, Some(tip)) if origin.resolve(&reference)?.as_ref() != Some(tip) => {
                let made = origin.run(&["update-ref", &reference, tip.as_str(), ""]);
                made.with_context(|| format!("cannot make a branch {branch}; give another name"))
                    .about(Argument::Branch)?;
            }
            (None, _) => {}
        }
        errand.as_user(&self.piece.site, |user| {
            (errand.show)(&format!("Pushing {branch} to {remote}"));
            // Only what was shown goes: no tag and no submodule.
            let options = ["push", "--set-upstream", "--no-follow-tags", "--recurse-submodules=no"];
            let refspec = format!("{reference}:{reference}");
            let pushed = user.git(&[&options[..], &["--", remote, &refspec]].concat());
            pushed.with_context(|| format!("the work is on branch {branch}, and is not pushed"))?;
            (errand.show)("Opening the pull request");
            match pull_request(&user, &origin, remote, branch) {
                Ok(address) => Ok(format!("{said}: {address}")),
                Err(error) if error.is::<Declined>() => {
                    Err(error.context(format!("{branch} is pushed, but has no pull request")))
                }
                Err(_) => {
                    Ok(format!("{said}; with `gh` installed, its pull request would be opened too"))
                }
            }
        })
    }
}

/// Opens the branch's pull request unless it has one, and gives its address.
fn pull_request(user: &User, origin: &Repo, remote: &str, branch: &str) -> Result<String> {
    let message = origin.text(&[
        "log",
        "-1",
        "--no-show-signature",
        "--format=%B",
        &format!("refs/heads/{branch}"),
        "--",
    ])?;
    let (title, body) = message.split_once('\n').unwrap_or((&message, ""));
    let fork = owner_of_fork(origin, remote)?;
    let head = fork.as_ref().map_or(branch.into(), |owner| format!("{owner}:{branch}"));
    let mut args = vec!["pr", "create", "--head", &head, "--title", title, "--body-file", "-"];
    let current = origin.current_branch()?.filter(|current| current != branch && fork.is_none());
    if let Some(current) = &current
        && origin.resolve(&format!("refs/remotes/{remote}/{current}"))?.is_some()
    {
        args.extend(["--base", current]);
    }
    let existing = ["pr", "list", "--head", branch, "--json", "url", "--jq", ".[].url"];
    let printed = user.run("gh", &args, body.trim()).or_else(|error| {
        user.run("gh", &existing, "").ok().filter(|found| !found.is_empty()).ok_or(error)
    })?;
    Ok(printed.lines().last().unwrap_or_default().into())
}

/// Whose `remote` is, if another remote has a repository of that name with another owner.
fn owner_of_fork(origin: &Repo, remote: &str) -> Result<Option<String>> {
    let owner_and_name = |remote: &str| {
        let address = origin.text(&["remote", "get-url", "--", remote]).ok()?;
        let mut parts = address.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let name = parts.next()?.to_owned();
        Some((parts.next()?.to_owned(), name))
    };
    let Some((owner, name)) = owner_and_name(remote) else { return Ok(None) };
    let all = origin.text(&["remote"])?;
    let is_fork = all.lines().filter_map(owner_and_name).any(|it| it.0 != owner && it.1 == name);
    Ok(is_fork.then_some(owner))
}

/// The one that was asked for, or where `git push` would go.
fn choose_remote(origin: &Repo, wanted: Option<&str>) -> Result<String> {
    let listing = origin.text(&["remote"])?;
    let all: Vec<&str> = listing.lines().collect();
    if let Some(wanted) = wanted {
        ensure!(all.contains(&wanted), "the project has no remote `{wanted}`");
        return Ok(wanted.into());
    }
    let branch = origin.current_branch()?.unwrap_or_default();
    let keys = [
        format!("branch.{branch}.pushRemote"),
        "remote.pushDefault".into(),
        format!("branch.{branch}.remote"),
    ];
    let set = keys.iter().filter_map(|key| origin.text(&["config", "--get", key]).ok());
    match (set.chain(["origin".into()]).find(|name| all.contains(&name.as_str())), &all[..]) {
        (Some(name), _) => Ok(name),
        (None, [only]) => Ok((*only).into()),
        (None, []) => bail!("the project has no remote to push to; add one with `git remote add`"),
        (None, _) => bail!("the project has several remotes; choose one with --remote"),
    }
}

/// An address may hold a token.
fn without_login(address: &str) -> String {
    match address.parse::<reqwest::Url>() {
        Ok(mut url) if url.scheme().starts_with("http") => {
            url.set_password(None).ok();
            url.set_username("").ok();
            url.into()
        }
        _ => address.into(),
    }
}
