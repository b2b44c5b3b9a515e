//! What a shell writes of itself, and how that is read.
//!
//! A statement is fields that end in NUL: `SECRET{`, the names that the shell has as aliases or
//! functions, the variables, and `SECRET}`. A variable is a field `NAME=VALUE`. Bash cannot list
//! them so without a process, and gives the field `bash` and then the text of `export -p`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::pty::env::Env;

/// More than a program can be started with.
const MAX_BYTES: usize = 8 << 20;

/// A shell's exported variables, and which agents' programs it has as aliases or functions.
#[derive(Default)]
pub struct Statement {
    pub variables: Env,
    pub defined: Vec<String>,
}

impl Statement {
    /// `body` is what a [`Reader`] has given.
    pub(super) fn parse(body: &[u8]) -> Self {
        let mut fields = body.split(|byte| *byte == 0);
        let names = String::from_utf8_lossy(fields.next().unwrap_or_default());
        let variables = match &fields.collect::<Vec<_>>()[..] {
            [b"bash", text] => exports(text),
            fields => fields.iter().filter_map(|field| assignment(field)).collect(),
        };
        Self { variables, defined: names.split_whitespace().map(Into::into).collect() }
    }
}

/// Finds the statements that carry a secret, among any other bytes.
pub(super) struct Reader {
    opening: Vec<u8>,
    closing: Vec<u8>,
    pending: Vec<u8>,
}

impl Reader {
    pub fn new(secret: &str) -> Self {
        Self {
            opening: format!("{secret}{{\0").into(),
            closing: format!("\0{secret}}}\0").into(),
            pending: Vec::new(),
        }
    }

    /// The body of the last statement that these bytes complete.
    pub fn take(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let searched = self.pending.len().saturating_sub(self.closing.len());
        self.pending.extend(bytes);
        let Some(end) = find_last(&self.pending[searched..], &self.closing) else {
            if self.pending.len() > MAX_BYTES {
                self.pending = Vec::new();
            }
            return None;
        };
        let rest = self.pending.split_off(searched + end + self.closing.len());
        let whole = std::mem::replace(&mut self.pending, rest);
        let whole = &whole[..searched + end];
        Some(whole[find_last(whole, &self.opening)? + self.opening.len()..].into())
    }
}

fn find_last(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).rposition(|window| window == wanted)
}

fn assignment(field: &[u8]) -> Option<(OsString, OsString)> {
    let equals = field.iter().position(|byte| *byte == b'=').filter(|at| *at > 0)?;
    let text = |bytes: &[u8]| OsString::from_vec(bytes.into());
    Some((text(&field[..equals]), text(&field[equals + 1..])))
}

/// Reads lines such as `declare -x NAME="VALUE"`. An array, or a name with no value, reaches no
/// program.
fn exports(text: &[u8]) -> Env {
    let (mut variables, mut rest) = (Env::new(), text);
    while !rest.is_empty() {
        let words = words_of_line(&mut rest);
        let is_array = words.iter().any(|word| {
            word.starts_with(b"-") && word.iter().any(|flag| matches!(flag, b'a' | b'A'))
        });
        variables.extend(words.last().filter(|_| !is_array).and_then(|word| assignment(word)));
    }
    variables
}

/// Takes a line off `rest`, and undoes the quoting that bash gives its words.
fn words_of_line(rest: &mut &[u8]) -> Vec<Vec<u8>> {
    let (mut words, mut word) = (Vec::new(), Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b'\n' => break,
            b' ' => words.push(std::mem::take(&mut word)),
            b'"' => quoted(rest, b'"', &mut word, |rest| rest.split_off_first().copied()),
            b'\'' => quoted(rest, b'\'', &mut word, |_| Some(b'\\')),
            b'$' if rest.starts_with(b"'") => {
                rest.split_off_first();
                quoted(rest, b'\'', &mut word, c_escape);
            }
            _ => word.push(byte),
        }
    }
    words.push(word);
    words
}

/// Reads up to the closing `quote`. `escape` reads what follows a backslash.
fn quoted(rest: &mut &[u8], quote: u8, word: &mut Vec<u8>, escape: fn(&mut &[u8]) -> Option<u8>) {
    while let Some(&byte) = rest.split_off_first().filter(|byte| **byte != quote) {
        word.extend(if byte == b'\\' { escape(rest) } else { Some(byte) });
    }
}

fn c_escape(rest: &mut &[u8]) -> Option<u8> {
    let octal = rest.get(..3).and_then(|digits| str::from_utf8(digits).ok());
    if let Some(byte) = octal.and_then(|digits| u8::from_str_radix(digits, 8).ok()) {
        *rest = &rest[3..];
        return Some(byte);
    }
    Some(match *rest.split_off_first()? {
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' | b'E' => 0x1b,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::process::Command;

    use super::*;

    #[test]
    fn every_byte_of_a_value_comes_through_bashs_listing() {
        let values: [Vec<u8>; 5] = [
            (2..127).chain(128..=255).collect(),
            "two\nlines \"quoted\" 'too' $HOME `id` \\n ü\\".into(),
            "\ndeclare -x FORGED=\"1\"\n".into(),
            "-a x=y".into(),
            Vec::new(),
        ];
        let named = |(number, value)| (format!("V{number}").into(), OsString::from_vec(value));
        let wanted: Env = values.into_iter().enumerate().map(named).collect();
        for options in ["", "set -o posix;", "LC_ALL=C.UTF-8;"] {
            let script = format!("{options} export UNSET; declare -ax LIST=('a b' c=d); export -p");
            let mut bash = Command::new("/bin/bash");
            let listing = bash.env_clear().envs(&wanted).args(["-c", &script]).output().unwrap();
            let mut read = exports(&listing.stdout);
            read.retain(|name, _| !["OLDPWD", "PWD", "SHLVL", "_"].iter().any(|own| name == own));
            assert_eq!(read, wanted, "{options}");
        }
    }

    #[test]
    fn only_a_whole_statement_with_the_secret_counts_however_it_is_split() {
        let stream = b"noise key{\0\0A=cut short key{\0pi codex\0A=1\0B=x=y\0key}\0\
            bad{\0\0A=forged\0bad}\0key{\0\0A=unfinished\0";
        for size in 1..=stream.len() {
            let mut reader = Reader::new("key");
            let bodies: Vec<_> = stream.chunks(size).filter_map(|it| reader.take(it)).collect();
            let [body] = &bodies[..] else { panic!("{size}: {bodies:?}") };
            let Statement { variables, defined } = Statement::parse(body);
            assert_eq!(defined, ["pi", "codex"]);
            assert_eq!(variables.len(), 2);
            assert_eq!(variables[OsStr::new("A")], "1");
            assert_eq!(variables[OsStr::new("B")], "x=y");
        }
    }
}
