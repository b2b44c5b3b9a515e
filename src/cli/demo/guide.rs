//! Tells the user what to try next, from what has happened in the session.

use std::time::Duration;
use std::{env, io};

use anyhow::{Result, bail};
use ratatui::style::Style;
use ratatui::text::Span;
use rustix::event::{PollFd, PollFlags, Timespec};
use serde::Deserialize;

use super::pane::write;
use super::print;
use super::script::STAND_INS;
use crate::agent::confine::Means;
use crate::command::{Command, GroupCommand, HandoffCommand, Listing, PaneCommand, TaskCommand};
use crate::daemon::{self, sessions};
use crate::dial::Request;
use crate::protocol::Outcome;
use crate::protocol::report::State;
use crate::store::SessionPaths;
use crate::task::Purpose;
use crate::ui::wrap_spans;

/// Set if the demo runs inside another multiplexer.
const NESTED: &str = "SUPERTERM_DEMO_NESTED";
/// Set if this system can confine runs.
const CONFINED: &str = "SUPERTERM_DEMO_CONFINED";
const PAUSE: Duration = Duration::from_millis(400);
/// C-c and C-d.
const WAYS_OUT: [u8; 2] = [3, 4];

/// `assets/demo/guide.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Guide {
    footer: String,
    nested_footer: String,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    after: Milestone,
    confined: Option<bool>,
    title: String,
    hint: String,
    text: String,
}

/// What the user has done, in the order of the tour.
#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Milestone {
    Start,
    Answer,
    Group,
    Question,
    Discussion,
    Conclusion,
    Race,
    Finish,
    Accept,
}

/// Whether another program may take the prefix first.
pub fn is_nested() -> bool {
    ["SUPERTERM_PANE", "TMUX"].iter().any(|name| env::var_os(name).is_some())
}

/// Leaves what the guide has to know in the variables that the session will start with.
///
/// # Safety
/// The process must have no other thread.
pub unsafe fn note_surroundings(is_nested: bool) -> Result<()> {
    let is_confined = Means::allowed().tried(&daemon::installed_path()?).confines();
    for (name, holds) in [(NESTED, is_nested), (CONFINED, is_confined)] {
        if holds {
            // SAFETY: no other thread reads the environment, as the caller promises.
            unsafe { env::set_var(name, "1") };
        }
    }
    Ok(())
}

impl Guide {
    fn load() -> Self {
        toml::from_str(include_str!("../../../assets/demo/guide.toml"))
            .expect("assets/demo/guide.toml is a guide")
    }

    fn step(&self, reached: Milestone) -> &Step {
        let is_confined = env::var_os(CONFINED).is_some();
        let fits = |step: &&Step| {
            step.after <= reached && step.confined.is_none_or(|needed| needed == is_confined)
        };
        self.steps.iter().rfind(fits).expect("the first step is for every start")
    }

    fn page(&self, reached: Milestone) -> String {
        let Step { title, text, .. } = self.step(reached);
        let footer = if env::var_os(NESTED).is_some() { &self.nested_footer } else { &self.footer };
        let title = format!("\x1b[1m{title}\x1b[m");
        let paragraphs = text.split("\n\n").chain([footer.as_str()]);
        let paragraphs: Vec<_> = paragraphs.map(|it| wrapped(it).join("\r\n")).collect();
        format!("{title}\r\n{}", paragraphs.join("\r\n\r\n"))
    }
}

/// The rows of a line at the terminal's width. What stands between backquotes stands out.
pub fn wrapped(line: &str) -> Vec<String> {
    let width = rustix::termios::tcgetwinsize(io::stdout()).map_or(80, |size| size.ws_col);
    let (plain, key) = (Style::new(), Style::new().bold());
    let parts = line.split('`').zip([plain, key].into_iter().cycle());
    let spans: Vec<_> = parts.map(|(part, style)| Span::styled(part, style)).collect();
    let draw = |span: &Span| match span.style == key {
        true => format!("\x1b[1;36m{}\x1b[m", span.content),
        false => span.content.to_string(),
    };
    wrap_spans(&spans, width.into()).iter().map(|row| row.iter().map(draw).collect()).collect()
}

/// The furthest thing that the user has done, so that a step can be skipped.
fn reached(session: &SessionPaths) -> Result<Milestone> {
    let ask = |command: Command| {
        let request = Request::Command { command, pane: None, environment: None };
        crate::cli::running(session)?.call(&request)
    };
    let listing = Listing { json: true };
    let (Outcome::RouteRecords(routes), Outcome::Groups(groups), Outcome::Panes(panes)) = (
        ask(Command::Handoff(HandoffCommand::Routes(listing)))?,
        ask(GroupCommand::List(listing).into())?,
        ask(PaneCommand::List(listing).into())?,
    ) else {
        bail!("the session has answered with something else than a list");
    };
    if routes.iter().any(|route| route.chosen > 0) {
        return Ok(Milestone::Accept);
    }
    if routes.iter().map(|route| route.tried).sum::<usize>() >= STAND_INS.len() {
        return Ok(Milestone::Finish);
    }
    // Not `handoff list`, which makes trial merges each time.
    if let Outcome::Tasks(tasks) = ask(TaskCommand::List(listing).into())?
        && tasks.iter().filter(|it| it.kind == Purpose::Handoff.name()).count() >= STAND_INS.len()
    {
        return Ok(Milestone::Race);
    }
    if let Some(group) = groups.last() {
        let show = GroupCommand::Show { name: group.name.clone(), listing };
        let Outcome::Text(json) = ask(show.into())? else { bail!("the group cannot be read") };
        let shown: serde_json::Value = serde_json::from_str(&json)?;
        let mut turns = shown["turns"].as_array().into_iter().flatten();
        return Ok(match shown["conclusion"].is_null() {
            false => Milestone::Conclusion,
            true if group.questions == 0 => Milestone::Group,
            true if turns.any(|turn| turn["pending"] == true) => Milestone::Question,
            true => Milestone::Discussion,
        });
    }
    let asker = panes.iter().find(|pane| pane.agent == STAND_INS[0]);
    let is_answered = asker.is_none_or(|pane| matches!(pane.state, State::Done | State::Idle));
    Ok(if is_answered { Milestone::Answer } else { Milestone::Start })
}

/// For the status bar, which is in sight on every tab.
pub fn print_hint(session: &SessionPaths) -> Result<()> {
    print::text(&Guide::load().step(reached(session)?).hint)
}

/// Keeps the guide's pane up to date, and ends the session at C-c or C-d.
pub fn run(session: &SessionPaths) -> Result<()> {
    let (guide, stdin) = (Guide::load(), io::stdin());
    crossterm::terminal::enable_raw_mode()?;
    // It reports no state, because it would then count as an agent.
    write("\x1b[?1049h\x1b[?25l")?;
    let (mut milestone, mut shown) = (Milestone::Start, None);
    loop {
        milestone = reached(session).unwrap_or(milestone);
        let size = rustix::termios::tcgetwinsize(&stdin)?;
        let wanted = Some((milestone, size.ws_col, size.ws_row));
        if std::mem::replace(&mut shown, wanted) != wanted {
            write(&format!("\x1b[H\x1b[2J{}", guide.page(milestone)))?;
        }
        let mut input = [PollFd::new(&stdin, PollFlags::IN)];
        if rustix::event::poll(&mut input, Some(&Timespec::try_from(PAUSE)?)) == Ok(1) {
            let mut keys = [0; 256];
            match rustix::io::read(&stdin, &mut keys)? {
                0 => return Ok(()),
                _ if keys.iter().any(|key| WAYS_OUT.contains(key)) => {
                    return sessions::end(session);
                }
                _ => {}
            }
        }
    }
}
