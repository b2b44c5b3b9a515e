//! What Kimi itself says about a compaction. Over ACP it comes as if it were a part of the reply.

use crate::agent::headless::Signal;

const COMPLETED: &str = "Compaction completed.\n- Messages compacted: ";
/// Each comes whole, where a model's text comes a few letters at a time.
const OTHERS: [&str; 4] = [
    "Compacting conversation context…",
    "Compacting conversation context with instruction: ",
    "Compaction is blocked by the current turn;",
    "Compaction cancelled.",
];

pub fn read(piece: &str) -> Option<Signal> {
    if piece.starts_with(COMPLETED) {
        return Some(Signal::compacted());
    }
    OTHERS.iter().any(|start| piece.starts_with(start)).then_some(Signal::Progress)
}
