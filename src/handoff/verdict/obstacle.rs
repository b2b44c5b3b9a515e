//! What keeps a check from running, as its output tells it.

use serde::{Deserialize, Serialize};

use super::command::{Line, file_name};
use super::known::{KNOWN, capture, has_word};

/// No message about a missing program is longer.
const MAX_LINE: usize = 600;
/// For a folder beside the checkout, which is not beside the worktree.
pub const OUTSIDE_REMEDY: &str = "Name it by its whole path, or link to it in `worktree.setup`";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NoProgram,
    NotExecutable,
    /// Of Python.
    NoModule,
    /// In `package.json`.
    NoScript,
    /// Of make or just.
    NoTarget,
    NoFile,
    NoDirectory,
    Syntax,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Obstacle {
    pub kind: Kind,
    pub name: String,
    /// The line of output that said so.
    pub line: String,
}

impl Obstacle {
    /// A test may print such a line and fail for another reason, so it counts only if nothing of
    /// substance follows it, or if it is about a word of the command itself.
    pub fn find(command: &str, status: i32, output: &str) -> Option<Self> {
        let command = Line::parse(command);
        let lines = output.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        let mut status = status;
        let mut is_last = status != 0;
        for line in lines.filter(|line| line.len() <= MAX_LINE) {
            // Make ends with 2, and prints the status of the command that failed.
            if let Some(inner) = line.strip_prefix("make").and_then(|it| it.rsplit_once("] Error "))
            {
                status = inner.1.parse().unwrap_or(status);
            }
            let counts = |found: &Self| match status {
                // As with `missing | tail`.
                0 => !command.branches && command.starts(found),
                _ => is_last || command.names(&found.name),
            };
            if let Some(found) = Self::in_line(line, status, &command).filter(counts) {
                return Some(found);
            }
            is_last &= KNOWN.trailers.matches(line);
        }
        None
    }

    fn in_line(line: &str, status: i32, command: &Line) -> Option<Self> {
        let signatures = KNOWN.obstacles.iter();
        signatures.filter(|it| it.status.is_none_or(|it| it == status)).find_map(|signature| {
            let name = signature.lines.iter().find_map(|pattern| capture(pattern, line))?;
            let name = name.trim_matches([' ', '\'', '"', '`', '‘', '’', ')', ':']);
            let found = Self { kind: signature.kind, name: name.into(), line: line.into() };
            let is_name = !name.contains(' ') || name.contains('/') || found.kind == Kind::Syntax;
            (is_name && (!signature.named || command.names(name))).then_some(found)
        })
    }

    /// What lies outside the project may look missing only because confinement closes it.
    pub(super) fn is_outside(&self) -> bool {
        self.name.starts_with('/')
    }

    pub fn cause(&self) -> String {
        let name = &self.name;
        match self.kind {
            Kind::NoProgram => format!("`{name}` was not found"),
            Kind::NotExecutable => format!("`{name}` is not executable"),
            Kind::NoModule => format!("Python has no module `{name}`"),
            Kind::NoScript => format!("package.json has no script `{name}`"),
            Kind::NoTarget => format!("there is no target `{name}`"),
            Kind::NoFile => format!("there is no file `{name}`"),
            Kind::NoDirectory => format!("there is no directory `{name}`"),
            Kind::Syntax => format!("sh cannot read the command: {name}"),
        }
    }

    pub fn remedy(&self) -> String {
        match self.kind {
            Kind::NoProgram if self.name == "source" => "The check runs in sh, so write `.`".into(),
            Kind::NoProgram if !self.name.contains('/') => "Install it, or give its path".into(),
            Kind::NoDirectory if self.name.starts_with("../") => OUTSIDE_REMEDY.into(),
            Kind::NoProgram | Kind::NoFile | Kind::NoDirectory => {
                "Correct the path, or list it in `worktree.copy` if git ignores it".into()
            }
            Kind::NotExecutable => format!("Start it with its interpreter: `sh {}`", self.name),
            Kind::NoModule => "Install it, or name a Python that has it".into(),
            Kind::NoScript => "Name a script that `npm run` lists".into(),
            Kind::NoTarget => "Name a target that exists".into(),
            Kind::Syntax => "Correct it; it runs in sh, not in your own shell".into(),
        }
    }

    /// Whether `goal` speaks of the missing thing, and so leaves it to the work to make.
    pub fn is_asked_for(&self, goal: &str) -> bool {
        let goal = goal.replace(['`', '"', '\''], "").to_lowercase();
        let name = file_name(&self.name).to_lowercase();
        let calls_it = |noun: &str| {
            has_word(&goal, &format!("{name} {noun}")) || has_word(&goal, &format!("{noun} {name}"))
        };
        match self.kind {
            Kind::NoProgram if self.name.contains('/') && !self.name.starts_with('/') => {
                // A name such as `pytest` is in many goals that do not ask for `.venv/bin/pytest`.
                name.contains('.') && has_word(&goal, &name)
                    || has_word(&goal, &self.name.trim_start_matches("./").to_lowercase())
            }
            Kind::NoFile => has_word(&goal, &name),
            Kind::NoDirectory => calls_it("directory") || goal.contains(&format!("{name}/")),
            Kind::NoModule => calls_it("module") || calls_it("package"),
            Kind::NoScript => calls_it("script"),
            Kind::NoTarget => calls_it("target") || calls_it("recipe"),
            Kind::NoProgram | Kind::NotExecutable | Kind::Syntax => false,
        }
    }
}

impl Line {
    /// Whether the obstacle is a program or a module that this line itself starts.
    fn starts(&self, obstacle: &Obstacle) -> bool {
        match obstacle.kind {
            Kind::NoProgram => self.calls.iter().any(|call| call.program() == obstacle.name),
            Kind::NoModule | Kind::NoScript | Kind::NoTarget => self.names(&obstacle.name),
            _ => false,
        }
    }
}
