//! `superterm demo`. `getting_started.rs` takes its whole tour.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;

use crate::support::{BINARY, PREFIX, PROMPT, Screen, Workbench};
use crate::support::{eventually, is_running, signal, until};

const START: &str = "Next: C-b b for the inbox";
const FAREWELL: &str = "The demo is over";

/// A demo that is running, with what has to be gone after it.
struct Demo {
    screen: Screen,
    root: PathBuf,
    /// The server, the sweeper, the panes' programs, and one that a shell has detached.
    processes: Vec<u32>,
}

#[track_caller]
fn start(bench: &Workbench) -> Screen {
    let mut command = bench.command(BINARY);
    command.arg("demo");
    let screen = Screen::start(command, 80, 24);
    screen.see(START);
    screen.see("1 of 3");
    screen.see("1 blocked");
    screen
}

fn children(bench: &Workbench, parent: u32) -> Vec<u32> {
    let all = bench.sh("ps -A -o pid= -o ppid=");
    let pairs = all.lines().map(|line| line.split_whitespace().flat_map(str::parse).collect());
    pairs.filter(|pair: &Vec<u32>| pair[1] == parent).map(|pair| pair[0]).collect()
}

impl Demo {
    /// Leaves a shell of the demo in front. `prefix` is what reaches the demo as its prefix.
    #[track_caller]
    fn examine(bench: &Workbench, screen: Screen, prefix: &str) -> Self {
        screen.send(format!("{prefix}c"));
        screen.see("demo$");
        screen.enter("(nohup sleep 600 >/dev/null 2>&1 & echo \"found $HOME $PPID $! end\"$?)");
        let (_, row) = screen.see("end0");
        let row = &screen.rows()[usize::from(row)];
        let found: Vec<_> = row.split_whitespace().skip(1).collect();
        let server = found[1].parse().unwrap();
        let mut processes = vec![server, found[2].parse().unwrap()];
        processes.extend([server, screen.pid()].into_iter().flat_map(|it| children(bench, it)));
        assert!(processes.len() >= 6, "{processes:?}");
        let root = PathBuf::from(found[0].strip_suffix("/home").unwrap());
        assert!(root.join("home/demo/leap.sh").exists());
        Self { screen, root, processes }
    }

    #[track_caller]
    fn start(bench: &Workbench) -> Self {
        Self::examine(bench, start(bench), PREFIX)
    }

    fn remains(&self) -> Result<(), String> {
        let running: Vec<_> = self.processes.iter().filter(|pid| is_running(**pid)).collect();
        let is_gone = running.is_empty() && !self.root.exists();
        is_gone.then_some(()).ok_or(format!("the end of {running:?} and {}", self.root.display()))
    }
}

/// Every path in the sandbox, with its contents if it is a file.
fn files(bench: &Workbench) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(bench.root()).into_iter().flatten();
    let read = |entry: walkdir::DirEntry| {
        let contents = entry.file_type().is_file().then(|| fs::read(entry.path()).unwrap());
        (entry.into_path(), contents)
    };
    entries.map(read).collect()
}

/// From the first screen to the end of the race.
#[track_caller]
fn discuss_and_race(screen: &Screen) {
    screen.prefix("g");
    screen.see("[x] 3 stand-in-b");
    screen.see("[ ] 1 superterm · guide");
    screen.enter("");
    screen.see("Next: type any question");
    screen.enter("Why?");
    screen.see("Next: C-l to conclude");
    screen.send("\x0c");
    screen.see("Who writes the conclusion?");
    screen.enter("");
    screen.see("Next: C-g for a race");
    screen.send("\x07");
    screen.see("Check command │ sh test.sh");
    screen.enter("");
    screen.see("Next: a accepts the winner");
    screen.see("stand-in-a  ✓ passed");
    screen.see("stand-in-b  ✗ check failed");
}

#[test]
fn it_uses_nothing_of_the_users() {
    let mut bench = crate::worktrees::in_git(Workbench::new());
    let tell = format!("#!/bin/sh\necho \"$0\" >> '{}/called'\n", bench.root().display());
    for name in ["claude", "codex", "kimi", "pi", "goose", "mine", "post-commit"] {
        bench.script(name, &tell);
    }
    bench.configure("prefix = 'C-a'\nagents.mine.acp = ['mine']");
    bench.write("home/.gitconfig", format!("[core]\nhooksPath = {}/bin", bench.root().display()));
    bench.write("home/.bash_profile", "mine");
    bench.write("home/.tmux.conf", "set -g mouse on");
    for (name, path) in [
        ("XDG_CONFIG_HOME", "home/.config"),
        ("XDG_STATE_HOME", "home/state"),
        ("GIT_CONFIG_GLOBAL", "home/.gitconfig"),
        ("GIT_DIR", "project/.git"),
        ("CODEX_HOME", "home/codex"),
    ] {
        let path = bench.root().join(path);
        bench.set(name, path);
    }
    bench.set("ANTHROPIC_API_KEY", "dummy");
    let before = files(&bench);

    let mut demo = Demo::start(&bench);
    let screen = &demo.screen;
    screen.enter("clear; env | grep -c -e XDG_ -e CODEX -e KEY -e GIT_DIR | sed 's/^/kept /'; pi");
    screen.see("kept 0");
    screen.see("The demo runs no real agent");
    screen
        .enter("clear; superterm agent list | cut -d' ' -f1 | xargs; superterm doctor >/dev/null");
    screen.see("NAME shell stand-in-a stand-in-b  ");
    screen.prefix("1");
    discuss_and_race(screen);
    screen.prefix("d");
    screen.see(FAREWELL);
    assert!(demo.screen.wait_exit().success() && demo.screen.is_restored());
    assert_eq!(demo.remains(), Ok(()));
    let mut after = files(&bench);
    assert!(before.keys().all(|path| after.contains_key(path)));
    after.retain(|path, contents| before.get(path) != Some(contents));
    assert_eq!(Vec::from_iter(after.keys()), [] as [&PathBuf; 0]);
}

#[test]
fn it_leaves_nothing_however_it_ends() {
    let endings: [fn(&Demo); 7] = [
        |demo| demo.screen.enter("superterm session kill"),
        |demo| demo.screen.enter("for id in 1 2 3; do superterm pane close $id; done; exit"),
        |demo| demo.screen.prefix("1\x03"),
        |demo| signal(demo.screen.pid(), Signal::HUP),
        |demo| signal(demo.screen.pid(), Signal::TERM),
        |demo| signal(demo.screen.pid(), Signal::KILL),
        |demo| signal(demo.processes[0], Signal::KILL),
    ];
    let bench = Workbench::new();
    for end in endings {
        let mut demo = Demo::start(&bench);
        end(&demo);
        demo.screen.wait_exit();
        eventually(|| demo.remains());
    }
}

#[test]
fn the_next_demo_removes_one_whose_sweeper_was_killed_too_and_spares_one_in_use() {
    let bench = Workbench::new();
    let (mut killed, in_use) = (Demo::start(&bench), Demo::start(&bench));
    let [sweeper] = children(&bench, killed.screen.pid())[..] else { panic!("one sweeper") };
    signal(sweeper, Signal::KILL);
    signal(killed.screen.pid(), Signal::KILL);
    killed.screen.wait_exit();
    until("the sweeper's end", || !is_running(sweeper));

    let next = start(&bench);
    eventually(|| killed.remains());
    next.prefix("d");
    next.see(FAREWELL);
    in_use.screen.enter("clear; ls");
    in_use.screen.see("leap.sh");
    in_use.screen.prefix("d");
    eventually(|| in_use.remains());
}

#[test]
fn it_runs_in_a_pane_and_goes_with_it() {
    let bench = Workbench::new();
    let screen = bench.attach_sized(82, 28);
    screen.enter("superterm demo");
    screen.see("C-b twice");
    screen.see("1 blocked");
    let twice = PREFIX.repeat(2);
    screen.send(format!("{twice}b"));
    screen.see("y allow");
    screen.send("y");
    screen.see("I ran the test, and it failed");
    screen.send("\x1b");
    screen.see("2 of 3");
    assert_eq!(bench.json(&["session", "list"]).len(), 1);

    let demo = Demo::examine(&bench, screen, &twice);
    bench.run(&["pane", "new", "--tab"]);
    bench.run(&["pane", "close", "1"]);
    eventually(|| demo.remains());
    demo.screen.see(PROMPT);
}

#[test]
fn a_stand_in_can_be_answered_in_its_pane_and_asked_again() {
    let bench = Workbench::new();
    let screen = start(&bench);
    screen.prefix("o");
    screen.enter("n");
    screen.see("You said no");
    screen.see("Next: C-b g");
    screen.enter("Try again");
    screen.see("▲ blocked");
    screen.prefix(";");
    screen.see("1 blocked");
    screen.prefix("b");
    screen.see("y allow");
    screen.send("y");
    screen.see("I ran the test");
    screen.send("\x1b");
    screen.see("FAIL 1900");
}

#[cfg(target_os = "linux")]
#[test]
fn landlock_alone_is_enough_for_the_group_and_the_race() {
    use crate::support::means::{LANDLOCK, needing};

    needing(LANDLOCK);
    let mut bench = Workbench::new();
    bench.set("SUPERTERM_CONFINEMENT", "landlock");
    discuss_and_race(&start(&bench));
}

#[test]
fn where_nothing_confines_the_guide_leads_past_the_group() {
    let mut bench = Workbench::new();
    bench.set("SUPERTERM_CONFINEMENT", "none");
    let screen = start(&bench);
    screen.prefix("b");
    screen.see("n deny");
    screen.send("n");
    screen.see("You said no");
    screen.send("\x1b");
    screen.see("This system cannot confine agents");
    screen.palette("handoff form --race");
    screen.see("[x] stand-in-b");
    screen.enter("Fix it\tIt works");
    screen.see("Next: pick stand-in-a");
    screen.see("stand-in-a  ▲ check needs approval");
    screen.send("a");
    screen.see("The check has not run");
    screen.send("y");
    screen.see("Discard the rest");
    screen.send("n");
    screen.prefix("1");
    screen.see("That is all");
}

#[test]
fn it_says_what_it_lacks() {
    let mut bench = Workbench::new();
    assert!(bench.fail(&["demo"]).contains("the demo needs a terminal"));
    let only_ours = bench.root().join("bin");
    bench.set("PATH", only_ours);
    let mut command = bench.command(BINARY);
    command.arg("demo");
    let mut screen = Screen::start(command, 80, 24);
    screen.see("the demo needs git");
    assert!(!screen.wait_exit().success());
}
