//! The `skill` commands, and the self-check behind the status pane.

use anyhow::{Context, Result, bail};

use super::{Caller, NO_SESSION, ONLY_SCRIPTS, Reply, after, on_thread};
use crate::command::{SkillCommand, Switch};
use crate::config::{self, Config};
use crate::daemon::OffLoop;
use crate::doctor::{Machine, Terminal};
use crate::server::{Server, tools};
use crate::session::Session;
use crate::skill::{self, Shelf};

pub fn run(server: &mut Server, caller: &Caller, command: SkillCommand) -> Result<Reply> {
    match command {
        SkillCommand::List(_) => bail!(NO_SESSION),
        SkillCommand::Run(run) => {
            let lineage = caller.script.as_ref().context(ONLY_SCRIPTS)?.lineage.clone();
            let environment = caller.environment(server);
            let parent =
                tools::Caller::Process { lineage, directory: run.cwd.clone(), environment };
            Ok(Reply::later(tools::run_skill(server.jobs.clone(), parent, run)))
        }
        SkillCommand::Set { skill, pin } => {
            let write = move |session: &Session, off_loop: &OffLoop| {
                let shelf = Shelf::find(&session.agent_env(off_loop)?, &session.directory);
                skill::set_pin(&session.paths.config, &shelf, &skill, &pin)?;
                anyhow::Ok(Config::load(&session.paths.config))
            };
            after(server, caller, write, |server, _, loaded| {
                server.reconfigure(loaded?);
                super::DONE
            })
        }
        SkillCommand::Preset { switch } => {
            server.change_session(|session| session.config.superpowers = switch == Switch::On);
            caller.tell(server, "This holds for agents that you start from now on");
            remember(server, caller, "superpowers", switch)
        }
        SkillCommand::Share { switch } => {
            server.change_session(|session| session.config.share_panes = switch == Switch::On);
            remember(server, caller, "share_panes", switch)
        }
    }
}

fn remember(server: &Server, caller: &Caller, key: &'static str, switch: Switch) -> Result<Reply> {
    on_thread(server, caller, move |session, _| {
        let setting = (key, (switch == Switch::On).into());
        config::edit::set_in(&session.paths.config, None, [setting])
            .context("the choice is not remembered")
    })
}

pub fn check_self(server: &mut Server) {
    server.runner.check_agents(true);
    if std::mem::replace(&mut server.views.health.is_probing, true) {
        return;
    }
    let terminal = server.clients.active().map(|client| Terminal {
        answers: client.has_answered,
        size: client.size,
        depth: client.depth,
        has_kitty_keys: client.has_kitty_keys,
    });
    let session = server.session.clone();
    let survey = move |off_loop: &OffLoop| {
        let env = session.agent_env(off_loop).unwrap_or_else(|_| session.env.vars.clone());
        let shelf = Shelf::find(&env, &session.directory);
        let machine = Machine {
            paths: session.paths.clone(),
            store: Some(session.files.store()),
            exe: session.binary.path(),
            catalog: session.catalog.clone(),
            env,
            terminal,
        };
        (shelf, machine)
    };
    server.jobs.look(survey, |server, (shelf, machine)| {
        server.views.health.shelf = shelf;
        let health = server.jobs.part(|server| &mut server.views.health);
        tokio::spawn(async move {
            let checks = machine.probe().await;
            health.send(|health| {
                health.machine = checks;
                health.is_probing = false;
            });
        });
    });
}
