//! Finding out before the executor starts whether its check could run.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::command::{Call, Line, Word, file_name};
use super::known::KNOWN;
use super::obstacle::Obstacle;
use crate::run::script::{End, Finished};

const FUNCTIONS: &str = include_str!("../../../assets/check-probe.sh");
/// Commands of the shell itself that only ready it for the next.
const READYING: [&str; 5] = ["", ".", "cd", "export", "source"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probed {
    /// All that was looked for is there.
    Ready,
    Blocked(Obstacle),
    /// By its confinement. With the cause and the remedy.
    Barred(String),
}

/// A shell script that looks for what a check needs, and runs none of its programs.
pub struct Probe {
    command: String,
    steps: Vec<String>,
    /// What it looks for that is part of the project.
    own: Vec<String>,
}

impl Probe {
    pub fn of(command: &str) -> Self {
        let line = Line::parse(command);
        let mut probe = Self { command: command.into(), steps: Vec::new(), own: Vec::new() };
        let mut is_first = true;
        for call in line.calls.iter().filter(|_| !line.branches) {
            if READYING.contains(&call.program()) {
                if !is_first {
                    break;
                }
                probe.steps.push(written(call.variables.iter().chain(&call.words)));
                continue;
            }
            // An earlier command may make a later one's files.
            if is_first || !call.program().contains('/') {
                probe.look_for(call, is_first);
            }
            if call.words.iter().any(|word| KNOWN.installers.matches(&word.text)) {
                break;
            }
            is_first &= call.program() == "set";
        }
        probe
    }

    fn look_for(&mut self, call: &Call, with_files: bool) {
        let Some(program) = call.words.first().filter(|it| !it.text.starts_with('-')) else {
            return;
        };
        let mut needs = Vec::new();
        if !call.variables.is_empty() {
            needs.push(format!("export {}", written(&call.variables)));
        }
        needs.push(format!("need_program {}", program.raw));
        let is_own = program.text.contains('/') && Path::new(&program.text).is_relative();
        self.own.extend(is_own.then(|| program.text.clone()));

        let words: Vec<&str> = call.words[1..].iter().map(|word| word.text.as_str()).collect();
        let words = words.split(|word| *word == "--").next().unwrap_or_default();
        let is_plain = |name: &str| {
            name.starts_with(char::is_alphanumeric)
                && name.chars().all(|c| c.is_alphanumeric() || "_-:.".contains(c))
        };
        match (file_name(&program.text), words) {
            (python, ["-m", module, ..]) if python.starts_with("python") && is_plain(module) => {
                let package = module.split('.').next().unwrap_or(module);
                needs.push(format!("need_module {package} {}", program.raw));
                self.own.extend(is_own.then(|| package.into()));
            }
            ("npm" | "pnpm", [name @ "test"] | ["run", name]) if is_plain(name) => {
                needs.push(format!("need_script {name}"));
                self.own.extend([(*name).into(), "package.json".into()]);
            }
            ("make", [name]) if with_files && is_plain(name) => {
                needs.push(format!("need_target {name}"));
                self.own.push((*name).into());
            }
            _ => {
                if let Some(script) = call.script().filter(|it| with_files && it.text.contains('.'))
                {
                    needs.push(format!("need_file {}", script.raw));
                    self.own.push(script.text.clone());
                }
            }
        }
        self.steps.push(format!("({})", needs.join("; ")));
    }

    /// For `sh -c`.
    pub fn script(&self) -> String {
        let quoted = self.command.replace('\'', r"'\''");
        let mut script = format!("{FUNCTIONS}\n/bin/sh -n -c -- '{quoted}' || exit\n");
        script.extend(self.steps.iter().map(|step| format!("{step} || exit\n")));
        script
    }

    /// None if it ended in a way that tells nothing.
    pub fn result(&self, finished: &Finished) -> Option<Probed> {
        let Finished { end: End::Exited(code), output, refusal, doubt, .. } = finished else {
            return None;
        };
        if let Some(doubt) = doubt {
            return Some(Probed::Barred(doubt.to_string()));
        }
        if *code == 0 {
            return Some(Probed::Ready);
        }
        match (Obstacle::find(&self.command, *code, output), refusal) {
            (Some(obstacle), _) if refusal.is_none() || !obstacle.is_outside() => {
                Some(Probed::Blocked(obstacle))
            }
            _ => refusal.as_ref().map(|refusal| Probed::Barred(refusal.to_string())),
        }
    }

    /// Whether it looks for the obstacle's subject inside the project.
    pub(super) fn covers(&self, obstacle: &Obstacle) -> bool {
        let missing = Path::new(&obstacle.name);
        self.own.iter().any(|own| {
            *own == obstacle.name
                || missing.is_absolute() && missing.ends_with(own.trim_start_matches("./"))
        })
    }
}

fn written<'a>(words: impl IntoIterator<Item = &'a Word>) -> String {
    words.into_iter().map(|word| word.raw.as_str()).collect::<Vec<_>>().join(" ")
}
