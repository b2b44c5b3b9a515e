//! Hands a run's events on. A model sends its text a few letters at a time, faster than anybody
//! reads, so pieces that come close together are joined.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};

use crate::protocol::run::Event;

/// The least time between two events of text that follow each other.
const TEXT_INTERVAL: Duration = Duration::from_millis(50);

/// Text after a pause goes on at once, and no other event waits for text or passes it.
pub async fn relay(mut events: UnboundedReceiver<Event>, mut on_event: impl FnMut(Event)) {
    let mut held = String::new();
    let mut due = Instant::now();
    loop {
        let next = match held.is_empty() {
            true => Ok(events.recv().await),
            false => timeout_at(due, events.recv()).await,
        };
        let is_over = matches!(next, Ok(None));
        let other = match next {
            Ok(Some(Event::Text { delta })) => {
                held.push_str(&delta);
                if Instant::now() < due {
                    continue;
                }
                None
            }
            next => next.ok().flatten(),
        };
        if !held.is_empty() {
            on_event(Event::Text { delta: std::mem::take(&mut held) });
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

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    #[tokio::test]
    async fn text_is_joined_keeps_its_place_and_needs_no_later_event_to_arrive() {
        let (run, events) = unbounded_channel();
        let (listener, mut heard) = unbounded_channel();
        for number in 0..2000 {
            if number == 1000 {
                run.send(Event::Steered).unwrap();
            }
            run.send(Event::Text { delta: "x".into() }).unwrap();
        }
        tokio::spawn(relay(events, move |event| listener.send(event).unwrap()));
        let (mut text, mut count) = (String::new(), 0);
        while text.len() < 2001 {
            match heard.recv().await.unwrap() {
                Event::Text { delta } => text += &delta,
                _ => text.push('|'),
            }
            count += 1;
        }
        assert_eq!(text, format!("{0}|{0}", "x".repeat(1000)));
        assert!(count < 1000, "{count} events");
    }
}
