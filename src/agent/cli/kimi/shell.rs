//! Puts our shell in the place of Kimi's under `full`, where that takes nothing from the user.

use std::path::Path;

use regex_automata::meta::Regex;
use serde_json::{Value, json};

use crate::agent::headless::{OrEmpty, files, tools};

const SHELL: &str = "Bash";
/// A plugin has one of these. The first counts.
const MANIFESTS: [&str; 2] = ["kimi.plugin.json", ".kimi-plugin/plugin.json"];

/// Turns Kimi's shell off and ours on. False, with no change, if the user has turned the shell off,
/// or has a rule or a hook for it, which would miss ours. `home` is the user's, with their plugins.
pub fn replace(config: &mut toml::Table, home: &Path) -> bool {
    let settings = json!(config);
    let hooks = [settings["hooks"].list(), &plugin_hooks(home)].concat();
    if has_rule(&settings["permission"]) || hooks.iter().any(is_hooked) {
        return false;
    }
    let mut table =
        config.get("tools").and_then(toml::Value::as_table).cloned().unwrap_or_default();
    let [mut enabled, mut disabled] = ["enabled", "disabled"]
        .map(|list| table.get(list).and_then(toml::Value::as_array).cloned().unwrap_or_default());
    let shell = toml::Value::from(SHELL);
    if disabled.contains(&shell) || !enabled.is_empty() && !enabled.contains(&shell) {
        return false;
    }
    if !enabled.is_empty() {
        enabled.push(format!("mcp__{}__*", tools::SERVER).into());
    }
    disabled.push(shell);
    table.extend([("enabled".into(), enabled.into()), ("disabled".into(), disabled.into())]);
    config.insert("tools".into(), table.into());
    true
}

/// Whether a rule denies a command or asks about one. Each list may also be a single rule.
fn has_rule(permission: &Value) -> bool {
    let rules = |name: &str| match &permission[name] {
        Value::Array(rules) => rules.as_slice(),
        rule => std::slice::from_ref(rule),
    };
    let mixed = rules("rules").iter().filter(|rule| rule["decision"] != "allow");
    mixed.chain(rules("deny")).chain(rules("ask")).any(|rule| {
        let pattern = rule["tool"].as_str().unwrap_or(rule["pattern"].text());
        let tool = pattern.split('(').next().unwrap_or_default().trim();
        // Kimi's globs can also have alternatives and negations, which are taken to match.
        tool.contains(['{', '|', '!', '@', '+'])
            || glob::Pattern::new(tool).ok().is_none_or(|glob| glob.matches(SHELL))
    })
}

/// Whether `hook` runs for the shell. One with no matcher does, and may look at the tool's name.
fn is_hooked(hook: &Value) -> bool {
    let event = hook["event"].text();
    (event.contains("ToolUse") || event.starts_with("Permission"))
        && Regex::new(hook["matcher"].text()).ok().is_none_or(|matcher| matcher.is_match(SHELL))
}

fn plugin_hooks(home: &Path) -> Vec<Value> {
    let read = |file: &Path| serde_json::from_str::<Value>(&files::read_text(file).ok()?).ok();
    let installed = read(&home.join("plugins/installed.json")).unwrap_or_default();
    let enabled = installed["plugins"].list().iter().filter(|plugin| plugin["enabled"] != false);
    let manifests = enabled.filter_map(|plugin| {
        MANIFESTS.iter().find_map(|name| read(&Path::new(plugin["root"].text()).join(name)))
    });
    manifests.flat_map(|manifest| manifest["hooks"].list().to_vec()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_replaced(config: &str, home: &Path) -> bool {
        let before: toml::Table = config.parse().unwrap();
        let mut after = before.clone();
        let is_replaced = replace(&mut after, home);
        assert_eq!(is_replaced, after != before);
        is_replaced
    }

    #[test]
    fn the_shell_stays_where_a_rule_or_a_hook_is_about_it() {
        let home = tempfile::tempdir().unwrap();
        for (config, wanted) in [
            ("", true),
            ("permission.rules = [{decision = 'deny', pattern = 'Bash(git push*)'}]", false),
            ("permission.rules = [{decision = 'allow', pattern = 'Bash'}]", true),
            ("permission.rules = [{decision = 'deny', pattern = 'Read(Bash)'}]", true),
            ("permission.ask = [{tool = 'Bash', match = 'rm *'}]", false),
            ("permission.deny = {pattern = '*(*secret*)'}", false),
            ("permission.deny = [{pattern = '{Bash,Write}'}]", false),
            ("hooks = [{event = 'PreToolUse', matcher = '^(Write|Bash)$'}]", false),
            ("hooks = [{event = 'PreToolUse', matcher = '^(?!Read)'}]", false),
            ("hooks = [{event = 'PostToolUse'}]", false),
            ("hooks = [{event = 'PreToolUse', matcher = 'Write'}, {event = 'Stop'}]", true),
            ("tools.disabled = ['Bash']", false),
        ] {
            assert_eq!(is_replaced(config, home.path()), wanted, "{config}");
        }
    }

    #[test]
    fn so_it_does_for_the_hook_of_a_plugin_that_is_on() {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().join("plugins/guard");
        std::fs::create_dir_all(&root).unwrap();
        let manifest = json!({"hooks": [{"event": "PreToolUse", "matcher": "Bash"}]});
        std::fs::write(root.join("kimi.plugin.json"), manifest.to_string()).unwrap();
        for is_on in [true, false] {
            let installed = json!({"plugins": [{"root": root, "enabled": is_on}]});
            std::fs::write(root.with_file_name("installed.json"), installed.to_string()).unwrap();
            assert_eq!(is_replaced("", home.path()), !is_on);
        }
    }
}
