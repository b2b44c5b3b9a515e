//! tmux's control mode, apart from any I/O.

mod escapes;
mod facts;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod keys;
mod ports;
mod restore;
mod session;
mod wire;

pub use facts::Facts;
pub use session::{Heard, Session};

use std::collections::HashMap;

use escapes::Escapes;

/// The output of several commands, by the name that was printed before each.
#[derive(Debug, Default)]
struct Sections {
    all: HashMap<String, Vec<Vec<u8>>>,
    escapes: Escapes,
}

impl Sections {
    /// Those below the section's heading.
    fn lines(&self, name: &str) -> &[Vec<u8>] {
        self.all.get(name).and_then(|lines| lines.get(1..)).unwrap_or_default()
    }

    /// What the heading's format gave.
    fn text(&self, name: &str) -> String {
        self.escapes.undo_in_text(self.raw(name))
    }

    /// The buffer that was shown below the heading.
    fn buffer(&self, name: &str) -> String {
        self.escapes.undo_in_buffer(self.raw(name))
    }

    /// All that follows the section's name.
    fn raw(&self, name: &str) -> String {
        let lines = self.all.get(name).map(|lines| lines.join(&b'\n'));
        String::from_utf8_lossy(&lines.unwrap_or_default()).into()
    }
}

/// The command that opens a section. No program can print `tag`, because none knows it.
fn heading(tag: &str, name: &str, format: &str) -> String {
    format!("display -p '{tag} {name} {format}'")
}
