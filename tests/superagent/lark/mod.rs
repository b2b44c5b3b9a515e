//! The Lark source, against a local server that plays Lark.

#[path = "../../support/lark/mod.rs"]
pub mod server;

mod connection;
mod conversation;
mod proof;
mod quota;
mod replies;
mod setup;
mod tool;

use std::ops::Deref;
use std::sync::Arc;

use rustix::process::Signal;
use serde_json::Value;
use superterm::config::Config;
use superterm::superagent::secrets::{Secret, Secrets};
use superterm::superagent::source::Source;

use self::server::{ANA, APP_ID, GROUP, Lark, SECRET, Said};
use crate::harness::Bench;
use crate::support::{eventually, is_running, signal, until};

/// A Super-agent that admits Ana and reads one of the two groups.
struct Team {
    bench: Bench,
    lark: Lark,
}

impl Team {
    /// It is off.
    fn new() -> Self {
        let team = Self::within(Bench::new(""));
        team.settings("", &team.table(""));
        team
    }

    fn within(bench: Bench) -> Self {
        assert!(bench.output(&["super", "secret", "lark"], SECRET.as_bytes()).status.success());
        Self { bench, lark: Lark::start() }
    }

    /// What follows `[super]`, with `more` in Lark's table.
    fn table(&self, more: &str) -> String {
        let lark = format!("app_id = '{APP_ID}'\ndomain = '{}'", self.lark.url());
        format!("allow = ['lark:{ANA}']\n[super.lark]\n{lark}\ngroups = ['{GROUP}']\n{more}")
    }

    fn on() -> Self {
        let team = Self::new();
        team.turn_on();
        team
    }

    fn turn_on(&self) {
        let next = self.lark.state().push.made + 1;
        self.run(&["super", "on"]);
        self.lark.wait_for_connection(next);
    }

    fn kill(&self) {
        let pid = self.pid();
        signal(pid, Signal::KILL);
        until("it is dead", || !is_running(pid));
    }

    /// Waits until it has been acknowledged.
    #[track_caller]
    fn say(&self, said: Said) -> Said {
        let said = self.lark.say_unheard(said);
        self.lark.wait_for_acknowledgement(self.lark.push(said.event()));
        said
    }

    fn messages(&self) -> Vec<Value> {
        self.json(&["super", "messages"])
    }

    /// Waits for the first decision about it.
    #[track_caller]
    fn verdict(&self, said: &Said) -> String {
        eventually(|| {
            let messages = self.messages();
            let stored = messages.iter().find(|it| it["message"]["key"] == said.id);
            let verdict = stored.and_then(|it| it["decisions"][0]["verdict"].as_str());
            verdict.map(Into::into).ok_or(format!("no decision about {said:?}: {messages:?}"))
        })
    }

    /// Waits until a Ticket's replies have all been delivered.
    #[track_caller]
    fn settle(&self, ticket: u64, state: &str) {
        until("the replies have left", || {
            let replies = self.ticket(ticket, state)["replies"].take();
            let replies = replies.as_array().unwrap();
            !replies.is_empty() && replies.iter().all(|reply| reply["delivery"] == "sent")
        });
    }

    #[track_caller]
    fn see_in_log(&self, text: &str) {
        let path = self.state_directory().join("server.log");
        eventually(|| {
            let log = std::fs::read_to_string(&path).unwrap_or_default();
            if log.contains(text) { Ok(()) } else { Err(format!("no {text:?} in {log}")) }
        });
    }
}

impl Deref for Team {
    type Target = Bench;

    fn deref(&self) -> &Bench {
        &self.bench
    }
}

/// The source by itself, in this process.
fn source(lark: &Lark, resources: &[&str]) -> Arc<dyn Source> {
    let mut settings = Config::defaults().unwrap().superagent;
    (settings.lark.app_id, settings.lark.domain) = (APP_ID.into(), lark.url());
    settings.lark.resources = resources.iter().map(|it| it.to_string()).collect();
    // As its own proxy the server gets every call, whatever proxy the environment names.
    settings.proxy = lark.url();
    let secrets =
        Secrets { lark_app_secret: Some(Secret::new(SECRET.into())), ..Secrets::default() };
    Arc::new(superterm::superagent::source::lark::Lark::new(&settings, &secrets).unwrap())
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
