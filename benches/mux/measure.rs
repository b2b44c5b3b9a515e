//! The trials. Each starts its multiplexer afresh and drives it with tmux's keys.

use std::path::Path;

use anyhow::Result;

use crate::mux::Mux;
use crate::report::quantile;
use crate::terminal::{PROMPT, Terminal};
use crate::workload::{ECHO_ARGUMENT, ECHOES, FLOOD_MIB, FLOODS, HISTORY, MARKS, Random};

const PREFIX: &str = "\x02";
const FLEET: usize = 12;
const CROWD: usize = 120;
const IDLE_SECONDS: u64 = 5;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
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
    /// Echo with 120 panes
    Crowd,
}

impl Trial {
    pub fn suits(self, mux: &Mux) -> bool {
        match self {
            Self::Start | Self::Echo | Self::Flood => true,
            Self::Busy | Self::Fleet => !matches!(mux, Mux::Bare),
            // zellij would need gigabytes.
            Self::Crowd => matches!(mux, Mux::Superterm(_) | Mux::Tmux(_)),
        }
    }

    /// Gives each figure's name and value.
    pub fn run(self, mux: &Mux, data: &Path) -> Result<Vec<(String, f64)>> {
        let mut terminal = Terminal::start(mux)?;
        terminal.time("", PROMPT)?;
        let start = terminal.started.elapsed();
        terminal.pause(1000)?;
        let mut run = Run { mux, data, terminal, figures: Vec::new() };
        match self {
            Self::Start => {
                run.note("Start to prompt, ms", Some(start.as_secs_f64() * 1e3));
                run.note("Memory, 1 pane, MiB", mux.usage().map(|usage| usage.memory_mib));
            }
            Self::Echo => run.echo("Echo")?,
            Self::Busy => run.busy()?,
            Self::Flood => run.flood()?,
            Self::Fleet => run.fleet()?,
            Self::Crowd => run.crowd()?,
        }
        Ok(run.figures)
    }
}

struct Run<'a> {
    mux: &'a Mux,
    data: &'a Path,
    terminal: Terminal,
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
            self.note(&format!("Memory, {FLEET} full panes, MiB"), Some(now.memory_mib));
            // A thread that ends takes its count with it.
            let wake_ups = (now.wake_ups - then.wake_ups).max(0.0);
            self.note("Idle wake-ups per s", Some(wake_ups / IDLE_SECONDS as f64));
        }
        self.echo(&format!("Echo with {FLEET} panes"))
    }

    fn crowd(&mut self) -> Result<()> {
        for _ in 1..CROWD {
            self.terminal.send(PREFIX)?;
            self.terminal.pause(50)?;
            self.terminal.send("c")?;
            self.terminal.pause(100)?;
        }
        self.terminal.pause(3000)?;
        self.echo(&format!("Echo with {CROWD} panes"))
    }
}
