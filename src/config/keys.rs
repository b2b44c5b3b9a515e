//! Keys and the command lines that they run.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::command::{self, Command};
use crate::term::{Key, KeyEvent};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    /// Pressed after the prefix.
    pub prefix: Bindings,
    /// Pressed on their own, and so taken from every pane.
    pub direct: Bindings,
    /// Pressed in copy mode, where they go before its own keys.
    pub copy: Bindings,
}

/// In the order written, which is the order of the help.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Bindings {
    bound: Vec<(KeyName, Binding)>,
    unbound: Vec<KeyName>,
}

/// A key, and how the file spelt it.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct KeyName {
    pub key: Key,
    pub written: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    /// Command lines, to be run in order; none to unbind.
    #[serde(deserialize_with = "lines")]
    pub run: Vec<String>,
    pub help: Option<String>,
    /// Works again without the prefix for a moment.
    #[serde(default)]
    pub repeat: bool,
    /// The programs that get the key instead, while one of them is in the foreground.
    #[serde(default)]
    pub pass_to: Vec<ProgramName>,
}

/// The name of a program, in which `*` stands for any text.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct ProgramName(glob::Pattern);

impl TryFrom<String> for ProgramName {
    type Error = glob::PatternError;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        written.parse().map(Self)
    }
}

impl ProgramName {
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl Binding {
    pub fn commands(&self) -> anyhow::Result<Vec<Command>> {
        self.run.iter().map(|line| command::parse(line)).collect()
    }
}

impl TryFrom<String> for KeyName {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        Ok(Self { key: written.parse()?, written })
    }
}

impl KeyName {
    /// As typed, or as the same key of a US keyboard, so that bindings work on any layout.
    pub fn matches(&self, event: &KeyEvent) -> bool {
        event.key() == self.key || event.base_key() == Some(self.key)
    }
}

impl Bindings {
    pub fn iter(&self) -> impl Iterator<Item = &(KeyName, Binding)> {
        self.bound.iter()
    }

    /// Whether the file has taken the key away with an empty command.
    pub fn unbinds(&self, event: &KeyEvent) -> bool {
        self.unbound.iter().any(|name| name.matches(event))
    }

    pub(super) fn remove_if(&mut self, is_unwanted: impl Fn(&KeyName) -> bool) {
        self.bound.retain(|(name, _)| !is_unwanted(name));
    }

    pub fn get(&self, event: &KeyEvent) -> Option<&Binding> {
        let bound = |key: Key| self.iter().find(|(name, _)| name.key == key);
        bound(event.key()).or_else(|| bound(event.base_key()?)).map(|(_, binding)| binding)
    }

    /// The first key that runs exactly this line.
    pub fn key_for(&self, line: &str) -> Option<Key> {
        self.iter().find(|(_, binding)| binding.run == [line]).map(|(name, _)| name.key)
    }
}

impl<'de> Deserialize<'de> for Bindings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Table;
        impl<'de> Visitor<'de> for Table {
            type Value = Bindings;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a table of keys")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Bindings, A::Error> {
                let mut bindings = Bindings::default();
                while let Some((name, Written(binding))) = map.next_entry::<KeyName, _>()? {
                    // The user's "Ctrl+o" comes after our "C-o", and replaces it.
                    bindings.remove_if(|earlier| earlier.key == name.key);
                    if binding.run.is_empty() {
                        bindings.unbound.push(name);
                    } else {
                        bindings.bound.push((name, binding));
                    }
                }
                Ok(bindings)
            }
        }
        deserializer.deserialize_map(Table)
    }
}

/// A table's `run`, which is one command line or a list of them.
fn lines<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Written::deserialize(deserializer)?.0.run)
}

/// A binding as a bare command line, a list of them or a table.
struct Written(Binding);

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Binding;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a command line, a list of them, \"\" to unbind, or a table")
            }

            fn visit_str<E: de::Error>(self, run: &str) -> Result<Binding, E> {
                let line = Some(run.to_owned()).filter(|line| !line.trim().is_empty());
                Ok(Binding { run: line.into_iter().collect(), ..Binding::default() })
            }

            fn visit_seq<A: SeqAccess<'de>>(self, lines: A) -> Result<Binding, A::Error> {
                let run = Vec::deserialize(de::value::SeqAccessDeserializer::new(lines))?;
                Ok(Binding { run, ..Binding::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Binding, A::Error> {
                Binding::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Either).map(Self)
    }
}
