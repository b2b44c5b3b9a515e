//! The built binary in a sandbox: its command line, and its sessions.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};
use std::{io::Write, thread};

use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::{Sandbox, Screen};

pub const BINARY: &str = env!("CARGO_BIN_EXE_superterm");
pub const PROMPT: &str = "ready$";
/// Long enough for a real agent CLI to start on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `check` gives a value; its last error explains a failure.
#[track_caller]
pub fn eventually<T>(mut check: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(why) if began.elapsed() > PATIENCE => panic!("gave up waiting: {why}"),
            Err(_) => thread::sleep(
                (began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)),
            ),
        }
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(()).ok_or_else(|| what.to_owned()));
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

/// Its state letter, as `ps` gives it; None if there is no such process.
pub fn process_state(pid: u32) -> Option<char> {
    let output =
        std::process::Command::new("ps").args(["-o", "state=", "-p", &pid.to_string()]).output();
    String::from_utf8_lossy(&output.unwrap().stdout).trim().chars().next()
}

pub fn is_running(pid: u32) -> bool {
    process_state(pid).is_some_and(|state| state != 'Z')
}

/// Ends its sessions when dropped. Panes run bash, whose prompt is [`PROMPT`].
pub struct Workbench(Sandbox);

impl Default for Workbench {
    fn default() -> Self {
        Self::new()
    }
}

impl Workbench {
    pub fn new() -> Self {
        Self::within(Sandbox::new())
    }

    pub fn within(mut sandbox: Sandbox) -> Self {
        sandbox.set("SHELL", "/bin/bash");
        sandbox.set("COLORTERM", "truecolor");
        std::os::unix::fs::symlink(BINARY, sandbox.root().join("bin/superterm")).unwrap();
        let profile = format!(". ~/.profile\nPS1='{PROMPT} '\nunset HISTFILE\n");
        sandbox.write("home/.bash_profile", profile);
        Self(sandbox)
    }

    /// Has the state where macOS has it, which has a space in its path.
    pub fn with_mac_state(mut self) -> Self {
        let state = self.home().join("Library/Application Support");
        self.0.set("XDG_STATE_HOME", state);
        self
    }

    pub fn config_file(&self) -> PathBuf {
        String::from_utf8(self.output(&["config"], b"").stdout).unwrap().trim().into()
    }

    pub fn configure(&self, text: &str) {
        self.write(self.config_file(), text);
    }

    /// Puts a copy of the binary into a directory under the root, in place of any that is there.
    pub fn install(&self, directory: &str) -> PathBuf {
        let (draft, path) =
            (self.root().join("draft"), self.root().join(directory).join("superterm"));
        // A child copies, for the reason given in `Sandbox::script`.
        assert!(self.command("cp").arg(BINARY).arg(&draft).status().unwrap().success());
        std::fs::create_dir_all(self.root().join(directory)).unwrap();
        std::fs::rename(draft, &path).unwrap();
        path
    }

    pub fn output(&self, args: &[&str], input: &[u8]) -> Output {
        let mut command = self.command(BINARY);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).ok();
        child.wait_with_output().unwrap()
    }

    /// Runs a command that must succeed; gives its output without the last line end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.output(args, b"");
        assert!(status.success(), "{args:?}: {}", String::from_utf8_lossy(&stderr));
        let text = String::from_utf8(stdout).unwrap();
        text.strip_suffix('\n').unwrap_or(&text).to_owned()
    }

    /// Runs a command that must fail and print no result; gives its error.
    #[track_caller]
    pub fn fail(&self, args: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.output(args, b"");
        assert!(
            !status.success() && stdout.is_empty(),
            "{args:?}: {}",
            String::from_utf8_lossy(&stdout)
        );
        String::from_utf8(stderr).unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Vec<Value> {
        serde_json::from_str(&self.run(&[args, &["--json"]].concat())).unwrap()
    }

    #[track_caller]
    pub fn panes(&self) -> Vec<Value> {
        self.json(&["pane", "list"])
    }

    /// By id or name.
    #[track_caller]
    pub fn pane(&self, pane: &str) -> Value {
        let id: Option<u64> = pane.parse().ok();
        let found = self
            .panes()
            .into_iter()
            .find(|known| known["id"].as_u64() == id || known["name"] == pane);
        found.unwrap_or_else(|| panic!("there is no pane {pane}"))
    }

    /// Waits until a field of `pane list` has a value.
    #[track_caller]
    pub fn expect(&self, pane: &str, field: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(|| {
            let found = self.pane(pane);
            (found[field] == value).then_some(()).ok_or_else(|| {
                format!("{field} = {value} in {found}\n{}", self.run(&["pane", "read", pane]))
            })
        });
    }

    /// Waits for text in a pane or its history, and gives all of that.
    #[track_caller]
    pub fn see(&self, pane: &str, text: &str) -> String {
        eventually(|| {
            let all = self.run(&["pane", "read", pane, "--history"]);
            if all.contains(text) {
                Ok(all)
            } else {
                Err(format!("{text:?} in pane {pane}:\n{all}"))
            }
        })
    }

    #[track_caller]
    pub fn enter(&self, pane: &str, line: &str) {
        self.run(&["pane", "send", pane, line, "--enter"]);
    }

    /// Waits for a file under the sandbox's root to hold a whole line, and gives it trimmed.
    #[track_caller]
    pub fn wait_for_file(&self, path: &str) -> String {
        let whole = || {
            std::fs::read_to_string(self.root().join(path)).ok().filter(|text| text.ends_with('\n'))
        };
        eventually(|| whole().ok_or_else(|| path.to_owned())).trim().to_owned()
    }

    /// Of the only session.
    #[track_caller]
    pub fn server_pid(&self) -> u32 {
        self.json(&["session", "list"])[0]["pid"].as_u64().unwrap() as u32
    }

    /// Signals the only session's server, and waits for its end.
    pub fn kill_server(&self, how: Signal) {
        let pid = self.server_pid();
        signal(pid, how);
        until("the server to go", || !is_running(pid));
    }

    /// Where the project's session keeps a file.
    pub fn stored(&self, name: &str) -> PathBuf {
        let state =
            if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
        self.home().join(state).join("superterm/sessions/project").join(name)
    }

    /// Whether that file holds the text.
    pub fn has_stored(&self, name: &str, text: &str) -> bool {
        std::fs::read(self.stored(name))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }

    /// Attaches at 80x24 and waits for a prompt.
    #[track_caller]
    pub fn attach(&self) -> Screen {
        self.attach_sized(80, 24)
    }

    #[track_caller]
    pub fn attach_sized(&self, cols: u16, rows: u16) -> Screen {
        let screen = Screen::start(self.command(BINARY), cols, rows);
        screen.see(PROMPT);
        screen
    }
}

impl Deref for Workbench {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl DerefMut for Workbench {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.0
    }
}

impl Drop for Workbench {
    fn drop(&mut self) {
        let sessions = self.output(&["session", "list", "--json"], b"").stdout;
        for session in serde_json::from_slice::<Vec<Value>>(&sessions).unwrap_or_default() {
            self.output(&["session", "kill", session["name"].as_str().unwrap_or_default()], b"");
        }
    }
}
