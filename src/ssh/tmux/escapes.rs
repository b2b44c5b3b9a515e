//! What some versions of tmux do to the text that they print: 3.4 puts a backslash before a `$`
//! that could begin a variable, and 3.2 and 3.3 show a buffer as C would write it.

use super::wire::unescape;
use super::{Sections, heading};

#[derive(Debug, Clone, Copy, Default)]
pub struct Escapes {
    dollars_in_text: bool,
    dollars_in_buffers: bool,
    backslashes_in_buffers: bool,
}

impl Escapes {
    /// Has tmux print samples, since distributions patch it.
    pub fn request(tag: &str) -> String {
        let commands = [
            heading(tag, "text", "$a"),
            r"setb -b sample '\ $a'".into(),
            heading(tag, "buffer", ""),
            "showb -b sample ; deleteb -b sample".into(),
            heading(tag, "end", "escapes"),
        ];
        commands.join(" ; ") + "\n"
    }

    pub fn read(samples: &Sections) -> Self {
        let buffer = samples.raw("buffer");
        Self {
            dollars_in_text: samples.raw("text").contains(r"\$"),
            dollars_in_buffers: buffer.contains(r"\$"),
            backslashes_in_buffers: buffer.contains(r"\\"),
        }
    }

    pub fn undo_in_text(self, text: String) -> String {
        if self.dollars_in_text { undo_dollars(&text) } else { text }
    }

    pub fn undo_in_buffer(self, text: String) -> String {
        match self {
            Self { backslashes_in_buffers: true, .. } => undo_backslashes(&text),
            Self { dollars_in_buffers: true, .. } => undo_dollars(&text),
            _ => text,
        }
    }
}

fn undo_dollars(text: &str) -> String {
    let begins_variable = |c: char| c.is_ascii_alphabetic() || "_{".contains(c);
    let is_added = |at: usize| {
        text[at..].strip_prefix(r"\$").is_some_and(|rest| rest.starts_with(begins_variable))
    };
    text.char_indices().filter(|(at, _)| !is_added(*at)).map(|(_, c)| c).collect()
}

fn undo_backslashes(text: &str) -> String {
    let undo = |piece: &str| {
        let piece = piece.replace(r"\t", "\t").replace(r"\r", "\r").replace(r"\$", "$");
        String::from_utf8_lossy(&unescape(piece.as_bytes())).into_owned()
    };
    text.split(r"\\").map(undo).collect::<Vec<_>>().join(r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_tmux_added_is_taken_away() {
        assert_eq!(undo_dollars(r"a\$b \\${c} \$1 é\$"), r"a$b \${c} \$1 é\$");
        assert_eq!(undo_backslashes(r#"\\"\\t\t\\\$a\033"#), "\\\"\\t\t\\$a\x1b");
    }
}
