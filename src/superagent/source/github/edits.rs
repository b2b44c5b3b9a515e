//! Whose words a text is. Anybody with write permission can edit anybody's, and only GraphQL says
//! who did. Times do not tell, since they are in whole seconds.

use anyhow::Result;
use serde_json::{Value, json};

use super::api::Api;
use super::objects::Writing;

/// Despite its name, `diff` is a revision's whole text. The newest comes first, and the last is the
/// text as it was posted.
const REVISIONS: &str = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Comment { body \
    userContentEdits(first: 100) { totalCount nodes { diff editor { __typename login } } } } } }";
const NODES_AT_ONCE: usize = 100;

pub enum Authorship {
    /// Each text as its author left it.
    Own(Vec<String>),
    Others,
    /// GraphQL does not have one of them, or not yet.
    Unknown,
}

pub async fn authorship(api: &Api, writings: &[&Writing]) -> Result<Authorship> {
    let mut texts = Vec::new();
    for some in writings.chunks(NODES_AT_ONCE) {
        let ids: Vec<_> = some.iter().map(|writing| &writing.node_id).collect();
        let data = api.query(REVISIONS, json!({"ids": ids})).await?;
        for (index, writing) in some.iter().enumerate() {
            let node = &data["nodes"][index];
            let Some(revisions) = node["userContentEdits"]["nodes"].as_array() else {
                return Ok(Authorship::Unknown);
            };
            match own_text(node, revisions, writing.author()) {
                Some(text) => texts.push(text.into()),
                None => return Ok(Authorship::Others),
            }
        }
    }
    Ok(Authorship::Own(texts))
}

/// Review bots add to a pull request's text within seconds, so what they did last is left out.
fn own_text<'a>(node: &'a Value, revisions: &'a [Value], author: &str) -> Option<&'a str> {
    let by_bots = revisions.iter().take_while(|it| it["editor"]["__typename"] == "Bot").count();
    let earlier = &revisions[by_bots..];
    let is_own =
        |it: &Value| it["editor"]["__typename"] != "Bot" && it["editor"]["login"] == author;
    if node["userContentEdits"]["totalCount"] != revisions.len() || !earlier.iter().all(is_own) {
        return None;
    }
    if by_bots == 0 { node["body"].as_str() } else { earlier.first()?["diff"].as_str() }
}
