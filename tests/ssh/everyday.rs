//! Ports, images, logins that wait, and what the user's own settings and start files do.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::connecting::Agent;
use crate::support::sshd::{Sshd, with_far_host, with_host};
use crate::support::{BINARY, Sandbox, Workbench, eventually, until};
use crate::{HOSTS, setup, shell};

/// Says its port, and answers each connection in capitals once that has said all.
const SERVER: &str = "const server = require('net').createServer({allowHalfOpen: true}, socket => {
    const all = [];
    socket.on('error', () => {}).on('data', data => all.push(data));
    socket.on('end', () => socket.end(all.join('').toUpperCase()));
}).listen(0, '127.0.0.1', () => console.log(`port ${server.address().port}.`));";
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const ADDRESS: &str = "https://login.example/a/1234";

#[track_caller]
fn assert_answers(port: u16) {
    let question = "hello ".repeat(100_000);
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(question.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer == question.to_uppercase(), "{} bytes came back", answer.len());
}

fn forwarded(bench: &Workbench) -> Vec<u16> {
    let all = bench.json(&["ssh", "ports"]);
    all.iter().map(|forward| forward["local"].as_u64().unwrap() as u16).collect()
}

#[test]
#[ignore = "needs sshd, tmux and Node; run tests/run"]
fn a_port_is_shown_and_stays_forwarded_through_a_cut_and_an_upgrade() {
    let (bench, sshd) = setup();
    let screen = bench.attach();
    bench.write("home/server.js", SERVER);
    let id = &shell(&bench, "box");
    bench.sh("ln -s \"$(command -v node)\" ~/runner");
    bench.enter(id, "clear; ./runner server.js");
    let text = bench.see(id, ".\n");
    screen.see("2 runner");
    let port = text.split("port ").nth(1).unwrap().split('.').next().unwrap();
    screen.see(&format!(":{port} "));
    screen.see("forward");
    screen.prefix("K");
    screen.see(&format!(":{port} → 127.0.0.1:"));
    let local: u16 = bench.run(&["ssh", "forward", "box-ssh", port]).parse().unwrap();
    let locals = forwarded(&bench);
    assert_eq!(locals[1..], [local]);
    let listed = json!([{"port": port.parse::<u16>().unwrap(), "local": locals[0]}]);
    assert_eq!(bench.pane(id)["ports"], listed);
    locals.iter().copied().for_each(assert_answers);

    let other = &shell(&bench, "box-ssh");
    sshd.cut();
    [id, other].iter().for_each(|id| bench.expect(id, "state", "disconnected"));
    sshd.mend();
    bench.expect(id, "state", "working");
    bench.expect(other, "state", "idle");
    locals.iter().copied().for_each(assert_answers);
    assert_eq!(bench.pane(other)["ports"], json!([]));

    bench.run(&["ssh", "forward", "box-ssh", port, "--stop"]);
    assert!(bench.fail(&["ssh", "forward", "box-ssh", port, "--stop"]).contains("not forwarded"));
    bench.run(&["session", "upgrade"]);
    let [local] = forwarded(&bench)[..] else { panic!("one is left") };
    assert_answers(local);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn the_port_that_codex_keeps_for_itself_is_not_shown() {
    let (bench, _sshd) = with_host(Sandbox::new().with_agents());
    bench.write("home/server.js", SERVER);
    let id = &shell(&bench, "box");
    let server = "(until [ -e ~/go ]; do sleep 0.1; done; node ~/server.js > ~/port) < /dev/null";
    bench.enter(id, &format!("cd {}; {server} & codex", bench.project().display()));
    bench.expect(id, "agent", "codex");
    bench.expect(id, "state", "idle");
    bench.enter(id, "@@say ready@@ now");
    bench.expect(id, "state", "done");
    bench.write("home/go", "");
    let said = bench.wait_for_file("home/port");
    let port: u16 = said.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
    let only = json!([{"port": port, "local": null}]);
    until("the server's port alone", || bench.pane(id)["ports"] == only);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn an_image_on_the_clipboard_reaches_a_remote_agents_model() {
    let (mut bench, _sshd, far) = with_far_host(Sandbox::new().with_agents());
    bench.set("DISPLAY", "stand-in");
    bench.script("xclip", "#!/bin/sh\nexec cat ~/clipboard");
    bench.write("home/clipboard", "only text");
    let screen = bench.attach();
    let project = far.project().display().to_string();
    let open = ["pane", "new", "--host", "box", "--cwd", &project, "--agent", "claude", "--tab"];
    let id = &bench.run(&open);
    bench.expect(id, "state", "idle");
    screen.see("❯");
    screen.prefix("V");
    screen.see("the clipboard holds no image");

    bench.write("home/clipboard", STANDARD.decode(PNG).unwrap());
    screen.prefix("V");
    bench.see(id, "[Image #1]");
    bench.enter(id, "what is this");
    bench.model().wait_for(|request| request.body.to_string().contains(r#""type":"image""#));
    assert!(bench.fail(&["ssh", "paste-image", "1"]).contains("on this machine"));
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_proxy_that_waits_for_a_browser_is_heard_by_a_script_and_in_a_pane() {
    let (bench, sshd) = setup();
    let proxy = format!(
        "echo 'Log in at {ADDRESS}' >&2
         until [ -e ~/visited ]; do [ -e \"$0\" ] || exit; sleep .1; done
         exec ssh -F {} -W \"$1\" gate",
        sshd.path("ssh_config").display()
    );
    sshd.write("proxy", &proxy);
    sshd.configure_client("Host box box-ssh\nProxyCommand sh @/proxy %h:%p");
    let said = bench.root().join("said");
    let mut check = bench.command(BINARY);
    check.args(["ssh", "check", "box"]).stdout(Stdio::null());
    let mut check = check.stderr(std::fs::File::create(&said).unwrap()).spawn().unwrap();
    bench.run(&["session", "start"]);
    let openers = HOSTS.map(|host| {
        let mut new = bench.command(BINARY);
        new.args(["pane", "new", "--host", host, "--tab"]).stdout(Stdio::null());
        new.stderr(Stdio::null()).spawn().unwrap()
    });
    until("both panes are there", || bench.panes().len() == 3);
    for id in ["2", "3"] {
        bench.see(id, ADDRESS);
        bench.expect(id, "detail", "logging in");
    }
    until("the check says where to go", || bench.read(&said).contains(ADDRESS));

    bench.write("home/visited", "");
    assert!(check.wait().unwrap().success());
    for mut opener in openers {
        assert!(opener.wait().unwrap().success());
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn the_banner_of_a_login_that_waits_is_shown() {
    let (mut bench, sshd) = setup();
    sshd.write("banner", &format!("To go on, visit: {ADDRESS}\n\x1b]0;obeyed\x07"));
    sshd.configure_server("Banner @/banner");
    // An SSH agent that waits for approval holds the login after the banner.
    let approve = format!(
        "#!/bin/sh\nuntil [ -e ~/visited ]; do [ -e {} ] || exit 1; sleep .1; done",
        sshd.path("banner").display()
    );
    let socket = sshd.path("agent");
    let mut agent = bench.command(Sshd::program("ssh-agent"));
    agent.env("SSH_ASKPASS", bench.script("approve", &approve)).env("SSH_ASKPASS_REQUIRE", "force");
    let _agent = Agent(agent.arg("-Da").arg(&socket).stdout(Stdio::null()).spawn().unwrap());
    bench.set("SSH_AUTH_SOCK", &socket);
    until("the agent has the key", || {
        let mut add = bench.command(Sshd::program("ssh-add"));
        add.arg("-qc").arg(sshd.path("id")).output().unwrap().status.success()
    });
    let screen = bench.attach();
    for host in HOSTS {
        screen.palette(&format!("ssh open {host} ~"));
        screen.see(ADDRESS);
        bench.write("home/visited", "");
        screen.see("Connected");
        screen.send("\x1b");
        screen.lose("Connected");
        std::fs::remove_file(bench.home().join("visited")).unwrap();
    }
    assert!(!screen.output().contains("\x1b]0;obeyed"));
}

#[test]
#[ignore = "needs sshd, tmux, zsh and fish; run tests/run"]
fn an_agent_is_found_though_the_start_files_become_another_program() {
    let (bench, sshd) = setup();
    let agent = bench.script("pi", "#!/bin/sh\necho \"found, in ${TMUX:-no} tmux\"; cat");
    std::fs::create_dir(bench.home().join("tools")).unwrap();
    std::fs::rename(agent, bench.home().join("tools/pi")).unwrap();
    bench.write("home/.bash_profile", ". ~/.profile\n. ~/.bashrc");
    let tools = std::env::var("SUPERTERM_TEST_TOOLS").unwrap();
    let [zsh, fish] = ["zsh", "fish"].map(|shell| format!("{tools}/env/bin/{shell}"));
    let bash = "case $- in *i*) ;; *) return ;; esac\nPATH=~/tools:$PATH\n";
    let fish_config = "if status is-interactive\nset -x PATH ~/tools $PATH\nexec tmux new -A\nend";
    for (shell, file, text) in [
        ("/bin/bash", ".bashrc", format!("{bash}exec tmux new -A")),
        ("/bin/bash", ".bashrc", format!("{bash}[ -n \"$TMUX\" ] || exec {tools}/env/bin/tmux")),
        ("/bin/bash", ".bashrc", format!("{bash}exec zsh -f")),
        (&zsh, ".zshrc", "PATH=~/tools:$PATH\nexec tmux new -A".into()),
        (&fish, ".config/fish/config.fish", fish_config.into()),
    ] {
        sshd.set_shell(shell);
        bench.write(bench.home().join(file), &text);
        assert!(bench.run(&["ssh", "check", "box"]).contains("shell pi"), "{text}");
    }
    let id = bench.run(&["pane", "new", "--host", "box", "--agent", "pi"]);
    bench.see(&id, "found, in no tmux");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_shell_runs_the_remote_command_and_all_else_says_that_it_does_not() {
    let (bench, sshd) = setup();
    sshd.configure_client(
        "RemoteCommand echo \"inside as %r\"; exec sh\nRequestTTY force\nSessionType none\n\
         StdinNull yes\nForkAfterAuthentication yes",
    );
    let screen = bench.attach();
    for host in HOSTS {
        assert!(bench.run(&["ssh", "check", host]).contains("RemoteCommand: echo \"inside as"));
        let id = bench.run(&["pane", "new", "--host", host, "--tab"]);
        bench.see(&id, "inside as guest");
        screen.lose("outside RemoteCommand");
        bench.run(&["pane", "new", "--host", host, "--tab", "--", "cat"]);
        screen.see("outside RemoteCommand");
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_user_without_a_key_costs_the_host_no_extra_login() {
    let (bench, sshd) = setup();
    std::fs::remove_file(sshd.path("id")).unwrap();
    assert!(bench.fail(&["ssh", "check", "box"]).contains("authentication failed"));
    assert_eq!(sshd.connections(), 1);
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn many_panes_come_back_together() {
    let (bench, sshd) = setup();
    let open = |host| bench.run(&["pane", "new", "--host", host, "--tab", "--", "cat"]);
    let panes: Vec<String> = HOSTS.into_iter().flat_map(|host| [host; 11]).map(open).collect();
    let all_are = |is_disconnected: bool| {
        eventually(|| {
            let all = bench.panes();
            let odd = all[1..].iter().find(|it| (it["state"] == "disconnected") != is_disconnected);
            odd.map_or(Ok(()), |pane| Err(pane.to_string()))
        })
    };
    sshd.cut();
    all_are(true);
    sshd.mend();
    all_are(false);
    panes.iter().for_each(|id| bench.enter(id, &format!("pane {id}.")));
    panes.iter().for_each(|id| _ = bench.see(id, &format!("pane {id}.")));
}
