//! The environment that panes start with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

pub type Env = BTreeMap<OsString, OsString>;

/// Left by the terminal or multiplexer that started us, and untrue inside a pane.
/// One that ends in `*` is a prefix.
const MARKERS: &str = "ALACRITTY_* COLORFGBG COLUMNS ConEmu* GHOSTTY_* GNOME_TERMINAL_* HERDR_* \
    INSIDE_EMACS ITERM_* KITTY_* KONSOLE_* LC_TERMINAL LC_TERMINAL_VERSION LINES NVIM STY TERMCAP \
    TERMINAL_EMULATOR TERMINATOR_* TERM_FEATURES TERM_SESSION_ID TILIX_ID TMUX TMUX_PANE \
    VIM_TERMINAL VSCODE_INJECTION VSCODE_PID VSCODE_SHELL_INTEGRATION VTE_VERSION WARP_* WEZTERM_* \
    WINDOW WINDOWID WT_PROFILE_ID WT_SESSION XTERM_SHELL XTERM_VERSION ZELLIJ ZELLIJ_PANE_ID \
    ZELLIJ_SESSION_NAME";

/// These follow the user from one login to the next.
pub const PER_LOGIN: [&str; 11] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "KRB5CCNAME",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_SESSION_TYPE",
];

pub const SSH_AGENT: &str = "SSH_AUTH_SOCK";

/// Makes the variables describe our terminal in place of the one that they came from.
pub fn replace_terminal(vars: &mut Env) {
    let is_marker = |name: &str| {
        MARKERS.split_whitespace().any(|marker| match marker.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == marker,
        })
    };
    vars.retain(|name, _| !name.to_str().is_some_and(is_marker));
    vars.entry("PATH".into()).and_modify(|path| *path = super::stand_in::without(path));
    let ours = [
        ("TERM", "xterm-256color"),
        ("COLORTERM", "truecolor"),
        ("TERM_PROGRAM", "superterm"),
        ("TERM_PROGRAM_VERSION", env!("CARGO_PKG_VERSION")),
    ];
    vars.extend(ours.map(|(name, value)| (name.into(), value.into())));
}

#[derive(Clone)]
pub struct PaneEnv {
    pub vars: Env,
    agent_link: PathBuf,
}

impl PaneEnv {
    /// `links` is the session's private directory for links to sockets.
    pub fn new(mut vars: Env, links: &Path) -> Self {
        replace_terminal(&mut vars);
        let mut env = Self { vars, agent_link: links.join("ssh-agent") };
        if let Some(socket) = env.vars.get(&OsString::from(SSH_AGENT)).cloned() {
            env.point_agent_at(Path::new(&socket));
        }
        env
    }

    /// Takes over the display and the SSH agent of a client that has just attached.
    pub fn refresh(&mut self, client: &BTreeMap<String, String>) {
        for name in PER_LOGIN {
            match client.get(name) {
                Some(value) => self.vars.insert(name.into(), value.into()),
                None => self.vars.remove(&OsString::from(name)),
            };
        }
        if let Some(socket) = client.get(SSH_AGENT) {
            self.point_agent_at(Path::new(socket));
        }
    }

    /// Running panes cannot be told of a new socket, so they are all given one link.
    pub fn point_agent_at(&mut self, socket: &Path) {
        // Resolved first: from inside a pane, the client's socket is a link like this one.
        let Ok(socket) = fs::canonicalize(socket) else { return };
        let fresh = self.agent_link.with_extension("new");
        fs::remove_file(&fresh).ok();
        if symlink(socket, &fresh).and_then(|()| fs::rename(&fresh, &self.agent_link)).is_ok() {
            self.vars.insert(SSH_AGENT.into(), self.agent_link.clone().into());
        }
    }
}
