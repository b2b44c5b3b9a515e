//! The token, the connection test, the lists, and the local server's likeness to GitHub.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use super::delivery::kill;
use super::{APP, Team};
use crate::socks::{Socks, WAYS};
use crate::support::github::{Call, Github, LOGIN, Limit, TOKEN, Trap};
use crate::support::hostile::{DISARMED, HOSTILE, expect_inert, expect_inert_command};
use crate::support::{BINARY, Sandbox, Workbench};

/// Whether it passed, and what it printed.
fn test(team: &Team, variables: &[(&str, &str)]) -> (bool, String) {
    let mut command = team.bench.command(BINARY);
    let output =
        command.args(["super", "test", "github"]).envs(variables.to_vec()).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_token_is_the_files_then_the_environments_then_ghs() {
    let team = Team::new();
    team.app();
    // These are github.com's, and this is another host.
    let (passed, said) = test(&team, &[("GH_TOKEN", TOKEN), ("GITHUB_TOKEN", TOKEN)]);
    assert!(!passed && said.contains("there is no token"), "{said}");
    assert!(team.github.world().exchanges.is_empty());
    let host = team.github.address().replace("http://", "");
    assert_eq!(team.bench.read("home/asked").trim(), format!("auth token --hostname {host}"));

    team.bench.write("home/gh-token", format!("{TOKEN}\n"));
    let (first, second) = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN");
    for (variables, from) in [
        (&[(first, "")][..], "gh"),
        (&[(second, TOKEN)], second),
        (&[(first, TOKEN), (second, "dummy-wrong")], first),
    ] {
        let (passed, said) = test(&team, variables);
        assert!(passed && said.contains(&format!("from {from} as {LOGIN}")), "{said}");
    }
    team.set_token("dummy-wrong");
    let (passed, said) = test(&team, &[(first, TOKEN)]);
    assert!(!passed && said.contains("from secrets.toml is wrong") && !said.contains("dummy"));
}

#[test]
fn the_connection_test_names_what_is_wrong() {
    let team = Team::new();
    team.set_token(TOKEN);
    let names = |cause: &str| {
        let (passed, said) = test(&team, &[]);
        assert!(!passed && said.contains(cause), "{cause}: {said}");
    };
    names("acme/app: it does not exist");
    let before = team.app().git(&["for-each-ref"]);
    team.github.world().forbidden = Some("check-runs");
    let (passed, said) = test(&team, &[]);
    assert!(passed && said.contains("sees only GitHub Actions"), "{said}");
    for (part, cause) in [
        ("graphql", "edits cannot be checked"),
        ("/issues", "the permission Issues"),
        ("git-receive-pack", "git cannot push"),
        ("/actions/", "needs to read Actions"),
        ("/status", "needs to read Commit statuses"),
    ] {
        team.github.world().forbidden = Some(part);
        names(cause);
    }
    team.github.world().permissions.insert(LOGIN.into(), "read");
    names("needs write permission");
    team.github.world().scopes = "public_repo".into();
    names("lacks the scope repo");
    team.bench.run(&["super", "set", "allow", ""]);
    names("nobody may give work");
    assert_eq!(team.app().git(&["for-each-ref"]), before);
    assert!(team.app().posts(|_| true).is_empty());
}

#[test]
fn a_git_that_is_too_old_is_named_and_given_nothing_to_do() {
    let team = Team::on();
    let old = "#!/bin/sh\necho \"$1\" >>\"$TMPDIR/git\"; echo git version 2.30.2\n";
    team.bench.script("git", old);
    let cause = "git version 2.30.2 is too old; 2.31 or later is needed";
    let (passed, said) = test(&team, &[]);
    assert!(!passed && said.contains(cause) && !said.contains("token needs"), "{said}");
    team.app().issue("ana", "@kit mend it");
    assert!(team.bench.ticket(1, "stuck")["note"].to_string().contains(cause));
    assert!(team.bench.read("tmp/git").lines().all(|command| command == "version"));
}

#[test]
fn the_api_and_git_go_through_a_socks_proxy() {
    for way in WAYS {
        let github = Github::start();
        let socks = Socks::start(way, &github.address());
        let team = Team::with(socks.workbench(), github);
        let address = team.github.address().replace("127.0.0.1", way.host);
        let github = format!("address = '{address}'\npoll_seconds = 1\nrepositories = ['{APP}']");
        let own = format!("allow = ['github:ana']\n{}\n[super.github]\n{github}", socks.setting());
        team.bench.settings("", &own);
        team.start(&[APP]);
        team.propose();
        socks.expect_carried(&[
            "/api/v3/",
            "/api/graphql",
            "/git-upload-pack",
            "/git-receive-pack",
        ]);
    }
    let team = Team::new();
    team.bench.run(&["super", "set", "proxy", "socks://localhost"]);
    assert!(test(&team, &[]).1.contains("not with one of http, https, socks4"));
}

#[test]
fn repositories_and_people_can_be_chosen_from_lists() {
    let team = Team::new();
    team.set_token(TOKEN);
    [APP, "acme/site"].iter().for_each(|name| _ = team.github.repository(name));
    team.github.world().permissions.extend((0..150).map(|it| (format!("user{it}"), "write")));
    let values =
        |list| team.bench.json(&["super", "list", list]).into_iter().map(|it| it["value"].clone());
    assert_eq!(values("repositories").collect::<Vec<_>>(), [APP, "acme/site"]);
    let people: Vec<Value> = values("people").collect();
    assert!(people.len() >= 151 && people.contains(&json!("github:user149")), "{people:?}");
}

#[test]
#[ignore = "needs Node and GitHub's OpenAPI description; run tests/run"]
fn every_call_and_answer_is_as_github_describes_it() {
    let team = Team::within(Workbench::within(Sandbox::new().with_tools()));
    let app = team.app();
    team.configure(&[APP], ", writers = true");
    team.github.world().permissions.insert("wes".into(), "write");
    team.set_token("dummy-wrong");
    assert!(!test(&team, &[]).0);
    team.start(&[APP]);
    ["repositories", "people"].iter().for_each(|list| _ = team.bench.run(&["super", "list", list]));
    // Two processes ask for the pull request at once, so one is refused.
    (0..2).for_each(|_| app.trap(Call::Pull, Trap::HoldBefore));
    app.issue("ana", "@kit mend it");
    team.github.wait_for_catch(1);
    kill(&team);
    team.bench.run(&["super", "on"]);
    team.github.wait_for_catch(2);
    team.github.release(true);
    team.delivered(1, 1);
    let pull = app.our_pull();
    team.github.world().limit = Some(Limit::Secondary(2));
    app.review(pull.number, "wes", "COMMENTED", "", &["APPEND"]);
    team.delivered(1, 2);
    app.checks(pull.head(), &[("deploy", false, "success"), ("unit", true, "failure")]);
    team.delivered(1, 3);
    for (count, forbidden) in [(4, None), (5, Some("check-runs"))] {
        team.github.world().forbidden = forbidden;
        app.failed_job(pull.head(), &format!("job {count}"), "it has failed");
        team.delivered(1, count);
    }
    app.merge(&pull);
    team.bench.ticket(1, "done");

    let mut calls = team.github.world().exchanges.clone();
    calls.retain(|call| call.path != "/graphql");
    let statuses: BTreeSet<u16> = calls.iter().map(|call| call.status).collect();
    assert_eq!(Vec::from_iter(statuses), [200, 201, 302, 304, 401, 403, 422]);
    let check = |description: &str, calls: &Value| -> Value {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/superagent/fixtures/openapi.cjs");
        let tools = std::env::var_os("SUPERTERM_TEST_TOOLS").unwrap();
        let mut node = team.bench.command("node");
        node.args([script, description])
            .env("NODE_PATH", Path::new(&tools).join("services/node_modules"));
        let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        node.stdin.take().unwrap().write_all(calls.to_string().as_bytes()).unwrap();
        serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap()
    };
    for description in ["api.github.com", "ghes-3.19"] {
        let found = check(description, &json!(calls));
        assert_eq!(found["faults"], json!([]), "{description}");
        assert_eq!(found["operations"].as_array().unwrap().len(), 22, "{found}");
    }

    let mut spoiled = calls.into_iter().find(|call| call.status == 201).unwrap();
    spoiled.response["head"]["sha"] = json!(7);
    assert!(
        check("api.github.com", &json!([spoiled]))["faults"][0].to_string().contains("head/sha")
    );
}

#[test]
fn escape_sequences_in_what_a_source_offers_are_only_shown() {
    let team = Team::new();
    team.set_token(TOKEN);
    team.github.repository(APP);
    team.github.world().permissions.insert(HOSTILE.into(), "write");
    expect_inert_command(&team.bench, &["super", "list", "people"]);
    expect_inert_command(&team.bench, &["super", "list", "people", "--json"]);
    let screen = team.bench.attach_sized(160, 40);
    screen.palette("super pick people");
    screen.see(DISARMED);
    expect_inert(&screen.output());
}
