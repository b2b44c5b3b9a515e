//! Making paths that lead to the user's checkout lead to a worktree, in links, files and commands.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// What can come before and after a path in a text.
const BEFORE: &[u8] = b" \t\r\n\"'`=:;,([{<>|&!@";
const AFTER: &[u8] = b"/ \t\r\n\"'`:;,)]}<>|&\\";
/// Some kernels read no more of a `#!` line.
const MAX_INTERPRETER_LINE: usize = 127;

/// Places, and where each has gone.
#[derive(Debug, Clone, Default)]
pub struct Relocation {
    /// The longest first.
    moves: Vec<(PathBuf, PathBuf)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Quote {
    None,
    Single,
    Double,
    Comment,
}

impl Relocation {
    /// `from` is a path, or another way to write one.
    pub fn add(&mut self, from: impl Into<PathBuf>, to: impl Into<PathBuf>) {
        self.moves.push((from.into(), to.into()));
        self.moves.sort_by_key(|(from, _)| std::cmp::Reverse(from.as_os_str().len()));
    }

    /// Where an absolute path leads now, even if it is written through a link.
    pub fn path(&self, path: &Path) -> PathBuf {
        let through_links = || {
            let mut above = path.ancestors().skip(1);
            let (above, real) = above.find_map(|it| Some((it, it.canonicalize().ok()?)))?;
            self.moved(&real.join(path.strip_prefix(above).ok()?))
        };
        self.moved(path).or_else(through_links).unwrap_or_else(|| path.into())
    }

    fn moved(&self, path: &Path) -> Option<PathBuf> {
        let path = normalize(path);
        self.moves.iter().find_map(|(from, to)| {
            Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
        })
    }

    /// What a copy of the link `original` must say at `place`.
    pub fn link(&self, original: &Path, place: &Path) -> io::Result<PathBuf> {
        let written = fs::read_link(original)?;
        let from = |link: &Path| normalize(&link.parent().unwrap_or(link).join(&written));
        if written.is_absolute() {
            return Ok(self.path(&written));
        }
        let target = self.path(&from(original));
        Ok(if from(place) == target { written } else { target })
    }

    pub fn text(&self, text: &[u8]) -> Vec<u8> {
        self.replace(text, |_, to| to.into())
    }

    /// The same, for a file that may be a script.
    pub fn file(&self, text: &[u8]) -> Vec<u8> {
        let (first, rest) = text.split_at(text.iter().position(|it| *it == b'\n').unwrap_or(0));
        let Some(interpreter) = first.strip_prefix(b"#!") else { return self.text(text) };
        let mut moves = self.moves.iter();
        let moved = moves.find(|(from, _)| is_at(interpreter, 0, bytes(from)));
        let Some((from, to)) = moved else { return self.text(text) };
        let tail = &interpreter[bytes(from).len()..];
        let fits = bytes(to).len() + tail.len() + 2 <= MAX_INTERPRETER_LINE
            && !bytes(to).iter().any(u8::is_ascii_whitespace);
        if fits || !tail.windows(7).any(|it| it == b"/python") {
            return self.text(text);
        }
        // The shell runs the second line, which Python takes for a string.
        let program = quoted(bytes(to), Quote::None);
        let start = [b"#!/bin/sh\n'''exec' ", &program[..], tail, b" \"$0\" \"$@\"\n' '''"];
        [start.concat(), self.text(rest)].concat()
    }

    /// The same, for a shell: the new path is quoted as its place in the text requires.
    pub fn shell(&self, text: &[u8]) -> Vec<u8> {
        self.replace(text, |before, to| quoted(to, quote_after(before)))
    }

    /// `written` is given the text before a place, and its new path.
    fn replace(&self, text: &[u8], written: impl Fn(&[u8], &[u8]) -> Vec<u8>) -> Vec<u8> {
        let (mut result, mut at) = (Vec::with_capacity(text.len()), 0);
        while at < text.len() {
            match self.moves.iter().find(|(from, _)| is_at(text, at, bytes(from))) {
                Some((from, to)) => {
                    result.extend(written(&text[..at], bytes(to)));
                    at += bytes(from).len();
                }
                None => {
                    result.push(text[at]);
                    at += 1;
                }
            }
        }
        result
    }
}

/// Whether a path that is `place`, or lies inside it, begins at `at`.
fn is_at(text: &[u8], at: usize, place: &[u8]) -> bool {
    let Some(after) = text[at..].strip_prefix(place) else { return false };
    let is_start = |before: &[u8]| before.last().is_none_or(|byte| BEFORE.contains(byte));
    let begins = match &text[..at] {
        // An option with its value, such as `-I/usr/include`.
        [before @ .., b'-', letter] if letter.is_ascii_alphabetic() => is_start(before),
        before => is_start(before) || before.ends_with(b"://"),
    };
    let is_end = |after: &[u8]| after.first().is_none_or(|byte| AFTER.contains(byte));
    let leads_out = after.strip_prefix(b"/..").is_some_and(is_end);
    begins && is_end(after) && !leads_out && !names_sibling(place, after)
}

/// Whether `place` is only the start of another name, as `app` is of `app copy`.
fn names_sibling(place: &[u8], after: &[u8]) -> bool {
    let name = after.split(|byte| b"/:\"'\n".contains(byte)).next().unwrap_or_default();
    name.starts_with(b" ") && Path::new(OsStr::from_bytes(&[place, name].concat())).exists()
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Without `.` and `..`, by its text alone.
fn normalize(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = result.pop(),
            Component::CurDir => {}
            part => result.push(part),
        }
    }
    result
}

/// The quote that is open at the end of a shell's text.
fn quote_after(text: &[u8]) -> Quote {
    let (mut quote, mut at) = (Quote::None, 0);
    while let Some(byte) = text.get(at) {
        match (quote, byte) {
            (Quote::None | Quote::Double, b'\\') => at += 1,
            (Quote::None, b'\'') => quote = Quote::Single,
            (Quote::None, b'"') => quote = Quote::Double,
            (Quote::None, b'#') if text[..at].last().is_none_or(u8::is_ascii_whitespace) => {
                quote = Quote::Comment
            }
            (Quote::Single, b'\'') | (Quote::Double, b'"') | (Quote::Comment, b'\n') => {
                quote = Quote::None
            }
            _ => {}
        }
        at += 1;
    }
    quote
}

/// `path`, written so that a shell takes it as it is inside `quote`.
fn quoted(path: &[u8], quote: Quote) -> Vec<u8> {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte) || *byte > 127;
    if quote == Quote::None && !path.iter().all(is_plain) {
        return [b"\"", &quoted(path, Quote::Double)[..], b"\""].concat();
    }
    let escaped = path.iter().flat_map(|byte| match (quote, byte) {
        (Quote::Single, b'\'') => b"'\\''".to_vec(),
        (Quote::Double, b'"' | b'$' | b'`' | b'\\') => vec![b'\\', *byte],
        _ => vec![*byte],
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moving(to: &str) -> Relocation {
        let mut relocation = Relocation::default();
        relocation.add("/src/app", to);
        relocation
    }

    fn string(bytes: Vec<u8>) -> String {
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn only_whole_paths_are_replaced() {
        let text = |text: &str| string(moving("/new").text(text.as_bytes()));
        for same in [
            "/src/app2",
            "/src/app-old/x",
            "/src/app.git",
            "/mnt/src/app",
            "./src/app",
            "$ROOT/src/app",
            "${ROOT}/src/app",
            "http://host/src/app",
            "/src/app/../lib",
            "/src/appé",
        ] {
            assert_eq!(text(same), same);
        }
        for form in ["@", "@/bin:/bin:@", "-I@/include -L@", "file://@/x", "{'a': '@'}", "@/..x"] {
            assert_eq!(text(&form.replace('@', "/src/app")), form.replace('@', "/new"));
        }
    }

    #[test]
    fn a_shell_reads_the_new_path_as_one_word() {
        let to = "/it's a \"$new\" `place`";
        let script = "# don't\nprintf '%s\\n' /src/app/x '/src/app/x' \"/src/app/x\"";
        let script = string(moving(to).shell(script.as_bytes()));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(string(output.stdout), format!("{to}/x\n").repeat(3));
    }

    #[test]
    fn an_interpreter_that_no_longer_fits_its_line_is_started_by_the_shell() {
        let script = b"#!/src/app/.venv/bin/python -E\nimport sys\n";
        assert_eq!(moving("/new").file(script), b"#!/new/.venv/bin/python -E\nimport sys\n");
        assert_eq!(
            string(moving("/a b").file(script)),
            "#!/bin/sh\n'''exec' \"/a b\"/.venv/bin/python -E \"$0\" \"$@\"\n' '''\nimport sys\n"
        );
    }
}
