use std::collections::BTreeSet;

use super::*;
use crate::task::{Purpose, Setup};

fn group(members: u32) -> Group {
    let mut groups = Groups::default();
    let id = groups
        .create("g", (1..=members).map(|pane| (PaneId(pane), format!("{pane} author"))).collect())
        .unwrap();
    groups.groups.remove(id.0).unwrap()
}

fn task(group: &mut Group, member: MemberId, round: u8, status: Status) {
    let text = format!("said-{}-{member}-{round}", group.questions.len());
    group.questions.last_mut().unwrap().put(Turn { text, ..Turn::new(member, round, status) });
}

fn pending() -> Status {
    Status::Pending {
        task: TaskId(1),
        entries: 0,
        time: Default::default(),
        usage: Default::default(),
    }
}

/// The answers in a prompt, in order.
fn heard(prompt: &str) -> Vec<&str> {
    prompt.lines().filter_map(|line| line.strip_prefix("said-")).collect()
}

#[test]
fn a_seventh_member_is_refused_until_one_leaves() {
    let mut group = group(6);
    assert!(group.join(PaneId(7), String::new()).unwrap_err().to_string().contains("at most six"));
    group.members[0].present = false;
    assert!(group.join(PaneId(2), String::new()).is_err());
    group.join(PaneId(7), String::new()).unwrap();
}

#[test]
fn round_two_waits_for_round_one_and_goes_on_without_the_failed() {
    let mut group = group(4);
    group.ask("q".into(), 2, &[PaneId(1), PaneId(2), PaneId(3)]).unwrap();
    assert_eq!(group.due(), [(0, 1), (1, 1), (2, 1)]);
    task(&mut group, 0, 1, Status::Answered);
    task(&mut group, 1, 1, Status::Answered);
    task(&mut group, 2, 1, pending());
    assert_eq!((group.due(), group.progress()), (vec![], Some("round 1, 2 of 3 in".into())));
    assert!(group.ask("again".into(), 1, &[]).is_err());

    task(&mut group, 2, 1, Status::Failed("login: 401\nLog in.".into()));
    assert_eq!(group.due(), [(0, 2), (1, 2)]);
    task(&mut group, 0, 2, Status::Answered);
    task(&mut group, 1, 2, Status::Answered);
    assert_eq!(group.absent(), ["3 author (round 1: login: 401)", "4 author (not asked)"]);

    assert_eq!(
        heard(&prompt::for_turn(&group, 2, 1).text),
        [""; 0],
        "a late first answer is still blind"
    );
    task(&mut group, 2, 1, Status::Answered);
    assert_eq!(group.due(), [(2, 2)]);
    group.questions[0].halted = true;
    assert_eq!(group.due(), []);
}

#[test]
fn one_answer_has_no_second_round() {
    let mut group = group(1);
    group.ask("q".into(), 2, &[]).unwrap();
    task(&mut group, 0, 1, Status::Answered);
    assert_eq!((group.due(), group.state()), (vec![], State::Done));
}

#[test]
fn each_reader_gets_what_it_has_not_seen_in_its_own_order_and_no_author() {
    let mut group = group(3);
    group.ask("first?".into(), 2, &[]).unwrap();
    for member in 0..3 {
        task(&mut group, member, 1, Status::Answered);
        let knows = BTreeSet::from([(0, member)]);
        let fork = seat::Fork { setup: Setup::new(Purpose::Seat, "/".into()), turns: 0 };
        group.members[member].seat = Some(Seat { knows, ..Seat::new(TaskId(1), fork) });
    }
    let prompts = [0, 1, 2].map(|reader| prompt::for_turn(&group, reader, 2).text);
    assert_eq!(
        prompts.each_ref().map(|prompt| heard(prompt)),
        [["1-1-1", "1-2-1"], ["1-2-1", "1-0-1"], ["1-0-1", "1-1-1"]]
    );

    group.set_conclusion(Conclusion {
        after_question: 1,
        consensus: vec!["2 author is right".into()],
        ..Default::default()
    });
    group.ask("second?".into(), 1, &[]).unwrap();
    group.members[1].seat = None;
    let (kept, forked_again) =
        (prompt::for_turn(&group, 0, 1).text, prompt::for_turn(&group, 1, 1).text);
    assert_eq!(
        (heard(&kept), heard(&forked_again)),
        (vec!["1-1-1", "1-2-1"], vec!["1-1-1", "1-2-1", "1-0-1"])
    );
    assert!(forked_again.contains("first?") && kept.contains("an adviser is right"));
    for prompt in prompts.into_iter().chain([kept, forked_again, prompt::for_conclusion(&group)]) {
        assert!(
            !prompt.contains(" author is")
                && (1..=3).all(|pane| !prompt.contains(&format!("{pane} author"))),
            "{prompt}"
        );
    }
}

#[test]
fn a_conclusion_is_found_in_a_chatty_reply_named_and_edited() {
    let reply = r#"Here {it} is: ```json
        {"consensus": ["use a\nlock"], "actions": ["add it"], "criteria": ["tests pass"], "disagreements":
         [{"topic": "where", "positions": [{"members": ["Member A", "Member C"], "view": "here: unlike Member B"}]}]}```"#;
    let conclusion = Conclusion::parse(reply).unwrap().with_names(&group(3));
    let markdown = conclusion.markdown();
    assert!(
        markdown.contains("- use a lock\n")
            && markdown.contains("  - 1 author, 3 author: here: unlike 2 author"),
        "{markdown}"
    );
    assert_eq!(conclusion.edited(&markdown), conclusion);

    let edited = conclusion.edited(
        &format!("Mind the cache.\n\n{markdown}\n\nno warnings\n# Notes\nmine")
            .replace('\n', "\r\n"),
    );
    assert_eq!(
        (edited.criteria, edited.text.as_str()),
        (vec!["tests pass".into(), "no warnings".into()], "Mind the cache.\n\n# Notes\nmine")
    );
    assert!(Conclusion::parse(r#"{"consensus": []}"#).unwrap_err().contains("disagreements"));
    assert!(Conclusion::parse("We agree.").is_err());
}

#[test]
fn names_replace_whole_aliases_only() {
    let group = group(2);
    let text = "Member B's Member API has 12 authors".into();
    let named = Conclusion { text, ..Conclusion::default() }.with_names(&group);
    assert_eq!(named.text, "2 author's Member API has 12 authors");
    assert_eq!(named.anonymous(&group).text, "an adviser's Member API has 12 authors");
}
