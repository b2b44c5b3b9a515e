//! What runs in a remote pane. The options named here are set by the scripts in assets/remote.

use super::{Sections, heading};

/// Names and the directory are drawn in every frame, and saved.
pub const MAX_NAME: usize = 4096;
const MAX_PORTS: usize = 32;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts {
    /// Of the pane's program, on the host.
    pub pid: u32,
    /// The name of another program that has the keyboard.
    pub job: Option<String>,
    pub directory: String,
    pub agent: Option<String>,
    pub agent_pid: Option<u32>,
    /// For an agent that keeps its state in a file: that file, and how its last turn ended.
    pub agent_file: Option<(String, String)>,
    /// Where the program, or one that it started, takes connections.
    pub ports: Vec<u16>,
    /// Once the program has exited.
    pub status: Option<u8>,
}

impl Facts {
    /// Nothing here starts a process on the host, since keys wait behind it. A command that fails
    /// takes the rest of its line with it.
    pub(super) fn request(tag: &str, has_proc: bool, with_file: bool) -> String {
        let read = |name: &str, path: &str| {
            let heading = heading(tag, name, "");
            format!("loadb -b {name} '{path}' ; {heading} ; showb -b {name} ; deleteb -b {name}\n")
        };
        let mut request = String::new();
        if has_proc {
            request += &read("stat", "/proc/#{pane_pid}/stat");
        }
        if with_file {
            request += &read("file", "#{@state_file}");
        }
        let headings = [
            ("process", "#{@pid}:#{pane_pid}:#{@status}:#{@outcome}:#{b:default-shell}"),
            ("command", "#{pane_current_command}"),
            ("directory", "#{pane_current_path}"),
            ("agent", "#{@agent}"),
            ("path", "#{@state_file}"),
            ("ports", "#{@ports}"),
            ("end", "facts"),
        ];
        request + &headings.map(|(name, format)| heading(tag, name, format)).join(" ; ") + "\n"
    }

    pub(super) fn read(sections: &Sections) -> Option<Self> {
        let (process, stat) = (sections.text("process"), sections.buffer("stat"));
        let [pid, first, status, outcome, shell] = process.splitn(5, ':').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let name = |section| sections.text(section).chars().take(MAX_NAME).collect::<String>();
        // tmux takes the folders off an absolute path only.
        let command = name("command").rsplit('/').next().unwrap_or_default().to_owned();
        // The sixth field after the name is the terminal's foreground process group.
        let foreground = stat.rsplit_once(')').and_then(|(_, rest)| rest.split(' ').nth(6));
        let has_job = match foreground {
            Some(group) => group != pid && group != first,
            None => command != shell,
        };
        let agent = name("agent");
        let agent = agent.split_once(' ').filter(|(agent, _)| {
            *agent == pid || foreground.map_or(has_job, |group| group == *agent)
        });
        let has_file = agent.is_some() && !sections.text("path").is_empty();
        let ports = sections.text("ports");
        let ports = ports.split(' ').filter_map(|port| port.parse().ok()).filter(|port| *port > 0);
        Some(Self {
            pid: pid.parse().ok()?,
            job: has_job.then_some(command),
            directory: name("directory"),
            agent_pid: agent.and_then(|(pid, _)| pid.parse().ok()),
            agent: agent.map(|(_, name)| name.into()),
            agent_file: has_file.then(|| (sections.buffer("file"), outcome.into())),
            ports: ports.take(MAX_PORTS).collect(),
            status: status.parse().ok(),
        })
    }
}
