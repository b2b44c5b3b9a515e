//! The lists, forms and questions of hand-offs and worktrees.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::form::Form;
use super::menus::item;
use super::picker::{Cell, Picker};
use super::views::World;
use super::{Overlay, text};
use crate::command::{
    Draft, ExecutorChoice, HandoffCommand, NewHandoff, NewPane, PaneCommand, WorktreeCommand,
};
use crate::handoff::{Handoff, Handoffs};
use crate::protocol::Route;
use crate::protocol::handoff::{Acceptance, CheckState, WarningKind, WorktreeInfo};
use crate::workbench::SHELL;
use crate::worktree;

pub const NO_AGENT: &str = "no agent is installed; the agent library says how to get one";
const CHECK: &str = "Check command";

/// What the hand-off form has to know of the directory that it is for.
pub struct Project {
    pub directory: PathBuf,
    pub is_in_git: bool,
    /// The check to propose.
    pub check: Option<String>,
}

/// Newest first.
pub fn list(handoffs: &Handoffs) -> Overlay {
    let rows = handoffs.iter().rev().map(|handoff| {
        let (state, words) = handoff.status();
        let mut words = vec![words];
        let is_broken = handoff.attempt.check == CheckState::Broken;
        for warning in handoff.warnings() {
            let is_said = words.contains(&warning.kind.words())
                || is_broken && warning.kind == WarningKind::CannotRun;
            if !is_said && handoff.acceptance == Acceptance::Pending {
                words.push(warning.kind.words());
            }
        }
        let columns = [
            Cell::Key(handoff.id.to_string()),
            Cell::Plain(text::fit(handoff.title(), 60)),
            Cell::State(state, words.join(", ")),
            Cell::Muted(handoff.attempt.executor.to_string()),
        ];
        item(columns, HandoffCommand::Open { id: Some(handoff.id) })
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
    let picker = Picker::new("Hand-offs", "open", rows.chain(others).collect());
    Overlay::Picker(picker.or_typed("search, or type a goal", Box::new(typed)))
}

pub fn form(
    world: &World,
    draft: Draft,
    Project { directory, is_in_git, check }: Project,
    routes: Vec<Route>,
) -> Result<Overlay> {
    let here = text::short_path(&directory, 40);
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
    let headless = routes.iter().map(|route| {
        (format!("{route}, {place}"), ExecutorChoice { agent: Some(route.to_string()), pane: None })
    });
    let live = world
        .workbench
        .in_order()
        .filter(|it| it.is_agent() && (it.pid().is_some() || it.is_asleep()) && it.host().is_none())
        .map(|pane| {
            let label =
                format!("pane {} ({}), in place: its files change at once", pane.id, pane.label());
            (label, ExecutorChoice { agent: None, pane: Some(pane.id.to_string()) })
        });
    let (labels, executors): (Vec<_>, Vec<_>) = headless.chain(live).unzip();
    ensure!(!executors.is_empty(), NO_AGENT);

    let Draft { goal, criteria, group, .. } = draft;
    let title = group.as_ref().map_or("Hand off".into(), |group| format!("Hand off from {group}"));
    let build = move |form: &Form| {
        let mut executor = executors[form.picked("Executor")[0]].clone();
        let model = form.text("Model");
        if !model.is_empty() {
            ensure!(executor.pane.is_none(), "a pane keeps its own model");
            let agent = executor.agent.as_deref().and_then(|route| route.split(':').next());
            executor.agent = agent.map(|agent| format!("{agent}:{model}"));
        }
        let (goal, criteria, check) =
            (form.text("Goal").into(), form.text("Criteria").into(), form.text(CHECK).into());
        let cwd = Some(directory.clone());
        Ok(HandoffCommand::New(NewHandoff {
            goal,
            criteria,
            check,
            executor,
            cwd,
            group: group.clone(),
        })
        .into())
    };
    let mut form = (Form::new(title, "start", build).note(note + " Check and model are optional."))
        .lines("Goal", &goal.unwrap_or_default(), 6)
        .lines("Criteria", &criteria.unwrap_or_default(), 4)
        .line(CHECK, "")
        .choice("Executor", labels, 0)
        .line("Model", "");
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
    directory: &Path,
    is_in_git: bool,
) -> Result<Overlay> {
    let here = text::short_path(directory, 40);
    ensure!(is_in_git, "a worktree needs git, and {here} is in no repository");
    agents.sort_by_key(|agent| agent == SHELL);
    let cwd = Some(directory.to_owned());
    let build = move |form: &Form| {
        let name = form.text("Name").split_whitespace().collect::<Vec<_>>().join("-");
        ensure!(!name.is_empty(), "give the worktree a name, such as fix-login");
        worktree::check_name(&name)?;
        let (agent, worktree) = (Some(form.text("Agent")), Some(name));
        Ok(PaneCommand::New(NewPane { agent, worktree, cwd: cwd.clone(), ..NewPane::default() })
            .into())
    };
    let note = format!(
        "A copy of {here} as it is now, on a branch of its own. A name that exists opens that worktree."
    );
    let form = Form::new("Launch in a worktree", "open", build).note(note);
    Ok(Overlay::Form(form.line("Name", "").choice("Agent", agents, 0)))
}

pub fn worktrees(all: &[WorktreeInfo], removing: bool) -> Overlay {
    let rows = all.iter().map(|info| {
        let panes = info.panes.iter().map(|id| format!("pane {id}"));
        let users: Vec<_> =
            info.handoff.map(|id| format!("hand-off {id}")).into_iter().chain(panes).collect();
        let columns = [
            Cell::Plain(info.name.clone()),
            if users.is_empty() {
                Cell::Muted("no pane here".into())
            } else {
                Cell::Key(users.join(", "))
            },
            Cell::Muted(text::short_path(info.origin.as_ref(), 40)),
        ];
        let worktree = Some(info.path.clone());
        let remove = WorktreeCommand::Remove { worktree: worktree.clone(), force: false };
        item(columns, if removing { remove } else { WorktreeCommand::Open { worktree } })
    });
    if removing {
        let picker = Picker::new("Remove a worktree", "see what would go", rows.collect());
        return Overlay::Picker(picker.when_empty("There is no worktree."));
    }
    let new = item([Cell::Plain("Launch in a worktree…".into())], WorktreeCommand::New);
    let remove = WorktreeCommand::Remove { worktree: None, force: false };
    let remove = (!all.is_empty()).then(|| item([Cell::Plain("Remove one…".into())], remove));
    Overlay::Picker(Picker::new("Worktrees", "open", rows.chain([new]).chain(remove).collect()))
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
