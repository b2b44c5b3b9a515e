//! Asking each repository what is new.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::api::{existing, refusal};
use super::checks::Reported;
use super::intake::Intake;
use super::objects::{Comment, Issue, Pull};
use super::{Github, Topic};
use crate::git::repack;
use crate::superagent::source::Inbox;

const CURSOR: &str = "repositories";
/// GitHub's lists are not written in the order of their times, so each reading goes back this far.
const OVERLAP: i64 = 30;

/// By the repository's address.
type Cursors = BTreeMap<String, Cursor>;

/// Seconds, by GitHub's clock.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// When the repository was enabled. Nothing older is a message.
    start: i64,
    /// The last change that has been read of each list.
    issues: i64,
    comments: i64,
    /// By open pull request.
    checks: BTreeMap<u64, Reported>,
}

impl Github {
    pub(super) async fn poll_forever(&self, inbox: Inbox) {
        let names = self.settings.repositories.iter().map(|name| name.to_lowercase());
        let names: BTreeMap<_, _> =
            names.map(|name| (format!("{}/{name}", self.settings.address), name)).collect();
        let mut stored = inbox.cursor(CURSOR).await.unwrap_or_default();
        let mut cursors: Cursors = serde_json::from_str(&stored).unwrap_or_default();
        // One that is enabled again starts anew.
        cursors.retain(|address, _| names.contains_key(address));
        loop {
            self.api.begin_round().await;
            let mut faults: BTreeMap<String, Vec<&str>> = BTreeMap::new();
            for (address, name) in &names {
                if let Err(error) = self.poll(&inbox, name, address, &mut cursors).await {
                    faults.entry(explain(&error)).or_default().push(name);
                }
                let latest = serde_json::to_string(&cursors).unwrap_or_default();
                if latest != stored && inbox.set_cursor(CURSOR, latest.clone()).await.is_ok() {
                    stored = latest;
                }
            }
            let faults = faults.iter().map(|(why, names)| format!("{}: {why}", names.join(", ")));
            inbox.set_fault(faults.reduce(|all, one| all + "\n" + &one));
            let gap = u64::from(self.settings.poll_seconds.get()) * 1000;
            tokio::time::sleep(Duration::from_millis(gap.max(self.api.pause().await))).await;
        }
    }

    async fn poll(
        &self,
        inbox: &Inbox,
        name: &str,
        address: &str,
        cursors: &mut Cursors,
    ) -> Result<()> {
        let cursor = match cursors.get_mut(address) {
            Some(cursor) => cursor,
            None => {
                self.repository(name).await?;
                let start = self.api.answered_at().await;
                let first = Cursor { start, issues: start, comments: start, checks: [].into() };
                cursors.insert(address.into(), first);
                return Ok(());
            }
        };
        // In this order, so that the pull request which a comment is on is among the issues.
        let path = format!("repos/{name}/issues");
        let comments: Vec<Comment> =
            self.changed(&format!("{path}/comments"), cursor.comments, &[]).await?;
        let issues: Vec<Issue> = self.changed(&path, cursor.issues, &[("state", "all")]).await?;
        let topic = |number| Topic { repository: name.into(), number };

        // After the lists, so that a pull request that is in them has found its Ticket.
        let proposals = self.follow_tickets(inbox, name).await?;

        let pulls = issues.iter().filter(|it| it.pull_request.is_some()).map(|it| it.number);
        let pulls: BTreeSet<u64> = pulls.chain(proposals.iter().map(|it| it.1.number)).collect();
        let read = async {
            let mut intake = Intake::new(self, inbox, cursor.start, &issues).await?;
            for issue in &issues {
                intake.issue(&topic(issue.number), issue).await?;
            }
            for comment in &comments {
                if let Some(Ok(number)) = comment.issue_url.rsplit('/').next().map(str::parse) {
                    intake.comment(&topic(number), comment).await?;
                }
            }
            for number in pulls {
                intake.reviews(&topic(number)).await?;
            }
            anyhow::Ok(intake.is_complete())
        };
        let is_read = read.await;
        if matches!(is_read, Ok(true)) {
            cursor.issues =
                issues.iter().map(|it| it.updated_at.seconds()).fold(cursor.issues, i64::max);
            cursor.comments =
                comments.iter().map(|it| it.updated_at.seconds()).fold(cursor.comments, i64::max);
        }

        // The rest needs no GraphQL, and so goes on while that budget is spent.
        let mut outcome = is_read.map(drop);
        let open = inbox.open_tickets().await;
        let followed = open.iter().filter_map(|ticket| ticket.proposal.as_ref());
        cursor.checks.retain(|number, _| followed.clone().any(|it| *it == topic(*number).thread()));
        for (ticket, pull) in &proposals {
            let reported = cursor.checks.entry(pull.number).or_default();
            let topic = topic(pull.number);
            outcome =
                outcome.and(self.pass_on_checks(inbox, *ticket, &topic, pull, reported).await);
        }
        outcome.and(self.repack_if_due(inbox, name, &proposals).await)
    }

    /// It goes on beside the polling, since a large clone takes minutes.
    async fn repack_if_due(&self, inbox: &Inbox, name: &str, pulls: &[(u64, Pull)]) -> Result<()> {
        let clone = self.clone_of(name);
        if !repack::is_due(&clone) {
            return Ok(());
        }
        let mut in_use = vec![self.repository(name).await?.default_branch];
        in_use.extend(pulls.iter().map(|(_, pull)| pull.head.branch.clone()));
        let open = inbox.open_tickets().await;
        let topics = open.iter().filter_map(|ticket| Topic::of(&ticket.mandate.reply_to));
        let topics = topics.filter(|topic| topic.repository == name);
        in_use.extend(topics.map(|topic| format!("pull/{}", topic.number)));
        tokio::task::spawn_blocking(move || match repack::run(&clone, &in_use) {
            Ok(()) => tracing::info!("{} is repacked", clone.display()),
            Err(error) => tracing::warn!("{} is not repacked: {error:#}", clone.display()),
        });
        Ok(())
    }

    /// Oldest first. They are read newest first, because then a change during the reading repeats
    /// an item, where in the other order it would hide one.
    async fn changed<T: DeserializeOwned>(
        &self,
        path: &str,
        since: i64,
        more: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let since = OffsetDateTime::from_unix_timestamp(since - OVERLAP)?.format(&Rfc3339)?;
        let query = [("sort", "updated"), ("direction", "desc"), ("since", &since)];
        let mut items = self.api.list(path, &[&query, more].concat()).await?;
        items.reverse();
        Ok(items)
    }

    /// A Ticket ends with its pull request or, while it has none, with the issue that it came from.
    /// Gives the Tickets whose pull requests are still open.
    async fn follow_tickets(&self, inbox: &Inbox, name: &str) -> Result<Vec<(u64, Pull)>> {
        let mut open = Vec::new();
        for ticket in inbox.open_tickets().await {
            let topic = Topic::of(&ticket.mandate.reply_to);
            let Some(topic) = topic.filter(|it| it.repository == name) else { continue };
            // Work may be asked for on an issue that is closed already.
            let has_closed = |issue: Issue| {
                issue.state == "closed"
                    && issue.closed_at.is_some_and(|at| at.at_latest() > ticket.created)
            };
            let pull = existing(self.pull_of(&ticket).await)?;
            let is_merged = pull.iter().flatten().any(|pull| pull.merged_at.is_some());
            // None while what would tell is missing.
            let is_over = match pull {
                Some(Some(pull)) if pull.is_open() => {
                    inbox.adopt(ticket.id, topic.sibling(pull.number).thread()).await;
                    open.push((ticket.id, pull));
                    Some(false)
                }
                Some(_) if ticket.proposal.is_none() => {
                    existing(self.issue(&topic).await)?.map(has_closed)
                }
                found => found.map(|_closed| true),
            };
            let doubt = topic.key("ticket", ticket.id);
            if is_over.is_some() {
                self.doubts.forget(&doubt);
            }
            if is_over.unwrap_or_else(|| self.doubts.is_final(&doubt)) {
                inbox.close(ticket.id, is_merged).await?;
            }
        }
        Ok(open)
    }
}

pub(super) fn explain(error: &anyhow::Error) -> String {
    match refusal(error).map(|it| it.status) {
        Some(404) => "it does not exist, or the token may not see it".into(),
        _ => format!("{error:#}"),
    }
}
