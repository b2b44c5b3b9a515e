//! The types that cross a session's socket.

pub mod report;
