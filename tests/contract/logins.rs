//! The user's login: what a probe says of it, and that a run's refresh lands in the real file.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;
use sha2::{Digest, Sha256};
use superterm::agent::probe::{self, Login};
use superterm::protocol::run::Cause;
use superterm::run::Spec;

use crate::harness::*;
use crate::support::Sandbox;
use crate::support::sandbox::installed;

crate::for_each_agent!(
    an_expired_token_is_refreshed_into_the_real_file,
    a_probe_tells_version_login_and_models
);

fn a_probe_tells_version_login_and_models(cli: &str) {
    let mut sandbox = Sandbox::new().with_agents();
    let agent = agent(cli);
    let report = block_on(probe::inspect(&agent, &env(&sandbox)));
    let package = agent.install.as_deref().unwrap().rsplit(' ').next().unwrap();
    let pin = format!("{package}@{}\n", report.version.as_deref().unwrap());
    assert!(sandbox.read(installed("agents/npm.txt")).contains(&pin), "{pin}");
    assert_eq!((report.installed, report.login), (true, Login::Yes));
    let model = if cli == "codex" { "m1" } else { other_model(cli).0 };
    assert!(report.models.iter().any(|known| known == model), "{report:?}");
    assert!(sandbox.model().requests().is_empty());

    // A separate config has no login yet. Codex would then try its maker's servers for a turn.
    sandbox.unset("ANTHROPIC_API_KEY");
    let mut env = env(&sandbox);
    env.extend(probe::separate_config(&sandbox.root().join("separate")).unwrap());
    assert_eq!(block_on(probe::inspect(&agent, &env)).login, Login::No);
    if cli != "codex" {
        let failure = Run::asked(Spec { env, ..spec(&sandbox, cli) }, Some("hello")).failure();
        assert_eq!(failure.cause, Cause::Login, "{failure:?}");
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_keeps_a_login_that_is_in_its_settings() {
    let mut sandbox = Sandbox::new().with_agents();
    sandbox.unset("ANTHROPIC_API_KEY");
    let settings = json!({"env": {"ANTHROPIC_AUTH_TOKEN": "from-settings"}, "model": "haiku"});
    sandbox.write("home/.claude/settings.json", settings.to_string());
    Run::start(spec(&sandbox, "claude")).ask("hello");
    let request = request_with(&sandbox, "hello");
    assert_eq!(request.headers["authorization"], "Bearer from-settings");
    assert!(request.model().contains("haiku"));
}

fn an_expired_token_is_refreshed_into_the_real_file(cli: &str) {
    let mut sandbox = Sandbox::new().with_agents();
    let fresh = token(4_000_000_000);
    let grant = json!({
        "access_token": fresh, "refresh_token": "NEW-REFRESH", "id_token": fresh,
        "expires_in": 36000, "token_type": "Bearer", "scope": "user:inference",
    });
    for path in ["/v1/oauth/token", "/api/oauth/token"] {
        sandbox.model().serve_json(path, grant.clone());
    }
    let mut proxy = (cli == "claude").then(|| start_proxy(&mut sandbox));
    let file = expire_login(&mut sandbox, cli);

    let mut run = Run::start(spec(&sandbox, cli));
    assert_eq!(run.ask("hello @@say in@@"), "in");
    run.finish();
    assert_eq!(request_with(&sandbox, "hello").headers["authorization"], format!("Bearer {fresh}"));
    assert!(sandbox.read(&file).contains("NEW-REFRESH"));
    let copies = sandbox
        .command("rg")
        .args(["-uuul", "(OLD|NEW)-REFRESH"])
        .arg(sandbox.root())
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&copies.stdout).trim(),
        sandbox.root().join(file).to_str().unwrap()
    );
    if let Some(proxy) = &mut proxy {
        proxy.wait().unwrap();
    }
}

/// A JSON web token with no signature, since Codex reads the expiry from it.
pub fn token(expiry: u64) -> String {
    let account = json!({"chatgpt_account_id": "dummy", "chatgpt_plan_type": "plus"});
    let claims = json!({"exp": expiry, "https://api.openai.com/auth": account});
    format!("e30.{}.none", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// Swaps the CLI's API key for a subscription whose token has expired. Gives the token's file.
pub fn expire_login(sandbox: &mut Sandbox, cli: &str) -> String {
    let (url, old) = (sandbox.model().url(), token(1));
    sandbox.unset("ANTHROPIC_API_KEY");
    sandbox.set("KIMI_CODE_OAUTH_HOST", &url);
    sandbox.set("KIMI_CODE_BASE_URL", format!("{url}/v1"));
    sandbox.set("CODEX_REFRESH_TOKEN_URL_OVERRIDE", format!("{url}/v1/oauth/token"));
    let edit = |file: &str, from: &str, to: &str| {
        sandbox.write(file, sandbox.read(file).replace(from, to))
    };
    let (file, login) = match cli {
        "claude" => {
            let login = json!({"accessToken": old, "refreshToken": "OLD-REFRESH", "expiresAt": 1, "scopes": ["user:inference"]});
            ("home/.claude/.credentials.json".into(), json!({"claudeAiOauth": login}))
        }
        "codex" => {
            edit(
                "home/.codex/config.toml",
                r#"env_key = "MOCK_API_KEY""#,
                "requires_openai_auth = true",
            );
            edit(
                "home/.codex/config.toml",
                "[features]",
                &format!("chatgpt_base_url = '{url}'\n[features]"),
            );
            let account = json!({"id": "dummy", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"});
            sandbox.model().serve_json("/api/codex/accounts/check", json!({"accounts": [account]}));
            let tokens = json!({"id_token": old, "access_token": old, "refresh_token": "OLD-REFRESH", "account_id": "dummy"});
            (
                "home/.codex/auth.json".into(),
                json!({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}),
            )
        }
        "kimi" => {
            let digest = Sha256::digest(format!(r#"{{"oauthHost":"{url}","baseUrl":"{url}/v1"}}"#));
            let slot: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
            let oauth = format!(
                "oauth = {{ storage = 'file', key = 'oauth/kimi-code-env-{slot}', oauth_host = '{url}' }}"
            );
            edit("home/.kimi-code/config.toml", r#"api_key = "dummy""#, &oauth);
            let login = json!({"access_token": old, "refresh_token": "OLD-REFRESH", "expires_at": 1, "expires_in": 900});
            (format!("home/.kimi-code/credentials/kimi-code-env-{slot}.json"), login)
        }
        _ => {
            sandbox.write(
                "home/.pi/agent/models.json",
                json!({"providers": {"kimi-coding": {"baseUrl": url}}}).to_string(),
            );
            sandbox.write(
                "home/.pi/agent/settings.json",
                json!({"defaultProvider": "kimi-coding"}).to_string(),
            );
            let login =
                json!({"type": "oauth", "access": old, "refresh": "OLD-REFRESH", "expires": 1});
            ("home/.pi/agent/auth.json".into(), json!({"kimi-coding": login}))
        }
    };
    sandbox.write(&file, login.to_string());
    file
}

/// Claude's token endpoint has a fixed address, so a proxy on loopback plays it. The proxy exits
/// when its input closes.
fn start_proxy(sandbox: &mut Sandbox) -> Child {
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=scripted \
                   -addext subjectAltName=DNS:platform.claude.com,DNS:api.anthropic.com";
    let mut openssl = sandbox.command("openssl");
    assert!(
        openssl
            .args(request.split(' '))
            .current_dir(sandbox.root())
            .output()
            .unwrap()
            .status
            .success()
    );
    let url = sandbox.model().url();
    let mut node = sandbox.command("node");
    node.args([&fixture("proxy.mjs"), "key.pem", "cert.pem", url.rsplit(':').next().unwrap()]);
    let mut proxy = node
        .current_dir(sandbox.root())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let port = BufReader::new(proxy.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    sandbox.set("HTTPS_PROXY", format!("http://127.0.0.1:{port}"));
    sandbox.set("NO_PROXY", "127.0.0.1");
    sandbox.set("NODE_EXTRA_CA_CERTS", sandbox.root().join("cert.pem"));
    proxy
}
