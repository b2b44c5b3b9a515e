//! Splitting tmux's text, or its arguments, into commands and words.
//!
//! `$NAME` and `~` stay as they are written.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

/// One command, or a directive such as `%if`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement {
    /// Where it begins, counted from 1.
    pub line: usize,
    /// Without their quotes. A block in braces is one word: the text inside, to be split in turn.
    pub words: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError {
    pub line: usize,
    pub cause: &'static str,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.cause)
    }
}

impl std::error::Error for SyntaxError {}

/// The commands of a line or of a whole file.
pub fn split(text: &str) -> Result<Vec<Statement>, SyntaxError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut reader = Reader { rest: text.chars().peekable(), line: 1, taken: String::new() };
    let mut statements = Vec::new();
    let mut current = Statement { line: 1, words: Vec::new() };
    while let Some((line, token)) = reader.token(current.words.is_empty())? {
        let word = match token {
            Token::Word(word) => word,
            Token::Open => reader.block(line)?,
            Token::Close => return Err(SyntaxError { line, cause: "a `}` closes nothing" }),
            Token::End => {
                statements.push(Statement { words: std::mem::take(&mut current.words), ..current });
                continue;
            }
        };
        if current.words.is_empty() {
            current.line = line;
        }
        current.words.push(word);
    }
    statements.push(current);
    statements.retain(|statement| !statement.words.is_empty());
    Ok(statements)
}

/// The commands among a program's arguments, or among those of `bind-key`. A `;` at the end of a
/// word ends a command, and `\;` there is a semicolon.
pub fn split_arguments(words: &[String]) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    let mut current = Vec::new();
    for word in words {
        match word.strip_suffix(';') {
            None => current.push(word.clone()),
            Some(start) if let Some(start) = start.strip_suffix('\\') => {
                current.push(format!("{start};"))
            }
            Some(start) => {
                current.extend((!start.is_empty()).then(|| start.to_owned()));
                commands.push(std::mem::take(&mut current));
            }
        }
    }
    commands.push(current);
    commands.retain(|command| !command.is_empty());
    commands
}

/// The reverse of [`split_arguments`].
pub fn join_arguments(commands: &[Vec<String>]) -> Vec<String> {
    let escaped = |word: &String| match word.strip_suffix(';') {
        Some(start) => format!("{start}\\;"),
        None => word.clone(),
    };
    let commands = commands.iter().map(|words| words.iter().map(escaped).collect::<Vec<_>>());
    commands.collect::<Vec<_>>().join(&";".to_owned())
}

/// A word as [`split`] reads it back. A shell reads it the same way.
pub fn quote(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_+=:.,/@%".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

enum Token {
    Word(String),
    Open,
    Close,
    /// Of a command.
    End,
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    line: usize,
    /// All that has been read.
    taken: String,
}

impl Reader<'_> {
    /// A backslash at the end of a line joins it to the next, in quotes and comments too.
    fn peek(&mut self) -> Option<char> {
        while self.rest.clone().take(2).eq(['\\', '\n']) {
            self.rest.nth(1);
            self.line += 1;
        }
        self.rest.peek().copied()
    }

    fn take(&mut self) -> Option<char> {
        self.peek()?;
        self.take_exactly()
    }

    fn take_exactly(&mut self) -> Option<char> {
        let letter = self.rest.next()?;
        self.line += usize::from(letter == '\n');
        self.taken.push(letter);
        Some(letter)
    }

    fn skip_while(&mut self, is_skipped: impl Fn(char) -> bool) {
        while self.peek().is_some_and(&is_skipped) {
            self.take();
        }
    }

    fn is_at_format(&self) -> bool {
        self.rest.clone().take(2).eq(['#', '{'])
    }

    /// The next token, with the line on which it begins.
    fn token(&mut self, begins_command: bool) -> Result<Option<(usize, Token)>, SyntaxError> {
        self.skip_while(|letter| matches!(letter, ' ' | '\t'));
        if self.peek() == Some('#') && (begins_command || !self.is_at_format()) {
            self.skip_while(|letter| letter != '\n');
        }
        let line = self.line;
        let token = match self.peek() {
            None => return Ok(None),
            Some('\n' | ';') => Token::End,
            Some('{') => Token::Open,
            Some('}') => Token::Close,
            Some(_) => return Ok(Some((line, Token::Word(self.word()?)))),
        };
        self.take();
        Ok(Some((line, token)))
    }

    /// The text up to the brace that closes the one which was opened on `line`.
    fn block(&mut self, line: usize) -> Result<String, SyntaxError> {
        let start = self.taken.len();
        let mut depth = 1;
        let mut begins_command = true;
        while depth > 0 {
            let token = self.token(begins_command)?;
            let (_, token) = token.ok_or(SyntaxError { line, cause: "a `{` is not closed" })?;
            begins_command = matches!(token, Token::End | Token::Open);
            match token {
                Token::Open => depth += 1,
                Token::Close => depth -= 1,
                Token::Word(_) | Token::End => {}
            }
        }
        Ok(self.taken[start..self.taken.len() - 1].trim_start().to_owned())
    }

    fn word(&mut self) -> Result<String, SyntaxError> {
        let unclosed = SyntaxError { line: self.line, cause: "a quote is not closed" };
        let mut word = String::new();
        let mut quote = None;
        let mut open_formats = 0;
        while let Some(letter) = self.peek() {
            let ends_word = letter == '\n' || (open_formats == 0 && " \t;}".contains(letter));
            if quote.is_none() && ends_word {
                break;
            }
            self.take();
            match letter {
                _ if quote == Some(letter) => quote = None,
                '\'' | '"' if quote.is_none() => quote = Some(letter),
                '\\' if quote != Some('\'') => word.push(self.escaped()?),
                _ => {
                    match letter {
                        '{' if quote.is_none() && word.ends_with(['#', '$']) => open_formats += 1,
                        '}' if quote.is_none() => open_formats -= 1,
                        _ => {}
                    }
                    word.push(letter);
                }
            }
        }
        if quote.is_some() { Err(unclosed) } else { Ok(word) }
    }

    /// What follows a backslash.
    fn escaped(&mut self) -> Result<char, SyntaxError> {
        let invalid =
            SyntaxError { line: self.line, cause: "a `\\` is followed by no valid escape" };
        let (mut digits, count, radix) = match self.take_exactly().ok_or(invalid.clone())? {
            first @ '0'..='3' => (first.to_string(), 2, 8),
            'u' => (String::new(), 4, 16),
            'U' => (String::new(), 8, 16),
            'a' => return Ok('\x07'),
            'b' => return Ok('\x08'),
            'e' => return Ok('\x1b'),
            'f' => return Ok('\x0c'),
            'n' => return Ok('\n'),
            'r' => return Ok('\r'),
            's' => return Ok(' '),
            't' => return Ok('\t'),
            'v' => return Ok('\x0b'),
            other => return Ok(other),
        };
        digits.extend((0..count).map(|_| self.take().unwrap_or(' ')));
        u32::from_str_radix(&digits, radix).ok().and_then(char::from_u32).ok_or(invalid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(commands: impl IntoIterator<Item = Vec<String>>) -> String {
        commands.into_iter().map(|words| words.join("|")).collect::<Vec<_>>().join(" / ")
    }

    #[test]
    fn text_is_split_as_tmux_splits_it() {
        for (text, wanted) in [
            ("a b; c;d\ne", "a|b / c / d / e"),
            (r#"a 'b "c\' "d 'e\"" f\ g '' x"y"'z'"#, r#"a|b "c\|d 'e"|f g||xyz"#),
            (r"bind x a \; b ';'", "bind|x|a|;|b|;"),
            ("a # b\n# c \\\n d\ne#f '#g'", "a / e#f|#g"),
            ("\u{feff}a \\\r\n  b\r\nc \\\\\nd", "a|b / c|\\ / d"),
            ("if x { a '}' ; if y { b } # }\n} {c}", "if|x|a '}' ; if y { b } # }\n|c"),
            ("%if #{==:#{a},b c}\n#{gone}\nx ${A} ~", "%if|#{==:#{a},b c} / x|${A}|~"),
            (r#"a "\e\033\u00e9\t\$""#, "a|\x1b\x1bé\t$"),
        ] {
            assert_eq!(shown(split(text).unwrap().into_iter().map(|it| it.words)), wanted);
        }
    }

    #[test]
    fn statements_and_mistakes_have_their_lines() {
        let statements = split("\na \\\nb\nc {\n}\n\nd; e").unwrap();
        assert_eq!(statements.iter().map(|it| it.line).collect::<Vec<_>>(), [2, 4, 7, 7]);
        for (text, line) in [("a\nb 'c\n\n", 2), ("\n\na {\n", 3), ("}", 1), (r"a \u12", 1)] {
            assert_eq!(split(text).unwrap_err().line, line, "{text}");
        }
    }

    #[test]
    fn arguments_and_quoted_words_come_back_the_same() {
        let words = ["a", "b;", ";", "c", r"\;", r"d\;", "e;f", ";"].map(String::from);
        let commands = split_arguments(&words);
        assert_eq!(shown(commands.clone()), "a|b / c|;|d;|e;f");
        assert_eq!(split_arguments(&join_arguments(&commands)), commands);
        for word in ["", "it's", "#x", "{", "a;", "\\", "a b\nc"] {
            assert_eq!(split(&format!("x {}", quote(word))).unwrap()[0].words, ["x", word]);
        }
    }
}
