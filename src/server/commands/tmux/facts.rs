//! Filling in formats, and the commands that print them.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::Line;
use super::target::tab_of;
use crate::clients::Client;
use crate::command::tmux::Invocation;
use crate::command::tmux::format::{self, Variables};
use crate::command::tmux::script::Script;
use crate::command::tmux::target::IDS_PER_SESSION;
use crate::protocol::PaneId;
use crate::server::Server;
use crate::workbench::{Scope, Tab};

const MESSAGE: &str = "[#S] #I:#W, current pane #P - (%H:%M %d-%b-%y)";
const SESSION_ROW: &str = "#S: #{session_windows} windows (created #{t:session_created})\
    #{?session_attached, (attached),}";
const WINDOW_ROW: &str = "#I: #W#F (#{window_panes} panes) [#{window_width}x#{window_height}] \
    [layout #{window_layout}] #{window_id}#{?window_active, (active),}";
const PANE_ROW: &str = "#P: [#{pane_width}x#{pane_height}] [history #{history_size}/#{history_limit}] \
    #D#{?pane_active, (active),}#{?pane_dead, (dead),}";
const CLIENT_ROW: &str = "#{client_name}: #S [#{client_width}x#{client_height} #{client_termname}]";
/// In tmux's names. Agents write no links unless they find them here.
const FEATURES: &str = "256,RGB,bpaste,clipboard,extkeys,focus,hyperlinks,mouse,sync,title";

/// A pane's variables, with those that only the server knows.
struct Facts<'a> {
    server: &'a Server,
    scope: Scope<'a>,
    client: Option<&'a Client>,
    /// What is added to the numbers of panes and tabs.
    first_id: u64,
}

pub fn client_name(client: &Client) -> String {
    format!("client-{}", client.pid)
}

fn seconds(time: SystemTime) -> String {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().to_string()
}

impl Variables for Facts<'_> {
    fn get(&self, name: &str) -> Option<String> {
        let Server { session, clients, panes, .. } = self.server;
        let Scope { workbench, pane, .. } = self.scope;
        Some(match name {
            "pane_id" => format!("%{}", self.first_id + u64::from(pane.0)),
            "window_id" => format!("@{}", self.first_id + u64::from(workbench.tab_of(pane)?.id.0)),
            "pane_tty" => {
                panes.links.ptys().find(|(id, _)| *id == pane)?.1.path().display().to_string()
            }
            "socket_path" => session.files.socket.display().to_string(),
            "session_path" => session.directory.display().to_string(),
            "session_attached" => clients.iter().len().to_string(),
            "session_created" | "start_time" => seconds(session.started),
            "session_activity" => {
                let quiet =
                    workbench.panes.values().map(|pane| pane.last_output.elapsed()).min()?;
                seconds(SystemTime::now() - quiet)
            }
            "client_name" => client_name(self.client?),
            "client_pid" => self.client?.pid.to_string(),
            "client_width" => self.client?.size.cols.to_string(),
            "client_height" => self.client?.size.rows.to_string(),
            "client_session" => self.client.map(|_| session.title.clone())?,
            "client_control_mode" => self.client.map(|_| "0")?.into(),
            // A program's terminal is ours, whatever the user's is.
            "client_termname" => self.client.map(|_| "xterm-256color")?.into(),
            "client_termfeatures" => self.client.map(|_| FEATURES)?.into(),
            _ => return self.scope.get(name),
        })
    }
}

impl Line {
    pub fn scope<'a>(&self, server: &'a Server, pane: PaneId) -> Scope<'a> {
        let session = &server.session;
        Scope {
            workbench: server.workbench(),
            config: &session.config,
            session: &session.title,
            pane,
        }
    }

    fn facts<'a>(&self, server: &'a Server, pane: PaneId) -> Facts<'a> {
        let session_id = if self.origin.is_outside { std::process::id() } else { 0 };
        let first_id = u64::from(session_id) * IDS_PER_SESSION;
        Facts { server, scope: self.scope(server, pane), client: server.clients.active(), first_id }
    }

    pub fn expand(&self, server: &mut Server, pane: PaneId, text: &str) -> Result<String> {
        if text.contains('#') {
            server.panes.inspect(pane);
        }
        format::expand(text, &self.facts(server, pane))
    }

    /// As [`Self::expand`], for a shell's command.
    pub fn expand_script(&self, server: &mut Server, pane: PaneId, text: &str) -> Result<String> {
        server.panes.inspect(pane);
        Script::read(text)?.fill(&self.facts(server, pane))
    }

    /// Prints `-F` for what a command has made, if `-P` asks for that.
    pub fn announce(&mut self, server: &mut Server, pane: PaneId, it: &Invocation) -> Result<()> {
        let standard = if it.name == "new-session" { "#S:" } else { "#S:#I.#P" };
        if it.has('P') {
            self.printed += &(self.expand(server, pane, it.value('F').unwrap_or(standard))? + "\n");
        }
        Ok(())
    }
}

pub fn display(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    line.ensure_client(server, it)?;
    let pane = line.target(server, it)?;
    let given = it.words.first().map(String::as_str).or(it.value('F')).unwrap_or(MESSAGE);
    let text = match it.has('l') {
        true => given.to_owned(),
        false => line.expand(server, pane, &format::with_time(given, SystemTime::now()))?,
    };
    if it.has('p') {
        line.printed += &(text + "\n");
    } else if let Ok(client) = line.caller.terminal(server) {
        client.tell(text);
    }
    Ok(())
}

pub fn list(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    server.panes.inspect_all();
    let pane = line.target(server, it)?;
    let workbench = server.workbench();
    let tabs = workbench.tabs.iter();
    let session = if it.has('a') { "#S:" } else { "" };
    let (standard, panes): (String, Vec<PaneId>) = match it.name {
        "list-clients" => {
            return server.clients.iter().try_for_each(|client| {
                let facts = line.facts(server, client.focus(workbench).unwrap_or(pane));
                line.printed +=
                    &format::row(it, CLIENT_ROW, &Facts { client: Some(client), ..facts })?;
                Ok(())
            });
        }
        "list-sessions" => (
            SESSION_ROW.into(),
            workbench.tab(workbench.current_tab).map(Tab::focus).into_iter().collect(),
        ),
        "list-windows" => (format!("{session}{WINDOW_ROW}"), tabs.map(Tab::focus).collect()),
        _ if it.has('a') || it.has('s') => {
            (format!("{session}#I.{PANE_ROW}"), tabs.flat_map(|tab| tab.layout.panes()).collect())
        }
        _ => (PANE_ROW.into(), tab_of(server, pane)?.layout.panes()),
    };
    for pane in panes {
        line.printed += &format::row(it, &standard, &line.facts(server, pane))?;
    }
    Ok(())
}
