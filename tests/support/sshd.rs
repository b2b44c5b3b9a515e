//! A real sshd on loopback, with its own keys, settings and account.
//!
//! Each connection gets an `sshd -i` in a user namespace where /etc/passwd is ours. So the account
//! has the sandbox's home and any shell, and nothing changes on the machine.

use std::fs;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::{PROMPT, Sandbox, Workbench};

pub const USER: &str = "guest";
pub const PASSWORD: &str = "sesame";
const PASSWORD_HASH: &str = "$6$test$KuH3Vuq6YyHEJ26uGNTMhl7S4rlaEmNWG8gi1nsX6BQu9fTPz6uswqySwir81ufzyKCeS6Ac6AELhsktD1jzn.";

const AS_GUEST: &str = r#"mount --bind passwd /etc/passwd && mount --bind group /etc/group &&
    if [ $# = 3 ]; then mount --bind "$1" "$2" && mount -t tmpfs none "$3"; fi &&
    exec unshare --map-user=1000 --map-group=1000 "$0" -i -f "$PWD/sshd_config" -E "$PWD/log""#;

#[derive(Default)]
struct Network {
    connections: Vec<(Child, TcpStream)>,
    down: bool,
    closed: bool,
}

/// The alias `box` reaches it through libssh2, and `box-ssh` through the system's `ssh`.
pub struct Sshd {
    pub port: u16,
    home: PathBuf,
    environment: String,
    network: Arc<Mutex<Network>>,
    directory: TempDir,
}

impl Sshd {
    /// Also points the workbench's settings at it.
    pub fn start(bench: &Workbench) -> Self {
        Self::serve(bench, bench, Vec::new())
    }

    /// `mounts` is empty, or has the account's disk, its root, and a directory to hide from it.
    fn serve(bench: &Workbench, account: &Sandbox, mounts: Vec<PathBuf>) -> Self {
        let directory = tempfile::Builder::new().prefix("sd").tempdir_in("/tmp").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut environment = account.env();
        environment.retain(|name, _| !["SHELL", "TERM", "COLORTERM"].contains(&name.as_str()));
        environment.insert("TMUX_TMPDIR".into(), directory.path().display().to_string());
        let sshd = Self {
            port: listener.local_addr().unwrap().port(),
            home: account.home(),
            environment: environment.iter().map(|(k, v)| format!(" \"{k}={v}\"")).collect(),
            network: Arc::default(),
            directory,
        };
        sshd.write("group", &format!("{USER}:x:1000:\ntty:x:{}:\n", terminal_group()));
        sshd.set_shell("/bin/bash");
        sshd.write("known_hosts", &format!("{} {}", sshd.known_name(), sshd.key("host", &[])));
        sshd.write("authorized_keys", &sshd.key("id", &[]));
        sshd.configure_server("");
        sshd.configure_client("");
        bench.configure(&format!("[ssh]\nconfig_file = {:?}\n", sshd.path("ssh_config")));

        let (network, root) = (sshd.network.clone(), sshd.path(""));
        let program = Self::program("sshd");
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut network = network.lock().unwrap();
                if network.closed {
                    return;
                }
                if !network.down {
                    let socket = || OwnedFd::from(stream.try_clone().unwrap());
                    let mut sshd = Command::new("unshare");
                    sshd.args(["-rm", "sh", "-c", AS_GUEST]).arg(&program).args(&mounts);
                    sshd.current_dir(&root);
                    sshd.env_clear().env("PATH", "/usr/bin:/bin").process_group(0);
                    let child = sshd.stdin(socket()).stdout(socket()).spawn().unwrap();
                    network.connections.push((child, stream));
                }
            }
        });
        sshd
    }

    /// One of the pinned OpenSSH's.
    pub fn program(name: &str) -> PathBuf {
        let tools = std::env::var_os("SUPERTERM_TEST_TOOLS").expect("run this test with tests/run");
        Path::new(&tools).join("sshd/bin").join(name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn known_name(&self) -> String {
        format!("[127.0.0.1]:{}", self.port)
    }

    pub fn keygen(&self, args: &[&str]) {
        let mut keygen = Command::new(Self::program("ssh-keygen"));
        let output = keygen.args(args).env_clear().current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Makes a key, and gives its public line.
    pub fn key(&self, name: &str, options: &[&str]) -> String {
        self.keygen(&[&["-q", "-t", "ed25519", "-N", "", "-f", name], options].concat());
        self.read(&format!("{name}.pub"))
    }

    pub fn set_shell(&self, shell: &str) {
        let home = self.home.display();
        self.write("passwd", &format!("{USER}:{PASSWORD_HASH}:1000:1000::{home}:{shell}\n"));
    }

    /// For later connections. In `first`, which overrides the rest, `@/` is its directory.
    pub fn configure_server(&self, first: &str) {
        let text = format!(
            "{first}\nHostKey @/host\nAuthorizedKeysFile @/authorized_keys\nStrictModes no\n\
             PermitUserRC no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
             SetEnv{}\n",
            self.environment
        );
        self.write("sshd_config", &text.replace("@/", self.path("").to_str().unwrap()));
    }

    /// As above. Every file is named, so that `ssh` reads none of the machine's.
    pub fn configure_client(&self, first: &str) {
        let text = format!(
            "{first}\nHost box-ssh\n SendEnv ANYTHING\nHost box\nHost *\n HostName 127.0.0.1\n \
             Port {}\n User {USER}\n IdentityFile @/id\n UserKnownHostsFile @/known_hosts\n \
             GlobalKnownHostsFile /dev/null\n UpdateHostKeys no\n",
            self.port
        );
        self.write("ssh_config", &text.replace("@/", self.path("").to_str().unwrap()));
    }

    /// So far.
    pub fn logins(&self) -> usize {
        self.read("log").matches("Accepted ").count()
    }

    /// So far, whether or not they logged in.
    pub fn connections(&self) -> usize {
        self.network.lock().unwrap().connections.len()
    }

    /// Closes every connection, and takes no more until [`Self::mend`].
    pub fn cut(&self) {
        let mut network = self.network.lock().unwrap();
        network.down = true;
        network.connections.iter().for_each(|(_, stream)| _ = stream.shutdown(Shutdown::Both));
    }

    /// As `cut`, but neither end is told: no more bytes move, ever.
    pub fn drop_silently(&self) {
        let mut network = self.network.lock().unwrap();
        network.down = true;
        for (sshd, _) in &network.connections {
            kill_process_group(Pid::from_child(sshd), Signal::STOP).ok();
        }
    }

    pub fn mend(&self) {
        self.network.lock().unwrap().down = false;
    }

    /// The directories of the panes that the host keeps.
    pub fn kept(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("superterm-host-1000")).into_iter().flatten();
        entries.flatten().map(|entry| entry.path()).collect()
    }

    /// As a restart of the host would.
    pub fn end_programs(&self) {
        for pane in self.kept() {
            let mut tmux = Command::new(pane.join("tmux"));
            tmux.arg("-S").arg(pane.join("socket")).arg("kill-server").env_clear();
            tmux.stderr(Stdio::null()).status().ok();
        }
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let mut network = self.network.lock().unwrap();
        network.closed = true;
        for (mut sshd, _) in network.connections.drain(..) {
            kill_process_group(Pid::from_child(&sshd), Signal::KILL).ok();
            sshd.wait().ok();
        }
        TcpStream::connect(("127.0.0.1", self.port)).ok();
        self.end_programs();
    }
}

/// The group of a new pty, as seen in the namespace. sshd could not give it another.
fn terminal_group() -> u32 {
    let pair = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
    let group = fs::metadata(pair.master.tty_name().unwrap()).unwrap().gid();
    if group == rustix::process::getgid().as_raw() { 1000 } else { 65534 }
}

/// A workbench with the pinned tools, and its host.
pub fn with_host(sandbox: Sandbox) -> (Workbench, Sshd) {
    let bench = Workbench::within(sandbox);
    let sshd = Sshd::start(&bench);
    (bench, sshd)
}

/// As [`with_host`], but the host has an account of its own, which is the last of the three.
/// Neither side sees the other's home or project, and the host has no `superterm` on its PATH.
pub fn with_far_host(sandbox: Sandbox) -> (Workbench, Sshd, Sandbox) {
    let account = sandbox.on_another_machine();
    let profile = format!(". ~/.profile\nPS1='{PROMPT} '\nunset HISTFILE\n");
    account.write("home/.bash_profile", profile);
    let bench = Workbench::within(sandbox);
    let mounts = vec![account.on_disk(""), account.root().into(), bench.root().into()];
    let sshd = Sshd::serve(&bench, &account, mounts);
    (bench, sshd, account)
}
