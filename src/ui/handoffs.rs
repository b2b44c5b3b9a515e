//! The lists, forms and questions of hand-offs and worktrees.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::form::Form;
use super::menus::item;
use super::picker::{Cell, Item, Picker};
use super::races::{self, Records};
use super::views::World;
use super::{Overlay, landing, text};
use crate::command::{
    AcceptOptions, Draft, HandoffCommand, NewHandoff, NewPane, PaneCommand, WorktreeCommand,
};
use crate::handoff::{Executor, Handoff, Handoffs};
use crate::protocol::handoff::{
    Acceptance, CheckState, WarningKind, WorktreeInfo, conflicts_in_brief,
};
use crate::protocol::{About, Argument, Route};
use crate::workbench::SHELL;
use crate::worktree;

pub const NO_AGENT: &str = "no agent is installed; the agent library says how to get one";
pub const LIST: &str = "Hand-offs";
pub const WORKTREES: &str = "Worktrees";
const HOSTS: &str = "On SSH host";
const CHECK: &str = "Check command";
const RIVALS: &str = "Race against";
const MORE_RIVALS: &str = "More routes";

/// What the hand-off form has to know of the directory that it is for.
pub struct Project {
    /// If the directory is not on this machine.
    pub host: Option<String>,
    pub directory: PathBuf,
    pub is_in_git: bool,
    /// The check to propose.
    pub check: Option<String>,
}

pub fn row(handoff: &Handoff, handoffs: &Handoffs) -> Item {
    let (state, status) = landing::status(handoff, handoffs);
    let mut words = vec![status.as_str()];
    let is_broken = handoff.attempt.check == CheckState::Broken;
    for warning in handoff.warnings() {
        let is_said = words.iter().any(|said| said.contains(warning.kind.words()))
            || is_broken && warning.kind == WarningKind::CannotRun;
        if !is_said && handoff.acceptance == Acceptance::Pending {
            words.push(warning.kind.words());
        }
    }
    let columns = [
        Cell::Key(handoff.id.to_string()),
        Cell::Plain(text::fit(handoff.title(), 60)),
        Cell::State(state, words.join(", ")),
        Cell::Muted(handoff.worker()),
    ];
    item(columns, HandoffCommand::Open { id: Some(handoff.id) })
}

/// Newest first.
pub fn list(handoffs: &Handoffs) -> Overlay {
    let rows = handoffs.iter().rev().flat_map(|handoff| {
        races::row_above(handoffs, handoff).into_iter().chain([row(handoff, handoffs)])
    });
    let is_open = |handoff: &&Handoff| handoff.ensure_open().is_ok();
    let several = (handoffs.iter().filter(is_open).count() > 1).then(|| {
        item(
            [Cell::Key("›".into()), Cell::Plain("Accept several…".into())],
            HandoffCommand::Accept { ids: Vec::new(), options: AcceptOptions::default() },
        )
    });
    let form = |goal: Option<&str>| {
        HandoffCommand::Form(Draft { goal: goal.map(Into::into), ..Draft::default() })
    };
    let others = [
        item([Cell::Key("+".into()), Cell::Plain("New hand-off".into())], form(None)),
        item(
            [Cell::Key("›".into()), Cell::Plain("Worktrees".into())],
            WorktreeCommand::Open { worktree: None },
        ),
    ];
    let typed = move |goal: &str| {
        Ok((item([Cell::Plain(format!("Hand off: {goal}"))], form(Some(goal))), false))
    };
    let picker = Picker::new(LIST, "open", rows.chain(others).chain(several).collect());
    Overlay::Picker(picker.or_typed("search, or type a goal", Box::new(typed)))
}

fn short_place(host: Option<&str>, directory: &Path) -> String {
    match host {
        Some(host) => format!("{host}:{}", text::fit(&directory.to_string_lossy(), 40)),
        None => text::short_path(directory, 40),
    }
}

pub fn form(
    world: &World,
    draft: Draft,
    Project { host, directory, is_in_git, check }: Project,
    routes: Vec<Route>,
) -> Result<Overlay> {
    let here = short_place(host.as_deref(), &directory);
    let can_travel = is_in_git && host.is_none();
    let (place, note) = match is_in_git {
        true => (
            "in its own worktree".into(),
            format!(
                "A worktree starts from {here} as it is now, uncommitted changes included. Your files change only when you accept."
            ),
        ),
        false => (
            format!("in place in {here}"),
            format!(
                "{here} is not in git, so the work happens in place: your files change at once, and there is no diff."
            ),
        ),
    };
    let records = Records::of(world, Some(directory.as_path()).filter(|_| host.is_none()));
    let is_new = |route: &&Route| {
        !routes.contains(route) && routes.iter().any(|known| known.agent == route.agent)
    };
    let tried: Vec<Route> = records.routes().filter(is_new).cloned().collect();
    let routes = [routes, tried].concat();
    let headless = routes
        .iter()
        .map(|route| (format!("{}, {place}", records.label(route)), Executor::Run(route.clone())));
    let live = world
        .workbench
        .in_order()
        .filter(|it| {
            host.is_none()
                && it.is_agent()
                && (it.pid().is_some() || it.is_asleep())
                && it.host().is_none()
        })
        .map(|pane| {
            let label =
                format!("pane {} ({}), in place: its files change at once", pane.id, pane.label());
            (label, Executor::Pane(pane.id))
        });
    let (labels, executors): (Vec<_>, Vec<_>) = headless.chain(live).unzip();
    ensure!(!executors.is_empty(), NO_AGENT);

    let Draft { goal, criteria, group, race, .. } = draft;
    ensure!(
        is_in_git || !race,
        "a race needs git for its worktrees, and {here} is in no repository"
    );
    // The first is the executor already.
    let tick = |route: &Route| {
        (records.label(route), race && route.agent != routes[0].agent && route.model.is_none())
    };
    let rivals: Vec<_> = routes.iter().map(tick).collect();
    let verb = if race { "Race" } else { "Hand off" };
    let title = group.as_ref().map_or(verb.into(), |group| format!("{verb} from {group}"));
    let build = move |form: &Form| {
        let read = |route: &str| route.parse::<Route>().map_err(anyhow::Error::msg);
        let mut agents: Vec<_> = form.picked(RIVALS).iter().map(|it| routes[*it].clone()).collect();
        for route in form.text(MORE_RIVALS).split([',', ' ']).filter(|it| !it.is_empty()) {
            agents.push(read(route).about(Argument::Rivals)?);
        }
        let model = form.text("Model");
        let mut pane = None;
        match &executors[form.picked("Executor")[0]] {
            Executor::Run(route) if model.is_empty() => agents.insert(0, route.clone()),
            Executor::Run(route) => {
                agents.insert(0, read(&format!("{}:{model}", route.agent)).about(Argument::Model)?)
            }
            Executor::Pane(id) => {
                ensure!(model.is_empty(), Argument::Model.error("a pane keeps its own model"));
                ensure!(
                    agents.is_empty(),
                    Argument::Executor.error("a pane works in place, so it cannot race")
                );
                pane = Some(id.to_string());
            }
        }
        let (goal, criteria, check) =
            (form.text("Goal").into(), form.text("Criteria").into(), form.text(CHECK).into());
        let typed = form.text(HOSTS);
        let typed = typed.split([',', ' ']).filter(|it| !it.is_empty()).map(String::from);
        let hosts: Vec<_> = host.clone().into_iter().chain(typed).collect();
        ensure!(
            hosts.is_empty() || pane.is_none(),
            Argument::Host.error("a pane works where it is")
        );
        let is_sent = host.is_none() && !hosts.is_empty();
        let cwd = (!is_sent).then(|| directory.clone());
        Ok(HandoffCommand::New(NewHandoff {
            hosts,
            near: is_sent.then(|| directory.clone()),
            goal,
            criteria,
            check,
            agents,
            pane,
            cwd,
            group: group.clone(),
            ..NewHandoff::default()
        })
        .into())
    };
    let mut form = (Form::new(title, "start", build).note(note + " Check and model are optional."))
        .lines("Goal", &goal.unwrap_or_default(), 6)
        .gives(Argument::Goal)
        .lines("Criteria", &criteria.unwrap_or_default(), 4)
        .gives(Argument::Criteria)
        .line(CHECK, "")
        .gives(Argument::Check)
        .choice("Executor", labels, 0)
        .gives(Argument::Executor)
        .line("Model", "")
        .gives(Argument::Model);
    if is_in_git {
        form = form.ticks(RIVALS, rivals).line(MORE_RIVALS, "").gives(Argument::Rivals);
    }
    if can_travel {
        form = form.line(HOSTS, "").gives(Argument::Host);
    }
    form.propose(CHECK, &check.unwrap_or_default());
    Ok(Overlay::Form(form))
}

pub fn check_form(handoff: &Handoff) -> Overlay {
    let id = handoff.id;
    let (verb, note) = if handoff.attempt.is_busy() {
        ("change", "It runs in sh when the executor has finished.")
    } else {
        ("run", "It runs in sh, on the work as it is now.")
    };
    let build =
        move |form: &Form| Ok(HandoffCommand::Check { id, command: Some(form.text(CHECK)) }.into());
    let mut form =
        Form::new(format!("The check of hand-off {id}"), verb, build).note(note).line(CHECK, "");
    form.propose(CHECK, handoff.brief.check.as_deref().unwrap_or_default());
    Overlay::Form(form)
}

pub fn worktree_form(
    mut agents: Vec<String>,
    host: Option<String>,
    directory: &Path,
    is_in_git: bool,
) -> Result<Overlay> {
    let here = short_place(host.as_deref(), directory);
    ensure!(is_in_git, "a worktree needs git, and {here} is in no repository");
    agents.sort_by_key(|agent| agent == SHELL);
    let cwd = Some(directory.to_owned());
    let build = move |form: &Form| {
        let name = form.text("Name").split_whitespace().collect::<Vec<_>>().join("-");
        ensure!(
            !name.is_empty(),
            Argument::Name.error("give the worktree a name, such as fix-login")
        );
        worktree::check_name(&name).about(Argument::Name)?;
        let (agent, worktree) = (Some(form.text("Agent")), Some(name));
        let (cwd, host) = (cwd.clone(), host.clone());
        Ok(PaneCommand::New(NewPane { agent, worktree, cwd, host, ..NewPane::default() }).into())
    };
    let note = format!(
        "A copy of {here} as it is now, on a branch of its own. A name that exists opens that worktree."
    );
    let form = Form::new("Launch in a worktree", "open", build).note(note);
    Ok(Overlay::Form(
        form.line("Name", "")
            .gives(Argument::Name)
            .choice("Agent", agents, 0)
            .gives(Argument::Executor),
    ))
}

pub fn worktree_row(info: &WorktreeInfo, removing: bool) -> Item {
    let panes = info.panes.iter().map(|id| format!("pane {id}"));
    let users: Vec<_> =
        info.handoff.map(|id| format!("hand-off {id}")).into_iter().chain(panes).collect();
    let mut words = Vec::new();
    words.extend((info.check != CheckState::None).then(|| format!("check {}", info.check)));
    words.extend((info.stale == Some(true)).then(|| "stale".into()));
    let conflicts = conflicts_in_brief(&info.conflicts, &info.conflicts_with);
    words.extend((!conflicts.is_empty()).then(|| format!("conflicts with {conflicts}")));
    let columns = [
        Cell::Plain(info.name.clone()),
        if users.is_empty() {
            Cell::Muted("no pane here".into())
        } else {
            Cell::Key(users.join(", "))
        },
        Cell::Plain(words.join(", ")),
        Cell::Muted(text::short_path(info.origin.as_ref(), 40)),
    ];
    let worktree = Some(info.path.clone());
    let remove = WorktreeCommand::Remove { worktree: worktree.clone(), force: false };
    item(columns, if removing { remove } else { WorktreeCommand::Open { worktree } })
}

pub fn worktrees(all: &[WorktreeInfo], removing: bool) -> Overlay {
    let rows = all.iter().map(|info| worktree_row(info, removing));
    if removing {
        let picker = Picker::new("Remove a worktree", "see what would go", rows.collect());
        return Overlay::Picker(picker.when_empty("There is no worktree."));
    }
    let new = item([Cell::Plain("Launch in a worktree…".into())], WorktreeCommand::New);
    let remove = WorktreeCommand::Remove { worktree: None, force: false };
    let remove = (!all.is_empty()).then(|| item([Cell::Plain("Remove one…".into())], remove));
    let accept =
        WorktreeCommand::Accept { worktrees: Vec::new(), options: AcceptOptions::default() };
    let has_several = all.iter().filter(|info| info.handoff.is_none()).count() > 1;
    let accept = has_several.then(|| item([Cell::Plain("Accept several…".into())], accept));
    let rows = rows.chain([new]).chain(remove).chain(accept);
    Overlay::Picker(Picker::new(WORKTREES, "open", rows.collect()))
}

/// Each heading, with up to `most` of its items.
pub fn losses(lists: &[(String, Vec<String>)], most: usize) -> String {
    if lists.is_empty() {
        return "Nothing exists only there.".into();
    }
    let describe = |(heading, items): &(String, Vec<String>)| {
        let shown: Vec<_> = items.iter().take(most).map(|item| text::fit(item, 60)).collect();
        let rest = items.len() - shown.len();
        let rest = if rest > 0 { format!(" and {rest} more") } else { String::new() };
        format!("\n{heading}:\n  {}{rest}", shown.join(", "))
    };
    lists.iter().map(describe).collect::<Vec<_>>().join("\n")
}
