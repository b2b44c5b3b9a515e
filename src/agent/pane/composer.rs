//! Typing a prompt into Claude Code or Codex: when that is safe, and what keeps it a prompt.
//!
//! Neither says that it has a draft or a menu open, so here alone the screen is read. Whatever is
//! not recognised counts as covered, and nothing is typed into it.

use crate::config::WiringKind;
use crate::term::Terminal;

/// Prompts that make Claude Code exit.
const CLAUDE_EXITS: [&str; 6] = ["exit", "quit", ":q", ":q!", ":wq", ":wq!"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Composer {
    Empty,
    Draft,
    /// Something else has the keyboard.
    Covered,
}

impl Composer {
    /// None for an agent that is never typed into.
    pub fn read(kind: WiringKind, terminal: &Terminal) -> Option<Self> {
        let recognise = match kind {
            WiringKind::Claude => claude,
            WiringKind::Codex => codex,
            _ => return None,
        };
        let ready = terminal.modes().bracketed_paste && !terminal.in_frame();
        Some(ready.then(|| recognise(terminal)).flatten().unwrap_or(Self::Covered))
    }
}

/// `❯` between two rules. Claude draws its own caret, which may cover a hint's first letter.
fn claude(terminal: &Terminal) -> Option<Composer> {
    let (screen, bright) = (terminal.screen_text(), terminal.bright_text());
    let rows: Vec<_> = screen.lines().collect();
    let is_rule = |row: &&str| row.starts_with('─');
    let bottom = rows.iter().rposition(is_rule)?;
    let first = rows[..bottom].iter().rposition(is_rule)? + 1;
    let shown = rows[first].strip_prefix("❯\u{a0}")?;
    // The arrow keys can move into the footer, which then says what Enter does there.
    if rows[bottom..].iter().any(|row| row.to_lowercase().contains("enter to ")) {
        return None;
    }
    let typed: String = bright.lines().nth(first)?.chars().skip(2).collect();
    let is_hint = typed.chars().count() == 1 && shown.len() > typed.len();
    let is_empty = first + 1 == bottom && (typed.is_empty() || is_hint);
    Some(if is_empty { Composer::Empty } else { Composer::Draft })
}

/// The cursor stands after `›`, and only an empty composer has a faint hint there.
fn codex(terminal: &Terminal) -> Option<Composer> {
    let cursor = terminal.cursor()?;
    let (screen, bright) = (terminal.screen_text(), terminal.bright_text());
    let row = usize::from(cursor.row);
    let has_hint = screen.lines().nth(row)?.starts_with("› ") && bright.lines().nth(row)? == "›";
    Some(if has_hint && cursor.col == 2 { Composer::Empty } else { Composer::Draft })
}

/// What to paste so that `text` is taken for no command, and Enter completes no `@name`.
pub(super) fn defuse(kind: WiringKind, text: &str) -> String {
    let is_command = text.starts_with(['/', '!']) || CLAUDE_EXITS.contains(&text);
    match kind {
        WiringKind::Codex => format!(" {text} "),
        _ if is_command => format!("\\{text} "),
        _ => format!("{text} "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::term::{Host, Size};

    fn read(kind: WiringKind, output: &str) -> Composer {
        let mut terminal = Terminal::new(Size { cols: 40, rows: 8 }, 0);
        let output = format!("\x1b[?2004h{}", output.replace('\n', "\r\n"));
        let mut bytes = output.as_bytes();
        while !bytes.is_empty() {
            bytes = &bytes[terminal.feed(bytes, &Host::default())..];
        }
        Composer::read(kind, &terminal).unwrap()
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
            assert_eq!(read(WiringKind::Claude, &output), expected, "{inside:?}");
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
            assert_eq!(read(WiringKind::Codex, output), expected, "{output:?}");
        }
    }
}
