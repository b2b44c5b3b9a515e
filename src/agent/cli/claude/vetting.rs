//! Holds a run's promises against the organisation's settings, as Claude Code itself reports them:
//! from files, a device profile or a server. No prompt is sent before that, and each turn asks again.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::catalog::Agent;
use crate::agent::headless::message::{Unreadable, read};
use crate::agent::headless::{OrEmpty, Outbox, Signal, Spec, failure};
use crate::protocol::run::{Cause, Event, Failure, Permission};

/// Our two requests, each of which is also its own id.
const SETTINGS: &str = "get_settings";
const SERVERS: &str = "mcp_status";

/// Claude Code's name for all that the organisation sets.
const POLICY: &str = "policySettings";
const ONLY_ITS_RULES: &str = "allowManagedPermissionRulesOnly";

#[derive(Deserialize)]
struct Settings {
    sources: Vec<Source>,
}

#[derive(Deserialize)]
struct Source {
    source: String,
    settings: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Servers {
    mcp_servers: Vec<Server>,
}

#[derive(Deserialize)]
struct Server {
    name: String,
    status: String,
    #[serde(default)]
    scope: String,
}

/// What a run counts on.
#[derive(Default)]
pub struct Reliance {
    /// The MCP servers that it was started with.
    pub servers: Vec<String>,
    /// Whether our permission rules hold its tools.
    pub rules: bool,
    /// The variables that hold its shell.
    pub variables: &'static [&'static str],
    /// The folders that its file tools must keep to, its directory first. Empty where none apply.
    pub folders: Vec<PathBuf>,
}

pub struct Vetting {
    agent: Agent,
    permission: Permission,
    needs_commands: bool,
    needs_servers: bool,
    reliance: Reliance,
    /// Null where there is none.
    policy: Value,
    is_ready: bool,
    has_failed: bool,
    /// Why it goes without our tools, until the user has been told.
    notice: Option<String>,
}

impl Vetting {
    pub fn new(spec: &Spec, reliance: Reliance) -> Self {
        Self {
            agent: spec.agent.clone(),
            permission: spec.permission,
            needs_commands: spec.needs_commands && spec.permission != Permission::ReadOnly,
            needs_servers: spec.needs_servers(),
            reliance,
            policy: Value::Null,
            is_ready: false,
            has_failed: false,
            notice: None,
        }
    }

    /// Goes on without our MCP `server`, which `setting` forbids, or fails if the run needs it.
    pub fn do_without(&mut self, server: &str, setting: &str) -> Result<(), Failure> {
        let reason = format!("do not allow the tools of superterm's MCP server `{server}`");
        let failure = self.refusal(&reason, setting);
        if self.needs_servers {
            return Err(failure);
        }
        self.notice = Some(failure.message + " The run goes on without them.");
        Ok(())
    }

    pub fn ask(&self, out: &mut Outbox) {
        out.send(request(SETTINGS));
    }

    /// Takes a line from Claude Code, and says whether that leaves nothing to do about it.
    pub fn receive(&mut self, message: &Value, out: &mut Outbox) -> Result<bool, Unreadable> {
        let answer = &message["response"]["response"];
        let verdict = match (message["type"].text(), message["response"]["request_id"].text()) {
            ("control_response", SETTINGS) => {
                let Settings { sources } = read("its settings", answer)?;
                let policy = sources.into_iter().find(|it| it.source == POLICY);
                self.policy = policy.map(|it| it.settings).unwrap_or_default();
                let verdict = self.judge_settings();
                if verdict.is_ok() && (self.needs_servers || !self.policy.is_null()) {
                    out.send(request(SERVERS));
                    return Ok(true);
                }
                verdict
            }
            ("control_response", SERVERS) => {
                self.judge_servers(&read::<Servers>("its MCP servers", answer)?.mcp_servers)
            }
            ("system", _) if self.is_ready && message["subtype"] == "init" => {
                self.ask(out);
                return Ok(false);
            }
            ("system", _) if message["subtype"] == "hook_response" => self.judge_hook(message),
            ("control_request", _)
                if self.has_failed
                    || self.permission == Permission::Full && needs_person(message) =>
            {
                deny(message, out);
                return Ok(true);
            }
            _ => return Ok(false),
        };
        match verdict {
            Err(failure) => {
                self.has_failed = true;
                out.signal(Signal::Fatal(failure));
            }
            Ok(()) if message["type"] == "system" || self.has_failed => {}
            Ok(()) if std::mem::replace(&mut self.is_ready, true) => {}
            Ok(()) => {
                out.signals
                    .extend(self.notice.take().map(|text| Signal::Report(Event::Notice { text })));
                out.signal(Signal::Ready);
            }
        }
        Ok(true)
    }

    fn judge_settings(&self) -> Result<(), Failure> {
        let Reliance { rules, variables, folders, .. } = &self.reliance;
        let permissions = &self.policy["permissions"];
        let has_only_its_rules = self.policy[ONLY_ITS_RULES] == true;
        let refuse = |reason: &str, setting: &str| Err(self.refusal(reason, setting));
        if self.permission == Permission::Full {
            let reason = "do not allow what `full` does, which is to approve every step unasked";
            if permissions["disableBypassPermissionsMode"] == "disable" {
                return refuse(reason, "disableBypassPermissionsMode");
            } else if has_only_its_rules {
                return refuse(reason, ONLY_ITS_RULES);
            }
        }
        if *rules && has_only_its_rules {
            return refuse(
                &format!("drop the rules that hold it to `{}`", self.permission),
                ONLY_ITS_RULES,
            );
        }
        if let Some(name) = variables.iter().find(|name| !self.policy["env"][**name].is_null()) {
            return refuse("replace a variable by which superterm confines its commands", name);
        }
        let mut added = permissions["additionalDirectories"].list().iter().map(OrEmpty::text);
        if let Some(folder) = added.find(|it| !folders.is_empty() && !is_inside(it, folders)) {
            let reason = format!("open {folder} to its file tools, and this run may not use that");
            return refuse(&reason, "additionalDirectories");
        }
        match self.rule_against(|rule| ["Bash", "Bash(*)", "*"].contains(&rule)) {
            Some(rule) if self.needs_commands => refuse("let it run no command unasked", &rule),
            _ => Ok(()),
        }
    }

    /// Only the organisation's hooks run, and Claude Code passes over one that fails. Our confinement
    /// must not take a check of theirs away like that. An exit code of 2 is a hook's own refusal.
    fn judge_hook(&self, hook: &Value) -> Result<(), Failure> {
        let is_confined = !self.reliance.variables.is_empty();
        if !is_confined || hook["outcome"] != "error" || hook["exit_code"] == 2 {
            return Ok(());
        }
        let what = format!("{}: {:.300}", hook["hook_name"].text(), hook["stderr"].text().trim());
        let remedy =
            "Open what it needs with `readable_paths`, `writable_paths` or `allowed_hosts`.";
        let failure = self.refusal("have a hook that failed while it was confined", &what);
        Err(Failure { remedy: remedy.into(), ..failure })
    }

    fn judge_servers(&mut self, found: &[Server]) -> Result<(), Failure> {
        let is_theirs = |server: &&Server| ["enterprise", "managed"].contains(&&*server.scope);
        if let Some(server) =
            found.iter().find(is_theirs).filter(|_| self.permission != Permission::Full)
        {
            let reason = format!("add an MCP server that `{}` cannot hold", self.permission);
            return Err(self.refusal(&reason, &server.name));
        }
        for name in self.reliance.servers.clone() {
            let server = found.iter().find(|server| server.name == name);
            let is_missing = server.is_none_or(|it| ["failed", "disabled"].contains(&&*it.status));
            let has_lists = ["allowedMcpServers", "deniedMcpServers"]
                .iter()
                .any(|it| self.policy[it].is_array());
            if server.is_none() && has_lists {
                self.do_without(&name, "allowedMcpServers or deniedMcpServers")?;
            } else if let Some(rule) = self.rule_against_server(&name) {
                self.do_without(&name, &rule)?;
            } else if is_missing && self.needs_servers {
                let message =
                    format!("{} did not start superterm's MCP server `{name}`", self.agent.title);
                return Err(failure::new(&self.agent, Cause::Crash, message));
            }
        }
        Ok(())
    }

    fn rule_against_server(&self, name: &str) -> Option<String> {
        let (whole, tools) = (format!("mcp__{name}"), format!("mcp__{name}__"));
        let covers_all = |rule: &str| {
            rule == whole || rule.strip_suffix('*').is_some_and(|it| tools.starts_with(it))
        };
        let is_allowed = self.policy[ONLY_ITS_RULES] != true
            || self.policy["permissions"]["allow"]
                .list()
                .iter()
                .any(|rule| covers_all(rule.text()));
        let against = self.rule_against(|rule| covers_all(rule) || rule.starts_with(&tools));
        against.or((!is_allowed).then(|| ONLY_ITS_RULES.into()))
    }

    /// The first rule that `applies`, among those that deny something or have it asked about.
    fn rule_against(&self, applies: impl Fn(&str) -> bool) -> Option<String> {
        ["deny", "ask"].into_iter().find_map(|list| {
            let mut rules = self.policy["permissions"][list].list().iter().map(OrEmpty::text);
            rules.find(|rule| applies(rule)).map(|rule| format!("{list}: {rule}"))
        })
    }

    fn refusal(&self, reason: &str, setting: &str) -> Failure {
        let title = &self.agent.title;
        let message = format!("Your organisation's settings for {title} {reason} ({setting}).");
        failure::new(&self.agent, Cause::Policy, message)
    }
}

/// Whether a rule of the organisation's wants a person to answer this `request`.
pub fn needs_person(request: &Value) -> bool {
    request["request"]["decision_reason_rule_source"] == POLICY
}

fn request(kind: &str) -> Value {
    json!({"type": "control_request", "request_id": kind, "request": {"subtype": kind}})
}

fn deny(request: &Value, out: &mut Outbox) {
    let response = json!({
        "behavior": "deny", "message": "The organisation's rules want a person to approve this.",
    });
    out.send(json!({"type": "control_response", "response": {
        "subtype": "success", "request_id": request["request_id"], "response": response,
    }}));
    let Value::String(tool) = &request["request"]["tool_name"] else { return };
    out.report(Event::ApprovalDenied {
        tool: tool.clone(),
        input: request["request"]["input"].clone(),
    });
}

fn is_inside(added: &str, folders: &[PathBuf]) -> bool {
    let is_plain = !added.starts_with('~')
        && Path::new(added).components().all(|it| it != Component::ParentDir);
    is_plain && folders.iter().any(|folder| folders[0].join(added).starts_with(folder))
}
