//! What a pane's agent asks to do, as its hooks tell it, and which of that its dialog is about.
//!
//! A CLI may queue dialogs, and need not tell a hook that its own was answered. So a request counts
//! only while the CLI's own status report names it.

use serde::{Deserialize, Serialize};

use crate::term::inert;

/// A longer request is cut, and can then be answered only in its dialog.
const MAX_CHARS: usize = 2000;
const MAX_REQUESTS: usize = 32;

/// Oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Requests(Vec<Request>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Request {
    number: u64,
    text: String,
    /// Whether a hook waits to pass an answer on. An upgrade closes its connection.
    #[serde(skip)]
    is_open: bool,
}

impl Request {
    /// A report may hold only the start of the request, and may space it differently.
    fn is_named_by(&self, message: &str) -> bool {
        let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
        let start = letters(message);
        !start.is_empty() && letters(&self.text).starts_with(&start)
    }
}

impl Requests {
    pub fn add(&mut self, number: u64, text: &str, has_hook: bool) {
        if self.0.len() == MAX_REQUESTS {
            self.0.remove(0);
        }
        let is_whole = text.chars().nth(MAX_CHARS).is_none();
        let start: String = text.chars().take(MAX_CHARS).collect();
        let lines = inert::text(start.trim_ascii()).replace('\n', " ↵ ");
        // Padding could push the end of a command out of sight.
        let text = lines.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        // To a shell no other space ends a word, so none may look like one.
        let mut text = text.replace(|c: char| c.is_whitespace() && c != ' ', "\u{fffd}");
        text.extend((!is_whole).then_some('…'));
        self.0.push(Request { number, text, is_open: has_hook && is_whole });
    }

    /// The text of the dialog whose report has `message`, and its number if it can be answered.
    pub fn shown(&self, message: Option<&str>) -> Option<(String, Option<u64>)> {
        let Some(message) = message else {
            let texts: Vec<_> = self.0.iter().map(|request| request.text.as_str()).collect();
            return (!texts.is_empty()).then(|| (texts.join(" · "), None));
        };
        let named = || self.0.iter().filter(|request| request.is_named_by(message));
        let mut open = named().filter(|request| request.is_open);
        match (open.next(), open.next()) {
            (Some(only), None) => Some((only.text.clone(), Some(only.number))),
            (Some(_), Some(_)) => Some((message.into(), None)),
            (None, _) => Some((named().next_back()?.text.clone(), None)),
        }
    }

    pub fn is_open(&self, number: u64) -> bool {
        self.0.iter().any(|request| request.number == number && request.is_open)
    }

    /// Its text stays for as long as its dialog.
    pub fn close(&mut self, number: u64) {
        self.0.iter_mut().filter(|it| it.number == number).for_each(|it| it.is_open = false);
    }

    /// Says whether any was open.
    pub fn close_named(&mut self, message: &str) -> bool {
        let named = self.0.iter_mut().filter(|request| request.is_named_by(message));
        named.fold(false, |any, request| std::mem::take(&mut request.is_open) | any)
    }

    pub fn remove(&mut self, number: u64) {
        self.0.retain(|request| request.number != number);
    }

    pub fn remove_named(&mut self, message: &str) {
        self.0.retain(|request| !request.is_named_by(message));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(texts: &[&str]) -> Requests {
        let mut requests = Requests::default();
        texts.iter().zip(1..).for_each(|(text, number)| requests.add(number, text, true));
        requests
    }

    #[test]
    fn only_the_one_that_the_report_names_can_be_answered() {
        let requests = open(&["Read: /etc/issue", "Bash: rm a", "Bash: rm b"]);
        let number = |message| requests.shown(message).and_then(|(_, number)| number);
        assert_eq!(number(Some("Bash: rm b")), Some(3));
        assert_eq!(number(Some("Read: /et…")), Some(1));
        for message in [Some("Bash: rm…"), Some("Bash: ls"), Some("…"), None] {
            assert_eq!(number(message), None, "{message:?}");
        }
    }

    #[test]
    fn a_request_is_shown_whole_or_cannot_be_answered() {
        let padded = format!("Bash: ls{}\nrm \x1b[2K\u{202e}x", " ".repeat(300));
        let shown = open(&[&padded]).shown(Some("Bash: ls"));
        assert_eq!(shown, Some(("Bash: ls ↵ rm �[2K�x".into(), Some(1))));

        let (text, number) = open(&[&"a".repeat(MAX_CHARS + 1)]).shown(Some("a")).unwrap();
        assert_eq!((text.ends_with('…'), number), (true, None));
    }

    #[test]
    fn an_upgrade_keeps_the_text_and_closes_the_request() {
        let stored = serde_json::to_string(&open(&["Run? touch a"])).unwrap();
        let requests: Requests = serde_json::from_str(&stored).unwrap();
        assert_eq!(requests.shown(Some("Run?")), Some(("Run? touch a".into(), None)));
    }

    #[test]
    fn a_space_that_a_shell_does_not_know_cannot_disguise_a_command_as_a_comment() {
        let mut requests = Requests::default();
        requests.add(1, "echo a\u{a0}#;   rm x", true);
        assert_eq!(requests.shown(None).unwrap().0, "echo a\u{fffd}#; rm x");
    }
}
