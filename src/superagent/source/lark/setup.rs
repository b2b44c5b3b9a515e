//! The connection test, and the lists that groups and people are chosen from.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::api::{Call, Error};
use super::fields::{array, text};
use super::history::history;
use super::message::name;
use super::resource::Link;
use super::{App, NAME, socket, tool};
use crate::superagent::source::{Choice, Finding};

/// Scopes of which any one will do. The first is the narrowest, and `docs/lark.md` says its purpose.
type Need = &'static [&'static str];

const CHAT_NEEDS: [Need; 6] = [
    &["im:message.p2p_msg:readonly", "im:message.p2p_msg"],
    &["im:message.group_at_msg:readonly", "im:message.group_at_msg", "im:message.group_msg"],
    &["im:message:send_as_bot", "im:message"],
    &["im:message:readonly", "im:message", "im:message.history:readonly"],
    &["im:chat:read", "im:chat:readonly", "im:chat"],
    &["im:chat.members:read", "im:chat:readonly", "im:chat"],
];
const WORK_NEEDS: [Need; 6] = [
    &["docx:document"],
    &["docx:document.block:convert"],
    &["docs:permission.member:create", "drive:drive"],
    &["drive:drive.metadata:readonly", "drive:drive"],
    &["wiki:wiki"],
    &["bitable:app"],
];
const GRANTED: u64 = 1;
/// Whose members are listed when none is chosen.
const MAX_GROUPS: usize = 20;

pub async fn test(app: &App) -> Vec<Finding> {
    let (api, domain) = (&app.api, &app.api.base);
    if let Err(error) = api.token().await {
        return vec![Finding::wrong(match error {
            Error::Refused { .. } => {
                format!("{error}. Check the app id and the secret, and that the app is on {domain}")
            }
            Error::Spent => error.to_string(),
            _ => format!("{error}. Check the network, the proxy and the domain, {domain}"),
        })];
    }
    let judge = |outcome: Result<String>| match outcome {
        Ok(what) => Finding::ok(what),
        Err(error) => Finding::wrong(format!("{error:#}")),
    };
    let bot = app.bot().await;
    if let Some(spent @ Error::Spent) = bot.as_ref().err().and_then(|error| error.downcast_ref()) {
        return vec![Finding::wrong(spent.to_string())];
    }
    let endpoint = socket::endpoint(api).await;
    let endpoint = endpoint.context("there is no long connection; only a self-built app has one");
    let mut findings = vec![
        Finding::ok(format!("{domain} takes the app id and the secret")),
        judge(bot.map(|(_, name)| format!("the bot is {name}"))),
        judge(endpoint.map(|_| "it offers a long connection".into())),
        judge(check_scopes(app).await),
    ];
    let joined = groups(app).await;
    for chat in &app.settings.groups {
        findings.push(judge(check_group(app, chat, joined.as_deref().ok()).await));
    }
    for entry in &app.settings.resources {
        findings.push(judge(check_resource(app, entry).await));
    }
    findings
}

/// One finding for all of them, since a new app lacks them all and the panel has few lines.
async fn check_scopes(app: &App) -> Result<String> {
    let listed = app.api.call(&Call::get("application/v6/scopes")).await;
    let listed = listed.context("the scopes cannot be read")?;
    let held = array(&listed["scopes"]).iter();
    let held = held.filter(|it| it["grant_status"] == GRANTED && it["scope_type"] != "user");
    let held: Vec<&str> = held.map(|it| text(&it["scope_name"])).collect();
    let lacking = |needs: &[Need]| {
        let unmet = needs.iter().filter(|any| !any.iter().any(|scope| held.contains(scope)));
        unmet.map(|any| any[0]).collect::<Vec<_>>().join(", ")
    };
    let (chat, work) = (lacking(&CHAT_NEEDS), lacking(&WORK_NEEDS));
    ensure!(chat.is_empty(), "add these scopes, and publish a version: {chat}");
    Ok(match work.is_empty() {
        true => "it has every scope".into(),
        false => format!("it has the scopes for chat; documents and tables would need {work}"),
    })
}

async fn check_group(app: &App, chat: &str, joined: Option<&[Choice]>) -> Result<String> {
    let group = joined.map(|joined| joined.iter().find(|it| it.value == chat).ok_or(()));
    let absent = || format!("the bot is not in the group {chat}; add it in the group's settings");
    let group = group.transpose().ok().with_context(absent)?.map_or(chat, |it| &it.label);
    let read = app.api.call(&history("chat", chat, true).with("page_size", 1)).await;
    read.with_context(|| {
        format!("{group} cannot be read; that takes the scope im:message.group_msg")
    })?;
    Ok(format!("the group {group} can be read"))
}

async fn check_resource(app: &App, entry: &str) -> Result<String> {
    let link = Link::parse(entry);
    let link = link.with_context(|| format!("{entry} is no document, wiki page or table"))?;
    let read = async { tool::resolve(&app.api, &link).await?.check(&app.api).await };
    read.await.with_context(|| format!("{link} cannot be read; share it with the app"))?;
    Ok(format!("{link} can be read"))
}

/// Those that the bot is in.
pub async fn groups(app: &App) -> Result<Vec<Choice>> {
    let groups = app.api.list(Call::get("im/v1/chats").with("page_size", 100)).await?;
    let choices = groups.iter().map(|group| {
        let value = text(&group["chat_id"]).to_owned();
        Choice { label: name(&group["name"]).unwrap_or_else(|| value.clone()), value }
    });
    Ok(choices.collect())
}

/// The members of the chosen groups, or until there are any, of those that the bot is in.
pub async fn people(app: &App) -> Result<Vec<Choice>> {
    let mut joined: Vec<String> = groups(app).await?.into_iter().map(|it| it.value).collect();
    match app.settings.groups.as_slice() {
        [] => joined.truncate(MAX_GROUPS),
        chosen => joined.retain(|chat| chosen.contains(chat)),
    }
    let mut people = BTreeMap::new();
    for chat in joined {
        let call = Call::get(format!("im/v1/chats/{chat}/members"));
        let call = call.with("member_id_type", "open_id").with("page_size", 100);
        for member in app.api.list(call).await? {
            people.insert(format!("{NAME}:{}", text(&member["member_id"])), name(&member["name"]));
        }
    }
    let choice = |(value, name): (String, Option<String>)| Choice {
        label: name.unwrap_or_else(|| value.clone()),
        value,
    };
    let mut people: Vec<Choice> = people.into_iter().map(choice).collect();
    people.sort_by(|a, b| a.label.cmp(&b.label));
    Ok(people)
}
