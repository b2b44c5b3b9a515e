//! Skills, and the table that says which agent and model each runs on. `docs/skills.md` says what
//! they promise.

mod table;

pub use table::{OTHER, pin, resolve};
