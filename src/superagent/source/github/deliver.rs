//! A reply on its way out: the push, the pull request and the comment. GitHub takes no key that
//! would make a call safe to repeat, so each step first looks for what an earlier attempt left.

use anyhow::{Context, Result, bail, ensure};
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{OutOfReach, existing, may_be_lag, refusal};
use super::objects::{Comment, Inline, Pull, Writing};
use super::{Github, Topic, text};
use crate::git::{Mirror, Oid, Passing};
use crate::superagent::engine::{Receipt, Undelivered, clip};
use crate::superagent::language::Notice;
use crate::superagent::model::{Reply, Ticket};
use crate::superagent::secrets::redact;
use crate::worktree::Worktree;

const SUBJECT_BYTES: usize = 72;

/// What became of a Ticket's changes.
enum Publication {
    Nothing,
    Pull(u64),
    /// Another attempt would end the same way.
    Withheld(String),
}

impl Github {
    pub(super) async fn send(
        &self,
        reply: &Reply,
        ticket: Option<&Ticket>,
    ) -> Result<Receipt, Undelivered> {
        let mut receipt = Receipt::default();
        let Err(error) = self.attempt(reply, ticket, &mut receipt).await else {
            return Ok(receipt);
        };
        let Some(reason) = obstacle(&error).or_else(|| self.lasting_absence(reply, &error)) else {
            let wait = self.api.pause().await;
            return Err(Undelivered::Later { reason: format!("{error:#}"), wait });
        };
        Err(Undelivered::Never(match receipt.opened {
            Some(pull) => format!("{reason}, but the changes are in {pull}"),
            None => reason,
        }))
    }

    /// Why to give up, once what looks like lag has gone on for too long.
    fn lasting_absence(&self, reply: &Reply, error: &anyhow::Error) -> Option<String> {
        let refusal =
            refusal(error).filter(|_| may_be_lag(error) && self.doubts.is_final(&reply.key))?;
        // The user may send it again.
        self.doubts.forget(&reply.key);
        Some(match refusal.status {
            404 => "the issue or its repository is deleted, or hidden from the token".into(),
            _ => refusal.to_string(),
        })
    }

    async fn attempt(
        &self,
        reply: &Reply,
        ticket: Option<&Ticket>,
        receipt: &mut Receipt,
    ) -> Result<()> {
        let topic = self.topic(&reply.thread)?;
        let mut text = reply.text.clone();
        if let Some(ticket) = ticket.filter(|_| reply.publishes) {
            let notice = match self.publish(reply, ticket).await? {
                Publication::Nothing => None,
                Publication::Pull(number) => {
                    receipt.opened = Some(topic.sibling(number).thread());
                    (number != topic.number).then(|| (Notice::Proposed, format!("#{number}")))
                }
                Publication::Withheld(reason) => {
                    receipt.withheld = Some(redact(&reason));
                    Some((Notice::Withheld, String::new()))
                }
            };
            if let Some((notice, detail)) = notice {
                text = format!("{}\n\n{text}", ticket.language.say(notice, "", &detail));
            }
        }
        let proposal = receipt.opened.as_ref().or(ticket.and_then(|it| it.proposal.as_ref()));
        let pull = proposal.and_then(Topic::of).filter(|pull| *pull != topic);
        match (self.comment(&topic, reply, &text).await, pull) {
            (Err(error), Some(pull)) if obstacle(&error).is_some() => {
                self.comment(&pull, reply, &text).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn publish(&self, reply: &Reply, ticket: &Ticket) -> Result<Publication> {
        let topic = self.topic(&ticket.mandate.reply_to)?;
        let Some(worktree) = self.worktree(ticket) else {
            return Ok(Publication::Withheld("its worktree is gone".into()));
        };
        let known = self.pull_of(ticket).await?;
        if known.is_none() {
            // Nothing is pushed for an issue that has left the repository.
            self.issue(&topic).await?;
        }
        let branch = known.as_ref().map_or(worktree.remote_branch(), |it| it.head.branch.clone());
        let repository = self.repository(&topic.repository).await?;
        if branch == repository.default_branch {
            return Ok(Publication::Withheld(format!("{branch} is now the default branch")));
        }
        if let Some(closed) = known.as_ref().filter(|pull| !pull.is_open()) {
            // It has them if this is an attempt whose answer was lost.
            let is_whole = tokio::task::spawn_blocking(move || worktree.next_commit("Unpushed"));
            return Ok(match is_whole.await? {
                Ok(None) => Publication::Pull(closed.number),
                _ => {
                    Publication::Withheld(format!("its pull request #{} is closed", closed.number))
                }
            });
        }

        let first_line = reply.text.lines().find(|line| !line.trim().is_empty());
        let subject = known.as_ref().and(first_line).unwrap_or(&ticket.title);
        let subject = text::defused(clip(subject.trim(), SUBJECT_BYTES));
        let (target, workflows) = (branch.clone(), self.settings.push_workflows);
        let work = move |clone: &Mirror| Ok(push(clone, worktree, &target, &subject, workflows));
        match self.with_clone(&topic.repository, &repository, work).await? {
            Ok(true) => {}
            Ok(false) => return Ok(Publication::Nothing),
            Err(error) if error.is::<Passing>() => return Err(error),
            Err(error) => return Ok(Publication::Withheld(format!("{error:#}"))),
        }
        match known {
            Some(pull) => Ok(Publication::Pull(pull.number)),
            None => self.open_pull(&topic, reply, &ticket.title, &branch).await,
        }
    }

    async fn open_pull(
        &self,
        topic: &Topic,
        reply: &Reply,
        title: &str,
        branch: &str,
    ) -> Result<Publication> {
        let scene = self.scene(topic).await?;
        let link = if scene.issue.pull_request.is_some() { "For" } else { "Closes" };
        let body = format!("{link} #{}\n\n{}", topic.number, reply.text);
        let fields = json!({
            "title": text::defused(title), "body": text::marked(&reply.key, &body),
            "head": branch, "base": scene.branch(),
        });
        let path = format!("repos/{}/pulls", topic.repository);
        let error = match self.api.post::<Pull>(&path, fields).await {
            Ok(pull) => return Ok(Publication::Pull(pull.number)),
            Err(error) => error,
        };
        match refusal(&error) {
            // An earlier attempt has taken effect since we looked. The next one finds it.
            Some(it) if it.message.contains("already exists") => bail!("{it}"),
            Some(it) if matches!(it.status, 403 | 422) && !may_be_lag(&error) => {
                Ok(Publication::Withheld(format!("{branch} is pushed, but {it}")))
            }
            _ => Err(error),
        }
    }

    async fn comment(&self, topic: &Topic, reply: &Reply, text: &str) -> Result<()> {
        // A comment would follow the issue to another repository.
        self.issue(topic).await?;
        let review = reply
            .answers
            .as_deref()
            .and_then(|key| key.strip_prefix(&topic.key("review", ""))?.parse::<u64>().ok());
        let is_retry = reply.attempts > 1;
        if is_retry {
            self.api.settle().await;
        }
        let (conversation, on_lines) = (topic.as_issue("/comments"), topic.as_pull("/comments"));
        let inline: Vec<Inline> = match review {
            Some(_) => existing(self.api.list(&on_lines, &[]).await)?.unwrap_or_default(),
            None => Vec::new(),
        };
        if is_retry {
            let login = self.api.login().await?;
            let is_it =
                |it: &Writing| it.author() == login && text::marker(it.body()) == Some(&reply.key);
            let comments: Vec<Comment> = self.api.list(&conversation, &[]).await?;
            let all = comments.iter().map(|it| &it.writing);
            if all.chain(inline.iter().map(|it| &it.writing)).any(is_it) {
                return Ok(());
            }
        }
        let body = json!({"body": text::marked(&reply.key, text)});
        // A review that touches several places gets its one answer in the conversation.
        let asked = inline.iter().filter(|it| it.pull_request_review_id == review);
        if let [only] = asked.collect::<Vec<_>>()[..] {
            let first = only.in_reply_to_id.unwrap_or(only.writing.id);
            let path = format!("{on_lines}/{first}/replies");
            match self.api.post::<IgnoredAny>(&path, body.clone()).await {
                // The comment is deleted, or the token's account has a review under way there.
                Err(error) if refusal(&error).is_some_and(|it| matches!(it.status, 404 | 422)) => {}
                posted => return posted.map(drop),
            }
        }
        self.api.post::<IgnoredAny>(&conversation, body).await.map(drop)
    }
}

/// Why no later attempt can fare better, where the first refusal shows that.
fn obstacle(error: &anyhow::Error) -> Option<String> {
    if let Some(OutOfReach(reason)) = error.downcast_ref() {
        return Some(reason.clone());
    }
    let refusal = refusal(error).filter(|_| !may_be_lag(error))?;
    let says = |words| refusal.message.contains(words);
    Some(match refusal.status {
        403 if says("archived") => "the repository is archived".into(),
        403 if says("is locked") => "the conversation is locked".into(),
        403 if !says("access blocked") => return None,
        403 | 451 => "GitHub has blocked the repository".into(),
        410 => format!("the issue is gone ({})", refusal.message),
        422 => refusal.to_string(),
        _ => return None,
    })
}

/// Says whether the remote has the Ticket's branch now. It has none while nothing has changed.
fn push(
    clone: &Mirror,
    mut worktree: Worktree,
    branch: &str,
    subject: &str,
    allows_workflows: bool,
) -> Result<bool> {
    let tip = clone.fetch_branch(branch)?;
    if let Some(tip) = &tip {
        worktree.follow(branch, tip)?;
    }
    let Some(commit) = worktree.next_commit(subject)? else { return Ok(tip.is_some()) };
    check_for_secrets(&worktree, &commit)?;
    if !allows_workflows {
        check_for_workflows(&worktree, &commit)?;
    }
    clone.push(&commit, branch)?;
    worktree.stand_on(&commit).context("it is pushed, but its worktree could not follow")?;
    Ok(true)
}

/// Not every agent's sandbox keeps it from reading them.
fn check_for_secrets(worktree: &Worktree, commit: &Oid) -> Result<()> {
    let args = ["diff-tree", "-r", "-p", "--text", worktree.base.as_str(), commit.as_str()];
    let patch = worktree.repo()?.text(&args)?;
    ensure!(redact(&patch) == patch, "the changes hold one of the Super-agent's secrets");
    Ok(())
}

/// Whether it is a workflow, or belongs to an action, which a workflow can name by its folder.
fn is_part_of_workflow(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    [".github/workflows/", ".github/actions/"].iter().any(|folder| path.starts_with(folder))
        || ["action.yml", "action.yaml"].iter().any(|name| path.rsplit('/').next() == Some(name))
}

/// GitHub runs a workflow as soon as it is pushed, and `gh`'s token is often allowed to push one.
fn check_for_workflows(worktree: &Worktree, commit: &Oid) -> Result<()> {
    let args = ["diff-tree", "-r", "-z", "--name-only", worktree.base.as_str(), commit.as_str()];
    let changed = worktree.repo()?.text(&args)?;
    match changed.split('\0').find(|path| is_part_of_workflow(path)) {
        Some(path) => bail!(
            "the changes touch {path:?}, and a workflow runs with the repository's secrets before \
             anybody has reviewed it; undo that, or turn github.push_workflows on, and retry"
        ),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn actions_count_as_parts_of_workflows() {
        for path in [".GitHub/workflows/a.yml", ".github/actions/a/run.js", "ci/a/Action.yaml"] {
            assert!(is_part_of_workflow(path), "{path}");
        }
        for path in [".github/CODEOWNERS", "docs/.github/workflows/a.yml", "transaction.yml"] {
            assert!(!is_part_of_workflow(path), "{path}");
        }
    }
}
