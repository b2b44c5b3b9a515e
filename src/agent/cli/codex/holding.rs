//! How Codex is held to `read-only` or `workspace`.
//!
//! Its own sandbox denies builds their loopback and sockets, and does not start everywhere. So it
//! is used only where superterm cannot confine.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::agent::confine::{Access, Network, Policy};
use crate::agent::headless::{MCP_CALL_LIMIT, OrEmpty, Site, files, hold, tools};
use crate::protocol::run::{Confinement, Permission};

/// The file in Codex's home that says where it runs commands, and our only entry in it.
pub const ENVIRONMENTS: &str = "environments.toml";
pub const ENVIRONMENT: &str = "superterm";
pub const PROFILE: &str = "superterm-run";

/// The features that give Codex tools of its own.
const TOOL_FEATURES: [&str; 7] = [
    "shell_tool",
    "unified_exec",
    "view_image",
    "multi_agent",
    "goals",
    "sleep_tool",
    "tool_suggest",
];
/// Those whose tools work in Codex's own process, and the copy of the user's login shell, which
/// would bring back their keys.
const UNHELD_FEATURES: [&str; 4] =
    ["image_generation", "browser_use", "computer_use", "shell_snapshot"];

/// Run by Codex, it starts the very same binary, whichever wrapper started that.
const EXEC_SERVER: &str =
    r#""$(readlink /proc/$PPID/exe || /bin/ps -o comm= -p $PPID)" exec-server --listen stdio"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    /// The permission is `full`.
    None,
    /// Its commands, file tools and MCP servers run in a confined `codex exec-server`, and it has
    /// nowhere else to run them.
    ExecServer,
    /// Its own tools are off, and it has ours if any. This is for a login in the keyring, which
    /// works only in the user's own home, and for a system where no sandbox starts.
    OurTools,
    /// Its own sandbox, set by [`PROFILE`] or by the plain mode.
    Sandbox { has_profile: bool },
}

/// Chooses, and writes what the choice needs. `program` starts Codex, with `home` as its home.
pub fn arrange(
    site: &mut Site,
    program: &[OsString],
    home: &Path,
    config: &mut Value,
) -> Result<Holding> {
    let is_home_private = *home != site.real_home()?;
    if !site.spec.own_tools {
        return Ok(without_tools(site, config));
    }
    if site.survey.is_some() {
        return sandbox_on_host(site, is_home_private, config);
    }
    // A search would be a way out for what a Worker has read.
    if site.spec.grant.closes_home && site.spec.grant.network != Network::Open {
        config["web_search"] = "disabled".into();
    }
    disable(site, &UNHELD_FEATURES);
    config["allow_login_shell"] = false.into();
    // The skills that come with Codex are unpacked here, unless the user has a folder for them.
    if is_home_private {
        fs::create_dir_all(home.join("skills"))?;
        site.open(&home.join("skills"))?;
    }
    site.open(&installation(Path::new(&program[0])))?;

    if is_home_private && site.confiner().is_some() {
        exec_server(site, home, config)
    } else if is_home_private && sandbox_starts(site, program) {
        sandbox(site, config)
    } else {
        our_tools(site, config)
    }
}

impl Holding {
    pub fn confinement(self, site: &Site) -> Confinement {
        match self {
            Self::ExecServer => Confinement::System,
            Self::Sandbox { .. } => Confinement::Sandbox,
            Self::None | Self::OurTools => site.confinement(),
        }
    }

    /// What the model is told in the place of Codex's own words on its sandbox.
    pub fn advice(self, site: &Site) -> String {
        match (self, site.policy()) {
            (Self::ExecServer, Some(policy)) => format!(
                "# This run\n\n{} No command can be escalated. If the work needs more, say so.\n\n",
                policy.describe()
            ),
            (Self::OurTools, Some(_)) if site.spec.own_tools => format!(
                "# This run\n\nYour own shell and apply_patch are off. Use the tools of the MCP \
                 server `{}` for files and commands.\n\n",
                tools::SERVER
            ),
            _ => String::new(),
        }
    }
}

fn disable(site: &mut Site, features: &[&str]) {
    for feature in features {
        site.option("--disable", feature);
    }
}

/// What Codex runs from: its file, or for npm the folder that also has its package for this system.
fn installation(program: &Path) -> PathBuf {
    let real = program.canonicalize().unwrap_or_else(|_| program.into());
    let modules = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    modules.unwrap_or(&real).into()
}

/// The user's rules for commands' variables, less every key. Codex sets its listed variables after
/// any confinement has begun, and a setting of the user's can be emptied but not removed.
/// None if they can stay as they are.
pub fn variables(site: &Site) -> Result<Option<Value>> {
    let user = json!(site.read_toml(&site.real_home()?.join("config.toml"))?);
    let user = &user["shell_environment_policy"];
    let is_key = |name: &str, value: &str| {
        (site.spec.withholds)(name, value)
            || site.policy().is_some_and(|it| it.withholds(name.as_ref(), value.as_ref()))
    };
    let set = user["set"].as_object().into_iter().flatten();
    let keys = set.filter(|(name, value)| is_key(name, value.text()));
    let emptied: Map<_, _> = keys.map(|(name, _)| (name.clone(), "".into())).collect();
    let Some(policy) = site.policy() else {
        return Ok((!emptied.is_empty()).then(|| json!({"set": emptied})));
    };
    let mut excluded = user["exclude"].list().to_vec();
    excluded.extend(hold::withheld(site, policy).iter().map(|name| name.to_string_lossy().into()));
    Ok(Some(json!({"exclude": excluded, "set": emptied})))
}

fn exec_server(site: &mut Site, home: &Path, config: &mut Value) -> Result<Holding> {
    site.open_channels()?;
    let mut words = hold::prefix(site)?.words;
    let own_home = site.scratch.join("codex");
    fs::create_dir_all(&own_home)?;
    words.push(hold::assignment("CODEX_HOME", own_home));
    let script = site.state.join("codex-exec-server");
    files::write_script(&script, &words, EXEC_SERVER)?;

    let environments = json!({
        "default": ENVIRONMENT, "include_local": false,
        "environments": [{"id": ENVIRONMENT, "program": script.to_string_lossy(), "initialize_timeout_sec": 60}],
    });
    files::write(&home.join(ENVIRONMENTS), toml::to_string(&environments)?)?;
    for server in &site.spec.mcp_servers {
        let entry = &mut config["mcp_servers"][&server.name];
        entry["environment_id"] = ENVIRONMENT.into();
        entry["cwd"] = site.directory.to_string_lossy().into();
    }
    config["include_permissions_instructions"] = false.into();
    Ok(Holding::ExecServer)
}

fn without_tools(site: &mut Site, config: &mut Value) -> Holding {
    disable(site, &UNHELD_FEATURES);
    disable(site, &TOOL_FEATURES);
    // The newer models have sub-agents without that feature.
    config["agents"]["enabled"] = false.into();
    config["web_search"] = "disabled".into();
    Holding::OurTools
}

fn our_tools(site: &mut Site, config: &mut Value) -> Result<Holding> {
    disable(site, &TOOL_FEATURES);
    config["include_permissions_instructions"] = false.into();
    let prefix = hold::prefix(site)?;
    if let Some(server) = tools::server(site, &prefix)? {
        let unasked =
            tools::unasked(&prefix).map(|it| (it.into(), json!({"approval_mode": "approve"})));
        config["mcp_servers"][&server.name] = json!({
            "enabled": true, "required": true, "command": server.command, "args": server.args,
            // Codex passes a server only the variables that are named.
            "env_vars": site.env.keys().filter_map(|name| name.to_str()).collect::<Vec<_>>(),
            "default_tools_approval_mode": "prompt", "tools": unasked.collect::<Map<_, _>>(),
            "tool_timeout_sec": MCP_CALL_LIMIT.as_secs(),
        });
    }
    Ok(Holding::OurTools)
}

fn sandbox_starts(site: &Site, program: &[OsString]) -> bool {
    let mut trial = Command::new(&program[0]);
    trial.args(&program[1..]).args(["sandbox", "--", "/bin/sh", "-c", ":"]);
    trial.current_dir(&site.scratch).env_clear().envs(&site.env);
    trial.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    trial.status().is_ok_and(|status| status.success())
}

fn sandbox(site: &mut Site, config: &mut Value) -> Result<Holding> {
    hold::open_cli_files(site)?;
    if let Some(policy) = site.policy() {
        config["permissions"] = profile(site, entries(policy));
    }
    Ok(Holding::Sandbox { has_profile: true })
}

fn sandbox_on_host(site: &Site, is_home_private: bool, config: &mut Value) -> Result<Holding> {
    // Once any path is denied, Codex keeps what a rule allows inside the sandbox.
    let rules = site.real_home()?.join("rules");
    let has_profile = !is_home_private && site.exists(&rules);
    if has_profile {
        config["permissions"] = profile(site, [(rules.as_path(), Access::Closed)]);
    } else {
        config["sandbox_workspace_write"] = json!({
            "writable_roots": [],
            "exclude_slash_tmp": true,
            "exclude_tmpdir_env_var": false,
            // The network switch also opens sockets, ours among them.
            "network_access": false,
        });
    }
    Ok(Holding::Sandbox { has_profile })
}

/// The policy's rules less those that the sandbox cannot mount: for what is missing, for a link,
/// and for what is closed already.
fn entries(policy: &Policy) -> impl Iterator<Item = (&Path, Access)> {
    policy.rules().filter(|(path, access)| {
        let is_needless = *access != Access::Write
            && path.parent().is_some_and(|parent| policy.access(parent) == *access);
        path.exists() && !path.is_symlink() && !is_needless
    })
}

fn profile<'a>(site: &Site, rules: impl IntoIterator<Item = (&'a Path, Access)>) -> Value {
    let entry = |(path, access): (&Path, Access)| {
        let word = match access {
            Access::Closed => "deny",
            Access::Read => "read",
            Access::Write => "write",
        };
        (path.to_string_lossy().into_owned(), word.into())
    };
    let mut files: Map<_, _> = rules.into_iter().map(entry).collect();
    files.insert(":slash_tmp".into(), "read".into());
    let base =
        if site.spec.permission == Permission::ReadOnly { ":read-only" } else { ":workspace" };
    json!({PROFILE: {"extends": base, "filesystem": files, "network": {"enabled": false}}})
}
