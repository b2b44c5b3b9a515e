//! What a real model brings about in long work: reasoning, calls made together, sub-agents and
//! compactions. A conversation can be forked and resumed after each.

use std::path::PathBuf;

use serde_json::{Value, json};
use superterm::agent::cli;
use superterm::agent::log::entries;
use superterm::protocol::run::{Event, Outcome, Permission};
use superterm::run::{Spec, Start};

use crate::harness::*;
use crate::logins::{expire_login, token};
use crate::support::model::{SEAL, SUMMARY};
use crate::support::{Answer, Request, Sandbox};

crate::for_each_agent!(
    a_conversation_is_forked_and_resumed_after_each_kind_of_work,
    only_codex_offers_sub_agents_to_a_confined_run,
);

/// More than any of the CLIs lets a conversation grow to.
const FULL_CONTEXT: u64 = 1_999_000;

/// A conversation that goes from one run to the next.
struct Talk<'a> {
    run: Run,
    sandbox: &'a Sandbox,
    cli: &'a str,
    forks: usize,
}

impl<'a> Talk<'a> {
    fn new(sandbox: &'a Sandbox, cli: &'a str, spec: Spec) -> Self {
        Self { run: Run::start(spec), sandbox, cli, forks: 0 }
    }

    /// Gives the events of one turn, whose only text must be the `reply`, and whose usage must be
    /// that of all the requests that the model has answered meanwhile.
    #[track_caller]
    fn turn(&mut self, script: &str, reply: &str) -> Vec<Event> {
        let requests = || self.sandbox.model().requests().len() as u64;
        let (seen, used, asked) = (self.run.events.len(), self.run.usage(), requests());
        assert_eq!(self.run.ask(&format!("go {script} @@say {reply}@@")), reply);
        let (events, asked) = (self.run.events[seen..].to_vec(), requests() - asked);
        assert_eq!(streamed(&events).0, reply);
        let is_end = |event: &&Event| matches!(event, Event::TurnEnded { .. });
        assert_eq!(events.iter().filter(is_end).count(), 1, "{events:#?}");
        let extra = if script.contains("@@tokens") { FULL_CONTEXT - 100 } else { 0 };
        let now = self.run.usage();
        assert_eq!(
            (now.input_tokens - used.input_tokens, now.output_tokens - used.output_tokens),
            (100 * asked + extra, 20 * asked),
            "{events:#?}"
        );
        events
    }

    /// Gives the request with which a new fork has answered.
    #[track_caller]
    fn fork(&mut self) -> Request {
        let state = Some(self.sandbox.root().join("state"));
        self.fork_from(Start::Fork { conversation: self.run.started().0, state })
    }

    /// The same for a copy in the user's own home, such as a pane gets from another machine.
    #[track_caller]
    fn carry(&mut self) -> Request {
        let (cli, id) = (cli::named(self.cli).unwrap(), self.run.started().0);
        let log = self
            .logs()
            .into_iter()
            .find(|log| log.is_file() && log.to_str().unwrap().contains(&id));
        let home = self.sandbox.root().join("home").join(cli.profile().default_home);
        let copy = cli.carry(&log.unwrap(), &home, &self.sandbox.project()).unwrap();
        self.fork_from(fork_of(&copy))
    }

    #[track_caller]
    fn fork_from(&mut self, start: Start) -> Request {
        self.forks += 1;
        let spec = Spec {
            state: self.sandbox.root().join(format!("fork {}", self.forks)),
            ..spec_with(self.sandbox, self.cli, Permission::ReadOnly, start)
        };
        Talk::new(self.sandbox, self.cli, spec).ask(&format!("FORKED-{}", self.forks))
    }

    #[track_caller]
    fn ask(&mut self, word: &str) -> Request {
        self.turn(word, "noted");
        request_with(self.sandbox, word)
    }

    /// Ends the run. Gives the first requests of a fork and of the run that resumes it.
    #[track_caller]
    fn fork_and_resume(&mut self) -> [Request; 2] {
        assert_eq!(self.run.finish(), None);
        let (forked, start) = (self.fork(), Start::Resume(self.run.started().0));
        self.run = Run::start(spec_with(self.sandbox, self.cli, Permission::Full, start));
        let resumed = self.ask(&format!("RESUMED-{}", self.forks));
        assert!(!resumed.mentions("FORKED"));
        [forked, resumed]
    }

    fn logs(&self) -> Vec<PathBuf> {
        let cli = cli::named(self.cli).unwrap();
        let of_runs = cli.run_logs(&self.sandbox.root().join("state"));
        [of_runs, cli.logs(&env(self.sandbox), &[])].concat()
    }

    /// All that another agent would be given of the conversations in the CLI's logs.
    fn logged(&self) -> String {
        let cli = cli::named(self.cli).unwrap();
        let parts = self.logs().into_iter().flat_map(|log| cli.parts(&log));
        let logged = parts.flat_map(|part| entries(&part, |_| true).collect::<Vec<_>>());
        logged.flat_map(|entry| cli.messages(&entry)).map(|message| message.text).collect()
    }
}

/// The text and the reasoning.
fn streamed(events: &[Event]) -> (String, String) {
    let (mut text, mut reasoning) = (String::new(), String::new());
    for event in events {
        match event {
            Event::Text { delta } => text += delta,
            Event::Reasoning { delta } => reasoning += delta,
            _ => {}
        }
    }
    (text, reasoning.trim().into())
}

/// The input and the output of each step that has succeeded.
fn steps(events: &[Event]) -> Vec<(String, String)> {
    let step = |event: &Event| {
        let Event::ToolEnded { id: ended, output, failed: false } = event else { return None };
        events.iter().find_map(|event| match event {
            Event::ToolBegan { id, input, .. } if id == ended => {
                Some((input.to_string(), output.trim().into()))
            }
            _ => None,
        })
    };
    events.iter().filter_map(step).collect()
}

fn a_conversation_is_forked_and_resumed_after_each_kind_of_work(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    // Pi summarises only what comes before its latest 20,000 tokens of text.
    let pi = "home/.pi/agent/settings.json";
    let mut settings: Value = serde_json::from_str(&sandbox.read(pi)).unwrap();
    settings["compaction"] = json!({"keepRecentTokens": 10});
    sandbox.write(pi, settings.to_string());
    let spec = spec_with(&sandbox, cli, Permission::Full, Start::Fresh);
    let mut talk = Talk::new(&sandbox, cli, spec);

    reason(&mut talk);
    call_together(&mut talk);
    if cli == "pi" {
        let tools = request_with(&sandbox, "RESUMED-1").tools();
        assert!(!tools.concat().to_lowercase().contains("agent"), "Pi has sub-agents: {tools:?}");
    } else {
        delegate(&mut talk);
    }
    compact(&mut talk);
    fork_during_a_turn_that_has_compacted(&mut talk);
}

fn reason(talk: &mut Talk) {
    // It is in no prompt, so it can only have come from the model.
    let thought = "MEDLAR or not?\n\nNot.";
    talk.sandbox.model().answer_with(move |request| {
        let reasoning = request.prompt().contains("PONDER").then(|| thought.into());
        Some(Answer { reasoning, ..Answer::scripted(request) })
    });
    assert_eq!(streamed(&talk.turn("PONDER", "pondered")).1, thought);
    let is_sealed = matches!(talk.cli, "claude" | "codex");
    for request in talk.fork_and_resume() {
        assert!(request.mentions(if is_sealed { SEAL } else { "MEDLAR" }), "{}", request.body);
    }
    let logged = talk.logged();
    assert!(logged.contains("PONDER") && !logged.contains("MEDLAR"), "{logged}");
}

fn call_together(talk: &mut Talk) {
    let script = "@@think All at once.@@ @@sh sleep 0.2; echo FIG$((1))@@ @@and@@ \
                  @@sh echo FIG$((2))@@ @@and@@ @@sh echo FIG$((3))@@";
    let asked = talk.sandbox.model().requests().len();
    let mut steps = steps(&talk.turn(script, "together"));
    assert_eq!(talk.sandbox.model().requests().len(), asked + 2);
    steps.sort_by(|one, other| one.1.cmp(&other.1));
    assert_eq!(steps.len(), 3, "{steps:?}");
    for ((input, output), number) in steps.iter().zip(1..) {
        assert!(input.contains(&format!("(({number}))")), "{steps:?}");
        assert_eq!(*output, format!("FIG{number}"));
    }
    for request in talk.fork_and_resume() {
        assert!(["FIG1", "FIG2", "FIG3"].iter().all(|it| request.mentions(it)), "{}", request.body);
    }
}

fn delegate(talk: &mut Talk) {
    talk.sandbox.model().answer_with(|request| {
        let has_worked = request.results().iter().any(|result| result.contains("LIME1"));
        has_worked.then(|| Answer::say("It is QUINCE."))
    });
    let script = "@@agent help %%think Aside.%% %%sh echo LIME$((1))%%@@ @@wait@@";
    let events = talk.turn(script, "delegated");
    assert_eq!(streamed(&events).1, "");
    assert!(steps(&events).iter().any(|(_, output)| output.contains("QUINCE")), "{events:#?}");
    for request in talk.fork_and_resume() {
        assert!(request.mentions("QUINCE") && !request.mentions("LIME1"), "{}", request.body);
    }
}

fn compact(talk: &mut Talk) {
    let events = talk.turn(&format!("@@tokens {FULL_CONTEXT}@@ @@sh echo more@@"), "shorter");
    let says_so = |it: &Event| matches!(it, Event::Notice { text } if text.contains("compacted"));
    assert!(events.iter().any(says_so), "{events:#?}");
    for request in talk.fork_and_resume() {
        assert!(request.mentions(SUMMARY) && !request.mentions("FIG1"), "{}", request.body);
    }
}

fn fork_during_a_turn_that_has_compacted(talk: &mut Talk) {
    let rest = "@@hold turn@@ @@say late@@";
    talk.sandbox.model().answer_with(move |request| {
        let summary = format!("<summary>UNFINISHED-SUMMARY {rest}</summary>");
        request.asks_for_summary().then(|| Answer::say(summary))
    });
    talk.run.send(&format!("UNFINISHED @@tokens {FULL_CONTEXT}@@ @@sh echo more@@ {rest}"));
    let goes_on = |it: &Request| it.mentions("UNFINISHED-SUMMARY") && !it.asks_for_summary();
    talk.sandbox.model().wait_for(goes_on);
    let last_finished = format!("RESUMED-{}", talk.forks);
    for request in [talk.fork(), talk.carry()] {
        assert!(request.mentions(&last_finished) && request.mentions(SUMMARY), "{}", request.body);
        assert!(!request.mentions("UNFINISHED") && !request.mentions("FIG1"), "{}", request.body);
    }
    talk.sandbox.model().release("turn");
    assert_eq!(talk.run.reply(), "late");
}

fn only_codex_offers_sub_agents_to_a_confined_run(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let mut talk = Talk::new(&sandbox, cli, spec(&sandbox, cli));
    let tools = talk.ask("HELLO").tools();
    assert_eq!(tools.concat().to_lowercase().contains("agent"), cli == "codex", "{tools:?}");
    if cli == "codex" {
        let outside = sandbox.write("outside/keep", "").with_file_name("made");
        let command = format!("touch {}; touch made", outside.display());
        talk.turn(&format!("@@agent help %%sh {command}%%@@ @@wait@@"), "delegated");
        assert!(sandbox.project().join("made").exists() && !outside.exists());
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn each_of_codexs_searches_has_its_query() {
    let sandbox = Sandbox::new().with_agents();
    let spec = spec_with(&sandbox, "codex", Permission::Full, Start::Fresh);
    let mut talk = Talk::new(&sandbox, "codex", spec);
    let events = talk.turn("@@search quince@@ @@search medlar@@", "found");
    let steps = events.iter().filter_map(|event| match event {
        Event::ToolBegan { input, .. } => input["query"].as_str(),
        Event::ToolEnded { .. } => Some("ended"),
        _ => None,
    });
    assert_eq!(steps.collect::<Vec<_>>(), ["quince", "ended", "medlar", "ended"]);
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_has_not_finished_while_a_sub_agent_works_in_the_background() {
    let sandbox = Sandbox::new().with_agents();
    sandbox.model().answer_with(|request| match request.prompt() {
        prompt if prompt == "help" => {
            Some(Answer { hold: Some("helper".into()), ..Answer::say("It is QUINCE.") })
        }
        _ => request.mentions("QUINCE").then(|| Answer::say("All done.")),
    });
    let spec = spec_with(&sandbox, "claude", Permission::Full, Start::Fresh);
    let script = r#"go @@call Agent {"description": "Help", "prompt": "help"}@@ @@say Begun.@@"#;
    let mut run = Run::asked(spec, Some(script));
    let end = run.until(|event| matches!(event, Event::TurnEnded { .. }).then(|| event.clone()));
    assert_eq!(end, Event::TurnEnded { outcome: Outcome::Reply("Begun.".into()), more: true });
    sandbox.model().release("helper");
    assert_eq!(run.reply(), "All done.");
    assert_eq!(streamed(&run.events).0, "Begun.All done.");
    assert_eq!(run.usage().output_tokens, 20 * sandbox.model().requests().len() as u64);
}

/// One of the models that Codex knows. It asks them for no summary, and gives them other tools.
const OPENAI_MODEL: &str = "gpt-6.2-sol";

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_asks_for_summaries_of_reasoning_on_a_plan_unless_its_settings_forbid_it() {
    let mut sandbox = Sandbox::new().with_agents();
    let reasoning = |sandbox: &Sandbox| {
        let spec = Spec { model: Some(OPENAI_MODEL.into()), ..spec(sandbox, "codex") };
        streamed(&Talk::new(sandbox, "codex", spec).turn("@@think Hm.@@", "done")).1
    };
    assert_eq!(reasoning(&sandbox), "", "with an API key");

    let fresh = token(4_000_000_000);
    let grant = json!({"access_token": fresh, "refresh_token": "NEW", "id_token": fresh});
    sandbox.model().serve_json("/v1/oauth/token", grant);
    expire_login(&mut sandbox, "codex");
    assert_eq!(reasoning(&sandbox), "Hm.");

    let config = "home/.codex/config.toml";
    sandbox.write(config, format!("model_reasoning_summary = 'none'\n{}", sandbox.read(config)));
    assert_eq!(reasoning(&sandbox), "");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_counts_and_shows_a_sub_agent_that_inherits_its_history() {
    let sandbox = Sandbox::new().with_agents();
    sandbox.model().answer_with(|request| {
        let is_helper = request.body["input"].as_array()?.last()?["recipient"] == "/root/helper";
        is_helper.then(|| Answer::say("It is QUINCE."))
    });
    let spec = Spec { model: Some(OPENAI_MODEL.into()), ..spec(&sandbox, "codex") };
    let mut talk = Talk::new(&sandbox, "codex", spec);
    talk.ask("EARLIER");
    let spawn = json!({"task_name": "helper", "message": "help"});
    let events =
        talk.turn(&format!("@@call spawn_agent {spawn}@@ @@call wait_agent {{}}@@"), "done");
    assert!(steps(&events)[0].0.contains("/root/helper"), "{events:#?}");
    assert!(talk.fork_and_resume().iter().all(|request| request.mentions("QUINCE")));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_without_its_own_tools_has_no_sub_agents() {
    let sandbox = Sandbox::new().with_agents();
    let spec = spec_with(&sandbox, "codex", Permission::ReadOnly, Start::Fresh);
    let spec = Spec { model: Some(OPENAI_MODEL.into()), own_tools: false, ..spec };
    let tools = Talk::new(&sandbox, "codex", spec).ask("HELLO").tools();
    assert!(!tools.concat().contains("spawn_agent"), "{tools:?}");
}
