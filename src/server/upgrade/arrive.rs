//! The new binary's part: taking over what was handed to it.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};

use super::caller::Caller;
use super::leave::{Errand, become_server};
use super::state::{Handover, LinkState, Session};
use crate::agent::environment::Feed;
use crate::agent::pane::Follower;
use crate::agent::shell::Secret;
use crate::config::Config;
use crate::daemon::{self, Listener, attempt, inherit};
use crate::protocol::upgrade::Progress;
use crate::protocol::{PaneId, VERSION};
use crate::pty::env::PaneEnv;
use crate::pty::{self, Device, Inherited, Pty};
use crate::server::Server;
use crate::server::jobs::Jobs;
use crate::server::link::Link;
use crate::server::output::FRAME_PATIENCE;
use crate::server::pipe::Pipe;
use crate::server::source::Source;
use crate::server::turn::Sources;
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
            let session = paths.session(&handover.session.name)?;

            let server = Server::new(paths, session, jobs, handover.session.size)?;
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
        let listener = Listener::inherit(descriptors.listener, &server.session)?;
        let sources = Sources::new(listener, queue)?;
        let caller = descriptors.caller.map(inherit).transpose()?;
        daemon::log_to_file(&server.session).ok();
        server.take_over(handover, caller.map(|fd| Caller::Script(fd.into())), failure);
        server.serve(sources, lock).await;
        Ok(())
    })
}

impl Server {
    fn take_over(&mut self, handover: Handover, caller: Option<Caller>, failure: Option<String>) {
        let Handover { session, current_tab, workbench, links } = handover;
        let Session { order, superagent_is_alone, .. } = session;
        if let Some(env) = session.env {
            self.env = PaneEnv::new(env.into_iter().collect(), &self.session.runtime);
        }
        self.environments = session.environments;
        (self.directory, self.host) = (session.directory, session.host);
        (self.workbench, self.current_tab) = (workbench, current_tab);
        (self.after_setup, self.upgrades.returning) = (session.after_setup, session.returning);
        (self.clipboard, self.unseen_error) = (session.clipboard.into(), session.unseen_error);
        session.closing.into_iter().for_each(|id| self.close_soon(id));
        self.link_binary();

        let mut children = Inherited::find();
        for (id, link) in links {
            let take = || self.take_link(id, link, &mut children);
            if let Err(error) = attempt(format_args!("taking over pane {id}"), take) {
                self.show_exit(id, "lost", &format!("was lost in the upgrade: {error:#}"));
            }
        }
        drop(children);
        self.open_store();
        self.survive("taking over", |server| {
            server.sweep_scrollback();
            for id in server.workbench.views.keys().copied().collect::<Vec<_>>() {
                server.start_view(id);
            }
            // Their signals came while no handler was there.
            server.collect_exits();
            if server.superagent.switch.is_known() {
                server.follow_superagent();
            }
        });

        if let Some(why) = failure {
            let binary = order.binary.display();
            let text = format!("the session was not upgraded: {binary} failed to start: {why}");
            caller.inspect(|it| self.tell_caller(it, Progress::Refused(text.clone())));
            return self.announce_upgrade(text, true);
        }
        let text = format!("Session {} now runs superterm {VERSION}", self.session.name);
        self.announce_upgrade(text.clone(), false);
        let (switch, binary) = (self.superagent.switch.clone(), self.binary.clone());
        self.jobs.background(
            move || switch.renew(&binary, order.interrupt, superagent_is_alone),
            move |server, renewed| {
                let note = renewed.unwrap_or_else(|error| Some(format!("{error:#}")));
                let whole = note.as_ref().map_or(text.clone(), |note| format!("{text}\n{note}"));
                match (caller, note) {
                    (Some(caller), _) => server.tell_caller(&caller, Progress::Done(whole)),
                    (None, Some(note)) => server.announce_upgrade(note, false),
                    (None, None) => {}
                }
            },
        );
    }

    fn take_link(&mut self, id: PaneId, state: LinkState, children: &mut Inherited) -> Result<()> {
        let pipe = Pipe(state.pipe.and_then(|pipe| Device::receive(pipe).ok()));
        if let Some(passed) = state.pty {
            let pty = Pty::receive(passed, children).context("its terminal is gone")?;
            let link = Link::new(Source::Local(pty));
            self.links
                .insert(id, Link { unparsed: state.unparsed, focused: state.focused, ..link });
        } else {
            self.connect(id, None);
        }
        let Some(link) = self.links.get_mut(&id) else { return Ok(()) };
        let (pane, now) = (self.workbench.pane(id)?, Instant::now());
        link.used(now);
        link.frame_expires = pane.terminal.in_frame().then(|| now + FRAME_PATIENCE);
        (link.typed_at, link.last_input) = (state.typed_at, state.last_input);
        (link.farewell, link.pipe) = (state.farewell, pipe);
        (link.noted_state, link.notice.due) = (state.noted_state, state.owes_notice.then_some(now));
        link.agent_env = state.agent_env.map(|(agent, env)| (agent, env.into_iter().collect()));
        (link.secret, link.stands_in) = (state.secret.and_then(Secret::receive), state.stands_in);
        let feed = link.secret.as_ref().zip(state.feed);
        link.feed = feed.and_then(|(secret, passed)| Feed::receive(secret, passed).ok());
        link.follower = pane.tracker.pid().zip(state.followed_locks).map(|(pid, locks)| {
            let (jobs, is_caught_up) = (self.jobs.clone(), pane.tracker.conversation().is_some());
            Follower::start(pid, locks, is_caught_up, move |report| {
                jobs.send(move |server| server.take_report(id, report))
            })
        });
        Ok(())
    }
}
