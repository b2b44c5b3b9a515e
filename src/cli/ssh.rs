//! `ssh check` and `ssh list`, which connect by themselves and so need no session.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::Result;
use serde_json::json;

use super::{print, prompt};
use crate::agent::catalog::Catalog;
use crate::command::Listing;
use crate::config::Config;
use crate::daemon;
use crate::ssh::{Asker, Checked, Client, Options, Question, Reply};
use crate::store::Paths;
use crate::workbench::Launch;

fn connect(paths: &Paths, host: &str, directory: &str) -> Result<(Checked, Catalog)> {
    let host = host.parse().map_err(anyhow::Error::msg)?;
    let config = Config::load(&paths.config)?;
    let catalog = Catalog::new(&config.agents);
    let client = Client::default();
    client.configure(Options {
        config_file: config.ssh.config_file(&paths.config),
        env: env::vars_os().collect(),
        exe: env::current_exe()?,
        sockets: None,
    });
    let at_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    let asker =
        if at_terminal { Asker::new(|question| _ = ask(question)) } else { Asker::nobody() };
    let asker = asker.showing(|text| print::aside(&format!("{text}\n")));
    let checked = daemon::block_on(async {
        Ok(client.check(&host, directory, &catalog.programs(), &asker).await?)
    })?;
    Ok((checked, catalog))
}

fn ask(question: Question) -> io::Result<()> {
    if question.reply == Reply::None {
        print::aside(&format!("{}\n", question.text));
    } else if let Some(answer) = prompt::line(&question.text, question.reply == Reply::YesOrNo)? {
        question.answer.send(answer).ok();
    }
    Ok(())
}

pub fn check(paths: &Paths, host: &str, directory: &str, listing: Listing) -> Result<()> {
    let (Checked { transport, tmux, directory, programs, remote_command, .. }, catalog) =
        connect(paths, host, directory)?;
    let agents: Vec<_> = catalog.among(&programs).map(|agent| agent.name.as_str()).collect();
    let transport = transport.name();
    if listing.json {
        return print::json(
            &json!({"transport": transport, "tmux": tmux, "cwd": directory, "agents": agents,
                "remote_command": remote_command}),
        );
    }
    let agents = agents.join(" ");
    let note = remote_command.map_or(String::new(), |command| {
        format!(
            "note       a shell's pane runs this host's RemoteCommand: {command}\n           \
             this check, agents, commands, runs and reviews are outside it\n"
        )
    });
    print::text(&format!(
        "connected  through {transport}\ntmux       {tmux}\ndirectory  {directory}\nagents     {agents}\n{note}"
    ))
}

pub fn list(paths: &Paths, host: &str, listing: Listing) -> Result<()> {
    let left = connect(paths, host, "~")?.0.left.into_iter().map(|left| {
        json!({"id": left.id, "command": Launch::recall(&left.about).line(), "cwd": left.directory})
    });
    print::list(&left.collect::<Vec<_>>(), listing, ["ID", "COMMAND", "DIRECTORY"], |left| {
        ["id", "command", "cwd"].map(|field| left[field].as_str().unwrap_or_default().to_owned())
    })
}
