//! The time from a key to its echo on the user's terminal: in a remote pane through each
//! transport, and in plain tmux through `ssh -t`. All three use one sshd, and take turns.
//!
//! `SUPERTERM_TEST_TOOLS=$(tests/run --install) tests/tools/offline cargo bench --bench ssh_echo`

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::io::{Read, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use support::sshd::with_host;
use support::{BINARY, Sandbox, Workbench};

const KEYS: u32 = 500;
/// No status line has this letter, or those that are typed.
const READY: char = 'Ѭ';
/// Each key is another letter, so that no redraw can pass for an echo.
const FIRST_KEY: u32 = '一' as u32;

struct Terminal {
    input: Box<dyn Write + Send>,
    output: Box<dyn Read + Send>,
    child: Box<dyn Child + Send + Sync>,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    fn start(bench: &Workbench, argv: &[&str]) -> Self {
        let size = PtySize { cols: 200, rows: 50, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        let mut command = CommandBuilder::from_argv(argv.iter().map(Into::into).collect());
        command.env_clear();
        command.cwd(bench.project());
        bench.env().iter().for_each(|(name, value)| command.env(name, value));
        let mut terminal = Self {
            child: pair.slave.spawn_command(command).unwrap(),
            input: pair.master.take_writer().unwrap(),
            output: pair.master.try_clone_reader().unwrap(),
            _master: pair.master,
        };
        drop(pair.slave);
        terminal.wait_for(READY);
        terminal
    }

    fn wait_for(&mut self, letter: char) {
        let (mut seen, mut chunk) = (Vec::new(), [0; 4096]);
        while !String::from_utf8_lossy(&seen).contains(letter) {
            let count = self.output.read(&mut chunk).unwrap();
            assert!(count > 0, "it ended: {}", String::from_utf8_lossy(&seen));
            seen.extend(&chunk[..count]);
        }
    }

    fn echo(&mut self, letter: char) -> Duration {
        let began = Instant::now();
        self.input.write_all(letter.to_string().as_bytes()).unwrap();
        self.wait_for(letter);
        began.elapsed()
    }
}

fn main() {
    let (bench, sshd) = with_host(Sandbox::new().with_tools());
    let program =
        bench.script("echoes", &format!("#!/bin/sh\nstty raw -echo\nprintf {READY}\nexec cat"));
    let (program, config) = (program.to_str().unwrap(), sshd.path("ssh_config"));
    let tmux = format!("tmux -u -f /dev/null new {program} \\; set destroy-unattached on");
    let plain =
        Terminal::start(&bench, &["ssh", "-F", config.to_str().unwrap(), "-t", "box", &tmux]);
    let mut rows = vec![("ssh -t with tmux", plain, Vec::new())];
    for (label, host) in [("pane, libssh2", "box"), ("pane, ssh", "box-ssh")] {
        bench.run(&["-s", host, "pane", "new", "--tab", "--host", host, "--", program]);
        rows.push((label, Terminal::start(&bench, &[BINARY, "-s", host]), Vec::new()));
    }
    sleep(Duration::from_secs(1));

    for number in 0..KEYS {
        for (_, terminal, times) in &mut rows {
            // Uneven, so that keys do not fall in step with frames.
            sleep(Duration::from_millis((10 + number * 7 % 21).into()));
            times.push(terminal.echo(char::from_u32(FIRST_KEY + number).unwrap()));
        }
    }

    println!(
        "Key echo over loopback, {KEYS} keys\n{:18}{:>9}{:>9}{:>8}",
        "", "p50, ms", "p99, ms", "ratio"
    );
    let mut baseline = None;
    for (label, mut terminal, mut times) in rows {
        times.sort();
        let [p50, p99] = [50, 99].map(|share| times[times.len() * share / 100].as_secs_f64() * 1e3);
        println!("{label:18}{p50:9.3}{p99:9.3}{:8.2}", p50 / *baseline.get_or_insert(p50));
        terminal.child.kill().ok();
    }
}
