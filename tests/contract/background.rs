//! A message never ends a command: a long one moves to the background, and the message gets in.

use serde_json::{Value, json};
use superterm::agent::confine::Network;
use superterm::agent::headless::is_waiting;
use superterm::protocol::run::{Event, Outcome, Permission};
use superterm::run::Spec;

use crate::harness::*;
use crate::support::model::Role;
use crate::support::{Answer, Sandbox};

crate::for_each_agent!(a_long_command_makes_way_for_a_message);

const BUILD: &str = "until test -e \"$1\"; do sleep 0.1; done\necho BUILT\n";

/// Side by side, because each command has to run for 5 s.
fn a_long_command_makes_way_for_a_message(cli: &str) {
    std::thread::scope(|threads| {
        threads.spawn(|| as_a_worker(cli, Sandbox::new().with_agents(), cli));
        threads.spawn(|| as_a_task_under_full(cli));
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn so_it_does_for_codex_with_our_tools() {
    let sandbox = Sandbox::new().with_agents();
    let config = "home/.codex/config.toml";
    let keyring = "cli_auth_credentials_store = \"keyring\"\n";
    sandbox.write(config, keyring.to_owned() + &sandbox.read(config));
    as_a_worker("codex", sandbox, "ours");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_command_that_ends_during_the_models_last_words_gets_a_turn_of_its_own() {
    let check = |cli: &str| {
        let sandbox = Sandbox::new().with_agents();
        let spec = Spec { permission: Permission::Full, awaits_moved: true, ..spec(&sandbox, cli) };
        let mut bench = Bench::new(&sandbox, spec, cli);
        bench.begin_build("first");
        bench.run.send("how is it going? @@hold words@@ @@say still building@@");
        request_with(&sandbox, "how is it going?");
        sandbox.write("project/first", "");
        bench
            .run
            .until(|event| matches!(event, Event::Background { running: 0, .. }).then_some(()));
        sandbox.model().release("words");
        for wanted in [true, false] {
            let more = bench.run.until(|event| match event {
                Event::TurnEnded { more, .. } => Some(*more),
                _ => None,
            });
            assert_eq!(more, wanted, "{cli} {:#?}", bench.run.events);
        }
    };
    std::thread::scope(|threads| {
        threads.spawn(|| check("claude"));
        threads.spawn(|| check("codex"));
    });
}

fn as_a_worker(cli: &str, sandbox: Sandbox, shell: &str) {
    let mut spec = Spec { needs_commands: true, ..spec(&sandbox, cli) };
    (spec.grant.closes_home, spec.grant.network) = (true, Network::Closed);
    let mut bench = Bench::new(&sandbox, spec, shell);
    assert!(!bench.ask_during_build("first"), "nothing follows the answer");

    let (tool, input) = bench.waiting_call();
    let wait = format!("wait @@call {tool} {input}@@ @@say waited@@");
    match shell {
        // It has no tool that waits: it ends its turn, and is woken.
        "claude" => bench.finish_between_turns("first"),
        // Its polls are not reported, and read no message.
        "codex" => {
            bench.run.send(&wait);
            request_with(&sandbox, "@@say waited@@");
            sandbox.write("project/first", "");
            assert_eq!(bench.run.reply(), "waited");
            let last = bench.run.events.last();
            assert!(matches!(last, Some(Event::TurnEnded { more: false, .. })), "{last:?}");
        }
        _ => {
            bench.begin_to_wait(&wait);
            assert_eq!(bench.run.ask("and now? @@say not yet@@"), "not yet");
            bench.begin_to_wait(&wait);
            sandbox.write("project/first", "");
            assert_eq!(bench.run.reply(), "waited");
        }
    }
    bench.expect_output();

    bench.ask_during_build("second");
    bench.stop_build();
}

fn as_a_task_under_full(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let spec = Spec { permission: Permission::Full, awaits_moved: true, ..spec(&sandbox, cli) };
    let mut bench = Bench::new(&sandbox, spec, cli);
    assert!(bench.ask_during_build("first"), "the answer is not the task's result");
    bench.finish_between_turns("first");
    bench.expect_output();

    bench.ask_during_build("second");
    assert_eq!(bench.run.finish(), None);
    assert_eq!(processes(&bench.build), [""; 0]);
}

struct Bench<'a> {
    sandbox: &'a Sandbox,
    run: Run,
    /// Whose shell tool the run has: a CLI's, or `ours`.
    shell: &'a str,
    /// A script that runs until the file that it is given exists.
    build: String,
}

impl<'a> Bench<'a> {
    fn new(sandbox: &'a Sandbox, spec: Spec, shell: &'a str) -> Self {
        let build = sandbox.write("project/build", BUILD).display().to_string();
        Self { sandbox, run: Run::start(spec), shell, build }
    }

    /// Gives the command and the id of its step.
    fn begin_build(&mut self, name: &str) -> (String, String) {
        let command = format!("sh {} {name}", self.build);
        self.run.send(&match self.shell {
            "codex" => {
                format!("@@call exec_command {}@@", json!({"cmd": command, "yield_time_ms": 5000}))
            }
            _ => format!("build @@sh {command}@@"),
        });
        let step = self.run.until(|event| match event {
            Event::ToolBegan { id, .. } => Some(id.clone()),
            _ => None,
        });
        (command, step)
    }

    /// Gives the `more` of the turn that has the answer.
    fn ask_during_build(&mut self, name: &str) -> bool {
        let (command, step) = self.begin_build(name);
        self.run.send("how is it going? @@say going well@@");
        let more = self.run.until(|event| match event {
            Event::TurnEnded { outcome: Outcome::Reply(text), more } if text == "going well" => {
                Some(*more)
            }
            _ => None,
        });
        let ends_step =
            |it: &Event| matches!(it, Event::ToolEnded { id, failed: false, .. } if *id == step);
        assert!(self.run.events.iter().any(ends_step), "{:#?}", self.run.events);
        assert_eq!(self.running(), Some(1), "{:#?}", self.run.events);
        assert!(!processes(&command).is_empty());
        more
    }

    fn begin_to_wait(&mut self, prompt: &str) {
        self.run.send(prompt);
        assert!(self.run.until(|event| match event {
            Event::ToolBegan { tool, input, .. } => Some(is_waiting(tool, input)),
            _ => None,
        }));
    }

    /// Lets the build end, and has the model fetch its output in the turn that this starts.
    fn finish_between_turns(&mut self, name: &str) {
        let (tool, input) = self.waiting_call();
        assert!(self.shell == "codex" || is_waiting(tool, &input), "{tool} {input}");
        self.sandbox.model().answer_with(move |request| match request.results().is_empty() {
            true => Some(Answer::call(request, tool, input.clone())),
            false => Some(Answer::say("woken")),
        });
        self.sandbox.write(format!("project/{name}"), "");
        assert_eq!(self.run.reply(), "woken");
        self.sandbox.model().answer_with(|_| None);
    }

    fn expect_output(&self) {
        assert!(self.results().contains("BUILT"), "{}", self.results());
        assert_eq!(self.running(), Some(0), "{:#?}", self.run.events);
    }

    fn stop_build(&mut self) {
        let (tool, input) = match self.shell {
            "claude" => ("TaskStop", json!({"task_id": self.word_after("with ID: ")})),
            "codex" => ("write_stdin", json!({"session_id": self.id(), "chars": "\u{3}"})),
            "pi" => ("bash_stop", json!({"id": self.id()})),
            _ => ("BashStop", json!({"id": self.id()})),
        };
        self.run.ask(&format!("stop @@call {tool} {input}@@"));
        eventually("the build ended", || processes(&self.build).is_empty());
        if self.running() != Some(0) {
            self.run
                .until(|event| matches!(event, Event::Background { running: 0, .. }).then_some(()));
        }
    }

    /// The call with which the model gets the build's output.
    fn waiting_call(&self) -> (&'static str, Value) {
        match self.shell {
            "claude" => ("Read", json!({"file_path": self.word_after("written to: ")})),
            "codex" => ("write_stdin", json!({"session_id": self.id(), "yield_time_ms": 30_000})),
            "pi" => ("bash_wait", json!({"id": self.id()})),
            _ => ("BashWait", json!({"id": self.id()})),
        }
    }

    fn id(&self) -> u64 {
        let before = if self.shell == "codex" { "session ID " } else { "with the id " };
        self.word_after(before).parse().unwrap()
    }

    /// From what the model was last told.
    fn word_after(&self, words: &str) -> String {
        let results = self.results();
        let (_, rest) = results.rsplit_once(words).unwrap_or_else(|| panic!("{results}"));
        rest.split([' ', '\\']).next().unwrap().trim_end_matches(['.', ',']).into()
    }

    /// All that tools have given the model.
    fn results(&self) -> String {
        let requests = self.sandbox.model().requests();
        let last = requests.iter().rfind(|request| !request.tools().is_empty()).unwrap();
        let rows = last.history().into_iter();
        rows.filter(|(role, _)| *role == Role::Result).map(|(_, text)| text).collect()
    }

    fn running(&self) -> Option<usize> {
        self.run.events.iter().rev().find_map(|event| match event {
            Event::Background { running, .. } => Some(*running),
            _ => None,
        })
    }
}
