//! What people do on the server, and what they see there.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Call, Github, LOGIN, Trap, World, git, now};
use crate::support::eventually;

/// Anything that has an author and a text.
#[derive(Debug, Clone)]
pub struct Post {
    pub id: u64,
    pub repository: String,
    /// Of the issue or pull request that it is, or is on.
    pub number: u64,
    pub kind: Kind,
    pub author: String,
    pub title: String,
    pub body: String,
    /// Who wrote each and its text, oldest first. A post that was never edited has none.
    pub revisions: Vec<(String, String)>,
    pub created: i64,
    pub updated: i64,
    pub closed: Option<i64>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Issue,
    Pull { head: String, base: String, from_fork: bool, merged: bool },
    Comment,
    Review { state: &'static str },
    Inline { review: u64, reply_to: Option<u64> },
}

impl Post {
    pub fn is_topic(&self) -> bool {
        matches!(self.kind, Kind::Issue | Kind::Pull { .. })
    }

    pub fn is_pull(&self) -> bool {
        matches!(self.kind, Kind::Pull { .. })
    }

    pub fn is_inline(&self) -> bool {
        matches!(self.kind, Kind::Inline { .. })
    }

    /// The branch that a pull request comes from.
    pub fn head(&self) -> &str {
        if let Kind::Pull { head, .. } = &self.kind { head } else { "" }
    }
}

pub(super) struct Check {
    pub commit: String,
    pub name: String,
    pub is_run: bool,
    pub result: &'static str,
    /// Only an Actions job has one.
    pub log: Option<String>,
}

impl World {
    pub(super) fn add(
        &mut self,
        name: &str,
        on: Option<u64>,
        kind: Kind,
        by: &str,
        body: &str,
    ) -> Post {
        let last = self.posts_of(name).map(|post| post.number).max().unwrap_or(0);
        let now = now() + self.clock;
        on.and_then(|number| self.topic(name, number)).into_iter().for_each(|it| it.updated = now);
        let post = Post {
            id: self.posts.len() as u64 + 1,
            repository: name.into(),
            number: on.unwrap_or(last + 1),
            kind,
            author: by.into(),
            title: "The greeting is wrong".into(),
            body: body.into(),
            revisions: Vec::new(),
            created: now,
            updated: now,
            closed: None,
        };
        self.posts.push(post.clone());
        post
    }

    pub(super) fn posts_of(&self, name: &str) -> impl Iterator<Item = &Post> {
        self.posts.iter().filter(move |post| post.repository == name)
    }

    pub(super) fn topic(&mut self, name: &str, number: u64) -> Option<&mut Post> {
        self.posts.iter_mut().find(|it| it.repository == name && it.number == number)
    }

    pub(super) fn bare(&self, name: &str) -> PathBuf {
        self.root.join(format!("{name}.git"))
    }

    pub(super) fn tip(&self, name: &str, reference: &str) -> Option<String> {
        Some(fs::read_to_string(self.bare(name).join(reference)).ok()?.trim().into())
    }
}

pub struct Repository<'a> {
    pub(super) github: &'a Github,
    pub name: String,
}

impl Github {
    /// It is made if need be, with a README on `main`.
    pub fn repository(&self, name: &str) -> Repository<'_> {
        let repository = Repository { github: self, name: name.into() };
        if !repository.bare().exists() {
            fs::create_dir_all(repository.bare()).unwrap();
            repository.git(&["init", "-q", "--bare", "-b", "main", "--template="]);
            let files = [("README", "hello\n"), (".gitignore", ".pid\n.heard\n")];
            repository.push(None, "refs/heads/main", &files);
            self.world().repositories.push(name.into());
        }
        repository
    }
}

impl Repository<'_> {
    pub fn bare(&self) -> PathBuf {
        self.github.world().bare(&self.name)
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        run(&self.bare(), args)
    }

    /// One commit on top of the branch `from`.
    pub fn push(&self, from: Option<&str>, to: &str, files: &[(&str, &str)]) {
        let (scratch, bare) = (tempfile::tempdir().unwrap(), self.bare());
        let (work, bare) = (scratch.path(), bare.to_str().unwrap());
        run(work, &["init", "-q", "--template="]);
        from.inspect(|branch| _ = run(work, &["pull", "-q", bare, branch]));
        files.iter().for_each(|(name, text)| fs::write(work.join(name), text).unwrap());
        run(work, &["add", "-A"]);
        run(work, &["commit", "-qm", "By a person"]);
        run(work, &["push", "-q", bare, &format!("HEAD:{to}")]);
    }

    /// Gives its number.
    pub fn issue(&self, by: &str, body: &str) -> u64 {
        self.github.world().add(&self.name, None, Kind::Issue, by, body).number
    }

    /// Into `main`. With no branch, it comes from a fork.
    pub fn pull(&self, by: &str, branch: Option<&str>, files: &[(&str, &str)]) -> u64 {
        let head = branch.unwrap_or("main").to_owned();
        let number = self.posts(Post::is_topic).len() + 1;
        let reference = format!("refs/pull/{number}/head");
        self.push(Some("main"), &reference, files);
        branch.inspect(|branch| _ = self.git(&["branch", branch, &reference]));
        let kind =
            Kind::Pull { head, base: "main".into(), from_fork: branch.is_none(), merged: false };
        self.github.world().add(&self.name, None, kind, by, "A proposal").number
    }

    /// Gives its id.
    pub fn comment(&self, number: u64, by: &str, body: &str) -> u64 {
        self.github.world().add(&self.name, Some(number), Kind::Comment, by, body).id
    }

    /// Gives the id of the review, which the ids of its comments on lines follow.
    pub fn review(
        &self,
        number: u64,
        by: &str,
        state: &'static str,
        body: &str,
        lines: &[&str],
    ) -> u64 {
        let mut world = self.github.world();
        let review = world.add(&self.name, Some(number), Kind::Review { state }, by, body).id;
        for line in lines {
            world.add(&self.name, Some(number), Kind::Inline { review, reply_to: None }, by, line);
        }
        review
    }

    /// A post that `editor` has changed to `body`. Gives its number.
    pub fn edited(&self, on: Option<u64>, kind: Kind, by: &str, editor: &str, body: &str) -> u64 {
        self.revised(on, kind, &[(by, "A draft"), (editor, body)])
    }

    /// A post that was edited within its first second, so that its times are alike. Gives its number.
    pub fn revised(&self, on: Option<u64>, kind: Kind, revisions: &[(&str, &str)]) -> u64 {
        let (by, body) = (revisions[0].0, revisions[revisions.len() - 1].1);
        let mut world = self.github.world();
        let number = world.add(&self.name, on, kind, by, body).number;
        let revisions = revisions.iter().map(|&(by, text)| (by.into(), text.into()));
        world.posts.last_mut().unwrap().revisions = revisions.collect();
        number
    }

    /// Makes all that has been written so far older.
    pub fn age(&self, seconds: i64) {
        for post in &mut self.github.world().posts {
            (post.created, post.updated) = (post.created - seconds, post.updated - seconds);
        }
    }

    pub fn close(&self, number: u64) {
        let mut world = self.github.world();
        let topic = world.topic(&self.name, number).unwrap();
        (topic.closed, topic.updated) = (Some(now()), now());
    }

    pub fn merge(&self, pull: &Post) {
        self.git(&["branch", "-f", "main", pull.head()]);
        if let Kind::Pull { merged, .. } = &mut self.github.world().posts[pull.id as usize - 1].kind
        {
            *merged = true;
        }
        self.close(pull.number);
    }

    /// Results for the tip of a branch, each as (name, whether it is a check run, result).
    pub fn checks(&self, branch: &str, results: &[(&str, bool, &'static str)]) {
        let commit = self.git(&["rev-parse", branch]);
        let check = |&(name, is_run, result): &(&str, bool, &'static str)| Check {
            commit: commit.clone(),
            name: name.into(),
            is_run,
            result,
            log: None,
        };
        self.github.world().checks.extend(results.iter().map(check));
    }

    pub fn trap(&self, call: Call, trap: Trap) {
        self.github.world().trap.push((self.name.clone(), call, trap));
    }

    pub fn posts(&self, wanted: impl Fn(&Post) -> bool) -> Vec<Post> {
        self.github.world().posts_of(&self.name).filter(|post| wanted(post)).cloned().collect()
    }

    /// The comments of both kinds that were made with the token.
    pub fn replies(&self) -> Vec<Post> {
        let is_comment = |post: &Post| post.kind == Kind::Comment || post.is_inline();
        self.posts(|it| is_comment(it) && it.author == LOGIN && it.body.starts_with("<!--"))
    }

    /// Waits for the reply with this number, counted from 1.
    #[track_caller]
    pub fn reply(&self, number: usize) -> Post {
        eventually(|| self.replies().get(number - 1).cloned().ok_or(format!("no reply {number}")))
    }

    /// The only pull request that was opened with the token.
    #[track_caller]
    pub fn our_pull(&self) -> Post {
        let mut pulls = self.posts(|post| post.is_pull() && post.author == LOGIN);
        assert_eq!(pulls.len(), 1, "{pulls:?}");
        pulls.remove(0)
    }

    /// Waits until a whole round of polling has begun and ended.
    #[track_caller]
    pub fn wait_until_read(&self) {
        let path = format!("/repos/{}/issues/comments", self.name);
        let rounds = || {
            let world = self.github.world();
            let first_pages = world.exchanges.iter().filter(|it| !it.query.contains_key("page"));
            first_pages.filter(|it| it.path == path && it.status < 400).count()
        };
        let before = rounds();
        crate::support::until("the repository is polled", || rounds() >= before + 2);
    }
}

#[track_caller]
fn run(directory: &Path, args: &[&str]) -> String {
    let output = git(directory).args(args).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}
