//! The `tab` commands.

use anyhow::{Context, Result, ensure};

use super::{Caller, DONE, Reply, arrange};
use crate::command::TabCommand;
use crate::protocol::{Outcome, TabInfo};
use crate::server::Server;
use crate::ui::{Overlay, menus};
use crate::workbench::{self, TabId, Workbench};

pub fn run(server: &mut Server, caller: &Caller, command: TabCommand) -> Result<Reply> {
    let workbench = server.workbench();
    let count = workbench.tabs.len();
    let id = match &command {
        TabCommand::Rename { tab: Some(tab), .. }
        | TabCommand::Move { tab: Some(tab), .. }
        | TabCommand::Close { tab: Some(tab), .. } => workbench.find_tab(tab)?,
        _ => caller.tab,
    };
    let index_of =
        |id| workbench.tab_number(id).map(|number| number - 1).context("the tab has closed");
    let index = index_of(id)?;
    let next = (index + 1) % count;
    let before = (index + count - 1) % count;
    match command {
        TabCommand::List(_) => return Ok(Outcome::Tabs(list(workbench)).into()),
        TabCommand::Select { tab: None } => caller.open(server, menus::tabs(workbench, index))?,
        TabCommand::Select { tab: Some(tab) } => show(server, caller, workbench.find_tab(&tab)?),
        TabCommand::Next => show(server, caller, workbench.tabs[next].id),
        TabCommand::Previous => show(server, caller, workbench.tabs[before].id),
        TabCommand::Last => {
            let of_session = workbench.previous_tab;
            let previous = caller.terminal(server).map_or(of_session, |client| client.previous_tab);
            let previous = previous.filter(|tab| server.workbench().tab(*tab).is_some());
            show(server, caller, previous.context("no other tab has been shown")?);
        }
        TabCommand::Swap { with, previous } => {
            let other = match with {
                Some(tab) => index_of(workbench.find_tab(&tab)?)?,
                None if previous => before,
                None => next,
            };
            server.panes.workbench_mut().tabs.swap(index, other);
        }
        TabCommand::Rename { name: Some(name), .. } => {
            server.panes.workbench_mut().tabs[index].name = workbench::check_name(&name)?
        }
        TabCommand::Rename { name: None, .. } => {
            let now = workbench.tabs[index].name.clone().unwrap_or_default();
            let submit = move |name: &str| {
                Ok(TabCommand::Rename { name: Some(name.into()), tab: Some(id.handle()) }.into())
            };
            caller
                .open(server, Overlay::prompt(format!("Name tab {}", index + 1), &now, submit))?;
        }
        TabCommand::Move { number: Some(number), .. } => {
            ensure!((1..=count).contains(&number), "tabs are numbered from 1 to {count}");
            let tabs = &mut server.panes.workbench_mut().tabs;
            let tab = tabs.remove(index);
            tabs.insert(number - 1, tab);
        }
        TabCommand::Move { number: None, .. } => {
            let submit = move |text: &str| {
                let number = text
                    .trim()
                    .parse()
                    .ok()
                    .with_context(|| format!("{text:?} is not a number"))?;
                Ok(TabCommand::Move { number: Some(number), tab: Some(id.handle()) }.into())
            };
            caller
                .open(server, Overlay::prompt(format!("Move tab {} to", index + 1), "", submit))?;
        }
        TabCommand::Close { force, leave, .. } => {
            let panes = workbench.tabs[index].with_popup();
            if leave && (force || !caller.is_keys()) {
                panes.iter().for_each(|id| server.panes.let_go(*id));
            }
            let forced = TabCommand::Close { tab: Some(id.handle()), force: true, leave };
            let what = format!("tab {}", index + 1);
            arrange::close_or_ask(server, caller, &panes, &what, (!force).then(|| forced.into()))?;
        }
    }
    DONE
}

fn show(server: &mut Server, caller: &Caller, tab: TabId) {
    server.panes.workbench_mut().current_tab = tab;
    if let Ok(client) = caller.terminal(server) {
        client.show_tab(tab);
    }
}

fn list(workbench: &Workbench) -> Vec<TabInfo> {
    let tabs = workbench.tabs.iter().zip(1..).map(|(tab, number)| TabInfo {
        number,
        name: workbench.tab_label(tab),
        panes: tab.layout.panes(),
        current: tab.id == workbench.current_tab,
        zoomed: tab.zoomed,
    });
    tabs.collect()
}
