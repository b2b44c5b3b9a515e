//! The user's own segments in the status bar.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Error, Result};
use serde::Deserialize;

use crate::command::tmux::format::{self, Variables};

/// With a number after it, the variable that has the output of one of a segment's scripts.
const OUTPUT: &str = "script_output_";
/// With a number after it, the shell's variable that has the value of one of a script's formats.
const INPUT: &str = "SUPERTERM_FORMAT_";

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

/// What is inside `#(…)`. The shell gets its formats as variables, so that their values stay text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Script {
    pub text: String,
    formats: Vec<String>,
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
                    scripts.push(Script::read(script)?);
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

impl Script {
    fn read(written: &str) -> Result<Self> {
        let written = written.replace("%%", "%");
        let mut script = Self { text: String::new(), formats: Vec::new() };
        let mut quote = None;
        let mut rest = written.as_str();
        while let Some(piece) = next_piece(rest, "{")? {
            let is_escaped = script.text.ends_with('\\') && quote != Some("'");
            match piece {
                "##" => script.text.push('#'),
                _ if piece.starts_with('#') && format::expand(piece, &|_: &str| None)? != piece => {
                    let name = format!("{INPUT}{}", script.formats.len());
                    script.formats.push(piece.replacen("#{q:", "#{", 1));
                    script.text += &match quote {
                        None => format!("\"${name}\""),
                        Some("'") => format!("'\"${name}\"'"),
                        Some(_) => format!("${{{name}}}"),
                    };
                }
                _ => {
                    if matches!(piece, "'" | "\"") && !is_escaped {
                        quote = quote.map_or(Some(piece), |open| (open != piece).then_some(open));
                    }
                    script.text += piece;
                }
            }
            rest = &rest[piece.len()..];
        }
        Ok(script)
    }

    /// The shell's variables that it needs, with their values.
    pub fn inputs(&self, variables: &dyn Variables) -> Vec<(String, String)> {
        let values =
            self.formats.iter().map(|it| format::expand(it, variables).unwrap_or_default());
        values.enumerate().map(|(number, value)| (format!("{INPUT}{number}"), value)).collect()
    }
}

/// The start of `text`: a `#` with all that `open`, a bracket, holds; a `#` with a letter or another
/// `#`; or else one character.
fn next_piece<'a>(text: &'a str, open: &str) -> Result<Option<&'a str>> {
    let Some(first) = text.chars().next() else { return Ok(None) };
    let length = match text.strip_prefix('#') {
        Some(after) if after.starts_with(open) => {
            let close = if open == "(" { ')' } else { '}' };
            let mut depth = 0;
            let end = after.find(|letter| {
                depth += i32::from(open.contains(letter)) - i32::from(letter == close);
                depth == 0
            });
            end.with_context(|| format!("a `#{open}` is not closed"))? + 2
        }
        Some(after) if after.starts_with(|it: char| it == '#' || it.is_ascii_alphabetic()) => 2,
        _ => first.len_utf8(),
    };
    Ok(Some(&text[..length]))
}

/// Splits text at its styles, such as `#[bold]`. Each part is a style and the text after it.
pub fn styled_parts(text: &str) -> Vec<(&str, &str)> {
    let mut parts = text.split("#[");
    let first = parts.next().map(|plain| ("", plain));
    first.into_iter().chain(parts.map(|part| part.split_once(']').unwrap_or(("", part)))).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn segment(written: &str) -> Segment {
        written.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_value_reaches_a_script_as_text_however_it_is_quoted() {
        let title = "a  $(echo b) `echo c` '\"; echo d #(e)";
        let variables = |name: &str| (name == "pane_title").then(|| title.to_owned());
        for word in ["#T", "'#{pane_title}'", "\"#{pane_title}\"", "#{q:pane_title}"] {
            let script = &segment(&format!("#(printf '%%s##' {word})")).scripts[0];
            let mut shell = Command::new("sh");
            let output = shell.args(["-c", &script.text]).envs(script.inputs(&variables)).output();
            assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), format!("{title}#"));
        }
        assert!(segment("#{E:pane_title}").fill(&variables, &[]).is_err());
    }

    #[test]
    fn outputs_go_where_their_scripts_were() {
        let segment = segment("##(a) #(echo $(b))#{?no,x,#(c)}");
        let scripts: Vec<_> = segment.scripts.iter().map(|it| it.text.as_str()).collect();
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
