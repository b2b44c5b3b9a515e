//! A Worker's directory and its run.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::check::{self, TicketCheck};
use super::launch::{confine_as_worker, run_directory, wait_until_vacant};
use super::{Role, Service, prompts};
use crate::config::expand_home;
use crate::git::Oid;
use crate::protocol::Pin;
use crate::protocol::run::Event;
use crate::run::script::Finished;
use crate::run::{Env, Launcher, Spec, Start};
use crate::superagent::model::{Limit, Said, Site, Ticket};
use crate::superagent::now;
use crate::superagent::secrets::redact;
use crate::superagent::source::Groundwork;
use crate::superagent::team::Team;
use crate::worktree::{Worktree, Worktrees};
use crate::{skill, store};

/// For the panel: how many Workers' steps are kept, how many of each, and how much of one.
const KEPT_WORKERS: usize = 12;
const KEPT_STEPS: usize = 80;
const STEP_BYTES: usize = 4000;

/// The command that prepares a worktree, and that worktree.
type Preparing = (String, Worktree);

/// All that had to be found or made before a Worker can start.
struct Ready {
    site: Site,
    team: Team,
    briefing: String,
    env: Env,
    check: Option<String>,
}

impl Service {
    pub(super) fn launch_worker(&mut self, id: u64, inputs: Vec<Said>) {
        let Ok(ticket) = self.engine.ticket(id).cloned() else { return };
        let config = &self.config;
        let chosen = match ticket.skill.as_deref().map(|name| skill::pin(config, name)) {
            Some(Pin::Route(route)) => Some(route),
            _ => config
                .superagent
                .worker
                .as_ref()
                .or(skill::resolve(config, ticket.skill.as_deref())),
        };
        let is_first = inputs.iter().any(|said| matches!(said, Said::Request(_)))
            || ticket.site.as_ref().is_none_or(|site| !site.directory.exists());
        let groundwork = self.groundwork(&ticket, is_first);
        let find_env = self.variables.worker_env(config, ticket.mandate.origin.as_ref());
        let current = ticket.site.as_ref().filter(|_| ticket.conversation.is_some());
        let route = self.find_route(chosen, current.map(|site| &site.route));
        let make = self.directory_maker(ticket.clone());
        let (stop, mut stopped) = oneshot::channel();
        let config = config.clone();
        let paths = self.switch.paths.clone();
        let binary = self.binary.clone();
        let jobs = self.jobs.clone();
        self.preparing.insert(id, stop);
        tokio::spawn(async move {
            let prepare = async {
                let route = route.await?;
                let env = spawn_blocking(find_env).await?;
                let Groundwork { start, is_workers_code, briefing } = tokio::select! {
                    biased;
                    groundwork = groundwork => groundwork?,
                    _ = &mut stopped => bail!("it was stopped"),
                };
                let settings = paths.config.clone();
                let ready = move || -> Result<_> {
                    let (directory, preparing) = make(start, !is_workers_code)?;
                    wait_until_vacant(&directory)?;
                    Ok((directory, preparing, Team::read(&settings)?))
                };
                let (directory, preparing, team) = spawn_blocking(ready).await??;
                if let Some((text, worktree)) = preparing {
                    let launcher = Launcher { config: &config, paths: &paths, binary: &binary };
                    let script = launcher.script(text, directory.clone(), env.clone(), None);
                    if let Err(error) = script.run(stopped, drop).await.and_then(Finished::success)
                    {
                        return Err(spawn_blocking(move || worktree.explain(error)).await?);
                    }
                }
                let worktree = directory.clone();
                let find_check = move || check::command_for(&ticket, &worktree, &config, &paths);
                let check = spawn_blocking(find_check).await?;
                Ok(Ready { site: Site { directory, route }, team, briefing, env, check })
            };
            let ready: Result<Ready> = prepare.await;
            jobs.send(move |service| {
                service.preparing.remove(&id);
                let Err(error) = ready.and_then(|ready| service.start_worker(id, &inputs, ready))
                else {
                    return;
                };
                tracing::warn!("Ticket {id} cannot start: {error:#}");
                match error.downcast_ref::<Limit>() {
                    Some(limit) => service.engine.launch_postponed(now(), id, limit),
                    None => service.engine.launch_failed(now(), id, format!("{error:#}")),
                }
            });
        });
    }

    /// What it gives blocks, and is told the commit to start at and whether the setup command may
    /// run. A directory that an earlier try made is found again.
    fn directory_maker(
        &self,
        ticket: Ticket,
    ) -> impl FnOnce(Option<Oid>, bool) -> Result<(PathBuf, Option<Preparing>)> + use<> {
        let name = self.directory_name(&ticket);
        let folders = match &self.config.superagent.directory {
            chosen if chosen.as_os_str().is_empty() => {
                store::for_builds(&self.place.state.join("work"))
            }
            chosen => expand_home(chosen, &std::env::home_dir().unwrap_or_default()),
        };
        let (worktrees, settings) =
            (Worktrees::new(&self.switch.paths.state), self.config.worktree.clone());
        let superterm = self.binary.path();
        move |start, may_set_up| {
            let Some(origin) = ticket.mandate.origin.filter(|_| ticket.mandate.worktree) else {
                let folder = ticket.site.map_or(folders.join(name), |site| site.directory);
                let made = store::create_private(&folder).and_then(|()| folder.canonicalize());
                return Ok((
                    made.with_context(|| format!("cannot create {}", folder.display()))?,
                    None,
                ));
            };
            let half_made = worktrees.all().into_iter().find(|it| it.name == name && it.partial);
            half_made.map(|mut worktree| worktree.remove()).transpose()?;
            let mut settings = settings.preparation(&origin.directory);
            settings.setup = settings.setup.filter(|_| may_set_up);
            let (mut worktree, is_new) = match &start {
                Some(start) => worktrees.open_at(&origin.directory, &name, start, &settings)?,
                None => worktrees.open(&origin.directory, &name, &settings)?,
            };
            let has_begun = !is_new && ticket.site.is_some() && worktree.is_ready();
            let script =
                if has_begun { None } else { worktree.preparing_script(&settings, &superterm)? };
            Ok((worktree.path.clone(), script.zip(Some(worktree))))
        }
    }

    fn start_worker(&mut self, id: u64, inputs: &[Said], ready: Ready) -> Result<()> {
        let Ready { site, team, briefing, env, check } = ready;
        self.engine.set_check_command(id, check);
        if !self.engine.prepared(now(), id, site.clone()) {
            return Ok(());
        }
        let ticket = self.engine.ticket(id)?;
        let mut prompt = prompts::resources(ticket) + &prompts::inputs(&self.store, inputs)?;
        if inputs.iter().any(|said| matches!(said, Said::Request(_))) {
            prompt.insert_str(0, &(prompts::brief(ticket, &team) + &redact(&briefing)));
        }
        let state = run_directory(&self.switch.paths, ticket.home);
        let usual = self.spec(&site.route, site.directory.clone(), state, Some(env))?;
        let mut grant = usual.grant.clone();
        confine_as_worker(&mut grant, &ticket.mandate);
        let spec = Spec {
            permission: ticket.mandate.permission,
            start: ticket.conversation.clone().map_or(Start::Fresh, Start::Resume),
            grant,
            cost_limit: Some(ticket.mandate.budget.dollars - ticket.spent.dollars),
            needs_commands: true,
            about: ticket.mandate.origin.as_ref().map(|origin| origin.directory.clone()),
            ..usual
        };
        self.start_run(Role::Worker(id), spec)?;
        self.pool
            .say(Role::Worker(id), prompt)
            .inspect_err(|_| self.pool.stop(Role::Worker(id)))?;
        tracing::info!("Ticket {id} started on {}", site.route);
        Ok(())
    }

    pub(super) fn end_worker(&mut self, id: u64) {
        self.preparing.remove(&id);
        self.pool.stop(Role::Worker(id));
    }

    /// If it cannot be told, its run ends, and the next one is given the same.
    pub(super) fn tell_worker(&mut self, id: u64, inputs: &[Said]) {
        let worker = Role::Worker(id);
        if self.pool.has(worker)
            && let Err(error) =
                prompts::inputs(&self.store, inputs).and_then(|it| self.pool.say(worker, it))
        {
            tracing::warn!("Ticket {id} cannot be told: {error:#}");
            self.pool.stop(worker);
        }
    }

    pub(super) fn hear_worker(&mut self, id: u64, event: Event) {
        self.note_step(id, &event);
        if let Event::Exited { failure } = &event {
            failure.iter().for_each(|it| tracing::warn!("Ticket {id}: {}", redact(&it.message)));
        }
        self.engine.hear(now(), id, &event);
        self.changed = true;
    }

    fn note_step(&mut self, id: u64, event: &Event) {
        let steps = self.steps.entry(id).or_default();
        if *event == Event::TurnStarted {
            steps.begin_turn();
        }
        // The panel shows how a turn ended from the Ticket.
        if !matches!(event, Event::TurnEnded { .. }) {
            steps.apply(event.clone());
            steps.abridge(KEPT_STEPS, STEP_BYTES);
        }
        if self.steps.len() > KEPT_WORKERS
            && let Some(old) =
                self.steps.keys().copied().find(|id| !self.pool.has(Role::Worker(*id)))
        {
            self.steps.remove(&old);
        }
    }

    pub(super) fn check_work(&mut self, id: u64) {
        let Ok(ticket) = self.engine.ticket(id).cloned() else { return };
        let asked = ticket.inputs.iter().filter_map(|input| input.said.directive());
        let asked = asked.filter_map(|id| Some(self.store.trigger(id).ok()?.message.text));
        let find_env = self.variables.worker_env(&self.config, ticket.mandate.origin.as_ref());
        let check = TicketCheck {
            goal: asked.collect::<Vec<_>>().join("\n\n"),
            config: self.config.clone(),
            paths: self.switch.paths.clone(),
            binary: self.binary.clone(),
            jobs: self.jobs.clone(),
            ticket,
        };
        let ((stop, stopped), jobs) = (oneshot::channel(), self.jobs.clone());
        self.preparing.insert(id, stop);
        tokio::spawn(async move {
            let checked = check.run(find_env, stopped).await;
            jobs.send(move |service| {
                service.preparing.remove(&id);
                let returns = service.config.handoff.check_returns.into();
                service.engine.checked(now(), id, checked, returns);
                service.changed = true;
            });
        });
    }
}
