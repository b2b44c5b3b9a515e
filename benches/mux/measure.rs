//! The trials. Each starts its multiplexer afresh and drives it with tmux's keys.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::mux::Mux;
use crate::report::{Report, quantile};
use crate::terminal::{PROMPT, Terminal};
use crate::workload::{ECHO_ARGUMENT, ECHOES, FLOOD_MIB, FLOODS, HISTORY, MARKS, Random};
use crate::{agents, sessions, sleep};

const PREFIX: &str = "\x02";
const FLEET: usize = 12;
const CROWD: usize = 120;
const IDLE_SECONDS: u64 = 5;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Trial {
    /// From launch to the first prompt
    Start,
    /// From a key to its echo
    Echo,
    /// The same, beside a pane that floods
    Busy,
    /// Printing large files
    Flood,
    /// Memory, wake-ups and echo with twelve full panes
    Fleet,
    /// Memory and echo with 120 full panes
    Crowd,
    /// Wake-ups with three sessions and the sidebar
    Sessions,
    /// Wake-ups with four quiet agents and the status pane
    Agents,
    /// Memory with twenty agents, asleep in superterm and idle in tmux
    Sleep,
}

impl Trial {
    pub fn suits(self, mux: &Mux) -> bool {
        match self {
            Self::Start | Self::Echo | Self::Flood => true,
            Self::Busy | Self::Fleet => !matches!(mux, Mux::Bare),
            // zellij would need gigabytes.
            Self::Crowd => matches!(mux, Mux::Superterm(_) | Mux::Tmux(_)),
            Self::Sessions => Mux::built().is_ok_and(|built| built == *mux),
            Self::Sleep if matches!(mux, Mux::Tmux(_)) => agents::are_installed(),
            Self::Agents | Self::Sleep => {
                agents::are_installed() && Mux::built().is_ok_and(|built| built == *mux)
            }
        }
    }

    /// Gives each figure's name and value.
    pub fn run(self, mux: &Mux, data: &Path) -> Result<Vec<(String, f64)>> {
        let work: fn(&mut Run) -> Result<()> = match self {
            Self::Start => |run| run.start(),
            Self::Echo => |run| run.echo("Echo"),
            Self::Busy => |run| run.busy(),
            Self::Flood => |run| run.flood(),
            Self::Fleet => |run| run.fleet(),
            Self::Crowd => |run| run.crowd(),
            Self::Sessions => {
                let rate = sessions::idle_wake_ups(mux).context("no process was found")?;
                return Ok(vec![("Idle wake-ups per s, with three sessions".into(), rate)]);
            }
            Self::Agents => {
                let rate = agents::idle_wake_ups(mux).context("no process was found")?;
                return Ok(vec![("Idle wake-ups per s, with agents".into(), rate)]);
            }
            Self::Sleep => {
                let name = format!("Memory with {} resting agents, MiB", sleep::COUNT);
                return Ok(vec![(name, sleep::memory(mux))]);
            }
        };
        let mut terminal = Terminal::start(mux)?;
        terminal.time("", PROMPT)?;
        let to_prompt = terminal.started.elapsed();
        terminal.pause(1000)?;
        let mut run = Run { mux, data, terminal, to_prompt, figures: Vec::new() };
        work(&mut run)?;
        Ok(run.figures)
    }
}

/// How the costs grow with ten times the panes.
pub fn compare_crowd(report: &mut Report) {
    let name = |figure| format!("{figure}, {CROWD} panes ÷ {FLEET}");
    report.add_ratio(&name("Memory"), &memory_of(CROWD), &memory_of(FLEET));
    let p50 = |panes| format!("{}, p50, ms", echo_with(panes));
    report.add_ratio(&name("Echo p50"), &p50(CROWD), &p50(FLEET));
}

fn memory_of(panes: usize) -> String {
    format!("Memory, {panes} full panes, MiB")
}

fn echo_with(panes: usize) -> String {
    format!("Echo with {panes} panes")
}

struct Run<'a> {
    mux: &'a Mux,
    data: &'a Path,
    terminal: Terminal,
    to_prompt: Duration,
    figures: Vec<(String, f64)>,
}

fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}

impl Run<'_> {
    fn note(&mut self, name: &str, value: Option<f64>) {
        self.figures.extend(value.map(|value| (name.to_owned(), value)));
    }

    /// At a person's pace, since tmux takes keys that arrive together for a paste.
    fn command(&mut self, key: &str) -> Result<()> {
        self.terminal.pause(300)?;
        self.terminal.send(PREFIX)?;
        self.terminal.pause(200)?;
        self.terminal.send(key)?;
        self.terminal.pause(700)
    }

    /// Gives the seconds from Enter until all of the file has been shown.
    fn cat(&mut self, file: &str, mark: char) -> Result<f64> {
        // In octal, so that the echo of the command line does not hold the mark.
        let octal: String = mark.to_string().bytes().map(|byte| format!("\\{byte:o}")).collect();
        let path = quoted(&self.data.join(file))?;
        self.terminal.send(&format!("cat {path}; printf '\\n{octal}\\n'"))?;
        self.terminal.pause(200)?;
        self.terminal.time("\r", mark)
    }

    fn start(&mut self) -> Result<()> {
        self.note("Start to prompt, ms", Some(self.to_prompt.as_secs_f64() * 1e3));
        self.note("Memory, 1 pane, MiB", self.mux.usage().map(|usage| usage.memory_mib));
        Ok(())
    }

    fn echo(&mut self, label: &str) -> Result<()> {
        let program = quoted(&std::env::current_exe()?)?;
        self.terminal.time(&format!("{program} {ECHO_ARGUMENT}\r"), ECHOES.start)?;
        let (mut random, mut times) = (Random::default(), Vec::new());
        for letter in ECHOES.skip(1) {
            // Uneven, so that keys do not fall in step with frames.
            self.terminal.pause(random.within(10..31).into())?;
            times.push(self.terminal.time("x", letter)? * 1e3);
        }
        self.note(&format!("{label}, p50, ms"), quantile(&times, 0.5));
        self.note(&format!("{label}, p99, ms"), quantile(&times, 0.99));
        Ok(())
    }

    fn busy(&mut self) -> Result<()> {
        self.command("%")?;
        let path = quoted(&self.data.join(FLOODS[0]))?;
        self.terminal.send(&format!("while :; do cat {path}; done\r"))?;
        self.command("\x1b[D")?;
        self.echo("Echo beside a flood")
    }

    fn flood(&mut self) -> Result<()> {
        let (received, before) = (self.terminal.received, self.mux.usage());
        for (name, mark) in FLOODS.into_iter().zip(MARKS) {
            let seconds = self.cat(name, mark)?;
            self.note(&format!("{FLOOD_MIB} MiB of {name}, s"), Some(seconds));
        }
        let usages = before.zip(self.mux.usage());
        self.note("Floods, CPU s", usages.map(|(then, now)| now.cpu_seconds - then.cpu_seconds));
        let sent = (self.terminal.received - received) as f64 / f64::from(1 << 20);
        self.note("Floods, MiB sent to the terminal", Some(sent));
        Ok(())
    }

    fn fleet(&mut self) -> Result<()> {
        for mark in MARKS.take(FLEET) {
            if mark != MARKS.start {
                self.command("c")?;
            }
            self.cat(HISTORY, mark)?;
        }
        self.terminal.pause(3000)?;
        let before = self.mux.usage();
        self.terminal.pause(IDLE_SECONDS * 1000)?;
        if let Some((then, now)) = before.zip(self.mux.usage()) {
            self.note(&memory_of(FLEET), Some(now.memory_mib));
            self.note("Idle wake-ups per s", Some(now.wake_ups_since(&then) / IDLE_SECONDS as f64));
        }
        self.echo(&echo_with(FLEET))
    }

    fn crowd(&mut self) -> Result<()> {
        for (opened, mark) in MARKS.cycle().take(CROWD).enumerate() {
            if opened > 0 {
                self.terminal.send(PREFIX)?;
                self.terminal.pause(50)?;
                self.terminal.time("c", PROMPT)?;
            }
            self.cat(HISTORY, mark)?;
        }
        self.terminal.pause((3 + IDLE_SECONDS) * 1000)?;
        self.note(&memory_of(CROWD), self.mux.usage().map(|usage| usage.memory_mib));
        self.echo(&echo_with(CROWD))
    }
}
