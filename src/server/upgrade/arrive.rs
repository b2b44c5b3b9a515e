//! The new binary's part: taking over what was handed to it.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::RawFd;
use std::path::PathBuf;

use anyhow::Result;
use rustix::io::{FdFlags, fcntl_setfd};

use super::leave::{Errand, become_server};
use super::requester::{Requester, announce};
use super::state::Handover;
use crate::config::Config;
use crate::daemon::{self, Listener, attempt, inherit};
use crate::inbox::follow;
use crate::panes::handover;
use crate::protocol::VERSION;
use crate::protocol::upgrade::{Order, Progress};
use crate::pty;
use crate::pty::env::PaneEnv;
use crate::server::turn::Sources;
use crate::server::{Jobs, Server};
use crate::store::Paths;

/// Reads the state on standard input as `resume` would, and gives the session's name.
pub fn try_handover() -> Result<String> {
    Config::defaults()?;
    Ok(Handover::read(io::stdin().lock())?.session.name)
}

/// Serves until the session ends. With a `failure`, this is the old binary again.
pub fn resume(
    paths: Paths,
    state: RawFd,
    way_back: Option<PathBuf>,
    failure: Option<String>,
) -> Result<()> {
    pty::raise_file_limit();
    let state = File::from(inherit(state)?);
    daemon::block_on(async {
        let (jobs, queue) = Jobs::new();

        let prepare = || {
            let handover = Handover::read(BufReader::new(&state))?;
            let session = &handover.session;
            let files = paths.session(&session.name)?;
            let server = Server::new(paths, files, session.directory.clone(), session.size, jobs)?;
            anyhow::Ok((server, handover))
        };
        let (mut server, handover) = match attempt("reading the handover", prepare) {
            Ok(prepared) => prepared,
            Err(error) => {
                let Some(old) = way_back else { return Err(error) };
                fcntl_setfd(&state, FdFlags::empty())?;
                match become_server(&old, &state, Errand::TakeBack(&format!("{error:#}")))? {}
            }
        };
        drop(state);

        let descriptors = handover.session.descriptors;
        let lock = File::from(inherit(descriptors.lock)?);
        let listener = Listener::inherit(descriptors.listener, &server.session.files)?;
        let sources = Sources::new(listener, queue)?;
        let caller = descriptors.caller.map(inherit).transpose()?;
        daemon::log_to_file(&server.session.files).ok();
        let requester = caller.map(|fd| Requester::Script(fd.into()));
        let order = handover.session.order.clone();
        let superagent_is_alone = handover.session.superagent_is_alone;
        take_over(&mut server, handover);
        match failure {
            Some(why) => tell_of_failure(&mut server, requester, &order, &why),
            None => renew_superagent(&mut server, requester, &order, superagent_is_alone),
        }
        server.serve(sources, lock).await;
        Ok(())
    })
}

fn take_over(server: &mut Server, Handover { session: state, workbench, links }: Handover) {
    if let Some(env) = state.env {
        server.change_session(|session| {
            session.env = PaneEnv::new(env.into_iter().collect(), &session.files.socket_links())
        });
    }
    server.panes.outer.host = state.host;
    server.clients.clipboard = state.clipboard.into();
    server.clients.unseen_error = state.unseen_error;
    server.upgrades.returning = state.returning;
    server.link_binary();
    let session = server.session.clone();
    // Now, while the session's directory is likely to answer.
    server.jobs.look(move |off_loop| drop(session.separate_config(off_loop)), |_, ()| {});
    server.keep_origin();
    let files = server.session.files.clone();
    server.jobs.look(move |off_loop| follow::announce(&files, off_loop), |_, ()| {});
    server.panes.rewire();
    handover::take_over(&mut server.panes, workbench, links, &state.closing);
    server.open_store();
    server.recover_work();
    for (task, environment) in state.task_environments {
        server.tasks.set_environment(task, environment);
    }
    for (id, environment, source) in state.handoff_environments {
        if let Ok(handoff) = server.handoffs.get_mut(id) {
            handoff.set_environment(environment, source);
        }
    }
    server.survive("taking over", |server| {
        server.panes.sweep_scrollback();
        server.start_all_views();
        // Their signals came while no handler was there.
        server.panes.collect_exits();
        if server.superagent.switch.is_known() {
            server.superagent.follow();
        }
    });
}

/// For the old binary, which has been given the session back.
fn tell_of_failure(server: &mut Server, requester: Option<Requester>, order: &Order, why: &str) {
    let text =
        format!("the session was not upgraded: {} failed to start: {why}", order.binary.display());
    if let Some(requester) = requester {
        requester.tell(server, Progress::Refused(text.clone()));
    }
    announce(server, text, true);
}

/// Says that the upgrade is done, and moves the Super-agent to the new binary too.
fn renew_superagent(
    server: &mut Server,
    requester: Option<Requester>,
    order: &Order,
    is_alone: bool,
) {
    let text = format!("Session {} now runs superterm {VERSION}", server.session.name());
    announce(server, text.clone(), false);
    let switch = server.superagent.switch.clone();
    let binary = server.session.binary.clone();
    let interrupt = order.interrupt;
    server.jobs.background(
        move |_| switch.renew(&binary, interrupt, is_alone),
        move |server, renewed| {
            let note = renewed.unwrap_or_else(|error| Some(format!("{error:#}")));
            let whole = note.as_ref().map_or(text.clone(), |note| format!("{text}\n{note}"));
            match (requester, note) {
                (Some(requester), _) => requester.tell(server, Progress::Done(whole)),
                (None, Some(note)) => announce(server, note, false),
                (None, None) => {}
            }
        },
    );
}
