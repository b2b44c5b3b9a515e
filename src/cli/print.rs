//! All that the command line prints: results, as text, tables or JSON, and remarks.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::command::Listing;
use crate::daemon::sessions::{Running, Stopped};
use crate::protocol::handoff::conflicts_in_brief;
use crate::protocol::report::State;
use crate::protocol::search::Match;
use crate::protocol::{Outcome, title};
use crate::term::inert;
use crate::workbench::SHELL;

#[derive(Debug)]
pub struct ReaderLeft;

impl fmt::Display for ReaderLeft {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("standard output was closed")
    }
}

impl std::error::Error for ReaderLeft {}

/// The exit status of a program that has run for the command, which says no more than that.
#[derive(Debug)]
pub struct Status(pub u8);

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "status {}", self.0)
    }
}

impl std::error::Error for Status {}

/// A pipe gets exactly these; a terminal gets nothing that it would act on.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    let shown = stdout.is_terminal().then(|| inert::text(&String::from_utf8_lossy(bytes)));
    let bytes = shown.as_ref().map_or(bytes, String::as_bytes);
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
        result => Ok(result?),
    }
}

/// For a person to read, even through a pipe.
pub fn text(text: &str) -> Result<()> {
    bytes(inert::text(text).as_bytes())
}

pub fn json(value: &(impl Serialize + ?Sized)) -> Result<()> {
    bytes(inert::json(&(serde_json::to_string_pretty(value)? + "\n")).as_bytes())
}

/// To standard error, with no line end added.
pub fn aside(text: &str) {
    io::stderr().write_all(inert::text(text).as_bytes()).ok();
}

pub fn remark(text: impl fmt::Display) {
    aside(&format!("superterm: {text:#}\n"));
}

pub fn outcome(outcome: Outcome, listing: Listing) -> Result<()> {
    match outcome {
        Outcome::Done
        | Outcome::Progress(_)
        | Outcome::Left(_)
        | Outcome::Update(_)
        | Outcome::Agent(_)
        | Outcome::Allowed(_)
        | Outcome::Again(_) => Ok(()),
        Outcome::Text(json) if listing.json => bytes(inert::json(&json).as_bytes()),
        Outcome::Text(text) => bytes(text.as_bytes()),
        Outcome::Ran { text, status, .. } => {
            bytes(text.as_bytes())?;
            if status == 0 { Ok(()) } else { Err(Status(status).into()) }
        }
        Outcome::Reply { text, notes } => {
            notes.iter().for_each(remark);
            bytes(format!("{}\n", text.strip_suffix('\n').unwrap_or(&text)).as_bytes())
        }
        Outcome::Groups(groups) => {
            list(&groups, listing, ["NAME", "STATE", "QUESTIONS", "PANES"], |group| {
                let state =
                    if group.archived { "archived".into() } else { group.state.to_string() };
                let panes: Vec<String> = group.members.iter().map(ToString::to_string).collect();
                [group.name.clone(), state, group.questions.to_string(), panes.join(" ")]
            })
        }
        Outcome::Matches(found) => matches(&found.lines, listing),
        Outcome::Patch(patch) => bytes(&patch),
        Outcome::Handoff(handoff) if listing.json => json(&handoff),
        Outcome::Handoff(handoff) => text(&handoff.to_string()),
        Outcome::Handoffs(all) => list(
            &all,
            listing,
            ["ID", "RUN", "CHECK", "ACCEPTANCE", "EXECUTOR", "CONFLICTS", "GOAL"],
            |it| {
                let goal = title::of(&it.goal).chars().take(60).collect();
                [
                    it.id.to_string(),
                    it.run_in_brief(),
                    it.check_in_brief(),
                    it.acceptance.to_string(),
                    it.host
                        .as_ref()
                        .map_or(it.executor.clone(), |host| format!("{} on {host}", it.executor)),
                    conflicts_in_brief(&it.conflicts, &it.conflicts_with),
                    goal,
                ]
            },
        ),
        Outcome::Standings(all) => super::race::standings(&all, listing),
        Outcome::RouteRecords(all) => super::race::records(&all, listing),
        Outcome::Worktrees(all) => {
            list(&all, listing, ["NAME", "BRANCH", "PANES", "CONFLICTS", "PATH"], |it| {
                let panes: Vec<String> = it.panes.iter().map(ToString::to_string).collect();
                let conflicts = conflicts_in_brief(&it.conflicts, &it.conflicts_with);
                [it.name.clone(), it.branch.clone(), panes.join(" "), conflicts, it.path.clone()]
            })
        }
        Outcome::Tasks(tasks) => {
            list(&tasks, listing, ["ID", "KIND", "STATE", "PERMISSION", "ROUTE", "TITLE"], |task| {
                let state = if task.queued { "queued".into() } else { task.state.to_string() };
                [
                    task.id.to_string(),
                    task.kind.clone(),
                    state,
                    task.permission.to_string(),
                    task.route.clone().unwrap_or_default(),
                    task.title.clone(),
                ]
            })
        }
        Outcome::Panes(panes) => list(
            &panes,
            listing,
            ["ID", "NAME", "AGENT", "STATE", "TAB", "SIZE", "DIRECTORY"],
            |pane| {
                [
                    format!("{}{}", pane.id, if pane.focused { "*" } else { "" }),
                    pane.name.clone(),
                    pane.agent.clone(),
                    match (pane.state, &pane.detail) {
                        (State::Working | State::Error, Some(detail)) if pane.agent != SHELL => {
                            format!("{} · {detail}", pane.state)
                        }
                        (state, _) => state.to_string(),
                    },
                    pane.tab.map_or("hidden".into(), |tab| tab.to_string()),
                    format!("{}x{}", pane.cols, pane.rows),
                    format!(
                        "{}{}",
                        pane.host.as_ref().map_or(String::new(), |host| format!("{host}:")),
                        pane.cwd.display()
                    ),
                ]
            },
        ),
        Outcome::Records(records) => {
            list(&records, listing, ["NUMBER", "STATUS", "TIME", "COMMAND"], |record| {
                let (number, status) = (record.number.to_string(), record.status.to_string());
                [number, status, record.took(), record.command.clone()]
            })
        }
        Outcome::Forwards(all) => list(&all, listing, ["HOST", "PORT", "LOCAL"], |it| {
            [it.host.clone(), it.port.to_string(), it.local.to_string()]
        }),
        Outcome::Tabs(tabs) => list(&tabs, listing, ["TAB", "NAME", "PANES"], |tab| {
            let panes: Vec<String> = tab.panes.iter().map(ToString::to_string).collect();
            [
                format!("{}{}", tab.number, if tab.current { "*" } else { "" }),
                tab.name.clone(),
                panes.join(" "),
            ]
        }),
    }
}

pub fn matches(lines: &[Match], listing: Listing) -> Result<()> {
    list(lines, listing, ["SESSION", "PANE", "LINE"], |found| {
        [found.session.clone(), found.pane.to_string(), found.line.clone()]
    })
}

pub fn sessions(running: &[Running], stopped: &[Stopped], listing: Listing) -> Result<()> {
    let describe = |session: &Running| match session {
        Running::Answers(welcome) => {
            let mut fields = json!(welcome);
            fields["answers"] = true.into();
            fields
        }
        Running::Silent { name, pid } => json!({"name": name, "pid": pid, "answers": false}),
    };
    let stopped = stopped.iter().map(|Stopped { name, directory }| {
        let directory = directory.as_ref().map(|path| path.to_string_lossy());
        json!({"name": name, "directory": directory, "answers": false, "stopped": true})
    });
    let sessions: Vec<Value> = running.iter().map(describe).chain(stopped).collect();
    let heads = ["NAME", "PID", "PANES", "NEED YOU", "CLIENTS", "DIRECTORY"];
    list(&sessions, listing, heads, |session| {
        ["name", "pid", "panes", "needs_you", "clients", "directory"].map(|field| {
            match &session[field] {
                Value::Null if session["stopped"] == true && field == "pid" => "stopped".into(),
                Value::Null if field == "directory" && session["pid"].is_number() => {
                    "(its server does not answer)".into()
                }
                Value::Null => "-".into(),
                Value::String(text) => text.clone(),
                number => number.to_string(),
            }
        })
    })
}

pub fn list<T: Serialize, const N: usize>(
    items: &[T],
    listing: Listing,
    heads: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> Result<()> {
    if listing.json {
        return json(items);
    }
    let heads = (!items.is_empty()).then(|| heads.map(str::to_owned));
    let rows: Vec<_> = heads
        .into_iter()
        .chain(items.iter().map(|item| row(item).map(|cell| inert::line(&cell))))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let lines = rows.iter().map(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    });
    bytes(lines.collect::<String>().as_bytes())
}
