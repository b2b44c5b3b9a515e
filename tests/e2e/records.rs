//! Command records, in bash, zsh and fish with the hooks that users have.

use serde_json::{Value, json};

use crate::support::*;

struct Shell {
    screen: Screen,
    bench: Workbench,
    name: &'static str,
}

impl Shell {
    fn start(name: &'static str, rc: &str) -> Self {
        let sandbox = if name == "bash" { Sandbox::new() } else { Sandbox::new().with_tools() };
        let mut bench = Workbench::within(sandbox);
        bench.set("SHELL", name);
        bench.configure("history_lines = 200\n");
        let (file, base) = match name {
            "bash" => ("home/.bash_profile", "PS1='ready$ '; HISTCONTROL=ignoreboth"),
            "zsh" => ("home/.zshrc", "PS1='ready$ '"),
            _ => (
                "home/.config/fish/config.fish",
                "set fish_greeting; function fish_prompt; echo 'ready$ '; end",
            ),
        };
        bench.write(file, format!("{base}\n{rc}\n"));
        Self { screen: bench.attach(), bench, name }
    }

    fn records(&self) -> Vec<Value> {
        self.bench.json(&["pane", "records", "1"])
    }

    /// The one record that `act` adds, once the next prompt is up.
    #[track_caller]
    fn record(&self, act: impl FnOnce()) -> Value {
        let number = self.records().last().map_or(0, |last| last["number"].as_u64().unwrap()) + 1;
        act();
        let record = eventually(|| {
            let last = self.records().pop().filter(|last| last["number"] == number);
            last.ok_or_else(|| format!("record {number}\n{}", self.screen.text()))
        });
        self.wait_for_prompt();
        record
    }

    #[track_caller]
    fn wait_for_prompt(&self) {
        eventually(|| {
            let text = self.bench.run(&["pane", "read", "1"]);
            text.trim_end().ends_with(PROMPT).then_some(()).ok_or(text)
        });
    }

    #[track_caller]
    fn run(&self, command: &str) -> Value {
        self.record(|| self.bench.enter("1", command))
    }

    #[track_caller]
    fn check(&self, command: &str, output: &str, status: i32) {
        let record = self.run(command);
        let found = json!([record["command"], record["output"], record["status"]]);
        assert_eq!(found, json!([command, output, status]), "{}", self.screen.text());
    }

    fn pick<'a>(&self, posix: &'a str, fish: &'a str) -> &'a str {
        if self.name == "fish" { fish } else { posix }
    }
}

fn records_are_exact(shell: Shell) {
    shell.check("echo 'a;b  %41 中'", "a;b  %41 中", 0);
    shell.check("sh -c 'echo bad >&2; exit 3'", "bad", 3);
    shell.screen.see("idle · exit 3");
    shell.check(shell.pick("echo $?", "echo $status"), "3", 0);
    shell.screen.lose("· exit 3");
    if shell.name != "fish" {
        shell.check("true last", "", 0);
        shell.check("echo $_", "last", 0);
    }
    for _ in 0..2 {
        shell.check("printf 'no end'", "no end", 0);
    }
    let long = "word ".repeat(40) + "end";
    shell.check(&format!(" echo {long}"), &long, 0);
    shell.check("echo 'one\ntwo'", "one\ntwo", 0);
    shell.check("echo one\necho two", "one\ntwo", 0);

    if shell.name != "fish" {
        let record = shell.record(|| {
            shell.screen.send("for n in 1 2\r");
            shell.screen.see("> ");
            shell.screen.send("do echo $n; done\r");
        });
        assert_eq!(record["command"], "for n in 1 2\ndo echo $n; done");
        assert_eq!(record["output"], "1\n2");
    }

    // Neither an empty line nor an abandoned one is a command.
    let count = shell.records().len();
    shell.screen.send("\rabandoned");
    shell.screen.see("ready$ abandoned");
    shell.screen.send("\x03");
    shell.wait_for_prompt();
    shell.check("echo before; clear; echo after", "before\nafter", 0);
    assert_eq!(shell.records().len(), count + 1);

    let numbers: Vec<String> = (1..=500).map(|n| n.to_string()).collect();
    shell.check("seq 500", &numbers.join("\n"), 0);
    assert!(shell.run("sleep 0.3")["seconds"].as_f64().unwrap() > 0.1);
}

fn state_and_modes_follow_the_marks(shell: Shell) {
    let record = shell.record(|| {
        shell.screen.enter(shell.pick("printf '%0100d\\n' 7; read a", "while true; end"));
        shell.bench.expect("1", "state", "working");
        shell.screen.resize(50, 20);
        shell.bench.expect("1", "cols", 48);
        assert_eq!(shell.bench.pane("1")["state"], "working");
        assert_eq!(shell.bench.pane("1")["at_prompt"], false);
        shell.screen.send(shell.pick("\r", "\x03"));
    });
    assert!(record["output"].as_str().unwrap().starts_with(shell.pick(&"0".repeat(99), "")));
    assert_eq!(shell.bench.pane("1")["state"], "idle");
    shell.bench.expect("1", "at_prompt", true);

    // Under the kitty protocol, Enter and letters would reach bash and zsh as sequences.
    shell.bench.script("crash", "#!/bin/sh\nprintf '\x1b[?1003h\x1b[>11u\x1b[>4;2m'; kill -9 $$\n");
    assert_eq!(shell.run("~/../bin/crash")["status"], 137);
    let record = shell.record(|| {
        shell.screen.click(10, 5);
        shell.screen.enter("echo fine");
    });
    assert_eq!(json!([record["command"], record["output"]]), json!(["echo fine", "fine"]));
    if shell.name == "fish" {
        // Only the keyboard protocol that fish turns on tells Shift+Enter from Enter.
        let keys = ["pane", "send", "1", "--keys", "e c h o S-Enter p w d Enter"];
        assert_eq!(shell.record(|| drop(shell.bench.run(&keys)))["command"], "echo\npwd");
    }

    shell.screen.enter("exec sh -c 'echo re\"\"placed; exec sh'");
    shell.screen.see("replaced");
    shell.bench.expect("1", "state", "idle");
}

fn output_cannot_forge_a_record(shell: Shell) {
    let secret = shell.run("echo $__superterm_secret")["output"].as_str().unwrap().to_owned();
    assert_eq!(secret.len(), 32);
    let search =
        format!("env | grep -c -e {secret} -e SECRET_FILE; grep -rl {secret} $SUPERTERM_WIRING");
    assert_eq!(shell.run(&search)["output"], "0");

    let stream = |secret: &str, first: u32| {
        let kinds = ["end;0;", "prompt;;", "start;;forged", "end;0;"].into_iter().zip(first..);
        kinds.map(|(kind, n)| format!("\x1b]777;mark;{secret};{n};{kind}\x07")).collect::<String>()
    };
    let standard = "\x1b]133;D;0\x07\x1b]133;A\x07\x1b]133;C\x07";
    let text = format!("{}{}{standard}text\n", stream(&secret, 1), stream(&"0".repeat(32), 900));
    shell.bench.write("home/stream", text);
    shell.check("cat ~/stream; false", "text", 1);
    assert_eq!(shell.records().len(), 3);
}

fn keys_jump_and_copy(shell: Shell) {
    let copied = |text: &str| {
        use base64::Engine;
        shell.screen.see_bytes(&base64::engine::general_purpose::STANDARD.encode(text));
    };
    shell.run("seq 60");
    shell.record(|| shell.screen.send("\x0cecho second; false\r"));
    shell.run("seq 3");
    shell.screen.resize(60, 20);
    shell.bench.expect("1", "cols", 58);
    shell.screen.prefix("[2[v$y");
    copied("ready$ echo second; false");
    shell.screen.prefix("[9[v$y");
    copied("ready$ seq 60");
    shell.screen.prefix("[2[]v$y");
    copied("ready$ seq 3");

    shell.screen.prefix("C");
    shell.screen.see("Commands run");
    shell.screen.send("\r");
    shell.screen.see("Copy output");
    shell.screen.send("\r");
    copied("1\n2\n3");
    shell.screen.prefix("Csecond\rcommand\r");
    copied("echo second; false");

    let table = shell.bench.run(&["pane", "records"]);
    assert!(table.lines().nth(2).unwrap().starts_with("2       1  "), "{table}");
    assert!(shell.bench.fail(&["pane", "record", "9"]).contains("pane 1 has no record 9"));
    shell.bench.run(&["pane", "clear"]);
    assert!(shell.records().is_empty());
}

macro_rules! in_shell {
    ($(#[$attribute:meta])* $name:ident, $rc:expr) => {
        mod $name {
            in_shell!(@ $(#[$attribute])* $name, $rc, records_are_exact);
            in_shell!(@ $(#[$attribute])* $name, $rc, state_and_modes_follow_the_marks);
            in_shell!(@ $(#[$attribute])* $name, $rc, output_cannot_forge_a_record);
            in_shell!(@ $(#[$attribute])* $name, $rc, keys_jump_and_copy);
        }
    };
    (@ $(#[$attribute:meta])* $name:ident, $rc:expr, $test:ident) => {
        #[test]
        $(#[$attribute])*
        fn $test() {
            super::$test(super::Shell::start(stringify!($name), $rc));
        }
    };
}

in_shell!(
    #[cfg_attr(target_os = "macos", ignore = "needs bash 5.1; run tests/run")]
    bash,
    "set -au; PROMPT_COMMAND='echo hook; PS1=\"ready$ \"'; HISTTIMEFORMAT='%F '"
);
in_shell!(
    #[ignore = "needs zsh; run tests/run"]
    zsh,
    "setopt nounset allexport histignorespace; precmd() { echo hook }; preexec() { echo own }"
);
in_shell!(
    #[ignore = "needs fish; run tests/run"]
    fish,
    "function own --on-event fish_preexec; echo own; end"
);

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs bash 5.1; run tests/run")]
fn bash_records_without_history_and_beside_arrays_of_hooks() {
    let rc = "set +o history; PS0='\\e]2;busy\\a'; PROMPT_COMMAND=(true 'PS1=\"ready$ \"; false')";
    records_are_exact(Shell::start("bash", rc));
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs bash 5.1; run tests/run")]
fn bash_hooks_and_traps_see_what_they_would_without_us() {
    let rc = r#"
        before() { [[ $armed ]] && echo "run $BASH_COMMAND" >>~/notes; armed=; }
        after() { echo "was ${PIPESTATUS[*]}" >>~/notes; armed=1; }
        PROMPT_COMMAND=after
        "#;
    // The second is set at the first prompt and looks for a terminal, as bash-preexec's does.
    let late = r#"PROMPT_COMMAND='PROMPT_COMMAND=after; trap "[[ -t 1 ]] && before" DEBUG; after'"#;
    for trap in ["trap before DEBUG", late] {
        let shell = Shell::start("bash", &format!("{rc}{trap}"));
        shell.bench.write("home/notes", "");
        shell.check("false | true", "", 0);
        shell.check("false", "", 1);
        assert_eq!(shell.bench.read("home/notes"), "run false\nwas 1 0\nrun false\nwas 1\n");
    }
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs bash 5.1; run tests/run")]
fn bash_gives_the_text_that_ran_where_the_screen_differs() {
    let shell = Shell::start("bash", "");
    let record = shell.record(|| shell.screen.send(": 'a\x16\tb\x16\x07c%0A'\r"));
    assert_eq!(record["command"], ": 'a\tb\x07c%0A'");
    assert_eq!(shell.run("!! again")["command"], ": 'a\tb\x07c%0A' again");
}

#[test]
#[ignore = "needs fish; run tests/run"]
fn a_fish_script_that_asks_is_still_one_command() {
    let shell = Shell::start("fish", "");
    let record = shell.record(|| {
        shell.screen.enter("read answer; echo got $answer");
        shell.screen.see("read>");
        shell.screen.enter("yes");
    });
    assert!(record["output"].as_str().unwrap().ends_with("got yes"), "{record}");
}
