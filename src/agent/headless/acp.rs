//! Starts any agent that speaks the Agent Client Protocol. It is confined whole.

mod client;
mod messages;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Launch, Site, files, homes};
use crate::agent::confine::Access;
use crate::protocol::run::{Confinement, Permission};
pub use client::{AUTH_REQUIRED, Client, Session, hello};

/// Where an agent may keep its conversations. Its settings are only read.
const DATA: [(&str, &str); 3] = [
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("XDG_CACHE_HOME", ".cache"),
];

pub fn launch(mut site: Site) -> Result<Launch> {
    let spec = site.spec;
    let (title, name) = (&spec.agent.title, &spec.agent.name);
    let command = spec.agent.acp.as_ref().with_context(|| {
        format!("{title} cannot be run without a terminal: `agents.{name}.acp` names no command")
    })?;

    ensure!(
        site.survey.is_none() || spec.permission == Permission::Full,
        "on another machine nothing holds {title} to `{}`: it has no restrictions of its own that superterm can set",
        spec.permission
    );

    let program = files::name(command.first().map_or(name, |program| program).as_ref());
    let bases =
        DATA.iter().filter_map(|(variable, default)| homes::path_in(&spec.env, variable, default));
    let data: Vec<_> = bases.map(|base| base.join(program)).collect();
    if site.confiner().is_some() {
        data.iter().try_for_each(std::fs::create_dir_all)?;
    }
    // Its own login is among the credentials that are closed to others.
    let settings = [
        homes::path_in(&spec.env, "XDG_CONFIG_HOME", ".config").map(|base| base.join(program)),
        homes::expand(&spec.env, format!("~/.{program}").as_ref()),
    ];
    let named = command.iter().map(PathBuf::from).filter(|it| it.is_absolute() && it.is_file());
    let own: Vec<_> =
        (settings.into_iter().flatten().chain(named).map(|path| (path, Access::Read)))
            .chain(data.into_iter().map(|path| (path, Access::Write)))
            .collect();
    let confinement = match site.whole_confiner(&own)? {
        Some(confiner) => {
            site.args(confiner);
            Confinement::Whole
        }
        None => {
            ensure!(
                spec.permission != Permission::ReadOnly,
                "this system cannot hold {title} to `read-only`"
            );
            site.confinement()
        }
    };
    site.program(command)?;
    let mut session = Session::new(&site);
    session.approve_all =
        confinement == Confinement::Whole && spec.permission == Permission::Workspace;
    Ok(site.finish(confinement, Client::new(spec.agent.clone(), session)))
}
