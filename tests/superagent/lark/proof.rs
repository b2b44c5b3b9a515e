//! That the local server is faithful, and that one request gets one reply, whatever happens.

use std::path::Path;
use std::process::Stdio;
use std::thread;

use serde_json::json;

use super::Team;
use super::server::{ANA, APP_ID, CREDENTIAL, DIRECT, Fault, GROUP, Lark, SECRET, Said};
use crate::harness::Bench;
use crate::support::router::{report, route};
use crate::support::sandbox::installed;
use crate::support::{Sandbox, Workbench, until};

const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/superagent/fixtures/lark-sdk.cjs");

#[test]
#[ignore = "needs Node and Lark's SDK; run tests/run"]
fn larks_own_sdk_connects_receives_acknowledges_and_replies() {
    let (lark, sandbox) = (Lark::start(), Sandbox::new().with_tools());
    let mut node = sandbox.command("node");
    node.arg(CLIENT).arg(installed("services/node_modules/@larksuiteoapi/node-sdk"));
    let mut node = node.args([&lark.url(), APP_ID, SECRET]).stdin(Stdio::piped()).spawn().unwrap();
    lark.wait_for_connection(1);

    let texts = ["你好".to_owned(), "分成几段的消息".repeat(50), "fail once".into()];
    for (event, (text, parts)) in texts.iter().zip([1, 7, 1]).enumerate() {
        lark.state().push.parts = parts;
        let said = lark.say(Said::text(DIRECT, ANA, text));
        lark.wait_for_acknowledgement(event);
        let reply = &lark.replies()[event];
        assert_eq!((reply.markdown(), reply.root.as_ref()), (text.as_str(), Some(&said.id)));
    }
    assert!(lark.state().push.events[2].sent.len() > 1, "what failed was sent again");
    // The address says 1 s and so does each pong; the SDK's own interval is two minutes.
    until("it has pinged again", || lark.state().push.pings > 2);
    lark.state().push.cut = 1;
    lark.wait_for_connection(2);
    assert_eq!((lark.replies().len(), lark.state().push.violations.len()), (3, 0));
    node.wait().unwrap();
}

/// No file but `secrets.toml` has the secret, a token or a ticket.
fn assert_no_credential(directory: &Path) {
    for path in std::fs::read_dir(directory).unwrap().flatten().map(|entry| entry.path()) {
        if path.is_dir() {
            assert_no_credential(&path);
        } else if path.is_file() && !path.is_symlink() && !path.ends_with("secrets.toml") {
            let bytes = std::fs::read(&path).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            assert!(!text.contains(SECRET) && !text.contains(CREDENTIAL), "{}", path.display());
        }
    }
}

fn a_message_becomes_a_ticket_a_changed_document_and_one_reply(cli: &str) {
    let team = Team::within(Bench::within(Workbench::within(Sandbox::new().with_agents())));
    team.model().answer_with(route);
    team.configure(&format!("[super]\nrouter = '{cli}'\nworker = '{cli}'\n{}", team.table("")));
    team.lark.add_document("Plan", &["第一段"]);
    team.lark.add_document("Salaries", &["保密"]);
    team.turn_on();

    let steps = [
        json!({"action": "read", "resource": "docx/Plan"}),
        json!({"action": "read", "resource": "docx/Salaries"}),
        json!({"action": "write", "resource": "docx/Plan", "text": "第二段"}),
    ];
    let steps = steps.map(|step| format!("@@call lark {step}@@")).join(" ");
    let request =
        format!("@bot 请续写 https://acme.feishu.cn/docx/Plan {steps} {}", report("**写好了**"));
    let request = team.say(Said::text(GROUP, ANA, &request));
    team.settle(1, "done");

    let replies = team.lark.replies();
    assert_eq!((replies.len(), replies[0].markdown()), (1, "Router: **写好了**"));
    assert_eq!(replies[0].root, Some(request.id));
    assert_eq!(team.lark.document("Plan"), ["第一段", "第二段"]);
    team.model().wait_for(|it| it.mentions("第一段") && it.mentions("not among this Ticket's"));
    for request in team.model().requests() {
        let offers = |name| request.tools().iter().any(|tool| tool.ends_with(name));
        assert!(!(offers("route") && offers("lark")));
        assert!(["保密", SECRET, CREDENTIAL].iter().all(|it| !request.mentions(it)));
    }
    assert_no_credential(&team.home());
}

crate::for_each_agent!(a_message_becomes_a_ticket_a_changed_document_and_one_reply);

#[test]
fn a_workers_message_leaves_once_and_a_document_that_it_made_stays_its_own_after_a_kill() {
    let team = Team::on();
    team.say(Said::text(DIRECT, ANA, "LARK"));
    let directory = team.heard(1, "LARK");
    until("the calls are made", || directory.join("called").exists());
    team.kill();
    team.run(&["super", "on"]);
    team.settle(1, "done");

    let replies = team.lark.replies();
    assert_eq!(
        replies.iter().map(Said::markdown).collect::<Vec<_>>(),
        ["on it [secret]", "carried on"]
    );
    assert_eq!(team.lark.state().files.documents.len(), 1);
    team.heard(1, "you may read and change");
}

#[test]
fn a_lost_answer_or_a_kill_around_any_call_leaves_one_reply_and_no_credential() {
    let calls = [
        "/tenant_access_token/internal",
        "/bot/v3/info",
        "/callback/ws/endpoint",
        "GET /ws",
        "GET /open-apis/im/v1/messages",
        // For the sender's name, between an event and its acknowledgement.
        "GET /open-apis/im/v1/messages/om_live",
        "/reply",
    ];
    let survive = |call: &str, fault: Fault| {
        let team = Team::new();
        team.lark.fail(call, fault);
        team.run(&["super", "on"]);
        let said =
            team.lark.say_unheard(Said { id: "om_live".into(), ..Said::text(DIRECT, ANA, "work") });
        let event = team.lark.push(said.event());
        team.lark.wait_until_faults_have_struck();
        if fault != Fault::LoseAnswer {
            team.kill();
            team.lark.release();
            team.run(&["super", "on"]);
        }
        team.settle(1, "done");
        team.lark.wait_for_acknowledgement(event);
        let counts = [
            team.messages().len(),
            team.json(&["super", "tickets"]).len(),
            team.lark.replies().len(),
        ];
        assert_eq!(counts, [1; 3], "{fault:?} at {call}");
        assert_no_credential(&team.home());
    };
    thread::scope(|scope| {
        for call in calls {
            let faults = [Fault::LoseAnswer, Fault::HoldBefore, Fault::HoldAfter];
            scope.spawn(move || faults.map(|fault| survive(call, fault)));
        }
    });
}
