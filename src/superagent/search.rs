//! Finding words among all Tickets and messages. It reads the store, so the switch may be off.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::engine::clip;
use super::store::Store;
use super::wire::Board;

/// Of each kind, the newest this many.
pub const MAX_MATCHES: usize = 100;
/// In characters before the first word, and in bytes altogether.
const CONTEXT: usize = 30;
const EXCERPT: usize = 200;

#[derive(Debug, Clone, Default)]
pub struct Found {
    pub text: String,
    /// Tickets first, and the newest first.
    pub matches: Vec<Match>,
    /// There are older matches too.
    pub is_cut: bool,
    /// The records of the matches, with their Tickets' requests and last replies.
    pub records: Board,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Match {
    pub kind: Kind,
    pub id: u64,
    /// The text around the first of the words.
    pub excerpt: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Ticket,
    Message,
}

/// What has all the words of `text`, in any case. This blocks.
pub fn search(store: &Path, text: &str) -> Result<Found> {
    let words: Vec<String> = text.split_whitespace().map(str::to_lowercase).collect();
    ensure!(!words.is_empty(), "give the words to search for");
    let mut found = Found { text: text.trim().into(), ..Found::default() };
    let Some(store) = Store::existing(store)? else { return Ok(found) };
    let wanted = |text: &str| excerpt(text, &words);
    for (kind, mut matches) in [
        (Kind::Ticket, store.scan_tickets(MAX_MATCHES + 1, wanted)?),
        (Kind::Message, store.scan_messages(MAX_MATCHES + 1, wanted)?),
    ] {
        found.is_cut |= matches.len() > MAX_MATCHES;
        matches.truncate(MAX_MATCHES);
        found.matches.extend(matches.into_iter().map(|(id, excerpt)| Match { kind, id, excerpt }));
    }

    let (records, mut messages) = (&mut found.records, Vec::new());
    for Match { kind, id, .. } in &found.matches {
        if *kind == Kind::Message {
            messages.push(*id);
            continue;
        }
        let ticket = store.ticket(*id)?;
        messages.extend(ticket.inputs.iter().filter_map(|input| input.said.directive()));
        records.replies.extend(store.last_reply(&ticket)?);
        records.tickets.push(ticket);
    }
    records.triggers = store.triggers_among(messages)?;
    Ok(found)
}

/// None unless the text has all the `words`, which are in lower case.
fn excerpt(text: &str, words: &[String]) -> Option<String> {
    let folded = text.to_lowercase();
    let at = folded.find(words.first()?).filter(|_| words.iter().all(|it| folded.contains(it)))?;
    // Lower case can change a letter's bytes, but keeps the lines and nearly all counts of letters.
    let (row, before) = folded[..at].split('\n').enumerate().last()?;
    let skipped = before.chars().count().saturating_sub(CONTEXT);
    let line: String = text.split('\n').nth(row)?.chars().skip(skipped).take(EXCERPT).collect();
    Some(format!("{}{}", if skipped > 0 { "…" } else { "" }, clip(line.trim(), EXCERPT)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_of_the_line_with_the_first_word_and_needs_every_word() {
        let text = format!("İlk satır\r\n{} the ÉCLAIR recipe\r\nlast", "x".repeat(100));
        let find =
            |words: &[&str]| excerpt(&text, &Vec::from_iter(words.iter().map(|it| it.to_string())));
        let wanted = format!("…{} the ÉCLAIR recipe", "x".repeat(CONTEXT - 5));
        assert_eq!(find(&["éclair", "last"]), Some(wanted));
        assert_eq!(find(&["last"]), Some("last".into()));
        assert_eq!(find(&["éclair", "tart"]), None);
    }
}
