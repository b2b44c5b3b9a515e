//! Runs and confined commands behind the user's SOCKS proxy.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::json;
use superterm::agent::confine::{Confiner, Grant, Network, relay_socks};
use superterm::protocol::run::Permission;

use crate::harness::{Bench, UNTESTED};
use crate::socks::{LOGIN, Socks, Way};
use crate::support::means::{LANDLOCK, NAMESPACES, needing};
use crate::support::model::Model;
use crate::support::router::{report, route};
use crate::support::{BINARY, Sandbox, Workbench};

/// A name that only the proxy knows.
const HOST: &str = "model.test";
const BY_NAME: Way = Way { scheme: "socks5h", host: HOST, is_setting: true };
/// Prints the answers to its arguments, which it asks of the proxy in its variables.
const FETCH: &str = r#"
const { hostname, port } = new URL(process.env.http_proxy);
for (const path of process.argv.slice(2))
  require("http").get({ hostname, port, path }, it => it.on("data", text => console.log(`${text}`)));
"#;

fn port_of(url: &str) -> &str {
    url.rsplit(':').next().unwrap()
}

fn the_router_and_a_worker_reach_their_model(cli: &str) {
    needing(NAMESPACES);
    let sandbox = Sandbox::new().with_agents().with_model_at(HOST);
    sandbox.write("project/fetch.js", FETCH);
    let bench = Bench::within(Workbench::within(sandbox)).in_git();
    let url = bench.model().url();
    let (socks, port) = (Socks::start(BY_NAME, &url), port_of(&url));
    bench.model().answer_with(route);
    bench.model().serve_json("/listed", json!("fetched"));
    bench.configure(&format!(
        "allowed_hosts = ['{HOST}:{port}']\n[super]\nrouter = '{cli}'\nworker = '{cli}'\n{}",
        socks.setting()
    ));
    bench.run(&["super", "on"]);

    let fetch =
        format!("node fetch.js http://{HOST}:{port}/listed http://other.test:{port}/unlisted");
    let request = format!("@@sh env > variables; {fetch} > answers@@ {}", report("done"));
    assert_eq!(bench.send(&["--wait", &request]), format!("Router: done{UNTESTED}"));
    socks.expect_carried(&["POST /v1/", "GET /listed"]);

    let ticket = bench.ticket(1, "review");
    let read = |name| bench.read(Path::new(ticket["directory"].as_str().unwrap()).join(name));
    let (answers, variables) = (read("answers"), read("variables"));
    assert!(answers.contains("fetched") && answers.contains("allowed_hosts"), "{answers}");
    assert!(!socks.has_carried("/unlisted"));
    assert!(variables.contains("HTTPS_PROXY=http://127.0.0.1:"), "{variables}");
    assert!(!variables.contains(LOGIN[1]) && !variables.contains("@127.0.0.1"), "{variables}");
}

crate::for_each_agent!(the_router_and_a_worker_reach_their_model);

/// A server that answers `/listed`.
fn server() -> Model {
    let server = Model::start();
    server.serve_json("/listed", json!("fetched"));
    server
}

/// What a confined command that may reach `target` gets from there, with these variables set.
fn fetch_confined(target: &str, variables: &[(&str, &str)]) -> String {
    let mut sandbox = Sandbox::new().with_tools();
    variables.iter().for_each(|(name, value)| sandbox.set(name, value));
    sandbox.write("project/fetch.js", FETCH);
    let env = sandbox.env().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let grant = Grant { network: Network::Closed, hosts: vec![target.into()], ..Grant::default() };
    let (project, means) = (sandbox.project(), needing(NAMESPACES));
    let confiner =
        Confiner::new(&project, Permission::Workspace, &grant, &env, means, BINARY.as_ref());
    let confiner = confiner.unwrap();
    let words = [confiner.supervision(), confiner.prefix().unwrap()].concat();
    let mut command = sandbox.command(&words[0]);
    command.args(&words[1..]).args(["node", "fetch.js", &format!("http://{target}/listed")]);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs Node; run tests/run"]
fn confined_commands_go_through_a_socks_proxy_in_any_variable() {
    let server = server();
    let url = server.url();
    // The server is not at this address, so that only the proxy leads there.
    let address = "127.0.0.2";
    for (variable, scheme, host) in [
        ("HTTPS_PROXY", "socks5", address),
        ("https_proxy", "socks5h", HOST),
        ("ALL_PROXY", "socks5h", HOST),
        ("all_proxy", "socks4", address),
        ("HTTP_PROXY", "socks4a", HOST),
        ("http_proxy", "socks5", address),
    ] {
        let socks = Socks::start(Way { scheme, host, is_setting: false }, &url);
        let target = format!("{host}:{}", port_of(&url));
        let answer = fetch_confined(&target, &[(variable, &socks.url())]);
        assert!(answer.contains("fetched"), "{variable}, {scheme}: {answer}");
        socks.expect_carried(&["GET /listed"]);
    }
}

#[test]
#[ignore = "needs Node; run tests/run"]
fn only_no_proxy_leads_around_a_proxy_that_cannot_be_used() {
    let server = server();
    let url = server.url();
    // It leads to the server directly, but is not one of the names that always do.
    let host = "0.0.0.0";
    let target = format!("{host}:{}", port_of(&url));
    let socks = Socks::start(BY_NAME, &url);
    let wrong_login = socks.url().replace(LOGIN[1], "wrong");
    for (proxy, reason) in [
        ("gopher://127.0.0.1:9", "begins with gopher"),
        ("socks5://[", "not a URL"),
        (&wrong_login, "SOCKS error"),
    ] {
        let answer = fetch_confined(&target, &[("ALL_PROXY", proxy)]);
        assert!(answer.contains(reason), "{proxy}: {answer}");
    }
    for exceptions in [&format!("other.test, {host}"), "*"] {
        let answer =
            fetch_confined(&target, &[("ALL_PROXY", &wrong_login), ("NO_PROXY", exceptions)]);
        assert!(answer.contains("fetched"), "{exceptions}: {answer}");
    }
}

/// The stand-in is confined as a whole, so its variables are a CLI's.
#[test]
fn the_relay_takes_the_place_of_the_socks_login_and_needs_its_own() {
    let server = server();
    let url = server.url();
    for is_setting in [true, false] {
        let socks = Socks::start(Way { is_setting, ..BY_NAME }, &url);
        let bench = Bench::within(socks.workbench());
        bench.settings("", &socks.setting());
        bench.run(&["super", "on"]);
        bench.send(&["--wait", "PRY"]);
        let variables = bench.read(bench.heard(1, "PRY").join("environment"));
        assert!(!variables.contains(LOGIN[1]), "{variables}");
        let relay = variables.lines().find_map(|line| line.strip_prefix("HTTPS_PROXY="));
        let relay: Url = relay.unwrap().parse().unwrap();

        let ask = |password: Option<&str>| {
            let login =
                password.map(|it| BASE64_STANDARD.encode(format!("{}:{it}", relay.username())));
            let login = login.map(|it| format!("Proxy-Authorization: Basic {it}\r\n"));
            let target = format!("http://{HOST}:{}/listed", port_of(&url));
            let head = format!("GET {target} HTTP/1.1\r\n{}\r\n", login.unwrap_or_default());
            let mut stream = TcpStream::connect(&*relay.socket_addrs(|| None).unwrap()).unwrap();
            stream.write_all(head.as_bytes()).unwrap();
            let mut answer = String::new();
            stream.read_to_string(&mut answer).unwrap();
            answer
        };
        for password in [None, Some(""), Some("wrong")] {
            assert!(ask(password).starts_with("HTTP/1.1 407 "), "{password:?}");
        }
        assert!(!socks.has_carried("/listed"));
        assert!(ask(relay.password()).contains("fetched"));
        socks.expect_carried(&["GET /listed"]);
    }
}

#[test]
fn commands_get_the_relay_only_where_no_list_of_hosts_holds_them() {
    let mut sandbox = Sandbox::new();
    sandbox.set("ALL_PROXY", Socks::start(BY_NAME, &server().url()).url());
    let env = sandbox.env().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let (env, project) = (relay_socks(env), sandbox.project());
    let (name, relay) = env.iter().find(|(name, _)| *name == "HTTPS_PROXY").unwrap();
    for (means, network, is_withheld) in [
        (NAMESPACES, Network::Closed, true),
        (NAMESPACES, Network::Open, false),
        (LANDLOCK, Network::Closed, true),
    ] {
        let (means, grant) = (needing(means), Grant { network, ..Grant::default() });
        let confiner =
            Confiner::new(&project, Permission::Workspace, &grant, &env, means, BINARY.as_ref());
        assert_eq!(confiner.unwrap().policy().unwrap().withholds(name, relay), is_withheld);
    }
}
