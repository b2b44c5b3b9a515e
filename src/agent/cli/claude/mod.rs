//! Claude Code.

mod background;
mod finished;
mod log;
mod managed;
mod pane;
mod resume;
mod rules;
mod run;
mod settings;
mod spending;
mod stream;
mod team;
mod vetting;

use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use self::managed::Managed;
use super::{Adapter, Profile};
use crate::agent::catalog::Agent;
use crate::agent::headless::{Env, homes};
use crate::agent::probe::{Account, Report, exchange, names, output};
use crate::store::{MAX_FOREIGN_FILE, read_within};

pub struct Claude;

impl Adapter for Claude {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "claude",
            oldest_version: "2.1.358",
            tested_version: "2.1.358",
            home_variable: "CLAUDE_CONFIG_DIR",
            default_home: ".claude",
            project_folder: ".claude",
            takes_unlisted_models: true,
        }
    }

    fn account<'a>(&self, agent: &'a Agent, env: &'a Env) -> BoxFuture<'a, Account> {
        Box::pin(account(agent, env))
    }

    /// Its login is told by another command.
    fn has_answered(&self, report: &Report) -> bool {
        !report.models.is_empty()
    }

    fn plugin_folders(&self, home: &Path, project: &Path) -> Vec<PathBuf> {
        let list = read_within(&home.join("plugins/installed_plugins.json"), MAX_FOREIGN_FILE)
            .unwrap_or_default();
        let list: Value = serde_json::from_slice(&list).unwrap_or_default();
        let plugins = list["plugins"].as_object().into_iter().flat_map(|plugins| plugins.values());
        plugins
            .filter_map(Value::as_array)
            .flatten()
            .filter(|install| {
                install["projectPath"].as_str().is_none_or(|path| Path::new(path) == project)
            })
            .filter_map(|install| Some(install["installPath"].as_str()?.into()))
            .collect()
    }
}

async fn account(agent: &Agent, env: &Env) -> Account {
    let home = homes::of(&Claude, env);
    let managed = spawn_blocking(move || Managed::here(home.as_deref())).await.unwrap_or_default();
    let mut settings = json!({"disableAllHooks": true});
    let strict = managed.shut_out_servers(&mut settings);
    let settings = format!("--settings={settings}");
    let mut args = vec![
        "-p",
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--no-session-persistence",
        &settings,
    ];
    args.extend(strict);
    let request =
        json!({"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}});
    let (status, answers) = tokio::join!(
        output(agent, env, &["auth", "status"]),
        exchange(agent, env, &args, [request])
    );
    let status: Value =
        status.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    Account {
        is_logged_in: status["loggedIn"].as_bool(),
        models: names(&answers[0]["response"]["response"]["models"], "value"),
    }
}
