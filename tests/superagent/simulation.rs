//! The real engine and store on virtual time. People, the Router, the Workers and the source are
//! simulated. The benchmark uses this too.

use std::collections::{BTreeMap, BTreeSet};

use superterm::config::Config;
use superterm::protocol::Route;
use superterm::protocol::run::{Confinement, Event, Outcome};
use superterm::superagent::engine::{Action, Batch, Choice, Engine, Receipt, Routing, Undelivered};
use superterm::superagent::model::*;
use superterm::superagent::store::Store;

pub const MESSAGES: usize = 300;
pub const REQUESTS: usize = 20;
pub const SLOTS: usize = 3;
const SECOND: Millis = 1000;
const STREAM: Millis = 3600 * SECOND;
/// A model call, and each further message in it.
const CALL: Millis = 2500;
const PER_ITEM: Millis = 500;
/// For a CLI to start, and to exit; for a directory to be made; for a reply to arrive.
const START: Millis = 1500;
const EXIT: Millis = 300;
const PREPARE: Millis = 500;
const DELIVERY: Millis = 200;
const ROUTER_IDLE: Millis = 60 * SECOND;
/// Work is done in commands of this length. One that a crash cuts off is done again.
const COMMAND: Millis = 20 * SECOND;
const FOLLOW_UP_WORK: Millis = 30 * SECOND;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % limit
    }
}

/// The numbers are requests.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Request(usize),
    FollowUp(usize),
    Cancel(usize),
    Chatter,
    Stranger,
    Bot,
}

#[derive(Clone, Copy)]
struct Job {
    asked: Millis,
    work: Millis,
    has_follow_up: bool,
    cancelled: Option<Millis>,
}

impl Job {
    fn length(&self) -> Millis {
        self.work + Millis::from(self.has_follow_up) * FOLLOW_UP_WORK
    }
}

/// An hour of chat: 20 requests of 2 to 10 minutes, 8 follow-ups, 2 cancellations, and noise.
pub struct Stream {
    jobs: Vec<Job>,
    messages: Vec<(Millis, Kind)>,
}

impl Stream {
    pub fn new(seed: u64) -> Self {
        let (mut random, mut jobs, mut messages) = (Random(seed), Vec::new(), Vec::new());
        for job in 0..REQUESTS {
            let (asked, work) = (random.below(STREAM), (120 + random.below(480)) * SECOND);
            let later = asked + (20 + random.below(80)) * SECOND;
            let (has_follow_up, cancelled) = (job < 8, (job >= REQUESTS - 2).then_some(later));
            messages.push((asked, Kind::Request(job)));
            messages.extend(has_follow_up.then_some((later, Kind::FollowUp(job))));
            messages.extend(cancelled.map(|at| (at, Kind::Cancel(job))));
            jobs.push(Job { asked, work, has_follow_up, cancelled });
        }
        while messages.len() < MESSAGES {
            let noise = [Kind::Chatter, Kind::Chatter, Kind::Chatter, Kind::Stranger, Kind::Bot];
            messages.push((random.below(STREAM), noise[random.below(5) as usize]));
        }
        messages.sort_by_key(|(at, _)| *at);
        Self { jobs, messages }
    }

    /// First come, first served, at no cost but the work. Gives the times from request to result.
    pub fn ideal(&self, slots: usize) -> Vec<Millis> {
        self.in_order(slots, |_| 0)
    }

    /// One conversation reads every message and does every job, one thing after another.
    pub fn one_conversation(&self) -> Vec<Millis> {
        self.in_order(1, |_| PER_ITEM)
    }

    fn in_order(&self, slots: usize, reading: impl Fn(Kind) -> Millis) -> Vec<Millis> {
        let (mut free, mut times) = (vec![0; slots], Vec::new());
        for (at, kind) in &self.messages {
            free.sort_unstable();
            let start = free[0].max(*at) + reading(*kind);
            free[0] = match kind {
                Kind::Request(job) => match self.jobs[*job].cancelled {
                    Some(cancelled) => start.max(cancelled),
                    None => {
                        times.push(start + self.jobs[*job].length() - at);
                        start + self.jobs[*job].length()
                    }
                },
                _ => start,
            };
        }
        times
    }

    fn message(&self, index: usize) -> Message {
        let (thread, id, standing, text) = match self.messages[index].1 {
            Kind::Request(job) => (job, "ana", Standing::Person, "please do this"),
            Kind::FollowUp(job) => (job, "ana", Standing::Person, "and this"),
            Kind::Cancel(job) => (job, "ana", Standing::Person, "stop"),
            Kind::Chatter => (REQUESTS + index % 7, "ana", Standing::Person, "lunch?"),
            Kind::Stranger => (index % REQUESTS, "eve", Standing::Person, "stop"),
            Kind::Bot => (index % REQUESTS, "ci", Standing::Bot, "build passed"),
        };
        Message {
            key: index.to_string(),
            thread: Thread(format!("chat:{thread}")),
            sender: Sender { id: format!("chat:{id}"), standing, name: None },
            text: text.into(),
            addressed: matches!(self.messages[index].1, Kind::Request(_)),
            missed: false,
            ticket: None,
            origin: None,
            loose: false,
            resources: Vec::new(),
        }
    }
}

/// By nearest rank.
pub fn percentile(times: &[Millis], percent: usize) -> Millis {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

#[derive(Clone)]
enum Happening {
    Message(usize),
    Decided(Batch),
    /// Each of these is about a Ticket.
    Started(u64),
    CommandEnded(u64),
    Exited(u64),
    Delivered(u64, bool),
}

#[derive(Default)]
pub struct Results {
    /// From request to result, for each that was not cancelled.
    pub times: Vec<Millis>,
    pub router_calls: usize,
    pub most_workers: usize,
    pub crashes: usize,
    /// As the source has them.
    pub replies: Vec<Reply>,
    pub tickets: Vec<Ticket>,
    pub triggers: Vec<Trigger>,
}

pub struct Simulation<'a> {
    stream: &'a Stream,
    now: Millis,
    agenda: BTreeMap<(Millis, usize), Happening>,
    planned: usize,
    router_used: Option<Millis>,
    running: BTreeSet<u64>,
    /// The Tickets whose Workers have a follow-up to take.
    told: BTreeSet<u64>,
    /// By request.
    done: BTreeMap<usize, Millis>,
    random: Random,
    /// One step in so many ends in a crash, and one response in three is lost.
    chaos: Option<u64>,
    results: Results,
}

impl<'a> Simulation<'a> {
    pub fn run(stream: &'a Stream, seed: u64, chaos: Option<u64>) -> Results {
        let home = tempfile::tempdir().unwrap();
        let mut store = Store::open(&home.path().join("store.db")).unwrap();
        let mut settings = Config::defaults().unwrap().superagent;
        settings.allow = vec!["chat:ana".into()];
        let mut world = Self {
            stream,
            now: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            router_used: None,
            running: BTreeSet::new(),
            told: BTreeSet::new(),
            done: BTreeMap::new(),
            random: Random(seed),
            chaos,
            results: Results::default(),
        };
        for (index, (at, _)) in stream.messages.iter().enumerate() {
            world.plan(*at, Happening::Message(index));
        }
        let mut engine = Engine::new(0, store.load().unwrap(), settings.clone());
        loop {
            let next = world.agenda.first_key_value().map(|((at, _), _)| *at);
            let Some(now) = next.into_iter().chain(engine.deadline(world.now)).min() else { break };
            world.now = now;
            let happening = (next == Some(now)).then(|| world.agenda.pop_first().unwrap().1);
            happening.iter().for_each(|it| world.happen(it.clone(), &mut engine, &store));
            // 0: before the commit. 1: between the commit and the actions. 2: after the actions.
            let crash =
                chaos.filter(|odds| world.random.below(*odds) == 0).map(|_| world.random.below(3));
            let (actions, changes) = (engine.advance(now), engine.take_changes());
            if crash != Some(0) && !changes.is_empty() {
                store.commit(&changes).unwrap();
            }
            if crash.is_none_or(|point| point == 2) {
                actions.into_iter().for_each(|action| world.act(action));
            }
            if crash.is_some() {
                world.results.crashes += 1;
                world.running.clear();
                world.agenda.retain(|_, it| matches!(it, Happening::Message(_)));
                // It was not acknowledged, so it comes again.
                if let Some(message @ Happening::Message(_)) = happening {
                    world.plan(0, message);
                }
                world.plan(0, Happening::Exited(0));
                engine = Engine::new(now, store.load().unwrap(), settings.clone());
            }
        }
        Results {
            tickets: store.tickets().unwrap(),
            triggers: store.triggers().unwrap(),
            ..world.results
        }
    }

    fn plan(&mut self, after: Millis, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.now + after, self.planned), happening);
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Assess(batch) => {
                let is_awake = self.router_used.is_some_and(|at| self.now < at + ROUTER_IDLE);
                let items = (batch.triggers.len() + batch.drafts.len()) as Millis;
                let time = if is_awake { 0 } else { START } + CALL + PER_ITEM * (items - 1);
                self.router_used = Some(self.now + time);
                self.results.router_calls += 1;
                self.plan(time, Happening::Decided(batch));
            }
            Action::Launch { ticket, .. } => {
                assert!(self.running.insert(ticket), "Ticket {ticket} has two Workers");
                self.told.remove(&ticket);
                self.results.most_workers = self.results.most_workers.max(self.running.len());
                self.plan(PREPARE + START, Happening::Started(ticket));
            }
            Action::End { ticket } => {
                use Happening::{CommandEnded, Started};
                self.agenda
                    .retain(|_, it| !matches!(it, Started(id) | CommandEnded(id) if *id == ticket));
                self.plan(EXIT, Happening::Exited(ticket));
            }
            Action::Send(reply) => {
                // Like a real service, it finds a repeat only if it is asked to look.
                let replies = &mut self.results.replies;
                if reply.attempts == 1 || replies.iter().all(|it| it.key != reply.key) {
                    if reply.kind == ReplyKind::Result {
                        let asked = self.stream.jobs[job_of(&reply.thread)].asked;
                        self.results.times.push(self.now + DELIVERY - asked);
                    }
                    replies.push(reply.clone());
                }
                let is_lost = self.chaos.is_some() && self.random.below(3) == 0;
                self.plan(DELIVERY, Happening::Delivered(reply.id, is_lost));
            }
            // The worst case: a Worker takes a follow-up only when its command has ended.
            Action::Tell { ticket, .. } => _ = self.told.insert(ticket),
            Action::Check { .. } | Action::EndRouter | Action::Release { .. } => {}
        }
    }

    fn happen(&mut self, happening: Happening, engine: &mut Engine, store: &Store) {
        let now = self.now;
        match happening {
            Happening::Message(index) => {
                if store.find("chat", &index.to_string()).unwrap().is_none() {
                    engine.receive(now, self.stream.message(index)).unwrap();
                }
            }
            Happening::Decided(batch) => {
                for message in batch.triggers {
                    let routing = self.decide(message, engine);
                    engine.route(now, &routing).unwrap();
                }
                batch.drafts.into_iter().for_each(|id| engine.word_reply(id, None).unwrap());
                engine.router_finished(now, Ok(()));
            }
            Happening::Started(id) => {
                assert!(engine.prepared(
                    now,
                    id,
                    Site { directory: "/".into(), route: Route::of("any") }
                ));
                let (conversation, confinement) = (id.to_string(), Confinement::None);
                engine.hear(
                    now,
                    id,
                    &Event::Started { conversation, model: None, confinement, has_history: true },
                );
                engine.hear(now, id, &Event::TurnStarted);
                self.work(id, 0, engine);
            }
            Happening::CommandEnded(id) => {
                if self.told.remove(&id) {
                    engine.hear(now, id, &Event::TurnStarted);
                }
                self.work(id, COMMAND, engine)
            }
            Happening::Exited(id) => {
                self.running.remove(&id);
                engine.hear(now, id, &Event::Exited { failure: None });
            }
            Happening::Delivered(id, is_lost) => {
                let lost = Undelivered::Later { reason: "no response".into(), wait: 0 };
                engine.delivered(now, id, if is_lost { Err(lost) } else { Ok(Receipt::default()) });
            }
        }
    }

    fn decide(&self, message: u64, engine: &Engine) -> Routing {
        let Message { key, thread, .. } = &engine.trigger(message).unwrap().message;
        let ticket = engine.tickets().find(|ticket| ticket.owns(thread)).map(|ticket| ticket.id);
        let action = Some(match self.stream.messages[key.parse::<usize>().unwrap()].1 {
            Kind::Request(_) => Choice::Accept,
            Kind::FollowUp(_) | Kind::Cancel(_) if ticket.is_some() => Choice::Attach,
            _ => Choice::Ignore,
        });
        Routing {
            message,
            action,
            ticket,
            reason: "simulated".into(),
            title: key.clone(),
            ..Routing::default()
        }
    }

    fn work(&mut self, id: u64, worked: Millis, engine: &mut Engine) {
        let job = job_of(&engine.ticket(id).unwrap().mandate.reply_to);
        let done = self.done.entry(job).or_default();
        *done += worked;
        match self.stream.jobs[job].length().saturating_sub(*done) {
            0 => {
                let report = Report { state: Reported::Done, text: "done".into() };
                if engine.report(self.now, id, report).is_ok() {
                    let outcome = Outcome::Reply("done".into());
                    engine.hear(self.now, id, &Event::TurnEnded { outcome, more: false });
                } else {
                    self.plan(CALL, Happening::CommandEnded(id));
                }
            }
            left => self.plan(left.min(COMMAND), Happening::CommandEnded(id)),
        }
    }
}

fn job_of(thread: &Thread) -> usize {
    thread.0["chat:".len()..].parse().unwrap()
}
