//! GitHub as a source, against the local server.

mod actions;
mod clones;
mod delivery;
mod intake;
mod isolation;
mod lag;
mod panel;
mod pulls;
mod refusals;
mod setup;

use std::path::PathBuf;

use serde_json::Value;

use crate::harness::Bench;
use crate::support::github::{Github, Post, Repository, TOKEN};
use crate::support::{Workbench, eventually};

const APP: &str = "acme/app";

/// A Super-agent whose only GitHub is the local server. `ana` is admitted.
struct Team {
    bench: Bench,
    github: Github,
}

impl Team {
    fn new() -> Self {
        Self::within(Workbench::new())
    }

    fn within(workbench: Workbench) -> Self {
        Self::with(workbench, Github::start())
    }

    fn with(workbench: Workbench, github: Github) -> Self {
        // Ahead of any `gh` that the machine has, with somebody's login.
        workbench.script("gh", "#!/bin/sh\necho \"$*\" >\"$HOME/asked\"; cat \"$HOME/gh-token\"\n");
        let team = Self { bench: Bench::within(workbench), github };
        team.configure(&[APP], "");
        team
    }

    fn on() -> Self {
        let team = Self::new();
        team.start(&[APP]);
        team
    }

    fn configure(&self, repositories: &[&str], more: &str) {
        let address = self.github.address();
        let github =
            format!("address = '{address}', poll_seconds = 1, repositories = {repositories:?}");
        self.bench.settings("", &format!("allow = ['github:Ana']\ngithub = {{ {github}{more} }}"));
    }

    fn set_token(&self, token: &str) {
        let output = self.bench.output(&["super", "secret", "github"], token.as_bytes());
        assert!(output.status.success(), "{output:?}");
    }

    /// Returns once they are being polled.
    fn start(&self, repositories: &[&str]) {
        repositories.iter().for_each(|name| _ = self.github.repository(name));
        self.set_token(TOKEN);
        self.bench.run(&["super", "on"]);
        self.wait_for_polling(repositories);
    }

    fn wait_for_polling(&self, repositories: &[&str]) {
        let before = self.github.world().exchanges.len();
        for path in repositories.iter().map(|name| format!("/repos/{name}/issues")) {
            eventually(|| {
                let is_read =
                    self.github.world().exchanges[before..].iter().any(|it| it.path == path);
                is_read.then_some(()).ok_or_else(|| self.log())
            });
        }
    }

    fn app(&self) -> Repository<'_> {
        self.github.repository(APP)
    }

    /// Ticket 1, with its pull request open. Gives that, and the worktree.
    fn propose(&self) -> (Post, PathBuf) {
        self.app().issue("ana", "@kit mend it");
        let worktree = self.bench.heard(1, "mend it");
        self.delivered(1, 1);
        (self.app().our_pull(), worktree)
    }

    /// Waits until the Ticket has this many replies, acknowledgements aside, and all have left. Gives the Ticket.
    #[track_caller]
    fn delivered(&self, id: usize, count: usize) -> Value {
        eventually(|| {
            let ticket = self.bench.json(&["super", "tickets"]).get(id - 1).cloned();
            let is_done = |ticket: &Value| {
                let replies = ticket["replies"].as_array().unwrap();
                replies.iter().filter(|it| it["kind"] != "acknowledgement").count() == count
                    && replies.iter().all(|it| it["delivery"] == "sent")
            };
            ticket.clone().filter(is_done).ok_or_else(|| format!("{ticket:?}\n{}", self.log()))
        })
    }

    /// Each as `SENDER: TEXT: VERDICT`, once all are decided.
    fn decisions(&self) -> Vec<String> {
        let line = |it: &Value| {
            let last = it["decisions"].as_array()?.last().filter(|_| it["candidate"].is_null())?;
            let parts = [&it["message"]["sender"]["id"], &it["message"]["text"], &last["verdict"]];
            Some(parts.map(|part| part.as_str().unwrap()).join(": "))
        };
        eventually(|| {
            let lines: Option<_> =
                self.bench.json(&["super", "messages"]).iter().map(line).collect();
            lines.ok_or("a message is undecided".into())
        })
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.bench.state_directory().join("server.log")).unwrap_or_default()
    }
}
