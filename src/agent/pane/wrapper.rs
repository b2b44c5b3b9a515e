//! The command that runs inside a pane and becomes an agent.

use std::convert::Infallible;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;

use super::arguments::Arguments;
use super::wiring::without_shims;
use super::{
    AGENT_VARIABLE, Env, NEW_SHELL_VARIABLE, RESUME_VARIABLE, TYPED_VARIABLE, WIRING_VARIABLE,
};
use super::{
    Extras, HOOK, PRIVATE_ARGUMENTS_VARIABLE, WITH_PERSONA, WITHOUT_PERSONA, is_conversation_id,
};
use crate::agent::catalog::{Agent, Catalog};
use crate::agent::cli::Cli;
use crate::agent::environment::{self, NewShell, Statement};
use crate::agent::headless::homes;
use crate::protocol::report::Report;
use crate::pty::stand_in;

/// Gives this process what `adapt` makes of the environment of a new shell in `directory`, if the
/// server asked for that. It is done here so that only this pane waits for the shell.
///
/// # Safety
/// The process must have no other thread.
pub unsafe fn enter_new_shell(
    agent: &Agent,
    catalog: &Catalog,
    directory: PathBuf,
    adapt: impl FnOnce(Env) -> Env,
) {
    let mut given: Env = env::vars_os().collect();
    let Some(kept) = given.remove(OsStr::new(NEW_SHELL_VARIABLE)) else { return };
    let (found, fault) = new_shell(catalog, directory).environment();
    if let Some(fault) = fault {
        writeln!(stderr(), "superterm: {fault:#}").ok();
    }
    let mut wanted = adapt(environment::adopt(&found.variables, &given));
    environment::borrow_path(&mut wanted, &given, agent);
    let kept = kept.to_string_lossy();
    given.retain(|name, _| kept.split(' ').chain(["PWD"]).any(|kept| name == kept));
    wanted.extend(given);
    if let Some(wiring) = env::var_os(WIRING_VARIABLE) {
        stand_in::put_on_path(&mut wanted, wiring.as_ref());
    }
    // SAFETY: no other thread reads the environment, as the caller promises.
    unsafe {
        env::vars_os().for_each(|(name, _)| env::remove_var(name));
        wanted.iter().for_each(|(name, value)| env::set_var(name, value));
    }
}

/// One that starts from this process's environment, less what is meant for the wrapper alone.
fn new_shell(catalog: &Catalog, directory: PathBuf) -> NewShell {
    let mut variables: Env = env::vars_os().collect();
    variables.retain(|name, _| {
        ![NEW_SHELL_VARIABLE, RESUME_VARIABLE, PRIVATE_ARGUMENTS_VARIABLE]
            .iter()
            .any(|own| name == own)
    });
    variables.entry("PATH".into()).and_modify(|path| *path = without_shims(path));
    NewShell::new(catalog, variables, directory)
}

/// The command that starts the agent's program, with no arguments yet.
fn find_program(agent: &Agent, catalog: &Catalog) -> anyhow::Result<Command> {
    let name = &agent.command[0];
    let direct = |env: &Env| {
        let path = environment::search_path(env);
        let mut command = Command::new(agent.locate(path)?);
        // An agent that this one starts is not the pane's, and a user's wrapper must not loop back.
        command.arg0(name).envs((!path.is_empty()).then(|| ("PATH", without_shims(path))));
        Some(command)
    };
    let mut own: Env = env::vars_os().collect();
    if let Some(command) = direct(&own) {
        return Ok(command);
    }
    // The shell that it was typed in has looked already.
    if env::var_os(TYPED_VARIABLE).is_some() {
        return Err(agent.missing());
    }
    let shell = new_shell(catalog, env::current_dir()?);
    let Statement { variables: fresh, defined } = shell.ask().unwrap_or_default();
    environment::borrow_path(&mut own, &fresh, agent);
    let through_shell = || shell.call(name, &fresh).filter(|_| defined.contains(name));
    direct(&own).or_else(through_shell).ok_or_else(|| agent.missing())
}

/// Becomes the agent's CLI: wired if this is the pane's conversation, else exactly as asked.
pub fn exec(
    catalog: &Catalog,
    agent: &Agent,
    mut args: Vec<OsString>,
    mut extras: Extras,
    report: &dyn Fn(Report),
) -> anyhow::Result<Infallible> {
    let mut agent = agent.clone();
    if env::var_os(TYPED_VARIABLE).is_some() {
        // The configured command is the launcher's. What the user types means what it says.
        agent.command = vec![agent.name.clone()];
    }
    // The server is told all of them, so that a resumed agent keeps its preset.
    let given = args.clone();
    if let Some(options) = agent.wiring.cli().and(agent.command.get(1..)) {
        let mut configured = options.iter().map(OsString::from).collect();
        extras.take_options(&mut configured);
        agent.command.retain(|word| word != WITH_PERSONA && word != WITHOUT_PERSONA);
        extras.take_options(&mut args);
    }
    let mut command = find_program(&agent, catalog)?;
    command.args(&agent.command[1..]).env_remove(TYPED_VARIABLE).env_remove(RESUME_VARIABLE);

    if let Some(dir) = env::var_os(WIRING_VARIABLE)
        && env::var_os(AGENT_VARIABLE).is_none()
        && has_terminal(&agent)
    {
        wire(&agent, &given, extras, dir.into(), &mut command, report);
    }
    let private = env::var(PRIVATE_ARGUMENTS_VARIABLE).ok().and_then(|line| shlex::split(&line));
    command.args(private.unwrap_or_default()).env_remove(PRIVATE_ARGUMENTS_VARIABLE);
    let error = command.args(args).exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn has_terminal(agent: &Agent) -> bool {
    let takes_pipe = agent.wiring.cli().is_some_and(|cli| cli.pane_profile().takes_piped_prompt);
    stdout().is_terminal() && (stdin().is_terminal() || takes_pipe)
}

fn wire(
    agent: &Agent,
    args: &[OsString],
    extras: Extras,
    dir: PathBuf,
    command: &mut Command,
    report: &dyn Fn(Report),
) {
    let pid = std::process::id();
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let mut locks = None;
    if let Some(cli) = agent.wiring.cli() {
        let words = [&agent.command[1..], &args].concat();
        let given = Arguments::parse(&cli.pane_profile().grammar, &words);
        if !given.opens_conversation() {
            return;
        }
        // A pane's environment can outlive its session, as under tmux.
        if dir.join(HOOK).exists() {
            cli.wire(&given, &dir, command);
            offer_stand_in(cli, &given, &dir, command);
        }
        if let Some(offer) = extras.offer(&dir) {
            cli.add_extras(&given, &offer, command);
        }
        if let Some(home) = homes::of(cli, &env::vars_os().collect()) {
            if let Some(id) = env::var(RESUME_VARIABLE).ok().filter(|id| is_conversation_id(id))
                && let Some(word) = cli.resume_word(&home, &id)
            {
                command.args([word, &id]);
            }
            locks = cli.lock_folder(&home).or_else(|| cli.conversation_file(&given, &home, pid));
        }
    }
    command.env(AGENT_VARIABLE, pid.to_string());
    let mut env: Env = env::vars_os().collect();
    env.entry("PATH".into()).and_modify(|path| *path = without_shims(path));
    env.remove(OsStr::new(PRIVATE_ARGUMENTS_VARIABLE));
    let env = env.into_iter().collect();
    report(Report::Started { agent: agent.name.clone(), pid, args, locks, env });
}

/// Gives a CLI that leads teams the stand-in for tmux, whatever the setting is.
fn offer_stand_in(cli: Cli, given: &Arguments, dir: &Path, command: &mut Command) {
    let mut env: Env = env::vars_os().collect();
    let is_in_real_tmux = stand_in::socket(&env).is_some() && !stand_in::is_on(&env);
    let place = env::var_os("SUPERTERM_SOCKET").zip(env::var("SUPERTERM_PANE").ok());
    let Some((socket, pane)) = place.filter(|_| !is_in_real_tmux) else { return };
    if !cli.wire_team(given, &env, command) || stand_in::is_on(&env) {
        return;
    }
    // Only the server knows its id, and no CLI reads it.
    env.extend(stand_in::variables(socket.as_ref(), 0, &pane));
    if let Some((name, Some(path))) = command.get_envs().find(|(name, _)| *name == "PATH") {
        env.insert(name.into(), path.into());
    }
    stand_in::put_on_path(&mut env, dir);
    command.envs(
        env.iter().filter(|(name, _)| ["PATH", "TMUX", "TMUX_PANE"].iter().any(|it| *name == it)),
    );
}
