//! Groups, people and messages.

use std::collections::{BTreeMap, BTreeSet};

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use super::{APP_ID, Answer, Lark, Refusal, Request, State, now, require, text};
use crate::support::eventually;
use crate::support::hostile::HOSTILE;

pub const BOT: &str = "ou_bot";
pub const ANA: &str = "ou_ana";
pub const EVE: &str = "ou_eve";
/// With an id as long as a real one, and [`HOSTILE`] for a name.
pub const ODD: &str = "ou_0123456789abcdef0123456789abcdef";
pub const GROUP: &str = "oc_team";
pub const OTHER_GROUP: &str = "oc_lunch";
/// What the id of every direct chat begins with.
pub const DIRECT: &str = "oc_direct";
const GROUPS: [(&str, &str); 4] = [
    (GROUP, "研发群"),
    (OTHER_GROUP, "Lunch"),
    ("oc_odd", HOSTILE),
    ("oc_0123456789abcdef0123456789abcdef", "基础架构部线上问题值班群"),
];
/// Beside those three, so that the members take more than one page.
const COLLEAGUES: usize = 120;
const HOUR: u64 = 3_600_000;

#[derive(Default)]
pub struct Chats {
    pub messages: Vec<Said>,
    /// Messages from before the bot joined, which it can neither answer nor list the topics of.
    pub hidden: BTreeSet<String>,
    /// Chats that the bot has been removed from.
    pub left: BTreeSet<String>,
    /// A post that holds this is taken for malformed.
    pub unparsable: Option<&'static str>,
    /// With the message that each has made.
    uuids: BTreeMap<String, usize>,
}

#[derive(Debug, Clone, Default)]
pub struct Said {
    pub id: String,
    pub chat: String,
    pub from: String,
    pub kind: String,
    pub content: Value,
    /// The first message of those that it replies to.
    pub root: Option<String>,
    pub topic: Option<String>,
    pub at: u64,
    pub recalled: bool,
}

impl Said {
    /// `@bot` mentions the bot.
    pub fn text(chat: &str, from: &str, text: &str) -> Self {
        let content = json!({"text": text.replace("@bot", "@_user_1")});
        Self {
            chat: chat.into(),
            from: from.into(),
            kind: "text".into(),
            content,
            ..Self::default()
        }
    }

    pub fn quoting(self, root: &str) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    pub fn in_topic(self, root: &str) -> Self {
        Self { topic: Some(root.replace("om_", "omt_")), ..self.quoting(root) }
    }

    pub fn markdown(&self) -> &str {
        text(&self.content["zh_cn"]["content"][0][0]["text"])
    }

    fn mentions_bot(&self) -> bool {
        self.content.to_string().contains("@_user_1")
    }

    fn common(&self, bot: Value) -> Value {
        let mut common = json!({
            "message_id": self.id, "chat_id": self.chat, "create_time": self.at.to_string(),
        });
        let mention = json!([{"key": "@_user_1", "id": bot, "name": "助手"}]);
        for (key, value) in [
            ("root_id", json!(self.root)),
            ("parent_id", json!(self.root)),
            ("thread_id", json!(self.topic)),
            ("mentions", json!(self.mentions_bot().then_some(mention))),
        ] {
            if !value.is_null() {
                common[key] = value;
            }
        }
        common
    }

    pub fn event(&self) -> String {
        let mut message = self.common(json!({"open_id": BOT}));
        message["chat_type"] = json!(if self.chat.starts_with(DIRECT) { "p2p" } else { "group" });
        message["message_type"] = json!(self.kind);
        message["content"] = json!(self.content.to_string());
        let sender = json!({"sender_id": {"open_id": self.from}, "sender_type": "user"});
        envelope("im.message.receive_v1", self.at, json!({"sender": sender, "message": message}))
    }

    fn item(&self, request: &Request) -> Value {
        let (mut item, by_app) = (self.common(json!(BOT)), self.from == APP_ID);
        let (id_type, kind) = if by_app { ("app_id", "app") } else { ("open_id", "user") };
        item["sender"] = json!({"id": self.from, "id_type": id_type, "sender_type": kind});
        if request.param("with_sender_name") == "true" {
            item["sender"]["sender_name"] = json!(name(&self.from));
        }
        let content = match self.markdown() {
            _ if self.recalled => "This message was recalled".into(),
            "" => self.content.to_string(),
            markdown => rendered(markdown).to_string(),
        };
        (item["msg_type"], item["deleted"]) = (json!(self.kind), json!(self.recalled));
        item["body"] = json!({"content": content});
        item
    }
}

fn envelope(kind: &str, at: u64, event: Value) -> String {
    let header = json!({
        "event_id": uuid::Uuid::new_v4().to_string(), "event_type": kind,
        "create_time": at.to_string(), "app_id": APP_ID, "tenant_key": "tenant", "token": "",
    });
    json!({"schema": "2.0", "header": header, "event": event}).to_string()
}

fn name(id: &str) -> &str {
    [(ANA, "安娜"), (EVE, "Eve"), (ODD, HOSTILE)].iter().find(|it| it.0 == id).map_or(id, |it| it.1)
}

/// The `md` tag can only be sent. What is read back has other tags.
fn rendered(markdown: &str) -> Value {
    let (mut rows, mut element) = (vec![Vec::new()], json!({"tag": "text"}));
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::Link { dest_url, .. }) => {
                element = json!({"tag": "a", "href": *dest_url})
            }
            Event::Start(Tag::CodeBlock(_)) => {
                element = json!({"tag": "code_block", "language": "PLAIN_TEXT"});
            }
            Event::End(TagEnd::Link) => element = json!({"tag": "text"}),
            Event::End(TagEnd::Strong | TagEnd::Emphasis) => {}
            Event::End(_) | Event::SoftBreak => {
                element = json!({"tag": "text"});
                rows.push(Vec::new());
            }
            Event::Text(words) | Event::Code(words) => {
                element["text"] = json!(*words);
                rows.last_mut().unwrap().push(element.clone());
            }
            _ => {}
        }
    }
    json!({"title": "", "content": rows})
}

impl Lark {
    /// With no client connected the event is lost, which is the worst that Lark does.
    pub fn say(&self, said: Said) -> Said {
        let mut state = self.state();
        let said = state.record(said);
        let scope = match said.chat.as_str() {
            chat if chat.starts_with(DIRECT) => "im:message.p2p_msg:readonly",
            _ if said.mentions_bot() => "im:message.group_at_msg:readonly",
            _ => "im:message.group_msg",
        };
        if state.scopes.contains(scope) && state.push.open.last() > Some(&state.push.muted) {
            state.push.add(said.event().into());
        }
        said
    }

    /// Only the history has it.
    pub fn say_unheard(&self, said: Said) -> Said {
        self.state().record(said)
    }

    /// Waits until the event has been acknowledged. `by` is its `recall_type`, as in Lark's Node SDK.
    pub fn recall(&self, said: &Said, by: &str) {
        for stored in self.state().chats.messages.iter_mut().filter(|it| it.id == said.id) {
            stored.recalled = true;
        }
        let event = json!({
            "message_id": said.id, "chat_id": said.chat, "recall_time": now().to_string(),
            "recall_type": by,
        });
        self.wait_for_acknowledgement(self.push(envelope("im.message.recalled_v1", now(), event)));
    }

    /// What the app has sent.
    pub fn replies(&self) -> Vec<Said> {
        self.state().chats.messages.iter().filter(|it| it.from == APP_ID).cloned().collect()
    }

    #[track_caller]
    pub fn wait_for_replies(&self, count: usize) -> Vec<Said> {
        eventually(|| {
            let replies = self.replies();
            if replies.len() >= count { Ok(replies) } else { Err(format!("only {replies:?}")) }
        })
    }

    /// Makes every message this much older, and its uuid with it.
    pub fn age(&self, millis: u64) {
        self.state().chats.messages.iter_mut().for_each(|said| said.at -= millis);
    }
}

impl State {
    fn record(&mut self, said: Said) -> Said {
        let at = if said.at == 0 { now() } else { said.at };
        let id = if said.id.is_empty() { self.fresh("om_") } else { said.id.clone() };
        let said = Said { id, at, ..said };
        let root = self.chats.messages.iter_mut().find(|it| Some(&it.id) == said.root.as_ref());
        if let Some(root) = root.filter(|root| root.topic.is_none()) {
            root.topic = said.topic.clone();
        }
        self.chats.messages.push(said.clone());
        said
    }

    fn find(&self, id: &str) -> Result<Said, Refusal> {
        let found = self.chats.messages.iter().find(|said| said.id == id).cloned();
        found.ok_or(Refusal(400, 230001, "no such message".into()))
    }

    fn check_member(&self, chat: &str) -> Result<(), Refusal> {
        let has_joined = chat.starts_with(DIRECT) || [GROUP, OTHER_GROUP].contains(&chat);
        require(has_joined && !self.chats.left.contains(chat), 230002, "The bot is not in the chat")
    }

    fn check_reader(&self, chat: &str) -> Result<(), Refusal> {
        self.need("im:message:readonly")?;
        self.check_member(chat)?;
        let may = chat.starts_with(DIRECT) || self.scopes.contains("im:message.group_msg");
        require(may, 230027, "Lack of necessary permissions")
    }

    pub(super) fn answer_chat(&mut self, method: &str, path: &[&str], request: &Request) -> Answer {
        match (method, path) {
            ("GET", ["chats"]) => {
                self.need("im:chat:read")?;
                request.page(GROUPS.map(|it| json!({"chat_id": it.0, "name": it.1})).into(), 100)
            }
            ("GET", ["chats", chat, "members"]) => {
                self.need("im:chat.members:read")?;
                let colleagues =
                    (0..COLLEAGUES).filter(|_| *chat == GROUP).map(|n| format!("ou_{n}"));
                let ids = colleagues.chain([ANA, EVE, ODD].map(Into::into));
                request
                    .page(ids.map(|id| json!({"name": name(&id), "member_id": id})).collect(), 100)
            }
            ("GET", ["messages", id]) => {
                let said = self.find(id)?;
                self.check_reader(&said.chat)?;
                Ok(json!({"items": [said.item(request)]}))
            }
            ("GET", ["messages"]) => self.history(request),
            ("POST", ["messages"]) => {
                require(
                    request.param("receive_id_type") == "chat_id",
                    99992402,
                    "receive_id_type",
                )?;
                self.send(
                    Said { chat: text(&request.body["receive_id"]).into(), ..Said::default() },
                    request,
                )
            }
            ("POST", ["messages", id, "reply"]) => {
                let parent = self.find(id)?;
                require(!parent.recalled, 230011, "The message was withdrawn")?;
                require(!self.chats.hidden.contains(*id), 230050, "The message is invisible")?;
                let said = Said { chat: parent.chat, ..Said::default() };
                let root = parent.root.unwrap_or(parent.id);
                match parent.topic.is_some() || request.body["reply_in_thread"] == true {
                    true => self.send(said.in_topic(&root), request),
                    false => self.send(said.quoting(&root), request),
                }
            }
            _ => Err(Refusal(404, 404, "page not found".into())),
        }
    }

    fn history(&self, request: &Request) -> Answer {
        let (id, all) = (request.param("container_id"), self.chats.messages.iter());
        let mut found: Vec<&Said> = match request.param("container_id_type") {
            // A chat lists only the roots of its topics.
            "chat" => all
                .filter(|it| it.chat == id && (it.topic.is_none() || it.root.is_none()))
                .collect(),
            "thread" => all.filter(|it| it.topic.as_deref() == Some(id)).collect(),
            _ => return Err(Refusal(400, 99992402, "container_id_type".into())),
        };
        let is_hidden = self.chats.hidden.contains(&id.replace("omt_", "om_"));
        require(!is_hidden, 230073, "The thread is invisible to the operator")?;
        self.check_reader(found.first().map_or(id, |said| &said.chat))?;
        found.sort_by_key(|said| said.at);
        if request.param("sort_type") == "ByCreateTimeDesc" {
            found.reverse();
        }
        request.page(found.iter().map(|said| said.item(request)).collect(), 50)
    }

    fn send(&mut self, place: Said, request: &Request) -> Answer {
        self.need("im:message:send_as_bot")?;
        self.check_member(&place.chat)?;
        let (kind, uuid) = (text(&request.body["msg_type"]), text(&request.body["uuid"]));
        let content: Value =
            serde_json::from_str(text(&request.body["content"])).unwrap_or_default();
        let is_sound = match kind {
            "text" => content["text"].is_string(),
            _ if self.chats.unparsable.is_some_and(|it| content.to_string().contains(it)) => false,
            _ => kind == "post" && content["zh_cn"]["content"][0].is_array(),
        };
        require(is_sound && uuid.len() <= 50, 230001, "invalid message content")?;
        require(request.size <= if kind == "text" { 150_000 } else { 30_000 }, 230025, "too long")?;
        self.limit(&place.chat, 5, 230020)?;
        let earlier = self.chats.uuids.get(uuid).map(|index| &self.chats.messages[*index]);
        if let Some(earlier) = earlier.filter(|it| !uuid.is_empty() && now() < it.at + HOUR) {
            return Ok(earlier.item(request));
        }
        self.chats.uuids.insert(uuid.into(), self.chats.messages.len());
        Ok(self
            .record(Said { from: APP_ID.into(), kind: kind.into(), content, ..place })
            .item(request))
    }
}
