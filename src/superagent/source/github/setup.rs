//! The connection test, and the lists to choose from.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::api::{existing, is_forbidden};
use super::objects::{Repository, User};
use super::poll::explain;
use super::{Github, NAME};
use crate::command::List;
use crate::git::check_version;
use crate::superagent::source::{Choice, Finding};

impl Github {
    pub(super) async fn findings(&self) -> Vec<Finding> {
        let (signed_in, scopes) = match self.sign_in().await {
            Ok(found) => found,
            Err(error) => return vec![Finding::wrong(format!("{error:#}"))],
        };
        let mut findings = vec![Finding::ok(signed_in)];
        if let Err(error) = self.api.query("{ viewer { login } }", json!({})).await {
            findings.push(Finding::wrong(format!("edits cannot be checked: {error:#}")));
        }
        if self.settings.repositories.is_empty() {
            findings.push(Finding::wrong("no repository is chosen: set github.repositories"));
        }
        if let Ok(Err(error)) = tokio::task::spawn_blocking(check_version).await {
            findings.push(Finding::wrong(format!("{error:#}")));
            return findings;
        }
        for name in &self.settings.repositories {
            findings.push(match self.try_repository(name, scopes.as_deref()).await {
                Ok(caveat) => Finding::ok(format!("{name} can be read and pushed to{caveat}")),
                Err(error) => Finding::wrong(format!("{name}: {}", explain(&error))),
            });
        }
        let prefix = format!("{NAME}:");
        let allowed = self.allow.iter().filter(|id| id.to_lowercase().starts_with(&prefix));
        let mut admitted: Vec<&str> = allowed.map(String::as_str).collect();
        admitted.extend(self.settings.writers.then_some("whoever has write permission"));
        findings.push(match admitted.is_empty() {
            true => Finding::wrong(
                "nobody may give work, not even you: add github:LOGIN to allow, or turn \
                 github.writers on",
            ),
            false => Finding::ok(format!("work is taken from {}", admitted.join(", "))),
        });
        findings
    }

    async fn sign_in(&self) -> Result<(String, Option<Vec<String>>)> {
        let (from, host) = (self.api.token().await?.from, &self.api.host.name);
        let login = existing(self.api.login().await)?;
        let login =
            login.with_context(|| format!("{host} has no GitHub API; check github.address"))?;
        let mention = self.mention().await?;
        let text =
            format!("{host} knows the token from {from} as {login}; @{mention} asks for work");
        Ok((text, self.api.scopes().await?))
    }

    /// Gives what no permission can mend. Whether comments and pull requests may be written shows
    /// only by writing one.
    async fn try_repository(&self, name: &str, scopes: Option<&[String]>) -> Result<&'static str> {
        let repository = self.repository(name).await?;
        ensure!(!repository.archived, "it is archived");
        let is_enough = |it: &String| it == "repo" || (it == "public_repo" && !repository.private);
        ensure!(
            scopes.is_none_or(|all| all.iter().any(is_enough)),
            "the token lacks the scope repo"
        );
        ensure!(repository.permissions.push, "the token's account needs write permission");
        for (list, permission) in [("issues", "Issues"), ("pulls", "Pull requests")] {
            let read = self.api.first::<Value>(&format!("repos/{name}/{list}"), 1).await;
            read.with_context(|| format!("the token needs the permission {permission}"))?;
        }
        let (remote, _blanked) = self.remote(&repository).await?;
        let pushing = tokio::task::spawn_blocking(move || remote.try_pushing()).await?;
        pushing.context("git cannot push; the token needs write permission for Contents")?;
        let tip = format!("commits/{}", repository.default_branch);
        let read = async |list: String| {
            // An Enterprise Server may have no Actions.
            existing(self.api.first::<Value>(&format!("repos/{name}/{list}"), 1).await)
        };
        for (list, permission, lost) in [
            ("actions/runs".into(), "Actions", "the logs of failed jobs"),
            (format!("{tip}/status"), "Commit statuses", "failed statuses"),
        ] {
            read(list).await.with_context(|| {
                format!("{lost} will not reach a Worker; the token needs to read {permission}")
            })?;
        }
        match read(format!("{tip}/check-runs")).await {
            Err(error) if is_forbidden(&error) => {
                Ok("; of its check runs, this token sees only GitHub Actions")
            }
            runs => runs.map(|_| ""),
        }
    }

    pub(super) async fn offer(&self, list: List) -> Result<Vec<Choice>> {
        match list {
            List::Repositories => self.writable_repositories().await,
            List::People => self.collaborators().await,
            List::Groups => Ok(Vec::new()),
        }
    }

    async fn writable_repositories(&self) -> Result<Vec<Choice>> {
        let all: Vec<Repository> = self.api.list("user/repos", &[("sort", "pushed")]).await?;
        let usable = all.into_iter().filter(|it| it.permissions.push && !it.archived);
        let choice = |it: Repository| Choice {
            value: it.full_name,
            label: it.description.unwrap_or_default(),
        };
        Ok(usable.map(choice).collect())
    }

    async fn collaborators(&self) -> Result<Vec<Choice>> {
        let own = self.api.login().await?;
        let mut people = BTreeSet::from([own.clone()]);
        for name in &self.settings.repositories {
            let found = self.api.list::<User>(&format!("repos/{name}/collaborators"), &[]).await;
            let found = found.with_context(|| format!("cannot list the people of {name}"))?;
            people.extend(found.into_iter().map(|user| user.login));
        }
        let choice = |login: String| Choice {
            value: format!("{NAME}:{login}"),
            label: if login == own { format!("{login} (the token's account)") } else { login },
        };
        Ok(people.into_iter().map(choice).collect())
    }
}
