//! tmux's everyday commands, said in ours. A flag that would mean something else here is refused.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::term::Key;

type Rule = fn(&Arguments) -> Result<String>;

/// A command's names, its flags as for `getopt` with `*` if words may follow, and our line for it.
const RULES: &[(&str, &str, Rule)] = &[
    ("attach-session attach at a", "dt:", |it| {
        Ok(format!("session attach{}{}", it.session('t', "")?, it.switch('d', " --detach-others")))
    }),
    ("new-session new", "Ads:", |it| match it.has('d') {
        true => Ok(format!("session start{}", it.session('s', "--session ")?)),
        false => Ok(format!("session attach{}", it.session('s', "")?)),
    }),
    ("list-sessions ls", "", |_| Ok("session list".into())),
    ("has-session has", "t:", |it| Ok(format!("tab list{}", it.session('t', "--session ")?))),
    ("kill-session", "t:", |it| Ok(format!("session kill{}", it.session('t', "")?))),
    ("detach-client detach", "a", |it| {
        Ok(format!("session detach{}", it.switch('a', " --others")))
    }),
    ("switch-client switchc", "lnpt:", |it| {
        let way = it.one_of(&[('l', "last"), ('n', "next"), ('p', "previous")]);
        Ok(format!("session {}{}", way.unwrap_or("switch"), it.session('t', "")?))
    }),
    ("refresh-client refresh", "", |_| Ok("session redraw".into())),
    ("suspend-client suspendc", "", |_| Ok("session suspend".into())),
    ("new-window neww", "dc:n:*", |it| it.new_pane("--tab")),
    ("list-windows lsw", "t:", |it| Ok(format!("tab list{}", it.session('t', "--session ")?))),
    ("select-window selectw", "lnpt:", |it| {
        match it.one_of(&[('l', "last"), ('n', "next"), ('p', "previous")]).or(it.step()) {
            Some(way) => Ok(format!("tab {way}")),
            None => Ok(format!("tab select{}", it.tab('t', "")?)),
        }
    }),
    ("next-window next", "", |_| Ok("tab next".into())),
    ("previous-window prev", "", |_| Ok("tab previous".into())),
    ("last-window last", "", |_| Ok("tab last".into())),
    ("rename-window renamew", "t:*", |it| {
        Ok(format!("tab rename{}{}", it.tab('t', "--tab ")?, it.unformatted_words()?))
    }),
    ("move-window movew", "s:t:", |it| {
        Ok(format!("tab move{}{}", it.tab('t', "")?, it.tab('s', "--tab ")?))
    }),
    ("swap-window swapw", "dt:", |it| match it.step() {
        Some("previous") => Ok("tab swap --previous".into()),
        Some(_) => Ok("tab swap".into()),
        None => Ok(format!("tab swap{}", it.needed('t').and(it.tab('t', ""))?)),
    }),
    ("kill-window killw", "t:", |it| Ok(format!("tab close{}", it.tab('t', "")?))),
    ("split-window splitw", "dhvc:*", |it| it.new_pane(it.split())),
    ("list-panes lsp", "s", |_| Ok("pane list".into())),
    ("select-pane selectp", "DLRUlt:", |it| match it.direction() {
        Some(direction) => Ok(format!("pane go {direction}{}", it.pane('t', "")?)),
        None if it.has('l') => Ok("pane last".into()),
        None if matches!(it.needed('t')?, ":.+" | ".+" | "+") => Ok("pane next".into()),
        None => Ok(format!("pane focus{}", it.pane('t', "")?)),
    }),
    ("last-pane lastp", "", |_| Ok("pane last".into())),
    ("resize-pane resizep", "DLRUZ*", |it| match it.direction() {
        Some(direction) => Ok(format!("pane resize {direction}{}", it.words())),
        None => it.needed('Z').map(|_| "pane zoom".into()),
    }),
    ("swap-pane swapp", "DUt:", |it| {
        Ok(format!("pane swap{}{}", it.pane('t', "")?, it.switch('U', " --previous")))
    }),
    ("rotate-window rotatew", "DU", |it| {
        Ok(format!("pane rotate{}", it.switch('D', " --reverse")))
    }),
    ("break-pane breakp", "s:", |it| Ok(format!("pane move --new-tab{}", it.pane('s', "")?))),
    ("join-pane joinp move-pane movep", "hvs:t:", |it| {
        let is_tab = it.flags.get(&'s').map(|source| !source.starts_with('%'));
        match (is_tab, it.has('t')) {
            (Some(true), false) => {
                Ok(format!("pane join{} {}", it.tab('s', "--tab ")?, it.split()))
            }
            (Some(false), false) => Ok(format!("pane join{} {}", it.pane('s', "")?, it.split())),
            (Some(true), true) => bail!("with -t, -s takes a pane's id, as in %3"),
            _ if it.has('h') || it.has('v') => bail!("with -t, the pane goes where there is room"),
            _ => Ok(format!("pane move{}{}", it.pane('s', "")?, it.tab('t', "--to ")?)),
        }
    }),
    ("kill-pane killp", "t:", |it| Ok(format!("pane close{}", it.pane('t', "")?))),
    ("respawn-pane respawnp", "kt:", |it| {
        Ok(format!("pane {}{}", if it.has('k') { "restart" } else { "retry" }, it.pane('t', "")?))
    }),
    ("clear-history clearhist", "t:", |it| Ok(format!("pane clear{}", it.pane('t', "")?))),
    ("display-panes displayp", "", |_| Ok("pane numbers".into())),
    ("find-window findw", "CZ*", |it| Ok(format!("search --{}", it.words()))),
    ("choose-tree", "Zsw", |it| {
        Ok(if it.has('s') { "session switch" } else { "pane focus" }.into())
    }),
    ("next-layout nextl", "", |_| Ok("layout next".into())),
    ("select-layout selectl", "E*", |it| match it.rest.first().map(String::as_str) {
        _ if it.has('E') => Ok("pane spread".into()),
        Some("even-horizontal") => Ok("layout columns".into()),
        Some("even-vertical") => Ok("layout rows".into()),
        Some("main-horizontal") => Ok("layout main-row".into()),
        Some("main-vertical") => Ok("layout main-stack".into()),
        _ => Ok(format!("layout{}", it.words())),
    }),
    ("send-keys send", "lt:*", |it| {
        it.needed('t')?;
        Ok(format!("pane send --keys{} {}", it.pane('t', "-- ")?, quoted(&it.key_names())))
    }),
    ("capture-pane capturep", "JpS:t:", |it| {
        it.needed('p').and(it.needed('t'))?;
        let history = it.has('S') || it.has('J');
        let is_whole = !history || it.needed('S').is_ok_and(|start| start == "-");
        ensure!(is_whole, "it gives the screen, or all with -S -");
        Ok(format!("pane read{}{}", it.pane('t', "")?, it.switch('S', " --history")))
    }),
    ("pipe-pane pipep", "ot:*", |it| {
        let (toggle, pane) = (it.switch('o', " --toggle"), it.pane('t', "--pane ")?);
        Ok(format!("pane pipe{toggle}{pane}{}", it.unformatted_words()?))
    }),
    ("copy-mode", "u", |it| Ok(format!("pane copy{}", it.switch('u', " --page-up")))),
    ("paste-buffer pasteb", "pt:", |it| Ok(format!("pane paste{}", it.pane('t', "")?))),
    ("choose-buffer list-buffers lsb", "Z", |_| Ok("buffer pick".into())),
    ("set-buffer setb", "w*", |it| Ok(format!("buffer set{}", it.words()))),
    ("load-buffer loadb", "w*", |it| {
        ensure!(it.rest == ["-"], "it reads only `-`, standard input");
        Ok("buffer set -".into())
    }),
    ("run-shell run", "b*", |it| Ok(format!("sh{}", it.unformatted_words()?))),
    ("command-prompt", "", |_| Ok("palette".into())),
    ("list-keys lsk", "", |_| Ok("keys".into())),
    ("show-messages showmsgs", "", |_| Ok("messages".into())),
    ("set-option set set-window-option setw", "agpqsuw*", |it| match &it.rest[..] {
        [option, switch @ ..] if option == "synchronize-panes" => {
            let switch = switch.first().map(String::as_str).or(it.has('u').then_some("off"));
            let switch = switch.map(|switch| format!(" --set {}", quoted(switch)));
            Ok(format!("pane sync{}{}", it.switch('p', " --this"), switch.unwrap_or_default()))
        }
        _ => bail!(IN_THE_FILE),
    }),
];

/// tmux's other commands, and what to do instead.
const ABSENT: &[(&str, &str)] = &[
    (
        "bind-key bind unbind-key unbind source-file source show-options show-window-options",
        IN_THE_FILE,
    ),
    ("kill-server", "each session has its own server; end it with `kill-session -t NAME`"),
    ("start-server", "each session has its own server, which starts with it"),
    ("send-prefix", "the prefix goes to the pane when it is pressed twice"),
    ("delete-buffer", "`buffer clear` forgets them all"),
    ("display-message", "there are no formats here; `pane list --json` has the facts"),
    ("wait-for", "`pane wait` waits for a pane's state"),
    (
        "choose-client clear-prompt-history clock-mode confirm-before customize-mode display-menu \
         display-popup if-shell link-window list-clients list-commands lock-client lock-server \
         lock-session previous-layout rename-session resize-window respawn-window save-buffer \
         server-access set-environment set-hook show-buffer show-environment show-hooks \
         show-prompt-history unlink-window",
        "it has no counterpart here",
    ),
];

const IN_THE_FILE: &str =
    "settings and keys are in config.toml, which is read whenever it is saved";
/// Where a new pane starts anyway.
const CURRENT_PATH: &str = "#{pane_current_path}";
/// What follows `#` in a format.
const FORMAT_SIGNS: &str = "{(DFHIPSTWh";

/// None if the first word is not one of tmux's commands.
pub fn translate(words: &[String]) -> Option<Result<String>> {
    let (name, arguments) = words.split_first()?;
    let is_named = |names: &str| names.split(' ').any(|it| it == name);
    let line = match RULES.iter().find(|(names, ..)| is_named(names)) {
        Some((_, flags, rule)) => Arguments::read(arguments, flags).and_then(|it| rule(&it)),
        None => Err(anyhow!(ABSENT.iter().find(|(names, _)| is_named(names))?.1)),
    };
    Some(line.with_context(|| format!("tmux's {name}")))
}

fn refuse_format(text: &str) -> Result<()> {
    let is_format = |after: &str| after.starts_with(|sign| FORMAT_SIGNS.contains(sign));
    ensure!(!text.split('#').skip(1).any(is_format), "there are no formats here");
    Ok(())
}

/// The key that tmux takes a word for. Our other names for keys are only words to it.
fn named_key(word: &str) -> Option<Key> {
    let name = match word.to_lowercase().as_str() {
        "return" | "esc" | "del" | "backspace" => return None,
        // An agent that asks for exact keys would tell these from the keys that scripts mean.
        "c-m" | "^m" => "Enter".into(),
        "c-i" | "^i" => "Tab".into(),
        _ if word.trim_end_matches("-+").contains('+') => return None,
        short if short.len() == 2 && short.starts_with('^') => short.replacen('^', "C-", 1),
        _ => word.into(),
    };
    name.parse().ok()
}

fn quoted(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}

#[derive(Default)]
struct Arguments {
    flags: BTreeMap<char, String>,
    rest: Vec<String>,
}

impl Arguments {
    fn read(words: &[String], known: &str) -> Result<Self> {
        let (mut found, mut words) = (Self::default(), words.iter().peekable());
        while let Some(word) = words.next_if(|word| word.starts_with('-') && *word != "-")
            && word != "--"
        {
            let mut letters = word[1..].chars();
            while let Some(letter) = letters.next() {
                let is_known = letter.is_ascii_alphabetic() && known.contains(letter);
                ensure!(is_known, "-{letter} has no counterpart here");
                let mut value = String::new();
                if known.contains(&format!("{letter}:")) {
                    value.extend(&mut letters);
                    if value.is_empty() {
                        value +=
                            words.next().with_context(|| format!("-{letter} needs a value"))?;
                    }
                }
                if (letter, value.as_str()) != ('c', CURRENT_PATH) {
                    refuse_format(&value)?;
                    found.flags.insert(letter, value);
                }
            }
        }
        found.rest = words.cloned().collect();
        ensure!(found.rest.iter().all(|word| word != ";"), "give one command at a time");
        if let Some(word) = found.rest.first() {
            ensure!(known.ends_with('*'), "{word:?} has no counterpart here");
        }
        Ok(found)
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains_key(&flag)
    }

    fn needed(&self, flag: char) -> Result<&str> {
        Ok(self.flags.get(&flag).with_context(|| format!("it needs -{flag} here"))?)
    }

    /// Whether -t is the next or the previous window.
    fn step(&self) -> Option<&'static str> {
        match self.flags.get(&'t')?.trim_start_matches(':') {
            "+" | "+1" => Some("next"),
            "-" | "-1" => Some("previous"),
            _ => None,
        }
    }

    fn switch(&self, flag: char, ours: &'static str) -> &'static str {
        if self.has(flag) { ours } else { "" }
    }

    /// After a space and `option`.
    fn value(&self, flag: char, option: &str) -> String {
        self.flags.get(&flag).map_or(String::new(), |it| format!(" {option}{}", quoted(it)))
    }

    /// The same, less the `signs` of its kind. With any other sign it would name something else.
    fn target(&self, flag: char, option: &str, signs: &[char], kind: &str) -> Result<String> {
        let Some(value) = self.flags.get(&flag) else { return Ok(String::new()) };
        let name = value.trim_start_matches(signs);
        let is_plain = !name.contains(':') && !name.starts_with(|c| "%@$=+-!^{.".contains(c));
        ensure!(is_plain, "-{flag} takes {kind} here, not {value:?}");
        Ok(format!(" {option}{}", quoted(name)))
    }

    fn session(&self, flag: char, option: &str) -> Result<String> {
        self.target(flag, option, &['='], "a session's name")
    }

    fn tab(&self, flag: char, option: &str) -> Result<String> {
        self.target(flag, option, &[':', '='], "a tab's number or name")
    }

    fn pane(&self, flag: char, option: &str) -> Result<String> {
        self.target(flag, option, &['%'], "a pane's id or name")
    }

    /// For the commands in whose words tmux would fill in formats.
    fn unformatted_words(&self) -> Result<String> {
        self.rest.iter().try_for_each(|word| refuse_format(word))?;
        Ok(self.words())
    }

    fn words(&self) -> String {
        self.rest.iter().map(|word| format!(" {}", quoted(word))).collect()
    }

    fn one_of(&self, choices: &[(char, &'static str)]) -> Option<&'static str> {
        choices.iter().find(|(flag, _)| self.has(*flag)).map(|(_, ours)| *ours)
    }

    fn direction(&self) -> Option<&'static str> {
        self.one_of(&[('L', "left"), ('R', "right"), ('U', "up"), ('D', "down")])
    }

    fn split(&self) -> &'static str {
        if self.has('h') { "--split right" } else { "--split down" }
    }

    fn new_pane(&self, place: &str) -> Result<String> {
        // tmux gives a lone argument to a shell.
        let start = match &self.rest[..] {
            [] => "",
            [line] if quoted(line) != *line => " -- sh -c",
            _ => " --",
        };
        let options = self.value('c', "--cwd ") + &self.value('n', "--name ");
        let focus = self.switch('d', " --no-focus");
        Ok(format!("pane new {place}{options}{focus}{start}{}", self.words()))
    }

    /// A word that names no key is typed letter by letter.
    fn key_names(&self) -> String {
        let name = |letter: char| match letter {
            ' ' => "Space".to_owned(),
            '\t' => "Tab".to_owned(),
            '\n' | '\r' => "Enter".to_owned(),
            _ => letter.to_string(),
        };
        let names = self.rest.iter().flat_map(|word| match named_key(word) {
            Some(key) if !self.has('l') => vec![key.to_string()],
            _ => word.chars().map(name).collect(),
        });
        names.collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::{entries, line};

    fn said(line: &str) -> Result<String> {
        translate(&shlex::split(line).unwrap()).unwrap()
    }

    #[test]
    fn everyday_lines_become_ours() {
        for (tmux, ours) in [
            ("a -dt work", "session attach work --detach-others"),
            ("new -As work", "session attach work"),
            ("findw -C 'a b'", "search -- 'a b'"),
            ("switchc -l", "session last"),
            ("detach -a", "session detach --others"),
            ("splitw -h -c '#{pane_current_path}'", "pane new --split right"),
            ("split-window -d htop", "pane new --split down --no-focus -- htop"),
            ("neww -n logs 'tail -f x'", "pane new --tab --name logs -- sh -c 'tail -f x'"),
            ("neww -c/tmp vim -p a", "pane new --tab --cwd /tmp -- vim -p a"),
            ("select-window -t :=2", "tab select 2"),
            ("select-window -t +1", "tab next"),
            ("selectw -t :-", "tab previous"),
            ("rename-window -t 2 'a b'", "tab rename --tab 2 'a b'"),
            ("movew -s 3 -t 1", "tab move 1 --tab 3"),
            ("swap-window -d -t -1", "tab swap --previous"),
            ("select-pane -L", "pane go left"),
            ("select-pane -t :.+", "pane next"),
            ("resize-pane -D 5", "pane resize down 5"),
            ("resize-pane -Z", "pane zoom"),
            ("swap-pane -U", "pane swap --previous"),
            ("rotatew -D", "pane rotate --reverse"),
            ("join-pane -h -s :2", "pane join --tab 2 --split right"),
            ("join-pane -s %7", "pane join 7 --split down"),
            ("join-pane -t :2", "pane move --to 2"),
            ("join-pane -s %7 -t 2", "pane move 7 --to 2"),
            ("respawn-pane -k", "pane restart"),
            ("select-layout main-vertical", "layout main-stack"),
            ("send-keys -t %2 'ls -a' Enter", "pane send --keys -- 2 'l s Space - a Enter'"),
            ("send -lt 2 Up", "pane send --keys -- 2 'U p'"),
            ("send -t 2 c++ del '#I' C-m ^C", "pane send --keys -- 2 'c + + d e l # I Enter C-c'"),
            ("capture-pane -pJ -S - -t 2", "pane read 2 --history"),
            ("pipe-pane -o 'cat >> log'", "pane pipe --toggle 'cat >> log'"),
            ("setw synchronize-panes", "pane sync"),
            ("set -wu synchronize-panes", "pane sync --set off"),
            ("set -w synchronize-panes off", "pane sync --set off"),
        ] {
            assert_eq!(said(tmux).unwrap(), ours);
            line::read(ours).unwrap();
        }
    }

    #[test]
    fn what_has_no_counterpart_is_refused() {
        for (tmux, cause) in [
            ("split-window -l 10", "tmux's split-window: -l has no counterpart"),
            ("kill-pane -a", "-a has no"),
            ("kill-window 3", "\"3\" has no"),
            ("attach -t", "-t needs a value"),
            ("neww -n '#{host}'", "no formats"),
            ("neww vim \\; splitw", "one command at a time"),
            ("pipe-pane 'cat >> log.#I-#P'", "no formats"),
            ("movew -t +1", "takes a tab's number"),
            ("kill-window -t +1", "takes a tab's number"),
            ("kill-window -t %2", "takes a tab's number"),
            ("kill-pane -t :2", "takes a pane's id"),
            ("kill-pane -t +1", "takes a pane's id"),
            ("send-keys -t work:1.0 ls", "takes a pane's id"),
            ("kill-session -t %1", "takes a session's name"),
            ("join-pane -s :2 -t :1", "-s takes a pane's id"),
            ("display-message -p x", "pane list --json"),
            ("rename-session x", "no counterpart"),
            ("capture-pane -p -t 1 -S -5", "-S -"),
            ("set -g mouse on", "config.toml"),
        ] {
            let error = format!("{:#}", said(tmux).unwrap_err());
            assert!(error.contains(cause), "{tmux}: {error}");
        }
    }

    #[test]
    fn no_name_hides_a_command_of_ours_and_each_is_in_the_manual() {
        for entry in entries() {
            let first = entry.name.split(' ').next().unwrap();
            assert!(translate(&[first.to_owned()]).is_none(), "{first}");
        }
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tmux.md");
        let page = std::fs::read_to_string(page).unwrap();
        for (names, ..) in RULES {
            assert!(page.contains(&format!("`{}", names.split(' ').next().unwrap())), "{names}");
        }
    }
}
