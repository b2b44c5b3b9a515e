//! What a session's panes, tasks, groups and hand-offs need of the user, and who is at work.

use std::collections::BTreeMap;
use std::path::Path;

use crate::agent::catalog::Catalog;
use crate::agent::cli;
use crate::group::{Group, Groups};
use crate::handoff::hosted::Hosting;
use crate::handoff::{Executor, Handoff, Handoffs};
use crate::protocol::handoff::RunState;
use crate::protocol::inbox::{About, Agent, Item, Kind, Need};
use crate::protocol::report::State;
use crate::protocol::run::{Cause, Outcome};
use crate::protocol::{PaneId, title};
use crate::run::transcript::describe_request;
use crate::superagent::wire::Overview;
use crate::task::{Phase, Purpose, Task, Tasks};
use crate::workbench::{Pane, Subject, Workbench};

/// The state that a session's part of the inbox is made from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub title: &'a str,
    pub workbench: &'a Workbench,
    pub catalog: &'a Catalog,
    pub tasks: &'a Tasks,
    pub groups: &'a Groups,
    pub handoffs: &'a Handoffs,
    pub superagent: &'a Overview,
}

/// Something that needs the user, before it has a place in the inbox.
#[derive(PartialEq)]
pub(super) struct Waiting {
    pub about: About,
    pub need: Need,
    pub agent: String,
    pub host: Option<String>,
    pub pane: Option<PaneId>,
    pub can_reply: bool,
}

/// All that a summary depends on. Hand-offs at rest can be hundreds, so a revision stands for them.
#[derive(PartialEq)]
pub(super) struct Fingerprint {
    title: String,
    waiting: Vec<Waiting>,
    agents: Vec<Agent>,
    handoffs: u64,
    views: BTreeMap<PaneId, Subject>,
    superagent: (Vec<Item>, Option<String>),
}

impl Sources<'_> {
    pub(super) fn fingerprint(self) -> Fingerprint {
        // What is shown of these follows their executors and their hosts too.
        let is_live = |handoff: &&Handoff| handoff.is_busy() || handoff.hosting.is_some();
        Fingerprint {
            title: self.title.into(),
            waiting: self.waiting(is_live),
            agents: self.agents(is_live),
            handoffs: self.handoffs.revision(),
            views: self.workbench.views.clone(),
            superagent: (self.superagent.status.waiting.clone(), self.superagent.news.clone()),
        }
    }

    /// Of the hand-offs, it has those that are `wanted`.
    pub(super) fn waiting(self, wanted: fn(&&Handoff) -> bool) -> Vec<Waiting> {
        let panes = self.workbench.panes.values().filter_map(|pane| self.of_pane(pane));
        let tasks = self.tasks.iter().filter_map(|task| self.of_task(task));
        let groups = self.groups.iter().filter(|it| it.unseen).map(|it| self.of_group(it));
        let handoffs = self.handoffs.iter().filter(wanted).filter_map(|it| self.of_handoff(it));
        panes.chain(tasks).chain(groups).chain(handoffs).collect()
    }

    fn of_pane(self, pane: &Pane) -> Option<Waiting> {
        let need = pane.need()?;
        let known = self.catalog.get(pane.agent()).ok().and_then(|agent| agent.wiring.cli());
        Some(Waiting {
            about: About::Pane(pane.id),
            agent: pane.label().into(),
            host: pane.host().map(ToString::to_string),
            pane: Some(pane.id),
            can_reply: known.is_some()
                && !matches!(pane.state(), State::Exited | State::Working)
                && !need.kind.blocks(),
            need,
        })
    }

    fn of_task(self, task: &Task) -> Option<Waiting> {
        let need = need_of(task)?;
        Some(Waiting {
            about: About::Task(task.id),
            agent: self.name_of(task),
            host: task.setup.place.host().map(|host| host.name.to_string()),
            pane: self.workbench.view_of(&self.subject(About::Task(task.id))?),
            can_reply: task.setup.purpose != Purpose::Seat && need.kind != Kind::Approval,
            need,
        })
    }

    fn of_group(self, group: &Group) -> Waiting {
        let question = group.questions.last().map_or("", |question| title::of(&question.text));
        let need = match (group.state(), &group.chair_error) {
            (_, Some(error)) => Need::new(Kind::Error, error),
            (State::Error, None) => Need::new(Kind::Error, format!("nobody answered: {question}")),
            _ => Need::new(Kind::Done, question),
        };
        Waiting {
            about: About::Group(group.id),
            need,
            agent: format!("group {}", group.name),
            host: None,
            pane: self.workbench.view_of(&Subject::Group(group.id)),
            can_reply: false,
        }
    }

    fn of_handoff(self, handoff: &Handoff) -> Option<Waiting> {
        let hosting = handoff.hosting.as_ref();
        let unseen = || handoff.unseen.then(|| need_of_rested(handoff));
        Some(Waiting {
            about: About::Handoff(handoff.id),
            need: hosting.and_then(Hosting::need).or_else(unseen)?,
            agent: name_of_handoff(handoff),
            host: hosting.map(|hosting| hosting.address.host.to_string()),
            pane: self.workbench.view_of(&Subject::Handoff(handoff.id)),
            can_reply: (handoff.attempt.task.is_some() || hosting.is_some())
                && handoff.ensure_open().is_ok(),
        })
    }

    fn name_of(self, task: &Task) -> String {
        let agent = task.setup.route.as_ref().map_or("", |route| &route.agent);
        match self.subject(About::Task(task.id)) {
            Some(Subject::Handoff(id)) => format!("hand-off {id} {agent}"),
            _ => format!("task {} {agent}", task.id),
        }
    }

    /// What the view shows in which the user deals with it. A terminal has none.
    pub fn subject(self, about: About) -> Option<Subject> {
        Some(match about {
            About::Pane(_) => return None,
            About::Task(id) => {
                self.handoffs.of_task(id).map_or(Subject::Task(id), |it| Subject::Handoff(it.id))
            }
            About::Group(id) => Subject::Group(id),
            About::Handoff(id) => Subject::Handoff(id),
            About::Ticket(_) | About::Message(_) | About::Reply(_) | About::News => Subject::Super,
        })
    }

    /// Of the hand-offs, it has those that are `wanted`.
    pub(super) fn agents(self, wanted: fn(&&Handoff) -> bool) -> Vec<Agent> {
        let panes = self.workbench.in_order().filter(|pane| pane.is_agent()).map(|pane| Agent {
            about: About::Pane(pane.id),
            name: pane.label().into(),
            state: pane.state(),
            host: pane.host().map(ToString::to_string),
            branch: pane.branch.clone(),
            topic: cli::topic(pane.terminal.title(), Path::new(&*pane.place.text())),
        });
        let is_listed = |task: &&Task| {
            !task.setup.purpose.is_owned() && (task.phase != Phase::Idle || task.unseen)
        };
        let tasks = self.tasks.iter().filter(is_listed).map(|task| Agent {
            about: About::Task(task.id),
            name: self.name_of(task),
            state: task.state(),
            host: task.setup.place.host().map(|host| host.name.to_string()),
            branch: None,
            topic: task.title().into(),
        });
        let handoffs = self.handoffs.iter().filter(wanted);
        let handoffs = handoffs.filter(|it| it.is_busy() || it.unseen).map(|handoff| {
            let executor = handoff.attempt.task.and_then(|id| self.tasks.get(id).ok());
            let asks = executor.is_some_and(|task| task.state() == State::Blocked);
            Agent {
                about: About::Handoff(handoff.id),
                name: name_of_handoff(handoff),
                state: if asks { State::Blocked } else { handoff.status().0 },
                host: handoff.hosting.as_ref().map(|hosting| hosting.address.host.to_string()),
                branch: handoff.branch().map(Into::into),
                topic: title::of(&handoff.brief.goal).chars().take(200).collect(),
            }
        });
        panes.chain(tasks).chain(handoffs).collect()
    }

    /// What the inbox shows below an item: a terminal's screen, or else the last words.
    pub fn preview(self, about: About) -> Option<String> {
        Some(match about {
            About::Pane(id) => self.workbench.panes.get(&id)?.terminal.screen_text(),
            About::Task(id) => {
                let task = self.tasks.get(id).ok()?;
                let last = match (task.open_approval(), &task.outcome) {
                    (Some((_, _, input)), _) => serde_json::to_string_pretty(input).ok()?,
                    (None, Some(Outcome::Reply(text))) => text.clone(),
                    (None, Some(Outcome::Failed(failure))) => failure.remedy.clone(),
                    (None, Some(Outcome::Stopped) | None) => String::new(),
                };
                format!("{}\nin {}\n\n{last}", task.title(), task.setup.place.text())
            }
            About::Handoff(id) => {
                let attempt = &self.handoffs.get(id).ok()?.attempt;
                let cause = attempt.check_cause.as_deref().unwrap_or_default();
                format!(
                    "check: {} {cause}\n\n{}\n\n{}",
                    attempt.check, attempt.report, attempt.output
                )
            }
            About::Group(id) => self.groups.get(id).ok()?.conclusion.as_ref()?.text.clone(),
            About::Ticket(_) | About::Message(_) | About::Reply(_) | About::News => return None,
        })
    }
}

fn need_of(task: &Task) -> Option<Need> {
    if let Some((approval, tool, input)) = task.open_approval() {
        let need = Need::new(Kind::Approval, describe_request(tool, input));
        return Some(Need { request: Some(approval), ..need });
    }
    Some(match task.outcome.as_ref().filter(|_| task.unseen)? {
        Outcome::Failed(failure) => {
            let kind = match failure.cause {
                Cause::Login => Kind::Login,
                Cause::Quota | Cause::RateLimit => Kind::Limit,
                _ => Kind::Error,
            };
            Need::new(kind, &failure.message)
        }
        Outcome::Reply(text) if !text.trim().is_empty() => Need::new(Kind::Done, title::of(text)),
        Outcome::Reply(_) | Outcome::Stopped => Need::new(Kind::Done, task.title()),
    })
}

fn need_of_rested(handoff: &Handoff) -> Need {
    let (state, words) = handoff.status();
    let kind = match state {
        _ if handoff.attempt.run == RunState::Interrupted => Kind::Interrupted,
        State::Error => Kind::Error,
        _ => Kind::Review,
    };
    Need::new(kind, format!("{words}: {}", title::of(&handoff.brief.goal)))
}

fn name_of_handoff(handoff: &Handoff) -> String {
    match &handoff.attempt.executor {
        Executor::Run(route) => format!("hand-off {} {}", handoff.id, route.agent),
        Executor::Pane(_) => format!("hand-off {}", handoff.id),
    }
}
