//! The agents that can be launched: the built-in ones, with the user's changes and additions.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use rustix::fs::Access;

use super::cli::{self, Cli};
use crate::config::{AgentSettings, built_in_agents};

/// Holds a directory for each shim. Every session uses this name, so an outer one's are known too.
pub(super) const SHIMS: &str = "superterm-shims";

/// What an agent's command behaves as, and so how we learn its state and resume it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WiringKind {
    Shell,
    Cli(Cli),
    /// Run as it is. Its state is known only if it sends OSC 7501.
    Plain,
}

impl WiringKind {
    /// From a value of the `wiring` setting, which is checked as the config is read.
    fn named(name: &str) -> Self {
        match name {
            "shell" => Self::Shell,
            name => cli::named(name).map_or(Self::Plain, Self::Cli),
        }
    }

    pub fn cli(self) -> Option<Cli> {
        match self {
            Self::Cli(cli) => Some(cli),
            Self::Shell | Self::Plain => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    /// In lower case.
    pub name: String,
    pub title: String,
    /// Empty for the user's own shell.
    pub command: Vec<String>,
    pub install: Option<String>,
    pub wiring: WiringKind,
    /// A command that speaks the Agent Client Protocol on stdio.
    pub acp: Option<Vec<String>>,
    /// Whether the launcher lists it even when it is not installed.
    pub featured: bool,
}

impl Agent {
    /// The real program on `path`, never one of our shims. `None` for the user's own shell.
    pub fn locate(&self, path: &OsStr) -> Option<PathBuf> {
        locate(self.command.first()?, path)
    }

    pub fn can_run_headless(&self) -> bool {
        self.acp.is_some() || self.wiring.cli().is_some()
    }

    pub fn is_installed(&self, path: &OsStr) -> bool {
        self.command.is_empty() || self.locate(path).is_some()
    }

    /// The error for an agent that [`Agent::locate`] does not find.
    pub fn missing(&self) -> anyhow::Error {
        let program = self.command.first().unwrap_or(&self.name);
        let advice = self.install.as_ref().map(|how| format!("; install it with: {how}"));
        anyhow!(
            "{} is not installed (`{program}` not found){}",
            self.title,
            advice.unwrap_or_default()
        )
    }

    fn named(name: &str) -> Self {
        Self {
            name: name.to_lowercase(),
            title: name.to_owned(),
            command: vec![name.to_owned()],
            install: None,
            wiring: WiringKind::Plain,
            acp: None,
            featured: true,
        }
    }

    fn apply(&mut self, settings: AgentSettings) {
        let AgentSettings { title, command, install, wiring, acp, featured, enabled: _ } = settings;
        let wiring = wiring.as_deref().map(WiringKind::named);
        if wiring == Some(WiringKind::Shell) {
            self.command.clear();
        }
        if let Some(command) = command.filter(|words| !words.is_empty()) {
            self.command = command;
        }
        if let Some(title) = title {
            self.title = title;
        }
        self.install = install.or(self.install.take());
        self.wiring = wiring.unwrap_or(self.wiring);
        self.acp = acp.or(self.acp.take()).filter(|words| !words.is_empty());
        self.featured = featured.unwrap_or(self.featured);
    }
}

#[derive(Clone, Debug)]
pub struct Catalog {
    agents: Vec<Agent>,
}

impl Catalog {
    pub fn new(user: &BTreeMap<String, AgentSettings>) -> Self {
        let mut agents = built_in();
        for (name, settings) in user {
            match agents.iter_mut().find(|agent| agent.name == name.to_lowercase()) {
                Some(agent) => agent.apply(settings.clone()),
                None => agents.push(declared(name, settings, &agents)),
            }
        }
        for (name, _) in user.iter().filter(|(_, settings)| settings.enabled == Some(false)) {
            agents.retain(|agent| agent.name != name.to_lowercase() || agent.name == "shell");
        }
        Self { agents }
    }

    pub fn get(&self, name: &str) -> anyhow::Result<&Agent> {
        let wanted = name.to_lowercase();
        self.iter().find(|agent| agent.name == wanted).ok_or_else(|| {
            let known: Vec<_> = self.iter().map(|agent| agent.name.as_str()).collect();
            anyhow!("unknown agent {name:?}; the agents are {}", known.join(", "))
        })
    }

    /// The programs to look for on another machine.
    pub fn programs(&self) -> Vec<String> {
        self.iter().filter_map(|agent| agent.command.first().cloned()).collect()
    }

    /// The shell, and the agents that run one of these programs.
    pub fn among(&self, programs: &[String]) -> impl Iterator<Item = &Agent> {
        self.iter().filter(|agent| {
            agent.wiring == WiringKind::Shell
                || agent.command.first().is_some_and(|program| programs.contains(program))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter()
    }
}

fn built_in() -> Vec<Agent> {
    let agents = built_in_agents().into_iter().map(|(name, settings)| {
        let mut agent = Agent::named(&name);
        agent.apply(settings);
        agent
    });
    agents.collect()
}

/// A new agent that runs a known one's program is wired and installed like that one.
fn declared(name: &str, settings: &AgentSettings, known: &[Agent]) -> Agent {
    let mut agent = Agent::named(name);
    if let Some(program) = settings.acp.iter().flatten().next() {
        agent.command = vec![program.clone()];
    }
    let program = settings.command.iter().flatten().next().map(Path::new).and_then(Path::file_name);
    if let Some(base) = known.iter().find(|base| program == Some(OsStr::new(&base.name))) {
        agent.wiring = base.wiring;
        agent.install.clone_from(&base.install);
    }
    agent.apply(settings.clone());
    agent
}

pub(super) fn is_shim_dir(dir: &Path) -> bool {
    dir.parent().and_then(Path::file_name) == Some(OsStr::new(SHIMS))
}

pub fn locate(program: &str, path: &OsStr) -> Option<PathBuf> {
    let runnable =
        |file: &PathBuf| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok();
    if let Some(rest) = program.strip_prefix("~/") {
        return Some(std::env::home_dir()?.join(rest)).filter(runnable);
    }
    if program.contains('/') {
        return Some(PathBuf::from(program)).filter(runnable);
    }
    // An empty entry means the current directory; joining keeps a slash in the result.
    let dirs = std::env::split_paths(path).filter(|dir| !is_shim_dir(dir));
    dirs.map(|dir| if dir.as_os_str().is_empty() { ".".into() } else { dir })
        .map(|dir| dir.join(program))
        .find(runnable)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn catalog(settings: &str) -> Catalog {
        Catalog::new(&toml::from_str(settings).unwrap())
    }

    #[test]
    fn the_featured_agents_come_first_and_every_cli_can_be_installed() {
        let catalog = catalog("");
        let featured: Vec<_> = catalog.iter().take_while(|a| a.featured).map(|a| &a.name).collect();
        assert_eq!(featured, ["shell", "codex", "claude", "kimi", "pi"]);
        assert!(catalog.get("shell").unwrap().command.is_empty());
        assert!(
            catalog.iter().skip(1).all(|a| a.install.is_some() && a.command == [a.name.clone()])
        );
    }

    #[test]
    fn every_adapter_has_its_table_and_every_table_its_adapter() {
        let mut wired = Vec::new();
        for (name, settings) in built_in_agents() {
            if let Some(wiring) = settings.wiring.filter(|wiring| wiring != "shell") {
                assert_eq!(wiring, name);
                wired.push(name);
            }
        }
        let mut adapters = cli::names();
        wired.sort();
        adapters.sort();
        assert_eq!(wired, adapters, "assets/agents.toml and cli::ALL differ");
    }

    #[test]
    fn one_field_of_a_built_in_can_be_changed() {
        let catalog = catalog("Claude.command = ['claude', '--verbose']");
        let claude = catalog.get("CLAUDE").unwrap();
        assert_eq!(claude.command, ["claude", "--verbose"]);
        assert_eq!(claude.title, "Claude Code");
        assert_eq!(claude.wiring.cli().unwrap().profile().name, "claude");
    }

    #[test]
    fn any_agent_but_the_shell_can_be_turned_off() {
        let catalog = catalog("Claude.enabled = false\nshell.enabled = false\npi.enabled = true");
        let known = ["claude", "shell", "pi"].map(|name| catalog.get(name).is_ok());
        assert_eq!(known, [false, true, true]);
    }

    #[test]
    fn a_new_agent_is_wired_like_the_program_it_runs() {
        let catalog = catalog("opus.command = ['/opt/claude', '--model', 'opus']\ncrush = {}");
        assert_eq!(catalog.get("opus").unwrap().wiring.cli().unwrap().profile().name, "claude");
        let crush = catalog.get("crush").unwrap();
        assert_eq!((crush.wiring, &crush.command), (WiringKind::Plain, &vec!["crush".to_owned()]));
    }

    #[test]
    fn an_agent_declared_only_by_acp_is_found_by_that_program() {
        let catalog = catalog("mine.acp = ['tool', 'serve']");
        assert_eq!(catalog.get("mine").unwrap().command, ["tool"]);
    }

    #[test]
    fn an_unknown_name_is_given_with_the_known_ones() {
        let error = catalog("").get("clod").unwrap_err().to_string();
        assert!(error.contains("\"clod\"") && error.contains("codex, claude"), "{error}");
    }

    #[test]
    fn locating_skips_shims_and_files_that_cannot_run() {
        let root = tempfile::tempdir().unwrap();
        let dirs =
            [("superterm-shims/pi", 0o755), ("data", 0o644), ("bin", 0o755)].map(|(name, mode)| {
                let dir = root.path().join(name);
                fs::create_dir_all(&dir).unwrap();
                fs::write(dir.join("pi"), "").unwrap();
                fs::set_permissions(dir.join("pi"), fs::Permissions::from_mode(mode)).unwrap();
                dir
            });
        let pi = catalog("").get("pi").unwrap().clone();
        assert_eq!(pi.locate(&std::env::join_paths(&dirs).unwrap()), Some(dirs[2].join("pi")));
        assert_eq!(pi.locate(&std::env::join_paths(&dirs[..2]).unwrap()), None);
    }
}
