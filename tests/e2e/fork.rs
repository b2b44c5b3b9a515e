//! Copies of an agent's conversation, in panes of their own.

use crate::agents::{answer_dialog, bench, conversation, other_model, turn_with};
use crate::sleep::{ask, has_variable, put_to_sleep};
use crate::support::*;
use crate::worktrees::{in_git, only_worktree};

crate::for_each_agent!(a_fork_has_the_finished_turns, a_sleeping_agent_is_forked_into_a_worktree);

fn a_fork_has_the_finished_turns(agent: &str) {
    let bench = bench();
    let (option, model) = other_model(agent);
    let screen = bench.attach_sized(200, 50);
    screen.enter(&format!("GIVEN=once {agent} --model {option}"));
    bench.expect("1", "agent", agent);
    bench.expect("1", "state", "idle");
    assert!(bench.fail(&["pane", "fork", "1"]).contains("no finished turn"));
    ask(&bench, "1", "we work on apricots", "noted");
    bench.enter("1", "then bilberries @@hold turn@@ @@say went-on@@");
    turn_with(&bench, "then bilberries");
    let id = conversation(&bench, "1");

    screen.prefix("F");
    screen.see(&format!("2 {agent}"));
    bench.expect("2", "state", "idle");
    // A fork that has had no turn of its own can be forked too.
    conversation(&bench, "2");
    assert_eq!(bench.run(&["pane", "fork", "2", "--name", "third"]), "3");
    bench.run(&["pane", "close", "2"]);
    let request = ask(&bench, "third", "now cherries", "forked");
    assert!(request.mentions("apricots") && !request.mentions("bilberries"));
    assert_eq!(request.model(), model);
    assert!(has_variable(&bench, "third", "GIVEN=once"));
    assert_ne!(conversation(&bench, "third"), id);

    assert_eq!(bench.pane("1")["state"], "working");
    bench.model().release("turn");
    bench.expect("1", "state", "done");
    let request = ask(&bench, "1", "last damsons", "original");
    assert!(request.mentions("went-on") && !request.mentions("cherries"));
    assert_eq!(conversation(&bench, "1"), id);
}

fn a_sleeping_agent_is_forked_into_a_worktree(agent: &str) {
    let bench = in_git(bench());
    bench.configure("[worktree]\nsetup = 'touch set-up.log'");
    let screen = bench.attach();
    let options: &[_] = if agent == "kimi" { &["--auto"] } else { &[] };
    bench.run(&[&["pane", "new", "--tab", "--agent", agent, "--"], options].concat());
    ask(&bench, "2", "we work on apricots", "noted");
    put_to_sleep(&bench, "2");

    screen.prefix(">");
    screen.enter("into a worktree");
    screen.see("Fork pane 2 into the worktree");
    screen.enter("other");
    screen.see("Pane 3 is on branch");
    let worktree = only_worktree(&bench);
    bench.expect("3", "agent", agent);
    assert!(worktree.join("set-up.log").exists());
    // Kimi asks whether to trust each new directory.
    if bench.run(&["pane", "wait", "3", "--state", "idle,blocked", "--timeout", "60"]) == "blocked"
    {
        answer_dialog(&bench, "3", "Enter");
    }
    ask(&bench, "3", "where? @@sh pwd@@", "here");
    let request = bench.model().wait_for(|request| !request.results().is_empty());
    assert!(request.mentions("apricots"));
    assert!(request.results()[0].contains(worktree.to_str().unwrap()), "{:?}", request.results());
    assert_eq!(bench.pane("2")["state"], "asleep");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn the_fork_of_a_read_only_codex_cannot_write_and_its_settings_stay() {
    let bench = bench();
    bench.run(&["pane", "new", "--tab", "--agent", "codex", "--", "-s", "read-only"]);
    ask(&bench, "2", "we work on apricots", "noted");
    let settings = bench.read("home/.codex/config.toml");
    let fork = bench.run(&["pane", "fork", "2"]);
    assert_eq!(bench.read("home/.codex/config.toml"), settings);
    ask(&bench, &fork, "try @@sh touch written@@", "tried");
    let tried = bench.model().wait_for(|request| !request.results().is_empty());
    assert!(tried.results()[0].contains("Read-only"), "{:?}", tried.results());
    assert!(!bench.project().join("written").exists());
}

#[test]
fn only_a_known_agent_can_be_forked() {
    let bench = Workbench::new();
    bench.script("gemini", "#!/bin/sh\nexec cat\n");
    bench.run(&["pane", "new", "--agent", "gemini"]);
    assert!(
        bench.fail(&["pane", "fork", "1"]).contains("pane 1 cannot be forked: it runs no agent")
    );
    assert!(bench.fail(&["pane", "fork", "2"]).contains("it runs gemini, and this works only for"));
    assert_eq!(bench.panes().len(), 2);
}
