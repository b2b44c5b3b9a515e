//! The lists and forms of discussion groups, and a pane's own menu.

use super::menus::{item, line_item};
use super::picker::{Cell, Item, Picker};
use super::views::World;
use super::{Form, Overlay, border, menus};
use crate::command::{Command, Excerpt, GroupCommand, Treatment};
use crate::group::{Conclusion, Group, Groups, MAX_MEMBERS};
use crate::protocol::{Argument, PaneId};
use crate::workbench::Pane;

fn row(group: &Group) -> [Cell; 3] {
    let members: Vec<&str> = group.present().map(|(_, member)| member.name.as_str()).collect();
    let state = match group.progress() {
        _ if group.archived => Cell::Muted("archived".into()),
        progress => {
            Cell::State(group.state(), progress.unwrap_or_else(|| group.state().to_string()))
        }
    };
    [Cell::Plain(group.name.clone()), state, Cell::Muted(members.join(", "))]
}

fn new_item() -> Item {
    item([Cell::Key("+ New group".into())], GroupCommand::New { name: None, panes: Vec::new() })
}

/// Newest first, and the archived last.
pub fn list(groups: &Groups) -> Overlay {
    let of = |archived: bool| {
        let chosen = groups.iter().rev().filter(move |group| group.archived == archived);
        chosen.map(|group| item(row(group), GroupCommand::Open { name: Some(group.name.clone()) }))
    };
    Overlay::Picker(Picker::new(
        "Groups",
        "open",
        of(false).chain([new_item()]).chain(of(true)).collect(),
    ))
}

pub fn for_excerpt(groups: &Groups, pane: PaneId, text: &str) -> Overlay {
    let items = groups.iter().rev().filter(|group| !group.archived).map(|group| {
        let (pane, to, text) =
            (Some(pane.to_string()), Some(group.name.clone()), Some(text.into()));
        item(
            row(group),
            Command::Excerpt(Excerpt { treatment: Some(Treatment::Discuss), pane, to, text }),
        )
    });
    Overlay::Picker(Picker::new("Put it to", "attach", items.chain([new_item()]).collect()))
}

fn caption(pane: &Pane) -> String {
    format!("{} {} · {}", pane.id, pane.kind(), border::subject(pane, 40))
}

/// The agents of the current tab are ticked, or else the current pane.
pub fn new_group(world: &World, current: PaneId) -> Overlay {
    let workbench = world.workbench;
    let here = workbench.tab_of(current).into_iter().flat_map(|tab| workbench.panes_of(tab));
    let agents: Vec<PaneId> =
        here.filter(|pane| pane.is_agent()).map(|pane| pane.id).take(MAX_MEMBERS).collect();
    let ids: Vec<PaneId> = workbench.panes.values().map(|pane| pane.id).collect();
    let unused = ('a'..='z')
        .map(|letter| format!("group-{letter}"))
        .find(|name| world.groups.find(name).is_err());
    let form = Form::new("New group", "create", move |form| {
        let name = Some(form.text("Name")).filter(|name| !name.is_empty()).or(unused.clone());
        let panes =
            form.picked("Members").into_iter().map(|index| ids[index].to_string()).collect();
        Ok(GroupCommand::New { name: Some(name.unwrap_or_default()), panes }.into())
    });
    let ticks = workbench.panes.values().map(|pane| {
        (caption(pane), agents.contains(&pane.id) || (agents.is_empty() && pane.id == current))
    });
    let note = "One to six panes. Each speaks through a read-only fork of its conversation, so you can go on working in it.";
    let form = form.note(note).line("Name", "").gives(Argument::Name);
    Overlay::Form(form.ticks("Members", ticks).gives(Argument::Members))
}

pub fn edit(name: String, conclusion: &Conclusion) -> Overlay {
    let form = Form::new("Edit the conclusion", "keep", move |form| {
        Ok(GroupCommand::Edit { name: name.clone(), text: Some(form.text("")) }.into())
    });
    Overlay::Form(form.lines("", &conclusion.markdown(), 18))
}

/// Chooses a member for a command.
pub fn members(
    title: &'static str,
    verb: &'static str,
    group: &Group,
    command: impl Fn(PaneId) -> Option<GroupCommand>,
) -> Overlay {
    let items = group.present().filter_map(|(_, member)| {
        Some(item([Cell::Plain(member.name.clone())], command(member.pane)?))
    });
    Overlay::Picker(Picker::new(title, verb, items.collect()).when_empty("No member can do that."))
}

/// Adding and removing, as entries of a menu.
pub fn membership(group: &Group, pane: PaneId, label: &str) -> Item {
    let (name, target) = (group.name.clone(), pane.into());
    match group.member_in(pane) {
        Ok(_) => item(
            [Cell::Plain(format!("Take {label} out of {name}"))],
            GroupCommand::Leave { name, target },
        ),
        Err(_) => item(
            [Cell::Plain(format!("Add {label} to {name}"))],
            GroupCommand::Join { name, target },
        ),
    }
}

/// What can be done with the focused pane.
pub fn pane_menu(world: &World, pane: PaneId) -> Overlay {
    const FOR_TERMINALS: [(&str, &str); 5] = [
        ("AI task", "task open"),
        ("Explain the selection or last command", "excerpt"),
        ("Commands run here", "pane commands"),
        ("Rename", "pane rename"),
        ("New group", "group new"),
    ];
    const FOR_AGENTS: [(&str, &str); 2] = [
        ("Fork the conversation", "pane fork"),
        ("Fork into a worktree", "pane fork --ask-worktree"),
    ];
    const FOR_LOCAL_AGENTS: [(&str, &str); 2] =
        [("Put to sleep", "pane sleep"), ("Move to a host", "pane migrate")];
    const FOR_ALL: [(&str, &str); 6] = [
        ("Split right", "pane new --split right"),
        ("Split down", "pane new --split down"),
        ("Zoom", "pane zoom"),
        ("Move to another tab", "pane move"),
        ("Hide", "pane hide"),
        ("Close", "pane close"),
    ];
    let entry = |(label, line): (&str, &str)| {
        line_item(
            [
                Cell::Plain(label.into()),
                Cell::Key(menus::keys_for(world.config, line).unwrap_or_default()),
            ],
            line,
        )
    };
    let mut items = Vec::new();
    if let Some(terminal) = world.workbench.panes.get(&pane) {
        let details = &terminal.tracker.details;
        if details.resumes_at().is_some() {
            items.push(entry(("Stop waiting for the reset", "pane resume-at-reset --cancel")));
        } else if details.resets_at().is_some() && details.has_failed() {
            items.push(entry(("Go on when the limit is reset", "pane resume-at-reset")));
        }
        items.extend(FOR_TERMINALS.map(entry));
        if terminal.known_agent().is_some() {
            items.extend(FOR_AGENTS.map(entry));
            match terminal.host() {
                Some(_) => items.push(entry(("Move to this machine", "pane migrate --local"))),
                None => items.extend(FOR_LOCAL_AGENTS.map(entry)),
            }
        }
        if terminal.conversation_to_resume().is_some() && terminal.host().is_none() {
            items.push(entry(("Continue with another agent", "pane continue")));
        }
        items.extend(
            world
                .groups
                .iter()
                .filter(|group| !group.archived)
                .map(|group| membership(group, pane, "it")),
        );
    }
    items.extend(FOR_ALL.map(entry));
    Overlay::Picker(Picker::new("Pane", "run", items).for_pane(pane))
}
