//! Measures superterm beside other multiplexers, from outside. docs/performance.md has the method.

#[cfg(target_os = "linux")]
mod agents;
#[cfg(target_os = "linux")]
mod measure;
#[cfg(target_os = "linux")]
mod mux;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod report;
#[cfg(target_os = "linux")]
mod sessions;
#[cfg(target_os = "linux")]
mod sleep;
#[cfg(target_os = "linux")]
#[path = "../../tests/support/mod.rs"]
pub mod support;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(target_os = "linux")]
mod workload;

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("This benchmark reads /proc, so it runs only on Linux.");
}

#[cfg(target_os = "linux")]
#[derive(clap::Parser)]
#[command(bin_name = "cargo bench --bench mux --")]
struct Arguments {
    /// tmux=PATH, zellij=PATH, superterm=PATH for another build, or bare for a shell alone
    #[arg(value_name = "NAME=PATH", value_parser = mux::Mux::parse)]
    others: Vec<mux::Mux>,
    /// Only these, with commas between
    #[arg(long, value_delimiter = ',')]
    only: Vec<measure::Trial>,
    /// How many runs each median is taken over
    #[arg(long, default_value = "3")]
    runs: std::num::NonZero<usize>,
    /// Added by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    use anyhow::Context;
    use clap::{Parser, ValueEnum};

    if std::env::args().any(|argument| argument == workload::ECHO_ARGUMENT) {
        return workload::echo();
    }
    // `cargo test --all-targets` runs this too, with arguments that are meant for tests.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let Arguments { others, only, runs, .. } = Arguments::parse();
    let muxes = [vec![mux::Mux::built()?], others].concat();
    let trials = if only.is_empty() { measure::Trial::value_variants() } else { &only };

    let with_agents = [measure::Trial::Agents, measure::Trial::Sleep];
    anyhow::ensure!(
        agents::are_installed() || !with_agents.iter().any(|trial| only.contains(trial)),
        "the agents and sleep trials need SUPERTERM_TEST_TOOLS; see docs/performance.md"
    );

    process::adopt_orphans()?;
    let data = tempfile::tempdir()?;
    workload::write(data.path())?;
    let mut report = report::Report::new(muxes.iter().map(mux::Mux::name).collect());
    for trial in trials {
        for run in 1..=runs.get() {
            for (column, mux) in muxes.iter().enumerate().filter(|(_, mux)| trial.suits(mux)) {
                let step = format!("{trial:?}, run {run}, {}", mux.name());
                eprintln!("{step}");
                report.add(column, trial.run(mux, data.path()).context(step)?);
            }
        }
    }
    measure::compare_crowd(&mut report);
    print!("{report}");
    Ok(())
}
