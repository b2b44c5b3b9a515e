//! The `super` commands, as a session carries them out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::pieces::ticket_in;
use super::{Caller, DONE, Reply, after, on_thread, open};
use crate::command::{NewPane, SourceKind, SuperCommand};
use crate::config;
use crate::daemon::OffLoop;
use crate::place::Place;
use crate::protocol::{About, Argument};
use crate::run::{Spec, Start};
use crate::server::Server;
use crate::session::Session;
use crate::superagent::model::Ticket;
use crate::superagent::service::run_directory;
use crate::superagent::source::setup;
use crate::superagent::store::Store;
use crate::superagent::wire::{self, Act, Call, Power};
use crate::superagent::{control, search, team};
use crate::ui::{Overlay, sources};
use crate::workbench::{Reader, Subject};

const EDIT: &str = r#"exec ${VISUAL:-${EDITOR:-vi}} "$0""#;
const FOLLOW: &str = r#"exec tail -n 200 -F "$0""#;

pub fn run(server: &mut Server, caller: &Caller, command: SuperCommand) -> Result<Reply> {
    let switch = server.superagent.switch.clone();
    let status = &server.superagent.overview.status;
    match command {
        SuperCommand::Open => caller.show_view(server, Subject::Super).and(DONE),
        SuperCommand::Log => after(
            server,
            caller,
            move |_, off_loop| existing_log(switch.log(), off_loop),
            |server, caller, log| open_on_file(server, caller, FOLLOW, &log?, "super-log"),
        ),
        SuperCommand::Edit { name } => {
            let find = move |session: &Session, _: &OffLoop| match name.as_str() {
                "rules" => Ok(session.paths.config.join(config::FILE)),
                name => team::editable(&session.paths.config, name).about(Argument::Value),
            };
            after(server, caller, find, |server, caller, file| {
                open_on_file(server, caller, EDIT, &file?, "")
            })
        }
        SuperCommand::Secret { source, value: None } => {
            caller.open(server, sources::secret_prompt(source)).and(DONE)
        }
        SuperCommand::Test { source, .. } => test_source(server, caller, source),
        SuperCommand::Search { text, .. } => after(
            server,
            caller,
            move |_, _| search::search(&switch.store(), &text),
            |server, caller, found| {
                server.superagent.overview.found = Some(found.about(Argument::Value)?);
                caller.show_view(server, Subject::Super).and(DONE)
            },
        ),
        SuperCommand::Pick { list } => {
            caller.terminal(server)?.tell("Asking for the list…");
            after(
                server,
                caller,
                move |_, _| setup::choices(&switch.paths, list),
                move |server, caller, choices| {
                    let picker = sources::picker(list, choices?, &server.session.config.superagent);
                    let client = caller.terminal(server)?;
                    client.message = None;
                    // What the user has opened since may hold their typing.
                    client.overlay.get_or_insert(picker);
                    DONE
                },
            )
        }
        SuperCommand::Review { ticket } => after(
            server,
            caller,
            move |_, _| worktree_of(&switch.store(), ticket),
            move |server, caller, found| {
                caller
                    .show_view(
                        server,
                        Subject::Review(Place::here(found?), Some(Reader::Ticket(ticket))),
                    )
                    .and(DONE)
            },
        ),
        SuperCommand::TakeOver { ticket } => {
            open::continue_in_pane(server, caller, move |session, off_loop| {
                worker_spec(switch.call(Call::TakeOver(ticket))?, session, off_loop)
            })
        }
        SuperCommand::Off { interrupt: false, .. }
            if caller.is_keys()
                && status.pid.is_some()
                && (status.active_tickets > 0 || status.state == Power::Error) =>
        {
            let why = match &status.reason {
                Some(reason) => format!("The Super-agent is in error: {reason}."),
                None => format!("The Super-agent has {}.", wire::active(status.active_tickets)),
            };
            let question =
                format!("{why} Interrupt the work and close? It carries on at the next start.");
            let command =
                SuperCommand::Off { interrupt: true, revision: Some(status.revision.to_string()) }
                    .into();
            caller.open(server, Overlay::Confirm { question, command }).and(DONE)
        }
        SuperCommand::Send(mut send) => {
            ensure!(status.state == Power::On, "the Super-agent is not on");
            send.cwd.get_or_insert_with(|| server.session.directory.clone());
            let text = send.text.clone();
            if let Some(review @ Subject::Review(_, Some(Reader::Ticket(ticket)))) =
                server.workbench().views.get(&caller.pane)
                && caller.is_keys()
                && send.ticket == Some(*ticket)
            {
                server.views.reviews.record_look(review, &server.handoffs, &server.session);
            }
            after(
                server,
                caller,
                move |_, _| control::run(&switch, SuperCommand::Send(send)),
                move |server, _, sent| {
                    sent.inspect_err(|_| server.prefill(&Subject::Super, &text))?;
                    Ok(Reply::line("Sent to the Super-agent"))
                },
            )
        }
        SuperCommand::Set { .. }
        | SuperCommand::Add { .. }
        | SuperCommand::Remove { .. }
        | SuperCommand::Secret { .. } => {
            let reply = match &command {
                SuperCommand::Secret { source, .. } => {
                    Ok(Reply::line(format!("The {} is saved", source.secret())))
                }
                _ => DONE,
            };
            after(
                server,
                caller,
                move |_, _| control::run(&switch, command),
                |server, _, changed| {
                    changed.about(Argument::Value)?;
                    // What a test has found may no longer hold.
                    server.superagent.overview.tests.retain(|_, findings| findings.is_none());
                    reply
                },
            )
        }
        command => on_thread(server, caller, move |_, _| control::run(&switch, command).map(drop)),
    }
}

#[expect(clippy::disallowed_methods)]
fn existing_log(log: PathBuf, _: &OffLoop) -> Result<PathBuf> {
    ensure!(log.exists(), "the Super-agent has no log yet");
    Ok(log)
}

/// The findings show in the panel's settings.
fn test_source(server: &mut Server, caller: &Caller, source: SourceKind) -> Result<Reply> {
    let switch = server.superagent.switch.clone();
    let earlier = server.superagent.overview.tests.insert(source, None);
    ensure!(earlier != Some(None), "the test is still running");
    after(
        server,
        caller,
        move |_, _| control::test(&switch, source),
        move |server, _, findings| {
            let wrong = findings.iter().find(|it| !it.ok).map(|it| it.text.clone());
            server.superagent.overview.tests.insert(source, Some(findings));
            match wrong {
                Some(wrong) => bail!(wrong),
                None => Ok(Reply::line(format!("{} is ready", source.title()))),
            }
        },
    )
}

/// Opens a tab that runs `script`, which finds the file in `$0`, unless a pane has that name.
fn open_on_file(
    server: &mut Server,
    caller: &Caller,
    script: &str,
    file: &Path,
    name: &str,
) -> Result<Reply> {
    let mut panes = server.workbench().panes.values();
    if let Some(id) = panes.find(|pane| pane.name.as_deref() == Some(name)).map(|pane| pane.id) {
        return server.reveal(id, caller.client).and(DONE);
    }
    let command = ["sh", "-c", script, &file.to_string_lossy()].map(Into::into).into();
    let new = NewPane { command, tab: true, name: Some(name.into()), ..NewPane::default() };
    open::new_pane(server, caller, new).and(DONE)
}

/// Enough of the Worker's run to hand its conversation over.
fn worker_spec(ticket: Ticket, session: &Session, off_loop: &OffLoop) -> Result<Spec> {
    let (site, conversation) =
        ticket.site.zip(ticket.conversation).context("its Worker has not begun yet")?;
    let agent = session.catalog.get(&site.route.agent)?.clone();
    let state = run_directory(&session.paths, ticket.home);
    let usual = session.launcher().spec(agent, site.directory, session.agent_env(off_loop)?, state);
    Ok(Spec { start: Start::Resume(conversation), ..usual })
}

/// A Ticket's review is over once its changes are accepted, and its worktree is then freed.
pub fn close_accepted_ticket(server: &Server, worktree: &Path) {
    let (switch, root) = (server.superagent.switch.clone(), worktree.to_owned());
    let close = move |_: &OffLoop| {
        let ticket = ticket_in(&switch.store(), &root)?.context("it is no Ticket's")?;
        switch.call::<()>(Call::Act(Act::Accepted(ticket.id)))?;
        anyhow::Ok(Subject::Review(Place::here(root), Some(Reader::Ticket(ticket.id))))
    };
    server.jobs.background(close, |server, review| {
        if let Some(review) = review.ok().filter(|_| server.workbench().ids().count() > 1) {
            server.close_view(&review);
        }
    });
}

/// From the store, so that it also works while the Super-agent is off.
fn worktree_of(store: &Path, id: u64) -> Result<PathBuf> {
    let store = Store::existing(store)?.with_context(|| format!("there is no Ticket {id}"))?;
    let ticket = store.ticket(id)?;
    let site = ticket.site.filter(|_| ticket.mandate.worktree);
    Ok(site.with_context(|| format!("Ticket {id} has no worktree"))?.directory)
}
