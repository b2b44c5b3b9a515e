//! The connection test and the lists.

use super::Team;
use super::server::{ANA, APP_ID, DIRECT, GROUP, ODD, OTHER_GROUP, SECRET, Said};
use crate::harness::Bench;
use crate::support::hostile::*;
use crate::support::until;

impl Team {
    /// Whether it passed, and what it printed.
    fn test(&self) -> (bool, String) {
        let output = self.output(&["super", "test", "lark"], b"");
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    #[track_caller]
    fn test_fails_with(&self, words: &[&str]) -> String {
        let (passed, text) = self.test();
        assert!(!passed && words.iter().all(|word| text.contains(word)), "{text}");
        text
    }
}

#[test]
fn the_connection_test_names_what_is_wrong_and_takes_no_events() {
    let team = Team::new();
    let (passed, text) = team.test();
    assert!(passed && text.contains("助手") && text.contains("研发群"), "{text}");

    team.lark.add_document("Plan", &[]);
    team.settings("", &team.table("resources = ['Plan', 'docx/Private', 'a.feishu.cn/sheets/S']"));
    team.run(&["super", "set", "lark.groups", &format!("{GROUP}, oc_left")]);
    team.lark
        .state()
        .scopes
        .retain(|it| !it.ends_with("send_as_bot") && !it.ends_with("group_msg"));
    team.test_fails_with(&[
        "✗ add these scopes, and publish a version: im:message:send_as_bot\n",
        "✗ 研发群 cannot be read; that takes the scope im:message.group_msg",
        "✗ the bot is not in the group oc_left",
        "✓ Plan can be read",
        "✗ docx/Private cannot be read; share it with the app",
        "sheets/S is no document",
    ]);
    assert_eq!(team.lark.state().push.made, 0);

    team.output(&["super", "secret", "lark"], b"a-wrong-secret");
    assert!(!team.test_fails_with(&["Check the app id and the secret"]).contains("a-wrong-secret"));
}

#[test]
fn groups_and_people_are_listed_by_name() {
    let team = Team::new();
    let pairs = |list: &str| -> Vec<String> {
        let choices = team.json(&["super", "list", list]);
        choices
            .iter()
            .map(|it| format!("{} {}", it["value"], it["label"]).replace('"', ""))
            .collect()
    };
    assert_eq!(pairs("groups")[..2], [format!("{GROUP} 研发群"), format!("{OTHER_GROUP} Lunch")]);
    let people = pairs("people");
    assert!(people.len() == 123 && people.contains(&format!("lark:{ANA} 安娜")), "{people:?}");
}

#[test]
fn it_is_set_up_in_the_panel_at_80_by_24() {
    let team = Team { bench: Bench::new(""), lark: super::Lark::start() };
    team.run(&["super", "set", "lark.domain", &team.lark.url()]);
    let screen = team.attach_sized(80, 24);
    let is_saved =
        |text: &str| until("it is saved", || team.read(team.config_file()).contains(text));
    screen.prefix("U");
    screen.see("○ off");
    screen.send("5");
    screen.see("alone");
    screen.send("j".repeat(60));
    screen.see("translation");
    // From the last row, past the team's files.
    screen.send("k".repeat(10));
    screen.send("\r");
    screen.see("lark.app_id");
    screen.enter(APP_ID);
    is_saved(APP_ID);
    screen.send("j\r");
    screen.send(SECRET);
    screen.see(&"•".repeat(SECRET.len()));
    screen.send("\r");
    until("it is saved", || team.test().0);

    screen.send("jjp");
    screen.see("基础架构部线上问题值班群");
    screen.see(DISARMED);
    screen.enter("研发");
    is_saved(GROUP);
    screen.send("\x1b");
    screen.lose("Enter tick");

    // A new app has none, and all that it lacks must be in view.
    let scopes = std::mem::take(&mut team.lark.state().scopes);
    screen.send("jj\r");
    for words in ["✗ not ready", "✓ the bot is 助手", "✗ add these scopes", "im:chat.members:read"]
    {
        screen.see(words);
    }
    team.lark.state().scopes = scopes;
    screen.send("\r");
    screen.see("✓ the group 研发群 can be read");

    screen.palette("super pick people");
    screen.see("Who may give work");
    screen.enter("安娜");
    is_saved(ANA);
    expect_inert(&screen.output());
    assert!(!screen.output().contains(SECRET));
}

#[test]
fn escape_sequences_in_names_and_messages_are_only_shown() {
    let team = Team::new();
    team.run(&["super", "add", "allow", &format!("lark:{ODD}")]);
    team.turn_on();
    let screen = team.attach_sized(160, 40);
    team.say(Said::text(DIRECT, ODD, &format!("{HOSTILE} ASK")));
    team.settle(1, "question");
    screen.prefix("U");
    screen.see("Health");
    for (page, shown) in [("2", "accepted"), ("3", "Job 1"), ("4", DISARMED)] {
        screen.send(page);
        screen.see(shown);
    }
    expect_inert(&screen.output());
    for words in [&["messages"][..], &["list", "groups"], &["list", "people", "--json"]] {
        expect_inert_command(&team, &[&["super"], words].concat());
    }
}
