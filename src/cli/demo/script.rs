//! What the stand-ins say and do. `assets/demo/script.toml` explains the fields.

use std::{fs, io};

use serde::Deserialize;

pub const STAND_INS: [&str; 2] = ["stand-in-a", "stand-in-b"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    pub check: String,
    pub layout: Vec<String>,
    pub pane: PaneLines,
    scenes: Vec<Scene>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PaneLines {
    pub greeting: String,
    pub allowed: String,
    pub denied: String,
}

/// A stand-in's answer to one kind of prompt.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scene {
    cue: String,
    by: Option<String>,
    pub edit: Option<Edit>,
    pub say: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub file: String,
    before: String,
    add: String,
}

impl Script {
    pub fn load() -> Self {
        toml::from_str(include_str!("../../../assets/demo/script.toml"))
            .expect("assets/demo/script.toml is a script")
    }

    pub fn scene(&self, name: &str, prompt: &str) -> &Scene {
        let fits = |scene: &&Scene| {
            prompt.contains(&scene.cue) && scene.by.as_ref().is_none_or(|by| by == name)
        };
        self.scenes.iter().find(fits).expect("the last scene fits every prompt")
    }
}

impl Edit {
    /// Changes the file in the current directory, unless it has the lines already.
    pub fn apply(&self) -> io::Result<()> {
        let text = fs::read_to_string(&self.file)?;
        if text.contains(&self.add) {
            return Ok(());
        }
        fs::write(&self.file, text.replacen(&self.before, &(self.add.clone() + &self.before), 1))
    }
}
