//! Past conversations: those of a project, and one by its id.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};

use super::Projects;
use super::search::Search;
use crate::agent::cli::{self, Cli};
use crate::agent::log::{Header, Speaker, entries};
use crate::agent::pane::is_conversation_id;
use crate::calendar;
use crate::pty::env::Env;

/// In characters.
const MAX_TITLE: usize = 100;

/// A conversation as it is listed.
#[derive(Debug, Serialize)]
pub struct Listed {
    pub id: String,
    pub agent: &'static str,
    pub title: String,
    /// When its log was last written.
    #[serde(serialize_with = "local_time")]
    pub date: SystemTime,
    pub cwd: PathBuf,
    /// Where the words that were searched for are, unless all are in the title.
    pub excerpt: Option<String>,
}

/// A conversation as it is on disk.
pub struct Stored {
    pub cli: Cli,
    pub log: PathBuf,
    pub header: Header,
    written: SystemTime,
}

/// Those that the user had in `project`, newest first, and with all the words of `text` in them.
pub fn list(projects: &Projects, project: &Path, env: &Env, text: &str) -> Vec<Listed> {
    let roots = projects.roots(project);
    let search = Search::new(text);
    let mut all = Vec::new();
    for &cli in cli::ALL {
        let mut titles: BTreeMap<_, _> = cli.titles(env).into_iter().collect();
        for Stored { log, header, written, .. } in read(cli, cli.logs(env, &roots)) {
            let Header { id, directory, title, is_listed } = header;
            if !is_listed || !roots.iter().any(|root| directory.starts_with(root)) {
                continue;
            }
            let given = titles.remove(&id).or(title).filter(|title| !title.trim().is_empty());
            let Some(title) = given.or_else(|| first_prompt(cli, &log)) else { continue };
            let excerpt = match search.as_ref().map(|search| search.find(cli, &log, &title)) {
                Some(None) => continue,
                found => found.flatten().filter(|excerpt| !excerpt.is_empty()),
            };
            let (agent, title) = (cli.profile().name, on_one_line(&title));
            all.push(Listed { id, agent, title, date: written, cwd: directory, excerpt });
        }
    }
    all.sort_by_key(|conversation| Reverse(conversation.date));
    all
}

/// The conversation with this id, in any project. `near` is a directory whose settings count.
pub fn find(id: &str, env: &Env, near: &Path) -> Result<Stored> {
    let within = |roots: &[PathBuf]| {
        cli::ALL.iter().find_map(|&cli| {
            let mut logs = cli.logs(env, roots);
            logs.retain(|log| is_conversation_id(id) && log.to_string_lossy().contains(id));
            read(cli, logs).into_iter().find(|stored| stored.header.id == id)
        })
    };
    let found = within(&[]).or_else(|| within(&[near.into()]));
    found.with_context(|| {
        format!("there is no conversation {id:?}; `conversation list` has the ids")
    })
}

/// The newest log of each conversation.
fn read(cli: Cli, logs: Vec<PathBuf>) -> Vec<Stored> {
    let stored = |log: PathBuf| {
        let header = cli.header(&log).filter(|header| is_conversation_id(&header.id))?;
        Some(Stored { cli, written: log.metadata().ok()?.modified().ok()?, log, header })
    };
    let mut all: Vec<_> = logs.into_iter().filter_map(stored).collect();
    all.sort_by_key(|stored| Reverse(stored.written));
    let mut ids = BTreeSet::new();
    all.retain(|stored| ids.insert(stored.header.id.clone()));
    all
}

fn first_prompt(cli: Cli, log: &Path) -> Option<String> {
    let parts = cli.parts(log);
    let entries = parts.iter().flat_map(|part| entries(part, |_| true));
    let mut messages = entries.flat_map(|entry| cli.messages(&entry));
    Some(on_one_line(&messages.find(|message| message.speaker == Speaker::User)?.text))
}

/// As a title.
pub(super) fn on_one_line(text: &str) -> String {
    let words = text.split_whitespace().take(MAX_TITLE).collect::<Vec<_>>();
    words.join(" ").chars().take(MAX_TITLE).collect()
}

fn local_time<S: Serializer>(moment: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    time::serde::rfc3339::serialize(&calendar::local(*moment), to)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::agent::log::write_log;
    use crate::store::Paths;

    #[test]
    fn a_projects_conversations_are_listed_newest_first_and_found_by_their_ids() {
        let home = tempfile::tempdir().unwrap();
        let write = |id: &str, directory: &str, prompt: &str, age: u64| {
            let name =
                format!(".pi/agent/sessions/{}/{age}_{id}.jsonl", directory.replace('/', "-"));
            let entries = [
                json!({"type": "session", "id": id, "cwd": directory}),
                json!({"message": {"role": "user", "content": prompt}}),
            ];
            let log = File::open(write_log(&home.path().join(name), &entries)).unwrap();
            log.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        };
        write("old", "/api", "Fix\n  the login", 30);
        write("new", "/api/src", "Add a test", 10);
        write("new", "/api/src", "An older copy", 20);
        write("neighbour", "/api-2", "Elsewhere", 5);
        write("unused", "/api", "", 5);
        write("--option", "/api", "No id", 5);

        let env = Env::from([("HOME".into(), home.path().into())]);
        let projects = Projects::find(&Paths::under(home.path()));
        let titles = |text| -> Vec<_> {
            list(&projects, "/api".as_ref(), &env, text).into_iter().map(|it| it.title).collect()
        };
        assert_eq!(titles(""), ["Add a test", "Fix the login"]);
        assert_eq!(titles("LOGIN"), ["Fix the login"]);
        let directory = |id| Some(find(id, &env, "/api".as_ref()).ok()?.header.directory);
        assert_eq!(directory("neighbour"), Some("/api-2".into()));
        assert_eq!([directory("neigh"), directory("--option")], [None, None]);
    }
}
