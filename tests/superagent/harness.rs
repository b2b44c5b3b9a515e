//! A workbench whose Super-agent cannot outlive the test.

use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{BINARY, Workbench, eventually};

/// What follows a report on changes in a project that has no check.
pub const UNTESTED: &str = "\n\nThe work is untested, because the project has no check.";
const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/superagent/fixtures/stand-in");
/// Its input ends when the test does, even if that is killed. Sessions go first, since one that
/// starts could turn the switch on again.
const GUARD: &str = r#"read -r _
"$0" session list | tail -n +2 | while read -r name _; do "$0" session kill "$name"; done
"$0" super off --interrupt"#;

pub struct Bench {
    guard: Child,
    workbench: Workbench,
}

impl Bench {
    /// With the stand-in as the default route. It is off.
    pub fn new(settings: &str) -> Self {
        let bench = Self::within(Workbench::new());
        bench.settings("", settings);
        bench
    }

    pub fn on(settings: &str) -> Self {
        let bench = Self::new(settings);
        bench.run(&["super", "on"]);
        bench
    }

    pub fn within(workbench: Workbench) -> Self {
        let mut guard = workbench.command("sh");
        guard.args(["-c", GUARD, BINARY]).stdin(Stdio::piped()).process_group(0);
        Self { guard: guard.spawn().unwrap(), workbench }
    }

    pub fn settings(&self, general: &str, own: &str) {
        let agent = format!("default_route = 'stand-in'\nagents.stand-in.acp = [{STAND_IN:?}]");
        let file = self.write("next.toml", format!("{agent}\n{general}\n[super]\n{own}\n"));
        std::fs::create_dir_all(self.config_file().parent().unwrap()).unwrap();
        std::fs::rename(file, self.config_file()).unwrap();
    }

    pub fn in_git(self) -> Self {
        self.write("home/.gitconfig", "[user]\nname = test\nemail = test@localhost\n");
        self.write("project/README", "hello\n");
        self.write("project/.gitignore", ".pid\n.heard\n");
        let script = "git init -q -b main && git add . && git commit -qm Start";
        assert!(self.command("sh").args(["-c", script]).status().unwrap().success());
        self
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run(&["super", "status", "--json"])).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.status()["pid"].as_u64().expect("a process") as u32
    }

    pub fn state_directory(&self) -> PathBuf {
        PathBuf::from(self.status()["log"].as_str().unwrap()).parent().unwrap().into()
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.state_directory().join("server.log")).unwrap_or_default()
    }

    #[track_caller]
    pub fn send(&self, args: &[&str]) -> String {
        self.run(&[&["super", "send"], args].concat())
    }

    #[track_caller]
    pub fn reach(&self, state: &str) -> Value {
        eventually(|| {
            Some(self.status()).filter(|it| it["state"] == state).ok_or(format!("not {state}"))
        })
    }

    /// Waits until the Ticket is in this state.
    #[track_caller]
    pub fn ticket(&self, id: u64, state: &str) -> Value {
        eventually(|| {
            let tickets = self.json(&["super", "tickets"]);
            let found = tickets.iter().find(|it| it["id"] == id && it["state"] == state);
            found
                .cloned()
                .ok_or_else(|| format!("{id} is not {state}: {tickets:?}\n{}", self.log()))
        })
    }

    /// Waits until the Ticket's Worker has been given `text`; gives its directory.
    #[track_caller]
    pub fn heard(&self, id: usize, text: &str) -> PathBuf {
        eventually(|| {
            let tickets = self.json(&["super", "tickets"]);
            let directory =
                tickets.get(id - 1).and_then(|it| it["directory"].as_str()).map(PathBuf::from);
            let has_heard = |it: &PathBuf| {
                std::fs::read_to_string(it.join(".heard")).is_ok_and(|heard| heard.contains(text))
            };
            directory
                .filter(has_heard)
                .ok_or_else(|| format!("no {text:?}: {tickets:?}\n{}", self.log()))
        })
    }

    /// Waits until the Ticket has acknowledged this many follow-ups. Then it ends the stand-in's long
    /// command, for which they wait.
    #[track_caller]
    pub fn let_through(&self, id: usize, count: usize) {
        let directory = eventually(|| {
            let ticket = self.json(&["super", "tickets"]).remove(id - 1);
            let replies = ticket["replies"].as_array().unwrap().iter();
            let told =
                replies.filter(|it| it["kind"] == "acknowledgement" && it["delivery"] == "sent");
            let directory = ticket["directory"].as_str().map(PathBuf::from);
            directory
                .filter(|_| told.count() >= count)
                .ok_or_else(|| format!("{ticket}\n{}", self.log()))
        });
        self.write(directory.join(".release"), "");
    }

    /// What the local source has delivered.
    pub fn replies(&self) -> Vec<Value> {
        let file = std::fs::read_to_string(self.state_directory().join("replies.jsonl"));
        file.unwrap_or_default().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The command lines of the Super-agent's runs, and of whatever they have started.
    pub fn runs(&self) -> Vec<String> {
        let list = self.command("ps").args(["-Aww", "-o", "args="]).output().unwrap().stdout;
        let (list, root) = (String::from_utf8_lossy(&list), self.root().to_string_lossy());
        list.lines()
            .filter(|line| line.contains(&*root) && line.contains("super"))
            .map(Into::into)
            .collect()
    }
}

pub fn worker_pid(directory: &std::path::Path) -> u32 {
    std::fs::read_to_string(directory.join(".pid")).unwrap().trim().parse().unwrap()
}

impl Deref for Bench {
    type Target = Workbench;

    fn deref(&self) -> &Workbench {
        &self.workbench
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // This closes its input first.
        self.guard.wait().ok();
    }
}
