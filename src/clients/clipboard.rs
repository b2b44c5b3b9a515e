//! Copying: to our own buffer, and to the clipboard of the machine that the user sits at.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::process::Command;

use super::{ClientId, Clients};
use crate::config::Config;
use crate::session::run_quietly;

const TOOL_TIME: Duration = Duration::from_secs(3);
/// After each copy, so that a pane that copies without end leaves the terminal time for frames.
const REST: Duration = Duration::from_millis(100);
const REST_PER_BYTE: Duration = Duration::from_micros(1);
const MAX_COPIES: usize = 50;
/// Of all the earlier copies together.
const MAX_EARLIER_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Clipboard {
    /// Newest first, with numbers that are never used again.
    copies: VecDeque<(u64, Arc<str>)>,
    last_number: u64,
    /// One copy goes out at a time; of what is copied meanwhile, only the latest matters.
    busy: bool,
    /// With the `clipboard_command` setting.
    next: Option<(ClientId, Vec<String>)>,
}

impl Clipboard {
    pub fn text(&self) -> Option<Arc<str>> {
        self.copies.front().map(|(_, text)| text.clone())
    }

    pub fn copies(&self) -> impl Iterator<Item = &(u64, Arc<str>)> {
        self.copies.iter()
    }

    pub fn forget(&mut self) {
        self.copies.clear();
    }

    fn add(&mut self, text: String) {
        let mut bytes = 0;
        self.copies.retain(|(_, earlier)| {
            let stays = **earlier != text && bytes + earlier.len() <= MAX_EARLIER_BYTES;
            bytes += if stays { earlier.len() } else { 0 };
            stays
        });
        self.last_number += 1;
        self.copies.push_front((self.last_number, text.into()));
        self.copies.truncate(MAX_COPIES);
    }
}

/// From copies, newest first.
impl From<Vec<String>> for Clipboard {
    fn from(copies: Vec<String>) -> Self {
        let mut clipboard = Self::default();
        copies.into_iter().rev().for_each(|text| clipboard.add(text));
        clipboard
    }
}

pub(super) type Variables = BTreeMap<String, String>;

pub(super) fn has(env: &Variables, name: &str) -> bool {
    env.get(name).is_some_and(|value| !value.is_empty())
}

/// Over SSH, a program would reach the wrong clipboard.
pub(super) fn is_local(env: &Variables) -> bool {
    !has(env, "SSH_CONNECTION") && !has(env, "SSH_TTY")
}

/// The programs that may reach the client's clipboard.
fn native_tools(env: &Variables) -> Vec<&'static [&'static str]> {
    let tools: [(bool, &[&str]); 4] = [
        (cfg!(target_os = "macos"), &["pbcopy"]),
        (has(env, "WAYLAND_DISPLAY"), &["wl-copy"]),
        (has(env, "DISPLAY"), &["xclip", "-selection", "clipboard"]),
        (has(env, "DISPLAY"), &["xsel", "--clipboard", "--input"]),
    ];
    tools.into_iter().filter(|(usable, _)| *usable && is_local(env)).map(|(_, argv)| argv).collect()
}

async fn pipe_to(argv: &[impl AsRef<OsStr>], env: &Variables, text: &str) -> bool {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).envs(env).kill_on_drop(true);
    let ran = tokio::time::timeout(TOOL_TIME, run_quietly(command, text.as_bytes()));
    matches!(ran.await, Ok(Ok(())))
}

/// Says whether the text is known to have reached the clipboard.
async fn run_tools(chosen: &[String], env: &Variables, text: &str) -> bool {
    if chosen.is_empty() {
        for tool in native_tools(env) {
            if pipe_to(tool, env, text).await {
                return true;
            }
        }
    } else if pipe_to(chosen, env, text).await {
        return true;
    }
    // By default tmux drops an OSC 52 from its panes, and sends its own only when asked.
    if has(env, "TMUX") {
        pipe_to(&["tmux", "load-buffer", "-w", "-"], env, text).await;
    }
    false
}

impl Clients {
    /// `by` is None when a pane's program or a script copies, which goes to the client last typed in.
    pub fn copy(&mut self, text: String, by: Option<ClientId>, config: &Config) {
        self.clipboard.add(text);
        let client = by.or(self.active().map(|client| client.id));
        self.clipboard.next = client.map(|id| (id, config.clipboard_command.clone()));
        self.export_clipboard();
    }

    fn export_clipboard(&mut self) {
        if self.clipboard.busy {
            return;
        }
        let Some(((id, chosen), text)) = self.clipboard.next.take().zip(self.clipboard.text())
        else {
            return;
        };
        let Some(env) = self.get(id).map(|client| client.env.clone()) else { return };
        self.clipboard.busy = true;
        let jobs = self.jobs.clone();
        tokio::spawn(async move {
            let confirmed = run_tools(&chosen, &env, &text).await;
            let rest = REST + REST_PER_BYTE * text.len() as u32;
            jobs.send(move |clients| clients.announce_copy(id, &text, confirmed));
            tokio::time::sleep(rest).await;
            jobs.send(|clients| {
                clients.clipboard.busy = false;
                clients.export_clipboard();
            });
        });
    }

    fn announce_copy(&mut self, id: ClientId, text: &str, confirmed: bool) {
        let Some(client) = self.get_mut(id) else { return };
        let count = text.chars().count();
        let amount = format!("{count} character{}", if count == 1 { "" } else { "s" });
        let request = || format!("\x1b]52;c;{}\x1b\\", BASE64_STANDARD.encode(text));
        if confirmed {
            client.tell(format!("Copied {amount}"));
        } else if client.write(request().as_bytes()) {
            // A terminal never says whether it took it.
            client.tell(format!("Sent {amount} to your terminal's clipboard (OSC 52)"));
        } else {
            client.complain("your terminal was too far behind to take the copied text");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_copies_are_kept_once_and_within_limits() {
        let mut clipboard = Clipboard::default();
        (0..60).chain([30]).for_each(|count| clipboard.add(count.to_string()));
        let texts: Vec<&str> = clipboard.copies().map(|(_, text)| &**text).collect();
        assert_eq!((texts.len(), &texts[..2], texts[49]), (50, &["30", "59"][..], "10"));

        clipboard.add("x".repeat(MAX_EARLIER_BYTES + 1));
        assert_eq!(clipboard.text().unwrap().len(), MAX_EARLIER_BYTES + 1);
        clipboard.add("small".into());
        assert!(clipboard.copies().all(|(_, text)| text.len() <= 5));
    }
}
