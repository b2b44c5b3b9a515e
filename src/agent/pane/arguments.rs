//! Reads an agent's command line just far enough to wire it and to resume it.

use super::{WITH_PERSONA, WITHOUT_PERSONA};

/// What a CLI's command line looks like. Every list is words separated by spaces.
pub struct Grammar {
    /// Options without a value.
    pub switches: &'static str,
    /// Options that take the next word.
    pub valued: &'static str,
    /// Options that take the next word unless it is an option.
    pub optional: &'static str,
    /// Options that take every word up to the next option.
    pub variadic: &'static str,
    /// Whether `-ab` means `-a -b`.
    pub clusters: bool,
    /// Subcommands and options with which no conversation opens in this terminal.
    pub batch: &'static str,
    /// Options that choose or begin a conversation, and so are not repeated on resuming it.
    pub first_start: &'static str,
}

/// A command line, read by a [`Grammar`].
pub struct Arguments<'a> {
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
    fn all_values(&self, names: &str) -> impl Iterator<Item = &str> {
        let given = self.options.iter().filter(|option| listed(names, &option.name));
        given.flat_map(|option| {
            option.attached.into_iter().chain(option.following.iter().map(String::as_str))
        })
    }

    /// The value of the last of `names` that was given.
    pub fn last(&self, names: &str) -> Option<&str> {
        self.values(names).last()
    }

    /// Whether the lists of tools given to `names` may have one of `tools`.
    pub fn lists_any(&self, names: &str, tools: &[&str]) -> bool {
        let mut listed = self.all_values(names).flat_map(|value| value.split([',', ' ']));
        listed.any(|name| tools.contains(&name) || name.starts_with(['+', '-', '*']))
    }

    /// Whether they may have every one of `tools`.
    pub fn lists_all(&self, names: &str, tools: &[&str]) -> bool {
        tools.iter().all(|tool| self.lists_any(names, &[tool]))
    }

    pub fn has(&self, names: &str) -> bool {
        self.values(names).next().is_some()
    }

    /// What still applies when the conversation is resumed: no prompt, and no choice of another.
    pub fn lasting(&self) -> Vec<String> {
        self.without(self.grammar.first_start)
    }

    /// Those of its options that are among `names`.
    pub fn only(&self, names: &str) -> Vec<String> {
        let stays = |option: &&Given| listed(names, &option.name);
        self.options.iter().filter(stays).flat_map(Given::words).collect()
    }

    /// Its options, less any of `names`.
    pub fn without(&self, names: &str) -> Vec<String> {
        let stays = |option: &&Given| !listed(names, &option.name);
        self.options.iter().filter(stays).flat_map(Given::words).collect()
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
    use crate::agent::cli;

    fn read<T>(cli: &str, line: &str, ask: impl Fn(&Arguments) -> T) -> T {
        ask(&Arguments::parse(
            &cli::named(cli).unwrap().pane_profile().grammar,
            &shlex::split(line).unwrap(),
        ))
    }

    #[test]
    fn subcommands_and_print_modes_open_no_conversation() {
        for (cli, line) in [
            ("claude", "mcp list"),
            ("claude", "--model opus --verbose doctor"),
            ("claude", "-cp hello"),
            ("claude", "hello --print"),
            ("codex", "-c a=1 -mgpt login"),
            ("codex", "resume --help"),
            ("kimi", "--prompt=hi"),
            ("pi", "install npm:x"),
            ("pi", "--mode rpc"),
        ] {
            assert!(!read(cli, line, |args| args.opens_conversation()), "{cli} {line}");
        }
    }

    #[test]
    fn values_and_prompts_are_not_taken_for_subcommands() {
        for (cli, line) in [
            ("claude", ""),
            ("claude", "--name doctor 'update the docs'"),
            ("claude", "--append-system-prompt -p"),
            ("claude", "-- -p"),
            ("codex", "-p review"),
            ("codex", "resume review"),
            ("kimi", "-S web"),
            ("pi", "-np --mode text"),
        ] {
            assert!(read(cli, line, |args| args.opens_conversation()), "{cli} {line}");
        }
    }

    #[test]
    fn resuming_keeps_options_and_drops_the_prompt_and_the_old_choice() {
        for (cli, line, lasting) in [
            ("claude", "--model opus 'fix it' -c", "--model opus"),
            ("claude", "--dangerously-skip-permissions go", "--dangerously-skip-permissions"),
            ("claude", "-r abc --fork-session --tools A B -- go", "--tools A B"),
            ("claude", "--resume --effort=low --tools ''", "--effort=low --tools ''"),
            ("claude", "--new value --newer 'fix it'", "--new value --newer"),
            ("codex", "-s read-only resume --last -ca=1 go", "-s read-only -ca=1"),
            ("codex", "fork abc -i a.png b.png --search", "--search"),
            ("pi", "--superpowers go", "--superpowers"),
            ("kimi", "-yc -m k2 --agent x", "-y -m k2"),
            ("pi", "-nt -e x.ts --session a --plan @notes.md one two", "-nt -e x.ts --plan"),
        ] {
            assert_eq!(read(cli, line, |args| args.lasting()), shlex::split(lasting).unwrap());
        }
    }
}
