//! The steps from the launcher to a pane on another machine, and the questions on the way.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use tokio::task::AbortHandle;

use super::field::Field;
use super::menus::item;
use super::picker::{Cell, Item, Picker};
use super::{Form, Look, Overlay, Step, text};
use crate::agent::catalog::Catalog;
use crate::command::{Command, ForwardPort, MigratePane, NewPane, PaneCommand, SshCommand};
use crate::protocol::{Argument, PaneId};
use crate::ssh::{Checked, Destination, Failure, Forward, Question, Reply};
use crate::term::{KeyCode, KeyEvent};
use crate::workbench::Launch;

/// Room for a fingerprint and the words before it.
pub const WIDTH: u16 = 84;
const MAX_NOTICE: usize = 1000;

pub(super) fn launcher_item() -> Item {
    let columns = [Cell::Plain("SSH".into()), Cell::Muted("on another machine".into())];
    item(columns, SshCommand::Open { host: None, dir: None })
}

pub fn hosts(hosts: &[Destination]) -> Overlay {
    let open = |host: &Destination| SshCommand::Open { host: Some(host.to_string()), dir: None };
    let items = hosts.iter().map(|host| item([Cell::Plain(host.to_string())], open(host)));
    let typed = move |text: &str| {
        let host: Destination = text.parse().map_err(anyhow::Error::msg)?;
        Ok((item([Cell::Plain(format!("Connect to {host}"))], open(&host)), text.contains('@')))
    };
    Overlay::Picker(
        Picker::new("SSH", "connect", items.collect())
            .or_typed("search, or type user@host[:port]", Box::new(typed))
            .when_empty("Your ssh config names no host. Type one."),
    )
}

pub fn directory(host: &Destination, directory: &str, failure: Option<&Failure>) -> Overlay {
    let name = host.to_string();
    let form = Form::new(format!("SSH · {host}"), "check connection", move |form| {
        let dir = Some(form.text("Directory")).filter(|dir| !dir.is_empty());
        Ok(SshCommand::Open { host: Some(name.clone()), dir: dir.or(Some("~".into())) }.into())
    });
    let note = "An absolute path, or ~ for your home there.";
    let mut form = form.note(note).line("Directory", directory).gives(Argument::Directory);
    failure.iter().for_each(|it| form.refuse(&it.argument().error(it.to_string())));
    Overlay::Form(form)
}

/// Asks where a pane's agent is to go.
pub fn migration(pane: PaneId) -> Overlay {
    let form = Form::new(format!("Move pane {pane} to a host"), "move", move |form| {
        let host = form.text("Host");
        anyhow::ensure!(!host.is_empty(), Argument::Host.error("name a host"));
        let cwd = Some(form.text("Checkout")).filter(|path| !path.is_empty()).map(Into::into);
        let migrate = MigratePane { target: pane.into(), host: Some(host), local: false, cwd };
        Ok(PaneCommand::Migrate(migrate).into())
    });
    let note = "Name the project's checkout on the host, or leave that empty to send all of it.";
    let form = form.note(note).line("Host", "").gives(Argument::Host);
    Overlay::Form(form.line("Checkout", "").gives(Argument::Directory))
}

pub fn programs(host: &Destination, checked: &Checked, catalog: &Catalog) -> Overlay {
    let place = |directory: &str| Cell::Muted(text::remote_path(host, directory, 44));
    let new = catalog.among(&checked.programs).map(|agent| {
        let new = NewPane {
            agent: Some(agent.name.clone()),
            host: Some(host.to_string()),
            cwd: Some(checked.directory.clone().into()),
            ..NewPane::default()
        };
        item([Cell::Plain(agent.title.clone()), place(&checked.directory)], PaneCommand::New(new))
    });
    let left = checked.left.iter().map(|left| {
        let title = format!("Adopt {}", text::fit(&Launch::recall(&left.about).line(), 20));
        let adopt = SshCommand::Adopt { host: host.to_string(), id: left.id.clone() };
        item([Cell::Plain(title), place(&left.directory)], adopt)
    });
    Overlay::Picker(Picker::new("Connected", "open", new.chain(left).collect()))
}

pub fn forwards(forwards: &[Forward]) -> Overlay {
    let items = forwards.iter().map(|Forward { host, port, local }| {
        let stop = ForwardPort { host: Some(host.to_string()), port: Some(*port), stop: true };
        let columns =
            [Cell::Plain(format!("127.0.0.1:{local}")), Cell::Muted(format!("{host}:{port}"))];
        item(columns, SshCommand::Forward(stop))
    });
    let list = Picker::new("Forwarded ports", "stop", items.collect());
    Overlay::Picker(list.when_empty("None. `ssh forward HOST PORT` brings one here."))
}

pub fn closing(hosts: &str, end: Command, leave: Command) -> Overlay {
    let choice = |title: &str, note: String, command| {
        item([Cell::Plain(title.into()), Cell::Muted(note)], command)
    };
    let items = vec![
        choice("End it", format!("what runs on {hosts} stops"), end),
        choice("Leave it running", "adopt it later from the launcher".into(), leave),
    ];
    Overlay::Picker(Picker::new("Close", "close", items))
}

/// A connection being made, and what `ssh` asks meanwhile. Closing it declines, and gives up.
pub struct Login {
    pub title: String,
    /// Shown between questions, while this task works.
    waiting: Option<(String, AbortHandle)>,
    /// What the login has said while it waits.
    notice: String,
    asked: Option<(Question, Field)>,
}

impl Login {
    pub fn new(host: &Destination, waiting: Option<(String, AbortHandle)>) -> Self {
        Self { title: format!("SSH · {host}"), waiting, notice: String::new(), asked: None }
    }

    pub fn add_notice(&mut self, text: &str) {
        if self.notice.len() > MAX_NOTICE {
            self.notice.clear();
        }
        self.notice += &format!("{text}\n");
    }

    pub fn is_only_notice(&self) -> bool {
        self.waiting.is_none() && self.asked.is_none()
    }

    pub fn ask(&mut self, question: Question) {
        let field = if question.reply == Reply::Secret { Field::masked() } else { Field::new("") };
        self.asked = Some((question, field));
    }

    pub(super) fn key(&mut self, event: &KeyEvent) -> Step {
        if let Some((question, field)) =
            self.asked.take_if(|_| event.chord().code == KeyCode::Enter)
        {
            question.answer.send(field.text().into()).ok();
            return if self.waiting.is_some() { Step::Stay } else { Step::Close };
        }
        if let Some((_, field)) = &mut self.asked {
            field.key(event);
        }
        Step::Stay
    }

    pub(super) fn paste(&mut self, text: &str) {
        if let Some((_, field)) = &mut self.asked {
            field.insert(text);
        }
    }

    pub(super) fn hints(&self) -> Vec<(&'static str, &'static str)> {
        self.asked.iter().map(|_| ("Enter", "answer")).chain([("Esc", "cancel")]).collect()
    }

    fn lines(&self, width: u16) -> Vec<Line<'static>> {
        let question = self.asked.as_ref().map(|(question, _)| &question.text);
        let notice = Some(&self.notice).filter(|notice| !notice.is_empty());
        let text = question.or(notice).or(self.waiting.as_ref().map(|(text, _)| text));
        text::wrap(text.map_or("", String::as_str), Style::new(), width.saturating_sub(2).into())
    }

    pub(super) fn height(&self, width: u16) -> usize {
        self.lines(width).len() + usize::from(self.asked.is_some())
    }

    pub(super) fn draw(&self, look: &Look, area: Rect, buffer: &mut Buffer) {
        let inner = area.inner(Margin::new(1, 0));
        let room = inner.height.saturating_sub(self.asked.is_some().into());
        Paragraph::new(self.lines(area.width)).render(Rect { height: room, ..inner }, buffer);
        let Some((_, field)) = self.asked.as_ref().filter(|_| inner.width > 2) else {
            return;
        };
        let row = Rect { y: inner.y + room, height: 1, ..inner };
        text::put(buffer, row, vec![Span::styled("› ", look.accent)]);
        let row = Rect { x: row.x + 2, width: row.width - 2, ..row };
        field.draw(row, buffer);
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        self.waiting.as_ref().inspect(|(_, task)| task.abort());
    }
}
