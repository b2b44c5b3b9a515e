//! Tells a step that only waits from one that does something.

use serde_json::Value;

use super::{OrEmpty, tools};
use crate::agent::cli;

/// Whether the step of an [`Event::ToolBegan`](crate::protocol::run::Event::ToolBegan) sleeps, waits
/// for a sub-agent, or looks at a command in the background. A model may repeat those for long.
pub fn is_waiting(tool: &str, input: &Value) -> bool {
    tool == tools::WAIT
        || starts_with_sleep(input["command"].text())
        || cli::ALL.iter().any(|cli| (cli.run_profile().is_waiting)(tool, input))
}

/// Also looks inside `bash -lc '…'`.
fn starts_with_sleep(command: &str) -> bool {
    let mut words = command.split_whitespace().map(|word| word.trim_start_matches(['\'', '"']));
    let mut program = words.next().unwrap_or_default();
    let is_script_flag = |word: &str| word.starts_with('-') && word.ends_with('c');
    if program.ends_with("sh") && words.next().is_some_and(is_script_flag) {
        program = words.next().unwrap_or_default();
    }
    program.rsplit('/').next() == Some("sleep")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn sleeping_and_polling_are_waiting_and_other_steps_are_not() {
        let command = |text| json!({"command": text});
        for (tool, input, waits) in [
            ("Bash", command("sleep 30"), true),
            ("bash", command(" /bin/sleep 5; tail build.log"), true),
            ("shell", command("/bin/zsh -lc 'sleep 60 && cat log'"), true),
            ("sleep", json!({"durationMs": 1000}), true),
            ("wait", json!({"receiverThreadIds": ["t"]}), true),
            ("WaitFor", json!({"timeout": 60}), true),
            ("Read", json!({"file_path": "/tmp/claude-0/p/s/tasks/b1.output"}), true),
            (tools::WAIT, json!({"id": 1}), true),
            ("Read", json!({"file_path": "/project/tasks/list.md"}), false),
            ("Bash", command("cargo test; sleep 1"), false),
            ("Bash", command("sleeper 1"), false),
            ("shell", command("/bin/bash -c 'echo sleep'"), false),
            ("spawnAgent", json!({"prompt": "sleep 1"}), false),
        ] {
            assert_eq!(is_waiting(tool, &input), waits, "{tool} {input}");
        }
    }
}
