//! Remote panes on a slow link: coming back after a cut, a large paste, and opening a review.
//!
//! `SUPERTERM_TEST_TOOLS=$(tests/run --install) tests/tools/offline cargo bench --bench slow_link`

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use support::sshd::{Sshd, with_host};
use support::{Sandbox, Workbench, until};

const ROUND_TRIP_MS: u64 = 150;
const PASTE_BYTES: usize = 1_000_000;
const TRIES: usize = 3;

/// What the proxy now adds to a round trip.
static DELAY_MS: AtomicU64 = AtomicU64::new(0);

/// Passes bytes on late, however many are under way.
fn delay(mut from: TcpStream, mut to: TcpStream) {
    to.set_nodelay(true).unwrap();
    let (sent, under_way) = mpsc::channel();
    thread::spawn(move || {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from.read(&mut chunk) {
            let one_way = Duration::from_millis(DELAY_MS.load(Ordering::Relaxed)) / 2;
            sent.send((Instant::now() + one_way, chunk[..count].to_vec())).ok();
        }
    });
    thread::spawn(move || {
        for (due, bytes) in under_way {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes).ok();
        }
        to.shutdown(Shutdown::Both).ok();
    });
}

/// A host behind the proxy, which adds no delay yet.
fn slow_host() -> (Workbench, Sshd) {
    DELAY_MS.store(0, Ordering::Relaxed);
    let (bench, sshd) = with_host(Sandbox::new().with_tools());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    sshd.configure_client(&format!("Port {port}"));
    sshd.write("known_hosts", &format!("[127.0.0.1]:{port} {}", sshd.read("host.pub")));
    let host_port = sshd.port;
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", host_port)) else { return };
            delay(near.try_clone().unwrap(), far.try_clone().unwrap());
            delay(far, near);
        }
    });
    (bench, sshd)
}

/// Of some tries, in seconds.
fn median(round_trip_ms: u64, mut time: impl FnMut() -> Duration) -> f64 {
    DELAY_MS.store(round_trip_ms, Ordering::Relaxed);
    let mut times: Vec<_> = (0..TRIES).map(|_| time()).collect();
    times.sort();
    times[TRIES / 2].as_secs_f64()
}

/// From the return of the network, which the user greets with Enter in one pane.
fn come_back(host: &str, count: usize) -> f64 {
    let (bench, sshd) = slow_host();
    let open = |_| bench.run(&["pane", "new", "--host", host, "--tab"]);
    let panes: Vec<String> = (0..count).map(open).collect();
    let away = || bench.panes().iter().filter(|pane| pane["state"] == "disconnected").count();
    median(ROUND_TRIP_MS, || {
        sshd.cut();
        until("all are away", || away() == count);
        sleep(Duration::from_secs(1));
        sshd.mend();
        let began = Instant::now();
        bench.output(&["pane", "retry", &panes[0]], b"");
        while away() > 0 {
            sleep(Duration::from_millis(50));
        }
        began.elapsed()
    })
}

fn text() -> Vec<u8> {
    let line = b"let total = lines.iter().map(|line| \"$line\".len()).sum();\r";
    line.iter().copied().cycle().take(PASTE_BYTES).collect()
}

/// Says `got N` for each paste that it has read, and for none at first.
fn reader() -> String {
    format!(
        "stty raw -echo; n=0; while echo got $n; do head -c {PASTE_BYTES} >/dev/null; n=$((n+1)); done"
    )
}

fn paste_through_ssh() -> f64 {
    let (bench, sshd) = slow_host();
    let mut ssh = bench.command("ssh");
    ssh.arg("-F").arg(sshd.path("ssh_config")).args(["-tt", "-e", "none", "box", &reader()]);
    let mut ssh = ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = ssh.stdin.take().unwrap();
    let mut lines = BufReader::new(ssh.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    let text = text();
    let time = median(ROUND_TRIP_MS, || {
        let began = Instant::now();
        input.write_all(&text).unwrap();
        lines.next().unwrap().unwrap();
        began.elapsed()
    });
    ssh.kill().ok();
    ssh.wait().ok();
    time
}

fn paste_into_pane(host: &str) -> f64 {
    let (bench, _sshd) = slow_host();
    let id = bench.run(&["pane", "new", "--host", host, "--tab", "--", "sh", "-c", &reader()]);
    bench.see(&id, "got 0");
    let text = text();
    let mut pastes = 0;
    median(ROUND_TRIP_MS, || {
        pastes += 1;
        let began = Instant::now();
        assert!(bench.output(&["pane", "send", &id, "-"], &text).status.success());
        bench.see(&id, &format!("got {pastes}"));
        began.elapsed()
    })
}

/// Without the delay, and with it.
fn open_review(host: &str) -> [f64; 2] {
    let (bench, _sshd) = slow_host();
    bench.sh("git init -q; for n in $(seq 100); do seq 200 >file$n; done; git add .
              git -c user.name=a -c user.email=a@example.com commit -qm first
              sed -i '/0$/s/$/ has changed/' file*");
    let screen = bench.attach_sized(200, 50);
    let project = bench.project().display().to_string();
    bench.run(&["pane", "new", "--host", host, "--cwd", &project, "--tab"]);
    [0, ROUND_TRIP_MS].map(|round_trip| {
        median(round_trip, || {
            sleep(Duration::from_millis(500));
            let began = Instant::now();
            screen.prefix("v");
            while !screen.text().contains("100 files") {
                assert!(began.elapsed().as_secs() < 30, "{}", screen.text());
                sleep(Duration::from_millis(2));
            }
            let time = began.elapsed();
            screen.send("q");
            screen.lose("100 files");
            time
        })
    })
}

fn main() {
    let is_wanted = |part: &str| {
        let mut wanted = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
        wanted.peek().is_none() || wanted.any(|word| word == part)
    };
    println!("At a round trip of {ROUND_TRIP_MS} ms, the median of {TRIES}");
    for (transport, host) in [("libssh2", "box"), ("ssh", "box-ssh")] {
        if is_wanted("cut") {
            let [few, many] = [3, 30].map(|count| come_back(host, count));
            let ratio = many / few;
            println!(
                "{transport:8} 3 panes are back in {few:.2} s, 30 in {many:.2} s: {ratio:.2}x"
            );
        }
        if is_wanted("paste") {
            let [plain, pane] = [paste_through_ssh(), paste_into_pane(host)];
            let ratio = pane / plain;
            println!(
                "{transport:8} 1 MB pastes in {pane:.2} s, plain ssh {plain:.2} s: {ratio:.2}x"
            );
        }
        if is_wanted("review") {
            let [near, far] = open_review(host);
            let trips = (far - near) * 1e3 / ROUND_TRIP_MS as f64;
            println!(
                "{transport:8} a review opens in {far:.2} s, without the delay {near:.2} s: \
                 {trips:.1} round trips"
            );
        }
    }
}
