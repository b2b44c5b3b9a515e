//! Which messages become work, in groups and in direct chats.

use serde_json::{Value, json};

use super::Team;
use super::server::{ANA, DIRECT, EVE, GROUP, OTHER_GROUP, Said};
use crate::support::until;

fn resources(ticket: &Value) -> Vec<&str> {
    let resources = ticket["mandate"]["resources"].as_array().unwrap();
    resources.iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn in_a_group_only_an_admitted_mention_is_a_request_and_its_topic_is_the_thread() {
    let team = Team::on();
    team.say(Said::text(OTHER_GROUP, ANA, "@bot not a chosen group"));
    assert_eq!(team.verdict(&team.say(Said::text(GROUP, EVE, "@bot work for me"))), "filtered");
    assert_eq!(team.verdict(&team.say(Said::text(GROUP, ANA, "CHAT over lunch"))), "ignored");

    let request = team.say(Said::text(GROUP, ANA, "@bot 请帮我整理一下 ASK"));
    let question = &team.lark.wait_for_replies(1)[0];
    assert_eq!((question.markdown(), question.root.as_ref()), ("which one?", Some(&request.id)));
    assert!(question.topic.is_some());
    team.ticket(1, "question");

    let aside = team.say(Said::text(GROUP, EVE, "停止").in_topic(&request.id));
    assert_eq!(team.verdict(&aside), "context");
    team.say(Said::text(GROUP, ANA, "第二个 LONG").in_topic(&request.id));
    team.heard(1, "第二个");
    team.say(Said::text(GROUP, ANA, "@bot 停止。").in_topic(&request.id));
    team.settle(1, "stopped");
    assert_eq!(team.lark.replies()[1].markdown(), "已停止：Job 3");
    assert_eq!((team.messages().len(), team.lark.replies().len()), (6, 2));
}

#[test]
fn a_direct_chat_holds_several_requests_and_an_answer_finds_its_ticket() {
    let team = Team::on();
    let first = team.say(Said::text(DIRECT, ANA, "ASK me"));
    team.settle(1, "question");
    team.say(Said::text(DIRECT, ANA, "something else"));
    team.settle(2, "done");
    team.ticket(1, "question");

    let plain = team.say(Said::text(DIRECT, ANA, "the ANSWER is LONG"));
    assert_eq!(team.verdict(&plain), "attached");
    team.heard(1, "the ANSWER");
    let quoting = team.say(Said::text(DIRECT, ANA, "and LONG this").quoting(&first.id));
    assert_eq!(team.verdict(&quoting), "follow_up");
    team.let_through(1, 1);
    team.heard(1, "and LONG this");
    team.say(Said::text(DIRECT, ANA, "stop"));
    team.settle(1, "stopped");

    let replies = team.lark.replies();
    let words: Vec<_> = replies.iter().map(Said::markdown).collect();
    assert_eq!(words, ["which one?", "wrote result.txt", words[2], "Stopped: Job 1"]);
    assert!(words[2].starts_with("Your message has arrived."), "{words:?}");
    assert_eq!(replies[0].root, Some(first.id));
    assert!(replies.iter().all(|reply| reply.topic.is_none()));
}

#[test]
fn links_of_the_admitted_make_the_mandate_and_a_later_one_a_new_ticket() {
    let team = Team::new();
    team.settings("", &team.table("resources = ['https://acme.feishu.cn/wiki/Handbook']"));
    team.turn_on();
    let link = |token: &str| format!("https://acme.feishu.cn/docx/{token}");
    let row = json!([
        {"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": "LONG 校对"},
        {"tag": "a", "text": "方案", "href": link("Plan")},
    ]);
    let post = Said {
        kind: "post".into(),
        content: json!({"content": [row]}),
        ..Said::text(GROUP, ANA, "")
    };
    // The history gives the sender's name however slow the machine is.
    let request = team.lark.say_unheard(post);
    team.lark.state().push.cut = 1;
    let directory = team.heard(1, "you may read and change");

    team.say(Said::text(GROUP, EVE, &link("Salaries")).in_topic(&request.id));
    team.say(Said::text(GROUP, ANA, &format!("LONG again {}", link("Plan"))).in_topic(&request.id));
    team.let_through(1, 1);
    team.heard(1, "LONG again");
    team.say(
        Said::text(GROUP, ANA, &format!("FINISH 参考{}。", link("Notes"))).in_topic(&request.id),
    );
    team.let_through(1, 2);
    team.settle(2, "done");

    let (first, second) = (team.ticket(1, "done"), team.ticket(2, "done"));
    assert_eq!(resources(&first), ["docx/Plan", "wiki/Handbook"]);
    assert_eq!(resources(&second), ["docx/Plan", "wiki/Handbook", "docx/Notes"]);
    assert_eq!(first["note"], "carried on as Ticket 2");
    assert_eq!(team.heard(2, "FINISH"), directory);
    assert!(!directory.join("DOUBLED").exists());
    assert_eq!(team.lark.replies().len(), 3, "two acknowledgements and the report");

    let screen = team.attach_sized(80, 30);
    screen.prefix("U");
    screen.see("Health");
    screen.send("3");
    screen.see("lark:安娜");
    screen.send("\r");
    screen.see("may change docx/Plan");
}

#[test]
fn a_topic_needs_no_mention_while_a_request_waits_or_after_our_reply() {
    let team = Team::on();
    team.run(&["super", "pause"]);
    let request = team.say(Said::text(GROUP, ANA, "@bot HELLO"));
    let say = |from, text| team.say(Said::text(GROUP, from, text).in_topic(&request.id));
    let early = say(ANA, "HELLO, I forgot");
    team.run(&["super", "resume"]);
    team.lark.wait_for_replies(2);
    assert_eq!([team.verdict(&early), team.verdict(&say(EVE, "me too"))], ["answered", "filtered"]);
    for text in ["CHAT, thanks", "CHAT among ourselves"] {
        team.verdict(&say(ANA, text));
    }
    let addressed: Vec<_> =
        team.messages().iter().map(|it| it["message"]["addressed"] == true).collect();
    assert_eq!(addressed[3..], [true, false]);
}

#[test]
fn a_senders_name_is_fetched_and_kept() {
    let team = Team::on();
    let is_named = || {
        team.say(Said::text(DIRECT, EVE, "hello"));
        team.messages().last().unwrap()["message"]["sender"]["name"] == "Eve"
    };
    until("the name is known", is_named);
    team.lark.state().scopes.remove("im:message:readonly");
    assert!(is_named());
}

#[test]
fn a_request_is_answered_though_what_it_quoted_was_recalled() {
    let team = Team::on();
    let gone = team.lark.say_unheard(Said { recalled: true, ..Said::text(GROUP, EVE, "oops") });
    team.say(Said::text(GROUP, ANA, "@bot work").quoting(&gone.id));
    team.settle(1, "done");
    assert_eq!(team.lark.replies().len(), 1);
}

#[test]
fn a_request_that_its_sender_recalls_stops_wherever_it_is() {
    let team = Team::on();
    let running = team.say(Said::text(GROUP, ANA, "@bot LONG"));
    team.heard(1, "LONG");
    team.lark.recall(&running, "group_manager");
    team.ticket(1, "working");
    team.lark.recall(&running, "message_owner");
    assert_eq!(team.ticket(1, "stopped")["note"], "its sender recalled the message");

    team.run(&["super", "pause"]);
    let waiting = team.say(Said::text(DIRECT, ANA, "not yet routed"));
    team.lark.recall(&waiting, "message_owner");
    assert_eq!(team.verdict(&waiting), "ignored");

    let late = team.lark.say_unheard(Said::text(DIRECT, ANA, "comes after its recall"));
    team.lark.recall(&late, "message_owner");
    team.lark.wait_for_acknowledgement(team.lark.push(late.event()));
    assert_eq!(team.messages().len(), 2);
}

#[test]
fn a_recalled_follow_up_is_kept_from_the_worker() {
    let team = Team::on();
    let request = team.say(Said::text(GROUP, ANA, "@bot ASK"));
    team.settle(1, "question");
    team.run(&["super", "pause"]);
    let slip = team.say(Said::text(GROUP, ANA, "a slip").in_topic(&request.id));
    team.lark.recall(&slip, "message_owner");
    team.say(Said::text(GROUP, ANA, "FINISH").in_topic(&request.id));
    team.run(&["super", "resume"]);
    let heard = team.read(team.heard(1, "FINISH").join(".heard"));
    assert!(!heard.contains("a slip"), "{heard}");
}
