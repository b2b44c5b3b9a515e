//! Forks, and the user's own conversations beside a run.

use superterm::protocol::run::Permission;
use superterm::run::{Spec, Start};

use crate::harness::*;
use crate::support::Sandbox;

crate::for_each_agent!(
    a_fork_starts_from_the_last_finished_turn_of_a_live_conversation,
    a_fork_of_a_fork_can_work_in_another_directory,
);

fn a_fork_starts_from_the_last_finished_turn_of_a_live_conversation(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let seat = |id: &str| Run::start(spec_with(&sandbox, cli, Permission::ReadOnly, fork_of(id)));

    let id = own_conversation(&sandbox, cli, "the word is DAMSON");
    let pane = own_command(&sandbox, cli, true, "UNFINISHED @@hold pane@@ @@say kept going@@")
        .spawn()
        .unwrap();
    request_with(&sandbox, "UNFINISHED");

    let mut run = seat(&id);
    assert_eq!(run.ask("QUESTION @@say from the fork@@"), "from the fork");
    let request = request_with(&sandbox, "QUESTION");
    assert!(request.mentions("DAMSON") && !request.mentions("UNFINISHED"));
    assert!(request.model().contains(other_model(cli).1), "{}", request.model());
    let (fork, _, has_history) = run.started();
    assert!(has_history && fork != id);
    let spent = run.usage();
    assert_eq!((spent.input_tokens, spent.output_tokens), (100, 20));

    sandbox.model().release("pane");
    assert!(
        String::from_utf8_lossy(&pane.wait_with_output().unwrap().stdout).contains("kept going")
    );
    run.finish();

    // The pane has moved on, and so does the next fork. That one is then the newest conversation.
    let mut run = seat(&id);
    run.ask("AGAIN");
    assert!(request_with(&sandbox, "AGAIN").mentions("kept going"));
    // Only Claude's interactive `--continue` passes over headless conversations.
    if cli != "claude" {
        assert!(own_command(&sandbox, cli, true, "MINE").output().unwrap().status.success());
        let request = request_with(&sandbox, "MINE");
        assert!(
            request.mentions("DAMSON")
                && !request.mentions("QUESTION")
                && !request.mentions("AGAIN")
        );
    }
    run.finish();

    let model = Some(other_model(cli).0.into());
    let start = fork_of("01a2cbc0-a24e-7182-9a0c-a26962827c85");
    let mut run = Run::start(Spec { model, start, ..spec(&sandbox, cli) });
    assert_eq!(run.ask("@@say fresh@@"), "fresh");
    assert!(!run.started().2, "a pane that has had no turn gives a fresh conversation");
    let costs = [spent, run.usage()].map(|usage| usage.cost.unwrap_or_default());
    assert!((costs[0] - costs[1]).abs() < 1e-9, "a fork is not charged for its source: {costs:?}");
}

fn a_fork_of_a_fork_can_work_in_another_directory(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let id = own_conversation(&sandbox, cli, "the word is DAMSON");
    let mut first = Run::start(Spec { start: fork_of(&id), ..spec(&sandbox, cli) });
    first.ask("and SLOE");

    let directory = sandbox.write("other tree/file", "").with_file_name("");
    let settings = sandbox.read("home/.codex/config.toml");
    let mut second = Run::start(Spec {
        start: Start::Fork {
            conversation: first.started().0,
            state: Some(sandbox.root().join("state")),
        },
        state: sandbox.root().join("state's twin"),
        directory,
        ..spec(&sandbox, cli)
    });
    second.ask("THIRD @@sh echo here > made@@");
    let request = request_with(&sandbox, "THIRD");
    assert!(request.mentions("DAMSON") && request.mentions("SLOE"));
    assert!(sandbox.root().join("other tree/made").exists(), "{:#?}", second.events);
    assert_eq!(
        sandbox.read("home/.codex/config.toml"),
        settings,
        "the directory is not made trusted"
    );
}

#[test]
#[ignore = "needs the agent CLIs and tmux; run tests/run"]
fn claude_continues_the_users_own_conversation() {
    let sandbox = Sandbox::new().with_agents();
    let socket = sandbox.root().join("tmux");
    let tmux =
        |args: &[&str]| sandbox.command("tmux").arg("-S").arg(&socket).args(args).output().unwrap();
    let screen = || String::from_utf8_lossy(&tmux(&["capture-pane", "-p"]).stdout).into_owned();
    // Each session ends by itself, should the test fail before it does that.
    let open = |args: &str| {
        tmux(&["new", "-d", &format!("exec perl -e 'alarm 150; exec @ARGV' claude {args}")])
    };
    let close = || {
        tmux(&["send-keys", "-l", "/exit"]);
        eventually("Claude exited", || !tmux(&["send-keys", "Enter"]).status.success());
    };

    open("'MINE @@say DAMSON@@'");
    eventually("the reply showed", || screen().matches("DAMSON").count() > 1);
    close();
    Run::start(spec(&sandbox, "claude")).ask("HEADLESS");
    open("--continue 'BACK @@say SLOE@@'");
    let request = request_with(&sandbox, "BACK");
    eventually("the reply showed", || screen().matches("SLOE").count() > 1);
    close();
    assert!(request.mentions("MINE") && !request.mentions("HEADLESS"));
}
