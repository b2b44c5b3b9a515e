//! Copying: to our own buffer, and to the clipboard of the machine that the user sits at.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::process::Command;

use super::{ClientId, Server, jobs};

const TOOL_TIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Clipboard {
    text: Option<Arc<str>>,
    /// One tool runs at a time; of what is copied meanwhile, only the latest matters.
    busy: bool,
    next: Option<ClientId>,
}

impl Clipboard {
    pub fn text(&self) -> Option<Arc<str>> {
        self.text.clone()
    }
}

/// The programs that may reach the client's clipboard. Over SSH they would reach the wrong one.
fn native_tools(env: &BTreeMap<String, String>) -> Vec<Vec<String>> {
    let has = |name: &str| env.get(name).is_some_and(|value| !value.is_empty());
    let tools = [
        (cfg!(target_os = "macos"), "pbcopy"),
        (has("WAYLAND_DISPLAY"), "wl-copy"),
        (has("DISPLAY"), "xclip -selection clipboard"),
        (has("DISPLAY"), "xsel --clipboard --input"),
    ];
    let usable = tools
        .into_iter()
        .filter(|(usable, _)| *usable && !has("SSH_CONNECTION") && !has("SSH_TTY"));
    usable.map(|(_, line)| line.split(' ').map(str::to_owned).collect()).collect()
}

impl Server {
    /// `by` is None when a pane's program copies, which goes to the client last typed in.
    pub(super) fn copy(&mut self, text: String, by: Option<ClientId>) {
        if let Some(pane) =
            by.and_then(|id| self.focus_of(id)).and_then(|id| self.workbench.panes.get_mut(&id))
        {
            pane.copied = Some(text.clone());
        }
        self.clipboard.text = Some(text.into());
        self.clipboard.next = by.or(self.clients.last().map(|client| client.id));
        self.export_clipboard();
    }

    fn export_clipboard(&mut self) {
        if self.clipboard.busy {
            return;
        }
        let Some((id, text)) = self.clipboard.next.take().zip(self.clipboard.text()) else {
            return;
        };
        let Some(client) = self.clients.iter().find(|client| client.id == id) else { return };
        let chosen = &self.config.clipboard_command;
        let tools =
            if chosen.is_empty() { native_tools(&client.env) } else { vec![chosen.clone()] };
        let commands: Vec<Command> = (tools.iter())
            .map(|argv| {
                let mut command = Command::new(&argv[0]);
                command.args(&argv[1..]).envs(&client.env).kill_on_drop(true);
                command
            })
            .collect();
        self.clipboard.busy = true;
        let jobs = self.jobs.clone();
        tokio::spawn(async move {
            let mut confirmed = false;
            for command in commands {
                let ran =
                    tokio::time::timeout(TOOL_TIME, jobs::run_quietly(command, text.as_bytes()));
                confirmed = matches!(ran.await, Ok(Ok(())));
                if confirmed {
                    break;
                }
            }
            jobs.send(move |server| server.finish_copy(id, &text, confirmed));
        });
    }

    fn finish_copy(&mut self, id: ClientId, text: &str, confirmed: bool) {
        if let Some(client) = self.client(id) {
            let count = text.chars().count();
            let amount = format!("{count} character{}", if count == 1 { "" } else { "s" });
            if confirmed {
                client.tell(format!("Copied {amount}"));
            } else if client
                .write(format!("\x1b]52;c;{}\x1b\\", BASE64_STANDARD.encode(text)).as_bytes())
            {
                // A terminal never says whether it took it.
                client.tell(format!("Sent {amount} to your terminal's clipboard (OSC 52)"));
            }
        }
        self.clipboard.busy = false;
        self.export_clipboard();
    }
}
