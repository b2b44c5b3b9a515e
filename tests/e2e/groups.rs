//! Discussion groups.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;
use crate::worktrees::in_git;

const AGENTS: [&str; 6] = ["claude", "codex", "kimi", "pi", "claude", "codex"];
/// What each pane has been working on, and so what its seat must know.
const TOPICS: [&str; 6] = ["apricot", "bilberry", "clementine", "damson", "elderberry", "feijoa"];

fn show(bench: &Workbench, name: &str) -> Value {
    serde_json::from_str(&bench.run(&["group", "show", name, "--json"])).unwrap()
}

/// Pane, round, text and error of each turn, in order of round and pane.
fn turns(bench: &Workbench, question: u64) -> Vec<Value> {
    let mut turns = show(bench, "g")["turns"].as_array().unwrap().clone();
    turns.retain(|turn| turn["question"] == question);
    turns.sort_by_key(|turn| (turn["round"].as_u64(), turn["pane"].as_u64()));
    let cause = |turn: &Value| {
        turn["error"].as_str().map(|error| error.split(':').next().unwrap().to_owned())
    };
    turns
        .iter()
        .map(|turn| json!([turn["pane"], turn["round"], turn["text"], cause(turn)]))
        .collect()
}

fn round_of(request: &Request) -> Option<u8> {
    let prompt = request.prompt();
    prompt
        .contains("## The question")
        .then(|| if prompt.contains("Critique each one") { 2 } else { 1 })
}

fn topic_of(request: &Request) -> Option<&'static str> {
    TOPICS.into_iter().find(|topic| request.mentions(&format!("we work on {topic}")))
}

fn verdict() -> String {
    let positions = json!([{"members": ["Member A", "Member C"], "view": "keep it short"}]);
    let verdict = json!({
        "consensus": ["Greet the world."], "disagreements": [{"topic": "Length", "positions": positions}],
        "actions": ["Write greeting.txt."], "criteria": ["It says hello."],
    });
    format!("```json\n{verdict}\n```")
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn six_real_agents_discuss_conclude_and_hand_off_by_keys() {
    let bench = in_git(Workbench::within(Sandbox::new().with_agents()));
    bench.configure("default_route = 'claude'\n[handoff]\ncheck_returns = 0");
    bench.model().answer_with(|request| match (round_of(request), topic_of(request)) {
        _ if request.prompt().contains("as a neutral chair") => Some(Answer::say(verdict())),
        (Some(1), Some(topic)) if request.results().is_empty() => {
            Some(Answer::write(request, &format!("{topic}.txt"), "x"))
        }
        (Some(round), Some(topic)) => Some(Answer::say(format!("view-{round}-{topic}"))),
        _ => None,
    });
    let screen = bench.attach_sized(200, 50);
    let mut panes = Vec::new();
    for (agent, topic) in AGENTS.into_iter().zip(TOPICS) {
        let id = bench.run(&["pane", "new", "--agent", agent]);
        bench.run(&["pane", "ask", &id, &format!("we work on {topic}"), "--timeout", "120"]);
        panes.push(id);
    }

    screen.prefix("g");
    screen.see("[x] 7 codex");
    screen.enter("g");
    screen.see("Ask the group");
    screen.enter("How should we greet?");
    for topic in TOPICS {
        screen.see(&format!("view-2-{topic}"));
    }
    assert_eq!(screen.see("view-2-apricot").1, screen.see("view-2-clementine").1, "side by side");

    let requests = bench.model().requests();
    let prompt = |round, topic| {
        requests
            .iter()
            .find(|request| round_of(request) == Some(round) && topic_of(request) == Some(topic))
            .unwrap()
    };
    for topic in TOPICS {
        let others = || TOPICS.into_iter().filter(|other| *other != topic);
        assert!(others().all(|other| !prompt(1, topic).mentions(other)), "round 1 is blind");
        let second = prompt(2, topic).prompt().to_lowercase();
        let second = &second[second.find("the other advisers").unwrap()..];
        assert!(others().all(|other| second.contains(&format!("view-1-{other}"))), "{second}");
        assert!(
            AGENTS.iter().all(|agent| !second
                .split(|c: char| !c.is_alphabetic())
                .any(|word| word == *agent)),
            "{second}"
        );
        assert!(!bench.project().join(format!("{topic}.txt")).exists(), "a seat cannot write");
    }
    assert!(
        panes.iter().all(|id| !bench.run(&["pane", "read", id, "--history"]).contains("greet"))
    );

    screen.see("C-l conclude");
    screen.send("\x0ckimi\r");
    screen.see("Conclusion, by 4 kimi");
    screen.see("2 claude, 4 kimi: keep it short");
    screen.send("\x10pi\r");
    let sent =
        bench.model().wait_for(|request| request.prompt().contains("has concluded as follows"));
    assert!(topic_of(&sent) == Some("damson") && sent.prompt().contains("Write greeting.txt."));

    screen.send("\x14");
    screen.see("Hand off from g");
    screen.enter("\t\tgrep hello greeting.txt");
    screen.see("Check ✗ failed");
    assert!(bench.model().requests().iter().any(|request| request.prompt().contains("Carry out")
        && request.prompt().contains("It says hello.")));
    screen.enter("r@@sh echo hello > greeting.txt@@");
    screen.see("Check ✓ passed");
    let tasks = bench.json(&["task", "list"]);
    assert_eq!(tasks.last().unwrap()["kind"], "hand-off");
    assert!(tasks.iter().all(|task| task["title"] == "How should we greet?"), "{tasks:?}");
    screen.send("2");
    screen.see("+hello");
    assert_ne!(bench.read("project/greeting.txt"), "hello\n");
    screen.send("a");
    screen.see("Merge 1 file");
    screen.send("y");
    screen.see("Merged 1 file");
    assert_eq!(bench.read("project/greeting.txt"), "hello\n");
    screen.prefix("1");
    screen.see("◆ g");
}

/// Three shells whose seats are Pi, each in a directory named after its topic.
fn three_shells() -> Workbench {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.configure("default_route = 'pi'\nmax_tasks = 1");
    for topic in &TOPICS[..3] {
        bench.write(format!("project/{topic}/AGENTS.md"), format!("we work on {topic}"));
        bench.run(&["pane", "new", "--cwd", topic]);
    }
    assert_eq!(bench.run(&["group", "new", "g", "2", "3", "4"]), "g");
    bench
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_failed_member_is_retried_alone_and_a_follow_up_sees_the_discussion() {
    let bench = three_shells();
    let cured = bench.root().join("cured");
    bench.model().answer_with(move |request| match (round_of(request), topic_of(request)?) {
        (_, "clementine") if !cured.exists() => Some(Answer::error(401, "bad key")),
        (Some(round), topic) => Some(Answer::say(format!("{round}{topic}"))),
        (None, _) => Some(Answer::say("We mostly agree.")),
    });
    let output = bench.output(&["group", "ask", "g", "-"], b"Which one?");
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("2bilberry") && output.status.success()
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("4 shell, round 1: login"));
    assert_eq!(
        turns(&bench, 1)[2..],
        [
            json!([4, 1, "", "login"]),
            json!([2, 2, "2apricot", null]),
            json!([3, 2, "2bilberry", null])
        ]
    );
    assert_eq!(show(&bench, "g")["turns"][0]["fresh"], true);

    let conclusion = bench.run(&["group", "conclude", "g", "--by", "2"]);
    assert!(
        conclusion.starts_with("We mostly agree.")
            && conclusion.contains("4 shell (round 1: login"),
        "{conclusion}"
    );
    assert_eq!(
        bench
            .model()
            .requests()
            .iter()
            .filter(|request| request.prompt().contains("could not be read"))
            .count(),
        1
    );
    bench.run(&["group", "edit", "g", "### Action items\n- Decide."]);
    assert_eq!(show(&bench, "g")["conclusion"]["actions"], json!(["Decide."]));

    bench.write("cured", "");
    let before = bench.model().requests().len();
    bench.run(&["group", "retry", "g", "4"]);
    until("the late member's second answer", || {
        turns(&bench, 1).last() == Some(&json!([4, 2, "2clementine", null]))
    });
    assert!(
        bench.model().requests()[before..]
            .iter()
            .all(|request| topic_of(request) == Some("clementine"))
    );

    bench.run(&["group", "ask", "g", "--rounds", "1", "--speakers", "3", "And then?"]);
    assert_eq!(turns(&bench, 2), [json!([3, 1, "1bilberry", null])]);
    let follow_up = bench.model().wait_for(|request| request.prompt().contains("And then?"));
    assert!(
        ["1apricot", "2apricot", "2clementine", "Decide."]
            .iter()
            .all(|earlier| follow_up.mentions(earlier))
    );

    bench.run(&["group", "conclude", "g", "--by", "3"]);
    assert!(
        bench.run(&["group", "show", "g"]).contains("- Decide."),
        "an edited conclusion is kept"
    );
    bench.run(&["group", "export", "g", "out.md"]);
    assert_eq!(bench.read("project/out.md").trim(), bench.run(&["group", "show", "g"]));
    assert!(bench.fail(&["group", "export", "g", "out.md"]).contains("exists"));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_stop_a_closed_pane_and_a_restart_keep_what_has_arrived() {
    let bench = three_shells();
    bench.model().answer_with(|request| {
        let hold = (topic_of(request)? != "apricot").then(|| "never".into());
        Some(Answer { hold, ..Answer::say("quick") })
    });
    let screen = bench.attach();
    screen.prefix("g\r");
    screen.enter("First?");
    screen.see("g: round 1, 1 of 3 in");
    bench.run(&["pane", "close", "4"]);
    screen.see("its pane was closed");
    screen.send("\x03");
    screen.see("stopped");
    assert_eq!(
        turns(&bench, 1),
        [
            json!([2, 1, "quick", null]),
            json!([3, 1, "", "stopped"]),
            json!([4, 1, "", "its pane was closed"])
        ]
    );

    screen.enter("Second?");
    screen.see("g: round 1, 1 of 2 in");
    bench.model().wait_for(|request| {
        request.prompt().contains("Second?") && topic_of(request) == Some("bilberry")
    });
    let asked = bench.model().requests().len();
    bench.run(&["tab", "rename", "saved"]);
    let server = bench.server_pid();
    signal(server, Signal::KILL);
    until("the server to go", || !is_running(server));
    bench.run(&["session", "start"]);
    assert_eq!(turns(&bench, 2), [json!([2, 1, "quick", null]), json!([3, 1, "", "interrupted"])]);
    assert_eq!((bench.json(&["task", "list"]).len(), bench.model().requests().len()), (0, asked));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_seat_starts_fresh_and_forks_again_when_its_pane_has_moved_on() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    let pane = bench.run(&["pane", "new", "--agent", "pi", "--", "--model", "mock/m2"]);
    bench.expect(&pane, "state", "idle");
    bench.run(&["group", "new", "g", &pane]);
    bench.run(&["group", "ask", "g", "First?"]);
    bench.run(&["pane", "ask", &pane, "we work on damson"]);
    bench.run(&["group", "ask", "g", "Second?"]);

    let seat = |question: &str| {
        bench.model().wait_for(|request| request.prompt().trim_end().ends_with(question))
    };
    assert_eq!(
        [seat("First?"), seat("Second?")]
            .map(|request| (topic_of(&request), request.model() == "m2")),
        [(None, true), (Some("damson"), true)]
    );
    assert!(seat("Second?").mentions("First?"));
    let shown = show(&bench, "g");
    assert_eq!([&shown["turns"][0]["fresh"], &shown["turns"][1]["fresh"]], [true, false]);

    signal(bench.pane(&pane)["pid"].as_u64().unwrap() as u32, Signal::KILL);
    bench.expect(&pane, "state", "exited");
    bench.run(&["group", "new", "later", &pane]);
    bench.run(&["group", "ask", "later", "Third?"]);
    assert_eq!(topic_of(&seat("Third?")), Some("damson"));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn the_seat_and_task_of_a_typed_agent_have_what_its_shell_gave_it() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    std::fs::rename(bench.home().join(".pi/agent"), bench.home().join("work")).unwrap();
    let screen = bench.attach_sized(160, 40);
    screen.enter("PI_CODING_AGENT_DIR=~/work pi");
    bench.expect("1", "agent", "pi");
    bench.run(&["pane", "ask", "1", "we work on damson"]);
    bench.run(&["group", "new", "g", "1"]);
    bench.run(&["group", "ask", "g", "First?"]);
    let seat = bench.model().wait_for(|request| round_of(request) == Some(1));
    assert_eq!(topic_of(&seat), Some("damson"));

    screen.prefix("i");
    screen.enter("@@sh echo \"[$SUPERTERM_PANE$SUPERTERM_SOCKET]\" > ours@@");
    assert_eq!(bench.wait_for_file("project/ours"), "[]");
}

#[test]
fn panes_join_and_leave_and_a_seventh_is_refused() {
    let bench = Workbench::new();
    let screen = bench.attach_sized(160, 48);
    bench.run(&["layout", "twelve"]);
    let members = || bench.json(&["group", "list"])[0]["members"].clone();
    assert!(
        bench
            .fail(&["group", "new", "g", "1", "2", "3", "4", "5", "6", "7"])
            .contains("at most six")
    );
    assert!(bench.fail(&["group", "new", "g"]).contains("at least one"));
    assert!(bench.fail(&["group", "new", "g", "2", "2"]).contains("already"));
    assert!(bench.fail(&["group", "ask", "nope", "Why?"]).contains("nope"));
    bench.run(&["group", "new", "g", "2", "3", "4", "5", "6", "7"]);
    screen.prefix(">add\r");
    screen.see("at most six");
    bench.run(&["group", "leave", "g", "7"]);
    screen.prefix(">add\r");
    until("pane 1 in the group", || members() == json!([2, 3, 4, 5, 6, 1]));
    assert!(bench.fail(&["group", "conclude", "g", "--by", "1"]).contains("no answer"));
    assert!(bench.fail(&["group", "ask", "g", "Why?"]).contains("No agent is installed"));

    bench.run(&["group", "rename", "g", "auth"]);
    screen.see("◆ auth");
    bench.run(&["group", "archive", "auth"]);
    screen.lose("◆ auth");
    assert!(bench.fail(&["group", "ask", "auth", "Why?"]).contains("archived"));

    bench.run(&["session", "kill"]);
    bench.run(&["session", "start"]);
    assert_eq!(members(), json!([]), "pane 1 of the next session is another pane");
    assert!(bench.run(&["group", "show", "auth"]).contains("Why?"));
}
