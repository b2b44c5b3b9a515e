//! The integration of bash, zsh and fish, each typed at on a terminal.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use superterm::agent::pane::Env;

use crate::Session;
use crate::support::Sandbox;

fn session(mut sandbox: Sandbox, shell: &str) -> Session {
    sandbox.set("SHELL", shell);
    // Nothing here answers the queries that fish sends to a better terminal.
    sandbox.set("TERM", "dumb");
    Session::new(sandbox)
}

/// Types `lines` and `exit`, and returns the screen's text.
fn type_at(argv: &[String], env: &Env, lines: &[&str]) -> String {
    let pty = native_pty_system().openpty(PtySize { cols: 200, ..PtySize::default() }).unwrap();
    let mut command = CommandBuilder::from_argv(argv.iter().map(Into::into).collect());
    command.env_clear();
    env.iter().for_each(|(name, value)| command.env(name, value));
    let mut shell = pty.slave.spawn_command(command).unwrap();
    drop(pty.slave);
    let mut keyboard = pty.master.take_writer().unwrap();
    write!(keyboard, "{}\nexit\n", lines.join("\n")).unwrap();

    let mut screen = pty.master.try_clone_reader().unwrap();
    let (sender, finished) = mpsc::channel();
    std::thread::spawn(move || {
        let mut text = Vec::new();
        let _ = screen.read_to_end(&mut text);
        sender.send(String::from_utf8_lossy(&text).into_owned())
    });
    let text = finished.recv_timeout(Duration::from_secs(60));
    if text.is_err() {
        shell.kill().unwrap();
    }
    shell.wait().unwrap();
    text.expect("the shell exits")
}

fn run(session: &Session, lines: &[&str]) -> String {
    let (argv, env) = session.launch("shell", &[], None).unwrap();
    type_at(&argv, &env, lines)
}

/// `rc` is the user's file. Its `text` sets PATH to `$OWN_PATH`, at once and at every prompt.
fn agents_are_wired(mut session: Session, rc: &str, text: &str) {
    let path = session.sandbox.env()["PATH"].clone();
    session.sandbox.set("OWN_PATH", path);
    session.sandbox.write(rc, text);
    session.sandbox.script("claude", "#!/bin/sh\necho unwired >>~/calls\n");
    let screen = run(
        &session,
        &[
            "claude -c 'a b' ''",
            "command -v pi >~/found",
            "pi",
            "no-such-command",
            "cp ~/../bin/claude ~/../bin/pi",
            "pi later",
            "printenv PATH >~/path",
        ],
    );
    // For a CLI that is missing, the wrapper is what says how to install it.
    let calls = "[internal][exec][claude][--][-c][a b][]\n\
        [internal][exec][pi][--]\n\
        [internal][exec][pi][--][later]\n";
    assert_eq!(session.sandbox.read("home/calls"), calls, "{screen}");
    assert_eq!(session.sandbox.read("home/found"), "");
    assert!(screen.contains("not found") || screen.contains("Unknown command"), "{screen}");
    let shims = session.dir.join("superterm-shims");
    let path =
        format!("{0}/claude:{0}/pi:{1}\n", shims.display(), session.sandbox.env()["OWN_PATH"]);
    assert_eq!(session.sandbox.read("home/path"), path);
}

#[test]
fn bash_wires_agents_whatever_happens_to_path() {
    let rc = "set -u; unset -f command_not_found_handle; PATH=$OWN_PATH; PROMPT_COMMAND='PATH=$OWN_PATH'";
    agents_are_wired(session(Sandbox::new(), "bash"), "home/.bash_profile", rc);
}

#[test]
#[ignore = "needs zsh; run tests/run"]
fn zsh_wires_agents_whatever_happens_to_path() {
    let rc = "setopt nounset ksharrays; PATH=$OWN_PATH; own() { PATH=$OWN_PATH }; precmd_functions+=(own)";
    agents_are_wired(session(Sandbox::new().with_tools(), "zsh"), "home/.zshrc", rc);
}

#[test]
#[ignore = "needs fish; run tests/run"]
fn fish_wires_agents_whatever_happens_to_path() {
    let rc = "function own --on-event fish_prompt; set -gx PATH $OWN_PATH; end; own";
    let session = session(Sandbox::new().with_tools(), "fish");
    agents_are_wired(session, "home/.config/fish/config.fish", rc);
}

/// Each of `files` notes that it was read, then `probe` adds the shell's state. The notes must be
/// those of a plain login shell, and begin with `expected`.
fn starts_like_a_login_shell(session: &Session, files: &[&str], probe: &str, expected: &str) {
    for file in files {
        let name = file.rsplit('/').next().unwrap();
        session.sandbox.write(file, format!("echo {name} >>~/notes\n"));
    }
    let notes = |argv: &[String], env: &Env| {
        session.sandbox.write("home/notes", "");
        type_at(argv, env, &[probe]);
        session.sandbox.read("home/notes")
    };
    let (argv, env) = session.launch("shell", &[], None).unwrap();
    let ours = notes(&argv, &env);
    assert!(ours.starts_with(expected), "{ours}");
    assert_eq!(ours, notes(&[argv[0].clone(), "-l".into()], &session.env()));
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the system's bash only reads the login files")]
fn bash_starts_like_a_login_shell() {
    let mut session = session(Sandbox::new(), "bash");
    let files = ["home/.bash_login", "home/.profile", "home/.bashrc", "home/.bash_logout"];
    let probe = "{ echo \"${ENV-unset} $HISTFILE\"; shopt; set -o; env | grep USER_; } >>~/notes";
    starts_like_a_login_shell(&session, &files, probe, ".bash_login\nunset ");
    session.sandbox.set("ENV", "own");
    starts_like_a_login_shell(&session, &files, probe, ".bash_login\nown ");
}

#[test]
fn bash_keeps_the_last_status_and_the_users_handler() {
    let session = session(Sandbox::new(), "bash");
    let rc = "PROMPT_COMMAND='echo $? >>~/notes'; command_not_found_handle() { return 9; }";
    session.sandbox.write("home/.bash_profile", rc);
    run(
        &session,
        &["(exit 3)", "echo was $? >>~/notes", "declare -f command_not_found_handle >~/handler"],
    );
    assert_eq!(session.sandbox.read("home/notes"), "0\n3\nwas 3\n0\n0\n");
    assert!(session.sandbox.read("home/handler").contains("return 9"));
}

#[test]
#[ignore = "needs zsh; run tests/run"]
fn zsh_starts_like_a_login_shell() {
    let mut session = session(Sandbox::new().with_tools(), "zsh");
    let probe = "{ echo ${ZDOTDIR-unset}; setopt; env | grep -e ZDOTDIR } >>~/notes";
    let names = [".zshenv", ".zprofile", ".zshrc", ".zlogin"];
    for (folder, value) in [("home", "unset"), ("own", "/")] {
        let files = names.map(|name| format!("{folder}/{name}"));
        let expected = format!("{}\n{value}", names.join("\n"));
        starts_like_a_login_shell(
            &session,
            &files.each_ref().map(String::as_str),
            probe,
            &expected,
        );
        session.sandbox.set("ZDOTDIR", session.sandbox.root().join("own"));
    }
}

#[test]
#[ignore = "needs fish; run tests/run"]
fn fish_starts_like_a_login_shell() {
    let session = session(Sandbox::new().with_tools(), "fish");
    let files = ["home/.config/fish/conf.d/a.fish", "home/.config/fish/config.fish"];
    let probe = "status is-login; and echo login >>~/notes";
    starts_like_a_login_shell(&session, &files, probe, "a.fish\nconfig.fish\nlogin\n");
}
