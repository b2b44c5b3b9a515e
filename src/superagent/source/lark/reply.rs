//! Sends a reply once, however often it is tried.

use serde_json::{Value, json};

use super::api::{Api, Call, Error, repeat_key};
use super::fields::is_id;
use super::markdown;
use super::message::Place;
use crate::superagent::engine::{Receipt, Undelivered};
use crate::superagent::language::{Language, Notice};
use crate::superagent::model::{Millis, Reply, Ticket};
use crate::superagent::now;

/// Lark knows a repeat by its uuid for an hour. Past this, the history has to tell.
const UUID_TIME: Millis = 50 * 60_000;
/// By how much our clock may be ahead of Lark's.
const SKEW: Millis = 60_000;
const NO_TOPICS: [i64; 2] = [230071, 230072];
const RECALLED: [i64; 2] = [230011, 230110];
/// From before the bot joined, of a kind that takes no reply, or about to destroy itself.
const UNANSWERABLE: [i64; 3] = [230050, 230054, 230111];
/// Where no reply can arrive any more, and why.
const DEAD_ENDS: [(&[i64], &str); 8] = [
    (&RECALLED, "the message that it answers was recalled"),
    (&[230002], "the bot is no longer in the chat"),
    (&[230013], "the app is no longer available to that person"),
    (&[230019], "the topic is gone"),
    (&[230029], "that person has left the organisation"),
    (&[230038], "that person is in another organisation"),
    (&[230053], "that person has blocked the bot"),
    (&[232009], "the chat is dissolved"),
];
/// Malformed or too long as a post. Plain text has no form, and may be five times as long.
const NO_POST: [i64; 2] = [230001, 230025];
/// Another refusal may be mended, as by adding a scope. Each try counts against the monthly quota.
const REFUSED_FOR: Millis = 24 * 3_600_000;
const LONGEST_WAIT: Millis = 3_600_000;
/// Malformed, sensitive, too long, or held back by the tenant's check for leaks.
const UNWELCOME: [i64; 4] = [230001, 230022, 230025, 230028];

struct Target {
    place: Place,
    /// The request, which the reply quotes where there is no topic.
    quoted: Option<String>,
}

pub async fn deliver(
    api: &Api,
    reply: &Reply,
    ticket: Option<&Ticket>,
) -> Result<Receipt, Undelivered> {
    let nowhere = || Undelivered::Never(format!("{} is no Thread of Lark's", reply.thread));
    let asker = ticket.filter(|it| it.mandate.reply_to == reply.thread && is_id(&it.request));
    let target = Target {
        place: Place::of(&reply.thread).ok_or_else(nowhere)?,
        quoted: asker.map(|ticket| ticket.request.clone()),
    };
    let error = match send_parts(api, reply, &target).await {
        Ok(()) => return Ok(Receipt::default()),
        Err(error) => error,
    };
    if let Some((_, reason)) = DEAD_ENDS.iter().find(|(codes, _)| error.is_any(codes)) {
        return Err(Undelivered::Never((*reason).into()));
    }
    let (reason, age) = (error.to_string(), now().saturating_sub(reply.at));
    Err(match error {
        Error::Refused { code, .. } if UNWELCOME.contains(&code) => {
            let language = ticket.map_or_else(|| Language::of(&reply.text), |it| it.language);
            let notice = language.say(Notice::Refused, "", &code.to_string());
            send(api, &target, &notice, &repeat_key(&reply.key)).await.ok();
            Undelivered::Never(reason)
        }
        Error::Refused { .. } if age < REFUSED_FOR => {
            Undelivered::Later { reason, wait: age.min(LONGEST_WAIT) }
        }
        Error::Refused { .. } | Error::Spent => Undelivered::Never(reason),
        Error::Busy(wait) => Undelivered::Later { reason, wait },
        Error::Unanswered(_) => Undelivered::Later { reason, wait: 0 },
    })
}

async fn send_parts(api: &Api, reply: &Reply, target: &Target) -> Result<(), Error> {
    let mut arrived = Vec::new();
    if reply.attempts > 1 && now().saturating_sub(reply.at) > UUID_TIME {
        arrived = match own_words(api, target, reply.at.saturating_sub(SKEW)).await {
            // Where the app may not read the history, twice is better than never.
            Err(Error::Refused { .. }) => Vec::new(),
            words => words?,
        };
    }
    for (number, part) in markdown::parts(&reply.text).iter().enumerate() {
        match arrived.iter().position(|seen| markdown::is_rendering(part, seen)) {
            Some(found) => drop(arrived.swap_remove(found)),
            None => {
                send(api, target, part, &repeat_key(&format!("{}/{number}", reply.key))).await?
            }
        }
    }
    Ok(())
}

async fn send(api: &Api, target: &Target, markdown: &str, uuid: &str) -> Result<(), Error> {
    let post = json!({"zh_cn": {"content": [[{"tag": "md", "text": markdown}]]}});
    match send_as(api, target, "post", post, uuid).await {
        Err(error) if error.is_any(&NO_POST) => {
            send_as(api, target, "text", json!({"text": markdown}), uuid).await
        }
        outcome => outcome,
    }
}

async fn send_as(
    api: &Api,
    target: &Target,
    kind: &str,
    content: Value,
    uuid: &str,
) -> Result<(), Error> {
    let content = content.to_string();
    let body =
        |key: &str, value| json!({"msg_type": kind, "content": content, "uuid": uuid, key: value});
    let reply_to = |id: &String, in_topic: bool| {
        Call::post(format!("im/v1/messages/{id}/reply"), body("reply_in_thread", json!(in_topic)))
    };
    let plain = Call::post("im/v1/messages", body("receive_id", json!(target.place.chat)));
    let plain = plain.with("receive_id_type", "chat_id");
    let Target { place: Place { root, .. }, quoted } = target;
    let Some(anchor) = root.as_ref().or(quoted.as_ref()) else {
        return api.call(&plain).await.map(drop);
    };
    let Err(error) = api.call(&reply_to(anchor, root.is_some())).await else { return Ok(()) };
    let fallback = match quoted {
        _ if error.is_any(&NO_TOPICS) => reply_to(anchor, false),
        _ if error.is_any(&UNANSWERABLE) => plain,
        // Only what the request replied to is gone.
        Some(request) if error.is_any(&RECALLED) && request != anchor => reply_to(request, false),
        _ if error.is_any(&RECALLED) && root.is_none() => plain,
        _ => return Err(error),
    };
    api.call(&fallback).await.map(drop)
}

/// What the app has said there since a time.
async fn own_words(api: &Api, target: &Target, since: Millis) -> Result<Vec<String>, Error> {
    let Place { chat, root } = &target.place;
    let topic = match root.as_ref().or(target.quoted.as_ref()) {
        Some(anchor) => api.message(anchor).await?.and_then(|anchor| anchor.topic),
        None => None,
    };
    let mut messages = match &topic {
        Some(topic) => api.messages_since("thread", topic, since).await?,
        None => Vec::new(),
    };
    if topic.is_none() || root.is_none() {
        let mut outside = api.messages_since("chat", chat, since).await?;
        outside.retain(|it| {
            !messages.contains(it)
                && root.as_ref().is_none_or(|root| it.root == *root || it.root == it.id)
        });
        messages.extend(outside);
    }
    Ok(messages.iter().filter(|it| it.sender == api.app_id).filter_map(|it| it.text(&[])).collect())
}
