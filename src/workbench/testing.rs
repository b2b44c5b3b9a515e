//! A workbench for unit tests, with nothing running.

use super::{Launch, Pane, Program, Workbench};
use crate::place::Place;
use crate::term::{Size, Terminal};

/// With panes numbered from 1, each of which has been opened for an agent.
pub fn with_agents(count: usize) -> Workbench {
    let mut workbench = Workbench::default();
    for _ in 0..count {
        let id = workbench.next_pane_id().unwrap();
        let launch = Launch::Agent { name: "pi".into(), args: Vec::new() };
        let terminal = Terminal::new(Size { cols: 2, rows: 1 }, 0);
        let pane = Pane::new(id, launch, Place::here("/project".into()), terminal);
        workbench
            .panes
            .insert(id, Pane { program: Program::Running { pid: id.0, job: None }, ..pane });
    }
    workbench
}
