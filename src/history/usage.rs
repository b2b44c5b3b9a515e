//! The tokens and the cost of all conversations on this machine, in panes and in runs.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;

use super::{Projects, tally};
use crate::agent::cli::{self, Cli};
use crate::agent::log::{Charge, Tokens};
use crate::agent::project::SeparateConfig;
use crate::calendar::Day;
use crate::config::Price;
use crate::pty::env::Env;
use crate::store::Paths;

/// What one model used for one agent in one project on one day.
#[derive(Debug, Serialize)]
pub struct Row {
    pub day: Day,
    pub agent: String,
    pub model: String,
    pub project: PathBuf,
    #[serde(flatten)]
    pub sum: Sum,
}

/// Costs are in US dollars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Sum {
    /// Cached ones included.
    pub input_tokens: u64,
    /// Those of the input tokens that were read from a cache.
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    /// None unless all of it is known.
    pub cost: Option<f64>,
    /// As much of it as is known.
    pub known_cost: Option<f64>,
}

impl Sum {
    fn of(charge: &Charge, price: Option<&Price>) -> Self {
        let cost = price.map(|price| cost_at(price, charge.tokens)).or(charge.cost);
        Self {
            input_tokens: charge.tokens.input(),
            cached_input_tokens: charge.tokens.cache_read,
            output_tokens: charge.tokens.output,
            cost,
            known_cost: cost,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_input_tokens: self.cached_input_tokens.saturating_add(other.cached_input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost: self.cost.zip(other.cost).map(|(one, other)| one + other),
            known_cost: self.known_cost.into_iter().chain(other.known_cost).reduce(|a, b| a + b),
        }
    }

    /// The cost for a person to read. It says so if all of it or a part is unknown.
    pub fn cost_in_words(&self) -> String {
        let dollars = |cost: f64| match cost {
            _ if cost > 0.0 && cost < 0.01 => "<$0.01".into(),
            _ => format!("${cost:.2}"),
        };
        match (self.cost, self.known_cost) {
            (Some(cost), _) => dollars(cost),
            (None, Some(known)) => format!("{} + unknown", dollars(known)),
            (None, None) => "unknown".into(),
        }
    }
}

/// None if there is no row.
pub fn total<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<Sum> {
    rows.into_iter().map(|row| row.sum).reduce(Sum::plus)
}

fn cost_at(price: &Price, tokens: Tokens) -> f64 {
    let parts = [
        (tokens.fresh_input, price.input),
        (tokens.cache_read, price.cache_read.unwrap_or(price.input)),
        (tokens.cache_write, price.cache_write.unwrap_or(price.input)),
        (tokens.output, price.output),
    ];
    parts.iter().map(|(count, price)| *count as f64 * price.amount()).sum::<f64>() / 1e6
}

/// Newest day first, from the day `since`. Each of `envs` may have moved the CLIs' homes.
pub fn rows(
    paths: &Paths,
    envs: &[Env],
    prices: &BTreeMap<String, Price>,
    since: Option<Day>,
) -> Vec<Row> {
    let projects = Projects::find(paths);
    let mut project_of = HashMap::<PathBuf, Rc<Path>>::new();
    let mut answers = HashMap::<(Rc<str>, String), (Rc<Path>, Charge)>::new();
    for tally in tally::all(&paths.state, &logs(paths, envs), since) {
        let agent = Rc::<str>::from(tally.agent);
        let known = project_of.entry(tally.directory);
        let project = known.or_insert_with_key(|directory| projects.of(directory).into());
        for mut charge in tally.charges.into_iter().filter(|charge| charge.tokens.total() > 0) {
            match answers.entry((agent.clone(), std::mem::take(&mut charge.id))) {
                Entry::Vacant(place) => _ = place.insert((project.clone(), charge)),
                Entry::Occupied(mut place) => complete(&mut place.get_mut().1, charge),
            }
        }
    }

    let mut sums = BTreeMap::new();
    for ((agent, _), (project, charge)) in answers {
        let day = Day::of(charge.at);
        if since.is_none_or(|since| day >= since) {
            let sum = Sum::of(&charge, prices.get(&charge.model));
            let place = sums.entry((Reverse(day), project, agent, charge.model));
            place.and_modify(|known: &mut Sum| *known = known.plus(sum)).or_insert(sum);
        }
    }
    let rows = sums.into_iter().map(|((Reverse(day), project, agent, model), sum)| Row {
        day,
        agent: agent.to_string(),
        model,
        project: project.to_path_buf(),
        sum,
    });
    rows.collect()
}

/// Adds what only a second copy of an answer knows: a fork may be made in the middle of one.
fn complete(first: &mut Charge, copy: Charge) {
    first.cost = first.cost.or(copy.cost);
    if copy.tokens.total() > first.tokens.total() {
        first.tokens = copy.tokens;
    }
}

/// The logs in every home and of every run, oldest first, so that a fork follows its source.
fn logs(paths: &Paths, envs: &[Env]) -> Vec<(Cli, PathBuf)> {
    let unmoved = envs.iter().map(|env| {
        let home = env.get_key_value(OsStr::new("HOME"));
        Env::from_iter(home.map(|(name, value)| (name.clone(), value.clone())))
    });
    let separate = SeparateConfig::all_variables(&paths.state);
    let envs: BTreeSet<Env> = envs.iter().cloned().chain(unmoved).chain(separate).collect();
    let runs = paths.runs();

    let mut all = Vec::new();
    for &cli in cli::ALL {
        let mut logs: BTreeSet<_> = envs.iter().flat_map(|env| cli.logs(env, &[])).collect();
        logs.extend(runs.iter().flat_map(|run| cli.run_logs(run)));
        all.extend(logs.into_iter().map(|log| (cli, log)));
    }
    all.sort_by_cached_key(|(_, log)| {
        log.metadata().and_then(|file| file.created().or(file.modified())).ok()
    });
    all
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};
    use tempfile::TempDir;

    use super::*;
    use crate::agent::log::write_log;
    use crate::history::keep_usage_of_run;

    const LOGS: &str = ".pi/agent/sessions/p";

    /// It takes 100 tokens in, 60 of them cached, and 20 out.
    fn answer(id: &str, day: u8, cost: f64) -> Value {
        let usage = json!({"input": 40, "cacheRead": 60, "output": 20, "cost": {"total": cost}});
        let message = json!({"role": "assistant", "provider": "p", "model": "m", "usage": usage});
        json!({"id": id, "timestamp": format!("2026-01-{day:02}T12:00:00Z"), "message": message})
    }

    fn write(home: &TempDir, folder: &str, id: &str, answers: &[Value]) -> PathBuf {
        let first = json!({"type": "session", "id": id, "cwd": "/p"});
        let log = home.path().join(folder).join(format!("t_{id}.jsonl"));
        write_log(&log, &[&[first], answers].concat())
    }

    fn rows_of(home: &TempDir, prices: &str, since: Option<Day>) -> Vec<Row> {
        let env = Env::from([("HOME".into(), home.path().into())]);
        rows(&Paths::under(home.path()), &[env], &toml::from_str(prices).unwrap(), since)
    }

    fn inputs(home: &TempDir) -> Vec<u64> {
        rows_of(home, "", None).iter().map(|row| row.sum.input_tokens).collect()
    }

    #[test]
    fn a_forks_shared_history_counts_once_and_on_its_own_day() {
        let home = tempfile::tempdir().unwrap();
        write(&home, LOGS, "source", &[answer("a", 10, 0.0)]);
        let fork = [answer("a", 10, 0.0), answer("b", 20, 0.0), answer("c", 20, 0.0)];
        write(&home, "state/sessions/x/runs/1/pi-sessions", "seat", &fork);
        assert_eq!(inputs(&home), [200, 100]);
        let newest = rows_of(&home, "", None)[0].day;
        assert_eq!(rows_of(&home, "", Some(newest.first_of_last(10))).len(), 1);
        assert_eq!(rows_of(&home, "", Some(newest.first_of_last(11))).len(), 2);
    }

    #[test]
    fn a_separate_config_counts_and_so_does_a_run_that_has_been_removed() {
        let home = tempfile::tempdir().unwrap();
        write(&home, "state/agents/0/pi/agent/sessions/p", "apart", &[answer("a", 10, 0.0)]);
        write(&home, "state/super/runs/router/pi-sessions", "run", &[answer("b", 10, 0.0)]);
        let run = home.path().join("state/super/runs/router");
        keep_usage_of_run(&home.path().join("state"), &run).unwrap();
        assert_eq!(inputs(&home), [200]);
        fs::remove_dir_all(run).unwrap();
        assert_eq!(inputs(&home), [200]);
    }

    #[test]
    fn a_log_is_read_again_only_when_it_has_changed() {
        let home = tempfile::tempdir().unwrap();
        let log = write(&home, LOGS, "one", &[answer("a", 10, 0.0)]);
        assert_eq!(inputs(&home), [100]);
        let before = log.metadata().unwrap();
        fs::write(&log, " ".repeat(before.len() as usize)).unwrap();
        fs::File::open(&log).unwrap().set_modified(before.modified().unwrap()).unwrap();
        assert_eq!(inputs(&home), [100]);
        write(&home, LOGS, "one", &[answer("a", 10, 0.0), answer("b", 10, 0.0)]);
        assert_eq!(inputs(&home), [200]);
    }

    #[test]
    fn a_cost_is_reported_or_priced_or_else_unknown() {
        let home = tempfile::tempdir().unwrap();
        let answers = [answer("a", 20, 0.0), answer("b", 15, 0.0), answer("c", 15, 1.5)];
        write(&home, LOGS, "one", &[&answers[..], &[answer("d", 10, 0.25)]].concat());
        let rows = rows_of(&home, "", None);
        let costs: Vec<_> =
            rows.iter().map(|row| (row.sum.cost, row.sum.cost_in_words())).collect();
        let wanted = [(None, "unknown"), (None, "$1.50 + unknown"), (Some(0.25), "$0.25")];
        assert_eq!(costs, wanted.map(|(cost, words)| (cost, words.to_owned())));
        assert_eq!(total(&rows).unwrap().cost_in_words(), "$1.75 + unknown");

        let cost = |prices| total(&rows_of(&home, prices, None)).unwrap().cost;
        assert_eq!(cost("'p/m' = { input = 1e4, output = 5e4 }"), Some(8.0));
        assert_eq!(cost("'p/m' = { input = 25_000, output = 0, cache_read = 0 }"), Some(4.0));
    }
}
