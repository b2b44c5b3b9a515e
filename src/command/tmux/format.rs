//! tmux's formats: `#S`, `#{name}`, conditionals, comparisons and modifiers.
//!
//! A variable's value is never expanded in turn unless the format asks for that, and styles such as
//! `#[bold]` are left in the text.

use std::cell::Cell;
use std::ffi::CString;
use std::mem::MaybeUninit;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Invocation;

/// Of formats within formats.
const MAX_DEPTH: usize = 50;
/// Of the expansions for one format, whose options may refer to each other.
const MAX_STEPS: usize = 10_000;
const MAX_PADDING: usize = 10_000;
const MAX_BYTES: usize = 1 << 20;

const SHORT_NAMES: [(char, &str); 9] = [
    ('D', "pane_id"),
    ('F', "window_flags"),
    ('H', "host"),
    ('I', "window_index"),
    ('P', "pane_index"),
    ('S', "session_name"),
    ('T', "pane_title"),
    ('W', "window_name"),
    ('h', "host_short"),
];

/// What a format is filled in from.
pub trait Variables {
    /// None for an unknown name, which expands to nothing.
    fn get(&self, name: &str) -> Option<String>;

    /// What `#(script)` stands for.
    fn output_of(&self, script: &str) -> Result<String> {
        bail!("#({script}) is not supported here")
    }
}

impl<F: Fn(&str) -> Option<String>> Variables for F {
    fn get(&self, name: &str) -> Option<String> {
        self(name)
    }
}

/// Fails, by name, for a modifier that is not supported.
pub fn expand(format: &str, variables: &dyn Variables) -> Result<String> {
    Expansion { variables, depth: 0, steps: &Cell::new(0) }.text(format)
}

/// A listing's line: `-F`, or else `standard`. It is empty if `-f` leaves it out.
pub fn row(it: &Invocation, standard: &str, variables: &dyn Variables) -> Result<String> {
    if !is_true(&expand(it.value('f').unwrap_or("1"), variables)?) {
        return Ok(String::new());
    }
    Ok(expand(it.value('F').unwrap_or(standard), variables)? + "\n")
}

/// Whether a condition with this value holds.
pub fn is_true(value: &str) -> bool {
    !value.is_empty() && value != "0"
}

/// Fills in `%H` and the like, in local time. tmux does so before it expands a message or the status line.
pub fn with_time(format: &str, time: SystemTime) -> String {
    let Some(pattern) = CString::new(format).ok().filter(|_| format.contains('%')) else {
        return format.to_owned();
    };
    let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as _;
    let mut parts = MaybeUninit::zeroed();
    let mut text = vec![0_u8; format.len() + 4096];
    // SAFETY: All zeros are a valid `tm`, and `strftime` writes no more than the length it is given.
    let length = unsafe {
        libc::localtime_r(&seconds, parts.as_mut_ptr());
        libc::strftime(text.as_mut_ptr().cast(), text.len(), pattern.as_ptr(), parts.as_ptr())
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}

/// Such as `=5` or `s/a/b/`.
struct Modifier<'a> {
    name: &'a str,
    arguments: Vec<&'a str>,
}

#[derive(Clone, Copy)]
struct Expansion<'a> {
    variables: &'a dyn Variables,
    depth: usize,
    steps: &'a Cell<usize>,
}

impl Expansion<'_> {
    fn text(mut self, format: &str) -> Result<String> {
        self.depth += 1;
        self.steps.set(self.steps.get() + 1);
        ensure!(self.depth < MAX_DEPTH && self.steps.get() < MAX_STEPS, "the format has no end");
        let mut text = String::new();
        let mut rest = format;
        while let Some(start) = rest.find('#') {
            text += &rest[..start];
            let from_sign = &rest[start..];
            let mut after = from_sign[1..].chars();
            let letter = after.next();
            rest = after.as_str();
            match letter {
                Some('{') => {
                    let end = find_outside(rest, "}").context("a `#{` is not closed")?;
                    text += &self.braces(&rest[..end])?;
                    rest = &rest[end + 1..];
                }
                Some('(') => {
                    let end = closing_bracket(rest).context("a `#(` is not closed")?;
                    text += &self.variables.output_of(&self.text(&rest[..end])?)?;
                    rest = &rest[end + 1..];
                }
                // Whoever draws the text has yet to tell `##[` from a style.
                Some('#') if rest.trim_start_matches('#').starts_with('[') => text += "##",
                Some(escaped @ ('#' | ',' | '}')) => text.push(escaped),
                _ => match SHORT_NAMES.iter().find(|(short, _)| Some(*short) == letter) {
                    Some((_, name)) => text += &self.variables.get(name).unwrap_or_default(),
                    None => text += &from_sign[..from_sign.len() - rest.len()],
                },
            }
            ensure!(text.len() <= MAX_BYTES, "the format gives too much text");
        }
        Ok(text + rest)
    }

    /// What is between `#{` and `}`.
    fn braces(self, inside: &str) -> Result<String> {
        let (modifiers, body) = read_modifiers(inside).unwrap_or((Vec::new(), inside));
        let mut computed = None;
        for modifier in &modifiers {
            computed = self.compute(modifier, body)?.or(computed);
        }
        let mut value = match (computed, body.strip_prefix('?')) {
            (Some(value), _) => value,
            (None, Some(branches)) => self.choose(&split_at_commas(branches))?,
            (None, None) => self.value_of(body)?,
        };
        // tmux applies them in this order, however they are written.
        for name in ["t", "b", "d", "q", "E", "T", "s", "=", "p", "n", "w"] {
            for modifier in modifiers.iter().filter(|modifier| modifier.name == name) {
                value = self.modify(modifier, value)?;
                ensure!(value.len() <= MAX_BYTES, "the format gives too much text");
            }
        }
        Ok(value)
    }

    /// Of a variable's name, or of a format.
    fn value_of(self, body: &str) -> Result<String> {
        if body.contains("#{") {
            return self.text(body);
        }
        Ok(self.variables.get(body).unwrap_or_default())
    }

    /// From pairs of a condition and its result, and perhaps a last result.
    fn choose(self, branches: &[&str]) -> Result<String> {
        for pair in branches.chunks(2) {
            let [condition, result] = pair else { return self.text(pair[0]) };
            let holds = match self.variables.get(condition) {
                Some(value) => is_true(&value),
                None => self.text(condition).map(|it| it != *condition && is_true(&it))?,
            };
            if holds {
                return self.text(result);
            }
        }
        Ok(String::new())
    }

    /// None for a modifier that only changes a value.
    fn compute(
        self,
        Modifier { name, arguments }: &Modifier,
        body: &str,
    ) -> Result<Option<String>> {
        let operands = || -> Result<Vec<String>> {
            split_at_commas(body).into_iter().map(|part| self.text(part)).collect()
        };
        let pair = || -> Result<(String, String)> {
            let comma =
                find_outside(body, ",").with_context(|| format!("{name} needs two values"))?;
            Ok((self.text(&body[..comma])?, self.text(&body[comma + 1..])?))
        };
        let holds = match *name {
            "l" => return Ok(Some(body.to_owned())),
            "e" => {
                return pair()
                    .and_then(|(left, right)| calculate(arguments, &left, &right))
                    .map(Some);
            }
            "!" => !is_true(&self.text(body)?),
            "!!" => is_true(&self.text(body)?),
            "&&" => operands()?.iter().all(|value| is_true(value)),
            "||" => operands()?.iter().any(|value| is_true(value)),
            "==" | "!=" | "<" | ">" | "<=" | ">=" => {
                pair().map(|(left, right)| compare(name, &left, &right) == Some(true))?
            }
            "m" => {
                let (pattern, text) = pair()?;
                matches(&pattern, &text, arguments.first().unwrap_or(&""))?
            }
            "a" | "c" | "C" | "L" | "N" | "P" | "R" | "S" | "W" => {
                bail!("the format modifier {name} is not supported")
            }
            _ => return Ok(None),
        };
        Ok(Some(u8::from(holds).to_string()))
    }

    fn modify(self, Modifier { name, arguments }: &Modifier, value: String) -> Result<String> {
        let argument = |index: usize| self.text(arguments.get(index).unwrap_or(&""));
        let width = || anyhow::Ok(argument(0)?.parse::<isize>().unwrap_or(0));
        Ok(match *name {
            "t" => {
                let Ok(seconds) = value.parse::<u32>() else { return Ok(String::new()) };
                let pattern = match argument(0)?.as_str() {
                    "f" => argument(1)?.replace("#:", ":"),
                    "" => "%a %b %e %H:%M:%S %Y".into(),
                    other => bail!("the format modifier t/{other} is not supported"),
                };
                with_time(&pattern, UNIX_EPOCH + std::time::Duration::from_secs(seconds.into()))
            }
            "b" | "d" if value.is_empty() || value == "/" => value,
            "b" => value.trim_end_matches('/').rsplit('/').next().unwrap_or_default().into(),
            "d" => match value.trim_end_matches('/').rsplit_once('/') {
                Some(("", _)) => "/".into(),
                Some((directory, _)) => directory.into(),
                None => ".".into(),
            },
            "q" if matches!(arguments[..], ["h" | "e"]) => value.replace('#', "##"),
            "q" => escape_for_shell(&value),
            "E" => self.text(&value)?,
            "T" => self.text(&with_time(&value, SystemTime::now()))?,
            "s" => substitute(&regex(&argument(0)?, &argument(2)?)?, &argument(1)?, &value)?,
            "=" => shorten(value, width()?, &argument(1)?),
            "p" => {
                let width = width()?;
                let missing = width.unsigned_abs().min(MAX_PADDING).saturating_sub(value.width());
                let padding = " ".repeat(missing);
                if width < 0 { padding + &value } else { value + &padding }
            }
            "n" => value.len().to_string(),
            _ => value.width().to_string(),
        })
    }
}

/// Where one of `signs` is, outside nested formats and not escaped by `#`.
fn find_outside(text: &str, signs: &str) -> Option<usize> {
    let mut depth = 0;
    let mut letters = text.char_indices().peekable();
    while let Some((index, letter)) = letters.next() {
        if letter == '#'
            && let Some((_, next)) = letters.next_if(|(_, next)| ",#{}:".contains(*next))
        {
            depth += usize::from(next == '{');
        } else if depth == 0 && signs.contains(letter) {
            return Some(index);
        } else if letter == '}' {
            depth = depth.saturating_sub(1);
        }
    }
    None
}

fn closing_bracket(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0
    })
}

fn split_at_commas(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some(comma) = find_outside(text, ",") {
        parts.push(&text[..comma]);
        text = &text[comma + 1..];
    }
    parts.push(text);
    parts
}

/// The modifiers before a colon, and what follows it. None if there are none.
fn read_modifiers(mut text: &str) -> Option<(Vec<Modifier<'_>>, &str)> {
    const BARE: &str = "|| && != == <= >= !! l a b c d n w E T S W P L R ! < >";
    let is_over = |rest: &str| rest.starts_with([';', ':']);
    let mut modifiers = Vec::new();
    loop {
        let bare = BARE.split(' ').find(|name| text.strip_prefix(name).is_some_and(is_over));
        let name = bare.or(text.get(..1).filter(|name| "mCNSWPLst=peq".contains(name)))?;
        text = &text[name.len()..];
        let mut arguments = Vec::new();
        match text.chars().next()? {
            ';' | ':' => {}
            divider if divider.is_ascii_punctuation() && !"-#".contains(divider) => {
                while !is_over(text) {
                    text = &text[1..];
                    let end = find_outside(text, &format!("{divider};:"))?;
                    arguments.extend((end > 0 || !is_over(text)).then(|| &text[..end]));
                    text = &text[end..];
                }
            }
            _ => {
                let (argument, rest) = text.split_at(find_outside(text, ";:")?);
                arguments.push(argument);
                text = rest;
            }
        }
        modifiers.push(Modifier { name, arguments });
        if let Some(body) = text.strip_prefix(':') {
            return Some((modifiers, body));
        }
        text = &text[1..];
    }
}

fn compare<T: PartialOrd>(operator: &str, left: &T, right: &T) -> Option<bool> {
    Some(match operator {
        "==" => left == right,
        "!=" => left != right,
        "<" => left < right,
        ">" => left > right,
        "<=" => left <= right,
        ">=" => left >= right,
        _ => return None,
    })
}

/// `arguments` are the operator, `f` for fractions, and their number of digits.
fn calculate(arguments: &[&str], left: &str, right: &str) -> Result<String> {
    let has_fractions = arguments.get(1).is_some_and(|flags| flags.contains('f'));
    let rounded = |number: f64| if has_fractions { number } else { number.trunc() + 0.0 };
    let number = |text: &str| if text.is_empty() { Ok(0.0) } else { text.parse().map(rounded) };
    let (Ok(left), Ok(right)) = (number(left), number(right)) else { return Ok(String::new()) };
    let result = match *arguments.first().unwrap_or(&"") {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        "m" | "%" | "%%" => left % right,
        other => {
            let holds = compare(other, &left, &right);
            u8::from(holds.with_context(|| format!("there is no operator `{other}`"))?).into()
        }
    };
    let digits = arguments.get(2).and_then(|digits| digits.parse::<u8>().ok());
    let digits = digits.map_or(if has_fractions { 2 } else { 0 }, usize::from);
    Ok(format!("{:.digits$}", rounded(result)))
}

fn regex(pattern: &str, flags: &str) -> Result<Regex> {
    let syntax = syntax::Config::new().case_insensitive(flags.contains('i'));
    let built = Regex::builder().syntax(syntax).build(pattern);
    built.with_context(|| format!("`{pattern}` is no regular expression"))
}

fn matches(pattern: &str, text: &str, flags: &str) -> Result<bool> {
    if flags.contains('r') {
        return Ok(regex(pattern, flags)?.is_match(text));
    }
    let options = glob::MatchOptions { case_sensitive: !flags.contains('i'), ..Default::default() };
    Ok(glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(text, options)))
}

/// In `replacement`, `\1` is the first group.
fn substitute(pattern: &Regex, replacement: &str, text: &str) -> Result<String> {
    let ours = (0..10).fold(replacement.replace('$', "$$"), |ours, group| {
        ours.replace(&format!("\\{group}"), &format!("${{{group}}}"))
    });
    let mut result = String::new();
    let mut done = 0;
    for groups in pattern.captures_iter(text) {
        let Some(found) = groups.get_match() else { continue };
        result += &text[done..found.start()];
        groups.interpolate_string_into(text, &ours, &mut result);
        done = found.end();
        ensure!(result.len() <= MAX_BYTES, "the format gives too much text");
    }
    Ok(result + &text[done..])
}

fn escape_for_shell(text: &str) -> String {
    let is_special = |letter: char| "|&;<>()$`\\\"'*?[# =%".contains(letter);
    let escaped = |letter| is_special(letter).then_some('\\').into_iter().chain([letter]);
    text.chars().flat_map(escaped).collect()
}

/// Keeps the start, or with a negative `width` the end.
fn shorten(text: String, width: isize, marker: &str) -> String {
    if width == 0 || text.width() <= width.unsigned_abs() {
        return text;
    }
    let mut used = 0;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used <= width.unsigned_abs()
    };
    if width > 0 {
        return text.chars().take_while(fits).chain(marker.chars()).collect();
    }
    let kept: usize = text.chars().rev().take_while(fits).map(char::len_utf8).sum();
    format!("{marker}{}", &text[text.len() - kept..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(format: &str) -> Result<String> {
        let known = [
            ("session_name", "work"),
            ("pane_title", "#{session_name}"),
            ("path", "/a/b c"),
            ("on", "1"),
            ("off", "0"),
            ("@loop", "#{E:@loop}#{E:@loop}"),
        ];
        expand(format, &|name: &str| Some(known.iter().find(|it| it.0 == name)?.1.to_owned()))
    }

    #[test]
    fn formats_give_what_tmux_gives() {
        for (format, wanted) in [
            ("#S:#{session_name}#{nope} ## #, #x #[bold] #", "work:work # , #x #[bold] #"),
            ("#T #{E:pane_title}", "#{session_name} work"),
            ("#{?on,a#,b,c}#{?off,a,#S}#{?nope,a}#{?off,a,on,b,c}", "a,bworkb"),
            ("#{?#{==:#S,work},y,n}#{!=:a,a}#{<:a,b}#{!:#{off}}", "y011"),
            ("#{&&:#{on},#{off}}#{||:#{off},#{on}}", "01"),
            ("#{m:w*k,#S}#{m/ri:^W.r,#S}#{m:x*,#S}", "110"),
            ("#{b:path} #{d:path} #{q:path} #{n:path}", r"b c /a /a/b\ c 6"),
            ("#{=2:session_name} #{=/-2/…:session_name} #{p-6:session_name}", "wo …rk   work"),
            (r"#{s/o(.)/\1$/:session_name} #{s|/a||;=2:path}", "wr$k /b"),
            ("#{e|+:2,3} #{e|/|f|1:1,4} #{e|>:10,9} #{l:#S}", "5 0.2 1 #S"),
        ] {
            assert_eq!(expanded(format).unwrap(), wanted, "{format}");
        }
    }

    #[test]
    fn what_cannot_be_expanded_is_named() {
        for (format, cause) in [
            ("#{W:#I}", "modifier W"),
            ("#(date)", "#(date)"),
            ("#{a", "not closed"),
            ("#{E:@loop}", "no end"),
        ] {
            assert!(expanded(format).unwrap_err().to_string().contains(cause), "{format}");
        }
    }
}
