//! Kimi Code.

mod asides;
mod journal;
mod log;
mod pane;
mod resume;
mod run;
mod shell;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::{Adapter, Profile};
use crate::agent::catalog::Agent;
use crate::agent::headless::rpc::request;
use crate::agent::headless::{Env, acp, homes};
use crate::agent::probe::{Account, exchange};
use crate::store::{MAX_FOREIGN_FILE, read_text_within};

pub struct Kimi;

impl Adapter for Kimi {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "kimi",
            oldest_version: "2.1.0",
            tested_version: "2.1.0",
            home_variable: "KIMI_CODE_HOME",
            default_home: ".kimi-code",
            project_folder: ".kimi-code",
            takes_unlisted_models: false,
        }
    }

    fn account<'a>(&self, agent: &'a Agent, env: &'a Env) -> BoxFuture<'a, Account> {
        Box::pin(account(agent, env))
    }

    fn probe_variables(&self, env: &Env) -> Env {
        code_cache(env)
    }
}

async fn account(agent: &Agent, env: &Env) -> Account {
    let requests = [
        request(1, "initialize", acp::hello()),
        request(2, "authenticate", json!({"methodId": "login"})),
    ];
    let [_, answer] = exchange(agent, env, &["acp"], requests).await;
    let refused = answer["error"]["code"] == acp::AUTH_REQUIRED;
    let is_logged_in = (refused || answer.get("result").is_some()).then_some(!refused);
    // Kimi lists models only for a session, and a new one is what `kimi --continue` would open.
    let models = async {
        let file = homes::of(&Kimi, env)?.join("config.toml");
        let text = spawn_blocking(move || read_text_within(&file, MAX_FOREIGN_FILE));
        let config: toml::Table = text.await.ok()?.ok()?.parse().ok()?;
        Some(config.get("models")?.as_table()?.keys().cloned().collect())
    };
    Account { is_logged_in, models: models.await.unwrap_or_default() }
}

/// The variable under which Node keeps Kimi's compiled code, which takes a fifth off its start. It
/// is closed to commands, so none can plant code there.
fn code_cache(env: &Env) -> Env {
    let cache = homes::our_state(env).map(|state| state.join("node-cache"));
    Env::from_iter(cache.map(|cache| ("NODE_COMPILE_CACHE".into(), cache.into())))
}
