//! Handing terminal output to an agent. The user always sees it before it leaves.

use anyhow::{Context, Result};

use super::caller::directory_of;
use super::{Caller, DONE, Reply, handoff};
use crate::command::{Draft, Excerpt, Target, Treatment};
use crate::protocol::run::Permission;
use crate::protocol::{PaneId, TaskId};
use crate::server::{Server, tasks};
use crate::task::{Purpose, Setup, excerpt};
use crate::ui::{group_menus, menus};
use crate::workbench::{Pane, Subject};

pub fn run(server: &mut Server, caller: &Caller, request: Excerpt) -> Result<Reply> {
    let pane = caller.target(server, &Target { pane: request.pane })?;
    let text = match request.text {
        Some(text) => text,
        None => take_excerpt(server.panes.workbench_mut().pane_mut(pane)?)?,
    };
    let Some(treatment) = request.treatment else {
        return caller.open(server, menus::treatments(pane, &text)).and(DONE);
    };
    let message = excerpt::message(treatment, &text);
    let subject = match (treatment, request.to) {
        (Treatment::Explain | Treatment::Fix, _) => Subject::Task(explanation(server, pane)?),
        (Treatment::Handle, _) => Subject::Task(tasks::of_pane(server, pane)?),
        (Treatment::Handoff, _) => {
            let draft = Draft { goal: Some(message), ..Draft::default() };
            let mut at_pane = caller.clone();
            at_pane.pane = pane;
            return handoff::open_form(server, &at_pane, draft);
        }
        (Treatment::Discuss, Some(name)) => Subject::Group(server.groups.find(&name)?.id),
        (Treatment::Discuss, None) => {
            return caller
                .open(server, group_menus::for_excerpt(&server.groups, pane, &text))
                .and(DONE);
        }
        (Treatment::Send, Some(to)) => {
            return send_to_agent(server, server.workbench().find_pane(&to)?, &text).and(DONE);
        }
        (Treatment::Send, None) => {
            return caller.open(server, menus::send_form(server.workbench(), &message)?).and(DONE);
        }
    };
    server.prefill(&subject, &message);
    server.show_view(subject, pane, caller.client).and(DONE)
}

/// A read-only task on this machine, also for a pane on a host.
fn explanation(server: &mut Server, pane: PaneId) -> Result<TaskId> {
    let own = server.tasks.task_of(pane).filter(|task| task.setup.place.local().is_some());
    let route = own.and_then(|task| task.setup.route.clone());
    let usual = Setup::new(Purpose::Explanation, directory_of(server, pane));
    let permission = Permission::ReadOnly;
    tasks::create(
        server,
        Setup { pane: Some(pane), route, follows_agent: true, permission, ..usual },
    )
}

/// Gives text to a pane's agent. The reply is for the user to read in that pane.
pub fn send_to_agent(server: &mut Server, pane: PaneId, text: &str) -> Result<()> {
    let asked = server.panes.ask(pane, text)?;
    let session = server.session.clone();
    tokio::spawn(async move {
        if let Err(error) = asked.reply(std::future::pending::<()>()).await {
            session.report(error.context(format!("pane {pane}")));
        }
    });
    Ok(())
}

fn take_excerpt(pane: &mut Pane) -> Result<String> {
    let selected =
        pane.copying.take().and_then(|copying| copying.mode.selection_text(&pane.terminal));
    selected
        .or(pane.copied.clone())
        .or(pane.records().last().map(excerpt::of_command))
        .context("select some output first, with the mouse or in copy mode")
}
