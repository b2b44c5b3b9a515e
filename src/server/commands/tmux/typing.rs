//! `send-keys`, and copy mode.

use std::collections::VecDeque;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;

use super::Line;
use crate::command::tmux::Invocation;
use crate::command::{CopyAction, PaneCommand};
use crate::protocol::PaneId;
use crate::server::Server;
use crate::term::{Key, KeyCode, Mods};

const MAX_REPEATS: usize = 100;

/// The key that tmux takes a word for. Our other names for keys are only words to it.
fn named_key(word: &str) -> Option<Key> {
    let name = match word.to_lowercase().as_str() {
        "return" | "esc" | "del" | "backspace" => return None,
        _ if word.chars().count() == 1 || word.trim_end_matches("-+").contains('+') => return None,
        // An agent that asks for exact keys would tell these from the keys that scripts mean.
        "c-m" | "^m" => "Enter".into(),
        "c-i" | "^i" => "Tab".into(),
        "c-[" | "^[" => "Escape".into(),
        short if short.len() == 2 && short.starts_with('^') => short.replacen('^', "C-", 1),
        short if short.len() == 3 && short.starts_with("c-") => short.replacen('c', "C", 1),
        _ => word.into(),
    };
    name.parse().ok()
}

pub fn send(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let target = line.target_or_popup(server, it)?;
    let count =
        it.value('N').map_or(Some(1), |count| count.parse().ok().filter(|it| *it <= MAX_REPEATS));
    let count =
        count.with_context(|| format!("send-keys -N takes a number up to {MAX_REPEATS}"))?;
    if it.has('X') {
        ensure!(server.workbench().pane(target)?.copying.is_some(), "not in a mode");
        let name = it.words.join(" ");
        let action = CopyAction::from_str(&name, false);
        let action =
            Some(action.map_err(|_| anyhow!("send-keys -X {name} is not supported by superterm"))?);
        (0..count).for_each(|_| line.run(target, PaneCommand::Copy { page_up: false, action }));
        return Ok(());
    }
    let prefix = [server.session.config.prefix.key.to_string()];
    let words = if it.name == "send-prefix" { &prefix[..] } else { &it.words };
    let words = words.iter().cycle().take(words.len() * count);
    let mut words: VecDeque<_> =
        words.map(|word| (word.as_str(), named_key(word).filter(|_| !it.has('l')))).collect();
    if !line.is_bare && line.any_agent().is_none() {
        press_in_copy_mode(server, line, target, &mut words);
    }
    for run in
        words.make_contiguous().chunk_by(|(_, one), (_, other)| one.is_some() == other.is_some())
    {
        let keys: Vec<String> =
            run.iter().filter_map(|(_, key)| Some(key.as_ref()?.to_string())).collect();
        let text: String = run.iter().map(|(word, _)| *word).collect();
        for id in server.workbench().typed_into(target) {
            let pane = id.to_string();
            let command = match keys.is_empty() {
                true => PaneCommand::Write { pane, text: text.clone(), paste: false },
                false => PaneCommand::Send { pane, text: keys.join(" "), enter: false, keys: true },
            };
            line.run(id, command);
        }
    }
    Ok(())
}

/// Takes keys from the front for as long as the pane is in copy mode, which is how vimux scrolls.
/// A pane that the user has only scrolled with the mouse takes none.
fn press_in_copy_mode(
    server: &mut Server,
    line: &Line,
    id: PaneId,
    words: &mut VecDeque<(&str, Option<Key>)>,
) {
    while let Ok(pane) = server.panes.workbench_mut().pane_mut(id)
        && let Some(copying) = pane.copying.as_mut().filter(|it| !it.by_mouse)
        && let Some((word, named)) = words.pop_front()
    {
        let mut letters = word.chars();
        let letter = letters.next().map(|it| Key::new(KeyCode::Char(it), Mods::empty()));
        let Some(key) = named.or(letter) else { continue };
        if named.is_none() && !letters.as_str().is_empty() {
            words.push_front((letters.as_str(), None));
        }
        let outcome = copying.mode.key(&key.into(), &pane.terminal);
        server.follow_copy_mode(line.caller.client.unwrap_or_default(), id, outcome);
    }
}

pub fn copy_mode(server: &mut Server, line: &mut Line, it: &Invocation) -> Result<()> {
    let pane = line.target_or_popup(server, it)?;
    let action = it.has('q').then_some(CopyAction::Cancel);
    line.run(pane, PaneCommand::Copy { page_up: it.has('u'), action });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tmuxs_names_are_keys() {
        let named = |word| named_key(word).map(|key| key.to_string());
        for (word, key) in
            [("c-M", "Enter"), ("enter", "Enter"), ("^C", "C-c"), ("C-C", "C-c"), ("M-x", "M-x")]
        {
            assert_eq!(named(word).as_deref(), Some(key));
        }
        for word in ["c++", "del", "ls -a", "a", " ", "", "Ctrl+c"] {
            assert_eq!(named(word), None, "{word}");
        }
    }
}
