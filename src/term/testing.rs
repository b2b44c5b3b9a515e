//! Shorthands and generators that the tests of this module share.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::{Host, Size, Terminal};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn terminal(cols: u16, rows: u16, output: impl AsRef<[u8]>) -> Terminal {
    let mut terminal = Terminal::new(Size { cols, rows }, 10_000);
    feed(&mut terminal, output);
    terminal
}

pub fn feed(terminal: &mut Terminal, output: impl AsRef<[u8]>) {
    let mut rest = output.as_ref();
    while !rest.is_empty() {
        let consumed = terminal.feed(rest, &Host::default());
        assert!(consumed > 0);
        rest = &rest[consumed..];
    }
}

pub fn sizes() -> impl Strategy<Value = Size> {
    (0..24u16, 0..8u16).prop_map(|(cols, rows)| Size { cols, rows })
}

/// Text, colours and edits that every terminal draws alike.
pub fn common_output() -> impl Strategy<Value = String> + Clone {
    let styles = ["", "1", "3", "4", "7", "31", "44", "95", "38;5;200", "48;2;1;2;3"];
    let actions: Vec<char> = "@ABCDEFGIJKLMPSTXZbd".chars().collect();
    prop_oneof![
        4 => "[a-z ]{1,30}",
        2 => "[中文é─]{1,4}",
        2 => select(vec!["\r\n", "\n", "\r", "\t", "\x08", "\x1bM"]).prop_map(String::from),
        2 => select(styles.to_vec()).prop_map(|style| format!("\x1b[{style}m")),
        3 => (0..5, select(actions)).prop_map(|(count, action)| format!("\x1b[{count}{action}")),
        1 => (0..9, 0..25, "[Hr]").prop_map(|(a, b, action)| format!("\x1b[{a};{b}{action}")),
    ]
}

/// That, with clusters, links and modes.
pub fn rich_output() -> impl Strategy<Value = String> + Clone {
    let modes = vec![1, 6, 7, 25, 47, 1000, 1003, 1004, 1006, 1007, 1048, 1049, 2004, 2031];
    let pieces = vec![
        "⚠\u{fe0f}",
        "e\u{301}",
        "👍🏽",
        "👨‍👩‍👧",
        "\x1b[4:3;58;5;9;5m",
        "\x1b]8;id=a;http://x/\x1b\\",
        "\x1b]8;;\x07",
        "http://x/",
        "\x1b7",
        "\x1b8",
        "\x1b(0",
        "\x1b(B",
        "\x1bH",
        "\x1b=",
        "\x1b[4h",
        "\x1b[4l",
        "\x1b[>5u",
        "\x1b[>4;2m",
        "\x1b[5 q",
        "\x1b]2;title\x07",
        "\x1b]12;#102030\x07",
    ];
    prop_oneof![
        6 => common_output(),
        2 => select(pieces).prop_map(String::from),
        1 => (select(modes), "[hl]").prop_map(|(mode, action)| format!("\x1b[?{mode}{action}")),
    ]
}

/// That, with what is malformed.
pub fn noise() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        4 => rich_output().prop_map(String::into_bytes),
        1 => vec(any::<u8>(), 0..12),
        2 => "\x1b[\\[\\]P#][?>]?[0-9;:]{0,7}[ -~]".prop_map(String::into_bytes),
        1 => "[\u{200d}\u{fe0f}\u{301}🏽🇯☝\u{17d8}\x07\x18\x1b]{1,4}".prop_map(String::into_bytes),
    ]
}

/// Parts of what a user's terminal sends.
pub fn fragments() -> impl Strategy<Value = Vec<u8>> {
    let pieces = vec![
        "\x1b",
        "\x1b[",
        "\x1bO",
        "\x1b[M",
        "\x1b[200~",
        "\x1b[201~",
        "\x1b[97:65;2u",
        "\x1b[<0;3;4M",
        "\x1b]11;rgb:00/00/00",
        "\x1bP>|",
        "\x1b\\",
        "\x07",
        "中",
    ];
    prop_oneof![
        20 => select(pieces).prop_map(Vec::from),
        10 => "[0-9;$~uA\\[]{1,3}".prop_map(String::into_bytes),
        5 => vec(any::<u8>(), 1..4),
        1 => Just(vec![b'1'; 1500]),
    ]
}
