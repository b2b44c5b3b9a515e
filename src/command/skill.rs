//! The `skill` commands.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::{Listing, Switch};
use crate::protocol::run::Permission;
use crate::protocol::{Pin, Route};

#[derive(Debug, Clone, PartialEq, Subcommand, Serialize, Deserialize)]
pub enum SkillCommand {
    /// Print the skill model table
    List(Listing),
    /// Choose the agent and model that a skill runs on
    Set {
        /// `other` is the row for every child without a pin of its own
        skill: String,
        /// AGENT[:MODEL], `default` to follow the row `other`, or `parent` to reuse its route
        pin: Pin,
    },
    /// Run a skill on its route, wait, and print the report
    Run(RunSkill),
    /// Start agents with the Superpowers preset by default, or not
    Preset {
        #[arg(ignore_case = true)]
        switch: Switch,
    },
    /// Let agents list and read panes and ask groups, or not
    Share {
        #[arg(ignore_case = true)]
        switch: Switch,
    },
}

#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
pub struct RunSkill {
    /// `other` for none
    pub skill: String,
    /// The route that counts as the parent's; by default, the default route
    #[arg(long, value_name = "AGENT[:MODEL]")]
    pub parent: Option<Route>,
    #[arg(long, ignore_case = true, default_value = "workspace")]
    pub permission: Permission,
    /// Where it works; by default, the current directory
    #[arg(long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    pub cwd: PathBuf,
    /// The brief; `-` reads standard input
    pub text: String,
}
