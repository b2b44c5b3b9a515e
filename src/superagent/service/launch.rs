//! What the Router's and the Workers' runs have in common: a route, an environment and a channel.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::tools::{self, Role};
use super::{Jobs, Service};
use crate::agent::catalog::Catalog;
use crate::agent::confine::{Grant, Network};
use crate::agent::environment::{self, NewShell, OF_GIT_HOOK};
use crate::agent::{pane, probe};
use crate::config::Config;
use crate::daemon::Binary;
use crate::protocol::Route;
use crate::protocol::run::Event;
use crate::pty::process;
use crate::run::channel::Channel;
use crate::run::script::Script;
use crate::run::{self, Env, Handle, McpServer, Spec};
use crate::store::{Paths, SessionPaths};
use crate::superagent::model::Origin;
use crate::superagent::secrets::{Secret, redact};
use crate::superagent::source::lark;
use crate::superagent::switch::wait_until;
use crate::task::{Choice, Library};

/// They belong to whichever pane turned the switch on, or let a run speak as the user elsewhere.
const WITHHELD: [&str; 4] =
    ["SUPERTERM_SESSION", "SUPERTERM_SOCKET", "SUPERTERM_PANE", "SSH_AUTH_SOCK"];
const CREDENTIALS: [&str; 6] = [
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "LARK_APP_SECRET",
    "FEISHU_APP_SECRET",
];
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
/// A supervisor gives up after 10 s.
const ORPHAN_TIME: Duration = Duration::from_secs(12);

pub struct Launcher {
    env: Env,
    binary: Binary,
    channels: PathBuf,
    /// Held so that they are blanked out.
    _credentials: Vec<Secret>,
}

pub struct Process {
    pub handle: Handle,
    _channel: Channel,
}

/// Where the CLI of a Ticket's Worker keeps its conversation.
pub fn run_directory(paths: &Paths, home: u64) -> PathBuf {
    paths.superagent_state().join("runs").join(home.to_string())
}

impl Launcher {
    pub fn new(place: &SessionPaths) -> Result<Self> {
        let mut env: Env = std::env::vars_os().collect();
        pane::scrub(&mut env);
        let _credentials = withhold(&mut env);
        crate::store::create_private(&place.runtime)?;
        let binary = Binary::open(&place.runtime)?;
        binary.mend()?;
        binary.watch();
        Ok(Self { env, binary, channels: place.runtime.clone(), _credentials })
    }

    /// With no text and no directory yet.
    pub fn script(&self, config: &Config) -> Script {
        Script {
            text: String::new(),
            directory: PathBuf::new(),
            env: self.env(config),
            confinement: None,
            time_limit: Duration::from_secs(config.handoff.check_seconds.get().into()),
            superterm: self.binary.path(),
        }
    }

    /// What gives a Worker's variables, and blocks. For a Ticket about one of the user's own
    /// directories they are those of a new shell there, and not of wherever the switch was turned on.
    pub fn worker_env(
        &self,
        config: &Config,
        origin: Option<&Origin>,
    ) -> impl FnOnce() -> Env + Send + use<> {
        let own = self.env(config);
        let local = origin.filter(|origin| origin.hosted.is_none());
        let catalog = Catalog::new(&config.agents);
        let shell = local.map(|it| NewShell::new(&catalog, own.clone(), it.directory.clone()));
        let proxy = config.superagent.proxy.clone();
        move || {
            let Some(shell) = shell else { return own };
            let (found, fault) = shell.environment();
            if let Some(fault) = fault {
                tracing::warn!("{fault:#}");
            }
            let mut env = environment::adopt(&found.variables, &own);
            for agent in catalog.iter() {
                environment::borrow_path(&mut env, &own, agent);
            }
            let _credentials = withhold(&mut env);
            for_runs(env, &proxy)
        }
    }

    fn env(&self, config: &Config) -> Env {
        for_runs(self.env.clone(), &config.superagent.proxy)
    }
}

/// Takes out what no run of the Super-agent gets. The credentials among that are blanked out for as
/// long as they are held.
fn withhold(env: &mut Env) -> Vec<Secret> {
    env.retain(|name, _| !WITHHELD.iter().chain(&OF_GIT_HOOK).any(|withheld| name == withheld));
    let credentials = CREDENTIALS.iter().filter_map(|name| env.remove(OsStr::new(name)));
    credentials.map(|it| Secret::new(it.to_string_lossy().into())).collect()
}

fn for_runs(env: Env, proxy: &str) -> Env {
    let proxy = Some(proxy.trim()).filter(|proxy| !proxy.is_empty());
    let proxies = proxy.iter().flat_map(|proxy| PROXIES.map(|name| (name.into(), proxy.into())));
    // A secret may also be in a variable of any other name.
    let is_plain = |(_, value): &(_, OsString)| value.to_str().is_none_or(|it| redact(it) == it);
    env.into_iter().filter(is_plain).chain(proxies).collect()
}

impl Service {
    /// `chosen`, else the default route, for which the agents may have to be asked.
    pub(super) fn find_route(
        &self,
        chosen: Option<&Route>,
    ) -> impl Future<Output = Result<Route>> + use<> {
        let known =
            chosen.or(self.config.default_route.as_ref()).or(self.found_route.as_ref()).cloned();
        let (catalog, env) = (Catalog::new(&self.config.agents), self.launcher.env(&self.config));
        let jobs = self.jobs.clone();
        async move {
            let route = match known {
                Some(route) => route,
                None => first_usable(&catalog, &env, &jobs).await?,
            };
            let agent = catalog.get(&route.agent)?;
            ensure!(agent.can_run_headless(), "{} cannot run headless", agent.title);
            Ok(route)
        }
    }

    pub(super) fn spec(&self, route: &Route, directory: PathBuf, state: PathBuf) -> Result<Spec> {
        let agent = Catalog::new(&self.config.agents).get(&route.agent)?.clone();
        let (env, exe) = (self.launcher.env(&self.config), self.launcher.binary.path());
        // They read what strangers wrote, and publish what they write.
        let grant = Grant {
            closes_home: true,
            network: Network::Closed,
            ..Grant::of(&self.config, &self.switch.paths, &directory)
        };
        Ok(Spec {
            model: route.model.clone(),
            stall_timeout: Duration::from_secs(self.config.stall_seconds.get().into()),
            grant,
            ..Spec::new(agent, directory, env, state, exe)
        })
    }

    /// Its tool calls come through a channel of its own, which is what tells who makes them.
    pub(super) fn start_run(
        &self,
        role: Role,
        mut spec: Spec,
        hear: impl Fn(&mut Self, Event) + Copy + Send + 'static,
    ) -> Result<Process> {
        let (kind, name) = match role {
            Role::Router => ("router", "router".to_owned()),
            Role::Worker(id) => {
                let source = self.engine.ticket(id)?.mandate.reply_to.source();
                (
                    if source == lark::NAME { "lark-worker" } else { "worker" },
                    format!("ticket-{id}"),
                )
            }
        };
        self.switch.paths.sockets()?;
        let (directory, jobs) = (self.launcher.channels.join(name), self.jobs.clone());
        let channel =
            Channel::open(&directory, move |call| tools::answer(jobs.clone(), role, call))?;
        spec.channels.push(channel.fifo.clone());
        spec.mcp_servers.push(McpServer {
            name: "super".into(),
            command: self.launcher.binary.path().to_string_lossy().into(),
            args: ["internal", "super-tools", kind, &directory.to_string_lossy()]
                .map(Into::into)
                .into(),
            env: BTreeMap::new(),
        });
        let jobs = self.jobs.clone();
        let handle = run::start(spec, move |event| jobs.send(move |service| hear(service, event)));
        Ok(Process { handle, _channel: channel })
    }
}

async fn first_usable(catalog: &Catalog, env: &Env, jobs: &Jobs) -> Result<Route> {
    let mut library = Library::default();
    for agent in catalog.iter().filter(|agent| agent.can_run_headless()) {
        if library.first_usable(catalog) == Choice::Undecided {
            library.reports.insert(agent.name.clone(), probe::inspect(agent, env).await);
        }
    }
    match library.first_usable(catalog) {
        Choice::Route(route) => {
            let found = route.clone();
            jobs.send(|service| service.found_route = Some(found));
            Ok(route)
        }
        Choice::None(advice) => bail!(advice),
        Choice::Undecided => bail!("no agent was found"),
    }
}

/// After a crash, a run's supervisor takes a moment to end it. This blocks until none is left in
/// the directory, nor an agent pane that took the work over, so that two never work there at once.
pub fn wait_until_vacant(directory: &Path) -> Result<()> {
    let (us, directory) = (std::process::id(), directory.canonicalize()?);
    let name = process::find(us).map(|own| own.name);
    let occupant = || {
        let mut leaders = process::all().into_iter().filter(|it| it.session == it.pid);
        leaders.find(|it| {
            Some(&it.name) == name.as_ref()
                && process::directory(it.pid).as_ref() == Some(&directory)
        })
    };
    ensure!(
        wait_until(|| occupant().is_none(), ORPHAN_TIME),
        "another agent is still at work in {}",
        directory.display()
    );
    Ok(())
}
