//! What an agent in a pane is given for one launch: our MCP server, and the Superpowers persona.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::config::Config;

/// Among an agent's arguments, these are ours and never reach it.
pub const WITH_PERSONA: &str = "--superpowers";
pub const WITHOUT_PERSONA: &str = "--no-superpowers";

pub const PERSONA: &str = include_str!("../../../assets/skills/persona.md");
/// Its file in the wiring directory.
pub(super) const PERSONA_FILE: &str = "persona.md";
/// How long a call to our MCP server may take.
pub const CALL_SECONDS: u32 = 3600;

/// The extras of one launch, for an adapter to add.
pub struct Offer<'a> {
    /// Our own binary, which is the MCP server when given the argument `mcp`.
    pub exe: String,
    /// The wiring directory.
    pub dir: &'a Path,
    pub persona: bool,
}

impl Offer<'_> {
    /// Leaves the extras to a script of ours inside the CLI.
    pub fn pass_to_script(&self, command: &mut Command) {
        let extras = json!({"command": self.exe, "seconds": CALL_SECONDS, "persona": self.persona});
        command.env("SUPERTERM_EXTRAS", extras.to_string());
    }
}

/// Which extras are wanted.
#[derive(Clone, Copy)]
pub struct Extras {
    mcp: bool,
    persona: bool,
}

impl Extras {
    pub fn of(config: &Config) -> Self {
        Self { mcp: config.mcp_in_panes, persona: config.superpowers }
    }

    /// Takes our own options out of `args`.
    pub(super) fn take_options(&mut self, args: &mut Vec<OsString>) {
        let options = args.iter().position(|word| word == "--").unwrap_or(args.len());
        for word in
            args.extract_if(..options, |word| word == WITH_PERSONA || word == WITHOUT_PERSONA)
        {
            self.persona = word == WITH_PERSONA;
        }
    }

    /// None if nothing is wanted, or the files in `dir` are gone.
    pub(super) fn offer(self, dir: &Path) -> Option<Offer<'_>> {
        let exe = dir.join(crate::daemon::LINK).into_os_string().into_string().ok()?;
        // The persona is of no use without the tools.
        let is_wanted = self.mcp || self.persona;
        (is_wanted && dir.join(PERSONA_FILE).exists()).then_some(Offer {
            exe,
            dir,
            persona: self.persona,
        })
    }
}
