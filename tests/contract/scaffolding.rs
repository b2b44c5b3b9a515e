//! The sandbox and the scripted model, which every other test trusts.

use std::fs;
use std::process::Stdio;

use crate::support::Sandbox;
use crate::support::sandbox::without_agents;

#[test]
fn an_agent_in_a_system_directory_is_out_of_reach() {
    let sandbox = Sandbox::new();
    sandbox.write("usr/claude", "");
    sandbox.write("usr/ls", "");
    let path = without_agents(&[sandbox.root().join("usr")], &sandbox.root().join("mirror"));
    let entries = path.iter().flat_map(|directory| fs::read_dir(directory).unwrap());
    assert_eq!(entries.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["ls"]);
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn each_cli_follows_a_script_of_several_steps() {
    let sandbox = Sandbox::new().with_agents();
    for line in [
        "claude --allowedTools Bash,Write -p",
        "codex exec --skip-git-repo-check -s workspace-write",
        "kimi -p",
        "pi -p",
    ] {
        let words: Vec<_> = line.split(' ').collect();
        let file = sandbox.project().join(words[0]).display().to_string();
        let prompt = format!("go @@write {file} one@@ @@sh echo two >> {file}@@ @@say finished@@");
        let mut command = sandbox.command(words[0]);
        let output = command.args(&words[1..]).arg(prompt).stdin(Stdio::null()).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("finished"), "{line}: {output:?}");
        assert_eq!(sandbox.read(file).replace('\n', ""), "onetwo", "{line}");
    }
}
