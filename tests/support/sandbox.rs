//! A scratch home and project, and the whole environment for the programs that a test starts.

mod agents;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::Model;

const SYSTEM_DIRS: [&str; 2] = ["/usr/bin", "/bin"];

/// Commands that may hold somebody's real login. No test reaches the machine's own copy.
const AGENT_COMMANDS: [&str; 11] = [
    "claude", "codex", "kimi", "pi", "gemini", "opencode", "aider", "goose", "qwen", "copilot",
    "amp",
];

/// Puts the files in `$1` at the root `$2`, and runs the rest in the project.
const AT_HOME: &str = r#"mount --bind "$1" "$2" && cd "$2/project" && shift 2 &&
    exec unshare --map-user=1000 --map-group=1000 "$@""#;

/// Everything in it is removed on drop.
pub struct Sandbox {
    root: PathBuf,
    /// Where its files are, if this process does not see them at the root.
    disk: Option<TempDir>,
    path: Vec<PathBuf>,
    variables: BTreeMap<String, String>,
    model: Option<Model>,
    _directory: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// Has the system's programs, less any agent CLI, and needs nothing installed.
    pub fn new() -> Self {
        // Not under TMPDIR, which can be too long for a socket's address.
        let directory = tempfile::Builder::new().prefix("st").tempdir_in("/tmp").unwrap();
        let root = directory.path().canonicalize().unwrap();
        for name in ["home", "project", "bin", "tmp", "run"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        fs::set_permissions(root.join("run"), fs::Permissions::from_mode(0o700)).unwrap();

        let mut path = vec![root.join("bin")];
        path.extend(without_agents(&SYSTEM_DIRS.map(PathBuf::from), &root.join("system")));
        let variables = BTreeMap::new();
        let mut sandbox =
            Self { root, disk: None, path, variables, model: None, _directory: directory };
        sandbox.set("HOME", sandbox.home());
        sandbox.set("TMPDIR", sandbox.root.join("tmp"));
        sandbox.set("SUPERTERM_RUNTIME_DIR", sandbox.root.join("run"));
        sandbox.set("SHELL", "/bin/sh");
        sandbox.set("TERM", "xterm-256color");
        sandbox.set("LANG", if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" });
        sandbox.publish_path();
        sandbox
    }

    /// Adds the pinned Node, tmux, vim, htop, less, zsh, fish, rg and fd.
    pub fn with_tools(mut self) -> Self {
        self.add_to_path(installed("env/bin"));
        self
    }

    /// Adds the pinned Python (with pip, setuptools and pytest), uv, Node, npm, pnpm, Go and Java,
    /// and the Rust toolchain that built the tests. Their caches are in the scratch home.
    pub fn with_toolchains(mut self) -> Self {
        self.add_to_path(installed("toolchains/bin"));
        // Not the whole directory, which may hold an agent CLI.
        for name in ["cargo", "rustc", "rustdoc"] {
            let program = Path::new(env!("CARGO")).with_file_name(name);
            symlink(program, self.root.join("bin").join(name)).unwrap();
        }
        self.set("UV_OFFLINE", "1");
        self.set("GOPROXY", "off");
        // Its C compiler would be conda-forge's, which is not installed.
        self.set("CGO_ENABLED", "0");
        let npmrc = "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n";
        self.write("home/.npmrc", npmrc);
        self
    }

    /// Adds the tools and the four pinned CLIs, set up to talk to a scripted model.
    pub fn with_agents(self) -> Self {
        let mut sandbox = self.with_tools();
        sandbox.add_to_path(installed("agents/node_modules/.bin"));
        let model = Model::start();
        agents::configure(&mut sandbox, &model.url());
        sandbox.model = Some(model);
        sandbox.trust(&sandbox.project());
        sandbox
    }

    /// Has the CLIs look for the scripted model at `host`, which only a proxy can lead to.
    pub fn with_model_at(mut self, host: &str) -> Self {
        let url = self.model().url().replace("127.0.0.1", host);
        agents::configure(&mut self, &url);
        self.trust(&self.project());
        self
    }

    /// An account on another machine, with the same programs and the same scripted model.
    ///
    /// Its root is empty here, so a path of that machine that is used on this one fails. `write`,
    /// `read`, `script`, `trust`, `command` and `on_disk` reach its files.
    pub fn on_another_machine(&self) -> Self {
        let mut other = Self::new().with_tools();
        if self.path.contains(&installed("toolchains/bin")) {
            other = other.with_toolchains();
        }
        if let Some(model) = &self.model {
            other.add_to_path(installed("agents/node_modules/.bin"));
            agents::configure(&mut other, &model.url());
            other.trust(&other.project());
        }
        let disk = tempfile::Builder::new().prefix("sk").tempdir_in("/tmp").unwrap();
        for entry in fs::read_dir(&other.root).unwrap().flatten() {
            fs::rename(entry.path(), disk.path().join(entry.file_name())).unwrap();
        }
        other.disk = Some(disk);
        other
    }

    /// Where this process finds one of its files. A relative `path` starts at the root.
    pub fn on_disk(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.root.join(path);
        match (&self.disk, path.strip_prefix(&self.root)) {
            (Some(disk), Ok(inside)) => disk.path().join(inside),
            _ => path,
        }
    }

    /// Answers the four CLIs' "do you trust this folder?" for one more directory.
    pub fn trust(&self, directory: &Path) {
        agents::trust(self, directory);
    }

    #[track_caller]
    pub fn model(&self) -> &Model {
        self.model.as_ref().expect("a sandbox has a model after with_agents()")
    }

    /// Holds the home and the project, and whatever a test wants outside both.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    /// The whole environment. Use it after `env_clear`.
    pub fn env(&self) -> BTreeMap<String, String> {
        self.variables.clone()
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().to_str().expect("UTF-8").into());
    }

    pub fn unset(&mut self, name: &str) {
        self.variables.remove(name);
    }

    /// Puts `directory` on the PATH, ahead of everything but the sandbox's own scripts.
    pub fn add_to_path(&mut self, directory: PathBuf) {
        self.path.insert(1, directory);
        self.publish_path();
    }

    /// `program` in the project directory, with nothing but the sandbox's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&program);
        if let Some(disk) = &self.disk {
            command = Command::new("unshare");
            command.args(["-rm", "sh", "-c", AT_HOME, "sh"]);
            command.arg(disk.path()).arg(&self.root).arg(program);
        }
        command.env_clear().envs(&self.variables).current_dir(self.on_disk("project"));
        command
    }

    /// Runs a shell script that must succeed in the project; gives its output, trimmed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Writes a file, with its directories. A relative `path` starts at the root.
    pub fn write(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(self.on_disk(&path).parent().unwrap()).unwrap();
        fs::write(self.on_disk(&path), text).unwrap();
        path
    }

    /// Reads a file. A relative `path` starts at the root.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.on_disk(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Makes `text`, which starts with `#!`, the command `name`, first on the PATH.
    pub fn script(&self, name: &str, text: &str) -> PathBuf {
        // A file that this process had open for writing may be "busy" when run: another test's
        // fork can still hold the descriptor. So a child makes the copy.
        let source = self.write(format!("sources/{name}"), text);
        let path = self.root.join("bin").join(name);
        let files = [self.on_disk(source), self.on_disk(&path)];
        assert!(Command::new("install").args(files).status().unwrap().success());
        path
    }

    fn publish_path(&mut self) {
        self.set("PATH", std::env::join_paths(&self.path).unwrap());
        // A login shell would otherwise take the machine's PATH from /etc.
        let line = format!("export PATH='{}'\n", self.variables["PATH"]);
        self.write("home/.profile", &line);
        self.write("home/.zprofile", &line);
    }
}

pub fn installed(directory: &str) -> PathBuf {
    let tools = std::env::var_os("SUPERTERM_TEST_TOOLS").expect("run this test with tests/run");
    Path::new(&tools).join(directory)
}

/// `directories` as they are; or, where they hold an agent CLI, `mirror` linking to all the rest.
pub fn without_agents(directories: &[PathBuf], mirror: &Path) -> Vec<PathBuf> {
    let has_agent = |dir: &PathBuf| AGENT_COMMANDS.iter().any(|name| dir.join(name).exists());
    if !directories.iter().any(has_agent) {
        return directories.to_vec();
    }
    fs::create_dir(mirror).unwrap();
    for entry in directories.iter().flat_map(fs::read_dir).flatten().flatten() {
        let link = mirror.join(entry.file_name());
        if !AGENT_COMMANDS.iter().any(|name| entry.file_name() == *name) && !link.is_symlink() {
            symlink(entry.path(), link).unwrap();
        }
    }
    vec![mirror.to_owned()]
}
