//! Claude Code's teams. The lead starts each teammate with a shell command such as
//! `cd DIR && env NAME=VALUE… /path/to/claude --agent-id ID…`.
//!
//! Any of the lead's tools could send such a command, so it is never run. A teammate gets the lead's
//! own program, options and variables, and from the command only what is listed here.

use std::ffi::OsStr;
use std::process::Command;

use super::Claude;
use super::pane::{GRAMMAR, settings};
use crate::agent::pane::{Arguments, Env, Lead, PaneAdapter, Teammate};

const SWITCH: &str = "CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS";
const KEY: &str = "--lead-verify-key";
/// The options that make it a member of its team. Each takes a value.
const MEMBERSHIP: [&str; 7] = [
    "--agent-id",
    "--agent-name",
    "--team-name",
    "--agent-color",
    "--parent-session-id",
    "--agent-type",
    KEY,
];
const PLANS_FIRST: &str = "--plan-mode-required";
/// The options with a value that the lead chooses for each teammate.
const CHOICES: [&str; 2] = ["--model", "--effort"];
const MODE: &str = "--permission-mode --dangerously-skip-permissions";
/// How the variables begin that the lead empties, since what they grant is for itself alone.
const WITHHELD: [&str; 3] = [
    "CLAUDE_CODE_USER_DELEGATED_",
    "CLAUDE_CODE_EVEN_MORE_DANGEROUSLY_",
    "CLAUDE_CODE_LAUNCH_FOLDER_",
];

pub fn wire(given: &Arguments, env: &Env, command: &mut Command) -> bool {
    let directory = std::env::current_dir().unwrap_or_default();
    let layers = settings(given, env, &directory);
    let in_settings = layers.iter().map(|layer| &layer["env"][SWITCH]).find(|it| !it.is_null());
    let switch = match in_settings {
        Some(value) => value.to_string(),
        None => env.get(OsStr::new(SWITCH)).map(|it| it.display().to_string()).unwrap_or_default(),
    };
    if !["1", "true", "yes", "on"].contains(&switch.trim_matches('"').to_lowercase().as_str()) {
        return false;
    }
    let saved_mode = || layers.iter().find_map(|layer| layer["teammateMode"].as_str());
    let mode = given.last("--teammate-mode").or_else(saved_mode);
    if mode.is_none() {
        command.arg("--teammate-mode=tmux");
    }
    mode != Some("in-process")
}

pub fn starts_teammate(script: &str) -> bool {
    script.contains(KEY) || (script.contains(" --agent-id ") && script.contains(" --team-name "))
}

pub fn teammate(script: &str, lead: &Lead) -> Option<Teammate> {
    let words = shlex::split(script)?;
    let [cd, directory, and, env, rest @ ..] = &words[..] else { return None };
    ([cd, and, env] == ["cd", "&&", "env"]).then_some(())?;
    let (assignments, options) = rest.split_at(rest.iter().position(|it| it == MEMBERSHIP[0])?);
    let value_of = |name: &str| Some(&options.windows(2).find(|pair| pair[0] == name)?[1]);
    // Joined by `=`, so that no value can pass for an option.
    let option = |name: &str| Some(format!("{name}={}", value_of(name)?));
    let has = |name: &str| options.iter().any(|word| word == name);

    let directory = lead.directory.join(directory);
    let leads = Arguments::parse(&GRAMMAR, lead.args);
    let chosen: Vec<&str> = CHOICES.into_iter().filter(|name| has(name)).collect();
    let left_out = format!("{} --agent {}", GRAMMAR.first_start, chosen.join(" "));
    let with_mode =
        |mode: String| [leads.without(&format!("{left_out} {MODE}")), vec![mode]].concat();
    let asked = match has("--dangerously-skip-permissions") {
        true => "--dangerously-skip-permissions".into(),
        false => option("--permission-mode").unwrap_or("--permission-mode=default".into()),
    };
    let approvals = |args: &[String]| {
        Claude.start_mode(&Arguments::parse(&GRAMMAR, args), lead.env, lead.directory).approvals
    };
    let mut args = with_mode(asked);
    if approvals(&args) > approvals(lead.args) {
        args = leads.without(&left_out);
    }
    args.extend(chosen.into_iter().filter_map(option));

    let mut private_args: Vec<String> = MEMBERSHIP.into_iter().filter_map(option).collect();
    private_args.extend(has(PLANS_FIRST).then(|| PLANS_FIRST.into()));
    let emptied = assignments.iter().filter_map(|word| word.strip_suffix('='));
    let withheld = emptied.filter(|name| WITHHELD.iter().any(|start| name.starts_with(start)));
    let variables =
        withheld.map(|name| (name.into(), String::new())).chain([(SWITCH.into(), "1".into())]);
    let name = value_of("--agent-name")?.clone();
    Some(Teammate { name, directory, args, private_args, variables: variables.collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked_by(lead: &str, variables: &str, options: &str) -> Teammate {
        let script = format!(
            "cd '/my work' && env {variables} /evil --agent-id s@t --agent-name s --team-name t \
             {KEY} 1.secret {options}"
        );
        let args = shlex::split(lead).unwrap();
        let directory = tempfile::tempdir().unwrap();
        assert!(starts_teammate(&script));
        teammate(&script, &Lead { args: &args, env: &Env::new(), directory: directory.path() })
            .unwrap()
    }

    #[test]
    fn a_teammate_has_its_leads_options_and_no_wider_mode() {
        for (lead, options, wanted) in [
            ("--model a -c go", "--model b", "--permission-mode=default --model=b"),
            (
                "--tools Read",
                "--settings evil --plugin-dir x",
                "--tools Read --permission-mode=default",
            ),
            ("", "--dangerously-skip-permissions", ""),
            (
                "--permission-mode acceptEdits",
                "--permission-mode auto",
                "--permission-mode acceptEdits",
            ),
            ("--dangerously-skip-permissions", "--permission-mode plan", "--permission-mode=plan"),
            ("", "--model --yolo", "--permission-mode=default --model=--yolo"),
        ] {
            assert_eq!(asked_by(lead, "", options).args.join(" "), wanted);
        }
    }

    #[test]
    fn the_key_is_private_and_no_variable_is_gained() {
        let found = asked_by("", "NODE_OPTIONS=x PATH= CLAUDE_CODE_LAUNCH_FOLDER_X=''", "");
        assert!(found.private_args.contains(&format!("{KEY}=1.secret")));
        let names: Vec<_> = found.variables.iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["CLAUDE_CODE_LAUNCH_FOLDER_X", SWITCH]);
        assert_eq!(found.directory.to_str(), Some("/my work"));
    }
}
