//! The user's own segments in the status bar.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Error, Result};
use serde::Deserialize;

use crate::command::tmux::format::{self, Variables};
use crate::command::tmux::script::{Script, next_piece};

/// With a number after it, the variable that has the output of one of a segment's scripts.
const OUTPUT: &str = "script_output_";

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StatusSettings {
    pub segments: Vec<Segment>,
    pub interval_seconds: u32,
}

/// One of tmux's formats. Its scripts are taken out as it is read, so no variable's value can add one.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Segment {
    format: String,
    pub scripts: Vec<Script>,
    /// How often the time in it changes, if it has one.
    pub tick: Option<Duration>,
}

impl TryFrom<String> for Segment {
    type Error = Error;

    fn try_from(written: String) -> Result<Self> {
        let mut format = String::new();
        let mut scripts = Vec::new();
        let mut rest = written.as_str();
        while let Some(piece) = next_piece(rest, "(")? {
            match piece.strip_prefix("#(").and_then(|it| it.strip_suffix(')')) {
                Some(script) => {
                    format += &format!("#{{{OUTPUT}{}}}", scripts.len());
                    scripts.push(Script::read(&script.replace("%%", "%"))?);
                }
                None => format += piece,
            }
            rest = &rest[piece.len()..];
        }
        let segment = Self { tick: tick_of(&format), format, scripts };
        segment.fill(&|_: &str| None, &[])?;
        Ok(segment)
    }
}

fn tick_of(format: &str) -> Option<Duration> {
    let at = |seconds| format::with_time(format, UNIX_EPOCH + Duration::from_secs(seconds));
    // By then the minute, the hour, the weekday, the date and the year are all others.
    let much_later = 400 * 86_400 + 13 * 3600 + 60;
    if at(1) != at(0) {
        return Some(Duration::from_secs(1));
    }
    (at(much_later) != at(0)).then_some(Duration::from_secs(60))
}

impl Segment {
    /// What it shows now, given the outputs of its scripts. Its styles are still in the text.
    pub fn fill(&self, variables: &dyn Variables, outputs: &[String]) -> Result<String> {
        let with_outputs = |name: &str| match name.strip_prefix(OUTPUT) {
            Some(number) => outputs.get(number.parse::<usize>().ok()?).cloned(),
            None => variables.get(name),
        };
        let timed = format::with_time(&self.format, SystemTime::now());
        format::expand(&timed, &with_outputs)
    }
}

/// Splits text at its styles, such as `#[bold]`. Each part is a style and the text after it.
pub fn styled_parts(text: &str) -> Vec<(&str, &str)> {
    let mut parts = text.split("#[");
    let first = parts.next().map(|plain| ("", plain));
    first.into_iter().chain(parts.map(|part| part.split_once(']').unwrap_or(("", part)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(written: &str) -> Segment {
        written.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_value_is_never_read_as_a_format() {
        let variables = |_: &str| Some("#(e)".to_owned());
        assert!(segment("#{E:pane_title}").fill(&variables, &[]).is_err());
    }

    #[test]
    fn outputs_go_where_their_scripts_were() {
        let segment = segment("##(a) #(echo $(b))#{?no,x,#(c)}");
        let scripts: Vec<_> =
            segment.scripts.iter().map(|it| it.fill(&|_: &str| None).unwrap()).collect();
        assert_eq!(scripts, ["echo $(b)", "c"]);
        let outputs = ["#S".into(), "2".into()];
        assert_eq!(segment.fill(&|_: &str| None, &outputs).unwrap(), "#(a) #S2");
    }

    #[test]
    fn only_a_time_ticks_and_no_more_often_than_it_may_change() {
        let ticks = ["#S 100%%", "#(date +%S)", "%H:%M", "%a", "%T"]
            .map(|written| segment(written).tick.map(|tick| tick.as_secs()));
        assert_eq!(ticks, [None, None, Some(60), Some(60), Some(1)]);
    }
}
