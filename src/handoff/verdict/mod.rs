//! What a check's end means: whether it could run at all, whose fault it is if not, and whether the
//! work has changed what it tests.

mod command;
mod definition;
mod formats;
mod known;
mod lost;
mod mismatch;
mod obstacle;
mod probe;
mod proposal;
#[cfg(test)]
mod tests;
mod work;

use anyhow::Result;

pub use mismatch::Mismatch;
use obstacle::{Kind, Obstacle};
pub use probe::{Probe, Probed};
pub use proposal::LastChecks;
pub use work::Work;

use crate::agent::confine::Hindrance;
use crate::run::script::{End, Finished};

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Passed,
    /// The work is at fault. With how it ended, such as `exit status 1`.
    Failed(String),
    /// It says nothing about the work.
    Broken {
        cause: String,
        remedy: String,
    },
}

impl From<Hindrance> for Verdict {
    fn from(Hindrance { cause, remedy }: Hindrance) -> Self {
        Self::Broken { cause, remedy }
    }
}

/// The verdict of a check that could not be started.
impl From<&anyhow::Error> for Verdict {
    fn from(error: &anyhow::Error) -> Self {
        Hindrance::new(format!("{error:#}"), "Mend that, and check again").into()
    }
}

/// What is known of a check besides its end.
pub struct Case<'a> {
    pub command: &'a str,
    pub goal: &'a str,
    /// From before the executor started.
    pub probed: Option<&'a Probed>,
    /// None outside git.
    pub work: Option<&'a Work>,
}

impl Case<'_> {
    /// `ended` is an error if the check could not be started.
    pub fn judge(&self, ended: &Result<Finished>) -> Verdict {
        let Finished { end, output, refusal, doubt, .. } = match ended {
            Ok(finished) => finished,
            Err(error) => return Verdict::from(error),
        };
        if let Some(doubt) = doubt {
            return doubt.clone().into();
        }
        let End::Exited(code) = *end else { return Verdict::Failed(end.to_string()) };
        match (self.obstacle(code, output), refusal) {
            (Some(obstacle), _) if self.is_the_works(&obstacle) => {
                Verdict::Failed(format!("{end}: {}", obstacle.cause()))
            }
            (Some(obstacle), _) if refusal.is_none() || !obstacle.is_outside() => {
                Verdict::Broken { cause: obstacle.cause(), remedy: obstacle.remedy() }
            }
            (None, _) if code == 0 => Verdict::Passed,
            (_, Some(refusal)) => refusal.clone().into(),
            (_, None) => Verdict::Failed(end.to_string()),
        }
    }

    fn obstacle(&self, code: i32, output: &str) -> Option<Obstacle> {
        // The shell's status tells, where the command throws its messages away.
        let foreseen = match self.probed {
            Some(Probed::Blocked(obstacle)) if output.is_empty() => match (obstacle.kind, code) {
                (Kind::NoProgram, 127) | (Kind::NotExecutable, 126) => Some(obstacle.clone()),
                _ => None,
            },
            _ => None,
        };
        Obstacle::find(self.command, code, output).or(foreseen)
    }

    /// Whether the work deleted or broke what is missing, or was to make it.
    fn is_the_works(&self, obstacle: &Obstacle) -> bool {
        let was_there =
            self.probed == Some(&Probed::Ready) && Probe::of(self.command).covers(obstacle);
        was_there
            || obstacle.is_asked_for(self.goal)
            || self.work.is_some_and(|work| work.caused(obstacle, self.command))
    }
}
