//! Names for tasks and groups, and for who serves them.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u32);

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for TaskId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupId(pub u32);

/// An agent and a model, written `AGENT[:MODEL]`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Route {
    pub agent: String,
    /// None for the agent's own default.
    pub model: Option<String>,
}

impl Route {
    pub fn of(agent: &str) -> Self {
        Self { agent: agent.to_lowercase(), model: None }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.agent)?;
        self.model.iter().try_for_each(|model| write!(formatter, ":{model}"))
    }
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (agent, model) = text
            .split_once(':')
            .map_or((text.trim(), ""), |(agent, model)| (agent.trim(), model.trim()));
        if agent.is_empty() || model.starts_with('-') || text.contains(char::is_control) {
            return Err(format!("{text:?} is not a route; write AGENT or AGENT:MODEL"));
        }
        Ok(Self {
            model: Some(model.to_owned()).filter(|model| !model.is_empty()),
            ..Self::of(agent)
        })
    }
}

impl TryFrom<String> for Route {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Route> for String {
    fn from(route: Route) -> Self {
        route.to_string()
    }
}
