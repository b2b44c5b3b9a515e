//! `conversation list` and `usage`, which read the agents' logs themselves and so need no session.

use std::env;

use anyhow::{Context, Result};

use super::print;
use crate::agent::project::SeparateConfig;
use crate::calendar::{Day, date_and_time};
use crate::command::{Listing, ShowUsage};
use crate::config::Config;
use crate::history::usage::{self, Sum};
use crate::history::{Projects, conversations};
use crate::pty::env::Env;
use crate::store::Paths;

pub fn conversations(paths: &Paths, text: &str, listing: Listing) -> Result<()> {
    let projects = Projects::find(paths);
    let project = projects.of(&env::current_dir().context("the current directory is gone")?);
    let mut env: Env = env::vars_os().collect();
    env.extend(SeparateConfig::of(&paths.state, &project).variables()?);

    let all = conversations::list(&projects, &project, &env, text);
    print::list(&all, listing, ["ID", "AGENT", "DATE", "TITLE"], |it| {
        [it.id.clone(), it.agent.into(), date_and_time(it.date), it.title.clone()]
    })
}

pub fn usage(paths: &Paths, ShowUsage { days, listing }: ShowUsage) -> Result<()> {
    let prices = Config::load(&paths.config)?.prices;
    let since = days.map(|count| Day::today().first_of_last(count));
    let rows = usage::rows(paths, &[env::vars_os().collect()], &prices, since);
    if listing.json {
        return print::json(&rows);
    }

    let line = |[day, agent, model, project]: [String; 4], sum: Sum| {
        let [input, cached, output] =
            [sum.input_tokens, sum.cached_input_tokens, sum.output_tokens]
                .map(|count| count.to_string());
        [day, agent, model, project, input, cached, output, sum.cost_in_words()]
    };
    let lines = rows.iter().map(|row| {
        let project = row.project.display().to_string();
        line([row.day.to_string(), row.agent.clone(), row.model.clone(), project], row.sum)
    });
    let total = usage::total(&rows).map(|sum| line(["total", "", "", ""].map(Into::into), sum));
    let lines: Vec<_> = lines.chain(total).collect();
    let heads = ["DAY", "AGENT", "MODEL", "PROJECT", "INPUT", "CACHED", "OUTPUT", "COST"];
    print::list(&lines, listing, heads, Clone::clone)
}
