//! Replies, tool steps, follow-ups, steering and stopping.

use superterm::agent::confine::Means;
use superterm::protocol::run::{Event, Outcome, Permission};
use superterm::run::{Spec, Start};

use crate::harness::*;
use crate::support::Sandbox;
use crate::support::model::Role;

crate::for_each_agent!(
    a_turn_streams_its_steps_and_takes_a_follow_up,
    a_message_during_a_turn_is_not_lost,
    our_mcp_tools_work_under_every_permission,
    stopping_leaves_nothing_running_and_can_be_resumed,
    a_turn_can_be_stopped_at_the_model_or_at_an_approval,
    a_long_prompt_arrives_whole,
);

fn a_turn_streams_its_steps_and_takes_a_follow_up(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    sandbox.write("project/AGENTS.md", "Mind the HOUSE-RULE.");
    let (model, requested) = other_model(cli);
    let mut run = Run::start(Spec { model: Some(model.into()), ..spec(&sandbox, cli) });

    assert_eq!(
        run.ask("APRICOT @@sh echo $((6 * 7))@@ @@say héllo\n**there**@@"),
        "héllo\n**there**"
    );
    let first = request_with(&sandbox, "APRICOT");
    assert!(first.model().contains(requested), "{}", first.model());
    assert!(first.mentions("HOUSE-RULE"));
    let deltas = run.events.iter().filter_map(|event| match event {
        Event::Text { delta } => Some(delta.as_str()),
        _ => None,
    });
    assert_eq!(deltas.collect::<String>(), "héllo\n**there**");
    let is_step =
        |event: &&Event| matches!(event, Event::ToolBegan { .. } | Event::ToolEnded { .. });
    let steps: Vec<_> = run.events.iter().filter(is_step).collect();
    let [Event::ToolBegan { id, input, .. }, Event::ToolEnded { id: ended, output, failed: false }] =
        steps[..]
    else {
        panic!("{steps:#?}");
    };
    assert!(id == ended && input["command"].as_str().unwrap().contains("6 * 7"), "{steps:#?}");
    assert_eq!(output.trim(), "42");

    // A leading slash is text, not a command of the CLI's.
    assert_eq!(run.ask("/compact @@say second@@"), "second");
    assert!(request_with(&sandbox, "/compact").mentions("APRICOT"));
    let spent = run.usage();
    assert_eq!((spent.input_tokens, spent.output_tokens), (300, 60));
    assert_eq!(spent.cost.is_some(), cli == "claude");
    assert_eq!(run.finish(), None);

    let resume = Start::Resume(run.started().0);
    let mut again = Run::start(Spec { start: resume, ..spec(&sandbox, cli) });
    assert_eq!(again.ask("later @@say third@@"), "third");
    let third = request_with(&sandbox, "later");
    assert!(third.mentions("APRICOT") && third.model().contains(requested), "{}", third.model());
    assert_eq!(again.started().0, run.started().0);
    let more = again.usage();
    assert_eq!((more.input_tokens, more.output_tokens), (100, 20));
    assert!(
        (more.cost.unwrap_or(0.0) * 3.0 - spent.cost.unwrap_or(0.0)).abs() < 1e-9,
        "{more:?} {spent:?}"
    );
}

fn a_message_during_a_turn_is_not_lost(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let mut run = Run::start(spec(&sandbox, cli));
    let taken =
        |event: &Event| matches!(event, Event::Steered | Event::Queued).then(|| event.clone());
    let turns = |run: &Run| run.events.iter().filter(|event| **event == Event::TurnStarted).count();

    run.send("one @@sh touch began; until test -e go; do sleep 0.1; done; sleep 1@@");
    eventually("the tool began", || sandbox.project().join("began").exists());
    run.send("also mind the QUINCE");
    assert_eq!(run.until(taken), if cli == "kimi" { Event::Queued } else { Event::Steered });
    sandbox.write("project/go", "");
    run.reply();
    assert!(sandbox.model().requests().iter().any(|request| request.mentions("QUINCE")));
    assert_eq!(turns(&run), if cli == "kimi" { 2 } else { 1 });

    // While the model writes its last words, there is no step left to join.
    run.send("two @@hold last@@ @@say early@@");
    request_with(&sandbox, "two");
    run.send("three @@say late@@");
    run.until(taken);
    sandbox.model().release("last");
    assert_eq!(run.reply(), "late");
    let early = (Role::Assistant, "early".into());
    assert!(request_with(&sandbox, "three").history().contains(&early), "the step was cut off");
}

fn our_mcp_tools_work_under_every_permission(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    // A plain file stands for the channel, which lies in a closed place.
    let channel = sandbox.write("state/channel/calls", "");
    let server = mcp_server(&sandbox, &channel);

    let mut start = Start::Fresh;
    for permission in [Permission::ReadOnly, Permission::Workspace, Permission::Full] {
        let mcp_servers = vec![server.clone()];
        let channels = vec![sandbox.write(&channel, "not reached")];
        let spec = Spec { mcp_servers, channels, ..spec_with(&sandbox, cli, permission, start) };
        let mut run = Run::start(spec);
        run.ask(r#"go @@call shout {"text": "pear"}@@"#);
        assert_eq!(run.tool_output().trim(), "PEAR! $HOME", "{permission:?}: {:#?}", run.events);
        assert_eq!(sandbox.read(&channel), "", "{permission:?}");
        start = Start::Resume(run.started().0);
    }
}

fn stopping_leaves_nothing_running_and_can_be_resumed(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let tool = sandbox.script(
        "stubborn",
        "#!/bin/sh\ntrap '' TERM HUP INT\ntouch $1\nfor _ in $(seq 300); do sleep 1; done\n",
    );
    let tool = tool.display().to_string();
    let mut run = Run::start(spec(&sandbox, cli));
    let detach = "perl -MPOSIX -e 'exit if fork; setsid; exec @ARGV' env -i PATH=$PATH";
    run.send(&format!("MEDLAR @@sh {detach} {tool} one >/dev/null 2>&1; {tool} two@@"));
    eventually("both tools began", || {
        ["one", "two"].iter().all(|name| sandbox.project().join(name).exists())
    });
    assert!(!processes(&tool).is_empty());

    run.send("never mind");
    run.handle().stop();
    assert_eq!(run.outcome(), Outcome::Stopped);
    assert!(run.handle().send("more").is_err());
    assert_eq!(run.finish(), None);
    assert_eq!(processes(&sandbox.root().display().to_string()), [""; 0]);
    assert_eq!(sandbox.project().read_dir().unwrap().count(), 2, "nothing is left in the project");

    let mut again =
        Run::start(Spec { start: Start::Resume(run.started().0), ..spec(&sandbox, cli) });
    assert_eq!(again.ask("go on @@say resumed@@"), "resumed");
    assert!(request_with(&sandbox, "go on").mentions("MEDLAR"));
}

fn a_turn_can_be_stopped_at_the_model_or_at_an_approval(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let spec = Spec { means: Means::NONE, attended: true, ..spec(&sandbox, cli) };
    let file = sandbox.root().join("outside");

    let mut run = Run::asked(spec.clone(), Some("HELD @@hold forever@@"));
    request_with(&sandbox, "HELD");
    run.handle().stop();
    assert_eq!(run.outcome(), Outcome::Stopped);
    run.finish();

    let mut run =
        Run::asked(spec, Some(&format!("go @@write {} text@@ @@sh touch {0}@@", file.display())));
    run.approval();
    run.handle().stop();
    assert_eq!(run.outcome(), Outcome::Stopped);
    assert_eq!(run.finish(), None);
    assert!(!file.exists());
}

fn a_long_prompt_arrives_whole(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let mut run = Run::start(spec(&sandbox, cli));
    let limit = if cli == "codex" { 1 } else { 4 };
    let error = run.handle().send("x".repeat((limit << 20) + 1)).unwrap_err();
    assert!(error.to_string().contains(&format!("{limit} MiB")), "{error}");

    // Claude refuses what cannot fit its model's context.
    let limit = if cli == "claude" { 2 } else { limit };
    let mut prompt = String::from("@@say read@@ é\u{2028}");
    while prompt.len() < limit << 20 {
        prompt += &format!("byte {}\tof a \"long\" log\n", prompt.len());
    }
    prompt.truncate((limit << 20) - 3);
    prompt += "END";
    assert_eq!(run.ask(&prompt), "read");
    assert!(request_with(&sandbox, "END").prompt().contains(&prompt));
}
