//! Hands a run's events on. A model sends its text and its reasoning a few letters at a time,
//! faster than anybody reads, so pieces that come close together are joined.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};

use crate::protocol::run::Event;

/// The least time between two events of text that follow each other.
const TEXT_INTERVAL: Duration = Duration::from_millis(50);

/// Text or reasoning after a pause goes on at once, and no other event waits for it or passes it.
pub async fn relay(mut events: UnboundedReceiver<Event>, mut on_event: impl FnMut(Event)) {
    let mut held: Option<Event> = None;
    let mut due = Instant::now();
    loop {
        let next = match held {
            None => Ok(events.recv().await),
            Some(_) => timeout_at(due, events.recv()).await,
        };
        let is_over = matches!(next, Ok(None));
        let other = next.ok().flatten().and_then(|event| hold(&mut held, event));
        if other.is_none() && !is_over && Instant::now() < due {
            continue;
        }
        if let Some(pieces) = held.take() {
            on_event(pieces);
            due = Instant::now() + TEXT_INTERVAL;
        }
        if let Some(event) = other {
            on_event(event);
        }
        if is_over {
            return;
        }
    }
}

/// Adds a piece to those of its kind, and gives any other event back.
fn hold(held: &mut Option<Event>, event: Event) -> Option<Event> {
    match (held.as_mut(), event) {
        (Some(Event::Text { delta: pieces }), Event::Text { delta })
        | (Some(Event::Reasoning { delta: pieces }), Event::Reasoning { delta }) => {
            pieces.push_str(&delta)
        }
        (None, piece @ (Event::Text { .. } | Event::Reasoning { .. })) => *held = Some(piece),
        (_, other) => return Some(other),
    }
    None
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    #[tokio::test]
    async fn pieces_are_joined_by_kind_keep_their_place_and_need_no_later_event_to_arrive() {
        let (run, events) = unbounded_channel();
        let (listener, mut heard) = unbounded_channel();
        for number in 0..2000 {
            if number == 1000 {
                run.send(Event::Steered).unwrap();
            }
            run.send(match number % 1000 {
                ..500 => Event::Reasoning { delta: "r".into() },
                _ => Event::Text { delta: "x".into() },
            })
            .unwrap();
        }
        tokio::spawn(relay(events, move |event| listener.send(event).unwrap()));
        let (mut text, mut count) = (String::new(), 0);
        while text.len() < 2001 {
            match heard.recv().await.unwrap() {
                Event::Text { delta } => text += &delta,
                Event::Reasoning { delta } => text += &delta.to_uppercase(),
                _ => text.push('|'),
            }
            count += 1;
        }
        assert_eq!(text, format!("{0}|{0}", "R".repeat(500) + &"x".repeat(500)));
        assert!(count < 500, "{count} events");
    }
}
