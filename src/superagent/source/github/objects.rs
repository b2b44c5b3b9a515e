//! What is read of GitHub's answers.

use serde::Deserialize;
use serde::de::IgnoredAny;
use time::OffsetDateTime;
use time::serde::rfc3339;

/// GitHub gives whole seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Time(#[serde(with = "rfc3339")] OffsetDateTime);

impl Time {
    pub fn seconds(self) -> i64 {
        self.0.unix_timestamp()
    }

    /// The end of its second, in milliseconds.
    pub fn at_latest(self) -> u64 {
        self.seconds().max(0).cast_unsigned() * 1000 + 999
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct User {
    pub login: String,
    #[serde(default, rename = "type")]
    pub kind: String,
}

/// What issues, comments and reviews have in common.
#[derive(Debug, Clone, Deserialize)]
pub struct Writing {
    pub id: u64,
    pub node_id: String,
    /// None once the account is deleted.
    user: Option<User>,
    body: Option<String>,
}

impl Writing {
    pub fn author(&self) -> &str {
        self.user.as_ref().map_or("ghost", |user| &user.login)
    }

    pub fn is_by_person(&self) -> bool {
        self.user.as_ref().is_some_and(|user| user.kind != "Bot")
    }

    pub fn body(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }
}

/// Also a pull request, as far as it is an issue.
#[derive(Debug, Clone, Deserialize)]
pub struct Issue {
    #[serde(flatten)]
    pub writing: Writing,
    pub number: u64,
    pub repository_url: String,
    pub title: String,
    pub created_at: Time,
    pub updated_at: Time,
    pub state: String,
    pub closed_at: Option<Time>,
    pub pull_request: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
pub struct Comment {
    #[serde(flatten)]
    pub writing: Writing,
    pub issue_url: String,
    pub created_at: Time,
    pub updated_at: Time,
}

#[derive(Debug, Deserialize)]
pub struct Review {
    #[serde(flatten)]
    pub writing: Writing,
    pub state: String,
    /// None while it is a draft.
    pub submitted_at: Option<Time>,
}

/// A comment on a line. Each belongs to a review, also one that was written alone.
#[derive(Debug, Deserialize)]
pub struct Inline {
    #[serde(flatten)]
    pub writing: Writing,
    pub pull_request_review_id: Option<u64>,
    /// The first comment of its discussion.
    pub in_reply_to_id: Option<u64>,
    pub path: String,
    pub line: Option<u64>,
    pub original_line: Option<u64>,
    pub diff_hunk: String,
}

#[derive(Debug, Deserialize)]
pub struct Pull {
    pub merged_at: Option<String>,
    pub number: u64,
    pub state: String,
    pub head: End,
    pub base: End,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn is_from_fork(&self) -> bool {
        self.head.repo.is_none() || self.head.repo != self.base.repo
    }
}

#[derive(Debug, Deserialize)]
pub struct End {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
    repo: Option<Id>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Id {
    id: u64,
}

#[derive(Debug, Deserialize)]
pub struct Repository {
    pub url: String,
    /// As it is now, after any renaming.
    pub full_name: String,
    pub default_branch: String,
    pub description: Option<String>,
    pub private: bool,
    #[serde(default)]
    pub archived: bool,
    #[serde(default)]
    pub permissions: Permissions,
}

#[derive(Debug, Default, Deserialize)]
pub struct Permissions {
    pub push: bool,
}
