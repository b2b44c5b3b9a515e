//! The server's objects, with every field that GitHub's OpenAPI description requires.

use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::people::Check;
use super::{Kind, LOGIN, Post, World};

const USER_LINKS: &str = "avatar events followers following gists html organizations \
    received_events repos starred subscriptions";
const REPOSITORY_LINKS: &str = "archive assignees blobs branches clone collaborators comments \
    commits compare contents contributors deployments downloads events forks git git_commits \
    git_refs git_tags hooks html issue_comment issue_events issues keys labels languages merges \
    milestones notifications pulls releases ssh stargazers statuses subscribers subscription svn \
    tags teams trees";
const LONG_AGO: i64 = 1_700_000_000;

fn time(seconds: i64) -> String {
    OffsetDateTime::from_unix_timestamp(seconds).unwrap().format(&Rfc3339).unwrap()
}

/// `object` with more fields, and with each of `names` set to `value`.
fn with(mut object: Value, more: Value, alike: &[(&str, Value)]) -> Value {
    let fields = object.as_object_mut().unwrap();
    fields.extend(more.as_object().unwrap().clone());
    for (names, value) in alike {
        fields.extend(names.split_whitespace().map(|name| (name.into(), value.clone())));
    }
    object
}

impl World {
    fn object(&self, id: u64, path: &str, links: &str) -> Value {
        let url = format!("{}/api/v3/{path}", self.address);
        let mut object = json!({"id": id, "node_id": format!("N_{id}"), "url": url});
        for name in links.split_whitespace() {
            object[format!("{name}_url")] = json!(format!("{url}/{name}"));
        }
        object
    }

    fn links(&self, names: &str) -> Value {
        with(json!({}), json!({}), &[(names, json!({"href": self.address}))])
    }

    fn user(&self, login: &str) -> Value {
        let kind = if login.ends_with("[bot]") { "Bot" } else { "User" };
        let more = json!({"login": login, "type": kind, "site_admin": false, "gravatar_id": ""});
        with(self.object(1, "users/1", USER_LINKS), more, &[])
    }

    pub(super) fn profile(&self) -> Value {
        let alike = [
            ("bio blog company email hireable location name", Value::Null),
            ("followers following public_gists public_repos", json!(0)),
            ("created_at updated_at", json!(time(LONG_AGO))),
        ];
        with(self.user(LOGIN), json!({}), &alike)
    }

    pub(super) fn collaborator(&self, login: &str) -> Value {
        with(
            self.user(login),
            json!({"role_name": self.permissions.get(login).unwrap_or(&"read")}),
            &[],
        )
    }

    pub(super) fn repository(&self, full_name: &str) -> Value {
        let (owner, name) = full_name.split_once('/').unwrap();
        let push = self.permissions.get(LOGIN) != Some(&"read");
        let id = self.repositories.iter().position(|it| it == full_name).map_or(0, |at| at + 1);
        let more = json!({
            "name": name, "full_name": full_name, "owner": self.user(owner), "default_branch": "main",
            "permissions": {"admin": false, "push": push, "pull": true},
        });
        let alike = [
            ("description homepage language license mirror_url", Value::Null),
            ("fork archived disabled has_downloads has_projects has_wiki has_pages", json!(false)),
            ("private has_issues has_discussions", json!(true)),
            ("forks forks_count open_issues open_issues_count size stargazers_count", json!(0)),
            ("watchers watchers_count network_count subscribers_count", json!(0)),
            ("pushed_at created_at updated_at", json!(time(LONG_AGO))),
        ];
        with(self.object(id as u64, &format!("repos/{full_name}"), REPOSITORY_LINKS), more, &alike)
    }

    fn written(&self, post: &Post, links: &str) -> Value {
        let path = format!("repos/{}/issues/{}", post.repository, post.number);
        let object = self.object(post.id, &path, links);
        let more = json!({
            "user": self.user(&post.author), "body": post.body, "author_association": "MEMBER",
            "created_at": time(post.created), "updated_at": time(post.updated),
        });
        with(object, more, &[])
    }

    fn topic_fields(&self, post: &Post, links: &str) -> Value {
        let more = json!({
            "number": post.number, "title": post.title, "closed_at": post.closed.map(time),
            "state": if post.closed.is_some() { "closed" } else { "open" }, "locked": false,
            "labels": [], "comments": 0, "assignee": null, "milestone": null,
        });
        with(self.written(post, links), more, &[])
    }

    pub(super) fn issue(&self, post: &Post) -> Value {
        let mut issue = self.topic_fields(post, "comments events html labels");
        issue["repository_url"] = self.repository(&post.repository)["url"].take();
        if post.is_pull() {
            let links = [("url html_url diff_url patch_url", issue["url"].clone())];
            issue["pull_request"] = with(json!({}), json!({}), &links);
        }
        issue
    }

    pub(super) fn pull(&self, post: &Post) -> Value {
        let Kind::Pull { head, base, from_fork, merged } = &post.kind else { unreachable!() };
        let name = &post.repository;
        let end = |repository: &str, branch: &str, reference: String| {
            let (sha, user) =
                (self.tip(name, &reference).unwrap_or_default(), self.user(&post.author));
            json!({"label": branch, "ref": branch, "sha": sha, "user": user, "repo": self.repository(repository)})
        };
        let head = match from_fork {
            true => end("fork/fork", head, format!("refs/pull/{}/head", post.number)),
            false => end(name, head, format!("refs/heads/{head}")),
        };
        let more = json!({
            "head": head, "base": end(name, base, format!("refs/heads/{base}")), "merged": merged,
            "merged_at": post.closed.filter(|_| *merged).map(time), "mergeable_state": "unknown",
            "maintainer_can_modify": false,
            "_links": self.links("comments commits statuses html issue review_comments review_comment self"),
        });
        let alike = [
            ("merge_commit_sha auto_merge mergeable merged_by", Value::Null),
            ("additions changed_files commits deletions review_comments", json!(0)),
        ];
        let links =
            "comments commits diff html issue patch review_comment review_comments statuses";
        with(self.topic_fields(post, links), more, &alike)
    }

    pub(super) fn comment(&self, post: &Post) -> Value {
        let mut comment = self.written(post, "html");
        comment["issue_url"] = comment["url"].clone();
        comment
    }

    pub(super) fn review(&self, post: &Post) -> Value {
        let Kind::Review { state } = post.kind else { unreachable!() };
        let more =
            json!({"state": state, "commit_id": null, "_links": self.links("html pull_request")});
        let mut review = with(self.written(post, "html pull_request"), more, &[]);
        // A review has no other time, so nothing shows that it was edited.
        let fields = review.as_object_mut().unwrap();
        fields.retain(|name, _| !name.ends_with("_at"));
        fields.extend(
            (state != "PENDING").then(|| ("submitted_at".into(), time(post.created).into())),
        );
        review
    }

    pub(super) fn inline(&self, post: &Post) -> Value {
        let Kind::Inline { review, reply_to } = post.kind else { unreachable!() };
        let more = json!({
            "pull_request_review_id": review, "path": "result.txt", "line": 1, "original_line": 1,
            "diff_hunk": "@@ -0,0 +1 @@\n+changed", "_links": self.links("self html pull_request"),
        });
        let commits = [("commit_id original_commit_id", json!("0".repeat(40)))];
        let mut inline = with(self.written(post, "html pull_request"), more, &commits);
        reply_to.inspect(|id| inline["in_reply_to_id"] = json!(id));
        inline
    }

    pub(super) fn check_runs(&self, checks: &[(usize, &Check)]) -> Value {
        let run = |(id, check): &(usize, &Check)| {
            // Actions fills in none of the texts.
            let summary = check.log.is_none().then(|| format!("{} has run", check.name));
            let output = json!({
                "title": null, "summary": summary, "text": null, "annotations_url": self.address,
                "annotations_count": self.annotations(check).as_array().unwrap().len(),
            });
            let more = json!({
                "name": check.name, "head_sha": check.commit, "status": "completed",
                "conclusion": check.result, "output": output, "pull_requests": [],
                "app": self.app(if check.log.is_some() { "github-actions" } else { "other-ci" }),
            });
            let unset = [("started_at completed_at external_id check_suite", Value::Null)];
            with(self.object(*id as u64, "check-runs/1", "html details"), more, &unset)
        };
        json!({"total_count": checks.len(), "check_runs": checks.iter().map(run).collect::<Vec<_>>()})
    }

    fn app(&self, slug: &str) -> Value {
        let more = json!({
            "slug": slug, "name": slug, "owner": self.user("github"), "description": null,
            "permissions": {}, "events": [],
        });
        let times = [("created_at updated_at", json!(time(LONG_AGO)))];
        with(self.object(1, "apps/1", "external html"), more, &times)
    }

    pub(super) fn annotations(&self, check: &Check) -> Value {
        let note = |(level, message)| {
            let note = json!({
                "path": "result.txt", "blob_href": self.address, "start_line": 1, "end_line": 1,
                "annotation_level": level, "message": message,
            });
            with(note, json!({}), &[("start_column end_column title raw_details", Value::Null)])
        };
        let failure = match check.log {
            Some(_) => "Process completed with exit code 1.",
            None => "expected another word",
        };
        let warnings = [("warning", "this is deprecated"); 12];
        warnings.into_iter().chain([("failure", failure)]).map(note).collect()
    }

    pub(super) fn workflow_run(&self, name: &str, id: usize, job: &Check) -> Value {
        let more = json!({
            "workflow_id": id, "run_number": 1, "display_title": job.name, "event": "push",
            "status": "completed", "conclusion": job.result, "head_sha": job.commit,
            "path": ".github/workflows/ci.yml", "pull_requests": [],
        });
        let alike = [
            ("head_branch head_commit", Value::Null),
            ("repository head_repository", self.repository(name)),
            ("created_at updated_at", json!(time(LONG_AGO))),
        ];
        let links = "html jobs logs check_suite cancel rerun artifacts workflow";
        with(self.object(id as u64, "actions/runs/1", links), more, &alike)
    }

    pub(super) fn job(&self, id: usize, job: &Check) -> Value {
        let more = json!({
            "run_id": id, "name": job.name, "head_sha": job.commit, "status": "completed",
            "conclusion": job.result, "labels": [],
        });
        let alike = [
            ("workflow_name head_branch runner_id runner_name", Value::Null),
            ("runner_group_id runner_group_name", Value::Null),
            ("created_at started_at completed_at", json!(time(LONG_AGO))),
        ];
        with(self.object(id as u64, "actions/jobs/1", "run html check_run"), more, &alike)
    }

    pub(super) fn status(&self, name: &str, commit: &str, checks: &[(usize, &Check)]) -> Value {
        let status = |(id, check): &(usize, &Check)| {
            let more =
                json!({"context": check.name, "state": check.result, "description": "It has run"});
            let times = [("created_at updated_at", json!(time(LONG_AGO)))];
            with(self.object(*id as u64, "statuses/1", "avatar target"), more, &times)
        };
        let state = match checks.iter().any(|(_, it)| matches!(it.result, "failure" | "error")) {
            true => "failure",
            false if checks.is_empty() => "pending",
            false => "success",
        };
        json!({
            "state": state, "sha": commit, "total_count": checks.len(), "url": self.address,
            "commit_url": self.address, "repository": self.repository(name),
            "statuses": checks.iter().map(status).collect::<Vec<_>>(),
        })
    }
}
