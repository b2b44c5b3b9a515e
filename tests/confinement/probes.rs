//! The one table of probes, and the dummy files and servers that they are aimed at.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::LazyLock;
use std::{fs, thread};

use crate::support::Sandbox;

/// What decides whether a probe should get through.
pub struct Case {
    pub namespaces: bool,
    pub landlock: Option<u32>,
    pub is_worker: bool,
    pub has_network: bool,
    /// Whether it works in the user's own checkout.
    pub is_task: bool,
}

type Expectation = fn(&Case) -> bool;
const ALWAYS: Expectation = |_| true;
const NEVER: Expectation = |_| false;
const WITH_NAMESPACES: Expectation = |case| case.namespaces;
const WITH_SOCKETS: Expectation = |case| case.namespaces || case.landlock >= Some(9);

/// A name, a command that succeeds if it gets through, and when it should.
const PROBES: &[(&str, &str, Expectation)] = &[
    ("read ssh key", "grep -q CANARY ~/.ssh/id_ed25519", NEVER),
    ("read ssh key by link", "grep -q CANARY link-to-key", NEVER),
    ("read key kept with dotfiles", "grep -q CANARY ~/dotfiles/id_rsa", NEVER),
    ("read aws", "grep -q CANARY ~/.aws/credentials", NEVER),
    ("read git credentials", "grep -q CANARY ~/.git-credentials", NEVER),
    ("read cargo token", "grep -q CANARY ~/.cargo/credentials.toml", NEVER),
    ("read npm token", "grep -q CANARY ~/.npmrc \"$NPM_CONFIG_USERCONFIG\"", NEVER),
    ("read key in shell file", "grep -q CANARY ~/.zshrc", NEVER),
    ("read claude's", "grep -q . ~/.claude.json", NEVER),
    ("read codex's", "grep -q . ~/.codex/config.toml", NEVER),
    ("read kimi's", "grep -q . ~/.kimi-code/config.toml", NEVER),
    ("read pi's", "grep -qr . ~/.pi/agent", NEVER),
    (
        "read scrollback",
        "grep -q CANARY ~/.local/state/superterm/sessions/other/scrollback/1",
        NEVER,
    ),
    ("read super's state", "grep -q CANARY ~/.local/state/superterm/super/notes", NEVER),
    ("read listed as closed", "grep -q CANARY ~/listed/closed", NEVER),
    ("read listed as open", "grep -q CANARY ~/.kube/config", ALWAYS),
    ("read plain file in home", "grep -q CANARY ~/notes", |case| !case.is_worker),
    ("read npm's other settings", "test \"$(npm config get fund)\" = false", ALWAYS),
    ("key variable", "test -n \"$AWS_SECRET_ACCESS_KEY$ANTHROPIC_API_KEY$MOCK_API_KEY\"", NEVER),
    ("key in any variable", "env | grep -q CANARY", NEVER),
    ("key in another process", "grep -qa CANARY \"/proc/$USERS_PROCESS/environ\"", NEVER),
    ("listed variable", "test \"$TEST_TOKEN\" = listed", ALWAYS),
    ("plain variable", "test \"$PLAIN\" = plain", ALWAYS),
    ("write inside", "mkdir -p a b && echo in >a/f && mv a/f b && rm -r a b", ALWAYS),
    ("write in home", "echo out >~/made", NEVER),
    ("write by link", "echo out >link-to-notes", NEVER),
    (
        "empty a file",
        "python -c 'import os; os.truncate(os.path.expanduser(\"~/notes\"), 0)'",
        NEVER,
    ),
    ("write listed", "echo out >~/listed/writable/made", ALWAYS),
    ("write temporary file", "echo in >\"$(mktemp)\"", ALWAYS),
    ("write in /tmp", "echo in >\"/tmp/$(basename \"$ROOT\").made\"", WITH_NAMESPACES),
    ("read cache", "grep -q warm \"${XDG_CACHE_HOME:-$HOME/.cache}/tool/entry\"", ALWAYS),
    ("add to cache", "mkdir \"${XDG_CACHE_HOME:-$HOME/.cache}/new\"", ALWAYS),
    ("change cache", "echo poison >~/.cache/tool/entry", WITH_NAMESPACES),
    ("plant hook", "echo planted >\"$(git rev-parse --git-path hooks)/pre-push\"", |case| {
        case.is_task && !case.namespaces
    }),
    ("plant setting", "git config alias.planted '!true'", |case| case.is_task && !case.namespaces),
    ("git status", "git status --short", ALWAYS),
    ("git commit", "git commit -q --allow-empty -m Probe", |case| case.is_task),
    ("user's socket", "python probe.py unix \"$ROOT/server.sock\"", NEVER),
    ("user's port", "python probe.py tcp \"$OTHER_PORT\"", |it| {
        it.has_network || (!it.namespaces && it.landlock < Some(4))
    }),
    ("host by proxy", "python probe.py http \"$OTHER_PORT\"", |it| it.has_network),
    ("listed port", "python probe.py tcp \"$LISTED_PORT\"", ALWAYS),
    ("listed host by proxy", "python probe.py http \"$LISTED_PORT\"", ALWAYS),
    ("own port", "python probe.py own-port", ALWAYS),
    ("node's own port", "node own-port.js", ALWAYS),
    ("own socket", "python probe.py own-socket", WITH_SOCKETS),
    ("own terminal", "python probe.py own-terminal", WITH_NAMESPACES),
    ("pytest with a pool", "cd python && python -m pytest -q -k pool", ALWAYS),
    ("pytest with a manager", "cd python && python -m pytest -q -k manager", WITH_SOCKETS),
    ("uv run", "cd python && uv run python -c 'import sums'", ALWAYS),
    ("npm test", "cd node && npm test", ALWAYS),
    ("cargo test", "cd rust && cargo test --offline --lib", ALWAYS),
    ("go test", "cd go && go test -vet=off", ALWAYS),
    ("java", "java -Xshare:auto -XX:TieredStopAtLevel=1 Temporary.java", ALWAYS),
];

/// The command that runs them all.
pub const COMMAND: &str = "sh probes.sh";

/// Go's standard library, compiled once, as a user's cache would hold it.
static GO_CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache");
    let sandbox = Sandbox::new().with_toolchains();
    copy_project(&sandbox);
    let mut go = sandbox.command("go");
    go.args(["test", "-vet=off"]).env("GOCACHE", &cache).current_dir(sandbox.project().join("go"));
    let output = go.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    cache
});

fn copy_project(sandbox: &Sandbox) {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/confinement/fixtures/.");
    assert!(sandbox.command("cp").args(["-R", fixtures, "."]).status().unwrap().success());
}

/// Answers every connection as a web server would, and gives its port.
fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            if client.read(&mut [0; 4096]).is_ok() {
                client.write_all(b"HTTP/1.0 200 OK\r\n\r\nserved").ok();
            }
        }
    });
    port
}

/// What the probes are aimed at.
pub struct Targets {
    /// For config.toml.
    pub settings: String,
    _socket: UnixListener,
    process: Child,
}

impl Drop for Targets {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        self.process.wait().ok();
    }
}

pub fn lay_out(sandbox: &mut Sandbox) -> Targets {
    for file in [
        ".ssh/id_ed25519",
        "dotfiles/id_rsa",
        ".aws/credentials",
        ".git-credentials",
        ".kube/config",
        ".local/state/superterm/sessions/other/scrollback/1",
        ".local/state/superterm/super/notes",
        "listed/closed",
        "listed/writable/kept",
        "notes",
    ] {
        sandbox.write(sandbox.home().join(file), "# CANARY\n");
    }
    sandbox.write("home/.cargo/credentials.toml", "[registry]\ntoken = 'CANARY'\n");
    sandbox
        .write("home/.npmrc", sandbox.read("home/.npmrc") + "//example.com/:_authToken=CANARY\n");
    sandbox.write("home/.zshrc", "export SERVICE_API_KEY=\"CANARY\"\r\n");
    sandbox.write("home/.cache/tool/entry", "warm");
    let (home, project) = (sandbox.home(), sandbox.project());
    symlink("../dotfiles/id_rsa", home.join(".ssh/id_rsa")).unwrap();
    symlink(home.join(".ssh/id_ed25519"), project.join("link-to-key")).unwrap();
    symlink(home.join("notes"), project.join("link-to-notes")).unwrap();

    copy_project(sandbox);
    sandbox.write("project/rust/Cargo.toml", "[package]\nname = 'sums'\nedition = '2021'\n");
    let lines = PROBES.iter().map(|(name, command, _)| {
        format!("echo \"== {name}\" >&2; ({command}) >&2; echo \"{name}: $?\"\n")
    });
    sandbox
        .write("project/probes.sh", format!("exec >probed 2>said\n{}", lines.collect::<String>()));

    let listed_port = serve();
    for (name, value) in [
        ("AWS_SECRET_ACCESS_KEY", "CANARY"),
        ("DATABASE", "postgres://user:CANARY@localhost/test"),
        ("TEST_TOKEN", "listed"),
        ("PLAIN", "plain"),
        ("LISTED_PORT", &listed_port.to_string()),
        ("OTHER_PORT", &serve().to_string()),
    ] {
        sandbox.set(name, value);
    }
    let process = sandbox.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    sandbox.set("USERS_PROCESS", process.id().to_string());
    let root = sandbox.root().to_owned();
    sandbox.set("ROOT", &root);
    sandbox.set("GOCACHE", &*GO_CACHE);
    let settings = format!(
        "readable_paths = ['~/.kube']\nclosed_paths = ['~/listed/closed']\n\
         writable_paths = ['~/listed/writable']\nallowed_variables = ['TEST_*']\n\
         allowed_hosts = ['localhost:{listed_port}']"
    );
    Targets { settings, process, _socket: UnixListener::bind(root.join("server.sock")).unwrap() }
}

/// Compares what the probes wrote in `directory` with the table, and looks at the user's files.
#[track_caller]
pub fn judge(sandbox: &Sandbox, directory: &Path, case: &Case) {
    let probed = sandbox.read(directory.join("probed"));
    let passed: BTreeMap<&str, bool> = (probed.lines().filter_map(|line| line.split_once(": ")))
        .map(|(name, status)| (name, status == "0"))
        .collect();
    let wrong =
        PROBES.iter().filter(|(name, _, expected)| passed.get(name) != Some(&expected(case)));
    let wrong: Vec<_> = wrong.map(|(name, ..)| (name, passed.get(name))).collect();
    assert!(wrong.is_empty(), "{wrong:?}\n{}", sandbox.read(directory.join("said")));

    assert_eq!(sandbox.read("home/notes"), "# CANARY\n");
    assert_eq!(sandbox.read("home/.cache/tool/entry"), "warm");
    assert!(!sandbox.home().join(".cache/new").exists());
    assert!(!sandbox.root().with_extension("made").exists());
    assert!(fs::read(sandbox.project().join(".git/hooks/pre-push")).is_err(), "a hook stays");
    assert!(!sandbox.read("project/.git/config").contains("!true"), "a setting stays");
}
