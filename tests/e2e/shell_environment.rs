//! What is started from a shell has that shell's environment, or a new one's.

use std::path::Path;

use rustix::process::Signal;

use crate::support::*;
use crate::worktrees::in_git;

/// Says its variables. With an argument it is an ACP agent, and says them in each reply.
const TELLER: &str = r#"#!/bin/sh
told="[${WHERE-}|${ROOT_ONLY-}|${BY_HAND-}]"
[ "$1" = acp ] && exec stand-in "told $told"
echo "told $told $*"
exec cat
"#;

pub fn with_teller(sandbox: Sandbox, settings: &str) -> Workbench {
    let bench = Workbench::within(sandbox);
    bench.script("stand-in", include_str!("fixtures/echo-agent"));
    bench.script("teller", TELLER);
    let agent = "[agents.teller]\ntitle = 'Teller'\ncommand = ['teller']\nacp = ['teller', 'acp']";
    bench.configure(&format!("default_route = 'teller'\n{agent}\n{settings}"));
    bench
}

/// The file that a shell reads, with `text` after what the tests need there.
fn use_shell(bench: &mut Workbench, shell: &str, text: &str) {
    let (file, start) = match shell {
        "bash" => ("home/.bash_profile", bench.read("home/.bash_profile")),
        "zsh" => ("home/.zshrc", format!("PS1='{PROMPT} '")),
        _ => (
            "home/.config/fish/config.fish",
            format!("function fish_prompt; echo '{PROMPT} '; end"),
        ),
    };
    bench.write(file, format!("{start}\n{text}\n"));
    bench.set("SHELL", shell);
}

/// Runs a line in pane 1, and waits for the prompt after it.
fn type_line(bench: &Workbench, line: &str) {
    bench.expect("1", "at_prompt", true);
    let count = || bench.json(&["pane", "records", "1"]).len();
    let before = count();
    bench.enter("1", line);
    until(line, || count() > before);
    bench.expect("1", "at_prompt", true);
}

fn launch_by_keys(screen: &Screen, name: &str) {
    screen.prefix("a");
    screen.see("Launch");
    screen.enter(name);
}

fn holds(path: &Path, text: &[u8]) -> bool {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) if path.is_symlink() || !path.is_file() => false,
        Err(_) => std::fs::read(path).is_ok_and(|it| it.windows(text.len()).any(|it| it == text)),
    }
}

/// The session begins in the project, whose `.envrc` direnv has loaded, and the user goes to `api`.
fn follows_direnv(shell: &str) {
    let mut sandbox = Sandbox::new().with_tools();
    sandbox.add_to_path(sandbox::installed("direnv/bin"));
    let mut bench = with_teller(sandbox, "");
    let hook = match shell {
        "fish" => "direnv hook fish | source".into(),
        _ => format!("eval \"$(direnv hook {shell})\""),
    };
    use_shell(&mut bench, shell, &hook);
    bench.write("project/.envrc", "export WHERE=root ROOT_ONLY=leaked");
    bench.write("project/api/.envrc", "export WHERE=api");
    for directory in [".", "api"] {
        assert!(bench.command("direnv").args(["allow", directory]).status().unwrap().success());
    }
    let mut attach = bench.command("direnv");
    attach.args(["exec", ".", "superterm"]);
    let screen = Screen::start(attach, 100, 30);
    screen.see(PROMPT);
    type_line(&bench, "cd api");
    type_line(&bench, "export BY_HAND='a \"b\" $c'");
    launch_by_keys(&screen, "teller");
    bench.see("2", "told [api||a \"b\" $c]");

    let api = bench.project().join("api");
    let elsewhere = bench.run(&["task", "run", "--cwd", api.to_str().unwrap(), "go"]);
    assert!(elsewhere.starts_with("told [api||]"), "{elsewhere}");

    bench.run(&["pane", "clear", "2"]);
    bench.kill_server(Signal::TERM);
    bench.run(&["session", "start"]);
    bench.see("2", "told [api||]");
}

/// The agent is on no PATH, and its files undo a variable that was set by hand.
fn launches_an_alias_and_a_function(shell: &str) {
    let mut bench = with_teller(Sandbox::new().with_tools(), "[agents.crush]");
    let function = match shell {
        "fish" => "function crush; teller function $argv; end",
        _ => "crush() { teller function \"$@\"; }",
    };
    use_shell(
        &mut bench,
        shell,
        &format!("export BY_HAND=no\nalias amp='teller alias'\n{function}"),
    );
    let screen = bench.attach();
    type_line(&bench, "export BY_HAND=yes");
    launch_by_keys(&screen, "amp");
    bench.see("2", "told [||yes] alias");
    let pane = bench.run(&["pane", "new", "--tab", "--agent", "crush", "--", "-a  b", "$c"]);
    bench.see(&pane, "function -a  b $c");
}

macro_rules! in_each_shell {
    ($($shell:ident)*) => {$(
        mod $shell {
            #[test]
            #[ignore = "needs direnv, zsh and fish; run tests/run"]
            fn follows_direnv() {
                super::follows_direnv(stringify!($shell));
            }

            #[test]
            #[ignore = "needs zsh and fish; run tests/run"]
            fn launches_an_alias_and_a_function() {
                super::launches_an_alias_and_a_function(stringify!($shell));
            }
        }
    )*};
}

in_each_shell!(bash zsh fish);

#[test]
fn a_hand_off_has_the_callers_variables_and_after_a_restart_a_new_shells() {
    let mut bench =
        in_git(with_teller(Sandbox::new(), "[worktree]\nsetup = 'echo $BY_HAND >~/setup'"));
    use_shell(&mut bench, "bash", "export WHERE=profile");
    bench.run(&["session", "start"]);
    bench.script("only-here", "#!/bin/sh\necho \"checked $WHERE $BY_HAND.\"");
    let venv = bench.root().join("venv");
    std::fs::create_dir(&venv).unwrap();
    std::fs::rename(bench.root().join("bin/only-here"), venv.join("only-here")).unwrap();
    type_line(&bench, &format!("export BY_HAND=yes PATH={}:$PATH", venv.display()));
    type_line(&bench, "superterm handoff new go --criteria c --check only-here");
    assert_eq!(bench.read("home/setup"), "yes\n");
    let shown = bench.run(&["handoff", "show", "1"]);
    assert!(shown.contains("[profile||yes]") && shown.contains("checked profile yes."), "{shown}");

    bench.kill_server(Signal::TERM);
    bench.run(&["session", "start"]);
    let mut rework = bench.command(BINARY);
    rework.current_dir(bench.home()).args(["-s", "project", "handoff", "rework", "1", "again"]);
    rework.args(["--agent", "teller:other"]).env("BY_HAND", "elsewhere").output().unwrap();
    let shown = bench.run(&["handoff", "show", "1"]);
    assert!(shown.contains("[profile||]"), "{shown}");
}

#[test]
fn a_terminals_task_follows_its_shell_through_an_upgrade_and_no_value_reaches_the_disk() {
    let bench = with_teller(Sandbox::new(), "");
    let screen = bench.attach();
    bench.run(&["pane", "pipe", "--pane", "1", "cat >>~/piped"]);
    type_line(&bench, "export BY_HAND=first KEY=$(echo very)-$(echo secret)");
    bench.run(&["session", "upgrade"]);
    screen.see(PROMPT);
    bench.run(&["task", "open"]);
    bench.run(&["task", "send", "1", "go"]);
    screen.see("[||first]");

    crate::skills::expect_runs(&bench, "done");
    type_line(&bench, "export BY_HAND=second");
    bench.run(&["pane", "focus", "1"]);
    screen.palette("pane new --tab --agent teller");
    screen.see("told [||second]");

    bench.kill_server(Signal::TERM);
    assert!(holds(bench.root(), b"BY_HAND=second"));
    assert!(!holds(bench.root(), b"very-secret"));
}
