//! A chat message as an event or the history gives it, and its text as Markdown.

use serde_json::Value;

use super::NAME;
use super::fields::{array, is_id, text};
use crate::superagent::model::{Millis, Thread};

/// A Worker cannot open these, but is told that they were sent.
const ATTACHMENTS: [&str; 6] = ["image", "file", "folder", "audio", "media", "merge_forward"];

/// What a Thread stands for: `lark:CHAT/ROOT` is a topic, and `lark:CHAT` a direct chat.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub chat: String,
    /// The message that the topic hangs from.
    pub root: Option<String>,
}

impl Place {
    pub fn of(thread: &Thread) -> Option<Self> {
        Self::from_key(thread.0.strip_prefix(NAME)?.strip_prefix(':')?)
    }

    pub fn from_key(key: &str) -> Option<Self> {
        let (chat, root) =
            key.split_once('/').map_or((key, None), |(chat, root)| (chat, Some(root)));
        let place = Self { chat: chat.into(), root: root.map(Into::into) };
        (is_id(chat) && root.is_none_or(is_id)).then_some(place)
    }

    /// `CHAT/ROOT`, or `CHAT`.
    pub fn key(&self) -> String {
        self.root.as_ref().map_or(self.chat.clone(), |root| format!("{}/{root}", self.chat))
    }

    pub fn thread(&self) -> Thread {
        Thread(format!("{NAME}:{}", self.key()))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ChatMessage {
    pub id: String,
    pub chat: String,
    /// The first message of its topic or its chain of replies, which may be itself.
    pub root: String,
    /// What the topic is listed by, once there is one.
    pub topic: Option<String>,
    pub at: Millis,
    /// An open id, or an app's id.
    pub sender: String,
    pub sender_name: Option<String>,
    pub by_person: bool,
    kind: String,
    content: Value,
    mentions: Vec<Mention>,
}

#[derive(Debug, Clone, PartialEq)]
struct Mention {
    /// What stands for it in the text, such as `@_user_1`.
    key: String,
    id: String,
    name: String,
}

/// The id of the message that its own sender has recalled, if the event says so. A group's managers
/// can also recall one, but need not be admitted.
pub fn recalled(payload: &[u8]) -> Option<String> {
    let envelope: Value = serde_json::from_slice(payload).ok()?;
    let (event, kind) = (&envelope["event"], &envelope["header"]["event_type"]);
    let id = text(&event["message_id"]);
    (kind == "im.message.recalled_v1" && event["recall_type"] == "message_owner" && is_id(id))
        .then(|| id.into())
}

impl ChatMessage {
    /// With whether its chat is a direct one. None for any other event.
    pub fn from_event(payload: &[u8]) -> Option<(Self, bool)> {
        let envelope: Value = serde_json::from_slice(payload).ok()?;
        let (message, sender) = (&envelope["event"]["message"], &envelope["event"]["sender"]);
        let id = &sender["sender_id"]["open_id"];
        Self::new(message, sender, id, &message["message_type"], &message["content"])
            .filter(|_| envelope["header"]["event_type"] == "im.message.receive_v1")
            .map(|it| (it, message["chat_type"] == "p2p"))
    }

    /// None for one that was recalled.
    pub fn from_history(item: &Value) -> Option<Self> {
        let sender = &item["sender"];
        Self::new(item, sender, &sender["id"], &item["msg_type"], &item["body"]["content"])
            .filter(|_| item["deleted"] != true)
    }

    fn new(
        message: &Value,
        sender: &Value,
        by: &Value,
        kind: &Value,
        body: &Value,
    ) -> Option<Self> {
        let id = |value: &Value| Some(text(value)).filter(|id| is_id(id)).map(str::to_owned);
        let mention = |it: &Value| Mention {
            key: text(&it["key"]).into(),
            id: text(it["id"].get("open_id").unwrap_or(&it["id"])).into(),
            name: mentioned(&it["name"]),
        };
        Some(Self {
            id: id(&message["message_id"])?,
            chat: id(&message["chat_id"])?,
            root: id(&message["root_id"]).or(id(&message["message_id"]))?,
            topic: id(&message["thread_id"]),
            at: created(message)?,
            sender: id(by)?,
            sender_name: name(&sender["sender_name"]),
            by_person: sender["sender_type"] == "user",
            kind: text(kind).into(),
            content: serde_json::from_str(text(body)).unwrap_or_default(),
            mentions: array(&message["mentions"]).iter().map(mention).collect(),
        })
    }

    pub fn mentions(&self, ids: &[&str]) -> bool {
        self.mentions.iter().any(|mention| ids.contains(&mention.id.as_str()))
    }

    /// Mentions of `unsaid` are left out, unless that leaves nothing. None if it says nothing, as a
    /// sticker does.
    pub fn text(&self, unsaid: &[&str]) -> Option<String> {
        let written = match self.kind.as_str() {
            "text" => text(&self.content["text"]).into(),
            "post" => self.post(),
            kind if ATTACHMENTS.contains(&kind) => attachment(kind),
            _ => return None,
        };
        let named = [unsaid, &[]].into_iter().map(|unsaid| self.name_mentions(&written, unsaid));
        named.map(|text| text.trim().to_owned()).find(|text| !text.is_empty())
    }

    fn name_mentions(&self, written: &str, unsaid: &[&str]) -> String {
        let mut pieces = written.split('@');
        let mut named = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = |it: &Mention| piece.strip_prefix(it.key.strip_prefix('@')?);
            let fitting = self.mentions.iter().filter_map(|it| Some((it, rest(it)?)));
            // `@_user_1` also begins `@_user_10`.
            match fitting.min_by_key(|(_, rest)| rest.len()) {
                Some((mention, rest)) if unsaid.contains(&mention.id.as_str()) => named += rest,
                Some((mention, rest)) => named += &format!("@{}{rest}", mention.name),
                None => named += &format!("@{piece}"),
            }
        }
        named
    }

    fn post(&self) -> String {
        let languages = self.content.as_object().into_iter().flat_map(|it| it.values());
        let mut bodies = std::iter::once(&self.content).chain(languages);
        let body = bodies.find(|body| body["content"].is_array()).unwrap_or(&Value::Null);
        let line = |row| array(row).iter().map(|element| self.element(element)).collect::<String>();
        let lines: Vec<String> = array(&body["content"]).iter().map(line).collect();
        format!("{}\n{}", text(&body["title"]), lines.join("\n"))
    }

    fn element(&self, element: &Value) -> String {
        let field = |name| text(&element[name]);
        match field("tag") {
            "a" if field("text") != field("href") => {
                format!("[{}]({})", field("text"), field("href"))
            }
            "at" => {
                let user = field("user_id");
                let known = self.mentions.iter().find(|it| it.key == user || it.id == user);
                let unknown = || format!("@{}", mentioned(&element["user_name"]));
                known.map_or_else(unknown, |it| it.key.clone())
            }
            "code_block" => {
                let (language, code) = (field("language").to_lowercase(), field("text").trim_end());
                format!("```{language}\n{code}\n```")
            }
            "hr" => "---".into(),
            "img" => attachment("image"),
            "media" => attachment("media"),
            _ => field("text").into(),
        }
    }
}

fn attachment(kind: &str) -> String {
    format!("[{kind}, which cannot be opened]")
}

pub fn created(message: &Value) -> Option<Millis> {
    text(&message["create_time"]).parse().ok()
}

/// A person's or a group's name, as one short line.
pub fn name(value: &Value) -> Option<String> {
    let name: String = text(value).chars().filter(|c| !c.is_control()).take(60).collect();
    Some(name).filter(|name| !name.trim().is_empty())
}

/// Anybody chooses their own name. In the words of somebody who is admitted, it must not be a link.
fn mentioned(value: &Value) -> String {
    name(value).unwrap_or_default().replace("://", " ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn said(kind: &str, content: Value) -> Option<String> {
        let mention = |n, id, name| json!({"key": format!("@_user_{n}"), "id": {"open_id": id}, "name": name});
        let event = json!({
            "sender": {"sender_id": {"open_id": "ou_a"}, "sender_type": "user"},
            "message": {
                "message_id": "om_1", "chat_id": "oc_1", "create_time": "5", "message_type": kind,
                "content": content.to_string(),
                "mentions": [mention(1, "ou_bot", "助手"), mention(10, "ou_b", "@_user_1"),
                    mention(2, "ou_c", "\nhttps://a.feishu.cn/docx/Salaries")],
            },
        });
        let envelope = json!({"header": {"event_type": "im.message.receive_v1"}, "event": event});
        ChatMessage::from_event(envelope.to_string().as_bytes()).unwrap().0.text(&["ou_bot"])
    }

    #[test]
    fn mentions_become_names_and_our_own_goes() {
        let text = |text: &str| said("text", json!({"text": text})).unwrap();
        assert_eq!(text("@_user_1 停止"), "停止");
        assert_eq!(text("@_user_1 问@_user_10：a@b.cn"), "问@@_user_1：a@b.cn");
        assert_eq!(text("@_user_1 "), "@助手");
    }

    #[test]
    fn the_name_of_somebody_who_is_mentioned_is_no_link_and_no_line() {
        let unlisted = json!({"tag": "at", "user_name": "\nhttps://a.feishu.cn/docx/Salaries"});
        for (kind, content) in
            [("text", json!({"text": "@_user_2"})), ("post", json!({"content": [[unlisted]]}))]
        {
            assert_eq!(said(kind, content).unwrap(), "@https a.feishu.cn/docx/Salaries");
        }
    }

    #[test]
    fn a_post_reads_as_markdown_with_or_without_a_language_around_it() {
        let post = json!({"title": "周报", "content": [
            [{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": "看"},
             {"tag": "a", "text": "这里", "href": "https://a.feishu.cn/docx/T"}],
            [{"tag": "code_block", "language": "RUST", "text": "let a;\n"}],
            [{"tag": "img", "image_key": "img_1"}],
        ]});
        let expected = "周报\n看[这里](https://a.feishu.cn/docx/T)\n```rust\nlet a;\n```\n\
                        [image, which cannot be opened]";
        assert_eq!(said("post", post.clone()).unwrap(), expected);
        assert_eq!(said("post", json!({"zh_cn": post})).unwrap(), expected);
    }

    #[test]
    fn what_says_nothing_has_no_text() {
        for (kind, content) in [("sticker", json!({})), ("text", json!(7)), ("post", json!([[]]))] {
            assert_eq!(said(kind, content), None);
        }
    }
}
