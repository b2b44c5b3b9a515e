//! The parts of a target, such as `work:2.1`, `%3` or `@4`.

use std::fmt;

use super::Invocation;

/// Each session numbers its own panes and tabs. Seen from outside it, an id is the number plus this
/// many times the session's own id, which is its server's process id.
pub const IDS_PER_SESSION: u64 = 1_000_000;

/// What a word with no sign, such as `2` or `work`, is first taken for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Session,
    Window,
    Pane,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Target {
    /// Empty for the present session with its current tab, in place of the caller's tab.
    pub session: Option<String>,
    pub window: Option<String>,
    pub pane: Option<String>,
}

impl Kind {
    /// Of the command's `-t` and `-s`.
    pub fn of(invocation: &Invocation) -> Self {
        match invocation.name {
            "list-panes" if invocation.has('s') => Self::Session,
            "list-windows" | "list-clients" | "switch-client" => Self::Session,
            "next-window" | "previous-window" | "last-window" => Self::Session,
            "list-panes" | "last-pane" | "next-layout" => Self::Window,
            name if name.ends_with("-session") || name.ends_with("-environment") => Self::Session,
            name if name.contains("-window") && name != "split-window" => Self::Window,
            _ => Self::Pane,
        }
    }
}

impl Target {
    pub fn read(text: &str, kind: Kind) -> Self {
        let part = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let (session, rest) = match text.split_once(':') {
            Some((session, rest)) => (Some(session.to_owned()), rest),
            None if text.starts_with('$') && text.len() > 1 => (part(text), ""),
            None if kind == Kind::Session && !text.starts_with(['%', '@']) => (part(text), ""),
            None => (None, text),
        };
        let is_pane = kind == Kind::Pane && session.is_none() && !rest.starts_with('@');
        let (window, pane) = match rest.split_once('.') {
            Some(both) => both,
            None if is_pane || rest.starts_with('%') => ("", rest),
            None => (rest, ""),
        };
        Self { session, window: part(window), pane: part(pane) }
    }

    /// The id of the session that the id of its pane or its tab belongs to, if that tells. Those
    /// become the session's own numbers.
    pub fn take_session_id(&mut self) -> Option<u32> {
        let mut session = None;
        for part in [&mut self.window, &mut self.pane].into_iter().flatten() {
            let id = part.strip_prefix(['%', '@']).and_then(|id| id.parse::<u64>().ok());
            if let Some(id) = id.filter(|id| *id >= IDS_PER_SESSION) {
                session = Some(u32::try_from(id / IDS_PER_SESSION).unwrap_or(0));
                *part = format!("{}{}", &part[..1], id % IDS_PER_SESSION);
            }
        }
        session
    }
}

/// It is read back the same, whatever its kind.
impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let session = self.session.as_deref().unwrap_or_default();
        write!(formatter, "{session}:{}", self.window.as_deref().unwrap_or_default())?;
        self.pane.iter().try_for_each(|pane| write!(formatter, ".{pane}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_split_by_its_signs_and_else_by_its_kind() {
        for (text, kind, wanted) in [
            ("work:2.1", Kind::Pane, "work:2.1"),
            ("work", Kind::Session, "work:"),
            ("a.b", Kind::Session, "a.b:"),
            ("work", Kind::Window, ":work"),
            ("2", Kind::Pane, ":.2"),
            (":2", Kind::Pane, ":2"),
            ("%2", Kind::Session, ":.%2"),
            ("@2", Kind::Pane, ":@2"),
            ("$7", Kind::Pane, "$7:"),
            ("$", Kind::Window, ":$"),
        ] {
            assert_eq!(Target::read(text, kind).to_string(), wanted);
        }
    }

    #[test]
    fn an_id_from_outside_names_its_session() {
        let mut target = Target::read("%4321000007", Kind::Pane);
        assert_eq!(target.take_session_id(), Some(4321));
        assert_eq!(target.pane.as_deref(), Some("%7"));
        assert_eq!(target.take_session_id(), None);
    }
}
