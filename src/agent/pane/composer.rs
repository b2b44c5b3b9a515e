//! Typing a prompt into a CLI: when that is safe, and what keeps it a prompt.
//!
//! None says that it has a draft or a menu open, so here alone the screen is read. Whatever is
//! not recognised counts as covered, and nothing is typed into it.

use crate::agent::cli::Cli;
use crate::term::Terminal;

/// How prompts are typed into a CLI.
pub struct Typing {
    /// What to paste so that a text is taken for no command, and Enter completes no `@name`.
    pub defuse: fn(&str) -> String,
    /// Whether it can report a prompt between tags of its own.
    pub wraps_prompts: bool,
    /// Whether its hooks name the conversation at its start, so that they are off while none is known.
    pub names_conversation_at_start: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Composer {
    Empty,
    Draft,
    /// Something else has the keyboard.
    Covered,
}

impl Composer {
    pub fn read(cli: Cli, terminal: &Terminal) -> Self {
        let recognise = cli.pane_profile().composer;
        let ready = terminal.modes().bracketed_paste && !terminal.in_frame();
        ready.then(|| recognise(terminal)).flatten().unwrap_or(Self::Covered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::term::{Host, Size};

    fn read(cli: &str, output: &str) -> Composer {
        let mut terminal = Terminal::new(Size { cols: 40, rows: 8 }, 0);
        let output = format!("\x1b[?2004h{}", output.replace('\n', "\r\n"));
        let mut bytes = output.as_bytes();
        while !bytes.is_empty() {
            bytes = &bytes[terminal.feed(bytes, &Host::default())..];
        }
        Composer::read(crate::agent::cli::named(cli).unwrap(), &terminal)
    }

    #[test]
    fn claudes_composer_is_empty_only_with_nothing_but_a_hint() {
        for (inside, expected) in [
            ("❯\u{a0}\x1b[7m \x1b[m", Composer::Empty),
            ("❯\u{a0}\x1b[7mT\x1b[;2mry this\x1b[m", Composer::Empty),
            ("❯\u{a0}\x1b[7mT\x1b[m", Composer::Draft),
            ("❯\u{a0}\n  second line", Composer::Draft),
            ("!\u{a0}", Composer::Covered),
            ("❯\u{a0}\n───\n  1 shell · enter to view tasks", Composer::Covered),
            (" ❯ 1. Yes", Composer::Covered),
        ] {
            let output = format!("───\n{inside}\n───\n  footer");
            assert_eq!(read("claude", &output), expected, "{inside:?}");
        }
    }

    #[test]
    fn kimis_and_pis_composers_are_empty_only_with_one_blank_line() {
        for (cli, output, expected) in [
            ("kimi", " ╭─────╮\n │ >   │\n ╰─────╯\n m1", Composer::Empty),
            ("kimi", " ╭─────╮\n │ > a │\n ╰─────╯", Composer::Draft),
            ("kimi", " ╭─────╮\n │ >   │\n │   a │\n ╰─────╯", Composer::Draft),
            ("kimi", " ╭─────╮\n │ Hi  │\n ╰─────╯\n ❯ 1. Yes", Composer::Covered),
            ("pi", "───\n\x1b[7m \x1b[m\n───\n~/api", Composer::Empty),
            ("pi", "───\na\n───", Composer::Draft),
            ("pi", "───\n\n\n───", Composer::Draft),
            ("pi", "Loading", Composer::Covered),
        ] {
            assert_eq!(read(cli, output), expected, "{output:?}");
        }
    }

    #[test]
    fn codexs_composer_is_empty_only_with_the_cursor_on_its_hint() {
        for (output, expected) in [
            ("› \x1b[2mAsk Codex\x1b[3G", Composer::Empty),
            ("› abc\x1b[3G", Composer::Draft),
            ("› \n  abc\x1b[1;3H", Composer::Draft),
            ("› \x1b[2mAsk Codex\x1b[3G\x1b[?25l", Composer::Covered),
            ("› \x1b[2mAsk Codex\x1b[3G\x1b[?2004l", Composer::Covered),
        ] {
            assert_eq!(read("codex", output), expected, "{output:?}");
        }
    }
}
