//! Points the four CLIs at the scripted model, past their first-run dialogs.

use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Sandbox;

const CLAUDE_KEY: &str = "sk-ant-dummy-00000000000000000000";
const CLAUDE_STATE: &str = "home/.claude.json";
const CODEX_CONFIG: &str = "home/.codex/config.toml";

/// Turn off updates, downloads and telemetry.
const QUIET: [&str; 6] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "KIMI_DISABLE_TELEMETRY",
    "KIMI_CODE_NO_AUTO_UPDATE",
    "PI_OFFLINE",
    "PI_SKIP_VERSION_CHECK",
];

pub fn configure(sandbox: &mut Sandbox, url: &str) {
    for name in QUIET {
        sandbox.set(name, "1");
    }
    claude(sandbox, url);
    codex(sandbox, url);
    kimi(sandbox, url);
    pi(sandbox, url);
}

fn claude(sandbox: &mut Sandbox, url: &str) {
    sandbox.set("ANTHROPIC_BASE_URL", url);
    sandbox.set("ANTHROPIC_API_KEY", CLAUDE_KEY);
    sandbox.set("CLAUDE_CODE_MAX_RETRIES", "0");
    let state = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [CLAUDE_KEY[CLAUDE_KEY.len() - 20..]], "rejected": []},
    });
    sandbox.write(CLAUDE_STATE, state.to_string());
}

fn codex(sandbox: &mut Sandbox, url: &str) {
    sandbox.set("MOCK_API_KEY", "dummy");
    let config = format!(
        r#"model = "m1"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[features]
plugins = false
apps = false
daemon_auto_start = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"#
    );
    sandbox.write(CODEX_CONFIG, config);
}

fn kimi(sandbox: &mut Sandbox, url: &str) {
    sandbox.set("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "1");
    let config = format!(
        r#"default_model = "mock/m1"
telemetry = false

[providers.mock]
type = "openai"
base_url = "{url}/v1"
api_key = "dummy"

[models]
"mock/m1" = {{ provider = "mock", model = "m1", max_context_size = 2000000 }}
"mock/m2" = {{ provider = "mock", model = "m2", max_context_size = 2000000 }}
"#
    );
    sandbox.write("home/.kimi-code/config.toml", config);
}

fn pi(sandbox: &Sandbox, url: &str) {
    let models = ["m1", "m2"].map(|id| json!({"id": id, "contextWindow": 2_000_000}));
    let provider = json!({
        "baseUrl": format!("{url}/v1"), "api": "openai-completions", "apiKey": "dummy", "models": models,
    });
    let settings =
        json!({"defaultProvider": "mock", "defaultModel": "m1", "retry": {"enabled": false}});
    sandbox
        .write("home/.pi/agent/models.json", json!({"providers": {"mock": provider}}).to_string());
    sandbox.write("home/.pi/agent/settings.json", settings.to_string());
}

pub fn trust(sandbox: &Sandbox, directory: &Path) {
    let path = directory.to_str().expect("UTF-8");

    let mut claude: Value = serde_json::from_str(&sandbox.read(CLAUDE_STATE)).unwrap();
    claude["projects"][path] = json!({"hasTrustDialogAccepted": true});
    sandbox.write(CLAUDE_STATE, claude.to_string());

    let codex = format!("\n[projects.{}]\ntrust_level = \"trusted\"\n", Value::from(path));
    sandbox.write(CODEX_CONFIG, sandbox.read(CODEX_CONFIG) + &codex);

    let name = directory.file_name().unwrap().to_string_lossy().to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let digest: String =
        Sha256::digest(path)[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    let record = format!("home/.kimi-code/workspace-trust/wd_{slug:.40}_{digest}");
    sandbox.write(record, json!({"root": path, "trustedAt": 1}).to_string());
}
