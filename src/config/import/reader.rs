//! Reads tmux.conf into the commands that would take effect: with its conditions decided and the files
//! that it sources in their places.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Translation, condition};
use crate::command::tmux::Invocation;
use crate::command::tmux::syntax::{self, Statement};
use crate::config::expand_home;
use crate::store;
use crate::term::inert;

const MAX_FILE: u64 = 1 << 20;
const MAX_FILES: usize = 100;
/// Of conditions and sourced files within each other.
pub const MAX_DEPTH: usize = 16;
/// Of a word with its variables filled in.
const MAX_WORD: usize = 64 << 10;
/// Below a condition, for the line on which a branch begins.
const MAX_SEARCHED_LINES: usize = 200;
/// Of a line in the report.
const SHOWN_CHARACTERS: usize = 120;

/// One command of a file.
#[derive(Debug, Clone)]
pub struct Line {
    /// Its place among the commands of all the files.
    pub rank: usize,
    file: PathBuf,
    number: usize,
    /// As they are written.
    pub words: Vec<String>,
    /// Those that the file has set above it.
    pub variables: Rc<Variables>,
}

#[derive(Debug, Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Any other `$NAME` stays, since it may be meant for a shell, or hold a secret.
    pub fn fill(&self, word: &str) -> String {
        fill_with(word, |name| self.get(name).map(Into::into))
    }

    /// A path, which may also have `~` and the variables of the environment.
    pub fn path(&self, word: &str, base: &Path) -> PathBuf {
        let filled = fill_with(&self.fill(word), |name| std::env::var(name).ok());
        expand_home(Path::new(&filled), base)
    }
}

pub fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The name in a word that is only `$NAME` or `${NAME}`.
pub fn variable_name(word: &str) -> Option<&str> {
    let name = word.strip_prefix('$')?;
    let name = name.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(name);
    (!name.is_empty() && name.chars().all(is_in_name)).then_some(name)
}

fn fill_with(word: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut parts = word.split('$');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let braced = part.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, rest) =
            braced.unwrap_or(part.split_at(part.find(|it| !is_in_name(it)).unwrap_or(part.len())));
        match value_of(name).filter(|value| filled.len() + value.len() <= MAX_WORD) {
            Some(value) => filled += &(value + rest),
            None => filled += &format!("${part}"),
        }
    }
    filled
}

impl Line {
    /// A command that this one stands for.
    pub fn meaning(&self, words: Vec<String>) -> Self {
        Self { words, ..self.clone() }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |word: &String| match word.as_str() {
            ";" => "\\;".into(),
            _ if word.contains('\'') => format!("\"{word}\""),
            _ => syntax::quote(word),
        };
        let whole = self.words.iter().map(quoted).collect::<Vec<_>>().join(" ");
        let whole = inert::line(&whole.split_whitespace().collect::<Vec<_>>().join(" "));
        let shown: String = whole.chars().take(SHOWN_CHARACTERS).collect();
        let more = if shown.len() < whole.len() { "…" } else { "" };
        let name = self.file.file_name().unwrap_or_default().display();
        write!(formatter, "{name}:{}: {shown}{more}", self.number)
    }
}

/// What cannot be followed is left out of `translation`.
pub fn read(files: &[PathBuf], translation: &mut Translation) -> Result<Vec<Line>> {
    let mut reader = Reader {
        translation,
        lines: Vec::new(),
        variables: Default::default(),
        open: Vec::new(),
        files_read: 0,
        last_rank: 0,
    };
    files.iter().try_for_each(|file| reader.file(file, 0))?;
    Ok(reader.lines)
}

/// Whether commands take effect where they stand.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Taken,
    Skipped,
    Undecided,
}

impl Reach {
    /// Within a condition that holds, does not, or cannot be decided.
    fn within(self, holds: Option<bool>) -> Self {
        match (self, holds) {
            (Self::Skipped, _) | (_, Some(false)) => Self::Skipped,
            (_, None) => Self::Undecided,
            (_, Some(true)) => self,
        }
    }
}

/// Where some commands are written.
#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a Path,
    text: &'a str,
    /// How many of its lines are above them.
    offset: usize,
    depth: usize,
    reach: Reach,
}

struct Reader<'a> {
    translation: &'a mut Translation,
    lines: Vec<Line>,
    variables: Rc<Variables>,
    /// The files that are being read.
    open: Vec<PathBuf>,
    files_read: usize,
    last_rank: usize,
}

impl Reader<'_> {
    fn file(&mut self, file: &Path, depth: usize) -> Result<()> {
        let cannot_read = || format!("cannot read {}", file.display());
        let real = file.canonicalize().with_context(cannot_read)?;
        ensure!(!self.open.contains(&real), "{} sources itself", file.display());
        self.files_read += 1;
        ensure!(self.files_read <= MAX_FILES, "at most {MAX_FILES} files are read");
        let bytes = store::read_within(file, MAX_FILE).with_context(cannot_read)?;
        ensure!(!bytes.contains(&0), "{} is not UTF-8 text", file.display());
        let text = &String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        let statements = syntax::split(text)
            .map_err(|error| anyhow!("{}:{}: {error}", file.display(), error.line))?;
        self.open.push(real);
        self.statements(statements, Place { file, text, offset: 0, depth, reach: Reach::Taken });
        self.open.pop();
        Ok(())
    }

    fn statements(&mut self, statements: Vec<Statement>, place: Place) {
        // For each open `%if`: the reach of its present branch, and that of the branches after it.
        let mut branches: Vec<(Reach, Reach)> = Vec::new();
        for Statement { line, words } in statements {
            let reach = branches.last().map_or(place.reach, |(present, _)| *present);
            let branch = |outer: Reach| {
                let holds = words.get(1).and_then(|it| condition::of_format(it, &self.variables));
                (outer.within(holds), outer.within(holds.map(|holds| !holds)))
            };
            match (words[0].as_str(), words.len(), branches.last_mut()) {
                ("%if", 2, _) => branches.push(branch(reach)),
                ("%elif", 2, Some(open)) => *open = branch(open.1),
                ("%else", 1, Some(open)) => *open = (open.1, Reach::Skipped),
                ("%endif", 1, Some(_)) => _ = branches.pop(),
                _ => {
                    self.last_rank += 1;
                    let line = Line {
                        rank: self.last_rank,
                        file: place.file.into(),
                        number: place.offset + line,
                        words,
                        variables: self.variables.clone(),
                    };
                    if let Err(error) = self.command(&line, Place { reach, ..place }) {
                        self.translation.leave_out(&line, format!("{error:#}"));
                    }
                }
            }
        }
    }

    fn command(&mut self, line: &Line, place: Place) -> Result<()> {
        ensure!(place.depth < MAX_DEPTH, "it is within too many conditions and files");
        let invocation = Invocation::read(&line.words);
        if let Ok(invocation) = &invocation
            && invocation.name == "if-shell"
        {
            return self.condition(invocation, line, place);
        }
        ensure!(place.reach != Reach::Skipped, "its condition does not hold here");
        ensure!(
            place.reach != Reach::Undecided,
            "its condition cannot be decided without running it"
        );
        if let [assignment] | [_, assignment] = &line.words[..]
            && (line.words.len() == 1 || line.words[0] == "%hidden")
            && let Some((name, value)) = assignment.split_once('=')
            && name.chars().all(is_in_name)
        {
            let value = self.variables.fill(value);
            Rc::make_mut(&mut self.variables).0.insert(name.into(), value);
            return Ok(());
        }
        match invocation? {
            source if source.name == "source-file" => self.source(&source, line, place),
            _ => {
                self.lines.push(line.clone());
                Ok(())
            }
        }
    }

    fn condition(&mut self, invocation: &Invocation, line: &Line, place: Place) -> Result<()> {
        let test = &invocation.words[0];
        let holds = match invocation.has('F') {
            true => condition::of_format(test, &self.variables),
            false => condition::of_shell(test, &self.variables),
        };
        let mut offset = line.number - 1;
        for (text, holds) in invocation.words[1..].iter().zip([holds, holds.map(|it| !it)]) {
            let start = text.lines().next().unwrap_or_default().trim();
            let mut below = place.text.lines().skip(offset).take(MAX_SEARCHED_LINES);
            offset += below.position(|written| written.contains(start)).unwrap_or(0);
            let reach = place.reach.within(holds);
            self.statements(
                syntax::split(text)?,
                Place { offset, depth: place.depth + 1, reach, ..place },
            );
        }
        Ok(())
    }

    fn source(&mut self, invocation: &Invocation, line: &Line, place: Place) -> Result<()> {
        ensure!(!invocation.has('n'), "with -n, tmux only checks the file");
        let beside = place.file.parent().unwrap_or(place.file);
        for word in &invocation.words {
            let word = word.replace("#{d:current_file}", &beside.to_string_lossy());
            let path = self.variables.path(&word.replace("#{HOME}", "~"), beside);
            let found = glob::glob(&path.to_string_lossy()).into_iter().flatten().flatten();
            let mut files: Vec<_> = found.collect();
            if files.is_empty() {
                files.push(path);
            }
            for file in files {
                if let Err(error) = self.file(&file, place.depth + 1) {
                    self.translation.leave_out(line, format!("{error:#}"));
                }
            }
        }
        Ok(())
    }
}
