//! The stored form of a session, `session.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::unseen::bare_need;
use super::{Conversation, Launch, Pane, Program, Subject, Tab, TabId, Workbench};
use crate::place::Place;
use crate::protocol::PaneId;
use crate::protocol::inbox::Kind;
use crate::session::TypedPath;
use crate::ssh::Forward;
use crate::ssh::pane::RemotePane;
use crate::term::Terminal;

/// 2 added a pane's `command` and a conversation's `home`. 3 added a pane's `asleep`,
/// `interrupted`, `unseen` and `typed_directory`, a tab's `popup`, a conversation's `in_turn`, the
/// `forwards`, and reviews on a host.
const FORMAT: u32 = 3;

#[derive(Debug, Serialize, Deserialize)]
pub struct Saved {
    version: u32,
    last_pane: u32,
    current_tab: TabId,
    tabs: Vec<Tab>,
    panes: Vec<SavedPane>,
    views: BTreeMap<PaneId, Subject>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    forwards: Vec<Forward>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedPane {
    id: PaneId,
    name: Option<String>,
    launch: Launch,
    directory: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    typed_directory: Option<String>,
    conversation: Option<Conversation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remote: Option<RemotePane>,
    /// What its shell was running.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    asleep: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen: Option<Kind>,
}

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Newer(u32),
    Damaged(String),
}

impl Saved {
    pub fn of(workbench: &Workbench) -> Self {
        let panes = workbench.panes.values().map(|pane| SavedPane {
            id: pane.id,
            name: pane.name.clone(),
            launch: pane.launch.clone(),
            directory: pane.place.text().into_owned(),
            typed_directory: pane.typed_directory().and_then(|it| it.to_str()).map(Into::into),
            conversation: pane.conversation_to_resume(),
            command: pane.command.clone().or_else(|| pane.offer.clone()),
            remote: pane.place.host().cloned(),
            asleep: pane.is_asleep(),
            interrupted: pane.is_interrupted,
            unseen: pane.unseen.as_ref().map(|need| need.kind),
        });
        let (last_pane, tabs) = (workbench.last_pane, workbench.tabs.clone());
        Self {
            version: FORMAT,
            last_pane,
            current_tab: workbench.current_tab,
            tabs,
            panes: panes.collect(),
            views: workbench.views.clone(),
            forwards: workbench.forwards.clone(),
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
        let Versioned { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > FORMAT {
            return Err(Unreadable::Newer(version));
        }
        let saved: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        let mut unplaced: BTreeSet<PaneId> =
            saved.panes.iter().map(|pane| pane.id).chain(saved.views.keys().copied()).collect();
        let sound = !saved.tabs.is_empty()
            && unplaced.iter().all(|id| id.0 <= saved.last_pane)
            && saved.tabs.iter().all(Tab::is_sound)
            && saved.tabs.iter().flat_map(Tab::with_popup).all(|id| unplaced.remove(&id));
        sound
            .then_some(saved)
            .ok_or_else(|| Unreadable::Damaged("its tabs and panes disagree".into()))
    }

    /// The session with nothing running yet.
    pub fn restore(self, new_terminal: impl Fn() -> Terminal) -> Workbench {
        let panes = self.panes.into_iter().map(|saved| {
            let typed_path = (saved.typed_directory).map(|typed| TypedPath {
                typed: typed.into(),
                real: saved.directory.clone().into(),
            });
            let place = match saved.remote {
                Some(remote) => Place::on(remote, saved.directory.into()),
                None => Place::here(saved.directory.into()),
            };
            let mut pane = Pane {
                name: saved.name,
                typed_path,
                resume: saved.conversation,
                offer: saved.command,
                is_interrupted: saved.interrupted,
                unseen: saved.unseen.map(bare_need),
                ..Pane::new(saved.id, saved.launch, place, new_terminal())
            };
            if saved.asleep && pane.resume.is_some() {
                pane.program = Program::Asleep;
            }
            (saved.id, pane)
        });
        let last_tab = self.tabs.iter().map(|tab| tab.id.0).max().unwrap_or(0);
        Workbench {
            panes: panes.collect(),
            tabs: self.tabs,
            views: self.views,
            forwards: self.forwards,
            current_tab: self.current_tab,
            last_pane: self.last_pane,
            last_tab,
            ..Workbench::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::term::Size;

    /// Every later release must open this.
    const VERSION_1: &str = r#"{"version":1,"last_pane":7,"current_tab":2,"views":{"7":{"task":3}},
        "tabs":[{"id":2,"name":"api","layout":{"line":{"axis":"right","parts":[
            {"share":0.25,"layout":{"pane":1}},{"share":0.75,"layout":{"pane":4}}]}},
            "recent":[4,1],"zoomed":false,"size":{"cols":80,"rows":24}}],
        "panes":[
            {"id":1,"name":"left","launch":{"agent":{"name":"shell","args":[]}},"directory":"/a",
             "conversation":{"agent":"pi","args":["-x"],"id":"c1"}},
            {"id":4,"name":null,"launch":{"command":["make"]},"directory":"/b","conversation":null},
            {"id":5,"name":null,"launch":{"command":["top"]},"directory":"/","conversation":null,
             "remote":{"host":"me@b:22","id":"1f","owner":"2e","started":true}}]}"#;

    #[test]
    fn version_1_opens_whole() {
        let terminal = || Terminal::new(Size { cols: 2, rows: 1 }, 0);
        let mut workbench = Saved::parse(VERSION_1.as_bytes()).unwrap().restore(terminal);
        let again = serde_json::to_value(Saved::of(&workbench)).unwrap();
        let expected = VERSION_1.replace(r#""version":1"#, &format!(r#""version":{FORMAT}"#));
        assert_eq!(again, serde_json::from_str::<serde_json::Value>(&expected).unwrap());
        assert_eq!(workbench.hidden().collect::<Vec<_>>(), [PaneId(5), PaneId(7)]);
        assert_eq!(workbench.next_pane_id().unwrap(), PaneId(8));
    }

    #[test]
    fn version_2_opens_awake_and_version_3_keeps_what_it_added() {
        let version_2 = VERSION_1
            .replace(r#""version":1"#, r#""version":2"#)
            .replace(r#""id":"c1"}"#, r#""id":"c1","home":"/h"},"command":"make""#);
        let version_3 = version_2.replace(r#""version":2"#, r#""version":3"#);
        let added = r#""/h","in_turn":true},"asleep":true,"interrupted":true,"unseen":"done""#;
        let with_added = version_3.replace(r#""/h"}"#, added);
        for (text, wanted, is_asleep) in
            [(&version_2, &version_3, false), (&with_added, &with_added, true)]
        {
            let terminal = || Terminal::new(Size { cols: 2, rows: 1 }, 0);
            let workbench = Saved::parse(text.as_bytes()).unwrap().restore(terminal);
            assert_eq!(workbench.panes[&PaneId(1)].is_asleep(), is_asleep);
            let again = serde_json::to_value(Saved::of(&workbench)).unwrap();
            assert_eq!(again, serde_json::from_str::<serde_json::Value>(wanted).unwrap());
        }
    }

    #[test]
    fn newer_and_damaged_files_are_told_apart() {
        let parse = |text: &str| Saved::parse(text.as_bytes()).unwrap_err();
        assert_eq!(parse(r#"{"version":99}"#), Unreadable::Newer(99));
        for text in [
            "",
            &VERSION_1[..99],
            &VERSION_1.replace("[4,1]", "[]"),
            &VERSION_1.replace("\"id\":4", "\"id\":6"),
        ] {
            assert!(matches!(parse(text), Unreadable::Damaged(_)), "{text}");
        }
    }
}
