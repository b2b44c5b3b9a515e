//! Feishu and Lark, as a self-built app with a bot. `docs/lark.md` says what it promises.

mod api;
mod documents;
mod fields;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
mod listen;
mod markdown;
mod marks;
mod message;
mod reply;
mod resource;
mod setup;
mod socket;
mod tables;
mod tool;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::api::{Api, Call, Error};
use self::resource::Link;
use super::{Choice, Finding, Inbox, Pending, Source, Worked, http};
use crate::command::List;
use crate::config::{LarkSettings, SuperSettings};
use crate::superagent::engine::{Receipt, Undelivered};
use crate::superagent::model::{Reply, Ticket};
use crate::superagent::secrets::Secrets;

pub const NAME: &str = "lark";

pub struct Lark(Arc<App>);

struct App {
    api: Api,
    settings: LarkSettings,
}

impl Lark {
    pub fn new(all: &SuperSettings, secrets: &Secrets) -> Result<Self> {
        let settings = all.lark.clone();
        ensure!(!settings.app_id.is_empty(), "there is no app id; set lark.app_id");
        let secret = secrets.lark_app_secret.clone();
        let secret = secret.context("there is no app secret; run `superterm super secret lark`")?;
        let client = http::builder(&all.proxy)?.build()?;
        let api = Api::new(client, settings.base().into(), settings.app_id.clone(), secret);
        Ok(Self(Arc::new(App { api, settings })))
    }
}

impl App {
    /// The bot's open id and its name.
    async fn bot(&self) -> Result<(String, String)> {
        const NO_BOT: &str = "add the Bot feature to the app, and publish a version";
        let answer = match self.api.call(&Call::get("bot/v3/info")).await {
            refused @ Err(Error::Refused { .. }) => refused.context(NO_BOT)?,
            answer => answer?,
        };
        let id = answer["bot"]["open_id"].as_str().context(NO_BOT)?;
        Ok((id.into(), message::name(&answer["bot"]["app_name"]).unwrap_or_default()))
    }

    /// What the settings let every Ticket use. The connection test names any entry that is no link.
    fn listed(&self) -> impl Iterator<Item = Link> {
        self.settings.resources.iter().filter_map(|entry| Link::parse(entry))
    }
}

impl Source for Lark {
    fn name(&self) -> &'static str {
        NAME
    }

    fn listen(&self, inbox: Inbox) -> Pending<()> {
        Box::pin(listen::listen(self.0.clone(), inbox))
    }

    fn deliver(
        &self,
        reply: Reply,
        ticket: Option<Ticket>,
    ) -> Pending<Result<Receipt, Undelivered>> {
        let app = self.0.clone();
        Box::pin(async move { reply::deliver(&app.api, &reply, ticket.as_ref()).await })
    }

    fn test(&self) -> Pending<Vec<Finding>> {
        let app = self.0.clone();
        Box::pin(async move { setup::test(&app).await })
    }

    fn choices(&self, list: List) -> Pending<Result<Vec<Choice>>> {
        let app = self.0.clone();
        Box::pin(async move {
            match list {
                List::Groups => setup::groups(&app).await,
                List::People => setup::people(&app).await,
                List::Repositories => Ok(Vec::new()),
            }
        })
    }

    fn work(&self, store: String, ticket: Ticket, input: Value) -> Pending<Result<Worked>> {
        let app = self.0.clone();
        Box::pin(async move { tool::work(&app, &store, &ticket, input).await })
    }
}
