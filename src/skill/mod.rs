//! Skills, and the table that says which agent and model each runs on. `docs/skills.md` says what
//! they promise.

#[deny(clippy::disallowed_methods)]
pub mod delegation;
mod file;
mod shelf;
mod table;

pub use file::Skill;
pub use shelf::Shelf;
pub use table::{OTHER, Row, check_route, check_spelling, dispatch, pin, resolve, rows, set_pin};

/// What a child is told: the terms of its work, the skill if there is one, and the brief.
pub fn prompt(skill: Option<&Skill>, brief: &str) -> String {
    const TERMS: &str = include_str!("../../assets/skills/child.md");
    let skill = skill.map(|skill| format!("# Your skill\n\n{}\n\n", skill.text()));
    format!("{TERMS}\n{}# Your brief\n\n{brief}", skill.unwrap_or_default())
}
