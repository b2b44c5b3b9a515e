//! A discussion written out, for people and for scripts.

use serde_json::{Value, json};

use super::{Conclusion, Group, Question};
use crate::task::Tasks;

pub fn answers(group: &Group, question: &Question, tasks: &Tasks) -> String {
    let mut turns: Vec<_> = question.turns.iter().map(|turn| turn.live(tasks)).collect();
    turns.sort_by_key(|turn| (turn.round, turn.member));
    let sections = turns.iter().map(|turn| {
        let facts = [
            Some(format!("round {}", turn.round)),
            turn.route.clone(),
            turn.fresh.then(|| "fresh conversation".into()),
        ];
        let heading = format!(
            "### {} ({})",
            group.members[turn.member].name,
            facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
        );
        let error = turn.error().map(|cause| format!("*No answer: {}*", cause.replace('\n', " ")));
        [Some(heading), Some(turn.text.trim().to_owned()).filter(|text| !text.is_empty()), error]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n\n")
    });
    sections.collect::<Vec<_>>().join("\n\n")
}

pub fn markdown(group: &Group, tasks: &Tasks) -> String {
    let mut parts = vec![format!("# {}", group.name)];
    for (question, number) in group.questions.iter().zip(1..) {
        parts.push(format!(
            "## Question {number}\n\n{}\n\n{}",
            question.text.trim(),
            answers(group, question, tasks)
        ));
        let conclusions = group.earlier_conclusions.iter().chain(&group.conclusion);
        for conclusion in conclusions.filter(|conclusion| conclusion.after_question == number) {
            parts.push(format!("## Conclusion, by {}\n\n{}", conclusion.by, conclusion.markdown()));
        }
    }
    parts.join("\n\n") + "\n"
}

pub fn json(group: &Group, tasks: &Tasks) -> Value {
    let turns = group.questions.iter().zip(1..).flat_map(|(question, number)| {
        question.turns.iter().map(move |turn| {
            let (turn, member) = (turn.live(tasks), &group.members[turn.member]);
            json!({
                "question": number, "pane": member.pane, "name": member.name, "round": turn.round,
                "text": turn.text, "error": turn.error(), "pending": turn.is_pending(), "route": turn.route,
                "fresh": turn.fresh, "seconds": turn.time.as_secs_f64(), "usage": turn.usage,
            })
        })
    });
    json!({
        "name": group.name,
        "state": group.state(),
        "members": group.present().map(|(_, member)| member.pane).collect::<Vec<_>>(),
        "questions": group.questions.iter().map(|question| &question.text).collect::<Vec<_>>(),
        "turns": turns.collect::<Vec<_>>(),
        "conclusion": group.conclusion,
    })
}

fn with_question(group: &Group, conclusion: &Conclusion) -> Option<String> {
    let question = group.questions.get(conclusion.after_question.checked_sub(1)?)?;
    Some(format!(
        "## What was asked\n\n{}\n\n## What the discussion concluded\n\n{}",
        question.text.trim(),
        conclusion.markdown()
    ))
}

/// The conclusion, with the question that it answers, for an agent that was not there.
pub fn brief(group: &Group) -> Option<String> {
    with_question(group, group.conclusion.as_ref()?)
}

/// What a hand-off of the conclusion proposes.
pub fn goal_and_criteria(group: &Group) -> Option<(String, String)> {
    let mut conclusion = group.conclusion.clone()?;
    let criteria = std::mem::take(&mut conclusion.criteria).join("\n");
    Some((
        format!("Carry out the action items below.\n\n{}", with_question(group, &conclusion)?),
        criteria,
    ))
}
