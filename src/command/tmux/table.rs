//! The commands of tmux 3.6a, and reading their flags.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};

/// One of tmux's commands, whether or not superterm carries it out.
#[derive(Debug, PartialEq, Eq)]
pub struct Definition {
    pub name: &'static str,
    /// Empty if it has none.
    pub alias: &'static str,
    /// The flags that stand alone.
    pub switches: &'static str,
    /// The flags that take a value.
    pub valued: &'static str,
    /// How many words may follow the flags.
    pub words: RangeInclusive<usize>,
}

const ANY: usize = usize::MAX;

const fn row(
    name: &'static str,
    alias: &'static str,
    switches: &'static str,
    valued: &'static str,
    fewest_words: usize,
    most_words: usize,
) -> Definition {
    Definition { name, alias, switches, valued, words: fewest_words..=most_words }
}

pub static COMMANDS: &[Definition] = &[
    row("attach-session", "attach", "dErx", "cft", 0, 0),
    row("bind-key", "bind", "nr", "TN", 1, ANY),
    row("break-pane", "breakp", "abdP", "Fnst", 0, 0),
    row("capture-pane", "capturep", "aCeJMNpPqT", "bESt", 0, 0),
    row("choose-buffer", "", "NrZ", "FfKOt", 0, 1),
    row("choose-client", "", "NrZ", "FfKOt", 0, 1),
    row("choose-tree", "", "GNrswZ", "FfKOt", 0, 1),
    row("clear-history", "clearhist", "H", "t", 0, 0),
    row("clear-prompt-history", "clearphist", "", "T", 0, 0),
    row("clock-mode", "", "", "t", 0, 0),
    row("command-prompt", "", "1bFkliN", "IptT", 0, 1),
    row("confirm-before", "confirm", "by", "cpt", 1, 1),
    row("copy-mode", "", "deHMqSu", "st", 0, 0),
    row("customize-mode", "", "NZ", "Fft", 0, 0),
    row("delete-buffer", "deleteb", "", "b", 0, 0),
    row("detach-client", "detach", "aP", "Est", 0, 0),
    row("display-menu", "menu", "MO", "bcCHsStTxy", 1, ANY),
    row("display-message", "display", "aCIlNpv", "cdFt", 0, 1),
    row("display-popup", "popup", "BCEkN", "bcdehsStTwxy", 0, ANY),
    row("display-panes", "displayp", "bN", "dt", 0, 1),
    row("find-window", "findw", "CiNrTZ", "t", 1, 1),
    row("has-session", "has", "", "t", 0, 0),
    row("if-shell", "if", "bF", "t", 2, 3),
    row("join-pane", "joinp", "bdfhv", "lstp", 0, 0),
    row("kill-pane", "killp", "a", "t", 0, 0),
    row("kill-server", "", "", "", 0, 0),
    row("kill-session", "", "aC", "t", 0, 0),
    row("kill-window", "killw", "a", "t", 0, 0),
    row("last-pane", "lastp", "deZ", "t", 0, 0),
    row("last-window", "last", "", "t", 0, 0),
    row("link-window", "linkw", "abdk", "st", 0, 0),
    row("list-buffers", "lsb", "", "Ff", 0, 0),
    row("list-clients", "lsc", "", "Fft", 0, 0),
    row("list-commands", "lscm", "", "F", 0, 1),
    row("list-keys", "lsk", "1aN", "PT", 0, 1),
    row("list-panes", "lsp", "as", "Fft", 0, 0),
    row("list-sessions", "ls", "", "Ff", 0, 0),
    row("list-windows", "lsw", "a", "Fft", 0, 0),
    row("load-buffer", "loadb", "w", "bt", 1, 1),
    row("lock-client", "lockc", "", "t", 0, 0),
    row("lock-server", "lock", "", "", 0, 0),
    row("lock-session", "locks", "", "t", 0, 0),
    row("move-pane", "movep", "bdfhv", "lstp", 0, 0),
    row("move-window", "movew", "abdkr", "st", 0, 0),
    row("new-session", "new", "AdDEPX", "ceFfnstxy", 0, ANY),
    row("new-window", "neww", "abdkPS", "ceFnt", 0, ANY),
    row("next-layout", "nextl", "", "t", 0, 0),
    row("next-window", "next", "a", "t", 0, 0),
    row("paste-buffer", "pasteb", "dpr", "sbt", 0, 0),
    row("pipe-pane", "pipep", "IOo", "t", 0, 1),
    row("previous-layout", "prevl", "", "t", 0, 0),
    row("previous-window", "prev", "a", "t", 0, 0),
    row("refresh-client", "refresh", "cDlLRSU", "ABCfrt", 0, 1),
    row("rename-session", "rename", "", "t", 1, 1),
    row("rename-window", "renamew", "", "t", 1, 1),
    row("resize-pane", "resizep", "DLMRTUZ", "xyt", 0, 1),
    row("resize-window", "resizew", "aADLRU", "xyt", 0, 1),
    row("respawn-pane", "respawnp", "k", "cet", 0, ANY),
    row("respawn-window", "respawnw", "k", "cet", 0, ANY),
    row("rotate-window", "rotatew", "DUZ", "t", 0, 0),
    row("run-shell", "run", "bCE", "cdt", 0, 1),
    row("save-buffer", "saveb", "a", "b", 1, 1),
    row("select-layout", "selectl", "Enop", "t", 0, 1),
    row("select-pane", "selectp", "DdeLlMmRUZg", "TtP", 0, 0),
    row("select-window", "selectw", "lnpT", "t", 0, 0),
    row("send-keys", "send", "FHKlMRX", "cNt", 0, ANY),
    row("send-prefix", "", "2", "t", 0, 0),
    row("server-access", "", "adlrw", "t", 0, 1),
    row("set-buffer", "setb", "aw", "bnt", 0, 1),
    row("set-environment", "setenv", "Fhgru", "t", 1, 2),
    row("set-hook", "", "agpRuw", "t", 1, 2),
    row("set-option", "set", "aFgopqsuUw", "t", 1, 2),
    row("set-window-option", "setw", "aFgoqu", "t", 1, 2),
    row("show-buffer", "showb", "", "b", 0, 0),
    row("show-environment", "showenv", "hgs", "t", 0, 1),
    row("show-hooks", "", "gpw", "t", 0, 1),
    row("show-messages", "showmsgs", "JT", "t", 0, 0),
    row("show-options", "show", "AgHpqsvw", "t", 0, 1),
    row("show-prompt-history", "showphist", "", "T", 0, 0),
    row("show-window-options", "showw", "gv", "t", 0, 1),
    row("source-file", "source", "Fnqv", "t", 1, ANY),
    row("split-window", "splitw", "bdfhIPvZ", "ceFltp", 0, ANY),
    row("start-server", "start", "", "", 0, 0),
    row("suspend-client", "suspendc", "", "t", 0, 0),
    row("swap-pane", "swapp", "dDUZ", "st", 0, 0),
    row("swap-window", "swapw", "d", "st", 0, 0),
    row("switch-client", "switchc", "ElnprZF", "ctT", 0, 0),
    row("unbind-key", "unbind", "anq", "T", 0, 1),
    row("unlink-window", "unlinkw", "k", "t", 0, 0),
    row("wait-for", "wait", "LSU", "", 1, 1),
];

/// The command that has exactly this name or alias.
pub fn named(word: &str) -> Option<&'static Definition> {
    let name = if matches!(word, "split-pane" | "splitp") { "split-window" } else { word };
    COMMANDS.iter().find(|it| it.name == name || (it.alias == name && !name.is_empty()))
}

/// The same, or else the only command whose name begins so.
pub fn find(word: &str) -> Result<&'static Definition> {
    if let Some(definition) = named(word) {
        return Ok(definition);
    }
    let begun: Vec<_> = COMMANDS.iter().filter(|it| it.name.starts_with(word)).collect();
    match begun[..] {
        [only] => Ok(only),
        [] => bail!("unknown command: {word}"),
        _ => {
            let names: Vec<_> = begun.iter().map(|it| it.name).collect();
            bail!("ambiguous command: {word}, could be: {}", names.join(", "))
        }
    }
}

/// A command with its flags and words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invocation {
    /// In full, however it was written.
    pub name: &'static str,
    /// In the order given. A switch has an empty value.
    pub flags: Vec<(char, String)>,
    /// What follows the flags.
    pub words: Vec<String>,
}

impl Invocation {
    /// Reads one command, whose name is the first word.
    pub fn read(words: &[String]) -> Result<Self> {
        let (name, arguments) = words.split_first().context("the command is empty")?;
        let definition = find(name)?;
        Self::with(definition, arguments).with_context(|| format!("command {}", definition.name))
    }

    pub fn with(definition: &Definition, arguments: &[String]) -> Result<Self> {
        let mut flags = Vec::new();
        let mut arguments = arguments.iter().peekable();
        while let Some(word) = arguments.next_if(|word| word.starts_with('-') && *word != "-")
            && word != "--"
        {
            let mut letters = word[1..].chars();
            while let Some(letter) = letters.next() {
                let mut value = String::new();
                if definition.valued.contains(letter) {
                    value.extend(&mut letters);
                    if value.is_empty() {
                        let next = arguments.next();
                        value += next.with_context(|| format!("-{letter} expects an argument"))?;
                    }
                } else {
                    ensure!(definition.switches.contains(letter), "unknown flag -{letter}");
                }
                flags.push((letter, value));
            }
        }
        let words: Vec<String> = arguments.cloned().collect();
        let (fewest, most) = (definition.words.start(), definition.words.end());
        ensure!(words.len() >= *fewest, "too few arguments (need at least {fewest})");
        ensure!(words.len() <= *most, "too many arguments (need at most {most})");
        Ok(Self { name: definition.name, flags, words })
    }

    pub fn has(&self, flag: char) -> bool {
        self.value(flag).is_some()
    }

    /// The last one given.
    pub fn value(&self, flag: char) -> Option<&str> {
        self.values(flag).last()
    }

    pub fn values(&self, flag: char) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |(given, _)| *given == flag).map(|(_, value)| value.as_str())
    }

    /// The words that [`Self::read`] makes this of.
    pub fn to_words(&self) -> Vec<String> {
        let mut words = vec![self.name.to_owned()];
        for (flag, value) in &self.flags {
            words.push(format!("-{flag}"));
            if named(self.name).is_some_and(|it| it.valued.contains(*flag)) {
                words.push(value.clone());
            }
        }
        if self.words.first().is_some_and(|word| word.starts_with('-')) {
            words.push("--".into());
        }
        words.extend(self.words.iter().cloned());
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Invocation> {
        Invocation::read(&shlex::split(line).unwrap())
    }

    #[test]
    fn names_may_be_short_and_flags_clustered() {
        for (line, wanted) in [
            ("show -pqvt %1 @a", "show-options -p -q -v -t %1 @a"),
            ("show-option -g", "show-options -g"),
            ("a -dt=work", "attach-session -d -t =work"),
            ("split-pane -l20% -- -x", "split-window -l 20% -- -x"),
            ("popup -xC -w80% sh -c x", "display-popup -x C -w 80% sh -c x"),
            ("loadb -", "load-buffer -- -"),
        ] {
            assert_eq!(read(line).unwrap().to_words().join(" "), wanted);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (line, wanted) in [
            ("nope", "unknown command: nope"),
            ("kill-s", "ambiguous command: kill-s, could be: kill-server, kill-session"),
            ("killp -z", "command kill-pane: unknown flag -z"),
            ("killp -t", "command kill-pane: -t expects an argument"),
            ("killp 3", "command kill-pane: too many arguments (need at most 0)"),
            ("renamew", "command rename-window: too few arguments (need at least 1)"),
        ] {
            assert_eq!(format!("{:#}", read(line).unwrap_err()), wanted);
        }
    }
}
