//! Telling keywords, strings and the like apart, with Sublime Text's grammars.

use std::ops::Range;
use std::path::Path;

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::marks::{LONGEST_LINE, Token, code};

/// The first that a scope begins with says what it is.
const SCOPES: [(&str, Option<Token>); 19] = [
    ("comment", Some(Token::Comment)),
    ("string", Some(Token::String)),
    ("markup.raw", Some(Token::String)),
    ("meta.interpolation", None),
    ("meta.template.expression", None),
    ("constant", Some(Token::Constant)),
    ("keyword.operator.word", Some(Token::Keyword)),
    ("keyword.operator", None),
    ("keyword", Some(Token::Keyword)),
    ("storage", Some(Token::Keyword)),
    ("markup.heading", Some(Token::Keyword)),
    ("entity.name.function", Some(Token::Function)),
    ("entity.name.tag", Some(Token::Function)),
    ("support.function", Some(Token::Function)),
    ("support.macro", Some(Token::Function)),
    ("variable.function", Some(Token::Function)),
    ("entity.name", Some(Token::Type)),
    ("support.type", Some(Token::Type)),
    ("support.class", Some(Token::Type)),
];

/// The grammars' licences as Markdown, which must go with every copy of the binary.
pub fn grammar_licences() -> String {
    let mut text = String::new();
    let listing = two_face::acknowledgement::listing();
    listing.for_syntaxes().iter().for_each(|licence| licence.write_md(&mut text));
    text
}

type Tokens = Vec<(Range<usize>, Token)>;

/// The grammars. Each is compiled as it is used, and all that goes when this is dropped.
pub struct Syntaxes {
    set: SyntaxSet,
    scopes: Vec<(Scope, Option<Token>)>,
}

/// How far one side of a hunk has been read.
#[derive(Clone)]
struct Reader {
    state: ParseState,
    stack: ScopeStack,
}

impl Syntaxes {
    pub fn load() -> Self {
        let scopes = SCOPES.iter().filter_map(|(name, it)| Some((Scope::new(name).ok()?, *it)));
        Self { set: two_face::syntax::extra_newlines(), scopes: scopes.collect() }
    }

    /// The tokens of each line. A hunk is read as if the file began there.
    pub fn tokens(&self, path: &Path, lines: &[String]) -> impl Iterator<Item = Tokens> {
        let start = (self.syntax_of(path, lines))
            .map(|syntax| Reader { state: ParseState::new(syntax), stack: ScopeStack::new() });
        let mut old = start.clone();
        let mut new = start.clone();
        lines.iter().map(move |line| match line.as_bytes().first() {
            Some(b'-') => self.read(&mut old, code(line)),
            Some(b'+') => self.read(&mut new, code(line)),
            Some(b' ') => {
                self.read(&mut old, code(line));
                self.read(&mut new, code(line))
            }
            Some(b'@') => {
                old.clone_from(&start);
                new.clone_from(&start);
                Vec::new()
            }
            _ => Vec::new(),
        })
    }

    /// By the file's name, its extension, or a first line such as `#!/bin/sh`.
    fn syntax_of(&self, path: &Path, lines: &[String]) -> Option<&SyntaxReference> {
        let mut names = [path.file_name(), path.extension()].into_iter().flatten();
        names.find_map(|name| self.set.find_syntax_by_extension(name.to_str()?)).or_else(|| {
            let first = code(lines.get(1)?);
            let is_script = first.starts_with("#!") && first.len() <= LONGEST_LINE;
            is_script.then(|| self.set.find_syntax_by_first_line(first))?
        })
    }

    /// After a line that is too long or that the grammar fails on, the rest of the hunk is plain.
    fn read(&self, reader: &mut Option<Reader>, code: &str) -> Tokens {
        let usable = reader.as_mut().filter(|_| code.len() <= LONGEST_LINE);
        usable.and_then(|reader| self.try_read(reader, code)).unwrap_or_else(|| {
            *reader = None;
            Vec::new()
        })
    }

    fn try_read(&self, Reader { state, stack }: &mut Reader, code: &str) -> Option<Tokens> {
        let steps = state.parse_line(&format!("{code}\n"), &self.set).ok()?;
        let mut tokens = Tokens::new();
        let mut start = 0;
        let steps = steps.iter().map(|(at, step)| (code.len().min(*at), Some(step)));
        for (end, step) in steps.chain([(code.len(), None)]) {
            match (self.token_of(stack).filter(|_| start < end), tokens.last_mut()) {
                (Some(token), Some((last, kind))) if *kind == token && last.end == start => {
                    last.end = end
                }
                (Some(token), _) => tokens.push((start..end, token)),
                (None, _) => {}
            }
            start = end.max(start);
            step.map(|step| stack.apply(step)).transpose().ok()?;
        }
        Some(tokens)
    }

    fn token_of(&self, stack: &ScopeStack) -> Option<Token> {
        let known = |scope: &Scope| self.scopes.iter().find(|(it, _)| it.is_prefix_of(*scope));
        stack.as_slice().iter().rev().find_map(known)?.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens<'a>(path: &str, lines: &[&'a str]) -> Vec<Vec<(&'a str, Token)>> {
        let owned: Vec<_> = lines.iter().map(|line| line.to_string()).collect();
        let syntaxes = Syntaxes::load();
        let texts = |(tokens, line): (Tokens, &&'a str)| {
            tokens.into_iter().map(|(bytes, token)| (&code(line)[bytes], token)).collect()
        };
        syntaxes.tokens(Path::new(path), &owned).zip(lines).map(texts).collect()
    }

    #[test]
    fn each_side_and_each_hunk_is_read_by_itself() {
        let found = tokens("a.go", &["@@", "-/* é", "+return \"é\"\r", "@@", "-return 1"]);
        assert_eq!(found[1], [("/* é", Token::Comment)]);
        assert_eq!(found[2], [("return", Token::Keyword), ("\"é\"", Token::String)]);
        assert_eq!(found[4], [("return", Token::Keyword), ("1", Token::Constant)]);
    }

    #[test]
    fn an_unknown_language_and_a_very_long_line_are_plain() {
        assert_eq!(tokens("a.unknown", &["@@", "+return 1"])[1], []);
        assert_eq!(tokens("a.json", &["@@", "+[1]"])[1], [("1", Token::Constant)]);
        assert_eq!(tokens("a.json", &["@@", &format!("+[{}1]", "1,".repeat(9999))])[1], []);
    }

    #[test]
    fn common_languages_are_known() {
        let syntaxes = Syntaxes::load();
        for name in ["a.rs", "a.ts", "a.tsx", "a.py", "a.kt", "a.toml", "Dockerfile", "Makefile"] {
            assert!(syntaxes.syntax_of(Path::new(name), &[]).is_some(), "{name}");
        }
    }
}
