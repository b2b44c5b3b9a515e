//! Shell commands that have formats in them.

use anyhow::{Context, Result};

use super::format::{self, Variables};

/// With a number after it, the shell's variable that has the value of one of a script's formats.
const INPUT: &str = "SUPERTERM_FORMAT_";

/// A shell command whose formats stay text, whatever a program has put into a title or a path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Script(Vec<Part>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Code(String),
    /// With the shell's quote that is open there.
    Format(String, Option<char>),
}

impl Script {
    pub fn read(written: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut quote = None;
        let mut is_escaped = false;
        let mut rest = written;
        while let Some(piece) = next_piece(rest, "{")? {
            parts.push(match piece {
                "##" => Part::Code("#".into()),
                _ if piece.starts_with('#') && format::expand(piece, &|_: &str| None)? != piece => {
                    Part::Format(piece.replacen("#{q:", "#{", 1), quote)
                }
                _ => Part::Code(piece.into()),
            });
            if let Ok(sign @ ('\'' | '"')) = piece.parse()
                && !is_escaped
            {
                quote = quote.map_or(Some(sign), |open| (open != sign).then_some(open));
            }
            is_escaped = piece == "\\" && !is_escaped && quote != Some('\'');
            rest = &rest[piece.len()..];
        }
        Ok(Self(parts))
    }

    /// The command for `sh -c`. A value that could be taken for code gets there as a variable. The
    /// others are written in, so that they also work in arithmetic.
    pub fn fill(&self, variables: &dyn Variables) -> Result<String> {
        let is_plain =
            |letter: char| letter.is_ascii_alphanumeric() || "_./:%@+,-".contains(letter);
        let (mut assignments, mut command) = (String::new(), String::new());
        for (number, part) in self.0.iter().enumerate() {
            let (value, quote) = match part {
                Part::Code(code) => {
                    command += code;
                    continue;
                }
                Part::Format(format, quote) => (format::expand(format, variables)?, quote),
            };
            if value.chars().all(is_plain) {
                command += &value;
                continue;
            }
            let name = format!("{INPUT}{number}");
            assignments += &format!("{name}={}; ", shlex::try_quote(&value)?);
            command += &match quote {
                None => format!("\"${name}\""),
                Some('\'') => format!("'\"${name}\"'"),
                Some(_) => format!("${{{name}}}"),
            };
        }
        Ok(assignments + &command)
    }
}

/// The start of `text`: a `#` with all that `open`, a bracket, holds; a `#` with a letter or another
/// `#`; or else one character.
pub fn next_piece<'a>(text: &'a str, open: &str) -> Result<Option<&'a str>> {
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

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn run(written: &str, title: &str) -> String {
        let variables = |name: &str| (name == "pane_title").then(|| title.to_owned());
        let script = Script::read(written).unwrap().fill(&variables).unwrap();
        String::from_utf8(Command::new("sh").args(["-c", &script]).output().unwrap().stdout)
            .unwrap()
    }

    #[test]
    fn a_value_reaches_a_script_as_text_however_it_is_quoted() {
        let title = "a  $(echo b) `echo c` '\"; echo d #(e)\n";
        for word in ["#T", "'#{pane_title}'", "\"#{pane_title}\"", "#{q:pane_title}"] {
            let written = format!(": \\' \\\\; printf '%s##' {word}");
            assert_eq!(run(&written, title), format!("{title}#"));
        }
    }

    #[test]
    fn a_number_works_in_arithmetic() {
        assert_eq!(run("echo $((#T / 2))", "84"), "42\n");
    }
}
