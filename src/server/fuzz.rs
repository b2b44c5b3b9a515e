//! What must hold for any line on a session's socket or the Super-agent's. A fuzzer can call it
//! too; it panics on a fault.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::dial::Request;
use crate::protocol::{self, Hello, Response, Welcome};
use crate::superagent::wire;

/// Says whether the line was a message of any kind.
pub fn message(line: &[u8]) -> bool {
    // Any object is a `Welcome`.
    survives::<Welcome>(line);
    survives::<Hello>(line)
        | survives::<Request>(line)
        | survives::<Response>(line)
        | survives::<wire::Request>(line)
        | survives::<Result<wire::Update, String>>(line)
}

/// What can be read can be passed on, as one line that means the same.
fn survives<T: Serialize + DeserializeOwned + Debug>(line: &[u8]) -> bool {
    let Ok(message) = serde_json::from_slice::<T>(line) else { return false };
    let written = protocol::encode(&message).expect("it can be written");
    assert_eq!(written.iter().position(|byte| *byte == b'\n'), Some(written.len() - 1));
    let again: T = serde_json::from_slice(&written).expect("it can be read again");
    // Reading a fraction may round its last digit, so those are left out.
    let exact = |message: &T| {
        let text = format!("{message:?}");
        text.split(',')
            .filter(|field| !field.contains("cost: ") && !field.contains("duration: "))
            .collect::<String>()
    };
    assert_eq!(exact(&again), exact(&message));
    true
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use tokio::io::BufReader;

    use super::*;
    use crate::daemon;
    use crate::term::testing::seeded;

    const MESSAGES: [&str; 8] = [
        r#"{"protocol":1,"version":"0.1.0","stop":false}"#,
        r#"{"Command":{"command":{"Pane":{"Send":{"pane":"1","text":"a","enter":true,"keys":false}}},"pane":2}}"#,
        r#"{"Command":{"command":{"Pane":{"Wait":{"pane":"1","state":["idle"],"timeout":{"secs":1,"nanos":2}}}}}}"#,
        r#"{"Report":{"report":{"started":{"agent":"pi","pid":3,"args":[],"env":[[{"Unix":[65]},{"Unix":[255]}]]}},"pane":1}}"#,
        r#"{"Leave":{"Switch":{"session":"a","then":"pane focus 1"}}}"#,
        r#"{"Ok":{"Reply":{"text":"a","notes":["b"]}}}"#,
        r#"{"protocol":1,"call":{"Act":{"Unsubscribe":[1,"local:a"]}}}"#,
        r#"{"protocol":1,"call":{"Stop":{"interrupt":true,"tasks":4}}}"#,
    ];

    #[test]
    fn the_samples_are_messages() {
        MESSAGES.iter().for_each(|line| assert!(message(line.as_bytes()), "{line}"));
    }

    #[test]
    fn nesting_is_refused_before_it_overflows_the_stack() {
        let deep = format!(r#"{{"protocol":1,"call":{}"#, "[".repeat(1 << 20));
        assert!(serde_json::from_str::<wire::Request<serde_json::Value>>(&deep).is_err());
        assert!(!message(deep.as_bytes()));
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn a_damaged_message_is_refused_or_survives(
            line in select(MESSAGES.to_vec()),
            at: Index,
            removed in 0..3usize,
            added in r#"[0-9]{0,21}|\\n|\\u(001b|d800|0000)|null|[-,:"{}\[\]中]"#,
        ) {
            let (mut line, at) = (Vec::from(line), at.index(line.len() - removed));
            line.splice(at..at + removed, added.bytes());
            message(&line);
        }

        #[test]
        fn lines_arrive_whole_however_they_are_split_until_one_is_too_long(
            texts in vec("[a\n\0中]{0,9}", 0..6),
            piece in 1..9usize,
        ) {
            const LIMIT: usize = 24;
            let lines: Vec<_> = texts.iter().map(|text| protocol::encode(text).unwrap()).collect();
            let stream = lines.concat();
            let mut reader = BufReader::with_capacity(piece, &stream[..]);
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let read = std::iter::from_fn(|| runtime.block_on(daemon::line(&mut reader, LIMIT)).ok());
            prop_assert!(read.eq(lines.iter().take_while(|line| line.len() < LIMIT).cloned()));
        }
    }
}
