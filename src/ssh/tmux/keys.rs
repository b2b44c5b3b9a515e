//! Input for a pane's program, as commands for its tmux.

use std::fmt::Write;

/// tmux's parser limits the words of a command.
const KEYS_PER_COMMAND: usize = 256;
/// Shorter text is not worth a buffer.
const SHORTEST_PASTED: usize = 64;

/// Plain text goes through a buffer, at a third of the bytes and far less work for tmux. All else is
/// typed, because newer versions change control characters when they paste.
pub fn write_commands(keys: &[u8], commands: &mut String) {
    let is_control = |c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\n');
    let mut typed = Vec::new();
    for chunk in keys.utf8_chunks() {
        for piece in chunk.valid().split_inclusive(is_control) {
            let text = piece.trim_end_matches(is_control);
            if text.len() < SHORTEST_PASTED {
                typed.extend(piece.as_bytes());
                continue;
            }
            write_typed(&typed, commands);
            write_pasted(text, commands);
            typed = piece.as_bytes()[text.len()..].into();
        }
        typed.extend(chunk.invalid());
    }
    write_typed(&typed, commands);
}

fn write_typed(keys: &[u8], commands: &mut String) {
    for keys in keys.chunks(KEYS_PER_COMMAND) {
        *commands += "send -H";
        keys.iter().for_each(|key| _ = write!(commands, " {key:x}"));
        commands.push('\n');
    }
}

fn write_pasted(text: &str, commands: &mut String) {
    *commands += "setb -b keys -- \"";
    for c in text.chars() {
        match c {
            '\t' => *commands += r"\t",
            '\r' => *commands += r"\r",
            '\n' => *commands += r"\n",
            '\\' | '"' | '$' | '~' => commands.extend(['\\', c]),
            _ => commands.push(c),
        }
    }
    *commands += "\" ; pasteb -d -r -b keys\n";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_pasted_between_the_keys_around_it() {
        let text = "x".repeat(SHORTEST_PASTED);
        let keys = [b"\x1b~\"$a\\\n", text.as_bytes(), b"\x03a\xff"].concat();
        let mut commands = String::new();
        write_commands(&keys, &mut commands);
        let pasted = format!(r#"setb -b keys -- "\~\"\$a\\\n{text}" ; pasteb -d -r -b keys"#);
        assert_eq!(commands, format!("send -H 1b\n{pasted}\nsend -H 3 61 ff\n"));
    }
}
