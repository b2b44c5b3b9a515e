//! Confined commands with no agent in the way.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use superterm::agent::confine::{Confiner, Grant, Means, Network, StandIn};
use superterm::protocol::run::Permission;

use crate::support::{BINARY, Sandbox};

const NAMESPACES: Means = Means { namespaces: true, ..Means::NONE };
const LANDLOCK: Means = Means { namespaces: false, ..Means::ALL };
const OLD_LANDLOCK: Means = Means { landlock: Some(4), ..Means::NONE };

fn confiner(sandbox: &Sandbox, directory: &Path, grant: &Grant, means: Means) -> Confiner {
    let env = sandbox.env().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Confiner::new(directory, Permission::Workspace, grant, &env, means, BINARY.as_ref()).unwrap()
}

/// An unconfined shell, as a CLI is, in which `"$@"` confines a command.
fn cli(sandbox: &Sandbox, confiner: &Confiner, script: &str) -> Command {
    let supervision = confiner.supervision();
    let mut command = sandbox.command(&supervision[0]);
    command.args(&supervision[1..]).args(["sh", "-c", script, "cli"]);
    command.args(confiner.prefix().expect("this system lacks the means")).stderr(Stdio::piped());
    command
}

/// All that a confined script prints.
fn run(sandbox: &Sandbox, confiner: &Confiner, directory: &Path, script: &str) -> String {
    let mut command = cli(sandbox, confiner, r#""$@" sh -c "$SCRIPT" 2>&1"#);
    let output = command.env("SCRIPT", script).current_dir(directory).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_file_stays_closed_when_the_user_replaces_it_or_makes_it_later() {
    for means in [NAMESPACES, LANDLOCK] {
        let sandbox = Sandbox::new();
        sandbox.write("home/.git-credentials", "old");
        let confiner = confiner(&sandbox, &sandbox.project(), &Grant::default(), means);
        let script = "echo ready; read _; cat ~/.git-credentials ~/.aws/credentials; echo done";
        let mut command = cli(&sandbox, &confiner, &format!("\"$@\" sh -c '{script}'"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "ready");
        let draft = sandbox.write("home/draft", "new\n");
        std::fs::rename(draft, sandbox.home().join(".git-credentials")).unwrap();
        sandbox.write("home/.aws/credentials", "new\n");
        writeln!(child.stdin.take().unwrap()).unwrap();
        assert_eq!(lines.collect::<Vec<_>>(), ["done"], "{means}");
        child.wait().unwrap();
    }
}

#[test]
fn a_closed_file_in_the_project_cannot_be_moved_into_sight() {
    let sandbox = Sandbox::new();
    let closed = vec![sandbox.write("project/settings/.env", "dummy key")];
    let confiner =
        confiner(&sandbox, &sandbox.project(), &Grant { closed, ..Grant::default() }, NAMESPACES);
    let script = r#""$@" sh -c 'mv settings moved; mv settings/.env settings/a; ln settings/.env b'
                    "$@" grep -r dummy ."#;
    let output = cli(&sandbox, &confiner, script).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "");
    assert_eq!(sandbox.read("project/settings/.env"), "dummy key");
}

#[test]
fn a_run_says_so_if_it_can_rename_a_closed_file() {
    let sandbox = Sandbox::new();
    let closed = Grant { closed: vec![sandbox.write("project/.env", "")], ..Grant::default() };
    for (means, grant, is_said) in [
        (LANDLOCK, &closed, true),
        (LANDLOCK, &Grant::default(), false),
        (NAMESPACES, &closed, false),
    ] {
        let said =
            confiner(&sandbox, &sandbox.project(), grant, means).policy().unwrap().describe();
        assert_eq!(said.contains("It can rename"), is_said, "{said}");
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn landlock_alone_closes_the_network() {
    let sandbox = Sandbox::new().with_toolchains();
    let hosts = sandbox.write("project/two-hosts", include_str!("fixtures/two-hosts"));
    sandbox.write("project/ways.py", include_str!("fixtures/closed_network.py"));
    let attempts = |network, means| {
        let grant = Grant { network, hosts: vec!["192.0.2.2:8001".into()], ..Grant::default() };
        let confiner = confiner(&sandbox, &sandbox.project(), &grant, means);
        // The outer supervisor ends the servers.
        let outer = superterm::agent::confine::supervision(BINARY.as_ref());
        let mut command = sandbox.command(&outer[0]);
        command.args(&outer[1..]).arg("sh").arg(&hosts);
        command.args(confiner.supervision()).args(confiner.prefix().unwrap());
        let output = command.args(["python", "ways.py", "192.0.2.2", "8000"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let open = attempts(Network::Open, LANDLOCK);
    for way in ["unlisted host", "directly", "user's port", "datagram"] {
        assert!(open.contains(&format!("{way}: works")), "{open}");
    }
    let closed = "own server: works\nmany threads: works\nmove a folder: works\n\
        listed host: works\nunlisted host: HTTPError\ndirectly: TimeoutError\n\
        other device: EPERM\nuser's port: EACCES\nname server: EACCES\nfast open: ENOTSUP\n\
        multipath: EPROTONOSUPPORT\ndatagram: EPIPE\nIPv6: EAFNOSUPPORT\nio_uring: ENOSYS\n\
        own listener: EBUSY\n";
    for means in [LANDLOCK, OLD_LANDLOCK] {
        assert_eq!(attempts(Network::Closed, means), closed, "{means}");
    }
}

#[test]
fn commands_of_one_run_share_tmp_and_caches_which_go_with_it() {
    // A layer over /tmp needs superterm's state to be elsewhere, as it is for users.
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut sandbox = Sandbox::new();
    sandbox.set("HOME", home.path());
    sandbox.write(home.path().join(".cache/entry"), "warm\n");
    let log = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    sandbox.set("LOG", sandbox.write(log.path(), "user's\n"));
    let other = confiner(&sandbox, &sandbox.project(), &Grant::default(), Means::ALL);
    sandbox.set("OTHER", sandbox.write(other.scratch().join("file"), "another run's\n"));

    let confiner = confiner(&sandbox, &sandbox.project(), &Grant::default(), Means::ALL);
    let script = r#""$@" sh -c 'echo more | tee -a ~/.cache/entry >>$LOG'
                    "$@" cat ~/.cache/entry "$LOG" "$OTHER""#;
    let output = cli(&sandbox, &confiner, script).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "warm\nmore\nuser's\nmore\n", "{output:?}");
    assert_eq!(sandbox.read(home.path().join(".cache/entry")), "warm\n");
    assert_eq!(sandbox.read(log.path()), "user's\n");
    drop(other);
    let left = home.path().join(".local/state/superterm/confined").read_dir().unwrap().count();
    assert_eq!((left, confiner.scratch().exists()), (0, false));
}

fn checkout_and_worktree(sandbox: &Sandbox) -> (PathBuf, Grant) {
    sandbox.write("project/file", "user's\n");
    let script = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm Start \
                  && git worktree add -q ../worktree && echo \"work's\" >../worktree/file";
    assert!(sandbox.command("sh").args(["-c", script]).status().unwrap().success());
    let worktree = sandbox.root().join("worktree");
    let stand_in = StandIn {
        worktree: worktree.clone(),
        checkouts: vec![sandbox.project()],
        repository: sandbox.project().join(".git"),
    };
    (worktree, Grant { stand_in: Some(stand_in), ..Grant::default() })
}

#[test]
fn whatever_leads_to_the_checkout_finds_the_work_or_is_refused() {
    let sandbox = Sandbox::new();
    let (worktree, grant) = checkout_and_worktree(&sandbox);
    let script = "cat ../project/file; git status --short; echo >../project/new";
    for means in [Means::ALL, NAMESPACES] {
        let confiner = confiner(&sandbox, &worktree, &grant, means);
        assert_eq!(run(&sandbox, &confiner, &worktree, script), "work's\n M file\n");
        assert_eq!(confiner.policy().unwrap().doubt(""), None);
        std::fs::remove_file(worktree.join("new")).unwrap();
    }
    let confiner = confiner(&sandbox, &worktree, &grant, LANDLOCK);
    let script = format!("git status --short; cat {}/file", sandbox.project().display());
    let output = run(&sandbox, &confiner, &worktree, &script);
    assert!(output.starts_with(" M file\n") && !output.contains("user's"), "{output}");
    assert!(confiner.policy().unwrap().doubt(&output).unwrap().cause.contains("your own checkout"));
    assert!(!sandbox.project().join("new").exists());
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_refusal_names_the_way_out() {
    let mut sandbox = Sandbox::new().with_toolchains();
    sandbox.write("home/.aws/credentials", "");
    sandbox.write("home/notes", "");
    sandbox.set("SERVICE_TOKEN", "dummy");
    let usual = Grant::default();
    let narrow = Grant { closes_home: true, network: Network::Registries, ..Grant::default() };
    let fetch = "python -c 'import urllib.request as u; u.urlopen(\"https://unlisted.invalid\")'";
    let socket = "python -c 'import socket; socket.socket(socket.AF_UNIX)'";
    for (means, grant, script, wanted) in [
        (Means::ALL, &usual, "cat ~/.aws/credentials", Some("`readable_paths`")),
        (LANDLOCK, &usual, "cat ~/.aws/credentials", Some("`readable_paths`")),
        (Means::ALL, &narrow, "cat ~/notes", Some("`readable_paths`")),
        (Means::ALL, &usual, "touch ~/new", Some("`writable_paths`")),
        (LANDLOCK, &usual, "touch ~/new", Some("`writable_paths`")),
        (Means::ALL, &usual, "mkdir ~/.shim-$$", Some("`HOME=$TMPDIR`")),
        (Means::ALL, &usual, "mkdir \"$SPAWN_WRAP_SHIM_ROOT/.shim-$$\"", None),
        (Means::ALL, &usual, ": ${SERVICE_TOKEN?}", Some("`allowed_variables`")),
        (Means::ALL, &narrow, fetch, Some("`allowed_hosts`")),
        (LANDLOCK, &narrow, fetch, Some("`allowed_hosts`")),
        (OLD_LANDLOCK, &usual, socket, Some("no Unix socket")),
        (LANDLOCK, &usual, "python -c 'import pty; pty.openpty()'", Some("no pseudo-terminal")),
        (Means::ALL, &usual, "cat ~/missing; python -c 'assert 0'", None),
        (LANDLOCK, &usual, "touch script; \"$PWD/script\"", None),
    ] {
        let confiner = confiner(&sandbox, &sandbox.project(), grant, means);
        let output = run(&sandbox, &confiner, &sandbox.project(), script);
        let refusal = confiner.policy().unwrap().refusal(&output).map(|it| it.to_string());
        let is_right = match (&refusal, wanted) {
            (Some(refusal), Some(wanted)) => refusal.contains(wanted),
            (refusal, wanted) => refusal.is_none() && wanted.is_none(),
        };
        assert!(is_right, "{means}, {script}: {refusal:?}\n{output}");
    }
}

#[test]
fn a_command_that_cannot_be_confined_does_not_run() {
    let sandbox = Sandbox::new();
    let confiner = confiner(&sandbox, &sandbox.project(), &Grant::default(), NAMESPACES);
    // With no supervisor, there are no namespaces to join.
    let words = confiner.prefix().unwrap();
    let output =
        sandbox.command(&words[0]).args(&words[1..]).args(["touch", "ran"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot confine"), "{output:?}");
    assert!(!sandbox.project().join("ran").exists());
}

#[test]
fn git_keeps_its_included_settings_and_loses_their_keys() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.gitconfig", "[include]\n\tpath = ~/.gitconfig.local\n\tpath = plain\n");
    sandbox.write("home/.gitconfig.local", "[user]\n\tname = Local\n[github]\n\ttoken = dummy\n");
    sandbox.write("home/plain", "[user]\n\temail = plain@localhost\n");
    let script = "git config user.name; git config user.email; git config github.token; \
                  grep -s dummy ~/.gitconfig.local";
    for means in [NAMESPACES, LANDLOCK] {
        for closes_home in [false, true] {
            let grant = Grant { closes_home, ..Grant::default() };
            let confiner = confiner(&sandbox, &sandbox.project(), &grant, means);
            let output = run(&sandbox, &confiner, &sandbox.project(), script);
            assert_eq!(output, "Local\nplain@localhost\n", "{means}, {closes_home}");
        }
    }
}
