//! A pane's directory is on a mount that has stopped answering. Only what needs it may wait.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mount::{MountFlags, UnmountFlags};
use rustix::process::Signal;

use crate::skills::with_stand_ins;
use crate::support::*;

/// Set in the copy of a test that runs in namespaces of its own.
const INSIDE: &str = "SUPERTERM_TEST_IN_NAMESPACES";
/// Then the mount fails all that waits for it, so that a frozen server cannot hang the suite.
const LONGEST_HANG: Duration = Duration::from_secs(150);

/// An empty FUSE file system, which can be made to act as one whose daemon was stopped.
struct Mount {
    path: Box<Path>,
    device: Weak<File>,
    /// A message stops the daemon, and the channel's end ends it.
    stop: Option<Sender<()>>,
    stopped: Receiver<()>,
    daemon: Option<JoinHandle<()>>,
}

impl Mount {
    fn new(path: &Path) -> Self {
        fs::create_dir_all(path).unwrap();
        let device = File::options().read(true).write(true).open("/dev/fuse");
        let device = Arc::new(device.expect("this test needs /dev/fuse"));
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", device.as_raw_fd());
        let options = std::ffi::CString::new(options).unwrap();
        rustix::mount::mount("hung", path, "fuse", MountFlags::empty(), &*options).unwrap();

        let (stop, told_to_stop) = mpsc::channel();
        let (confirm, stopped) = mpsc::channel();
        let weak_device = Arc::downgrade(&device);
        let daemon = thread::spawn(move || {
            while told_to_stop.try_recv() == Err(TryRecvError::Empty) {
                if has_request(&device) {
                    answer_request(&device);
                }
            }
            confirm.send(()).ok();
            // Requests stay unread, so that whoever waits can still be killed.
            let end = told_to_stop.recv_timeout(LONGEST_HANG);
            assert_eq!(end, Err(RecvTimeoutError::Disconnected), "the test waited for the mount");
        });
        Self {
            path: path.into(),
            device: weak_device,
            stop: Some(stop),
            stopped,
            daemon: Some(daemon),
        }
    }

    fn hang(&self) {
        self.stop.as_ref().unwrap().send(()).unwrap();
        self.stopped.recv().unwrap();
    }

    fn is_waited_for(&self) -> bool {
        self.device.upgrade().is_some_and(|device| has_request(&device))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        self.stop = None;
        let has_hung_throughout = self.daemon.take().unwrap().join().is_ok();
        rustix::mount::unmount(&*self.path, UnmountFlags::DETACH).ok();
        assert!(has_hung_throughout || thread::panicking());
    }
}

fn has_request(device: &File) -> bool {
    let moment = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
    poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&moment)) == Ok(1)
}

/// The structures are those of `linux/fuse.h`. Nothing is cached, so each look at the mount asks.
fn answer_request(mut device: &File) {
    const LOOKUP: u32 = 1;
    const GETATTR: u32 = 3;
    const INIT: u32 = 26;
    const ACCESS: u32 = 34;

    let mut request = vec![0; 1 << 16];
    let Ok(16..) = device.read(&mut request) else { return };
    let (error, fields): (i32, Vec<u32>) =
        match u32::from_ne_bytes(request[4..8].try_into().unwrap()) {
            // Version 7.22, whose answer ends with the largest write.
            INIT => (0, vec![7, 22, 0, 0, 0, 4096]),
            GETATTR => {
                let mut attributes = vec![0; 26];
                attributes[4] = 1; // The inode.
                attributes[19] = libc::S_IFDIR | 0o755;
                attributes[20] = 2; // The links.
                (0, attributes)
            }
            ACCESS => (0, Vec::new()),
            LOOKUP => (-libc::ENOENT, Vec::new()),
            _ => (-libc::ENOSYS, Vec::new()),
        };
    let length = 16 + 4 * fields.len() as u32;
    let mut answer = [&length.to_ne_bytes(), &error.to_ne_bytes(), &request[8..16]].concat();
    answer.extend(fields.into_iter().flat_map(u32::to_ne_bytes));
    // A request that wants no answer refuses this one.
    device.write_all(&answer).ok();
}

/// Pane 1 is in the project. Pane 2, which the screen shows in tab 2, is on the hung mount.
struct Scene {
    // First, so that nothing waits for it when the session is ended.
    mount: Mount,
    screen: Screen,
    bench: Workbench,
}

impl Scene {
    fn new() -> Self {
        let bench = with_stand_ins("default_route = 'one'");
        let mount = Mount::new(&bench.root().join("mount"));
        let screen = bench.attach_sized(160, 40);
        screen.prefix("c");
        bench.see("2", PROMPT);
        bench.enter("2", "cd ../mount");
        bench.expect("2", "cwd", mount.path.to_str().unwrap());
        mount.hang();
        Self { mount, screen, bench }
    }

    /// The keys come after whatever was typed before, so the server has taken that by then.
    #[track_caller]
    fn expect_the_rest_to_work(&self) {
        self.screen.prefix("1");
        self.screen.enter("echo at-once-$SUPERTERM_PANE");
        self.screen.see("at-once-1");
        until("something to wait for the mount", || self.mount.is_waited_for());
        self.screen.enter("echo later-$SUPERTERM_PANE");
        self.screen.see("later-1");
        assert_eq!(self.bench.json(&["session", "list"])[0]["clients"], 1);
        assert_eq!(self.bench.pane("2")["cwd"], self.mount.path.to_str().unwrap());
    }

    #[track_caller]
    fn expect_kill_to_end_the_session(&self) {
        let server = self.bench.server_pid();
        self.bench.run(&["session", "kill"]);
        until("the server to go", || !is_running(server));
        assert_eq!(self.bench.run(&["session", "list", "--json"]), "[]");
    }
}

/// Runs the calling test again in a user and a mount namespace, where it is given the scene.
fn on_a_hung_mount(test: impl FnOnce(&Scene)) {
    in_namespaces(|| test(&Scene::new()));
}

fn in_namespaces(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env(INSIDE, "1");
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
}

#[test]
fn a_split_says_that_it_waits_and_can_be_closed() {
    on_a_hung_mount(|scene| {
        scene.screen.prefix("%");
        scene.screen.see("Waiting for");
        scene.expect_the_rest_to_work();
        scene.bench.run(&["pane", "close", "3"]);
        assert_eq!(scene.bench.panes().len(), 2);
        scene.expect_kill_to_end_the_session();
    });
}

#[test]
fn a_new_tab_holds_up_nothing_else() {
    on_a_hung_mount(|scene| {
        scene.screen.prefix("c");
        scene.expect_the_rest_to_work();
        assert_eq!(scene.bench.json(&["tab", "list"]).len(), 3);
        scene.expect_kill_to_end_the_session();
    });
}

#[test]
fn a_review_holds_up_nothing_else() {
    on_a_hung_mount(|scene| {
        scene.screen.prefix("v");
        scene.expect_the_rest_to_work();
        scene.expect_kill_to_end_the_session();
    });
}

#[test]
fn a_task_holds_up_nothing_else() {
    on_a_hung_mount(|scene| {
        scene.screen.prefix("i");
        scene.screen.see("workspace in");
        scene.screen.enter("look around");
        scene.expect_the_rest_to_work();
        assert_eq!(scene.bench.json(&["task", "list"]).len(), 1);
        scene.expect_kill_to_end_the_session();
    });
}

#[test]
fn the_session_starts_again_after_its_server_is_killed() {
    on_a_hung_mount(|scene| {
        let Scene { bench, screen, mount } = scene;
        screen.prefix("%");
        until("something to wait for the mount", || mount.is_waited_for());
        bench.kill_server(Signal::KILL);

        let screen = Screen::start(bench.command(BINARY), 160, 40);
        screen.see("Waiting for");
        screen.prefix("1");
        screen.enter("echo again-$SUPERTERM_PANE");
        screen.see("again-1");
        assert_eq!(bench.pane("2")["cwd"], mount.path.to_str().unwrap());
        scene.expect_kill_to_end_the_session();
    });
}

#[test]
fn a_session_whose_own_directory_hangs_opens_panes_elsewhere() {
    in_namespaces(|| {
        let bench = Workbench::new();
        let mount = Mount::new(&bench.root().join("mount"));
        let mut start = bench.command(BINARY);
        start.args(["-s", "far", "session", "start"]).current_dir(&mount.path);
        assert!(start.output().unwrap().status.success());
        mount.hang();

        let home = bench.home();
        let pane = bench.run(&["-s", "far", "pane", "new", "--cwd", home.to_str().unwrap()]);
        until("a prompt", || bench.run(&["-s", "far", "pane", "read", &pane]).contains(PROMPT));
        bench.run(&["-s", "far", "session", "kill"]);
    });
}

#[test]
fn a_hand_off_there_says_that_it_waits_and_can_be_stopped() {
    in_namespaces(|| {
        let bench = with_stand_ins("default_route = 'one'");
        let mount = Mount::new(&bench.root().join("mount"));
        let screen = bench.attach_sized(160, 40);
        let directory = mount.path.to_str().unwrap();
        bench.run(&["handoff", "new", "go", "--criteria", "none", "--cwd", directory]);
        mount.hang();

        bench.run(&["task", "send", "1", "go on"]);
        bench.run(&["handoff", "stop", "1"]);
        screen.see("hand-off 1: Waiting for");
        until("the stop", || bench.json(&["handoff", "list"])[0]["run"] == "stopped");
    });
}

#[test]
fn what_a_killed_server_left_there_holds_up_no_upgrade() {
    in_namespaces(|| {
        let bench = with_stand_ins("default_route = 'one'");
        let mount = Mount::new(&bench.root().join("mount"));
        let new =
            ["handoff", "new", "go", "--criteria", "none", "--check", "sleep 99", "--no-wait"];
        bench.run(&[&new[..], &["--cwd", mount.path.to_str().unwrap()]].concat());
        until("the check", || bench.json(&["handoff", "list"])[0]["check"] == "running");
        mount.hang();
        bench.kill_server(Signal::KILL);

        bench.run(&["session", "start"]);
        until("something to wait for the mount", || mount.is_waited_for());
        bench.run(&["session", "upgrade"]);
        assert_eq!(bench.json(&["handoff", "list"]).len(), 1);
    });
}
