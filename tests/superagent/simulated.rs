//! What must hold over a whole seeded stream.

use std::collections::BTreeSet;

use superterm::superagent::model::{ReplyKind, Stage};

use crate::simulation::*;

#[test]
fn results_come_almost_as_soon_as_in_an_ideal_schedule() {
    let stream = Stream::new(1);
    let (results, ideal) = (Simulation::run(&stream, 1, None), stream.ideal(SLOTS));
    assert_eq!(results.times.len(), ideal.len());
    assert!(percentile(&results.times, 95) * 10 <= percentile(&ideal, 95) * 11);
    assert!((SLOTS..=SLOTS + 1).contains(&results.most_workers));
}

#[test]
fn crashes_around_each_commit_and_lost_responses_double_nothing() {
    for seed in 1..=2 {
        let mut results = Simulation::run(&Stream::new(seed), seed, Some(8));
        let told = results.replies.extract_if(.., |it| it.kind == ReplyKind::Acknowledgement);
        let told: Vec<_> = told.map(|reply| reply.trigger).collect();
        assert!(!told.is_empty() && BTreeSet::from_iter(&told).len() == told.len(), "{told:?}");
        assert!(results.crashes >= 100, "{}", results.crashes);
        assert_eq!((results.triggers.len(), results.tickets.len()), (MESSAGES, REQUESTS));
        assert!(results.triggers.iter().all(|trigger| trigger.verdict().is_some()));
        let done = results.tickets.iter().filter(|ticket| ticket.stage == Stage::Done).count();
        let delivered =
            results.replies.iter().filter(|reply| reply.kind == ReplyKind::Result).count();
        let threads: BTreeSet<_> = results.replies.iter().map(|reply| &reply.thread).collect();
        assert_eq!([done, delivered], [REQUESTS - 2; 2], "seed {seed}");
        assert_eq!([results.replies.len(), threads.len()], [REQUESTS; 2], "seed {seed}");
    }
}
