//! The TCP ports on which this machine listens.

use std::collections::BTreeSet;
use std::fs;

/// The state of a listening socket in `/proc/net/tcp`.
const LISTENING: &str = "0A";

/// Empty where there is no `/proc`. This blocks.
pub fn listening_ports() -> BTreeSet<u16> {
    let read = |table| fs::read_to_string(table).unwrap_or_default();
    listening(&["/proc/net/tcp", "/proc/net/tcp6"].map(read).concat())
}

fn listening(table: &str) -> BTreeSet<u16> {
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok(),
        _ => None,
    };
    table.lines().filter_map(port).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listening_sockets_count() {
        let table = "  sl  local_address rem_address   st tx_queue\n\
            0: 0100007F:1538 00000000:0000 0A 00000000:00000000\n\
            1: 0100007F:A3F2 0100007F:1538 01 00000000:00000000\n\
            0: 00000000000000000000000000000000:0BB8 00000000000000000000000000000000:0000 0A 0";
        assert_eq!(Vec::from_iter(listening(table)), [3000, 5432]);
    }
}
