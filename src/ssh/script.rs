//! Text on its way to a host's `sh`, and back.
//!
//! sshd gives a command to the user's login shell, whose quoting is unknown. So the command is
//! always the same few words, and the script itself follows on standard input.

use std::fmt::Write;
use std::hash::{BuildHasher, RandomState};

const COMMON: &str = include_str!("../../assets/remote/common.sh");
const MAX_PATH: usize = 4096;

/// Sixteen hexadecimal digits that nobody can foresee.
pub fn token() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

pub fn is_token(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Means the same to sh, csh, fish and nu.
pub(super) fn bootstrap(marker: &str) -> String {
    format!(r#"exec /bin/sh -c 'echo; echo {marker}; read -r s; eval "$(printf %b "$s")"'"#)
}

/// The one line that the bootstrap reads.
pub(super) fn line(script: &str) -> Vec<u8> {
    encode(&format!("{COMMON}{script}"))
}

/// For `read -r` and `printf %b`.
pub(super) fn encode(text: &str) -> Vec<u8> {
    let mut line = String::new();
    for byte in text.bytes() {
        match byte {
            b'\\' => line.push_str(r"\\"),
            b' '..=b'~' => line.push(byte.into()),
            _ => _ = write!(line, "\\0{byte:03o}"),
        }
    }
    (line + "\n").into_bytes()
}

/// One word for `sh`.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Lines that set these variables.
pub fn variables(pairs: &[(&str, &str)]) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={}\n", quote(value))).collect()
}

/// A function `write_files` that makes these files below the current directory.
pub fn files(files: &[(String, String)]) -> String {
    let calls = files.iter().map(|(name, text)| format!("put {} &&\n", join([name, text])));
    format!("write_files() {{\n{}:\n}}\n", calls.collect::<String>())
}

/// The first word of the fact that has this name.
pub fn said<'a>(facts: &'a [Vec<String>], name: &str) -> Option<&'a str> {
    facts.iter().find(|fact| fact.first().is_some_and(|it| it == name))?.get(1).map(String::as_str)
}

/// Whether what a host has said can be an absolute path.
pub fn is_path(text: &str) -> bool {
    text.starts_with('/') && text.len() <= MAX_PATH
}

/// A line written by `say`: words that end in NUL, with any line feed in them as 0x01.
pub(super) fn words(line: &[u8]) -> Vec<String> {
    let line = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line));
    line.split_terminator('\0').map(|word| word.replace('\x01', "\n")).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn any_text_goes_through_a_shell_and_comes_back() {
        let given = ["a b", "it's \"$HOME\" `id` \\n \\c %s !x", "two\nlines\n", "-n", "", "é中1"];
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &bootstrap("mark")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        shell.stdin.take().unwrap().write_all(&line(&format!("say {}", join(given)))).unwrap();
        let output = shell.wait_with_output().unwrap().stdout;
        assert_eq!(words(output.strip_prefix(b"\nmark\n").unwrap()), given);
    }
}
