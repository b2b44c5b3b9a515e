//! Checks of the agents.

use anyhow::Result;

use super::Server;
use crate::agent::probe;
use crate::agent::project::SeparateConfig;
use crate::git;
use crate::pty::env::Env;

impl Server {
    pub(super) fn separate_config(&self) -> SeparateConfig {
        SeparateConfig::of(&self.paths.state, git::project(&self.directory))
    }

    /// The session's own variables, for an agent that is started from no shell.
    pub(super) fn agent_env(&self) -> Result<Env> {
        let mut env = self.env.vars.clone();
        env.extend(self.separate_variables()?);
        Ok(env)
    }

    /// Checks those that have not been checked, or with `again`, all.
    pub(super) fn check_agents(&mut self, again: bool) {
        let env = match self.agent_env() {
            Ok(env) => env,
            Err(error) => return self.report(error),
        };
        let separate = self.separate_config().is_on();
        self.library.separate = separate;
        for agent in self.catalog.iter() {
            if (again || !self.library.reports.contains_key(&agent.name))
                && self.library.checking.insert(agent.name.clone())
            {
                let (agent, env, jobs) = (agent.clone(), env.clone(), self.jobs.clone());
                tokio::spawn(async move {
                    let report = probe::inspect(&agent, &env).await;
                    jobs.send(move |server| server.take_check(agent.name, report, separate));
                });
            }
        }
        self.changed = true;
    }

    fn take_check(&mut self, agent: String, report: probe::Report, separate: bool) {
        self.library.checking.remove(&agent);
        if separate == self.library.separate {
            self.library.reports.insert(agent, report);
        } else {
            self.check_agents(false);
        }
        self.find_routes();
        self.admit_runs();
    }
}
