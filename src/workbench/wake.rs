//! What is typed into a pane whose agent is waking, and when the agent gets it.
//!
//! A CLI that is starting drops keys, or takes them for a dialog of its own. So they are held until
//! its composer is there.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::protocol::forms;
use crate::term::{Modes, inert};

/// Between two keys, so that the agent does not read them as one.
const KEY_GAP: Duration = Duration::from_millis(40);
/// What takes the composer's place for this long is a dialog, which the user has to answer.
const DIALOG_TIME: Duration = Duration::from_secs(3);
/// After this long, an agent that shows nothing that is known is taken to show a dialog too.
const PATIENCE: Duration = Duration::from_secs(30);
/// Enter, Escape, Tab and the arrows.
const DIALOG_KEYS: [&[u8]; 7] = [b"\r", b"\x1b", b"\t", b"\x1b[A", b"\x1b[B", b"\x1b[C", b"\x1b[D"];
const CONTROL_C: &[u8] = b"\x03";

/// How the agent looks just now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Starting,
    /// Its composer is there, and empty.
    Ready,
    /// It reads keys, and shows something other than an empty composer.
    Occupied,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Held {
    /// Characters that were typed one after another.
    Text(String),
    /// Another key, or a paste.
    Input(#[serde(with = "forms::bytes")] Vec<u8>),
}

#[derive(Debug, PartialEq)]
pub enum WakeStep {
    /// Until the agent shows something new, or until then.
    Wait(Option<Instant>),
    Type(Held, Instant),
    Awake,
}

/// An agent that is being woken, or that could not be. It is part of an upgrade's state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wake {
    held: VecDeque<Held>,
    #[serde(with = "forms::age")]
    since: Instant,
    /// When it was last given something that was held.
    #[serde(with = "forms::optional_age")]
    typed_at: Option<Instant>,
    /// From then on, new keys are for a dialog.
    #[serde(skip)]
    dialog_from: Option<Instant>,
    #[serde(skip)]
    is_blocked: bool,
    /// When a key was last held.
    #[serde(skip)]
    held_at: Option<Instant>,
    has_failed: bool,
}

impl Wake {
    pub fn new(now: Instant) -> Self {
        Self {
            held: VecDeque::new(),
            since: now,
            typed_at: None,
            dialog_from: None,
            is_blocked: false,
            held_at: None,
            has_failed: false,
        }
    }

    /// Another try, with what is held.
    pub fn again(self, now: Instant) -> Self {
        Self { held: self.held, ..Self::new(now) }
    }

    pub fn failed(self, now: Instant) -> Self {
        Self { has_failed: true, ..self.again(now) }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Whether the agent has been given all that was held.
    pub fn is_delivered(&self) -> bool {
        self.typed_at.is_some() && self.held.is_empty()
    }

    pub fn has_input(&self) -> bool {
        !self.held.is_empty()
    }

    /// The encoding of what is held. Every CLI reads it, whatever it asks for later.
    pub fn modes() -> Modes {
        Modes { bracketed_paste: true, modify_other_keys: 1, ..Modes::default() }
    }

    /// Whether a key that is pressed now is held too. What looks like a dialog may be a slow start,
    /// so text never overtakes held text, and other keys do so only after a pause in the typing.
    pub fn holds(&self, key: &[u8], now: Instant) -> bool {
        let may_be_dialog = now >= self.dialog_from.unwrap_or(self.since + PATIENCE);
        let has_paused = self.held_at.is_none_or(|at| now >= at + DIALOG_TIME);
        let may_overtake =
            self.is_blocked || self.held.is_empty() || (has_paused && DIALOG_KEYS.contains(&key));
        self.has_failed || self.typed_at.is_some() || !may_be_dialog || !may_overtake
    }

    pub fn hold(&mut self, bytes: Vec<u8>, now: Instant) {
        if bytes == CONTROL_C && self.typed_at.is_none() {
            return self.held.clear();
        }
        // An Enter that ends no line only asks for another try.
        let has_open_line = self.held.back().is_some_and(|last| !last.bytes().ends_with(b"\r"));
        if bytes.is_empty() || (self.has_failed && bytes == b"\r" && !has_open_line) {
            return;
        }
        self.held_at = Some(now);
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains(char::is_control));
        match (text, self.held.back_mut()) {
            (Some(text), Some(Held::Text(earlier))) => earlier.push_str(text),
            (Some(text), _) => self.held.push_back(Held::Text(text.into())),
            (None, _) => self.held.push_back(Held::Input(bytes)),
        }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.held.iter().map(|held| held.bytes().len()).sum()
    }

    pub fn step(&mut self, readiness: Readiness, now: Instant) -> WakeStep {
        self.is_blocked = readiness == Readiness::Blocked;
        match (readiness, self.typed_at) {
            // What was typed ahead must never answer a dialog.
            (Readiness::Blocked, _) => {
                self.typed_at = None;
                self.dialog_from = Some(now);
            }
            (_, Some(at)) if now < at + KEY_GAP => return WakeStep::Wait(Some(at + KEY_GAP)),
            (Readiness::Ready, _) | (_, Some(_)) => {
                self.typed_at = Some(now);
                let next = self.held.pop_front();
                return next.map_or(WakeStep::Awake, |held| WakeStep::Type(held, now + KEY_GAP));
            }
            (Readiness::Occupied, None) => _ = self.dialog_from.get_or_insert(now + DIALOG_TIME),
            (Readiness::Starting, None) => self.dialog_from = None,
        }
        WakeStep::Wait(None)
    }

    /// The words that the agent has not got, safe to show.
    pub fn undelivered(&self) -> String {
        let words = self.held.iter().map(|held| match held {
            Held::Text(text) => text.clone(),
            Held::Input(bytes) => {
                let input = String::from_utf8_lossy(bytes).replace('\r', "\n");
                let input = input.replace("\x1b[200~", "").replace("\x1b[201~", "");
                if input.starts_with(['\x1b', '\x7f']) { String::new() } else { input }
            }
        });
        inert::text(words.collect::<String>().trim())
    }
}

impl Held {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Input(bytes) => bytes,
        }
    }

    /// Text goes as a paste, since agents take an Enter just after fast typing for a line break.
    pub fn encode(&self, modes: &Modes) -> Vec<u8> {
        match self {
            Self::Text(text) => modes.encode_paste(text.as_bytes()),
            Self::Input(bytes) => bytes.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(keys: &[&str], now: Instant) -> Wake {
        let mut wake = Wake::new(now);
        keys.iter().for_each(|key| wake.hold(key.as_bytes().into(), now));
        wake
    }

    #[test]
    fn keys_wait_for_the_composer_and_then_go_in_their_order() {
        let now = Instant::now();
        let mut wake = holding(&["h", "", "é", "\r"], now);
        assert_eq!(wake.step(Readiness::Starting, now), WakeStep::Wait(None));
        let next = now + KEY_GAP;
        assert_eq!(wake.step(Readiness::Ready, now), WakeStep::Type(Held::Text("hé".into()), next));
        assert_eq!(wake.step(Readiness::Occupied, now), WakeStep::Wait(Some(next)));
        assert!(wake.holds(b"\r", now + PATIENCE));
        let enter = WakeStep::Type(Held::Input(b"\r".into()), next + KEY_GAP);
        assert_eq!(wake.step(Readiness::Occupied, next), enter);
        assert_eq!(wake.step(Readiness::Occupied, next + KEY_GAP), WakeStep::Awake);
    }

    #[test]
    fn a_dialog_gets_new_keys_and_none_that_were_held() {
        let now = Instant::now();
        let mut wake = holding(&["y", "\r"], now);
        assert_eq!(wake.step(Readiness::Occupied, now), WakeStep::Wait(None));
        assert!(wake.holds(b"\r", now) && !wake.holds(b"\r", now + DIALOG_TIME));
        assert!(matches!(wake.step(Readiness::Ready, now), WakeStep::Type(Held::Text(_), _)));

        let later = now + KEY_GAP;
        assert_eq!(wake.step(Readiness::Blocked, later), WakeStep::Wait(None));
        assert!(!wake.holds(b"y", later));
        assert_eq!(wake.step(Readiness::Occupied, later), WakeStep::Wait(None));
        assert_eq!(wake.size(), 1);
    }

    #[test]
    fn a_slow_start_lets_no_part_of_a_prompt_overtake_its_beginning() {
        let now = Instant::now();
        let late = now + PATIENCE;
        for readiness in [Readiness::Starting, Readiness::Occupied] {
            let mut wake = holding(&["a"], now);
            wake.step(readiness, now);
            assert!(wake.holds(b"b", late) && wake.holds(b"\x7f", late));
            wake.hold(b"b".into(), late);
            assert!(wake.holds(b"\r", late) && !wake.holds(b"\r", late + DIALOG_TIME));
            assert_eq!(wake.undelivered(), "ab");
            wake.hold(CONTROL_C.into(), late);
            assert!(!wake.has_input() && !wake.holds(b"c", late));
        }
    }

    #[test]
    fn a_failure_keeps_what_is_held_for_the_next_try() {
        let now = Instant::now();
        let mut wake = holding(&["a"], now).failed(now);
        for key in [b"x", b"\r", b"\r"] {
            assert!(wake.holds(key, now + PATIENCE));
            wake.hold(key.into(), now);
        }
        let wake = wake.again(now);
        assert!(!wake.has_failed());
        assert_eq!(wake.held, [Held::Text("ax".into()), Held::Input(b"\r".into())]);
    }

    #[test]
    fn what_was_not_delivered_is_shown_as_words() {
        let keys = ["a", "\x1b[A", "\x1b[200~b\rc\x1b[201~\r", "d"];
        assert_eq!(holding(&keys, Instant::now()).undelivered(), "ab\nc\nd");
    }
}
