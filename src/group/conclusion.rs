//! What a discussion came to: read from the chair's JSON, and edited by the user as Markdown.

use serde::{Deserialize, Serialize};

use super::{Group, prompt};

const CONSENSUS: &str = "Consensus";
const DISAGREEMENTS: &str = "Disagreements";
const ACTIONS: &str = "Action items";
const CRITERIA: &str = "Acceptance criteria";
const ABSENT: &str = "Absent";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    /// The chair's name.
    pub by: String,
    /// How many questions had been asked.
    pub after_question: usize,
    pub consensus: Vec<String>,
    pub disagreements: Vec<Disagreement>,
    pub actions: Vec<String>,
    pub criteria: Vec<String>,
    pub absent: Vec<String>,
    /// A reply that did not parse, or what the user wrote outside the lists.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Disagreement {
    pub topic: String,
    pub positions: Vec<Position>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub members: Vec<String>,
    pub view: String,
}

impl Conclusion {
    /// The first JSON object in the reply that has the form asked for. Models like to add a fence
    /// or a sentence around it.
    pub fn parse(reply: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Asked {
            consensus: Vec<String>,
            disagreements: Vec<Disagreement>,
            actions: Vec<String>,
            criteria: Vec<String>,
        }
        const MAX_TRIES: usize = 32;
        let mut fault = None;
        for (start, _) in reply.match_indices('{').take(MAX_TRIES) {
            match Asked::deserialize(&mut serde_json::Deserializer::from_str(&reply[start..])) {
                Ok(Asked { consensus, disagreements, actions, criteria }) => {
                    let conclusion =
                        Self { consensus, disagreements, actions, criteria, ..Self::default() };
                    return Ok(conclusion
                        .map_text(|item| item.split_whitespace().collect::<Vec<_>>().join(" ")));
                }
                Err(error) => _ = fault.get_or_insert(error.to_string()),
            }
        }
        Err(fault.unwrap_or_else(|| "it holds no JSON object".into()))
    }

    fn map_text(mut self, change: impl Fn(&str) -> String) -> Self {
        let disputed = self.disagreements.iter_mut().flat_map(|dispute| {
            let positions = dispute
                .positions
                .iter_mut()
                .flat_map(|position| position.members.iter_mut().chain([&mut position.view]));
            positions.chain([&mut dispute.topic])
        });
        let lists = [&mut self.consensus, &mut self.actions, &mut self.criteria, &mut self.absent];
        for item in lists.into_iter().flatten().chain(disputed).chain([&mut self.text]) {
            *item = change(item);
        }
        self
    }

    /// Puts the members' names where the chair wrote their aliases.
    pub fn with_names(self, group: &Group) -> Self {
        let members = || group.members.iter().enumerate();
        self.map_text(|text| {
            members().fold(text.to_owned(), |text, (id, member)| {
                replace_words(&text, &prompt::alias(id), &member.name)
            })
        })
    }

    pub fn anonymous(&self, group: &Group) -> Self {
        self.clone().map_text(|text| {
            group.members.iter().fold(text.to_owned(), |text, member| {
                replace_words(&text, &member.name, "an adviser")
            })
        })
    }

    pub fn markdown(&self) -> String {
        let disputes = self.disagreements.iter().map(|dispute| {
            let positions =
                dispute.positions.iter().map(|Position { members, view }| {
                    match members.is_empty() {
                        true => format!("\n  - {view}"),
                        false => format!("\n  - {}: {view}", members.join(", ")),
                    }
                });
            dispute.topic.clone() + &positions.collect::<String>()
        });
        let sections = [
            (CONSENSUS, &self.consensus),
            (DISAGREEMENTS, &disputes.collect()),
            (ACTIONS, &self.actions),
            (CRITERIA, &self.criteria),
            (ABSENT, &self.absent),
        ];
        let sections = sections.into_iter().filter(|(_, items)| !items.is_empty());
        let sections =
            sections.map(|(title, items)| format!("### {title}\n- {}", items.join("\n- ")));
        Some(self.text.clone())
            .filter(|text| !text.is_empty())
            .into_iter()
            .chain(sections)
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// Reads `markdown` back, as the user has changed it. What fits no list is kept as text.
    pub fn edited(&self, markdown: &str) -> Self {
        let mut new =
            Self { by: self.by.clone(), after_question: self.after_question, ..Self::default() };
        let (mut section, mut rest) = (None, Vec::new());
        for line in markdown.lines() {
            if let Some(heading) = line.strip_prefix('#') {
                let heading = heading.trim_matches(['#', ' ', ':']);
                section = [CONSENSUS, DISAGREEMENTS, ACTIONS, CRITERIA, ABSENT]
                    .into_iter()
                    .find(|title| title.eq_ignore_ascii_case(heading));
                rest.extend(section.is_none().then_some(line));
                continue;
            }
            let item = line
                .trim()
                .strip_prefix("- ")
                .or(line.trim().strip_prefix("* "))
                .unwrap_or(line)
                .trim()
                .to_owned();
            match (section, new.disagreements.last_mut()) {
                (None, _) => rest.push(line),
                _ if item.is_empty() => {}
                (Some(DISAGREEMENTS), Some(dispute)) if line.starts_with([' ', '\t']) => {
                    dispute.positions.push(match item.split_once(": ") {
                        Some((members, view)) => Position {
                            members: members.split(", ").map(Into::into).collect(),
                            view: view.into(),
                        },
                        None => Position { members: Vec::new(), view: item },
                    })
                }
                (Some(DISAGREEMENTS), _) => {
                    new.disagreements.push(Disagreement { topic: item, positions: Vec::new() })
                }
                (Some(CONSENSUS), _) => new.consensus.push(item),
                (Some(ACTIONS), _) => new.actions.push(item),
                (Some(CRITERIA), _) => new.criteria.push(item),
                (Some(_), _) => new.absent.push(item),
            }
        }
        Self { text: rest.join("\n").trim().into(), ..new }
    }
}

/// Only where `from` is not part of a longer word, as "Member A" is of "Member API".
fn replace_words(text: &str, from: &str, to: &str) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(from) {
        let (before, after) = (&text[..start], &text[start + from.len()..]);
        let is_word = |c: char| c.is_ascii_alphanumeric();
        if !before.ends_with(is_word) && !after.starts_with(is_word) {
            replaced.extend([&text[done..start], to]);
            done = start + from.len();
        }
    }
    replaced + &text[done..]
}
