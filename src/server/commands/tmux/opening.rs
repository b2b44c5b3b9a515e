//! The commands that start a program.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::target::tab_of;
use super::{Line, options, panes, team, windows};
use crate::command::tmux::target::{Kind, Target};
use crate::command::tmux::{Invocation, Tmux, format, syntax};
use crate::command::{
    self, Closes, Command, Length, NewPane, OpenPopup, PaneCommand, ReplaceProgram, SessionCommand,
    Split, TabCommand,
};
use crate::protocol::{Outcome, PaneId};
use crate::server::Server;
use crate::server::commands::{Reply, user_command};
use crate::workbench::check_name;

/// tmux's, which is less than ours.
const POPUP_SIZE: Length = Length::Percent(50);

pub fn length(it: &Invocation, flag: char) -> Result<Option<Length>> {
    it.value(flag)
        .map(str::parse)
        .transpose()
        .map_err(|error| anyhow!("{} -{flag}: {error}", it.name))
}

/// Where `split-window` and `join-pane` put a pane.
pub fn placing(it: &Invocation) -> Result<NewPane> {
    let share = it.value('p').map(|share| format!("{share}%").parse()).transpose();
    Ok(NewPane {
        split: Some(if it.has('h') { Split::Right } else { Split::Down }),
        size: length(it, 'l')?.or(share.map_err(anyhow::Error::msg)?),
        before: it.has('b'),
        full: it.has('f'),
        ..NewPane::default()
    })
}

/// tmux gives a lone argument to the user's shell.
fn command_of(server: &Server, it: &Invocation) -> Result<Vec<String>> {
    ensure!(!team::is_named_in(&it.words), team::NO_LEAD);
    Ok(match &it.words[..] {
        [script] if script.is_empty() => Vec::new(),
        [script] if syntax::quote(script) != *script => {
            let shell = server.session.env.vars.get(OsStr::new("SHELL")).and_then(|it| it.to_str());
            vec![shell.unwrap_or("/bin/sh").into(), "-c".into(), script.clone()]
        }
        words => words.to_vec(),
    })
}

fn variables_of(it: &Invocation) -> Result<Vec<(String, String)>> {
    it.values('e').map(command::assignment).collect::<Result<_, _>>().map_err(anyhow::Error::msg)
}

/// None for the pane's own directory, which may be on a host.
fn directory_of(
    server: &mut Server,
    line: &Line,
    pane: PaneId,
    given: Option<&str>,
) -> Result<Option<PathBuf>> {
    let own = line.expand(server, pane, "#{pane_current_path}")?;
    let given = line.expand(server, pane, given.unwrap_or_default())?;
    if !given.is_empty() && given == own {
        return Ok(None);
    }
    // As in tmux, a script's own directory is the default. An agent does not get to choose one so.
    let is_local = server.workbench().local_directory(pane).is_some();
    let script = line.caller.script.as_ref().and_then(|script| script.directory());
    Ok(match script.filter(|_| is_local && !given.starts_with('~')) {
        Some(base) if !given.is_empty() => Some(base.join(given)),
        Some(base) if !line.is_bare && line.any_agent().is_none() => Some(base.into()),
        _ => (!given.is_empty()).then(|| given.into()),
    })
}

/// What a new pane runs, and where.
fn new_pane(server: &mut Server, line: &Line, near: PaneId, it: &Invocation) -> Result<NewPane> {
    Ok(NewPane {
        command: command_of(server, it)?,
        cwd: directory_of(server, line, near, it.value('c'))?,
        env: variables_of(it)?,
        no_focus: true,
        ..NewPane::default()
    })
}

/// The pane that `pane new` has just printed.
pub fn opened(line: &Line) -> Result<PaneId> {
    let Outcome::Text(id) = &line.outcome else { bail!("no pane was opened") };
    Ok(PaneId(id.trim().parse()?))
}

pub fn split(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let target = line.target(server, it)?;
    let placing = placing(it)?;
    if !team::reserve_place(line, target, it, &placing) {
        let NewPane { command, cwd, env, no_focus, .. } = new_pane(server, line, target, it)?;
        line.run(target, PaneCommand::New(NewPane { command, cwd, env, no_focus, ..placing }));
    }
    let it = it.clone();
    line.then(move |server, line| {
        let id = opened(line)?;
        if !it.has('d') {
            panes::focus(server, line, id, false)?;
        }
        server.panes.workbench_mut().tab_of_mut(id)?.zoomed = it.has('Z');
        line.announce(server, id, &it)
    });
    Ok(())
}

pub fn new_window(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let window = Target::read(&line.target_text(server, it), Kind::Window).window;
    let number =
        window.as_deref().filter(|it| !it.starts_with('+')).and_then(|it| it.parse::<usize>().ok());
    // A number may be one that no tab has yet.
    let (near, is_there) = match line.target(server, it) {
        Err(_) if number.is_some() => (line.find(server, ":", Kind::Window)?, false),
        found => (found?, true),
    };
    let name = check_name(&line.expand(server, near, it.value('n').unwrap_or_default())?)?;
    let workbench = server.workbench();
    if let Some(tab) =
        workbench.tabs.iter().find(|tab| it.has('S') && name.is_some() && tab.name == name)
    {
        if !it.has('d') {
            windows::show(line, tab);
        }
        return Ok(());
    }
    let near_tab = workbench.tab_of(near).map(|tab| tab.id).filter(|_| is_there);
    let place = match near_tab.and_then(|tab| workbench.tab_number(tab)) {
        Some(there) if it.has('a') => Some(there + 1),
        Some(there) if it.has('b') || window.is_some() => Some(there),
        _ => number,
    };
    let replaced =
        near_tab.filter(|_| it.has('k') && window.is_some() && !it.has('a') && !it.has('b'));
    let new = NewPane { tab: true, ..new_pane(server, line, near, it)? };
    line.run(near, PaneCommand::New(new));
    let it = it.clone();
    line.then(move |server, line| {
        let id = opened(line)?;
        server.panes.workbench_mut().tab_of_mut(id)?.name = name;
        if let Some(place) = place {
            let number = place.clamp(1, server.workbench().tabs.len());
            line.run(id, TabCommand::Move { number: Some(number), tab: None });
        }
        if !it.has('d') {
            windows::show(line, tab_of(server, id)?);
        }
        if let Some(tab) = replaced {
            line.run(id, TabCommand::Close { tab: Some(tab.handle()), force: false, leave: false });
        }
        line.then(move |server, line| line.announce(server, id, &it));
        Ok(())
    });
    Ok(())
}

/// The rest of `new-session`, in the session that the command line has started for it.
pub fn furnish_session(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.current(server);
    for (name, value) in variables_of(it)? {
        options::change_variable(server, line, &name, Some(&value))?;
    }
    // It has started under another, since no file could have this name.
    if let Some(title) = it.value('s').filter(|title| *title != server.session.title) {
        line.run(pane, SessionCommand::Rename { name: Some(title.into()) });
    }
    if let Some(name) = it.value('n') {
        let name = Some(line.expand(server, pane, name)?);
        line.run(pane, TabCommand::Rename { name, tab: None });
    }
    if it.has('e') || !it.words.is_empty() {
        let program = ReplaceProgram {
            command: command_of(server, it)?,
            env: variables_of(it)?,
            ..ReplaceProgram::default()
        };
        line.run(pane, PaneCommand::Replace(program));
    }
    let it = it.clone();
    line.then(move |server, line| line.announce(server, pane, &it));
    Ok(())
}

pub fn respawn(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    let is_live = server.workbench().pane(pane)?.is_live();
    ensure!(it.has('k') || !is_live, "pane {pane} is still running");
    if team::is_named_in(&it.words) {
        return team::start(server, line, pane, it.words.join(" "));
    }
    if it.words.is_empty() && !it.has('c') && !it.has('e') {
        line.run(pane, PaneCommand::Restart(pane.into()));
        return Ok(());
    }
    let NewPane { command, cwd, env, .. } = new_pane(server, line, pane, it)?;
    let cwd = cwd.filter(|_| it.has('c'));
    line.run(pane, PaneCommand::Replace(ReplaceProgram { target: pane.into(), cwd, env, command }));
    Ok(())
}

pub fn popup(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    line.ensure_client(server, it)?;
    let pane = line.target(server, it)?;
    if it.has('C') {
        let shown = line.caller.terminal(server)?.tab;
        if let Some(popup) = server.workbench().tab(shown).and_then(|tab| tab.popup.as_ref()) {
            line.run(
                pane,
                PaneCommand::Close { target: popup.pane.into(), force: true, leave: false },
            );
        }
        return Ok(());
    }
    let mut place = |flag| match it.value(flag) {
        None | Some("C") => Ok(None),
        Some("R" | "S") => Ok(Some(u16::MAX)),
        Some(text) => {
            let number = line.expand(server, pane, text)?.parse();
            number.map(Some).with_context(|| {
                format!("display-popup -{flag} {text} is not supported by superterm")
            })
        }
    };
    let popup = OpenPopup {
        left: place('x')?,
        bottom: place('y')?,
        width: length(it, 'w')?.or(Some(POPUP_SIZE)),
        height: length(it, 'h')?.or(Some(POPUP_SIZE)),
        cwd: directory_of(server, line, pane, it.value('d'))?,
        title: it.value('T').map(|title| line.expand(server, pane, title)).transpose()?,
        command: command_of(server, it)?,
        is_borderless: it.has('B'),
        closes: match it.values('E').count() {
            0 => Closes::Never,
            1 => Closes::Always,
            _ => Closes::OnSuccess,
        },
        env: variables_of(it)?,
    };
    line.run(pane, Command::Popup(popup));
    Ok(())
}

pub fn pipe(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    let timed = it.words.first().map(|it| format::with_time(it, std::time::SystemTime::now()));
    let script = timed.map(|script| line.expand_script(server, pane, &script)).transpose()?;
    line.run(pane, PaneCommand::Pipe { script, pane: None, toggle: it.has('o') });
    Ok(())
}

pub fn run_shell(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    let Some(script) = it.words.first() else { return Ok(()) };
    let script = line.expand_script(server, pane, script)?;
    if it.has('b') || (line.caller.is_keys() && line.ahead.is_empty()) {
        line.run(pane, Command::Sh { script });
        return Ok(());
    }
    await_script(line, pane, script, !line.caller.is_keys())
}

pub fn if_shell(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    let test = &it.words[0];
    let holds = if it.has('F') {
        Some(format::is_true(&line.expand(server, pane, test)?))
    } else {
        let script = line.expand_script(server, pane, test)?;
        await_script(line, pane, script, false)?;
        None
    };
    let words = it.words.clone();
    line.then(move |_, line| {
        let holds = holds.unwrap_or_else(|| std::mem::take(&mut line.status) == 0);
        let branch = words.get(if holds { 1 } else { 2 }).map_or("", String::as_str);
        line.include(&Tmux::of_line(branch)?)
    });
    Ok(())
}

fn await_script(line: &mut Line, pane: PaneId, script: String, prints: bool) -> Result<()> {
    line.ensure_person("have superterm run a command")?;
    line.wait(move |server, line| {
        let command = user_command(server, &script, pane);
        let command = if line.caller.is_keys() { command.started_by_user() } else { command };
        Ok(Reply::later(async move {
            let (status, text) = command.finish(prints).await?;
            Ok(Outcome::Ran { text, status, current: None })
        }))
    });
    Ok(())
}
