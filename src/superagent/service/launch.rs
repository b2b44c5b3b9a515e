//! What the Router's and the Workers' runs have in common: a route, an environment and their tools.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::Service;
use super::tools::{self, Role};
use crate::agent::catalog::Catalog;
use crate::agent::confine::{Grant, Network, relay_socks};
use crate::agent::environment::{self, NewShell, OF_GIT_HOOK};
use crate::agent::{pane, probe};
use crate::config::Config;
use crate::protocol::Route;
use crate::pty::env::SSH_AGENT;
use crate::pty::process;
use crate::run::{Choice, Env, Launcher, Library, Spec, Tools, ensure_headless};
use crate::store::Paths;
use crate::superagent::model::{Mandate, Origin};
use crate::superagent::now;
use crate::superagent::secrets::{Secret, redact};
use crate::superagent::source::lark;
use crate::superagent::switch::wait_until;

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

/// The variables that the Super-agent's runs start from.
pub struct Variables {
    env: Env,
    /// Held so that they are blanked out.
    _credentials: Vec<Secret>,
}

/// Where the CLI of a Ticket's Worker keeps its conversation.
pub fn run_directory(paths: &Paths, home: u64) -> PathBuf {
    paths.superagent_state().join("runs").join(home.to_string())
}

impl Variables {
    /// Those of this process.
    pub fn inherited() -> Self {
        let mut env = crate::run::without_session(std::env::vars_os().collect());
        pane::scrub(&mut env);
        let _credentials = withhold(&mut env);
        Self { env, _credentials }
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
    // The SSH agent would let a run speak as the user elsewhere.
    env.retain(|name, _| name != SSH_AGENT && !OF_GIT_HOOK.iter().any(|withheld| name == withheld));
    let credentials = CREDENTIALS.iter().filter_map(|name| env.remove(OsStr::new(name)));
    credentials.map(|it| Secret::new(it.to_string_lossy().into())).collect()
}

fn for_runs(env: Env, proxy: &str) -> Env {
    let proxy = Some(proxy.trim()).filter(|proxy| !proxy.is_empty());
    let proxies = proxy.iter().flat_map(|proxy| PROXIES.map(|name| (name.into(), proxy.into())));
    // A secret may also be in a variable of any other name.
    let is_plain = |(_, value): &(_, OsString)| value.to_str().is_none_or(|it| redact(it) == it);
    relay_socks(env.into_iter().filter(is_plain).chain(proxies).collect())
}

/// A Worker reads what strangers wrote, and publishes what it writes.
pub fn confine_as_worker(grant: &mut Grant, mandate: &Mandate) {
    (grant.closes_home, grant.network) = (true, Network::Registries);
    // A request that is sent from the home directory is about no project.
    let home = grant.home.as_ref().and_then(|home| home.canonicalize().ok());
    let projects = mandate.origin.iter().map(|origin| origin.directory.clone());
    grant.readable.extend(projects.filter(|it| it.canonicalize().ok() != home));
}

impl Service {
    pub(super) fn launcher(&self) -> Launcher<'_> {
        Launcher { config: &self.config, paths: &self.switch.paths, binary: &self.binary }
    }

    /// `chosen`, else the default route, for which the agents may have to be asked. The fallback
    /// takes its place while its plan is spent, and keeps the conversation that it has as `current`.
    /// With no plan left, the error is a [`Limit`](crate::superagent::model::Limit).
    pub(super) fn find_route(
        &self,
        chosen: Option<&Route>,
        current: Option<&Route>,
    ) -> impl Future<Output = Result<Route>> + use<> {
        let catalog = Catalog::new(&self.config.agents);
        let default = || self.library.default_route(&self.config, &catalog, None);
        let choice = chosen.cloned().map_or_else(default, Choice::Route);
        let env = self.variables.env(&self.config);
        let jobs = self.jobs.clone();
        let limits = self.engine.memory().limits.clone();
        let fallback = self.config.superagent.fallback.clone();
        let has_fallen_back = current == fallback.as_ref();
        async move {
            let route = match choice {
                Choice::Route(route) => route,
                Choice::Undecided | Choice::None(_) => {
                    let (library, route) = check_until_usable(&catalog, &env).await?;
                    jobs.send(|service| service.library = library);
                    route
                }
            };
            let route = match fallback {
                Some(fallback) if has_fallen_back => limits.choose(now(), fallback, Some(route))?,
                fallback => limits.choose(now(), route, fallback)?,
            };
            ensure_headless(&route, &catalog)?;
            Ok(route)
        }
    }

    /// With no `env`, the run has the Super-agent's own variables.
    pub(super) fn spec(
        &self,
        route: &Route,
        directory: PathBuf,
        state: PathBuf,
        env: Option<Env>,
    ) -> Result<Spec> {
        let agent = Catalog::new(&self.config.agents).get(&route.agent)?.clone();
        let env = env.unwrap_or_else(|| self.variables.env(&self.config));
        let mut spec = self.launcher().spec(agent, directory, env, state);
        spec.model = route.model.clone();
        spec.withholds = |name, value| CREDENTIALS.contains(&name) || redact(value) != value;
        Ok(spec)
    }

    /// Its tool calls come through a channel of its own, which is what tells who makes them.
    pub(super) fn start_run(&mut self, role: Role, spec: Spec) -> Result<()> {
        let (kind, name) = match role {
            Role::Router => ("router", "router".to_owned()),
            Role::Worker(id) => {
                let source = self.engine.ticket(id)?.mandate.reply_to.source();
                let kind = if source == lark::NAME { "lark-worker" } else { "worker" };
                (kind, format!("ticket-{id}"))
            }
        };
        self.switch.paths.sockets()?;
        let jobs = self.jobs.clone();
        let answer = move |call| tools::answer(jobs.clone(), role, call);
        let args = ["internal", "super-tools", kind];
        let tools = Tools::new("super", &args, self.place.runtime.join(name), answer);
        self.pool.start(role, &spec.agent.clone(), |_| Ok(spec), Some(tools));
        Ok(())
    }
}

/// Checks one agent after another, until it is known which is the default.
async fn check_until_usable(catalog: &Catalog, env: &Env) -> Result<(Library, Route)> {
    let mut library = Library::default();
    for agent in catalog.iter().filter(|agent| agent.can_run_headless()) {
        if library.first_usable(catalog) == Choice::Undecided {
            library.reports.insert(agent.name.clone(), probe::inspect(agent, env).await);
        }
    }
    match library.first_usable(catalog) {
        Choice::Route(route) => Ok((library, route)),
        Choice::None(advice) => bail!("{advice}"),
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
