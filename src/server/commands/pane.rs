//! The `pane` commands.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::{
    Caller, DONE, ONLY_SCRIPTS, Reply, arrange, asker_for, buffer, copying, fork, open, records,
    user_command,
};
use crate::command::{PaneCommand, Split, Target};
use crate::daemon::off_loop;
use crate::panes::{Panes, cancel_resuming, resume_at_reset};
use crate::protocol::report::State;
use crate::protocol::{Outcome, PaneId, PaneInfo};
use crate::server::{Server, sleep};
use crate::term::{Key, KeyCode, Mods};
use crate::ui::{Overlay, group_menus, menus};
use crate::workbench::{Pane, Tab, Workbench};

pub fn run(server: &mut Server, caller: &Caller, command: PaneCommand) -> Result<Reply> {
    let current = caller.pane;
    let find = |server: &Server, wanted: &str| server.workbench().find_pane(wanted);
    match command {
        PaneCommand::New(new) => return open::new_pane(server, caller, new),
        PaneCommand::Fork(fork) => return fork::run(server, caller, fork),
        PaneCommand::Migrate(migrate) => return super::migrate::run(server, caller, migrate),
        PaneCommand::Sleep(target) => {
            let id = caller.target(server, &target)?;
            if !server.workbench().pane(id)?.is_asleep() {
                let asleep = sleep::begin(server, id, false)?;
                return Ok(Reply::later(async { asleep.await.map(|()| Outcome::Done) }));
            }
        }
        PaneCommand::List(_) => {
            server.panes.inspect_all();
            return Ok(Outcome::Panes(list(server.workbench())).into());
        }
        PaneCommand::Read { pane, history } => {
            let terminal = &server.workbench().pane(find(server, &pane)?)?.terminal;
            if !history {
                return Ok(Outcome::Text(terminal.screen_text()).into());
            }
            let text = terminal.full_text_later();
            return Ok(Reply::later(off_loop(|_| Ok(Outcome::Text(text())))));
        }
        PaneCommand::Wait { pane, state, timeout } => {
            return wait(server, caller, &pane, state, timeout);
        }
        PaneCommand::Ask { pane, text, timeout } => {
            return ask(server, caller, &pane, &text, timeout);
        }
        PaneCommand::Continue { target, agent } => {
            let id = caller.target(server, &target)?;
            return super::history::continue_with(server, caller, id, agent);
        }
        PaneCommand::Send { pane, text, keys, enter } => {
            let id = find(server, &pane)?;
            if keys {
                send_keys(&mut server.panes, id, &text)?
            } else {
                send_text(&mut server.panes, id, &text, enter)?
            }
        }
        PaneCommand::Write { pane, text, paste } => {
            server.panes.type_into(find(server, &pane)?, |modes| match paste {
                true => modes.encode_paste(text.as_bytes()),
                false => text.clone().into(),
            })?
        }
        PaneCommand::Replace(program) => return open::replace(server, caller, program),
        PaneCommand::Size { target, width, height } => {
            ensure!(width.or(height).is_some(), "give --width or --height");
            let id = caller.target(server, &target)?;
            for (axis, length) in [(Split::Right, width), (Split::Down, height)] {
                if let Some(length) = length {
                    tab_of(server, id)?.set_length(id, axis, length);
                }
            }
        }
        PaneCommand::ResumeAtReset { target, delay, cancel } => {
            let id = caller.target(server, &target)?;
            match cancel {
                true => cancel_resuming(&mut server.panes, id)?,
                false => resume_at_reset(&mut server.panes, id, delay)?,
            }
        }
        PaneCommand::Close { target, force, leave } => {
            let id = caller.target(server, &target)?;
            let force = force || (leave && server.workbench().pane(id)?.host().is_some());
            if leave {
                server.panes.let_go(id);
            }
            let forced = PaneCommand::Close { target: id.into(), force: true, leave: false };
            arrange::close_or_ask(
                server,
                caller,
                &[id],
                &format!("pane {id}"),
                (!force).then(|| forced.into()),
            )?;
        }
        PaneCommand::Focus { pane: Some(pane) } => {
            server.reveal(find(server, &pane)?, caller.client)?
        }
        PaneCommand::Focus { pane: None } => {
            caller.open(server, menus::panes(&server.world(), &server.views.open, current))?
        }
        PaneCommand::Go { direction } => {
            let tab = tab_of(server, current)?;
            tab.set_focus(tab.neighbour(current, direction).unwrap_or(current));
        }
        PaneCommand::Next => {
            let tab = tab_of(server, current)?;
            tab.set_focus(tab.step(current, 1));
        }
        PaneCommand::Last => {
            let tab = tab_of(server, current)?;
            tab.set_focus(tab.previous_focus().context("the tab has no other pane")?);
        }
        PaneCommand::Numbers => {
            let panes = tab_of(server, current)?.layout.panes();
            caller.open(server, Overlay::Numbers { panes, typed: String::new() })?;
        }
        PaneCommand::Menu => {
            caller.open(server, group_menus::pane_menu(&server.world(), current))?
        }
        PaneCommand::NeedsYou => return super::inbox::go_to_next(server, caller),
        PaneCommand::Resize { direction, cells } => {
            tab_of(server, current)?.resize(current, direction, cells)
        }
        PaneCommand::Swap { with, previous } => {
            arrange::swap(server.panes.workbench_mut(), current, with.as_deref(), previous)?
        }
        PaneCommand::Spread => tab_of(server, current)?.spread(current),
        PaneCommand::Rotate { reverse } => {
            let tab = tab_of(server, current)?;
            let before = tab.clone();
            tab.relabel(&|id| before.step(id, if reverse { -1 } else { 1 }));
        }
        PaneCommand::Zoom(target) => {
            let id = caller.target(server, &target)?;
            let tab = tab_of(server, id)?;
            tab.set_focus(id);
            tab.zoomed = !tab.zoomed && tab.previous_focus().is_some();
        }
        PaneCommand::Move { target, to, new_tab } => arrange::move_pane(
            server,
            caller,
            caller.target(server, &target)?,
            to.as_deref(),
            new_tab,
        )?,
        PaneCommand::Join { pane, tab, split } => {
            let workbench = server.workbench();
            let other = match tab {
                Some(tab) => {
                    workbench.tab(workbench.find_tab(&tab)?).context("the tab has closed")?.focus()
                }
                None => caller.target(server, &Target { pane })?,
            };
            arrange::join(server, caller, other, split)?
        }
        PaneCommand::Sync { pane, this, set } => {
            let only = (this || pane.is_some())
                .then(|| caller.target(server, &Target { pane }))
                .transpose()?;
            arrange::toggle_sync(server.panes.workbench_mut(), caller.tab, only, set)?;
        }
        PaneCommand::Rename { target, to } => {
            rename(server, caller, caller.target(server, &target)?, to)?
        }
        PaneCommand::Hide(target) => {
            let id = caller.target(server, &target)?;
            arrange::hide(server.panes.workbench_mut(), id)?
        }
        PaneCommand::Retry(target) => {
            let id = caller.target(server, &target)?;
            server.panes.retry(id, asker_for(server, caller.asked(), id))?
        }
        PaneCommand::Restart(target) => {
            let id = caller.target(server, &target)?;
            server.panes.restart(id, asker_for(server, caller.asked(), id))?
        }
        PaneCommand::Pipe { script, pane, toggle } => {
            pipe(server, caller, caller.target(server, &Target { pane })?, script, toggle)?
        }
        PaneCommand::Reset(target) => {
            let id = caller.target(server, &target)?;
            server.panes.workbench_mut().pane_mut(id)?.terminal.reset_modes()
        }
        PaneCommand::Clear(target) => server.panes.clear(caller.target(server, &target)?)?,
        PaneCommand::Records { target, .. } => {
            let pane = server.workbench().pane(caller.target(server, &target)?)?;
            return Ok(Outcome::Records(pane.records().to_vec()).into());
        }
        PaneCommand::Commands(target) => {
            records::choose(server, caller, caller.target(server, &target)?)?
        }
        PaneCommand::Record { number, target, copy } => {
            records::pick(server, caller, caller.target(server, &target)?, number, copy)?
        }
        PaneCommand::Copy { page_up, action } => copying::run(server, caller, page_up, action)?,
        PaneCommand::Labels => super::labels::show(server, caller)?,
        PaneCommand::Open { text, target } => {
            return super::labels::open(server, caller, caller.target(server, &target)?, text);
        }
        PaneCommand::Paste(target) => {
            let text = server.clients.clipboard.text().context("nothing has been copied yet")?;
            buffer::paste(server, caller, caller.target(server, &target)?, &text)?
        }
    }
    DONE
}

fn tab_of(server: &mut Server, pane: PaneId) -> Result<&mut Tab> {
    server.panes.workbench_mut().tab_of_mut(pane)
}

fn wait(
    server: &mut Server,
    caller: &Caller,
    pane: &str,
    states: Vec<State>,
    timeout: Option<Duration>,
) -> Result<Reply> {
    ensure!(!caller.is_keys(), ONLY_SCRIPTS);
    let workbench = server.workbench();
    let id = workbench.pane(workbench.find_pane(pane)?)?.id;
    server.panes.inspect(id);
    let answer = server.panes.waits.add(id, states, timeout);
    Ok(Reply::later(async { answer.await.context("the session has ended")? }))
}

fn ask(
    server: &mut Server,
    caller: &Caller,
    pane: &str,
    text: &str,
    timeout: Option<Duration>,
) -> Result<Reply> {
    let script = caller.script.as_ref().context(ONLY_SCRIPTS)?;
    let id = server.workbench().find_pane(pane)?;
    let agent = server.workbench().pane(id)?.tracker.pid();
    ensure!(
        agent.is_none_or(|agent| !script.lineage.contains(&agent)),
        "the agent in pane {id} would wait for itself"
    );
    let asked = server.panes.ask(id, text)?;
    Ok(Reply::later(async move {
        let reply = asked.reply(tokio::time::sleep(timeout.unwrap_or(Duration::MAX))).await?;
        Ok(Outcome::Text(if reply.ends_with('\n') { reply } else { reply + "\n" }))
    }))
}

fn pipe(
    server: &mut Server,
    caller: &Caller,
    id: PaneId,
    script: Option<String>,
    toggle: bool,
) -> Result<()> {
    server.workbench().pane(id)?;
    let was_piped = server.panes.close_pipe(id);
    let Some(script) = script.filter(|script| !(script.is_empty() || toggle && was_piped)) else {
        caller.tell(server, format!("Pane {id} is not piped"));
        return Ok(());
    };
    let command = user_command(server, &script, id);
    server.panes.open_pipe(id, command, format!("`{script}`"))?;
    caller.tell(server, format!("Pane {id} is piped to `{script}`"));
    Ok(())
}

fn list(workbench: &Workbench) -> Vec<PaneInfo> {
    let describe = |pane: &Pane| {
        let tab = workbench.tab_of(pane.id).or(workbench.tab_under(pane.id));
        let size = pane.terminal.size();
        let reset =
            pane.tracker.details.resets_at().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        PaneInfo {
            id: pane.id,
            name: pane.label().into(),
            agent: pane.agent().into(),
            state: pane.state(),
            detail: pane.detail().map(str::to_owned),
            needs_you: pane.needs_you(),
            resets_at: reset.map(|since_1970| since_1970.as_secs()),
            at_prompt: pane.at_prompt(),
            pid: pane.pid().filter(|_| pane.host().is_none()),
            cwd: pane.shown_directory().into_owned().into(),
            host: pane.host().map(ToString::to_string),
            ports: workbench.ports_of(pane),
            cols: size.cols,
            rows: size.rows,
            tab: tab.and_then(|tab| workbench.tab_number(tab.id)),
            focused: tab
                .is_some_and(|tab| tab.id == workbench.current_tab && tab.in_front() == pane.id),
            command: pane.launch.words(),
            conversation: pane.conversation().map(|known| known.id).filter(|id| !id.is_empty()),
        }
    };
    workbench.panes.values().map(describe).collect()
}

fn send_keys(panes: &mut Panes, id: PaneId, names: &str) -> Result<()> {
    let keys: Result<Vec<Key>, String> = names.split_whitespace().map(str::parse).collect();
    let keys = keys.map_err(anyhow::Error::msg)?;
    panes.type_into(id, |modes| {
        keys.iter().flat_map(|key| modes.encode_key(&(*key).into())).collect()
    })
}

/// Agents take fast typing for a paste and swallow its Enter, and in any editor a line break must
/// not submit; so those get a real paste.
fn send_text(panes: &mut Panes, id: PaneId, text: &str, enter: bool) -> Result<()> {
    let body = text.strip_suffix('\n').map(|body| body.strip_suffix('\r').unwrap_or(body));
    let enter = enter || body.is_some();
    let text = body.unwrap_or(text);
    let pasted =
        !text.is_empty() && (panes.workbench().pane(id)?.is_agent() || text.contains('\n'));
    panes.type_into(id, |modes| {
        let mut bytes = if pasted { modes.encode_paste(text.as_bytes()) } else { text.into() };
        if enter {
            bytes.extend(modes.encode_key(&Key::new(KeyCode::Enter, Mods::empty()).into()));
        }
        bytes
    })
}

fn rename(server: &mut Server, caller: &Caller, id: PaneId, name: Option<String>) -> Result<()> {
    let Some(name) = name else {
        let now = server.workbench().pane(id)?.name.clone().unwrap_or_default();
        let submit = move |name: &str| {
            Ok(PaneCommand::Rename { target: id.into(), to: Some(name.into()) }.into())
        };
        return caller.open(server, Overlay::prompt(format!("Name pane {id}"), &now, submit));
    };
    let workbench = server.panes.workbench_mut();
    workbench.pane_mut(id)?.name = workbench.check_pane_name(&name, Some(id))?;
    Ok(())
}
