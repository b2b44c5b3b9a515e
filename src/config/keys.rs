//! Keys and the command lines that they run.

use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::term::{Key, KeyEvent};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    /// Pressed after the prefix.
    pub prefix: Bindings,
    /// Pressed on their own, and so taken from every pane.
    pub direct: Bindings,
}

/// In the order written, which is the order of the help.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Bindings(Vec<(KeyName, Binding)>);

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
    /// A command line; empty to unbind.
    pub run: String,
    pub help: Option<String>,
    /// Works again without the prefix for a moment.
    #[serde(default)]
    pub repeat: bool,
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
        self.0.iter()
    }

    pub fn get(&self, event: &KeyEvent) -> Option<&Binding> {
        let bound = |key: Key| self.iter().find(|(name, _)| name.key == key);
        bound(event.key()).or_else(|| bound(event.base_key()?)).map(|(_, binding)| binding)
    }

    /// The first key that runs exactly this line.
    pub fn key_for(&self, line: &str) -> Option<Key> {
        self.iter().find(|(_, binding)| binding.run == line).map(|(name, _)| name.key)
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
                    bindings.0.retain(|(earlier, _)| earlier.key != name.key);
                    if !binding.run.trim().is_empty() {
                        bindings.0.push((name, binding));
                    }
                }
                Ok(bindings)
            }
        }
        deserializer.deserialize_map(Table)
    }
}

/// A binding as a bare command line or as a table.
struct Written(Binding);

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Binding;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a command line, \"\" to unbind, or { run, help, repeat }")
            }

            fn visit_str<E: de::Error>(self, run: &str) -> Result<Binding, E> {
                Ok(Binding { run: run.to_owned(), ..Binding::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Binding, A::Error> {
                Binding::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Either).map(Self)
    }
}
