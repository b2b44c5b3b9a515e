//! A stand-in agent that streams as much as it is asked to, and what that costs the disk.

use std::fs;

use super::Workbench;

/// How each of its replies ends.
pub const LAST_WORDS: &str = "The last words.";

/// A workbench whose default route is the agent of `fixtures/stream-agent`.
pub fn with_streaming_agent() -> Workbench {
    let bench = Workbench::new();
    bench.script("streams", include_str!("../e2e/fixtures/stream-agent"));
    let agent = "[agents.streams]\ncommand = ['streams']\nacp = ['streams']";
    bench.configure(&format!("default_route = 'streams'\n{agent}"));
    bench
}

/// What a server has written to files. Its first thread writes to terminals and sockets, and is left
/// out. It needs Linux.
pub fn bytes_stored(server: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{server}/task")).unwrap().flatten();
    let others = threads.filter(|thread| thread.file_name() != *server.to_string());
    let written = |io: String| -> u64 {
        io.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
    };
    others.flat_map(|thread| fs::read_to_string(thread.path().join("io"))).map(written).sum()
}
