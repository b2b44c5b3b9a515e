//! Reads an agent's command line just far enough to wire it and to resume it.

use super::grammars::Grammar;
use super::{WITH_PERSONA, WITHOUT_PERSONA};

pub(super) struct Arguments<'a> {
    grammar: &'static Grammar,
    options: Vec<Given<'a>>,
    /// A subcommand, or the prompt.
    first_word: Option<&'a str>,
}

/// One option with its values.
struct Given<'a> {
    name: String,
    /// The value in `--name=value` or `-nvalue`.
    attached: Option<&'a str>,
    following: &'a [String],
}

impl Given<'_> {
    fn value(&self) -> Option<&str> {
        self.attached.or(self.following.first().map(String::as_str))
    }

    fn words(&self) -> impl Iterator<Item = String> {
        let joint = if self.name.starts_with("--") { "=" } else { "" };
        let first = match self.attached {
            Some(value) => format!("{}{joint}{value}", self.name),
            None => self.name.clone(),
        };
        std::iter::once(first).chain(self.following.iter().cloned())
    }
}

impl<'a> Arguments<'a> {
    pub fn parse(grammar: &'static Grammar, args: &'a [String]) -> Self {
        let mut parsed = Self { grammar, options: Vec::new(), first_word: None };
        let mut rest = args;
        while let [word, tail @ ..] = rest {
            rest = tail;
            if word == "--" {
                break;
            }
            if !is_option(word) {
                parsed.first_word.get_or_insert(word);
                continue;
            }
            let (name, attached) = parsed.split(word);
            let count = if attached.is_some() { 0 } else { value_count(grammar, &name, rest) };
            let following;
            (following, rest) = rest.split_at(count);
            parsed.options.push(Given { name, attached, following });
        }
        parsed
    }

    /// The last option in `word` and its attached value. Switches before it are recorded.
    fn split(&mut self, word: &'a str) -> (String, Option<&'a str>) {
        if word.starts_with("--") || !self.grammar.clusters {
            let pair = word.split_once('=');
            return (pair.map_or(word, |(name, _)| name).to_owned(), pair.map(|(_, value)| value));
        }
        let mut letters = word[1..].chars();
        loop {
            let name: String = std::iter::once('-').chain(letters.next()).collect();
            let rest = Some(letters.as_str()).filter(|rest| !rest.is_empty());
            if rest.is_none() || !listed(self.grammar.switches, &name) {
                return (name, rest);
            }
            self.options.push(Given { name, attached: None, following: &[] });
        }
    }

    pub fn opens_conversation(&self) -> bool {
        let batch = |word: &str| listed(self.grammar.batch, word);
        let with_value =
            |option: &Given| format!("{}={}", option.name, option.value().unwrap_or(""));
        !self.first_word.is_some_and(batch)
            && !self.options.iter().any(|option| batch(&option.name) || batch(&with_value(option)))
    }

    /// The first value, or "", of each of `names` that was given.
    pub fn values(&self, names: &str) -> impl Iterator<Item = &str> {
        let given = self.options.iter().filter(|option| listed(names, &option.name));
        given.map(|option| option.value().unwrap_or(""))
    }

    /// Every value of each of `names`.
    pub fn all_values(&self, names: &str) -> impl Iterator<Item = &str> {
        let given = self.options.iter().filter(|option| listed(names, &option.name));
        given.flat_map(|option| {
            option.attached.into_iter().chain(option.following.iter().map(String::as_str))
        })
    }

    pub fn has(&self, names: &str) -> bool {
        self.values(names).next().is_some()
    }

    /// What still applies when the conversation is resumed: no prompt, and no choice of another.
    pub fn lasting(&self) -> Vec<String> {
        let lasts = |option: &&Given| !listed(self.grammar.first_start, &option.name);
        self.options.iter().filter(lasts).flat_map(Given::words).collect()
    }
}

fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

fn value_count(grammar: &Grammar, name: &str, rest: &[String]) -> usize {
    let plain = rest.iter().take_while(|word| !is_option(word)).count();
    if listed(grammar.switches, name) || [WITH_PERSONA, WITHOUT_PERSONA].contains(&name) {
        0
    } else if listed(grammar.valued, name) {
        rest.len().min(1)
    } else if listed(grammar.optional, name) {
        plain.min(1)
    } else if listed(grammar.variadic, name) {
        plain
    } else {
        // An option from a newer version or an extension. A sentence or a file after it is more
        // likely the prompt, which must not be sent twice.
        usize::from(
            plain > 0 && !rest[0].contains(char::is_whitespace) && !rest[0].starts_with('@'),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::WiringKind::{self, Claude, Codex, Kimi, Pi};

    fn read<T>(kind: WiringKind, line: &str, ask: impl Fn(&Arguments) -> T) -> T {
        ask(&Arguments::parse(Grammar::of(kind).unwrap(), &shlex::split(line).unwrap()))
    }

    #[test]
    fn subcommands_and_print_modes_open_no_conversation() {
        for (kind, line) in [
            (Claude, "mcp list"),
            (Claude, "--model opus --verbose doctor"),
            (Claude, "-cp hello"),
            (Claude, "hello --print"),
            (Codex, "-c a=1 -mgpt login"),
            (Codex, "resume --help"),
            (Kimi, "--prompt=hi"),
            (Pi, "install npm:x"),
            (Pi, "--mode rpc"),
        ] {
            assert!(!read(kind, line, |args| args.opens_conversation()), "{kind:?} {line}");
        }
    }

    #[test]
    fn values_and_prompts_are_not_taken_for_subcommands() {
        for (kind, line) in [
            (Claude, ""),
            (Claude, "--name doctor 'update the docs'"),
            (Claude, "--append-system-prompt -p"),
            (Claude, "-- -p"),
            (Codex, "-p review"),
            (Codex, "resume review"),
            (Kimi, "-S web"),
            (Pi, "-np --mode text"),
        ] {
            assert!(read(kind, line, |args| args.opens_conversation()), "{kind:?} {line}");
        }
    }

    #[test]
    fn resuming_keeps_options_and_drops_the_prompt_and_the_old_choice() {
        for (kind, line, lasting) in [
            (Claude, "--model opus 'fix it' -c", "--model opus"),
            (Claude, "--dangerously-skip-permissions go", "--dangerously-skip-permissions"),
            (Claude, "-r abc --fork-session --tools A B -- go", "--tools A B"),
            (Claude, "--resume --effort=low --tools ''", "--effort=low --tools ''"),
            (Claude, "--new value --newer 'fix it'", "--new value --newer"),
            (Codex, "-s read-only resume --last -ca=1 go", "-s read-only -ca=1"),
            (Codex, "fork abc -i a.png b.png --search", "--search"),
            (Pi, "--superpowers go", "--superpowers"),
            (Kimi, "-yc -m k2 --agent x", "-y -m k2"),
            (Pi, "-nt -e x.ts --session a --plan @notes.md one two", "-nt -e x.ts --plan"),
        ] {
            assert_eq!(read(kind, line, |args| args.lasting()), shlex::split(lasting).unwrap());
        }
    }
}
