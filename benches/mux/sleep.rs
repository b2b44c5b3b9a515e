//! Twenty of the tests' agent CLIs after one turn each: asleep in superterm, and idle in tmux.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use crate::agents::{AGENTS, SETTLE};
use crate::mux::Mux;
use crate::process;
use crate::support::{Sandbox, Screen, Workbench, until};

pub const COUNT: usize = 20;
/// For an agent that has drawn its composer to begin reading it.
const START_TIME: Duration = Duration::from_secs(2);

/// In MiB, of the multiplexer with all that runs in it.
pub fn memory(mux: &Mux) -> f64 {
    let bench = Workbench::within(Sandbox::new().with_agents());
    let screen = match mux {
        Mux::Tmux(tmux) => idle_in_tmux(&bench, tmux),
        _ => asleep_in_superterm(&bench),
    };
    sleep(SETTLE);
    let memory = process::memory_of_descendants();
    drop((screen, bench));
    process::end_descendants();
    memory
}

/// Each agent with its prompt.
fn agents() -> impl Iterator<Item = (&'static str, String)> {
    let prompts = (1..=COUNT).map(|number| format!("hello, agent {number}."));
    AGENTS.into_iter().cycle().zip(prompts)
}

fn asleep_in_superterm(bench: &Workbench) -> Screen {
    let screen = bench.attach_sized(200, 50);
    for (agent, prompt) in agents() {
        let pane = bench.run(&["pane", "new", "--tab", "--agent", agent]);
        bench.run(&["pane", "ask", &pane, &prompt]);
        bench.run(&["pane", "sleep", &pane]);
    }
    screen
}

fn idle_in_tmux(bench: &Workbench, tmux: &Path) -> Screen {
    let command = || {
        let mut command = bench.command(tmux);
        command.arg("-S").arg(bench.root().join("tmux")).args(["-f", "/dev/null"]);
        command
    };
    let run = |args: &[&str]| command().args(args).output().expect("tmux starts");
    let screen = Screen::start(command(), 200, 50);
    until("tmux's server", || run(&["has-session"]).status.success());
    for (agent, prompt) in agents() {
        run(&["new-window", agent]);
        // Claude Code shows its prompt, and the others their model.
        let sign = if agent == "claude" { "❯" } else { "m1" };
        until(agent, || {
            String::from_utf8_lossy(&run(&["capture-pane", "-p"]).stdout).contains(sign)
        });
        sleep(START_TIME);
        run(&["set-buffer", &prompt, ";", "paste-buffer", "-p", ";", "send-keys", "Enter"]);
        bench.model().wait_for(|request| request.prompt().contains(&prompt));
    }
    screen
}
