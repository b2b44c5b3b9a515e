//! Options, and the session's variables.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use anyhow::{Context, Result, bail, ensure};

use super::Line;
use super::target::tab_of;
use crate::command::tmux::Invocation;
use crate::command::tmux::support::{IN_THE_FILE, is_settable};
use crate::command::{self, Length, PaneCommand, Switch, TabCommand};
use crate::protocol::PaneId;
use crate::server::Server;
use crate::workbench::{Holder, Options, TITLE};

/// What the option is set on. Those of tmux's own that can be set are a window's, even without `-w`.
fn holder(server: &Server, it: &Invocation, pane: PaneId) -> Result<Holder> {
    let is_windows =
        it.words.first().is_some_and(|name| is_settable(name) && !name.starts_with('@'));
    Ok(match it.name {
        _ if it.has('g') || it.has('s') => Holder::Global,
        _ if it.has('p') => Holder::Pane(pane),
        name if name.contains("window") || it.has('w') || is_windows => {
            Holder::Tab(tab_of(server, pane)?.id)
        }
        _ => Holder::Session,
    })
}

pub fn set(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    let holder = holder(server, it, pane)?;
    let name = it.words[0].as_str();
    let mut value = it.words.get(1).filter(|_| !it.has('u')).cloned();
    if let Some(value) = value.as_mut().filter(|_| it.has('F')) {
        *value = line.expand(server, pane, value)?;
    }
    if !is_settable(name) {
        let standard = Options::standard(&server.session.config).remove(name);
        let is_so = standard.is_some() && (value == standard || it.has('u'));
        ensure!(is_so, "{name} cannot be set: {IN_THE_FILE}");
        return Ok(());
    }
    let switch = || match value.as_deref() {
        None => Ok(None),
        Some("on" | "yes" | "1") => Ok(Some(Switch::On)),
        Some("off" | "no" | "0") => Ok(Some(Switch::Off)),
        Some(other) => bail!("bad value: {other}"),
    };
    match (name, value.as_deref()) {
        ("synchronize-panes", _) => {
            let is_meant = holder != Holder::Global || line.is_bare;
            ensure!(is_meant, "synchronize-panes can be set only for a window or a pane");
            let set = switch()?.or(it.has('u').then_some(Switch::Off));
            line.run(pane, PaneCommand::Sync { pane: None, this: it.has('p'), set });
            return Ok(());
        }
        ("automatic-rename", _) => {
            ensure!(holder != Holder::Global, "automatic-rename can be set only for a window");
            let label = server.workbench().tab_label(tab_of(server, pane)?);
            let name = if switch()? == Some(Switch::Off) { label } else { String::new() };
            line.run(pane, TabCommand::Rename { name: Some(name), tab: None });
            return Ok(());
        }
        ("pane-base-index", Some(value)) => {
            value.parse::<u16>().with_context(|| format!("value is invalid: {value}"))?;
        }
        ("main-pane-width" | "main-pane-height", Some(value)) => {
            value.parse::<Length>().map_err(anyhow::Error::msg)?;
        }
        (_, None) => ensure!(it.has('u'), "empty value"),
        _ => {}
    }
    // Keys and the status bar put options into shell commands.
    if name.starts_with('@') {
        line.ensure_person("set a user's option")?;
    }
    let options = &mut server.panes.workbench_mut().options;
    let earlier = options.get(holder, name);
    if it.has('o') && earlier.is_some() {
        ensure!(it.has('q'), "already set: {name}");
        return Ok(());
    }
    let start = earlier.filter(|_| it.has('a')).unwrap_or_default().to_owned();
    options.set(holder, name, value.map(|value| start + &value))
}

pub fn show(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target(server, it)?;
    let holder = holder(server, it, pane)?;
    let scope = line.scope(server, pane);
    let standard = Options::standard(scope.config);
    let wanted = it.words.first();
    let mut shown = BTreeMap::new();
    if holder == Holder::Global {
        shown.extend(standard.iter().map(|(name, value)| (name.to_string(), value.clone())));
    } else if it.has('A') {
        let names = standard.keys().copied().chain(wanted.map(String::as_str));
        shown.extend(names.filter_map(|name| Some((name.to_owned(), scope.option(name)?))));
    }
    if matches!(holder, Holder::Tab(_) | Holder::Pane(_)) {
        // These are not kept among the options, since keys change them too.
        for name in ["automatic-rename", "synchronize-panes"] {
            let value = scope.option(name).filter(|value| Some(value) != standard.get(name));
            shown.extend(value.map(|value| (name.to_owned(), value)));
        }
    }
    let own = scope.workbench.options.of(holder).filter(|(name, _)| *name != TITLE);
    shown.extend(own.map(|(name, value)| (name.clone(), value.clone())));
    if let Some(name) = wanted {
        let is_known =
            standard.contains_key(name.as_str()) || (is_settable(name) && !name.starts_with('@'));
        ensure!(shown.contains_key(name) || is_known || it.has('q'), "invalid option: {name}");
        shown.retain(|known, _| known == name);
    }
    line.printed.extend(shown.iter().map(|(name, value)| Options::line(name, value, it.has('v'))));
    Ok(())
}

/// For the shells that start from now on.
pub fn change_variable(
    server: &mut Server,
    line: &Line,
    name: &str,
    value: Option<&str>,
) -> Result<()> {
    line.ensure_person("change the session's variables")?;
    ensure!(!name.starts_with("SUPERTERM_") && !name.contains('='), "{name} cannot be set");
    command::assignment(&format!("{name}={}", value.unwrap_or_default()))
        .map_err(anyhow::Error::msg)?;
    server.change_session(|session| match value {
        Some(value) => drop(session.env.vars.insert(name.into(), value.into())),
        None => drop(session.env.vars.remove(OsStr::new(name))),
    });
    Ok(())
}

pub fn set_variable(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    line.target(server, it)?;
    let value = it.words.get(1).filter(|_| !it.has('u'));
    ensure!(value.is_some() || it.has('u'), "no value specified");
    change_variable(server, line, &it.words[0], value.map(String::as_str))
}

pub fn show_variables(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    line.target(server, it)?;
    line.ensure_person("read the session's variables")?;
    let variables = &server.session.env.vars;
    let wanted = it.words.first();
    if let Some(name) = wanted {
        ensure!(variables.contains_key(OsStr::new(name)), "unknown variable: {name}");
    }
    let shown =
        variables.iter().filter(|(name, _)| wanted.is_none_or(|wanted| *name == wanted.as_str()));
    line.printed
        .extend(shown.map(|(name, value)| format!("{}={}\n", name.display(), value.display())));
    Ok(())
}
