//! Pi.

mod limit;
mod log;
mod pane;
mod resume;
mod rpc;
mod run;
mod settings;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Adapter, Profile};
use crate::agent::catalog::Agent;
use crate::agent::headless::{Env, OrEmpty};
use crate::agent::probe::{Account, exchange};

pub struct Pi;

impl Adapter for Pi {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "pi",
            oldest_version: "1.11.0",
            tested_version: "1.11.0",
            home_variable: "PI_CODING_AGENT_DIR",
            default_home: ".pi/agent",
            project_folder: ".pi",
            takes_unlisted_models: true,
        }
    }

    fn account<'a>(&self, agent: &'a Agent, env: &'a Env) -> BoxFuture<'a, Account> {
        Box::pin(account(agent, env))
    }
}

async fn account(agent: &Agent, env: &Env) -> Account {
    let args = ["--mode", "rpc", "--no-session", "--no-approve", "--no-extensions", "--offline"];
    let [answer] = exchange(agent, env, &args, [json!({"type": "get_available_models"})]).await;
    // Pi lists only the models that it has credentials for.
    let name = |model: &Value| format!("{}/{}", model["provider"].text(), model["id"].text());
    let models = &answer["data"]["models"];
    Account {
        is_logged_in: models.as_array().map(|models| !models.is_empty()),
        models: models.list().iter().map(name).collect(),
    }
}
