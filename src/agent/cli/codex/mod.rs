//! Codex.

mod carry;
mod holding;
mod items;
mod log;
mod messages;
mod pane;
mod resume;
mod run;
mod server;
mod settings;
mod steps;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::{Adapter, Profile};
use crate::agent::catalog::Agent;
use crate::agent::headless::Env;
use crate::agent::headless::rpc::request;
use crate::agent::probe::{Account, exchange, names};

pub struct Codex;

impl Adapter for Codex {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "codex",
            oldest_version: "0.177.4",
            tested_version: "0.177.4",
            home_variable: "CODEX_HOME",
            default_home: ".codex",
            project_folder: ".codex",
            takes_unlisted_models: true,
        }
    }

    fn account<'a>(&self, agent: &'a Agent, env: &'a Env) -> BoxFuture<'a, Account> {
        Box::pin(account(agent, env))
    }
}

async fn account(agent: &Agent, env: &Env) -> Account {
    let requests = [
        request(1, "initialize", server::hello()),
        request(2, "account/read", json!({"refreshToken": false})),
        request(3, "model/list", json!({})),
        request(4, "config/read", json!({})),
    ];
    let [_, account, models, config] = exchange(agent, env, &["app-server"], requests)
        .await
        .map(|answer| answer["result"].clone());
    // A provider of the user's own needs no account, and its model is in no list.
    let is_logged_in = account["requiresOpenaiAuth"]
        .as_bool()
        .map(|needed| !needed || account["account"].is_object());
    let mut models = names(&models["data"], "model");
    if let Some(model) = config["config"]["model"]
        .as_str()
        .filter(|model| !models.iter().any(|known| known == model))
    {
        models.insert(0, model.into());
    }
    Account { is_logged_in, models }
}
