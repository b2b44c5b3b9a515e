//! GitHub as a source: mentions come in, and comments and pull requests go out. `docs/github.md`
//! says what it promises.

mod api;
mod checks;
mod deliver;
mod doubts;
mod edits;
mod groundwork;
mod host;
mod intake;
mod limits;
mod logs;
mod objects;
mod poll;
mod setup;
mod text;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use self::api::{Api, OutOfReach};
use self::doubts::Doubts;
use self::host::Host;
use self::objects::{Issue, Pull, Repository};
use super::{Choice, Finding, Groundwork, Inbox, Pending, Setup, Source};
use crate::command::List;
use crate::config::GithubSettings;
use crate::git::{Mirror, Remote};
use crate::superagent::engine::{Receipt, Undelivered};
use crate::superagent::model::{Reply, Thread, Ticket};
use crate::superagent::secrets::Secret;
use crate::worktree::{Worktree, Worktrees};

const NAME: &str = "github";

pub fn open(setup: &Setup) -> Result<Arc<dyn Source>> {
    let (settings, proxy) = (setup.settings.github.clone(), setup.settings.proxy.clone());
    let host = Host::new(&settings.address)?;
    Ok(Arc::new(Arc::new(Github {
        clones: setup.paths.superagent_state().join(NAME).join(host.name.replace(':', "_")),
        worktrees: Worktrees::new(&setup.paths.state),
        api: Api::new(host, &proxy, setup.secrets.github_token.clone())?,
        allow: setup.settings.allow.clone(),
        doubts: Doubts::default(),
        settings,
        proxy,
    })))
}

struct Github {
    api: Api,
    doubts: Doubts,
    settings: GithubSettings,
    proxy: String,
    /// Only for the connection test. The engine has the list that is in force.
    allow: Vec<String>,
    clones: PathBuf,
    worktrees: Worktrees,
}

impl Source for Arc<Github> {
    fn name(&self) -> &'static str {
        NAME
    }

    fn listen(&self, inbox: Inbox) -> Pending<()> {
        let github = self.clone();
        Box::pin(async move { github.poll_forever(inbox).await })
    }

    fn prepare(&self, ticket: Ticket, is_first: bool) -> Pending<Result<Groundwork>> {
        let github = self.clone();
        Box::pin(async move { github.groundwork(&ticket, is_first).await })
    }

    fn deliver(
        &self,
        reply: Reply,
        ticket: Option<Ticket>,
    ) -> Pending<Result<Receipt, Undelivered>> {
        let github = self.clone();
        Box::pin(async move { github.send(&reply, ticket.as_ref()).await })
    }

    fn test(&self) -> Pending<Vec<Finding>> {
        let github = self.clone();
        Box::pin(async move { github.findings().await })
    }

    fn choices(&self, list: List) -> Pending<Result<Vec<Choice>>> {
        let github = self.clone();
        Box::pin(async move { github.offer(list).await })
    }
}

impl Github {
    /// The name that addresses us.
    async fn mention(&self) -> Result<String> {
        match self.settings.mention.as_str() {
            "" => self.api.login().await,
            name => Ok(name.into()),
        }
    }

    /// It is refused once its repository is no longer among the settings.
    fn topic(&self, thread: &Thread) -> Result<Topic> {
        let topic = Topic::of(thread).ok_or_else(|| OutOfReach(format!("{thread} is no issue")))?;
        let mut listed = self.settings.repositories.iter();
        ensure!(
            listed.any(|name| name.eq_ignore_ascii_case(&topic.repository)),
            OutOfReach(format!("{} is no longer in github.repositories", topic.repository))
        );
        Ok(topic)
    }

    async fn repository(&self, name: &str) -> Result<Repository> {
        self.api.get(&format!("repos/{name}")).await
    }

    /// It is refused once it has been transferred. GitHub redirects for that just as it does for a
    /// repository that was renamed.
    async fn issue(&self, topic: &Topic) -> Result<Issue> {
        let issue: Issue = self.api.get(&topic.as_issue("")).await?;
        let home = issue.repository_url.rsplit_once("/repos/").unwrap_or_default().1;
        let is_at_home = home.eq_ignore_ascii_case(&topic.repository)
            || issue.repository_url == self.repository(&topic.repository).await?.url;
        ensure!(
            is_at_home && issue.number == topic.number,
            OutOfReach(format!("{topic} was transferred to {home}#{}", issue.number))
        );
        Ok(issue)
    }

    fn worktree(&self, ticket: &Ticket) -> Option<Worktree> {
        self.worktrees.holding(&ticket.site.as_ref()?.directory).ok()?
    }

    /// The Ticket's pull request. The answer that would have named it may have been lost, so it is
    /// also looked for by its branch, which unlike its text nobody can change.
    async fn pull_of(&self, ticket: &Ticket) -> Result<Option<Pull>> {
        if let Some(proposal) = &ticket.proposal {
            return self.api.get(&self.topic(proposal)?.as_pull("")).await.map(Some);
        }
        let Some(worktree) = self.worktree(ticket) else { return Ok(None) };
        let name = self.topic(&ticket.mandate.reply_to)?.repository;
        let (full_name, branch) =
            (self.repository(&name).await?.full_name, worktree.remote_branch());
        let head = format!("{}:{branch}", full_name.split('/').next().unwrap_or_default());
        let query = [("head", head.as_str()), ("state", "all")];
        let found: Vec<Pull> = self.api.list(&format!("repos/{name}/pulls"), &query).await?;
        let ours = found.into_iter().filter(|it| it.head.branch == branch && !it.is_from_fork());
        Ok(ours.max_by_key(Pull::is_open))
    }

    /// A clone that 0.2.0 made on macOS stays where its worktrees and Tickets know it.
    fn clone_of(&self, name: &str) -> PathBuf {
        let usual = self.clones.join(name);
        if usual.exists() { usual } else { crate::store::for_builds(&usual) }
    }

    /// Gives `work` our clone of the repository, away from the engine's thread.
    async fn with_clone<T: Send + 'static>(
        &self,
        name: &str,
        repository: &Repository,
        work: impl FnOnce(&Mirror) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (remote, _blanked) = self.remote(repository).await?;
        let directory = self.clone_of(name);
        tokio::task::spawn_blocking(move || work(&Mirror::open(&directory, remote)?)).await?
    }

    /// The address is made here, since the token goes to it.
    async fn remote(&self, repository: &Repository) -> Result<(Remote, Secret)> {
        let pair = format!("x-access-token:{}", self.api.token().await?.secret.expose());
        let encoded = Secret::new(BASE64_STANDARD.encode(pair));
        let remote = Remote {
            url: format!("{}/{}.git", self.api.host.address, repository.full_name),
            authorization: format!("Basic {}", encoded.expose()),
            proxy: self.proxy.clone(),
        };
        Ok((remote, encoded))
    }
}

/// An issue or a pull request. Its Thread is `github:owner/name#number`.
#[derive(Debug, Clone, PartialEq)]
struct Topic {
    /// In lower case, since GitHub ignores case and Threads do not.
    repository: String,
    number: u64,
}

impl Topic {
    fn of(thread: &Thread) -> Option<Self> {
        let (repository, number) = thread.0.strip_prefix("github:")?.split_once('#')?;
        Some(Self { repository: repository.into(), number: number.parse().ok()? })
    }

    fn thread(&self) -> Thread {
        Thread(format!("{NAME}:{self}"))
    }

    fn sibling(&self, number: u64) -> Self {
        Self { number, ..self.clone() }
    }

    /// `rest` is empty or begins with a slash.
    fn as_issue(&self, rest: &str) -> String {
        format!("repos/{}/issues/{}{rest}", self.repository, self.number)
    }

    fn as_pull(&self, rest: &str) -> String {
        format!("repos/{}/pulls/{}{rest}", self.repository, self.number)
    }

    /// The key of one of its messages.
    fn key(&self, kind: &str, id: impl fmt::Display) -> String {
        format!("{self}/{kind}/{id}")
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}#{}", self.repository, self.number)
    }
}
