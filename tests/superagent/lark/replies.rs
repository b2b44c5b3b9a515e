//! A reply's form, and that it arrives once.

use std::sync::Arc;

use superterm::superagent::engine::Undelivered;
use superterm::superagent::model::{Delivery, Reply, ReplyKind, Thread};
use superterm::superagent::source::Source;

use super::server::{ANA, DIRECT, Fault, GROUP, Lark, Said, now};
use super::{block_on, source};
use crate::support::until;

const HOURS: u64 = 2 * 3_600_000;

fn start(text: &str) -> (Lark, Arc<dyn Source>, Reply) {
    let lark = Lark::start();
    let request = lark.say(Said::text(GROUP, ANA, "@bot work"));
    let reply = Reply {
        id: 1,
        key: "store-1".into(),
        at: now(),
        thread: Thread(format!("lark:{GROUP}/{}", request.id)),
        ticket: None,
        trigger: None,
        kind: ReplyKind::Result,
        text: text.into(),
        delivery: Delivery::Sent,
        attempts: 0,
        answers: None,
        publishes: false,
        postscript: None,
        needs_you: false,
    };
    let source = source(&lark, &[]);
    (lark, source, reply)
}

fn attempt(source: &Arc<dyn Source>, reply: &mut Reply) -> Result<(), Undelivered> {
    reply.attempts += 1;
    block_on(source.deliver(reply.clone(), None)).map(drop)
}

fn is_later(outcome: Result<(), Undelivered>) -> bool {
    matches!(outcome, Err(Undelivered::Later { .. }))
}

/// Under 16 KiB, and over 30 KB as it is sent.
fn long_reply() -> String {
    let code: String = (0..700).map(|n| format!("第{n}\"\"\"\"\"\"\"\"\"\"\"\n")).collect();
    format!("**结果**，见[报告](https://acme.feishu.cn/docx/R)：\n\n```json\n{code}```\n完。")
}

#[test]
fn a_long_reply_goes_in_parts_that_keep_their_form_and_mention_nobody() {
    let (lark, source, mut reply) =
        start(&format!("<at user_id=\"all\"></at>\n\n{}", long_reply()));
    attempt(&source, &mut reply).unwrap();
    let parts = lark.replies();
    assert!(parts.len() > 3 && parts.iter().all(|part| part.topic.is_some()));
    assert!(parts.iter().all(|part| part.markdown().matches("```").count() == 2));
    let whole: String = parts.iter().map(Said::markdown).collect();
    assert_eq!(whole.replace("``````json\n", ""), reply.text.replace("<at", "＜at"));
}

#[test]
fn each_part_arrives_once_after_a_lost_answer_also_when_lark_has_forgotten_its_uuid() {
    for (direct, delay) in [(false, 0), (false, HOURS), (true, HOURS)] {
        let (lark, source, mut reply) = start(&long_reply());
        let call = if direct { "POST /open-apis/im/v1/messages" } else { "/reply" };
        if direct {
            reply.thread = Thread(format!("lark:{DIRECT}"));
        }
        lark.fail(call, Fault::Pass);
        lark.fail(call, Fault::LoseAnswer);
        assert!(is_later(attempt(&source, &mut reply)));
        assert_eq!(lark.replies().len(), 2);

        lark.age(delay);
        reply.at -= delay;
        attempt(&source, &mut reply).unwrap();
        let whole: String = lark.replies().iter().map(Said::markdown).collect();
        assert_eq!(whole.replace("``````json\n", ""), reply.text);
    }
}

#[test]
fn a_late_reply_is_not_taken_for_sent_because_somebody_said_the_same() {
    let (lark, source, mut reply) = start("完成");
    attempt(&source, &mut Reply { key: "store-0".into(), ..reply.clone() }).unwrap();
    lark.age(HOURS);
    lark.say(Said::text(GROUP, ANA, "完成").in_topic(lark.replies()[0].root.as_ref().unwrap()));
    lark.age(HOURS);
    (reply.at, reply.attempts) = (reply.at - HOURS, 1);

    lark.fail("GET /open-apis/im/v1/messages", Fault::Refuse(500, 1));
    lark.fail("GET /open-apis/im/v1/messages", Fault::Refuse(500, 1));
    assert!(is_later(attempt(&source, &mut reply)), "without the history it must wait");
    assert_eq!(lark.replies().len(), 1);
    attempt(&source, &mut reply).unwrap();
    assert_eq!(lark.replies().len(), 2);
}

#[test]
fn a_token_is_kept_renewed_before_it_expires_and_replaced_if_it_is_refused() {
    let (lark, source, reply) = start("hello");
    let send =
        |n: usize| attempt(&source, &mut Reply { key: n.to_string(), ..reply.clone() }).unwrap();
    send(1);
    send(2);
    assert_eq!(lark.count_calls("/internal"), 1);

    lark.state().tokens.clear();
    lark.state().token_life = 2;
    send(3);
    until("the token has expired", || lark.state().tokens.values().all(|at| *at < now()));
    lark.state().refusals.clear();
    lark.state().token_life = 7200;
    send(4);
    assert_eq!((lark.replies().len(), lark.state().refusals.clone()), (4, vec![]));
}

#[test]
fn a_rate_limit_is_waited_out() {
    let (lark, source, reply) = start("hello");
    lark.fail("/reply", Fault::Refuse(400, 230020));
    for key in 0..12 {
        attempt(&source, &mut Reply { key: key.to_string(), ..reply.clone() }).unwrap();
    }
    assert_eq!(lark.replies().len(), 12);
}

#[test]
fn each_refusal_is_retried_given_up_or_got_around_as_it_deserves() {
    let (lark, source, mut reply) = start("电话是 13000000000");
    lark.fail("/reply", Fault::Refuse(400, 230027));
    assert!(is_later(attempt(&source, &mut reply)));
    lark.fail("/reply", Fault::Refuse(400, 230011));
    assert!(matches!(attempt(&source, &mut reply), Err(Undelivered::Never(_))));
    assert_eq!(lark.replies().len(), 0);

    lark.fail("/reply", Fault::Refuse(400, 230071));
    attempt(&source, &mut Reply { key: "store-2".into(), ..reply.clone() }).unwrap();
    assert!(lark.replies()[0].topic.is_none() && lark.replies()[0].root.is_some());

    lark.fail("/reply", Fault::Refuse(400, 230028));
    assert!(matches!(attempt(&source, &mut reply), Err(Undelivered::Never(_))));
    assert!(lark.replies()[1].markdown().starts_with("我的回复未能发出（230028）"));
}

#[test]
fn a_reply_is_given_up_once_the_bot_is_removed_or_after_a_day_of_refusals() {
    let (lark, source, mut reply) = start("hello");
    lark.state().scopes.remove("im:message:send_as_bot");
    reply.at -= HOURS;
    let waits = attempt(&source, &mut reply);
    assert!(matches!(waits, Err(Undelivered::Later { wait: 3_600_000, .. })), "{waits:?}");
    reply.at -= 12 * HOURS;
    let ended = attempt(&source, &mut reply);
    assert!(matches!(&ended, Err(Undelivered::Never(why)) if why.contains("lacks a scope")));

    let (lark, source, mut reply) = start("hello");
    lark.state().chats.left.insert(GROUP.into());
    let removed = Undelivered::Never("the bot is no longer in the chat".into());
    assert_eq!(attempt(&source, &mut reply), Err(removed));
}

#[test]
fn markdown_that_is_refused_arrives_once_as_plain_text_that_mentions_nobody() {
    for delay in [0, HOURS] {
        let (lark, source, mut reply) = start("**See** [this](odd:) <at user_id=\"all\"></at>");
        lark.state().chats.unparsable = Some("odd:");
        lark.fail("/reply", Fault::Pass);
        lark.fail("/reply", Fault::LoseAnswer);
        assert!(is_later(attempt(&source, &mut reply)));
        lark.age(delay);
        reply.at -= delay;
        attempt(&source, &mut reply).unwrap();
        let [sent] = &lark.replies()[..] else { panic!("{:?}", lark.replies()) };
        assert!(sent.kind == "text" && sent.topic.is_some());
        assert_eq!(sent.content["text"], reply.text.replace("<at", "＜at"));
    }
}

#[test]
fn a_request_that_quotes_what_the_bot_cannot_see_is_answered_once_in_the_group() {
    let (lark, source, mut reply) = start("hello");
    let root = lark.state().chats.messages[0].id.clone();
    lark.state().chats.hidden.insert(root);
    lark.fail("POST /open-apis/im/v1/messages", Fault::LoseAnswer);
    assert!(is_later(attempt(&source, &mut reply)));
    lark.age(HOURS);
    reply.at -= HOURS;
    attempt(&source, &mut reply).unwrap();
    let sent: Vec<_> = lark.replies().into_iter().map(|it| (it.chat, it.root)).collect();
    assert_eq!(sent, [(GROUP.into(), None)]);
}
