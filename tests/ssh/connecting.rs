//! `ssh check`: logins, host keys, the choice of transport, and each way to fail.

use std::fs;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::sshd::{Sshd, USER};
use crate::support::{Workbench, until};
use crate::{HOSTS, setup};

#[track_caller]
fn check(bench: &Workbench, host: &str, directory: &str) -> Value {
    serde_json::from_str(&bench.run(&["ssh", "check", host, directory, "--json"])).unwrap()
}

#[track_caller]
fn transport(bench: &Workbench, host: &str) -> Value {
    check(bench, host, "~")["transport"].take()
}

#[track_caller]
fn refused(bench: &Workbench, cause: &str) -> String {
    let errors = HOSTS.map(|host| bench.fail(&["ssh", "check", host]));
    errors
        .iter()
        .for_each(|error| assert!(error.starts_with(&format!("superterm: {cause}: ")), "{error}"));
    errors.concat()
}

/// An `ssh-agent`.
pub struct Agent(pub Child);

impl Drop for Agent {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn plain_keys_and_proxies_use_libssh2_and_the_rest_uses_ssh() {
    let (bench, sshd) = setup();
    assert_eq!(HOSTS.map(|host| transport(&bench, host)), ["libssh2", "ssh"]);
    assert_eq!(transport(&bench, &format!("{USER}@127.0.0.1:{}", sshd.port)), "libssh2");

    for (setting, expected, logins) in [
        ("ProxyJump gate,guest@gate2", "libssh2", 3),
        ("ProxyCommand ssh -F @/ssh_config -W %h:%p gate", "libssh2", 2),
        ("ProxyJump gate\nForwardAgent yes", "ssh", 2),
        (
            "ControlMaster auto\nControlPath @/master\nRemoteCommand exit\nRequestTTY force",
            "ssh",
            1,
        ),
    ] {
        let before = sshd.logins();
        sshd.configure_client(&format!("Host box\n{setting}"));
        assert_eq!(transport(&bench, "box"), expected, "{setting}");
        assert_eq!(sshd.logins() - before, logins, "{setting}");
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn any_key_in_the_agent_and_certificates_log_in() {
    let (mut bench, sshd) = setup();
    sshd.key("other", &[]);
    sshd.write("authorized_keys", &sshd.key("held", &["-t", "rsa", "-b", "2048"]));
    refused(&bench, "authentication failed");

    let socket = sshd.path("agent");
    let mut agent = bench.command(Sshd::program("ssh-agent"));
    let _agent = Agent(agent.arg("-Da").arg(&socket).stdout(Stdio::null()).spawn().unwrap());
    until("the agent listens", || socket.exists());
    bench.set("SSH_AUTH_SOCK", &socket);
    let mut add = bench.command(Sshd::program("ssh-add"));
    assert!(
        add.arg("-q").args(["other", "held"].map(|key| sshd.path(key))).status().unwrap().success()
    );
    assert_eq!(transport(&bench, "box"), "libssh2");

    sshd.configure_client("ForwardAgent yes");
    bench.see(
        &bench.run(&["pane", "new", "--host", "box", "--", "sh", "-c", "ssh-add -l; cat"]),
        "(RSA)",
    );

    sshd.configure_client("IdentitiesOnly yes");
    refused(&bench, "authentication failed");
    sshd.key("authority", &[]);
    sshd.keygen(&["-q", "-s", "authority", "-I", "test", "-n", USER, "id.pub"]);
    sshd.configure_server("TrustedUserCAKeys @/authority.pub");
    assert_eq!(transport(&bench, "box"), "ssh");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn each_host_key_gets_its_verdict() {
    let (bench, sshd) = setup();
    let (name, good) = (sshd.known_name(), sshd.read("known_hosts"));
    sshd.keygen(&["-H", "-f", "known_hosts"]);
    assert_eq!(transport(&bench, "box"), "libssh2");

    // The host would rather show its Ed25519 key.
    sshd.write("known_hosts", &format!("{name} {}", sshd.key("second", &["-t", "ecdsa"])));
    sshd.configure_server("HostKey @/second");
    assert_eq!(transport(&bench, "box"), "libssh2");
    sshd.configure_server("");

    let logins = sshd.logins();
    sshd.write("known_hosts", "");
    assert!(refused(&bench, "unknown host key").contains("SHA256:"));
    assert!(bench.fail(&["pane", "new", "--host", "box"]).contains("unknown host key"));
    assert_eq!((sshd.read("known_hosts"), bench.panes().len()), (String::new(), 1));

    sshd.write("known_hosts", &format!("{good}@revoked * {}", sshd.read("host.pub")));
    refused(&bench, "revoked host key");
    sshd.write("known_hosts", &format!("{name} {}", sshd.key("former", &[])));
    refused(&bench, "changed host key");
    sshd.configure_client("StrictHostKeyChecking no\nLogLevel QUIET");
    refused(&bench, "changed host key");
    assert_eq!(sshd.logins(), logins);

    sshd.configure_client("");
    sshd.write("known_hosts", &format!("@cert-authority * {}", sshd.key("authority", &[])));
    sshd.keygen(&["-q", "-s", "authority", "-h", "-I", "box", "-n", "127.0.0.1", "host.pub"]);
    sshd.configure_server("HostCertificate @/host-cert.pub");
    assert_eq!(transport(&bench, "box"), "ssh");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn each_failure_is_named_with_its_remedy() {
    let (bench, sshd) = setup();
    for directory in ["/no/such", "relative"] {
        let error = bench.fail(&["ssh", "check", "box", directory]);
        assert!(error.contains(&format!("no such directory: {directory}. Give")), "{error}");
    }
    assert!(bench.fail(&["pane", "new", "--host", "box", "--cwd", "/no"]).contains("no such dir"));
    assert!(bench.fail(&["ssh", "check", "--", "-oUser=x"]).contains("is not a host"));
    assert!(sshd.kept().is_empty());

    bench.script("tmux", "#!/bin/sh\necho tmux 3.1c");
    assert!(refused(&bench, "tmux too old").contains("Install tmux 3.2"));
    bench.write("home/.bash_profile", "PATH=/nowhere");
    refused(&bench, "no tmux");

    sshd.cut();
    refused(&bench, "unreachable");
    sshd.configure_client("NoSuchSetting yes");
    assert!(refused(&bench, "cannot connect").contains("nosuchsetting"));
}

#[test]
#[ignore = "needs sshd, tmux, zsh and fish; run tests/run"]
fn text_arrives_as_text_whatever_the_login_shell_and_its_noise() {
    let (bench, sshd) = setup();
    let name = "a b 'c' \"$HOME\" `id` \\n #{host} %H;\nü!";
    let directory = bench.home().join(name);
    fs::create_dir(&directory).unwrap();
    bench.script("pi", "#!/bin/sh");
    sshd.write("banner", "Permission denied (not really)\n");
    sshd.configure_server("Banner @/banner");
    for file in [".bashrc", ".zshenv", ".config/fish/config.fish"] {
        bench.write(bench.home().join(file), "printf 'ready\\nnoise'; echo more >&2\n");
    }
    let tools = std::env::var("SUPERTERM_TEST_TOOLS").unwrap();
    let shells =
        ["/bin/sh", "/bin/bash", &format!("{tools}/env/bin/zsh"), &format!("{tools}/env/bin/fish")];
    for (shell, host) in shells.iter().zip(HOSTS.iter().cycle()) {
        sshd.set_shell(shell);
        let found = check(&bench, host, &format!("~/{name}"));
        assert_eq!((&found["cwd"], &found["agents"]), (&json!(directory), &json!(["shell", "pi"])));

        let script = r#"printf '%s|%s|\n' "$PWD" "$1" >~/got; cat"#;
        let cwd = directory.to_str().unwrap();
        let id = bench.run(&[
            "pane", "new", "--host", host, "--cwd", cwd, "--", "sh", "-c", script, "sh", name,
        ]);
        assert_eq!(bench.wait_for_file("home/got"), format!("{cwd}|{name}|"), "{shell}");
        bench.expect(&id, "cwd", cwd);
        fs::remove_file(bench.home().join("got")).unwrap();
        bench.run(&["pane", "close", &id]);
        // A connection keeps the shell that it logged in with.
        sshd.cut();
        sshd.mend();
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_profile_cannot_move_a_pane_or_its_files() {
    let (bench, sshd) = setup();
    bench.write("home/.bash_profile", "export dir=~/mine root=~/mine directory=/ kept=yes");
    assert_eq!(check(&bench, "box", "~")["cwd"], json!(bench.home()));
    let script = r#"echo "$PWD $kept" >~/got; cat"#;
    bench.run(&["pane", "new", "--host", "box", "--", "sh", "-c", script]);
    assert_eq!(bench.wait_for_file("home/got"), format!("{} yes", bench.home().display()));
    assert_eq!((sshd.kept().len(), bench.home().join("mine").exists()), (1, false));
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_far_host_and_this_machine_do_not_see_each_others_files() {
    use crate::support::{Sandbox, sshd::with_far_host};

    let (bench, _sshd, far) = with_far_host(Sandbox::new().with_tools());
    far.write("project/note", "over there");
    assert_eq!(
        far.sh("cat \"$PWD/note\"; echo \" $PWD\""),
        format!("over there {}", far.project().display())
    );
    assert!(!far.project().exists());
    let open = ["pane", "new", "--host", "box", "--cwd"];
    let id = bench.run(&[&open[..], &[far.project().to_str().unwrap()]].concat());
    bench.enter(&id, "cat note");
    bench.see(&id, "over there");
    let refusal = bench.fail(&[&open[..], &[bench.project().to_str().unwrap()]].concat());
    assert!(refusal.contains("no such directory"), "{refusal}");
}
